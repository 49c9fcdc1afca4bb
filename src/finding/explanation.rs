//! All that is said of a cause, before it is rendered as a [`Finding`](super::Finding).

pub use super::evidence::{Citation, Citations, FullyRead};
use super::fix::Advice;
pub use super::text::Audience;
use super::text::Text;
use super::{Actor, Confidence, HoldingFinalizer, Moment, Severity};
use crate::k8s::release::Release;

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
