//! What is kept of admission webhooks, and of the conversion webhooks of CRDs.

use super::Name;
use super::time::Wall;
use crate::k8s::selector::Requirement;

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
    /// Keys and values are hashed, as an object's labels are.
    pub namespace_selector: Box<[Requirement<u32>]>,
    pub object_selector: Box<[Requirement<u32>]>,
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
