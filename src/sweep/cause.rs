//! What a diagnosis gives.

use super::Suspect;
use crate::finding::explanation::Explanation;
use crate::model::Name;
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crate::waits::RootCause;

/// The name of a variant of a check's own enum, so that no finding has a reason which its descriptor lacks.
pub trait Reason: Into<&'static str> + strum::VariantNames {}

impl<T: Into<&'static str> + strum::VariantNames> Reason for T {}

/// Why a suspect is at fault, as a diagnosis found it. It holds all that its words need.
pub trait Cause {
    /// The enum whose names are the descriptor's `reasons`.
    type Reason: Reason;

    fn reason(&self) -> Self::Reason;

    fn explain(&self, suspect: &Suspect) -> Explanation;

    /// What it accounts for, so that the checks of a later tier do not report that again.
    fn explains(&self) -> Vec<Symptom> {
        Vec::new()
    }
}

/// What one check may see, and another's cause explain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Symptom {
    /// An object's Events of one reason.
    Events(Uid, Name),
    /// All of them.
    AllEvents(Uid),
    /// An object's writes and all its Events, with those of what it controls.
    Churn(Uid),
    /// The refusals of a user's requests.
    Refusals(Name),
}

impl Symptom {
    /// What a root cause accounts for, with the objects that wait for it.
    pub fn behind<'a>(
        cause: &RootCause<'a>,
        waiting: impl Iterator<Item = Entry<'a>>,
    ) -> Vec<Self> {
        let named = cause.events.iter().map(|(uid, reason)| Self::Events(*uid, reason.clone()));
        let waiting = waiting.chain(cause.alike.iter().copied());
        named.chain(waiting.map(|entry| Self::AllEvents(entry.object.uid))).collect()
    }
}
