//! What a checkpoint holds of API use: the audited callers, and the readings of the server's metric.

use super::usage::Usage;
use crate::checkpoint::{Restorer, Saver};

const CALLERS: &str = "removed-api/callers";
const READINGS: &str = "removed-api/readings";

pub fn save(usage: &mut Usage, saver: &mut Saver) {
    if saver.wants(&mut usage.has_changed) {
        saver.put(CALLERS, &usage.audited);
        saver.put(READINGS, &usage.metered);
    }
}

pub fn restore(usage: &mut Usage, restorer: &mut Restorer) {
    usage.audited = restorer.take(CALLERS);
    usage.metered = restorer.take(READINGS);
}
