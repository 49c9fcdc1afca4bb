//! The words of a broken webhook's finding.

use std::collections::{BTreeMap, BTreeSet};

use super::Broken;
use crate::checks::Sweep;
use crate::checks::advice::related;
use crate::checks::webhooks::{Fault, Webhook};
use crate::finding::{Finding, ObjectRef, Role, Severity};
use crate::format::{and_others, list};
use crate::k8s::resources::PODS;
use crate::model::Name;
use crate::model::catalog::Catalog;
use crate::model::table::Entry;
use crate::model::webhook::Rule;

/// `lead` is the first of `all`.
pub fn describe(finding: &mut Finding, lead: &Broken, all: &[Broken], sweep: &Sweep) {
    let Broken { webhook, fault } = lead;
    let ignores_failure = webhook.spec.ignores_failure;
    finding.severity = if ignores_failure { Severity::Info } else { Severity::Warning };
    finding.count = all.len() as u64;
    let subject = and_others(webhook, finding.count, "webhook");
    finding.summary = format!("The API server cannot call {subject}.");
    finding.short_cause = match fault {
        Fault::NoService => "its Service does not exist",
        Fault::NoPort(_) => "its Service lacks the port",
        Fault::NoEndpoints(_) => "its Service has no ready endpoint",
        Fault::ExpiredCa(_) => "its CA has expired",
    }
    .to_owned();
    finding.fix = webhook.fix(fault);

    let pods = pods_behind(lead, sweep);
    let mut cause = vec![format!("The call fails because {}.", webhook.explain(fault))];
    cause.extend(pods.iter().find_map(|pod| {
        let reason = pod.object.pod()?.common.waiting.as_ref()?;
        Some(format!("{} is held up by {reason}.", ObjectRef::from(*pod)))
    }));
    cause.extend(effects(all, &sweep.context.cluster.catalog));
    finding.cause = cause.join(" ");

    let mut others: BTreeSet<ObjectRef> =
        all.iter().map(|broken| broken.webhook.entry.into()).collect();
    others.remove(&finding.object);
    finding.related.extend(related(Role::Sibling, others));
    let service = webhook.service().filter(|_| !matches!(fault, Fault::ExpiredCa(_)));
    finding.related.extend(related(Role::Blocker, service));
    finding.related.extend(related(Role::Blocker, pods));
}

fn pods_behind<'a>(broken: &Broken, sweep: &Sweep<'a, '_>) -> Vec<Entry<'a>> {
    let (Fault::NoEndpoints(pods), Some(service)) = (&broken.fault, &broken.webhook.spec.service)
    else {
        return Vec::new();
    };
    pods.iter().filter_map(|name| sweep.index.named(PODS, &service.namespace, name)).collect()
}

/// A sentence each on what is refused, what passes unchecked, and what cannot be converted.
fn effects(all: &[Broken], catalog: &Catalog) -> Vec<String> {
    let (conversions, admission): (Vec<Webhook>, Vec<Webhook>) =
        all.iter().map(|broken| broken.webhook).partition(|webhook| webhook.is_conversion());
    let (ignored, enforced): (Vec<Webhook>, Vec<Webhook>) =
        admission.into_iter().partition(|webhook| webhook.spec.ignores_failure);
    let mut sentences = Vec::new();
    if !enforced.is_empty() {
        sentences.push(format!("So the API server refuses {}.", intercepted(&enforced, catalog)));
    }
    if !ignored.is_empty() {
        sentences.push(format!(
            "With failurePolicy Ignore, these pass without the webhook: {}.",
            intercepted(&ignored, catalog)
        ));
    }
    if !conversions.is_empty() {
        sentences.push(format!(
            "Objects of {} cannot be converted between versions, which can stop their lists, their garbage collection and the deletion of their namespaces.",
            list(conversions.iter().map(|webhook| &webhook.entry.object.name))
        ));
    }
    sentences
}

/// Such as `CREATE and UPDATE of pods and deployments.apps; DELETE of configmaps`.
fn intercepted(webhooks: &[Webhook], catalog: &Catalog) -> String {
    let mut operations_on: BTreeMap<String, BTreeSet<Name>> = BTreeMap::new();
    for rule in webhooks.iter().flat_map(|webhook| webhook.rules_in_effect(catalog)) {
        for resource in resources(&rule) {
            operations_on.entry(resource).or_default().extend(rule.operations.iter().cloned());
        }
    }
    let mut resources_by_operations: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (resource, operations) in operations_on {
        let words = if operations.contains("*") { "every write".into() } else { list(operations) };
        resources_by_operations.entry(words).or_default().push(resource);
    }
    let clauses: Vec<String> = (resources_by_operations.into_iter())
        .map(|(operations, resources)| format!("{operations} of {}", list(resources)))
        .collect();
    let is_narrowed = webhooks.iter().any(|Webhook { spec, .. }| {
        !spec.namespace_selector.is_empty()
            || !spec.object_selector.is_empty()
            || spec.has_match_conditions
    });
    let limit = if is_narrowed { ", where its selectors and conditions match" } else { "" };
    format!("{}{limit}", clauses.join("; "))
}

fn resources(rule: &Rule) -> Vec<String> {
    let name = |group: &str, pattern: &str| match (group, pattern) {
        ("*", "*" | "*/*") => "every resource".to_owned(),
        ("", "*" | "*/*") => "every core resource".to_owned(),
        (_, "*" | "*/*") => format!("every resource in {group}"),
        ("" | "*", _) => pattern.to_owned(),
        _ => match pattern.split_once('/') {
            Some((resource, subresource)) => format!("{resource}.{group}/{subresource}"),
            None => format!("{pattern}.{group}"),
        },
    };
    let mut names = Vec::new();
    for group in &rule.groups {
        names.extend(rule.resources.iter().map(|pattern| name(group, pattern)));
    }
    names
}
