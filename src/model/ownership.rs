//! What the garbage collector makes of an owner reference.
//!
//! It resolves `apiVersion` and `kind` to a resource, looks for `name` in the child's namespace,
//! and only then compares uids. If the first step fails it retries for ever and never acts; if a
//! later one fails it deletes the child.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use hashbrown::{HashMap, HashTable};

use super::catalog::{Access, ApiType, Extent, Resolution, split_api_version};
use super::cluster::Cluster;
use super::marks::Mark;
use super::object::{Node, Object, OwnerRef, SharedMeta};
use super::parts_hash;
use super::size::is_too_long;
use super::table::Entry;
use super::uid::Uid;
use crate::k8s::resources::{NAMESPACES, NODES, REPLICATORS};

/// Real chains of controllers are three or four long; a cycle must end too.
const MAX_CHAIN: usize = 8;

#[derive(Clone, Copy, Debug)]
pub enum Verdict<'a> {
    /// The reference is sound and its owner exists.
    Present(Entry<'a>),
    /// The reference is sound and its owner does not exist: the child is due for collection.
    Absent(&'a Arc<ApiType>),
    /// The uid belongs to a living object that the reference's type, name or namespace misses.
    /// The collector takes the owner for gone, and deletes the child.
    Misdirected(Entry<'a>),
    /// The collector cannot follow the reference, so it never touches the child.
    Frozen(Flaw, Owner<'a>),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    UnresolvableType,
    /// A cluster-scoped child names a namespaced owner.
    NamespacedOwner,
}

/// The object that a frozen reference was meant for.
#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    Alive(Entry<'a>),
    /// With the type that it had, if that is still served.
    Gone(Option<&'a Arc<ApiType>>),
    Unknown,
}

impl Verdict<'_> {
    /// The owner is known not to exist.
    pub fn is_lost(self) -> bool {
        matches!(self, Self::Absent(_) | Self::Frozen(_, Owner::Gone(_)))
    }
}

impl Cluster {
    /// Judges by the last view of each resource, current or not.
    pub fn verdict(&self, namespace: &str, owner: &OwnerRef) -> Verdict<'_> {
        match self.follow(namespace, owner) {
            // A repair would need the owner's name, which has been cut.
            Verdict::Misdirected(found) | Verdict::Frozen(_, Owner::Alive(found))
                if is_too_long(&found.object.name) =>
            {
                Verdict::Unknown
            }
            verdict => verdict,
        }
    }

    fn follow(&self, namespace: &str, owner: &OwnerRef) -> Verdict<'_> {
        if self.shared_uids.contains(&owner.uid) {
            return Verdict::Unknown;
        }
        let api = match self.catalog.resolve(&owner.api_version, &owner.kind) {
            Resolution::Served(api) => api,
            Resolution::Unserved => {
                return Verdict::Frozen(Flaw::UnresolvableType, self.meant(namespace, owner));
            }
            Resolution::Unknown => return self.verdict_without_discovery(owner),
        };
        if api.namespaced && namespace.is_empty() {
            return Verdict::Frozen(Flaw::NamespacedOwner, self.meant(namespace, owner));
        }
        let home = if api.namespaced { namespace } else { "" };
        let at_address =
            |it: &Entry| *it.object.name == *owner.name && it.object.namespace() == home;
        if let Some(found) = self.get(&api.resource, owner.uid) {
            return if at_address(&found) {
                Verdict::Present(found)
            } else {
                Verdict::Misdirected(found)
            };
        }
        let never_exists = api.access == Access::CreateOnly;
        let listed = never_exists || self.coverage.is_listed(&api.resource, home);
        match self.find_uid(owner.uid) {
            Some(found) if listed => Verdict::Misdirected(found),
            // One object under two types, as an OpenShift Project is a Namespace.
            Some(found) if at_address(&found) => Verdict::Present(found),
            None if listed => Verdict::Absent(api),
            _ => Verdict::Unknown,
        }
    }

    /// A dump has no discovery, but a child that lives beside its owner shows the collector's
    /// view: had the wrong type resolved, the child would have been deleted.
    fn verdict_without_discovery(&self, owner: &OwnerRef) -> Verdict<'_> {
        let Some(found) = self.find_uid(owner.uid) else { return Verdict::Unknown };
        let same_type = found.api.group == split_api_version(&owner.api_version).0
            && (found.api.kind == owner.kind || found.api.kind.to_lowercase() == *owner.kind);
        match (same_type, &self.catalog.extent) {
            (true, _) => Verdict::Present(found),
            (false, Extent::Groups(_)) if found.api.answers_to(&owner.kind) => {
                Verdict::Frozen(Flaw::UnresolvableType, Owner::Alive(found))
            }
            (false, _) => Verdict::Unknown,
        }
    }

    fn meant(&self, namespace: &str, owner: &OwnerRef) -> Owner<'_> {
        if let Some(found) = self.find_uid(owner.uid) {
            return Owner::Alive(found);
        }
        let listed = |api: &&Arc<ApiType>| {
            self.coverage.is_listed(&api.resource, if api.namespaced { namespace } else { "" })
        };
        let candidates = || self.catalog.answering_to(&owner.kind);
        match candidates().next() {
            Some(first) if candidates().all(|api| listed(&api)) => Owner::Gone(Some(first)),
            // No type has that name, as when its CRD was deleted, and nothing has the uid. A
            // resource that has just appeared counts as empty, or each new CRD would undo this.
            None if self.catalog.extent == Extent::Everything
                && self
                    .coverage
                    .iter()
                    .all(|(_, _, state)| state.listed || state.appeared.is_some()) =>
            {
                Owner::Gone(None)
            }
            _ => Owner::Unknown,
        }
    }

    fn is_in_doubt(&self, meta: &SharedMeta) -> bool {
        let is_faulty = |owner| {
            !matches!(self.verdict(&meta.namespace, owner), Verdict::Present(_) | Verdict::Unknown)
        };
        meta.extras().former_controller.is_some() || meta.owners.iter().any(is_faulty)
    }

    /// Whether an object that is about to be put needs [`Mark::Doubtful`]. False while a review is due
    /// anyway, as it is during the first lists.
    pub fn doubts(&self, object: &Object) -> bool {
        self.are_doubts_current && self.is_in_doubt(&object.meta)
    }

    /// Any sweep must review the owners if one may have gone, and a full one after anything else that
    /// can change a verdict.
    pub fn is_review_due(&self, is_full_sweep: bool) -> bool {
        !self.are_doubts_current || (is_full_sweep && self.may_verdicts_differ)
    }

    /// Judges every owner reference again if that is due. Returns whether any object is doubtful.
    pub fn review_owners(&mut self, is_full_sweep: bool) -> bool {
        if self.is_review_due(is_full_sweep) {
            // Siblings share their metadata, so each verdict is reached once for all of them.
            let metas = self.metas().filter(|meta| self.is_in_doubt(meta));
            self.mark_doubtful(&metas.map(Arc::as_ptr).collect());
        }
        let lacks_mark = |Entry { api, object }: Entry| {
            self.is_in_doubt(&object.meta)
                && !self.marks(&api.resource, object.uid).has(Mark::Doubtful)
        };
        debug_assert!(
            !(cfg!(test) && is_full_sweep && self.all_entries().any(lacks_mark)),
            "a verdict on an owner reference has changed, and no review was due"
        );
        self.marked(Mark::Doubtful).next().is_some()
    }

    /// The living owner that a reference stands for, sound or not.
    pub fn owner(&self, namespace: &str, owner: &OwnerRef) -> Option<Entry<'_>> {
        match self.verdict(namespace, owner) {
            Verdict::Present(found)
            | Verdict::Misdirected(found)
            | Verdict::Frozen(_, Owner::Alive(found)) => Some(found),
            _ => None,
        }
    }

    /// In one pass over the model.
    pub fn children_of(&self, owners: impl IntoIterator<Item = Uid>) -> Children<'_> {
        let mut children: Children = owners.into_iter().map(|uid| (uid, Vec::new())).collect();
        if children.is_empty() {
            return children;
        }
        for entry in self.all_entries() {
            for owner in &entry.object.meta.owners {
                children.entry(owner.uid).and_modify(|siblings| siblings.push((owner, entry)));
            }
        }
        children
            .values_mut()
            .for_each(|siblings| siblings.sort_unstable_by_key(|(_, it)| it.address()));
        children
    }

    /// An object's controller, that one's controller and so on, as far as they exist.
    pub fn controllers<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = Entry<'a>> {
        let above = |object: &Object| self.owner(object.namespace(), object.controller()?);
        std::iter::successors(above(object), move |entry| above(entry.object)).take(MAX_CHAIN)
    }

    /// An object's metadata, then that of each controller above it.
    pub fn metas_above(&self, object: &Object) -> Vec<Arc<SharedMeta>> {
        let above = self.controllers(object).map(|entry| entry.object);
        std::iter::once(object).chain(above).map(|it| it.meta.clone()).collect()
    }

    /// The Deployment, StatefulSet or DaemonSet above an object, or else its topmost controller.
    pub fn workload_of<'a>(&'a self, object: &'a Object) -> Option<Entry<'a>> {
        let workload = self.controllers(object).find(|it| it.object.workload().is_some());
        workload.or_else(|| self.controllers(object).last())
    }

    /// The workload that an object is or belongs to, or else the object itself.
    pub fn workload_or_self<'a>(&'a self, entry: Entry<'a>) -> Entry<'a> {
        if entry.object.workload().is_some() {
            return entry;
        }
        self.workload_of(entry.object).unwrap_or(entry)
    }

    /// The uid of a pod's workload, or of its controller if the model lacks that.
    pub fn workload_uid(&self, pod: &Object) -> Option<Uid> {
        let controller = pod.controller()?.uid;
        Some(self.workload_of(pod).map_or(controller, |workload| workload.object.uid))
    }

    /// The uid of whatever rolls a pod out: its ReplicaSet's controller, or else its own. Unlike
    /// [`Self::workload_uid`], it stops at a custom workload that has a controller itself.
    pub fn template_owner_uid(&self, pod: &Object) -> Option<Uid> {
        let controller = pod.controller()?.uid;
        match REPLICATORS.iter().find_map(|resource| self.get(resource, controller)) {
            Some(replica_set) => Some(replica_set.object.controller()?.uid),
            None => Some(controller),
        }
    }
}

/// The objects that name each of some uids as an owner, each with its reference.
pub type Children<'a> = HashMap<Uid, Vec<(&'a OwnerRef, Entry<'a>)>>;

/// Look-ups that the model keeps no memory for. Each is built on its first use.
pub struct Index<'a> {
    cluster: &'a Cluster,
    by_name: RefCell<HashMap<&'a str, HashTable<&'a Object>>>,
    unsound: OnceCell<Vec<Entry<'a>>>,
    children: OnceCell<Children<'a>>,
}

impl<'a> Index<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (unsound, children) = Default::default();
        Self { cluster, by_name: RefCell::default(), unsound, children }
    }

    pub fn named(&self, resource: &str, namespace: &str, name: &str) -> Option<Entry<'a>> {
        let table = self.cluster.table(resource)?;
        let mut by_name = self.by_name.borrow_mut();
        let names = by_name.entry(&table.api.resource).or_insert_with(|| {
            let mut names = HashTable::with_capacity(table.len());
            let hash_of = |it: &&Object| parts_hash(&[it.namespace(), &it.name]);
            for Entry { object, .. } in table.entries() {
                names.insert_unique(hash_of(&object), object, hash_of);
            }
            names
        });
        let found = names.find(parts_hash(&[namespace, name]), |it| {
            it.namespace() == namespace && &*it.name == name
        });
        found.map(|object| Entry { api: &table.api, object })
    }

    /// The object that has the name in a reference, but another uid.
    pub fn replacement(
        &self,
        api: &ApiType,
        namespace: &str,
        owner: &OwnerRef,
    ) -> Option<Entry<'a>> {
        let namespace = if api.namespaced { namespace } else { "" };
        self.named(&api.resource, namespace, &owner.name).filter(|it| it.object.uid != owner.uid)
    }

    /// The objects, not being deleted, with a reference in doubt or the marks of a lost controller.
    /// Workloads come first, since a person would open those first.
    pub fn unsound(&self) -> &[Entry<'a>] {
        self.unsound.get_or_init(|| {
            let is_unsound = |it: &Entry| {
                it.object.deletion.is_none() && self.cluster.is_in_doubt(&it.object.meta)
            };
            let mut entries: Vec<Entry> =
                self.cluster.marked(Mark::Doubtful).filter(is_unsound).collect();
            entries.sort_unstable_by_key(|it| (it.object.workload().is_none(), it.address()));
            entries
        })
    }

    /// Itself or its namespace, whose controller is then about to delete it.
    pub fn is_being_deleted(&self, Entry { object, .. }: Entry) -> bool {
        let namespace = || self.named(NAMESPACES, "", object.namespace());
        object.deletion.is_some() || namespace().is_some_and(|it| it.object.deletion.is_some())
    }

    pub fn node(&self, name: &str) -> Option<&'a Node> {
        self.named(NODES, "", name)?.object.node()
    }

    /// Every object that names this uid as an owner, with its reference.
    pub fn children(&self, owner: Uid) -> &[(&'a OwnerRef, Entry<'a>)] {
        let all = self.children.get_or_init(|| {
            let references = self.cluster.metas().flat_map(|meta| &meta.owners);
            self.cluster.children_of(references.map(|it| it.uid))
        });
        all.get(&owner).map_or(&[], Vec::as_slice)
    }
}
