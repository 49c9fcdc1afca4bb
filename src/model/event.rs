//! Events. They own nothing and are owned by nothing, so only their counts are kept.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::bounded::make_room_fairly;
use super::message::Message;
use super::time::Wall;
use super::uid::Uid;
use super::{Name, value_hash};

/// Above the busiest clusters' hour of Events, at about 25 bytes each.
pub const MAX_COUNTED: usize = 200_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub uid: Uid,
    /// Where the Event itself is stored.
    pub namespace: Name,
    /// The Event itself, if it names an object that its namespace cannot speak for.
    pub regarding: Regarding,
    pub reason: Name,
    pub source: Name,
    pub warning: bool,
    /// `series.count` or `count`; at least 1.
    pub count: u32,
    /// Counted through `series`, which is written only every half hour.
    pub is_series: bool,
    pub first: Option<Wall>,
    pub last: Option<Wall>,
    /// A readiness or startup probe failed, as they do while a pod starts or stops.
    pub is_readiness_probe: bool,
    /// Plumbline may have written it. See [`super::own::is_own_event`].
    #[serde(skip)]
    pub is_own: bool,
    /// Never saved, whatever `evidence.messages` says. The first list brings it back.
    #[serde(skip)]
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Regarding {
    pub api_version: Name,
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
    pub uid: Option<Uid>,
}

impl Regarding {
    /// Whether an Event that is stored in `namespace` may speak of it. The API server lets an Event
    /// with an `eventTime` name an object of any namespace.
    pub fn is_within_reach_of(&self, namespace: &str) -> bool {
        match (self.kind.as_str(), self.namespace.as_str()) {
            // Only a dump has an Event without a namespace.
            _ if namespace.is_empty() => true,
            (_, "") if ["default", "kube-system"].contains(&namespace) => true,
            ("Namespace", home) => self.name == namespace && ["", namespace].contains(&home),
            (_, home) => home == namespace,
        }
    }

    /// An Event may leave the uid out, and a kubelet gives its node's name as the uid.
    pub fn is(&self, uid: Uid, kind: &str, name: &str) -> bool {
        self.kind == kind
            && self.name == name
            && self.uid.is_none_or(|named| named == uid || named == Uid::of(name))
    }
}

/// How far an Event had counted when it was last seen.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    pub count: u32,
    /// Seconds since 1970 of its last occurrence; 0 if unknown.
    pub last: u32,
    /// The hash of its namespace.
    namespace: u32,
    epoch: u32,
}

#[derive(Debug, Default)]
pub struct EventCounts {
    by_uid: HashMap<u64, Counted>,
    /// Events that made room for newer ones.
    pub dropped: u64,
    /// The last occurrence among those in each namespace, as in [`Counted::last`].
    dropped_until: HashMap<u32, u32>,
}

fn seconds(time: Option<Wall>) -> u32 {
    time.and_then(|time| time.timestamp().try_into().ok()).unwrap_or(0)
}

impl EventCounts {
    /// Returns what was known of the Event before.
    pub fn record(&mut self, event: &Event, epoch: u32) -> Option<Counted> {
        let key = event.uid.short_hash();
        if !self.by_uid.contains_key(&key) {
            let describe = |_: &u64, counted: &Counted| (counted.namespace, false, counted.last);
            for (_, oldest) in make_room_fairly(&mut self.by_uid, MAX_COUNTED, describe) {
                self.dropped += 1;
                let until = self.dropped_until.entry(oldest.namespace).or_default();
                *until = oldest.last.max(*until);
            }
        }
        let namespace = value_hash(&event.namespace);
        let counted = Counted { count: event.count, last: seconds(event.last), namespace, epoch };
        // One that was dropped has been counted before, so only this write is sure to be new.
        let may_be_dropped =
            event.count > 1 && Some(&seconds(event.first)) <= self.dropped_until.get(&namespace);
        let earlier = || Counted { count: event.count - 1, last: 0, ..counted };
        self.by_uid.insert(key, counted).or_else(|| may_be_dropped.then(earlier))
    }

    pub fn forget(&mut self, uid: Uid) {
        self.by_uid.remove(&uid.short_hash());
    }

    /// An empty namespace stands for all.
    pub fn drop_unlisted(&mut self, namespace: &str, epoch: u32) {
        let listed = (!namespace.is_empty()).then(|| value_hash(namespace));
        self.by_uid.retain(|_, counted| {
            counted.epoch == epoch || listed.is_some_and(|listed| listed != counted.namespace)
        });
    }

    pub fn len(&self) -> usize {
        self.by_uid.len()
    }
}
