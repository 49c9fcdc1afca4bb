//! One file for each Kubernetes kind of which more than the metadata is read.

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
