//! What two findings have in common if they are one fault.

use crate::finding::ObjectRef;
use crate::model::catalog::split_api_version;
use crate::model::parts_hash;
use crate::model::table::Entry;

/// An object, which need not exist, or a named cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Root(u64);

impl Root {
    pub fn named(parts: &[&str]) -> Self {
        Self(parts_hash(parts))
    }
}

impl From<&ObjectRef> for Root {
    fn from(ObjectRef { api_version, kind, namespace, name, .. }: &ObjectRef) -> Self {
        Self::named(&[split_api_version(api_version).0, kind, namespace, name])
    }
}

impl From<Entry<'_>> for Root {
    fn from(Entry { api, object }: Entry) -> Self {
        Self::named(&[&api.group, &api.kind, object.namespace(), &object.name])
    }
}

impl From<Root> for u64 {
    fn from(root: Root) -> Self {
        root.0
    }
}
