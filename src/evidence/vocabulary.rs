//! The words by which a type, a reason, a phase or a message is judged. Controllers share no
//! convention for them beyond being in English.

/// A trailing space makes an entry a whole word. Without one it is a word's start.
pub type Phrases = &'static [&'static str];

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
pub const FAULTS: Phrases = &[
    "error", "fail ", "failed ", "failing ", "fails ", "failure", "blocked ", "blocking ", "stalled ", "stuck ",
    "denied ", "forbidden ", "invalid ", "degraded ", "unhealthy ",
];
/// These do so only for a deletion.
const HOLDS: Phrases = &["in use ", "paused ", "suspended "];
/// These do so only in a type.
const BAD_TYPES: Phrases = &["terminal ", "recoverable ", "not ready "];
/// These do so only outside one.
#[rustfmt::skip]
pub const FAILURES: Phrases = &[
    "refus", "cannot ", "can t ", "could not ", "unable ", "unauthori", "timeout ", "timed out ", "not empty ",
    "not allowed ", "not found ", "missing ", "dependents ", "referenced ", "prevent", "protect", "unreachable ",
];
const NEGATIONS: [&str; 4] = [" no", " not", " without", " 0"];
/// Of a longer text no more is read.
const MAX_READ_BYTES: usize = 1024;

/// A text in lower case, with a space around each word: `DeleteFailed` and `delete_failed` both
/// become ` delete failed `.
pub struct Words(String);

impl Words {
    pub fn of(text: &str) -> Self {
        let text = &text[..text.floor_char_boundary(MAX_READ_BYTES)];
        let mut words = String::with_capacity(text.len() + 8);
        words.push(' ');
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
        words.truncate(words.trim_end().len());
        Self(words + " ")
    }

    pub fn each(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }

    /// What comes before each place where it has one of the phrases.
    fn before<'w>(&'w self, phrases: &'w [Phrases]) -> impl Iterator<Item = &'w str> {
        let spaces = memchr::memchr_iter(b' ', self.0.as_bytes());
        let places = spaces.filter(|space| {
            let rest = &self.0.as_bytes()[space + 1..];
            let mut phrases = phrases.iter().copied().flatten().map(|phrase| phrase.as_bytes());
            phrases.any(|phrase| phrase.first() == rest.first() && rest.starts_with(phrase))
        });
        places.map(|space| &self.0[..space])
    }

    /// Whether it has one of the phrases, and the word before does not negate it.
    pub fn has(&self, phrases: &[Phrases]) -> bool {
        self.before(phrases).any(|before| !is_negated(before))
    }

    /// Negated or not.
    pub fn mentions(&self, phrases: &[Phrases]) -> bool {
        self.before(phrases).next().is_some()
    }

    pub fn ends_with(&self, phrases: Phrases) -> bool {
        let mut starts = phrases.iter().filter_map(|it| self.0.strip_suffix(it)?.strip_suffix(' '));
        starts.any(|before| !is_negated(before))
    }
}

fn is_negated(before: &str) -> bool {
    NEGATIONS.iter().any(|negation| before.ends_with(negation))
}

pub fn names_deletion(name: &str) -> bool {
    Words::of(name).has(&[DELETING])
}

pub fn speaks_of_deletion(message: &str) -> bool {
    Words::of(message).mentions(&[DELETING, DELETION])
}

/// For an object that is being deleted, which must not rest either.
pub fn is_bad_if_true(condition_type: &str) -> bool {
    Words::of(condition_type).has(&[FAULTS, HOLDS, BAD_TYPES])
}

pub fn reports_failure(text: &str) -> bool {
    Words::of(text).has(&[FAULTS, HOLDS, FAILURES])
}

/// Such as `ReconcileFailed` or `SyncError`, which only an object's own controller would say.
pub fn names_reconciliation(reason: &str) -> bool {
    Words::of(reason).mentions(&[&["reconcil", "sync"]])
}

/// The words of a controller's name or an API group, without those that most of them have.
pub fn distinctive_words(name: &str) -> Vec<String> {
    #[rustfmt::skip]
    const COMMON: Phrases = &[
        "controller", "operator", "manager", "kubernetes", "k8s", "com", "org", "external", "net", "dev", "sigs",
        "kube", "openshift", "cluster", "config", "main", "app", "apps", "api", "client", "http", "openapi", "generator",
    ];
    let words = Words::of(name);
    words.each().filter(|word| word.len() > 2 && !COMMON.contains(word)).map(Into::into).collect()
}

/// The plain words of a message, without the names, numbers and addresses that differ from one
/// object to the next. Two messages with the same gist tell of the same cause.
pub fn gist(message: &str, own_name: &str) -> String {
    let words = message.split_whitespace().map(|word| word.trim_end_matches([':', ',', '.', ';']));
    let is_plain =
        |word: &&str| word.bytes().all(|it| it.is_ascii_alphabetic()) && *word != own_name;
    Vec::from_iter(words.filter(is_plain)).join(" ")
}

/// Whether the text has a distinctive word of an Event's source.
pub fn shares_word(source: &str, text: &str) -> bool {
    let text = text.to_lowercase();
    distinctive_words(source).iter().any(|word| text.contains(word))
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
