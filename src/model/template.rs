//! A pod template reduced to hashes, since its values can be secret.

use super::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub hash: u64,
    /// Sorted by path.
    pub leaves: Box<[Leaf]>,
    pub configs: Box<[ConfigRef]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    pub path: u32,
    pub value: u32,
}

/// A leaf's readable side.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Such as `spec.containers[web].env[MODE].value`.
    pub path: String,
    pub role: FieldRole,
    pub manager: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldRole {
    Value,
    Image,
    /// The order of a list's items, apart from their content.
    Order,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConfigRef {
    pub kind: ConfigKind,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ConfigKind {
    ConfigMap,
    Secret,
}

impl ConfigKind {
    pub fn kind(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }

    pub fn resource(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmaps",
            Self::Secret => "secrets",
        }
    }
}

impl Template {
    pub fn value_at(&self, path: u32) -> Option<u32> {
        let position = self.leaves.binary_search_by_key(&path, |leaf| leaf.path).ok()?;
        self.leaves.get(position).map(|leaf| leaf.value)
    }
}
