//! Which series are storms, and which of those have one cause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::series::Series;
use super::standing::is_progress;
use crate::checks::Context;
use crate::finding::ObjectRef;
use crate::k8s::resources::{NAMESPACES, PODS};
use crate::model::Name;
use crate::model::catalog::Resolution;
use crate::model::event::{Event, Regarding};
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};

/// From this many workloads or objects in one namespace on, their storms are put down to their common
/// source. Anyone can write any source, so it takes as many namespaces to join those of different ones.
const MIN_WIDESPREAD: usize = 5;
/// The kubelet reports these of a container, so each workload has a cause of its own.
const OF_A_CONTAINER: [&str; 5] =
    ["BackOff", "Failed", "Unhealthy", "ProbeError", "TerminatingPodProbeError"];

/// A series that is or was over the limit.
pub struct Storm<'a> {
    /// The latest Event of the series.
    pub event: &'a Event,
    pub entry: Option<Entry<'a>>,
    pub times: u64,
    pub over: Duration,
    pub began: Wall,
    pub course: Course,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// Its count was seen to rise. It ends then, unless more comes.
    Measured(Steady),
    /// Its count is high for its time span, and its last occurrence is recent.
    Standing,
    /// The same, but it stopped then.
    Ended(Wall),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// One reason on one object, or on the pods of one workload.
    Repeating { subject: ObjectRef, reason: Name },
    /// One source repeats one reason on many unrelated objects.
    Widespread(Sender),
    /// More progress Events than one rollout of this workload writes.
    Rollouts { subject: ObjectRef, reason: Name },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Vec<Name>", into = "Vec<Name>")]
pub struct Sender {
    pub source: Name,
    pub reason: Name,
    /// `None` for all.
    pub namespace: Option<Name>,
}

/// Those whose storms are reported as one finding.
pub type Widespread = BTreeSet<Sender>;

impl<'a> Storm<'a> {
    pub fn of<'c: 'a>(
        series: &'a Series,
        context: &Context<'c>,
        index: &Index<'c>,
    ) -> Option<Self> {
        let event = series.latest.as_deref()?;
        if let Some(measured) = series.measured {
            return Some(Self {
                event,
                entry: find(&event.regarding, context, index),
                times: measured.times,
                over: context.config.thresholds.event_window,
                began: measured.began,
                course: Course::Measured(measured.ends),
            });
        }
        let standing = series.standing?;
        let entry = find(&event.regarding, context, index);
        if is_progress(&event.reason) && !standing.shows_rollouts(&event.regarding, entry, context)
        {
            return None;
        }
        let silence = context.now.age_of(standing.last);
        let is_recent = silence < standing.longest_silence(event, context);
        let course = if is_recent && !is_about_a_deleted_pod(event, context, index) {
            Course::Standing
        } else if context.config.since.is_some_and(|since| silence <= since) {
            Course::Ended(standing.last)
        } else {
            return None;
        };
        let times = standing.count.into();
        Some(Self { event, entry, times, over: standing.span(), began: standing.first, course })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.course, Course::Ended(_))
    }

    pub fn object(&self) -> ObjectRef {
        let Regarding { api_version, kind, namespace, name, .. } = &self.event.regarding;
        self.entry
            .map_or_else(|| ObjectRef::new(api_version, kind, namespace, name), ObjectRef::from)
    }

    fn own_cause(&self, context: &Context) -> Cause {
        let pod = self.entry.filter(|_| self.event.regarding.kind == "Pod");
        let workload = pod.and_then(|pod| context.cluster.workload_of(pod.object));
        let subject = workload.map_or_else(|| self.object(), ObjectRef::from);
        let reason = self.event.reason.clone();
        if is_progress(&reason) {
            return Cause::Rollouts { subject, reason };
        }
        Cause::Repeating { subject, reason }
    }

    /// In all namespaces, and in its own. `None` if it must keep a finding of its own, as for an
    /// ignore annotation to act on.
    fn senders(&self, context: &Context) -> Option<[Sender; 2]> {
        let Event { source, reason, regarding, .. } = self.event;
        let is_annotated = self.entry.is_some_and(|entry| {
            context
                .cluster
                .metas_above(entry.object)
                .iter()
                .any(|meta| meta.extras().ignore.is_some())
        });
        let stays_apart = is_annotated
            || source.is_empty()
            || is_progress(reason)
            || source == "kubelet" && OF_A_CONTAINER.contains(&reason.as_str());
        let sender =
            |namespace| Sender { source: source.clone(), reason: reason.clone(), namespace };
        (!stays_apart).then(|| [None, Some(regarding.namespace.clone())].map(sender))
    }
}

/// The storms of each cause. What is in `widespread` stays there until its last storm is over, so
/// that a finding does not fall apart as it ends.
pub fn group<'a>(
    storms: Vec<Storm<'a>>,
    widespread: &mut Widespread,
    context: &Context,
) -> BTreeMap<Cause, Vec<Storm<'a>>> {
    // How many namespaces each sender reaches, or within one namespace, how many objects.
    let mut reach: BTreeMap<(Sender, bool), BTreeSet<_>> = BTreeMap::new();
    for storm in &storms {
        for sender in storm.senders(context).into_iter().flatten() {
            let cause = sender.namespace.is_some().then(|| storm.own_cause(context));
            let reached = reach.entry((sender, storm.has_ended())).or_default();
            reached.insert((&storm.event.regarding.namespace, cause));
        }
    }
    reach.retain(|(sender, has_ended), reached| {
        // One namespace alone must not keep open a finding that others would be drawn into.
        let may_stay = !has_ended && (sender.namespace.is_some() || reached.len() > 1);
        reached.len() >= MIN_WIDESPREAD || may_stay && widespread.contains(sender)
    });
    let joined: BTreeSet<(Sender, bool)> = reach.into_keys().collect();
    *widespread =
        joined.iter().filter(|(_, has_ended)| !has_ended).map(|it| it.0.clone()).collect();

    let mut groups: BTreeMap<Cause, Vec<Storm>> = BTreeMap::new();
    for storm in storms {
        let mut senders = storm.senders(context).into_iter().flatten();
        let sender = senders.find(|sender| joined.contains(&(sender.clone(), storm.has_ended())));
        let cause = sender.map_or_else(|| storm.own_cause(context), Cause::Widespread);
        groups.entry(cause).or_default().push(storm);
    }
    for group in groups.values_mut() {
        // A cause that still acts is told by what goes on.
        if !group.iter().all(Storm::has_ended) {
            group.retain(|storm| !storm.has_ended());
        }
        group.sort_unstable_by_key(|storm| &storm.event.regarding);
    }
    groups
}

/// By name, since the Events of a static pod do not have its mirror's uid.
fn is_about_a_deleted_pod(event: &Event, context: &Context, index: &Index) -> bool {
    let Regarding { kind, namespace, name, .. } = &event.regarding;
    context.is_offline()
        && kind == "Pod"
        && context.cluster.coverage.is_listed(PODS, namespace)
        && index.named(PODS, namespace, name).is_none()
}

fn find<'a>(regarding: &Regarding, context: &Context<'a>, index: &Index<'a>) -> Option<Entry<'a>> {
    let cluster = context.cluster;
    let by_name = || match cluster.catalog.resolve(&regarding.api_version, &regarding.kind) {
        Resolution::Served(api) => {
            index.named(&api.resource, &regarding.namespace, &regarding.name)
        }
        _ => None,
    };
    // An Event can give the uid of any object.
    let is_where_it_says = |found: &Entry| match found.api.resource.as_str() {
        NAMESPACES => regarding.kind == "Namespace" && *regarding.name == *found.object.name,
        _ => *found.object.namespace() == regarding.namespace,
    };
    match regarding.uid.filter(|uid| !cluster.shared_uids.contains(uid)) {
        Some(uid) => cluster.find_uid(uid).filter(is_where_it_says),
        None => by_name(),
    }
}
