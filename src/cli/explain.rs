//! `plumbline explain`.

use super::{Exit, Failure, Outcome, output};
use crate::checks;
use crate::cli::flags::Explain;
use crate::outputs::runbooks::{self, Runbook};
use crate::outputs::terminal::{Style, TextWriter};

pub fn print(flags: &Explain) -> Outcome {
    let mut writer = TextWriter::new(output::layout());
    match &flags.check {
        Some(word) => write_runbook(&mut writer, find(word)?),
        None => write_list(&mut writer),
    }
    output::print(writer.finish().as_bytes())?;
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

fn write_list(writer: &mut TextWriter) {
    for check in checks::descriptors() {
        writer.heading(Style::Bold, check.name);
        writer.hang("  ", Style::Plain, check.title);
        writer.hang("  Reasons: ", Style::Plain, &check.reasons.join(", "));
    }
    writer.heading(Style::Faint, "For a check's runbook: plumbline explain CHECK");
}

/// The Markdown as it is, which reads well enough and can be piped to a viewer.
fn write_runbook(writer: &mut TextWriter, runbook: Runbook) {
    let mut in_code = false;
    for line in runbook.markdown.lines() {
        let fence = line.trim_start().starts_with("```");
        in_code ^= fence;
        let style = match line {
            _ if fence => Style::Faint,
            _ if in_code => Style::Cyan,
            _ if line.starts_with('#') => Style::Bold,
            _ => Style::Plain,
        };
        writer.line(&[(style, line)]);
    }
}
