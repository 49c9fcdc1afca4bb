use super::Scenario;
use crate::objects::{self, Object};
use crate::{Client, Lab, Query, User};
use serde_json::{Value, json};

/// An operator is removed before its resource. Nothing lifts the resource's finalizer, so its namespace never goes.
pub struct HeldNamespace {
    pub namespace: Value,
    pub database: Value,
    operator: Client,
}

impl HeldNamespace {
    pub const FINALIZER: &str = "db.example.com/final-backup";
    pub const MANAGER: &str = "database-operator";

    pub fn crd() -> Value {
        objects::crd("db.example.com", "Database", &["v1"])
    }
}

impl Scenario for HeldNamespace {
    fn stage(lab: &Lab, name: &str) -> Self {
        let namespace = lab.namespace(name);
        let database = objects::object("db.example.com/v1", "Database", name, "orders");
        let database = lab.admin().create(database.with(json!({"spec": {"instances": 3}})));
        let operator = lab
            .client(&User::service_account("operators", Self::MANAGER))
            .with_agent(Self::MANAGER);
        operator.patch(&database, json!({}).with_finalizer(Self::FINALIZER));
        lab.admin().delete(&namespace);
        let database = lab.admin().wait_for(&database, "terminating", Object::is_terminating);
        Self { namespace, database, operator }
    }

    fn expected(&self) -> Query {
        Query::check("stuck-deletion")
            .reason("finalizer")
            .name(self.namespace.name())
            .involving("Database", "orders")
    }

    /// The operator comes back and finishes its work.
    fn mend(&self, _: &Lab) {
        self.operator.patch(&self.database, json!({"metadata": {"finalizers": null}}));
    }
}
