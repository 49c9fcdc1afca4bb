//! Credentials in URLs and in the connection strings of databases.

use super::value::{Value, unbroken};
use super::word::{Word, has_capital, has_digit, is_among, is_in_word, is_number, leading};

/// How far from its user's name a password may end.
const MAX_USER_INFO: usize = 2048;
/// The same without a scheme, where any word with a colon might be a user's name.
const MAX_PASSWORD: usize = 256;
/// A user's name of this length is a token.
const MIN_TOKEN: usize = 20;

pub fn password<'a>(word: &Word<'a>) -> Option<&'a str> {
    let rest = word.after.strip_prefix(':')?;
    let rest = &rest[..rest.floor_char_boundary(MAX_USER_INFO)];
    match rest.strip_prefix("//").or_else(|| rest.strip_prefix("\\/\\/")) {
        Some(rest) => in_url(word.text, unbroken(rest.split("://").next()?)),
        None => without_scheme(word, unbroken(&rest[..rest.floor_char_boundary(MAX_PASSWORD)])),
    }
}

/// `rest` follows the `://`.
fn in_url<'a>(scheme: &str, rest: &'a str) -> Option<&'a str> {
    let is_image = is_among(scheme, "docker docker-pullable containerd cri-o oci");
    let user = leading(rest, |it| !matches!(it, ':' | '/' | '?' | '['));
    let Some(after_user) = rest[user.len()..].strip_prefix(':') else {
        let token = before_host(user)?;
        return (token.len() >= MIN_TOKEN || (has_digit(token) && scheme.starts_with("http")))
            .then_some(token);
    };
    let port = leading(after_user, |it| it.is_ascii_digit());
    let has_port = (1..=5).contains(&port.len())
        && !after_user[port.len()..].starts_with(|it: char| it.is_alphanumeric() || it == '@');
    let may_be_host = user.contains(['.', '@']) || scheme.starts_with("http") || is_image;
    if has_port && may_be_host && after_user[port.len()..].starts_with(['/', '?']) {
        return before_host(user).filter(|token| token.len() >= MIN_TOKEN);
    }
    match before_host(after_user) {
        Some(password)
            if user.len() >= MIN_TOKEN && !user.contains(['@', '.', '-'])
                || password == "x-oauth-basic"
                || password.is_empty() =>
        {
            Some(&rest[..user.len() + 1 + password.len()])
        }
        Some(password) => Some(password),
        // Someone has cut the URL short, or its password has a space.
        None => Some(Value::at(after_user).text).filter(|text| {
            let is_port_name = is_among(leading(text, is_in_word), "port http https grpc metrics");
            let is_placeholder = text.starts_with(['<', '{', '$', '%', '/']);
            !(has_port || is_image || user.contains(['.', '@']) || is_port_name || is_placeholder)
        }),
    }
}

/// What stands before the last `@` that is not a digest's.
fn before_host(text: &str) -> Option<&str> {
    let is_digest =
        |rest: &str| ["sha1:", "sha256:", "sha512:"].iter().any(|it| rest.starts_with(it));
    let (at, _) = text.rmatch_indices('@').find(|(at, _)| !is_digest(&text[at + 1..]))?;
    Some(&text[..at])
}

/// As in `app:PW@tcp(db:3306)/shop`. An account such as `oidc:ann@example.com` is none.
fn without_scheme<'a>(user: &Word<'a>, rest: &'a str) -> Option<&'a str> {
    let password = before_host(rest)?;
    let server = &rest[password.len() + 1..];
    let host = leading(server, is_in_word).trim_end_matches('.');
    let mut after_host = server[host.len()..].chars();
    let has_address = match after_host.next() {
        Some('(') => true,
        Some('/') => host.is_empty() || !host.contains('.') || !password.contains('/'),
        Some(':') => is_number(leading(after_host.as_str(), |it| it.is_ascii_alphanumeric())),
        _ => false,
    };
    // The URL or the longer name in it is judged when its turn comes.
    let is_other = password.contains("://")
        || user.text == "arn"
        || user.before.ends_with('/')
        || (user.before.ends_with(':') && !has_address)
        || password.starts_with(['"', '\\', '[', '{']);
    let is_account = host.ends_with("gserviceaccount.com")
        || (host.contains('.')
            && password.chars().all(|it| is_in_word(it) || it == ':')
            && !has_digit(password));
    let is_password = has_address
        || !(host.is_empty() || is_account || password.contains('/') && !has_capital(password));
    (is_password && !is_other).then_some(password)
}

/// As in Oracle's `app/PW@db:1521/shop`. A path or an image has no port behind an `@`.
pub fn after_slash<'a>(user: &Word<'a>) -> Option<&'a str> {
    let rest = user.after.strip_prefix('/').filter(|_| !user.before.ends_with(['/', ':']))?;
    let rest = unbroken(&rest[..rest.floor_char_boundary(MAX_PASSWORD)]);
    let password = before_host(rest)?;
    let server = rest[password.len() + 1..].trim_start_matches('/');
    let port = server.trim_start_matches(is_in_word).strip_prefix(':')?;
    is_number(leading(port, |it| it.is_ascii_alphanumeric())).then_some(password)
}

/// The path of a chat service's webhook, which is all that it takes to post there.
pub fn secret_path<'a>(word: &Word<'a>) -> Option<&'a str> {
    let start = match word.text {
        "hooks.slack.com" => "/services/",
        "discord.com" | "discordapp.com" => "/api/webhooks/",
        "api.telegram.org" => "/bot",
        host if host.ends_with(".webhook.office.com") => "/webhookb2/",
        // Go's URL parser repeats the start of a password that has a `/` in it.
        "port" if word.previous == "invalid" && word.before.contains('@') => {
            return Value::at(word.after.strip_prefix(' ')?).text.strip_prefix(':');
        }
        _ => return None,
    };
    Some(Value::at(word.after.strip_prefix(start)?).text)
}
