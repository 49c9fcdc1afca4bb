//! What `why` finds out about one object. It reads the model, `waits` and the findings.

mod blockers;
mod delete_impact;
pub mod drain;
pub mod findings;
pub mod print;
pub mod target;
mod tree;
pub mod users;

use hashbrown::HashSet;
use serde::Serialize;

use crate::evidence::Investigation;
use crate::finding::ObjectRef;
use crate::k8s::resources::{NODES, PODS};
use crate::model::table::Entry;
use crate::model::uid::Uid;
pub use blockers::Blockers;
pub use delete_impact::{DeleteImpact, Remark};
pub use tree::{Link, Relative};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WhyReport {
    pub object: ObjectRef,
    /// The controller that made it, if it has lost that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_controller: Option<String>,
    pub owners: Vec<Relative>,
    pub children: Vec<Relative>,
    /// Only while it is being deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion: Option<Blockers>,
    pub if_deleted: DeleteImpact,
    /// Only for a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Vec<drain::Row>>,
    /// Only for a PVC, a ConfigMap or a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_by: Option<users::Users>,
    /// The pods of every namespace were read, so `drain` has all of the node's.
    #[serde(skip)]
    pub has_all_pods: bool,
}

impl WhyReport {
    /// `naming` has the pods that name it by its [`users::field_for`], if they could be read.
    pub fn about<'a>(
        investigation: &Investigation<'a, '_>,
        entry: Entry<'a>,
        naming: Option<&HashSet<Uid>>,
    ) -> Self {
        let (context, index) = (investigation.context, investigation.index);
        let former = entry.object.meta.extras().former_controller.as_ref();
        let is_node = entry.api.resource == NODES;
        Self {
            object: entry.into(),
            former_controller: former.map(|it| {
                ObjectRef::new("", it.kind.unwrap_or_default(), "", &it.name).to_string()
            }),
            owners: tree::owners(context, index, entry),
            children: tree::children(context, index, entry),
            deletion: blockers::of(entry, investigation),
            if_deleted: delete_impact::of(context, index, entry),
            drain: is_node.then(|| drain::of(context.cluster, index, &entry.object.name)),
            used_by: users::of(context.cluster, entry, naming),
            has_all_pods: context.cluster.coverage.is_listed(PODS, ""),
        }
    }
}
