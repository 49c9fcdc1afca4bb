//! CustomResourceDefinitions. Nearly all of one is its schemas, which are skipped.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::webhook::ClientConfig;
use crate::decode::json::{List, OrEmpty, Text, name_of};
use crate::decode::metadata::Metadata;
use crate::decode::protobuf::message;
use crate::model::Name;
use crate::model::api_use::CrdVersion;
use crate::model::object::{Crd, Detail};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawCrd<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: OrEmpty<Spec<'a>>,
    status: OrEmpty<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec<'a> {
    #[serde(borrow)]
    versions: List<Version<'a>>,
    conversion: OrEmpty<Conversion<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    served: OrEmpty<bool>,
    storage: OrEmpty<bool>,
    deprecated: OrEmpty<bool>,
    additional_printer_columns: List<Column<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Column<'a> {
    #[serde(borrow)]
    json_path: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conversion<'a> {
    #[serde(borrow)]
    strategy: Text<'a>,
    webhook: OrEmpty<Webhook<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook<'a> {
    #[serde(borrow)]
    client_config: OrEmpty<ClientConfig<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    stored_versions: List<Text<'a>>,
}

message!(RawCrd { metadata = 1, spec = 2, status = 3 });
message!(Spec { versions = 7, conversion = 9 });
message!(Version { name = 1, served = 2, storage = 3, additional_printer_columns = 6,
    deprecated = 7 });
message!(Column { json_path = 6 });
message!(Conversion { strategy = 1, webhook = 2 });
message!(Webhook { client_config = 2 });
message!(Status { stored_versions = 3 });

impl<'a> RawCrd<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        let conversion = &self.spec.conversion;
        let is_called = &*conversion.strategy == "Webhook" && self.has_versions_to_convert();
        let conversion = is_called.then(|| conversion.webhook.client_config.spec());
        let (versions, shown_conditions) = (self.versions(), self.shown_conditions());
        let detail = if versions.iter().any(CrdVersion::is_retiring) || !shown_conditions.is_empty()
        {
            Detail::Crd(Box::new(Crd { conversion, versions, shown_conditions }))
        } else {
            conversion.map_or(Detail::None, |webhook| Detail::Webhooks([webhook].into()))
        };
        (self.metadata, detail)
    }

    fn versions(&self) -> Vec<CrdVersion> {
        let stored: BTreeSet<&str> =
            self.status.stored_versions.iter().map(|name| &**name).collect();
        let versions = self.spec.versions.iter().map(|version| CrdVersion {
            name: version.name.name(),
            served: *version.served,
            storage: *version.storage,
            deprecated: *version.deprecated,
            is_stored: stored.contains(&*version.name),
        });
        versions.collect()
    }

    /// From paths such as `.status.conditions[?(@.type=="Ready")].status`.
    fn shown_conditions(&self) -> Vec<Name> {
        let columns = self.spec.versions.iter().flat_map(|it| it.additional_printer_columns.iter());
        let types = columns.filter_map(|column| {
            column.json_path.split_once("@.type")?.1.split(['"', '\'']).nth(1)
        });
        BTreeSet::from_iter(types).into_iter().map(name_of).collect()
    }

    /// With one version in use, the API server never calls the webhook.
    fn has_versions_to_convert(&self) -> bool {
        let in_use =
            self.spec.versions.iter().filter(|version| *version.served || *version.storage);
        let mut names =
            in_use.map(|version| &version.name).chain(self.status.stored_versions.iter());
        names.next().is_some_and(|first| names.any(|name| **name != **first))
    }
}
