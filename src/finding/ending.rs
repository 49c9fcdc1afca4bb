//! Whether a finding has ended, and why.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::time::Wall;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EndReason {
    /// Its check sees all that it rests on, and none of its objects is still at fault.
    Fixed,
    /// Some of its objects are now in other findings, its `successors`.
    Superseded,
    /// An incident, a storm or the use of an API was not repeated.
    Expired,
    /// An ignore rule, the annotation or the baseline began to match it.
    Ignored,
    /// Its check was switched off.
    CheckOff,
    /// Its namespace is no longer watched.
    OutOfScope,
    /// Its end was not seen, so `ended` is only when that was noticed.
    Unknown,
}

impl EndReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::Superseded => "superseded",
            Self::Expired => "expired",
            Self::Ignored => "ignored",
            Self::CheckOff => "check-off",
            Self::OutOfScope => "out-of-scope",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Started,
    /// It fires again after a restart of Plumbline.
    Resumed,
    /// An incident happened again.
    Occurred,
    Changed,
    Ended,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Firing,
    Ended,
}

// The JSON of a finding's `ended`. The state is derived from it, so the two cannot disagree.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StateFields {
    state: State,
    /// When it was over.
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<Wall>,
}

pub fn serialize<S: Serializer>(ended: &Option<Wall>, output: S) -> Result<S::Ok, S::Error> {
    let state = if ended.is_some() { State::Ended } else { State::Firing };
    StateFields { state, ended: *ended }.serialize(output)
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Wall>, D::Error> {
    Ok(StateFields::deserialize(input)?.ended)
}
