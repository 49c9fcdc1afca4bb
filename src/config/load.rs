//! Reads and parses a config file.

use std::io::ErrorKind;
use std::path::Path;

use super::error::{ConfigError, has_outside_comment};
use super::keys::Config;
use super::validate;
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
        validate::validate(&config, text, checks)?;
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
