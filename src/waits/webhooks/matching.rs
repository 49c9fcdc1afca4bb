//! Which admission webhooks the API server calls for a request.

use super::webhook::{Webhook, admission};
use crate::evidence::Investigation;
use crate::k8s::resources::NAMESPACES;
use crate::k8s::selector::{self, Requirement};
use crate::model::catalog::{ApiType, Catalog, Extent};
use crate::model::table::Entry;
use crate::model::webhook::Rule;
use crate::model::{Name, value_hash};

/// The API server gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// No webhook is called for this group, so that a broken one can always be removed.
const EXEMPT_GROUP: &str = "admissionregistration.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    /// A patch too, such as the removal of a finalizer.
    Update,
    Delete,
}

/// A request to the API server.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub operation: Operation,
    pub api: &'a ApiType,
    /// Empty for the object itself.
    pub subresource: &'a str,
    /// Empty for a cluster-scoped resource.
    pub namespace: &'a str,
    /// Without it, an `objectSelector` may match.
    pub object: Option<Entry<'a>>,
}

/// Ordered so that the least of several conditions is their conjunction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on `matchConditions`, on labels that are unknown, or on the client's API version.
    Maybe,
    Yes,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }
}

impl<'a> Call<'a> {
    pub fn on(operation: Operation, entry: Entry<'a>) -> Self {
        Self { object: Some(entry), ..Self::to(operation, entry.api, entry.object.namespace()) }
    }

    /// For any object of a resource.
    pub fn to(operation: Operation, api: &'a ApiType, namespace: &'a str) -> Self {
        Self { operation, api, subresource: "", namespace, object: None }
    }
}

impl From<bool> for Match {
    fn from(is_match: bool) -> Self {
        if is_match { Self::Yes } else { Self::No }
    }
}

/// The webhooks that are or may be called, in the order of the calls. It reads the labels of the
/// object and of its namespace only if a selector needs them.
pub fn matching<'a>(
    call: Call,
    investigation: &mut Investigation<'a, '_>,
) -> Vec<(Webhook<'a>, Match)> {
    let webhooks = admission(investigation.context.cluster).into_iter();
    webhooks
        .map(|webhook| (webhook, webhook.matches(call, investigation)))
        .filter(|(_, verdict)| *verdict != Match::No)
        .collect()
}

impl Webhook<'_> {
    pub fn matches(self, call: Call, investigation: &mut Investigation) -> Match {
        let by_rules = self.matches_rules(call);
        if by_rules == Match::No {
            return Match::No;
        }
        let by_namespace = self.matches_namespace(call, investigation);
        if by_namespace == Match::No {
            return Match::No;
        }
        let by_object = selects(&self.spec.object_selector, call.object, investigation);
        let by_conditions = if self.spec.has_match_conditions { Match::Maybe } else { Match::Yes };
        by_rules.min(by_namespace).min(by_object).min(by_conditions)
    }

    /// Whether a failed call keeps a pod from being created, or from getting a node.
    pub fn refuses_pods(self) -> bool {
        let pods = ApiType::new("", "v1", "Pod", "pods", true);
        let calls = ["", "binding"]
            .map(|subresource| Call { subresource, ..Call::to(Operation::Create, &pods, "") });
        !self.spec.ignores_failure
            && calls.into_iter().any(|call| self.matches_rules(call) == Match::Yes)
    }

    /// Its selectors only make exceptions, so a namespace or an object need not opt in.
    pub fn is_called_everywhere(self) -> bool {
        let mut terms = self.spec.namespace_selector.iter().chain(&self.spec.object_selector);
        !self.spec.has_match_conditions && terms.all(|term| term.is_negated)
    }

    /// The rules that name a type which is served, or of which that is unknown.
    pub fn rules_in_effect(self, catalog: &Catalog) -> Vec<Rule> {
        let in_effect = |rule: &Rule| {
            let resources = rule.resources.iter().filter(|name| may_be_served(rule, name, catalog));
            let rule = Rule { resources: resources.cloned().collect(), ..rule.clone() };
            (!rule.resources.is_empty() && !rule.operations.is_empty()).then_some(rule)
        };
        self.spec.rules.iter().filter_map(in_effect).collect()
    }

    fn matches_rules(self, call: Call) -> Match {
        let rules = self.spec.rules.iter().filter(|rule| {
            covers(&rule.operations, call.operation.name())
                && covers_type(rule, call.api)
                && rule.resources.iter().any(|pattern| {
                    let (resource, subresource) = split_resource(pattern);
                    fits(resource, &call.api.plural) && fits(subresource, call.subresource)
                })
        });
        let is_covered =
            |version: &&Name| rules.clone().any(|rule| covers(&rule.versions, version));
        match call.api.versions.iter().filter(is_covered).count() {
            0 => Match::No,
            covered if covered < call.api.versions.len() && self.spec.matches_exact_version => {
                Match::Maybe
            }
            _ => Match::Yes,
        }
    }

    fn matches_namespace(self, call: Call, investigation: &mut Investigation) -> Match {
        let selector = &self.spec.namespace_selector;
        if call.api.resource == NAMESPACES {
            return selects(selector, call.object, investigation);
        }
        if !call.api.namespaced {
            return Match::Yes;
        }
        let (by_name, by_labels): (Vec<_>, Vec<_>) =
            selector.iter().cloned().partition(|term| term.key == value_hash(NAME_LABEL));
        if !by_name.iter().all(|term| term.accepts(Some(&value_hash(call.namespace)))) {
            return Match::No;
        }
        let namespace = investigation.index.named(NAMESPACES, "", call.namespace);
        selects(&by_labels, namespace, investigation)
    }
}

fn selects(
    selector: &[Requirement<u32>],
    object: Option<Entry>,
    investigation: &mut Investigation,
) -> Match {
    if selector.is_empty() {
        return Match::Yes;
    }
    let labels = object.and_then(|object| investigation.labels(object));
    labels.map_or(Match::Maybe, |labels| selector::selects(selector, &labels).into())
}

fn may_be_served(rule: &Rule, pattern: &str, catalog: &Catalog) -> bool {
    let (resource, _) = split_resource(pattern);
    let is_served = catalog.types().iter().any(|api| {
        fits(resource, &api.plural)
            && covers_type(rule, api)
            && api.versions.iter().any(|version| covers(&rule.versions, version))
    });
    let is_unknown = |group: &Name| {
        catalog.undiscovered.iter().any(|failing| fits(group, &failing.group))
            || matches!(&catalog.extent, Extent::Groups(known) if !known.contains(group))
    };
    is_served || rule.groups.iter().any(is_unknown)
}

fn covers_type(rule: &Rule, api: &ApiType) -> bool {
    let other_scope = if api.namespaced { "Cluster" } else { "Namespaced" };
    api.group != EXEMPT_GROUP && covers(&rule.groups, &api.group) && rule.scope != other_scope
}

fn split_resource(pattern: &str) -> (&str, &str) {
    pattern.split_once('/').unwrap_or((pattern, ""))
}

fn covers(patterns: &[Name], value: &str) -> bool {
    patterns.iter().any(|pattern| fits(pattern, value))
}

fn fits(pattern: &str, value: &str) -> bool {
    pattern == "*" || pattern == value
}
