//! What an ordinary `kubectl delete` would take with it, and what it would leave.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use serde::Serialize;

use super::tree;
use crate::context::Context;
use crate::finding::ObjectRef;
use crate::format;
use crate::k8s::finalizers::is_removed_by_kubernetes;
use crate::k8s::resources::{CRDS, NAMESPACES, PVCS};
use crate::model::cluster::Cluster;
use crate::model::ownership::{Index, Verdict};
use crate::model::table::Entry;
use crate::model::uid::Uid;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeleteImpact {
    /// The other objects that would go, counted by kind.
    pub also_deleted: BTreeMap<String, u64>,
    pub left_behind: Vec<Remark>,
    /// Those that would go only once a controller has removed their finalizers.
    pub waits_for: Vec<Remark>,
    /// Those whose going may take more with it than owner references show.
    pub may_delete_more: Vec<Remark>,
}

/// An object, and why it is listed.
#[derive(Debug, Serialize)]
pub struct Remark {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub because: String,
}

impl Remark {
    pub(super) fn new(object: impl Into<ObjectRef>, because: impl Into<String>) -> Self {
        Self { object: object.into(), because: because.into() }
    }
}

pub(super) fn of<'a>(context: Context<'a>, index: &Index<'a>, target: Entry<'a>) -> DeleteImpact {
    let mut deleted = vec![target];
    deleted.extend(contents(context.cluster, target));
    let mut uids: HashSet<Uid> = deleted.iter().map(|it| it.object.uid).collect();
    // A child of two owners is looked at once for each, and goes with the later one.
    let mut visited = 0;
    while let Some(owner) = deleted.get(visited).copied() {
        visited += 1;
        for (_, child) in index.children(owner.object.uid) {
            if why_it_stays(context, *child, &uids).is_none() && uids.insert(child.object.uid) {
                deleted.push(*child);
            }
        }
    }
    let mut also_deleted = BTreeMap::new();
    for entry in deleted.iter().skip(1) {
        *also_deleted.entry(entry.api.kind.to_string()).or_default() += 1;
    }
    let waits_for = deleted.iter().filter_map(|entry| finalizers(*entry)).collect();
    let may_delete_more = deleted.iter().filter_map(|entry| further_loss(*entry)).collect();
    let left_behind = left_behind(context, index, &deleted, &uids);
    DeleteImpact { also_deleted, left_behind, waits_for, may_delete_more }
}

/// What goes with a namespace or a CRD, though it has no reference to it.
fn contents<'a>(cluster: &'a Cluster, target: Entry<'a>) -> Vec<Entry<'a>> {
    let name = &*target.object.name;
    match target.api.resource.as_str() {
        NAMESPACES => cluster.all_entries().filter(|it| it.object.namespace() == name).collect(),
        CRDS => cluster.entries(name).collect(),
        _ => Vec::new(),
    }
}

/// Why the collector would not take this child, if it would not.
fn why_it_stays(context: Context, child: Entry, deleted: &HashSet<Uid>) -> Option<String> {
    child.object.meta.owners.iter().find_map(|reference| {
        match context.cluster.verdict(child.object.namespace(), reference) {
            Verdict::Frozen(flaw, _) => {
                let hangs = reference.blocks_deletion && deleted.contains(&reference.uid);
                let more = if hangs { "; a foreground delete would hang on it" } else { "" };
                Some(format!("it leaks: {}{more}", tree::describe(context, flaw, reference)))
            }
            _ if deleted.contains(&reference.uid) => None,
            Verdict::Present(owner) => Some(format!("{} owns it too", ObjectRef::from(owner))),
            Verdict::Unknown => Some(format!(
                "if its other owner exists: {} {} was not read",
                reference.kind, reference.name
            )),
            Verdict::Absent(_) | Verdict::Misdirected(_) => None,
        }
    })
}

fn left_behind(
    context: Context,
    index: &Index,
    deleted: &[Entry],
    uids: &HashSet<Uid>,
) -> Vec<Remark> {
    let mut listed = uids.clone();
    let mut remarks = Vec::new();
    for (_, child) in deleted.iter().flat_map(|owner| index.children(owner.object.uid)) {
        if listed.insert(child.object.uid) {
            remarks.extend(why_it_stays(context, *child, uids).map(|why| Remark::new(*child, why)));
        }
    }
    for user in deleted {
        let names = user.object.claims();
        for pvc in names.filter_map(|name| index.named(PVCS, user.object.namespace(), &name)) {
            if listed.insert(pvc.object.uid) {
                let why =
                    format!("{} uses it, but nothing deleted owns it", ObjectRef::from(*user));
                remarks.push(Remark::new(pvc, why));
            }
        }
    }
    remarks
}

fn finalizers(entry: Entry) -> Option<Remark> {
    foreign_finalizers(entry).map(|finalizers| Remark::new(entry, finalizers))
}

fn further_loss(entry: Entry) -> Option<Remark> {
    let because = match foreign_finalizers(entry) {
        Some(finalizers) => format!("the controller behind its {finalizers} may delete more"),
        None if entry.api.resource == PVCS => {
            "its PersistentVolume and the data go too if the reclaim policy is Delete".to_owned()
        }
        None => return None,
    };
    Some(Remark::new(entry, because))
}

/// Kubernetes removes its own without being asked.
fn foreign_finalizers(entry: Entry) -> Option<String> {
    let all = entry.object.meta.finalizers.iter();
    let foreign: Vec<_> = all.filter(|finalizer| !is_removed_by_kubernetes(finalizer)).collect();
    let noun = format::agree(foreign.len() as u64, "finalizer", "finalizers");
    (!foreign.is_empty()).then(|| format!("{noun} {}", format::list(foreign)))
}
