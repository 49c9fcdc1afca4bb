//! What an empty list means. It is an all-clear only for what was looked at.

use maud::{Markup, html};

use super::frame::Frame;
use super::visibility::{self, Outage};
use crate::finding::snapshot::Snapshot;
use crate::format;
use crate::model::coverage::GapReason;
use crate::outputs::names::CLUSTER_SCOPED;
use crate::outputs::{phrases, printable};

pub fn headline(frame: Frame) -> String {
    let Frame { snapshot, query, .. } = frame;
    if let Some(reason) = not_looked_at(frame) {
        return reason;
    }
    let is_limited = snapshot.is_of_dump() || !visibility::limits(snapshot).is_empty();
    let nothing = if is_narrowed(frame) { "No finding matches" } else { "No findings" };
    let within = if !snapshot.coverage.complete {
        " in what could be read"
    } else if !snapshot.omitted.is_empty() {
        " among those kept"
    } else if snapshot.is_live && !snapshot.settled {
        " so far"
    } else if is_limited && !query.narrows() {
        " in what was looked at"
    } else {
        ""
    };
    format!("{nothing}{within}")
}

fn is_narrowed(Frame { query, .. }: Frame) -> bool {
    query
        .pairs()
        .any(|pair| !matches!(pair, ("page", _) | ("ignored", "false") | ("state", "firing")))
}

/// Why the filter asks for something of which nothing can be said.
pub fn not_looked_at(Frame { snapshot, query, .. }: Frame) -> Option<String> {
    let scope = visibility::scope(snapshot);
    let is_unwatched = |namespace: &&str| {
        !scope.namespaces.is_empty() && scope.namespaces.iter().all(|watched| watched != namespace)
    };
    match query.all("namespace").find(is_unwatched) {
        Some(CLUSTER_SCOPED) => return Some("Only some namespaces are looked at".to_owned()),
        Some(namespace) => return Some(format!("Namespace {namespace} is not looked at")),
        None => {}
    }
    for check in query.all("check") {
        if scope.checks_off.contains(&check) {
            return Some(format!("The check {check} is switched off"));
        }
        if scope.checks_without_input.contains(&check) {
            return Some(format!("The check {check} has nothing to read"));
        }
    }
    if visibility::working_checks(snapshot) == 0 {
        return Some("No check is at work".to_owned());
    }
    Outage::of(snapshot).map(|_| "Whether anything is wrong is not known".to_owned())
}

pub fn section(frame: Frame) -> Markup {
    let snapshot = frame.snapshot;
    let checks = format::count(visibility::working_checks(snapshot) as u64, "check");
    let is_clear = !is_narrowed(frame)
        && not_looked_at(frame).is_none()
        && snapshot.coverage.complete
        && snapshot.pending == 0
        && snapshot.ignored_tally.is_empty();
    html! {
        section.empty {
            h2 { (printable(&headline(frame))) }
            @if is_clear { p.all-clear { (checks) " found nothing wrong in what was read." } }
            (limits_of_view(snapshot))
            @if frame.query.narrows() { a href=(frame.query.cleared().link("./")) { "Clear the filter" } }
        }
    }
}

/// Everything that could hide a finding.
pub fn limits_of_view(snapshot: &Snapshot) -> Markup {
    let blind = format::list(visibility::blind_spots(snapshot).map(phrases::place));
    let excluded = snapshot.coverage.gaps.iter().filter(|gap| gap.reason == GapReason::Excluded);
    let excluded = format::list(excluded.map(phrases::place));
    html! {
        ul.unseen {
            @if !blind.is_empty() && Outage::of(snapshot).is_none() { li { "Cannot be read: " (printable(&blind)) "." } }
            @for limit in visibility::limits(snapshot) { li { (printable(&limit)) } }
            @if !excluded.is_empty() { li { "Left out on purpose: " (printable(&excluded)) "." } }
            @if snapshot.is_of_dump() { li { "A dump shows one moment, and only the namespaces and types that were saved." } }
            @if snapshot.is_live && !snapshot.settled {
                li { "Plumbline has only just started. A fault shows once it has lasted its settle time." }
            }
        }
    }
}
