//! Follows each manager's `fieldsV1` tree down, beside a walk through the object itself.

use crate::decode::tree::Tree;
use crate::model::{Name, stable_hash};

/// A place in one manager's tree.
#[derive(Clone, Copy)]
pub struct Ownership<'a> {
    manager: &'a Name,
    fields: &'a Tree<'a>,
    /// The manager owns an enclosing field as a whole, not this one by name.
    inherited: bool,
}

impl<'a> Ownership<'a> {
    pub fn new(manager: &'a Name, fields: &'a Tree<'a>) -> Self {
        Self { manager, fields, inherited: false }
    }

    /// The latest of those that own the field by name, or else the latest of all.
    pub fn manager_among(owners: &[Self]) -> Option<Name> {
        owners.iter().max_by_key(|owner| !owner.inherited).map(|owner| owner.manager.clone())
    }
}

/// The ways down from one map or list, sorted so that a long one takes no quadratic time.
pub struct Steps<'o, 'a> {
    owners: &'o [Ownership<'a>],
    /// By `hash`.
    steps: Vec<Step<'a>>,
}

struct Step<'a> {
    /// Of a field's name, or of the value of an item's first key.
    hash: u64,
    /// A position in `owners`.
    owner: usize,
    /// For an item, such as `{"name":"web"}`.
    keys: Tree<'a>,
    fields: &'a Tree<'a>,
}

impl<'o, 'a> Steps<'o, 'a> {
    pub fn in_map(owners: &'o [Ownership<'a>]) -> Self {
        Self::new(owners, |step| {
            Some((stable_hash(step.strip_prefix("f:")?.as_bytes()), Tree::Null))
        })
    }

    pub fn in_list(owners: &'o [Ownership<'a>]) -> Self {
        Self::new(owners, |step| {
            let keys: Tree = serde_json::from_str(step.strip_prefix("k:")?).ok()?;
            Some((keys.entries().first()?.1.digest(), keys))
        })
    }

    fn new(owners: &'o [Ownership<'a>], read: impl Fn(&'a str) -> Option<(u64, Tree<'a>)>) -> Self {
        let mut steps = Vec::new();
        for (owner, ownership) in owners.iter().enumerate() {
            for (step, fields) in ownership.fields.entries() {
                steps.extend(read(step).map(|(hash, keys)| Step { hash, owner, keys, fields }));
            }
        }
        steps.sort_by_key(|step| step.hash);
        Self { owners, steps }
    }

    pub fn owners_of_field(&self, name: &str) -> Vec<Ownership<'a>> {
        self.take(self.with_hash(stable_hash(name.as_bytes())).collect())
    }

    pub fn owners_of_item(&self, item: &Tree) -> Vec<Ownership<'a>> {
        let is_item = |step: &&Step| {
            let mut keys = step.keys.entries().iter();
            keys.all(|(key, value)| item.get(key).and_then(Tree::scalar) == value.scalar())
        };
        let scalars = item.entries().iter().filter(|(_, value)| value.scalar().is_some());
        let candidates = scalars.flat_map(|(_, value)| self.with_hash(value.digest()));
        self.take(candidates.filter(is_item).collect())
    }

    fn with_hash(&self, hash: u64) -> impl Iterator<Item = &Step<'a>> {
        let first = self.steps.partition_point(|step| step.hash < hash);
        self.steps[first..].iter().take_while(move |step| step.hash == hash)
    }

    fn take(&self, steps: Vec<&Step<'a>>) -> Vec<Ownership<'a>> {
        let below = self.owners.iter().enumerate().filter_map(|(position, owner)| {
            if matches!(owner.fields, Tree::Map(children) if children.is_empty()) {
                return Some(Ownership { inherited: true, ..*owner });
            }
            let step = steps.iter().find(|step| step.owner == position)?;
            Some(Ownership { fields: step.fields, ..*owner })
        });
        below.collect()
    }
}
