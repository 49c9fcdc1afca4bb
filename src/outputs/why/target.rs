//! Reads a resource's name as kubectl does.

use std::sync::Arc;

use crate::k8s::resources::is_custom_resource;
use crate::model::catalog::{ApiType, Catalog, api_version};

/// From `deploy/web`, or `deploy` and `web`: the resource and the name.
pub fn split(words: &[String]) -> Result<(&str, &str), String> {
    let parts = match words {
        [joined] => joined.split_once('/'),
        [resource, name] if !resource.contains('/') => Some((resource.as_str(), name.as_str())),
        _ => None,
    };
    let whole = |(resource, name): &(&str, &str)| !resource.is_empty() && !name.is_empty();
    parts.filter(whole).ok_or_else(|| {
        format!(
            "{:?} does not name one object; write RESOURCE/NAME, as in pod/web-0",
            words.join(" ")
        )
    })
}

/// A plural, a singular, a kind or a short name, each perhaps with `.group` or `.version.group`.
pub fn resolve<'a>(catalog: &'a Catalog, word: &str) -> Result<&'a Arc<ApiType>, String> {
    let word = word.to_lowercase();
    let (name, qualifier) = word.split_once('.').unwrap_or((&word, ""));
    // Of several, kubectl takes the first in discovery, where the built-in groups lead.
    let ranked = catalog.answering_to(name).filter_map(|api| {
        let by_short_name = api.plural != name && !api.kind.eq_ignore_ascii_case(name);
        let custom = is_custom_resource(&api.resource);
        let rank = (distance(api, qualifier)?, by_short_name, !api.group.is_empty(), custom);
        Some((rank, api))
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, api)| api).ok_or_else(|| unknown(catalog, &word))
}

/// How loosely the part after the first dot fits, if it does.
fn distance(api: &ApiType, qualifier: &str) -> Option<u8> {
    let with_version = qualifier.split_once('.');
    if qualifier.is_empty()
        || api.group == qualifier
        || with_version.is_some_and(|(version, group)| api.serves(version) && api.group == group)
    {
        return Some(0);
    }
    api.group.starts_with(qualifier).then_some(1)
}

fn unknown(catalog: &Catalog, word: &str) -> String {
    let likeness = |api: &&Arc<ApiType>| strsim::jaro_winkler(word, &api.plural);
    let nearest = catalog.types().iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match (nearest.filter(|api| likeness(api) > 0.85), catalog.undiscovered.first()) {
        (Some(api), _) => format!("; did you mean {:?}?", api.resource.as_str()),
        (None, Some(it)) => {
            format!(", unless in {}, which is down", api_version(&it.group, &it.version))
        }
        (None, None) => "; kubectl api-resources lists them".to_owned(),
    };
    format!("the server has no resource type {word:?}{hint}")
}
