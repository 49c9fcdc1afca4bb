//! One line of a watch.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::list_page::ListMeta;
use super::status::Status;
use super::{Arrival, Decoded, Decoder};
use crate::model::catalog::ApiType;

#[derive(Debug)]
pub enum WatchEvent {
    Changed(Decoded),
    Deleted(Decoded),
    /// The resource version that the watch has reached.
    Bookmark(String),
    Error(Status),
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Bookmark {
    metadata: ListMeta,
}

/// `None` if the line is no event, or its object cannot be read.
pub fn decode(decoder: &Decoder, api: &ApiType, line: &[u8]) -> Option<WatchEvent> {
    let (kind, object) = split_as_go_writes_it(line).or_else(|| {
        let envelope: Envelope = serde_json::from_slice(line).ok()?;
        Some((envelope.kind.as_bytes(), envelope.object.get().as_bytes()))
    })?;
    let decoded = || decoder.decode(api, Arrival::Watched, object).ok();
    match kind {
        b"ADDED" | b"MODIFIED" => decoded().map(WatchEvent::Changed),
        b"DELETED" => decoded().map(WatchEvent::Deleted),
        b"BOOKMARK" => {
            let bookmark: Bookmark = serde_json::from_slice(object).ok()?;
            Some(WatchEvent::Bookmark(bookmark.metadata.resource_version))
        }
        b"ERROR" => Some(WatchEvent::Error(serde_json::from_slice(object).unwrap_or_default())),
        _ => None,
    }
}

/// Saves a pass over the object.
fn split_as_go_writes_it(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = line.strip_prefix(br#"{"type":""#)?;
    let (kind, rest) = rest.split_at(memchr::memchr(b'"', rest)?);
    Some((kind, rest.strip_prefix(br#"","object":"#)?.strip_suffix(b"}")?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::KeptLabels;

    fn event(line: &str) -> Option<WatchEvent> {
        let api = ApiType::new("", "v1", "Service", "services", true);
        decode(&Decoder { labels: KeptLabels::All }, &api, line.as_bytes())
    }

    #[test]
    fn an_event_is_read_in_any_order_and_spacing() {
        let object = r#"{"metadata":{"name":"a","resourceVersion":"7"}}"#;
        for line in [
            format!(r#"{{"type":"DELETED","object":{object}}}"#),
            format!(r#"{{ "object": {object}, "type": "DELETED" }}"#),
        ] {
            assert!(
                matches!(event(&line), Some(WatchEvent::Deleted(it)) if it.resource_version == "7")
            );
        }
    }

    #[test]
    fn a_bad_object_is_not_mistaken_for_an_error_of_the_server() {
        assert!(event(r#"{"type":"ADDED","object":{"metadata":7}}"#).is_none());
        let expired = event(r#"{"type":"ERROR","object":{"code":410}}"#);
        assert!(matches!(expired, Some(WatchEvent::Error(Status { code: 410, .. }))));
    }
}
