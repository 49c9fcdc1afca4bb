//! Extreme input, which needs no control plane. `scripts/benchmark-limits` measures it.

use crate::Options;
use crate::table::Table;
use std::process::{Command, Stdio};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/benchmark-limits");

pub fn run(options: &Options, table: &mut Table) {
    eprintln!("Trying extreme input");
    let mut script = Command::new(SCRIPT);
    script.arg("--plumbline").arg(&options.plumbline).stderr(Stdio::inherit());
    let output = script.output().expect("cannot run scripts/benchmark-limits");
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(!text.is_empty(), "scripts/benchmark-limits failed");
    for row in text.lines().skip(2) {
        let cells: Vec<&str> = row.trim_matches('|').split('|').map(str::trim).collect();
        let [measure, measured, target, holds] = cells[..] else { panic!("not a row: {row}") };
        table.target(measure, measured.to_owned(), target, Some(holds == "yes"));
    }
}
