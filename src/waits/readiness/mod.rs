//! What an object that is not ready waits for.

pub(super) mod admission;
pub(super) mod pod;
pub(super) mod workload;

use crate::finding::text::{Text, text};
use crate::model::message::Message;

/// Ends a sentence with the message behind it, for the readers who get messages.
fn ending_with(message: &Message) -> Text {
    let trimmed = Text::value(message.to_parse().trim_end_matches(['.', ' ', '\n']));
    text!({text!(": " {trimmed}).beside(message)} ".")
}
