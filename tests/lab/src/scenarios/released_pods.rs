use super::Scenario;
use crate::objects::{self, Object};
use crate::{Lab, Query};
use serde_json::{Value, json};

/// A ReplicationController is deleted with `--cascade=orphan`. Its pods run on with no owner, and will stop a drain.
pub struct ReleasedPods {
    pub controller: Value,
    pub pods: Vec<Value>,
}

impl Scenario for ReleasedPods {
    fn stage(lab: &Lab, namespace: &str) -> Self {
        lab.namespace(namespace);
        let controller =
            lab.admin().create(objects::replication_controller(namespace, "frontend", 3));
        let pods = lab.wait_for_pods(namespace, "frontend", 3);
        lab.admin().delete_with(&controller, json!({"propagationPolicy": "Orphan"}));
        lab.admin().wait_until_gone(&controller);
        Self { controller, pods }
    }

    fn expected(&self) -> Query {
        Query::check("orphaned-child")
            .reason("released")
            .namespace(self.controller.namespace())
            .count(3)
    }

    /// A new controller adopts the pods.
    fn mend(&self, lab: &Lab) {
        lab.admin().create(objects::replication_controller(
            self.controller.namespace(),
            "frontend",
            3,
        ));
    }
}
