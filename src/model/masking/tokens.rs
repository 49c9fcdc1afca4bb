//! Credentials that show what they are, with no key before them.

use super::word::{Word, has_capital, has_digit, is_in_word, leading};

/// How the tokens of each issuer begin.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    // A JWT or other JSON, and a PEM block, in base64.
    "eyJ", "LS0tLS1CRUdJT",
    // GitHub and GitLab.
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",
    "glpat-", "gldt-", "glrt-", "glptt-", "glcbt-", "glagent-", "gloas-",
    // Slack, Vault and Google.
    "xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-",
    "hvs.", "hvb.", "hvr.",
    "AIza", "ya29.", "GOCSPX-",
    // Stripe and OpenShift.
    "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_",
    "sha256~",
    // Docker Hub, npm, PyPI, Hugging Face, DigitalOcean, Grafana, SendGrid, Tailscale and age.
    "dckr_pat_", "npm_", "pypi-AgE", "hf_", "dop_v1_", "glsa_", "glc_", "SG.", "tskey-", "AGE-SECRET-KEY-",
];
/// After its prefix.
const MIN_LENGTH: usize = 12;

pub fn well_known<'a>(word: &Word<'a>) -> Option<&'a str> {
    if word.text.len() < 16 && word.text != "sha256" && !word.text.starts_with("eyJ") {
        return None;
    }
    let text = word.onward();
    let Some(prefix) = PREFIXES.iter().find(|prefix| text.starts_with(*prefix)) else {
        return has_fixed_form(word.text).then_some(word.text);
    };
    let is_base64 = matches!(*prefix, "eyJ" | "LS0tLS1CRUdJT");
    let is_in_token = |it: char| is_in_word(it) || (is_base64 && matches!(it, '+' | '/' | '='));
    let rest = leading(&text[prefix.len()..], is_in_token).trim_end_matches('.');
    // `npm_config_registry` is a variable.
    let is_random = has_digit(rest) || has_capital(rest) || !rest.contains(['_', '-', '.']);
    (rest.len() >= MIN_LENGTH && is_random).then(|| &text[..prefix.len() + rest.len()])
}

fn has_fixed_form(word: &str) -> bool {
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match word.split_once('.') {
        // An older Vault's token.
        Some(("s" | "b", rest)) => rest.len() >= 24 && is_plain(rest) && has_digit(rest),
        // A bootstrap token. An Event's name ends in as many digits of the time, in hex.
        Some((id, secret)) if (id.len(), secret.len()) == (6, 16) => {
            let is_time = secret.starts_with('1') && u64::from_str_radix(secret, 16).is_ok();
            is_plain(id) && is_plain(secret) && has_digit(word) && !has_capital(word) && !is_time
        }
        _ if word.starts_with("sk-") => word.len() >= 24 && has_capital(word) && has_digit(word),
        // An access key of AWS.
        _ => {
            ["AKIA", "ASIA", "ABIA", "ACCA"].iter().any(|prefix| word.starts_with(prefix))
                && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
        }
    }
}

/// What stands between `-----BEGIN …-----` and its end, or the end of the message.
pub fn pem_body<'a>(word: &Word<'a>) -> Option<&'a str> {
    let header = Some(word.after).filter(|_| word.text.ends_with("---BEGIN"))?;
    let label = leading(header, |it| it.is_ascii_alphanumeric() || it == ' ');
    let rest = header[label.len()..].strip_prefix("---")?.trim_start_matches('-');
    if let Some((body, _)) = rest.split_once("-----END") {
        return Some(body).filter(|body| body.len() > " and ".len());
    }
    // A message may speak of the header alone.
    let first = Word::next(rest, 0, "")?;
    (has_capital(first.text) || has_digit(first.text) || rest.starts_with(['\n', '\\']))
        .then_some(rest)
}
