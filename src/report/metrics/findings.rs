//! The series of findings: exact counts, a capped number by name, and one series for each group
//! that the cap left out, which alerts in their place.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::series::{Labels, Metric, Scrape};
use crate::finding::{Finding, Severity};
use crate::model::time::Wall;
use crate::snapshot::{Snapshot, TallyKey};

const FINDINGS: Metric =
    Metric::gauge("plumbline_findings", "Findings that are firing and not ignored.");
const INFO: Metric =
    Metric::gauge("plumbline_finding_info", "1 for each finding, up to limits.findingSeries.");
const OMITTED: Metric = Metric::gauge(
    "plumbline_findings_omitted",
    "Findings that have no plumbline_finding_info because of the cap.",
);
const SINCE: Metric =
    Metric::gauge("plumbline_finding_since_timestamp_seconds", "When the finding began.");
const EXPIRES: Metric = Metric::gauge(
    "plumbline_finding_expires_timestamp_seconds",
    "When the incident or storm ends unless more happens.",
);
const REPORTER: Metric = Metric::gauge(
    "plumbline_finding_reporter_start_timestamp_seconds",
    "When the process that reports the finding started.",
);
const SIZE: Metric =
    Metric::gauge("plumbline_finding_size", "The finding's count of objects, changes or calls.");
const STALE: Metric = Metric::gauge(
    "plumbline_stale_findings",
    "Findings that are frozen because their evidence cannot be seen.",
);
const IGNORED: Metric =
    Metric::gauge("plumbline_ignored_findings", "Findings that a rule or an annotation hides.");
const SUSPICIONS: Metric = Metric::gauge(
    "plumbline_suspicions",
    "Suspicions that wait for their settle time or for a confirming read.",
);

pub fn collect(scrape: &mut Scrape, snapshot: &Snapshot, started: Wall) {
    counts(scrape, snapshot);

    let ranked = ranked(snapshot);
    let (named, unnamed) = ranked.split_at(snapshot.series_limit.min(ranked.len()));
    let mut omitted = snapshot.tally.clone();
    for finding in named {
        let group = group_of(finding);
        let own = [
            ("id", finding.id.as_str()),
            ("reason", finding.reason),
            ("kind", &finding.object.kind),
            ("name", &finding.object.name),
            ("cause", &finding.short_cause),
        ];
        scrape.flag(&INFO, &labels(&group, &own), true);
        let identity = identity(&finding.id, &group);
        scrape.count(&SIZE, &identity, finding.count);
        scrape.time(&SINCE, &identity, finding.since);
        lifetime(scrape, &identity, started, finding.expires);
        omitted.entry(group).and_modify(|count| *count = count.saturating_sub(1));
    }
    omitted.retain(|_, count| *count > 0);
    groups_left_out(scrape, &omitted, unnamed, started);
}

fn counts(scrape: &mut Scrape, snapshot: &Snapshot) {
    for (group, count) in &snapshot.tally {
        scrape.count(&FINDINGS, &labels(group, &[]), *count);
    }
    for &check in &snapshot.checks {
        if !snapshot.tally.keys().any(|group| group.check == check) {
            let quiet =
                [("check", check), ("severity", Severity::Warning.name()), ("namespace", "")];
            scrape.count(&FINDINGS, &quiet, 0);
        }
        scrape.count(
            &IGNORED,
            &[("check", check)],
            snapshot.ignored_tally.get(check).copied().unwrap_or(0),
        );
    }
    scrape.count(
        &STALE,
        &[],
        snapshot.findings.iter().filter(|finding| finding.stale).count() as u64,
    );
    scrape.count(&SUSPICIONS, &[], snapshot.pending as u64);
}

/// In the order of their claim to a series. The checks take turns within a severity, so that a
/// thousand orphans cannot crowd out the first force delete. The oldest of a check comes first, so
/// that a new finding does not end the alert of one that is still true.
fn ranked(snapshot: &Snapshot) -> Vec<&Finding> {
    let mut oldest_first: Vec<&Finding> = snapshot.findings.iter().map(AsRef::as_ref).collect();
    oldest_first.sort_by_key(|finding| (finding.since, &finding.id));
    let mut turns = BTreeMap::<_, usize>::new();
    let mut ranked = BTreeMap::new();
    for finding in oldest_first {
        let turn = turns.entry((finding.severity, finding.check)).or_default();
        *turn += 1;
        ranked.insert((Reverse(finding.severity), *turn, finding.check), finding);
    }
    ranked.into_values().collect()
}

/// Each group has an id and a lifetime as a finding has, so that the rules treat both alike.
fn groups_left_out(
    scrape: &mut Scrape,
    omitted: &BTreeMap<TallyKey, u64>,
    unnamed: &[&Finding],
    started: Wall,
) {
    if omitted.is_empty() {
        scrape.count(&OMITTED, &[("namespace", "")], 0);
    }
    // By check, not by group: beyond limits.findingsPerCheck, the snapshot has only the counts.
    let mut last_expiry = BTreeMap::<_, Option<Wall>>::new();
    for finding in unnamed {
        let expires = last_expiry.entry(finding.check).or_default();
        *expires = finding.expires.max(*expires);
    }
    for (group, count) in omitted {
        let spelt_out: String =
            labels(group, &[]).iter().flat_map(|&(name, value)| [name, "=", value, ","]).collect();
        let id = format!("more-{:016x}", xxh3_64(spelt_out.as_bytes()));
        scrape.count(&OMITTED, &labels(group, &[("id", &id)]), *count);
        let expires = last_expiry.get(group.check).copied().flatten();
        lifetime(scrape, &identity(&id, group), started, expires);
    }
}

/// What lets the rules tell a finding that has ended from one that a restart forgot.
fn lifetime(scrape: &mut Scrape, identity: &Labels, started: Wall, expires: Option<Wall>) {
    scrape.time(&REPORTER, identity, started);
    if let Some(expires) = expires {
        scrape.time(&EXPIRES, identity, expires);
    }
}

fn group_of(finding: &Finding) -> TallyKey {
    TallyKey {
        check: finding.check,
        severity: finding.severity,
        namespace: finding.namespace.clone(),
        labels: finding.labels.clone(),
    }
}

fn identity<'a>(id: &'a str, group: &'a TallyKey) -> [(&'a str, &'a str); 3] {
    [("id", id), ("check", group.check), ("namespace", &group.namespace)]
}

/// The config refuses team labels whose names are invalid or taken.
fn labels<'a>(group: &'a TallyKey, own: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    let shared = [
        ("check", group.check),
        ("severity", group.severity.name()),
        ("namespace", &group.namespace),
    ];
    let teams = group.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    shared.into_iter().chain(own.iter().copied()).chain(teams).collect()
}
