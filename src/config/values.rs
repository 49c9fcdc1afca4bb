//! The kinds of value that the config file and the flags share.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::{Deserialize, Deserializer, Error};
use wildmatch::WildMatch;

use crate::k8s::release::Release;

/// A pattern in which `*` stands for any run of characters and `?` for one.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
pub struct Glob(#[schemars(with = "String")] WildMatch);

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }
}

impl std::fmt::Display for Glob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(WildMatch::new(&String::deserialize(input)?)))
    }
}

pub const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // Keeps all arithmetic on times far from overflow.
    const MAX_DURATION: Duration = Duration::from_secs(10 * 366 * 24 * 3600);
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err(format!("{text:?} is longer than ten years")),
        Err(_) => Err(format!("{text:?} is not a duration such as 30s, 5m or 1h30m")),
    }
}

pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(input)?).map_err(D::Error::custom)
}

pub fn optional_duration<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Duration>, D::Error> {
    let text = Option::<String>::deserialize(input)?;
    text.map(|text| parse_duration(&text).map_err(D::Error::custom)).transpose()
}

pub fn release<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Release>, D::Error> {
    let text = Option::<String>::deserialize(input)?;
    text.map(|text| text.parse().map_err(D::Error::custom)).transpose()
}

pub fn date<'de, D: Deserializer<'de>>(input: D) -> Result<Option<chrono::NaiveDate>, D::Error> {
    let wrong = |text| D::Error::custom(format!("{text:?} is not a date such as 2027-01-31"));
    let text = Option::<String>::deserialize(input)?;
    text.map(|text| text.parse().map_err(|_| wrong(text))).transpose()
}

/// A section whose entries are all commented out is null.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
