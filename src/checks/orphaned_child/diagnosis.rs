//! Why the children of a lost owner remain, and what can safely be done about them.

use super::orphans::Orphans;
use super::refusal::Refusal;
use crate::checks::Sweep;
use crate::checks::references::can_own;
use crate::checks::repairs::{MAX_CHANGED, Repairs};
use crate::evidence::Investigation;
use crate::k8s::resources::{PODS, REPLICA_SETS};
use crate::model::ownership::{Flaw, Verdict};
use crate::model::pod::Phase;
use crate::model::table::Entry;

pub enum Obstacle<'a> {
    /// The owner's kind is served, but not as the reference spells it.
    WrongType,
    UnservedKind,
    NamespacedOwner,
    /// The reference is sound, so the collector should have acted.
    Refused(Refusal<'a>),
}

pub enum Remedy<'a> {
    /// Point the references at the object that has the owner's name now.
    Adopt(Repairs<'a>),
    /// Nothing runs in them, they hold no data, and nothing else will ever delete them.
    Delete,
    /// Only a person can tell whether they are still needed.
    Review,
}

pub struct Diagnosis<'a> {
    pub obstacle: Obstacle<'a>,
    pub replacement: Option<Entry<'a>>,
    /// The children that would have leaked with any reference to a namespaced owner.
    pub cluster_scoped: Vec<Entry<'a>>,
    pub remedy: Remedy<'a>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(
        orphans: &Orphans<'a>,
        is_overdue: bool,
        sweep: &Sweep<'a, '_>,
        investigation: &mut Investigation,
    ) -> Self {
        let Orphans { api, first, reference, .. } = *orphans;
        let obstacle = match (orphans.flaw, api) {
            (Some(Flaw::UnresolvableType), Some(_)) => Obstacle::WrongType,
            (Some(Flaw::UnresolvableType), None) => Obstacle::UnservedKind,
            (Some(Flaw::NamespacedOwner), _) => Obstacle::NamespacedOwner,
            (None, _) if is_overdue => {
                Obstacle::Refused(Refusal::of(first, &[], sweep, investigation))
            }
            (None, _) => Obstacle::Refused(Refusal::Unknown),
        };
        let replacement =
            api.and_then(|api| sweep.index.replacement(api, first.object.namespace(), reference));
        let remedy = match replacement {
            // Its deletion would take the children along.
            Some(owner) if owner.object.deletion.is_some() => Remedy::Review,
            Some(owner) => {
                let mut to_correct = orphans.children.clone();
                to_correct.retain(|(child, _)| can_own(owner, child.object.namespace()));
                Remedy::Adopt(Repairs {
                    target: Some(owner.into()),
                    to_correct,
                    to_remove: Vec::new(),
                })
            }
            None if can_delete(orphans, sweep, investigation) => Remedy::Delete,
            None => Remedy::Review,
        };
        let mut cluster_scoped = orphans.entries();
        cluster_scoped.retain(|child| {
            child.object.namespace().is_empty() && api.is_some_and(|api| api.namespaced)
        });
        Self { obstacle, replacement, cluster_scoped, remedy }
    }

    pub fn reason(&self) -> &'static str {
        if self.replacement.is_some() { "owner-replaced" } else { "owner-gone" }
    }
}

/// A dump cannot show what runs now, and where the collector's own delete fails, so would ours.
fn can_delete(orphans: &Orphans, sweep: &Sweep, investigation: &mut Investigation) -> bool {
    let cluster = sweep.context.cluster;
    let all_would_go = orphans.children.iter().all(|(child, reference)| {
        let meta = &child.object.meta;
        meta.owners.len() == 1
            && meta.finalizers.is_empty()
            && matches!(cluster.verdict(&meta.namespace, reference), Verdict::Frozen(..))
            && is_spent(*child, sweep)
    });
    if !all_would_go || sweep.context.is_offline() || orphans.children.len() > MAX_CHANGED {
        return false;
    }
    // A selector may pick any child, but reading them all would cost too much.
    let mut examples = orphans.entries();
    examples.sort_by_key(|child| (&child.api.resource, child.object.namespace()));
    examples.dedup_by_key(|child| (&child.api.resource, child.object.namespace()));
    let mut refusals =
        examples.into_iter().map(|child| Refusal::of(child, &[], sweep, investigation));
    refusals.all(|refusal| matches!(refusal, Refusal::Unknown)) && investigation.is_complete()
}

/// Whether it is known to hold neither data nor live work. Of most kinds that cannot be known.
fn is_spent(entry: Entry, sweep: &Sweep) -> bool {
    if entry.api.resource != REPLICA_SETS {
        return entry.object.pod().is_some_and(|pod| pod.phase == Phase::Finished);
    }
    sweep.context.cluster.coverage.is_listed(PODS, entry.object.namespace())
        && sweep.index.children(entry.object.uid).is_empty()
}
