//! Keeps `evidence.messages: false` true of what was stored while messages were allowed.
//!
//! A message can stand in a cause or in evidence, after a colon. Only the check knew where it ends.

use crate::finding::{Evidence, Finding};
use crate::record::Change;

pub fn withhold(finding: &mut Finding) {
    finding.cause.clone_from(&finding.short_cause);
    finding.evidence.iter_mut().for_each(cut);
    let note = "The full cause is withheld: it was recorded before evidence.messages was false.";
    finding.unread_evidence.push(note.to_owned());
}

pub fn withhold_from_change(change: &mut Change) {
    change.cause.clear();
    change.evidence.iter_mut().for_each(cut);
}

fn cut(evidence: &mut Evidence) {
    evidence.text.truncate(evidence.text.find(": ").unwrap_or(evidence.text.len()));
}
