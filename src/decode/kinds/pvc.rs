//! PersistentVolumeClaims. Nothing is kept of one that is bound.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::decode::json::{OrEmpty, Text};
use crate::decode::metadata::Metadata;
use crate::decode::protobuf::message;
use crate::model::object::{Detail, PendingPvc};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawPvc<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: OrEmpty<Spec<'a>>,
    status: OrEmpty<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    volume_name: Text<'a>,
    storage_class_name: Text<'a>,
    data_source_ref: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status<'a> {
    #[serde(borrow)]
    phase: Text<'a>,
}

message!(RawPvc { metadata = 1, spec = 2, status = 3 });
message!(Spec { volume_name = 3, storage_class_name = 5, data_source_ref = 8 });
message!(Status { phase = 1 });

impl<'a> RawPvc<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        let Self { metadata, spec, status } = self;
        if &*status.phase != "Pending" {
            return (metadata, Detail::None);
        }
        let annotations = &metadata.annotations;
        let pvc = PendingPvc {
            class: (annotations.storage_class.name_if_any())
                .or_else(|| spec.storage_class_name.name_if_any()),
            names_volume: !spec.volume_name.is_empty(),
            has_node: !annotations.selected_node.is_empty(),
            has_data_source: spec.data_source_ref.is_some(),
        };
        (metadata, Detail::PendingPvc(pvc))
    }
}
