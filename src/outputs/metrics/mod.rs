//! A snapshot as Prometheus series. They are built anew for each scrape, so the series of a
//! finding ends with it.

mod alerts;
mod api_uses;
mod findings;
mod naming;
mod series;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use chrono::Utc;
use parking_lot::Mutex;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;

use self::series::OTHER;
pub use self::series::Scrape;
use crate::finding::snapshot::{Counters, Snapshot};
use crate::metrics;
use crate::model::time::Wall;

/// Collects from whichever snapshot is current.
pub struct SnapshotCollector<F> {
    current: F,
    started: Wall,
    earlier: Mutex<findings::Earlier>,
}

impl<F: Fn() -> Arc<Snapshot>> SnapshotCollector<F> {
    /// Call it at the start: the alert rules tell a restart by this moment.
    pub fn new(current: F) -> Self {
        Self { current, started: Utc::now(), earlier: Mutex::default() }
    }
}

impl<F: Fn() -> Arc<Snapshot> + Send + Sync> Collector for SnapshotCollector<F> {
    /// None: the config chooses some of the label names, and can change.
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let snapshot = (self.current)();
        let mut scrape = Scrape::default();
        scrape.flag(&metrics::READY, &[], snapshot.ready);
        scrape.flag(&metrics::SETTLED, &[], snapshot.ready && snapshot.settled);
        scrape.time(&metrics::START, &[], self.started);
        if let (Some(server), Some(target)) = (snapshot.server, snapshot.target) {
            scrape.flag(
                &metrics::KUBERNETES,
                &[("version", &server.to_string()), ("target", &target.to_string())],
                true,
            );
        }
        coverage(&mut scrape, &snapshot);
        blindness(&mut scrape, &snapshot);
        totals(&mut scrape, &snapshot.counters);
        if snapshot.ready {
            findings::collect(&mut scrape, &snapshot, self.started, &mut self.earlier.lock());
            api_uses::collect(&mut scrape, &snapshot);
        }
        scrape.into_families()
    }
}

fn coverage(scrape: &mut Scrape, snapshot: &Snapshot) {
    scrape.flag(&metrics::COMPLETE, &[], snapshot.ready && snapshot.coverage.complete);
    for status in &snapshot.resources {
        let labels = [("resource", status.resource.as_str())];
        scrape.flag(&metrics::COVERED, &labels, status.covered);
        scrape.count(&metrics::OBJECTS, &labels, status.objects as u64);
    }
    for gap in &snapshot.coverage.gaps {
        let blinding = if gap.reason.is_blindness() { "true" } else { "false" };
        scrape.flag(
            &metrics::GAP,
            &[("resource", &gap.resource), ("reason", gap.reason.name()), ("blinding", blinding)],
            true,
        );
    }
}

fn blindness(scrape: &mut Scrape, snapshot: &Snapshot) {
    let blindness = &snapshot.blindness;
    scrape.flag(&metrics::SUFFICIENT, &[], snapshot.ready && !blindness.matters);
    scrape.flag(&metrics::OUTAGE, &[("scope", "api-server")], blindness.api_server_down);
    scrape.flag(&metrics::OUTAGE, &[("scope", "resources")], blindness.resources_down);
    // The alert puts the name into a command, and an aggregated API may call a resource anything.
    let is_plain = |name: &str| {
        name.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter))
    };
    for (resource, need) in blindness.grants.iter().filter(|(resource, _)| is_plain(resource)) {
        let labels = [("resource", resource.as_str()), ("needed_by", need.name())];
        scrape.flag(&metrics::GRANT_NEEDED, &labels, true);
    }
}

fn totals(scrape: &mut Scrape, counters: &Counters) {
    let trends = [
        (&metrics::FORCE_DELETES, &counters.force_deletes, "reason", "grace-zero"),
        (&metrics::ROLLOUTS, &counters.rollouts, "kind", "Deployment"),
    ];
    for (metric, trend, label, commonest) in trends {
        // Keeps "none so far" apart from "no data".
        scrape.count(metric, &[("namespace", ""), (label, commonest)], 0);
        for (namespace, value, count) in trend.iter() {
            scrape.count(metric, &[("namespace", namespace), (label, value)], count);
        }
    }
    let writes =
        counters.writes.values().map(|series| (&*series.resource, &*series.manager, series.count));
    for (resource, manager, count) in writes.chain([(OTHER, OTHER, counters.other_writes)]) {
        scrape.count(&metrics::WRITES, &[("resource", resource), ("manager", manager)], count);
    }
    scrape.count(&metrics::EVENTS, &[("type", "Normal")], counters.normal_events);
    scrape.count(&metrics::EVENTS, &[("type", "Warning")], counters.warning_events);
    for (what, count) in &counters.dropped {
        scrape.count(&metrics::DROPPED, &[("what", what)], *count);
    }
    scrape.count(&metrics::SWEEPS, &[], counters.sweeps);
    scrape.set(&metrics::SWEEP_TIME, &[], counters.sweep_time.as_secs_f64());
}
