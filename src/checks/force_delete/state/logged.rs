//! Force deletes that only an audit log shows, because nothing was watching when the pod went.
//!
//! In `check` that is all of them. In the daemon it is those from before its first start, and those
//! in a break of the watch. It may learn of the break after the request, so each request waits here.

use serde::{Deserialize, Serialize};

use super::forced::{Blame, Forced, Reason, Sign};
use super::incidents::Incidents;
use crate::activity::limits::{GracefulDeletes, LoggedForceDeletes, WatchBreaks};
use crate::activity::{DeleteRequest, Queue, Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::context::{Context, Mode};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::PODS;
use crate::model::parts_hash;
use crate::model::position::Unwatched;
use crate::model::request::{Grace, PodDelete, Request, WriteRequest};
use crate::model::time::Wall;

const WAITING: &str = "force-delete/logged";
const UNWATCHED: &str = "force-delete/unwatched";

#[derive(Default)]
pub struct Logged {
    pub waiting: Queue<Candidate, LoggedForceDeletes>,
    pub unwatched: Queue<Unwatched, WatchBreaks>,
    /// When each terminating pod's deletion was requested, by a hash of its namespace and name.
    graceful: Table<u64, Wall, GracefulDeletes>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub request: DeleteRequest,
    is_escalation: bool,
}

impl Candidate {
    pub fn forced(&self) -> Forced {
        let reason = if self.is_escalation { Reason::Escalated } else { Reason::GraceZero };
        Forced::logged(&self.request, reason)
    }
}

impl Logged {
    pub fn note_unwatched(&mut self, unwatched: &Unwatched, counters: &mut Counters) {
        // A list that fails is tried again, and each try makes the same break longer.
        self.unwatched.retain(|known| {
            (&known.namespace, known.from) != (&unwatched.namespace, unwatched.from)
        });
        self.unwatched.push(unwatched.clone(), counters);
    }

    /// A new pod of that name is not the one that was terminating.
    pub fn note_write(&mut self, write: &WriteRequest) {
        if write.has_created() && write.resource == PODS {
            self.graceful.remove(&parts_hash(&[&write.namespace, &write.name]));
        }
    }

    /// Returns whether the request shows a force delete.
    pub fn note(
        &mut self,
        request: &Request,
        delete: &PodDelete,
        incidents: &mut Incidents,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        // An admission review has no audit id. It does not show that the request succeeded.
        if request.id.is_none() && context.scope.mode == Mode::Live {
            return false;
        }
        let request = DeleteRequest::new(request, delete, context.now.steady);
        let pod = parts_hash(&[&delete.namespace, request.pod_name()]);
        let graceful_at = match delete.grace {
            Grace::NotZero if delete.name.is_some() && delete.was_live != Some(false) => {
                self.graceful.insert(pod, request.received, counters, |_, at| Rank::by(*at));
                None
            }
            Grace::Zero => self.graceful.remove(&pod),
            Grace::Unseen if request.is_forced_by_design() => self.graceful.remove(&pod),
            Grace::NotZero | Grace::Unseen => None,
        };
        if !request.shows_force_delete() {
            return false;
        }
        let is_escalation = graceful_at.is_some_and(|at| at <= request.received);
        let candidate = Candidate { request, is_escalation };
        if self.waiting.is_full() && self.was_unwatched(&candidate.request, context) {
            // Only a sweep can find its owner, and it is better without one than lost.
            let blame = Some(Blame::of(&candidate.request, false));
            self.close(&candidate.forced(), blame, incidents, context, counters);
        } else if !self.waiting.is_full() || may_prove_unwatched(&candidate.request, context) {
            self.waiting.push(candidate, counters);
        }
        true
    }

    /// Adds a force delete to the incidents. One that has expired is added only if the watch showed
    /// it or had a break then. Otherwise each start without saved state would record it again.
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
            incidents.add(forced, blame, context, counters);
        } else {
            incidents.add_only_actor(forced, blame.as_ref(), context, counters);
        }
    }

    pub fn was_unwatched(&self, request: &DeleteRequest, context: &Context) -> bool {
        let covers = |it: &Unwatched| it.covers(&request.delete.namespace, request.received);
        context.scope.mode != Mode::Live || self.unwatched.iter().any(covers)
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.waiting.save(saver, WAITING);
        self.unwatched.save(saver, UNWATCHED);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        let (waiting, unwatched) = (restorer.take(WAITING), restorer.take(UNWATCHED));
        Self { waiting, unwatched, graceful: Table::default() }
    }
}

/// While the watch is behind, it is not known whether it can be resumed without a break.
pub fn may_prove_unwatched(request: &DeleteRequest, context: &Context) -> bool {
    let (coverage, namespace) = (&context.cluster.coverage, &request.delete.namespace);
    let is_recent = context.now.age_of(request.received) < context.config.thresholds.incident_hold;
    (!coverage.has(PODS) || coverage.is_behind(PODS, namespace))
        && (is_recent || coverage.is_listed(PODS, namespace))
}
