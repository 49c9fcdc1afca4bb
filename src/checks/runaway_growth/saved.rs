//! What a checkpoint holds of growth: only who creates objects. The piles are in the cluster.

use super::creators::{Creators, NAMES_KEPT, Tally};
use crate::checkpoint::{Restorer, Saver, stored_struct};
use crate::model::request::Caller;
use crate::model::time::Wall;

const CREATORS: &str = "runaway-growth/creators";

pub fn save(creators: &mut Creators, saver: &mut Saver) {
    if saver.wants(&mut creators.has_changed) {
        saver.put_pairs(CREATORS, &creators.tallies);
    }
}

pub fn restore(creators: &mut Creators, restorer: &mut Restorer) {
    creators.tallies = restorer.take(CREATORS);
}

stored_struct!(Tally { caller: Caller, creates: u64, last: Wall, names: [Option<u32>; NAMES_KEPT] });
