//! All that is said of a cause, before it is rendered as a [`Finding`](super::Finding).

use super::fix::Advice;
use super::text::{Reader, Text};
use super::{
    Actor, Confidence, Evidence, EvidenceSource, HoldingFinalizer, Moment, ObjectRef, Severity,
};
use crate::k8s::release::Release;
use crate::model::Name;
use crate::model::time::Wall;

/// Each field becomes the finding's field of the same name.
#[derive(Clone, Debug, Default, Hash)]
pub struct Explanation {
    pub severity: Severity,
    pub confidence: Confidence,
    pub summary: Text,
    pub cause: Text,
    pub short_cause: Text,
    pub fix: Advice,
    pub actors: Vec<Actor>,
    pub finalizer: Option<HoldingFinalizer>,
    pub blocks_release: Option<Release>,
    pub timeline: Vec<Moment>,
}

/// Whom a finding is rendered for.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Audience {
    /// False for the reader of a dump.
    pub is_live: bool,
    /// `evidence.messages` lets controllers' own words be shown.
    pub gets_messages: bool,
}

impl Audience {
    pub fn reader(self) -> Reader {
        let Self { is_live, gets_messages } = self;
        Reader { is_live, gets_command: is_live, gets_messages }
    }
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
