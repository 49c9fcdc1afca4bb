//! The events of a watch.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::reply_lines::{Part, ReplyLines};
use super::status::Status;
use crate::decode::decoder::{Arrival, Decoded, Decoder, Encoding, MetadataOnly};
use crate::decode::protobuf::{self, Field, Protobuf, start_of};
use crate::decode::unread::unread_object;
use crate::model::catalog::ApiType;
use crate::model::object::Unread;

#[derive(Debug)]
pub enum WatchEvent {
    Added(Decoded),
    Modified(Decoded),
    Deleted(Decoded),
    /// The resource version that the watch has reached.
    Bookmark(String),
    Error(Status),
}

/// A watch's reply, which arrives in pieces.
pub enum WatchStream {
    Json(ReplyLines),
    Protobuf(ReplyFrames),
}

impl WatchStream {
    pub fn new(encoding: Encoding, largest_event: usize) -> Self {
        match encoding {
            Encoding::Json => Self::Json(ReplyLines::new(largest_event)),
            Encoding::Protobuf => Self::Protobuf(ReplyFrames::new(largest_event)),
        }
    }

    /// Calls `each` for every event that ends in `piece`, with `None` for one that was skipped.
    pub fn push_bytes(
        &mut self,
        piece: &[u8],
        decoder: &Decoder,
        api: &ApiType,
        mut each: impl FnMut(Option<WatchEvent>),
    ) {
        match self {
            Self::Json(lines) => lines.push_bytes(piece, |line| match line {
                Ok(line) if line.trim_ascii().is_empty() => {}
                Ok(line) => each(decode_line(decoder, api, line)),
                Err(start) => each(too_large_line(api, start)),
            }),
            Self::Protobuf(frames) => frames.push_bytes(piece, |frame| match frame {
                Ok(frame) => each(decode_frame(decoder, api, frame)),
                Err(start) => each(too_large_frame(api, start)),
            }),
        }
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// `None` if the line is no event, or not even the name of its object can be read.
fn decode_line(decoder: &Decoder, api: &ApiType, line: &[u8]) -> Option<WatchEvent> {
    let (kind, object) = line.strip_suffix(b"}").and_then(split_as_go_writes_it).or_else(|| {
        let envelope: Envelope = serde_json::from_slice(line).ok()?;
        Some((envelope.kind.as_bytes(), envelope.object.get().as_bytes()))
    })?;
    event(decoder, api, kind, object)
}

fn decode_frame(decoder: &Decoder, api: &ApiType, frame: &[u8]) -> Option<WatchEvent> {
    let frame = Field::Bytes(frame);
    let object = Field::Bytes(frame.get(2).ok()?).get(1).ok()?;
    event(decoder, api, frame.get(1).ok()?, object)
}

/// The object is a document of its own, and tells its encoding by how it begins.
fn event(decoder: &Decoder, api: &ApiType, kind: &[u8], object: &[u8]) -> Option<WatchEvent> {
    let message = protobuf::content(object);
    let decoded = || {
        let (encoding, bytes, decoded) = match message {
            Some(bytes) => {
                (Encoding::Protobuf, bytes, decoder.decode_protobuf(api, Arrival::Watched, bytes))
            }
            None => (Encoding::Json, object, decoder.decode(api, Arrival::Watched, object)),
        };
        decoded.ok().or_else(|| unread_object(api, encoding, bytes, Unread::Malformed))
    };
    match kind {
        b"BOOKMARK" => {
            let bookmark = match message {
                Some(message) => MetadataOnly::read(message).ok()?,
                None => serde_json::from_slice(object).ok()?,
            };
            Some(WatchEvent::Bookmark(bookmark.metadata.resource_version.to_string()))
        }
        b"ERROR" => Some(WatchEvent::Error(Status::read(object))),
        _ => change(kind, decoded()?),
    }
}

fn change(kind: &[u8], object: Decoded) -> Option<WatchEvent> {
    match kind {
        b"ADDED" => Some(WatchEvent::Added(object)),
        b"MODIFIED" => Some(WatchEvent::Modified(object)),
        b"DELETED" => Some(WatchEvent::Deleted(object)),
        _ => None,
    }
}

fn too_large_line(api: &ApiType, start: &[u8]) -> Option<WatchEvent> {
    let (kind, object) = split_as_go_writes_it(start)?;
    change(kind, unread_object(api, Encoding::Json, object, Unread::TooLarge)?)
}

fn too_large_frame(api: &ApiType, start: &[u8]) -> Option<WatchEvent> {
    let object = start_of(start_of(start, 2)?, 1)?;
    let (encoding, object) = match object.strip_prefix(protobuf::MAGIC) {
        Some(document) => (Encoding::Protobuf, start_of(document, protobuf::CONTENT)?),
        None => (Encoding::Json, object),
    };
    change(start_of(start, 1)?, unread_object(api, encoding, object, Unread::TooLarge)?)
}

/// The event's type, and all that follows the object's key. It saves a pass over the object.
fn split_as_go_writes_it(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = line.strip_prefix(br#"{"type":""#)?;
    let (kind, rest) = rest.split_at(memchr::memchr(b'"', rest)?);
    Some((kind, rest.strip_prefix(br#"","object":"#)?))
}

/// Splits a reply that arrives in pieces into frames, each led by its length in four bytes. It holds
/// only an unfinished frame, so that an idle watch costs no memory.
pub struct ReplyFrames {
    unfinished: Vec<u8>,
    /// What is yet to come of a frame that is too long.
    skipping: usize,
    longest: usize,
}

impl ReplyFrames {
    pub fn new(longest: usize) -> Self {
        Self { unfinished: Vec::new(), skipping: 0, longest }
    }

    /// Calls `each` for every frame that ends in `piece`, and with the start of one that is too
    /// long as an error.
    pub fn push_bytes(&mut self, piece: &[u8], each: impl FnMut(Part)) {
        if self.unfinished.is_empty() {
            self.unfinished = self.split(piece, each).to_vec();
        } else {
            let mut joined = std::mem::take(&mut self.unfinished);
            joined.extend_from_slice(piece);
            let rest = self.split(&joined, each);
            self.unfinished = if rest.len() == joined.len() { joined } else { rest.to_vec() };
        }
    }

    /// Gives what is left over.
    fn split<'a>(&mut self, mut bytes: &'a [u8], mut each: impl FnMut(Part)) -> &'a [u8] {
        loop {
            let skipped = self.skipping.min(bytes.len());
            (self.skipping, bytes) = (self.skipping - skipped, &bytes[skipped..]);
            let Some((length, rest)) = bytes.split_first_chunk() else { return bytes };
            let length = u32::from_be_bytes(*length) as usize;
            if length > self.longest {
                let Some(start) = rest.get(..self.longest) else { return bytes };
                each(Err(start));
                (self.skipping, bytes) = (length, rest);
            } else if let Some((frame, rest)) = rest.split_at_checked(length) {
                each(Ok(frame));
                bytes = rest;
            } else {
                return bytes;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::KeptLabels;

    fn event(line: &str) -> Option<WatchEvent> {
        let api = ApiType::new("", "v1", "Service", "services", true);
        decode_line(&Decoder { labels: KeptLabels::All }, &api, line.as_bytes())
    }

    #[test]
    fn an_event_is_read_in_any_order_and_spacing() {
        let object = r#"{"metadata":{"name":"a","resourceVersion":"7"}}"#;
        for line in [
            format!(r#"{{"type":"DELETED","object":{object}}}"#),
            format!(r#"{{ "object": {object}, "type": "DELETED" }}"#),
        ] {
            assert!(
                matches!(event(&line), Some(WatchEvent::Deleted(object)) if object.resource_version == "7")
            );
        }
    }

    #[test]
    fn a_bad_object_is_not_mistaken_for_an_error_of_the_server() {
        assert!(event(r#"{"type":"ADDED","object":{"metadata":7}}"#).is_none());
        let expired = event(r#"{"type":"ERROR","object":{"code":410}}"#);
        assert!(matches!(expired, Some(WatchEvent::Error(Status { code: 410, .. }))));
    }

    #[test]
    fn a_long_frame_is_skipped_and_its_neighbours_are_kept_however_the_reply_is_cut() {
        let reply = b"\0\0\0\x03one\0\0\0\x0cfar too long\0\0\0\x05three\0\0\0\x05une";
        for size in 1..=reply.len() {
            let (mut frames, mut seen) = (ReplyFrames::new(5), Vec::new());
            for piece in reply.chunks(size) {
                frames.push_bytes(piece, |frame| {
                    seen.push(frame.map(<[u8]>::to_vec).map_err(<[u8]>::to_vec))
                });
            }
            assert_eq!(seen, [Ok("one".into()), Err("far t".into()), Ok("three".into())]);
        }
    }
}
