use super::Scenario;
use crate::objects::{self, Object};
use crate::{Client, Lab, Query, User};
use serde_json::{Value, json};

/// An operator gives its Deployment and ConfigMap an owner reference with the right uid and the wrong API group.
/// The collector cannot resolve it, so both outlive their owner.
pub struct LeakingChildren {
    pub owner: Value,
    pub deployment: Value,
    pub config_map: Value,
}

impl LeakingChildren {
    pub fn crd() -> Value {
        objects::crd("operator.openshift.io", "KubeDescheduler", &["v1"])
    }

    fn create_owner(lab: &Lab, namespace: &str) -> Value {
        lab.admin().create(objects::object(
            "operator.openshift.io/v1",
            "KubeDescheduler",
            namespace,
            "cluster",
        ))
    }

    fn operator(lab: &Lab, namespace: &str) -> Client {
        lab.client(&User::service_account(namespace, "descheduler-operator"))
            .with_agent("descheduler-operator/v4.8")
    }

    /// The children become orphans.
    pub fn delete_owner(&self, lab: &Lab) {
        lab.admin().delete(&self.owner);
    }

    /// The new owner has the old name and another uid.
    pub fn recreate_owner(&mut self, lab: &Lab) {
        self.owner = Self::create_owner(lab, self.owner.namespace());
    }
}

impl Scenario for LeakingChildren {
    fn stage(lab: &Lab, namespace: &str) -> Self {
        lab.namespace(namespace);
        let owner = Self::create_owner(lab, namespace);
        let reference = owner
            .reference()
            .with(json!({"apiVersion": "v1", "controller": null, "blockOwnerDeletion": null}));
        let create = |child: Value| {
            Self::operator(lab, namespace).create(child.with_owners([reference.clone()]))
        };
        let deployment = create(objects::deployment(namespace, "descheduler", 1));
        let config_map = create(objects::config_map(namespace, "descheduler-policy"));
        Self { owner, deployment, config_map }
    }

    fn expected(&self) -> Query {
        Query::check("broken-owner-reference")
            .reason("unresolvable-type")
            .namespace(self.owner.namespace())
            .count(2)
    }

    /// Points both children at the present owner. If that is gone, the collector deletes them.
    fn mend(&self, lab: &Lab) {
        for child in [&self.deployment, &self.config_map] {
            Self::operator(lab, child.namespace())
                .patch(child, json!({}).with_owners([self.owner.reference()]));
        }
    }
}
