//! A pod template reduced to hashes, since its values can be secret.

use std::ops::Range;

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

/// The readable side of all of a template's leaves. Few are ever asked for, so their paths share
/// one buffer until then.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    paths: String,
    fields: Vec<(Leaf, Range<usize>, FieldRole, Option<Name>)>,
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

impl Fields {
    pub fn with_capacity(leaves: usize) -> Self {
        const USUAL_PATH: usize = 64;
        Self {
            paths: String::with_capacity(leaves * USUAL_PATH),
            fields: Vec::with_capacity(leaves),
        }
    }

    pub fn push(&mut self, leaf: Leaf, path: &str, role: FieldRole, manager: Option<Name>) {
        let start = self.paths.len();
        self.paths.push_str(path);
        self.fields.push((leaf, start..self.paths.len(), role, manager));
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// Sorts the fields by path, and gives their leaves in that order.
    pub fn sort_into_leaves(&mut self) -> Box<[Leaf]> {
        self.fields.sort_unstable_by_key(|(leaf, ..)| leaf.path);
        self.fields.iter().map(|(leaf, ..)| *leaf).collect()
    }

    /// The field of the leaf at that position.
    pub fn get(&self, position: usize) -> Option<Field> {
        let (_, path, role, manager) = self.fields.get(position)?;
        let path = self.paths.get(path.clone())?.to_owned();
        Some(Field { path, role: *role, manager: manager.clone() })
    }
}

impl Template {
    pub fn value_at(&self, path: u32) -> Option<u32> {
        let position = self.leaves.binary_search_by_key(&path, |leaf| leaf.path).ok()?;
        self.leaves.get(position).map(|leaf| leaf.value)
    }
}
