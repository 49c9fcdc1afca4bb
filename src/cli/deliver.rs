//! What `check` and `run` end with: the report where the flags say, and the exit code.

use std::fs::File;
use std::path::Path;

use super::{Exit, Failure, Outcome, output};
use crate::cli::flags::{Format, ReportFlags};
use crate::finding::Severity;
use crate::finding::snapshot::Snapshot;
use crate::model::coverage::Gap;
use crate::outputs::terminal::Layout;
use crate::outputs::text::{self, RunSummary};
use crate::outputs::{json, junit, markdown, sarif};

fn file(flags: &ReportFlags) -> Option<&Path> {
    flags.report.as_deref().filter(|path| *path != "-")
}

fn unwritable(path: &Path, why: impl std::fmt::Display) -> Failure {
    Failure(format!("cannot write the report to {}: {why}", path.display()))
}

/// Finds out now, not after an hour of tests, that the report has nowhere to go.
pub fn prepare<'a>(
    flags: &ReportFlags,
    mut inputs: impl Iterator<Item = &'a Path>,
) -> Result<(), Failure> {
    let Some(path) = file(flags) else { return Ok(()) };
    let probe = match path.canonicalize() {
        Ok(real) if inputs.any(|input| input.canonicalize().is_ok_and(|it| it == real)) => {
            return Err(unwritable(path, "it is an input"));
        }
        Ok(real) if real.is_file() || real.is_dir() => {
            File::options().append(true).open(path).map(drop)
        }
        // Opening a pipe would wait for its reader, and closing it would end the reading.
        _ if path.symlink_metadata().is_ok() => Ok(()),
        _ => File::create_new(path).and_then(|_| std::fs::remove_file(path)),
    };
    probe.map_err(|error| unwritable(path, error))
}

pub fn report(snapshot: &Snapshot, run: &RunSummary, flags: &ReportFlags) -> Outcome {
    let threshold = flags.fail_on.threshold();
    let layout = if file(flags).is_some() { Layout::PLAIN } else { output::layout() };
    // What fails the build is not folded away.
    let layout = Layout { verbose: flags.verbose || threshold == Some(Severity::Info), ..layout };
    let is_excused = |gap: &Gap| {
        flags.ignore_forbidden && gap.is_missing_permission() && !snapshot.has_read_nothing()
    };
    let bytes = match flags.output {
        Format::Text => text::render(snapshot, run, layout).into_bytes(),
        Format::Json => json::render(snapshot),
        // With `never`, it is the reader of the report that is meant to fail the build.
        Format::Junit => {
            junit::render(snapshot, threshold.unwrap_or(Severity::Warning), &is_excused)?
        }
        Format::Sarif => sarif::render(snapshot),
        Format::Markdown => markdown::render(snapshot, run).into_bytes(),
    };
    match file(flags) {
        Some(path) => {
            std::fs::write(path, bytes).map_err(|error| unwritable(path, error))?;
            output::note(&format!(
                "{} The report is in {}",
                text::verdict(snapshot, run),
                path.display()
            ));
        }
        None => output::print(&bytes)?,
    }
    let fails = |severity| threshold.is_some_and(|threshold| severity >= threshold);
    if snapshot.tally.keys().any(|key| fails(key.severity)) {
        return Ok(Exit::Findings);
    }
    if flags.ignore_forbidden && snapshot.has_read_nothing() {
        output::note("--ignore-forbidden does not apply, since nothing at all could be read");
    }
    let mut blind = snapshot.coverage.gaps.iter().filter(|gap| gap.reason.is_blindness());
    let passes = snapshot.coverage.complete || (flags.ignore_forbidden && blind.all(is_excused));
    Ok(if passes { Exit::Clean } else { Exit::Blind })
}
