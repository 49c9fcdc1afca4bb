//! Keeps an object's record within bounds that no real object reaches.
//!
//! A part that is beyond them is left out and the record says so, which opens a gap. The object
//! itself stays, so that its children still have their owner.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use crate::model::object::{Detail, MetaExtras, Object, OwnerRef, SharedMeta, Unread};
use crate::model::size::{Size, is_too_long};
use crate::model::workload::Authorship;

const MAX_OWNERS: usize = 1000;
/// Each type that does not resolve is a finding of its own.
const MAX_OWNER_TYPES: usize = 32;
const MAX_FINALIZERS: usize = 100;
const MAX_MANAGERS: usize = 1000;
/// For the owner references together, and for each other part of the metadata.
const MAX_METADATA_BYTES: usize = 256 << 10;
/// For what is kept of a spec and a status. The largest pod template takes 400 KB of it.
pub const MAX_DETAIL_BYTES: usize = 512 << 10;

/// `managers` is the number of entries in its managedFields.
pub fn enforce(object: &mut Object, authorship: Option<&mut Authorship>, managers: usize) {
    let uid = object.meta.extras().irregular_uid.as_deref().unwrap_or_default();
    if [&*object.name, object.namespace(), uid].into_iter().any(is_too_long) {
        return reduce_to_address(object, Unread::LongName);
    }
    // A verdict on some of the references would be wrong: one living owner keeps a child alive.
    if are_too_many(&object.meta.owners) || !fits(&object.meta.owners) {
        let meta = Arc::make_mut(&mut object.meta);
        meta.owners = Default::default();
        meta.extras.get_or_insert_default().former_controller = None;
        object.mark_unread(Unread::Oversized("owner references"));
    }
    // The first ones keep their positions, and do hold the object.
    let finalizers = &object.meta.finalizers;
    let kept = finalizers.iter().take(MAX_FINALIZERS).take_while(|name| !is_too_long(name));
    if kept.clone().count() < finalizers.len() {
        let kept = kept.cloned().collect();
        Arc::make_mut(&mut object.meta).finalizers = kept;
        object.mark_unread(Unread::Oversized("finalizers"));
    }
    if !fits(&object.meta.extras().labels) {
        Arc::make_mut(&mut object.meta).extras.get_or_insert_default().labels = Vec::new();
        object.mark_unread(Unread::Oversized("labels"));
    }
    if managers > MAX_MANAGERS || !fits(&object.deletion) {
        object.deletion.iter_mut().for_each(|deletion| deletion.finalizer_managers = [].into());
        if let Some(authorship) = authorship {
            (authorship.write.managers, authorship.old_writes) = Default::default();
        }
        object.mark_unread(Unread::Oversized("entries in its managedFields"));
    }
    if Size::of(&object.detail).bytes > MAX_DETAIL_BYTES {
        match &mut object.detail {
            // Its force delete must still be seen.
            Detail::Pod(pod) => {
                let common = Arc::make_mut(&mut pod.common);
                (common.images, common.claims) = Default::default();
            }
            detail => *detail = Detail::None,
        }
        object.mark_unread(Unread::LargeDetail);
    }
}

fn are_too_many(owners: &[OwnerRef]) -> bool {
    let types = || BTreeSet::from_iter(owners.iter().map(|it| (&it.api_version, &it.kind))).len();
    owners.len() > MAX_OWNERS || (owners.len() > MAX_OWNER_TYPES && types() > MAX_OWNER_TYPES)
}

fn fits(part: &impl Hash) -> bool {
    let size = Size::of(part);
    size.bytes <= MAX_METADATA_BYTES && !size.has_long_name
}

/// Leaves nothing that a check could report, or that a command could act on.
pub fn reduce_to_address(object: &mut Object, why: Unread) {
    let irregular_uid = object.meta.extras().irregular_uid.clone();
    let extras = MetaExtras { irregular_uid, unread: Some(why), ..MetaExtras::default() };
    let namespace = object.namespace().clone();
    object.meta = Arc::new(SharedMeta { namespace, extras: extras.if_any(), ..Default::default() });
    (object.creation, object.deletion, object.detail) = (None.into(), None, Detail::None);
}
