//! How long a sweep takes while many workloads are in a rollout storm.

use crate::table::Table;
use crate::watchers::{Watcher, sweep_milliseconds, wait_patiently};
use crate::{Options, compare, load};
use plumbline_lab::{Fleet, Lab, Plumbline, Shape};
use std::thread::sleep;
use std::time::Duration;

const ROLLOUTS: usize = 12;
/// A minute of them, so that one full sweep is among those that are timed.
const UPDATES: u32 = 60 * load::UPDATES_PER_SECOND;

pub fn run(options: &Options, table: &mut Table) {
    let fleet = options.fleet(Lab::builder(), Shape::Deployments, compare::PODS);
    let [few, many] = [200, 2000].map(|workloads| with_storms(options, &fleet, workloads));
    table.target(
        "A sweep with 2,000 unchanged storms",
        format!("{many:.1} ms; {few:.1} ms with 200"),
        "Under 20 ms",
        Some(many < 20.0),
    );
}

fn with_storms(options: &Options, fleet: &Fleet, workloads: usize) -> f64 {
    let plumbline = Plumbline::synced(&options.plumbline, fleet);
    for round in 1..=ROLLOUTS {
        fleet.roll(0..workloads, round);
        sleep(Duration::from_secs(1));
    }
    wait_patiently("the storms", || {
        plumbline.metric("plumbline_findings", &[("check", "rollout-storm")])
            >= Some(workloads as f64)
    });
    let mean = sweep_milliseconds(&plumbline, || _ = load::churn(fleet, |made| made < UPDATES));
    fleet.roll(0..workloads, 0);
    mean
}
