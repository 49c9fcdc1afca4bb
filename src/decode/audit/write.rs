//! Which requests are writes to a stored object.

use serde::Deserialize;

use super::field::{Lazy, parse};
use crate::model::message::Message;
use crate::model::value_hash;

/// Judges by the verb and the URI alone, so that the bulk of a log is never parsed further.
pub fn may_be_stored(verb: &str, uri: &str) -> bool {
    if !matches!(verb, "create" | "update" | "patch") {
        return false;
    }
    let group = uri.strip_prefix("/apis/").and_then(|rest| rest.split('/').next());
    let is_event =
        || uri.starts_with("/api/v1/namespaces/") && uri.split('/').nth(5) == Some("events");
    !group.is_some_and(is_skipped_group) && !is_event()
}

pub fn is_stored(group: &str, resource: &str, subresource: &str) -> bool {
    let is_event = group.is_empty() && resource == "events";
    let stores_nothing =
        matches!(subresource, "exec" | "attach" | "portforward" | "proxy" | "token");
    !(resource.is_empty() || is_skipped_group(group) || is_event || stores_nothing)
}

/// Leases are renewed by design, Events have their own check, and reviews store nothing.
fn is_skipped_group(group: &str) -> bool {
    matches!(
        group,
        "coordination.k8s.io" | "events.k8s.io" | "authentication.k8s.io" | "authorization.k8s.io"
    )
}

/// From the response, at RequestResponse level; else the one that the request named.
pub fn resource_version(response: Lazy, requested: &str) -> Option<u32> {
    #[derive(Deserialize)]
    struct Response {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(rename = "resourceVersion")]
        version: String,
    }
    let answered = parse::<Response>(response).map(|response| response.metadata.version);
    let version = answered.as_deref().unwrap_or(requested);
    (!version.is_empty()).then(|| value_hash(version))
}

/// Why the server refused a write to `resource`, if trying again would not help.
pub fn refusal(resource: &str, code: u16, status: Lazy) -> Option<Message> {
    #[derive(Deserialize)]
    struct Status {
        message: String,
    }
    const REFUSALS: [&str; 7] = [
        "denied the request",
        "denied request",
        "is invalid",
        "cannot update",
        "cannot patch",
        "cannot delete",
        "failed calling webhook",
    ];
    if code < 400 {
        return None;
    }
    let Status { message } = parse(status)?;
    REFUSALS.iter().any(|words| message.contains(words)).then(|| Message::about(resource, &message))
}
