//! Children that the collector deleted although their owner lives.
//!
//! That takes milliseconds, so only the child's arrival and deletion show it. The owner's watch
//! may lag, so each such deletion is judged for a few seconds before it is forgotten.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::incident::{Deletion, Incident, Mistake};
use crate::checks::references::can_own;
use crate::checks::{Change, CheckEvent, Context, EventType, Suspicion, Sweep};
use crate::finding::snapshot::Counters;
use crate::finding::{Confidence, ObjectRef};
use crate::k8s::resources::{ENDPOINT_SLICES, JOBS, PODS, SERVICES};
use crate::model::Name;
use crate::model::bounded::make_room;
use crate::model::catalog::Resolution;
use crate::model::event::Event;
use crate::model::lists::OneOrMany;
use crate::model::object::{OwnerRef, Relation, SharedMeta};
use crate::model::ownership::Verdict;
use crate::model::time::Steady;
use crate::model::uid::Uid;

const JUDGED_FOR: Duration = Duration::from_secs(5);
/// An aggregated API can mirror another's objects, uid and all, and lose them a moment later.
const MIRROR_LAG: Duration = Duration::from_secs(1);
/// Longer than the collector needs to learn of a new type.
const STRANGER_FOR: Duration = Duration::from_secs(120);
const MAX_TRACKED: usize = 10_000;
const MAX_DEPARTED: usize = 512;

#[derive(Default)]
pub struct Collected {
    /// Owners that were missing when a child that names them arrived.
    pub never_met: HashMap<Uid, Steady>,
    /// Those children. An owner's earlier children are rightly collected.
    pub strays: HashMap<Uid, Steady>,
    /// The latest deleted owners whose children a built-in controller makes.
    departed: VecDeque<Uid>,
    pub deletions: Vec<Deletion>,
    pub incidents: HashMap<Uid, Incident>,
    /// Since the last checkpoint.
    pub has_changed: bool,
}

impl Collected {
    pub fn on_event(
        &mut self,
        check_event: &CheckEvent,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let deletion = match check_event {
            CheckEvent::Object(change) if change.event_type != EventType::Listed => {
                self.follow(change, context, counters)
            }
            CheckEvent::Event { event, rise: 0, .. } => from_event(event),
            _ => None,
        };
        let Some(deletion) = deletion else { return false };
        let dropped = make_room(&mut self.deletions, MAX_TRACKED, |_, deletion| deletion.at);
        counters.drop("collected-children", dropped.len());
        self.deletions.push(deletion);
        self.has_changed = true;
        true
    }

    fn follow(
        &mut self,
        change: &Change,
        context: &Context,
        counters: &mut Counters,
    ) -> Option<Deletion> {
        let Change { api, old, new, event_type, .. } = *change;
        if old.is_none() {
            self.has_changed |= self.never_met.remove(&new.uid).is_some();
        }
        if event_type == EventType::Deleted
            && (matches!(api.group.as_str(), "apps" | "batch") || api.resource == SERVICES)
        {
            self.departed.truncate(MAX_DEPARTED);
            self.departed.push_front(new.uid);
        }
        let owners = &new.meta.owners;
        let verdict = |owner| context.cluster.verdict(new.namespace(), owner);
        if event_type == EventType::Watched && old.is_none_or(|old| old.meta.owners != *owners) {
            // A built-in controller's cache can lag, and make one more child of a deleted owner.
            let is_lag = |it: &OwnerRef| {
                it.controller && self.departed.contains(&it.uid) && is_built_in_child(&api.resource)
            };
            let missing: Vec<_> = owners
                .iter()
                .filter(|it| matches!(verdict(it), Verdict::Absent(_)) && !is_lag(it))
                .collect();
            if !missing.is_empty() {
                for recent in [&mut self.strays, &mut self.never_met] {
                    let dropped = make_room(recent, MAX_TRACKED, |_, since| *since);
                    counters.skip("stray-children", dropped.len());
                }
                self.has_changed = true;
                self.strays.insert(new.uid, context.now.steady);
                self.never_met.extend(missing.iter().map(|it| (it.uid, context.now.steady)));
            }
        }
        let is_suspect = |owner| match verdict(owner) {
            Verdict::Misdirected(_) => true,
            Verdict::Absent(_) => {
                self.never_met.contains_key(&owner.uid) && self.strays.contains_key(&new.uid)
            }
            _ => false,
        };
        let is_suspect =
            change.starts_deletion() && !owners.is_empty() && owners.iter().all(is_suspect);
        if change.starts_deletion() {
            self.has_changed |= self.strays.remove(&new.uid).is_some();
        }
        is_suspect.then(|| Deletion {
            child: crate::model::table::Entry { api, object: new }.into(),
            meta: new.meta.clone(),
            created: new.created(),
            at: context.now.wall,
            noticed: None,
            hearsay: None,
        })
    }

    pub fn sweep(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        for recent in [&mut self.never_met, &mut self.strays] {
            recent.retain(|_, since| context.now.steady.since(*since) < STRANGER_FOR);
        }
        self.has_changed |= !self.deletions.is_empty();
        let hold = context.config.thresholds.incident_hold;
        self.incidents.retain(|_, it| context.is_offline() || !sweep.is_older(it.last, hold));
        for mut deletion in std::mem::take(&mut self.deletions) {
            let noticed = *deletion.noticed.get_or_insert(context.now.steady);
            if !self.judge(&deletion, noticed, sweep) && !sweep.has_passed(noticed.plus(JUDGED_FOR))
            {
                self.deletions.push(deletion);
            }
        }
        self.incidents.retain(|_, incident| {
            let has_expired = !context.is_offline() && sweep.is_older(incident.last, hold);
            // Each list brings the collector's old Events again, so those are no news.
            let is_news = !has_expired || incident.confidence == Confidence::Observed;
            if let Some(suspicion) = incident.suspicion(hold).filter(|_| is_news) {
                sweep.report_written(Suspicion { has_expired, ..suspicion });
            }
            !has_expired
        });
    }

    /// Returns whether the collector is shown to be at fault.
    fn judge(&mut self, deletion: &Deletion, noticed: Steady, sweep: &mut Sweep) -> bool {
        let cluster = sweep.context.cluster;
        let namespace = &deletion.meta.namespace;
        let Some(reference) = deletion.meta.owners.first() else { return false };
        if deletion
            .hearsay
            .is_some_and(|child| !is_known_gone(&deletion.child, child, &sweep.context))
        {
            return false;
        }
        let (owner, mistake) = match cluster.verdict(namespace, reference) {
            Verdict::Misdirected(owner) => {
                let may_be_mirror = owner.api.kind == reference.kind
                    && *owner.object.name == *reference.name
                    && can_own(owner, namespace);
                if may_be_mirror && !sweep.has_passed(noticed.plus(MIRROR_LAG)) {
                    return false;
                }
                (owner, Mistake::Misdirected)
            }
            Verdict::Absent(api) if self.never_met.contains_key(&reference.uid) => {
                let Some(owner) = sweep.index.replacement(api, namespace, reference) else {
                    return false;
                };
                if owner.object.created() > deletion.created {
                    return false;
                }
                (owner, Mistake::StaleUid)
            }
            _ => return false,
        };
        if owner.object.deletion.is_some() {
            return false;
        }
        if !self.incidents.contains_key(&reference.uid) {
            let dropped = make_room(&mut self.incidents, MAX_TRACKED, |_, incident| incident.last);
            sweep.counters.drop("collected-children", dropped.len());
        }
        let new = || Incident::new(deletion, reference, owner, mistake, &cluster.catalog);
        self.incidents.entry(reference.uid).or_insert_with(new).add(deletion);
        true
    }
}

fn is_built_in_child(resource: &str) -> bool {
    [PODS, JOBS, ENDPOINT_SLICES].contains(&resource)
        || crate::k8s::resources::REVISIONS.contains(&resource)
}

fn is_known_gone(child: &ObjectRef, uid: Uid, context: &Context) -> bool {
    let cluster = context.cluster;
    let Resolution::Served(api) = cluster.catalog.resolve(&child.api_version, &child.kind) else {
        return false;
    };
    cluster.coverage.is_listed(&api.resource, &child.namespace)
        && cluster.get(&api.resource, uid).is_none()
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
        hearsay: Some(child_uid),
    })
}
