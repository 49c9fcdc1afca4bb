//! One workload's recent template changes and replica reversals.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::difference::{Difference, Touched};
use super::trigger::Link;
use crate::config::MAX_CHANGES;
use crate::model::Name;
use crate::model::event::Event;
use crate::model::object::OwnerRef;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::workload::Writer;

/// How long a controller may take to answer a write to a workload with a rollout.
const ANSWERS_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// By which audit records name the workload.
    pub address: u64,
    pub custom: Option<Box<CustomOwner>>,
    /// Oldest first.
    pub rollouts: VecDeque<Rollout>,
    pub reversals: VecDeque<Scaling>,
    pub last_scaling: Option<Scaling>,
    /// Who wrote the workload since its last rollout: its labels, or a custom owner's spec.
    pub prompt: Option<(Steady, Vec<Name>)>,
    /// A pod was deleted, and none has been created since.
    pub has_lost_pod: bool,
    /// The latest Warning about a pod of a failing rollout. That pod is gone after a rollback.
    pub pod_warning: Option<Box<Event>>,
    /// The highest count among the workload's own progress events, and its reason.
    pub loudest_event: Option<(u32, Name)>,
    /// Since when the templates of its revisions are being read.
    #[serde(skip)]
    pub revisions_asked: Option<Steady>,
    #[serde(skip)]
    pub revisions_read: Option<Steady>,
    /// It comes from a checkpoint, and so has the rollouts that revisions tell of already.
    #[serde(skip)]
    pub is_restored: bool,
}

/// An owner of ReplicaSets or ReplicationControllers whose own template Plumbline cannot read.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CustomOwner {
    pub reference: OwnerRef,
    /// That of its revisions.
    pub namespace: Name,
    pub resource: Name,
    pub generation: Option<i64>,
    /// Its revisions are copies of one template, or run side by side, so they are no rollouts.
    pub is_not_rolling: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub at: Steady,
    pub timing: Timing,
    /// `None` unless both templates were seen.
    pub difference: Option<Difference>,
    /// The revision that it made or went back to, where it is known by that.
    pub revision: Option<Uid>,
    pub is_unread: bool,
    /// It must have reused an earlier revision.
    pub returned: bool,
    /// Under OnDelete, a change rolls nothing until somebody deletes the pods.
    pub awaits_pods: bool,
    /// See [`History::prompt`].
    pub prompted_by: Vec<Name>,
    pub link: Option<Link>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Timing {
    Watched,
    /// `at` is when its revision was created.
    Revision,
    /// `at` only places it in a window, and must not be shown.
    #[default]
    Unseen,
}

/// Why the pods of a rollout did not come up.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub reason: Name,
    pub pod: Option<Name>,
    pub at: Steady,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Scaling {
    pub at: Steady,
    pub from: i32,
    pub to: i32,
    /// Its manager is empty for a write of 0 through `/scale`, which records none.
    pub writer: Option<Writer>,
}

impl Rollout {
    pub fn counts(&self) -> bool {
        let is_same = |difference: &Difference| difference.templates.0 == difference.templates.1;
        !self.awaits_pods && !self.difference.as_ref().is_some_and(is_same)
    }

    pub fn seen_at(&self) -> Option<Steady> {
        (self.timing != Timing::Unseen).then_some(self.at)
    }
}

impl History {
    pub fn add(&mut self, mut rollout: Rollout) {
        if let Some(difference) = &mut rollout.difference {
            // Two, for a fight.
            let latest = self.rollouts.iter().rev().take(2);
            for earlier in latest.filter_map(|rollout| rollout.difference.as_ref()) {
                difference.share_fields(earlier);
            }
        }
        let position = self.rollouts.partition_point(|known| known.at <= rollout.at);
        self.rollouts.insert(position, rollout);
        if self.rollouts.len() > MAX_CHANGES as usize {
            self.rollouts.pop_front();
        }
    }

    /// Adds rollouts of which only the number is known. They stand at the earliest time that they
    /// can have had, so that a window counts them only if it is sure to hold them.
    pub fn add_unseen(&mut self, number: u32, not_before: Steady, returned: bool) {
        for _ in 0..number.min(MAX_CHANGES) {
            self.add(Rollout { at: not_before, returned, ..Rollout::default() });
        }
    }

    pub fn take_prompt(&mut self, now: Steady) -> Vec<Name> {
        let recent = self.prompt.take().filter(|(at, _)| now.since(*at) <= ANSWERS_WITHIN);
        recent.map(|(_, managers)| managers).unwrap_or_default()
    }

    pub fn scale(&mut self, scaling: Scaling) {
        let Some(last) = self.last_scaling.replace(scaling.clone()) else { return };
        let is_opposed = (last.to > last.from) != (scaling.to > scaling.from);
        let writers = last.writer.as_ref().zip(scaling.writer.as_ref());
        if is_opposed && writers.is_some_and(|(one, other)| are_two(one, other)) {
            self.reversals.push_back(scaling);
            if self.reversals.len() > MAX_CHANGES as usize {
                self.reversals.pop_front();
            }
        }
    }

    /// Returns whether anything is left.
    pub fn keep_within(&mut self, window: Duration, now: Steady) -> bool {
        let is_recent = |at| now.since(at) < window;
        self.rollouts.retain(|rollout| is_recent(rollout.at));
        self.reversals.retain(|scaling| is_recent(scaling.at));
        self.last_scaling.take_if(|scaling| !is_recent(scaling.at));
        self.prompt.take_if(|(at, _)| now.since(*at) > ANSWERS_WITHIN);
        !self.rollouts.is_empty() || self.last_scaling.is_some() || self.prompt.is_some()
    }

    /// A removed field's path is known only if another change named it.
    pub fn path_of<'a>(&'a self, touched: &'a Touched) -> Option<&'a str> {
        let differences = self.rollouts.iter().filter_map(|rollout| rollout.difference.as_ref());
        let all = differences.flat_map(|difference| &difference.touched);
        let mut same_key =
            [touched].into_iter().chain(all).filter(|other| other.key == touched.key);
        same_key.find_map(|touched| Some(touched.field.as_ref()?.path.as_str()))
    }
}

/// An unnamed writer through `/scale` may well be the named one that also uses it.
fn are_two(one: &Writer, other: &Writer) -> bool {
    if one.manager.is_empty() || other.manager.is_empty() {
        return one.through_scale != other.through_scale;
    }
    one != other
}
