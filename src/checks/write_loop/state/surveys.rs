//! Picks the few regularly written objects whose versions are compared.
//!
//! Two copies of one controller fight under one manager name, and look like a heartbeat unless the
//! values are read. That takes a watch, so each manager's objects of one kind take turns.

use std::time::Duration;

use crate::activity::{Rank, Table, limits};
use crate::config::minutes;
use crate::finding::snapshot::Counters;
use crate::model::time::Steady;

const AT_A_TIME: usize = 8;
/// Half of the places are kept for objects that are written this often, and so are soon done.
const SOON_DONE: Duration = minutes(2);
const BETWEEN_TURNS: Duration = minutes(60);
const SAME_OBJECT_AGAIN: Duration = minutes(6 * 60);

#[derive(Default)]
pub struct Surveys {
    /// By a hash of the resource and the manager.
    last: Table<u64, Survey, limits::Surveys>,
    /// Those that have no verdict yet.
    pub open: usize,
}

pub struct Survey {
    /// The key of its address.
    pub object: u64,
    /// Between its writes.
    pub interval: Duration,
    pub began: Steady,
}

impl Surveys {
    /// Returns whether it has its turn now.
    pub fn admit(&mut self, group: u64, new: Survey, counters: &mut Counters) -> bool {
        let has_room =
            self.open < if new.interval <= SOON_DONE { AT_A_TIME } else { AT_A_TIME / 2 };
        let has_turn = || {
            self.last.get(&group).is_none_or(|last| {
                let wait =
                    if last.object == new.object { SAME_OBJECT_AGAIN } else { BETWEEN_TURNS };
                new.began.since(last.began) >= wait || new.interval * 2 < last.interval
            })
        };
        let is_admitted = has_room && has_turn();
        if is_admitted {
            self.open += 1;
            self.last.insert(group, new, counters, |_, it| Rank::by(it.began));
        }
        is_admitted
    }
}
