//! What is kept of a pod's spec and status.

use std::sync::Arc;

use super::Name;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Pod {
    pub common: Arc<Common>,
    pub node: Option<Name>,
    pub phase: Phase,
    pub readiness: Readiness,
    pub disruption: Disruption,
    /// Its status shows every container as terminated, whatever its phase.
    pub containers_ended: bool,
}

/// The part that a workload's pods have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Common {
    pub service_account: Name,
    pub images: Box<[Name]>,
    pub claims: Box<[Claim]>,
    /// `terminationGracePeriodSeconds` is 0.
    pub zero_grace: bool,
    /// For a Failed pod, `status.reason`. It is empty if the pod's own containers failed.
    pub failure: Option<Name>,
    pub mirror: bool,
    pub uses_empty_dir: bool,
    /// Why a container or the scheduler waits, such as `ImagePullBackOff`.
    pub waiting: Option<Name>,
    /// The scheduler says that the call to a webhook failed.
    pub is_binding_refused: bool,
}

/// The name of a PVC. A StatefulSet's ends in its pod's, and without that its pods have the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    Named(Name),
    BeforePodName(Name),
}

impl Claim {
    pub fn new(name: &str, pod: &str) -> Self {
        name.strip_suffix(pod)
            .map_or_else(|| Self::Named(name.into()), |start| Self::BeforePodName(start.into()))
    }

    pub fn name(&self, pod: &str) -> Name {
        match self {
            Self::Named(name) => name.clone(),
            Self::BeforePodName(start) => [start.as_str(), pod].concat().into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    Pending,
    Running,
    /// Succeeded or Failed.
    Finished,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Readiness {
    Ready,
    /// Not ready, and the Ready condition has not moved since the pod started.
    NeverReady,
    NoLongerReady,
}

/// The reason on the DisruptionTarget condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Disruption {
    None,
    Eviction,
    PodCollection,
    /// Its node has a NoExecute taint, as one that is not ready gets.
    Taint,
    Other,
}

impl Pod {
    /// Its containers may be running on a node.
    pub fn is_live(&self) -> bool {
        self.node.is_some() && self.phase != Phase::Finished && !self.common.mirror
    }
}
