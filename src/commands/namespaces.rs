//! A misspelt namespace is empty, and must not pass for a clean one.

use super::session::{Session, SessionError};
use crate::model::Name;
use crate::model::cluster::NAMESPACES;
use crate::model::coverage::{Gap, GapReason};
use crate::snapshot::Snapshot;

/// Those of `names` that are known not to exist now.
pub async fn missing(session: &Session, mut names: Vec<Name>) -> Result<Vec<Name>, SessionError> {
    let looked_up = session.with_engine(|engine, _| {
        let cluster = engine.cluster();
        let can_tell = cluster.coverage.is_listed(NAMESPACES, "");
        names.retain(|name| can_tell && cluster.find_name(NAMESPACES, "", name).is_none());
        names
    });
    looked_up.await
}

pub fn add_gaps(snapshot: &mut Snapshot, missing: &[Name]) {
    let gap =
        |name| Gap::new(format!("namespace {name}"), GapReason::Unavailable, "it does not exist");
    snapshot.coverage.gaps.splice(0..0, missing.iter().map(gap));
    snapshot.coverage.complete &= missing.is_empty();
}
