//! What `why` finds out about one object. It reads the model and the checks' own verdicts.

mod blockers;
mod delete_impact;
pub mod drain;
pub mod findings;
pub mod print;
mod scene;
pub mod target;
mod tree;
pub mod users;

use hashbrown::HashSet;
use serde::Serialize;

use crate::checks::Sweep;
use crate::finding::ObjectRef;
use crate::k8s::resources::{NODES, PODS};
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crate::sweep::dump_advice::adapt_fix;
pub use blockers::Blockers;
pub use delete_impact::{DeleteImpact, Remark};
use scene::Scene;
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
        sweep: &Sweep<'a, '_>,
        entry: Entry<'a>,
        naming: Option<&HashSet<Uid>>,
    ) -> Self {
        let cluster = sweep.context.cluster;
        let scene = Scene { cluster, index: Index::new(cluster) };
        let former = entry.object.meta.extras().former_controller.as_ref();
        let is_node = entry.api.resource == NODES;
        Self {
            object: entry.into(),
            former_controller: former.map(|it| {
                ObjectRef::new("", it.kind.unwrap_or_default(), "", &it.name).to_string()
            }),
            owners: tree::owners(&scene, entry),
            children: tree::children(&scene, entry),
            deletion: blockers::of(sweep, entry),
            if_deleted: delete_impact::of(&scene, entry),
            drain: is_node.then(|| drain::of(cluster, &scene.index, &entry.object.name)),
            used_by: users::of(&scene, entry, naming),
            has_all_pods: cluster.coverage.is_listed(PODS, ""),
        }
    }

    /// Takes out the commands that need the cluster.
    pub fn adapt_to_dump(&mut self) {
        let mut waiting = Vec::from_iter(&mut self.deletion);
        while let Some(blockers) = waiting.pop() {
            blockers.causes.iter_mut().for_each(|cause| adapt_fix(&mut cause.fix, None));
            waiting.extend(&mut blockers.waits_for);
        }
    }
}
