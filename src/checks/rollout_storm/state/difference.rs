//! Compares two pod templates by their hashes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::template::{Field, FieldRole, Fields, Leaf, Template};
use crate::model::value_hash;

/// A change of many fields at once is an upgrade; a storm repeats a few.
const MAX_CHANGED_FIELDS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Difference {
    /// A hash of the template, before and after.
    pub templates: (u64, u64),
    /// The same of its images alone, if one of them changed.
    pub images: Option<(u64, u64)>,
    #[serde(rename = "touched")]
    pub fields: Vec<ChangedField>,
}

#[derive(Serialize, Deserialize)]
pub struct ChangedField {
    /// A hash of its path.
    pub key: u32,
    /// `None` if it was removed. Shared with the rollouts before, since a storm repeats its fields.
    pub field: Option<Arc<Field>>,
    /// Hashes of its old and its new value.
    pub before: Option<u32>,
    pub value: Option<u32>,
}

impl ChangedField {
    pub fn role(&self) -> FieldRole {
        self.field.as_ref().map_or(FieldRole::Value, |field| field.role)
    }
}

impl Difference {
    /// `fields` describes the leaves of `new`. The leaves at the `ignored` paths do not count.
    pub fn between(old: &Template, new: &Template, fields: &Fields, ignored: &[u32]) -> Self {
        let written = (new.leaves.iter())
            .filter(|leaf| old.value_at(leaf.path) != Some(leaf.value))
            .map(|leaf| (leaf, fields.of(*leaf), Some(leaf.value)));
        let removed = old.leaves.iter().filter(|leaf| new.value_at(leaf.path).is_none());
        let mut changed: Vec<ChangedField> = (written
            .chain(removed.map(|leaf| (leaf, None, None))))
        .filter(|(leaf, ..)| !ignored.contains(&leaf.path))
        .map(|(leaf, field, value)| ChangedField {
            key: leaf.path,
            field: field.map(without_stale_manager).map(Arc::new),
            before: old.value_at(leaf.path),
            value,
        })
        .collect();
        // Adding an item changes its list's order too, which is not worth naming.
        if changed.iter().any(|changed| changed.role() != FieldRole::Order) {
            changed.retain(|changed| changed.role() != FieldRole::Order);
        }
        let has_other_image = changed.iter().any(|changed| changed.role() == FieldRole::Image);
        changed
            .sort_by_key(|changed| (changed.field.is_none(), changed.role() != FieldRole::Image));
        changed.truncate(MAX_CHANGED_FIELDS);
        changed.shrink_to_fit();
        Self {
            templates: (fingerprint(old, ignored), fingerprint(new, ignored)),
            images: has_other_image.then(|| image_hashes(old, new, fields)),
            fields: changed,
        }
    }

    pub fn share_fields(&mut self, earlier: &Self) {
        for field in self.fields.iter_mut().filter_map(|changed| changed.field.as_mut()) {
            let mut known = earlier.fields.iter().filter_map(|changed| changed.field.as_ref());
            if let Some(same) = known.find(|known| *known == field) {
                *field = same.clone();
            }
        }
    }

    /// Whether a pod with these images was made from the template before this change.
    pub fn comes_after(&self, images: &[u32]) -> bool {
        let has = |image: Option<u32>| image.is_some_and(|image| images.contains(&image));
        (self.fields.iter().filter(|changed| changed.role() == FieldRole::Image))
            .any(|changed| has(changed.before) && !has(changed.value))
    }
}

/// A reordering moves no field to another manager, so a list's manager is only whoever filled it.
fn without_stale_manager(mut field: Field) -> Field {
    field.manager.take_if(|_| field.role == FieldRole::Order);
    field
}

pub fn fingerprint(template: &Template, ignored: &[u32]) -> u64 {
    hash(template.leaves.iter().copied().filter(|leaf| !ignored.contains(&leaf.path)))
}

fn hash(leaves: impl Iterator<Item = Leaf>) -> u64 {
    let of_leaf = |leaf: Leaf| xxh3_64_with_seed(&leaf.value.to_le_bytes(), leaf.path.into());
    leaves.map(of_leaf).fold(0, u64::wrapping_add)
}

fn image_hashes(old: &Template, new: &Template, fields: &Fields) -> (u64, u64) {
    let images: Vec<Leaf> = described(new, fields)
        .filter(|(_, field)| field.role == FieldRole::Image)
        .map(|(leaf, _)| leaf)
        .collect();
    let before = |leaf: &Leaf| Some(Leaf { path: leaf.path, value: old.value_at(leaf.path)? });
    (hash(images.iter().filter_map(before)), hash(images.iter().copied()))
}

/// The paths of the labels and annotations by which a controller marks a revision's pods as its
/// own. They hold the revision's name, or the hash or number that ends it.
pub fn revision_labels(name: &str, template: &Template, fields: &Fields) -> Vec<u32> {
    let labels = [name, name.rsplit('-').next().unwrap_or(name)].map(value_hash);
    let is_mark = |(leaf, field): &(Leaf, Field)| {
        labels.contains(&leaf.value) && field.path.starts_with("spec.template.metadata.")
    };
    described(template, fields).filter(is_mark).map(|(leaf, _)| leaf.path).collect()
}

fn described(template: &Template, fields: &Fields) -> impl Iterator<Item = (Leaf, Field)> {
    template.leaves.iter().filter_map(|leaf| Some((*leaf, fields.of(*leaf)?)))
}
