//! Reads revisions' templates, to name what the rollouts that made them changed.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;

use super::changes::{Changes, Rollout, TimeSource};
use super::difference::{Difference, fingerprint, revision_labels};
use super::triggers::LastWrites;
use super::{State, revisions, workload};
use crate::evidence::Reread;
use crate::model::object::Object;
use crate::model::table::Entry;
use crate::model::template::{Fields, Template};
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::sweep::Sweep;

/// As many as a workload keeps by default.
const MAX_READ: usize = 11;
/// A storm is reported without its fields rather than not at all.
const MAX_WAIT: Duration = Duration::from_secs(10);
/// A custom owner gets new revisions for as long as its storm lasts.
const READ_AT_MOST_EVERY: Duration = Duration::from_secs(10);

struct Revision {
    uid: Uid,
    template: Template,
    fields: Fields,
    /// See [`revision_labels`].
    labels: Vec<u32>,
    has_replicas: bool,
}

impl Revision {
    fn of(object: &Object) -> Option<Self> {
        let revision = object.revision()?;
        let (template, fields) = revision.template.as_deref().cloned()?;
        let labels = object
            .custom_controller()
            .map_or(Vec::new(), |_| revision_labels(&object.name, &template, &fields));
        Some(Self {
            uid: object.uid,
            template,
            fields,
            labels,
            has_replicas: revision.has_replicas,
        })
    }
}

impl State {
    /// Reads only for the workloads that are in a storm. Returns those that should wait for it.
    pub(super) fn read_templates(&mut self, sweep: &mut Sweep) -> HashSet<Uid> {
        let context = sweep.context;
        let unread = self.workloads.iter().filter(|(_, changes)| {
            changes.rollouts.iter().any(|rollout| rollout.is_unread)
                && changes.rollout_burst(&context).is_some()
        });
        let mut unread: HashSet<Uid> = unread.map(|(uid, _)| *uid).collect();
        if unread.is_empty() {
            return unread;
        }
        let all_revisions = revisions::by_workload(context.cluster, &unread);
        let last_writes = LastWrites::new(context, sweep.index);
        unread.retain(|uid| {
            let Some(changes) = self.workloads.get_mut(uid) else { return false };
            let revisions = all_revisions.get(uid).map_or(&[][..], Vec::as_slice);
            let should_wait = add_differences(changes.edit(), revisions, sweep);
            if let Some((entry, workload)) = workload(*uid, context.cluster) {
                last_writes.link_unwatched(changes, entry.object.namespace(), &workload.template);
            }
            should_wait
        });
        unread
    }
}

/// Returns whether the storm should wait for the templates.
fn add_differences(changes: &mut Changes, revisions: &[Entry], sweep: &mut Sweep) -> bool {
    if changes.revisions_read.is_some_and(|at| !sweep.has_passed(at.plus(READ_AT_MOST_EVERY))) {
        return false;
    }
    let now = sweep.context.now.steady;
    let asked = *changes.revisions_asked.get_or_insert(now);
    // Those that came since are left for the next round, or a fast storm would never be read.
    let newer: HashSet<Uid> = (changes.rollouts.iter())
        .filter(|rollout| !is_due(rollout, asked) && !rollout.returned)
        .filter_map(|rollout| rollout.revision)
        .collect();
    let wanted = revisions.iter().rev().filter(|entry| !newer.contains(&entry.object.uid));
    let Some(mut read) = read(wanted.take(MAX_READ).copied(), sweep) else {
        return !sweep.has_passed(asked.plus(MAX_WAIT));
    };
    read.reverse();
    changes.revisions_asked = None;
    changes.revisions_read = Some(now);

    let mut previous = None;
    for rollout in &mut changes.rollouts {
        if is_due(rollout, asked) && std::mem::take(&mut rollout.is_unread) {
            rollout.difference = compare(rollout, previous, &read);
        }
        previous = rollout.revision.or(previous);
    }
    let has_returned = changes.rollouts.iter().any(|rollout| rollout.returned);
    if let Some(custom) = &mut changes.custom {
        custom.is_not_rolling = !has_returned && are_no_rollouts(&read);
    }
    false
}

fn is_due(rollout: &Rollout, asked: Steady) -> bool {
    rollout.time_source != TimeSource::Watched || rollout.at <= asked
}

/// `None` while an answer is missing.
fn read<'a>(revisions: impl Iterator<Item = Entry<'a>>, sweep: &Sweep) -> Option<Vec<Revision>> {
    let (mut read, mut is_complete) = (Vec::new(), true);
    for entry in revisions {
        let known = Revision::of(entry.object);
        if known.is_some() || sweep.context.is_offline() {
            read.extend(known);
            continue;
        }
        match sweep.reread(entry) {
            Reread::Found(object) => read.extend(Revision::of(&object)),
            Reread::Absent => {}
            Reread::Awaited => is_complete = false,
        }
    }
    is_complete.then_some(read)
}

/// Compares its revision with that of the rollout before, or else with the next older one.
fn compare(rollout: &Rollout, previous: Option<Uid>, read: &[Revision]) -> Option<Difference> {
    let position = |uid: Uid| read.iter().position(|revision| revision.uid == uid);
    let made = position(rollout.revision?)?;
    let before = match previous {
        Some(previous) => position(previous)?,
        None => made.checked_sub(1)?,
    };
    let (old, new) = (read.get(before)?, read.get(made)?);
    let labels = [&old.labels[..], &new.labels[..]].concat();
    let mut difference = Difference::between(&old.template, &new.template, &new.fields, &labels);
    if let [manager] = &rollout.preceded_by[..] {
        let fields = difference.fields.iter_mut().filter_map(|changed| changed.field.as_mut());
        fields.for_each(|field| Arc::make_mut(field).manager = Some(manager.clone()));
    }
    Some(difference)
}

/// An operator may own a ReplicaSet for each shard, or make the same one again by mistake.
fn are_no_rollouts(read: &[Revision]) -> bool {
    let hashes: Vec<u64> =
        read.iter().map(|revision| fingerprint(&revision.template, &revision.labels)).collect();
    let copies = hashes.array_windows().filter(|[one, next]| one == next).count();
    let running = read.iter().filter(|revision| revision.has_replicas).count();
    let all_differ = hashes.iter().collect::<HashSet<_>>().len() == hashes.len();
    !read.is_empty() && (copies * 2 >= read.len() || (all_differ && running * 2 > read.len()))
}
