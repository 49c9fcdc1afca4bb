//! What is kept of a PodDisruptionBudget.

use super::Name;
use crate::k8s::selector::Requirement;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Pdb {
    /// An empty selector takes every pod of the namespace, and a missing one takes none.
    pub selector: Option<Box<[Requirement<Name>]>>,
    pub disruptions_allowed: i32,
    pub healthy: i32,
    pub wanted_healthy: i32,
    /// `unhealthyPodEvictionPolicy` is AlwaysAllow.
    pub lets_unready_go: bool,
    /// Its controller has seen its latest spec.
    pub observed: bool,
}

impl Pdb {
    /// `label` looks up a label of the pod. That needs a model that keeps all labels.
    pub fn covers<'a>(&self, label: impl Fn(&str) -> Option<&'a Name>) -> bool {
        let holds = |term: &Requirement<Name>| term.accepts(label(&term.key));
        self.selector.as_ref().is_some_and(|terms| terms.iter().all(holds))
    }
}
