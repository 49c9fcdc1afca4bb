//! Faults that happened in the field, each staged on a real control plane and then mended.
//!
//! The lab needs [`crds`]. Each scenario creates the namespace that it is given. Start Plumbline before staging
//! [`ForcedPod`], [`ConfigChurn`] and [`HotLoop`]: they show only in transitions.

mod config_churn;
mod forced_pod;
mod held_namespace;
mod hot_loop;
mod leaking_children;
mod missing_class;
mod released_pods;
mod removed_api;

pub use config_churn::ConfigChurn;
pub use forced_pod::ForcedPod;
pub use held_namespace::HeldNamespace;
pub use hot_loop::HotLoop;
pub use leaking_children::LeakingChildren;
pub use missing_class::MissingClass;
pub use released_pods::ReleasedPods;
pub use removed_api::{ApiCaller, RemovedApiUse, write_request_count};

use crate::{Lab, Query};
use serde_json::Value;

pub trait Scenario {
    /// Stages the fault, and returns when the cluster shows it.
    fn stage(lab: &Lab, namespace: &str) -> Self
    where
        Self: Sized;

    /// The finding that it should give.
    fn expected(&self) -> Query;

    /// Does what its owner should. A condition then ends; an incident or a storm has to expire.
    fn mend(&self, lab: &Lab);
}

/// The custom resources of all the scenarios, APIRequestCount among them.
pub fn crds() -> Vec<Value> {
    vec![
        LeakingChildren::crd(),
        HeldNamespace::crd(),
        HotLoop::crd(),
        MissingClass::crd(),
        RemovedApiUse::crd(),
    ]
}
