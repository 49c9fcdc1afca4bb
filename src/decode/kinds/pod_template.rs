//! Reduces a pod template to a hash for each leaf, and finds the manager of each.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::field_owners::{Ownership, Steps};
use crate::decode::json::name_of;
use crate::decode::tree::{Tree, in_any_order, in_order};
use crate::model::stable_hash;
use crate::model::template::{ConfigKind, ConfigRef, FieldRole, Fields, Leaf, Template};

/// A controller adds these to its revisions' copies of the template.
const NOT_PART_OF_IT: [&str; 2] = ["pod-template-hash", "$patch"];
/// What identifies an item of a list, in order of preference.
const ITEM_KEYS: [&str; 3] = ["mountPath", "name", "containerPort"];
const USUAL_LEAVES: usize = 64;
/// The leaves beyond these count as one, so that a change in them is still a change.
const MAX_LEAVES: usize = 50_000;
/// Room for the longest key of an annotation. A longer path is shown cut, and compared whole.
const MAX_PATH: usize = 400;
const ROOT: &str = "spec.template";

/// `owners` has the latest writer last.
pub fn reduce(template: &Tree, owners: &[Ownership]) -> (Template, Fields) {
    let mut walk = Walk {
        path: ROOT.to_owned(),
        path_hash: 0,
        hash: 0,
        hash_of_rest: None,
        fields: Fields::with_capacity(USUAL_LEAVES),
        configs: Vec::new(),
    };
    walk.value("", template, owners);
    let Walk { hash, hash_of_rest, mut fields, mut configs, .. } = walk;
    if let Some(rest) = hash_of_rest {
        fields.push(Leaf { path: 0, value: rest as u32 }, ROOT, FieldRole::Value, None);
    }
    let leaves = fields.sort_into_leaves();
    configs.sort();
    configs.dedup();
    // Copied, since a buffer that is cut down in place leaves a hole that little else fits.
    (Template { hash, leaves, configs: configs[..].into() }, fields)
}

struct Walk {
    path: String,
    path_hash: u64,
    hash: u64,
    hash_of_rest: Option<u64>,
    fields: Fields,
    configs: Vec<ConfigRef>,
}

impl Walk {
    fn value(&mut self, key: &str, value: &Tree, owners: &[Ownership]) {
        match value {
            Tree::Null => {}
            Tree::Map(_) => {
                self.note_config(key, value);
                self.map(value, None, owners);
            }
            Tree::List(items) => self.list(items, owners),
            Tree::Scalar(_) if key == "image" => {
                self.leaf(value.digest(), FieldRole::Image, owners)
            }
            Tree::Scalar(_) => self.leaf(value.digest(), FieldRole::Value, owners),
        }
    }

    /// Runs `walk` one step further down the path.
    fn below(&mut self, step: [&str; 3], walk: impl FnOnce(&mut Self)) {
        let (length, hash) = (self.path.len(), self.path_hash);
        for part in step {
            let room = MAX_PATH.saturating_sub(self.path.len());
            self.path.push_str(&part[..part.floor_char_boundary(room)]);
        }
        self.path_hash = xxh3_64_with_seed(step[1].as_bytes(), hash);
        walk(self);
        self.path.truncate(length);
        self.path_hash = hash;
    }

    fn map(&mut self, map: &Tree, identity: Option<&str>, owners: &[Ownership]) {
        let steps = Steps::in_map(owners);
        for (key, value) in map.entries() {
            let key: &str = key;
            if NOT_PART_OF_IT.contains(&key) || identity == Some(key) {
                continue;
            }
            let is_plain = !key.bytes().any(|byte| matches!(byte, b'.' | b'/'));
            let step = if is_plain { [".", key, ""] } else { ["[", key, "]"] };
            self.below(step, |walk| walk.value(key, value, &steps.owners_of_field(key)));
        }
    }

    /// Content and order get separate leaves, so that a mere reordering can be told.
    fn list(&mut self, items: &[Tree], owners: &[Ownership]) {
        let keyed: Option<Vec<_>> = items.iter().map(identify).collect();
        if items.len() > 1 {
            let order = match &keyed {
                Some(keyed) => in_order(keyed.iter().map(|(_, it)| stable_hash(it.as_bytes()))),
                None => in_order(items.iter().map(Tree::digest)),
            };
            self.below(["", "[]", ""], |walk| walk.leaf(order, FieldRole::Order, owners));
        }
        let Some(keyed) = keyed else {
            self.leaf(in_any_order(items.iter().map(Tree::digest)), FieldRole::Value, owners);
            items.iter().for_each(|item| self.note_configs_in("", item));
            return;
        };
        let steps = Steps::in_list(owners);
        for (item, (key, name)) in items.iter().zip(keyed) {
            let owners = steps.owners_of_item(item);
            self.below(["[", name, "]"], |walk| {
                let before = walk.hash;
                walk.map(item, Some(key), &owners);
                if walk.hash == before {
                    walk.leaf(stable_hash(b""), FieldRole::Value, &owners);
                }
            });
        }
    }

    /// A scalar's digest is cut to its `value_hash`, by which a copied resourceVersion is known.
    fn leaf(&mut self, digest: u64, role: FieldRole, owners: &[Ownership]) {
        let hash = xxh3_64_with_seed(&digest.to_le_bytes(), self.path_hash);
        self.hash = self.hash.wrapping_add(hash);
        if self.fields.len() >= MAX_LEAVES {
            self.hash_of_rest = Some(hash.wrapping_add(self.hash_of_rest.unwrap_or(0)));
            return;
        }
        let leaf = Leaf { path: self.path_hash as u32, value: digest as u32 };
        self.fields.push(leaf, &self.path, role, Ownership::manager_among(owners));
    }

    fn note_configs_in(&mut self, key: &str, value: &Tree) {
        self.note_config(key, value);
        value.entries().iter().for_each(|(key, value)| self.note_configs_in(key, value));
    }

    fn note_config(&mut self, key: &str, value: &Tree) {
        let kind = match key {
            "configMap" | "configMapRef" | "configMapKeyRef" => ConfigKind::ConfigMap,
            "secret" | "secretRef" | "secretKeyRef" => ConfigKind::Secret,
            _ => return,
        };
        let name = value.get("name").or_else(|| value.get("secretName")).and_then(Tree::scalar);
        self.configs.extend(name.map(|name| ConfigRef { kind, name: name_of(name) }));
    }
}

/// The key that identifies an item, and that key's value.
fn identify<'a>(item: &'a Tree) -> Option<(&'static str, &'a str)> {
    ITEM_KEYS.into_iter().find_map(|key| Some((key, item.get(key)?.scalar()?)))
}
