//! What a checkpoint holds of the children that the collector deleted.

use super::collected::Collected;
use crate::checkpoint::{Restorer, Saver};

const INCIDENTS: &str = "broken-owner-reference/incidents";
const DELETIONS: &str = "broken-owner-reference/deletions";
const NEVER_MET: &str = "broken-owner-reference/never-met";
const STRAYS: &str = "broken-owner-reference/strays";

pub fn save(collected: &mut Collected, saver: &mut Saver) {
    if saver.wants(&mut collected.has_changed) {
        saver.put(INCIDENTS, &collected.incidents);
        saver.put(DELETIONS, &collected.deletions);
        saver.put(NEVER_MET, &collected.never_met);
        saver.put(STRAYS, &collected.strays);
    }
}

pub fn restore(collected: &mut Collected, restorer: &mut Restorer) {
    collected.incidents = restorer.take(INCIDENTS);
    collected.deletions = restorer.take(DELETIONS);
    collected.never_met = restorer.take(NEVER_MET);
    collected.strays = restorer.take(STRAYS);
}
