//! The files and tables that are made from the source. Each test fails if one is stale.
//!
//! `scripts/generate` runs these tests with `PLUMBLINE_GENERATE` set, and they then write the
//! files. Being tests, they can read private items and add nothing to the binary.

mod checks;
mod config;
mod flags;
mod limits;
mod metrics;
mod role;

use std::sync::Mutex;

use super::source::in_repository;

const NOTICE: &str = "Made by scripts/generate. Do not edit.";

/// Two tests may update different tables of one page.
static EDITING: Mutex<()> = Mutex::new(());

fn update(path: &str, edit: impl FnOnce(&str) -> String) {
    let editing = EDITING.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let old = std::fs::read_to_string(in_repository(path)).unwrap_or_default();
    let new = edit(&old);
    if old != new && std::env::var_os("PLUMBLINE_GENERATE").is_some() {
        return std::fs::write(in_repository(path), new).unwrap();
    }
    drop(editing);
    assert!(old == new, "{path} is stale: run scripts/generate");
}

/// A whole file. `comment` starts a comment in its language.
fn file(path: &str, comment: &str, content: &str) {
    update(path, |_| format!("{comment} {NOTICE}\n{content}"));
}

/// The Markdown table between the page's two markers of that name.
fn table<const N: usize>(
    path: &str,
    name: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
    };
    let mut table = line(headings.map(String::from)) + &"|---".repeat(N) + "|\n";
    table.extend(rows.into_iter().map(line));

    let start = format!("<!-- generated: {name} -->\n");
    let end = "<!-- end generated -->";
    update(path, |page| {
        let (before, rest) =
            page.split_once(&start).unwrap_or_else(|| panic!("{path} lacks {start}"));
        let (_, after) = rest.split_once(end).unwrap_or_else(|| panic!("{path} lacks {end}"));
        format!("{before}{start}\n{table}\n{end}{after}")
    });
}
