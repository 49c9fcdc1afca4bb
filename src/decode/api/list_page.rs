//! One page of a list, decoded as it arrives. It holds little more than one object at a time.

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{DeserializeSeed, IgnoredAny};

use crate::decode::decoder::{Arrival, Decoded, Decoder, Encoding};
use crate::decode::facts::object_facts;
use crate::decode::json::Text;
use crate::decode::protobuf::{Field, Protobuf, ProtobufResult};
use crate::decode::stream::scan::Scanner;
use crate::decode::unread::unread_object;
use crate::model::catalog::ApiType;
use crate::model::facts::ObjectFacts;
use crate::model::object::Unread;
use crate::model::observation::Item;

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    /// Empty on the last page.
    pub r#continue: String,
    /// The objects on later pages, if the server counts them.
    pub remaining_item_count: Option<i64>,
}

impl Protobuf<'_> for ListMeta {
    fn merge(&mut self, message: Field) -> ProtobufResult {
        let text = |number| message.get::<Text>(number).map(|text| text.to_string());
        let remaining_item_count = Some(message.get::<i64>(4)?).filter(|count| *count > 0);
        *self = Self { resource_version: text(2)?, r#continue: text(3)?, remaining_item_count };
        Ok(())
    }
}

/// The reply is cut off, or is no list. It must never pass for an empty one.
#[derive(Debug, PartialEq, Eq)]
pub struct NotAList;

pub trait ItemReader {
    type Item;

    /// The item that `bytes` begin with, and its length, if all of it is there and in order.
    fn leading(&self, bytes: &[u8]) -> Option<(Self::Item, usize)>;

    /// A second try, on exactly one item's bytes.
    fn whole(&self, bytes: &[u8]) -> Option<Self::Item> {
        self.leading(bytes).map(|(item, _)| item)
    }

    /// Only a reader of objects is sent protobuf.
    fn protobuf(&self, _message: &[u8]) -> Option<Self::Item> {
        None
    }

    /// What stands for an item that cannot be read, going by as much of it as there is.
    fn unread(&self, _: Encoding, _start: &[u8], _why: Unread) -> Option<Self::Item> {
        None
    }
}

pub struct Objects<'a>(pub &'a Decoder, pub &'a ApiType);

impl ItemReader for Objects<'_> {
    type Item = Decoded;

    fn leading(&self, bytes: &[u8]) -> Option<(Decoded, usize)> {
        let (decoded, length) = leading(self.0.seed(self.1), bytes).ok()?;
        Some((decoded.ok()?, length))
    }

    fn whole(&self, bytes: &[u8]) -> Option<Decoded> {
        self.0.decode(self.1, Arrival::Listed, bytes).ok()
    }

    fn protobuf(&self, message: &[u8]) -> Option<Decoded> {
        self.0.decode_protobuf(self.1, Arrival::Listed, message).ok()
    }

    fn unread(&self, encoding: Encoding, start: &[u8], why: Unread) -> Option<Decoded> {
        unread_object(self.1, encoding, start, why)
    }
}

/// Reads whole objects, as JSON, for their facts.
pub struct FactsOf<'a>(pub &'a Decoder, pub &'a ApiType);

impl ItemReader for FactsOf<'_> {
    type Item = ObjectFacts;

    fn leading(&self, bytes: &[u8]) -> Option<(ObjectFacts, usize)> {
        let (_, length) = leading(PhantomData::<IgnoredAny>, bytes).ok()?;
        let json = bytes.get(..length)?;
        match self.0.decode(self.1, Arrival::Listed, json).ok()?.item {
            Item::Object(object, _) => Some((object_facts(self.1, &object, json)?, length)),
            Item::Event(_) => None,
        }
    }
}

/// The value that `bytes` begin with, and its length.
pub(super) fn leading<'de, S: DeserializeSeed<'de>>(
    seed: S,
    bytes: &'de [u8],
) -> serde_json::Result<(S::Value, usize)> {
    let mut input = serde_json::Deserializer::from_slice(bytes);
    let value = seed.deserialize(&mut input)?;
    Ok((value, input.into_iter::<IgnoredAny>().byte_offset()))
}

#[derive(Clone, Copy)]
enum JsonPosition {
    Start,
    BetweenFields,
    BetweenItems,
    /// In an item that one pass could not read. This many of its bytes have been scanned.
    InItem(Scanner, usize),
    InHugeItem(Scanner),
    End,
}

pub struct ListPage {
    buffer: Vec<u8>,
    place: JsonPosition,
    largest_allowed: usize,
    /// Decoding waits for this many bytes, so that it seldom runs into the end of the buffer.
    largest_seen: usize,
    meta: ListMeta,
    has_items: bool,
}

/// How many bytes a step used; `None` if it needs more.
type Step = Result<Option<usize>, NotAList>;

impl ListPage {
    const MAX_READ_AHEAD: usize = 64 << 10;

    pub fn new(largest_allowed: usize) -> Self {
        Self {
            buffer: Vec::new(),
            place: JsonPosition::Start,
            largest_allowed,
            largest_seen: 0,
            meta: ListMeta::default(),
            has_items: false,
        }
    }

    /// Adds the items that are complete by now to `items`; `None` stands for one that was skipped.
    pub fn push_bytes<R: ItemReader>(
        &mut self,
        piece: &[u8],
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
    ) -> Result<(), NotAList> {
        self.buffer.extend_from_slice(piece);
        self.advance(reader, items, false)
    }

    pub fn finish<R: ItemReader>(
        mut self,
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
    ) -> Result<ListMeta, NotAList> {
        self.advance(reader, items, true)?;
        if matches!(self.place, JsonPosition::End) && self.has_items {
            Ok(self.meta)
        } else {
            Err(NotAList)
        }
    }

    fn advance<R: ItemReader>(
        &mut self,
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
        is_last: bool,
    ) -> Result<(), NotAList> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let mut at = 0;
        while let Some(&first) = buffer.get(at) {
            let rest = &buffer[at..];
            let used = match (self.place, first) {
                (JsonPosition::InItem(scanner, scanned), _) => {
                    self.scan_item(scanner, scanned, rest, reader, items)
                }
                (JsonPosition::InHugeItem(mut scanner), _) => {
                    let end = scanner.push_bytes(rest);
                    self.place = end
                        .map_or(JsonPosition::InHugeItem(scanner), |_| JsonPosition::BetweenItems);
                    end.or(Some(rest.len()))
                }
                (_, b' ' | b'\n' | b'\r' | b'\t') => Some(1),
                (JsonPosition::BetweenFields | JsonPosition::BetweenItems, b',') => Some(1),
                (JsonPosition::Start, b'{') | (JsonPosition::BetweenItems, b']') => {
                    self.go(JsonPosition::BetweenFields, 1)
                }
                (JsonPosition::BetweenFields, b'}') => self.go(JsonPosition::End, 1),
                (JsonPosition::BetweenFields, _) => self.field(rest)?,
                (JsonPosition::BetweenItems, b'{')
                    if rest.len() < self.largest_seen && !is_last =>
                {
                    None
                }
                (JsonPosition::BetweenItems, b'{') => self.item(rest, reader, items),
                (JsonPosition::BetweenItems, _) => {
                    value::<IgnoredAny>(rest)?.map(|parsed| parsed.1).inspect(|_| items.push(None))
                }
                (JsonPosition::Start | JsonPosition::End, _) => return Err(NotAList),
            };
            let Some(used) = used else { break };
            at += used;
        }
        buffer.drain(..at);
        self.buffer = buffer;
        let bound = self.largest_allowed.max(Self::MAX_READ_AHEAD);
        if self.buffer.len() > bound { Err(NotAList) } else { Ok(()) }
    }

    fn go(&mut self, place: JsonPosition, used: usize) -> Option<usize> {
        self.place = place;
        Some(used)
    }

    fn field(&mut self, bytes: &[u8]) -> Step {
        let Some((key, length)) = value::<String>(bytes)? else { return Ok(None) };
        let rest = match bytes[length..].trim_ascii_start() {
            [] => return Ok(None),
            [b':', rest @ ..] => rest.trim_ascii_start(),
            _ => return Err(NotAList),
        };
        let before = bytes.len() - rest.len();
        self.has_items |= key == "items";
        let length = match (key.as_str(), rest.first()) {
            ("items", Some(b'[')) => self.go(JsonPosition::BetweenItems, 1),
            ("items", _) => value::<()>(rest)?.map(|parsed| parsed.1),
            ("metadata", _) => value(rest)?.map(|(meta, length)| {
                self.meta = meta;
                length
            }),
            _ => value::<IgnoredAny>(rest)?.map(|parsed| parsed.1),
        };
        Ok(length.map(|length| before + length))
    }

    fn item<R: ItemReader>(
        &mut self,
        bytes: &[u8],
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
    ) -> Option<usize> {
        match reader.leading(bytes) {
            Some((item, length)) => self.take(Some(item), &bytes[..length], reader, items),
            None => self.go(JsonPosition::InItem(Scanner::default(), 0), 0),
        }
    }

    fn scan_item<R: ItemReader>(
        &mut self,
        mut scanner: Scanner,
        scanned: usize,
        bytes: &[u8],
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
    ) -> Option<usize> {
        match scanner.push_bytes(&bytes[scanned..]) {
            Some(more) => {
                let bytes = &bytes[..scanned + more];
                self.take(reader.whole(bytes), bytes, reader, items)
            }
            None if bytes.len() > self.largest_allowed => {
                items.push(self.too_large(bytes, reader));
                self.go(JsonPosition::InHugeItem(scanner), bytes.len())
            }
            None => {
                self.place = JsonPosition::InItem(scanner, bytes.len());
                None
            }
        }
    }

    fn too_large<R: ItemReader>(&self, bytes: &[u8], reader: &R) -> Option<R::Item> {
        reader.unread(Encoding::Json, &bytes[..self.largest_allowed], Unread::TooLarge)
    }

    fn take<R: ItemReader>(
        &mut self,
        item: Option<R::Item>,
        bytes: &[u8],
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
    ) -> Option<usize> {
        let length = bytes.len();
        items.push(if length > self.largest_allowed {
            self.too_large(bytes, reader)
        } else {
            item.or_else(|| reader.unread(Encoding::Json, bytes, Unread::Malformed))
        });
        self.largest_seen = self.largest_seen.max(length.min(Self::MAX_READ_AHEAD));
        self.go(JsonPosition::BetweenItems, length)
    }
}

/// `None` while more of it may follow, as it may for a number at the very end.
fn value<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<Option<(T, usize)>, NotAList> {
    match leading(std::marker::PhantomData, bytes) {
        Ok((value, length)) => Ok((length < bytes.len()).then_some((value, length))),
        Err(error) if error.is_eof() => Ok(None),
        Err(_) => Err(NotAList),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::KeptLabels;

    /// Each item's resourceVersion, or `-` if it was skipped, and the continue token.
    fn read(reply: &str, piece_size: usize) -> Result<(String, String), NotAList> {
        let api = ApiType::new("", "v1", "Pod", "pods", true);
        let reader = Objects(&Decoder { labels: KeptLabels::All }, &api);
        let (mut page, mut items) = (ListPage::new(200), Vec::new());
        for piece in reply.as_bytes().chunks(piece_size) {
            page.push_bytes(piece, &reader, &mut items)?;
        }
        let meta = page.finish(&reader, &mut items)?;
        let versions =
            items.iter().map(|item| item.as_ref().map_or("-", |item| &item.resource_version));
        Ok((versions.collect(), meta.r#continue))
    }

    fn pod(version: u8, rest: &str) -> String {
        format!(r#"{{"metadata":{{"name":"p]}}","uid":"u","resourceVersion":"{version}"}}{rest}}}"#)
    }

    #[test]
    fn a_bad_or_huge_item_costs_only_itself_however_the_page_is_cut() {
        let huge = pod(2, &format!(r#","x":"{}""#, "y".repeat(500)));
        let items =
            [pod(1, ""), huge, pod(3, r#","spec":7"#), "null".into(), "{}".into(), pod(4, "")];
        let reply = format!(
            r#"{{"n":12, "items" : [ {} ],"metadata":{{"continue":"next"}}}} "#,
            items.join(",\n")
        );
        for size in 1..=reply.len() {
            assert_eq!(read(&reply, size), Ok(("123--4".into(), "next".into())), "{size}");
        }
    }

    #[test]
    fn null_items_are_an_empty_list() {
        assert_eq!(read(r#"{"metadata":{},"items":null}"#, 3), Ok(Default::default()));
    }

    #[test]
    fn what_is_cut_off_or_no_list_never_passes_for_one() {
        let reply = format!(r#"{{"metadata":{{}},"items":[{}]}}"#, pod(1, ""));
        for length in 0..reply.len() {
            assert_eq!(read(&reply[..length], 7), Err(NotAList), "{length}");
        }
        for reply in ["{}", r#"{"kind":"Status","metadata":{}}"#, "<html>", r#"{"items":{} }"#] {
            assert_eq!(read(reply, 7), Err(NotAList), "{reply}");
        }
    }
}
