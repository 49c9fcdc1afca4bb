//! The commands that repair owner references, or delete or show the children that hold them.
//!
//! A command may be run long after it was printed, or twice. So each first checks that the objects
//! are still the ones that were meant.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::finding::MAX_RELATED;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, When, text};
use crate::model::catalog::ApiType;
use crate::model::cluster::Cluster;
use crate::model::object::OwnerRef;
use crate::model::ownership::Verdict;
use crate::model::table::Entry;

/// A command for more children than this could not be pasted, so none that changes them is offered.
pub const MAX_CHANGED: usize = 500;

/// A child, with its reference to the owner in question.
pub type Child<'a> = (Entry<'a>, &'a OwnerRef);

/// The owner that references are meant for.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub api: &'a ApiType,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: String,
}

/// What is to be done to each child's reference.
#[derive(Debug, Default)]
pub struct Repairs<'a> {
    /// The command stops unless this object exists.
    pub target: Option<Target<'a>>,
    pub to_correct: Vec<Child<'a>>,
    pub to_remove: Vec<Child<'a>>,
}

impl<'a> From<Entry<'a>> for Target<'a> {
    fn from(Entry { api, object }: Entry<'a>) -> Self {
        Self { api, namespace: object.namespace(), name: &object.name, uid: object.uid_text() }
    }
}

impl Repairs<'_> {
    pub fn len(&self) -> usize {
        self.to_correct.len() + self.to_remove.len()
    }

    pub fn command(&self, cluster: &Cluster) -> Option<Text> {
        if !(1..=MAX_CHANGED).contains(&self.len()) {
            return None;
        }
        let mut steps = Vec::new();
        if let Some(target) = &self.target {
            let owner = format!("{}/{}", target.api.resource, target.name);
            steps.push(require(target.namespace, &[owner], "{.metadata.uid}", &target.uid));
            steps.extend(patches(&self.to_correct, Some(target), cluster));
        }
        steps.extend(patches(&self.to_remove, None, cluster));
        Some(Text::join(steps, " && "))
    }
}

/// Children that need the same patch share one call. With no target the reference is removed.
fn patches(children: &[Child], target: Option<&Target>, cluster: &Cluster) -> Vec<Text> {
    let mut alike: BTreeMap<(&str, Vec<String>), Vec<String>> = BTreeMap::new();
    for &(child, reference) in children {
        let tries = positions(child, reference, cluster);
        let tries = tries.map(|position| patch(position, reference, target).to_string()).collect();
        alike.entry((child.object.namespace(), tries)).or_default().push(address(child));
    }
    let mut steps = Vec::new();
    for ((namespace, tries), names) in &alike {
        let call = |names: &[String], patch: &str| {
            kubectl_on_all(namespace, "patch", names, &["--type=json", "-p", patch])
        };
        if let [only] = &tries[..] {
            steps.push(call(names, only));
            continue;
        }
        steps.extend(names.chunks(1).map(|name| {
            let calls = tries.iter().map(|patch| call(name, patch));
            text!("{ " {Text::join(calls, " || ")} "; }")
        }));
    }
    steps
}

/// Where the reference is, and where it moves to if the faulty ones before it are removed first.
fn positions(
    child: Entry,
    reference: &OwnerRef,
    cluster: &Cluster,
) -> impl Iterator<Item = usize> + use<> {
    /// Real objects have a few owners; the command must stay short for one that has hundreds.
    const MAX_SHIFT: usize = 3;
    let earlier = child.object.meta.owners.iter().take_while(|other| *other != reference);
    let may_go = |other: &&OwnerRef| {
        !matches!(cluster.verdict(child.object.namespace(), other), Verdict::Present(_))
    };
    let position = earlier.clone().count();
    (position - earlier.filter(may_go).count().min(MAX_SHIFT)..=position).rev()
}

/// The test makes the patch fail, rather than hit another reference, if the list has changed.
fn patch(position: usize, reference: &OwnerRef, target: Option<&Target>) -> Value {
    let path = format!("/metadata/ownerReferences/{position}");
    let test = json!({"op": "test", "path": format!("{path}/uid"), "value": reference.uid_text()});
    let Some(target) = target else { return json!([test, {"op": "remove", "path": path}]) };
    let fields = [
        ("apiVersion", reference.api_version.to_string(), target.api.api_version()),
        ("kind", reference.kind.to_string(), target.api.kind.to_string()),
        ("name", reference.name.to_string(), target.name.to_owned()),
        ("uid", reference.uid_text(), target.uid.clone()),
    ];
    let wrong = fields.into_iter().filter(|(_, written, right)| written != right);
    let changes = wrong.map(|(field, _, right)| {
        json!({"op": "replace", "path": format!("{path}/{field}"), "value": right})
    });
    std::iter::once(test).chain(changes).collect()
}

/// It deletes nothing in a namespace unless each child there still has that owner and no other.
pub fn delete_all(children: &[Entry], owner_uid: &str) -> Option<Text> {
    let steps = by_namespace(children).into_iter().flat_map(|(namespace, names)| {
        let owners = "{.metadata.ownerReferences[*].uid}";
        [
            require(namespace, &names, owners, owner_uid),
            kubectl_on_all(namespace, "delete", &names, &[]),
        ]
    });
    (children.len() <= MAX_CHANGED).then(|| Text::join(steps, " && "))
}

/// That advice, with a command that only shows the children.
pub fn show_all(advice: Text, children: &[Entry], flags: &[&str]) -> Advice {
    let shown = &children[..children.len().min(MAX_RELATED)];
    let namespaces = by_namespace(shown).into_iter();
    let calls =
        namespaces.map(|(namespace, names)| kubectl_on_all(namespace, "get", &names, flags));
    let what = match children.len() {
        1 => text!("it"),
        all if all == shown.len() => text!("them"),
        all => text!("the first " {shown.len()} " of " {all}),
    };
    let shows = text!(" The command only shows " {what} ".").only(When::WithCommand);
    Advice::look(text!({advice} {shows}), Text::join(calls, " && "))
}

/// It checks the uid first, since `kubectl delete` takes no precondition.
pub fn delete(entry: Entry) -> Text {
    let (namespace, names) = (entry.object.namespace(), [address(entry)]);
    let is_same = require(namespace, &names, "{.metadata.uid}", &entry.object.uid_text());
    text!({is_same} " && " {kubectl_on_all(namespace, "delete", &names, &[])})
}

/// With no timeout, `kubectl wait` looks once and fails unless the value is there.
pub fn require(namespace: &str, names: &[String], path: &str, value: &str) -> Text {
    let condition = format!("--for=jsonpath={path}={value}");
    kubectl_on_all(namespace, "wait", names, &[&condition, "--timeout=0"])
}

fn kubectl_on_all(namespace: &str, verb: &str, names: &[String], flags: &[&str]) -> Text {
    let names = names.iter().map(String::as_str);
    let words: Vec<&str> = [verb].into_iter().chain(names).chain(flags.iter().copied()).collect();
    kubectl(namespace, &words)
}

fn by_namespace<'a>(children: &[Entry<'a>]) -> BTreeMap<&'a str, Vec<String>> {
    let mut names: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for child in children {
        names.entry(child.object.namespace()).or_default().push(address(*child));
    }
    names
}

fn address(entry: Entry) -> String {
    format!("{}/{}", entry.api.resource, entry.object.name)
}
