//! Gaps for what is lost for good: watch events, audit records, or the entries of a full table.
//!
//! Nothing can close such a gap, so it lasts for `incidentHold`, as the incident that it may hide
//! would have. It is part of the checkpoint, and so outlives a restart.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::checkpoint::{Restorer, Saver};
use crate::finding::snapshot::{Counters, Loss};
use crate::format;
use crate::model::coverage::{Gap, GapReason};
use crate::model::time::{Steady, Wall};

const PART: &str = "past-gaps";
const POD_HISTORY: &str = "pod-history";

#[derive(Default)]
pub struct PastGaps {
    by_resource: BTreeMap<String, PastGap>,
    /// Since the last checkpoint.
    pub has_changed: bool,
}

#[derive(Serialize, Deserialize)]
struct PastGap {
    kind: Kind,
    detail: String,
    noticed: Steady,
    /// When the first of the missed changes may have happened, where that is known.
    from: Option<Wall>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    /// A source did not deliver something.
    Missed,
    /// A full table dropped what may be a finding.
    FindingsDropped,
    /// A full table dropped what would only have explained one.
    DetailsDropped,
}

impl PastGaps {
    fn insert(&mut self, resource: &str, gap: PastGap) {
        self.by_resource.insert(resource.to_owned(), gap);
        self.has_changed = true;
    }

    pub fn note_missed(&mut self, resource: &str, detail: String, now: Steady) {
        self.insert(resource, PastGap { kind: Kind::Missed, detail, noticed: now, from: None });
    }

    /// A force delete shows only as a watch event. A further break in the watch widens the gap.
    pub fn note_missed_pods(&mut self, from: Wall, to: Wall, now: Steady) {
        let earlier = self.by_resource.get(POD_HISTORY).and_then(|gap| gap.from);
        let from = earlier.map_or(from, |earlier| earlier.min(from));
        let detail = format!(
            "changes to pods between {} and {} may have been missed; \
             a force delete in that time shows only in an audit log",
            format::time(from),
            format::time(to)
        );
        let gap = PastGap { kind: Kind::Missed, detail, noticed: now, from: Some(from) };
        self.insert(POD_HISTORY, gap);
    }

    /// Takes over the tables that have been full since the last sweep.
    pub fn note_overflows(&mut self, counters: &mut Counters, now: Steady) {
        for (table, loss) in std::mem::take(&mut counters.overflows) {
            let (kind, effect) = match loss {
                Loss::Findings => (Kind::FindingsDropped, "findings may be missing"),
                Loss::Details => (Kind::DetailsDropped, "a finding may lack its actor or trigger"),
            };
            let count = counters.dropped.get(table).copied().unwrap_or_default();
            let detail = format!("a full table has left out {count} of them, so {effect}");
            self.insert(table, PastGap { kind, detail, noticed: now, from: None });
        }
    }

    /// `run` and `check` answer for their whole time, so there what was missed never expires.
    pub fn expire(&mut self, hold: Duration, is_daemon: bool, now: Steady) {
        self.retain(|gap| {
            now.since(gap.noticed) <= hold || (gap.kind == Kind::Missed && !is_daemon)
        });
    }

    pub fn forget_missed(&mut self) {
        self.retain(|gap| gap.kind != Kind::Missed);
    }

    fn retain(&mut self, keep: impl Fn(&PastGap) -> bool) {
        let before = self.by_resource.len();
        self.by_resource.retain(|_, gap| keep(gap));
        self.has_changed |= self.by_resource.len() != before;
    }

    /// The daemon's coverage is of the present, and every upgrade of a control plane breaks its
    /// watches, so what it missed raises no alert. A single report cannot pass on it.
    pub fn gaps(&self, is_daemon: bool) -> impl Iterator<Item = Gap> {
        self.by_resource.iter().map(move |(resource, gap)| {
            let reason = match gap.kind {
                Kind::Missed if is_daemon => GapReason::Incomplete,
                Kind::Missed => GapReason::Unreadable,
                Kind::FindingsDropped => GapReason::Capped,
                Kind::DetailsDropped => GapReason::Excluded,
            };
            Gap::new(resource, reason, &gap.detail)
        })
    }

    pub fn save(&mut self, saver: &mut Saver) {
        if saver.wants(&mut self.has_changed) {
            saver.put(PART, &self.by_resource);
        }
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.by_resource = restorer.take(PART);
    }
}
