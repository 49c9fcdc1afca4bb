//! Which names of fields, variables, flags and headers stand for a credential.

use super::word::is_among;

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    /// Its value can be any word.
    Password,
    /// Its value is made by a machine.
    Token,
    /// Its value is as often the name of a Secret.
    Secret,
}

const PASSWORDS: [&str; 5] = ["password", "passwords", "passwd", "passphrase", "passcode"];
/// These make a credential of a "key".
const KINDS_OF_KEY: &str = "access account admin api app application auth client consumer deploy \
    encryption hmac licence license master priv private secret session shared signing ssh storage \
    subscription tls unseal";
/// These make a credential of a "secret".
const KINDS_OF_SECRET: &str =
    "api app auth client consumer cookie hmac jwt key oauth session shared signing";
const TOKENS: &str = "authorization bearer cookie dockercfg dockerconfigjson jwt otp psk sas \
    sessionid sig signature";
/// After a credential's name these still mean the credential itself.
const ENCODINGS: &str = "b base data hash hex pem plain raw str string text value";
/// After a credential's name these mean something about it.
const ATTRIBUTES: &str = "age annotation arn audience auth authentication class command count dir \
    duration enabled encryption endpoint env error expiration expires expiry field file format from \
    header id interval issuer key kind label length lifetime limit location manager max method min \
    mode mount name names namespace path period policy prefix provider ref reference refs request \
    required review rotation seconds selector server size source status store template time \
    timeout ttl type uid uri url version volume";

impl Key {
    /// For a name that ends in a credential's, as `DB_PASSWORD` and `apiKey2` do. `qualifier` is
    /// the word before it, as in "client secret".
    pub fn ending(qualifier: &str, name: &str) -> Option<Self> {
        if !may_be_key(name) {
            return None;
        }
        let mut words = words_of(name);
        while words.pop_if(|word| is_among(word, ENCODINGS)).is_some() {}
        if words.ends_with(&["access", "key", "id"].map(str::to_owned)) {
            words.pop();
        }
        let last = words.pop()?;
        Self::of(words.last().map_or(qualifier, String::as_str), &last)
    }

    /// Also for a name that goes on, as `PASSWORD_PROD` does and `passwordFile` does not.
    pub fn within(qualifier: &str, name: &str) -> Option<Self> {
        if !may_be_key(name) {
            return None;
        }
        Self::ending(qualifier, name).or_else(|| {
            let words = words_of(name.rsplit('.').next()?);
            let about = words.iter().rposition(|word| is_among(word, ATTRIBUTES));
            let named = (about.map_or(0, |at| at + 1)..words.len())
                .map(|at| (words[..at].last().map_or("", String::as_str), &words[at]));
            let mut named = named.filter(|(_, word)| !is_among(word, "auth pass authorization"));
            named.find_map(|(before, word)| Self::of(before, word))
        })
    }

    fn of(before: &str, word: &str) -> Option<Self> {
        let is_kind = |noun: &str, kinds: &str| {
            let kind = word.strip_suffix(noun).map(|it| if it.is_empty() { before } else { it });
            kind.is_some_and(|kind| is_among(kind, kinds))
        };
        if PASSWORDS.iter().any(|it| word.ends_with(it)) || is_among(word, "pass pw pwd dbpass") {
            Some(Self::Password)
        } else if word.ends_with("token")
            || is_among(word, TOKENS)
            || is_kind("key", KINDS_OF_KEY)
            || is_kind("secret", KINDS_OF_SECRET)
            || (word == "id" && is_among(before, "secret session"))
        {
            Some(Self::Token)
        } else {
            (word.ends_with("secret") || is_among(word, "auth credential credentials creds"))
                .then_some(Self::Secret)
        }
    }
}

/// Spares nearly every word of a message the work of being taken apart.
fn may_be_key(name: &str) -> bool {
    let mut last = [0; 3];
    name.bytes().any(|byte| {
        last = [last[1], last[2], byte.to_ascii_lowercase()];
        matches!(
            &last,
            b"pas"
                | b"sec"
                | b"tok"
                | b"key"
                | b"aut"
                | b"red"
                | b"sig"
                | b"bea"
                | b"coo"
                | b"ses"
                | b"doc"
                | b"jwt"
                | b"otp"
                | b"psk"
                | b"sas"
                | [_, b'p', b'w']
        )
    })
}

/// `X-APIKey2` becomes `x`, `api` and `key`.
fn words_of(name: &str) -> Vec<String> {
    let (bytes, mut spaced) = (name.as_bytes(), String::new());
    for (at, byte) in bytes.iter().enumerate() {
        let is_small = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
        if byte.is_ascii_uppercase() && (is_small(at.wrapping_sub(1)) || is_small(at + 1)) {
            spaced.push(' ');
        }
        spaced.push(if byte.is_ascii_alphabetic() {
            byte.to_ascii_lowercase().into()
        } else {
            ' '
        });
    }
    // Neither `passWord` nor `PaSsWoRd` is several words.
    let joined = spaced.replace(' ', "");
    match PASSWORDS.iter().find(|known| joined.ends_with(*known)) {
        Some(known) => vec![(*known).to_owned()],
        None => spaced.split_whitespace().map(str::to_owned).collect(),
    }
}
