//! A suspicion that `check` or `run` could neither confirm nor rule out is a gap: it may be a finding.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::cli::flags::ReportFlags;
use crate::config::Config;
use crate::engine::ledger::Pending;
use crate::finding::Severity;
use crate::finding::snapshot::Snapshot;
use crate::format;
use crate::model::coverage::{Gap, GapReason};

const GAP: &str = "pending";
/// Beyond the settle time, for the reads that confirm a suspicion.
const TIME_TO_CONFIRM: Duration = Duration::from_secs(15);
pub const TIMED_OUT: &str = "when the wait for them ran out";

/// How long to wait for suspicions to settle and be confirmed. Under churn there is always a new
/// one, so the wait must end by itself.
pub fn timeout(config: &Config) -> Duration {
    config.settle.unwrap_or_default() + 2 * TIME_TO_CONFIRM
}

/// Whether it has had the time to become a finding. A younger one arose during the wait, as they
/// always do in a busy cluster. A frozen one has a gap already.
pub fn is_overdue(pending: &Pending, config: &Config) -> bool {
    !pending.is_frozen && pending.age >= timeout(config) - TIME_TO_CONFIRM
}

/// `when` ends the sentence "2 suspicions were still open…".
pub fn add_gap(
    snapshot: &mut Snapshot,
    mut pending: Vec<Pending>,
    flags: &ReportFlags,
    when: &str,
) {
    pending.retain(|it| it.severity >= flags.fail_on.threshold().unwrap_or(Severity::Warning));
    let count = pending.len() as u64;
    if count > 0 {
        let checks = format::list(BTreeSet::from_iter(pending.iter().map(|it| it.check)));
        let (suspicions, were) =
            (format::count(count, "suspicion"), format::agree(count, "was", "were"));
        add(snapshot, format!("{suspicions} of {checks} {were} still open {when}"));
    }
}

pub fn add_interruption(snapshot: &mut Snapshot) {
    add(snapshot, "a signal ended the wait before everything had been judged".to_owned());
}

fn add(snapshot: &mut Snapshot, detail: String) {
    snapshot.coverage.complete = false;
    snapshot.coverage.gaps.insert(0, Gap::new(GAP, GapReason::Unsettled, detail));
}
