//! The causes that hold a PVC, a PV or a VolumeAttachment.

use super::{Inquiry, has_finished};
use crate::checks::stuck_deletion::cause::Cause;
use crate::checks::stuck_deletion::volumes;
use crate::checks::stuck_deletion::words::Words;
use crate::checks::webhooks::{self, Call, Operation};
use crate::model::facts::Field;
use crate::model::table::Entry;

/// A command that deletes more pods than this is too long to check.
const MAX_DELETED_PODS: usize = 20;

impl<'a> Inquiry<'_, 'a, '_> {
    pub fn mounted(&mut self) -> Cause<'a> {
        let users = self.blockers.users_of(self.held);
        let pods: Vec<Entry> =
            users.iter().copied().filter(|pod| pod.object.deletion.is_none()).collect();
        for pod in pods.iter().take(MAX_DELETED_PODS / 2) {
            let state = if has_finished(*pod) { "has finished" } else { "has not finished" };
            self.cite_field(
                *pod,
                format!("it {state}, and has the PVC {} as a volume", self.held.object.name),
            );
        }
        let would_go = |pod: &Entry| has_finished(*pod) && pod.object.meta.finalizers.is_empty();
        let are_leftovers = users.len() <= MAX_DELETED_PODS
            && users.iter().all(would_go)
            && webhooks::are_all_seen(self.sweep.context.cluster)
            && users.iter().all(|pod| self.in_the_way(Call::on(Operation::Delete, *pod)).is_none())
            && self.investigation.is_complete();
        Cause::Mounted { pods, are_leftovers }
    }

    pub fn snapshot_source(&mut self) -> Option<Cause<'a>> {
        let unready =
            volumes::unready_snapshots(self.held, self.sweep.index, &mut self.investigation);
        let (first, error) = unready.first().cloned()?;
        let error = error.map(Words::Error);
        if let Some(error) = &error {
            error.cite(first, &mut self.investigation);
        }
        self.cite_field(
            first,
            format!("its source is {}, and readyToUse is not true", self.held.object.name),
        );
        let snapshots = unready.into_iter().map(|(snapshot, _)| snapshot).collect();
        Some(Cause::SnapshotSource { snapshots, error })
    }

    pub fn attached(&mut self, attachment: Entry<'a>) -> Cause<'a> {
        let facts = self.investigation.object(attachment);
        let node = facts.as_ref().and_then(|facts| facts.field(Field::AttachedNode)).cloned();
        let error = facts.and_then(|facts| facts.error).map(Words::Error);
        if let Some(error) = &error {
            error.cite(attachment, &mut self.investigation);
        }
        if let Some(node) = &node {
            self.cite_field(attachment, format!("spec.nodeName is {node}"));
        }
        Cause::Attached { attachment, node, error }
    }
}
