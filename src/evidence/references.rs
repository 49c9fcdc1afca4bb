//! Says what is wrong with an owner reference, and cites it.

use super::Investigation;
use super::actor::Culprits;
use crate::finding::explanation::Explanation;
use crate::finding::text::{Text, text};
use crate::finding::{EvidenceSource, ObjectRef};
use crate::model::catalog::{Catalog, split_api_version};
use crate::model::object::OwnerRef;
use crate::model::table::Entry;

/// `apps/v1 Deployment`, as the reference spells it.
pub fn written_type(reference: &OwnerRef) -> Text {
    text!({reference.api_version} " " {reference.kind})
}

/// Names the field manager that wrote a faulty reference, where one is recorded.
pub fn name_writer(explanation: &mut Explanation, reference: &OwnerRef) {
    if let Some(writer) = &reference.writer {
        explanation.cause.push(text!(" The reference was written by " {writer} "."));
        explanation.actors.extend(Culprits::of_managers([writer]).actors());
    }
}

impl Investigation<'_, '_> {
    pub fn cite_reference(&mut self, child: impl Into<ObjectRef>, reference: &OwnerRef) {
        let owner = text!({written_type(reference)} " " {reference.name});
        let text = text!("Its owner reference says " {owner} ", uid " {reference.uid_text()});
        self.cite(EvidenceSource::Field, child, text, None);
    }

    /// The evidence for [`name_writer`].
    pub fn cite_reference_writer(&mut self, child: impl Into<ObjectRef>, reference: &OwnerRef) {
        if let Some(writer) = &reference.writer {
            let text = text!({writer} " wrote its owner reference");
            self.cite(EvidenceSource::Write, child, text, None);
        }
    }

    pub fn cite_owner(&mut self, owner: Entry) {
        let (api_version, uid) = (owner.api.api_version(), owner.object.uid_text());
        let text = text!("It exists, with apiVersion " {api_version} " and uid " {uid});
        self.cite_field(owner, text);
    }
}

/// Why the reference's type does not resolve.
pub fn why_unresolvable(catalog: &Catalog, reference: &OwnerRef) -> Text {
    let (api_version, kind) = (&reference.api_version, &reference.kind);
    let (group, version) = split_api_version(api_version);
    let meant = || catalog.answering_to(kind);
    if meant().any(|api| api.group == *api_version) {
        return text!("apiVersion " {api_version} " names a group but no version");
    }
    match (meant().find(|api| api.group == group), meant().next()) {
        (Some(api), _) if api.serves(version) => {
            text!("the kind is spelt " {api.kind} ", not " {kind})
        }
        (Some(api), _) => {
            text!({api.kind} " is served as " {api.api_version()} ", not as " {api_version})
        }
        (None, Some(api)) => {
            text!({api.kind} " belongs to " {api.api_version()} ", not to " {api_version})
        }
        (None, None) => text!("the cluster serves no kind " {kind} " in " {api_version}),
    }
}

/// Whether a reference can reach that owner from that namespace at all.
pub fn can_own(owner: Entry, namespace: &str) -> bool {
    !owner.api.namespaced || owner.object.namespace() == namespace
}

/// How a reference with the right uid and a served type misses its owner, from that namespace.
pub fn why_misdirected(reference: &OwnerRef, owner: &ObjectRef, namespace: &str) -> Text {
    if !["", namespace].contains(&owner.namespace.as_str()) {
        let [home, own] = [&owner.namespace, namespace].map(Text::namespace);
        return text!("the owner is in namespace " {home} ", but an owner must be in its child's namespace, " {own});
    }
    let (group, _) = split_api_version(&reference.api_version);
    if group == split_api_version(&owner.api_version).0
        && reference.kind.eq_ignore_ascii_case(&owner.kind)
    {
        let name = Text::in_namespace(&owner.namespace, owner.name.clone());
        text!("it gives the name " {reference.name} ", but the owner with that uid is named " {name})
    } else {
        let actual = text!({owner.api_version} " " {owner.kind});
        text!("it says " {written_type(reference)} ", but the owner with that uid has the type " {actual})
    }
}
