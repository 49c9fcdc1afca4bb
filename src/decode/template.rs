//! Reduces a pod template to a hash for each leaf, and finds the manager of each.

use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::object::value_hash;
use crate::model::template::{ConfigKind, ConfigRef, Field, FieldRole, Leaf, Template};
use crate::model::{Name, stable_hash};

/// A controller adds these to its revisions' copies of the template.
const NOT_PART_OF_IT: [&str; 2] = ["pod-template-hash", "$patch"];
/// What identifies an item of a list, in order of preference.
const ITEM_KEYS: [&str; 3] = ["mountPath", "name", "containerPort"];

/// A place in one manager's `fieldsV1` tree.
#[derive(Clone, Copy)]
pub struct Ownership<'a> {
    manager: &'a Name,
    fields: &'a Value,
    /// The manager owns an enclosing field as a whole, not this one by name.
    inherited: bool,
}

impl<'a> Ownership<'a> {
    pub fn new(manager: &'a Name, fields: &'a Value) -> Self {
        Self { manager, fields, inherited: false }
    }

    fn descend(self, is_step: impl Fn(&str) -> bool) -> Option<Self> {
        let children = self.fields.as_object()?;
        if children.is_empty() {
            return Some(Self { inherited: true, ..self });
        }
        children.iter().find(|(step, _)| is_step(step)).map(|(_, fields)| Self { fields, ..self })
    }
}

/// `owners` has the latest writer last.
pub fn reduce(template: &Value, owners: &[Ownership]) -> (Template, Vec<Field>) {
    let mut walk = Walk { path: "spec.template".to_owned(), ..Walk::default() };
    walk.value("", template, owners);
    walk.leaves.sort_unstable_by_key(|(leaf, _)| leaf.path);
    walk.configs.sort();
    walk.configs.dedup();
    let (leaves, fields): (Vec<Leaf>, Vec<Field>) = walk.leaves.into_iter().unzip();
    (Template { hash: walk.hash, leaves: leaves.into(), configs: walk.configs.into() }, fields)
}

#[derive(Default)]
struct Walk {
    path: String,
    hash: u64,
    leaves: Vec<(Leaf, Field)>,
    configs: Vec<ConfigRef>,
}

impl Walk {
    fn value(&mut self, key: &str, value: &Value, owners: &[Ownership]) {
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                self.note_config(key, fields);
                self.fields(fields, None, owners);
            }
            Value::Array(items) => self.list(items, owners),
            Value::String(text) if key == "image" => self.leaf(text, FieldRole::Image, owners),
            Value::String(text) => self.leaf(text, FieldRole::Value, owners),
            other => self.leaf(&other.to_string(), FieldRole::Value, owners),
        }
    }

    fn fields(
        &mut self,
        fields: &Map<String, Value>,
        identity: Option<&str>,
        owners: &[Ownership],
    ) {
        let length = self.path.len();
        for (key, value) in fields {
            if NOT_PART_OF_IT.contains(&key.as_str()) || identity == Some(key) {
                continue;
            }
            if key.contains(['.', '/']) {
                self.path.extend(["[", key, "]"]);
            } else {
                self.path.extend([".", key]);
            }
            let is_step = |step: &str| step.strip_prefix("f:") == Some(key);
            let below: Vec<_> = owners.iter().filter_map(|it| it.descend(is_step)).collect();
            self.value(key, value, &below);
            self.path.truncate(length);
        }
    }

    /// Content and order get separate leaves, so that a mere reordering can be told.
    fn list(&mut self, items: &[Value], owners: &[Ownership]) {
        let keyed: Option<Vec<_>> = items.iter().map(identify).collect();
        let mut order: Vec<String> = match &keyed {
            Some(keyed) => keyed.iter().map(|(_, _, name)| name.clone()).collect(),
            None => items.iter().map(Value::to_string).collect(),
        };
        let length = self.path.len();
        if order.len() > 1 {
            self.path.push_str("[]");
            self.leaf(&order.join("\n"), FieldRole::Order, owners);
            self.path.truncate(length);
        }
        let Some(keyed) = keyed else {
            order.sort();
            self.leaf(&order.join("\n"), FieldRole::Value, owners);
            items.iter().for_each(|item| self.note_configs_in("", item));
            return;
        };
        for (item, key, name) in keyed {
            self.path.extend(["[", &name, "]"]);
            let below: Vec<_> =
                owners.iter().filter_map(|it| it.descend(|step| selects(step, item))).collect();
            let before = self.leaves.len();
            self.fields(item, Some(key), &below);
            if self.leaves.len() == before {
                self.leaf("", FieldRole::Value, &below);
            }
            self.path.truncate(length);
        }
    }

    fn leaf(&mut self, value: &str, role: FieldRole, owners: &[Ownership]) {
        let path = stable_hash(self.path.as_bytes());
        self.hash = self.hash.wrapping_add(xxh3_64_with_seed(value.as_bytes(), path));
        let owner = owners.iter().max_by_key(|it| !it.inherited);
        let field =
            Field { path: self.path.clone(), role, manager: owner.map(|it| it.manager.clone()) };
        self.leaves.push((Leaf { path: path as u32, value: value_hash(value) }, field));
    }

    fn note_configs_in(&mut self, key: &str, value: &Value) {
        if let Value::Object(fields) = value {
            self.note_config(key, fields);
            fields.iter().for_each(|(key, value)| self.note_configs_in(key, value));
        }
    }

    fn note_config(&mut self, key: &str, fields: &Map<String, Value>) {
        let kind = match key {
            "configMap" | "configMapRef" | "configMapKeyRef" => ConfigKind::ConfigMap,
            "secret" | "secretRef" | "secretKeyRef" => ConfigKind::Secret,
            _ => return,
        };
        if let Some(Value::String(name)) = fields.get("name").or_else(|| fields.get("secretName")) {
            self.configs.push(ConfigRef { kind, name: name.into() });
        }
    }
}

/// An item's fields, the key that identifies it and that key's value.
fn identify(item: &Value) -> Option<(&Map<String, Value>, &'static str, String)> {
    let fields = item.as_object()?;
    let (key, value) = ITEM_KEYS.into_iter().find_map(|key| Some((key, fields.get(key)?)))?;
    Some((fields, key, value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
}

/// Whether a step such as `k:{"name":"web"}` means this item.
fn selects(step: &str, item: &Map<String, Value>) -> bool {
    let keys =
        step.strip_prefix("k:").and_then(|keys| serde_json::from_str::<Map<_, _>>(keys).ok());
    keys.is_some_and(|keys| keys.iter().all(|(key, value)| item.get(key) == Some(value)))
}
