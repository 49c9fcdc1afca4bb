//! Manifests in files, such as the output of `helm template`, that have an old `apiVersion`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::diagnosis::Removal;
use super::fate::{Fate, Replacement};
use super::text::{api_and_fate, short_fate};
use super::writers::team_of;
use super::writers_text::FIELDS_DIFFER;
use crate::checks::advice::related;
use crate::checks::{Suspicion, Sweep};
use crate::finding::descriptor::Descriptor;
use crate::finding::{Evidence, EvidenceSource, Finding, ObjectRef, Role};
use crate::format::{agree, and_others};
use crate::model::api_use::ApiName;
use crate::model::catalog::Resolution;
use crate::model::object::SharedMeta;
use crate::model::old_apis::Manifest;

const MAX_CITED: usize = 12;

/// The manifests of one API, file or template, namespace and team.
struct Group<'a> {
    fate: Fate,
    meta: Option<&'a Arc<SharedMeta>>,
    /// A set, since a file may be named twice.
    manifests: BTreeSet<&'a Manifest>,
}

pub fn report(check: &Descriptor, sweep: &mut Sweep) {
    let context = sweep.context;
    let mut groups = BTreeMap::new();
    for manifest in context.cluster.old_apis.manifests() {
        let mut api = manifest.api.clone();
        let mut meta = None;
        if let Resolution::Served(served) =
            context.cluster.catalog.resolve(&api.api_version(), &manifest.kind)
        {
            api.resource = served.plural.clone();
            let entry = sweep.index.named(&served.resource, &manifest.namespace, &manifest.name);
            meta = entry.map(|entry| &entry.object.meta);
        }
        // An export has the Endpoints that the control plane made, too.
        let counts = |fate: &Fate| fate.removed_in.is_some() || !manifest.is_export;
        let Some(fate) = Fate::of(&api, sweep).filter(counts) else { continue };
        let team = meta.map(|meta| team_of(meta, sweep)).unwrap_or_default();
        let key = (api, &manifest.file, &manifest.template, &manifest.namespace, team);
        let group = groups.entry(key).or_insert(Group { fate, meta, manifests: BTreeSet::new() });
        group.manifests.insert(manifest);
    }
    for ((api, file, template, namespace, team), group) in groups {
        let Some(&first) = group.manifests.first() else { continue };
        let (name, removal) = (api.to_string(), Removal::of(group.fate.removed_in, &context));
        let template = template.as_deref().unwrap_or_default();
        let identity = [name.as_str(), "file", file, template, namespace, &team.join(",")];
        let object = ObjectRef::new(&api.api_version(), "API", "", &name);
        let mut suspicion = Suspicion::new(check, removal.reason_of_record(), &identity, object);
        suspicion.finding.namespace = namespace.to_string();
        suspicion.metas.extend(group.meta.cloned());
        // A manifest without a namespace goes to whichever one it is applied in.
        suspicion.cluster_wide = namespace.is_empty() && !context.scope.namespaces.is_empty();
        describe(&mut suspicion.finding, &api, &group, first, removal);
        sweep.report_written(suspicion);
    }
}

fn object_of(manifest: &Manifest) -> ObjectRef {
    ObjectRef::new(&manifest.api.api_version(), &manifest.kind, &manifest.namespace, &manifest.name)
}

fn describe(
    finding: &mut Finding,
    api: &ApiName,
    group: &Group,
    first: &Manifest,
    removal: Removal,
) {
    let Group { fate, manifests, .. } = group;
    let (place, version) = (first.template.as_ref().unwrap_or(&first.file), api.api_version());
    finding.count = manifests.len() as u64;
    finding.file = Some(first.file.to_string());
    finding.severity = removal.severity();
    finding.blocks_release = fate.removed_in.map(|release| release.to_string());
    finding.summary = format!(
        "{} in {place} {} {}.",
        and_others(&object_of(first), finding.count, "object"),
        agree(finding.count, "uses", "use"),
        api_and_fate(api, fate.removed_in, removal)
    );
    finding.short_cause = format!("{}, in a manifest", short_fate(fate.removed_in));
    let outlook = match fate.removed_in {
        Some(release) => format!("Kubernetes {release} and later refuse it."),
        None => "No removal is announced, so it can still be applied.".to_owned(),
    };
    finding.cause = format!("The manifest has apiVersion {version}. {outlook}");
    finding.fix.text = format!("Change the manifest in {place} {}.", fate.change());
    if matches!(fate.replacement, Replacement::Version(_)) {
        finding.fix.text += &format!(" {FIELDS_DIFFER}");
    }
    if first.template.is_some() {
        finding.fix.text += " If the chart picks the version by the cluster's capabilities, render it with --kube-version and --api-versions.";
    }
    finding.related.extend(related(Role::Sibling, manifests.iter().copied().map(object_of)));
    finding.evidence.extend(manifests.iter().take(MAX_CITED).map(|manifest| Evidence {
        source: EvidenceSource::Field,
        object: object_of(manifest),
        text: format!("The manifest at line {} has apiVersion {version}", manifest.line),
        at: None,
        file: Some(manifest.file.to_string()),
    }));
}
