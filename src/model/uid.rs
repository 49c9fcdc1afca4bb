//! Object identities in sixteen bytes.

use std::fmt::Write;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Name;
use super::size::bounded;

/// A UUID's bytes, or the hash of a uid of any other form, which the API server also accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Uid([u8; 16]);

const DASHES: [usize; 4] = [8, 13, 18, 23];
/// Each byte's value as a digit, or 255. A branch on random digits would mostly be mispredicted.
const DIGITS: [u8; 256] = {
    let (mut digits, mut value) = ([u8::MAX; 256], 0);
    while value < 16 {
        digits[b"0123456789abcdef"[value] as usize] = value as u8;
        value += 1;
    }
    digits
};

impl Uid {
    /// Also returns the text, if the bytes cannot give it back.
    pub fn parse(text: &str) -> (Self, Option<Name>) {
        match uuid_bits(text) {
            Some(bits) => (Self(bits.to_be_bytes()), None),
            None => {
                let hash = xxhash_rust::xxh3::xxh3_128(text.as_bytes());
                (Self(hash.to_be_bytes()), Some(bounded(text).into()))
            }
        }
    }

    pub fn of(text: &str) -> Self {
        Self::parse(text).0
    }

    /// `irregular` is the second value that [`Uid::parse`] returned.
    pub fn text(self, irregular: Option<&Name>) -> String {
        if let Some(text) = irregular {
            return text.to_string();
        }
        let mut text = String::with_capacity(36);
        let _ = write!(text, "{:032x}", u128::from_be_bytes(self.0));
        for position in DASHES {
            text.insert(position, '-');
        }
        text
    }

    pub fn short_hash(self) -> u64 {
        super::stable_hash(&self.0)
    }
}

/// A uid that is no UUID is saved as the UUID of its hash.
impl Serialize for Uid {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&self.text(None))
    }
}

impl<'de> Deserialize<'de> for Uid {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self::of(&String::deserialize(from)?))
    }
}

/// Only the canonical lower-case form: Kubernetes compares uids as strings.
fn uuid_bits(text: &str) -> Option<u128> {
    let text: &[u8; 36] = text.as_bytes().try_into().ok()?;
    let groups = [&text[..8], &text[9..13], &text[14..18], &text[19..23], &text[24..]];
    let (mut bits, mut worst) = (0, 0);
    for group in groups {
        let mut value = 0u64;
        for &byte in group {
            let digit = DIGITS[usize::from(byte)];
            (value, worst) = (value << 4 | u64::from(digit), worst | digit);
        }
        bits = bits << (4 * group.len()) | u128::from(value);
    }
    (worst < 16 && DASHES.iter().all(|&at| text[at] == b'-')).then_some(bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_uid_gives_its_text_back() {
        let uuid = "003898e1-f9ec-4175-904c-44dd74922fc0";
        for text in [uuid, &uuid.to_uppercase(), "not-a-uuid", ""] {
            let (uid, irregular) = Uid::parse(text);
            assert_eq!(uid.text(irregular.as_ref()), text);
            assert_eq!(irregular.is_none(), text == uuid);
        }
        assert_ne!(Uid::of(uuid), Uid::of(&uuid.to_uppercase()));
    }
}
