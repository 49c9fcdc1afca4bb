//! The manifests, the alert rules and the dashboards, against the real programs that read them.

mod alerting;
mod chart;
mod dashboards;
mod finding_links;
mod kustomize;
mod options;
mod role;
mod rules;
mod support;
