//! One thing that a controller has said about an object, and whether it reports a failure.

use super::investigation::Investigation;
use super::vocabulary::{is_bad_if_true, names_deletion, reports_failure, speaks_of_deletion};
use crate::activity::Refusal;
use crate::finding::EvidenceSource;
use crate::finding::text::{Text, ToText, text};
use crate::model::Name;
use crate::model::event::Event;
use crate::model::facts::{StatusCondition, StatusError};
use crate::model::message::Message;
use crate::model::table::Entry;
use crate::model::time::Wall;

#[derive(Clone, Debug)]
pub enum Statement {
    Condition(StatusCondition),
    Event(Event),
    Error(StatusError),
    Phase(Name),
    /// The API server's answer to one of its writes.
    Refusal(Refusal),
}

impl Statement {
    pub fn event(&self) -> Option<&Event> {
        if let Self::Event(event) = self { Some(event) } else { None }
    }

    pub fn message(&self) -> Option<&Message> {
        match self {
            Self::Condition(StatusCondition { message, .. })
            | Self::Event(Event { message, .. })
            | Self::Refusal(Refusal { message, .. })
            | Self::Error(StatusError { message, .. }) => Some(message),
            Self::Phase(_) => None,
        }
    }

    pub fn at(&self) -> Option<Wall> {
        match self {
            Self::Condition(condition) => condition.since,
            Self::Event(event) => event.last,
            Self::Error(error) => error.at,
            Self::Refusal(refusal) => Some(refusal.at),
            Self::Phase(_) => None,
        }
    }

    pub fn cite(&self, about: Entry, investigation: &mut Investigation) {
        let message = self.message().cloned().unwrap_or_default();
        let detail = text!(": " {message}).beside(&message);
        let (source, text) = match self {
            Self::Condition(condition) => return investigation.cite_condition(about, condition),
            Self::Event(event) => return investigation.cite_event(event),
            Self::Error(error) => (
                EvidenceSource::Condition,
                text!("status." {error.key} {detail} {text!(" is set").instead_of(&message)}),
            ),
            Self::Refusal(Refusal { caller, verb, .. }) => (
                EvidenceSource::Audit,
                text!(
                    "a request by " {Text::user(&caller.user)} " to " {verb.name()}
                    " it was refused" {detail}
                ),
            ),
            Self::Phase(phase) => (EvidenceSource::Field, text!("its phase is " {phase})),
        };
        investigation.cite(source, about, text, self.at());
    }

    fn message_text(&self) -> &str {
        self.message().map_or("", Message::to_parse)
    }

    /// Whether its type, reason or phase does.
    pub fn names_deletion(&self) -> bool {
        match self {
            Self::Condition(StatusCondition { kind, status, reason, .. }) => {
                names_deletion(reason)
                    || (names_deletion(kind) && (status != "False" || reports_failure(reason)))
            }
            Self::Event(event) => names_deletion(&event.reason),
            Self::Error(error) => names_deletion(error.key),
            Self::Phase(phase) => names_deletion(phase),
            Self::Refusal(_) => true,
        }
    }

    pub fn is_about_deletion(&self) -> bool {
        self.names_deletion() || speaks_of_deletion(self.message_text())
    }

    /// Whether it may tell what a controller that reports no failure waits for.
    pub fn tells_progress(&self) -> bool {
        let is_unmet = matches!(self, Self::Condition(condition) if condition.status != "True");
        self.is_about_deletion() || (is_unmet && !self.message_text().is_empty())
    }

    pub fn is_failure(&self) -> bool {
        // A lost race for a write is retried at once.
        if self.message_text().contains("the object has been modified") {
            return false;
        }
        match self {
            Self::Condition(StatusCondition { kind, status, reason, .. }) => {
                if is_bad_if_true(kind) {
                    return status == "True" || status.is_empty();
                }
                let is_healthy = status == "True" && !self.names_deletion();
                !is_healthy && (reports_failure(reason) || reports_failure(self.message_text()))
            }
            Self::Event(event) => event.warning || reports_failure(&event.reason),
            Self::Error(_) | Self::Refusal(_) => true,
            Self::Phase(phase) => reports_failure(phase),
        }
    }
}

/// Such as `the condition Ready is False (DeleteFailed): "the bucket is not empty"`.
impl ToText for Statement {
    fn add_to(&self, text: &mut Text) {
        text.push(match self {
            Self::Condition(StatusCondition { kind, status, reason, .. }) => {
                let status = if status.is_empty() { text!("set") } else { text!({ status }) };
                let reason = (!reason.is_empty()).then(|| text!(" (" {reason} ")"));
                text!("the condition " {kind} " is " {status} {reason})
            }
            Self::Event(event) => text!("there is an Event " {event.reason}),
            Self::Error(error) => text!("status." {error.key} " is set"),
            Self::Refusal(Refusal { caller, verb, .. }) => {
                text!("the audit log has a refused " {verb.name()} " by " {Text::user(&caller.user)})
            }
            Self::Phase(phase) => text!("the phase is " {phase}),
        });
        text.push(self.message().map(quoted));
    }
}

/// `: "the message"`, for the readers who get messages.
pub fn quoted(message: &Message) -> Text {
    let trimmed = Text::value(message.to_parse().trim().trim_end_matches('.'));
    text!(": \"" {trimmed} "\"").beside(message)
}
