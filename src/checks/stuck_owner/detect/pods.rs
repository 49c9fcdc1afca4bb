//! Pods that cannot start, under a custom resource whose own status tells of no trouble. They are
//! only `info`, since a runner's or a workflow's pod may be queueing for room.

use std::collections::BTreeMap;

use super::{after_rollouts, is_queued, not_ready, note_no_cause, suspect};
use crate::checks::stuck_owner::explain::{Reason, Stuck, Subject};
use crate::finding::Severity;
use crate::k8s::resources::PODS;
use crate::model::pod::Phase;
use crate::model::status::Health;
use crate::model::table::Entry;
use crate::sweep::{Proof, Sweep};
use crate::waits::{Category, Chain, Waits};

pub fn report<'a>(waits: &Waits<'a, '_>, sweep: &mut Sweep<'a, '_>) {
    let is_pending = |it: &Entry| it.object.pod().is_some_and(|pod| pod.phase == Phase::Pending);
    let is_silent = |it: &Entry| {
        it.object.status().is_some_and(|it| matches!(it.health, Health::Ready | Health::Absent))
    };
    let mut by_owner: BTreeMap<_, (Entry, Vec<_>)> = BTreeMap::new();
    for pod in not_ready(PODS, sweep).into_iter().filter(is_pending) {
        let owner = sweep.context.cluster.controllers(pod.object).next().filter(is_silent);
        if let Some((owner, created)) = owner.zip(pod.object.created())
            && sweep.is_older(created, after_rollouts(&sweep.context))
            && !is_queued(pod)
            && !sweep.leave_to_root(pod)
        {
            by_owner.entry(owner.address()).or_insert((owner, Vec::new())).1.push((created, pod));
        }
    }
    for (owner, pods) in by_owner.into_values() {
        let oldest = pods.into_iter().min_by_key(|(created, pod)| (*created, pod.address()));
        let Some((since, pod)) = oldest.filter(|_| !sweep.has_root(owner.into())) else { continue };
        let mut investigation = sweep.investigate();
        let chain = waits.follow(pod, &mut investigation);
        let Some(chain) = chain.filter(|it| it.cause.category != Category::UnderWay) else {
            note_no_cause(owner, "pods", &investigation, sweep);
            continue;
        };
        let stuck = Stuck {
            subject: Subject::PodOwner,
            reason: Reason::NotReady,
            severity: Severity::Info,
            chain: Chain { top: owner, below: chain.entries().collect(), cause: chain.cause },
            others: Vec::new(),
        };
        let mut suspect = suspect(&stuck, &[owner], since, sweep);
        suspect.confirm_by(Proof::of_whole_object(pod, |_, fresh| {
            fresh.pod().is_some_and(|it| it.phase == Phase::Pending)
        }));
        sweep.report(suspect, &stuck, investigation);
    }
}
