//! Replaces whatever is shaped like a credential in a message, and keeps the rest.
//!
//! One pass goes over the message's words, and each rule looks at a word and what follows it.
//! There is no regular expression: its tables would stay resident, and quotes nest too deep for one.

mod echoes;
mod keys;
mod pairs;
mod refusals;
#[cfg(test)]
pub mod tests;
mod tokens;
mod urls;
mod value;
mod word;

use std::ops::Range;

use refusals::LEFT_OUT;
pub use refusals::Subject;
use word::Word;

const MASK: &str = "***";

/// Each gives the part of the message that the word shows to be a credential.
const RULES: [for<'a> fn(&Word<'a>) -> Option<&'a str>; 10] = [
    tokens::well_known,
    tokens::pem_body,
    urls::password,
    urls::after_slash,
    urls::secret_path,
    pairs::value_of_key,
    pairs::quoted_value,
    pairs::short_flag,
    echoes::data,
    echoes::env_value,
];

/// The whole text, masked.
pub fn masked(text: &str) -> String {
    masked_start(text, Subject::Unknown, usize::MAX)
}

/// It may stop at any word once the result is longer than `enough` bytes.
pub fn masked_start(text: &str, subject: Subject, enough: usize) -> String {
    let mut result = String::new();
    // The credentials that begin at or after `done`, which is how far `result` has come.
    let mut ahead: Vec<Range<usize>> = Vec::new();
    let (mut done, mut previous) = (0, "");
    while result.len() <= enough {
        let word = Word::next(text, done, previous);
        if let Some(word) = word.as_ref().filter(|word| !begins_by(&ahead, word.before.len())) {
            let found = RULES.iter().filter_map(|rule| rule(word));
            ahead.extend(found.filter(|part| !is_masked(part)).map(|part| range_in(text, part)));
        }
        let end = word.as_ref().map_or(text.len(), |word| text.len() - word.after.len());
        if let Some(credential) = take_first(&mut ahead, end) {
            let credential = credential.start..end_of_values(text, &credential);
            result.extend([&text[done..credential.start.max(done)], MASK]);
            (done, previous) = (credential.end.max(done), "");
            continue;
        }
        result.push_str(&text[done..end]);
        let Some(word) = word else { break };
        if refusals::would_quote_credential(&word, subject) {
            result.push_str(LEFT_OUT);
            break;
        }
        (done, previous) = (end, word.text);
    }
    result
}

/// Also where the message was cut after the mask, so that masking it again changes nothing.
fn is_masked(part: &str) -> bool {
    part.chars().all(|letter| matches!(letter, '*' | ' ' | '…'))
}

/// A key inside a masked part can have a value that goes on behind it, as when the `@` in
/// `sqlserver://db:1433;password=a@b` is taken for the end of a URL's password.
fn end_of_values(text: &str, part: &Range<usize>) -> usize {
    let next = |word: &Word| Word::next(text, text.len() - word.after.len(), "");
    let words = std::iter::successors(Word::next(text, part.start, ""), next);
    let inside = words.take_while(|word| word.before.len() < part.end);
    let values = inside.filter_map(|word| Some(range_in(text, pairs::value_of_key(&word)?)));
    values.filter(|value| value.start < part.end).map(|value| value.end).fold(part.end, usize::max)
}

fn begins_by(ranges: &[Range<usize>], position: usize) -> bool {
    ranges.iter().any(|range| range.start <= position)
}

/// The first range if it begins before `end`, joined with all that touch it.
fn take_first(ranges: &mut Vec<Range<usize>>, end: usize) -> Option<Range<usize>> {
    ranges.sort_by_key(|range| std::cmp::Reverse(range.start));
    let mut first = ranges.pop_if(|range| range.start < end)?;
    while let Some(next) = ranges.pop_if(|range| range.start <= first.end) {
        first.end = first.end.max(next.end);
    }
    Some(first)
}

/// `part` is a slice of `text`.
fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
