//! Reads revisions' templates, to name what the rollouts that made them changed.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;

use super::difference::{Difference, fingerprint, revision_marks};
use super::follow::custom_owner;
use super::history::{History, Rollout, Timing};
use super::links::LastWrites;
use super::trigger::Link;
use crate::checks::Sweep;
use crate::evidence::Reread;
use crate::model::object::Object;
use crate::model::table::Entry;
use crate::model::template::{Fields, Template};
use crate::model::time::Steady;
use crate::model::uid::Uid;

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
    /// See [`revision_marks`].
    marks: Vec<u32>,
    has_replicas: bool,
}

impl Revision {
    fn of(object: &Object) -> Option<Self> {
        let revision = object.revision()?;
        let (template, fields) = revision.template.as_deref().cloned()?;
        let marks = custom_owner(object)
            .map_or(Vec::new(), |_| revision_marks(&object.name, &template, &fields));
        Some(Self { uid: object.uid, template, fields, marks, has_replicas: revision.has_replicas })
    }
}

/// Returns whether the storm should wait for the templates.
pub fn describe(history: &mut History, revisions: &[Entry], sweep: &mut Sweep) -> bool {
    if history.revisions_read.is_some_and(|at| !sweep.has_passed(at.plus(READ_AT_MOST_EVERY))) {
        return false;
    }
    let now = sweep.context.now.steady;
    let asked = *history.revisions_asked.get_or_insert(now);
    // Those that came since are left for the next round, or a fast storm would never be read.
    let newer: HashSet<Uid> = (history.rollouts.iter())
        .filter(|rollout| !is_due(rollout, asked) && !rollout.returned)
        .filter_map(|rollout| rollout.revision)
        .collect();
    let wanted = revisions.iter().rev().filter(|entry| !newer.contains(&entry.object.uid));
    let Some(mut read) = read(wanted.take(MAX_READ).copied(), sweep) else {
        return !sweep.has_passed(asked.plus(MAX_WAIT));
    };
    read.reverse();
    history.revisions_asked = None;
    history.revisions_read = Some(now);

    let mut previous = None;
    for rollout in &mut history.rollouts {
        if is_due(rollout, asked) && std::mem::take(&mut rollout.is_unread) {
            rollout.difference = compare(rollout, previous, &read);
        }
        previous = rollout.revision.or(previous);
    }
    let has_returned = history.rollouts.iter().any(|rollout| rollout.returned);
    if let Some(custom) = &mut history.custom {
        custom.is_not_rolling = !has_returned && are_no_rollouts(&read);
    }
    false
}

fn is_due(rollout: &Rollout, asked: Steady) -> bool {
    rollout.timing != Timing::Watched || rollout.at <= asked
}

/// `None` while an answer is missing.
fn read<'a>(
    revisions: impl Iterator<Item = Entry<'a>>,
    sweep: &mut Sweep,
) -> Option<Vec<Revision>> {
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

/// With the revision of the rollout before, or else with the one that was created before.
fn compare(rollout: &Rollout, previous: Option<Uid>, read: &[Revision]) -> Option<Difference> {
    let position = |uid: Uid| read.iter().position(|revision| revision.uid == uid);
    let made = position(rollout.revision?)?;
    let before = match previous {
        Some(previous) => position(previous)?,
        None => made.checked_sub(1)?,
    };
    let (old, new) = (read.get(before)?, read.get(made)?);
    let marks = [&old.marks[..], &new.marks[..]].concat();
    let mut difference = Difference::between(&old.template, &new.template, &new.fields, &marks);
    if let [manager] = &rollout.prompted_by[..] {
        let fields = difference.touched.iter_mut().filter_map(|touched| touched.field.as_mut());
        fields.for_each(|field| Arc::make_mut(field).manager = Some(manager.clone()));
    }
    Some(difference)
}

/// An operator may own a ReplicaSet for each shard, or make the same one again by mistake.
fn are_no_rollouts(read: &[Revision]) -> bool {
    let hashes: Vec<u64> =
        read.iter().map(|revision| fingerprint(&revision.template, &revision.marks)).collect();
    let copies = hashes.array_windows().filter(|[one, next]| one == next).count();
    let running = read.iter().filter(|revision| revision.has_replicas).count();
    let all_differ = hashes.iter().collect::<HashSet<_>>().len() == hashes.len();
    !read.is_empty() && (copies * 2 >= read.len() || (all_differ && running * 2 > read.len()))
}

/// Links the rollouts from before the start to a config, of which only the last write is known.
pub fn link_unwatched<'a>(
    history: &mut History,
    workload: Entry<'a>,
    last_writes: &LastWrites<'a>,
    sweep: &Sweep<'a, '_>,
) {
    let Some(template) = workload.object.workload().map(|workload| &workload.template) else {
        return;
    };
    let keys = |rollout: &Rollout| -> Vec<u32> {
        let touched = rollout.difference.iter().flat_map(|difference| &difference.touched);
        touched.map(|touched| touched.key).collect()
    };
    let mut described = (history.rollouts.iter_mut().rev())
        .filter(|rollout| rollout.timing != Timing::Watched && rollout.difference.is_some());
    let Some(last) = described.next() else { return };
    last.link = last_writes.link(last, workload.object.namespace(), template, sweep);
    // The same field points to the same trigger, though not to the same write.
    let last_keys = keys(last);
    for earlier in described {
        if keys(earlier).iter().any(|key| last_keys.contains(key)) {
            earlier.link = last.link.as_ref().map(Link::of_an_earlier_write);
        }
    }
}
