//! The pods that use a PVC, a ConfigMap or a Secret.

use hashbrown::HashSet;
use serde::Serialize;

use super::delete_impact::Remark;
use crate::k8s::resources::{CONFIG_MAPS, PODS, PVCS, SECRETS};
use crate::model::cluster::Cluster;
use crate::model::facts::Field;
use crate::model::pod::Phase;
use crate::model::table::Entry;
use crate::model::uid::Uid;

#[derive(Debug, Serialize)]
pub struct Users {
    /// Pods, and for a ConfigMap or Secret also the workloads whose template names it.
    pub objects: Vec<Remark>,
    /// False if not all pods of the namespace could be read.
    pub complete: bool,
}

/// The field by which a pod names objects of this resource. The model does not keep it, so the
/// pods are read for it.
pub fn field_for(resource: &str) -> Option<Field> {
    match resource {
        CONFIG_MAPS => Some(Field::UsedConfigMap),
        SECRETS => Some(Field::UsedSecret),
        _ => None,
    }
}

/// `naming` has the pods whose [`field_for`] names the target, if they could be read.
pub(super) fn of(cluster: &Cluster, target: Entry, naming: Option<&HashSet<Uid>>) -> Option<Users> {
    let is_pvc = target.api.resource == PVCS;
    if !is_pvc && field_for(&target.api.resource).is_none() {
        return None;
    }
    let (namespace, name) = (target.object.namespace(), &*target.object.name);
    let mut objects = Vec::new();
    for entry in cluster.entries(PODS).filter(|entry| entry.object.namespace() == namespace) {
        let Some(pod) = entry.object.pod() else { continue };
        let is_owner =
            target.object.controller().is_some_and(|owner| owner.uid == entry.object.uid);
        // The PVC of an ephemeral volume belongs to its pod.
        let mounts = is_pvc && (is_owner || entry.object.claims().any(|claim| claim == name));
        if mounts || naming.is_some_and(|pods| pods.contains(&entry.object.uid)) {
            let state = match pod.phase {
                _ if entry.object.deletion.is_some() => "terminating",
                Phase::Pending => "pending",
                Phase::Running => "running",
                Phase::Finished => "finished",
                Phase::Unknown => "phase unknown",
            };
            objects.push(Remark::new(entry, state));
        }
    }
    for (entry, workload) in cluster.workloads() {
        let mut configs = workload.template.configs.iter();
        if entry.object.namespace() == namespace
            && configs.any(|config| target.api.kind == config.kind.kind() && config.name == name)
        {
            objects.push(Remark::new(entry, "its pod template names it"));
        }
    }
    objects.sort_by(|a, b| {
        (a.object.kind != "Pod", &a.object).cmp(&(b.object.kind != "Pod", &b.object))
    });
    let complete = cluster.coverage.is_listed(PODS, namespace) && (is_pvc || naming.is_some());
    Some(Users { objects, complete })
}
