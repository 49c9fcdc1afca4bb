//! Rollouts that have stopped.
//!
//! `suspects` picks rollouts from the model, `diagnosis` decides which are stuck and why, with
//! `hold` for a waiting pod and `refusal` for a pod that is not admitted, and `text` words it.

mod collisions;
mod crash_loop;
mod diagnosis;
mod hold;
mod progress;
mod refusal;
mod suspects;
#[cfg(test)]
mod tests;
mod text;
mod unobserved;

use std::collections::BTreeMap;

use super::{Check, CheckEvent, Context, Suspicion, Sweep};
use crate::evidence::Investigation;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::PODS;
use crate::model::table::Entry;
use diagnosis::{Cause, Stall};
use progress::{Progress, has_not_moved};
use refusal::Refusal;

pub const CHECK: Descriptor = Descriptor {
    name: "stuck-rollout",
    alert: "PlumblineStuckRollout",
    title: "A rollout that has stopped making progress",
    reasons: &["deadline-exceeded", "replica-failure", "no-progress", "not-observed"],
    nature: Nature::Condition(Onset::Since),
    interests: &[Interest::Everything],
    tier: Tier::Cause,
    needs_time: Some("how long a controller has ignored a changed workload shows only over time"),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineStuckRollout.md"),
    listing: Listing {
        finds: "A rollout that has stopped, and what its pods wait for.",
        severities: "warning",
        summary: "The rollout of {object} is stuck",
        impact: "The version that was asked for is not the one that runs.",
        table: DashboardTable::Stuck,
        counted: "Workloads",
        count_panel: Some(("Stuck rollouts", "Workloads whose rollout makes no progress.")),
    },
};

#[derive(Default)]
pub struct StuckRollout {
    progress: Progress,
}

impl Check for StuckRollout {
    fn on_event(&mut self, event: &CheckEvent, context: &Context, _: &mut Counters) -> bool {
        if let CheckEvent::Object(change) = event {
            self.progress.follow(change, context);
        }
        false
    }

    fn has_input(&self, context: &Context) -> bool {
        context.cluster.has_workloads()
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let suspects = suspects::find(&mut self.progress, sweep);
        unobserved::report(&suspects.unobserved, &mut self.progress, sweep);

        let mut by_webhook: BTreeMap<String, (Suspicion, Vec<Entry>)> = BTreeMap::new();
        for rollout in &suspects.rollouts {
            let mut investigation = sweep.investigate();
            let stall = diagnosis::diagnose(rollout, sweep, &mut investigation);
            let crash_looping_pod = stall.as_ref().and_then(Stall::crash_looping_pod);
            self.progress.note_crash_loop(rollout.entry.object.uid, crash_looping_pod);
            let Some(stall) = stall else {
                sweep.note_unjudged("rollouts", &investigation);
                continue;
            };
            let mut suspicion = suspect(&stall, &sweep.context, investigation);
            match failing_webhook(&stall) {
                Some(name) => {
                    let group = by_webhook.entry(name.to_owned());
                    let (first, workloads) = group.or_insert((suspicion, Vec::new()));
                    first.explains.events.extend(stall.explained_events());
                    workloads.push(rollout.entry);
                }
                None => {
                    suspicion.explains.events.extend(stall.explained_events());
                    sweep.report_written(suspicion);
                }
            }
        }
        for (mut suspicion, workloads) in by_webhook.into_values() {
            suspicion.covers(&workloads);
            text::describe_group(&mut suspicion.finding);
            sweep.report_written(suspicion);
        }
    }
}

/// A webhook that cannot be called stops every workload alike, so they are one finding. One that
/// denies has judged each template by itself.
fn failing_webhook<'s>(stall: &'s Stall) -> Option<&'s str> {
    match &stall.cause {
        Cause::Refused(Refusal::WebhookFails { name, .. }, _) => Some(name),
        _ => None,
    }
}

fn suspect(stall: &Stall, context: &Context, investigation: Investigation) -> Suspicion {
    let entry = stall.rollout.entry;
    let identity = failing_webhook(stall)
        .map_or_else(|| entry.object.uid_text(), |name| format!("webhook {name}"));
    let mut suspicion =
        Suspicion::about(&CHECK, stall.reason(), &[&identity], entry, context.cluster);
    suspicion.began = stall.began;
    suspicion.proofs = vec![has_not_moved(entry)];
    suspicion.rests_on_resource(PODS, entry.object.namespace());
    text::describe(&mut suspicion.finding, stall, &investigation);
    suspicion.conclude(investigation);
    suspicion
}
