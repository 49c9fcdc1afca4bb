//! What is kept of admission webhooks, and of the conversion webhooks of CRDs.

use super::Name;
use super::time::Wall;

pub const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub const MUTATING_WEBHOOKS: &str = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
pub const VALIDATING_WEBHOOKS: &str =
    "validatingwebhookconfigurations.admissionregistration.k8s.io";

/// A conversion webhook has no name, rules or selectors.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct WebhookSpec {
    pub name: Name,
    /// `None` for a webhook given by URL. A URL can hold a token, so it is not kept.
    pub service: Option<ServiceRef>,
    /// When the last certificate of `caBundle` expires, if all of them could be read.
    pub ca_expires: Option<Wall>,
    /// `failurePolicy: Ignore`.
    pub ignores_failure: bool,
    /// `matchPolicy: Exact`.
    pub matches_exact_version: bool,
    pub has_match_conditions: bool,
    pub rules: Box<[Rule]>,
    pub namespace_selector: Box<[Requirement]>,
    pub object_selector: Box<[Requirement]>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct ServiceRef {
    pub namespace: Name,
    pub name: Name,
    pub port: i64,
}

/// Each list may hold `*`.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Rule {
    pub operations: Box<[Name]>,
    pub groups: Box<[Name]>,
    pub versions: Box<[Name]>,
    /// Such as `pods`, `pods/status` or `*/*`.
    pub resources: Box<[Name]>,
    /// `Cluster`, `Namespaced`, or anything else for both.
    pub scope: Name,
}

/// One term of a label selector. Its key and values are hashed, as an object's labels are.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Requirement {
    pub key: u32,
    /// Empty for `Exists` and `DoesNotExist`.
    pub values: Box<[u32]>,
    /// `NotIn` or `DoesNotExist`.
    pub is_negated: bool,
}

impl Requirement {
    /// `value` is that of the label with this key, if the object has one.
    pub fn accepts(&self, value: Option<u32>) -> bool {
        let is_met =
            value.is_some_and(|value| self.values.is_empty() || self.values.contains(&value));
        is_met != self.is_negated
    }
}
