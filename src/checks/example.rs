//! The check that CONTRIBUTING.md shows. It is never registered; the tests compile it so that the
//! page stays right.

use super::advice::{fix, kubectl_on};
use super::{Check, Suspicion, Sweep};
use crate::config::minutes;
use crate::finding::descriptor::{DashboardTable, Descriptor, Listing, Nature, Onset};
use crate::model::cluster::PODS;

pub const CHECK: Descriptor = Descriptor {
    name: "zero-grace",
    alert: "PlumblineZeroGrace",
    title: "A pod whose spec leaves it no time to stop",
    reasons: &["in-spec"],
    nature: Nature::Condition(Onset::FirstSuspected),
    needs_time: None,
    reads_api_use: false,
    lost_owner: None,
    runbook: "",
    listing: Listing {
        finds: "A pod whose `terminationGracePeriodSeconds` is 0.",
        severities: "warning",
        summary: "{object} cannot stop cleanly",
        impact: "Every delete of it is a force delete.",
        table: DashboardTable::ForceDeletes,
        counted: "Pods",
        count_panel: Some(("No grace period", "Pods that get no time to stop.")),
    },
};

#[derive(Default)]
pub struct ZeroGrace;

impl Check for ZeroGrace {
    fn sweep(&mut self, sweep: &mut Sweep) {
        let cluster = sweep.context.cluster;
        for entry in cluster.entries(PODS) {
            if !entry.object.pod().is_some_and(|pod| pod.common.zero_grace) {
                continue;
            }
            let uid = entry.object.uid_text();
            let mut suspicion = Suspicion::about(&CHECK, "in-spec", &[&uid], entry, cluster);
            suspicion.settle = sweep.context.settle(minutes(1));
            let finding = &mut suspicion.finding;
            finding.summary = format!("{} cannot stop cleanly.", finding.object);
            finding.cause = "Its terminationGracePeriodSeconds is 0.".to_owned();
            finding.short_cause = "grace period 0 in the spec".to_owned();
            finding.fix = fix("Remove the field.", kubectl_on("get", entry, &["-o", "yaml"]));
            sweep.report(suspicion);
        }
    }
}
