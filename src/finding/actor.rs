//! Who did what a finding is about.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Actor {
    /// What it did, where a finding has actors in several parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// What it did that to, as `ConfigMap ops/settings`, if not to the finding's own object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub impersonating: Option<String>,
    /// It is named only by an admission review, which anyone who can reach the intake can send.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// Absent if a record names it: an audit record, or the field manager of the write itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certainty: Option<Certainty>,
    /// A field manager or an Event's source: the client's own choice of name, not an identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// As `Deployment/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Only with `--trace-source`: one for each image that could be traced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
}

/// How sure it is that an actor did it, where only clues point to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    Probable,
    Possible,
}

impl Certainty {
    pub fn adverb(self) -> &'static str {
        match self {
            Self::Probable => "probably",
            Self::Possible => "possibly",
        }
    }
}

/// Where an image's labels say that it was built from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub image: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

#[cfg(test)]
impl Actor {
    pub fn manager(name: &str) -> Self {
        Self { manager: Some(name.to_owned()), ..Self::default() }
    }
}
