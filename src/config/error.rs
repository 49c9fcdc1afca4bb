//! One line that says where a config file is wrong, and what was probably meant.

use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq, Eq)]
pub struct ConfigError {
    file: Option<PathBuf>,
    line: Option<usize>,
    message: String,
}

impl ConfigError {
    pub(super) fn new(line: Option<usize>, message: impl Into<String>) -> Self {
        Self { file: None, line, message: message.into() }
    }

    pub(super) fn in_file(self, path: &Path) -> Self {
        Self { file: Some(path.to_owned()), ..self }
    }

    pub(super) fn from_yaml(error: &serde_saphyr::Error, text: &str) -> Self {
        let error = error.without_snippet();
        let place = error.location().map(|at| (at.line() as usize, at.column() as usize));
        let line = place.map(|(line, _)| line);
        // Copied from a web page, it looks like a space and is none to YAML.
        let content = line.and_then(|line| text.lines().nth(line.checked_sub(1)?));
        if content.is_some_and(|content| has_outside_comment(content, '\u{a0}')) {
            return Self::new(line, "has a no-break space; replace it with a plain one");
        }
        if let serde_saphyr::Error::SerdeUnknownField { field, expected, .. } = error {
            return Self::new(line, unknown("key", field, expected));
        }
        let rendered = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let cause = rendered.lines().next().unwrap_or_default();
        let cause = cause.rsplit_once(" at line ").map_or(cause, |(cause, _)| cause);
        match place.and_then(|(line, column)| key_at(text, line, column)) {
            Some(key) => Self::new(line, format!("{key}: {cause}")),
            None => Self::new(line, cause),
        }
    }
}

pub(super) fn has_outside_comment(line: &str, character: char) -> bool {
    line.split('#').next().is_some_and(|it| it.contains(character))
}

/// The key at that place, or else the last one before it on its line.
fn key_at(text: &str, line: usize, column: usize) -> Option<String> {
    let line = text.lines().nth(line.checked_sub(1)?)?;
    let start = line.char_indices().nth(column.saturating_sub(1)).map_or(line.len(), |(at, _)| at);
    let word_end =
        line[start..].find(|it: char| !it.is_alphanumeric()).map_or(line.len(), |at| start + at);
    let end =
        if line[word_end..].starts_with(':') { word_end } else { line[..start].rfind(':')? };
    let key = line[..end].rsplit([' ', '{', ',']).next()?;
    (!key.is_empty()).then(|| key.to_owned())
}

pub fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    let likeness =
        |candidate: &str| strsim::jaro_winkler(&word.to_lowercase(), &candidate.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.7 => {
            format!("unknown {what} {word:?}; did you mean {nearest:?}?")
        }
        _ => format!("unknown {what} {word:?}; expected one of {}", known.join(", ")),
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.as_deref().unwrap_or(Path::new("config")).display())?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for ConfigError {}
