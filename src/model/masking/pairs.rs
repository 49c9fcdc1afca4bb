//! The value that follows a credential's name.
//!
//! After `=` it is always masked. After a colon or a space it may as well be the rest of a
//! sentence, so there it is masked only if it does not read like one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::keys::Key;
use super::value::{QUOTES, Value, after_quote, bracketed};
use super::word::{
    Word, has_capital, has_digit, is_among, is_common, is_in_word, is_number, is_object_name,
    is_wordlike, leading,
};

/// What stands between a key and its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// `key=value`, `key:value` or `"key": "value"`.
    Assignment,
    /// `key: value`, which is also how errors are chained.
    Colon,
    Space,
}

/// The link that the text after a key begins with, and what follows it.
pub fn link(after_key: &str) -> Option<(Link, &str)> {
    let closed = after_quote(after_key).or_else(|| after_key.strip_prefix("%22"));
    let rest = closed.unwrap_or(after_key);
    let rest = rest.strip_prefix(']').unwrap_or(rest);
    let sign = rest.trim_start_matches([' ', '\t']);
    let signs = ["=>", ":=", "==", "=", "%3D", "%3d", "%3A", "\\u003d"];
    if let Some(value) = signs.iter().find_map(|it| sign.strip_prefix(it)) {
        // In `password= user=app` the password is empty.
        let is_spaced = sign.len() < rest.len() || after_quote(value.trim_start()).is_some();
        return Some((Link::Assignment, if is_spaced { value.trim_start() } else { value }));
    }
    if let Some(tight) = sign.strip_prefix(':') {
        let value = tight.trim_start();
        let is_json = closed.is_some() && after_quote(value).is_some();
        let is_assigned = is_json || value.len() == tight.len();
        return Some((if is_assigned { Link::Assignment } else { Link::Colon }, value));
    }
    (sign.len() < after_key.len() && rest.len() == after_key.len()).then_some((Link::Space, sign))
}

pub fn value_of_key<'a>(word: &Word<'a>) -> Option<&'a str> {
    if is_among(word.text, "basic") {
        return basic_credentials(word);
    }
    let in_query = word.before.ends_with(['?', '&']) && is_among(word.text, "key code hmac");
    let key = Key::within(word.previous, word.text).or(in_query.then_some(Key::Secret))?;
    if let Some(element) = word.after.strip_prefix('>').filter(|_| word.before.ends_with('<')) {
        return Some(element.split_once("</")?.0).filter(|text| !text.contains('<'));
    }
    if let Some(argument) = flag_argument(word) {
        let is_name = key == Key::Secret && is_wordlike(argument.text);
        let is_other =
            argument.text.starts_with('-') || argument.text.len() == 1 || is_common(argument.text);
        return Some(argument.text).filter(|text| !(is_name || is_other || says_nothing(text)));
    }
    let (link, rest) = link(word.after)?;
    // `auth` and `credentials` as often name a method, a switch or an error.
    let is_vague = key == Key::Secret && !word.text.to_ascii_lowercase().contains("secret");
    if is_vague && bracketed(rest).is_none() && is_wordlike(first_value(rest).text) {
        return None;
    }
    if link == Link::Assignment {
        return assigned(word, key, rest);
    }
    let key = Key::ending(word.previous, word.text)?;
    let value = first_value(rest);
    if says_nothing(value.text) || is_location(value.text) {
        return None;
    }
    if link == Link::Space {
        return after_space(word, key, value);
    }
    is_credential_after_colon(word, key, &value).then_some(value.text)
}

/// Of `--password PW` or `"--password", "PW"`.
fn flag_argument<'a>(word: &Word<'a>) -> Option<Value<'a>> {
    let after_flag = Some(word.after).filter(|_| word.text.starts_with('-'))?;
    let rest = match after_quote(after_flag) {
        Some(rest) => {
            Some(rest.trim_start_matches([',', ' '])).filter(|it| after_quote(it).is_some())
        }
        None => after_flag.strip_prefix(' '),
    };
    rest.map(Value::at)
}

/// Passes over the bracket of a list of headers, and over a header's scheme.
fn first_value(text: &str) -> Value<'_> {
    const SCHEMES: &str = "apikey basic bearer digest negotiate ntlm oauth splunk ssws token";
    let text = text.strip_prefix('[').unwrap_or(text);
    let value = Value::at(text);
    let scheme = leading(value.text, |it| it.is_ascii_alphabetic());
    match (is_among(scheme, SCHEMES), value.is_quoted) {
        (true, true) => Value {
            text: value.text[scheme.len()..].strip_prefix(' ').unwrap_or(value.text),
            ..value
        },
        (true, false)
            if has_capital(scheme) || !is_wordlike(Value::at(value.after.trim_start()).text) =>
        {
            text[scheme.len()..].strip_prefix(' ').map_or(value, Value::at)
        }
        _ => value,
    }
}

fn assigned<'a>(word: &Word<'a>, key: Key, rest: &'a str) -> Option<&'a str> {
    let bytes = rest.strip_prefix('[').map(|it| leading(it, |it| it.is_ascii_digit() || it == ' '));
    if let Some(bytes) = bytes.filter(|bytes| bytes.contains(' ')) {
        return Some(bytes);
    }
    if let Some(inner) = bracketed(rest) {
        // The fields of a struct are judged one by one.
        let is_struct = inner.contains(':') && !inner.to_ascii_lowercase().contains("value\"");
        return (!is_struct).then_some(inner);
    }
    // The quote in `"password=" is empty` closes a string.
    if after_quote(rest).is_some_and(|rest| rest.starts_with([' ', ',', ':', '}'])) {
        return None;
    }
    let Value { text, .. } = first_value(rest.strip_prefix("%22").unwrap_or(rest));
    let is_struct =
        rest.starts_with('&') && rest[1..].trim_start_matches(is_in_word).starts_with(['{', '=']);
    // As in an image `team/token:1.2`, an address `auth:8080` or an ARN `…:secret:db`.
    let is_part_of_name = word.after.starts_with(':')
        && ((word.before.ends_with(['/', ':']) && key != Key::Password)
            || text == "latest"
            || word.before.ends_with("image \"")
            || (key != Key::Password && is_version_or_port(text)));
    let names_secret = key == Key::Secret
        && is_object_name(text)
        && (text.contains('/') || word.text.to_ascii_lowercase().contains("pull"));
    let is_directory = word.text == "PWD" && text.starts_with('/');
    let is_status = is_among(word.text, "code") && text.len() < 16;
    let is_harmless = is_struct || is_part_of_name || names_secret || is_directory || is_status;
    (!is_harmless && !says_nothing(text)).then_some(text)
}

fn is_credential_after_colon(word: &Word, key: Key, value: &Value) -> bool {
    const KINDS: &str = "configmap container cronjob deployment externalsecret from job pod secret \
        service serviceaccount volume";
    const LOOKUPS: &str = "create created delete fetch fetching find for get getting load missing \
        pull read reading sync the tls update";
    let Value { text, is_quoted, after } = *value;
    // In "secret db-password: …" and "open /run/token: …" the key is the end of a name.
    let ends_name = word.before.ends_with('/')
        || word.after.starts_with(QUOTES) && !word.previous.is_empty()
        || (word.text.contains('-')
            && is_among(
                word.shortly_before(20)
                    .trim_end_matches([' ', '"'])
                    .rsplit(' ')
                    .next()
                    .unwrap_or(""),
                KINDS,
            ));
    let key = if ends_name { Key::Secret } else { key };
    if key == Key::Secret && is_object_name(text) {
        let is_looked_up = is_among(word.previous, LOOKUPS) || after.starts_with(" not found");
        if ends_name
            || is_looked_up
            || text.contains('/')
            || (is_wordlike(text) && text.contains('-'))
        {
            return false;
        }
    }
    if is_quoted {
        return !text.split(' ').all(is_common);
    }
    // As in `status=401`.
    let pair = text.split_once(['=', '(', ':']);
    let head = pair.filter(|(_, it)| is_wordlike(it) || it.len() <= 3).map_or(text, |it| it.0);
    let is_chained = after.starts_with(": ");
    let goes_on = is_chained || after.starts_with([' ', ',']);
    let is_prose = match key {
        Key::Password => is_chained && is_wordlike(text),
        _ => {
            (goes_on && is_wordlike(text)) || is_version_or_port(text) || text.starts_with("AADSTS")
        }
    };
    let is_status = goes_on && text.len() == 3 && is_number(text);
    !(is_prose
        || is_status
        || (is_common(head) && !head.is_empty())
        || text.starts_with(['{', '(', '&']) && key != Key::Password)
}

/// As in "password PW is too short", "the password is PW" and "Bearer PW".
fn after_space<'a>(word: &Word<'a>, key: Key, mut value: Value<'a>) -> Option<&'a str> {
    const BEFORE_PASSWORD: &str = "bad incorrect invalid using weak with wrong";
    const AFTER_PASSWORD: &str = "contains does has is must too was";
    // In "secret db-password …" and "key password …" the key is a name.
    let is_name = word.before.ends_with('/')
        || (word.text.contains(['-', '.'])
            && is_object_name(word.text)
            && !word.text.ends_with("key"));
    let first = value.text;
    if key == Key::Password && first == "for" {
        // As in `password for user "app": PW`.
        let whose = &value.after[..value.after.floor_char_boundary(80)];
        let ends = [": ", " is "].into_iter().filter_map(|it| Some(whose.find(it)? + it.len()));
        let end = ends.min().filter(|end| whose[..*end].matches(' ').count() <= 4)?;
        value = Value::at(&value.after[end..]);
    }
    while !value.is_quoted && is_among(value.text, "has is was value set to") {
        value = Value::at(value.after.strip_prefix(':').unwrap_or(value.after).strip_prefix(' ')?);
    }
    let is_adjacent = std::ptr::eq(first, value.text);
    let Value { text, is_quoted, after } = value;
    let head = text.trim_start_matches(['(', '[']).split('=').next().unwrap_or(text);
    let is_figure = text.starts_with(|it: char| it.is_ascii_digit())
        && (text.len() < 4 || humantime::parse_duration(text).is_ok() || text.contains(':'));
    let is_reference = is_object_name(text) && (text.contains('/') || text.starts_with("kube-"));
    if is_name
        || is_figure
        || is_reference
        || is_common(head)
        || says_nothing(text)
        || is_location(text)
    {
        return None;
    }
    let is_random = !is_wordlike(head) && text.contains(char::is_alphanumeric);
    let is_credential = match key {
        _ if is_among(word.text, "bearer") => is_random || word.text == "Bearer",
        Key::Password if !is_among(word.text, "pass") => {
            let next = leading(after.trim_start_matches(' '), is_in_word);
            let is_placed =
                is_among(next, AFTER_PASSWORD) || is_among(word.previous, BEFORE_PASSWORD);
            is_quoted || is_random || (is_adjacent && is_placed)
        }
        Key::Secret if is_adjacent && is_object_name(text) => false,
        _ => {
            let names_object = is_object_name(text) && text.contains("token");
            is_random && text.len() >= 8 && has_digit(text) && !text.contains(' ') && !names_object
        }
    };
    is_credential.then_some(text)
}

/// "Basic" is an ordinary word too, so what follows must be `user:password` in base64, or as random.
fn basic_credentials<'a>(word: &Word<'a>) -> Option<&'a str> {
    let text = Value::at(word.after.strip_prefix(' ')?).text;
    let decoded = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).unwrap_or_default();
    let is_pair = decoded.contains(&b':') && decoded.iter().all(u8::is_ascii_graphic);
    let is_random =
        word.text == "Basic" && text.len() >= 12 && has_digit(text) && !text.contains('_');
    (is_pair || is_random).then_some(text)
}

/// A quoted value that only the words after it, or SQL's own, show to be a credential.
pub fn quoted_value<'a>(word: &Word<'a>) -> Option<&'a str> {
    let before = word.before.strip_suffix(QUOTES)?;
    let Value { text, after, .. } = Value::at(&word.message[before.len()..]);
    let is_rejected = ["value ", "value: "].iter().any(|words| before.ends_with(words));
    let leads: &[&str] = match is_rejected {
        true => &[" for flag ", " for field ", " for key ", " for ", ": "],
        false => &[" is not a valid ", " is an invalid "],
    };
    let named = leads.iter().find_map(|lead| after.strip_prefix(lead));
    let name = named.map(|rest| leading(rest.trim_start_matches(QUOTES), is_in_word));
    let is_named = name.and_then(|name| Key::ending("", name)).is_some_and(|it| it != Key::Secret);
    (is_named || before.ends_with("IDENTIFIED BY ")).then_some(text)
}

/// The password in `curl -u app:PW`, `mysql -pPW` and `docker login -p PW`.
pub fn short_flag<'a>(word: &Word<'a>) -> Option<&'a str> {
    let flag = Some(word.text).filter(|text| text.starts_with('-'))?;
    let argument = || flag_argument(word).map(|argument| argument.text);
    let runs = |programs: &[&str]| programs.iter().any(|it| word.shortly_before(120).contains(it));
    match flag {
        "-u" | "--user" | "--proxy-user" => {
            Some(argument()?.split_once(':')?.1).filter(|it| !is_number(it) && runs(&["curl"]))
        }
        "-a" if runs(&["redis-cli"]) => argument(),
        "-p" if runs(&["login", "sshpass", "mongo"]) => argument(),
        _ if flag.starts_with("-p") && runs(&["mysql", "mariadb"]) => {
            Some(Value::at(&word.onward()[2..]).text)
        }
        _ => None,
    }
}

/// Whether it is a switch, a variable or a placeholder.
pub fn says_nothing(text: &str) -> bool {
    let is_variable = ["$(", "${", "{{"].iter().any(|start| text.starts_with(start));
    let word = text.trim_matches(['<', '>', '[', ']', '(']);
    is_variable
        || text.chars().all(|it| matches!(it, '*' | '…'))
        || is_among(word, "true false yes no nil null none redacted hidden omitted")
}

fn is_location(text: &str) -> bool {
    text.contains("://") || (text.starts_with('/') && text[1..].contains('/') && !has_capital(text))
}

fn is_version_or_port(text: &str) -> bool {
    let text = text.split(['/', '@']).next().unwrap_or(text);
    text.trim_start_matches('v').split(['.', ':']).all(|part| is_number(part) && part.len() <= 5)
}
