//! Turns watch events into histories.

use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::accounts::address;
use super::difference::Difference;
use super::history::{CustomOwner, Failure, History, Rollout, Scaling, Timing};
use super::pods;
use crate::checks::{Change, Context, EventType};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::REPLICATORS;
use crate::model::Name;
use crate::model::bounded::make_room;
use crate::model::catalog::{Resolution, split_api_version};
use crate::model::cluster::Cluster;
use crate::model::object::{Object, OwnerRef};
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::workload::{Pace, Revision, Workload, WorkloadKind, Writer};

const MAX_HISTORIES: usize = 20_000;
/// A release and its rollback are two.
const NOTABLE_CHANGES: usize = 3;
/// A manager's time that is older than this belongs to an earlier write.
const JUST_NOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Histories {
    pub by_uid: HashMap<Uid, History>,
    /// Workloads with a past that the watch did not see.
    pub unbridged: HashSet<Uid>,
    /// Workloads with a rollout whose trigger may still be seen.
    pub unlinked: HashSet<Uid>,
    /// The resources of the custom owners that were met.
    pub custom_resources: HashSet<Name>,
    /// The last sweep in which every workload's view was current: where a gap began.
    pub last_current: Steady,
}

/// The controller of a revision, unless it is one of Kubernetes' own workloads.
pub fn custom_owner(revision: &Object) -> Option<&OwnerRef> {
    revision.controller().filter(|owner| {
        !["Deployment", "StatefulSet", "DaemonSet"].contains(&owner.kind.as_str())
            || split_api_version(&owner.api_version).0 != "apps"
    })
}

impl Histories {
    pub fn open(&mut self, uid: Uid, counters: &mut Counters) -> &mut History {
        if !self.by_uid.contains_key(&uid) {
            let changes = |history: &History| history.rollouts.len() + history.reversals.len();
            let dropped = make_room(&mut self.by_uid, MAX_HISTORIES, |_, history| changes(history));
            let notable = dropped.iter().filter(|(_, history)| changes(history) >= NOTABLE_CHANGES);
            let notable = notable.count();
            counters.drop("rollout-histories", notable);
            counters.skip("rollout-histories", dropped.len() - notable);
        }
        self.by_uid.entry(uid).or_default()
    }

    /// For the custom owner of this revision.
    pub fn open_custom(
        &mut self,
        revision: &Object,
        cluster: &Cluster,
        counters: &mut Counters,
    ) -> Option<&mut History> {
        let (owner, namespace) = (custom_owner(revision)?, revision.namespace());
        let (resource, home) = match cluster.catalog.resolve(&owner.api_version, &owner.kind) {
            Resolution::Served(api) => {
                self.custom_resources.insert(api.resource.clone());
                (api.resource.clone(), if api.namespaced { namespace.as_str() } else { "" })
            }
            // kubectl takes a kind too.
            _ => (owner.kind.to_lowercase().into(), namespace.as_str()),
        };
        let history = self.open(owner.uid, counters);
        history.address = address(&resource, home, &owner.name);
        history.custom.get_or_insert_with(|| {
            Box::new(CustomOwner {
                reference: owner.clone(),
                namespace: namespace.clone(),
                resource,
                generation: None,
                is_not_rolling: false,
            })
        });
        Some(history)
    }

    pub fn follow_workload(
        &mut self,
        change: &Change,
        new: &Workload,
        context: &Context,
        counters: &mut Counters,
    ) {
        let (uid, now) = (change.new.uid, context.now.steady);
        let is_gap = change.event_type == EventType::Listed && new.pace != Pace::Held;
        let Some(old) = change.old.and_then(Object::workload) else {
            if is_gap && new.generation > 1 {
                self.unbridged.insert(uid);
            }
            return;
        };
        let is_paused = new.pace == Pace::Held && new.kind == WorkloadKind::Deployment;
        let changed = old.template.hash != new.template.hash && !is_paused;
        let writes = new.generation.saturating_sub(old.generation).try_into().unwrap_or(0);
        let in_gap = new.revision.saturating_sub(old.revision.max(1)).min(writes);
        let unseen = if is_gap && in_gap >= 2 { in_gap - u32::from(changed) } else { 0 };
        let scaled = old.desired != new.desired && new.kind != WorkloadKind::DaemonSet;
        let relabelled = old.labels != new.labels && !changed;
        if !changed && !scaled && !relabelled && unseen == 0 {
            return;
        }
        let gap_began = self.last_current;
        let history = self.open(uid, counters);
        history.address = address(&change.api.resource, change.new.namespace(), &change.new.name);
        history.add_unseen(unseen, gap_began, false);
        if relabelled {
            history.prompt = Some((now, recent_writers(change, context)));
        }
        if scaled {
            let writer = replicas_writer(change, new);
            history.scale(Scaling { at: now, from: old.desired, to: new.desired, writer });
        }
        if changed {
            add_change(history, change, (old, new), now);
            self.unlinked.insert(uid);
        }
        let rollouts = u64::from(unseen) + u64::from(changed && new.pace != Pace::Held);
        if rollouts > 0 {
            counters.rollouts.add(change.new.namespace(), new.kind.name(), rollouts);
        }
    }

    /// A Deployment's controller reports the pods that it cannot even create.
    pub fn follow_refusal(&mut self, change: &Change, new: &Workload, now: Steady) {
        let is_refused = |workload: &Workload| {
            workload.trouble.as_ref().is_some_and(|trouble| trouble.replica_failure.is_some())
        };
        if is_refused(new)
            && change.old.and_then(Object::workload).is_some_and(|old| !is_refused(old))
            && let Some(history) = self.by_uid.get_mut(&change.new.uid)
            && let Some(rollout) = history.rollouts.back_mut()
        {
            rollout.failure = Some(Failure { reason: pods::REFUSED, pod: None, at: now });
        }
    }

    /// A custom owner rolls when it gets a new revision, or gives an old one the newest number.
    pub fn follow_revision(
        &mut self,
        change: &Change,
        new: &Revision,
        context: &Context,
        counters: &mut Counters,
    ) {
        let is_replica_set = REPLICATORS.contains(&change.api.resource.as_str());
        let Some(owner) = custom_owner(change.new).filter(|_| is_replica_set) else { return };
        let old_number = change.old.and_then(Object::revision).map(|old| old.number);
        let returned = old_number.is_some_and(|old| old > 0 && new.number > old);
        if old_number.is_some() && !returned {
            return;
        }
        if change.event_type == EventType::Listed || !self.by_uid.contains_key(&owner.uid) {
            self.unbridged.insert(owner.uid);
        }
        if change.event_type == EventType::Watched
            && let Some(history) = self.open_custom(change.new, context.cluster, counters)
        {
            let now = context.now.steady;
            let prompted_by = history.take_prompt(now);
            history.add(Rollout {
                at: now,
                timing: Timing::Watched,
                revision: Some(change.new.uid),
                is_unread: true,
                returned,
                prompted_by,
                ..Rollout::default()
            });
        }
    }

    /// Revisions do not say who changed their owner, so its own writes are noted.
    pub fn follow_custom_owner(&mut self, change: &Change, context: &Context) {
        let Some((history, write)) = self.by_uid.get_mut(&change.new.uid).zip(change.write) else {
            return;
        };
        let Some(custom) = &mut history.custom else { return };
        if std::mem::replace(&mut custom.generation, write.generation) != write.generation {
            history.prompt = Some((context.now.steady, recent_writers(change, context)));
        }
    }
}

fn add_change(
    history: &mut History,
    change: &Change,
    (old, new): (&Workload, &Workload),
    now: Steady,
) {
    let mut difference = change.authorship.map(|authorship| {
        Difference::between(&old.template, &new.template, &authorship.fields, &[])
    });
    // A change that never reached a pod is replaced by this one, or undone by it.
    let superseded = history.rollouts.pop_back_if(|last| last.awaits_pods);
    if let Some((earlier, difference)) =
        superseded.and_then(|rollout| rollout.difference).zip(difference.as_mut())
    {
        difference.templates.0 = earlier.templates.0;
    }
    let prompted_by = history.take_prompt(now);
    let is_watched = change.event_type == EventType::Watched;
    history.add(Rollout {
        at: now,
        timing: if is_watched { Timing::Watched } else { Timing::Unseen },
        difference,
        awaits_pods: new.pace == Pace::Held,
        prompted_by,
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
fn recent_writers(change: &Change, context: &Context) -> Vec<Name> {
    let entries = change.write.iter().flat_map(|write| &write.managers);
    let entries = entries.filter(|entry| entry.subresource.is_empty());
    let newest = entries.clone().filter_map(|entry| entry.at).max();
    let Some(newest) = newest.filter(|at| context.now.age_of(*at) <= JUST_NOW) else {
        return Vec::new();
    };
    entries.filter(|entry| entry.at == Some(newest)).map(|entry| entry.manager.clone()).collect()
}
