//! What watches show: a workload's new templates and replica counts, and how its pods fare.

use std::time::Duration;

use super::changes::{Changes, Failure, Rollout, Scaling, TimeSource};
use super::difference::Difference;
use super::{State, workload};
use crate::activity::{Change, EventType, address};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::clock::{TIMESTAMP_ERROR, WATCH_DELAY};
use crate::k8s::control_plane::is_controller_manager;
use crate::k8s::resources::{PODS, REPLICATORS};
use crate::model::event::Event;
use crate::model::object::{Detail, Object};
use crate::model::pod::{Pod, Readiness};
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::workload::{Pace, Revision, Workload, WorkloadKind, Writer};
use crate::model::{Name, value_hash};

/// A pod that is deleted sooner than this may only have lacked the time to get ready.
const TIME_TO_GET_READY: Duration = Duration::from_secs(30);
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

impl State {
    /// Returns whether there may be a new rollout or reversal.
    pub fn observe_change(
        &mut self,
        change: &Change,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        self.configs_version += u64::from(alters_use_of_configs(change));
        match (&change.new.detail, change.event_type) {
            (Detail::Pod(pod), _) => return self.observe_pod(change, pod, context, counters),
            (_, EventType::Deleted) => drop(self.workloads.remove(&change.new.uid)),
            (Detail::Workload(workload), _) => {
                let has_changed = self.observe_workload(change, workload, context, counters);
                self.observe_refusal(change, workload, context.now.steady);
                return has_changed;
            }
            (Detail::Revision(revision), _) => {
                return self.observe_revision(change, revision, context, counters);
            }
            (Detail::Config(write), EventType::Watched) if change.old.is_some() => {
                let entry = Entry { api: change.api, object: change.new };
                self.config_writes.add(entry, write, context.now.steady, counters);
            }
            _ => self.observe_custom_owner(change, context),
        }
        false
    }

    pub fn observe_event(&mut self, event: &Event, context: &Context) {
        let Some(uid) = event.regarding.uid else { return };
        if let Some(changes) = self.workloads.get_mut(&uid) {
            let seen = Some((event.count, event.reason.clone()));
            changes.edit().commonest_event = changes.commonest_event.take().max(seen);
        } else if event.warning
            && let Some(Entry { object, .. }) = context.cluster.get(PODS, uid)
            && object.pod().is_some_and(|pod| pod.readiness != Readiness::Ready)
            && object.deletion.is_none()
            && let Some(owner) = context.cluster.template_owner_uid(object)
            && let Some(changes) = self.workloads.get_mut(&owner)
        {
            changes.edit().pod_warning = Some(Box::new(event.clone()));
        }
    }

    fn observe_workload(
        &mut self,
        change: &Change,
        new: &Workload,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let (uid, now) = (change.new.uid, context.now.steady);
        let is_gap = change.event_type == EventType::Listed && new.pace != Pace::Held;
        let Some(old) = change.old.and_then(Object::workload) else {
            return is_gap && new.generation > 1 && self.unrecovered.insert(uid);
        };
        let is_paused = new.pace == Pace::Held && new.kind == WorkloadKind::Deployment;
        let changed = old.template.hash != new.template.hash && !is_paused;
        let writes = new.generation.saturating_sub(old.generation).try_into().unwrap_or(0);
        let in_gap = new.revision.saturating_sub(old.revision.max(1)).min(writes);
        let unseen = if is_gap && in_gap >= 2 { in_gap - u32::from(changed) } else { 0 };
        let scaled = old.desired != new.desired && new.kind != WorkloadKind::DaemonSet;
        let relabelled = old.labels != new.labels && !changed;
        if !changed && !scaled && !relabelled && unseen == 0 {
            return false;
        }
        self.unlinked.extend(changed.then_some(uid));
        let gap_began = self.last_current;
        let address = address(&change.api.resource, change.new.namespace(), &change.new.name);
        let changes = self.open(uid, address, counters);
        changes.add_unseen(unseen, gap_began, false);
        if relabelled {
            changes.last_writers = Some((now, recent_writers(change, context)));
        }
        let is_reversal = scaled && {
            let writer = replicas_writer(change, new);
            changes.scale(Scaling { at: now, from: old.desired, to: new.desired, writer })
        };
        if changed {
            add_rollout(changes, change, (old, new), context);
        }
        let rollouts = u64::from(unseen) + u64::from(changed && new.pace != Pace::Held);
        if rollouts > 0 {
            counters.rollouts.add(change.new.namespace(), new.kind.name(), rollouts);
        }
        changed || is_reversal || unseen > 0
    }

    /// A Deployment's controller reports the pods that it cannot even create.
    fn observe_refusal(&mut self, change: &Change, new: &Workload, now: Steady) {
        let is_refused = |workload: &Workload| {
            workload.trouble.as_ref().is_some_and(|trouble| trouble.replica_failure.is_some())
        };
        if is_refused(new)
            && change.old.and_then(Object::workload).is_some_and(|old| !is_refused(old))
            && let Some(changes) = self.workloads.get_mut(&change.new.uid)
            && let Some(rollout) = changes.edit().rollouts.back_mut()
        {
            rollout.failure = Some(Failure { reason: Failure::REFUSED, pod: None, at: now });
        }
    }

    /// A custom owner rolls when it gets a new revision, or gives an old one the newest number.
    fn observe_revision(
        &mut self,
        change: &Change,
        new: &Revision,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let is_replica_set = REPLICATORS.contains(&change.api.resource.as_str());
        let Some(owner) = change.new.custom_controller().filter(|_| is_replica_set) else {
            return false;
        };
        let old_number = change.old.and_then(Object::revision).map(|old| old.number);
        let returned = old_number.is_some_and(|old| old > 0 && new.number > old);
        if old_number.is_some() && !returned {
            return false;
        }
        if change.event_type == EventType::Listed || !self.workloads.contains_key(&owner.uid) {
            self.unrecovered.insert(owner.uid);
        }
        if change.event_type == EventType::Watched
            && let Some(changes) = self.open_custom(change.new, context.cluster, counters)
        {
            let now = context.now.steady;
            let preceded_by = changes.take_last_writers(now);
            changes.add(Rollout {
                at: now,
                time_source: TimeSource::Watched,
                revision: Some(change.new.uid),
                is_unread: true,
                returned,
                preceded_by,
                ..Rollout::default()
            });
        }
        true
    }

    /// Revisions do not say who changed their owner, so its own writes are noted.
    fn observe_custom_owner(&mut self, change: &Change, context: &Context) {
        let Some((changes, write)) = self.workloads.get_mut(&change.new.uid).zip(change.write)
        else {
            return;
        };
        let Some(custom) = &mut changes.custom else { return };
        if std::mem::replace(&mut custom.generation, write.generation) != write.generation {
            changes.last_writers = Some((context.now.steady, recent_writers(change, context)));
        }
    }

    /// Returns whether the pod's creation makes a rollout under OnDelete count.
    fn observe_pod(
        &mut self,
        change: &Change,
        pod: &Pod,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let before = change.old.and_then(Object::pod);
        let is_as_before = before.is_some_and(|before| {
            before.readiness == pod.readiness && before.common.waiting == pod.common.waiting
        });
        if self.workloads.is_empty()
            || change.event_type == EventType::Listed
            || (is_as_before && !change.starts_deletion())
        {
            return false;
        }
        let Some(uid) = context.cluster.template_owner_uid(change.new) else { return false };
        let Some(changes) = self.workloads.get_mut(&uid) else { return false };
        changes.has_lost_pod |= change.starts_deletion();
        let is_replacement = before.is_none() && std::mem::take(&mut changes.has_lost_pod);
        let has_rolled = is_replacement
            && (changes.rollouts.back_mut()).is_some_and(|rollout| {
                std::mem::take(&mut rollout.awaits_pods) && rollout.counts()
            });
        if has_rolled && let Some((_, workload)) = workload(uid, context.cluster) {
            counters.rollouts.add(change.new.namespace(), workload.kind.name(), 1);
        }
        if update_failure(changes, change, pod, context) || has_rolled {
            changes.edit();
        }
        has_rolled
    }
}

fn alters_use_of_configs(change: &Change) -> bool {
    let kept = change.old.filter(|_| change.event_type != EventType::Deleted);
    match &change.new.detail {
        Detail::Config(_) => kept.is_none(),
        Detail::Workload(new) => (kept.and_then(Object::workload))
            .is_none_or(|old| old.template.configs != new.template.configs),
        _ => false,
    }
}

fn add_rollout(
    changes: &mut Changes,
    change: &Change,
    (old, new): (&Workload, &Workload),
    context: &Context,
) {
    let now = context.now.steady;
    let mut difference = change.authorship.map(|authorship| {
        Difference::between(&old.template, &new.template, &authorship.fields, &[])
    });
    // A change that never reached a pod is replaced by this one, or undone by it.
    let superseded = changes.rollouts.pop_back_if(|last| last.awaits_pods);
    if let Some((earlier, difference)) =
        superseded.and_then(|rollout| rollout.difference).zip(difference.as_mut())
    {
        difference.templates.0 = earlier.templates.0;
    }
    let preceded_by = changes.take_last_writers(now);
    let is_watched = change.event_type == EventType::Watched;
    let mut fields = difference.iter().flat_map(|it| &it.fields).filter_map(|it| it.field.as_ref());
    let is_unnamed = fields.all(|field| field.manager.is_none());
    let mut recent = if is_unnamed { recent_writers(change, context) } else { Vec::new() };
    recent.retain(|manager| !is_controller_manager(manager));
    changes.add(Rollout {
        at: now,
        recent_manager: recent.pop().filter(|_| recent.is_empty()),
        time_source: if is_watched { TimeSource::Watched } else { TimeSource::Unseen },
        difference,
        awaits_pods: new.pace == Pace::Held,
        preceded_by,
        ..Rollout::default()
    });
}

/// `/scale` takes 0 for an absent field, so after that write nobody owns `spec.replicas`.
fn replicas_writer(change: &Change, new: &Workload) -> Option<Writer> {
    let is_recorded = change.write.is_some_and(|write| !write.managers.is_empty());
    let unnamed = || Writer { manager: Name::new(), through_scale: true };
    let named = change.authorship.and_then(|authorship| authorship.replicas_writer.clone());
    named.or_else(|| (is_recorded && new.desired == 0).then(unnamed))
}

/// Who may have made this change to the object itself: several, if they wrote within one second.
/// A time that is older than the watch's delay belongs to an earlier write.
fn recent_writers(change: &Change, context: &Context) -> Vec<Name> {
    let entries = change.write.iter().flat_map(|write| &write.managers);
    let entries = entries.filter(|entry| entry.subresource.is_empty());
    let newest = entries.clone().filter_map(|entry| entry.at).max();
    let Some(newest) = newest.filter(|at| context.now.age_of(*at) <= WATCH_DELAY) else {
        return Vec::new();
    };
    entries.filter(|entry| entry.at == Some(newest)).map(|entry| entry.manager.clone()).collect()
}

/// Notes how a pod fares in the rollout that made it. Returns whether anything changed.
fn update_failure(changes: &mut Changes, change: &Change, pod: &Pod, context: &Context) -> bool {
    // How a pod fares while it stops says nothing of its template.
    if change.old.is_some_and(|old| old.deletion.is_some()) {
        return false;
    }
    let Some(rollout) = rollout_of(changes, change.new, context) else { return false };
    if pod.readiness == Readiness::Ready {
        return rollout.failure.take().is_some();
    }
    let says_more = |reason: &Name| rollout.failure.is_none() || *reason != Failure::NEVER_READY;
    let Some(reason) = failure_of(change, pod, context).filter(says_more) else { return false };
    let pod = Some((*change.new.name).into());
    rollout.failure = Some(Failure { reason, pod, at: context.now.steady });
    true
}

/// The last rollout before the pod was made whose images do not rule the pod out.
fn rollout_of<'h>(
    changes: &'h mut Changes,
    object: &Object,
    context: &Context,
) -> Option<&'h mut Rollout> {
    let created = context.now.steady_at(object.created()?).plus(TIMESTAMP_ERROR);
    let images: Vec<u32> =
        object.pod()?.common.images.iter().map(|image| value_hash(image)).collect();
    changes.rollouts.iter_mut().rev().find(|rollout| {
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
        .then_some(Failure::NEVER_READY)
}
