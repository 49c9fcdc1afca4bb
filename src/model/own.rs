//! How to tell what Plumbline itself has published, so that no check takes it for the cluster's doing.
//!
//! Anyone can write these marks. So each exempts only as much as Plumbline itself can write, and a
//! forgery hides no more than that.

use super::catalog::ApiType;
use super::object::Object;
use super::request::{Action, Request, WriteRequest};
use super::write::Write;

/// The name of each report, and the source of each Event.
pub const OWN_NAME: &str = "plumbline";
/// The count of one of our Events stops here.
pub const MAX_OWN_COUNT: u32 = 20;
/// One replica creates at most 300 Events in a minute, and replicas mostly create the same ones.
pub const MAX_OWN_EVENTS_PER_MINUTE: u32 = 1000;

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

pub fn is_own_event(name: &str, source: &str, reason: &str, count: i64) -> bool {
    source == OWN_NAME
        && reason.starts_with("Plumbline")
        && name.split('.').next() == Some(OWN_NAME)
        && count <= MAX_OWN_COUNT.into()
}

pub fn is_own_report(api: &ApiType, object: &Object) -> bool {
    &*object.name == OWN_NAME && is_report_resource(&api.resource)
}

pub fn is_own_change(write: &Write) -> bool {
    write.newest().all(|entry| entry.manager == OWN_NAME)
}

/// The write, if a request looks like our own write of a report.
pub fn own_write(request: &Request) -> Option<&WriteRequest> {
    let Action::Write(write) = &request.action else { return None };
    let agent = request.caller.agent.as_deref().unwrap_or_default();
    let is_own = is_report_resource(&write.resource)
        && write.name == OWN_NAME
        && agent.split('/').next() == Some(OWN_NAME);
    is_own.then_some(write)
}
