//! Stops holding the resource that fills the memory, so that the rest stay watched.
//!
//! Its watches go on, and their objects are thrown away as they come. It is a gap meanwhile, so its
//! findings stay as they were. Once many of its objects have been deleted, it is listed again.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::coverage::{GapReason, SyncState, WatchTarget};
use crate::model::observation::{MemoryUse, SourceRequest, WatchUpdate};
use crate::model::time::Steady;

/// Fewer would free too little to be worth a gap.
const MIN_OBJECTS: usize = 1000;
/// A clean-up counts as finished after this long without a deletion, or at the latest after that.
const CLEANUP_PAUSE: Duration = Duration::from_secs(20);
const MAX_CLEANUP: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Shedding {
    /// How many objects each resource had when the first sync was done.
    at_start: BTreeMap<Name, usize>,
    shed: BTreeMap<Name, Shed>,
}

struct Shed {
    /// When half of what was held has been deleted, a list may fit again.
    deletions_needed: usize,
    /// When that was reached, and the latest deletion.
    cleanup: Option<(Steady, Steady)>,
    /// By namespace.
    watches: BTreeMap<Name, Watch>,
}

struct Watch {
    phase: Phase,
    /// What its source last said, which holds again once the objects are back.
    sync: SyncState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Discarding,
    AwaitingList,
    Listing,
}

impl Shedding {
    pub fn note_start(&mut self, cluster: &Cluster) {
        let counts = cluster.tables().map(|table| (table.api.resource.clone(), table.len()));
        self.at_start = counts.collect();
    }

    /// Takes the resource that has grown most, or else the largest.
    pub fn shed(&mut self, cluster: &mut Cluster, MemoryUse { used, limit }: MemoryUse) {
        let candidates = cluster.tables().filter(|table| table.len() >= MIN_OBJECTS).map(|table| {
            let before = self.at_start.get(&table.api.resource).copied().unwrap_or(0);
            (table.len().saturating_sub(before) / MIN_OBJECTS, table.len(), table.api.clone())
        });
        let Some((_, held, api)) = candidates.max_by_key(|(growth, held, _)| (*growth, *held))
        else {
            return;
        };
        let detail = format!(
            "it had reached {held} objects when Plumbline used {} of its {} MiB, so it is no longer held; \
             stop what creates them and delete them, raise the memory limit, or add it to resources.skip",
            used >> 20,
            limit >> 20
        );
        let mut earlier =
            self.shed.remove(&api.resource).map(|shed| shed.watches).unwrap_or_default();
        let mut watches = BTreeMap::new();
        for (namespace, status) in cluster.coverage.of_mut(&api.resource) {
            let blind = SyncState::Blind(GapReason::Capped, detail.clone());
            let sync = std::mem::replace(&mut status.sync, blind);
            let sync = earlier.remove(namespace).map_or(sync, |watch| watch.sync);
            status.listed = false;
            watches.insert(namespace.clone(), Watch { phase: Phase::Discarding, sync });
        }
        cluster.forget_objects(&api.resource);
        let shed = Shed { deletions_needed: held / 2, cleanup: None, watches };
        self.shed.insert(api.resource.clone(), shed);
    }

    /// Whether the model is to take this update.
    pub fn admits(
        &mut self,
        target: &WatchTarget,
        update: &WatchUpdate,
        cluster: &mut Cluster,
        now: Steady,
    ) -> bool {
        let Some(shed) = self.shed.get_mut(&target.api.resource) else { return true };
        let Some(watch) = shed.watches.get_mut(&target.namespace) else { return true };
        match (update, watch.phase) {
            (WatchUpdate::Current, _) => watch.sync = SyncState::Current,
            (WatchUpdate::Blind(reason, detail), _) => {
                watch.sync = SyncState::Blind(*reason, detail.clone());
            }
            (WatchUpdate::Retired, _) | (WatchUpdate::ListDone, Phase::Listing) => {
                cluster.coverage.state_mut(target).sync = watch.sync.clone();
                shed.watches.remove(&target.namespace);
                self.shed.retain(|_, shed| !shed.watches.is_empty());
                return true;
            }
            (WatchUpdate::ListStarted, Phase::AwaitingList) | (_, Phase::Listing) => {
                watch.phase = Phase::Listing;
                return true;
            }
            (WatchUpdate::Deleted(_), Phase::Discarding) => {
                shed.deletions_needed = shed.deletions_needed.saturating_sub(1);
                let reached = shed.cleanup.map_or(now, |(reached, _)| reached);
                shed.cleanup = (shed.deletions_needed == 0).then_some((reached, now));
            }
            _ => {}
        }
        false
    }

    /// Asks for a list of each resource that has been cleaned up.
    pub fn take_requests(&mut self, now: Steady) -> Vec<SourceRequest> {
        let is_over = |&mut (reached, latest): &mut (Steady, Steady)| {
            now.since(latest) >= CLEANUP_PAUSE || now.since(reached) >= MAX_CLEANUP
        };
        let mut requests = Vec::new();
        for (resource, shed) in &mut self.shed {
            if shed.cleanup.take_if(is_over).is_some() {
                shed.watches.values_mut().for_each(|watch| watch.phase = Phase::AwaitingList);
                requests.push(SourceRequest::Relist(resource.clone()));
            }
        }
        requests
    }
}
