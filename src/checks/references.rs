//! Says what is wrong with an owner reference, and how to put it right.

use super::repairs::Child;
use crate::evidence::Investigation;
use crate::finding::{Actor, EvidenceSource, Finding};
use crate::model::catalog::{Catalog, Resolution, split_api_version};
use crate::model::object::OwnerRef;
use crate::model::table::Entry;

/// `apps/v1 Deployment`, as the reference spells it.
pub fn written_type(reference: &OwnerRef) -> String {
    format!("{} {}", reference.api_version, reference.kind)
}

/// Names the field manager that wrote a faulty reference, where one is recorded.
pub fn name_writer(finding: &mut Finding, reference: &OwnerRef) {
    if let Some(writer) = &reference.writer {
        finding.cause.push_str(&format!(" The reference was written by {writer}."));
        finding.actors.push(Actor::manager(writer));
    }
}

/// The reference as it stands, for a finding's evidence.
pub fn as_evidence(reference: &OwnerRef) -> String {
    let (name, uid) = (&reference.name, reference.uid_text());
    format!("Its owner reference says {} {name}, uid {uid}", written_type(reference))
}

pub fn cite_reference((child, reference): Child, investigation: &mut Investigation) {
    investigation.cite(EvidenceSource::Field, child, as_evidence(reference), None);
}

/// The evidence for [`name_writer`].
pub fn cite_writer((child, reference): Child, investigation: &mut Investigation) {
    if let Some(writer) = &reference.writer {
        let text = format!("{writer} wrote its owner reference");
        investigation.cite(EvidenceSource::Write, child, text, None);
    }
}

pub fn cite_owner(owner: Entry, investigation: &mut Investigation) {
    let text = format!(
        "It exists, with apiVersion {} and uid {}",
        owner.api.api_version(),
        owner.object.uid_text()
    );
    investigation.cite(EvidenceSource::Field, owner, text, None);
}

/// Why the reference's type does not resolve.
pub fn why_unresolvable(catalog: &Catalog, reference: &OwnerRef) -> String {
    let (api_version, kind) = (&reference.api_version, &reference.kind);
    let (group, version) = split_api_version(api_version);
    let meant = || catalog.answering_to(kind);
    if meant().any(|api| api.group == *api_version) {
        return format!("apiVersion {api_version} names a group but no version");
    }
    match (meant().find(|api| api.group == group), meant().next()) {
        (Some(api), _) if api.serves(version) => {
            format!("the kind is spelt {}, not {kind}", api.kind)
        }
        (Some(api), _) => {
            format!("{} is served as {}, not as {api_version}", api.kind, api.api_version())
        }
        (None, Some(api)) => {
            format!("{} belongs to {}, not to {api_version}", api.kind, api.api_version())
        }
        (None, None) => format!("the cluster serves no kind {kind} in {api_version}"),
    }
}

/// Whether a reference can reach that owner from that namespace at all.
pub fn can_own(owner: Entry, namespace: &str) -> bool {
    !owner.api.namespaced || owner.object.namespace() == namespace
}

/// How a reference with the right uid misses its living owner.
pub fn why_misdirected(
    catalog: &Catalog,
    reference: &OwnerRef,
    owner: Entry,
    namespace: &str,
) -> String {
    let right_type = matches!(
        catalog.resolve(&reference.api_version, &reference.kind),
        Resolution::Served(api) if api.resource == owner.api.resource
    );
    if !can_own(owner, namespace) {
        let home = owner.object.namespace();
        format!(
            "the owner is in namespace {home}, but an owner must be in its child's namespace, {namespace}"
        )
    } else if right_type {
        format!(
            "it gives the name {}, but the owner with that uid is named {}",
            reference.name, owner.object.name
        )
    } else {
        let actual = format!("{} {}", owner.api.api_version(), owner.api.kind);
        format!(
            "it says {}, but the owner with that uid has the type {actual}",
            written_type(reference)
        )
    }
}
