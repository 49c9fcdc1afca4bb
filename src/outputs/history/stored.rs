//! What is kept of an episode: the finding at its largest, and every name that it has had.

use std::sync::Arc;

use crate::checks;
use crate::engine::ledger::Tracked;
use crate::finding::Finding;
use crate::finding::descriptor::Nature;
use crate::outputs::names::Names;

/// Of each sort of name in `also_had`. The earliest stay, since an alert has named them.
pub const MAX_NAME_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Stored {
    /// While it fires, the latest, which a restart carries on. After its end, the largest.
    pub tracked: Tracked,
    /// Only while it fires, and is smaller than it was.
    pub largest: Option<Arc<Finding>>,
    /// The names that it has had, other than those of these two.
    pub also_had: Names,
}

impl Stored {
    pub fn new(tracked: Tracked) -> Self {
        Self { tracked, ..Self::default() }
    }

    /// Of two that are equally large the later counts, since its diagnosis is the better one.
    pub fn followed_by(self, mut next: Tracked) -> Self {
        let passing = Names::of(self.findings().chain([&*next.finding]));
        let earlier = self.largest.unwrap_or(self.tracked.finding);
        let mut largest = Some(earlier).filter(|earlier| size(earlier) > size(&next.finding));
        next.may_quote |= self.tracked.may_quote;
        if let Some(largest) = largest.take_if(|_| next.finding.ended.is_some()) {
            next.finding = Arc::new(ended_like(Arc::unwrap_or_clone(largest), &next.finding));
        }
        let stored = Self { tracked: next, largest, also_had: Names::default() };
        let kept = Names::of(stored.findings());
        let also_had = self.also_had.without(&kept);
        Self { also_had: also_had.with_at_most(passing.without(&kept), MAX_NAME_BYTES), ..stored }
    }

    /// All that it is found by.
    pub fn names(&self) -> Names {
        Names::of(self.findings()).with(self.also_had.clone())
    }

    fn findings(&self) -> impl Iterator<Item = &Finding> {
        std::iter::once(&*self.tracked.finding).chain(self.largest.as_deref())
    }
}

/// An incident's severity is left out: it falls only when its actor becomes known.
fn size(finding: &Finding) -> impl Ord {
    let nature = checks::descriptor(finding.check).map(|check| check.nature);
    let severity = (nature != Some(Nature::Incident)).then_some(finding.severity);
    (finding.count, finding.namespaces.len(), severity)
}

/// The fields that tell of the end come from the last state.
fn ended_like(largest: Finding, last: &Finding) -> Finding {
    let Finding { ended, ended_because, ended_detail, successors, expires, stale, .. } =
        last.clone();
    Finding { ended, ended_because, ended_detail, successors, expires, stale, ..largest }
}
