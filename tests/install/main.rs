//! The manifests, the alert rules and the dashboards, against the real programs that read them.

mod action;
mod alerting;
mod chart;
mod dashboards;
mod finding_links;
mod kustomize;
mod options;
mod pod_options;
mod publishing;
mod release;
mod role;
mod rules;
mod support;
mod upgrade_dashboard;
mod upgrades;
