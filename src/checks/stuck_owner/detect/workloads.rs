//! Workloads whose rollout had finished, and that have no ready pod.

use hashbrown::HashMap;

use super::{after_rollouts, not_ready, note_no_cause, suspect};
use crate::checks::stuck_owner::explain::{Reason, Stuck, Subject};
use crate::checks::stuck_owner::state::Outage;
use crate::evidence::Investigation;
use crate::finding::Severity;
use crate::finding::text::text;
use crate::k8s::back_off;
use crate::k8s::resources::{PODS, WORKLOADS};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::workload::{Pace, Workload, WorkloadKind};
use crate::sweep::{Proof, Sweep, Timing};
use crate::waits::{Waits, briefly_ready};

const MAX_PODS_READ: usize = 3;

pub fn report<'a>(
    outages: &mut HashMap<Uid, Outage>,
    waits: &Waits<'a, '_>,
    sweep: &mut Sweep<'a, '_>,
) {
    let (context, mut earlier) = (sweep.context, std::mem::take(outages));
    let mut down: Vec<Entry> =
        WORKLOADS.into_iter().flat_map(|resource| not_ready(resource, sweep)).collect();
    down.retain(|entry| {
        entry.object.created().is_some() && entry.object.workload().is_some_and(|it| it.ready == 0)
    });
    down.sort_unstable_by_key(|entry| (entry.object.created(), entry.address()));
    for entry in down {
        let outage = judge(entry, earlier.remove(&entry.object.uid), waits, sweep);
        outages.extend(outage.map(|outage| (entry.object.uid, outage)));
    }
    for (uid, outage) in earlier {
        let workload =
            WORKLOADS.into_iter().find_map(|resource| context.cluster.get(resource, uid));
        let Some((entry, ready_since)) = workload.zip(outage.ready_since) else { continue };
        if outage.is_reported && !sweep.is_older(ready_since, briefly_ready(&context)) {
            keep_reported(entry, sweep);
        }
        outages.extend(
            (context.now.age_of(ready_since) < briefly_ready(&context)).then_some((uid, outage)),
        );
    }
}

fn keep_reported(workload: Entry, sweep: &mut Sweep) {
    let suspect = sweep.suspect(workload, &[&workload.object.uid_text()], Timing::Overdue);
    sweep.leave_undecided(suspect, Reason::Unavailable);
}

/// Returns its outage, once it is known when that began.
fn judge<'a>(
    entry: Entry<'a>,
    known: Option<Outage>,
    waits: &Waits<'a, '_>,
    sweep: &mut Sweep<'a, '_>,
) -> Option<Outage> {
    let (workload, patience) = (entry.object.workload()?, after_rollouts(&sweep.context));
    let reported = known.filter(|outage| outage.is_reported);
    let known = known.map(|outage| Outage { is_reported: false, ..outage });
    let at_the_earliest = known.map(|outage| outage.since).or(entry.object.created())?;
    if !has_rolled_out(workload) || !sweep.is_older(at_the_earliest, patience) {
        return known;
    }
    let mut investigation = sweep.investigate();
    if sweep.leave_to_root(entry) {
        return known;
    }
    let facts =
        (workload.kind == WorkloadKind::Deployment).then(|| investigation.object(entry)).flatten();
    let condition = |kind| facts.as_ref().and_then(|facts| facts.condition(kind));
    if condition("Progressing").is_some_and(|it| it.reason != "NewReplicaSetAvailable") {
        return known;
    }
    let stated = condition("Available").filter(|it| it.status == "False").and_then(|it| it.since);
    let since = known
        .map(|outage| outage.since)
        .or(stated)
        .or_else(|| pods_down_since(entry, waits, &mut investigation));
    let (chain, since) =
        (waits.follow(entry, &mut investigation), since.unwrap_or(at_the_earliest));
    let outage = known.or((!investigation.is_awaited()).then_some(Outage::since(since)));
    let Some(chain) = chain else {
        // Its status follows a pod that is ready for a moment.
        if reported.is_some() {
            keep_reported(entry, sweep);
            return reported;
        }
        note_no_cause(entry, "workloads", &investigation, sweep);
        return outage;
    };
    if !sweep.is_older(since, patience) {
        return outage;
    }
    investigation.cite_field(entry, text!("0 of its " {workload.desired} " pods are ready"));
    let stuck = Stuck {
        subject: Subject::Workload,
        reason: Reason::Unavailable,
        severity: Severity::Info,
        chain,
        others: Vec::new(),
    };
    let mut suspect = suspect(&stuck, &[entry], since, sweep);
    suspect.rests_on_resource(PODS, entry.object.namespace());
    suspect.confirm_by(Proof::unchanged(entry));
    sweep.report(suspect, &stuck, investigation);
    outage.map(|outage| Outage { is_reported: true, ..outage })
}

fn has_rolled_out(workload: &Workload) -> bool {
    let is_updated = workload.updated >= workload.desired && !workload.between_revisions;
    let is_paused = workload.pace == Pace::Held && workload.kind == WorkloadKind::Deployment;
    !workload.is_unobserved() && !is_paused && (is_updated || workload.pace != Pace::Rolling)
}

/// When the last of its first few pods stopped being ready. One that keeps crashing may be ready for
/// a moment at each restart, so its restarts date it.
fn pods_down_since<'a>(
    entry: Entry<'a>,
    waits: &Waits<'a, '_>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<Wall> {
    let (rollout, now) =
        (waits.not_ready.rollout(entry, investigation), investigation.context.now.wall);
    let times = rollout.waiting.iter().take(MAX_PODS_READ).filter_map(|pod| {
        let facts = investigation.object(*pod)?;
        let since =
            facts.condition("Ready").and_then(|ready| ready.since).or(pod.object.created())?;
        let crashing = facts.containers.iter().filter(|it| it.waiting == "CrashLoopBackOff");
        let crashed_for =
            back_off::at_the_longest(crashing.map(|it| it.restarts).max().unwrap_or(0));
        let by_restarts = now.checked_sub_signed(chrono::TimeDelta::from_std(crashed_for).ok()?);
        Some(since.min(by_restarts.max(pod.object.created())?))
    });
    times.max()
}
