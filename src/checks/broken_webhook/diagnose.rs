//! Which of a backend's webhooks are broken, since when, and whether its pods are only restarting.

use std::time::Duration;

use super::state::Failure;
use crate::activity::RETRIES_WITHIN;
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
use crate::waits::webhooks::{Call, CallError, Fault, Match, Operation, Webhook};
use crate::waits::{Reason, RootCause, Waits};

/// How long a new pod may take to become ready, however short the settle time is.
const START_UP: Duration = minutes(5);
pub const SETTLE: Duration = minutes(2);
const MAX_CITED: usize = 3;
const REFUSES_OWN_PODS: &str = " The webhook would refuse its own new pods, so exempt their namespace with its namespaceSelector before you delete or replace them.";

pub struct Outage<'a> {
    /// Never empty. Those that refuse requests come first.
    pub broken: Vec<Broken<'a>>,
    /// The unready pods behind the Service.
    pub pods: Vec<Entry<'a>>,
    pub since: Option<Wall>,
    /// Until then it may be only an install or a rollout that is under way.
    pub rolling_until: Option<Steady>,
    /// The first webhook's fault, followed to what is behind its Service.
    pub root: RootCause<'a>,
    /// The errors that name its webhooks, and the workloads or other objects that they are about.
    pub failures: Vec<Failure<'a>>,
    pub held_up: Vec<Entry<'a>>,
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
    mut failures: Vec<Failure<'a>>,
    waits: &Waits<'a, '_>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<Outage<'a>> {
    let mut broken: Vec<Broken> =
        webhooks.iter().filter_map(|webhook| examine(*webhook, investigation)).collect();
    failures.sort_by_key(|failure| (failure.first, failure.about.map(Entry::address)));
    let mut failing_since = None;
    if broken.is_empty() {
        failures.retain_mut(|failure| goes_on(failure, investigation));
        failing_since = failures.iter().map(|failure| failure.first).min();
        broken.extend(
            webhooks.iter().filter_map(|webhook| failing(*webhook, &failures, investigation)),
        );
    }
    broken.sort_by_key(|broken| broken.webhook.spec.ignores_failure);
    let Broken { webhook, fault, .. } = broken.first()?;
    let since = failing_since.or_else(|| unchanged_since(*webhook, fault, investigation));
    let (mut pods, mut rolling_until) = (Vec::new(), None);
    if let (Fault::NoEndpoints(behind), Some(service)) = (fault, &webhook.spec.service) {
        let named = |name: &Name| investigation.index.named(PODS, &service.namespace, name);
        pods.extend(behind.iter().filter_map(named));
        rolling_until = pods_roll_until(&service.namespace, behind, &investigation.context);
    }
    for Broken { webhook, fault, .. } in &broken {
        webhook.cite(fault, investigation);
    }
    failures.iter().take(MAX_CITED).for_each(|failure| failure.cite(investigation));
    let root = RootCause::new(Reason::Webhook, webhook.explain(fault), "", webhook.fix(fault));
    let mut root = waits.with_backend(root.behind_webhook(*webhook, Some(fault)), investigation);
    let is_called = |pod: &Entry| {
        webhook.matches(Call::on(Operation::Create, *pod), investigation) == Match::Yes
    };
    if !webhook.spec.ignores_failure && pods.first().is_some_and(is_called) {
        root.fix.text.push(REFUSES_OWN_PODS);
    }
    let cluster = investigation.context.cluster;
    let mut held_up =
        Vec::from_iter(failures.iter().filter_map(|it| Some(cluster.workload_or_self(it.about?))));
    held_up.sort_unstable_by_key(|entry| entry.address());
    held_up.dedup_by_key(|entry| entry.object.uid);
    Some(Outage { broken, pods, since, rolling_until, root, failures, held_up })
}

/// Whether an error is about the webhook as it is now, and not from before its configuration or its
/// endpoints last changed. It is dated from that change at the earliest.
fn goes_on(failure: &mut Failure, investigation: &mut Investigation) -> bool {
    let Some(error) = failure.said.message() else { return false };
    // The Service shows these two itself, so they are over.
    if error.contains("no endpoints available") || error.contains("\" not found") {
        return false;
    }
    let Webhook { entry, spec } = failure.webhook;
    let configured =
        investigation.object(entry).as_ref().and_then(last_write).max(entry.object.created());
    let moved = spec.service.as_ref().and_then(|to| {
        last_write_to(
            ENDPOINT_SLICES,
            &to.namespace,
            Selector::OfService(to.name.clone()),
            investigation,
        )
    });
    let Some(changed) = configured.max(moved).filter(|changed| *changed > failure.first) else {
        return true;
    };
    let context = investigation.context;
    failure.first = changed;
    match failure.last {
        Some(last) => last > changed + context.settle(SETTLE),
        None => context.now.age_of(changed) > RETRIES_WITHIN,
    }
}

fn failing<'a>(
    webhook: Webhook<'a>,
    failures: &[Failure],
    investigation: &Investigation,
) -> Option<Broken<'a>> {
    let failure = failures.iter().find(|it| std::ptr::eq(it.webhook.spec, webhook.spec))?;
    let rules = webhook.rules_in_effect(&investigation.context.cluster.catalog);
    Some(Broken { webhook, fault: Fault::CallFails(CallError::of(failure.said.message()?)), rules })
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
