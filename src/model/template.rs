//! A pod template reduced to hashes, since its values can be secret.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Name, parts_hash, value_hash};
use crate::k8s::resources::{CONFIG_MAPS, SECRETS};

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Template {
    pub hash: u64,
    /// Sorted by path.
    pub leaves: Box<[Leaf]>,
    pub configs: Box<[ConfigRef]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Leaf {
    pub path: u32,
    pub value: u32,
}

/// A leaf's readable side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// Such as `spec.containers[web].env[MODE].value`.
    pub path: String,
    pub role: FieldRole,
    pub manager: Option<Name>,
}

/// The readable side of all of a template's leaves. Few are ever asked for, so their paths share
/// one buffer until then.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Fields {
    paths: String,
    fields: Vec<PackedField>,
    /// Has the fields that are not here. A workload's revisions have nearly all in common.
    shared: Option<Arc<Fields>>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct PackedField {
    leaf: Leaf,
    path: Range<u32>,
    role: FieldRole,
    manager: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FieldRole {
    Value,
    Image,
    /// The order of a list's items, apart from their content.
    Order,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConfigRef {
    pub kind: ConfigKind,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConfigKind {
    ConfigMap,
    Secret,
}

impl Leaf {
    /// The leaf that a template has if it holds this value under these keys.
    pub fn of(keys: &[&str], value: &str) -> Self {
        Self { path: parts_hash(keys) as u32, value: value_hash(value) }
    }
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
            Self::ConfigMap => CONFIG_MAPS,
            Self::Secret => SECRETS,
        }
    }
}

impl Fields {
    pub fn with_capacity(leaves: usize) -> Self {
        const USUAL_PATH: usize = 64;
        Self {
            paths: String::with_capacity(leaves * USUAL_PATH),
            fields: Vec::with_capacity(leaves),
            shared: None,
        }
    }

    pub fn push(&mut self, leaf: Leaf, path: &str, role: FieldRole, manager: Option<Name>) {
        let start = self.paths.len() as u32;
        self.paths.push_str(path);
        self.fields.push(PackedField { leaf, path: start..self.paths.len() as u32, role, manager });
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// Sorts the fields by path, and gives their leaves in that order.
    pub fn sort_into_leaves(&mut self) -> Box<[Leaf]> {
        self.fields.sort_unstable_by_key(|field| field.leaf.path);
        self.fields.iter().map(|field| field.leaf).collect()
    }

    pub fn of(&self, leaf: Leaf) -> Option<Field> {
        let Some(field) = self.own(leaf) else { return self.shared.as_ref()?.of(leaf) };
        let path = self.path_of(field).to_owned();
        Some(Field { path, role: field.role, manager: field.manager.clone() })
    }

    /// The same fields, of which it holds only those that `shared` lacks.
    pub fn sharing(&self, shared: &Arc<Self>) -> Self {
        let mut rest = Self { shared: Some(shared.clone()), ..Self::default() };
        for field in self.fields.iter().filter(|field| shared.own(field.leaf).is_none()) {
            rest.push(field.leaf, self.path_of(field), field.role, field.manager.clone());
        }
        rest
    }

    fn own(&self, leaf: Leaf) -> Option<&PackedField> {
        let found = self.fields.binary_search_by_key(&leaf.path, |field| field.leaf.path);
        self.fields.get(found.ok()?)
    }

    fn path_of(&self, field: &PackedField) -> &str {
        self.paths.get(field.path.start as usize..field.path.end as usize).unwrap_or_default()
    }
}

impl Template {
    pub fn value_at(&self, path: u32) -> Option<u32> {
        let position = self.leaves.binary_search_by_key(&path, |leaf| leaf.path).ok()?;
        self.leaves.get(position).map(|leaf| leaf.value)
    }
}
