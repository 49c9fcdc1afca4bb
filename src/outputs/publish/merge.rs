//! Brings one replica's changes into a report that other replicas write too. No I/O.
//!
//! A replica that made the report equal to its own view would fight with one whose view differs.
//! So it adds a result when its finding starts, rewrites it when the finding changes, removes it
//! when the finding ends, and leaves the other results alone. The result of a replica that has gone
//! is removed once nobody confirms it any more.

use chrono::{DurationRound, TimeDelta};
use hashbrown::{HashMap, HashSet};

use super::plan::{MAX_RESULTS, Visibility};
use super::report::{OMITTED, ReportResult, SEVERITIES};
use crate::format::time;
use crate::model::stable_hash;
use crate::model::time::Wall;

/// A storm's figures change with every sweep.
const REWRITE_AT_MOST_EVERY: TimeDelta = TimeDelta::minutes(1);
/// A result that has vanished was probably removed by a replica that saw the fix first.
const RESTORE_AFTER: TimeDelta = TimeDelta::seconds(20);
const CONFIRM_EVERY: TimeDelta = TimeDelta::hours(1);
const ABANDONED_AFTER: TimeDelta = TimeDelta::hours(2);
/// With the results of other replicas and earlier processes.
pub const MAX_MERGED: usize = 2 * MAX_RESULTS;

/// What this replica has done to one report.
#[derive(Clone, Default)]
pub struct OwnResults {
    written: HashMap<String, Written>,
    /// The results that were there at the start, and that this process has not found again.
    inherited: HashSet<String>,
}

#[derive(Clone, Copy)]
struct Written {
    content: u64,
    at: Wall,
    missing_since: Option<Wall>,
}

impl OwnResults {
    pub fn inheriting(results: &[ReportResult]) -> Self {
        let inherited = results.iter().map(|result| result.id().to_owned()).collect();
        Self { inherited, ..Self::default() }
    }

    /// The report's next results, and what to remember once they are stored.
    pub fn merge(
        &self,
        stored: &[ReportResult],
        wanted: &[ReportResult],
        visibility: &Visibility,
        now: Wall,
    ) -> (Vec<ReportResult>, Self) {
        let mut others: HashMap<&str, &ReportResult> =
            stored.iter().map(|result| (result.id(), result)).collect();
        let mut next = Self::default();
        let mut results = Vec::new();
        for own in wanted {
            let (result, written) = self.update(own, others.remove(own.id()), now);
            results.extend(result);
            next.written.insert(own.id().to_owned(), written);
        }

        let mut others: Vec<_> = others.into_values().collect();
        others.retain(|result| !self.is_over(result, visibility, now));
        others.sort_by_key(|result| order(result));
        for result in others.into_iter().take(MAX_MERGED.saturating_sub(results.len())) {
            next.written.extend(
                self.written.get_key_value(result.id()).map(|(id, written)| (id.clone(), *written)),
            );
            next.inherited.extend(self.inherited.get(result.id()).cloned());
            results.push(result.clone());
        }
        results.sort_by(|a, b| order(a).cmp(&order(b)));
        (results, next)
    }

    /// What becomes of the result of a finding that this replica has.
    fn update(
        &self,
        own: &ReportResult,
        stored: Option<&ReportResult>,
        now: Wall,
    ) -> (Option<ReportResult>, Written) {
        let hour = now.duration_trunc(CONFIRM_EVERY).unwrap_or(now);
        let content = content(own);
        let write = || {
            let mut result = ReportResult { is_stale: false, ..own.clone() };
            // Replicas disagree on when a finding began, by a second or a restart.
            result.timestamp = stored.and_then(|stored| stored.timestamp).or(own.timestamp);
            let confirmed =
                stored.and_then(ReportResult::confirmed).map_or(hour, |at| at.max(hour));
            result.properties.confirmed = Some(time(confirmed));
            (Some(result), Written { content, at: now, missing_since: None })
        };
        let Some(&written) = self.written.get(own.id()) else { return write() };
        let Some(stored) = stored else {
            let missing_since = written.missing_since.unwrap_or(now);
            if !own.is_stale && now - missing_since >= RESTORE_AFTER {
                return write();
            }
            return (None, Written { missing_since: Some(missing_since), ..written });
        };
        let is_urgent = own.severity != stored.severity || own.rule != stored.rule;
        let may_rewrite = is_urgent || now - written.at >= REWRITE_AT_MOST_EVERY;
        if content != written.content && may_rewrite || stored.confirmed() < Some(hour) {
            return write();
        }
        (Some(stored.clone()), Written { missing_since: None, ..written })
    }

    /// Whether to remove a result for which this replica has no finding.
    fn is_over(&self, result: &ReportResult, visibility: &Visibility, now: Wall) -> bool {
        if !visibility.is_settled {
            return false;
        }
        // The ledger ends no finding while it is blind to that finding's objects.
        if self.written.contains_key(result.id()) {
            return true;
        }
        let mut kinds = result.resources.iter().filter_map(|object| object.kind.as_ref());
        if visibility.is_blind || kinds.any(|kind| visibility.unseen_kinds.contains(kind)) {
            return false;
        }
        // A new process may be unable to find an incident again.
        let is_held = result.expires().is_some_and(|expires| expires > now);
        let is_abandoned = result.confirmed().is_none_or(|at| now - at >= ABANDONED_AFTER);
        !is_held && (self.inherited.contains(result.id()) || is_abandoned)
    }
}

fn content(result: &ReportResult) -> u64 {
    stable_hash(&serde_json::to_vec(result).unwrap_or_default())
}

/// Worst first, and the same in every replica.
fn order(result: &ReportResult) -> (bool, Option<usize>, &str, &str) {
    let rank = SEVERITIES.iter().position(|name| *name == result.severity);
    (result.id() == OMITTED, rank, &result.policy, result.id())
}
