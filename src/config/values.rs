//! The kinds of value that the config file and the flags share.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{Deserializer, Error};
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

/// Anything shorter would hammer the server.
pub fn wait<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let wait = duration(input)?;
    if wait < Duration::from_secs(1) { Err(Error::custom("must be at least 1s")) } else { Ok(wait) }
}

pub fn positive<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    match usize::deserialize(input)? {
        0 => Err(Error::custom("must be at least 1")),
        number => Ok(number),
    }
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

const SMALLEST_LIMIT: f64 = (1 << 20) as f64;

/// Bytes, or a Kubernetes quantity such as `256Mi`, `1.5G` or `129e6`.
pub fn parse_byte_limit(text: &str) -> Result<u64, &'static str> {
    let bytes = quantity(text).ok_or("expected bytes, or a quantity such as 256Mi or 1G")?;
    if bytes < SMALLEST_LIMIT {
        return Err("the limit must be at least 1Mi");
    }
    Ok(bytes.ceil() as u64)
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected bytes, or a quantity such as 256Mi or 1G")]
#[schemars(inline)]
pub enum Quantity {
    Bytes(u64),
    Text(String),
}

pub fn optional_byte_limit<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    let limit = Option::deserialize(input)?.map(|quantity| match quantity {
        Quantity::Bytes(bytes) => parse_byte_limit(&bytes.to_string()),
        Quantity::Text(text) => parse_byte_limit(&text),
    });
    limit.transpose().map_err(D::Error::custom)
}

fn quantity(text: &str) -> Option<f64> {
    let is_numeric = |it: char| it.is_ascii_digit() || "+-.".contains(it);
    let (number, suffix) = text.split_at(text.find(|it| !is_numeric(it)).unwrap_or(text.len()));
    let power =
        |suffixes: &[&str]| suffixes.iter().zip(0..).find(|it| *it.0 == suffix).map(|it| it.1);
    if let Some(power) = power(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some(number.parse::<f64>().ok()? * 1024f64.powi(power));
    }
    let exponent: i32 = match power(&["m", "", "k", "M", "G", "T", "P", "E"]) {
        Some(power) => 3 * (power - 1),
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    format!("{number}e{exponent}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_as_kubernetes_reads_it() {
        for (text, bytes) in [
            ("268435456", 256 << 20),
            ("256Mi", 256 << 20),
            ("1.5Gi", 3 << 29),
            ("+1024Ki", 1 << 20),
            ("1G", 1_000_000_000),
            ("1.1G", 1_100_000_000),
            ("2000k", 2_000_000),
            ("129e6", 129_000_000),
            ("129E+6", 129_000_000),
            ("1E", 1_000_000_000_000_000_000),
            ("128974848000m", 123 << 20),
        ] {
            assert_eq!(parse_byte_limit(text), Ok(bytes), "{text}");
        }
        for text in ["", "Mi", "256MB", "256mi", "256 Mi", "1.2.3G", "1e", "1e2.5", "inf", "NaN"] {
            assert!(parse_byte_limit(text).unwrap_err().contains("such as 256Mi"), "{text}");
        }
        for text in ["0", "256", "256m", "-1Gi"] {
            assert!(parse_byte_limit(text).unwrap_err().contains("at least 1Mi"), "{text}");
        }
    }
}
