//! Pods deleted with no grace period, and who did it.
//!
//! Every DELETED event carries grace 0, so only the step to 0 on a live pod tells a force delete.
//! The watch proves it; an audit record or the admission webhook adds the actor, often later.
//! For a time in which nothing was watching, an audit log with request bodies stands in.

mod detect;
mod diagnose;
mod explain;
mod state;
#[cfg(test)]
mod tests;

use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::checkpoint::{Restorer, Saver};
use crate::context::{Context, Mode};
use crate::finding::descriptor::{DashboardTable, Descriptor, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::PODS;
use crate::model::request::{Action, Grace};
use crate::sweep::Sweep;
use state::{Incidents, Logged, Reason, Watched};

pub const CHECK: Descriptor = Descriptor {
    name: "force-delete",
    alert: "PlumblineForceDelete",
    title: "A running pod was deleted with no grace period",
    reasons: Reason::VARIANTS,
    nature: Nature::Incident,
    interests: &[],
    tiers: &[Tier::Cause],
    needs_time: Some(
        "a force delete shows only as it happens, or in an audit log with request bodies",
    ),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineForceDelete.md"),
    listing: Listing {
        finds: "A running pod deleted with grace 0, and who did it.",
        severities: "warning; critical for a StatefulSet; info for a person or a zero in the spec",
        summary: "{object} was force-deleted",
        table: DashboardTable::ForceDeletes,
        count_panel: Some((
            "Force deletes",
            "Findings still held. Each is one actor in one workload.",
        )),
    },
};

#[derive(Default)]
pub struct ForceDelete {
    watched: Watched,
    logged: Logged,
    /// The force deletes whose actor is as known as it will ever be.
    incidents: Incidents,
}

impl Check for ForceDelete {
    fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        let Self { watched, logged, incidents } = self;
        match input {
            Input::Object(change) => Wake::Soon.only_if(watched.note(change, context, counters)),
            Input::Request(request) => match &request.action {
                Action::DeletePods(delete) => {
                    let may_name_actor = delete.grace != Grace::NotZero && !watched.open.is_empty();
                    let is_forced = logged.note(request, delete, incidents, context, counters);
                    Wake::Soon.only_if(is_forced || may_name_actor)
                }
                Action::Write(write) => {
                    logged.note_write(write);
                    Wake::No
                }
                Action::CallApi(_) | Action::Call(_) => Wake::No,
            },
            Input::Unwatched(unwatched) => {
                logged.note_unwatched(unwatched, counters);
                Wake::Later
            }
            _ => Wake::No,
        }
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let Self { watched, logged, incidents } = self;
        let judged = detect::judge_watched(watched, logged, incidents, sweep);
        detect::close_unwatched(logged, &judged.requests, incidents, sweep);
        let open = judged
            .open
            .into_iter()
            .filter_map(|(position, blame)| Some((watched.open.get(position)?, blame)));
        detect::report(incidents, open, sweep);
    }

    fn save(&mut self, saver: &mut Saver, context: &Context) {
        self.watched.save(saver);
        self.logged.save(saver);
        self.incidents.save(saver, context.config);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        self.watched = Watched::restore(restorer);
        self.logged = Logged::restore(restorer);
        self.incidents = Incidents::restore(restorer);
    }

    fn has_input(&self, context: &Context) -> bool {
        context.sources.audit || context.scope.mode == Mode::Live && context.cluster.has_any(PODS)
    }
}
