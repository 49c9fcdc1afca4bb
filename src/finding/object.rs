//! The objects that a finding names.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::event::Regarding;
use crate::model::object::OwnerRef;
use crate::model::table::Entry;

/// How many objects a finding lists beside its own, in each role.
pub const MAX_RELATED: usize = 20;

/// Empty fields are unknown or do not apply, and are left out.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Related {
    pub role: Role,
    #[serde(flatten)]
    pub object: ObjectRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The owner that the finding's object names, or named.
    Owner,
    /// The object that now has the lost owner's name.
    Replacement,
    /// Another object with the same fault.
    Sibling,
    /// The next link of a deletion's chain, in order from the finding's object down.
    WaitsFor,
    /// What stands at the end of a chain or holds up a rollout: a node, a pod, an APIService.
    Blocker,
    /// It is stuck behind the same root cause, and has no finding of its own.
    HeldUp,
    Workload,
    /// The ConfigMap or Secret whose changes start the rollouts.
    Trigger,
    SharesTrigger,
    /// A calling pod or its workload.
    Caller,
}

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: String::new(),
        }
    }

    /// An owner as its child's reference describes it.
    pub fn named_by(owner: &OwnerRef, namespace: &str) -> Self {
        Self {
            uid: owner.uid_text(),
            ..Self::new(&owner.api_version, &owner.kind, namespace, &owner.name)
        }
    }

    /// The namespace that it is in, or that it is.
    pub fn home(&self) -> &str {
        if self.kind == "Namespace" { &self.name } else { &self.namespace }
    }

    pub fn in_role(self, role: Role) -> Related {
        Related { role, object: self }
    }
}

impl From<Entry<'_>> for ObjectRef {
    fn from(Entry { api, object }: Entry<'_>) -> Self {
        let named = Self::new(&api.api_version(), &api.kind, object.namespace(), &object.name);
        Self { uid: object.uid_text(), ..named }
    }
}

/// Without a uid, since an Event may give any.
impl From<&Regarding> for ObjectRef {
    fn from(Regarding { api_version, kind, namespace, name, .. }: &Regarding) -> Self {
        Self::new(api_version, kind, namespace, name)
    }
}

/// `Deployment ops/web`, or `Node worker-1`.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.kind.is_empty() { "" } else { " " };
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{space}{}{slash}{}", self.kind, self.namespace, self.name)
    }
}
