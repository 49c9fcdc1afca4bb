//! The words of a broken webhook's finding.

use std::collections::{BTreeMap, BTreeSet};

use strum::{IntoStaticStr, VariantNames};

use super::diagnose::{Broken, Outage};
use super::state::Said;
use crate::finding::Severity;
use crate::finding::explanation::Explanation;
use crate::finding::text::{Text, text};
use crate::format::list;
use crate::model::Name;
use crate::model::webhook::Rule;
use crate::sweep::{Cause, Suspect, Symptom};
use crate::waits::webhooks::Fault;

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    NoService,
    NoEndpoints,
    ExpiredCa,
    CallFails,
}

impl Cause for Outage<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        match self.first().fault {
            Fault::NoService => Reason::NoService,
            Fault::NoPort(_) | Fault::NoEndpoints(_) => Reason::NoEndpoints,
            Fault::ExpiredCa(_) => Reason::ExpiredCa,
            Fault::CallFails(_) => Reason::CallFails,
        }
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Broken { webhook, fault, .. } = self.first();
        let held_up = self.held_up.first().map(|first| {
            text!(" It holds up " {Text::and_others(first, self.held_up.len() as u64, "object")} ".")
        });
        let webhooks = Text::and_others(webhook, suspect.count, "webhook");
        Explanation {
            severity: self.severity(),
            summary: text!("The API server cannot call " {webhooks} "."),
            cause: text!("The call fails: " {webhook.explain(fault)} "." {self.root.text} {effects(&self.broken)} {held_up}),
            short_cause: Text::from(match fault {
                Fault::NoService => "its Service does not exist",
                Fault::NoPort(_) => "its Service lacks the port",
                Fault::NoEndpoints(_) => "its Service has no ready endpoint",
                Fault::ExpiredCa(_) => "its CA has expired",
                Fault::CallFails(_) => "calls to it fail",
            }),
            fix: self.root.fix.clone(),
            links: self.root.links([].into_iter()),
            ..Explanation::default()
        }
    }

    fn explains(&self) -> Vec<Symptom> {
        let errors = self.failures.iter().filter_map(|failure| match &failure.said {
            Said::Event(event) => Some(Symptom::Events(event.regarding.uid?, event.reason.clone())),
            _ => None,
        });
        errors.chain(Symptom::behind(&self.root, [].into_iter())).collect()
    }
}

impl Outage<'_> {
    fn severity(&self) -> Severity {
        let Broken { webhook, fault, .. } = self.first();
        // A tenant can post an Event or write a custom resource's status, so those of one namespace
        // do not speak for the cluster.
        let places = self.failures.iter().map(|failure| match &failure.said {
            Said::Event(event) => Some(&event.namespace),
            _ => failure
                .about
                .filter(|it| it.object.status().is_some())
                .map(|it| it.object.namespace()),
        });
        let is_claim = matches!(fault, Fault::CallFails(_))
            && matches!(Vec::from_iter(BTreeSet::from_iter(places))[..], [Some(_)]);
        let namespaces = BTreeSet::from_iter(self.held_up.iter().map(|it| it.object.namespace()));
        let stops_pods = |Broken { webhook, .. }: &Broken| {
            webhook.refuses_pods() && (webhook.is_called_everywhere() || namespaces.len() > 1)
        };
        match () {
            () if webhook.spec.ignores_failure => Severity::Info,
            () if !is_claim && self.broken.iter().any(stops_pods) => Severity::Critical,
            () => Severity::Warning,
        }
    }
}

/// A sentence each on what is refused, what passes unchecked, and what cannot be converted.
fn effects(all: &[Broken]) -> Text {
    let (conversions, admission): (Vec<&Broken>, Vec<&Broken>) =
        all.iter().partition(|broken| broken.webhook.is_conversion());
    let (ignored, enforced): (Vec<&Broken>, Vec<&Broken>) =
        admission.into_iter().partition(|broken| broken.webhook.spec.ignores_failure);
    let mut text = Text::default();
    if !enforced.is_empty() {
        text.push(text!(" That refuses " {intercepted(&enforced)} "."));
    }
    if !ignored.is_empty() {
        text.push(text!(" With failurePolicy Ignore, these pass without the webhook: " {intercepted(&ignored)} "."));
    }
    if !conversions.is_empty() {
        let resources = conversions.iter().map(|it| Text::value(&it.webhook.entry.object.name));
        text.push(
            text!(" Objects of " {Text::list(resources)} " cannot be converted between versions."),
        );
    }
    text
}

/// Such as `CREATE and UPDATE of pods and deployments.apps; DELETE of configmaps`.
fn intercepted(all: &[&Broken]) -> Text {
    let mut operations_on: BTreeMap<String, BTreeSet<Name>> = BTreeMap::new();
    for rule in all.iter().flat_map(|broken| &broken.rules) {
        for resource in resources(rule) {
            operations_on.entry(resource).or_default().extend(rule.operations.iter().cloned());
        }
    }
    let mut resources_by_operations: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (resource, operations) in operations_on {
        let words = if operations.contains("*") { "every write".into() } else { list(operations) };
        resources_by_operations.entry(words).or_default().push(resource);
    }
    let clauses = (resources_by_operations.into_iter())
        .map(|(operations, resources)| text!({operations} " of " {Text::list(resources)}));
    let is_narrowed = all.iter().map(|broken| broken.webhook.spec).any(|spec| {
        !spec.namespace_selector.is_empty()
            || !spec.object_selector.is_empty()
            || spec.has_match_conditions
    });
    let limit = is_narrowed.then_some(", where its selectors and conditions match");
    text!({ Text::join(clauses, "; ") } { limit })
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
