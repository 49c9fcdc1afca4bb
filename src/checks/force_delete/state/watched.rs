//! The force deletes that the watch has shown, while their actor may still be learnt.

use std::collections::BTreeSet;
use std::time::Duration;

use super::forced::Forced;
use crate::activity::limits::JustBoundPods;
use crate::activity::{Change, EventType, Queue};
use crate::checkpoint::{Restorer, Saver};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::model::object::Object;
use crate::model::pod::Phase;
use crate::model::time::Steady;
use crate::model::uid::Uid;

const FRESH: &str = "force-delete/fresh";
const OPEN: &str = "force-delete/open";
const TERMINATING: &str = "force-delete/kept";

/// The server picks grace 0 for an unscheduled pod, and keeps it if the pod is bound meanwhile.
const RACES_BINDING_WITHIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Watched {
    /// Not yet compared with their node, which may be listed after them.
    pub fresh: Vec<Forced>,
    /// Oldest first.
    pub open: Vec<Forced>,
    /// Forced pods that a finalizer keeps, and that each list would show again.
    pub terminating: BTreeSet<Uid>,
    just_bound: Queue<(Uid, Steady), JustBoundPods>,
    /// `fresh` or `open` has changed since the last checkpoint.
    pub has_changed: bool,
}

impl Watched {
    /// Returns whether the change shows a new force delete.
    pub fn note(&mut self, change: &Change, context: &Context, counters: &mut Counters) -> bool {
        self.note_binding(change, context.now.steady, counters);
        let Some(forced) = Forced::watched(change, context) else { return false };
        let is_known =
            !change.new.meta.finalizers.is_empty() && !self.terminating.insert(forced.uid);
        if (is_known && change.event_type == EventType::Listed) || self.raced_binding(change.new) {
            return false;
        }
        self.fresh.push(forced);
        self.has_changed = true;
        true
    }

    fn note_binding(&mut self, change: &Change, now: Steady, counters: &mut Counters) {
        self.just_bound.expire(|(_, at)| now.since(*at) > RACES_BINDING_WITHIN);
        let was_unbound = change.old.and_then(Object::pod).is_some_and(|pod| pod.node.is_none());
        if was_unbound && change.new.pod().is_some_and(|pod| pod.node.is_some()) {
            self.just_bound.push((change.new.uid, now), counters);
        }
    }

    /// Any scale-down can do this to a new pod, for which its kubelet has started nothing.
    fn raced_binding(&self, object: &Object) -> bool {
        object.pod().is_some_and(|pod| pod.phase == Phase::Pending && pod.common.waiting.is_none())
            && self.just_bound.iter().any(|(uid, _)| *uid == object.uid)
    }

    pub fn save(&mut self, saver: &mut Saver) {
        if saver.wants(&mut self.has_changed) {
            saver.put(FRESH, &self.fresh);
            saver.put(OPEN, &self.open);
            saver.put(TERMINATING, &self.terminating);
        }
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        Self {
            fresh: restorer.take(FRESH),
            open: restorer.take(OPEN),
            terminating: restorer.take(TERMINATING),
            ..Self::default()
        }
    }
}
