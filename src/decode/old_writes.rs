//! Finds the managers whose latest write to an object went through an old API version.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::json::{Text, name_of};
use super::managed_fields::ManagedFields;
use super::maps::LastApplied;
use crate::k8s::control_plane::is_upgraded_with_the_cluster;
use crate::k8s::removals;
use crate::model::catalog::{ApiType, split_api_version};
use crate::model::old_apis::OldWrite;

/// The API server makes these entries up.
const NO_CLIENT: [&str; 3] = ["before-first-apply", "ancient-changes", "kubectl-last-applied"];
/// These take their version from discovery.
const FOLLOWS_DISCOVERY: [&str; 5] =
    ["kubectl-edit", "kubectl-label", "kubectl-annotate", "kubectl-rollout", "kubectl-set"];
/// These send a manifest, so the latest of them shows the version that it has now.
const SENDS_MANIFEST: [&str; 4] =
    ["kubectl", "kubectl-create", "kubectl-replace", "kubectl-client-side-apply"];

pub fn find(api: &ApiType, entries: &[ManagedFields], applied: LastApplied) -> Vec<OldWrite> {
    let mut writes = Vec::new();
    if entries.iter().any(|entry| is_old(api, &entry.api_version)) {
        writes.extend(latest_of_each(api, entries).filter_map(|entry| old_write(api, entry)));
    }
    // A manager that wrote through the same version is already judged, by its later writes too.
    let is_unexplained = |version: &String| {
        !entries.iter().any(|entry| is_client(entry) && *entry.api_version == **version)
    };
    if let Some(version) = old_last_applied(api, applied).filter(is_unexplained) {
        writes.push(OldWrite { manager: None, api_version: name_of(&version), at: None });
    }
    writes.shrink_to_fit();
    writes
}

fn is_old(api: &ApiType, api_version: &str) -> bool {
    let (group, version) = split_api_version(api_version);
    let is_deprecated = match &api.deprecated_versions {
        Some(deprecated) => deprecated.iter().any(|name| name == version),
        // A dump's CRD may come after its objects, so keep what it could mark.
        None => !version.is_empty() && (version != api.version() || removals::is_unstable(version)),
    };
    is_deprecated || removals::is_listed(group, version, &api.plural)
}

/// An entry outlives a move to another version for as long as one of its fields keeps its value.
/// Times are in whole seconds, and in a tie the version that stays wins.
fn latest_of_each<'e, 'a>(
    api: &ApiType,
    entries: &'e [ManagedFields<'a>],
) -> impl Iterator<Item = &'e ManagedFields<'a>> + use<'e, 'a> {
    let rank = |entry: &ManagedFields| (entry.time.0, !is_old(api, &entry.api_version));
    let mut latest: BTreeMap<&str, &ManagedFields> = BTreeMap::new();
    for entry in entries.iter().filter(|entry| is_client(entry)) {
        let manager: &str = &entry.manager;
        let tool = if SENDS_MANIFEST.contains(&manager) { "kubectl" } else { manager };
        let known = latest.entry(tool).or_insert(entry);
        if rank(entry) > rank(known) {
            *known = entry;
        }
    }
    latest.into_values()
}

fn is_client(entry: &ManagedFields) -> bool {
    let manager: &str = &entry.manager;
    !(manager.is_empty()
        || is_upgraded_with_the_cluster(manager)
        || NO_CLIENT.contains(&manager)
        || FOLLOWS_DISCOVERY.contains(&manager))
}

fn old_write(api: &ApiType, entry: &ManagedFields) -> Option<OldWrite> {
    is_old(api, &entry.api_version).then(|| OldWrite {
        manager: Some(entry.manager.name()),
        api_version: entry.api_version.name(),
        at: entry.time.time(),
    })
}

/// The annotation may hold a Secret's content, so nothing but its `apiVersion` leaves here.
fn old_last_applied(api: &ApiType, applied: LastApplied) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Type<'a> {
        #[serde(borrow)]
        api_version: Text<'a>,
        kind: Text<'a>,
    }
    if applied.bytes.is_empty() || leading_version(applied).is_some_and(|first| !is_old(api, first))
    {
        return None;
    }
    let unquoted: String;
    let json = if applied.is_quoted {
        unquoted = serde_json::from_slice(applied.bytes).ok()?;
        unquoted.as_bytes()
    } else {
        applied.bytes
    };
    let Type { api_version, kind } = serde_json::from_slice(json).ok()?;
    // Operators copy their own object's annotations to its children.
    (*kind == *api.kind && is_old(api, &api_version)).then(|| api_version.to_string())
}

/// kubectl sorts the keys, so nearly every annotation is judged by its first bytes.
fn leading_version(applied: LastApplied<'_>) -> Option<&str> {
    let (start, end) = if applied.is_quoted {
        (r#""{\"apiVersion\":\""#, r#"\""#)
    } else {
        (r#"{"apiVersion":""#, "\"")
    };
    let rest = applied.bytes.strip_prefix(start.as_bytes())?;
    let (version, after) = rest.split_at(memchr::memchr2(b'\\', b'"', rest)?);
    str::from_utf8(version).ok().filter(|_| after.starts_with(end.as_bytes()))
}
