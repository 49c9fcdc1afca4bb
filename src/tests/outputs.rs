//! Snapshot tests of whole outputs, so that every change of wording or format gets read.
//!
//! The files lie in `snapshots/` beside the calling test. `INSTA_UPDATE=always` rewrites them.

use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

use prometheus::{Registry, TextEncoder};
use serde_json::Value;

use super::world::World;
use crate::finding::Severity;
use crate::finding::snapshot::Snapshot;
use crate::outputs::metrics::SnapshotCollector;
use crate::outputs::terminal::Layout;
use crate::outputs::text::{self, Occasion};
use crate::outputs::{json, junit, markdown, sarif};

const VARYING: [&str; 2] = ["_start_timestamp_seconds", "plumbline_sweeps_total"];
const NOT_PINNED: [&str; 3] =
    ["plumbline_writes_total", "plumbline_coverage_sufficient", "plumbline_outage"];

impl World {
    /// Compares the text report with the stored snapshot of that name.
    #[track_caller]
    pub fn pin_text(&self, name: &str) {
        pin(&format!("{name}.txt"), &text::render(&self.snapshot(), &occasion(), Layout::PLAIN));
    }

    /// The same for text, Markdown, JSON, JUnit, SARIF and metrics. Checks that found nothing are left
    /// out, so that a new check changes no other check's snapshots.
    #[track_caller]
    pub fn pin_every_format(&self, name: &str) {
        self.pin_text(name);
        let mut snapshot = self.snapshot();
        pin(&format!("{name}.md"), &markdown::render(&snapshot, &occasion()));
        let findings = snapshot.findings.clone();
        snapshot.checks.retain(|check| findings.iter().any(|finding| finding.check == *check));
        snapshot.scope = None;
        let utf8 = |bytes| String::from_utf8(bytes).unwrap();
        pin(&format!("{name}.json"), &utf8(json::render(&snapshot)));
        let xml = junit::render(&snapshot, Severity::Warning, &|_| false).unwrap();
        pin(&format!("{name}.xml"), &utf8(xml));
        pin(&format!("{name}.sarif"), &sarif_of(&snapshot));
        pin(&format!("{name}.prom"), &metrics_of(snapshot));
    }
}

fn occasion() -> Occasion {
    Occasion { subject: "A made-up cluster.".to_owned(), one_look: false }
}

#[track_caller]
fn pin(name: &str, output: &str) {
    let test_file = Path::new(env!("CARGO_MANIFEST_DIR")).join(Location::caller().file());
    insta::with_settings!({
        snapshot_path => test_file.with_file_name("snapshots"),
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, { insta::assert_snapshot!(name, output) });
}

/// Without the rules of other checks, and without the runbook, which is a file of its own.
fn sarif_of(snapshot: &Snapshot) -> String {
    let mut log: Value = serde_json::from_slice(&sarif::render(snapshot)).unwrap();
    let run = &mut log["runs"][0];
    let mut rules = run["tool"]["driver"]["rules"].take().as_array().unwrap().clone();
    for result in run["results"].as_array_mut().unwrap() {
        let index = result.as_object_mut().unwrap().remove("ruleIndex").unwrap();
        assert_eq!(rules[index.as_u64().unwrap() as usize]["id"], result["ruleId"]);
    }
    rules.retain(|rule| snapshot.checks.contains(&rule["id"].as_str().unwrap()));
    for rule in &mut rules {
        assert!(rule["help"].take().to_string().contains("## Mitigation"));
    }
    run["tool"]["driver"]["rules"] = rules.into();
    serde_json::to_string_pretty(&log).unwrap()
}

/// Without the values that depend on the clock, or the series of each type and writer.
fn metrics_of(snapshot: Snapshot) -> String {
    let snapshot = Arc::new(snapshot);
    let registry = Registry::new();
    registry.register(Box::new(SnapshotCollector::new(move || snapshot.clone()))).unwrap();
    let scrape = TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
    let of_other_type = |line: &str| line.contains("{resource=") && !line.contains(r#""pods""#);
    let steady = |line: &str| match line.rsplit_once(' ') {
        Some((series, _))
            if !line.starts_with('#') && VARYING.iter().any(|name| series.contains(name)) =>
        {
            format!("{series} …\n")
        }
        _ => format!("{line}\n"),
    };
    let is_shown =
        |line: &&str| !of_other_type(line) && !NOT_PINNED.iter().any(|name| line.contains(name));
    scrape.lines().filter(is_shown).map(steady).collect()
}
