//! What does this object wait for?
//!
//! [`Waits::of`] answers that for one object: it waits for other objects, or for a [`Blocker`].
//! A [`Graph`] follows all those answers down to the blockers, a [`Chain`] follows the first of each,
//! and [`Waits::diagnose`] finds out why a blocker is there.
//!
//! | The object | Its waits, their causes and their words |
//! |---|---|
//! | Is being deleted | `deletion/`, in the file of its kind, or of what finishes the deletion |
//! | Is not ready | `readiness/`, in the file of its kind |
//! | Is a node that is drained | `eviction.rs` |
//! | Needs a request to be admitted | `webhooks/` says which webhook is in the way |
//!
//! To add a kind of waiting, return another [`Wait`] from that file. A kind of object that has no
//! file yet gets one, and an arm in [`Waits::of`]. Every chain then goes on through the new wait.
//! For a new [`Blocker`], write the function that gives its [`RootCause`] in the same file, and name
//! it in [`Waits::diagnose`].

mod cause;
mod chain;
mod deletion;
mod eviction;
mod readiness;
mod root;
mod walk;
pub mod webhooks;

use std::cell::RefCell;

use crate::evidence::Investigation;
use crate::evidence::controller::Controllers;
use crate::k8s::resources::{CRDS, CRON_JOBS, JOBS, NAMESPACES, PODS};
use crate::model::Name;
use crate::model::message::Message;
use crate::model::object::{NamespaceStatus, OwnerRef};
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::uid::Uid;
pub use cause::{Category, Reason, RootCause};
pub use chain::Chain;
pub use deletion::Deletions;
pub use deletion::crd::DeletionWarnings;
use deletion::{collector, crd, finalizer, kubelet, namespace, volume};
pub use eviction::Eviction;
pub use readiness::claim::missing_class;
pub use readiness::workload::{FAILED_CREATE, Rollout, briefly_ready, down_node};
use readiness::{NotReady, admission, claim, custom, pod, workload};
pub use root::Root;
pub use walk::{Chains, End, Graph};

#[derive(Clone, Copy, Debug)]
pub enum Wait<'a> {
    /// Another object, which has waits of its own.
    Object(Entry<'a>),
    Blocker(Blocker<'a>),
}

/// What stops an object directly. It is cheap to find, so thousands can be grouped by it before
/// a few are diagnosed.
#[derive(Clone, Copy, Debug)]
pub enum Blocker<'a> {
    Finalizer(&'a Name),
    /// The garbage collector has not deleted this child, or has not removed its own finalizer.
    Collector {
        child: Option<Entry<'a>>,
    },
    /// A blocking child that the garbage collector cannot reach, or the object itself.
    BrokenReference {
        child: Entry<'a>,
        reference: &'a OwnerRef,
    },
    /// In a namespace's `spec.finalizers`.
    SpecFinalizer(&'a Name),
    /// The namespace controller reports finalizers on content that we cannot see.
    UnseenFinalizer(&'a NamespaceStatus),
    /// The namespace controller reports that it cannot delete some of the content.
    ContentFailure(&'a Message),
    /// With its APIService, if those can be seen.
    UnavailableApi(Option<Entry<'a>>),
    /// `node` is `None` if the Node no longer exists.
    NodeUnresponsive {
        name: &'a Name,
        node: Option<Entry<'a>>,
    },
    /// The node is not known to be down, yet its kubelet has not finished the pod.
    Kubelet {
        node: &'a Name,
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
    /// Nothing in the model holds the deletion.
    Unknown,
    /// A workload gets no new pod, which the API server may be refusing.
    Admission,
    /// The scheduler, the kubelet or a container keeps the pod from being ready.
    PodNotReady,
    /// A PVC is Pending.
    Unbound,
    /// A custom resource owns nothing that explains it, so its status or its controller must.
    Status,
    /// A PodDisruptionBudget keeps this pod on the node.
    Eviction {
        pod: Entry<'a>,
    },
}

/// What is known, in one sweep, about the objects whose waits are followed.
pub struct Waits<'a, 'w> {
    pub deletions: Deletions<'a, 'w>,
    pub not_ready: NotReady<'a>,
    controllers: Controllers<'a>,
    /// The objects of the chain that is being followed, which show a cycle.
    path: RefCell<Vec<Uid>>,
}

impl<'a, 'w> Waits<'a, 'w> {
    pub fn new(deletions: Deletions<'a, 'w>) -> Self {
        let (not_ready, (controllers, path)) =
            (NotReady::new(deletions.cluster), Default::default());
        Self { deletions, not_ready, controllers, path }
    }

    /// Empty if it waits for nothing that is known. One that is being deleted always has a wait.
    pub fn of(&self, entry: Entry<'a>, investigation: &mut Investigation<'a, '_>) -> Vec<Wait<'a>> {
        let (object, resource) = (entry.object, entry.api.resource.as_str());
        if object.node().is_some() {
            let waits = eviction::waits(self, entry, investigation);
            if !waits.is_empty() {
                return waits;
            }
        }
        if object.deletion.is_some() {
            return self.deletions.waits(entry, investigation);
        }
        let children = || self.not_ready.children(entry);
        Vec::from_iter(match object.status() {
            _ if resource == PODS => {
                let pvc = pod::unbound_pvc(
                    entry,
                    &self.pending_pvcs(entry, investigation.index),
                    investigation,
                );
                Some(pvc.map_or(Wait::Blocker(Blocker::PodNotReady), Wait::Object))
            }
            _ if object.workload().is_some()
                || resource == JOBS
                || self.not_ready.has_rollout(entry) =>
            {
                let rollout = self.not_ready.rollout(entry, investigation);
                workload::waits(&rollout, investigation.context.cluster, investigation.index)
            }
            _ if resource == CRON_JOBS => {
                children().iter().copied().min_by_key(|job| job.object.created()).map(Wait::Object)
            }
            Some(status) => custom::waits(status, children()),
            None => object.pending_pvc().map(|_| Wait::Blocker(Blocker::Unbound)),
        })
    }

    /// The pod's PVCs that are Pending. It takes no read.
    pub fn pending_pvcs(&self, pod: Entry, index: &Index<'a>) -> Vec<Entry<'a>> {
        pod::pending_pvcs(pod, self.not_ready.children(pod), index)
    }

    /// A chain goes through one pod of a workload. These are the others that wait, and their PVCs.
    fn waiting_alike(
        &self,
        entry: Entry<'a>,
        investigation: &Investigation<'a, '_>,
    ) -> Vec<Entry<'a>> {
        let pods = self.not_ready.waiting_pods(entry);
        let pvcs: Vec<_> =
            pods.iter().flat_map(|pod| self.pending_pvcs(*pod, investigation.index)).collect();
        [pods, pvcs].concat()
    }

    /// Why the blocker is there. `None` if there is nothing to say that another blocker of the
    /// object does not say.
    pub fn diagnose(
        &self,
        end: End<'a>,
        investigation: &mut Investigation<'a, '_>,
    ) -> Option<RootCause<'a>> {
        self.path.borrow_mut().push(end.0.object.uid);
        let cause =
            self.direct_cause(end, investigation).map(|it| self.with_backend(it, investigation));
        self.path.borrow_mut().pop();
        cause
    }

    fn direct_cause(
        &self,
        (entry, blocker): End<'a>,
        investigation: &mut Investigation<'a, '_>,
    ) -> Option<RootCause<'a>> {
        let deletions = &self.deletions;
        volume::require_reads(entry, investigation);
        Some(match blocker {
            Blocker::Finalizer(name) => volume::finalizer(entry, name, investigation)
                .or_else(|| finalizer::diagnose(self, entry, name, investigation))?,
            Blocker::Collector { child } => {
                collector::diagnose(deletions, entry, child, investigation)
            }
            Blocker::BrokenReference { child, reference } => {
                collector::broken_reference(entry, child, reference, investigation)
            }
            Blocker::SpecFinalizer(name) => namespace::spec_finalizer(entry, name, investigation),
            Blocker::UnseenFinalizer(status) => {
                namespace::unseen_finalizer(entry, status, investigation)
            }
            Blocker::ContentFailure(failure) => {
                namespace::content_failure(entry, failure, investigation)
            }
            Blocker::UnavailableApi(service) => {
                namespace::unavailable_api(entry, service, investigation)
            }
            Blocker::NodeUnresponsive { name, node } => {
                kubelet::node_unresponsive(entry, name, node, investigation)
            }
            Blocker::Kubelet { node } => kubelet::diagnose(entry, node, investigation),
            Blocker::Mounted { .. } => volume::mounted(deletions, entry, investigation),
            Blocker::Bound { pvc } => volume::bound(entry, pvc, investigation),
            Blocker::Attached { attachment, .. } => {
                volume::attached(entry, attachment, investigation)
            }
            Blocker::Unknown => match entry.api.resource.as_str() {
                CRDS => crd::diagnose(deletions.warnings, entry, investigation),
                NAMESPACES => namespace::diagnose(entry, investigation),
                _ => collector::behind_webhook(entry, investigation)
                    .unwrap_or_else(|| RootCause::unknown(entry, None)),
            },
            Blocker::Admission => {
                admission::diagnose(&self.not_ready.rollout(entry, investigation), investigation)?
            }
            Blocker::PodNotReady => {
                pod::diagnose(entry, &self.not_ready.rollout(entry, investigation), investigation)?
            }
            Blocker::Unbound => claim::diagnose(self, entry, investigation)?,
            Blocker::Status => custom::diagnose(self, entry, investigation)?,
            Blocker::Eviction { pod } => eviction::diagnose(self, pod, investigation)?,
        })
    }
}
