//! Finds the children whose owners are all gone.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::checks::repairs::Child;
use crate::checks::{Context, Proof, Suspicion};
use crate::finding::{Evidence, EvidenceSource, ObjectRef};
use crate::k8s::resources::NAMESPACES;
use crate::model::catalog::{Access, ApiType};
use crate::model::object::OwnerRef;
use crate::model::observation::DISCOVERY;
use crate::model::ownership::{Flaw, Index, Owner, Verdict};
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// The children of one lost owner.
pub struct Orphans<'a> {
    /// The owner's type, if it is still served.
    pub api: Option<&'a Arc<ApiType>>,
    /// What keeps the collector away. With none, it should have acted.
    pub flaw: Option<Flaw>,
    pub first: Entry<'a>,
    pub reference: &'a OwnerRef,
    pub children: Vec<Child<'a>>,
}

/// The namespace controller is about to delete everything there.
pub fn is_in_dying_namespace(entry: Entry, index: &Index) -> bool {
    index
        .named(NAMESPACES, "", entry.object.namespace())
        .is_some_and(|it| it.object.deletion.is_some())
}

pub fn find_orphans<'a>(context: &Context<'a>, index: &Index<'a>) -> BTreeMap<Uid, Orphans<'a>> {
    let mut groups: BTreeMap<Uid, Orphans> = BTreeMap::new();
    // A namespaced child shows where the owner was, so one of those comes first.
    let (cluster_scoped, namespaced): (Vec<Entry>, Vec<Entry>) =
        index.unsound().iter().partition(|child| child.object.namespace().is_empty());
    for child in namespaced.into_iter().chain(cluster_scoped) {
        let verdicts = || {
            child
                .object
                .meta
                .owners
                .iter()
                .map(|it| (it, context.cluster.verdict(child.object.namespace(), it)))
        };
        if !verdicts().all(|(_, verdict)| verdict.is_lost()) || is_in_dying_namespace(child, index)
        {
            continue;
        }
        // One frozen reference explains the whole child; else its controller stands for the rest.
        let telling = verdicts()
            .min_by_key(|(it, verdict)| (!matches!(verdict, Verdict::Frozen(..)), !it.controller));
        let (reference, api, flaw) = match telling {
            Some((reference, Verdict::Absent(api))) => (reference, Some(api), None),
            Some((reference, Verdict::Frozen(flaw, Owner::Gone(api)))) => {
                (reference, api, Some(flaw))
            }
            _ => continue,
        };
        // In a flood most owners have one child, and a first push would make room for four.
        let new =
            || Orphans { api, flaw, first: child, reference, children: Vec::with_capacity(1) };
        groups.entry(reference.uid).or_insert_with(new).children.push((child, reference));
    }
    groups
}

impl<'a> Orphans<'a> {
    pub fn entries(&self) -> Vec<Entry<'a>> {
        self.children.iter().map(|(child, _)| *child).collect()
    }

    pub fn owner(&self) -> ObjectRef {
        let namespaced = self.api.is_none_or(|api| api.namespaced);
        ObjectRef::named_by(
            self.reference,
            if namespaced { self.first.object.namespace() } else { "" },
        )
    }

    /// The evidence that the owner is gone.
    pub fn absence(&self, context: &Context) -> Evidence {
        let uid = self.reference.uid_text();
        let text = match self.api {
            None => format!("Discovery has no such kind, and no object has uid {uid}"),
            Some(api) if context.is_offline() => {
                format!("The dump's list of {} has nothing with uid {uid}", api.resource)
            }
            Some(api) => format!("The list of {} has nothing with uid {uid}", api.resource),
        };
        Evidence { source: EvidenceSource::Field, object: self.owner(), text, at: None, file: None }
    }

    /// Adds what must be seen and confirmed before these children are called orphans.
    pub fn ground(&self, suspicion: &mut Suspicion) {
        let namespace = self.first.object.namespace();
        suspicion.rests_on_resource(DISCOVERY, "");
        if self.flaw.is_some() {
            suspicion.proofs.push(Proof::FreshDiscovery);
        }
        if let Some(api) = self.api {
            suspicion.rests_on(api, namespace);
            let has_address = !(api.namespaced && namespace.is_empty());
            if has_address && api.access != Access::CreateOnly {
                suspicion.proofs.push(Proof::absent(
                    api,
                    namespace,
                    &self.reference.name,
                    self.reference.uid,
                ));
            }
        }
        suspicion.proofs.push(Proof::unchanged(self.first));
    }
}
