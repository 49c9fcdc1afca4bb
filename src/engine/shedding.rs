//! Stops holding the resource that fills the memory, so that the rest stay watched.
//!
//! Its watches go on, and their objects are thrown away as they come. It is a gap meanwhile, so its
//! findings stay as they were. Once many of its objects have been deleted, it is listed again.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::format::count;
use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::coverage::{GapReason, SyncState, WatchTarget};
use crate::model::observation::{Item, MemoryUse, SourceRequest, WatchUpdate};
use crate::model::table::Table;
use crate::model::time::Steady;

/// A resource that holds less than this, or than one part in so many of the limit, would free too
/// little to be worth a gap.
const MIN_BYTES: usize = 256 << 10;
const MIN_SHARE_OF_LIMIT: u64 = 50;
/// What a resource has gained since the start counts this many times more than what it had.
const WEIGHT_OF_GROWTH: usize = 4;
/// A clean-up counts as finished after this long without a deletion, or at the latest after that.
const CLEANUP_PAUSE: Duration = Duration::from_secs(20);
const MAX_CLEANUP: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Shedding {
    /// How many bytes each resource held when the first sync was done.
    at_start: BTreeMap<Name, usize>,
    shed: BTreeMap<Name, Shed>,
}

struct Shed {
    /// In bytes. When half of what was held has been deleted, a list may fit again.
    deletions_needed: usize,
    /// When that was reached, and the latest deletion.
    cleanup: Option<(Steady, Steady)>,
    /// By namespace.
    watches: BTreeMap<Name, Watch>,
}

struct Watch {
    phase: Phase,
    /// What its source last said, which applies again once the objects are back.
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
        let sizes = cluster.tables().map(|table| (table.api.resource.clone(), bytes_of(table)));
        self.at_start = sizes.collect();
    }

    /// Takes the resource that holds the most bytes, above all those that it has gained.
    pub fn shed(&mut self, cluster: &mut Cluster, memory: MemoryUse) {
        let least = MIN_BYTES.max((memory.limit / MIN_SHARE_OF_LIMIT) as usize);
        let rank = |(table, bytes): &(&Table, usize)| {
            let before = self.at_start.get(&table.api.resource).copied().unwrap_or(0);
            bytes + WEIGHT_OF_GROWTH * bytes.saturating_sub(before)
        };
        let sizes = cluster.tables().map(|table| (table, bytes_of(table)));
        let Some((table, bytes)) = sizes.filter(|(_, bytes)| *bytes >= least).max_by_key(rank)
        else {
            return;
        };
        let (api, detail) = (table.api.clone(), describe(table, bytes, memory));
        let deletions_needed = table.entries().map(|entry| entry.object.bytes()).sum::<usize>() / 2;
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
        let shed = Shed { deletions_needed, cleanup: None, watches };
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
            (WatchUpdate::Deleted(Item::Object(object, _)), Phase::Discarding) => {
                shed.deletions_needed = shed.deletions_needed.saturating_sub(object.bytes());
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

fn bytes_of(table: &Table) -> usize {
    table.entries().map(|entry| entry.object.own_bytes()).sum()
}

/// Size does not show that objects are unwanted, so it does not say to delete them.
fn describe(table: &Table, bytes: usize, MemoryUse { used, limit }: MemoryUse) -> String {
    let mut by_namespace: BTreeMap<&Name, usize> = BTreeMap::new();
    for entry in table.entries() {
        *by_namespace.entry(entry.object.namespace()).or_default() += entry.object.own_bytes();
    }
    let most = by_namespace.into_iter().find(|(name, share)| !name.is_empty() && share * 2 > bytes);
    format!(
        "its {} took about {:.1} MiB{} when Plumbline used {} of its {} MiB, so it is no longer held; \
         find out what creates them, and if they are wanted, raise the memory limit or add it to resources.skip",
        count(table.len() as u64, "object"),
        bytes as f64 / f64::from(1 << 20),
        most.map(|(name, _)| format!(", mostly in namespace {name},")).unwrap_or_default(),
        used >> 20,
        limit >> 20
    )
}
