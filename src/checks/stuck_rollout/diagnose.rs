//! Decides whether an unfinished rollout is stuck, and follows it to what it waits for.

use std::rc::Rc;
use std::time::Duration;

use super::state::Track;
use crate::config::minutes;
use crate::context::Context;
use crate::evidence::Investigation;
use crate::evidence::controller::is_renewed;
use crate::finding::text::{Text, text};
use crate::k8s::back_off;
use crate::k8s::resources::LEASES;
use crate::model::Name;
use crate::model::facts::{ContainerFacts, Field, Selector, StatusCondition};
use crate::model::pod::{Phase, Readiness};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::workload::{Trouble, Workload, WorkloadKind};
use crate::sweep::{Sweep, Symptom};
use crate::waits::{Category, Chain, Rollout, RootCause, Waits, down_node};

/// How many of a workload's pods are read in search of a crash loop.
const MAX_PODS_READ: usize = 3;
const MIN_RESTARTS: u32 = 3;
/// For pulling images, and for runs that were longer than the last one.
const MIN_SLACK: Duration = minutes(5);

pub struct StuckWorkload<'a> {
    pub rollout: Rc<Rollout<'a>>,
    /// Its own controller says so.
    pub is_past_deadline: bool,
    pub began: Option<Wall>,
    pub cause: WaitsFor<'a>,
    pub symptoms: Vec<Symptom>,
}

pub enum WaitsFor<'a> {
    Admission(Chain<'a>),
    /// `tally` counts all the pods that wait.
    Pod {
        pod: Entry<'a>,
        chain: Chain<'a>,
        tally: Text,
    },
    /// None of its pods waits, and nothing shows why no other is made.
    NextPod,
    UnseenPods,
}

impl<'a> WaitsFor<'a> {
    pub fn chain(&self) -> Option<&Chain<'a>> {
        match self {
            Self::Admission(chain) | Self::Pod { chain, .. } => Some(chain),
            Self::NextPod | Self::UnseenPods => None,
        }
    }

    pub fn root(&self) -> Option<&RootCause<'a>> {
        self.chain().map(|chain| &chain.cause)
    }
}

impl StuckWorkload<'_> {
    pub fn crash_looping_pod(&self) -> Option<Uid> {
        let WaitsFor::Pod { pod, chain, .. } = &self.cause else { return None };
        (chain.cause.category == Category::CrashLoop && !self.is_past_deadline)
            .then_some(pod.object.uid)
    }

    pub fn failing_webhook(&self) -> Option<Name> {
        let Category::FailingWebhook(name) = &self.cause.root()?.category else { return None };
        Some(name.clone())
    }
}

/// `None` if it is not stuck, or not known to be.
pub fn diagnose<'a>(
    mut rollout: Rollout<'a>,
    track: Track,
    waits: &Waits<'a, '_>,
    sweep: &mut Sweep,
    investigation: &mut Investigation<'a, '_>,
) -> Option<StuckWorkload<'a>> {
    if let Some(pod) = track.crash_looping_pod {
        rollout.note_crash_loop(pod, track.finished.is_some());
    }
    let (is_past_deadline, began) = match rollout.workload {
        Some(Workload { trouble: Some(trouble), .. }) => (
            trouble.deadline_exceeded.is_some(),
            stuck_by_conditions(&mut rollout, trouble, sweep, investigation)?.since,
        ),
        Some(workload) => {
            (false, Some(stuck_by_time(&mut rollout, workload, track, sweep, investigation)?))
        }
        None => (true, stuck_by_custom_condition(&mut rollout, investigation)?.since),
    };
    if has_only_standbys(&rollout, investigation) {
        return None;
    }
    let rollout = waits.not_ready.set_rollout(rollout);
    let cause = match waits.follow(rollout.entry, investigation) {
        Some(chain) => match chain.below.first() {
            Some(&pod) => WaitsFor::Pod { pod, chain, tally: rollout.tally(investigation.index) },
            None => WaitsFor::Admission(chain),
        },
        None if rollout.are_pods_seen(sweep.context.cluster) => WaitsFor::NextPod,
        None => WaitsFor::UnseenPods,
    };
    let symptoms =
        cause.chain().map(|chain| Symptom::behind(&chain.cause, chain.below.iter().copied()));
    Some(StuckWorkload {
        rollout,
        is_past_deadline,
        began,
        cause,
        symptoms: symptoms.unwrap_or_default(),
    })
}

/// Returns the condition that shows it.
fn stuck_by_conditions<'t>(
    rollout: &mut Rollout,
    trouble: &'t Trouble,
    sweep: &mut Sweep,
    investigation: &mut Investigation,
) -> Option<&'t StatusCondition> {
    let stuck_after = sweep.context.config.stuck_after;
    let failure = trouble.replica_failure.as_ref().filter(|failure| {
        trouble.deadline_exceeded.is_some()
            || failure.since.is_none_or(|since| sweep.is_older(since, stuck_after))
    });
    let condition = failure.or(trouble.deadline_exceeded.as_ref())?;
    investigation.cite_condition(rollout.entry, condition);
    rollout.refusal = failure.map(|failure| failure.message.clone());
    Some(condition)
}

/// Controllers that copy the Deployment copy its condition too.
fn stuck_by_custom_condition(
    rollout: &mut Rollout,
    investigation: &mut Investigation,
) -> Option<StatusCondition> {
    let facts = investigation.object(rollout.entry)?;
    let condition = (facts.condition("Progressing"))
        .filter(|it| it.status == "False" && it.reason == "ProgressDeadlineExceeded")?;
    investigation.cite_condition(rollout.entry, condition);
    let set = rollout.newest_set().filter(|_| rollout.waiting.is_empty());
    rollout.refusal = set.and_then(|set| rollout.failed_create(set, investigation));
    Some(condition.clone())
}

/// A StatefulSet or DaemonSet has no deadline. Returns when it last moved.
fn stuck_by_time(
    rollout: &mut Rollout,
    workload: &Workload,
    track: Track,
    sweep: &mut Sweep,
    investigation: &mut Investigation,
) -> Option<Wall> {
    let stuck_after = sweep.context.config.stuck_after;
    // A new pod or revision, or a pod whose grace has yet to end, is progress too.
    let objects = rollout.pods.iter().chain(&rollout.revisions).chain([&rollout.entry]);
    let times = objects.flat_map(|Entry { object, .. }| {
        [object.created(), object.deletion.as_ref().map(|deletion| deletion.deadline)]
    });
    let last_moved = times.chain([track.moved]).flatten().max()?;
    let Workload { desired, updated, ready, min_ready_seconds, .. } = *workload;
    let are_pods_seen = rollout.are_pods_seen(sweep.context.cluster);
    // With the pods out of view, its status can still show that none was made.
    if !(are_pods_seen || updated == 0 && ready == 0) || !sweep.is_older(last_moved, stuck_after) {
        return None;
    }
    if rollout.pods.len() < usize::try_from(desired).unwrap_or(0) {
        rollout.refusal = rollout.failed_create(rollout.entry, investigation);
    }
    rollout.failed_pod = never_came_up(rollout, investigation);
    if rollout.refusal.is_none() && rollout.failed_pod.is_none() {
        // Pods that fail after a finished rollout, or sit on a dead node, are no rollout's fault.
        let is_rolling = match workload.kind {
            // It does not count a terminating pod as updated, so its revisions tell more.
            WorkloadKind::StatefulSet => {
                workload.between_revisions || (updated < desired && rollout.waiting.is_empty())
            }
            WorkloadKind::Deployment | WorkloadKind::DaemonSet => updated < desired,
        };
        let min_ready = Duration::from_secs(min_ready_seconds.into());
        if !is_rolling || !are_pods_seen || !sweep.is_older(last_moved, stuck_after + min_ready) {
            return None;
        }
    }
    let counts = text!(
        "Of " {desired} " desired pods, its status counts " {updated} " updated and " {ready} " ready"
    );
    investigation.cite_field(rollout.entry, counts);
    Some(last_moved)
}

/// Some controllers are ready only while they lead, so their other replicas never are.
fn has_only_standbys(rollout: &Rollout, investigation: &mut Investigation) -> bool {
    let Some(Workload { desired, updated, .. }) = rollout.workload else { return false };
    let runs = |it: &Entry| {
        it.object.deletion.is_none()
            && it
                .object
                .pod()
                .is_some_and(|pod| pod.phase == Phase::Running && pod.common.waiting.is_none())
    };
    let mut ready = rollout
        .pods
        .iter()
        .filter(|pod| rollout.waiting.iter().all(|it| it.object.uid != pod.object.uid));
    let (Some(leader), None) = (ready.next(), ready.next()) else { return false };
    let is_updated = updated >= desired && usize::try_from(*desired) == Ok(rollout.pods.len());
    let (context, namespace) = (investigation.context, rollout.entry.object.namespace());
    if !is_updated || !rollout.waiting.iter().all(runs) || !context.cluster.has_any(LEASES) {
        return false;
    }
    let leases = investigation.objects(
        LEASES,
        namespace,
        Selector::having(Field::LeaseHolder, &leader.object.name),
    );
    leases.is_some_and(|leases| leases.iter().any(|lease| is_renewed(lease, context.now.wall)))
        && rollout.waiting.iter().take(MAX_PODS_READ).all(|pod| {
            investigation
                .object(*pod)
                .is_some_and(|it| it.containers.iter().all(|it| !keeps_restarting(it, &context)))
        })
}

/// A former leader has restarted once or twice, when it lost its Lease.
fn keeps_restarting(container: &ContainerFacts, context: &Context) -> bool {
    let last_exit = container.last_exit.as_ref().and_then(|exit| exit.at);
    container.restarts > 0
        && last_exit.is_none_or(|at| {
            container.restarts >= MIN_RESTARTS && context.now.age_of(at) < back_off::LONGEST * 2
        })
}

fn never_came_up<'a>(
    rollout: &Rollout<'a>,
    investigation: &mut Investigation,
) -> Option<Entry<'a>> {
    let (index, now) = (investigation.index, investigation.context.now);
    let candidates = (rollout.waiting.iter().copied())
        .filter(|pod| pod.object.deletion.is_none() && down_node(*pod, index).is_none());
    let is_known = |entry: &Entry| {
        entry.object.pod().is_some_and(|pod| pod.readiness == Readiness::NeverReady)
            || rollout.crash_looping_pod == Some(entry.object.uid)
    };
    candidates.clone().find(is_known).or_else(|| {
        candidates.take(MAX_PODS_READ).find(|pod| {
            let age = pod.object.created().map(|created| now.age_of(created));
            investigation.object(*pod).zip(age).is_some_and(|(facts, age)| {
                facts.containers.iter().any(|container| has_crashed_since_creation(container, age))
            })
        })
    })
}

/// A status keeps no history, but the restarts of such a pod account for the whole of its age.
fn has_crashed_since_creation(container: &ContainerFacts, age: Duration) -> bool {
    let last_run = container.last_exit.as_ref().and_then(|exit| exit.ran_for).unwrap_or_default();
    // After so long a run the container had come up, whatever ended it.
    if container.restarts < MIN_RESTARTS || last_run > back_off::LONGEST {
        return false;
    }
    let runs = container.restarts.saturating_add(1);
    age.saturating_sub(back_off::total(runs) + last_run * runs) <= MIN_SLACK.max(age / 10)
}
