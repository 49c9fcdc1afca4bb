//! What a fresh read must show before a suspicion becomes a finding, and while it lasts.

use std::sync::Arc;

use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::object::Object;
use crate::model::observation::{Answer, Read};
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// Whether the second object, freshly read, still bears out what the first showed.
pub type Agreement = fn(&Object, &Object) -> bool;

pub enum Proof {
    /// A discovery made after the settle time still gives the same verdict.
    FreshDiscovery,
    /// A fresh read finds nothing, or an object of another uid.
    Absent(Read, Uid),
    /// A fresh read finds this object, and agrees with the model on what matters.
    Present(Read, Box<Object>, Agreement),
}

impl Proof {
    pub fn absent(api: &Arc<ApiType>, namespace: &Name, name: &Name, uid: Uid) -> Self {
        let namespace = if api.namespaced { namespace.clone() } else { Name::new() };
        Self::Absent(Read { api: api.clone(), namespace, name: name.clone(), whole: false }, uid)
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
        Self::Present(Read::of(entry), Box::new(entry.object.clone()), agrees)
    }

    /// For a verdict that rests on a spec or a status.
    pub fn of_whole_object(entry: Entry, agrees: Agreement) -> Self {
        let read = Read { whole: true, ..Read::of(entry) };
        Self::Present(read, Box::new(entry.object.clone()), agrees)
    }

    pub fn is_borne_out_by(&self, answer: &Answer) -> bool {
        match (self, answer) {
            (Self::Absent(_, uid), Answer::Found(fresh)) => fresh.uid != *uid,
            (Self::Absent(..), Answer::Absent) => true,
            (Self::Present(_, known, agrees), Answer::Found(fresh)) => {
                fresh.uid == known.uid && agrees(known, fresh)
            }
            _ => false,
        }
    }
}
