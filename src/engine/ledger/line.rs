//! What the ledger knows of one suspicion.

use std::sync::Arc;

use super::episodes::Standing;
use super::proofs::{self, Confirmation};
use super::room::{Group, Rank};
use crate::evidence::reads::Reads;
use crate::finding::snapshot::{BlockedRelease, TallyKey};
use crate::finding::{Finding, Severity};
use crate::model::Name;
use crate::model::time::Steady;
use crate::sweep::Suspicion;

pub struct Line {
    pub check: &'static str,
    pub first_suspected: Steady,
    /// The same, moved forward by the time that it has been frozen.
    pub suspected: Steady,
    /// When its settle time is up.
    pub due: Steady,
    pub basis: Box<[(Name, Name)]>,
    pub count: u64,
    pub severity: Severity,
    pub from_first_sweep: bool,
    pub reported: bool,
    pub is_condition: bool,
    pub frozen: bool,
    /// When a finding is next confirmed by a fresh read.
    pub confirm_at: Steady,
    /// The last such read went against the model.
    pub contradicted: bool,
    /// It does not fire yet, and would be ignored if it did.
    pub would_be_ignored: bool,
    /// Boxed, since the table of lines has up to twice as many places as lines.
    pub firing: Option<Box<Firing>>,
}

pub struct Firing {
    pub tally: TallyKey,
    pub blocks: Option<Box<BlockedRelease>>,
    pub ignored: bool,
    pub rank: Rank,
    /// `None` beyond the cap, where it is only counted.
    pub finding: Option<Arc<Finding>>,
}

impl Line {
    pub fn standing(&self) -> Standing<'_> {
        match self.firing.as_deref() {
            None => Standing::Suspected,
            Some(Firing { ignored: true, finding, .. }) => Standing::Ignored(
                finding.as_ref().and_then(|finding| finding.ignored_because.as_deref()),
            ),
            Some(Firing { finding: None, .. }) => Standing::Counted,
            Some(_) => Standing::Shown,
        }
    }

    /// A finding that a read contradicts goes on as stale: the relist that follows ends it.
    pub fn fires(&mut self, suspicion: &Suspicion, now: Steady, reads: &mut Reads) -> bool {
        let proofs = suspicion.suspect.proofs.as_slice();
        let Some(firing) = &self.firing else {
            self.confirm_at = proofs::next_round(now);
            return suspicion.suspect.may_start
                && !suspicion.citations.is_awaited
                && !self.frozen
                && self.due <= now
                && proofs::confirm(proofs, self.due, now, reads) == Confirmation::Confirmed;
        };
        if self.frozen || firing.shown().is_none() || now < self.confirm_at {
            return true;
        }
        let last = proofs.last().map_or(&[][..], std::slice::from_ref);
        match proofs::confirm(last, self.due, now, reads) {
            Confirmation::Confirmed => {
                self.confirm_at = proofs::next_round(now);
                self.contradicted = false;
            }
            Confirmation::Contradicted => self.contradicted = true,
            Confirmation::Awaited => {}
        }
        true
    }
}

impl Firing {
    pub fn group(&self) -> Group {
        (self.tally.check, self.ignored)
    }

    pub fn shown(&self) -> Option<&Arc<Finding>> {
        self.finding.as_ref().filter(|_| !self.ignored)
    }
}
