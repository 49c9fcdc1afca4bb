//! What a fresh read must show before a suspicion becomes a finding, and while it lasts.

use std::sync::Arc;

use crate::evidence::{Cache, Reread};
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::facts::{Query, Selector};
use crate::model::object::Object;
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::uid::Uid;

/// Whether the second object, freshly read, still confirms what the first showed.
pub type Agreement = fn(&Object, &Object) -> bool;

pub enum Proof {
    /// A discovery made after the settle time still gives the same verdict.
    FreshDiscovery,
    /// A fresh read finds nothing, or an object of another uid.
    Absent(Query, Uid),
    /// A fresh read finds this object, and agrees with the model on what matters.
    Present(Query, Box<Object>, Agreement),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confirmation {
    Confirmed,
    Awaited,
    Contradicted,
}

impl Proof {
    pub fn absent(api: &Arc<ApiType>, namespace: &Name, name: &Name, uid: Uid) -> Self {
        let namespace = if api.namespaced { namespace.clone() } else { Name::new() };
        let selector = Selector::Record { name: name.clone(), whole: false };
        Self::Absent(Query { api: api.clone(), namespace, selector }, uid)
    }

    /// It is not being deleted, and has the same owners.
    pub fn unchanged(entry: Entry) -> Self {
        Self::of_metadata(entry, |known, fresh| {
            fresh.deletion.is_none() && fresh.meta.owners == known.meta.owners
        })
    }

    /// It is still being deleted, and has the same finalizers.
    pub fn terminating(entry: Entry) -> Self {
        Self::of_metadata(entry, |known, fresh| {
            fresh.deletion.is_some() && fresh.meta.finalizers == known.meta.finalizers
        })
    }

    fn of_metadata(entry: Entry, agrees: Agreement) -> Self {
        Self::Present(Query::record_of(entry, false), Box::new(entry.object.clone()), agrees)
    }

    /// For a verdict that rests on a spec or a status.
    pub fn of_whole_object(entry: Entry, agrees: Agreement) -> Self {
        Self::Present(Query::record_of(entry, true), Box::new(entry.object.clone()), agrees)
    }

    /// Asks for what it needs. `due` is when the suspicion's settle time was up.
    pub fn confirm(&self, cache: &mut Cache, due: Steady, now: Steady) -> Confirmation {
        let query = match self {
            Self::FreshDiscovery if cache.discovered_since(due, now) => {
                return Confirmation::Confirmed;
            }
            Self::FreshDiscovery => return Confirmation::Awaited,
            Self::Absent(query, _) | Self::Present(query, ..) => query,
        };
        let holds = match (self, cache.reread(query, now)) {
            (_, Reread::Awaited) => return Confirmation::Awaited,
            (Self::Absent(..), Reread::Absent) => true,
            (Self::Absent(_, uid), Reread::Found(fresh)) => fresh.uid != *uid,
            (Self::Present(_, known, agrees), Reread::Found(fresh)) => {
                fresh.uid == known.uid && agrees(known, &fresh)
            }
            _ => false,
        };
        if holds {
            return Confirmation::Confirmed;
        }
        cache.note_contradiction(query, now);
        Confirmation::Contradicted
    }
}
