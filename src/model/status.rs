//! What is kept of a custom resource's status: a verdict, and the one statement behind it.

use super::Name;
use super::message::Message;
use super::time::{Second, Wall};
use super::workload::StatusCondition;

/// It takes no allocation unless something is amiss.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Status {
    pub health: Health,
    /// When the status was last written, if that is recorded.
    pub written: Second,
    /// The low bits of `metadata.generation`, which show that the spec has changed.
    pub generation: u16,
    /// With the field manager that last wrote the status.
    pub reported: Option<Box<(Report, Option<Name>)>>,
}

impl Status {
    pub fn report(&self) -> Option<&Report> {
        self.reported.as_deref().map(|(report, _)| report)
    }

    /// Kept only beside a report.
    pub fn writer(&self) -> Option<&Name> {
        self.reported.as_deref()?.1.as_ref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Health {
    /// It has no status.
    Absent,
    /// Or its status says nothing that is understood.
    Ready,
    /// It is suspended, paused, stopped, scaled to zero or queued, on purpose.
    Resting,
    /// A run that has succeeded or was cancelled.
    Finished,
    RunFailed,
    Progressing,
    /// It is not ready, and reports neither progress nor an error.
    Unready,
    Failing,
    /// It works, and a lesser condition or field reports a failure.
    PartlyFailing,
    /// Its controller has not seen its latest generation.
    Unobserved,
}

/// The part of a status that a verdict rests on.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Report {
    Condition(StatusCondition),
    /// Such as `status.phase`. The value is empty if the field only holds the message.
    Field {
        path: Name,
        value: Name,
        message: Message,
    },
    /// `changed` is when the spec was last written.
    Lag {
        generation: i64,
        observed: i64,
        changed: Option<Wall>,
    },
}

impl Health {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Unready | Self::Failing | Self::PartlyFailing | Self::RunFailed)
    }

    /// Nothing more is expected of its controller.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Ready | Self::Resting | Self::Finished)
    }
}

impl Report {
    pub fn since(&self) -> Option<Wall> {
        match self {
            Self::Condition(condition) => condition.since,
            Self::Field { .. } => None,
            Self::Lag { changed, .. } => *changed,
        }
    }

    pub fn message(&self) -> Option<&Message> {
        match self {
            Self::Condition(StatusCondition { message, .. }) | Self::Field { message, .. } => {
                Some(message)
            }
            Self::Lag { .. } => None,
        }
    }

    /// A condition's type and reason, or a field's path and value.
    pub fn names(&self) -> [&str; 2] {
        match self {
            Self::Condition(StatusCondition { kind, reason, .. }) => [kind, reason],
            Self::Field { path, value, .. } => [path, value],
            Self::Lag { .. } => ["status.observedGeneration", ""],
        }
    }
}
