//! The words by which a type, a reason, a phase or a message is judged. Controllers share no
//! convention for them beyond being in English.

/// A trailing space makes an entry a whole word. Without one it is a word's start.
type Phrases = &'static [&'static str];

/// In a type, a reason or a phase. Past forms such as `Detached` are states of living objects too.
#[rustfmt::skip]
const DELETING: Phrases = &[
    "delet", "terminating ", "finalizing ", "finalize ", "finalization ", "cleanup ", "clean up ", "cleaning ",
    "removing ", "removal ", "uninstall", "teardown ", "destroy", "deprovision", "drain ", "draining ", "detach ",
];
/// A message may also use these.
const DELETION: Phrases = &["remov", "finaliz", "terminat", "detach"];
/// In a condition's type these mean that True is bad. Anywhere else they report a failure.
#[rustfmt::skip]
const BAD_STATES: Phrases = &[
    "error", "fail ", "failed ", "failing ", "fails ", "failure", "blocked ", "blocking ", "stalled ", "stuck ",
    "denied ", "forbidden ", "invalid ", "in use ", "paused ", "suspended ", "degraded ", "unhealthy ",
];
/// These do so only in a type.
const BAD_TYPES: Phrases = &["terminal ", "recoverable ", "not ready "];
/// These do so only outside one.
#[rustfmt::skip]
const FAILURES: Phrases = &[
    "refus", "cannot ", "can t ", "could not ", "unable ", "unauthori", "timeout ", "timed out ", "not empty ",
    "not allowed ", "not found ", "missing ", "dependents ", "referenced ", "prevent", "protect", "unreachable ",
];
const NEGATIONS: [&str; 4] = [" no", " not", " without", " 0"];

/// `DeleteFailed` and `delete_failed` both become ` delete failed `.
fn spaced(text: &str) -> String {
    let mut words = String::from(" ");
    let mut previous = ' ';
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        let ends_acronym = letters.peek().is_some_and(char::is_ascii_lowercase);
        let starts_word =
            letter.is_ascii_uppercase() && (previous.is_ascii_lowercase() || ends_acronym);
        if (starts_word || !letter.is_ascii_alphanumeric()) && !words.ends_with(' ') {
            words.push(' ');
        }
        if letter.is_ascii_alphanumeric() {
            words.push(letter.to_ascii_lowercase());
        }
        previous = letter;
    }
    words + " "
}

/// For each place where the text has one of the phrases, whether the word before negates it.
fn uses(text: &str, phrases: &[Phrases]) -> Vec<bool> {
    let text = spaced(text);
    let places = phrases.iter().copied().flatten().flat_map(|phrase| text.match_indices(phrase));
    let starts = places.filter_map(|(start, _)| text[..start].strip_suffix(' '));
    starts.map(|before| NEGATIONS.iter().any(|negation| before.ends_with(negation))).collect()
}

pub fn names_deletion(name: &str) -> bool {
    uses(name, &[DELETING]).contains(&false)
}

pub fn speaks_of_deletion(message: &str) -> bool {
    !uses(message, &[DELETING, DELETION]).is_empty()
}

pub fn is_bad_if_true(condition_type: &str) -> bool {
    uses(condition_type, &[BAD_STATES, BAD_TYPES]).contains(&false)
}

pub fn reports_failure(text: &str) -> bool {
    uses(text, &[BAD_STATES, FAILURES]).contains(&false)
}

/// Such as `ReconcileFailed` or `SyncError`, which only an object's own controller would say.
pub fn names_reconciliation(reason: &str) -> bool {
    !uses(reason, &[&["reconcil", "sync"]]).is_empty()
}

/// Whether the text has a word of an Event's source, other than one that most sources have.
pub fn shares_word(source: &str, text: &str) -> bool {
    const COMMON: Phrases =
        &["controller", "operator", "manager", "kubernetes", "k8s", "com", "org", "external"];
    let text = text.to_lowercase();
    spaced(source)
        .split(' ')
        .any(|word| word.len() > 2 && !COMMON.contains(&word) && text.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_that_are_not_denied_count() {
        for text in [
            "DELETE_FAILED",
            "LBDeleteError",
            "SecretNotFound",
            "can't reach it",
            "ObjectHasDependents",
        ] {
            assert!(reports_failure(text), "{text}");
        }
        for text in [
            "Installed",
            "FailoverDone",
            "NoErrors",
            "NotBlocked",
            "BlockPoolReady",
            "0 errors",
            "ObjectHasNoDependents",
        ] {
            assert!(!reports_failure(text) && !is_bad_if_true(text), "{text}");
        }
        for text in ["Drainable", "detached", "NotDeleting", "FinalizerAdded", "Installed"] {
            assert!(!names_deletion(text), "{text}");
        }
        assert!(names_deletion("UninstallFailed") && speaks_of_deletion("could not delete it"));
    }
}
