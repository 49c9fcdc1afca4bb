//! An object's owners and its children, each with the state of the reference that joins them.

use hashbrown::HashSet;
use serde::Serialize;

use crate::context::Context;
use crate::evidence::references::{why_misdirected, why_unresolvable, written_type};
use crate::finding::ObjectRef;
use crate::finding::text::text;
use crate::model::object::OwnerRef;
use crate::model::ownership::{Flaw, Index, Owner, Verdict};
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// Far beyond any real chain. It keeps a made-up one off the stack.
pub const MAX_DEPTH: usize = 32;

#[derive(Debug, Serialize)]
pub struct Relative {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub reference: Link,
    pub controller: bool,
    pub terminating: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// An owner's owners, or a child's children.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<Relative>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Link {
    Sound,
    OwnerGone,
    Broken,
    Unknown,
}

pub(super) fn owners<'a>(context: Context<'a>, index: &Index<'a>, of: Entry) -> Vec<Relative> {
    Walk { context, index, seen: HashSet::from([of.object.uid]) }.up(of, 0)
}

pub(super) fn children<'a>(context: Context<'a>, index: &Index<'a>, of: Entry) -> Vec<Relative> {
    Walk { context, index, seen: HashSet::from([of.object.uid]) }.down(of, 0)
}

struct Walk<'w, 'a> {
    context: Context<'a>,
    index: &'w Index<'a>,
    seen: HashSet<Uid>,
}

impl Walk<'_, '_> {
    fn up(&mut self, child: Entry, depth: usize) -> Vec<Relative> {
        let (cluster, namespace) = (self.context.cluster, child.object.namespace());
        let relative = |reference| match cluster.owner(namespace, reference) {
            Some(owner) => self.visit(owner, child, reference, depth, Self::up),
            None => {
                let named = ObjectRef::named_by(reference, self.home(namespace, reference));
                self.relative(named, child, reference)
            }
        };
        child.object.meta.owners.iter().map(relative).collect()
    }

    fn down(&mut self, owner: Entry, depth: usize) -> Vec<Relative> {
        let children = self.index.children(owner.object.uid).iter();
        let mut relatives: Vec<_> = children
            .map(|(reference, child)| self.visit(*child, *child, reference, depth, Self::down))
            .collect();
        // What is wrong comes first, since a long list is cut short in the text.
        relatives.sort_by_cached_key(|it| {
            (it.reference == Link::Sound, !it.terminating, it.object.kind.clone())
        });
        relatives
    }

    fn visit(
        &mut self,
        entry: Entry,
        child: Entry,
        reference: &OwnerRef,
        depth: usize,
        onward: fn(&mut Self, Entry, usize) -> Vec<Relative>,
    ) -> Relative {
        let mut relative = self.relative(entry.into(), child, reference);
        relative.terminating = entry.object.deletion.is_some();
        if depth >= MAX_DEPTH {
            relative.note.get_or_insert_with(|| "not followed further".to_owned());
        } else if self.seen.insert(entry.object.uid) {
            relative.next = onward(self, entry, depth + 1);
        } else {
            relative.note.get_or_insert_with(|| "shown above".to_owned());
        }
        relative
    }

    fn home<'n>(&self, namespace: &'n str, reference: &OwnerRef) -> &'n str {
        match self.context.cluster.verdict(namespace, reference) {
            Verdict::Absent(api) if !api.namespaced => "",
            _ => namespace,
        }
    }

    fn relative(&self, object: ObjectRef, child: Entry, reference: &OwnerRef) -> Relative {
        let namespace = child.object.namespace();
        let (link, note) = match self.context.cluster.verdict(namespace, reference) {
            Verdict::Present(_) => (Link::Sound, None),
            Verdict::Unknown => (Link::Unknown, Some("unknown: its type was not read".to_owned())),
            Verdict::Absent(api) => {
                let home = self.home(namespace, reference);
                let note = match self.index.named(&api.resource, home, &reference.name) {
                    Some(_) => "gone; another object has its name now",
                    None => "gone",
                };
                (Link::OwnerGone, Some(note.to_owned()))
            }
            Verdict::Misdirected(owner) => {
                let why = why_misdirected(reference, &owner.into(), namespace);
                let note = text!("the reference misses: " {why});
                (Link::Broken, Some(note.render(self.context.audience().reader())))
            }
            Verdict::Frozen(flaw, Owner::Gone(_)) => (
                Link::OwnerGone,
                Some(format!("gone, and {}", describe(self.context, flaw, reference))),
            ),
            Verdict::Frozen(flaw, _) => {
                (Link::Broken, Some(describe(self.context, flaw, reference)))
            }
        };
        let controller = reference.controller;
        Relative { object, reference: link, controller, terminating: false, note, next: Vec::new() }
    }
}

pub fn describe(context: Context, flaw: Flaw, reference: &OwnerRef) -> String {
    let text = match flaw {
        Flaw::UnresolvableType => {
            let why = why_unresolvable(&context.cluster.catalog, reference);
            text!("the reference says " {written_type(reference)} ", but " {why})
        }
        Flaw::NamespacedOwner => {
            text!("a cluster-scoped object cannot be owned by a namespaced " {reference.kind})
        }
    };
    text.render(context.audience().reader())
}
