//! Finds out whether etcd was restored from a backup while a watch was broken.
//!
//! A restored etcd uses its revisions again for other writes. Once it has passed the revision that
//! a watch had reached, that watch resumes without an error, and has missed all in between. So after
//! each break, one read checks that etcd still has the last change that the watch delivered.

use serde::Deserialize;
use tokio::time::sleep;

use super::watches::{Handle, Watches};
use crate::decode::Decoded;
use crate::model::catalog::ApiType;
use crate::model::observation::Item;
use crate::model::position::{LastChange, WatchPosition};
use crate::model::size::is_too_long;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::sources::cluster::backoff::Backoff;
use crate::sources::cluster::client::{Failure, Request};

/// Their resourceVersions are revisions of etcd, which those of an aggregated API need not be. With
/// the Leases among them, every cluster writes to them all the time.
const GROUPS: [&str; 3] = ["", "apps", "coordination.k8s.io"];

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    items: Option<Vec<Listed>>,
}

#[derive(Deserialize)]
struct Listed {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Deserialize)]
struct ManagedFieldsEntry {
    time: Option<Wall>,
}

pub fn last_change(api: &ApiType, decoded: &Decoded, is_deletion: bool) -> Option<LastChange> {
    let Item::Object(object, authorship) = &decoded.item else { return None };
    // A read of a name that has been cut would find nothing, as after a restore.
    if !GROUPS.contains(&api.group.as_str()) || is_too_long(&object.name) {
        return None;
    }
    Some(LastChange {
        namespace: object.namespace().clone(),
        name: (*object.name).into(),
        uid: object.uid,
        revision: decoded.resource_version.parse().ok()?,
        written: authorship.as_ref().and_then(|it| it.write.newest().next()?.at),
        is_deletion,
    })
}

/// Checks the position before each break, as soon as the watch is open again.
pub async fn check_after_breaks(watches: &Watches, handle: &Handle) {
    let (mut views, mut backoff) = (handle.view.subscribe(), Backoff::default());
    while views.wait_for(|view| view.is_open() && view.unchecked.is_some()).await.is_ok() {
        let Some(position) = views.borrow().unchecked.clone() else { continue };
        // On the heap, so that an idle reflector does not hold the room for a request.
        let outcome = Box::pin(was_restored(watches, handle, &position)).await;
        match outcome {
            // Another watch has noticed it meanwhile.
            _ if views.borrow().unchecked.is_none() => {}
            Ok(true) => watches.note_restore(Some(position.current_at)).await,
            Err(failure) if failure.suggests_outage() || failure.is_turned_away() => {
                sleep(backoff.after(&failure, watches.shared.settings().longest_backoff)).await;
            }
            // After a compaction (410) nothing can tell.
            Ok(false) | Err(_) => {
                backoff = Backoff::default();
                handle.view.send_modify(|view| view.unchecked = None);
            }
        }
    }
}

async fn was_restored(
    watches: &Watches,
    handle: &Handle,
    position: &WatchPosition,
) -> Result<bool, Failure> {
    let (Some(change), Ok(reached)) = (&position.last_change, position.resource_version.parse())
    else {
        return Ok(false);
    };
    let (client, timeout) = (&watches.shared.client, watches.shared.settings().request_timeout);
    let request =
        Request::list_metadata_as_json(&handle.target.api, &change.namespace).named(&change.name);
    let present: List = client.document(&request, timeout).await?;
    if let Some(is_restored) = contradicts(&present, change, reached) {
        return Ok(is_restored);
    }
    let then: List =
        client.document(&request.exactly_at(&position.resource_version), timeout).await?;
    Ok(contradicts(&then, change, reached).unwrap_or(false))
}

/// Whether the list is from another history than the one in which `change` was the last up to
/// `reached`. `None` if a later write hides that.
fn contradicts(list: &List, change: &LastChange, reached: u64) -> Option<bool> {
    let listed_at: u64 = list.metadata.resource_version.parse().ok()?;
    if listed_at < reached {
        return Some(true);
    }
    let Some(Listed { metadata: object }) = list.items.iter().flatten().next() else {
        return (change.is_deletion || listed_at == reached).then_some(!change.is_deletion);
    };
    let (revision, is_same_object) =
        (object.resource_version.parse::<u64>().ok()?, Uid::of(&object.uid) == change.uid);
    if change.is_deletion {
        return Some(is_same_object || revision <= reached);
    }
    let written = object.managed_fields.iter().filter_map(|entry| entry.time).max();
    let is_same_write =
        revision == change.revision && (change.written.is_none() || change.written == written);
    (revision <= reached).then_some(!(is_same_object && is_same_write))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_shows_a_restore_only_if_the_last_change_cannot_have_led_to_it() {
        const THEN: &str = "2026-01-01T10:00:00Z";
        const LATER: &str = "2026-01-01T10:05:00Z";
        // The watch had reached 400. Its last event was about the object `a`, at 390.
        let table = [
            ("unchanged", false, 500, Some(("a", 390, THEN)), Some(false)),
            ("changed since", false, 500, Some(("a", 450, LATER)), None),
            ("deleted since", false, 500, None, None),
            ("etcd is behind", false, 300, Some(("a", 200, THEN)), Some(true)),
            ("an earlier version", false, 500, Some(("a", 200, THEN)), Some(true)),
            ("a write that the watch never showed", false, 500, Some(("a", 395, THEN)), Some(true)),
            ("another write at that revision", false, 400, Some(("a", 390, LATER)), Some(true)),
            ("another object at that revision", false, 400, Some(("b", 390, THEN)), Some(true)),
            ("missing at the position", false, 400, None, Some(true)),
            ("still deleted", true, 500, None, Some(false)),
            ("made anew", true, 500, Some(("b", 450, LATER)), Some(false)),
            ("back from the dead", true, 500, Some(("a", 450, LATER)), Some(true)),
        ];
        for (what, is_deletion, listed_at, object, expected) in table {
            let item = object.map(|(uid, revision, time): (&str, u64, &str)| {
                let version = revision.to_string();
                json!([{"metadata": {"uid": uid, "resourceVersion": version, "managedFields": [{"time": time}]}}])
            });
            let list =
                json!({"metadata": {"resourceVersion": listed_at.to_string()}, "items": item});
            let (namespace, name, written) = ("shop".into(), "web".into(), THEN.parse().ok());
            let change = LastChange {
                namespace,
                name,
                uid: Uid::of("a"),
                revision: 390,
                written,
                is_deletion,
            };
            assert_eq!(
                contradicts(&serde_json::from_value(list).unwrap(), &change, 400),
                expected,
                "{what}"
            );
        }
    }
}
