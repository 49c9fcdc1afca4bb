//! All that is said of a cause, before it is rendered as a [`Finding`](super::Finding).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::actor::Actor;
use super::chain::Links;
use super::fix::Advice;
use super::text::{Reader, Text};
use crate::k8s::release::Release;
use crate::model::time::Wall;

/// Each field becomes the finding's field of the same name.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Explanation {
    pub severity: Severity,
    pub confidence: Confidence,
    pub summary: Text,
    pub cause: Text,
    pub short_cause: Text,
    pub fix: Advice,
    /// It becomes the `chain`.
    pub links: Links,
    pub actors: Vec<Actor>,
    pub finalizer: Option<HoldingFinalizer>,
    pub blocks_release: Option<Release>,
    pub timeline: Vec<Moment>,
}

impl Explanation {
    /// Only its sentences, and of those only what this reader gets.
    pub fn sentences_for(&self, reader: Reader) -> Self {
        let [summary, cause, short_cause, text] =
            [&self.summary, &self.cause, &self.short_cause, &self.fix.text]
                .map(|text| text.for_reader(reader));
        let fix = Advice { text, command: self.fix.command.clone() };
        Self { summary, cause, short_cause, fix, ..Self::default() }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(into = "&'static str", rename_all = "kebab-case")]
#[schemars(!into)]
pub enum Severity {
    Info,
    #[default]
    Warning,
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

impl From<Severity> for &'static str {
    fn from(severity: Severity) -> Self {
        severity.name()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    #[default]
    Observed,
    Inferred,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct HoldingFinalizer {
    pub name: String,
    /// Who is to remove it, if the evidence shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Moment {
    pub at: Wall,
    pub what: String,
}
