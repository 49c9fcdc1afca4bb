//! How much of the cluster a snapshot shows, and of when.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::finding::snapshot::{Scope, Snapshot};
use crate::format;
use crate::model::coverage::{Gap, GapReason};
use crate::model::time::Wall;
use crate::outputs::phrases;

/// Nothing at all can be read of a live cluster.
#[derive(Clone, Copy)]
pub struct Outage<'a> {
    pub headline: &'static str,
    /// When the last resource became unreadable.
    pub since: Option<Wall>,
    pub cause: &'a str,
}

impl<'a> Outage<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Option<Self> {
        if !snapshot.is_live || snapshot.resources.iter().any(|status| status.covered) {
            return None;
        }
        let is_watched = |gap: &Gap| {
            snapshot.resources.is_empty()
                || snapshot.resources.iter().any(|status| *status.resource == *gap.resource)
        };
        let gaps: Vec<&Gap> = blind_spots(snapshot).filter(|gap| is_watched(gap)).collect();
        // A resource is not covered as soon as one of the watched namespaces is missing from it.
        let is_lost_everywhere = |gap: &&Gap| {
            let alike = gaps.iter().filter(|other| other.resource == gap.resource);
            gap.namespace.is_none() || alike.count() >= scope(snapshot).namespaces.len()
        };
        let is_syncing = gaps.iter().any(|gap| gap.reason == GapReason::Syncing);
        if is_syncing || !gaps.iter().all(is_lost_everywhere) {
            return None;
        }
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for gap in &gaps {
            *counts.entry(&gap.detail).or_default() += 1;
        }
        let is_failure = |gap: &Gap| gap.reason == GapReason::Unavailable;
        let commonest = gaps.iter().max_by_key(|gap| (is_failure(gap), counts[&*gap.detail]))?;
        Some(Self {
            headline: if is_failure(commonest) {
                "Cluster unreachable"
            } else {
                "Cluster unreadable"
            },
            since: gaps.iter().filter_map(|gap| gap.since).max(),
            cause: &commonest.detail,
        })
    }
}

pub fn scope(snapshot: &Snapshot) -> &Scope {
    static EVERYTHING: LazyLock<Scope> = LazyLock::new(Scope::default);
    snapshot.scope.as_ref().unwrap_or(&EVERYTHING)
}

pub fn blind_spots(snapshot: &Snapshot) -> impl Iterator<Item = &Gap> {
    snapshot.coverage.gaps.iter().filter(|gap| gap.reason.is_blindness())
}

/// The checks that are on and have something to judge.
pub fn working_checks(snapshot: &Snapshot) -> usize {
    let idle = &scope(snapshot).checks_without_input;
    snapshot.checks.iter().filter(|check| !idle.contains(check)).count()
}

/// A sentence for each way in which less than the whole cluster is looked at.
pub fn limits(snapshot: &Snapshot) -> Vec<String> {
    let Scope { namespaces, checks_off, checks_without_input, .. } = scope(snapshot);
    let mut limits = Vec::new();
    if !namespaces.is_empty() {
        let noun = format::agree(namespaces.len() as u64, "namespace", "namespaces");
        limits.push(format!("Looks only at the {noun} {}.", format::list(namespaces)));
    }
    if !checks_off.is_empty() {
        limits.push(format!("Switched off: {}.", checks_off.join(", ")));
    }
    if !checks_without_input.is_empty() {
        limits.push(format!("Nothing to read for: {}.", checks_without_input.join(", ")));
    }
    let is_missing = |gap: &&Gap| {
        matches!(gap.reason, GapReason::NoSource | GapReason::Undecodable | GapReason::Incomplete)
    };
    let missing =
        format::list(snapshot.coverage.gaps.iter().filter(is_missing).map(phrases::place));
    if !missing.is_empty() {
        limits.push(format!("Missing or incomplete: {missing}."));
    }
    limits
}
