//! What is kept of an object that has no uid, to judge its `apiVersion`.

use super::builtin;
use super::probe::Metadata;
use super::served_types::TypeName;
use crate::model::Name;
use crate::model::api_use::ApiName;
use crate::model::observation::Observation;
use crate::model::old_apis::Manifest;

/// Where in its file a document stands.
pub struct Position<'a> {
    pub file: &'a str,
    pub line: u64,
    pub template: Option<Name>,
}

/// It bypasses the inventory, where a later manifest of the same name would replace it.
pub fn manifest(name: &TypeName, metadata: &Metadata, position: Position) -> Observation {
    let TypeName { group, version, kind } = name.clone();
    Observation::Manifest(Box::new(Manifest {
        file: position.file.into(),
        line: position.line,
        template: position.template,
        api: ApiName { group, version, resource: builtin::plural(&kind).into() },
        kind,
        namespace: metadata.namespace.name(),
        name: metadata.name.name_if_any().unwrap_or_else(|| metadata.generate_name.name()),
        is_export: !metadata.creation_timestamp.is_empty(),
    }))
}
