//! The message of a condition or an Event.

use std::fmt;

use super::Name;

const MAX_BYTES: usize = 400;

/// A controller's own words. They may be searched, but only an investigation may show them,
/// because the config can forbid that.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Message(Name);

impl Message {
    pub fn new(text: &str) -> Self {
        Self::up_to(
            &["Invalid value", "Unsupported value", "Duplicate value", "denied the request"],
            text,
        )
    }

    /// The API server's answer to a write to `resource`.
    pub fn about(_resource: &str, text: &str) -> Self {
        Self::up_to(&["denied the request", "denied request", "is invalid"], text)
    }

    fn up_to(marks: &[&str], text: &str) -> Self {
        let short = |end: usize| &text[..text.floor_char_boundary(end.min(MAX_BYTES))];
        match marks.iter().filter_map(|mark| Some(text.find(mark)? + mark.len())).min() {
            Some(end) => Self(format!("{} (details left out)", short(end)).into()),
            None => Self(short(text.len()).into()),
        }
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

    /// The text, if the config lets messages be shown.
    pub fn shown(&self, is_allowed: bool) -> Option<&str> {
        (is_allowed && !self.is_empty()).then_some(&self.0)
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} bytes)", self.0.len())
    }
}
