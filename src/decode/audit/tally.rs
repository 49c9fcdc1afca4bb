//! Counts the records of an audit log that were read and skipped.

use crate::model::coverage::{Gap, GapReason};
use crate::model::request::Calls;
use crate::model::time::Wall;

/// The `what` label of skipped lines in `plumbline_dropped_total`.
pub const SKIPPED_LINES: &str = "audit-lines";

/// What has been read of one log.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub records: u64,
    /// Lines and records that are not JSON, are cut off, or lack what every record has.
    pub skipped: u64,
    pub first_skipped_line: Option<u64>,
    records_before_first_skip: Option<u64>,
    pub newest: Option<Wall>,
    pub(super) calls: Calls,
}

impl Tally {
    pub fn of(calls: Calls) -> Self {
        Self { calls, ..Self::default() }
    }

    pub fn skip(&mut self, line: u64) {
        self.skipped += 1;
        self.first_skipped_line.get_or_insert(line);
        self.records_before_first_skip.get_or_insert(self.records);
    }

    /// Says what was skipped, and quotes none of it.
    pub fn gap(&self, log: &str) -> Option<Gap> {
        let skipped = match self.skipped {
            0 => return None,
            1 => "1 line or record was skipped: it is".to_owned(),
            many => format!("{many} lines or records were skipped: they are"),
        };
        let first = self.first_skipped_line.map(|line| format!(", first at line {line}"));
        let detail = format!("{skipped} cut off or malformed{}", first.unwrap_or_default());
        // A log that is copied while it is written ends in half a line, and lacks nothing before that.
        let is_inside = self.records_before_first_skip.is_some_and(|before| before < self.records);
        let reason = GapReason::undecodable(is_inside);
        Some(Gap::new(log, reason, detail))
    }
}
