//! Finds the accounts behind a storm's changes in the audit log.
//!
//! A record at Metadata level does not say what a write changed. So an account is tied to changes
//! by its times, and only if no other account's writes fit them too.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::config::MAX_CHANGES;
use crate::k8s::clock::{TIMESTAMP_ERROR, WATCH_DELAY};
use crate::model::id_hash;
use crate::model::request::{Caller, Request, WriteRequest};
use crate::model::time::{Steady, Wall};

/// How long a record waits for the change that it made.
const PENDING_FOR: Duration = Duration::from_secs(30);
const MAX_PENDING: usize = 10_000;
const MAX_KEPT: usize = 50_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditedWrite {
    pub at: Wall,
    pub through_scale: bool,
    pub caller: Caller,
}

#[derive(Default)]
pub struct Accounts {
    /// With the time of their arrival and their object's address.
    pending: VecDeque<(Steady, u64, AuditedWrite)>,
    /// For each object with recent changes, the writes near those, oldest first.
    pub kept: HashMap<u64, Vec<AuditedWrite>>,
    /// Whether `kept` has grown since the last checkpoint.
    pub has_changed: bool,
}

pub struct Account<'a> {
    pub caller: &'a Caller,
    /// How many of the changes it has a write for.
    pub changes: usize,
    pub last: Wall,
}

pub fn address(resource: &str, namespace: &str, name: &str) -> u64 {
    id_hash(&[resource, namespace, name])
}

fn fits(write: &AuditedWrite, change: Wall) -> bool {
    change <= write.at + WATCH_DELAY && write.at <= change + TIMESTAMP_ERROR
}

impl Account<'_> {
    /// A client that names no field manager gets the first part of its user agent.
    pub fn program(&self) -> &str {
        self.caller.agent.as_deref().and_then(|agent| agent.split('/').next()).unwrap_or_default()
    }
}

impl Accounts {
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty() && self.kept.is_empty()
    }

    /// Returns whether a finding may be waiting for it, and how many records had to make room.
    pub fn add(&mut self, request: &Request, write: &WriteRequest, now: Steady) -> (bool, usize) {
        let address = address(&write.resource, &write.namespace, &write.name);
        let is_first = self.is_empty();
        let through_scale = write.subresource == "scale";
        let caller = request.caller.clone();
        let audited = AuditedWrite { at: request.completed, through_scale, caller };
        self.pending.push_back((now, address, audited));
        let is_dropped = self.pending.len() > MAX_PENDING && self.pending.pop_front().is_some();
        (is_first || self.kept.contains_key(&address), is_dropped.into())
    }

    /// Keeps the writes that fit these changes of each object. Returns how many found no room.
    pub fn keep_for(&mut self, changes: &HashMap<u64, Vec<Wall>>, now: Steady) -> usize {
        let is_wanted = |address: &u64, write: &AuditedWrite| {
            changes.get(address).is_some_and(|times| times.iter().any(|at| fits(write, *at)))
        };
        self.kept.retain(|address, _| changes.contains_key(address));
        for (address, times) in changes {
            let earliest = times.iter().min().copied().unwrap_or_default();
            let writes = self.kept.entry(*address).or_default();
            writes.retain(|write| earliest <= write.at + WATCH_DELAY);
        }
        let mut total: usize = self.kept.values().map(Vec::len).sum();
        let mut dropped = 0;
        for (arrived, address, write) in std::mem::take(&mut self.pending) {
            if !is_wanted(&address, &write) {
                if now.since(arrived) < PENDING_FOR {
                    self.pending.push_back((arrived, address, write));
                }
                continue;
            }
            self.has_changed = true;
            let writes = self.kept.entry(address).or_default();
            writes.insert(writes.partition_point(|known| known.at <= write.at), write);
            if total < MAX_KEPT && writes.len() <= 2 * MAX_CHANGES as usize {
                total += 1;
            } else {
                writes.remove(0);
                dropped += 1;
            }
        }
        dropped
    }

    /// The accounts that made these changes, which are in order. `managers` are known to have.
    pub fn behind(
        &self,
        address: u64,
        through_scale: bool,
        changes: impl IntoIterator<Item = Wall>,
        managers: &BTreeSet<&str>,
    ) -> Vec<Account<'_>> {
        let Some(writes) = self.kept.get(&address) else { return Vec::new() };
        let changes = Vec::from_iter(changes);
        let mut by_user: BTreeMap<_, Vec<&AuditedWrite>> = BTreeMap::new();
        for write in writes.iter().filter(|write| write.through_scale == through_scale) {
            let Caller { user, impersonating, agent, .. } = &write.caller;
            by_user.entry((user, impersonating, agent)).or_default().push(write);
        }
        let mut accounts: Vec<Account> =
            by_user.values().filter_map(|writes| pair_up(writes, &changes)).collect();
        accounts.retain(|account| account.changes >= 2 && account.changes * 3 >= changes.len());
        if accounts.iter().map(|account| account.changes).sum::<usize>() <= changes.len() + 1 {
            return accounts;
        }
        // There are more writes than changes, so some of them changed something else.
        if accounts.iter().any(|account| managers.contains(account.program())) {
            accounts.retain(|account| managers.contains(account.program()));
            return accounts;
        }
        accounts.retain(|account| account.changes * 2 >= changes.len());
        if accounts.len() > 1 {
            accounts.clear();
        }
        accounts
    }
}

/// One write explains one change.
fn pair_up<'a>(writes: &[&'a AuditedWrite], changes: &[Wall]) -> Option<Account<'a>> {
    let mut writes = writes.iter().copied().peekable();
    let mut paired = Vec::new();
    for change in changes {
        while writes.next_if(|write| *change > write.at + WATCH_DELAY).is_some() {}
        paired.extend(writes.next_if(|write| fits(write, *change)));
    }
    let last = *paired.last()?;
    Some(Account { caller: &last.caller, changes: paired.len(), last: last.at })
}
