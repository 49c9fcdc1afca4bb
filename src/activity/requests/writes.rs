//! The successful writes that may have changed a workload, and who made a change that a watch saw.
//!
//! A record at Metadata level does not say what a write changed. So an account is tied to changes
//! by its times, and only if no other account's writes fit them too.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activity::limits::{KeptWriteRequests, RecentWriteRequests};
use crate::activity::{Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::context::{Context, Mode};
use crate::finding::snapshot::Counters;
use crate::k8s::clock::{SOURCE_SKEW, TIMESTAMP_ERROR, WATCH_DELAY};
use crate::k8s::resources::{CONFIG_MAPS, PODS, SECRETS, WORKLOADS, is_custom_resource};
use crate::model::request::{Caller, Request, WriteRequest, WriteVerb};
use crate::model::time::{Steady, Wall};

/// Its name in format 1.
const PART: &str = "rollout-storm/accounts";
/// How long a write stays if no check needs it. There is a full sweep in that time.
const RECENT_FOR: Duration = minutes(2);
/// By then a check has most likely seen the change that a write made.
const MATTERS_FOR: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    pub at: Wall,
    through_scale: bool,
    pub caller: Caller,
    #[serde(skip)]
    pub is_eviction: bool,
    /// It wrote a built-in workload or a config, or an object of which writes are kept.
    #[serde(skip)]
    is_of_interest: bool,
    #[serde(skip)]
    arrived: Steady,
    /// A check has asked to keep it since the last full sweep.
    #[serde(skip)]
    is_needed: Cell<bool>,
}

/// A caller whose writes fit some of an object's changes.
pub struct Account<'a> {
    pub caller: &'a Caller,
    /// How many of the changes it has a write for.
    pub changes: usize,
    pub last: Wall,
}

/// An object's address, and a serial number.
type Key = (u64, u64);

#[derive(Default)]
pub struct Writes {
    recent: Table<Key, Write, RecentWriteRequests>,
    kept: Table<Key, Write, KeptWriteRequests>,
    serial: u64,
    /// Some of `recent` are needed.
    has_new_marks: Cell<bool>,
}

fn keys_of(address: u64) -> RangeInclusive<Key> {
    (address, 0)..=(address, u64::MAX)
}

impl Write {
    fn fits(&self, change: Wall) -> bool {
        !self.is_too_early_for(change) && self.at <= change + TIMESTAMP_ERROR
    }

    fn is_too_early_for(&self, change: Wall) -> bool {
        self.at + WATCH_DELAY < change
    }
}

impl Writes {
    /// Returns whether it may have changed a workload.
    pub(super) fn add(
        &mut self,
        address: u64,
        request: &Request,
        write: &WriteRequest,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let (resource, now) = (write.resource.as_str(), context.now);
        let is_update = matches!(write.verb, WriteVerb::Update | WriteVerb::Patch)
            && write.subresource != "status";
        let is_eviction = write.subresource == "eviction";
        let deletes_pod = resource == PODS
            && (is_eviction || write.verb == WriteVerb::Delete)
            && !request.caller.is_kubelet();
        let is_built_in = WORKLOADS.contains(&resource)
            || resource == CONFIG_MAPS
            || (resource == SECRETS && context.config.resources.watch_secrets);
        let is_live = context.scope.mode == Mode::Live;
        let may_roll = is_update && (is_built_in || (is_live && is_custom_resource(resource)));
        if !write.succeeded() || !(may_roll || (is_live && deletes_pod)) {
            return false;
        }
        let record = Write {
            at: if deletes_pod { request.completed.min(now.wall) } else { request.completed },
            through_scale: write.subresource == "scale",
            caller: request.caller.clone(),
            is_eviction,
            is_of_interest: is_built_in || self.kept.range(keys_of(address)).next().is_some(),
            arrived: now.steady,
            is_needed: Cell::new(false),
        };
        self.serial += 1;
        self.recent.insert((address, self.serial), record, counters, |(_, serial), write| {
            let is_fresh = now.steady.since(write.arrived) < MATTERS_FOR;
            Rank::by(*serial).matters_if(write.is_of_interest && is_fresh)
        });
        may_roll
    }

    /// The writes to an object, in no order.
    pub fn of(&self, address: u64) -> impl Iterator<Item = &Write> {
        let entries = self.kept.range(keys_of(address)).chain(self.recent.range(keys_of(address)));
        entries.map(|(_, write)| write)
    }

    /// The accounts that made these changes, which are in order. `managers` are known to have.
    pub fn who(
        &self,
        address: u64,
        through_scale: bool,
        changes: impl IntoIterator<Item = Wall>,
        managers: &BTreeSet<&str>,
    ) -> Vec<Account<'_>> {
        let mut by_caller: BTreeMap<_, Vec<&Write>> = BTreeMap::new();
        for write in self.of(address).filter(|write| write.through_scale == through_scale) {
            let Caller { user, impersonating, agent, .. } = &write.caller;
            by_caller.entry((user, impersonating, agent)).or_default().push(write);
        }
        let changes = Vec::from_iter(changes);
        let mut accounts: Vec<Account> =
            by_caller.into_values().filter_map(|writes| pair_up(writes, &changes)).collect();
        accounts.retain(|account| account.changes >= 2 && account.changes * 3 >= changes.len());
        if accounts.iter().map(|account| account.changes).sum::<usize>() <= changes.len() + 1 {
            return accounts;
        }
        // There are more writes than changes, so some of them changed something else.
        let is_manager = |account: &Account| managers.contains(account.caller.program());
        if accounts.iter().any(is_manager) {
            accounts.retain(is_manager);
            return accounts;
        }
        accounts.retain(|account| account.changes * 2 >= changes.len());
        if accounts.len() > 1 {
            accounts.clear();
        }
        accounts
    }

    /// The request that began a pod's deletion at about that time. Ask within two minutes.
    pub fn who_deleted_pod(&self, address: u64, at: Wall) -> Option<&Write> {
        let is_near = |write: &&Write| write.at <= at + SOURCE_SKEW && at <= write.at + SOURCE_SKEW;
        self.of(address).filter(is_near).min_by_key(|write| write.at)
    }

    /// Keeps the writes that fit these changes, also through a restart. Call it each time that the
    /// check runs: a write is dropped after a full sweep in which no check asked for it.
    pub fn keep(&self, address: u64, changes: impl IntoIterator<Item = Wall>) {
        if self.of(address).next().is_none() {
            return;
        }
        let mut changes = Vec::from_iter(changes);
        changes.sort_unstable();
        for write in self.of(address).filter(|write| !write.is_needed.get()) {
            let next = changes.partition_point(|change| *change + TIMESTAMP_ERROR < write.at);
            if changes.get(next).is_some_and(|change| write.fits(*change)) {
                write.is_needed.set(true);
                self.has_new_marks.set(true);
            }
        }
    }

    pub(super) fn end_sweep(&mut self, is_full: bool, now: Steady, counters: &mut Counters) {
        if self.has_new_marks.take() {
            for (key, write) in self.recent.take_where(|_, write| write.is_needed.get()) {
                self.kept.insert(key, write, counters, |(address, _), write| {
                    Rank::by(write.at).of_tenant(address.to_le_bytes())
                });
            }
        }
        if is_full {
            self.recent.retain(|_, write| now.since(write.arrived) < RECENT_FOR);
            self.kept.retain(|_, write| write.is_needed.take());
        }
    }

    pub(super) fn save(&mut self, saver: &mut Saver) {
        if self.kept.needs_saving(saver) {
            let mut by_address: BTreeMap<u64, Vec<&Write>> = BTreeMap::new();
            for ((address, _), write) in self.kept.iter() {
                by_address.entry(*address).or_default().push(write);
            }
            saver.put(PART, by_address);
        }
    }

    pub(super) fn restore(restorer: &mut Restorer) -> Self {
        let by_address: Vec<(u64, Vec<Write>)> = restorer.take(PART);
        let writes = (by_address.into_iter())
            .flat_map(|(address, writes)| writes.into_iter().map(move |write| (address, write)));
        let kept: Table<_, _, _> =
            writes.zip(0..).map(|((address, write), serial)| ((address, serial), write)).collect();
        Self { serial: kept.len() as u64, kept, ..Self::default() }
    }
}

/// One write explains one change.
fn pair_up<'a>(mut writes: Vec<&'a Write>, changes: &[Wall]) -> Option<Account<'a>> {
    writes.sort_by_key(|write| write.at);
    let mut writes = writes.into_iter().peekable();
    let mut paired = Vec::new();
    for change in changes {
        while writes.next_if(|write| write.is_too_early_for(*change)).is_some() {}
        paired.extend(writes.next_if(|write| write.fits(*change)));
    }
    let last = *paired.last()?;
    Some(Account { caller: &last.caller, changes: paired.len(), last: last.at })
}
