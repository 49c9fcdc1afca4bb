//! The server's reason for refusing a request.

use serde::{Deserialize, Deserializer};

/// A `Status`, without its message: that can quote the object that could not be stored or read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub code: u16,
    pub retry_after_seconds: Option<u64>,
    /// What the message came down to, in our own words.
    pub cause: Option<&'static str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawStatus {
    code: u16,
    message: String,
    details: Option<Details>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    retry_after_seconds: Option<u64>,
}

const CAUSES: [(&str, &str); 5] = [
    ("conversion webhook", "its conversion webhook fails"),
    ("(re)initializing", "its storage is starting, or cannot read or convert an object"),
    ("etcdserver", "etcd fails"),
    ("unable to transform", "a stored object cannot be decrypted"),
    ("corrupt", "a stored object is corrupt"),
];

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let raw = RawStatus::deserialize(input)?;
        Ok(Self {
            code: raw.code,
            retry_after_seconds: raw.details.and_then(|it| it.retry_after_seconds),
            cause: CAUSES.iter().find(|(sign, _)| raw.message.contains(sign)).map(|it| it.1),
        })
    }
}
