//! Which repeated Events are storms, which of those have one cause, and which sources flood.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::state::{Floods, Key, Repeats, Sample, Sender, Total, is_progress};
use crate::activity::{Burst, Series, longest_window};
use crate::config::minutes;
use crate::context::Context;
use crate::finding::ObjectRef;
use crate::k8s::resources::{NAMESPACES, PODS, REVISIONS};
use crate::model::Name;
use crate::model::catalog::Resolution;
use crate::model::event::{Event, Regarding};
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};

/// Storms on this many workloads or objects of one namespace are put down to their common source.
/// Anyone can write any source, so it takes as many namespaces to join those of different ones.
const MIN_WIDESPREAD: usize = 5;
/// The kubelet reports these of a container, so each workload has a cause of its own.
const OF_A_CONTAINER: [&str; 5] =
    ["BackOff", "Failed", "Unhealthy", "ProbeError", "TerminatingPodProbeError"];
/// One rollout scales each replica up and down once. It takes this many to be more than a
/// rollout and its rollback.
const ROLLOUTS: u64 = 3;
/// client-go writes a series that goes on only this often.
const SERIES_REFRESH: Duration = minutes(30);
/// The slowest rollout storms have pauses of about half this.
const BETWEEN_ROLLOUTS: Duration = minutes(60);
/// A flood across namespaces needs those besides the busiest to have one part in so many of the
/// limit. Otherwise the busiest is about to have a flood of its own.
const MIN_SHARE_OF_OTHERS: u64 = 10;

/// One reason on one object, which is or was over the limit.
pub struct Storm<'a> {
    /// The latest Event with that reason.
    pub event: &'a Event,
    pub entry: Option<Entry<'a>>,
    pub times: u64,
    pub over: Duration,
    pub began: Wall,
    pub status: Status,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// Its count was seen to rise.
    Rising { ends: Steady },
    /// Its count is high for its time span, and its last occurrence is recent.
    Recent,
    /// Its count is high for its time span, but it stopped then.
    Stopped(Wall),
}

/// What the storms of one finding have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// One reason on one object, or on the pods of one workload.
    Subject(ObjectRef, Name),
    /// One source repeats one reason on many unrelated objects.
    Widespread(Sender),
}

/// The storms that have one cause.
pub struct Storms<'a> {
    pub group: Group,
    /// Never empty. Either all have stopped, or none has.
    pub all: Vec<Storm<'a>>,
}

impl<'a> Storms<'a> {
    pub fn first(&self) -> &Storm<'a> {
        &self.all[0]
    }
}

impl<'a> Storm<'a> {
    pub fn of<'c: 'a>(
        repeats: &'a Repeats,
        context: &Context<'c>,
        index: &Index<'c>,
    ) -> Option<Self> {
        let event = repeats.latest.as_deref()?;
        if let Some(measured) = repeats.measured {
            return Some(Self {
                event,
                entry: find(&event.regarding, context, index),
                times: measured.times,
                over: context.config.thresholds.event_window,
                began: measured.began,
                status: Status::Rising { ends: measured.ends },
            });
        }
        let total = repeats.total?;
        let entry = find(&event.regarding, context, index);
        if is_progress(&event.reason) && !shows_rollouts(total, &event.regarding, entry, context) {
            return None;
        }
        let silence = context.now.age_of(total.last);
        let is_recent = silence < longest_silence(total, event, context);
        let status = if is_recent && !is_about_a_deleted_pod(event, context, index) {
            Status::Recent
        } else if context.config.since.is_some_and(|since| silence <= since) {
            Status::Stopped(total.last)
        } else {
            return None;
        };
        let times = total.count.into();
        Some(Self { event, entry, times, over: total.span(), began: total.first, status })
    }

    /// When it is over, unless more comes.
    pub fn ends(&self) -> Option<Steady> {
        if let Status::Rising { ends } = self.status { Some(ends) } else { None }
    }

    pub fn stopped(&self) -> Option<Wall> {
        if let Status::Stopped(at) = self.status { Some(at) } else { None }
    }

    pub fn has_ended(&self) -> bool {
        self.stopped().is_some()
    }

    pub fn object(&self) -> ObjectRef {
        self.entry.map_or_else(|| ObjectRef::from(&self.event.regarding), ObjectRef::from)
    }

    fn own_group(&self, context: &Context) -> Group {
        let pod = self.entry.filter(|_| self.event.regarding.kind == "Pod");
        let workload = pod.and_then(|pod| context.cluster.workload_of(pod.object));
        let subject = workload.map_or_else(|| self.object(), ObjectRef::from);
        Group::Subject(subject, self.event.reason.clone())
    }

    /// In all namespaces, and in its own. `None` if it must keep a finding of its own, as for an
    /// ignore annotation to act on.
    fn senders(&self, context: &Context) -> Option<[Sender; 2]> {
        let Event { source, reason, regarding, .. } = self.event;
        let mut metas = self.entry.iter().flat_map(|it| context.cluster.metas_above(it.object));
        let stays_apart = source.is_empty()
            || is_progress(reason)
            || source == "kubelet" && OF_A_CONTAINER.contains(&reason.as_str())
            || metas.any(|meta| meta.extras().ignore.is_some());
        let sender =
            |namespace| Sender { source: source.clone(), reason: reason.clone(), namespace };
        (!stays_apart).then(|| [None, Some(regarding.namespace.clone())].map(sender))
    }
}

/// For how long after its last occurrence a storm may still be going on.
fn longest_silence(total: Total, event: &Event, context: &Context) -> Duration {
    let window = context.config.thresholds.event_window;
    if is_progress(&event.reason) {
        return window.max(BETWEEN_ROLLOUTS);
    }
    if event.is_series && total.span() >= window { window.max(SERIES_REFRESH) } else { window }
}

/// A large rollout and an autoscaler count as high, so the workload must rule them out.
fn shows_rollouts(
    total: Total,
    regarding: &Regarding,
    entry: Option<Entry>,
    context: &Context,
) -> bool {
    let thresholds = &context.config.thresholds;
    let count = total.within(longest_window(&thresholds.rollout_storm));
    let is_workload = ["Deployment", "StatefulSet", "DaemonSet"].contains(&regarding.kind.as_str());
    if !context.is_offline() || !is_workload || count <= thresholds.event_rise.into() {
        return false;
    }
    let Some((entry, workload)) = entry.and_then(|it| Some((it, it.object.workload()?))) else {
        return true;
    };
    let per_replica = if regarding.kind == "Deployment" { 2 } else { 1 };
    let exceeds_size = count >= ROLLOUTS * per_replica * workload.desired.max(1) as u64;
    let has_rolled = workload.revision == 0 || u64::from(workload.revision) > ROLLOUTS;
    // With its revisions at hand, rollout-storm has had the better evidence.
    let mut revisions = REVISIONS.iter().flat_map(|resource| context.cluster.entries(resource));
    let has_revisions = revisions
        .any(|it| it.object.controller().is_some_and(|owner| owner.uid == entry.object.uid));
    exceeds_size && has_rolled && !has_revisions
}

/// Groups the storms by their cause. What is in `widespread` stays there until its last storm is
/// over, so that a finding does not fall apart as it ends.
pub fn group<'a>(
    storms: Vec<Storm<'a>>,
    widespread: &mut BTreeSet<Sender>,
    context: &Context,
) -> Vec<Storms<'a>> {
    // How many namespaces each sender reaches, or within one namespace, how many objects.
    let mut reach: BTreeMap<(Sender, bool), BTreeSet<_>> = BTreeMap::new();
    for storm in &storms {
        for sender in storm.senders(context).into_iter().flatten() {
            let subject = sender.namespace.is_some().then(|| storm.own_group(context));
            let reached = reach.entry((sender, storm.has_ended())).or_default();
            reached.insert((&storm.event.regarding.namespace, subject));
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

    let mut groups: BTreeMap<Group, Vec<Storm>> = BTreeMap::new();
    for storm in storms {
        let mut senders = storm.senders(context).into_iter().flatten();
        let sender = senders.find(|sender| joined.contains(&(sender.clone(), storm.has_ended())));
        let group = sender.map_or_else(|| storm.own_group(context), Group::Widespread);
        groups.entry(group).or_default().push(storm);
    }
    for all in groups.values_mut() {
        // If any storm is active, drop the ended ones.
        if !all.iter().all(Storm::has_ended) {
            all.retain(|storm| !storm.has_ended());
        }
        all.sort_unstable_by_key(|storm| &storm.event.regarding);
    }
    groups.into_iter().map(|(group, all)| Storms { group, all }).collect()
}

/// Too many new Events from one source.
pub struct Flood<'a> {
    /// In a flood across namespaces, these two are those of the busiest.
    pub key: &'a Key,
    pub sample: &'a Sample,
    pub burst: Burst,
    /// How many namespaces it takes, if no single one is flooded.
    pub namespaces: Option<usize>,
}

impl Flood<'_> {
    pub fn example(&self) -> ObjectRef {
        ObjectRef::from(&self.sample.example)
    }

    /// Events about many Namespaces do not belong to the first one.
    pub fn is_cluster_wide(&self) -> bool {
        let Regarding { kind, namespace, .. } = &self.sample.example;
        self.namespaces.is_some() || (kind == "Namespace" && namespace.is_empty())
    }

    /// The namespace that holds the Events, or none for all.
    pub fn stored_in(&self) -> &str {
        if self.is_cluster_wide() { "" } else { &self.sample.typical.namespace }
    }
}

/// Anyone can write any source, so each namespace is judged apart. The Events that flood no
/// namespace may still flood the cluster together.
pub fn floods<'a>(floods: &'a Floods, context: &Context) -> Vec<Flood<'a>> {
    let (mut found, now) = (Vec::new(), context.now.steady);
    for namespaces in floods.by_source() {
        let mut others = Vec::new();
        for (key, sample) in namespaces {
            match sample.new_events.current_burst(&[key.rate(context)], now) {
                Some(burst) => found.push(Flood { key, sample, burst, namespaces: None }),
                None => others.push((key, sample)),
            }
        }
        found.extend(across_namespaces(&others, context));
    }
    found
}

fn across_namespaces<'a>(all: &[(&'a Key, &'a Sample)], context: &Context) -> Option<Flood<'a>> {
    let &(key, busiest) = all.iter().max_by_key(|(_, sample)| sample.new_events.count())?;
    let (rate, together) =
        (key.rate(context), Series::merged(all.iter().map(|it| &it.1.new_events)));
    let burst = together.current_burst(&[rate], context.now.steady)?;
    let of_others = together.count() - busiest.new_events.count();
    let flood = Flood { key, sample: busiest, burst, namespaces: Some(all.len()) };
    (of_others * MIN_SHARE_OF_OTHERS + 1 >= rate.changes.into()).then_some(flood)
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
