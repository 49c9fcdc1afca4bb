//! Accounts for every file: it was read, it was broken, or it was skipped.

use std::io::{self, ErrorKind};

use crate::format;
use crate::model::coverage::{Gap, GapReason};

const MAX_NAMED: usize = 100;

#[derive(Default)]
pub struct Files {
    pub with_data: u64,
    pub gaps: Vec<Gap>,
    /// The gaps beyond [`MAX_NAMED`], and whether one of them makes the report incomplete.
    unnamed: (u64, bool),
    /// How many files hold objects without a kind, and the position of their one gap.
    kindless: (u64, usize),
    skipped: u64,
    first_skipped: String,
}

impl Files {
    /// Grows with every file that is used or reported in a gap.
    pub fn accounted_for(&self) -> u64 {
        self.with_data + self.gaps.len() as u64 + self.unnamed.0 + self.kindless.0
    }

    pub fn report(&mut self, mut gap: Gap) {
        // A gap replaces another of its name, and a file may be named like a resource.
        let stem = gap.resource.trim_end_matches(".apps");
        if !stem.contains(['/', '.', ' ']) {
            gap.resource.insert_str(0, "./");
        }
        if self.gaps.len() < MAX_NAMED {
            self.gaps.push(gap);
        } else {
            self.unnamed = (self.unnamed.0 + 1, self.unnamed.1 || gap.reason.is_blindness());
        }
    }

    /// A tool that leaves the kind out does so in every file, so they share one gap.
    pub fn report_kindless(&mut self, gap: Gap) {
        self.kindless.0 += 1;
        if self.kindless.0 == 1 {
            self.kindless.1 = self.gaps.len();
        }
        match self.gaps.get_mut(self.kindless.1) {
            Some(first) => {
                let files = self.kindless.0;
                first.detail = format!("{files} files hold objects with no kind, such as this one");
            }
            None => self.report(gap),
        }
    }

    pub fn report_failure(&mut self, name: &str, error: &io::Error) {
        self.report(Gap::new(name, GapReason::Unreadable, describe(error)));
    }

    pub fn skip(&mut self, name: &str) {
        self.skipped += 1;
        if self.first_skipped.is_empty() {
            self.first_skipped = name.to_owned();
        }
    }

    pub fn take_gaps(&mut self) -> Vec<Gap> {
        let mut gaps = std::mem::take(&mut self.gaps);
        if let (count @ 1.., is_blindness) = self.unnamed {
            let reason = if is_blindness { GapReason::Unreadable } else { GapReason::Undecodable };
            let detail =
                format!("{} could not be read completely", format::count(count, "further file"));
            gaps.push(Gap::new("further-files", reason, detail));
        }
        if self.skipped > 0 {
            let (files, first) = (format::count(self.skipped, "file"), &self.first_skipped);
            let detail = format!("skipped {files} with logs or other content, such as {first}");
            gaps.push(Gap::new("other-files", GapReason::Excluded, detail));
        }
        gaps
    }
}

/// An archive library's own words may quote the input, and say little.
pub fn describe(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::UnexpectedEof => "it is cut off".to_owned(),
        ErrorKind::InvalidData | ErrorKind::InvalidInput if error.raw_os_error().is_none() => {
            "it is damaged".to_owned()
        }
        _ => error.to_string(),
    }
}
