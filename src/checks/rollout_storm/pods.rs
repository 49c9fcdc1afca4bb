//! What a rollout's pods show: that they were replaced, or why they do not come up.

use std::time::Duration;

use hashbrown::HashMap;

use super::history::{Failure, History, Rollout};
use crate::checks::{Change, Context, EventType};
use crate::finding::snapshot::Counters;
use crate::k8s::clock::TIMESTAMP_ERROR;
use crate::k8s::resources::PODS;
use crate::model::event::Event;
use crate::model::object::Object;
use crate::model::pod::{Pod, Readiness};
use crate::model::uid::Uid;
use crate::model::{Name, value_hash};

/// Beside the reasons that a container or the scheduler gives.
pub const NEVER_READY: Name = arcstr::literal!("NeverReady");
pub const REFUSED: Name = arcstr::literal!("FailedCreate");

/// A pod that is deleted sooner than this may only have lacked the time to get ready.
const TIME_TO_GET_READY: Duration = Duration::from_secs(30);
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// Returns whether a history may have changed.
pub fn follow(
    histories: &mut HashMap<Uid, History>,
    change: &Change,
    pod: &Pod,
    context: &Context,
    counters: &mut Counters,
) -> bool {
    let before = change.old.and_then(Object::pod);
    let is_as_before = before.is_some_and(|before| {
        before.readiness == pod.readiness && before.common.waiting == pod.common.waiting
    });
    if histories.is_empty()
        || change.event_type == EventType::Listed
        || (is_as_before && !change.starts_deletion())
    {
        return false;
    }
    let Some(uid) = context.cluster.template_owner_uid(change.new) else { return false };
    let Some(history) = histories.get_mut(&uid) else { return false };
    history.has_lost_pod |= change.starts_deletion();
    if before.is_none()
        && std::mem::take(&mut history.has_lost_pod)
        && let Some(rollout) = history.rollouts.back_mut()
        && std::mem::take(&mut rollout.awaits_pods)
        && rollout.counts()
        && let Some(owner) = context.cluster.find_uid(uid)
        && let Some(workload) = owner.object.workload()
    {
        counters.rollouts.add(change.new.namespace(), workload.kind.name(), 1);
    }
    // How a pod fares while it stops says nothing of its template.
    if change.old.is_some_and(|old| old.deletion.is_some()) {
        return true;
    }
    let Some(rollout) = rollout_of(history, change.new, context) else { return true };
    if pod.readiness == Readiness::Ready {
        rollout.failure = None;
    } else if let Some(reason) = failure_of(change, pod, context)
        && (rollout.failure.is_none() || reason != NEVER_READY)
    {
        let pod = Some((*change.new.name).into());
        rollout.failure = Some(Failure { reason, pod, at: context.now.steady });
    }
    true
}

pub fn note_warning(histories: &mut HashMap<Uid, History>, event: &Event, context: &Context) {
    if event.warning
        && !histories.is_empty()
        && let Some(pod) = event.regarding.uid.and_then(|uid| context.cluster.get(PODS, uid))
        && pod.object.pod().is_some_and(|pod| pod.readiness != Readiness::Ready)
        && pod.object.deletion.is_none()
        && let Some(uid) = context.cluster.template_owner_uid(pod.object)
        && let Some(history) = histories.get_mut(&uid)
    {
        history.pod_warning = Some(Box::new(event.clone()));
    }
}

/// The last rollout before the pod was made whose images do not rule the pod out.
fn rollout_of<'h>(
    history: &'h mut History,
    object: &Object,
    context: &Context,
) -> Option<&'h mut Rollout> {
    let created = context.now.steady_at(object.created()?).plus(TIMESTAMP_ERROR);
    let images: Vec<u32> =
        object.pod()?.common.images.iter().map(|image| value_hash(image)).collect();
    history.rollouts.iter_mut().rev().find(|rollout| {
        let difference = rollout.difference.as_ref();
        rollout.at <= created
            && !difference.is_some_and(|difference| difference.comes_after(&images))
    })
}

fn failure_of(change: &Change, pod: &Pod, context: &Context) -> Option<Name> {
    match pod.common.waiting.as_deref().filter(|reason| !STARTING.contains(reason)) {
        // The kubelet goes back and forth between these two.
        Some("ErrImagePull") => return Some("ImagePullBackOff".into()),
        Some(reason) => return Some(reason.into()),
        None => {}
    }
    let had_time = context.now.age_of(change.new.created()?)
        >= TIME_TO_GET_READY.min(context.config.stuck_after);
    (change.starts_deletion() && pod.readiness == Readiness::NeverReady && had_time)
        .then_some(NEVER_READY)
}
