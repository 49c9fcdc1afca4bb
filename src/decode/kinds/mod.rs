//! One file for each Kubernetes kind of which more than the metadata is read.
//!
//! A kind of which only a few fields are read, and only for a diagnosis, has rows in [`FIELDS`].

pub mod api_request_count;
pub mod api_service;
pub mod crd;
pub mod event;
mod field_owners;
pub mod namespace;
pub mod node;
pub mod pdb;
pub mod pod;
mod pod_template;
pub mod webhook;
pub mod workload;

use crate::k8s::resources::{
    ENDPOINT_SLICES, PODS, PVCS, PVS, SERVICES, STATEFUL_SETS, VOLUME_ATTACHMENTS, VOLUME_SNAPSHOTS,
};
use crate::model::facts::Field;

/// The only values that are kept from outside an object's conditions and phase: by resource, the
/// field and its path. `*` stands for each item of a list. List only Kubernetes' own settings and
/// the names of objects, never anything that a user fills freely.
const FIELDS: &[(&str, Field, &[&str])] = &[
    (PVCS, Field::AccessMode, &["spec", "accessModes", "*"]),
    (STATEFUL_SETS, Field::UpdateRevision, &["status", "updateRevision"]),
    (SERVICES, Field::ServiceType, &["spec", "type"]),
    (SERVICES, Field::ServicePort, &["spec", "ports", "*", "port"]),
    (ENDPOINT_SLICES, Field::ServiceName, &["metadata", "labels", "kubernetes.io/service-name"]),
    (ENDPOINT_SLICES, Field::EndpointAddress, &["endpoints", "*", "addresses", "*"]),
    (ENDPOINT_SLICES, Field::EndpointReady, &["endpoints", "*", "conditions", "ready"]),
    (ENDPOINT_SLICES, Field::EndpointTarget, &["endpoints", "*", "targetRef", "name"]),
    (PVS, Field::BoundClaimNamespace, &["spec", "claimRef", "namespace"]),
    (PVS, Field::BoundClaimName, &["spec", "claimRef", "name"]),
    (VOLUME_ATTACHMENTS, Field::AttachedVolume, &["spec", "source", "persistentVolumeName"]),
    (VOLUME_ATTACHMENTS, Field::AttachedNode, &["spec", "nodeName"]),
    (VOLUME_SNAPSHOTS, Field::SnapshotSource, &["spec", "source", "persistentVolumeClaimName"]),
    (VOLUME_SNAPSHOTS, Field::SnapshotReady, &["status", "readyToUse"]),
];

/// The fields to keep among the facts of this resource's objects, each with its path.
pub fn fact_fields(resource: &str) -> Vec<(Field, &'static [&'static str])> {
    if resource == PODS {
        return pod::REFERENCES.to_vec();
    }
    FIELDS.iter().filter(|row| row.0 == resource).map(|&(_, field, path)| (field, path)).collect()
}
