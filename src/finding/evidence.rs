//! What a finding's cause rests on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::object::ObjectRef;
use super::text::{Audience, Text};
use crate::model::Name;
use crate::model::time::Wall;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub source: EvidenceSource,
    pub object: ObjectRef,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Wall>,
    /// In a dump, the file that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// In the order in which evidence is shown.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum EvidenceSource {
    Condition,
    Event,
    Webhook,
    Audit,
    Write,
    Field,
}

/// What a cause rests on, and what could not be read for it.
#[derive(Clone, Debug, Default, Hash)]
pub struct Citations {
    pub cited: Vec<Citation>,
    /// A sentence for each thing that could not be read.
    pub unread: Vec<String>,
    /// An answer is due within seconds, so the finding should neither start nor change yet.
    pub is_awaited: bool,
}

/// A piece of [`Evidence`] before it is rendered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Citation {
    pub source: EvidenceSource,
    pub object: ObjectRef,
    pub text: Text,
    /// A time that was seen, never one that was worked out.
    pub at: Option<Wall>,
    pub file: Option<Name>,
}

/// Proof that everything which was asked for has been read. A destructive command needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FullyRead(());

impl Citations {
    pub fn fully_read(&self) -> Option<FullyRead> {
        (self.unread.is_empty() && !self.is_awaited).then_some(FullyRead(()))
    }

    /// A controller's own words come first.
    pub fn render(&self, audience: Audience) -> Vec<Evidence> {
        let mut all = Vec::new();
        for Citation { source, object, text, at, file } in &self.cited {
            let (text, file) = (text.render(audience.reader()), file.as_ref().map(Name::to_string));
            let evidence =
                Evidence { source: *source, object: object.clone(), text, at: *at, file };
            if !all.contains(&evidence) {
                all.push(evidence);
            }
        }
        all.sort_by_key(|evidence| evidence.source);
        all
    }
}
