//! How to tell what Plumbline itself has published, so that no check takes it for the cluster's doing.

use super::catalog::ApiType;
use super::event::Event;
use super::object::Object;
use super::request::{Action, Request};

/// The name of each report, and the source of each Event.
pub const OWN_NAME: &str = "plumbline";

pub struct ReportGroup {
    pub group: &'static str,
    pub plurals: [&'static str; 2],
    /// The preferred one first.
    pub versions: &'static [&'static str],
}

/// The preferred one first: `openreports.io` is the other's successor.
pub const REPORT_APIS: [ReportGroup; 2] = [
    ReportGroup {
        group: "openreports.io",
        plurals: ["reports", "clusterreports"],
        versions: &["v1alpha1"],
    },
    ReportGroup {
        group: "wgpolicyk8s.io",
        plurals: ["policyreports", "clusterpolicyreports"],
        versions: &["v1alpha2", "v1beta1"],
    },
];

fn is_report_resource(resource: &str) -> bool {
    let Some((plural, group)) = resource.split_once('.') else { return false };
    REPORT_APIS.iter().any(|known| known.group == group && known.plurals.contains(&plural))
}

pub fn is_own_event(event: &Event) -> bool {
    event.source == OWN_NAME && event.reason.starts_with("Plumbline")
}

/// Not once it is terminating: if someone's finalizer holds it, that is a fault like any other.
pub fn is_own_report(api: &ApiType, object: &Object) -> bool {
    &*object.name == OWN_NAME && object.deletion.is_none() && is_report_resource(&api.resource)
}

pub fn is_own_write(request: &Request) -> bool {
    let Action::Write(write) = &request.action else { return false };
    let agent = request.caller.agent.as_deref().unwrap_or_default();
    is_report_resource(&write.resource) && agent.split('/').next() == Some(OWN_NAME)
}
