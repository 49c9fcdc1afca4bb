//! What is kept of Deployments, StatefulSets, DaemonSets and their revisions.

use serde::{Deserialize, Serialize};

use super::Name;
use super::message::Message;
use super::template::{Fields, Template};
use super::time::Wall;
use super::write::Write;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub generation: i64,
    pub observed_generation: i64,
    /// `spec.replicas`; for a DaemonSet, the nodes that should run it.
    pub desired: i32,
    pub updated: i32,
    pub ready: i32,
    pub min_ready_seconds: u32,
    /// A StatefulSet's current and update revisions differ.
    pub between_revisions: bool,
    /// The controller's own count of templates; 0 where it keeps none.
    pub revision: u32,
    /// `revisionHistoryLimit`, up to 255.
    pub history_limit: u8,
    /// `status.collisionCount`: how often its controller found a revision's name taken.
    pub collisions: u16,
    /// A hash of the workload's own labels.
    pub labels: u16,
    pub pace: Pace,
    pub template: Template,
    pub trouble: Option<Box<Trouble>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

/// How a changed template reaches the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pace {
    Rolling,
    Partitioned,
    /// Paused, or the OnDelete strategy: a change rolls nothing.
    Held,
}

/// A Deployment's failing conditions.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Trouble {
    pub deadline_exceeded: Option<StatusCondition>,
    /// Its pods, or its ReplicaSet, cannot be created.
    pub replica_failure: Option<StatusCondition>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct StatusCondition {
    pub kind: Name,
    pub status: Name,
    pub reason: Name,
    pub message: Message,
    /// `lastTransitionTime`.
    pub since: Option<Wall>,
}

/// A ReplicaSet, ReplicationController or ControllerRevision.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Revision {
    /// 0 if unknown: a ControllerRevision's is not in its metadata.
    pub number: u32,
    /// Only where the whole object was read.
    pub template: Option<Box<(Template, Fields)>>,
    /// It is not scaled to zero. False too unless the whole object was read.
    pub has_replicas: bool,
}

/// What a change is named by. Read on arrival and not kept. Only a workload has `fields` and
/// `replicas_writer`, and only a watched change has `write`.
#[derive(Clone, Debug, Default)]
pub struct Authorship {
    pub fields: Fields,
    pub replicas_writer: Option<Writer>,
    pub write: Write,
    /// Also in a list. The model keeps these.
    pub old_writes: Vec<super::old_apis::OldWrite>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Writer {
    pub manager: Name,
    pub through_scale: bool,
}

impl Workload {
    /// Its controller has not seen its latest change.
    pub fn is_unobserved(&self) -> bool {
        self.generation > self.observed_generation
    }

    /// A Deployment's controller keeps the time itself, and reports through conditions.
    pub fn is_unfinished(&self) -> bool {
        let lacks_pods = self.between_revisions || self.updated.min(self.ready) < self.desired;
        self.is_unobserved()
            || (self.kind != WorkloadKind::Deployment && self.desired > 0 && lacks_pods)
    }

    /// Whether so many revisions come from hash collisions rather than from changed templates. Its
    /// controller then makes one after another, and gets no further.
    pub fn has_collided(&self, revisions: usize) -> bool {
        self.collisions > 1 && usize::from(self.collisions) * 2 >= revisions
    }
}

impl WorkloadKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
        }
    }
}
