//! Which request caused a force delete that the watch showed, and whether that makes it a finding.

use std::time::Duration;

use super::super::state::{Blame, Forced, Reason};
use crate::activity::{DeleteRequest, Identity, RECORD_DELAY};
use crate::context::{Context, Mode};
use crate::k8s::clock::SOURCE_SKEW;
use crate::model::request::{DeleteRoute, Grace};
use crate::model::time::Wall;
use crate::sweep::Sweep;

/// A followed log or the admission webhook has named the actor by then.
const WAIT_FOR_ACTOR: Duration = Duration::from_millis(700);
/// For a kubelet's own delete to show in the log, where only that can clear a suspect.
const WAIT_FOR_KUBELET: Duration = Duration::from_millis(1500);
/// A request that is seen to ask for 0 on that very pod needs no close match in time.
const SKEW_WHEN_EXPLICIT: Duration = Duration::from_secs(30);
/// Between a graceful delete and the time that its deletion timestamp gives for it.
const SKEW_OF_GRACEFUL: Duration = Duration::from_millis(1500);

pub enum Verdict {
    /// It is no finding, or not yet.
    NotForced,
    /// `by` is `None` if the actor is unknown, or not at fault.
    Forced { by: Option<Blame> },
}

struct Match<'a> {
    request: &'a DeleteRequest,
    /// Another user's request fits nearly as well.
    is_contested: bool,
}

/// Also gives the verified request behind it. `may_wait` is false when the verdict is final.
/// `later` has the times at which later pods of the same name were force-deleted.
pub fn judge<'s>(
    forced: &Forced,
    later: &[Wall],
    may_wait: bool,
    sweep: &mut Sweep<'_, 's>,
) -> (Verdict, Option<&'s DeleteRequest>) {
    let (context, activity) = (sweep.context, sweep.activity);
    let (unverified, verified): (Vec<_>, Vec<_>) =
        (activity.requests.pod_deletes.of(&forced.namespace, &forced.pod.name))
            .partition(|request| request.caller.is_unverified);
    let found = best_match(forced, later, verified.into_iter());
    // Anyone may have sent a review. One that would excuse the delete is passed over, so that it
    // can hide neither the finding nor a true review.
    let reviews = unverified.into_iter().filter(|review| !is_excused(forced, review, &context));
    let verdict = if forced.reason == Reason::ZeroInSpec {
        Verdict::Forced { by: None }
    } else if let Some(found) = &found {
        judge_request(forced, found, may_wait, sweep)
    } else if let Some(review) = best_match(forced, later, reviews) {
        Verdict::Forced { by: Some(Blame::of(review.request, review.is_contested)) }
    } else if awaits_actor(forced, may_wait, sweep) {
        Verdict::NotForced
    } else {
        Verdict::Forced { by: None }
    };
    (verdict, found.map(|found| found.request))
}

fn judge_request(forced: &Forced, found: &Match, may_wait: bool, sweep: &mut Sweep) -> Verdict {
    let (context, request) = (sweep.context, found.request);
    let is_explicit = request.delete.grace == Grace::Zero;
    // The built-in controllers repeat a graceful delete, but never force one.
    let is_built_in = request.caller.component().is_some();
    let is_doubtful = forced.needs_actor && !is_explicit;
    let is_counted = request.is_counted() || (context.scope.mode != Mode::Live && is_explicit);
    if is_excused(forced, request, &context)
        || is_counted
        || (is_doubtful && (is_built_in || (may_wait && waits(forced, WAIT_FOR_KUBELET, sweep))))
    {
        return Verdict::NotForced;
    }
    let blame = Blame::of(request, found.is_contested || is_doubtful);
    Verdict::Forced { by: (is_explicit || !is_built_in).then_some(blame) }
}

/// Whether a force delete that no request explains is held back, for now or for good.
fn awaits_actor(forced: &Forced, may_wait: bool, sweep: &mut Sweep) -> bool {
    let sources = sweep.context.sources;
    // Its record may lie far into a log that is still being read, and no alert waits for it.
    let is_history = sources.audit && !forced.counted && forced.has_expired(&sweep.context);
    let patience = if is_history { RECORD_DELAY } else { WAIT_FOR_ACTOR };
    let has_source = sources.audit || sources.admission;
    forced.needs_actor || (has_source && may_wait && waits(forced, patience, sweep))
}

fn waits(forced: &Forced, span: Duration, sweep: &mut Sweep) -> bool {
    !sweep.context.is_offline() && !sweep.has_passed(forced.noticed.plus(span))
}

/// Whether this caller's delete is no fault.
fn is_excused(forced: &Forced, request: &DeleteRequest, context: &Context) -> bool {
    request.is_forced_by_design()
        || (forced.may_be_virtual_kubelet
            && Identity::of(&request.caller, context.config) != Identity::Person)
}

/// Zero for a moment while the request was being served.
fn distance(request: &DeleteRequest, moment: Wall) -> Duration {
    (request.received - moment).max(moment - request.completed).to_std().unwrap_or_default()
}

/// Audit records have no uid, and StatefulSet pods reuse names, so time decides.
fn best_match<'a>(
    forced: &Forced,
    later: &[Wall],
    requests: impl Iterator<Item = &'a DeleteRequest>,
) -> Option<Match<'a>> {
    let fits = |it: &&DeleteRequest| {
        let is_explicit = it.delete.grace == Grace::Zero && it.delete.name.is_some();
        it.delete.uid.is_none_or(|uid| uid == forced.uid)
            && forced.created.is_none_or(|created| it.completed >= created)
            && distance(it, forced.at) <= if is_explicit { SKEW_WHEN_EXPLICIT } else { SOURCE_SKEW }
    };
    let mut candidates = Vec::from_iter(requests.filter(fits));
    candidates.sort_by_key(|it| it.received);
    // At Metadata level the first, graceful request looks like the one that forced.
    let began_it = |it: &&DeleteRequest| {
        it.delete.grace == Grace::Unseen
            && forced.graceful_at.is_some_and(|at| distance(it, at) <= SKEW_OF_GRACEFUL)
    };
    if let Some(position) = candidates.iter().position(began_it) {
        candidates.remove(position);
    }
    // The lower, the more likely the request is the cause.
    let doubts = |it: &DeleteRequest| {
        // After a direct force delete the kubelet may still send its own; after a graceful one,
        // a kubelet's successful delete is the one that ended it.
        let expects_kubelet =
            forced.graceful_at.is_some() && forced.needs_actor && it.delete.grace == Grace::Unseen;
        (
            it.caller.is_kubelet() != expects_kubelet,
            it.delete.grace != Grace::Zero,
            forced.evicted != (it.delete.route == DeleteRoute::Eviction),
            it.delete.name.is_none(),
        )
    };
    let least = candidates.iter().map(|it| doubts(it)).min()?;
    candidates.retain(|it| doubts(it) == least);
    // A watch that lags shows a delete nearer to the next pod's request than to its own.
    let mut own = candidates.as_slice();
    for at in later.iter().rev() {
        if let [earlier @ .., last] = own
            && !earlier.is_empty()
            && distance(last, *at) <= SOURCE_SKEW
        {
            own = earlier;
        }
    }
    let request = *own.iter().min_by_key(|it| distance(it, forced.at))?;
    let is_contested =
        candidates.iter().any(|it| it.caller.effective_user() != request.caller.effective_user());
    Some(Match { request, is_contested })
}
