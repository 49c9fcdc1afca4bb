//! An earlier JSON report, whose findings are accepted so that only new ones alert or fail a build.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::error::Category;

use super::error::ConfigError;
use crate::files;
use crate::finding::{Finding, Severity};

/// The `ignoredBecause` of an accepted finding.
pub const IN_BASELINE: &str = "it is in the baseline";
/// For a pipe or a device, which may be endless. It is room for about 30,000 findings.
const MAX_PIPED: u64 = 64 << 20;
const HOW_TO_MAKE_ONE: &str = "make one with plumbline check -o json";

/// The severity at which each finding was accepted, by id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Baseline(HashMap<String, Severity>);

/// Fields that later releases add are passed over.
#[derive(Deserialize)]
struct Report {
    version: u32,
    findings: Vec<Reported>,
    #[serde(default)]
    ignored: Vec<Reported>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reported {
    id: String,
    severity: Severity,
    ignored_because: Option<String>,
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let file = File::open(path)
            .map_err(|error| ConfigError::new(None, format!("cannot be read: {error}")));
        file.and_then(Self::read).map_err(|error| error.in_file(path))
    }

    fn read(file: File) -> Result<Self, ConfigError> {
        let has_an_end = file.metadata().is_ok_and(|metadata| metadata.is_file());
        let file = files::limited(file, if has_an_end { u64::MAX } else { MAX_PIPED });
        // PowerShell's `>` writes UTF-16.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let Report { version, findings, ignored } =
            serde_json::from_reader(BufReader::new(text)).map_err(describe)?;
        if version != 1 {
            let message =
                format!("is a report of version {version}, and this release reads version 1");
            return Err(ConfigError::new(None, message));
        }
        // So that a report made with one baseline can be the next. What a rule ignored is not
        // accepted, or the rule could never expire.
        let accepted_before = ignored
            .into_iter()
            .filter(|finding| finding.ignored_because.as_deref() == Some(IN_BASELINE));
        let accepted = findings.into_iter().chain(accepted_before);
        Ok(Self(accepted.map(|finding| (finding.id, finding.severity)).collect()))
    }

    pub fn accepts(&self, finding: &Finding) -> bool {
        self.0.get(&finding.id).is_some_and(|accepted| finding.severity <= *accepted)
    }
}

/// serde's own message may quote the file, which could be any file.
fn describe(error: serde_json::Error) -> ConfigError {
    let message = match error.classify() {
        Category::Io => return ConfigError::new(None, format!("cannot be read: {error}")),
        Category::Eof => "is empty or cut off, so it is no baseline",
        Category::Syntax => "is not JSON, so it is no baseline",
        Category::Data => {
            "is not a report with a version and findings that each have an id and a severity"
        }
    };
    ConfigError::new(Some(error.line()), format!("{message}; {HOW_TO_MAKE_ONE}"))
}
