//! Refusals that may quote a credential in any shape, so that only leaving the reason out is safe.

use super::keys::Key;
use super::word::{Word, is_among, is_in_word};
use crate::k8s::refusals::DENIALS;

pub const LEFT_OUT: &str = " (details left out)";
/// How far before a refusal the name of its object or field is looked for, and how far after.
const REACH: usize = 400;

/// What a message is known to be about.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Unknown,
    /// A Secret, or another object that holds credentials.
    Credential,
}

/// Whether a refusal ends with this word, and its reason must not be shown.
pub fn would_quote_credential(word: &Word, subject: Subject) -> bool {
    let rejects_value =
        word.text == "value" && is_among(word.previous, "Invalid Unsupported Duplicate");
    let is_denial = word.text == "request"
        && DENIALS.iter().any(|denial| word.before.ends_with(denial.trim_end_matches("request")));
    let is_invalid =
        word.text == "invalid" && word.previous == "is" && subject == Subject::Credential;
    if !(rejects_value || is_denial || is_invalid)
        || word.after.is_empty()
        || word.after.starts_with(LEFT_OUT)
    {
        return false;
    }
    let before = word.shortly_before(REACH);
    if subject == Subject::Credential {
        return true;
    }
    if rejects_value {
        let field = before.strip_suffix(' ').and_then(|it| it.strip_suffix(word.previous));
        let field = field.and_then(|it| it.strip_suffix(": ")?.rsplit(' ').next());
        return field.is_some_and(holds_credential)
            || (before.contains("Secret \"")
                && !field.is_some_and(|it| it.contains("metadata.name")));
    }
    // That a Secret is missing or in use says nothing of its content.
    let reason = &word.after[..word.after.floor_char_boundary(REACH)];
    let is_about_existence =
        ["not found", "not exist", "missing", "in use", "no secret", "no Secret"]
            .iter()
            .any(|it| reason.contains(it));
    has_word(before, "secret secrets") || (has_word(reason, "secret") && !is_about_existence)
}

fn has_word(text: &str, words: &str) -> bool {
    text.split(|it| !is_in_word(it)).any(|word| is_among(word, words))
}

/// For a path such as `spec.containers[0].env[1].value` or `data[tls.key]`.
fn holds_credential(path: &str) -> bool {
    let steps = path.split(|it: char| it == '.' || !is_in_word(it));
    let steps: Vec<&str> = steps.filter(|step| step.contains(char::is_alphabetic)).collect();
    match steps[..] {
        [first, ..] if is_among(first, "data stringData") => true,
        [.., "env" | "stringData" | "httpHeaders" | "headers"] => true,
        [.., "env" | "httpHeaders" | "headers", "value"] | [.., "stringData", _] => true,
        [.., "env", name] if name.bytes().all(|byte| !byte.is_ascii_lowercase()) => true,
        [.., parent, "value"] => Key::within("", parent).is_some(),
        [.., parent, last] => Key::within(parent, last).is_some(),
        [only] => Key::within("", only).is_some(),
        [] => false,
    }
}
