//! Why an image could not be traced. No variant ever holds a credential or a response body.

use crate::model::coverage::GapReason;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TraceError {
    #[error("it is not an image reference")]
    NoReference,
    #[error("the image has no label that names its source")]
    Unlabelled,
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Failed(String),
}

impl TraceError {
    pub fn reason(&self) -> GapReason {
        match self {
            Self::NoReference | Self::Unlabelled => GapReason::NoSource,
            Self::Refused(_) => GapReason::Forbidden,
            Self::Unreachable(_) | Self::Failed(_) => GapReason::Unavailable,
        }
    }
}
