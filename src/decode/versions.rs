//! Compares the successive versions of one object. Each is reduced to hashes as it is read.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::json::RawJson;
use super::tree::{Tree, in_any_order, in_order};
use crate::k8s::pruners::{PRUNERS, Pruner};
use crate::k8s::resources::is_custom_resource;
use crate::model::catalog::ApiType;
use crate::model::size::bounded;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::value_hash;
use crate::model::versions::{ChangeKind, ChangedField, Sample, VersionDiff};

/// Below this depth a value is compared as a whole.
const MAX_DEPTH: usize = 12;
const MAX_FIELDS_FOLLOWED: usize = 1024;
const MAX_FIELDS_REPORTED: usize = 64;
/// The server changes these with every write, or for every new object.
const BOOKKEEPING: [&str; 5] =
    ["resourceVersion", "generation", "managedFields", "uid", "creationTimestamp"];
/// A value that goes back and forth has returned within so many versions.
const VERSIONS_TO_RETURN: usize = 6;

pub struct Comparison {
    sample: Sample,
    /// Of the last event, from which a watch can go on.
    pub resource_version: Option<u64>,
    /// The uid and the resourceVersion of the last version.
    last: Option<(Uid, Option<u64>)>,
    is_complete: bool,
    pruners: Vec<(&'static Pruner, u32)>,
    /// Kubernetes' own lists are keyed by names. In a custom resource, `name` may be anything.
    trusts_names: bool,
    versions: usize,
    previous: Option<Hashed>,
    fields: HashMap<String, Followed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    WantsMore,
    /// There are enough versions, or the object is gone.
    Done,
    /// The watch has failed, as it does when its resourceVersion has expired.
    Failed,
}

/// The default stands for a field that is absent.
#[derive(Default)]
struct Hashed {
    hash: u64,
    /// For a list, a hash that ignores its order.
    unordered: Option<u64>,
    is_time: bool,
    /// See [`ChangedField::has_identifier`].
    has_identifier: bool,
    /// By the step that leads to each, such as `.spec` or `[Ready]`.
    children: BTreeMap<String, Hashed>,
}

struct Followed {
    kind: ChangeKind,
    has_identifier: bool,
    /// The hash of each value that it has had, in order.
    values: Vec<u64>,
}

impl Comparison {
    pub fn new(api: &ApiType, sample: &Sample) -> Self {
        Self {
            sample: sample.clone(),
            resource_version: sample.after,
            last: None,
            is_complete: false,
            pruners: Vec::new(),
            trusts_names: !is_custom_resource(&api.resource),
            versions: 0,
            previous: None,
            fields: HashMap::new(),
        }
    }

    pub fn versions(&self) -> usize {
        self.versions
    }

    /// Takes one line of a watch in JSON.
    pub fn add_event(&mut self, line: &[u8], now: Wall) -> Progress {
        let event: Tree = RawJson(line).parse().unwrap_or_default();
        let kind = event.get("type").and_then(Tree::scalar);
        if kind == Some("ERROR") {
            return Progress::Failed;
        }
        let Some((object, metadata)) =
            event.get("object").and_then(|it| Some((it, it.get("metadata")?)))
        else {
            return Progress::WantsMore;
        };
        let (uid, version) =
            (Uid::of(&metadata.text("uid")), metadata.text("resourceVersion").parse().ok());
        self.resource_version = version.or(self.resource_version);
        let is_next = match self.sample.uid {
            // A watch that starts over repeats the present version.
            Some(wanted) => {
                uid == wanted && (version.is_none() || self.last != Some((uid, version)))
            }
            None => kind != Some("BOOKMARK") && self.last.is_none_or(|(last, _)| last != uid),
        };
        let is_gone = kind == Some("DELETED") && self.sample.uid == Some(uid);
        if is_next && !is_gone && !self.is_complete {
            self.last = Some((uid, version));
            self.note_pruners(metadata);
            self.add(object, now);
        }
        let is_settled = self.sample.patience.is_some()
            && self.versions >= VERSIONS_TO_RETURN
            && self.fields.values().all(|field| field.returns() == 0);
        self.is_complete |= is_gone || is_settled || self.versions >= self.sample.versions;
        if self.is_complete { Progress::Done } else { Progress::WantsMore }
    }

    fn note_pruners(&mut self, metadata: &Tree) {
        let value = |key| {
            ["labels", "annotations"].iter().find_map(|map| metadata.get(map)?.get(key)?.scalar())
        };
        let found =
            PRUNERS.iter().filter_map(|pruner| Some((pruner, value_hash(value(pruner.key)?))));
        self.pruners = found.collect();
    }

    fn add(&mut self, object: &Tree, now: Wall) {
        let mut version = self.reduce(object, "", 0, now);
        if let Some(metadata) = version.children.remove(".metadata") {
            let mut children = metadata.children;
            children.retain(|step, _| !BOOKKEEPING.contains(&step.trim_start_matches('.')));
            version.children.insert(".metadata".to_owned(), Hashed::map(children));
        }
        if self.sample.skips_status {
            version.children.remove(".status");
        }
        let version = Hashed::map(version.children);
        let previous = self.previous.take();
        let is_repeat = previous.as_ref().is_some_and(|previous| previous.hash == version.hash);
        self.versions +=
            usize::from(!(is_repeat && self.sample.skips_status && self.sample.uid.is_some()));
        if let Some(previous) = previous {
            self.compare(&previous, &version, &mut String::new());
        }
        self.previous = Some(version);
    }

    /// `key` is the name of the field that holds the tree.
    fn reduce(&self, tree: &Tree, key: &str, depth: usize, now: Wall) -> Hashed {
        match tree {
            Tree::Map(entries) if depth < MAX_DEPTH => {
                let children = entries
                    .iter()
                    .map(|(key, value)| (step(key), self.reduce(value, key, depth + 1, now)));
                Hashed::map(children.collect())
            }
            Tree::List(items) => {
                let digests: Vec<u64> = items.iter().map(Tree::digest).collect();
                let has_fields =
                    depth < MAX_DEPTH && items.iter().all(|item| !item.entries().is_empty());
                let steps = if has_fields { self.item_steps(items, key) } else { Vec::new() };
                let reduced = items.iter().map(|item| self.reduce(item, "", depth + 1, now));
                Hashed {
                    hash: in_order(digests.iter().copied()),
                    unordered: Some(in_any_order(digests.into_iter())),
                    is_time: false,
                    has_identifier: has_identifier(tree),
                    children: steps.into_iter().zip(reduced).collect(),
                }
            }
            _ => Hashed {
                hash: tree.digest(),
                is_time: tree.scalar().is_some_and(|text| holds_time(text, now)),
                has_identifier: has_identifier(tree),
                ..Hashed::default()
            },
        }
    }

    fn item_steps(&self, items: &[Tree], list: &str) -> Vec<String> {
        let keyed_by = |key: &str| {
            let names = items.iter().map(|item| item.get(key)?.scalar());
            let names: Vec<&str> = names.collect::<Option<_>>()?;
            let is_unique = names.iter().collect::<HashSet<_>>().len() == names.len();
            is_unique.then(|| names.iter().map(|name| format!("[{}]", bounded(name))).collect())
        };
        let steps = match list {
            "conditions" => keyed_by("type"),
            _ if self.trusts_names => keyed_by("name"),
            _ => None,
        };
        steps.unwrap_or_else(|| (0..items.len()).map(|index| format!("[{index}]")).collect())
    }

    fn compare(&mut self, old: &Hashed, new: &Hashed, path: &mut String) {
        if old.hash == new.hash {
            return;
        }
        if old.unordered.is_some() && old.unordered == new.unordered {
            return self.note(path, ChangeKind::Order, old, new);
        }
        // Of what comes or goes as a whole, the path names as much as it has in common.
        let goes_deeper = match (old.children.len(), new.children.len()) {
            (0, 1) | (1, 0) => old.unordered.or(new.unordered).is_none(),
            (before, after) => before > 0 && after > 0,
        };
        if !goes_deeper {
            let kind =
                if old.is_time && new.is_time { ChangeKind::Time } else { ChangeKind::Value };
            return self.note(path, kind, old, new);
        }
        let absent = Hashed::default();
        let added = new.children.keys().filter(|step| !old.children.contains_key(*step));
        let length = path.len();
        for step in old.children.keys().chain(added) {
            path.push_str(step);
            let [before, after] = [old, new].map(|side| side.children.get(step).unwrap_or(&absent));
            self.compare(before, after, path);
            path.truncate(length);
        }
    }

    fn note(&mut self, path: &str, kind: ChangeKind, old: &Hashed, new: &Hashed) {
        let path = &*bounded(path.trim_start_matches('.'));
        if self.fields.len() >= MAX_FIELDS_FOLLOWED && !self.fields.contains_key(path) {
            return;
        }
        let first =
            || Followed { kind, has_identifier: old.has_identifier, values: vec![old.hash] };
        let field = self.fields.entry(path.to_owned()).or_insert_with(first);
        // A timestamp that was absent at first is a timestamp all the same.
        let was_only_added = field.values.len() == 2 && field.values[0] == 0;
        field.kind = if was_only_added { kind } else { field.kind.max(kind) };
        field.has_identifier |= new.has_identifier;
        field.values.push(new.hash);
    }

    pub fn diff(&self, is_metadata_only: bool) -> VersionDiff {
        let changed = |(path, field): (&String, &Followed)| ChangedField {
            path: path.into(),
            kind: field.kind,
            changes: field.values.len() - 1,
            returns: field.returns(),
            has_identifier: field.has_identifier,
            was_absent: field.values.contains(&0),
        };
        let mut fields: Vec<ChangedField> = self.fields.iter().map(changed).collect();
        fields.sort_by(|a, b| b.changes.cmp(&a.changes).then_with(|| a.path.cmp(&b.path)));
        fields.truncate(MAX_FIELDS_REPORTED);
        let (versions, is_complete, pruners) =
            (self.versions, self.is_complete, self.pruners.clone());
        VersionDiff { versions, fields, is_metadata_only, is_complete, pruners }
    }
}

impl Followed {
    fn returns(&self) -> usize {
        self.values.len() - self.values.iter().collect::<HashSet<_>>().len()
    }
}

impl Hashed {
    fn map(children: BTreeMap<String, Self>) -> Self {
        let hashes =
            children.iter().map(|(step, child)| xxh3_64_with_seed(step.as_bytes(), child.hash));
        let has_identifier = children.values().any(|child| child.has_identifier);
        Self { hash: in_any_order(hashes), has_identifier, children, ..Self::default() }
    }
}

fn step(key: &str) -> String {
    let key = bounded(key);
    if key.contains(['.', '/']) { format!("[{key}]") } else { format!(".{key}") }
}

/// Anything but a word, a sentence, or a number with perhaps a unit, such as `512Mi` and `2/3`.
fn has_identifier(tree: &Tree) -> bool {
    let Some(text) = tree.scalar() else {
        let values = tree.entries().iter().map(|(_, value)| value);
        return values.chain(tree.items()).any(has_identifier);
    };
    let digits =
        text.trim_start_matches('-').trim_end_matches(|it: char| it.is_alphabetic() || it == '%');
    let is_number = digits.bytes().all(|it| it.is_ascii_digit() || b"./".contains(&it))
        && digits.matches('.').count() < 2;
    let is_word = text.chars().all(|it| it.is_alphabetic() || it == '_');
    let is_sentence = text.contains(' ') && !text.contains('\n');
    !(is_number || is_word || is_sentence)
}

/// A short text with `12:34:56` in it, or a number that is today in Unix time, in any unit.
fn holds_time(text: &str, now: Wall) -> bool {
    const MAX_TEXT: usize = 512;
    const DAY: f64 = 86_400.0;
    let is_clock = |bytes: &[u8]| {
        let fits = |(byte, form): (&u8, &u8)| {
            if *form == b':' { byte == form } else { byte.is_ascii_digit() }
        };
        bytes.iter().zip(b"00:00:00").all(fits)
    };
    let is_today = |number: f64| {
        [1.0, 1e3, 1e6, 1e9].iter().any(|unit| (number / unit - now.timestamp() as f64).abs() < DAY)
    };
    text.len() <= MAX_TEXT
        && (text.as_bytes().windows(8).any(is_clock) || text.parse().is_ok_and(is_today))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each changed field as `path kind changes/returns`.
    fn changes(group: &str, version: impl Fn(i64) -> Value) -> Vec<String> {
        let sample = Sample {
            uid: Some(Uid::of("u")),
            name: "a".into(),
            after: None,
            skips_status: false,
            versions: 16,
            patience: None,
        };
        let mut comparison = Comparison::new(&ApiType::new(group, "v1", "A", "as", true), &sample);
        for number in 0..5 {
            let mut object = version(number);
            object["metadata"]["uid"] = json!("u");
            object["metadata"]["resourceVersion"] = json!(number);
            let line = json!({"type": "MODIFIED", "object": object}).to_string();
            comparison.add_event(line.as_bytes(), Wall::from_timestamp(1_800_000_000, 0).unwrap());
        }
        let line = |field: &ChangedField| {
            format!("{} {:?} {}/{}", field.path, field.kind, field.changes, field.returns)
        };
        comparison.diff(false).fields.iter().map(line).collect()
    }

    #[test]
    fn times_are_told_from_counts() {
        let status = |number: i64| {
            let ready = json!({"type": "Ready", "lastTransitionTime": format!("2026-01-01T10:00:0{number}Z")});
            json!({"status": {"conditions": [{"type": "Synced"}, ready], "bytes": 1_500_000_000 + number,
                "checked": (1_800_000_000 + number) * 1000}})
        };
        assert_eq!(
            changes("example.com", status),
            [
                "status.bytes Value 4/0",
                "status.checked Time 4/0",
                "status.conditions[Ready].lastTransitionTime Time 4/0"
            ]
        );
    }

    #[test]
    fn a_field_that_comes_and_goes_is_named_once() {
        let webhook = |number: i64| {
            let selector =
                [json!({}), json!({"matchExpressions": [{"key": "a", "operator": "Exists"}]})];
            json!({"webhooks": [{"name": "check", "namespaceSelector": selector[number as usize % 2]}]})
        };
        assert_eq!(
            changes("", webhook),
            ["webhooks[check].namespaceSelector.matchExpressions Value 4/3"]
        );
        assert_eq!(
            changes("example.com", webhook),
            ["webhooks[0].namespaceSelector.matchExpressions Value 4/3"]
        );
        let label = |number: i64| match number % 2 {
            0 => json!({"metadata": {}}),
            _ => json!({"metadata": {"labels": {"example.com/a": "b"}}}),
        };
        assert_eq!(changes("", label), ["metadata.labels[example.com/a] Value 4/3"]);
    }

    #[test]
    fn addresses_and_names_are_told_from_states_and_measurements() {
        for text in ["192.0.2.1", "2001:db8::1", "db-1", "lb.example.com", "v1.2.3", "a: 1\nb: 2"] {
            assert!(has_identifier(&Tree::Scalar(text.into())), "{text}");
        }
        for text in [
            "",
            "Ready",
            "IN_SYNC",
            "true",
            "-3",
            "0.5",
            "2/3",
            "512Mi",
            "15%",
            "Waiting for 1 pod",
        ] {
            assert!(!has_identifier(&Tree::Scalar(text.into())), "{text}");
        }
    }

    #[test]
    fn a_reordered_list_is_one_change() {
        let ports = |number: i64| json!({"spec": {"ports": [{"port": number % 2}, {"port": 1 - number % 2}]}});
        assert_eq!(changes("example.com", ports), ["spec.ports Order 4/3"]);
    }
}
