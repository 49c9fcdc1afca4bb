//! What does this object wait for?
//!
//! [`Waits::of`] answers that for one object: it waits for other objects, or for a [`Blocker`].
//! A [`Graph`] follows those answers down to the blockers, and [`Waits::diagnose`] finds out why
//! one of those is there.
//!
//! | The object | Its waits, their causes and their words |
//! |---|---|
//! | Is being deleted | `deletion/`, in the file of its kind, or of what finishes the deletion |
//! | Is not ready | `readiness/`, in the file of its kind |
//! | Needs a request to be admitted | `webhooks/` says which webhook is in the way |
//!
//! To add a kind of waiting, return another [`Wait`] from that file. A kind of object that has no
//! file yet gets one, and an arm in [`Waits::of`]. Every chain then goes on through the new wait.
//! For a new [`Blocker`], write the function that gives its [`RootCause`] in the same file, and name
//! it in [`Waits::diagnose`].

mod cause;
mod deletion;
mod readiness;
mod walk;
pub mod webhooks;

use crate::evidence::Investigation;
use crate::k8s::resources::{CRDS, NAMESPACES};
use crate::model::Name;
use crate::model::message::Message;
use crate::model::object::{NamespaceStatus, OwnerRef};
use crate::model::table::Entry;
pub use cause::{Category, Reason, RootCause};
pub use deletion::Deletions;
pub use deletion::crd::DeletionWarnings;
use deletion::{collector, crd, finalizer, kubelet, namespace, volume};
pub use readiness::workload::{FAILED_CREATE, Rollout, down_node};
use readiness::{admission, pod, workload};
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
}

/// What is known, in one sweep, about the objects whose waits are followed.
pub struct Waits<'a, 'w> {
    pub deletions: &'w Deletions<'a, 'w>,
    /// A workload and its pods are followed only as part of their rollout.
    pub rollout: Option<&'w Rollout<'a>>,
}

impl<'a> Waits<'a, '_> {
    /// Empty if it waits for nothing that is known. One that is being deleted always has a wait.
    pub fn of(&self, entry: Entry<'a>, investigation: &mut Investigation<'a, '_>) -> Vec<Wait<'a>> {
        match self.rollout {
            Some(rollout) if rollout.entry.object.uid == entry.object.uid => {
                let Investigation { context, index, .. } = investigation;
                Vec::from_iter(workload::waits(rollout, context.cluster, index))
            }
            Some(_) if entry.object.pod().is_some() => vec![Wait::Blocker(Blocker::PodNotReady)],
            _ if entry.object.deletion.is_some() => self.deletions.waits(entry, investigation),
            _ => Vec::new(),
        }
    }

    /// Why the blocker is there. `None` if there is nothing to say that another blocker of the
    /// object does not say.
    pub fn diagnose(
        &self,
        (entry, blocker): End<'a>,
        investigation: &mut Investigation<'a, '_>,
    ) -> Option<RootCause<'a>> {
        let deletions = self.deletions;
        volume::require_reads(entry, investigation);
        Some(match blocker {
            Blocker::Finalizer(name) => volume::finalizer(entry, name, investigation)
                .or_else(|| finalizer::diagnose(deletions, entry, name, investigation))?,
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
                kubelet::node_unresponsive(name, node, investigation)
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
                _ => RootCause::unknown(entry, None),
            },
            Blocker::Admission => admission::diagnose(self.rollout?, investigation)?,
            Blocker::PodNotReady => pod::diagnose(entry, self.rollout?, investigation)?,
        })
    }
}
