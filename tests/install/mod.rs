//! The manifests, the alert rules and the dashboards, against the real programs that read them.
//!
//! The slowest files are declared in `integration.rs`.

mod action;
mod alerting;
pub mod chart;
mod cluster_name;
mod dashboards;
mod finding_links;
mod kustomize;
mod options;
mod pod_options;
mod publishing;
mod release;
mod rules;
pub mod support;
mod upgrade_dashboard;
