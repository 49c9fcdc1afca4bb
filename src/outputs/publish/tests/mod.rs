mod own_writes;
mod plans;
mod replicas;
mod tenants;

use super::Plan;
use crate::tests::world::World;

impl World {
    /// Everything that would be published, as text.
    pub fn published(&self) -> String {
        let plan = self.plan();
        plan.reports.keys().map(|namespace| published_in(&plan, namespace)).collect()
    }

    fn plan(&self) -> Plan {
        self.in_sweep(|sweep| {
            Plan::new(&self.snapshot(), sweep.context.cluster, sweep.context.config)
        })
    }
}

/// Everything that would be stored in a namespace, as text.
fn published_in(plan: &Plan, namespace: &str) -> String {
    let events = plan.events.iter().filter(|event| event.regarding.namespace == namespace);
    let events: Vec<_> = events.map(|event| (&event.name, &event.regarding, &event.note)).collect();
    serde_json::json!([events, plan.reports.get(namespace)]).to_string()
}
