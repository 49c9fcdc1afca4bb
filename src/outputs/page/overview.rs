//! `/`: the findings by severity, filtered.

use std::collections::BTreeMap;
use std::sync::Arc;

use maud::{Markup, html};

use super::frame::{Frame, Page};
use super::list::{self, Pager, ROWS_PER_PAGE, card};
use super::query::Selection;
use super::{empty_list, visibility};
use crate::finding::snapshot::{Snapshot, TallyKey};
use crate::finding::{Finding, Severity};
use crate::format;
use crate::outputs::filter::Filter;
use crate::outputs::names::Names;
use crate::outputs::phrases::WORST_FIRST;
use crate::outputs::printable;

type Totals = [(Severity, u64); 3];

pub fn page(frame: Frame, selection: &Selection) -> Page {
    let Frame { snapshot, query, .. } = frame;
    if !snapshot.ready {
        let content = html! { section.empty {
            h1 { "Still reading the cluster" }
            p { "Nothing is known yet. Coverage shows what Plumbline is waiting for." }
        } };
        return frame.page(200, "Starting", content);
    }
    let matching = |findings: &'_ [Arc<Finding>]| -> Vec<Arc<Finding>> {
        findings.iter().filter(|finding| selection.filter.matches(finding)).cloned().collect()
    };
    let ignored = matching(&snapshot.ignored);
    let picked = if selection.ignored { ignored.clone() } else { matching(&snapshot.findings) };
    let pager = Pager::new(selection.page, picked.len());
    let totals = totals(snapshot, selection);
    let limits = visibility::limits(snapshot);
    let content = html! {
        @if selection.ignored { h1.heading { "Ignored findings" } }
        @else { h1.hidden { "Findings" } (tiles(frame, totals)) }
        (list::form(frame, Names::default()))
        @if picked.is_empty() { (empty_list::section(frame)) }
        @else if !limits.is_empty() { p.limits { (printable(&limits.join(" "))) } }
        (pager.links(query, "pages-above"))
        @for finding in picked.iter().skip(pager.offset()).take(ROWS_PER_PAGE) { (card(frame, finding)) }
        (pager.links(query, "pages-below"))
        (left_out(frame, selection, ignored.len() as u64))
    };
    let headline = match picked.len() as u64 {
        0 => empty_list::headline(frame),
        count if selection.ignored => format::count(count, "ignored finding"),
        _ => tally(totals, &selection.filter.severities),
    };
    frame.page(200, &list::titled(&headline, query), content)
}

/// What the filter would pick at each severity, with the findings that are only counted.
fn totals(snapshot: &Snapshot, selection: &Selection) -> Totals {
    let mut totals = WORST_FIRST.map(|severity| (severity, 0));
    let any_severity = Filter { severities: Vec::new(), ..selection.filter.clone() };
    let mut add = |finding: &Finding, count: u64| {
        let total = totals.iter_mut().find(|(severity, _)| *severity == finding.severity);
        if let Some((_, total)) = total.filter(|_| any_severity.matches(finding)) {
            *total += count;
        }
    };
    snapshot.findings.iter().for_each(|finding| add(finding, 1));
    for (TallyKey { check, severity, namespace, labels }, count) in omitted(snapshot) {
        let namespaces = (!namespace.is_empty()).then(|| namespace.clone()).into_iter().collect();
        add(
            &Finding { check, severity, namespace, namespaces, labels, ..Finding::default() },
            count,
        );
    }
    totals
}

fn omitted(snapshot: &Snapshot) -> BTreeMap<TallyKey, u64> {
    let mut omitted = snapshot.tally.clone();
    omitted.retain(|key, _| snapshot.omitted.contains_key(key.check));
    for finding in snapshot.findings.iter().filter(|kept| snapshot.omitted.contains_key(kept.check))
    {
        omitted.entry(TallyKey::of(finding)).and_modify(|count| *count = count.saturating_sub(1));
    }
    omitted
}

/// `1 critical, 2 warning`: a tab has little room.
fn tally(totals: Totals, chosen: &[Severity]) -> String {
    let shown = totals
        .iter()
        .filter(|(severity, total)| *total > 0 && (chosen.is_empty() || chosen.contains(severity)));
    let parts: Vec<_> =
        shown.map(|(severity, total)| format!("{total} {}", severity.name())).collect();
    parts.join(", ")
}

fn tiles(Frame { query, .. }: Frame, totals: Totals) -> Markup {
    html! {
        nav.tiles aria-label="Severity" {
            @for (severity, total) in totals {
                @let name = severity.name();
                @let chosen = query.all("severity").any(|chosen| chosen == name);
                a.tile.(name).quiet[total == 0] aria-current=[chosen.then_some("true")]
                    href=(query.with("severity", if chosen { "" } else { name }).link("./")) {
                    strong { (total) } " " span { (name) }
                }
            }
        }
    }
}

fn left_out(Frame { snapshot, query, .. }: Frame, selection: &Selection, matching: u64) -> Markup {
    let ignored: u64 =
        if query.narrows() { matching } else { snapshot.ignored_tally.values().sum() };
    let anywhere = if query.narrows() { ", whatever the filter" } else { "" };
    let checks = &selection.filter.checks;
    let is_asked_for = |check: &&'static str| checks.is_empty() || checks.contains(check);
    html! {
        ul.notes {
            @for (check, count) in snapshot.omitted.iter().filter(|(check, _)| is_asked_for(check)) {
                li { (count) " more of " (check) " are counted but not kept" (anywhere) " (limits.findingsPerCheck)." }
            }
            @if snapshot.pending > 0 {
                li { (format::count(snapshot.pending as u64, "suspicion")) " not yet settled or confirmed" (anywhere) "." }
            }
            @if selection.ignored {
                li #other-list { a href=(query.with("ignored", "").link("./")) { "Findings that are not ignored" } }
            } @else if ignored > 0 {
                li #other-list { a href=(query.with("ignored", "true").link("./")) { (format::count(ignored, "ignored finding")) } }
            }
        }
    }
}
