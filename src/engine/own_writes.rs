//! Passes over the writes of Plumbline's own reports, up to the rate at which it can make them.

use std::time::Duration;

use hashbrown::HashMap;

use crate::model::Name;
use crate::model::bounded::make_room;
use crate::model::time::Steady;

/// Each replica writes a report at most once in five seconds. This is the pace of three.
const BETWEEN_WRITES: Duration = Duration::from_millis(1600);
/// A watch that has reconnected delivers the writes of this long at once.
const LONGEST_BACKLOG: Duration = Duration::from_secs(30);
const MAX_REPORTS: usize = 10_000;

/// For each namespace's report: until when the writes so far would have taken at that pace.
#[derive(Default)]
pub struct OwnWrites(HashMap<Name, Steady>);

impl OwnWrites {
    /// Whether a write that looks like ours can be ours.
    pub fn admits(&mut self, namespace: &Name, at: Steady) -> bool {
        make_room(&mut self.0, MAX_REPORTS, |_, busy_until| *busy_until);
        let busy_until = self.0.entry(namespace.clone()).or_insert(at);
        // The logs of several API servers are read one after another, so time can go back.
        if busy_until.since(at) > LONGEST_BACKLOG * 2 {
            *busy_until = at;
        }
        let has_room = busy_until.since(at) < LONGEST_BACKLOG;
        if has_room {
            *busy_until = at.max(*busy_until).plus(BETWEEN_WRITES);
        }
        has_room
    }
}
