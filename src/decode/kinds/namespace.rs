//! Namespaces.

use serde::Deserialize;

use crate::decode::json::{ConditionsOnly, List, OrEmpty, Text};
use crate::decode::metadata::Metadata;
use crate::model::message::Message;
use crate::model::object::{Detail, NamespaceStatus};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawNamespace<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: OrEmpty<Spec<'a>>,
    status: OrEmpty<ConditionsOnly<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec<'a> {
    #[serde(borrow)]
    finalizers: List<Text<'a>>,
}

impl<'a> RawNamespace<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        let message = |kind| {
            self.status
                .conditions
                .with(kind, "True")
                .map(|condition| Message::new(&condition.message))
        };
        let status = NamespaceStatus {
            undiscoverable: message("NamespaceDeletionDiscoveryFailure"),
            content_failure: message("NamespaceDeletionContentFailure"),
            spec_finalizers: self.spec.finalizers.iter().map(Text::name).collect(),
            content: message("NamespaceContentRemaining"),
            finalizers: message("NamespaceFinalizersRemaining"),
        };
        (self.metadata, Detail::Namespace(Box::new(status)))
    }
}
