//! Which of a backend's webhooks are broken, since when, and whether its pods are only restarting.

use std::time::Duration;

use crate::config::minutes;
use crate::context::Context;
use crate::evidence::Investigation;
use crate::k8s::resources::{ENDPOINT_SLICES, PODS, SERVICES};
use crate::model::Name;
use crate::model::facts::{ObjectFacts, Selector};
use crate::model::object::Object;
use crate::model::pod::Phase;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::webhook::Rule;
use crate::waits::webhooks::{Fault, Webhook};

/// How long a new pod may take to become ready, however short the settle time is.
const START_UP: Duration = minutes(5);

pub struct Outage<'a> {
    /// Never empty. Those that refuse requests come first.
    pub broken: Vec<Broken<'a>>,
    /// The unready pods behind the Service.
    pub pods: Vec<Entry<'a>>,
    pub since: Option<Wall>,
    /// Until then it may be only an install or a rollout that is under way.
    pub rolling_until: Option<Steady>,
}

pub struct Broken<'a> {
    pub webhook: Webhook<'a>,
    pub fault: Fault,
    /// Those that name a type which is served.
    pub rules: Vec<Rule>,
}

impl<'a> Outage<'a> {
    pub fn first(&self) -> &Broken<'a> {
        &self.broken[0]
    }
}

pub fn diagnose<'a>(
    webhooks: &[Webhook<'a>],
    investigation: &mut Investigation<'a, '_>,
) -> Option<Outage<'a>> {
    let mut broken: Vec<Broken> =
        webhooks.iter().filter_map(|webhook| examine(*webhook, investigation)).collect();
    broken.sort_by_key(|broken| broken.webhook.spec.ignores_failure);
    let Broken { webhook, fault, .. } = broken.first()?;
    let since = unchanged_since(*webhook, fault, investigation);
    let (mut pods, mut rolling_until) = (Vec::new(), None);
    if let (Fault::NoEndpoints(behind), Some(service)) = (fault, &webhook.spec.service) {
        let named = |name: &Name| investigation.index.named(PODS, &service.namespace, name);
        pods.extend(behind.iter().filter_map(named));
        rolling_until = pods_roll_until(&service.namespace, behind, &investigation.context);
    }
    for Broken { webhook, fault, .. } in &broken {
        webhook.cite(fault, investigation);
    }
    Some(Outage { broken, pods, since, rolling_until })
}

fn examine<'a>(webhook: Webhook<'a>, investigation: &mut Investigation) -> Option<Broken<'a>> {
    let fault = webhook.fault(investigation)?;
    let rules = webhook.rules_in_effect(&investigation.context.cluster.catalog);
    let is_called = webhook.is_conversion() || !rules.is_empty();
    let is_broken =
        is_called && !(fault == Fault::NoService && finds_service(webhook, investigation));
    is_broken.then_some(Broken { webhook, fault, rules })
}

/// A fresh read, in case the watch has missed the Service.
fn finds_service(webhook: Webhook, investigation: &mut Investigation) -> bool {
    let Some(service) = &webhook.spec.service else { return false };
    let named = Selector::Named(service.name.clone());
    let found = investigation.objects(SERVICES, &service.namespace, named);
    found.is_some_and(|found| !found.is_empty())
}

/// The time since which the fault must have held, going by the last writes to what it rests on.
fn unchanged_since(
    webhook: Webhook,
    fault: &Fault,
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
    if broke.is_none() && !investigation.context.is_offline() {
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

/// Until when a pod behind the Service may still be starting, or stopping to make room for the
/// next. A pod has no endpoint until it has an address, so any Pending pod of the namespace counts.
fn pods_roll_until(namespace: &str, behind: &[Name], context: &Context) -> Option<Steady> {
    let start_up = START_UP.min(context.config.stuck_after);
    let pods = context.cluster.entries(PODS).map(|entry| entry.object);
    let deadlines = pods.filter(|pod| pod.namespace() == namespace).filter_map(|pod| {
        let is_behind = behind.iter().any(|name| **name == *pod.name);
        match &pod.deletion {
            Some(deletion) => is_behind.then(|| context.now.steady_at(deletion.deadline)),
            None => {
                let created = pod.created().filter(|_| is_starting(pod, is_behind))?;
                Some(context.now.steady_at(created).plus(start_up))
            }
        }
    });
    deadlines.max()
}

fn is_starting(object: &Object, is_behind: bool) -> bool {
    let Some(pod) = object.pod() else { return false };
    let is_job = object.controller().is_some_and(|owner| owner.kind == "Job");
    let is_failing = pod.common.waiting.as_ref().is_some_and(|reason| reason.ends_with("BackOff"));
    !is_failing && (is_behind || (pod.phase == Phase::Pending && !is_job))
}
