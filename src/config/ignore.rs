//! Rules that set findings aside.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Glob;
use crate::finding::{Actor, ObjectRef};
use crate::model::Name;

/// Applies when everything that it names matches.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IgnoreRule {
    /// The `id` of one finding.
    pub id: Option<String>,
    /// A pattern for the finding's check.
    pub check: Option<Glob>,
    /// A pattern for its reason.
    pub reason: Option<Glob>,
    /// A pattern for its `namespace`.
    pub namespace: Option<Glob>,
    /// A pattern for the kind of its `object`.
    pub kind: Option<Glob>,
    /// A pattern for the name of its `object`.
    pub name: Option<Glob>,
    /// Label names, each with a pattern for its value. They are looked up as team labels are.
    #[schemars(with = "BTreeMap<String, Glob>")]
    pub labels: BTreeMap<Name, Glob>,
    /// A pattern for a user, field manager, Event source or user agent. An unverified actor never matches.
    pub actor: Option<Glob>,
    /// Not matched: it is shown with the ignored finding.
    pub because: Option<String>,
    /// The last day, in UTC, on which it applies.
    #[serde(deserialize_with = "super::values::date")]
    pub until: Option<NaiveDate>,
}

/// The fields of a finding that a rule can name.
pub struct Identifiers<'f> {
    pub id: &'f str,
    pub check: &'f str,
    pub reason: &'f str,
    pub namespace: &'f str,
    pub object: &'f ObjectRef,
    pub actors: &'f [Actor],
}

impl IgnoreRule {
    /// `label` looks a Kubernetes label up on the finding's object, workload and namespace.
    pub fn matches<'a>(
        &self,
        finding: &Identifiers,
        today: NaiveDate,
        label: impl Fn(&str) -> Option<&'a Name>,
    ) -> bool {
        let fits =
            |glob: &Option<Glob>, text: &str| glob.as_ref().is_none_or(|glob| glob.matches(text));
        let actors = finding
            .actors
            .iter()
            .filter(|it| !it.unverified)
            .flat_map(|it| [&it.user, &it.impersonating, &it.manager, &it.user_agent]);
        self.until.is_none_or(|until| today <= until)
            && self.id.as_ref().is_none_or(|named| named == finding.id)
            && fits(&self.check, finding.check)
            && fits(&self.reason, finding.reason)
            && fits(&self.namespace, finding.namespace)
            && fits(&self.kind, &finding.object.kind)
            && fits(&self.name, &finding.object.name)
            && self
                .labels
                .iter()
                .all(|(key, glob)| label(key).is_some_and(|value| glob.matches(value)))
            && self
                .actor
                .as_ref()
                .is_none_or(|glob| actors.flatten().any(|name| glob.matches(name)))
    }

    /// Whether it picks particular objects, rather than a kind of finding or an actor.
    pub fn names_objects(&self) -> bool {
        self.namespace.is_some()
            || self.kind.is_some()
            || self.name.is_some()
            || !self.labels.is_empty()
    }
}
