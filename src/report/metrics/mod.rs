//! A snapshot as Prometheus series. They are built anew for each scrape, so the series of a
//! finding ends with it.

mod findings;
mod series;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use chrono::Utc;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;

use self::series::{Metric, Scrape};
use crate::model::time::Wall;
use crate::snapshot::{Counters, Snapshot};

const READY: Metric =
    Metric::gauge("plumbline_ready", "1 once every resource has synced or failed.");
const SETTLED: Metric = Metric::gauge(
    "plumbline_settled",
    "1 once the suspicions found at the start have had their settle time.",
);
const START: Metric =
    Metric::gauge("plumbline_start_timestamp_seconds", "When this replica began to watch.");
const KUBERNETES: Metric = Metric::gauge(
    "plumbline_kubernetes_info",
    "The server's release, and the one to be ready for.",
);
const COVERED: Metric =
    Metric::gauge("plumbline_resource_covered", "1 while the view of this resource is current.");
const OBJECTS: Metric = Metric::gauge("plumbline_objects", "Objects held.");
const COMPLETE: Metric = Metric::gauge(
    "plumbline_coverage_complete",
    "1 while everything that should be watched is watched.",
);
const GAP: Metric = Metric::gauge(
    "plumbline_coverage_gap_info",
    "1 for each thing that is not seen, with the reason.",
);
const FORCE_DELETES: Metric =
    Metric::counter("plumbline_force_deletes_total", "Pods force-deleted.");
const ROLLOUTS: Metric =
    Metric::counter("plumbline_rollouts_total", "Changes to the pod templates of workloads.");
const EVENTS: Metric =
    Metric::counter("plumbline_events_total", "Events seen, each repetition counted.");
const DROPPED: Metric =
    Metric::counter("plumbline_dropped_total", "Items that a bound or a decoder left out.");
const SWEEPS: Metric =
    Metric::counter("plumbline_sweeps_total", "Passes of the checks over the model.");
const SWEEP_TIME: Metric =
    Metric::counter("plumbline_sweep_seconds_total", "Time spent in those passes.");

/// Collects from whichever snapshot is current.
pub struct SnapshotCollector<F> {
    current: F,
    started: Wall,
}

impl<F: Fn() -> Arc<Snapshot>> SnapshotCollector<F> {
    /// Call it at the start: the alert rules tell a restart by this moment.
    pub fn new(current: F) -> Self {
        Self { current, started: Utc::now() }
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
        scrape.flag(&READY, &[], snapshot.ready);
        scrape.flag(&SETTLED, &[], snapshot.ready && snapshot.settled);
        scrape.time(&START, &[], self.started);
        if let (Some(server), Some(target)) = (snapshot.server, snapshot.target) {
            scrape.flag(
                &KUBERNETES,
                &[("version", &server.to_string()), ("target", &target.to_string())],
                true,
            );
        }
        coverage(&mut scrape, &snapshot);
        totals(&mut scrape, &snapshot.counters);
        if snapshot.ready {
            findings::collect(&mut scrape, &snapshot, self.started);
        }
        scrape.into_families()
    }
}

fn coverage(scrape: &mut Scrape, snapshot: &Snapshot) {
    scrape.flag(&COMPLETE, &[], snapshot.ready && snapshot.coverage.complete);
    for status in &snapshot.resources {
        let labels = [("resource", status.resource.as_str())];
        scrape.flag(&COVERED, &labels, status.covered);
        scrape.count(&OBJECTS, &labels, status.objects as u64);
    }
    for gap in &snapshot.coverage.gaps {
        let blinding = if gap.reason.is_blindness() { "true" } else { "false" };
        scrape.flag(
            &GAP,
            &[("resource", &gap.resource), ("reason", gap.reason.name()), ("blinding", blinding)],
            true,
        );
    }
}

fn totals(scrape: &mut Scrape, counters: &Counters) {
    let trends = [
        (&FORCE_DELETES, &counters.force_deletes, "reason", "grace-zero"),
        (&ROLLOUTS, &counters.rollouts, "kind", "Deployment"),
    ];
    for (metric, trend, label, commonest) in trends {
        // Keeps "none so far" apart from "no data".
        scrape.count(metric, &[("namespace", ""), (label, commonest)], 0);
        for (namespace, value, count) in trend.iter() {
            scrape.count(metric, &[("namespace", namespace), (label, value)], count);
        }
    }
    scrape.count(&EVENTS, &[("type", "Normal")], counters.normal_events);
    scrape.count(&EVENTS, &[("type", "Warning")], counters.warning_events);
    for (what, count) in &counters.dropped {
        scrape.count(&DROPPED, &[("what", what)], *count);
    }
    scrape.count(&SWEEPS, &[], counters.sweeps);
    scrape.set(&SWEEP_TIME, &[], counters.sweep_time.as_secs_f64());
}
