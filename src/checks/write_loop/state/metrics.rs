//! Counts writes by resource and manager, in a bounded number of metric series.

use std::time::Duration;

use crate::activity::limits::UncountedWriters;
use crate::activity::{Rank, Table};
use crate::config::minutes;
use crate::finding::snapshot::{Counters, WriteCount};
use crate::model::time::Steady;
use crate::model::{Name, parts_hash};

const MAX_SERIES: usize = 200;
/// With every series taken, a writer needs this many writes to take over one that is idle.
const BUSY: u64 = 20;
const IDLE: Duration = minutes(10);
/// For deletes, and for updates that only remove fields.
const UNKNOWN: Name = arcstr::literal!("(unknown)");

#[derive(Default)]
pub struct WriteMetrics {
    /// The writes of those that have no series.
    uncounted: Table<u64, u64, UncountedWriters>,
}

impl WriteMetrics {
    pub fn count(
        &mut self,
        resource: &Name,
        manager: Option<Name>,
        now: Steady,
        counters: &mut Counters,
    ) {
        let manager = manager.unwrap_or(UNKNOWN);
        let key = parts_hash(&[resource, &manager]);
        if !counters.writes.contains_key(&key) && !self.finds_room(key, now, counters) {
            counters.other_writes += 1;
            return;
        }
        let new = || WriteCount { resource: resource.clone(), manager, count: 0, last: now };
        let series = counters.writes.entry(key).or_insert_with(new);
        series.count += 1;
        series.last = now;
    }

    fn finds_room(&mut self, key: u64, now: Steady, counters: &mut Counters) -> bool {
        if counters.writes.len() < MAX_SERIES {
            return true;
        }
        let count = self.uncounted.entry(key, counters, |_, count| Rank::by(*count)).or_default();
        *count += 1;
        if *count < BUSY {
            return false;
        }
        self.uncounted.remove(&key);
        let idle = counters.writes.iter().filter(|(_, series)| {
            series.count < BUSY && series.last < now || now.since(series.last) > IDLE
        });
        let longest_idle = idle.min_by_key(|(_, series)| series.last).map(|(key, _)| *key);
        longest_idle.is_some_and(|key| counters.writes.remove(&key).is_some())
    }
}
