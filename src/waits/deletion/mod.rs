//! What an object that is being deleted waits for.

pub(super) mod collector;
pub(super) mod crd;
pub(super) mod finalizer;
pub(super) mod kubelet;
pub(super) mod namespace;
mod refused;
pub(super) mod volume;

use std::cell::OnceCell;

use hashbrown::{HashMap, HashSet};

use super::{Blocker, Wait};
use crate::evidence::Investigation;
use crate::k8s::finalizers::{CRD_CLEANUP, FOREGROUND, JOB_TRACKING, ORPHAN, PVC_PROTECTION};
use crate::k8s::resources::{NAMESPACES, NODES, PVS, VOLUME_SNAPSHOTS};
use crate::model::cluster::Cluster;
use crate::model::marks::Mark;
use crate::model::object::OwnerRef;
use crate::model::ownership::Children;
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crd::DeletionWarnings;

/// Each costs a read. The rest are judged by their finalizers alone.
const MAX_READ: usize = 500;

/// Look-ups about the objects that are being deleted. Each is built on its first use.
pub struct Deletions<'a, 'w> {
    pub(super) cluster: &'a Cluster,
    pub(super) warnings: Option<&'w DeletionWarnings>,
    /// The PersistentVolumes and nodes whose waits are read, since the model lacks claims,
    /// attachments and the labels of pods.
    read: HashSet<Uid>,
    terminating: OnceCell<Vec<Entry<'a>>>,
    children: OnceCell<Children<'a>>,
    pvc_users: OnceCell<HashMap<Uid, Vec<Entry<'a>>>>,
}

impl<'a, 'w> Deletions<'a, 'w> {
    pub fn new(cluster: &'a Cluster, warnings: Option<&'w DeletionWarnings>) -> Self {
        let (read, terminating, children, pvc_users) = Default::default();
        Self { cluster, warnings, read, terminating, children, pvc_users }
    }

    /// Lets the waits of these objects cost reads.
    pub fn reading(mut self, is_suspect: impl Fn(Entry) -> bool) -> Self {
        let needs_reads =
            |it: &&Entry| [PVS, NODES].contains(&it.api.resource.as_str()) && is_suspect(**it);
        self.read =
            self.all().iter().filter(needs_reads).take(MAX_READ).map(|it| it.object.uid).collect();
        self
    }

    /// Sorted by namespace and name.
    pub fn all(&self) -> &[Entry<'a>] {
        self.terminating.get_or_init(|| {
            let mut all: Vec<Entry> = self.cluster.marked(Mark::Terminating).collect();
            all.sort_unstable_by_key(|entry| entry.address());
            all
        })
    }

    /// Never empty.
    pub(super) fn waits(
        &self,
        entry: Entry<'a>,
        investigation: &mut Investigation<'a, '_>,
    ) -> Vec<Wait<'a>> {
        let kubelet = kubelet::blocker(entry, investigation);
        if let Some(blocker @ Blocker::NodeUnresponsive { .. }) = kubelet {
            return vec![Wait::Blocker(blocker)];
        }
        let mut waits = match entry.api.resource.as_str() {
            NAMESPACES => namespace::waits(self, entry),
            PVS => volume::pv_waits(self, entry, investigation),
            VOLUME_SNAPSHOTS => volume::snapshot_waits(entry, investigation),
            _ => Vec::new(),
        };
        // A volume's finalizers stay until it is unbound and detached, and a snapshot's until its
        // content has gone.
        if !waits.is_empty() && entry.api.resource != NAMESPACES {
            return waits;
        }
        for name in entry.object.meta.finalizers.iter() {
            waits.extend(match name.as_str() {
                FOREGROUND => collector::foreground_waits(self, entry),
                ORPHAN => vec![Wait::Blocker(Blocker::Collector { child: None })],
                CRD_CLEANUP => crd::waits(self, entry),
                PVC_PROTECTION if !self.users_of(entry).is_empty() => {
                    volume::pvc_waits(self, entry)
                }
                JOB_TRACKING if kubelet.is_some() => Vec::new(),
                _ => vec![Wait::Blocker(Blocker::Finalizer(name))],
            });
        }
        if waits.is_empty() {
            waits.push(Wait::Blocker(kubelet.unwrap_or(Blocker::Unknown)));
        }
        waits
    }

    /// Each with its reference. Known only for an owner that has a finalizer.
    fn children(&self, owner: Entry) -> &[(&'a OwnerRef, Entry<'a>)] {
        let children = self.children.get_or_init(|| {
            let owners = self.all().iter().filter(|it| !it.object.meta.finalizers.is_empty());
            self.cluster.children_of(owners.map(|owner| owner.object.uid))
        });
        children.get(&owner.object.uid).map_or(&[], Vec::as_slice)
    }

    pub fn terminating_children(&self, owner: Entry) -> impl Iterator<Item = Entry<'a>> {
        let children = self.children(owner).iter().map(|(_, child)| *child);
        children.filter(|child| child.object.deletion.is_some())
    }

    /// The pods that keep a PVC protected.
    fn users_of(&self, pvc: Entry) -> &[Entry<'a>] {
        let users = self.pvc_users.get_or_init(|| volume::pvc_users(self.cluster, self.all()));
        users.get(&pvc.object.uid).map_or(&[], Vec::as_slice)
    }

    pub(super) fn may_read(&self, entry: Entry) -> bool {
        self.read.contains(&entry.object.uid)
    }
}

/// Waits for the object if it is being deleted. Otherwise it is in the way, as that blocker.
fn wait_for<'a>(object: Entry<'a>, otherwise: Blocker<'a>) -> Wait<'a> {
    if object.object.deletion.is_some() { Wait::Object(object) } else { Wait::Blocker(otherwise) }
}
