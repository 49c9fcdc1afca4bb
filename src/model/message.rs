//! The message of a condition or an Event.

use std::fmt;

use super::Name;
use super::masking::{Subject, masked_start};
use crate::k8s::refusals;
use crate::k8s::resources::SECRETS;
use crate::k8s::role::is_never_granted;

const MAX_BYTES: usize = 400;
/// Of a longer message no more is read, so each costs little whatever its size.
const MAX_READ_BYTES: usize = 4096;
const MORE: &str = " …";

/// A controller's own words, with credentials masked, and cut to a bounded size. They may be
/// searched, but shown only as part of a `Text`, because the config can forbid that.
/// It must never implement `Serialize`: that keeps it out of checkpoints.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Message(Name);

impl Message {
    pub fn new(text: &str) -> Self {
        Self::read(text, Subject::Unknown)
    }

    /// The API server's answer to a write to `resource`.
    pub fn about(resource: &str, text: &str) -> Self {
        let holds_credentials = resource == SECRETS || is_never_granted(resource);
        Self::read(text, if holds_credentials { Subject::Credential } else { Subject::Unknown })
    }

    fn read(text: &str, subject: Subject) -> Self {
        let read = whole_words(text, MAX_READ_BYTES);
        let masked = masked_start(read, subject, MAX_BYTES);
        if read.len() == text.len() && masked.len() <= MAX_BYTES {
            return Self(masked.into());
        }
        Self([whole_words(&masked, MAX_BYTES - MORE.len()), MORE].concat().into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, words: &str) -> bool {
        self.0.contains(words)
    }

    /// For taking names out of one of Kubernetes' own messages. The rest must not be shown.
    pub fn to_parse(&self) -> &str {
        &self.0
    }

    /// The same up to the reason for a refusal, which is free text and may say anything.
    pub fn before_reason(&self) -> &str {
        &self.0[..refusals::start_of_reason(&self.0).unwrap_or(self.0.len())]
    }
}

/// The start of the text, up to a space. JSON may have none, and is cut at a comma.
fn whole_words(text: &str, max_bytes: usize) -> &str {
    if text.len() <= max_bytes {
        return text;
    }
    let start = &text[..text.floor_char_boundary(max_bytes)];
    if text[start.len()..].starts_with(char::is_whitespace) {
        return start.trim_end();
    }
    let space = start.rfind(char::is_whitespace);
    let end = space.filter(|at| *at > max_bytes / 2).or(space.max(start.rfind(',')));
    start[..end.unwrap_or(start.len())].trim_end()
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} bytes)", self.0.len())
    }
}
