//! What a checkpoint holds of growth: only who creates objects. The piles are in the cluster.

use super::creators::Creators;
use crate::checkpoint::{Restorer, Saver};

const CREATORS: &str = "runaway-growth/creators";

pub fn save(creators: &mut Creators, saver: &mut Saver) {
    if saver.wants(&mut creators.has_changed) {
        saver.put(CREATORS, &creators.tallies);
    }
}

pub fn restore(creators: &mut Creators, restorer: &mut Restorer) {
    creators.tallies = restorer.take(CREATORS);
}
