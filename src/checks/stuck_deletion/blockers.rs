//! What one terminating object waits for.

use std::cell::RefCell;

use hashbrown::HashMap;

use super::namespace::{self, Holds};
use super::volumes::{self, Volume};
use crate::checks::Sweep;
use crate::k8s::finalizers::{
    CRD_CLEANUP, FOREGROUND, JOB_TRACKING, ORPHAN, PV_PROTECTION, PVC_PROTECTION,
};
use crate::k8s::resources::{
    CRDS, NAMESPACES, NODES, PVS, VOLUME_SNAPSHOT_CONTENTS, VOLUME_SNAPSHOTS,
};
use crate::model::Name;
use crate::model::catalog::Extent;
use crate::model::cluster::Cluster;
use crate::model::message::Message;
use crate::model::object::{NamespaceStatus, OwnerRef};
use crate::model::ownership::{Children, Index, Verdict};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;

#[derive(Clone, Copy, Debug)]
pub enum Blocker<'a> {
    /// Another terminating object, which has blockers of its own.
    WaitsFor(Entry<'a>),
    End(Hold<'a>),
}

/// What holds an object directly. Why it does is for the diagnosis to find.
#[derive(Clone, Copy, Debug)]
pub enum Hold<'a> {
    Finalizer(&'a Name),
    /// In a namespace's `spec.finalizers`.
    SpecFinalizer(&'a Name),
    /// The namespace controller reports finalizers on content that we cannot see.
    UnseenFinalizer(&'a NamespaceStatus),
    /// The namespace controller reports that it cannot delete some of the content.
    ContentFailure(&'a Message),
    /// A blocking child that the collector cannot reach, or the object itself.
    BrokenReference {
        child: Entry<'a>,
        reference: &'a OwnerRef,
    },
    /// With its APIService, if those can be seen.
    UnavailableApi(Option<Entry<'a>>),
    /// `node` is `None` if the Node no longer exists.
    NodeUnresponsive {
        name: &'a Name,
        node: Option<Entry<'a>>,
    },
    /// Pods that are not being deleted use the PVC.
    Mounted {
        first_pod: Entry<'a>,
    },
    /// A PersistentVolume is bound to a PVC that is not being deleted, or not seen.
    Bound {
        pvc: Option<Entry<'a>>,
    },
    /// A VolumeAttachment that is not being deleted names the PersistentVolume.
    Attached {
        finalizer: &'a Name,
        attachment: Entry<'a>,
    },
    /// The collector has not deleted this child, or has not removed its own finalizer.
    Collector {
        child: Option<Entry<'a>>,
    },
    /// The node is not known to be down, yet its kubelet has not finished the pod.
    Kubelet {
        node: &'a Name,
    },
    Unknown,
}

pub struct DeletionBlockers<'a, 's> {
    cluster: &'a Cluster,
    index: &'s Index<'a>,
    /// Every terminating object, in a fixed order.
    pub terminating: Vec<Entry<'a>>,
    children: Children<'a>,
    by_namespace: HashMap<&'a str, Vec<Entry<'a>>>,
    pvc_users: HashMap<Uid, Vec<Entry<'a>>>,
    volumes: HashMap<Uid, Volume<'a>>,
    workloads: RefCell<HashMap<Name, Option<Entry<'a>>>>,
}

pub fn deadline(entry: Entry) -> Wall {
    entry.object.deletion.as_ref().map(|deletion| deletion.deadline).unwrap_or_default()
}

impl<'a, 's> DeletionBlockers<'a, 's> {
    /// The model lacks what a PersistentVolume is tied to, so that is read for each suspect one.
    pub fn new(sweep: &Sweep<'a, 's>, is_suspect: impl Fn(Entry) -> bool) -> Self {
        let cluster = sweep.context.cluster;
        let index = sweep.index;
        let mut terminating: Vec<Entry> =
            cluster.all_entries().filter(|entry| entry.object.deletion.is_some()).collect();
        terminating.sort_unstable_by_key(|entry| entry.address());
        let finalizing =
            terminating.iter().filter(|entry| !entry.object.meta.finalizers.is_empty());
        let children = cluster.children_of(finalizing.map(|entry| entry.object.uid));
        let mut by_namespace: HashMap<&str, Vec<Entry>> = HashMap::new();
        for &entry in &terminating {
            by_namespace.entry(entry.object.namespace()).or_default().push(entry);
        }
        let suspects = terminating.iter().copied().filter(|entry| is_suspect(*entry));
        let volumes = volumes::read(suspects, index, &mut sweep.investigate());
        Self {
            cluster,
            index,
            pvc_users: volumes::pvc_users(cluster, &terminating),
            terminating,
            children,
            by_namespace,
            volumes,
            workloads: RefCell::default(),
        }
    }

    /// Never empty for a terminating object.
    pub fn of(&self, entry: Entry<'a>) -> Vec<Blocker<'a>> {
        if entry.object.deletion.is_none() {
            return Vec::new();
        }
        let kubelet = self.kubelet(entry);
        if let Some(hold @ Hold::NodeUnresponsive { .. }) = kubelet {
            return vec![Blocker::End(hold)];
        }
        let mut blockers = match entry.api.resource.as_str() {
            NAMESPACES => self.namespace(entry),
            PVS => self.volume(entry),
            VOLUME_SNAPSHOTS => self.snapshot(entry),
            _ => Vec::new(),
        };
        // A volume's other finalizers wait until it is unbound and detached, and so do a snapshot's
        // until its content has gone.
        if !blockers.is_empty() && entry.api.resource != NAMESPACES {
            return blockers;
        }
        for name in entry.object.meta.finalizers.iter() {
            blockers.extend(match name.as_str() {
                FOREGROUND => self.blocking_children(entry),
                ORPHAN => vec![Blocker::End(Hold::Collector { child: None })],
                CRD_CLEANUP => self.instances(entry),
                PVC_PROTECTION if !self.users_of(entry).is_empty() => self.pvc(entry),
                JOB_TRACKING if kubelet.is_some() => Vec::new(),
                _ => vec![Blocker::End(Hold::Finalizer(name))],
            });
        }
        if blockers.is_empty() {
            blockers.push(Blocker::End(kubelet.unwrap_or(Hold::Unknown)));
        }
        blockers
    }

    pub fn children(&self, owner: Entry) -> impl Iterator<Item = Entry<'a>> {
        self.children.get(&owner.object.uid).into_iter().flatten().map(|(_, child)| *child)
    }

    pub fn terminating_children(&self, owner: Entry) -> impl Iterator<Item = Entry<'a>> {
        self.children(owner).filter(|child| child.object.deletion.is_some())
    }

    /// The pods that keep a PVC protected.
    pub fn users_of(&self, pvc: Entry) -> &[Entry<'a>] {
        self.pvc_users.get(&pvc.object.uid).map_or(&[], Vec::as_slice)
    }

    /// A CRD has its resource's name.
    pub fn is_crd_terminating(&self, resource: &str) -> bool {
        self.index.named(CRDS, "", resource).is_some_and(|crd| crd.object.deletion.is_some())
    }

    /// The workload that is named after a field manager, as charts and kubebuilder name them.
    pub fn workload_named_after(&self, manager: &Name) -> Option<Entry<'a>> {
        let is_namesake = |workload: &Entry| {
            let name = &*workload.object.name;
            let names = [name, name.strip_suffix("-controller-manager").unwrap_or(name)];
            // A single word, such as kubebuilder's `manager`, ends too many names.
            let is_release = |prefix: &str| prefix.ends_with('-') && manager.contains('-');
            let mut prefixes =
                names.into_iter().filter_map(|name| name.strip_suffix(manager.as_str()));
            prefixes.any(|prefix| prefix.is_empty() || is_release(prefix))
        };
        *self.workloads.borrow_mut().entry(manager.clone()).or_insert_with(|| {
            let namesakes = self.cluster.workloads().map(|(entry, _)| entry).filter(is_namesake);
            let is_down =
                |entry: &Entry| entry.object.workload().is_none_or(|workload| workload.ready == 0);
            namesakes.min_by_key(|entry| (is_down(entry), entry.address()))
        })
    }

    /// A pod waits for its kubelet until that sets the grace period to 0.
    pub fn kubelet(&self, entry: Entry<'a>) -> Option<Hold<'a>> {
        let name = entry.object.pod()?.node.as_ref();
        let name = name.filter(|_| entry.object.grace_seconds() != Some(0))?;
        let node = self.index.named(NODES, "", name);
        let is_down = match self.index.node(name) {
            Some(status) => !status.ready,
            None => node.is_none() && self.cluster.coverage.is_listed(NODES, ""),
        };
        Some(if is_down {
            Hold::NodeUnresponsive { name, node }
        } else {
            Hold::Kubelet { node: name }
        })
    }

    fn blocking_children(&self, owner: Entry<'a>) -> Vec<Blocker<'a>> {
        let children = self.children.get(&owner.object.uid).into_iter().flatten();
        let blocker = |&(reference, child): &(&'a OwnerRef, Entry<'a>)| {
            let is_frozen = |reference: &&OwnerRef| {
                matches!(
                    self.cluster.verdict(child.object.namespace(), reference),
                    Verdict::Frozen(..)
                )
            };
            if child.object.uid == owner.object.uid {
                Blocker::End(Hold::BrokenReference { child, reference })
            } else if child.object.deletion.is_some() {
                Blocker::WaitsFor(child)
            } else if let Some(reference) = child.object.meta.owners.iter().find(is_frozen) {
                Blocker::End(Hold::BrokenReference { child, reference })
            } else {
                Blocker::End(Hold::Collector { child: Some(child) })
            }
        };
        let blockers: Vec<Blocker> =
            children.filter(|(reference, _)| reference.blocks_deletion).map(blocker).collect();
        // The blocking child may be of a type that cannot be seen.
        let sees_all = self.cluster.coverage.iter().all(|(_, _, state)| state.listed)
            && self.cluster.catalog.extent == Extent::Everything;
        if blockers.is_empty() && sees_all {
            return vec![Blocker::End(Hold::Collector { child: None })];
        }
        blockers
    }

    fn namespace(&self, entry: Entry<'a>) -> Vec<Blocker<'a>> {
        let content = self.by_namespace.get(&*entry.object.name).map_or(&[][..], Vec::as_slice);
        let Holds { content, unseen_finalizers, failure, outages, spec_finalizers } =
            namespace::holds(self.cluster, entry, content);
        let holds = (unseen_finalizers.map(Hold::UnseenFinalizer).into_iter())
            .chain(failure.map(Hold::ContentFailure))
            .chain(outages.into_iter().map(Hold::UnavailableApi))
            .chain(spec_finalizers.into_iter().map(Hold::SpecFinalizer));
        content.into_iter().map(Blocker::WaitsFor).chain(holds.map(Blocker::End)).collect()
    }

    fn instances(&self, crd: Entry<'a>) -> Vec<Blocker<'a>> {
        let is_instance = |entry: &&Entry| *entry.api.resource == *crd.object.name;
        self.terminating.iter().filter(is_instance).copied().map(Blocker::WaitsFor).collect()
    }

    fn pvc(&self, pvc: Entry<'a>) -> Vec<Blocker<'a>> {
        let users = self.users_of(pvc).iter().copied();
        let (leaving, staying): (Vec<_>, Vec<_>) =
            users.partition(|pod| pod.object.deletion.is_some());
        let mounted = staying.first().map(|&first_pod| Blocker::End(Hold::Mounted { first_pod }));
        leaving.into_iter().map(Blocker::WaitsFor).chain(mounted).collect()
    }

    fn volume(&self, pv: Entry<'a>) -> Vec<Blocker<'a>> {
        let through = |other: Entry<'a>, hold| match other.object.deletion {
            Some(_) => Blocker::WaitsFor(other),
            None => Blocker::End(hold),
        };
        match self.volumes.get(&pv.object.uid) {
            Some(&Volume::Bound(Some(pvc))) => vec![through(pvc, Hold::Bound { pvc: Some(pvc) })],
            Some(Volume::Attached(finalizer, attachments)) => (attachments.iter())
                .map(|&attachment| through(attachment, Hold::Attached { finalizer, attachment }))
                .collect(),
            Some(Volume::Bound(None)) | None if pv.object.has_finalizer(PV_PROTECTION) => {
                vec![Blocker::End(Hold::Bound { pvc: None })]
            }
            _ => Vec::new(),
        }
    }

    /// The snapshot controller names a content after its snapshot.
    fn snapshot(&self, snapshot: Entry<'a>) -> Vec<Blocker<'a>> {
        let name = format!("snapcontent-{}", snapshot.object.uid_text());
        let content = self.index.named(VOLUME_SNAPSHOT_CONTENTS, "", &name);
        content
            .filter(|content| content.object.deletion.is_some())
            .map(Blocker::WaitsFor)
            .into_iter()
            .collect()
    }
}
