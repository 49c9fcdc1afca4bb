//! One file for each sort of object that can be stuck. Each picks those that have waited too long,
//! and has `waits` follow them.

pub mod claims;
pub mod drains;
pub mod jobs;
pub mod pods;
pub mod resources;
pub mod unseen;
pub mod workloads;

use std::time::Duration;

use super::explain::Stuck;
use crate::context::Context;
use crate::evidence::Investigation;
use crate::finding::Role;
use crate::model::marks::Mark;
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::sweep::{Suspect, Sweep, Symptom, Timing};
use crate::waits::Root;

/// The objects of a resource that are not ready, and that nobody is deleting.
fn not_ready<'a>(resource: &str, sweep: &Sweep<'a, '_>) -> Vec<Entry<'a>> {
    let marked = sweep.context.cluster.marked_of(resource, Mark::NotReady);
    marked.filter(|entry| !sweep.index.is_being_deleted(*entry)).collect()
}

/// A pod that a scheduling gate holds back on purpose.
fn is_queued(entry: Entry) -> bool {
    entry.object.pod().is_some_and(|pod| pod.common.waiting.as_deref() == Some("SchedulingGated"))
}

/// A rollout's own deadline is `stuckAfter` too by default, and its finding should come first.
fn after_rollouts(context: &Context) -> Duration {
    context.config.stuck_after.mul_f64(1.1)
}

/// The Warnings of an object that keeps failing will be its finding's evidence, so they are no storm
/// while that is not yet due. One that fails only now and then has no such excuse.
fn excuse_until_due(entry: Entry, since: Wall, sweep: &mut Sweep) {
    if sweep.is_older(since, sweep.context.config.stuck_after / 5) {
        sweep.excuse(&[Symptom::AllEvents(entry.object.uid)]);
    }
}

/// `members` are all the objects that it stands for, of which the first gives its id.
fn suspect(stuck: &Stuck, members: &[Entry], since: Wall, sweep: &Sweep) -> Suspect {
    let top = stuck.chain.top;
    let identity = members.first().unwrap_or(&top).object.uid_text();
    let mut suspect = sweep.suspect(top, &[&identity], Timing::Overdue);
    let in_chain =
        |entry: &&Entry| stuck.chain.entries().any(|it| it.object.uid == entry.object.uid);
    let others = members.iter().filter(|member| !in_chain(member)).copied();
    suspect.covers(&Vec::from_iter([top].into_iter().chain(others)));
    suspect.began = Some(since);
    suspect.follows(&stuck.chain);
    suspect.stands_for.extend(members.iter().copied().map(Root::from));
    suspect.relate(
        Role::Blocker,
        stuck.chain.cause.blockers.iter().copied().filter(|it| !in_chain(&it)),
    );
    suspect
}

/// For a candidate whose diagnosis found nothing. That is no verdict while evidence is missing.
fn note_no_cause(
    candidate: Entry,
    subjects: &str,
    investigation: &Investigation,
    sweep: &mut Sweep,
) {
    if sweep.note_unjudged(subjects, investigation) || investigation.is_awaited() {
        let suspect = sweep.suspect(candidate, &[&candidate.object.uid_text()], Timing::Overdue);
        sweep.leave_undecided(suspect, super::Reason::NotReady);
    }
}
