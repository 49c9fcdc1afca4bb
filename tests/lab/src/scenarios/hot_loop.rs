use super::Scenario;
use crate::objects::{self, Object};
use crate::{Lab, Query, User};
use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

/// An operator stamps the time on a condition at every reconcile, and its own write starts the next.
pub struct HotLoop {
    pub topic: Value,
    pub operator: User,
}

impl HotLoop {
    /// Enough for the threshold over five minutes too, which a slow machine needs.
    pub const WRITES: usize = 210;
    pub const MANAGER: &str = "topic-operator";
    pub const FIELD: &str = "status.conditions[Ready].lastTransitionTime";

    pub(super) fn crd() -> Value {
        objects::crd("streams.example.com", "Topic", &["v1"])
    }
}

impl Scenario for HotLoop {
    fn stage(lab: &Lab, namespace: &str) -> Self {
        lab.namespace(namespace);
        let topic = objects::object("streams.example.com/v1", "Topic", namespace, "orders");
        let topic = lab.admin().create(topic.with(json!({"spec": {"partitions": 3}})));
        let operator = User::service_account(namespace, "operator");
        let client = lab.client(&operator).with_agent(Self::MANAGER);
        for _ in 0..Self::WRITES {
            let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now});
            client.patch_status(&topic, json!({"conditions": [ready]}));
        }
        Self { topic, operator }
    }

    fn expected(&self) -> Query {
        let hot = Query::check("write-loop").reason("hot-loop").namespace(self.topic.namespace());
        hot.severity("warning").actor("manager", Self::MANAGER).saying(Self::FIELD)
    }

    /// The operator has stopped already.
    fn mend(&self, _: &Lab) {}
}
