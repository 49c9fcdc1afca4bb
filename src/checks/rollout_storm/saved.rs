//! What a checkpoint holds of rollouts. Of a template that is the paths of the fields that changed
//! and hashes of their values, as in memory.

use std::cmp::Reverse;

use super::RolloutStorm;
use super::history::{History, Timing};
use crate::checkpoint::{Restorer, Saver};
use crate::model::uid::Uid;

const HISTORIES: &str = "rollout-storm/histories";
const ACCOUNTS: &str = "rollout-storm/accounts";

pub fn save(check: &mut RolloutStorm, saver: &mut Saver) {
    if saver.wants(&mut check.has_changed) {
        // One that was only read from revisions can be read from them again.
        let is_watched = |(_, history): &(&Uid, &History)| {
            history.last_scaling.is_some()
                || history.rollouts.iter().any(|rollout| rollout.timing == Timing::Watched)
                || history.rollouts.iter().any(|rollout| rollout.difference.is_some())
        };
        let mut histories = Vec::from_iter(check.histories.by_uid.iter().filter(is_watched));
        histories.sort_by_key(|(uid, history)| {
            (Reverse(history.rollouts.len() + history.reversals.len()), **uid)
        });
        saver.put(HISTORIES, histories);
    }
    if saver.wants(&mut check.accounts.has_changed) {
        saver.put(ACCOUNTS, &check.accounts.kept);
    }
}

pub fn restore(check: &mut RolloutStorm, restorer: &mut Restorer) {
    let histories = &mut check.histories;
    histories.by_uid = restorer.take(HISTORIES);
    for history in histories.by_uid.values_mut() {
        history.is_restored = true;
        // Lets them share their fields again.
        for rollout in std::mem::take(&mut history.rollouts) {
            history.add(rollout);
        }
        histories
            .custom_resources
            .extend(history.custom.iter().map(|custom| custom.resource.clone()));
    }
    check.accounts.kept = restorer.take(ACCOUNTS);
}
