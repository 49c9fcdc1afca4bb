//! Reads a config file, and refuses one that is wrong with the line at fault.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::error::{ConfigError, has_outside_comment, unknown};
use super::ignore::IgnoreRule;
use super::keys::{Config, Growth, MAX_CHANGES};
use super::values::{Glob, or_default};
use crate::files;
use crate::finding::descriptor::Descriptor;

/// Far above any real config, and small enough to refuse a wrong file at once.
const MAX_FILE: u64 = 1 << 20;

impl Config {
    pub fn load(path: &Path, checks: &[&Descriptor]) -> Result<Self, ConfigError> {
        let parsed = read(path).and_then(|text| Self::parse(&text, checks));
        parsed.map_err(|error| error.in_file(path))
    }

    pub fn parse(text: &str, checks: &[&Descriptor]) -> Result<Self, ConfigError> {
        let parsed = serde_saphyr::from_str::<Option<Self>>(text);
        let config =
            parsed.map_err(|error| ConfigError::from_yaml(&error, text))?.unwrap_or_default();
        validate(&config, text, checks)?;
        Ok(config)
    }
}

fn read(path: &Path) -> Result<String, ConfigError> {
    let text = files::read_text(path, MAX_FILE).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => {
            ConfigError::new(None, "is larger than 1 MiB, so it is no config file")
        }
        _ => ConfigError::new(None, format!("cannot be read: {error}")),
    })?;
    match text.lines().position(|line| has_outside_comment(line, char::REPLACEMENT_CHARACTER)) {
        Some(index) => Err(ConfigError::new(Some(index + 1), "is not UTF-8 or UTF-16")),
        None => Ok(text),
    }
}

/// The labels that Plumbline's own series and alerts already have.
pub const TAKEN_LABELS: &str = "alert_id full_name id check reason severity namespace kind name cause \
    alertname cluster job instance pod container node service endpoint";

/// The highest threshold for a hot loop or for pod churn.
pub const MAX_WRITES: u32 = 1000;

type Place = Spanned<IgnoredAny>;
type Section = HashMap<String, Place>;

/// The same file read a second time, for its line numbers alone.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Places {
    version: Option<Place>,
    #[serde(deserialize_with = "or_default")]
    checks: Section,
    #[serde(deserialize_with = "or_default")]
    team_labels: Section,
    #[serde(deserialize_with = "or_default")]
    thresholds: Section,
    #[serde(deserialize_with = "or_default")]
    ignore: Vec<Spanned<Section>>,
}

fn wrong<T>(place: Option<&Spanned<T>>, message: String) -> Result<(), ConfigError> {
    Err(ConfigError::new(place.map(|place| place.referenced.line() as usize), message))
}

/// What the types alone cannot rule out.
fn validate(config: &Config, text: &str, checks: &[&Descriptor]) -> Result<(), ConfigError> {
    let places: Places = serde_saphyr::from_str(text).unwrap_or_default();
    let names: Vec<&str> = checks.iter().map(|check| check.name).collect();
    if config.version != 1 {
        let message = format!("version: this release reads version 1, not {}", config.version);
        return wrong(places.version.as_ref(), message);
    }
    if let Some(name) = config.checks.keys().find(|name| !names.contains(&name.as_str())) {
        return wrong(
            places.checks.get(name),
            format!("checks: {}", unknown("check", name, &names)),
        );
    }
    for name in config.team_labels.keys() {
        if let Some(problem) = label_problem(name) {
            return wrong(places.team_labels.get(name), format!("teamLabels: {name:?} {problem}"));
        }
    }
    if config.thresholds.rollout_storm.iter().any(|rate| !(2..=MAX_CHANGES).contains(&rate.changes))
    {
        let message = format!("rolloutStorm: changes must be from 2 to {MAX_CHANGES}");
        return wrong(places.thresholds.get("rolloutStorm"), message);
    }
    let thresholds = &config.thresholds;
    let loops = [
        ("writeLoop", thresholds.write_loop.clone(), MAX_WRITES),
        ("requestStorm", thresholds.request_storm.clone(), 100_000),
        ("fight", vec![thresholds.fight], MAX_CHANGES),
        ("recreateLoop", vec![thresholds.recreate_loop], MAX_CHANGES),
        ("podChurn", vec![thresholds.pod_churn], MAX_WRITES),
    ];
    for (key, rates, most) in loops {
        if rates.iter().any(|rate| !(3..=most).contains(&rate.changes)) {
            return wrong(
                places.thresholds.get(key),
                format!("{key}: changes must be from 3 to {most}"),
            );
        }
    }
    if let Some(problem) = growth_problem(&thresholds.growth) {
        return wrong(places.thresholds.get("growth"), problem);
    }
    for (index, rule) in config.ignore.iter().enumerate() {
        let place = places.ignore.get(index);
        if let Some((key, problem)) = rule_problem(rule, checks) {
            let message = format!("ignore: {problem}");
            return match place.and_then(|rule| rule.value.get(key)) {
                Some(place) => wrong(Some(place), message),
                None => wrong(place, message),
            };
        }
    }
    Ok(())
}

fn label_problem(name: &str) -> Option<&'static str> {
    let well_formed = name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if !well_formed {
        return Some("is not a Prometheus label name: use letters, digits and _");
    }
    TAKEN_LABELS
        .split(' ')
        .any(|taken| taken == name)
        .then_some("is a label that Plumbline or Prometheus already uses")
}

/// The key at fault, and what is wrong with it.
fn rule_problem(rule: &IgnoreRule, checks: &[&Descriptor]) -> Option<(&'static str, String)> {
    let is_id =
        |id: &str| id.len() == 16 && id.chars().all(|digit| matches!(digit, '0'..='9' | 'a'..='f'));
    if let Some(id) = rule.id.as_deref().filter(|id| !is_id(id)) {
        return Some((
            "id",
            format!("{id:?} is not a finding's id, which is 16 lower-case hex digits"),
        ));
    }
    if !rule.names_objects()
        && rule.id.is_none()
        && rule.check.is_none()
        && rule.reason.is_none()
        && rule.actor.is_none()
    {
        return Some(("", "this rule names nothing, so it would hide every finding".to_owned()));
    }
    let misses = |key: &'static str, glob: &Option<Glob>, known: Vec<&str>| {
        let glob = glob.as_ref().filter(|glob| !known.iter().any(|name| glob.matches(name)))?;
        Some((key, unknown(key, &glob.to_string(), &known)))
    };
    let chosen =
        checks.iter().filter(|it| rule.check.as_ref().is_none_or(|glob| glob.matches(it.name)));
    misses("check", &rule.check, checks.iter().map(|it| it.name).collect()).or_else(|| {
        misses("reason", &rule.reason, chosen.flat_map(|it| it.reasons).copied().collect())
    })
}

fn growth_problem(growth: &Growth) -> Option<String> {
    let counts = [
        ("objects", growth.objects),
        ("replicaSets", growth.replica_sets),
        ("failedPods", growth.failed_pods),
        ("leakedObjects", growth.leaked_objects),
    ];
    if let Some((key, _)) = counts.iter().find(|(_, count)| *count < 2) {
        return Some(format!("growth: {key} must be at least 2"));
    }
    let windows = [("within", growth.within), ("replicaSetsWithin", growth.replica_sets_within)];
    let (key, _) = windows.iter().find(|(_, window)| window.is_zero())?;
    Some(format!("growth: {key} must be longer than 0s"))
}
