//! Children that the collector deleted although their owner lives.
//!
//! That takes milliseconds, so only the child's arrival and deletion show it. The owner's watch
//! may lag, so each such deletion is judged for a few seconds before it is forgotten.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activity::limits::{CollectedChildren, StrayChildren};
use crate::activity::{Change, EventType, Input, Queue, Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::context::Context;
use crate::evidence::references::can_own;
use crate::finding::snapshot::Counters;
use crate::finding::{Confidence, MAX_RELATED, ObjectRef};
use crate::k8s::resources::{ENDPOINT_SLICES, JOBS, PODS, REVISIONS, SERVICES};
use crate::model::Name;
use crate::model::catalog::Resolution;
use crate::model::coverage::{GapReason, SyncState};
use crate::model::event::Event;
use crate::model::lists::OneOrMany;
use crate::model::object::{OwnerRef, Relation, SharedMeta};
use crate::model::ownership::Verdict;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use crate::sweep::Sweep;

const JUDGED_FOR: Duration = Duration::from_secs(5);
/// An aggregated API can mirror another's objects, uid and all, and lose them a moment later.
const MIRROR_LAG: Duration = Duration::from_secs(1);
/// Longer than the collector needs to learn of a new type, and so to delete a stray child.
const STRAY_FOR: Duration = Duration::from_secs(120);
const MAX_DELETED_OWNERS: usize = 512;
const MAX_FROM_EVENTS: usize = 1000;

const INCIDENTS: &str = "broken-owner-reference/incidents";
const DELETIONS: &str = "broken-owner-reference/deletions";
const MISSING_OWNERS: &str = "broken-owner-reference/never-met";
const STRAYS: &str = "broken-owner-reference/strays";

/// Objects, each with the time at which it was noted.
type Recent = Table<Uid, Steady, StrayChildren>;

#[derive(Default)]
pub struct State {
    /// Owners that were missing when a child that names them arrived.
    missing_owners: Recent,
    /// Those children. An owner's earlier children are rightly collected.
    strays: Recent,
    /// The latest deleted owners whose children a built-in controller makes.
    deleted_owners: VecDeque<Uid>,
    /// Those that have yet to be judged.
    deletions: Queue<Deletion, CollectedChildren>,
    /// By the uid in the children's reference.
    pub incidents: Table<Uid, Incident, CollectedChildren>,
}

/// A child's deletion that may have been the collector's mistake.
#[derive(Serialize, Deserialize)]
struct Deletion {
    child: ObjectRef,
    meta: Arc<SharedMeta>,
    created: Option<Wall>,
    at: Wall,
    #[serde(skip)]
    noticed: Option<Steady>,
    /// The child's uid, if only the collector's Event tells of it, so that it may still exist.
    #[serde(rename = "hearsay")]
    from_event: Option<Uid>,
}

/// The children that the collector deleted under one living owner, which may be gone by now.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub children: Vec<ObjectRef>,
    /// The children that are known only from the collector's Events.
    #[serde(rename = "heardOf")]
    from_events: BTreeSet<Uid>,
    pub count: u64,
    /// The first child's.
    pub meta: Arc<SharedMeta>,
    pub owner: ObjectRef,
    /// Inferred if only an Event told of the first child.
    pub confidence: Confidence,
    /// Events come in any order, so this may be later than `first`.
    pub first_child_at: Option<Wall>,
    pub first: Wall,
    pub last: Wall,
}

impl State {
    /// Returns whether there is a new deletion to judge.
    pub fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> bool {
        let deletion = match input {
            Input::Object(change) if change.event_type != EventType::Listed => {
                self.note_strays(change, context, counters);
                self.suspect_deletion(change, context)
            }
            // Where the child is watched, the watch shows its deletion.
            Input::Event { event, rise, .. } => from_event(event)
                .filter(|deletion| *rise == 0 || !is_watched(&deletion.child, context)),
            _ => None,
        };
        deletion.map(|deletion| self.deletions.push(deletion, counters)).is_some()
    }

    fn note_strays(&mut self, change: &Change, context: &Context, counters: &mut Counters) {
        let Change { api, old, new, event_type, .. } = *change;
        if old.is_none() {
            self.missing_owners.remove(&new.uid);
        }
        if event_type == EventType::Deleted {
            if matches!(api.group.as_str(), "apps" | "batch") || api.resource == SERVICES {
                self.deleted_owners.truncate(MAX_DELETED_OWNERS);
                self.deleted_owners.push_front(new.uid);
            }
            return;
        }
        if old.is_some_and(|old| old.meta.owners == new.meta.owners) {
            return;
        }
        for owner in &new.meta.owners {
            // A built-in controller's cache can lag, and make one more child of a deleted owner.
            let is_lag = || {
                owner.controller
                    && is_made_by_built_in_controller(&api.resource)
                    && self.deleted_owners.contains(&owner.uid)
            };
            let verdict = context.cluster.verdict(new.namespace(), owner);
            if matches!(verdict, Verdict::Absent(_)) && !is_lag() {
                let (now, rank) = (context.now.steady, |_: &Uid, at: &Steady| Rank::by(*at));
                self.strays.insert(new.uid, now, counters, rank);
                self.missing_owners.insert(owner.uid, now, counters, rank);
            }
        }
    }

    fn suspect_deletion(&mut self, change: &Change, context: &Context) -> Option<Deletion> {
        let Change { api, new, .. } = *change;
        if !change.starts_deletion() {
            return None;
        }
        let is_stray = is_recent(self.strays.remove(&new.uid).as_ref(), context);
        let is_missed = |owner: &OwnerRef| match context.cluster.verdict(new.namespace(), owner) {
            Verdict::Misdirected(_) => true,
            Verdict::Absent(_) => {
                is_stray && is_recent(self.missing_owners.get(&owner.uid), context)
            }
            _ => false,
        };
        let owners = &new.meta.owners;
        (!owners.is_empty() && owners.iter().all(is_missed)).then(|| Deletion {
            child: Entry { api, object: new }.into(),
            meta: new.meta.clone(),
            created: new.created(),
            at: context.now.wall,
            noticed: None,
            from_event: None,
        })
    }

    /// Adds each deletion that was a mistake to its owner's incident, and forgets what has expired.
    pub fn judge_deletions(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        for recent in [&mut self.missing_owners, &mut self.strays] {
            recent.retain(|_, at| is_recent(Some(at), &context));
        }
        self.incidents.retain(|_, incident| !incident.has_expired(sweep));
        self.deletions.retain(|deletion| {
            let noticed = *deletion.noticed.get_or_insert(context.now.steady);
            match deletion.living_owner(noticed, &self.missing_owners, sweep) {
                Some((uid, owner)) => {
                    let rank = |_: &Uid, incident: &Incident| Rank::by(incident.last);
                    let incident = self.incidents.entry(uid, sweep.counters, rank);
                    incident.or_insert_with(|| Incident::new(deletion, owner)).add(deletion);
                    false
                }
                None => {
                    sweep.follow_all_changes();
                    !sweep.has_passed(noticed.plus(JUDGED_FOR))
                }
            }
        });
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.incidents.save(saver, INCIDENTS);
        self.deletions.save(saver, DELETIONS);
        self.missing_owners.save(saver, MISSING_OWNERS);
        self.strays.save(saver, STRAYS);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.incidents = restorer.take(INCIDENTS);
        self.deletions = restorer.take(DELETIONS);
        self.missing_owners = restorer.take(MISSING_OWNERS);
        self.strays = restorer.take(STRAYS);
    }
}

impl Deletion {
    /// The uid in the child's reference and the owner that it was meant for, if that one lives.
    fn living_owner<'a>(
        &self,
        noticed: Steady,
        missing_owners: &Recent,
        sweep: &mut Sweep<'a, '_>,
    ) -> Option<(Uid, Entry<'a>)> {
        let (namespace, reference) = (&self.meta.namespace, self.meta.owners.first()?);
        if self.from_event.is_some_and(|uid| !is_known_gone(&self.child, uid, &sweep.context)) {
            return None;
        }
        let owner = match sweep.context.cluster.verdict(namespace, reference) {
            Verdict::Misdirected(owner) => {
                let may_be_mirror = owner.api.kind == reference.kind
                    && *owner.object.name == *reference.name
                    && can_own(owner, namespace);
                (!may_be_mirror || sweep.has_passed(noticed.plus(MIRROR_LAG))).then_some(owner)?
            }
            // The reference has the uid of an earlier owner of the same name.
            Verdict::Absent(api) if missing_owners.contains_key(&reference.uid) => {
                let owner = sweep.index.replacement(api, namespace, reference);
                owner.filter(|owner| owner.object.created() <= self.created)?
            }
            _ => return None,
        };
        owner.object.deletion.is_none().then_some((reference.uid, owner))
    }
}

impl Incident {
    fn new(deletion: &Deletion, owner: Entry) -> Self {
        let is_seen = deletion.from_event.is_none();
        Self {
            children: Vec::new(),
            from_events: BTreeSet::new(),
            count: 0,
            meta: deletion.meta.clone(),
            owner: owner.into(),
            confidence: if is_seen { Confidence::Observed } else { Confidence::Inferred },
            first_child_at: Some(deletion.at),
            first: deletion.at,
            last: deletion.at,
        }
    }

    fn add(&mut self, deletion: &Deletion) {
        // Each list brings the collector's Events again, for children that are already counted.
        if let Some(child) = deletion.from_event {
            let is_full = self.from_events.len() >= MAX_FROM_EVENTS;
            let may_be_counted = self.confidence == Confidence::Observed || is_full;
            if self.from_events.contains(&child) || (may_be_counted && deletion.at <= self.last) {
                return;
            }
            self.from_events.extend(Some(child).filter(|_| !is_full));
        }
        self.count += 1;
        self.first = self.first.min(deletion.at);
        self.last = self.last.max(deletion.at);
        if self.children.len() <= MAX_RELATED {
            self.children.push(deletion.child.clone());
        }
    }

    /// In a dump it never does.
    pub fn has_expired(&self, sweep: &mut Sweep) -> bool {
        let hold = sweep.context.config.thresholds.incident_hold;
        !sweep.context.is_offline() && sweep.is_older(self.last, hold)
    }
}

fn is_recent(noted: Option<&Steady>, context: &Context) -> bool {
    noted.is_some_and(|at| context.now.steady.since(*at) < STRAY_FOR)
}

fn is_made_by_built_in_controller(resource: &str) -> bool {
    [PODS, JOBS, ENDPOINT_SLICES].contains(&resource) || REVISIONS.contains(&resource)
}

fn is_known_gone(child: &ObjectRef, uid: Uid, context: &Context) -> bool {
    let cluster = context.cluster;
    let Resolution::Served(api) = cluster.catalog.resolve(&child.api_version, &child.kind) else {
        return !is_watched(child, context);
    };
    // Of a type that is not watched, such as Secrets, the collector's Event is all there is.
    (cluster.coverage.is_listed(&api.resource, &child.namespace) || !is_watched(child, context))
        && cluster.get(&api.resource, uid).is_none()
}

/// False for a type that is left out on purpose, forbidden, or not in the dump.
pub fn is_watched(child: &ObjectRef, context: &Context) -> bool {
    let cluster = context.cluster;
    let Resolution::Served(api) = cluster.catalog.resolve(&child.api_version, &child.kind) else {
        return !context.is_offline();
    };
    let mut watches = cluster.coverage.iter().filter(|(resource, ..)| **resource == api.resource);
    watches.any(|(.., state)| !matches!(state.sync, SyncState::Blind(GapReason::Forbidden, _)))
}

/// The message reads `ownerRef [v1/ConfigMap, namespace: b, name: owner, uid: …] does not exist…`.
fn from_event(event: &Event) -> Option<Deletion> {
    let message = (event.reason == "OwnerRefInvalidNamespace").then(|| event.message.to_parse())?;
    let (kind, rest) = message.split_once('[')?.1.split_once(", namespace: ")?;
    let (name, rest) = rest.split_once(", name: ")?.1.rsplit_once(", uid: ")?;
    let (api_version, kind) = kind.rsplit_once('/')?;
    let (uid, irregular_uid) = Uid::parse(rest.split_once(']')?.0);
    let (api_version, kind): (Name, Name) = (api_version.into(), kind.into());
    let relation = Relation { api_version, kind, irregular_uid, ..Relation::default() };
    let owner = OwnerRef { name: name.into(), uid, relation: relation.into() };
    let child = &event.regarding;
    let child_uid = child.uid?;
    Some(Deletion {
        child: ObjectRef {
            uid: child_uid.text(None),
            ..ObjectRef::new(&child.api_version, &child.kind, &child.namespace, &child.name)
        },
        meta: Arc::new(SharedMeta {
            namespace: child.namespace.clone(),
            owners: OneOrMany::One(owner),
            ..SharedMeta::default()
        }),
        created: None,
        at: event.last?,
        noticed: None,
        from_event: Some(child_uid),
    })
}
