//! The check that CONTRIBUTING.md shows. It is never registered; the tests compile it so that the
//! page stays right.

use strum::{IntoStaticStr, VariantNames};

use super::Check;
use crate::config::minutes;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl_on};
use crate::finding::text::text;
use crate::k8s::resources::PODS;
use crate::model::table::Entry;
use crate::sweep::{Cause, Suspect, Sweep, Timing};

pub const CHECK: Descriptor = Descriptor {
    name: "zero-grace",
    alert: "PlumblineZeroGrace",
    title: "A pod whose spec leaves it no time to stop",
    reasons: Reason::VARIANTS,
    nature: Nature::Condition(Onset::FirstSuspected),
    interests: &[Interest::Resources(&[PODS])],
    tier: Tier::Cause,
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
    fn detect(&mut self, sweep: &mut Sweep) {
        for pod in sweep.context.cluster.entries(PODS) {
            if pod.object.pod().is_some_and(|pod| pod.common.zero_grace) {
                let suspect =
                    sweep.suspect(pod, &[&pod.object.uid_text()], Timing::Settles(minutes(1)));
                sweep.report(suspect, &InSpec(pod), sweep.investigate());
            }
        }
    }
}

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
enum Reason {
    InSpec,
}

struct InSpec<'a>(Entry<'a>);

impl Cause for InSpec<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::InSpec
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        Explanation {
            summary: text!({suspect.object} " cannot stop cleanly."),
            cause: text!("Its terminationGracePeriodSeconds is 0."),
            short_cause: text!("grace period 0 in the spec"),
            fix: Advice::look("Remove the field.", kubectl_on("get", self.0, &["-o", "yaml"])),
            ..Explanation::default()
        }
    }
}
