//! Tells a runaway from the large batches that a healthy cluster has, and finds who makes it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use chrono::{SubsecRound, TimeDelta};
use hashbrown::HashMap;

use super::detect::{FailedPods, Pile, owner_of};
use super::leaks::Leak;
use super::state::{Creates, Creators};
use crate::evidence::Investigation;
use crate::evidence::actor::{Clue, Culprits};
use crate::finding::text::{Text, text};
use crate::finding::{Certainty, EvidenceSource, ObjectRef, Severity};
use crate::k8s::resources::{
    CSRS, MUTATING_WEBHOOKS, NODES, PODS, PVCS, PVS, REPLICATORS, VOLUME_ATTACHMENTS, may_have_crd,
};
use crate::model::catalog::{ApiType, split_api_version};
use crate::model::cluster::Cluster;
use crate::model::facts::StatusError;
use crate::model::object::{Detail, Object};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::{Name, value_hash};
use crate::sweep::{Sweep, Symptom};
use crate::waits::webhooks::{Call, Operation, Webhook, matching};

/// How far apart the kinds of one restore may arrive.
const SAME_BATCH: TimeDelta = TimeDelta::minutes(5);
/// A node that joins asks for a client and a serving certificate, and may ask again.
const CSRS_PER_NODE: usize = 4;
/// How many piles of a finding are cited.
const MAX_CITED: usize = 4;
/// A leak of so many times `leakedObjects` is a warning.
const WARNS_AT_TIMES: usize = 5;
pub const EVICTED: &str = "Evicted";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// The Deployment's controller does not recognise the ReplicaSets that it makes.
    Collisions(u16),
    Children,
    Unowned,
}

/// The piles of one finding.
pub struct Runaway<'a> {
    /// The oldest object of the first pile.
    pub first: Entry<'a>,
    /// Zero if the objects have none.
    pub owners: usize,
    /// The objects of the piles' latest windows.
    pub pace: Pace,
    pub has_stopped: bool,
    pub creators: Culprits,
    pub collisions: Option<Collisions<'a>>,
    /// Each owner has an Event for each child. A Deployment's status is written for each too.
    pub symptoms: Vec<Symptom>,
}

pub struct SlowLeak<'a, 'l> {
    pub leak: &'l Leak,
    pub oldest: Entry<'a>,
    pub creators: Culprits,
    pub severity: Severity,
    pub are_pods_listed: bool,
}

/// How many objects were created, from when to when.
#[derive(Clone, Copy)]
pub struct Pace {
    pub objects: usize,
    pub from: Wall,
    pub to: Wall,
}

pub struct Collisions<'a> {
    pub deployment: Entry<'a>,
    pub count: u16,
    /// The mutating webhooks that new ReplicaSets pass through.
    pub webhooks: Vec<Webhook<'a>>,
    pub are_webhooks_listed: bool,
}

pub struct Failures<'a> {
    pub oldest: Entry<'a>,
    pub reason: &'a Name,
    pub pace: Option<Pace>,
    pub nodes: usize,
    /// The node that has most of them, and how many.
    pub main_node: Option<(&'a Name, usize)>,
    pub eviction: Eviction,
    pub symptoms: Vec<Symptom>,
}

/// Why the kubelet evicted a pod, by its own words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Eviction {
    OwnStorageLimit,
    NodePressure,
    Unknown,
}

impl Runaway<'_> {
    pub fn webhook_configurations(&self) -> BTreeSet<ObjectRef> {
        let webhooks = self.collisions.iter().flat_map(|collisions| &collisions.webhooks);
        webhooks.map(|webhook| webhook.entry.into()).collect()
    }
}

/// `3 Widget objects`, since a kind's plural cannot be told from its name.
pub fn objects(number: u64, api: &ApiType) -> Text {
    text!({number} " " {api.kind} {if number == 1 { " object" } else { " objects" }})
}

/// What pods with this `status.reason` failed with.
pub fn failure(reason: &Name) -> Text {
    if reason.is_empty() { text!("a failed container") } else { text!("reason " {reason}) }
}

/// `None` if there is no pile.
pub fn piles<'a>(
    patterns: &[(&Pile<'a>, Pattern)],
    has_stopped: bool,
    creators: &Creators,
    investigation: &mut Investigation<'a, '_>,
) -> Option<Runaway<'a>> {
    let (&(pile, pattern), cluster) = (patterns.first()?, investigation.context.cluster);
    let piles = Vec::from_iter(patterns.iter().map(|(pile, _)| *pile));
    for pile in piles.iter().take(MAX_CITED) {
        let owner =
            pile.owner().map_or(text!("no owner"), |owner| text!("the owner " {owner.name}));
        let text = text!(
            "is the oldest of " {pile.all.len()} " with " {owner} ", of which " {pile.gained().len()}
            " were created from " {pile.window.from} " to " {pile.window.to}
        );
        investigation.cite(EvidenceSource::Field, pile.first, text, pile.first.object.created());
    }
    let managers =
        BTreeSet::from_iter(piles.iter().filter_map(|it| manager(it.first, investigation)));
    let managers = Vec::from_iter(managers);
    let creators =
        name_creators(pile.first, creators.of(&piles, &managers), managers, investigation);
    let collisions = match (pattern, pile.owner_in(cluster)) {
        (Pattern::Collisions(count), Some(deployment)) => {
            Some(collisions(deployment, count, pile.first, investigation))
        }
        _ => None,
    };
    let symptoms = patterns.iter().filter(|_| !has_stopped).filter_map(|(pile, pattern)| {
        let is_rewritten = matches!(pattern, Pattern::Collisions(_));
        Some(if is_rewritten { Symptom::Churn } else { Symptom::AllEvents }(pile.owner()?.uid))
    });
    Some(Runaway {
        first: pile.first,
        owners: piles.iter().filter_map(|pile| pile.owner()).count(),
        pace: Pace {
            objects: piles.iter().map(|pile| pile.gained().len()).sum(),
            from: piles.iter().map(|pile| pile.window.from).min()?,
            to: piles.iter().map(|pile| pile.window.to).max()?,
        },
        has_stopped,
        creators,
        collisions,
        symptoms: symptoms.collect(),
    })
}

pub fn leak<'a, 'l>(
    leak: &'l Leak,
    [oldest, newest]: [Entry<'a>; 2],
    creators: &Creators,
    investigation: &mut Investigation,
) -> SlowLeak<'a, 'l> {
    let context = investigation.context;
    for (entry, which) in [(oldest, "is the oldest"), (newest, "is the newest")] {
        investigation.cite(EvidenceSource::Field, entry, which, entry.object.created());
    }
    let manager = manager(oldest, investigation);
    let creates = creators.of_object(newest, manager.as_ref());
    let is_large =
        leak.leaked >= WARNS_AT_TIMES * context.config.thresholds.growth.leaked_objects as usize;
    SlowLeak {
        leak,
        oldest,
        creators: name_creators(oldest, creates, Vec::from_iter(manager), investigation),
        severity: if is_large { Severity::Warning } else { Severity::Info },
        are_pods_listed: context.cluster.has_any(PODS),
    }
}

fn name_creators(
    example: Entry,
    creates: Option<&Creates>,
    managers: Vec<Name>,
    investigation: &mut Investigation,
) -> Culprits {
    let account = creates.map(|creates| {
        let trace = investigation.trace(&creates.caller);
        let at = Some(creates.last.trunc_subsecs(0));
        investigation.cite(
            EvidenceSource::Audit,
            example,
            text!({trace} " creates such objects"),
            at,
        );
        Clue::Audit(trace)
    });
    let owner =
        owner_of(example.object).filter(|it| may_have_crd(split_api_version(&it.api_version).0));
    let owner = owner
        .map(|it| Clue::Owner(it.clone(), example.object.namespace().clone(), Certainty::Probable));
    let clues = managers.into_iter().map(Clue::Manager).chain(account).chain(owner);
    Culprits::from_clues(clues).with_workloads(investigation)
}

/// The field manager that made it.
fn manager(entry: Entry, investigation: &mut Investigation) -> Option<Name> {
    let object = entry.object;
    let is_creator = |manager: &Name| value_hash(manager) == object.creator;
    match (owner_of(object), &object.detail) {
        (Some(owner), _) => owner.writer.clone(),
        _ if object.creator == 0 => None,
        (_, Detail::Config(write)) if write.manager.as_ref().is_some_and(is_creator) => {
            write.manager.clone()
        }
        _ => {
            let writes = investigation.object(entry)?.writes;
            writes.into_iter().map(|write| write.manager).find(is_creator)
        }
    }
}

fn collisions<'a>(
    deployment: Entry<'a>,
    count: u16,
    replica_set: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Collisions<'a> {
    investigation.cite(
        EvidenceSource::Field,
        deployment,
        text!("status.collisionCount is " {count}),
        None,
    );
    let matches = matching(Call::on(Operation::Create, replica_set), investigation);
    let mut webhooks = Vec::from_iter(matches.into_iter().map(|(webhook, _)| webhook));
    webhooks.retain(|webhook| webhook.entry.api.resource == MUTATING_WEBHOOKS);
    for webhook in &webhooks {
        let text = text!({webhook.short()} " may change new ReplicaSets");
        investigation.cite(EvidenceSource::Webhook, webhook.entry, text, None);
    }
    let are_webhooks_listed =
        investigation.context.cluster.coverage.is_listed(MUTATING_WEBHOOKS, "");
    Collisions { deployment, count, webhooks, are_webhooks_listed }
}

pub fn failed_pods<'a>(
    FailedPods { pods, reason, .. }: &FailedPods<'a>,
    oldest: Entry<'a>,
    investigation: &mut Investigation,
) -> Failures<'a> {
    let events = investigation.events(oldest).unwrap_or_default();
    let warning = events.iter().find(|event| event.warning);
    warning.inspect(|warning| investigation.cite_event(warning));
    // An Event lasts an hour, and the pod's status has the same message.
    let status = (*reason == EVICTED).then(|| investigation.object(oldest)?.error).flatten();
    if let Some(StatusError { message, .. }) = status.as_ref().filter(|_| warning.is_none()) {
        investigation.cite_field(
            oldest,
            text!("status.message is set" {text!(": " {message}).beside(message)}),
        );
    }
    let message = status.as_ref().map(|it| &it.message).or(warning.map(|it| &it.message));
    let eviction = match message.map_or("", |it| it.to_parse()) {
        said if said.contains("The node ") => Eviction::NodePressure,
        said if said.contains("exceed") && said.contains("limit") => Eviction::OwnStorageLimit,
        _ => Eviction::Unknown,
    };
    let above = investigation.context.cluster.controllers(oldest.object);
    let text = text!("is Failed with " {failure(reason)} ", the oldest of " {pods.len()});
    investigation.cite(EvidenceSource::Field, oldest, text, None);
    let mut nodes: BTreeMap<&Name, usize> = BTreeMap::new();
    for node in pods.iter().filter_map(|pod| pod.object.pod()?.node.as_ref()) {
        *nodes.entry(node).or_default() += 1;
    }
    let times = oldest.object.created().zip(pods.last().and_then(|newest| newest.object.created()));
    Failures {
        oldest,
        reason,
        pace: times.map(|(from, to)| Pace { objects: pods.len(), from, to }),
        nodes: nodes.len(),
        eviction,
        symptoms: above.map(|owner| Symptom::AllEvents(owner.object.uid)).collect(),
        main_node: nodes.into_iter().find(|(_, on_node)| on_node * 2 > pods.len()),
    }
}

/// The other objects that may explain piles. Each part is looked up on first use, for all of them in one pass.
pub struct Neighbours<'a, 'p> {
    piles: &'p [Pile<'a>],
    cluster: &'a Cluster,
    /// What else their creators made in the same namespaces.
    by_creator: OnceCell<HashMap<(&'a str, u32), Vec<Entry<'a>>>>,
    pods: OnceCell<PodCounts<'a>>,
}

struct PodCounts<'a> {
    /// Only for the owners of piles.
    by_owner: HashMap<Uid, usize>,
    /// The PVCs that pods mount, by namespace. The empty one has the total.
    claims: HashMap<&'a str, usize>,
}

/// `None` for a pile that something harmless, or another finding, explains.
pub fn pattern(pile: &Pile, neighbours: &Neighbours, sweep: &Sweep) -> Option<Pattern> {
    let (cluster, gained) = (sweep.context.cluster, pile.gained().len());
    let Some(reference) = pile.owner() else {
        let is_restore = pile.window.is_batch
            && (has_assorted_names(pile) || neighbours.came_with_other_kinds(pile));
        return (!is_restore && !follows_pods_or_nodes(pile, neighbours))
            .then_some(Pattern::Unowned);
    };
    let owner = pile.owner_in(cluster).map(|owner| owner.object);
    let came_with_owner =
        pile.window.is_batch && owner.is_some_and(|owner| is_of_batch(owner, pile));
    if REPLICATORS.contains(&pile.api().resource.as_str()) {
        let workload = owner.and_then(Object::workload);
        if let Some(workload) = workload.filter(|workload| workload.has_collided(gained)) {
            return Some(Pattern::Collisions(workload.collisions));
        }
        let is_rolled = sweep.is_explained(&Symptom::Churn(reference.uid))
            || workload.is_some_and(|workload| workload.generation >= gained as i64);
        let is_numbered =
            |entry: &Entry| entry.object.revision().is_some_and(|revision| revision.number > 0);
        let is_restore = came_with_owner && pile.gained().iter().all(is_numbered);
        // Whether rollouts made an old pile is no longer known.
        let is_old = pile.stops(&sweep.context) <= sweep.context.now.steady;
        return (!is_rolled && !is_restore && !is_old).then_some(Pattern::Children);
    }
    let is_restore = came_with_owner
        && owner.is_some_and(|owner| owner.creator == pile.first.object.creator)
        && neighbours.came_with_other_kinds(pile);
    // A workflow keeps a result or a volume for each of its pods.
    let pods = neighbours.pods().by_owner.get(&reference.uid).copied().unwrap_or_default();
    (!is_restore && pods * 2 < gained).then_some(Pattern::Children)
}

fn is_of_batch(object: &Object, pile: &Pile) -> bool {
    let is_near =
        |at: Wall| pile.window.from - at <= SAME_BATCH && at - pile.window.to <= SAME_BATCH;
    object.created().is_some_and(is_near)
}

/// A loop makes its names from one pattern. What a chart or a restore brings was named by many.
fn has_assorted_names(pile: &Pile) -> bool {
    let mut prefixes: HashMap<&str, usize> = HashMap::new();
    for entry in pile.gained() {
        let mut parts = entry.object.name.split(|letter: char| !letter.is_alphabetic());
        *prefixes.entry(parts.next().unwrap_or_default()).or_default() += 1;
    }
    prefixes.values().all(|times| times * 4 < pile.gained().len())
}

/// Whether they are Kubernetes' own objects that grow with the cluster.
fn follows_pods_or_nodes(pile: &Pile, neighbours: &Neighbours) -> bool {
    let (cluster, gained) = (neighbours.cluster, pile.gained().len());
    match pile.api().resource.as_str() {
        CSRS => {
            let joined = cluster.entries(NODES).filter(|node| is_of_batch(node.object, pile));
            joined.count() * CSRS_PER_NODE >= gained
        }
        PVCS | PVS | VOLUME_ATTACHMENTS => {
            let claims = neighbours.pods().claims.get(pile.namespace().as_str());
            claims.is_some_and(|claims| claims * 2 >= gained)
        }
        _ => false,
    }
}

impl<'a, 'p> Neighbours<'a, 'p> {
    pub fn of(piles: &'p [Pile<'a>], cluster: &'a Cluster) -> Self {
        Self { piles, cluster, by_creator: OnceCell::new(), pods: OnceCell::new() }
    }

    fn pods(&self) -> &PodCounts<'a> {
        self.pods.get_or_init(|| {
            let owners = self.piles.iter().filter_map(|pile| Some((pile.owner()?.uid, 0)));
            let mut counts = PodCounts { by_owner: owners.collect(), claims: HashMap::new() };
            for Entry { object, .. } in self.cluster.entries(PODS) {
                for owner in &object.meta.owners {
                    counts.by_owner.entry(owner.uid).and_modify(|pods| *pods += 1);
                }
                let claims = object.pod().map_or(0, |pod| pod.common.claims.len());
                if claims > 0 {
                    *counts.claims.entry(object.namespace()).or_default() += claims;
                }
            }
            counts.claims.insert("", counts.claims.values().sum());
            counts
        })
    }

    /// Its creator made several objects of two more kinds at the same time, as a restore does.
    fn came_with_other_kinds(&self, pile: &Pile) -> bool {
        let key = |object: &'a Object| (object.namespace().as_str(), object.creator);
        let by_creator = self.by_creator.get_or_init(|| {
            let mut all: HashMap<_, Vec<Entry>> =
                self.piles.iter().map(|pile| (key(pile.first.object), Vec::new())).collect();
            let tables = self.cluster.tables().filter(|table| table.api.resource != PODS);
            for entry in tables.flat_map(|table| table.entries()) {
                all.entry(key(entry.object)).and_modify(|entries| entries.push(entry));
            }
            all
        });
        let is_same = |(namespace, creator): &(&str, u32)| {
            *namespace == pile.namespace().as_str() && *creator == pile.first.object.creator
        };
        let same =
            by_creator.iter().filter(|(key, _)| is_same(key)).flat_map(|(_, entries)| entries);
        let mut by_resource: HashMap<&str, usize> = HashMap::new();
        for entry in same.filter(|entry| entry.api != pile.api() && is_of_batch(entry.object, pile))
        {
            *by_resource.entry(&entry.api.resource).or_default() += 1;
        }
        // Each new namespace gets one ServiceAccount and one ConfigMap.
        by_resource.values().filter(|objects| **objects > 1).count() >= 2
    }
}
