//! Why children remain without their owner, and what can safely be done about them.

use std::sync::Arc;

use crate::evidence::Investigation;
use crate::evidence::references::can_own;
use crate::evidence::repairs::{Child, MAX_CHANGED, Repairs};
use crate::finding::evidence::FullyRead;
use crate::finding::text::{Text, When, text};
use crate::finding::{EvidenceSource, ObjectRef};
use crate::k8s::resources::{PODS, REPLICA_SETS};
use crate::model::catalog::ApiType;
use crate::model::cluster::Cluster;
use crate::model::object::OwnerRef;
use crate::model::ownership::{Flaw, Verdict};
use crate::model::table::Entry;
use crate::waits::webhooks::{Call, Fault, Match, Obstacle, Operation, Webhook, matching};

/// How many owners' children a webhook must cover to be blamed for a stall. Each may cost a read.
const MAX_EXAMPLES: usize = 10;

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

impl<'a> Orphans<'a> {
    pub fn entries(&self) -> Vec<Entry<'a>> {
        self.children.iter().map(|(child, _)| *child).collect()
    }

    pub fn owner(&self) -> ObjectRef {
        let is_namespaced = self.api.is_none_or(|api| api.namespaced);
        let namespace = if is_namespaced { self.first.object.namespace().as_str() } else { "" };
        ObjectRef::named_by(self.reference, namespace)
    }

    fn cite_absence(&self, investigation: &mut Investigation) {
        let (uid, dumps) = (self.reference.uid_text(), text!("dump's ").only(When::InDump));
        let text = match self.api {
            Some(api) => {
                text!("The " {dumps} "list of " {api.resource} " has nothing with uid " {uid})
            }
            None => text!("Discovery has no such kind, and no object has uid " {uid}),
        };
        investigation.cite(EvidenceSource::Field, self.owner(), text, None);
    }
}

/// What may refuse to let a child be deleted.
pub enum Refusal<'a> {
    /// It cannot be called, and fails closed.
    Broken(Webhook<'a>, Fault),
    /// These are called for the delete. Nothing shows what they answer.
    Suspects(Vec<Webhook<'a>>),
    Unknown,
}

impl<'a> Refusal<'a> {
    /// Only a webhook that covers the `others` too can explain them all.
    fn of(child: Entry, others: &[Entry], investigation: &mut Investigation<'a, '_>) -> Self {
        let mut called = matching(Call::on(Operation::Delete, child), investigation);
        called.retain(|(webhook, verdict)| {
            let mut calls = others.iter().map(|other| Call::on(Operation::Delete, *other));
            (*verdict == Match::Yes || !webhook.spec.ignores_failure)
                && calls.all(|call| webhook.matches(call, investigation) != Match::No)
        });
        let suspects = match Obstacle::among(called, investigation) {
            Some(Obstacle::Broken { webhook, fault, is_certain: true }) => {
                webhook.cite(&fault, investigation);
                return Self::Broken(webhook, fault);
            }
            Some(Obstacle::Broken { webhook, .. }) => vec![webhook],
            Some(Obstacle::Suspects(webhooks)) => webhooks,
            Some(Obstacle::Named(_)) | None => return Self::Unknown,
        };
        for webhook in &suspects {
            let text =
                text!("Webhook " {webhook.spec.name} " covers DELETE of " {child.api.resource});
            investigation.cite(EvidenceSource::Webhook, webhook.entry, text, None);
        }
        Self::Suspects(suspects)
    }

    /// A mere suspect is only cited.
    pub fn blocker(&self) -> Option<Entry<'a>> {
        let Self::Broken(webhook, _) = self else { return None };
        Some(webhook.entry)
    }
}

/// One owner is gone, and its children are not.
pub struct Orphaned<'a, 'o> {
    pub cluster: &'a Cluster,
    pub orphans: &'o Orphans<'a>,
    /// Unknown unless the references are sound.
    pub refusal: Refusal<'a>,
    /// The object that has the owner's name now.
    pub replacement: Option<Entry<'a>>,
    pub remedy: Remedy<'a>,
    /// A dump is not taken in one instant, so the collector may have acted since.
    pub is_from_dump: bool,
}

pub enum Remedy<'a> {
    /// Point the references at the replacement.
    Adopt(Repairs<'a>),
    /// Nothing runs in them, they hold no data, and nothing else will ever delete them.
    Delete(FullyRead),
    /// Only a person can tell whether they are still needed.
    Review,
}

impl<'a, 'o> Orphaned<'a, 'o> {
    /// Webhooks are looked into only once the children are overdue: most orphans go within seconds.
    pub fn diagnose(
        orphans: &'o Orphans<'a>,
        is_overdue: bool,
        investigation: &mut Investigation<'a, '_>,
    ) -> Self {
        let Orphans { api, flaw, first, reference, .. } = *orphans;
        let refusal =
            if is_overdue { Refusal::of(first, &[], investigation) } else { Refusal::Unknown };
        let (context, index) = (investigation.context, investigation.index);
        let replacement =
            api.and_then(|api| index.replacement(api, first.object.namespace(), reference));
        let remedy = match replacement {
            // Its deletion would take the children along.
            Some(owner) if owner.object.deletion.is_some() => Remedy::Review,
            Some(owner) => {
                let mut to_correct = orphans.children.clone();
                to_correct.retain(|(child, _)| can_own(owner, child.object.namespace()));
                let target = Some(owner.into());
                Remedy::Adopt(Repairs { target, to_correct, to_remove: Vec::new() })
            }
            None => may_delete(orphans, investigation).map_or(Remedy::Review, Remedy::Delete),
        };
        investigation.cite_reference(first, reference);
        if flaw.is_some() {
            investigation.cite_reference_writer(first, reference);
        }
        if let Some(replacement) = replacement {
            investigation.cite_owner(replacement);
        }
        orphans.cite_absence(investigation);
        let (cluster, is_from_dump) = (context.cluster, context.is_offline());
        Self { cluster, orphans, refusal, replacement, remedy, is_from_dump }
    }
}

/// A dump cannot show what runs now, and where the collector's own delete fails, so would ours.
fn may_delete(orphans: &Orphans, investigation: &mut Investigation) -> Option<FullyRead> {
    let context = investigation.context;
    let all_would_go = orphans.children.iter().all(|(child, reference)| {
        let meta = &child.object.meta;
        meta.owners.len() == 1
            && meta.finalizers.is_empty()
            && matches!(context.cluster.verdict(&meta.namespace, reference), Verdict::Frozen(..))
            && is_finished(*child, investigation)
    });
    if !all_would_go || context.is_offline() || orphans.children.len() > MAX_CHANGED {
        return None;
    }
    // A selector may pick any child, but reading them all would cost too much.
    let mut examples = orphans.entries();
    examples.sort_by_key(|child| (&child.api.resource, child.object.namespace()));
    examples.dedup_by_key(|child| (&child.api.resource, child.object.namespace()));
    let mut refusals = examples.into_iter().map(|child| Refusal::of(child, &[], investigation));
    let would_pass = refusals.all(|refusal| matches!(refusal, Refusal::Unknown));
    investigation.fully_read().filter(|_| would_pass)
}

/// Whether it is known to hold neither data nor live work. Of most kinds that cannot be known.
fn is_finished(entry: Entry, investigation: &Investigation) -> bool {
    if entry.api.resource != REPLICA_SETS {
        return entry.object.has_finished();
    }
    investigation.context.cluster.coverage.is_listed(PODS, entry.object.namespace())
        && investigation.index.children(entry.object.uid).is_empty()
}

/// Many owners are gone, and none of their children.
pub struct Stalled<'a, 'o> {
    pub children: Vec<Entry<'a>>,
    pub owners: usize,
    /// Those to which the first child belongs.
    pub example: &'o Orphans<'a>,
    pub refusal: Refusal<'a>,
}

impl<'a, 'o> Stalled<'a, 'o> {
    pub fn diagnose(
        oldest: &'o Orphans<'a>,
        waiting: &[&'o Orphans<'a>],
        is_overdue: bool,
        investigation: &mut Investigation<'a, '_>,
    ) -> Self {
        let mut children: Vec<Entry> = waiting.iter().flat_map(|it| it.entries()).collect();
        children.sort_unstable_by_key(|it| it.address());
        let first = children.first().map(|child| child.object.uid);
        let has_first =
            |it: &&Orphans| it.children.iter().any(|(child, _)| Some(child.object.uid) == first);
        let example = waiting.iter().copied().find(has_first).unwrap_or(oldest);
        investigation.cite_reference(example.first, example.reference);
        let mut refusal = Refusal::Unknown;
        if is_overdue {
            let others: Vec<_> = waiting.iter().map(|it| it.first).take(MAX_EXAMPLES).collect();
            refusal = Refusal::of(example.first, &others, investigation);
        }
        example.cite_absence(investigation);
        Self { children, owners: waiting.len(), example, refusal }
    }
}

/// Their controller reference was stripped.
pub struct Released<'a> {
    pub children: Vec<Entry<'a>>,
    /// Its kind is empty for a ReplicaSet or ReplicationController that the marks do not tell apart.
    pub controller: ObjectRef,
    /// As the finding's identity has it.
    pub name: Text,
    pub state: Controller,
    /// The watch showed it happen. Otherwise it is read from the marks that the controller left.
    pub was_seen: bool,
}

/// What has become of the controller.
#[derive(Clone, Copy)]
pub enum Controller {
    Exists,
    Gone,
    /// Its type is not in view.
    Unseen,
}

impl<'a> Released<'a> {
    /// `seen` is the reference that the first child was seen to lose.
    pub fn diagnose(
        first: Entry<'a>,
        children: Vec<Entry<'a>>,
        name: &str,
        seen: Option<&OwnerRef>,
        investigation: &mut Investigation,
    ) -> Self {
        let (cluster, namespace) = (investigation.context.cluster, first.object.namespace());
        let marked_kind =
            first.object.meta.extras().former_controller.as_ref().and_then(|it| it.kind);
        let named = match seen {
            Some(reference) => ObjectRef::named_by(reference, namespace),
            None => ObjectRef::new("", marked_kind.unwrap_or_default(), namespace, name),
        };
        let kinds: &[&str] = match named.kind.as_str() {
            "" => &["ReplicaSet", "ReplicationController"],
            kind => &[kind],
        };
        let types = cluster.catalog.types().iter().filter(|api| {
            ["", "apps", "batch"].contains(&api.group.as_str())
                && kinds.contains(&api.kind.as_str())
        });
        let by_name = || {
            types.clone().find_map(|api| investigation.index.named(&api.resource, namespace, name))
        };
        let found = seen.and_then(|reference| cluster.owner(namespace, reference)).or_else(by_name);
        let is_gone = match seen {
            Some(reference) => matches!(cluster.verdict(namespace, reference), Verdict::Absent(_)),
            None => types.clone().any(|api| cluster.coverage.is_listed(&api.resource, namespace)),
        };
        let (state, controller) = match found {
            // The collector strips the references before it lets the controller go.
            Some(entry) if entry.object.deletion.is_some() => (Controller::Gone, named.clone()),
            Some(entry) => (Controller::Exists, entry.into()),
            None if is_gone => (Controller::Gone, named.clone()),
            None => (Controller::Unseen, named.clone()),
        };
        let name = Text::in_namespace(namespace, name.to_owned());
        let sign = match seen {
            Some(_) => text!("The watch showed it lose its controller reference to " {controller}),
            None => {
                text!("It has no controller reference, but the marks that " {name} " left on it")
            }
        };
        investigation.cite_field(first, sign);
        Self { children, controller, name, state, was_seen: seen.is_some() }
    }
}
