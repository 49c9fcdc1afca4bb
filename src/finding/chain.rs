//! The way from a finding's object down to its root cause, and what changed before it began.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::object::ObjectRef;
use super::text::{Reader, Text};
use crate::model::time::Wall;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub object: ObjectRef,
    /// The next link's object. In the last link, the root cause.
    pub waits_for: String,
}

/// A finding's links before they are rendered.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Links {
    pub objects: Vec<ObjectRef>,
    pub root_cause: Text,
    /// The workload that runs their controller, where it is no link itself.
    pub controller: Option<ObjectRef>,
}

impl Links {
    pub fn render(&self, reader: Reader) -> Vec<Link> {
        let next = self.objects.iter().skip(1).map(ObjectRef::to_string);
        let waits = next.chain([self.root_cause.render(reader)]);
        let link =
            |(object, waits_for): (&ObjectRef, _)| Link { object: object.clone(), waits_for };
        self.objects.iter().zip(waits).map(link).collect()
    }
}

/// A change that Plumbline saw happen.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct EarlierChange {
    pub object: ObjectRef,
    /// Such as `deleted` or `spec changed`.
    pub what: String,
    pub at: Wall,
    /// A field manager, or with an audit log a user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}
