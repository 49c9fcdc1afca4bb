//! What is kept of a PodDisruptionBudget.

use super::Name;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Pdb {
    /// An empty selector takes every pod of the namespace, and a missing one takes none.
    pub selector: Option<Box<[Requirement]>>,
    pub disruptions_allowed: i32,
    pub healthy: i32,
    pub wanted_healthy: i32,
    /// `unhealthyPodEvictionPolicy` is AlwaysAllow.
    pub lets_unready_go: bool,
    /// Its controller has seen its latest spec.
    pub observed: bool,
}

/// One term of a label selector.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Requirement {
    pub key: Name,
    /// `None` for any value.
    pub values: Option<Box<[Name]>>,
    pub negated: bool,
}

impl Pdb {
    /// `label` looks up a label of the pod. That needs a model that keeps all labels.
    pub fn covers<'a>(&self, label: impl Fn(&str) -> Option<&'a Name>) -> bool {
        let holds = |term: &Requirement| {
            let fits = |value| term.values.as_ref().is_none_or(|values| values.contains(value));
            label(&term.key).is_some_and(fits) != term.negated
        };
        self.selector.as_ref().is_some_and(|terms| terms.iter().all(holds))
    }
}
