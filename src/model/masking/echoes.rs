//! An object or a patch that a message repeats: as JSON, as YAML, or as Go prints it.

use super::keys::Key;
use super::pairs::{Link, link, says_nothing};
use super::value::{QUOTES, Value, after_quote, bracketed};
use super::word::{Word, has_capital, is_among, is_in_word, leading};

const FIELDS: &str = "key name path value";
const MAX_FIRST_FIELD: usize = 200;

/// All that a Secret's or a ConfigMap's `data` holds, whatever its keys are called.
pub fn data<'a>(word: &Word<'a>) -> Option<&'a str> {
    if !word.text.contains("ata") {
        return None;
    }
    let mut path = word.text.rsplit('.');
    let (last, parent) = (path.next()?, path.next().unwrap_or_default());
    let is_data = |name: &str| is_among(name, "data stringData binaryData");
    if !is_data(last) && !is_data(parent) {
        return None;
    }
    // One entry, as in `data.url=…` and `data[url]=…`.
    let entry = word.after.strip_prefix('[').and_then(|rest| Some(&rest[rest.find(']')?..]));
    let (link, rest) = link(entry.unwrap_or(word.after))?;
    if entry.is_some() || !is_data(last) {
        return (link == Link::Assignment).then(|| Value::at(rest).text);
    }
    let string =
        Some(Value::at(rest)).filter(|it| it.is_quoted && word.after.starts_with(['"', '\\']));
    let is_linked = link != Link::Space || last != "data";
    let inner = bracketed(rest).filter(|_| is_linked).or(string.map(|value| value.text));
    inner.or_else(|| indented(word))
}

/// The lines of YAML below a key. Their line breaks may be escaped.
fn indented<'a>(key: &Word<'a>) -> Option<&'a str> {
    let below = key.after.strip_prefix(':')?;
    let line_break = ["\n", "\r\n", "\\n"].into_iter().find(|it| below.starts_with(it))?;
    let depth = |line: &str| leading(line, |it| it == ' ').len();
    let own_depth = key.before.len() - key.before.trim_end_matches(' ').len();
    let own_depth = if key.previous.is_empty() { own_depth } else { 0 };
    let lines = below.split(line_break).skip(1).take_while(|line| depth(line) > own_depth);
    let length: usize = lines.map(|line| line_break.len() + line.len()).sum();
    Some(below[..length].strip_prefix(line_break)?.trim_start_matches(' '))
}

/// The `value` beside a variable's `name` or a JSON patch's `path`, in either order.
pub fn env_value<'a>(word: &Word<'a>) -> Option<&'a str> {
    if word.before.ends_with('{') && is_variable(word.text) {
        // Go's `%v` prints a variable as `{NAME value nil}`.
        let fields = word.after.strip_prefix(' ')?;
        let fields = fields.split_once("nil}").or_else(|| fields.split_once("nil>}"))?.0;
        return fields.trim_end_matches('<').strip_suffix(' ').filter(|it| !it.contains("} {"));
    }
    if !is_among(word.text, FIELDS) {
        return None;
    }
    // Only a quoted value can be long and still come first.
    let is_quoted = link(word.after).is_some_and(|(_, rest)| after_quote(rest).is_some());
    let near = &word.after[..word.after.floor_char_boundary(MAX_FIRST_FIELD)];
    let searched = if is_quoted { word.after } else { near };
    let first = field_value(searched)?;
    let next = word.after[searched.len() - first.after.len()..]
        .trim_start_matches(|it: char| it.is_whitespace() || it == ',');
    let next = next.strip_prefix("\\n").unwrap_or(next).trim_start();
    let next = after_quote(next).unwrap_or(next);
    let second_key = leading(next, is_in_word);
    let second = is_among(second_key, FIELDS).then(|| field_value(&next[second_key.len()..]))??;
    let (name, value) = match [word.text, second_key].map(|key| is_among(key, "value")) {
        [false, true] => (first.text, second.text),
        [true, false] => (second.text, first.text),
        _ => return None,
    };
    let is_in_env =
        ["env\"", "env\\", "env:", "Env:", "EnvVar"].iter().any(|it| word.before.contains(it));
    let is_guarded =
        |step: &str| is_among(step, "data stringData env") || Key::within("", step).is_some();
    let is_json_pair = first.is_quoted
        && word.after.starts_with(['"', '\\'])
        && [word.text, second_key].contains(&"name");
    let is_credential =
        is_in_env || is_json_pair || is_variable(name) || name.split('/').any(is_guarded);
    (is_credential && !says_nothing(value)).then_some(value)
}

fn field_value(after_key: &str) -> Option<Value<'_>> {
    let (_, rest) = link(after_key).filter(|(link, _)| *link != Link::Space)?;
    if let Some(inner) = bracketed(rest) {
        let end = inner.as_ptr().addr() - rest.as_ptr().addr() + inner.len();
        return Some(Value {
            text: inner,
            is_quoted: false,
            after: rest.get(end + 1..).unwrap_or_default(),
        });
    }
    // Go prints a value without quotes, whatever it holds.
    let printed = rest.split_once("ValueFrom:").map(|(text, _)| text.trim_end_matches([',', ' ']));
    let is_own = |text: &&str| {
        !text.contains("Value:") && !text.starts_with(QUOTES) && !text.starts_with('\\')
    };
    Some(match printed.filter(is_own) {
        Some(text) => Value { text, is_quoted: false, after: &rest[text.len()..] },
        None => Value::at(rest),
    })
}

fn is_variable(name: &str) -> bool {
    has_capital(name) && name.chars().all(|it| matches!(it, 'A'..='Z' | '0'..='9' | '_'))
}
