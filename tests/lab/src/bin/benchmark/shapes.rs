//! What each shape of object costs: the parts of a mixed fleet are added one by one.

use crate::table::Table;
use crate::watchers::Watcher;
use crate::{Options, scale};
use plumbline_lab::{Fleet, Plumbline, Shape, status_mib};

/// For each of the three kinds of workload.
const PODS: usize = 20_000;
const APPS: usize = PODS / Fleet::PODS_PER_APP;

pub fn run(options: &Options, table: &mut Table) {
    eprintln!("Adding each shape of object to an empty cluster");
    let fleet = Fleet::start_empty(scale::uncached(), Shape::Mixed, 3 * PODS);
    let heap_mib = || status_mib(Plumbline::synced(&options.plumbline, &fleet).pid(), "RssAnon:");
    let mut before = heap_mib();
    let mut measure = |shape: &str, units: usize, add: &dyn Fn()| {
        add();
        let after = heap_mib();
        let bytes = (after - before) * f64::from(1 << 20) / units as f64;
        table.note(&format!("Memory for {shape}"), format!("{bytes:.0} bytes"));
        before = after;
    };
    measure("a Deployment's pod, with an old ReplicaSet", PODS, &|| fleet.restore(0..APPS));
    measure("a StatefulSet's pod, with its PVC", PODS, &|| fleet.restore(APPS..2 * APPS));
    measure("a Job with its pod", PODS, &|| fleet.restore(2 * APPS..3 * APPS));
    measure("a CRD with its watch", Fleet::CRDS, &|| fleet.add_crds());
    measure("a custom resource with a finalizer", PODS, &|| fleet.add_custom_resources());
}
