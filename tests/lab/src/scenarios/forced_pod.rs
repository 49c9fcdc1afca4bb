use super::Scenario;
use crate::objects::{self, Object};
use crate::{Client, Lab, Query, User};
use serde_json::{Value, json};

/// An operator deletes a running pod with a grace period of zero, using the token of its own pod.
pub struct ForcedPod {
    pub victim: Value,
    pub operator: User,
    pub operator_pod: Value,
    client: Client,
}

impl ForcedPod {
    pub const OPERATOR_IMAGE: &str = "registry.example/olm/catalog-operator:4.9";
    const CATALOG: &str = "community-operators";
}

impl Scenario for ForcedPod {
    fn stage(lab: &Lab, namespace: &str) -> Self {
        lab.namespace(namespace);
        let operator = User::service_account(namespace, "olm-operator");
        lab.grant(
            &operator,
            json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "delete"]}]),
        );
        let deployment =
            objects::deployment(namespace, "catalog-operator", 1).with_image(Self::OPERATOR_IMAGE);
        lab.admin().create(deployment.with_pod_spec(json!({"serviceAccountName": "olm-operator"})));
        lab.admin().create(objects::deployment(namespace, Self::CATALOG, 1));
        let operator_pod = lab.wait_for_pods(namespace, "catalog-operator", 1).remove(0);
        let victim = lab.wait_for_pods(namespace, Self::CATALOG, 1).remove(0);
        let client =
            lab.client_with_token(&lab.pod_token(&operator_pod)).with_agent("catalog/v0.18.3");
        client.force_delete(&victim);
        Self { victim, operator, operator_pod, client }
    }

    /// With an audit log, its actor is also [`ForcedPod::operator`].
    fn expected(&self) -> Query {
        Query::check("force-delete").reason("grace-zero").namespace(self.victim.namespace())
    }

    /// The operator deletes the replacement with a grace period of one second.
    fn mend(&self, lab: &Lab) {
        let replacement = lab.wait_for_pods(self.victim.namespace(), Self::CATALOG, 1).remove(0);
        self.client.delete_with(&replacement, json!({"gracePeriodSeconds": 1}));
        lab.admin().wait_until_gone(&replacement);
    }
}
