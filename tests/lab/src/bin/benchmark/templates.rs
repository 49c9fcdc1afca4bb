//! What an update costs when a workload's template is very large.

use crate::Options;
use crate::table::Table;
use crate::usage::cpu_during;
use crate::watchers::Watcher;
use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Fleet, Lab, Plumbline, Shape};
use serde_json::json;
use std::thread::sleep;
use std::time::Duration;

const UPDATES: u32 = 20;
/// Linear cost would be 10.
const MAX_GROWTH: f64 = 15.0;

pub fn run(options: &Options, table: &mut Table) {
    eprintln!("Updating large templates");
    let fleet = Fleet::start_empty(Lab::builder(), Shape::Deployments, 0);
    let plumbline = Plumbline::synced(&options.plumbline, &fleet);
    let [small, large] = [400, 4000].map(|size| update_milliseconds(&fleet.lab, &plumbline, size));
    table.target(
        "An update of a Deployment with 4,000 variables",
        format!("{large:.1} ms; {small:.1} ms with 400"),
        "Linear",
        Some(large <= MAX_GROWTH * small),
    );
    let storms = plumbline.metric("plumbline_findings", &[("check", "rollout-storm")]);
    assert_eq!(storms, Some(2.0), "it has seen the updates");
}

fn update_milliseconds(lab: &Lab, plumbline: &Plumbline, variables: usize) -> f64 {
    let deployment = |round: u32| {
        let env = (0..variables)
            .map(|number| json!({"name": format!("SETTING_{number}"), "value": round.to_string()}));
        let container = json!({"name": "app", "image": "app:1", "env": Vec::from_iter(env)});
        objects::deployment("default", &format!("app-{variables}"), 0)
            .with_pod_spec(json!({"containers": [container]}))
    };
    lab.admin().apply(deployment(0));
    let [cpu] = cpu_during([plumbline.pid()], || {
        (1..=UPDATES).for_each(|round| drop(lab.admin().apply(deployment(round))));
        // The last updates are yet to be swept.
        sleep(Duration::from_millis(1200));
    });
    1000.0 * cpu / f64::from(UPDATES)
}
