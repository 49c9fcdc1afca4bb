//! `plumbline explain`.

use super::{Exit, Failure, Outcome, output};
use crate::checks;
use crate::cli::Explain;
use crate::report::runbooks::{self, Runbook};
use crate::report::terminal::{Ink, Sheet};

pub fn print(flags: &Explain) -> Outcome {
    let mut sheet = Sheet::new(output::layout());
    match &flags.check {
        Some(word) => write_runbook(&mut sheet, find(word)?),
        None => write_list(&mut sheet),
    }
    output::print(sheet.finish().as_bytes())?;
    Ok(Exit::Clean)
}

fn find(word: &str) -> Result<Runbook, Failure> {
    let checks = checks::descriptors();
    let check = checks.iter().find(|check| check.name == word || check.reasons.contains(&word));
    runbooks::of_alert(check.map_or(word, |check| check.alert)).ok_or_else(|| {
        let names: Vec<_> = checks.iter().map(|check| check.name).collect();
        Failure(crate::config::unknown("check", word, &names))
    })
}

fn write_list(sheet: &mut Sheet) {
    for check in checks::descriptors() {
        sheet.heading(Ink::Bold, check.name);
        sheet.hang("  ", Ink::Plain, check.title);
        sheet.hang("  Reasons: ", Ink::Plain, &check.reasons.join(", "));
    }
    sheet.heading(Ink::Faint, "For a check's runbook: plumbline explain CHECK");
}

/// The Markdown as it is, which reads well enough and can be piped to a viewer.
fn write_runbook(sheet: &mut Sheet, runbook: Runbook) {
    let mut in_code = false;
    for line in runbook.markdown.lines() {
        let fence = line.trim_start().starts_with("```");
        in_code ^= fence;
        let ink = match line {
            _ if fence => Ink::Faint,
            _ if in_code => Ink::Cyan,
            _ if line.starts_with('#') => Ink::Bold,
            _ => Ink::Plain,
        };
        sheet.line(&[(ink, line)]);
    }
}
