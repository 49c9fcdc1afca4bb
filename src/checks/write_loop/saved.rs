//! What a checkpoint holds of write loops.
//!
//! An object's first few writes are not saved: a busy cluster has thousands of such objects, and
//! few go further. A loop that begins just before a restart is found that many writes later.

use std::cmp::Reverse;

use super::WriteLoop;
use super::audit::Followed;
use super::log::Log;
use super::suspect::Deed;
use crate::checkpoint::{Restorer, Saver};
use crate::checks::Context;

const UPDATES: &str = "write-loop/updates";
const RECREATIONS: &str = "write-loop/recreations";
const CHURN: &str = "write-loop/churn";
const AUDITED: &str = "write-loop/audited";

/// About as many as a pod's start takes.
const FEW_WRITES: usize = 5;

pub fn save(check: &mut WriteLoop, saver: &mut Saver, context: &Context) {
    if !saver.wants(&mut check.has_changed) {
        return;
    }
    let few = FEW_WRITES.min(super::rate::fewest_writes(&context.config.thresholds) / 2);
    let mut histories = Vec::from_iter(check.updates.histories.iter());
    histories.retain(|(_, history)| history.writes.len() > few || history.contest.size() > 0);
    histories.sort_by_key(|(key, history)| (Reverse(history.writes.len()), **key));
    saver.put(UPDATES, histories);
    saver.put(RECREATIONS, check.recreations.series.iter());
    saver.put(CHURN, check.churn.workloads.iter());

    let mut logs = Vec::from_iter(check.audit.followed.values().map(|followed| &followed.log));
    logs.retain(|log| {
        let creations = log.writes.iter().filter(|write| write.deed() == Some(Deed::Created));
        log.writes.len() > few || creations.count() > 1
    });
    logs.sort_by_key(|log| (Reverse(log.writes.len()), &log.address));
    let judged = logs.into_iter().map(|log| log.judged(check.watched(&log.address, context)));
    saver.put(AUDITED, judged);
}

pub fn restore(check: &mut WriteLoop, restorer: &mut Restorer) {
    *check.updates.histories = restorer.take(UPDATES);
    *check.recreations.series = restorer.take(RECREATIONS);
    *check.churn.workloads = restorer.take(CHURN);
    for log in restorer.take::<Vec<Log>>(AUDITED) {
        check
            .audit
            .followed
            .insert(log.address.key(), Box::new(Followed { log, past: Vec::new() }));
    }
}
