//! Text that needs more than escaping: a command in a sentence, a long name, a long list of names.

use std::collections::BTreeSet;

use maud::{Markup, html};

use crate::outputs::printable;

/// A longer list is folded away.
const MAX_UNFOLDED_BYTES: usize = 600;
/// The characters that stay of a long word. The start has room for any namespace.
const KEPT_OF_START: usize = 80;
const KEPT_OF_END: usize = 24;

/// For a headline or a list, where a name of 253 characters would bury the rest of the sentence.
pub fn abridged(sentence: &str) -> String {
    let abridge = |word: &str| {
        let letters = Vec::from_iter(word.chars());
        if letters.len() <= KEPT_OF_START + 2 * KEPT_OF_END {
            return word.to_owned();
        }
        let (start, end) = (&letters[..KEPT_OF_START], &letters[letters.len() - KEPT_OF_END..]);
        start.iter().chain(&['…']).chain(end).collect()
    };
    Vec::from_iter(printable(sentence).split(' ').map(abridge)).join(" ")
}

/// What stands between two backticks is set as code. All of it is escaped.
pub fn with_code(sentence: &str) -> Markup {
    let sentence = printable(sentence);
    let parts: Vec<&str> = sentence.split('`').collect();
    html! {
        @for (index, part) in parts.iter().enumerate() {
            @if index % 2 == 0 { (part) }
            @else if index + 1 < parts.len() { code { (part) } }
            @else { "`" (part) }
        }
    }
}

pub fn folded(names: &BTreeSet<String>) -> Markup {
    let all = printable(&Vec::from_iter(names.iter().map(String::as_str)).join(", "));
    html! {
        @if all.len() <= MAX_UNFOLDED_BYTES { (all) }
        @else { details { summary { (names.len()) " in all" } (all) } }
    }
}
