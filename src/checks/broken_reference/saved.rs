//! What a checkpoint holds of the children that the collector deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::collected::Collected;
use super::incident::{Deletion, Incident};
use crate::checkpoint::{Restorer, Saver, stored_struct};
use crate::finding::{Confidence, Evidence, Fix, ObjectRef};
use crate::model::object::SharedMeta;
use crate::model::time::Wall;
use crate::model::uid::Uid;

const INCIDENTS: &str = "broken-owner-reference/incidents";
const DELETIONS: &str = "broken-owner-reference/deletions";
const NEVER_MET: &str = "broken-owner-reference/never-met";
const STRAYS: &str = "broken-owner-reference/strays";

pub fn save(collected: &mut Collected, saver: &mut Saver) {
    if saver.wants(&mut collected.has_changed) {
        saver.put_pairs(INCIDENTS, &collected.incidents);
        saver.put(DELETIONS, &collected.deletions);
        saver.put_pairs(NEVER_MET, &collected.never_met);
        saver.put_pairs(STRAYS, &collected.strays);
    }
}

pub fn restore(collected: &mut Collected, restorer: &mut Restorer) {
    collected.incidents = restorer.take(INCIDENTS);
    collected.deletions = restorer.take(DELETIONS);
    collected.never_met = restorer.take(NEVER_MET);
    collected.strays = restorer.take(STRAYS);
}

stored_struct!(Incident {
    children: Vec<ObjectRef>,
    heard_of: BTreeSet<Uid>,
    count: u64,
    meta: Arc<SharedMeta>,
    owner: ObjectRef,
    why: String,
    fix: Fix,
    evidence: Vec<Evidence>,
    confidence: Confidence,
    first: Wall,
    last: Wall,
});

stored_struct!(Deletion {
    child: ObjectRef,
    meta: Arc<SharedMeta>,
    created: Option<Wall>,
    at: Wall,
    hearsay: Option<Uid>,
} without { noticed });
