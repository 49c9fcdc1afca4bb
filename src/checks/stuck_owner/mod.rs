//! Owners of every kind that do not get where they should, each followed to its root cause.

mod detect;
mod explain;
mod state;
#[cfg(test)]
mod tests;

use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::context::Context;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::model::marks::Mark;
use crate::sweep::Sweep;
use crate::waits::{Deletions, Waits};
use detect::{claims, drains, jobs, pods, resources, unseen, workloads};
use explain::Reason;
use state::State;

pub const CHECK: Descriptor = Descriptor {
    name: "stuck-owner",
    alert: "PlumblineStuckOwner",
    title: "A custom resource, Job, claim, drain or workload that is stuck",
    reasons: Reason::VARIANTS,
    nature: Nature::Condition(Onset::Since),
    interests: &[Interest::Marked(Mark::NotReady)],
    tiers: &[Tier::Owner, Tier::Effect],
    needs_time: Some("a failure that its controller dates anew at each try shows only over time"),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineStuckOwner.md"),
    listing: Listing {
        finds: "A custom resource that fails or is not reconciled, a blocked Job, CronJob, claim or drain, or a workload that is down, with the root cause.",
        severities: "warning; info for a finished run, slow progress, a claim that no pod uses, a cordon without a drain, and a workload that is down",
        summary: "{object} is stuck",
        table: DashboardTable::Stuck,
        count_panel: Some((
            "Stuck owners",
            "Causes that hold up a resource, a Job, a claim or a drain.",
        )),
    },
};

#[derive(Default)]
pub struct StuckOwner(State);

impl Check for StuckOwner {
    fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        Wake::Later.only_if(self.0.observe(input, context, counters))
    }

    /// What can stand above a rollout comes before the rollouts, so that a chain starts at its top.
    /// The rest comes after them, and joins what they have reported.
    fn detect(&mut self, sweep: &mut Sweep) {
        let (state, waits) =
            (&mut self.0, &Waits::new(Deletions::new(sweep.context.cluster, None)));
        if sweep.tier == Tier::Owner {
            drains::report(waits, sweep);
            resources::report(&mut state.resources, waits, sweep);
            jobs::report(&mut state.warnings, waits, sweep);
        } else {
            claims::report(waits, sweep);
            workloads::report(&mut state.outages, waits, sweep);
            resources::report(&mut state.resources, waits, sweep);
            pods::report(waits, sweep);
            unseen::report(&state.warnings, sweep);
        }
    }
}
