//! Reads Kubernetes' protobuf into the same borrowing structs as its JSON.
//!
//! An unwanted field is skipped by its length, where JSON has to be read to its end. The libraries
//! for protobuf copy every string, which would cost most of that gain.

use serde::de::IgnoredAny;

use super::json::{OrEmpty, RawCondition, Stamp, Text};

pub type ProtobufResult<T = ()> = Result<T, ProtobufError>;

/// One byte, so that a result fits a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtobufError {
    CutOff,
    Malformed,
}

/// Every document begins with this, and goes on as a message with the two fields below.
pub const MAGIC: &[u8] = b"k8s\0";
pub const TYPE: u64 = 1;
pub const CONTENT: u64 = 2;

/// The message within a document; `None` if it is no such document.
pub fn content(document: &[u8]) -> Option<&[u8]> {
    Field::Bytes(document.strip_prefix(MAGIC)?).get(CONTENT).ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Number(u64),
    /// A string, a message, or a number of fixed width.
    Bytes(&'a [u8]),
}

/// What a field begins with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    Number(u64),
    /// This many bytes follow.
    Length(usize),
}

#[inline(always)]
fn varint(input: &mut &[u8]) -> ProtobufResult<u64> {
    match **input {
        [byte @ ..0x80, ref rest @ ..] => {
            *input = rest;
            Ok(byte.into())
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *input = rest;
            Ok(u64::from(high) << 7 | u64::from(low & 0x7f))
        }
        _ => long_varint(input),
    }
}

fn long_varint(input: &mut &[u8]) -> ProtobufResult<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *input.split_off_first().ok_or(ProtobufError::CutOff)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(ProtobufError::Malformed)
}

/// Takes a field's number and head off the input.
#[inline(always)]
pub fn head(input: &mut &[u8]) -> ProtobufResult<(u64, Head)> {
    let tag = varint(input)?;
    let head = match tag & 7 {
        0 => Head::Number(varint(input)?),
        1 => Head::Length(8),
        2 => Head::Length(varint(input)?.try_into().map_err(|_| ProtobufError::Malformed)?),
        5 => Head::Length(4),
        _ => return Err(ProtobufError::Malformed),
    };
    Ok((tag >> 3, head))
}

/// As much of a field as there is in the start of a message. A number gives no bytes.
pub fn start_of(mut message: &[u8], wanted: u64) -> Option<&[u8]> {
    loop {
        let (number, head) = head(&mut message).ok()?;
        let length = if let Head::Length(length) = head { length } else { 0 };
        let field = message.split_off(..length.min(message.len()))?;
        if number == wanted {
            return Some(field);
        }
    }
}

impl<'a> Field<'a> {
    fn number(self) -> ProtobufResult<u64> {
        match self {
            Self::Number(number) => Ok(number),
            Self::Bytes(_) => Err(ProtobufError::Malformed),
        }
    }

    fn bytes(self) -> ProtobufResult<&'a [u8]> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Number(_) => Err(ProtobufError::Malformed),
        }
    }

    /// Visits the fields of a message, each with its number.
    #[inline]
    pub fn each(self, mut visit: impl FnMut(u64, Field<'a>) -> ProtobufResult) -> ProtobufResult {
        let mut rest = self.bytes()?;
        while !rest.is_empty() {
            match head(&mut rest)? {
                (number, Head::Number(value)) => visit(number, Self::Number(value))?,
                (number, Head::Length(length)) => {
                    let bytes = rest.split_off(..length).ok_or(ProtobufError::CutOff)?;
                    visit(number, Self::Bytes(bytes))?;
                }
            }
        }
        Ok(())
    }

    /// One field of a message.
    pub fn get<T: Protobuf<'a>>(self, wanted: u64) -> ProtobufResult<T> {
        let mut value = T::default();
        self.each(|number, field| if number == wanted { value.merge(field) } else { Ok(()) })?;
        Ok(value)
    }
}

pub trait Protobuf<'a>: Default {
    /// Takes in one occurrence of a field.
    fn merge(&mut self, field: Field<'a>) -> ProtobufResult;

    fn read(bytes: &'a [u8]) -> ProtobufResult<Self> {
        let mut value = Self::default();
        value.merge(Field::Bytes(bytes))?;
        Ok(value)
    }
}

/// Gives a struct's fields their numbers from Kubernetes' `generated.proto`. Leaving one out does
/// not compile, so the two encodings cannot drift apart.
macro_rules! message {
    ($name:ident { $($field:ident = $number:literal),+ $(,)? }) => {
        impl<'a> $crate::decode::protobuf::Protobuf<'a> for $name<'a> {
            fn merge(
                &mut self,
                message: $crate::decode::protobuf::Field<'a>,
            ) -> $crate::decode::protobuf::ProtobufResult {
                let Self { $($field),+ } = self;
                message.each(|number, field| match number {
                    $($number => $crate::decode::protobuf::Protobuf::merge($field, field),)+
                    _ => Ok(()),
                })
            }
        }
    };
}
pub(crate) use message;

// As in a pod or a node. Other kinds number their conditions' fields differently.
message!(RawCondition { kind = 1, status = 2, last_transition_time = 4, reason = 5, message = 6 });

impl<'a> Protobuf<'a> for &'a [u8] {
    fn merge(&mut self, field: Field<'a>) -> ProtobufResult {
        field.bytes().map(|bytes| *self = bytes)
    }
}

impl<'a> Protobuf<'a> for Text<'a> {
    #[inline]
    fn merge(&mut self, field: Field<'a>) -> ProtobufResult {
        field.bytes().map(|bytes| *self = Text::lossy(bytes))
    }
}

impl Protobuf<'_> for i64 {
    fn merge(&mut self, field: Field) -> ProtobufResult {
        field.number().map(|number| *self = number.cast_signed())
    }
}

impl Protobuf<'_> for bool {
    fn merge(&mut self, field: Field) -> ProtobufResult {
        field.number().map(|number| *self = number != 0)
    }
}

impl Protobuf<'_> for IgnoredAny {
    fn merge(&mut self, _: Field) -> ProtobufResult {
        Ok(())
    }
}

/// An unset time is an empty message.
impl Protobuf<'_> for Stamp {
    fn merge(&mut self, field: Field) -> ProtobufResult {
        let (mut seconds, mut nanos) = (None::<i64>, 0i64);
        field.each(|number, part| match number {
            1 => seconds.merge(part),
            2 => nanos.merge(part),
            _ => Ok(()),
        })?;
        *self = Self(
            seconds.and_then(|seconds| seconds.checked_mul(1_000_000)?.checked_add(nanos / 1000)),
        );
        Ok(())
    }
}

impl<'a, T: Protobuf<'a>> Protobuf<'a> for Option<T> {
    fn merge(&mut self, field: Field<'a>) -> ProtobufResult {
        self.get_or_insert_default().merge(field)
    }
}

impl<'a, T: Protobuf<'a>> Protobuf<'a> for OrEmpty<T> {
    fn merge(&mut self, field: Field<'a>) -> ProtobufResult {
        self.0.merge(field)
    }
}

impl<'a, T: Protobuf<'a>> Protobuf<'a> for Vec<T> {
    fn merge(&mut self, field: Field<'a>) -> ProtobufResult {
        self.push_mut(T::default()).merge(field)
    }
}
