//! Force deletes that only an audit log shows, because nothing was watching when the pod went.
//!
//! In `check` that is all of them. In the daemon it is those from before its first start, and those
//! in a hole of the watch. It may learn of the hole after the request, so each request waits here.

use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::book::Blame;
use super::forced::{Forced, Reason, Sign};
use super::incidents::Incidents;
use super::kin::Kin;
use super::requests::{Delete, DeleteId, Deletes, forces_by_design};
use crate::checks::{Context, Mode, Sweep};
use crate::config::minutes;
use crate::finding::snapshot::Counters;
use crate::k8s::resources::PODS;
use crate::model::Name;
use crate::model::bounded::make_room;
use crate::model::position::Unwatched;
use crate::model::request::{Grace, WriteRequest};
use crate::model::time::Wall;

const MAX_WAITING: usize = 50_000;
const MAX_GRACEFUL: usize = 20_000;
const MAX_UNWATCHED: usize = 1000;
/// A watch that is current by then has shown the delete, or there was none to show.
const WATCHED_WITHIN: Duration = minutes(5);
const CREATED: u16 = 201;

#[derive(Default)]
pub struct Logged {
    pub waiting: Vec<Candidate>,
    pub unwatched: Vec<Unwatched>,
    /// When each pod that is still terminating was asked to, by namespace and name.
    graceful: HashMap<(Name, Name), Wall>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub request: Delete,
    pub is_escalation: bool,
}

impl Logged {
    pub fn note_unwatched(&mut self, unwatched: &Unwatched) {
        // A list that fails is tried again, and each try makes the same hole longer.
        self.unwatched.retain(|known| {
            (&known.namespace, known.from) != (&unwatched.namespace, unwatched.from)
        });
        self.unwatched.drain(..self.unwatched.len().saturating_sub(MAX_UNWATCHED));
        self.unwatched.push(unwatched.clone());
    }

    /// A new pod of that name is not the one that was terminating.
    pub fn note_write(&mut self, write: &WriteRequest) {
        if write.code == CREATED && write.resource == PODS && write.subresource.is_empty() {
            self.graceful.remove(&(write.namespace.clone(), write.name.clone()));
        }
    }

    /// Returns whether the request shows a force delete.
    pub fn note(
        &mut self,
        request: &Delete,
        incidents: &mut Incidents,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let (delete, is_by_design) = (&request.delete, forces_by_design(&request.caller));
        if delete.grace == Grace::NotZero && delete.name.is_some() && delete.was_live != Some(false)
        {
            make_room(&mut self.graceful, MAX_GRACEFUL, |_, at| *at);
            self.graceful.insert(request.pod(), request.received);
        }
        if delete.grace == Grace::NotZero || (delete.grace == Grace::Unseen && !is_by_design) {
            return false;
        }
        let graceful = self.graceful.remove(&request.pod());
        if is_by_design || delete.was_live == Some(false) {
            return false;
        }
        let is_escalation = graceful.is_some_and(|at| at <= request.received);
        let candidate = Candidate { request: request.clone(), is_escalation };
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push(candidate);
        } else if self.is_unwatched(request, context) {
            // Better without its owner than lost.
            self.close(
                &candidate.forced(),
                Some(request.blame(false)),
                incidents,
                context,
                counters,
            );
        } else if may_prove_unwatched(request, context) {
            counters.drop("logged-force-deletes", 1);
        }
        true
    }

    /// Counts those that no watch can have shown. `watched` are the requests behind what one did
    /// show. Returns whether anything has changed.
    pub fn count(
        &mut self,
        watched: &HashSet<DeleteId>,
        deletes: &mut Deletes,
        incidents: &mut Incidents,
        sweep: &mut Sweep,
    ) -> bool {
        let (context, before) = (sweep.context, self.waiting.len());
        let mut due = Vec::new();
        for candidate in std::mem::take(&mut self.waiting) {
            let request = &candidate.request;
            if context.scope.mode == Mode::Live && watched.contains(&request.id()) {
                continue;
            }
            if self.is_unwatched(request, &context) {
                due.push(candidate);
            } else if may_prove_unwatched(request, &context)
                || context.now.age_of(request.received) < WATCHED_WITHIN
            {
                self.waiting.push(candidate);
            }
        }
        due.sort_by_key(|candidate| candidate.request.received);
        let kin = Kin::of(due.iter().map(|candidate| &candidate.request.delete), context.cluster);
        for candidate in &due {
            let mut forced = candidate.forced();
            kin.place(&mut forced, sweep.index);
            deletes.mark_counted(&candidate.request);
            let blame = Some(candidate.request.blame(false))
                .filter(|_| forced.reason != Reason::ZeroInSpec);
            self.close(&forced, blame, incidents, &context, sweep.counters);
        }
        if !context.is_offline() {
            let hold = context.config.thresholds.incident_hold.max(WATCHED_WITHIN);
            self.unwatched.retain(|unwatched| context.now.age_of(unwatched.to) < hold);
        }
        self.waiting.len() != before
    }

    /// An old delete is news if it fell into a break of the watch. One from before the first start
    /// is not: each start without saved state would record it again.
    pub fn close(
        &self,
        forced: &Forced,
        blame: Option<Blame>,
        incidents: &mut Incidents,
        context: &Context,
        counters: &mut Counters,
    ) {
        let is_in_break =
            |it: &Unwatched| it.from.is_some() && it.covers(&forced.namespace, forced.at);
        if forced.sign == Sign::Step
            || !forced.has_expired(context)
            || self.unwatched.iter().any(is_in_break)
        {
            incidents.close(forced, blame, context, counters);
        } else {
            incidents.note_actor(forced, blame.as_ref(), context);
        }
    }

    fn is_unwatched(&self, request: &Delete, context: &Context) -> bool {
        let covers =
            |unwatched: &Unwatched| unwatched.covers(&request.delete.namespace, request.received);
        context.scope.mode != Mode::Live || self.unwatched.iter().any(covers)
    }
}

/// While the watch is behind, it is open whether it can be resumed.
fn may_prove_unwatched(request: &Delete, context: &Context) -> bool {
    let (coverage, namespace) = (&context.cluster.coverage, &request.delete.namespace);
    let is_recent = context.now.age_of(request.received) < context.config.thresholds.incident_hold;
    (!coverage.has(PODS) || coverage.is_behind(PODS, namespace))
        && (is_recent || coverage.is_listed(PODS, namespace))
}

impl Candidate {
    fn forced(&self) -> Forced {
        let reason = if self.is_escalation { Reason::Escalated } else { Reason::GraceZero };
        Forced { reason, ..Forced::logged(&self.request.delete, self.request.received) }
    }
}
