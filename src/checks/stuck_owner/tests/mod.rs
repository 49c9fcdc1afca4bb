mod claims;
mod controllers;
mod drains;
mod jobs;
mod resources;
mod workloads;

use serde_json::Value;

use crate::tests::objects::Obj;
use crate::tests::stage::{condition, status_write, with_conditions, written};
use crate::tests::world::World;

/// Longer than any warning of this check waits.
const OVERDUE: f64 = 720.0;

/// A condition that has just changed.
fn fresh(world: &World, kind: &str, status: &str, reason: &str, message: &str) -> Value {
    let mut condition = condition(kind, status, reason, message, 0);
    condition["lastTransitionTime"] = world.stamp(0).into();
    condition
}

/// With a status that `widget-operator` wrote.
fn reporting(object: &Obj, conditions: &[Value]) -> Obj {
    written(&with_conditions(object, conditions), &[status_write("widget-operator", 0)])
}

fn ready(object: &Obj) -> Obj {
    let ready = reporting(object, &[condition("Ready", "True", "Reconciled", "", 0)]);
    ready.with("/metadata/generation", 1).with("/status/observedGeneration", 1)
}
