//! How long each object has been as it is, where only a watch shows that, and the Warnings that
//! are the only sign of a fault.

use hashbrown::HashMap;

use crate::activity::limits::FailureEvents;
use crate::activity::{Change, EventType, Input, Repeats};
use crate::context::Context;
use crate::evidence::vocabulary::{gist, reports_failure};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::may_have_crd;
use crate::model::catalog::{Resolution, split_api_version};
use crate::model::event::{Event, Regarding};
use crate::model::object::Object;
use crate::model::status::{Health, Report, Status};
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::{Name, parts_hash, stable_hash};
use crate::waits::{FAILED_CREATE, briefly_ready};

/// By object and reason.
pub type Warnings = Repeats<(Regarding, Name), Event, FailureEvents>;

#[derive(Default)]
pub struct State {
    /// The custom resources that fail or lag.
    pub resources: HashMap<Uid, Trouble>,
    /// The workloads without a ready pod.
    pub outages: HashMap<Uid, Outage>,
    pub warnings: Warnings,
}

#[derive(Clone, Copy)]
pub struct Trouble {
    pub since: Wall,
    /// A hash of its condition's type and reason, or of its field's path and value.
    pub names: u64,
    /// The gist of its first message for its present reason, so that it stays in one finding.
    pub gist: u64,
    /// Many controllers say that they are in progress during each new attempt.
    pub retrying_since: Option<Wall>,
}

#[derive(Clone, Copy)]
pub struct Outage {
    pub since: Wall,
    pub ready_since: Option<Wall>,
    pub is_reported: bool,
}

impl State {
    /// Returns whether it may make a suspect that no mark shows.
    pub fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> bool {
        match input {
            Input::Object(change) => {
                self.follow_workload(change, context);
                self.follow_resource(change, context.now.wall);
                // Its status may be the first of its kind, beside objects that have none.
                change.old.is_none() && change.new.status().is_some()
            }
            Input::Event { event, rise, .. } if is_sign_of_fault(event, context) => {
                let key = (event.regarding.clone(), event.reason.clone());
                self.warnings.note_event(key, event, *rise, (*event).clone(), counters);
                true
            }
            _ => false,
        }
    }

    fn follow_resource(&mut self, change: &Change, now: Wall) {
        let (Some(old), Some(new)) = (change.old.and_then(Object::status), change.new.status())
        else {
            return;
        };
        let (known, object) = (self.resources.remove(&change.new.uid), change.new);
        let observed = |status: &Status| match status.report() {
            Some(Report::Lag { observed, .. }) => Some(*observed),
            _ => None,
        };
        let next = match (known.filter(|_| observed(old) == observed(new)), new.health) {
            _ if change.event_type == EventType::Deleted => None,
            (Some(known), Health::Progressing) if old.generation == new.generation => {
                Some(Trouble { retrying_since: known.retrying_since.or(Some(now)), ..known })
            }
            (_, health) if !Trouble::is_kept_for(health) => None,
            (Some(known), health) => {
                let fresh = Trouble::new(object, new, known.since);
                let [before, after] = [old, new].map(Status::report);
                // Only its figures have changed, and it reports no error.
                let has_advanced = health == Health::Unready
                    && fresh.gist == known.gist
                    && before.and_then(Report::message) != after.and_then(Report::message);
                let gist = if fresh.names == known.names { known.gist } else { fresh.gist };
                Some(Trouble { since: if has_advanced { now } else { known.since }, gist, ..fresh })
            }
            (None, _) if change.event_type == EventType::Watched && old.health != new.health => {
                Some(Trouble::new(object, new, new.report().and_then(Report::since).unwrap_or(now)))
            }
            (None, _) => None,
        };
        self.resources.extend(next.map(|trouble| (object.uid, trouble)));
    }

    fn follow_workload(&mut self, change: &Change, context: &Context) {
        let Some((old, new)) = change.old.and_then(Object::workload).zip(change.new.workload())
        else {
            return;
        };
        let (uid, now) = (change.new.uid, context.now.wall);
        if change.event_type == EventType::Deleted || new.desired == 0 {
            self.outages.remove(&uid);
        } else if new.ready > 0 {
            self.outages.entry(uid).and_modify(|outage| _ = outage.ready_since.get_or_insert(now));
        } else if old.ready > 0 || old.desired == 0 {
            let is_brief = |since: Wall| context.now.age_of(since) < briefly_ready(context);
            let goes_on =
                self.outages.remove(&uid).filter(|it| it.ready_since.is_some_and(is_brief));
            let outage = goes_on.unwrap_or(Outage::since(now));
            self.outages.insert(uid, Outage { ready_since: None, ..outage });
        }
    }
}

impl Outage {
    pub fn since(since: Wall) -> Self {
        Self { since, ready_since: None, is_reported: false }
    }
}

impl Trouble {
    pub fn new(object: &Object, status: &Status, since: Wall) -> Self {
        let message = status.report().and_then(Report::message).map_or("", |it| it.to_parse());
        let names = parts_hash(&status.report().map(Report::names).unwrap_or_default());
        Self {
            since,
            names,
            gist: stable_hash(gist(message, &object.name).as_bytes()),
            retrying_since: None,
        }
    }

    pub fn is_kept_for(health: Health) -> bool {
        matches!(
            health,
            Health::Failing | Health::Unready | Health::PartlyFailing | Health::Unobserved
        )
    }
}

/// A Job's refused pod, or the failure of a custom resource that is not in view.
fn is_sign_of_fault(event: &Event, context: &Context) -> bool {
    let Event { regarding, reason, message, warning, .. } = event;
    let is_failure = || {
        (reports_failure(reason) || reports_failure(message.to_parse()))
            && !message.contains("the object has been modified")
    };
    *warning
        && (regarding.kind == "Job" && reason == FAILED_CREATE
            || is_unseen_resource(regarding, context) && is_failure())
}

pub fn is_unseen_resource(about: &Regarding, context: &Context) -> bool {
    let cluster = context.cluster;
    match cluster.catalog.resolve(&about.api_version, &about.kind) {
        Resolution::Served(api) => {
            api.has_custom_status
                && !cluster.coverage.is_listed(&api.resource, &about.namespace)
                && about.uid.is_none_or(|uid| cluster.get(&api.resource, uid).is_none())
        }
        Resolution::Unknown => may_have_crd(split_api_version(&about.api_version).0),
        Resolution::Unserved => false,
    }
}
