//! A cause in words, and the pieces that the wording of every cause shares.

use crate::checks::advice::kubectl_on;
use crate::checks::stuck_deletion::words::Words;
use crate::evidence::Investigation;
use crate::finding::{Actor, Confidence, Fix, HoldingFinalizer, Severity};
use crate::model::message::Message;
use crate::model::table::Entry;

#[derive(Default)]
pub struct Explanation<'a> {
    pub reason: &'static str,
    pub severity: Severity,
    /// Completes "… cannot finish deleting:".
    pub headline: String,
    /// Completes a sentence whose subject is the held object.
    pub cause: String,
    pub short_cause: String,
    pub confidence: Confidence,
    pub actors: Vec<Actor>,
    /// What is in the way without being deleted itself.
    pub blockers: Vec<Entry<'a>>,
    pub finalizer: Option<HoldingFinalizer>,
    pub fix: Fix,
}

impl<'a> Explanation<'a> {
    pub(super) fn new(
        reason: &'static str,
        headline: impl Into<String>,
        cause: impl Into<String>,
        fix: Fix,
    ) -> Self {
        let headline: String = headline.into();
        Self {
            reason,
            short_cause: headline.clone(),
            headline,
            cause: cause.into(),
            fix,
            ..Self::default()
        }
    }

    pub(super) fn inferred(self) -> Self {
        Self { confidence: Confidence::Inferred, ..self }
    }

    pub(super) fn blocked_by(self, blockers: impl IntoIterator<Item = Entry<'a>>) -> Self {
        Self { blockers: blockers.into_iter().collect(), ..self }
    }
}

pub fn describe(entry: Entry) -> String {
    kubectl_on("describe", entry, &[])
}

/// `: "the message"`, or nothing if there is none to show.
pub fn quoted(message: Option<&Message>, investigation: &Investigation) -> String {
    let shown = message.and_then(|message| investigation.quote(message));
    shown
        .map(|message| format!(": \"{}\"", message.trim().trim_end_matches('.')))
        .unwrap_or_default()
}

/// Such as `the condition Ready is False (DeleteFailed): "the bucket is not empty"`.
pub fn told(words: &Words, investigation: &Investigation) -> String {
    let label = match words {
        Words::Condition(condition) => {
            let status = if condition.status.is_empty() { "set" } else { &condition.status };
            let mut label = format!("the condition {} is {status}", condition.kind);
            if !condition.reason.is_empty() {
                label += &format!(" ({})", condition.reason);
            }
            label
        }
        Words::Event(event) => format!("there is an Event {}", event.reason),
        Words::Error(error) => format!("status.{} is set", error.key),
        Words::Refusal(refusal) => {
            format!("the audit log has a refused {} by {}", refusal.verb.name(), refusal.user)
        }
        Words::Phase(phase) => format!("the phase is {phase}"),
    };
    label + &quoted(words.message(), investigation)
}
