//! One workload's recent template changes and replica reversals. Of a template it has the paths of
//! the fields that changed, and hashes of their values. Checkpoints hold all this as it is.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::difference::{ChangedField, Difference};
use crate::activity::{Burst, Series, address};
use crate::config::MAX_CHANGES;
use crate::context::Context;
use crate::finding::ObjectRef;
use crate::model::Name;
use crate::model::event::Event;
use crate::model::object::OwnerRef;
use crate::model::template::ConfigRef;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::workload::Writer;

/// How long a controller may take to answer a write to a workload with a rollout.
const ANSWERS_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// By which audit records name the workload.
    pub address: u64,
    pub custom: Option<Box<CustomOwner>>,
    /// Oldest first.
    pub rollouts: VecDeque<Rollout>,
    pub reversals: VecDeque<Scaling>,
    pub last_scaling: Option<Scaling>,
    /// Who wrote the workload since its last rollout: its labels, or a custom owner's spec.
    #[serde(rename = "prompt")]
    pub last_writers: Option<(Steady, Vec<Name>)>,
    /// A pod was deleted, and none has been created since.
    pub has_lost_pod: bool,
    /// The latest Warning about a pod of a failing rollout. That pod is gone after a rollback.
    pub pod_warning: Option<Box<Event>>,
    /// The highest count among the workload's own progress events, and its reason.
    #[serde(rename = "loudestEvent")]
    pub commonest_event: Option<(u32, Name)>,
    /// Since when the templates of its revisions are being read.
    #[serde(skip)]
    pub revisions_asked: Option<Steady>,
    #[serde(skip)]
    pub revisions_read: Option<Steady>,
    /// It comes from a checkpoint, and so already has the rollouts that revisions show.
    #[serde(skip)]
    pub is_restored: bool,
    /// Counts the edits that a finding could show.
    #[serde(skip)]
    pub version: u32,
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
    #[serde(rename = "timing")]
    pub time_source: TimeSource,
    /// `None` unless both templates were seen.
    pub difference: Option<Difference>,
    /// The revision that it made or went back to, where it is known by that.
    pub revision: Option<Uid>,
    /// The template of that revision is yet to be read.
    pub is_unread: bool,
    /// It must have reused an earlier revision.
    pub returned: bool,
    /// Under OnDelete, a change rolls nothing until somebody deletes the pods.
    pub awaits_pods: bool,
    /// See [`Changes::last_writers`].
    #[serde(rename = "promptedBy")]
    pub preceded_by: Vec<Name>,
    /// The only field manager whose time moved with it, if the changed fields name none.
    pub recent_manager: Option<Name>,
    pub link: Option<Link>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimeSource {
    Watched,
    /// `at` is when its revision was created.
    Revision,
    /// `at` only places it in a window, and must not be shown.
    #[default]
    Unseen,
}

/// A ConfigMap or Secret whose changes start rollouts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Trigger {
    pub namespace: Name,
    pub config: ConfigRef,
}

/// Ties a rollout to the write that started it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub trigger: Trigger,
    pub manager: Option<Name>,
    /// When the config was written, if that was seen.
    pub at: Option<Steady>,
    /// The template holds that very resourceVersion. Otherwise only the timing speaks for it.
    pub exact: bool,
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

impl Failure {
    /// Reasons beside those that a container or the scheduler gives.
    pub const NEVER_READY: Name = arcstr::literal!("NeverReady");
    pub const REFUSED: Name = arcstr::literal!("FailedCreate");
}

impl Trigger {
    pub fn object(&self) -> ObjectRef {
        ObjectRef::new("v1", self.config.kind.kind(), &self.namespace, &self.config.name)
    }

    pub fn address(&self) -> u64 {
        address(self.config.kind.resource(), &self.namespace, &self.config.name)
    }
}

impl Rollout {
    /// Whether it has replaced pods with ones of another template.
    pub fn counts(&self) -> bool {
        let is_same = |difference: &Difference| difference.templates.0 == difference.templates.1;
        !self.awaits_pods && !self.difference.as_ref().is_some_and(is_same)
    }

    pub fn seen_at(&self) -> Option<Steady> {
        (self.time_source != TimeSource::Unseen).then_some(self.at)
    }

    pub fn fields(&self) -> &[ChangedField] {
        self.difference.as_ref().map_or(&[], |difference| &difference.fields)
    }
}

impl Changes {
    /// Call it with each edit that a finding could show.
    pub fn edit(&mut self) -> &mut Self {
        self.version = self.version.wrapping_add(1);
        self
    }

    pub fn count(&self) -> usize {
        self.rollouts.len() + self.reversals.len()
    }

    /// How many rollouts and how many reversals a window holds.
    pub fn count_within(&self, window: Duration, now: Steady) -> [usize; 2] {
        let is_old = |at| now.since(at) >= window;
        [
            self.rollouts.len() - self.rollouts.partition_point(|rollout| is_old(rollout.at)),
            self.reversals.len() - self.reversals.partition_point(|scaling| is_old(scaling.at)),
        ]
    }

    pub fn rollout_burst(&self, context: &Context) -> Option<Burst> {
        let rollouts = self.rollouts.iter().filter(|rollout| rollout.counts());
        if rollouts.clone().all(|rollout| rollout.seen_at().is_some()) {
            return burst_of(rollouts.map(|rollout| rollout.at), context);
        }
        // Without their times, nothing shows that the storm has gone quiet.
        let series = Series::from_iter(rollouts.map(|rollout| rollout.at));
        let rates = context.config.thresholds.rollout_storm.iter();
        let latest = rates.filter_map(|rate| series.bursts(*rate).last()).max_by_key(|it| it.ends);
        latest.filter(|burst| burst.ends > context.now.steady)
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.rollouts.iter().filter_map(|rollout| rollout.link.as_ref())
    }

    /// Each once for as long as it repeats.
    pub fn triggers(&self) -> impl Iterator<Item = &Trigger> {
        let mut previous = None;
        self.links().map(|link| &link.trigger).filter(move |it| previous.replace(*it) != Some(it))
    }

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

    pub fn take_last_writers(&mut self, now: Steady) -> Vec<Name> {
        let recent = self.last_writers.take().filter(|(at, _)| now.since(*at) <= ANSWERS_WITHIN);
        recent.map(|(_, managers)| managers).unwrap_or_default()
    }

    /// Returns whether it reverses another writer's scaling.
    pub fn scale(&mut self, scaling: Scaling) -> bool {
        let Some(last) = self.last_scaling.replace(scaling.clone()) else { return false };
        let is_opposed = (last.to > last.from) != (scaling.to > scaling.from);
        let writers = last.writer.as_ref().zip(scaling.writer.as_ref());
        let is_reversal = is_opposed && writers.is_some_and(|(one, other)| are_two(one, other));
        if is_reversal {
            self.reversals.push_back(scaling);
            if self.reversals.len() > MAX_CHANGES as usize {
                self.reversals.pop_front();
            }
        }
        is_reversal
    }

    /// Returns whether anything is left.
    pub fn keep_within(&mut self, window: Duration, now: Steady) -> bool {
        let is_recent = |at| now.since(at) < window;
        while self.rollouts.pop_front_if(|rollout| !is_recent(rollout.at)).is_some() {}
        while self.reversals.pop_front_if(|scaling| !is_recent(scaling.at)).is_some() {}
        self.last_scaling.take_if(|scaling| !is_recent(scaling.at));
        self.last_writers.take_if(|(at, _)| now.since(*at) > ANSWERS_WITHIN);
        !self.rollouts.is_empty() || self.last_scaling.is_some() || self.last_writers.is_some()
    }

    /// A removed field's path is known only if another change named it.
    pub fn path_of<'a>(&'a self, changed: &'a ChangedField) -> Option<&'a str> {
        let all = self.rollouts.iter().flat_map(Rollout::fields);
        let mut same_key =
            [changed].into_iter().chain(all).filter(|other| other.key == changed.key);
        same_key.find_map(|changed| Some(changed.field.as_ref()?.path.as_str()))
    }
}

/// An unnamed writer through `/scale` may well be the named one that also uses it.
fn are_two(one: &Writer, other: &Writer) -> bool {
    if one.manager.is_empty() || other.manager.is_empty() {
        return one.through_scale != other.through_scale;
    }
    one != other
}

/// The rate of `thresholds.rolloutStorm` that changes at these times reach, if any.
pub fn burst_of(times: impl IntoIterator<Item = Steady>, context: &Context) -> Option<Burst> {
    let rates = &context.config.thresholds.rollout_storm;
    Series::from_iter(times).current_burst(rates, context.now.steady)
}
