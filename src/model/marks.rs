//! The few objects that a check may care about, marked so that no sweep has to read the many.

use std::ops::BitOr;

use super::object::{Detail, Object};
use super::pod::{Phase, Readiness};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It has a `deletionTimestamp`.
    Terminating,
    /// A pod in the phase Failed.
    Failed,
    /// A workload whose rollout has not finished, or reports trouble.
    Unfinished,
    /// A pod, a workload, a PVC or a custom resource that is not ready, or a node that is cordoned.
    NotReady,
    /// A ReplicaSet or its like whose controller is none of Kubernetes' own workloads.
    CustomRevision,
    /// An owner reference of it may be faulty or have lost its owner, or it has lost its controller.
    Doubtful,
    /// It could not be read in full.
    Unread,
    /// A list has begun that has yet to name it.
    Unlisted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(u8);

impl Marks {
    /// Those that the object alone decides.
    pub fn of(object: &Object) -> Self {
        let is_custom_revision =
            object.revision().is_some() && object.custom_controller().is_some();
        let is_unfinished =
            object.workload().is_some_and(|it| it.trouble.is_some() || it.is_unfinished());
        Self::default()
            .with(Mark::Terminating, object.deletion.is_some())
            .with(Mark::Failed, object.pod().is_some_and(|pod| pod.common.failure.is_some()))
            .with(Mark::Unfinished, is_unfinished)
            .with(Mark::NotReady, is_not_ready(object))
            .with(Mark::CustomRevision, is_custom_revision)
            .with(Mark::Unread, object.unread().is_some())
    }

    pub fn has(self, mark: Mark) -> bool {
        self.0 & 1 << mark as u8 != 0
    }

    pub fn with(self, mark: Mark, is_set: bool) -> Self {
        Self(self.0 & !(1 << mark as u8) | u8::from(is_set) << mark as u8)
    }
}

fn is_not_ready(object: &Object) -> bool {
    match &object.detail {
        Detail::Pod(pod) => pod.readiness != Readiness::Ready && pod.phase != Phase::Finished,
        Detail::Workload(workload) => workload.ready < workload.desired,
        Detail::Custom(status) => !status.health.is_settled(),
        Detail::PendingPvc(_) => true,
        Detail::Node(node) => node.is_closed(),
        _ => false,
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
