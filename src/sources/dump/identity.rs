//! Tells a dump's objects apart, also where an export has dropped or overwritten their uids.

use std::sync::Arc;

use hashbrown::HashSet;

use super::probe::Metadata;
use crate::model::catalog::ApiType;
use crate::model::observation::Item;
use crate::model::uid::Uid;

/// The copy of an object that was passed on.
pub struct Seen {
    /// Its position among the dump's kinds.
    pub kind: usize,
    pub version: u64,
    pub address: u64,
}

/// How many objects lack a uid of their own.
#[derive(Default)]
pub struct Scrubbing {
    pub missing_uids: u64,
    /// Not counting the first object of each such uid.
    pub shared_uids: u64,
    /// The hashes of the uids that several objects have.
    pub shared: HashSet<u64>,
}

pub fn uid_of(item: &Item) -> Uid {
    match item {
        Item::Object(object, _) => object.uid,
        Item::Event(event) => event.uid,
    }
}

/// For an object whose uid another one has taken.
pub fn identify_by_address(item: &mut Item, api: &ApiType, metadata: &Metadata) {
    let address = format!("{}/{}/{}", api.resource, &*metadata.namespace, &*metadata.name);
    let (uid, text) = Uid::parse(&address);
    match item {
        Item::Object(object, _) => {
            object.uid = uid;
            Arc::make_mut(&mut object.meta).extras.get_or_insert_default().irregular_uid = text;
        }
        Item::Event(event) => event.uid = uid,
    }
}
