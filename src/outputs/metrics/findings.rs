//! The series of findings: exact counts, a capped number by name, and one series for each group
//! that the cap left out, which alerts in their place.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

use super::alerts;
use super::naming::{Choice, Naming};
use super::series::{Labels, OTHER, Scrape};
use crate::finding::snapshot::{Snapshot, TallyKey};
use crate::finding::{Finding, Severity};
use crate::metrics;
use crate::model::time::Wall;

const MAX_COUNTED: MaxGroups = MaxGroups { namespaces: 250, teams: 40 };
/// Less, because each of these groups is an alert and up to three series.
const MAX_OMITTED: MaxGroups = MaxGroups { namespaces: 60, teams: 20 };

type Counts = BTreeMap<TallyKey, u64>;

/// How many groups keep their namespace, and how many more keep their team labels.
#[derive(Clone, Copy)]
struct MaxGroups {
    namespaces: usize,
    teams: usize,
}

/// What earlier scrapes held. An alert ends when its series does, so they keep their places.
#[derive(Default)]
pub struct Earlier {
    naming: Naming,
    omitted_groups: BTreeSet<TallyKey>,
}

pub fn collect(scrape: &mut Scrape, snapshot: &Snapshot, started: Wall, earlier: &mut Earlier) {
    let choice = earlier.naming.choose(snapshot);
    let mut omitted = snapshot.tally.clone();
    let mut named_groups = BTreeSet::new();
    for finding in &choice.named {
        let group = TallyKey::of(finding);
        named(scrape, finding, &group, started);
        if let Some(count) = omitted.get_mut(&group) {
            *count = count.saturating_sub(1);
        }
        named_groups.insert(group);
    }
    counts(scrape, snapshot, &named_groups);
    alerts::collect(scrape, snapshot, &choice.named, &choice.unnamed);

    omitted.retain(|_, count| *count > 0);
    let omitted = fold(&omitted, MAX_OMITTED, &earlier.omitted_groups);
    groups_left_out(scrape, &omitted, &choice.unnamed, started);
    earlier.omitted_groups = omitted.into_keys().collect();
    still_firing(scrape, &choice, started);
}

fn named(scrape: &mut Scrape, finding: &Finding, group: &TallyKey, started: Wall) {
    let own = [
        ("id", finding.id.as_str()),
        ("reason", finding.reason),
        ("kind", &finding.object.kind),
        ("name", &finding.object.name),
        ("cause", &finding.short_cause),
    ];
    scrape.flag(&metrics::INFO, &labels(group, &own), true);
    let identity = identity(&finding.id, group);
    scrape.count(&metrics::SIZE, &identity, finding.count);
    scrape.time(&metrics::SINCE, &identity, finding.since);
    lifetime(scrape, &identity, started, finding.expires);
}

/// Keeps the alert of a finding that has lost its name from resolving.
fn still_firing(scrape: &mut Scrape, choice: &Choice, started: Wall) {
    for finding in &choice.tracked {
        let identity = [("id", &*finding.id), ("check", finding.check), ("namespace", "")];
        lifetime(scrape, &identity, started, None);
    }
    if choice.untracked.is_empty() {
        scrape.count(&metrics::UNTRACKED, &[], 0);
    }
    for (&(check, severity, once_named), count) in &choice.untracked {
        let once_named = once_named.to_string();
        let labels =
            [("check", check), ("severity", severity.name()), ("once_named", once_named.as_str())];
        scrape.count(&metrics::UNTRACKED, &labels, *count);
    }
}

fn counts(scrape: &mut Scrape, snapshot: &Snapshot, named_groups: &BTreeSet<TallyKey>) {
    for (group, count) in &fold(&snapshot.tally, MAX_COUNTED, named_groups) {
        scrape.count(&metrics::FINDINGS, &labels(group, &[]), *count);
    }
    for &check in &snapshot.checks {
        if !snapshot.tally.keys().any(|group| group.check == check) {
            let quiet =
                [("check", check), ("severity", Severity::Warning.name()), ("namespace", "")];
            scrape.count(&metrics::FINDINGS, &quiet, 0);
        }
        scrape.count(
            &metrics::IGNORED,
            &[("check", check)],
            snapshot.ignored_tally.get(check).copied().unwrap_or(0),
        );
    }
    scrape.count(
        &metrics::STALE,
        &[],
        snapshot.findings.iter().filter(|finding| finding.stale).count() as u64,
    );
    scrape.count(&metrics::SUSPICIONS, &[], snapshot.pending as u64);
}

/// Each group has an id and a lifetime as a finding has, so that the rules treat both alike.
fn groups_left_out(scrape: &mut Scrape, omitted: &Counts, unnamed: &[&Finding], started: Wall) {
    if omitted.is_empty() {
        scrape.count(&metrics::OMITTED, &[("namespace", "")], 0);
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
        scrape.count(&metrics::OMITTED, &labels(group, &[("id", &id)]), *count);
        if group.severity > Severity::Info {
            scrape.flag(&metrics::ALERT, &labels(group, &[("id", &id), ("alert_id", &id)]), true);
        }
        let expires = last_expiry.get(group.check).copied().flatten();
        lifetime(scrape, &identity(&id, group), started, expires);
    }
}

/// What lets the rules and dashboards tell that a finding with no name still fires.
fn lifetime(scrape: &mut Scrape, identity: &Labels, started: Wall, expires: Option<Wall>) {
    scrape.time(&metrics::REPORTER, identity, started);
    if let Some(expires) = expires {
        scrape.time(&metrics::EXPIRES, identity, expires);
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

/// Bounds the series of a count, and keeps its totals exact. The `preferred` groups keep their labels
/// first, and then the most severe. Check and severity always stay.
fn fold(counts: &Counts, max: MaxGroups, preferred: &BTreeSet<TallyKey>) -> Counts {
    let (mut folded, by_team) =
        split(counts, max.namespaces, preferred, |group| group.namespace = OTHER.to_owned());
    let (teams, by_check) = split(&by_team, max.teams, preferred, |group| {
        group.labels.values_mut().for_each(|value| *value = OTHER.to_owned());
    });
    for (group, count) in teams.into_iter().chain(by_check) {
        *folded.entry(group).or_default() += count;
    }
    folded
}

/// The groups that fit, and the sums of the others under the keys that `coarsen` gives them.
fn split(
    counts: &Counts,
    room: usize,
    preferred: &BTreeSet<TallyKey>,
    coarsen: fn(&mut TallyKey),
) -> (Counts, Counts) {
    let mut groups: Vec<_> = counts.iter().collect();
    groups.sort_by_cached_key(|(group, _)| (!preferred.contains(*group), Reverse(group.severity)));
    let (mut kept, mut rest) = (Counts::new(), Counts::new());
    for (group, count) in groups {
        let mut group = group.clone();
        if kept.len() < room {
            kept.insert(group, *count);
            continue;
        }
        coarsen(&mut group);
        *rest.entry(group).or_default() += count;
    }
    (kept, rest)
}
