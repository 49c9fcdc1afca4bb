//! Pods deleted with no grace period, and who did it.
//!
//! Every DELETED event carries grace 0, so only the step to 0 on a live pod tells a force delete.
//! The watch proves it; an audit record or the admission webhook adds the actor, often later.

#[cfg(test)]
mod actor_tests;
mod book;
mod diagnosis;
mod forced;
mod incidents;
mod requests;
#[cfg(test)]
mod tests;
mod text;

use std::collections::VecDeque;
use std::time::Duration;

use super::identity::Identity;
use super::{Change, Check, CheckEvent, Context, Mode, Sweep};
use crate::config::minutes;
use crate::descriptor::{DashboardTable, Descriptor, Listing, Nature};
use crate::model::cluster::PODS;
use crate::model::pod::Phase;
use crate::model::request::{Action, Grace, Request};
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::snapshot::Counters;
use book::Blame;
use forced::{Forced, Reason};
use incidents::Incidents;
use requests::{Deletes, forces_by_design};

pub const CHECK: Descriptor = Descriptor {
    name: "force-delete",
    alert: "PlumblineForceDelete",
    title: "A running pod was deleted with no grace period",
    reasons: &[Reason::GraceZero.name(), Reason::Escalated.name(), Reason::ZeroInSpec.name()],
    nature: Nature::Incident,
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
        impact: "Its processes may run on beside those of its replacement.",
        table: DashboardTable::ForceDeletes,
        counted: "Pods",
        count_panel: Some((
            "Force deletes",
            "Findings still held. Each is one actor in one workload.",
        )),
    },
};

/// How long an audit record may take to arrive. The webhook batches for 30 s; shippers take longer.
const JOIN_WINDOW: Duration = minutes(5);
/// A followed log or the admission webhook has named the actor by then.
const WAIT_FOR_ACTOR: Duration = Duration::from_millis(700);
/// For a node's own delete to show in the log, where only that can clear a suspect.
const WAIT_FOR_NODE: Duration = Duration::from_millis(1500);
const MAX_OPEN: usize = 10_000;
/// The server picks grace 0 for an unscheduled pod, and keeps it if the pod is bound meanwhile.
const CROSSES_BINDING_WITHIN: Duration = Duration::from_secs(2);
const MAX_JUST_BOUND: usize = 2000;

#[derive(Default)]
pub struct ForceDelete {
    /// Not yet compared with their node, which may be listed after them.
    fresh: Vec<Forced>,
    /// Their actor may still be learnt.
    open: VecDeque<Forced>,
    just_bound: VecDeque<(Uid, Steady)>,
    deletes: Deletes,
    incidents: Incidents,
}

impl Check for ForceDelete {
    fn on_event(
        &mut self,
        check_event: &CheckEvent,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        match check_event {
            CheckEvent::Object(change) => {
                self.note_binding(change, context.now.steady);
                let forced =
                    Forced::watched(change, context).filter(|_| !self.crossed_binding(change));
                let is_news = forced.is_some();
                self.fresh.extend(forced);
                is_news
            }
            CheckEvent::Request(request @ Request { action: Action::DeletePods(delete), .. }) => {
                let window = match context.scope.mode {
                    Mode::Live => JOIN_WINDOW,
                    Mode::OneLook => context.config.thresholds.incident_hold,
                    Mode::Offline => Duration::MAX,
                };
                let is_recent = context.now.age_of(request.completed) < window;
                if delete.grace == Grace::NotZero || !is_recent {
                    return false;
                }
                counters.drop("delete-requests", self.deletes.add(request, delete));
                if counts_from_log(context)
                    && !forces_by_design(&request.caller, context.config)
                    && let Some(forced) = Forced::logged(request, delete)
                {
                    let blame = Blame {
                        caller: request.caller.clone(),
                        route: delete.route,
                        grace: delete.grace,
                        received: request.received,
                        contested: false,
                    };
                    self.incidents.close(&forced, Some(blame), counters);
                    return true;
                }
                !self.open.is_empty()
            }
            _ => false,
        }
    }

    fn has_input(&self, context: &Context) -> bool {
        context.sources.audit || context.scope.mode == Mode::Live && context.cluster.has_any(PODS)
    }

    fn sweep(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        let fresh = std::mem::take(&mut self.fresh);
        self.open.extend(fresh.into_iter().filter_map(|forced| forced.with_node(sweep)));
        let mut provisional = Vec::new();
        let mut excess = self.open.len().saturating_sub(MAX_OPEN);
        let Self { open, deletes, incidents, .. } = self;
        open.retain_mut(|forced| {
            let stays = excess == 0 && !sweep.has_passed(forced.noticed.plus(JOIN_WINDOW));
            excess = excess.saturating_sub(1);
            if let Some(blame) = blame(forced, deletes, stays, sweep) {
                if !std::mem::replace(&mut forced.counted, true) {
                    sweep.counters.force_deletes.add(&forced.namespace, forced.reason.name(), 1);
                }
                if stays {
                    provisional.push((forced.uid, blame));
                } else {
                    incidents.close(forced, blame, sweep.counters);
                }
            }
            stays
        });
        let mut blames: hashbrown::HashMap<Uid, Option<Blame>> = provisional.into_iter().collect();
        incidents.report(
            open.iter().filter_map(|forced| Some((forced, blames.remove(&forced.uid)?))),
            sweep,
        );
        if !context.is_offline() {
            deletes.forget_older(JOIN_WINDOW * 2, context.now);
        }
    }
}

impl ForceDelete {
    fn note_binding(&mut self, change: &Change, now: Steady) {
        let is_old = |(_, at): &mut (Uid, Steady)| now.since(*at) > CROSSES_BINDING_WITHIN;
        while self.just_bound.pop_back_if(is_old).is_some() {}
        let was_unbound =
            change.old.and_then(|old| old.pod()).is_some_and(|pod| pod.node.is_none());
        if was_unbound && change.new.pod().is_some_and(|pod| pod.node.is_some()) {
            self.just_bound.truncate(MAX_JUST_BOUND);
            self.just_bound.push_front((change.new.uid, now));
        }
    }

    /// Any scale-down can do this to a new pod, for which its kubelet has started nothing.
    fn crossed_binding(&self, change: &Change) -> bool {
        change
            .new
            .pod()
            .is_some_and(|pod| pod.phase == Phase::Pending && pod.common.waiting.is_none())
            && self.just_bound.iter().any(|(uid, _)| *uid == change.new.uid)
    }
}

/// Where nothing was watching when the pod went, the request is all that is left of it.
fn counts_from_log(context: &Context) -> bool {
    context.scope.mode != Mode::Live
}

/// `None` while it is no finding; else whom it blames, if anyone is known.
fn blame(
    forced: &Forced,
    deletes: &Deletes,
    may_wait: bool,
    sweep: &mut Sweep,
) -> Option<Option<Blame>> {
    let context = sweep.context;
    let mut waits =
        |span| may_wait && !context.is_offline() && !sweep.has_passed(forced.noticed.plus(span));
    if forced.reason == Reason::ZeroInSpec {
        return Some(None);
    }
    let Some(found) = deletes.behind(forced) else {
        let has_source = context.sources.audit || context.sources.admission;
        let held_back = forced.needs_actor || (has_source && waits(WAIT_FOR_ACTOR));
        return (!held_back).then_some(None);
    };
    let (caller, is_explicit) = (&found.by.caller, found.by.delete.grace == Grace::Zero);
    let identity = Identity::of(caller, context.config);
    // The built-in controllers repeat a graceful delete, but never force one.
    let is_built_in = identity == Identity::ControlPlane;
    let is_doubtful = forced.needs_actor && !is_explicit;
    let counted_from_log = counts_from_log(&context) && is_explicit;
    if forces_by_design(caller, context.config)
        || (forced.may_be_virtual_kubelet && identity != Identity::Person)
        || counted_from_log
        || (is_doubtful && (is_built_in || waits(WAIT_FOR_NODE)))
    {
        return None;
    }
    let blame = Blame {
        caller: caller.clone(),
        route: found.by.delete.route,
        grace: found.by.delete.grace,
        received: found.by.received,
        contested: found.contested || is_doubtful,
    };
    Some((is_explicit || !is_built_in).then_some(blame))
}
