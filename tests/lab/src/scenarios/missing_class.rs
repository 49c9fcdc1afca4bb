use super::Scenario;
use crate::objects::{self, Object, now};
use crate::{Client, Lab, Query, User};
use serde_json::{Value, json};

/// A custom resource asks for a StorageClass that does not exist. The claim of its StatefulSet is never bound, so the
/// pod is never scheduled, and the resource's status says only that no pod is ready.
pub struct MissingClass {
    pub resource: Value,
    pub stateful_set: Value,
    pub claim: Value,
    pub class: String,
    operator: Client,
}

impl MissingClass {
    pub const MANAGER: &str = "search-operator";

    pub fn crd() -> Value {
        objects::crd("search.example.com", "SearchCluster", &["v1"])
    }
}

fn status(available: &str, reason: &str, message: &str) -> Value {
    json!({"observedGeneration": 1, "conditions": [{
        "type": "Available", "status": available, "reason": reason, "message": message, "lastTransitionTime": now(),
    }]})
}

impl Scenario for MissingClass {
    fn stage(lab: &Lab, namespace: &str) -> Self {
        lab.namespace(namespace);
        let class = format!("{namespace}-ssd");
        let resource = objects::object("search.example.com/v1", "SearchCluster", namespace, "logs");
        let resource = lab.admin().create(resource.with(json!({"spec": {"storageClass": class}})));
        let operator = lab
            .client(&User::service_account("operators", Self::MANAGER))
            .with_agent(Self::MANAGER);
        operator.patch_status(&resource, status("False", "NoPodReady", "0 of 1 pods are ready"));
        let storage = json!({
            "storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
        });
        let set = objects::stateful_set(namespace, "logs", 1).with(
            json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": storage}]}}),
        );
        let stateful_set = operator.create(set.with_owners([resource.reference()]));
        lab.admin().wait_for(&objects::pod(namespace, "logs-0"), "unschedulable", |pod| {
            pod.has_condition("PodScheduled", "False")
        });
        let claim = lab.admin().get(&objects::object(
            "v1",
            "PersistentVolumeClaim",
            namespace,
            "data-logs-0",
        ));
        Self { resource, stateful_set, claim, class, operator }
    }

    fn expected(&self) -> Query {
        Query::check("stuck-owner")
            .reason("failing")
            .namespace(self.resource.namespace())
            .field("/object/kind", "SearchCluster")
            .field("/chain/0/object/kind", "SearchCluster")
            .field("/chain/1/object/kind", "StatefulSet")
            .field("/chain/2/object/kind", "Pod")
            .field("/chain/3/object/kind", "PersistentVolumeClaim")
            .field("/chain/4/object/kind", "StorageClass")
            .field("/chain/4/object/name", self.class.as_str())
    }

    /// The class is created, its provisioner makes the volume, and the operator sees the pod come up.
    fn mend(&self, lab: &Lab) {
        let class = objects::object("storage.k8s.io/v1", "StorageClass", "", &self.class);
        lab.admin().create(class.with(json!({"provisioner": "disk.lab.example"})));
        let name = format!("pvc-{}", self.claim.uid());
        lab.admin().create(objects::object("v1", "PersistentVolume", "", &name).with(json!({"spec": {
            "storageClassName": self.class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
            // Unlike a CSI volume, it needs no attacher.
            "hostPath": {"path": format!("/volumes/{name}")},
            "claimRef": {"namespace": self.claim.namespace(), "name": self.claim.name(), "uid": self.claim.uid()},
        }})));
        lab.wait_for_rollout(&self.stateful_set);
        self.operator
            .patch_status(&self.resource, status("True", "PodsReady", "1 of 1 pods are ready"));
    }
}
