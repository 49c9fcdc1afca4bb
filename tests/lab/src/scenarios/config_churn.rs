use super::Scenario;
use crate::objects::{self, Object};
use crate::{Lab, Query, User};
use serde_json::{Value, json};

/// Tests keep changing a ConfigMap that a Deployment and a DaemonSet share. An operator copies its version into both
/// templates, so each change rolls both.
pub struct ConfigChurn {
    pub config_map: Value,
    pub deployment: Value,
    pub daemon_set: Value,
}

impl ConfigChurn {
    pub const CHANGES: usize = 6;
    /// The field manager that changes the ConfigMap.
    pub const CONFIG_WRITER: &str = "e2e-tests";
    /// The field manager that changes the templates.
    pub const TEMPLATE_WRITER: &str = "controller-manager-operator";
    pub const ANNOTATION: &str = "operator.example/config-version";
}

impl Scenario for ConfigChurn {
    fn stage(lab: &Lab, namespace: &str) -> Self {
        lab.namespace(namespace);
        let operator = lab
            .client(&User::service_account(namespace, "operator"))
            .with_agent(Self::TEMPLATE_WRITER);
        let volume =
            json!({"volumes": [{"name": "config", "configMap": {"name": "shared-config"}}]});
        let churn = Self {
            config_map: operator.create(objects::config_map(namespace, "shared-config")),
            deployment: operator.create(
                objects::deployment(namespace, "route-controller", 2).with_pod_spec(volume.clone()),
            ),
            daemon_set: operator
                .create(objects::daemon_set(namespace, "controller-manager").with_pod_spec(volume)),
        };
        let tests = lab.client(&User::service_account("ci", "e2e")).with_agent(Self::CONFIG_WRITER);
        let workloads = [&churn.deployment, &churn.daemon_set];
        for change in 0..Self::CHANGES {
            for workload in workloads {
                lab.wait_for_rollout(workload);
            }
            let config = tests.patch(
                &churn.config_map,
                json!({"data": {"config.yaml": format!("registry: mirror-{change}")}}),
            );
            let metadata =
                json!({"annotations": {Self::ANNOTATION: config["metadata"]["resourceVersion"]}});
            for workload in workloads {
                operator.patch(workload, json!({"spec": {"template": {"metadata": metadata}}}));
            }
        }
        churn
    }

    fn expected(&self) -> Query {
        let storm = Query::check("rollout-storm")
            .reason("config-churn")
            .namespace(self.config_map.namespace());
        storm.involving("ConfigMap", self.config_map.name())
    }

    /// The tests move to a ConfigMap of their own, and the last rollouts finish.
    fn mend(&self, lab: &Lab) {
        lab.admin().create(objects::config_map(self.config_map.namespace(), "test-config"));
        lab.wait_for_rollout(&self.deployment);
        lab.wait_for_rollout(&self.daemon_set);
    }
}
