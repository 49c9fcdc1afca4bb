//! What is kept of a PodDisruptionBudget.

use crate::k8s::selector::{Requirement, selects};

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Pdb {
    /// An empty selector takes every pod of the namespace, and a missing one takes none.
    pub selector: Option<Box<[Requirement<u32>]>>,
    pub disruptions_allowed: i32,
    pub healthy: i32,
    pub wanted_healthy: i32,
    /// `unhealthyPodEvictionPolicy` is AlwaysAllow.
    pub lets_unready_go: bool,
    /// Its controller has seen its latest spec.
    pub observed: bool,
}

impl Pdb {
    /// Takes the hashes of a pod's labels.
    pub fn covers(&self, labels: &[(u32, u32)]) -> bool {
        self.selector.as_ref().is_some_and(|terms| selects(terms, labels))
    }
}
