//! Works out from two versions' managedFields who made the second, and whose fields it took.
//!
//! The times there are whole seconds, and an update that only removes fields moves none. So the
//! sets of fields are compared too.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::checks::write_loop::detect::Revert;
use crate::checks::write_loop::detect::rates::trim;
use crate::config::MAX_CHANGES;
use crate::k8s::control_plane::is_component;
use crate::model::Name;
use crate::model::time::{Now, Steady};
use crate::model::write::{ManagerEntry, Write};

const STATUS: &str = "status";
const SCALE: &str = "scale";
/// A write arrives within this of the whole second that the server recorded for it.
pub const USUAL_DELAY: Duration = Duration::from_secs(3);
/// A field that is put back later than this was not defended. It is a request or a lock, which one
/// side sets and the other clears.
const DEFENDED_WITHIN: Duration = Duration::from_secs(10);
const MAX_LOSERS: usize = 8;

/// The manager of a write, going by that version alone.
pub fn recent_writer(write: &Write, now: Now) -> Option<&Name> {
    let latest = write.latest()?;
    (now.age_of(latest.at?) <= USUAL_DELAY).then_some(&latest.manager)
}

/// A hash of who owns which fields: for the object, and for its status.
pub fn ownership(write: &Write) -> [u32; 2] {
    let mut states = [0_u32; 2];
    for entry in &write.managers {
        let hash = xxh3_64_with_seed(entry.manager.as_bytes(), entry.fields.hash);
        let state = &mut states[usize::from(entry.subresource == STATUS)];
        *state = state.wrapping_add(hash as u32);
    }
    states
}

/// What happened between two versions.
#[derive(Default)]
pub struct Step<'a> {
    /// Empty if none was recorded. Several if they cannot be told apart.
    pub writers: Vec<&'a ManagerEntry>,
    /// The writer owns more than before.
    has_gained: bool,
    /// The writer owns less than before.
    has_given_up: bool,
    /// The entries of other managers that lost fields, as they were before.
    pub losers: Vec<&'a ManagerEntry>,
    pub changed_generation: bool,
}

impl<'a> Step<'a> {
    /// `is_recent` says whether an entry's time may be that of this very write.
    pub fn between(
        old: &'a Write,
        new: &'a Write,
        is_recent: impl Fn(&ManagerEntry) -> bool,
    ) -> Self {
        let mut step =
            Self { changed_generation: old.generation != new.generation, ..Self::default() };
        for entry in &new.managers {
            let before = counterpart(old, entry);
            let size_before = before.map_or(0, |before| before.fields.size);
            if before.is_none_or(|before| entry.at > before.at) || entry.fields.size > size_before {
                step.writers.push(entry);
                step.has_gained |= entry.fields.size > size_before;
                step.has_given_up |= entry.fields.size < size_before;
            }
        }
        let has_lost = |entry: &&ManagerEntry| {
            counterpart(new, entry).is_none_or(|after| after.fields.size < entry.fields.size)
                && !step.writers.iter().any(|writer| writer.manager == entry.manager)
        };
        step.losers = old.managers.iter().filter(has_lost).collect();
        if !step.writers.is_empty() {
            return step;
        }
        if step.losers.is_empty() {
            step.writers = new.newest().filter(|entry| is_recent(entry)).collect();
            step.narrow_down(new.generation.is_some());
        } else if !step.changed_generation
            && step.losers.iter().all(|entry| entry.subresource == STATUS)
        {
            // Controllers drop fields from their own status all the time.
            step.writers = std::mem::take(&mut step.losers);
        }
        step
    }

    /// A write to the status never moves the generation, and most others do.
    fn narrow_down(&mut self, has_generation: bool) {
        let changed_generation = self.changed_generation;
        let fits = |entry: &&ManagerEntry| (entry.subresource == STATUS) != changed_generation;
        if changed_generation || (has_generation && self.writers.iter().any(fits)) {
            self.writers.retain(fits);
        }
    }

    pub fn writer(&self) -> Option<&'a ManagerEntry> {
        let first = *self.writers.first()?;
        self.writers.iter().all(|entry| entry.manager == first.manager).then_some(first)
    }

    pub fn is_status(&self) -> bool {
        !self.writers.is_empty() && self.writers.iter().all(|entry| entry.subresource == STATUS)
    }
}

/// A manager has two entries if it both applies and updates.
fn counterpart<'a>(write: &'a Write, entry: &ManagerEntry) -> Option<&'a ManagerEntry> {
    let same = write
        .managers
        .iter()
        .filter(|other| other.manager == entry.manager && other.subresource == entry.subresource);
    same.min_by_key(|other| other.fields.size.abs_diff(entry.fields.size))
}

/// The managers that have lost fields of one object, and how often they got them back.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conflicts {
    #[serde(rename = "losses")]
    lost: Vec<LostFields>,
    #[serde(rename = "undos")]
    pub reverts: Vec<Revert>,
    pub self_remover: Option<Name>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LostFields {
    manager: Name,
    /// `None` if the write only removed fields.
    taker: Option<Name>,
    at: Steady,
    /// A status changes its shape as things happen, so a field that comes back there proves nothing.
    #[serde(rename = "isRoutine")]
    is_status: bool,
}

impl Conflicts {
    pub fn add(&mut self, step: &Step, at: Steady) {
        let writer = step.writer();
        if let Some(ManagerEntry { manager, subresource, .. }) = writer {
            // Autoscalers hand the replicas to one another. A fight over them is a rollout storm.
            if subresource == SCALE {
                return;
            }
            if step.has_given_up && subresource != STATUS {
                self.self_remover = Some(manager.clone());
            }
            let position = self.lost.iter().position(|lost| lost.manager == *manager);
            if let Some(position) = position.filter(|_| step.has_gained) {
                let LostFields { manager, taker, at: lost, is_status } = self.lost.remove(position);
                let is_defence = !is_status && at.since(lost) <= DEFENDED_WITHIN;
                let revert = Revert { at, restorer: manager, rival: taker, is_defence, is_status };
                self.reverts.push(revert);
                trim(&mut self.reverts, MAX_CHANGES as usize);
            }
        }
        let taker = writer.map(|writer| &writer.manager);
        for ManagerEntry { manager, subresource, .. } in step.losers.iter().copied() {
            // Kubernetes' components hand fields to one another, such as those of a quota's status.
            let is_handover = taker.is_some_and(|it| is_component(it) && is_component(manager));
            if subresource == SCALE || is_handover {
                continue;
            }
            let is_status = subresource == STATUS && !step.changed_generation;
            self.lost.retain(|lost| lost.manager != *manager);
            self.lost.push(LostFields {
                manager: manager.clone(),
                taker: taker.cloned(),
                at,
                is_status,
            });
            trim(&mut self.lost, MAX_LOSERS);
        }
    }

    pub fn expire(&mut self, now: Steady, window: Duration) {
        self.lost.retain(|lost| now.since(lost.at) < window / 3);
        self.reverts.retain(|revert| now.since(revert.at) < window);
    }

    pub fn count(&self) -> usize {
        self.lost.len() + self.reverts.len()
    }
}
