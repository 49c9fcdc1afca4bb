//! Tells an outage from an install or a rollout that is under way.

use std::time::Duration;

use crate::checks::webhooks::{Fault, Webhook};
use crate::checks::{Context, Sweep};
use crate::config::minutes;
use crate::evidence::Investigation;
use crate::k8s::resources::{ENDPOINT_SLICES, PODS, SERVICES};
use crate::model::facts::{ObjectFacts, Selector};
use crate::model::object::Object;
use crate::model::pod::Phase;
use crate::model::time::Wall;

/// How long a new pod may take to become ready, however short the settle time is.
const START_UP: Duration = minutes(5);

/// The time since which the fault must have held, going by the last writes to what it rests on.
pub fn unchanged_since(
    webhook: Webhook,
    fault: &Fault,
    context: &Context,
    investigation: &mut Investigation,
) -> Option<Wall> {
    let configured = investigation.object(webhook.entry).as_ref().and_then(last_write);
    let configured = configured.max(webhook.entry.object.created());
    let broke = match (fault, &webhook.spec.service) {
        (Fault::ExpiredCa(at), _) => Some(*at),
        (Fault::NoPort(_), Some(service)) => {
            let named = Selector::Named(service.name.clone());
            last_write_to(SERVICES, &service.namespace, named, investigation)
        }
        (Fault::NoEndpoints(_), Some(service)) => {
            let slices = Selector::OfService(service.name.clone());
            last_write_to(ENDPOINT_SLICES, &service.namespace, slices, investigation)
        }
        // A deleted Service leaves no time behind.
        _ => None,
    };
    // A dump cannot be watched to see whether the fault lasts.
    if broke.is_none() && !context.is_offline() {
        return None;
    }
    broke.max(configured)
}

fn last_write_to(
    resource: &str,
    namespace: &str,
    selector: Selector,
    investigation: &mut Investigation,
) -> Option<Wall> {
    investigation.objects(resource, namespace, selector)?.iter().filter_map(last_write).max()
}

fn last_write(facts: &ObjectFacts) -> Option<Wall> {
    facts.writes.last()?.at
}

/// A pod behind the Service is starting, or is stopping to make room for the next. A pod has no
/// endpoint until it has an address, so any Pending pod of the namespace may be that pod.
pub fn pods_are_rolling(webhook: Webhook, fault: &Fault, sweep: &mut Sweep) -> bool {
    let (Fault::NoEndpoints(behind), Some(service)) = (fault, &webhook.spec.service) else {
        return false;
    };
    let Context { cluster, config, .. } = sweep.context;
    let start_up = START_UP.min(config.stuck_after);
    let mut neighbours = (cluster.entries(PODS).map(|entry| entry.object))
        .filter(|object| *object.namespace() == service.namespace);
    neighbours.any(|object| {
        let is_behind = behind.iter().any(|name| **name == *object.name);
        match &object.deletion {
            Some(deletion) => is_behind && !sweep.is_older(deletion.deadline, Duration::ZERO),
            None => {
                is_starting(object, is_behind)
                    && object.created().is_some_and(|at| !sweep.is_older(at, start_up))
            }
        }
    })
}

fn is_starting(object: &Object, is_behind: bool) -> bool {
    let Some(pod) = object.pod() else { return false };
    let is_job = object.controller().is_some_and(|owner| owner.kind == "Job");
    let is_failing = pod.common.waiting.as_ref().is_some_and(|reason| reason.ends_with("BackOff"));
    !is_failing && (is_behind || (pod.phase == Phase::Pending && !is_job))
}
