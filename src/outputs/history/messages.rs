//! Messages that were stored under other rules: by a release that did not mask them, or while
//! `evidence.messages` allowed them.
//!
//! A message can stand in a cause or in evidence, after a colon. Only the check knew where it ends.

use crate::finding::{Evidence, Finding};
use crate::model::masking::masked;
use crate::outputs::record::Change;

pub fn mask(finding: &mut Finding) {
    mask_all([&mut finding.summary, &mut finding.cause], &mut finding.evidence);
}

pub fn mask_change(change: &mut Change) {
    mask_all([&mut change.summary, &mut change.cause], &mut change.evidence);
}

fn mask_all(texts: [&mut String; 2], evidence: &mut [Evidence]) {
    for text in texts.into_iter().chain(evidence.iter_mut().map(|evidence| &mut evidence.text)) {
        *text = masked(text);
    }
}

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
