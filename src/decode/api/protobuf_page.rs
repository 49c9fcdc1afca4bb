//! One page of a list in protobuf, decoded as it arrives.
//!
//! ```text
//! magic │ type │ content: metadata, item, item, … │ fields that say nothing
//! ```

use super::list_page::{ItemReader, ListMeta, NotAList};
use crate::decode::decoder::Encoding;
use crate::decode::json::Text;
use crate::decode::protobuf::{self, CONTENT, Field, Head, MAGIC, Protobuf, ProtobufError, TYPE};
use crate::model::object::Unread;

const KIND: u64 = 2;
const METADATA: u64 = 1;
const ITEM: u64 = 2;
/// The limit on objects may be set below the size of a continue token.
const MAX_OTHER_FIELD: usize = 64 << 10;
const USUAL_ITEM: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProtobufPosition {
    Start,
    BeforeContent,
    /// This many of its bytes are yet to come.
    InContent(usize),
    End,
}

pub struct ProtobufPage {
    buffer: Vec<u8>,
    place: ProtobufPosition,
    /// What is yet to come of an item that is too large.
    skipping: usize,
    largest_allowed: usize,
    is_list: bool,
    meta: ListMeta,
}

impl ProtobufPage {
    pub fn new(largest_allowed: usize) -> Self {
        Self {
            buffer: Vec::new(),
            place: ProtobufPosition::Start,
            skipping: 0,
            largest_allowed,
            is_list: false,
            meta: ListMeta::default(),
        }
    }

    /// Adds the items that are complete by now to `items`; `None` stands for one that was skipped.
    pub fn push_bytes<R: ItemReader>(
        &mut self,
        piece: &[u8],
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
    ) -> Result<(), NotAList> {
        // Only the item that straddles two pieces is copied, a little at a time.
        let (mut buffer, mut piece) = (std::mem::take(&mut self.buffer), piece);
        while !buffer.is_empty() && !piece.is_empty() {
            let (added, later) = piece.split_at(piece.len().min(USUAL_ITEM));
            buffer.extend_from_slice(added);
            let left = self.steps(&buffer, reader, items)?.len();
            if left <= added.len() {
                piece = &piece[added.len() - left..];
                buffer.clear();
            } else {
                piece = later;
                buffer.drain(..buffer.len() - left);
            }
        }
        buffer.extend_from_slice(self.steps(piece, reader, items)?);
        self.buffer = buffer;
        Ok(())
    }

    /// Takes in all the fields that are complete, and gives the rest.
    fn steps<'a, R: ItemReader>(
        &mut self,
        mut bytes: &'a [u8],
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
    ) -> Result<&'a [u8], NotAList> {
        while !bytes.is_empty()
            && let Some(after) = self.step(bytes, reader, items)?
        {
            bytes = after;
        }
        Ok(bytes)
    }

    pub fn finish(self) -> Result<ListMeta, NotAList> {
        let is_whole = matches!(self.place, ProtobufPosition::End | ProtobufPosition::InContent(0))
            && self.skipping == 0;
        if is_whole { Ok(self.meta) } else { Err(NotAList) }
    }

    /// Takes in one field, and gives what follows it; `None` if it needs more.
    fn step<'a, R: ItemReader>(
        &mut self,
        bytes: &'a [u8],
        reader: &R,
        items: &mut Vec<Option<R::Item>>,
    ) -> Result<Option<&'a [u8]>, NotAList> {
        if self.skipping > 0 {
            let skipped = self.skipping.min(bytes.len());
            self.skipping -= skipped;
            return Ok(bytes.get(skipped..));
        }
        let mut rest = bytes;
        let (number, length) = match self.place {
            ProtobufPosition::Start if bytes.len() < MAGIC.len() => return Ok(None),
            ProtobufPosition::Start => {
                self.place = ProtobufPosition::BeforeContent;
                return bytes.strip_prefix(MAGIC).map(Some).ok_or(NotAList);
            }
            ProtobufPosition::InContent(0) | ProtobufPosition::End => {
                self.place = ProtobufPosition::End;
                return Ok(Some(&[]));
            }
            ProtobufPosition::BeforeContent | ProtobufPosition::InContent(_) => {
                match protobuf::head(&mut rest) {
                    Ok((number, Head::Length(length))) => (number, length),
                    Err(ProtobufError::CutOff) => return Ok(None),
                    _ => return Err(NotAList),
                }
            }
        };
        let after = match self.place {
            ProtobufPosition::InContent(left) => {
                let size = length.saturating_add(bytes.len() - rest.len());
                ProtobufPosition::InContent(left.checked_sub(size).ok_or(NotAList)?)
            }
            _ if number == CONTENT && self.is_list => {
                self.place = ProtobufPosition::InContent(length);
                return Ok(Some(rest));
            }
            _ if number == TYPE => self.place,
            _ => return Err(NotAList),
        };
        let is_item = number == ITEM;
        if is_item && length > self.largest_allowed {
            let Some(start) = rest.get(..self.largest_allowed) else { return Ok(None) };
            items.push(reader.unread(Encoding::Protobuf, start, Unread::TooLarge));
            (self.place, self.skipping) = (after, length);
            return Ok(Some(rest));
        } else if !is_item && length > MAX_OTHER_FIELD {
            return Err(NotAList);
        }
        let Some((field, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        match (self.place, number) {
            (ProtobufPosition::BeforeContent, _) => {
                let kind = Field::Bytes(field).get::<Text>(KIND);
                self.is_list = kind.is_ok_and(|kind| kind.ends_with("List"));
            }
            (_, METADATA) => self.meta = ListMeta::read(field).map_err(|_| NotAList)?,
            (_, ITEM) => {
                let unread = || reader.unread(Encoding::Protobuf, field, Unread::Malformed);
                items.push(reader.protobuf(field).or_else(unread));
            }
            _ => {}
        }
        self.place = after;
        Ok(Some(rest))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::decode::api::list_page::Objects;
    use crate::decode::{Decoder, KeptLabels};
    use crate::model::catalog::ApiType;

    /// Each item's resourceVersion, or `-` if it was skipped, and the continue token.
    fn read(reply: &[u8], piece_size: usize) -> Result<(String, String), NotAList> {
        let api = ApiType::new("", "v1", "Pod", "pods", true);
        let reader = Objects(&Decoder { labels: KeptLabels::All }, &api);
        let (mut page, mut items) = (ProtobufPage::new(200), Vec::new());
        for piece in reply.chunks(piece_size) {
            page.push_bytes(piece, &reader, &mut items)?;
        }
        let versions =
            items.iter().map(|item| item.as_ref().map_or("-", |item| &item.resource_version));
        Ok((versions.collect(), page.finish()?.r#continue))
    }

    fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
        let length = content.as_ref().len();
        [&[number << 3 | 2, length as u8 | 0x80, (length >> 7) as u8], content.as_ref()].concat()
    }

    fn pod(name: &str, version: &str) -> Vec<u8> {
        field(2, field(1, [field(1, name), field(6, version)].concat()))
    }

    fn document(kind: &str, items: &[Vec<u8>]) -> Vec<u8> {
        let content = [field(1, field(3, "next")), items.concat()].concat();
        [MAGIC.to_vec(), field(1, field(2, kind)), field(2, content)].concat()
    }

    #[test]
    fn a_bad_or_huge_item_costs_only_itself_however_the_page_is_cut() {
        let address = [field(1, "e"), field(5, "u"), field(6, "5"), vec![7 << 3, 0]].concat();
        let named = field(2, field(1, [address, field(12, "x".repeat(500))].concat()));
        let nameless = pod(&"b".repeat(500), "2");
        let items = [pod("a", "1"), nameless, field(2, [0xff]), pod("d", "4"), named];
        let reply = [document("PodList", &items), field(3, ""), field(4, "")].concat();
        for size in 1..=reply.len() {
            assert_eq!(read(&reply, size), Ok(("1--45".into(), "next".into())), "{size}");
        }
    }

    #[test]
    fn what_is_cut_off_or_no_list_never_passes_for_one() {
        let reply = document("PodList", &[pod("a", "1"), pod(&"b".repeat(500), "2")]);
        assert!(read(&reply, 7).is_ok());
        for length in 0..reply.len() {
            assert_eq!(read(&reply[..length], 7), Err(NotAList), "{length}");
        }
        assert_eq!(read(&document("Status", &[]), 7), Err(NotAList));
        assert_eq!(read(b"<html>", 7), Err(NotAList));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_page_reads_the_same_however_it_is_cut(
            error in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
            size in 1..40usize,
        ) {
            let mut reply = document("PodList", &[pod("a", "1"), pod("b", "2")]);
            for (place, byte) in error {
                *place.get_mut(&mut reply) = byte;
            }
            prop_assert_eq!(read(&reply, size), read(&reply, reply.len()));
        }
    }
}
