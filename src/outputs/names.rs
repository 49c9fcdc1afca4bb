//! The names by which a finding is found: its objects, namespaces, teams and actors.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::finding::{Actor, Finding};

/// As a namespace, it stands for cluster-scoped objects. No namespace has this name.
pub const CLUSTER_SCOPED: &str = "(cluster)";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Names {
    /// As `Deployment shop/web`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub objects: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    /// Team labels, as `NAME=VALUE`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub labels: BTreeSet<String>,
    /// Their users, managers, pods, images and so on.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub actors: BTreeSet<String>,
    /// There was no room for some.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

impl Names {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut names = Self::default();
        for finding in findings {
            names.objects.extend(finding.objects().map(ToString::to_string));
            names.namespaces.extend(finding.namespaces.iter().cloned());
            names.namespaces.extend(finding.namespace.is_empty().then(|| CLUSTER_SCOPED.into()));
            names.labels.extend(finding.labels.iter().map(label));
            names.actors.extend(finding.actors.iter().flat_map(names_of_actor).cloned());
        }
        names
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Each label's name and value.
    pub fn label_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().filter_map(|label| label.split_once('='))
    }

    pub fn with(self, more: Self) -> Self {
        self.with_at_most(more, usize::MAX)
    }

    /// Adds names to each of the four sorts until it has `max_bytes`.
    pub fn with_at_most(mut self, mut more: Self, max_bytes: usize) -> Self {
        let mut incomplete = self.incomplete || more.incomplete;
        for (own, more) in self.sorts().into_iter().zip(more.sorts()) {
            let mut bytes: usize = own.iter().map(String::len).sum();
            for name in std::mem::take(more) {
                if bytes + name.len() <= max_bytes {
                    let length = name.len();
                    bytes += if own.insert(name) { length } else { 0 };
                } else {
                    incomplete |= !own.contains(&name);
                }
            }
        }
        Self { incomplete, ..self }
    }

    pub fn without(mut self, others: &Self) -> Self {
        let Self { objects, namespaces, labels, actors, .. } = others;
        for (own, others) in self.sorts().into_iter().zip([objects, namespaces, labels, actors]) {
            own.retain(|name| !others.contains(name));
        }
        self
    }

    fn sorts(&mut self) -> [&mut BTreeSet<String>; 4] {
        [&mut self.objects, &mut self.namespaces, &mut self.labels, &mut self.actors]
    }
}

/// A team label as a filter takes it.
pub fn label((name, value): (&String, &String)) -> String {
    format!("{name}={value}")
}

fn names_of_actor(actor: &Actor) -> impl Iterator<Item = &String> {
    let Actor { user, impersonating, manager, user_agent, pod, workload, image, .. } = actor;
    let traced = actor.sources.iter().map(|source| &source.image);
    [user, impersonating, manager, user_agent, pod, workload, image]
        .into_iter()
        .flatten()
        .chain(traced)
}
