//! PodDisruptionBudgets.

use serde::Deserialize;

use super::selector::Selector;
use crate::decode::json::{OrEmpty, Text};
use crate::decode::metadata::Metadata;
use crate::model::object::Detail;
use crate::model::pdb::Pdb;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawPdb<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: OrEmpty<Spec<'a>>,
    status: OrEmpty<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    selector: Option<Selector<'a>>,
    unhealthy_pod_eviction_policy: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
}

impl<'a> RawPdb<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        let Self { metadata, spec, status } = self;
        let pdb = Pdb {
            selector: spec.selector.as_ref().map(Selector::requirements),
            disruptions_allowed: status.disruptions_allowed,
            healthy: status.current_healthy,
            wanted_healthy: status.desired_healthy,
            lets_unready_go: &*spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
            observed: status.observed_generation >= metadata.generation.unwrap_or(0),
        };
        (metadata, Detail::Pdb(Box::new(pdb)))
    }
}
