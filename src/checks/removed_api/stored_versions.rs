//! CRDs whose `status.storedVersions` will make the API server refuse their next release.

use serde_json::json;

use super::fate::lasting_version;
use crate::checks::advice::{fix, kubectl, kubectl_on};
use crate::checks::{Suspicion, Sweep};
use crate::finding::descriptor::Descriptor;
use crate::finding::{EvidenceSource, Finding, Fix, Severity};
use crate::format::{agree, list};
use crate::k8s::resources::CRDS;
use crate::model::api_use::CrdVersion;
use crate::model::object::Crd;
use crate::model::table::Entry;

pub fn report(check: &Descriptor, sweep: &mut Sweep) {
    let cluster = sweep.context.cluster;
    for entry in cluster.entries(CRDS) {
        let Some(crd) = entry.object.crd() else { continue };
        let stored = || crd.versions.iter().filter(|version| version.is_stored);
        let retiring: Vec<&CrdVersion> = stored().filter(|version| version.is_retiring()).collect();
        // A manifest's status is never applied.
        if retiring.is_empty()
            || entry.object.deletion.is_some()
            || entry.object.uid_text().is_empty()
        {
            continue;
        }
        let identity = ["stored-version", &*entry.object.name];
        let mut suspicion = Suspicion::about(check, "stored-version", &identity, entry, cluster);
        describe(&mut suspicion.finding, entry, crd, &retiring);
        let mut investigation = sweep.investigate();
        let text =
            format!("status.storedVersions has {}", list(stored().map(|version| &version.name)));
        investigation.cite(EvidenceSource::Field, entry, text, None);
        suspicion.conclude(investigation);
        sweep.report_written(suspicion);
    }
}

fn describe(finding: &mut Finding, entry: Entry, crd: &Crd, retiring: &[&CrdVersion]) {
    let names = list(retiring.iter().map(|version| &version.name));
    let states = list(retiring.iter().map(|version| {
        format!(
            "{} is {}",
            version.name,
            if version.served { "deprecated" } else { "no longer served" }
        )
    }));
    finding.severity = Severity::Info;
    finding.count = retiring.len() as u64;
    finding.summary = format!("{} may still have objects stored as {names}.", finding.object);
    finding.short_cause = format!("{names} in storedVersions");
    finding.cause = format!(
        "{states}, and status.storedVersions still lists {}. The API server refuses an update of the CRD that drops a version listed there, so the upgrade that does so will fail.",
        agree(finding.count, "it", "them")
    );
    finding.fix = migration(entry, crd).unwrap_or_else(|| {
        let text = "Its storage version is itself deprecated or not served, so there is nothing to migrate to yet. First install a release of the CRD that stores another version and still lists this one.";
        fix(text, kubectl_on("get", entry, &["-o", "yaml"]))
    });
}

/// Objects first: one that is still stored in a version that the CRD has dropped cannot be read.
/// Each step runs only if the one before it succeeded.
fn migration(entry: Entry, crd: &Crd) -> Option<Fix> {
    let position = crd.versions.iter().position(|version| version.storage)?;
    let storage = &lasting_version(crd).filter(|version| version.storage)?.name;
    let (plural, group) = entry.object.name.split_once('.')?;
    let resource = format!("{plural}.{storage}.{group}");
    // In one piece, since a pipe hides a list that fails half-way.
    let get = |format| kubectl("", &["get", "-A", "--chunk-size=0", "-o", format, "--", &resource]);
    // The server stores an object anew even for an empty patch, which leaves last-applied alone.
    let rewrite = kubectl("", &["patch", "-f", "-", "--type=merge", "-p", "{}"]);
    let trim = json!([
        {"op": "test", "path": format!("/spec/versions/{position}/name"), "value": storage.as_str()},
        {"op": "test", "path": format!("/spec/versions/{position}/storage"), "value": true},
        {"op": "replace", "path": "/status/storedVersions", "value": [storage.as_str()]},
    ]);
    let steps = [
        kubectl_on("wait", entry, &["--for=condition=Established"]),
        format!("objects=$({})", get("name")),
        format!("{{ test -z \"$objects\" || {} | {rewrite}; }}", get("json")),
        kubectl_on(
            "patch",
            entry,
            &["--subresource=status", "--type=json", "-p", &trim.to_string()],
        ),
    ];
    let text = format!(
        "Before upgrading the CRD, have every object stored again as {storage}, and only then cut status.storedVersions down to {storage}. If the CRD's project has a migration tool of its own, prefer that."
    );
    Some(fix(text, steps.join(" && ")))
}
