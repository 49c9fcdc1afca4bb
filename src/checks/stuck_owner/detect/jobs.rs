//! Active Jobs whose pods cannot be made, cannot start or cannot end, and the CronJobs behind them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{not_ready, note_no_cause, suspect};
use crate::checks::stuck_owner::explain::{Reason, Schedule, Stuck, Subject};
use crate::checks::stuck_owner::state::Warnings;
use crate::evidence::Investigation;
use crate::finding::Severity;
use crate::k8s::resources::{CRON_JOBS, JOBS, PODS};
use crate::model::Name;
use crate::model::facts::{ContainerFacts, Field, ObjectFacts};
use crate::model::pod::{Phase, Pod, Readiness};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::sweep::{Proof, Sweep};
use crate::waits::{Category, Chain, Root, Waits};

/// The Jobs that wait alike, oldest first, each with when it began to.
type Alike<'a> = Vec<(Wall, Entry<'a>)>;

pub fn report<'a>(warnings: &mut Warnings, waits: &Waits<'a, '_>, sweep: &mut Sweep<'a, '_>) {
    let (cluster, stuck_after) = (sweep.context.cluster, sweep.context.config.stuck_after);
    let owner = |job: Entry| job.object.controller().map(|owner| owner.uid);
    let mut groups: BTreeMap<_, Alike> = BTreeMap::new();
    for entry in not_ready(PODS, sweep) {
        let job = entry.object.controller().and_then(|owner| cluster.get(JOBS, owner.uid));
        let (Some(job), Some(pod), Some(created)) =
            (job, entry.object.pod(), entry.object.created())
        else {
            continue;
        };
        if may_be_blocked(pod) && sweep.is_older(created, stuck_after) {
            // Only a read shows whether a pod that runs has a sidecar.
            let own = (pod.phase == Phase::Running).then_some(job.object.uid);
            let state = Some((&pod.common.waiting, &pod.common.images));
            groups
                .entry((job.object.namespace(), owner(job), own, state))
                .or_default()
                .push((created, job));
        }
    }
    for (since, job) in refused(warnings, sweep) {
        groups
            .entry((job.object.namespace(), owner(job), Some(job.object.uid), None))
            .or_default()
            .push((since, job));
    }
    let mut groups = Vec::from_iter(groups.into_values());
    for jobs in &mut groups {
        jobs.sort_unstable_by_key(|(since, job)| (job.address(), *since));
        jobs.dedup_by_key(|(_, job)| job.object.uid);
        jobs.sort_by_key(|(since, _)| *since);
    }
    groups.sort_by_key(|jobs| jobs.first().map(|(since, _)| *since));
    groups.iter().for_each(|jobs| report_alike(jobs, waits, sweep));
}

/// A container that crashes ends its Job by the backoff limit, and a scheduling gate is a queue.
fn may_be_blocked(pod: &Pod) -> bool {
    match pod.common.waiting.as_deref() {
        Some("CrashLoopBackOff" | "SchedulingGated") => false,
        None if pod.phase == Phase::Running => pod.common.images.len() > 1,
        _ => true,
    }
}

/// The Jobs without a pod whose controller keeps being refused, and since when.
fn refused<'a>(warnings: &mut Warnings, sweep: &mut Sweep<'a, '_>) -> Vec<(Wall, Entry<'a>)> {
    let (cluster, stuck_after) = (sweep.context.cluster, sweep.context.config.stuck_after);
    warnings.0.retain(|_, repeated| !sweep.is_older(repeated.ends(), Duration::ZERO));
    let mut jobs = Vec::new();
    for ((about, _), repeated) in warnings.0.iter() {
        let job = about.uid.and_then(|uid| cluster.get(JOBS, uid));
        let job = job.filter(|it| {
            *it.object.namespace() == about.namespace && !sweep.index.is_being_deleted(*it)
        });
        jobs.extend(
            job.filter(|_| sweep.is_older(repeated.first, stuck_after)).map(|job| (repeated, job)),
        );
    }
    let children = cluster.children_of(jobs.iter().map(|(_, job)| job.object.uid));
    let refused = jobs.into_iter().filter_map(|(repeated, job)| {
        sweep.follow_all_changes();
        let pods = || {
            children[&job.object.uid]
                .iter()
                .map(|(_, pod)| pod.object)
                .filter(|it| it.pod().is_some())
        };
        let since = pods().filter_map(|pod| pod.created()).fold(repeated.first, Wall::max);
        let is_refused = since <= repeated.last && pods().all(|pod| pod.has_finished());
        (is_refused && sweep.is_older(since, stuck_after)).then_some((since, job))
    });
    refused.collect()
}

fn report_alike<'a>(jobs: &[(Wall, Entry<'a>)], waits: &Waits<'a, '_>, sweep: &mut Sweep<'a, '_>) {
    let mut investigation = sweep.investigate();
    let is_idle = |(_, job): &&(Wall, Entry<'a>)| {
        let pods = waits.not_ready.rollout(*job, &mut sweep.investigate()).pods.clone();
        !pods.iter().any(|it| it.object.pod().is_some_and(|pod| pod.readiness == Readiness::Ready))
    };
    let jobs: Alike = jobs.iter().filter(is_idle).copied().collect();
    let Some(&(since, job)) = jobs.first() else { return };
    let facts = investigation.object(job);
    let chain = waits.follow(job, &mut investigation);
    let blocked = chain
        .filter(|_| facts.as_ref().is_some_and(is_active))
        .and_then(|chain| Some((blocked_since(&chain, since, &mut investigation)?, chain)));
    let Some((since, mut chain)) = blocked else {
        return note_no_cause(job, "Jobs", &investigation, sweep);
    };
    if !sweep.is_older(since, sweep.context.config.stuck_after) {
        return;
    }
    let mut shared = Vec::new();
    if matches!(chain.cause.category, Category::Sidecar { .. }) {
        shared.extend(
            job.object.controller().map(|owner| Root::named(&["sidecar", &owner.uid_text()])),
        );
    }
    let schedule = facts.and_then(|facts| schedule_of(&chain, &facts, &mut investigation));
    let reason = match &schedule {
        Some(Schedule { cron_job, forbids_overlap: true, .. }) => {
            chain.below.insert(0, std::mem::replace(&mut chain.top, *cron_job));
            Reason::ScheduleBlocked
        }
        _ => Reason::JobBlocked,
    };
    let members = Vec::from_iter(jobs.iter().map(|(_, job)| *job));
    let subject = Subject::Job { job, schedule, read: investigation.fully_read() };
    let stuck =
        Stuck { subject, reason, severity: Severity::Warning, chain, others: members.clone() };
    let mut suspect = suspect(&stuck, &members, since, sweep);
    suspect.waits_for.extend(&shared);
    suspect.stands_for.extend(shared);
    suspect.rests_on_resource(PODS, job.object.namespace());
    suspect.confirm_by(Proof::unchanged(job));
    sweep.report(suspect, &stuck, investigation);
}

fn is_active(job: &ObjectFacts) -> bool {
    let has_ended = |kind| job.condition(kind).is_some_and(|condition| condition.status == "True");
    job.field(Field::Suspend).is_none_or(|suspend| suspend != "true")
        && !["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"].into_iter().any(has_ended)
}

/// `None` if its pod is at work, or on its way.
fn blocked_since(chain: &Chain, since: Wall, investigation: &mut Investigation) -> Option<Wall> {
    let Some(entry) = chain.below.first() else { return Some(since) };
    let pod = entry.object.pod().filter(|_| entry.object.deletion.is_none())?;
    match chain.cause.category {
        Category::Sidecar { since: ended } => ended.or(Some(since)),
        Category::UnderWay | Category::InitContainer | Category::CrashLoop => None,
        _ if pod.phase == Phase::Running && pod.common.waiting.is_none() => None,
        // The kubelet's time begins when the pod gets its node.
        _ => {
            let facts = pod.node.as_ref().and_then(|_| investigation.object(*entry));
            facts
                .and_then(|facts| facts.condition("PodScheduled")?.since)
                .max(entry.object.created())
        }
    }
}

fn schedule_of<'a>(
    chain: &Chain,
    own: &ObjectFacts,
    investigation: &mut Investigation<'a, '_>,
) -> Option<Schedule<'a>> {
    let owner = chain.top.object.controller()?;
    let cron_job = investigation.context.cluster.get(CRON_JOBS, owner.uid)?;
    let facts = investigation.object(cron_job)?;
    let has = |field, value: &str| facts.field(field).is_some_and(|it| it == value);
    let forbids_overlap = has(Field::ConcurrencyPolicy, "Forbid") && !has(Field::Suspend, "true");
    if forbids_overlap {
        investigation.cite_field(cron_job, "Its concurrencyPolicy is Forbid");
    }
    let is_replaced = |image: &&Name| {
        facts.field(Field::Image).is_some() && facts.values(Field::Image).all(|it| it != *image)
    };
    let pod = chain.below.first().and_then(|pod| investigation.object(*pod));
    let old_image = pod.and_then(|pod| unpulled_image(own, &pod)).filter(is_replaced).cloned();
    Some(Schedule { cron_job, forbids_overlap, old_image })
}

/// The Job's image that its pod cannot pull, if none of the pod's own work has begun.
fn unpulled_image<'j>(job: &'j ObjectFacts, pod: &ObjectFacts) -> Option<&'j Name> {
    let has_begun = |it: &ContainerFacts| !it.is_init && (it.is_running || it.last_exit.is_some());
    let failing = pod.containers.iter().find(|it| it.waiting.contains("Image"));
    let failing = failing.filter(|_| !pod.containers.iter().any(has_begun))?;
    let is_only = job.values(Field::Image).nth(1).is_none() && pod.containers.len() == 1;
    job.values(Field::Image)
        .find(|image| is_only || failing.message.contains(&format!("\"{image}\"")))
}
