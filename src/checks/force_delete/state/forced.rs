//! One force delete, as the watch or a log shows it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::activity::{Change, DeleteRequest, EventType};
use crate::context::Context;
use crate::finding::{ObjectRef, Related, Role};
use crate::k8s::clock::TIMESTAMP_ERROR;
use crate::k8s::resources::NODES;
use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::object::SharedMeta;
use crate::model::pod::Disruption;
use crate::model::request::{Caller, DeleteRoute, Grace};
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use crate::sweep::Sweep;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    #[default]
    GraceZero,
    Escalated,
    ZeroInSpec,
}

/// What shows that the pod was forced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sign {
    /// The watch showed the step to grace 0.
    #[default]
    Step,
    /// A list found the pod in that state, where a finalizer keeps it.
    State,
    /// A log has the request, and the pod as it was.
    RequestAndPod,
    Request,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Forced {
    pub pod: ObjectRef,
    pub uid: Uid,
    pub namespace: Name,
    pub created: Option<Wall>,
    /// Empty if only a log shows the delete.
    pub node: Name,
    /// Its workload, or else an owner of any sort.
    #[serde(with = "crate::checkpoint::nested_related")]
    pub owner: Option<Arc<Related>>,
    pub metas: Vec<Arc<SharedMeta>>,
    pub reason: Reason,
    pub sign: Sign,
    pub stateful: bool,
    pub evicted: bool,
    pub containers_ended: bool,
    pub at: Wall,
    /// When a sweep first saw it.
    pub noticed: Steady,
    /// When the graceful delete before an escalation was made, and when its grace period ended.
    pub graceful_at: Option<Wall>,
    pub was_due: Option<Wall>,
    pub node_not_ready: bool,
    /// An old kubelet's final delete looks the same, so only a named user makes it a finding.
    pub needs_actor: bool,
    /// A virtual kubelet sends its final delete under an account that could be any automation's.
    pub may_be_virtual_kubelet: bool,
    /// It is in the metrics already.
    pub counted: bool,
}

/// The request behind a force delete.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blame {
    pub caller: Caller,
    pub route: DeleteRoute,
    pub grace: Grace,
    pub received: Wall,
    /// Another request may have been the cause.
    pub contested: bool,
}

impl Blame {
    pub fn of(request: &DeleteRequest, contested: bool) -> Self {
        let DeleteRequest { caller, delete, received, .. } = request.clone();
        Self { caller, route: delete.route, grace: delete.grace, received, contested }
    }
}

impl Forced {
    pub fn watched(change: &Change, context: &Context) -> Option<Self> {
        let Change { api, old, new, event_type, .. } = *change;
        let deletion =
            new.deletion.as_ref().filter(|deletion| deletion.grace_seconds == Some(0))?;
        let pod =
            new.pod().filter(|pod| pod.is_live() && pod.disruption != Disruption::PodCollection)?;
        let earlier = old.and_then(|old| old.deletion.as_ref());
        let earlier_grace = earlier.map(|deletion| deletion.grace_seconds.unwrap_or(0));
        let reason = match (event_type, earlier_grace) {
            (_, Some(..=0)) => return None,
            // Across a gap only a pod that a finalizer keeps in that state shows what happened.
            (EventType::Listed, _) if pod.common.zero_grace || new.meta.finalizers.is_empty() => {
                return None;
            }
            (EventType::Watched | EventType::Deleted, _) if old.is_none() => return None,
            (_, Some(_)) => Reason::Escalated,
            (_, None) if pod.common.zero_grace => Reason::ZeroInSpec,
            (_, None) => Reason::GraceZero,
        };
        let (cluster, now) = (context.cluster, context.now);
        let is_listed = event_type == EventType::Listed;
        // The timestamp is exact to a second, and right even if the watch lagged. An old server
        // sets it back on an escalation.
        let is_late =
            reason != Reason::Escalated && now.age_of(deletion.deadline) > TIMESTAMP_ERROR;
        Some(Self {
            pod: Entry { api, object: new }.into(),
            uid: new.uid,
            namespace: new.namespace().clone(),
            created: new.created(),
            node: pod.node.clone()?,
            owner: owner_of(&new.meta, cluster).map(Arc::new),
            metas: cluster.metas_above(new),
            reason,
            sign: if is_listed { Sign::State } else { Sign::Step },
            stateful: new.controller().is_some_and(|owner| owner.kind == "StatefulSet"),
            evicted: pod.disruption == Disruption::Eviction,
            containers_ended: pod.containers_ended,
            at: if is_late || is_listed { deletion.deadline } else { now.wall },
            graceful_at: earlier.and_then(|graceful| {
                let grace = chrono::TimeDelta::try_seconds(graceful.grace_seconds?)?;
                graceful.deadline.checked_sub_signed(grace)
            }),
            was_due: earlier.map(|graceful| graceful.deadline),
            ..Self::default()
        })
    }

    /// With no watch, a log that shows the grace period is the only evidence.
    pub fn logged(DeleteRequest { delete, received, .. }: &DeleteRequest, reason: Reason) -> Self {
        let name = delete.name.as_deref().unwrap_or("*");
        Self {
            pod: ObjectRef::new("v1", "Pod", &delete.namespace, name),
            namespace: delete.namespace.clone(),
            reason,
            at: *received,
            sign: if delete.was_live.is_some() { Sign::RequestAndPod } else { Sign::Request },
            ..Self::default()
        }
    }

    /// Whether it is too old for a finding that fires.
    pub fn has_expired(&self, context: &Context) -> bool {
        !context.is_offline()
            && context.now.age_of(self.at) >= context.config.thresholds.incident_hold
    }

    /// Gives it the owners of a pod with this metadata.
    pub fn take_owners(&mut self, meta: &Arc<SharedMeta>, cluster: &Cluster) {
        let controller = meta.owners.iter().find(|owner| owner.controller);
        let above = controller.and_then(|reference| cluster.owner(&meta.namespace, reference));
        self.metas = vec![meta.clone()];
        self.metas.extend(above.iter().flat_map(|above| cluster.metas_above(above.object)));
        self.owner = owner_of(meta, cluster).map(Arc::new);
        self.stateful = controller.is_some_and(|owner| owner.kind == "StatefulSet");
    }

    /// At a start, a pod's owners may be listed after it. Later they may be gone.
    pub fn with_known_owners(self, cluster: &Cluster) -> Self {
        let Some(meta) = self.metas.first() else { return self };
        let mut again = self.clone();
        again.take_owners(meta, cluster);
        if again.metas.len() > self.metas.len() { again } else { self }
    }

    /// Forcing is the intended remedy on a node that is gone or out of service.
    pub fn with_node(mut self, sweep: &Sweep) -> Option<Self> {
        self.noticed = sweep.context.now.steady;
        let node = sweep.index.node(&self.node);
        let is_gone = sweep.index.named(NODES, "", &self.node).is_none()
            && sweep.context.cluster.coverage.is_listed(NODES, "");
        if is_gone || node.is_some_and(|node| node.out_of_service) {
            return None;
        }
        let is_unready = node.is_some_and(|node| !node.ready);
        let may_be_the_kubelet = self.reason == Reason::Escalated || self.sign == Sign::State;
        if may_be_the_kubelet && self.containers_ended && !is_unready {
            return None;
        }
        // A list shows the node as it is now, not as it was then.
        self.node_not_ready =
            is_unready && self.sign == Sign::Step && self.reason != Reason::ZeroInSpec;
        self.needs_actor = may_be_the_kubelet && !node.is_some_and(|node| node.ends_phase_first);
        self.may_be_virtual_kubelet =
            may_be_the_kubelet && !is_unready && node.is_some_and(|node| node.is_virtual);
        let sources = sweep.context.sources;
        (!self.needs_actor || sources.audit || sources.admission).then_some(self)
    }
}

fn owner_of(pod: &SharedMeta, cluster: &Cluster) -> Option<Related> {
    let reference = pod.owners.iter().find(|owner| owner.controller).or(pod.owners.first())?;
    let owner = match cluster.owner(&pod.namespace, reference) {
        Some(owner) if reference.controller => cluster.workload_or_self(owner).into(),
        Some(owner) => cluster.workload_of(owner.object).unwrap_or(owner).into(),
        None => ObjectRef::named_by(reference, &pod.namespace),
    };
    Some(owner.in_role(if reference.controller { Role::Workload } else { Role::Owner }))
}
