//! Judges the force deletes that wait, and reports one finding for each incident.

mod actor;
mod owner;

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::diagnose::diagnose;
use super::state::{
    Blame, Candidate, Forced, Incident, Incidents, Key, Logged, Reason, Watched,
    may_prove_unwatched,
};
use crate::activity::{DeleteRequest, RECORD_DELAY};
use crate::config::minutes;
use crate::context::Mode;
use crate::finding::Role;
use crate::k8s::clock::SOURCE_SKEW;
use crate::k8s::resources::PODS;
use crate::model::parts_hash;
use crate::model::time::Wall;
use crate::sweep::{Sweep, Timing};
use actor::{Verdict, judge};
use owner::Siblings;

/// Beyond this, the oldest force deletes no longer wait for their actor.
const MAX_OPEN: usize = 10_000;
/// A watch that is current by then has shown the delete, or there was none to show.
const WATCHED_WITHIN: Duration = minutes(5);

/// A hash of the pod's namespace and name, and the request's time.
type RequestId = (u64, Wall);

fn id_of(request: &DeleteRequest) -> RequestId {
    (parts_hash(&[&request.delete.namespace, request.pod_name()]), request.received)
}

#[derive(Default)]
pub struct Judged {
    /// The positions in [`Watched::open`] that are findings, each with whom it blames for now.
    pub open: Vec<(usize, Option<Blame>)>,
    /// The requests behind what the watch has shown.
    pub requests: HashSet<RequestId>,
}

/// Closes each force delete whose actor can no longer change.
pub fn judge_watched(
    watched: &mut Watched,
    logged: &Logged,
    incidents: &mut Incidents,
    sweep: &mut Sweep,
) -> Judged {
    let (context, cluster) = (sweep.context, sweep.context.cluster);
    let Watched { fresh, open, terminating, has_changed, .. } = watched;
    *has_changed |= !fresh.is_empty();
    let fresh = std::mem::take(fresh).into_iter().filter_map(|forced| forced.with_node(sweep));
    open.extend(fresh.map(|forced| forced.with_known_owners(cluster)));

    let mut judged = Judged::default();
    let excess = open.len().saturating_sub(MAX_OPEN);
    let name_of = |forced: &Forced| parts_hash(&[&forced.namespace, &forced.pod.name]);
    let mut times: HashMap<u64, VecDeque<Wall>> = HashMap::new();
    open.iter().for_each(|forced| times.entry(name_of(forced)).or_default().push_back(forced.at));
    for (position, mut forced) in std::mem::take(open).into_iter().enumerate() {
        let mut stays = position >= excess && !sweep.has_passed(forced.noticed.plus(RECORD_DELAY));
        let later = times.entry(name_of(&forced)).or_default();
        later.pop_front();
        let later = later.make_contiguous();
        let near = later.partition_point(|at| *at <= forced.at + SOURCE_SKEW);
        let (verdict, request) = judge(&forced, &later[..near], stays, sweep);
        judged.requests.extend(request.map(id_of));
        if let Verdict::Forced { by } = verdict {
            if !std::mem::replace(&mut forced.counted, true) {
                sweep.counters.force_deletes.add(&forced.namespace, forced.reason.into(), 1);
                *has_changed = true;
            }
            // What has expired is recorded as soon as it is decided, and only once.
            stays &= !forced.has_expired(&context);
            if stays {
                judged.open.push((open.len(), by));
            } else {
                logged.close(&forced, by, incidents, &context, sweep.counters);
            }
        }
        *has_changed |= !stays;
        open.extend(stays.then_some(forced));
    }
    if !cluster.coverage.is_behind(PODS, "") {
        terminating.retain(|uid| cluster.get(PODS, *uid).is_some());
    }
    judged
}

/// Closes the logged force deletes that no watch can have shown.
pub fn close_unwatched(
    logged: &mut Logged,
    watched: &HashSet<RequestId>,
    incidents: &mut Incidents,
    sweep: &mut Sweep,
) {
    let context = sweep.context;
    let (mut waiting, mut due) = (std::mem::take(&mut logged.waiting), Vec::<Candidate>::new());
    waiting.retain(|candidate| {
        let request = &candidate.request;
        if context.scope.mode == Mode::Live && watched.contains(&id_of(request)) {
            return false;
        }
        if logged.was_unwatched(request, &context) {
            due.push(candidate.clone());
            return false;
        }
        may_prove_unwatched(request, &context)
            || context.now.age_of(request.received) < WATCHED_WITHIN
    });
    logged.waiting = waiting;

    due.sort_by_key(|candidate| candidate.request.received);
    let siblings = Siblings::of(due.iter().map(|it| &it.request.delete), context.cluster);
    for candidate in &due {
        let mut forced = candidate.forced();
        siblings.find_owner(&mut forced, sweep.index);
        sweep.activity.requests.pod_deletes.mark_counted(&candidate.request);
        let blame =
            (forced.reason != Reason::ZeroInSpec).then(|| Blame::of(&candidate.request, false));
        logged.close(&forced, blame, incidents, &context, sweep.counters);
    }
    if !context.is_offline() {
        let hold = context.config.thresholds.incident_hold.max(WATCHED_WITHIN);
        logged.unwatched.retain(|unwatched| context.now.age_of(unwatched.to) < hold);
    }
}

/// `open` holds the force deletes whose actor may still change.
pub fn report<'a>(
    closed: &mut Incidents,
    open: impl Iterator<Item = (&'a Forced, Option<Blame>)>,
    sweep: &mut Sweep,
) {
    let (context, hold) = (sweep.context, sweep.context.config.thresholds.incident_hold);
    let mut preview = closed.preview(open, &context);
    if !context.is_offline() {
        preview.current.retain(|_, incident| context.now.age_of(incident.last) < hold);
        closed.expire(&preview, &context);
    }
    let expired = std::mem::take(&mut closed.expired);
    let is_first = |key| preview.is_first_actor(key).or(closed.is_first_actor(key)) == Some(true);
    for (key, incident) in &expired {
        report_one(key, is_first(key), incident, Timing::Expired(incident.last + hold), sweep);
    }
    let unchanged = closed.current.iter().filter(|(key, _)| !preview.current.contains_key(*key));
    for (key, incident) in unchanged.chain(preview.current.iter()) {
        let timing = Timing::Happened { expires: Some(incident.last + hold) };
        report_one(key, is_first(key), incident, timing, sweep);
    }
    closed.current.values().for_each(|incident| incident.has_grown.set(false));
}

fn report_one(
    ((namespace, reason, owner), user): &Key,
    is_first_actor: bool,
    incident: &Incident,
    timing: Timing,
    sweep: &mut Sweep,
) {
    let actor = if is_first_actor { "" } else { user.as_deref().unwrap_or("unknown") };
    let identity = [namespace.as_str(), reason.into(), owner, actor];
    let mut suspect = sweep.suspect_named(incident.first.pod.clone(), &identity, timing, &[]);
    suspect.began = Some(incident.began);
    suspect.count = incident.count;
    suspect.metas = incident.first.metas.clone();
    suspect.related.extend(incident.first.owner.as_deref().cloned());
    suspect.mention(Role::Sibling, incident.others.iter().cloned());
    let mut investigation = sweep.investigate();
    let cause = diagnose(incident, &mut investigation);
    suspect.related.extend(cause.traces.iter().flat_map(|trace| trace.related.clone()));
    sweep.report(suspect, &cause, investigation);
}
