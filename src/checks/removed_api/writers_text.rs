//! What a finding says about the records of writes through an old API version.

use super::diagnosis::Removal;
use super::fate::Replacement;
use super::text::{api_and_fate, requests, short_fate};
use super::usage::Use;
use super::writers::Writes;
use crate::checks::advice::{fix, kubectl_on};
use crate::evidence::Investigation;
use crate::finding::{Actor, Confidence, EvidenceSource, Finding, ObjectRef, Severity};
use crate::format::{agree, and_others, quote, time};
use crate::model::table::Entry;

const MAX_CITED: usize = 3;
pub const FIELDS_DIFFER: &str = "Fields and defaults can differ between versions.";

/// `unnamed` are calls to the same API whose client is not known.
pub fn describe(
    finding: &mut Finding,
    writes: &Writes,
    first: Entry,
    removal: Removal,
    unnamed: Option<&Use>,
) {
    let Writes { api, fate, manager, .. } = writes;
    let objects = and_others(&ObjectRef::from(first), finding.count, "object");
    let through = api_and_fate(api, fate.removed_in, removal);
    finding.severity = if writes.is_leftover { Severity::Info } else { removal.severity() };
    finding.confidence = Confidence::Inferred;
    finding.summary = match manager {
        Some(manager) => format!("{manager} wrote {objects} through {through}."),
        None => {
            format!("{objects} {} last applied as {through}.", agree(finding.count, "was", "were"))
        }
    };
    finding.short_cause = match manager {
        Some(manager) => format!("{}, written by {manager}", short_fate(fate.removed_in)),
        None => format!("{}, in last-applied", short_fate(fate.removed_in)),
    };
    finding.cause = format!("{} {}", record(writes), outlook(writes, removal));
    if let Some(used) = unnamed {
        finding.cause += &format!(
            " The API server also counts {} to this API and names no caller; they may include other clients'.",
            requests(used)
        );
    }
    finding.actors.extend(manager.map(|manager| Actor::manager(manager)));
    finding.fix =
        fix(advice(writes), kubectl_on("get", first, &["-o", "yaml", "--show-managed-fields"]));
}

fn record(writes: &Writes) -> String {
    let version = writes.api.api_version();
    let Some(manager) = writes.manager else {
        return format!(
            "The last-applied annotation has apiVersion {version}, with no time or writer."
        );
    };
    let when = writes.times().max().map(|at| format!(", at {}", time(at))).unwrap_or_default();
    format!("managedFields show that the latest write of {manager} went through {version}{when}.")
}

fn outlook(writes: &Writes, removal: Removal) -> &'static str {
    if writes.is_leftover {
        return "The server no longer has this API, so the record is old and blocks no upgrade. A manifest that still has this version will fail when it is next applied.";
    }
    match removal {
        Removal::Undated => {
            "Such a record may be old: the writer may have moved on since. No removal is announced, so such writes still work."
        }
        _ => {
            "Such a record may be old: the writer may have moved on since. If it has not, its writes get 404 after the upgrade."
        }
    }
}

fn advice(writes: &Writes) -> String {
    let what = match writes.manager {
        Some(manager) => format!("the manifest, chart or code behind {manager}"),
        None => "the manifest that was applied".to_owned(),
    };
    let change = format!("Change {what} {}.", writes.fate.change());
    if !matches!(writes.fate.replacement, Replacement::Version(_)) {
        return change;
    }
    let leftover = match writes.manager {
        Some(manager) => format!(
            "any change under that manager's name through the new version clears it, such as kubectl annotate with {}",
            quote(&format!("--field-manager={manager}"))
        ),
        None => "kubectl apply of the new manifest clears it".to_owned(),
    };
    format!(
        "{change} {FIELDS_DIFFER} If that is done already, the record is a leftover, and {leftover}."
    )
}

pub fn cite(writes: &Writes, investigation: &mut Investigation) {
    let version = writes.api.api_version();
    for (entry, at) in writes.objects.iter().take(MAX_CITED) {
        let (source, text) = match writes.manager {
            Some(manager) => {
                (EvidenceSource::Write, format!("{manager} wrote it through {version}"))
            }
            None => (
                EvidenceSource::Field,
                format!("Its last-applied annotation has apiVersion {version}"),
            ),
        };
        investigation.cite(source, *entry, text, *at);
    }
}
