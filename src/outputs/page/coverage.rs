//! The panel beside every page: what is looked at, as of when, and each gap with its cause.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::markup::with_code;
use super::times::clock;
use super::visibility::{self, Outage};
use crate::finding::snapshot::Snapshot;
use crate::format;
use crate::model::coverage::{Gap, GapReason};
use crate::outputs::{phrases, printable};

/// More places than this are folded away.
const MAX_PLACES_SHOWN: usize = 3;

pub fn panel(snapshot: &Snapshot, root: &str) -> Markup {
    html! {
        aside #coverage aria-labelledby="coverage-title" {
            h2 #coverage-title { "Coverage" }
            (facts(snapshot))
            ul.gaps { @for group in groups(&snapshot.coverage.gaps) { (gap_group(&group, snapshot)) } }
            @if !snapshot.coverage.complete {
                p { "Faults there go unreported. "
                    @if snapshot.is_of_dump() { "Save that part of the dump again, and check it anew." }
                    @else { a href={ (root) "runbooks/PlumblineBlind" } { "What to do" } }
                }
            }
        }
    }
}

fn facts(snapshot: &Snapshot) -> Markup {
    let Snapshot { resources, server, target, .. } = snapshot;
    let scope = visibility::scope(snapshot);
    let covered = resources.iter().filter(|status| status.covered).count();
    let outage = Outage::of(snapshot);
    let is_working = snapshot.ready && outage.is_none();
    let working = if is_working { visibility::working_checks(snapshot) } else { 0 };
    let as_of = match outage {
        Some(outage) => outage.since.filter(|_| snapshot.ready),
        None if snapshot.is_of_dump() => scope.time,
        None => snapshot.ready.then_some(snapshot.generated_at),
    };
    html! {
        dl.facts {
            dt { "As of" }
            dd #as-of { @if let Some(as_of) = as_of { (clock(as_of)) } @else { "unknown" } }
            dt { "Namespaces" }
            dd {
                @if !scope.namespaces.is_empty() { (printable(&scope.namespaces.join(", "))) }
                @else if snapshot.is_of_dump() { "those in the dump" }
                @else { "all" }
            }
            dt { "Checks" }
            dd { (working) " of " (snapshot.checks.len() + scope.checks_off.len()) " at work" }
            @for (name, checks) in [("Off", &scope.checks_off), ("No input", &scope.checks_without_input)] {
                @if !checks.is_empty() { dt { (name) } dd { (checks.join(", ")) } }
            }
            dt { "Resources" } dd { (covered) " of " (resources.len()) " read" }
            dt { "Objects" } dd { (resources.iter().map(|status| status.objects).sum::<usize>()) }
            @if let Some(server) = server { dt { "Kubernetes" } dd { (server) } }
            @if let Some(target) = target { dt { "Upgrade to" } dd { (target) } }
        }
    }
}

/// A role that lacks fifty resources, or a server that is down, is reported once.
fn groups(gaps: &[Gap]) -> Vec<Vec<&Gap>> {
    let mut groups: Vec<Vec<&Gap>> = Vec::new();
    for gap in gaps {
        let is_alike = |first: &&Gap| first.reason == gap.reason && first.detail == gap.detail;
        match groups.iter_mut().find(|group| group.first().is_some_and(is_alike)) {
            Some(group) => group.push(gap),
            None => groups.push(vec![gap]),
        }
    }
    groups
}

fn gap_group(gaps: &[&Gap], snapshot: &Snapshot) -> Markup {
    let Some(first) = gaps.first() else { return html! {} };
    let places: Vec<String> = gaps.iter().map(|gap| printable(&phrases::place(gap))).collect();
    // The script tells list items apart by their ids, and so keeps the right ones unfolded.
    let key = xxhash_rust::xxh3::xxh3_64(format!("{:?} {}", first.reason, first.detail).as_bytes());
    html! {
        li.blind[first.reason.is_blindness()] id={ "gap-" (key) } {
            span.tag { (first.reason.name()) } " "
            @if places.len() <= MAX_PLACES_SHOWN { strong { (places.join(", ")) } }
            p { (with_code(&first.detail)) }
            @if let Some(since) = gaps.iter().filter_map(|gap| gap.since).min() {
                p.since { "since " (clock(since)) }
            }
            @if places.len() > MAX_PLACES_SHOWN {
                details {
                    summary { (extent(gaps, snapshot)) }
                    p { (places.join(", ")) }
                }
            }
        }
    }
}

/// It counts as resources only those that "Resources" counts, once each however many namespaces
/// have the gap. A gap can also be about an API version whose discovery fails, or about a file.
fn extent(gaps: &[&Gap], snapshot: &Snapshot) -> String {
    let sort = |gap: &Gap| match gap.reason {
        GapReason::Excluded => "excluded resource",
        _ if snapshot.resources.iter().any(|status| *status.resource == *gap.resource) => {
            "resource"
        }
        GapReason::Unavailable if gap.resource.contains('/') || gap.resource == "v1" => {
            "API version"
        }
        _ => "other gap",
    };
    let distinct: BTreeSet<_> = gaps.iter().map(|gap| (sort(gap), &gap.resource)).collect();
    let counts = ["resource", "excluded resource", "API version", "other gap"]
        .map(|noun| (distinct.iter().filter(|(sort, _)| *sort == noun).count() as u64, noun));
    let present = counts.into_iter().filter(|(count, _)| *count > 0);
    format::list(present.map(|(count, noun)| format::count(count, noun)))
}
