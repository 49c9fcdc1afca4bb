//! Pods deleted with no grace period, and who did it.
//!
//! Every DELETED event carries grace 0, so only the step to 0 on a live pod tells a force delete.
//! The watch proves it; an audit record or the admission webhook adds the actor, often later.
//! Anyone may have sent an admission review, so that only adds a name: see [`claim_on`].
//! For a time in which nothing was watching, an audit log with request bodies stands in.

#[cfg(test)]
mod actor_tests;
mod book;
#[cfg(test)]
mod cap_tests;
mod diagnosis;
mod forced;
mod holder;
mod incidents;
mod kin;
mod logged;
mod requests;
#[cfg(test)]
mod restart_tests;
mod saved;
#[cfg(test)]
mod tests;
mod text;

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashSet;

use super::identity::Identity;
use super::{Change, Check, CheckEvent, Context, EventType, Mode, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::finding::descriptor::{DashboardTable, Descriptor, Interest, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::PODS;
use crate::model::pod::Phase;
use crate::model::request::{Action, Grace, PodDelete, Request};
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use book::Blame;
use forced::{Forced, Reason};
use incidents::Incidents;
use logged::Logged;
use requests::{Attribution, Delete, Deletes, forces_by_design};

pub const CHECK: Descriptor = Descriptor {
    name: "force-delete",
    alert: "PlumblineForceDelete",
    title: "A running pod was deleted with no grace period",
    reasons: &[Reason::GraceZero.name(), Reason::Escalated.name(), Reason::ZeroInSpec.name()],
    nature: Nature::Incident,
    interests: &[Interest::Everything],
    tier: Tier::Cause,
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
    /// Forced pods that a finalizer keeps, and that each list would show again.
    kept: HashSet<Uid>,
    deletes: Deletes,
    /// Unverified requests. Apart, so that a flood of them pushes no audit record out.
    claims: Deletes,
    logged: Logged,
    /// When the last process saved its state. A resumed watch shows the deletes since then.
    stopped_at: Option<Wall>,
    /// Anything but `incidents` has changed since the last checkpoint.
    has_changed: bool,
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
            CheckEvent::Object(change) => self.on_change(change, context),
            CheckEvent::Request(request @ Request { action: Action::DeletePods(delete), .. }) => {
                self.on_delete(request, delete, context, counters)
            }
            CheckEvent::Request(Request { action: Action::Write(write), .. }) => {
                self.logged.note_write(write);
                false
            }
            CheckEvent::Unwatched(unwatched) => {
                self.has_changed = true;
                self.logged.note_unwatched(unwatched);
                true
            }
            _ => false,
        }
    }

    fn save(&mut self, saver: &mut Saver, context: &Context) {
        saved::save(self, saver, context);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        saved::restore(self, restorer);
    }

    fn has_input(&self, context: &Context) -> bool {
        context.sources.audit || context.scope.mode == Mode::Live && context.cluster.has_any(PODS)
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let (context, cluster) = (sweep.context, sweep.context.cluster);
        let Self { fresh, open, kept, deletes, claims, logged, incidents, has_changed, .. } = self;
        *has_changed |= !fresh.is_empty();
        let fresh = std::mem::take(fresh).into_iter().filter_map(|forced| forced.with_node(sweep));
        open.extend(fresh.map(|forced| forced.with_known_owners(cluster)));
        // For each delete that stays open: whom it blames for now, if it is a finding.
        let mut provisional = Vec::new();
        let mut watched = HashSet::new();
        let mut excess = open.len().saturating_sub(MAX_OPEN);
        open.retain_mut(|forced| {
            let stays = excess == 0 && !sweep.has_passed(forced.noticed.plus(JOIN_WINDOW));
            excess = excess.saturating_sub(1);
            let found = deletes.behind(forced, |_| true);
            watched.extend(found.as_ref().map(|found| found.by.id()));
            let verdict = match found {
                _ if forced.reason == Reason::ZeroInSpec => Some(None),
                Some(found) => blame(forced, &found, stays, sweep),
                None => match claim_on(forced, claims, &context) {
                    Some(claim) => Some(Some(claim)),
                    None => (!awaits_actor(forced, stays, sweep)).then_some(None),
                },
            };
            if verdict.is_some() && !std::mem::replace(&mut forced.counted, true) {
                sweep.counters.force_deletes.add(&forced.namespace, forced.reason.name(), 1);
                *has_changed = true;
            }
            // What has expired is recorded as soon as it is decided, and only once.
            let stays = stays && !(verdict.is_some() && forced.has_expired(&context));
            if stays {
                provisional.push(verdict);
            } else if let Some(blame) = verdict {
                logged.close(forced, blame, incidents, &context, sweep.counters);
            }
            *has_changed |= !stays;
            stays
        });
        *has_changed |= logged.count(&watched, deletes, incidents, sweep);
        let findings =
            open.iter().zip(provisional).filter_map(|(forced, blame)| Some((forced, blame?)));
        incidents.report(findings, sweep);
        if !context.is_offline() {
            deletes.forget_older(JOIN_WINDOW * 2, context.now.steady);
            claims.forget_older(JOIN_WINDOW * 2, context.now.steady);
        }
        if !cluster.coverage.is_behind(PODS, "") {
            kept.retain(|uid| cluster.get(PODS, *uid).is_some());
        }
    }
}

impl ForceDelete {
    fn on_change(&mut self, change: &Change, context: &Context) -> bool {
        self.note_binding(change, context.now.steady);
        let Some(forced) = Forced::watched(change, context) else { return false };
        let is_known = !change.new.meta.finalizers.is_empty() && !self.kept.insert(forced.uid);
        if (is_known && change.event_type == EventType::Listed) || self.crossed_binding(change) {
            return false;
        }
        self.fresh.push(forced);
        self.has_changed = true;
        true
    }

    fn on_delete(
        &mut self,
        request: &Request,
        delete: &PodDelete,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let record = Delete::new(request, delete, context.now.steady);
        // A review has no audit id. It does not show that the request succeeded.
        let is_audited = request.id.is_some() || context.scope.mode != Mode::Live;
        let is_evidence =
            is_audited && self.logged.note(&record, &mut self.incidents, context, counters);
        let window = match context.scope.mode {
            Mode::Offline => Duration::MAX,
            Mode::Live if !is_evidence => JOIN_WINDOW,
            Mode::Live | Mode::OneLook => context.config.thresholds.incident_hold.max(JOIN_WINDOW),
        };
        let is_since_stop = self.stopped_at.is_some_and(|at| request.completed + JOIN_WINDOW > at);
        let may_explain = delete.grace != Grace::NotZero
            && (is_since_stop || context.now.age_of(request.completed) < window);
        if may_explain {
            counters.drop_details("delete-requests", self.add_request(record));
        }
        self.has_changed |= is_evidence || may_explain;
        is_evidence || (may_explain && !self.open.is_empty())
    }

    /// Returns how many older requests had to make room.
    fn add_request(&mut self, request: Delete) -> usize {
        if request.caller.is_unverified {
            self.claims.add(request)
        } else {
            self.deletes.add(request)
        }
    }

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

/// Whether a force delete that no request explains is held back, for now or for good.
fn awaits_actor(forced: &Forced, may_wait: bool, sweep: &mut Sweep) -> bool {
    let sources = sweep.context.sources;
    let has_source = sources.audit || sources.admission;
    // Its record may lie far into a log that is still being read, and no alert waits for it.
    let is_history = sources.audit && !forced.counted && forced.has_expired(&sweep.context);
    let patience = if is_history { JOIN_WINDOW } else { WAIT_FOR_ACTOR };
    forced.needs_actor || (has_source && may_wait && waits(forced, patience, sweep))
}

fn waits(forced: &Forced, span: Duration, sweep: &mut Sweep) -> bool {
    !sweep.context.is_offline() && !sweep.has_passed(forced.noticed.plus(span))
}

/// Whether this caller's delete is no fault.
fn is_excused(forced: &Forced, request: &Delete, context: &Context) -> bool {
    forces_by_design(&request.caller)
        || (forced.may_be_virtual_kubelet
            && Identity::of(&request.caller, context.config) != Identity::Person)
}

/// The unverified request that fits best. One that would excuse the delete is passed over, so that
/// it can hide neither the finding nor a true review.
fn claim_on(forced: &Forced, claims: &Deletes, context: &Context) -> Option<Blame> {
    let claim = claims.behind(forced, |claim| !is_excused(forced, claim, context))?;
    Some(claim.by.blame(claim.contested))
}

/// `None` while it is no finding; else whom it blames, if anyone is known.
fn blame(
    forced: &Forced,
    found: &Attribution,
    may_wait: bool,
    sweep: &mut Sweep,
) -> Option<Option<Blame>> {
    let (context, is_explicit) = (sweep.context, found.by.delete.grace == Grace::Zero);
    // The built-in controllers repeat a graceful delete, but never force one.
    let is_built_in = Identity::of(&found.by.caller, context.config) == Identity::ControlPlane;
    let is_doubtful = forced.needs_actor && !is_explicit;
    let counted_from_log = found.by.is_counted || (context.scope.mode != Mode::Live && is_explicit);
    if is_excused(forced, found.by, &context)
        || counted_from_log
        || (is_doubtful && (is_built_in || (may_wait && waits(forced, WAIT_FOR_NODE, sweep))))
    {
        return None;
    }
    let blame = found.by.blame(found.contested || is_doubtful);
    Some((is_explicit || !is_built_in).then_some(blame))
}
