//! What a checkpoint holds of API use: the audited callers, and the readings of the server's metric.

use std::collections::BTreeSet;

use super::usage::{Source, Usage, Use};
use crate::checkpoint::{Restorer, Saver, stored_enum, stored_struct};
use crate::model::Name;
use crate::model::api_use::{ApiName, Release};
use crate::model::request::Caller;
use crate::model::time::Wall;

const CALLERS: &str = "removed-api/callers";
const READINGS: &str = "removed-api/readings";

pub fn save(usage: &mut Usage, saver: &mut Saver) {
    if saver.wants(&mut usage.has_changed) {
        saver.put_pairs(CALLERS, &usage.audited);
        saver.put_pairs(READINGS, &usage.metered);
    }
}

pub fn restore(usage: &mut Usage, restorer: &mut Restorer) {
    usage.audited = restorer.take(CALLERS);
    usage.metered = restorer.take(READINGS);
}

stored_struct!(Use {
    removed_in: Option<Release>,
    caller: Caller,
    verbs: BTreeSet<Name>,
    requests: u64,
    first: Wall,
    last: Wall,
    source: Source,
    unserved: bool,
});

stored_struct!(ApiName { group: Name, version: Name, resource: Name });
stored_struct!(Release { major: u16, minor: u16 });
stored_enum!(Source { Audit, RequestCount, ServerMetric });
