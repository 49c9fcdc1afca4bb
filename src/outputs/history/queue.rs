//! What waits for the writer. Adding to it never blocks, and it cannot grow without bound.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::checkpoint::Parts;
use crate::engine::ledger::Transition;
use crate::finding::EndReason;
use crate::model::time::Wall;

/// Room for every finding to start in one sweep.
const MAX_ENTRIES: usize = 30_000;
/// Once the writer is behind, the queue alone keeps most of its findings in memory.
const MAX_ENTRIES_WHILE_BEHIND: usize = 2000;
const BEHIND_AFTER: Duration = Duration::from_secs(5);

pub enum Entry {
    Transition(Transition),
    /// All that is kept of an end when there is no room, so that the finding does not stay open.
    End {
        id: String,
        at: Wall,
        because: Option<EndReason>,
        detail: Option<String>,
    },
}

/// What one transaction writes.
#[derive(Default)]
pub struct Batch {
    pub entries: Vec<Entry>,
    pub checkpoint: Parts,
}

/// The changes for which the queue had no room.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub from: Wall,
    pub until: Wall,
    pub changes: u64,
}

#[derive(Default)]
pub struct Queue {
    waiting: Batch,
    waiting_since: Option<Instant>,
    /// The size and the age of the batch that the writer has taken.
    in_flight: usize,
    in_flight_since: Option<Instant>,
    /// Including what earlier processes dropped.
    pub dropped: Option<Dropped>,
    /// By this process alone.
    pub dropped_count: u64,
}

impl Queue {
    pub fn add(&mut self, transitions: Vec<Transition>, now: Instant) {
        let room = if self.is_behind(now) { MAX_ENTRIES_WHILE_BEHIND } else { MAX_ENTRIES };
        for transition in transitions {
            self.waiting_since.get_or_insert(now);
            let held = self.waiting.entries.len() + self.in_flight;
            if held < room {
                self.waiting.entries.push(Entry::Transition(transition));
                continue;
            }
            let (finding, at) = (&transition.tracked.finding, transition.at);
            if finding.ended.is_some() && held < 2 * MAX_ENTRIES {
                let (id, detail) = (finding.id.clone(), finding.ended_detail.clone());
                let because = finding.ended_because;
                self.waiting.entries.push(Entry::End { id, at, because, detail });
            }
            if transition.kind.is_some() {
                let dropped =
                    self.dropped.get_or_insert(Dropped { from: at, until: at, changes: 0 });
                dropped.until = dropped.until.max(at);
                dropped.changes += 1;
                self.dropped_count += 1;
            }
        }
    }

    pub fn add_checkpoint(&mut self, parts: Parts, now: Instant) {
        self.waiting_since.get_or_insert(now);
        self.waiting.checkpoint.extend(parts);
    }

    pub fn is_empty(&self) -> bool {
        self.waiting_since.is_none()
    }

    /// Whether something has waited for too long.
    pub fn is_behind(&self, now: Instant) -> bool {
        let oldest = self.in_flight_since.or(self.waiting_since);
        oldest.is_some_and(|since| now.saturating_duration_since(since) > BEHIND_AFTER)
    }

    /// Follow it with [`Self::written`] or [`Self::put_back`].
    pub fn take(&mut self) -> Batch {
        self.in_flight = self.waiting.entries.len();
        self.in_flight_since = self.waiting_since.take();
        std::mem::take(&mut self.waiting)
    }

    pub fn written(&mut self) {
        self.in_flight = 0;
        self.in_flight_since = None;
    }

    pub fn put_back(&mut self, batch: Batch) {
        let newer = std::mem::replace(&mut self.waiting, batch);
        self.waiting.entries.extend(newer.entries);
        self.waiting.checkpoint.extend(newer.checkpoint);
        self.waiting_since = self.in_flight_since.or(self.waiting_since);
        self.written();
    }
}
