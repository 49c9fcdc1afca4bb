//! How long a sweep takes while many workloads are in a rollout storm.

use crate::table::Table;
use crate::watchers::{Watcher, wait_patiently};
use crate::{Options, compare, load};
use plumbline_lab::{Fleet, Lab, Plumbline, Shape};
use std::thread::sleep;
use std::time::Duration;

const ROLLOUTS: usize = 12;

pub fn run(options: &Options, table: &mut Table) {
    let fleet = options.fleet(Lab::builder(), Shape::Deployments, compare::PODS);
    let [few, many] = [200, 2000].map(|workloads| sweep_milliseconds(options, &fleet, workloads));
    table.target(
        "A sweep with 2,000 storming workloads",
        format!("{many:.0} ms; {few:.0} ms with 200"),
        "100 ms",
        Some(many <= 100.0),
    );
}

fn sweep_milliseconds(options: &Options, fleet: &Fleet, workloads: usize) -> f64 {
    let plumbline = Plumbline::synced(&options.plumbline, fleet);
    for round in 1..=ROLLOUTS {
        fleet.roll(0..workloads, round);
        sleep(Duration::from_secs(1));
    }
    wait_patiently("the storms", || {
        plumbline.metric("plumbline_findings", &[("check", "rollout-storm")])
            >= Some(workloads as f64)
    });
    let totals = || {
        ["plumbline_sweep_seconds_total", "plumbline_sweeps_total"]
            .map(|name| plumbline.metric(name, &[]).unwrap())
    };
    let before = totals();
    load::churn(fleet, |made| made < 1000);
    let after = totals();
    fleet.roll(0..workloads, 0);
    1000.0 * (after[0] - before[0]) / (after[1] - before[1])
}
