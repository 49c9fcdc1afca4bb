//! Where a value begins and ends: bare, in brackets, or in quotes that are escaped to any depth.

use super::word::{is_in_word, leading};

pub const QUOTES: [char; 3] = ['"', '\'', '`'];

pub struct Value<'a> {
    /// Without its quotes.
    pub text: &'a str,
    pub is_quoted: bool,
    pub after: &'a str,
}

impl<'a> Value<'a> {
    /// The value that the text begins with. One whose quote is never closed takes all the rest.
    pub fn at(text: &'a str) -> Self {
        Self::quoted(text).unwrap_or_else(|| {
            let (text, after) = text.split_at(bare_length(text));
            Self { text, is_quoted: false, after }
        })
    }

    fn quoted(text: &'a str) -> Option<Self> {
        let inner = after_quote(text)?;
        let opening = &text[..text.len() - inner.len()];
        let (quote, depth) = (opening.chars().next_back()?, opening.len() - 1);
        let closing = inner.match_indices(quote).find(|(at, _)| {
            // Each level of escaping doubles the backslashes, and adds one before a quote.
            let backslashes = at - inner[..*at].trim_end_matches('\\').len();
            backslashes % (2 * depth + 2) == depth
                && !inner[at + 1..].starts_with(|next: char| next.is_alphanumeric() || next == '\'')
        });
        let (text, after) = closing.map_or((inner, &inner[inner.len()..]), |(at, _)| {
            (&inner[..at - depth], &inner[at + 1..])
        });
        Some(Self { text, is_quoted: true, after })
    }
}

/// What follows the quote that the text begins with.
pub fn after_quote(text: &str) -> Option<&str> {
    text.trim_start_matches('\\').strip_prefix(QUOTES)
}

/// Up to a space, or to the quote that closes the string in which the text stands.
pub fn unbroken(text: &str) -> &str {
    let ends = |(at, letter): &(usize, char)| {
        letter.is_whitespace()
            || (QUOTES.contains(letter) && text[at + 1..].starts_with([',', ':', '}', ']']))
    };
    &text[..text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)]
}

/// A password may hold any punctuation, so only the start of another pair ends a value early.
fn bare_length(text: &str) -> usize {
    let begins_pair = |rest: &str, has_spaces: bool| {
        let key = leading(rest, |it| is_in_word(it) || (has_spaces && it == ' '));
        key.len() > 1 && rest[key.len()..].starts_with(['=', ':'])
    };
    let mut letters = text.char_indices();
    let end = letters.find(|(at, letter)| {
        let rest = &text[at + letter.len_utf8()..];
        match letter {
            ',' | '&' | ';' => begins_pair(rest, *letter == ';'),
            '\\' => ["u0026", "n"].iter().any(|escape| {
                rest.strip_prefix(escape).is_some_and(|rest| begins_pair(rest, true))
            }),
            '"' | '\'' | '`' => rest.starts_with([',', ':', '}', ']']),
            _ => letter.is_whitespace(),
        }
    });
    let value = &text[..end.map_or(text.len(), |(at, _)| at)];
    value.trim_end_matches(['"', '\'', '`', '\\', ',', ';', ':', '.', ')', ']', '}']).len()
}

/// What stands in the brackets of `{…}`, `map[…]`, `map[string]string{…}` or `[]byte{…}`.
pub fn bracketed(text: &str) -> Option<&str> {
    let is_go_type = text.starts_with("map[string]") || text.starts_with("[]");
    let go_type = leading(text, |it| is_go_type && (is_in_word(it) || "[] ".contains(it)));
    let text = text[go_type.len()..]
        .strip_prefix("{}")
        .filter(|rest| rest.starts_with('{'))
        .unwrap_or(&text[go_type.len()..]);
    let inner = text.strip_prefix('{').or_else(|| text.strip_prefix("map["))?;
    let (mut rest, mut depth) = (inner, 0_usize);
    while let Some(letter) = rest.chars().next() {
        if matches!(letter, '"' | '\\')
            && let Some(string) = Value::quoted(rest)
        {
            rest = string.after;
            continue;
        }
        // A run of backslashes is looked at once.
        let step =
            if letter == '\\' { leading(rest, |it| it == '\\').len() } else { letter.len_utf8() };
        match letter {
            '{' | '[' => depth += 1,
            '}' | ']' if depth > 0 => depth -= 1,
            '}' | ']' if !rest[1..].starts_with(char::is_alphanumeric) => break,
            _ => {}
        }
        rest = &rest[step..];
    }
    Some(&inner[..inner.len() - rest.len()])
}
