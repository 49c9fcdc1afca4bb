//! A word of a message, and how ordinary words are told from credentials.

/// A run of letters, digits, `_`, `-` and `.`, so that a name or a field's path is one word.
pub struct Word<'a> {
    /// The whole message.
    pub message: &'a str,
    pub before: &'a str,
    pub text: &'a str,
    pub after: &'a str,
    /// The word before it, if only a space lies between them.
    pub previous: &'a str,
}

impl<'a> Word<'a> {
    /// The first word from that position on. `last` is the word that ends there.
    pub fn next(message: &'a str, from: usize, last: &'a str) -> Option<Self> {
        let (bytes, mut start) = (message.as_bytes(), from);
        loop {
            start += match &bytes[start..] {
                [] => return None,
                // An escape is no part of the word that follows it.
                [b'\\', b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', b'0', b'0', b'2' | b'3', b'0'..=b'f', ..] => 6,
                [b'%', b'2' | b'3', b'0'..=b'9' | b'A'..=b'F', ..] => 3,
                [byte, ..] if *byte != b'.' && is_in_word(*byte as char) => break,
                _ => 1,
            };
        }
        let text = leading(&message[start..], is_in_word).trim_end_matches('.');
        let previous = if &bytes[from..start] == b" " { last } else { "" };
        let (before, after) = (&message[..start], &message[start + text.len()..]);
        Some(Self { message, before, text, after, previous })
    }

    /// The word and all that follows it.
    pub fn onward(&self) -> &'a str {
        &self.message[self.before.len()..]
    }

    /// The last bytes before it.
    pub fn shortly_before(&self, bytes: usize) -> &'a str {
        &self.before[self.before.ceil_char_boundary(self.before.len().saturating_sub(bytes))..]
    }
}

pub fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-' | '.')
}

pub fn leading(text: &str, is_wanted: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|letter| !is_wanted(letter)).unwrap_or(text.len())]
}

/// In any case. `list` has a space between its words.
pub fn is_among(word: &str, list: &str) -> bool {
    let (list, Some(first)) = (list.as_bytes(), word.bytes().next()) else { return false };
    memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), list).any(
        |start| {
            let is_edge = |at: usize| list.get(at).is_none_or(|byte| *byte == b' ');
            let end = start + word.len();
            is_edge(start.wrapping_sub(1))
                && is_edge(end)
                && !word.contains(' ')
                && list.get(start..end).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
        },
    )
}

pub fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

pub fn has_capital(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_uppercase())
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Words that follow "password" or "token" in a sentence, or begin the next error of a chain.
const COMMON: &str = "a absent access account after again age already also an and annotation any \
    api are argument as at attempt attribute auth authority aws azure bad base64 be because been \
    before blank body both bucket but by cache call can can't cannot certificate challenge change \
    check claim client cluster code config configmap conflict contain contains context could \
    couldn't create credential credentials data database deadline decode default delete dial did \
    didn't do does doesn't don't down during ec2 either empty endpoint entry env environment eof \
    error etcdserver exchange exist exists expiry expires fail fails failure false fatal fetch \
    field file flag for forbidden format found from get given google grant had has hash have \
    header here http http2 https i i/o id if illegal in incorrect input instead internal into \
    invalid is isn't issuer it its json jwt k8s key keys kind label length lifetime limit list \
    login lookup manager match matches max may method min minimum mismatch mode must name \
    namespace needs net/http never new nil no none nor not null oauth oauth2 object of oidc ok old \
    on one only open option or out parameter parse password patch path per please policy post \
    prompt property provider put read realm ref reference refresh remote request requests \
    requirement requirements requires reset resource response retry review rpc rule rules s3 scheme \
    scope secret secrets server service serviceaccount serviceaccounts set should sign since size \
    source specify ssh stat status store strength string success such support sync syntax than that \
    the then there this timeout tls to token too true try type unknown unless unset until up update \
    url use user username uses utf-8 valid value values variable vault version via volume was \
    wasn't weak were when where which while will with within without won't would write wrong x509 \
    yaml yes yet you your";
const COMMON_ENDINGS: [&str; 11] =
    ["ed", "ing", "tion", "sion", "ly", "able", "ity", "ment", "ful", "Error", "Exception"];

/// Whether it is a word of an error's prose, such as `expired`, `x509` or `invalid_grant`.
pub fn is_common(text: &str) -> bool {
    let is_known = |word: &str| {
        is_among(word, COMMON)
            || (is_wordlike(word) && COMMON_ENDINGS.iter().any(|ending| word.ends_with(ending)))
    };
    let is_other_script = !text.is_empty() && text.bytes().all(|byte| !byte.is_ascii());
    is_other_script || is_among(text, COMMON) || text.split(['_', '-']).all(is_known)
}

/// Whether it is made of words, as `NotFound` and `go-jose` are. Random letters change case too often.
pub fn is_wordlike(text: &str) -> bool {
    const LONGEST_WORD: usize = 20;
    text.split(['_', '-', '/', '.', '\'']).all(|word| {
        let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
        let has_plain_case = capitals * 4 <= word.len() + 3 || capitals == word.len();
        let is_short = word.len() <= LONGEST_WORD * if capitals > 1 { 2 } else { 1 };
        word.bytes().all(|byte| byte.is_ascii_alphabetic()) && has_plain_case && is_short
    })
}

/// Whether an object could have this name, or this namespace and name.
pub fn is_object_name(text: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9' | '-' | '.'))
    };
    text.splitn(2, '/').all(is_name)
}
