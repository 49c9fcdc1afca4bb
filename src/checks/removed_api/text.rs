//! What a finding says about the use of an API that goes, and what it advises.

use super::diagnosis::{Client, Diagnosis, Removal};
use super::usage::{Source, Use};
use crate::checks::advice::{fix, kubectl};
use crate::checks::callers::Trace;
use crate::finding::{Confidence, Finding, Fix};
use crate::format::{count, list, time};
use crate::k8s::control_plane::service_account;
use crate::k8s::release::Release;
use crate::model::api_use::ApiName;

/// `policy/v1beta1 poddisruptionbudgets, which Kubernetes 1.25 removes`.
pub fn api_and_fate(api: &ApiName, removed_in: Option<Release>, removal: Removal) -> String {
    let fate = match (removed_in, removal) {
        (None, _) | (_, Removal::Undated) => "is deprecated".to_owned(),
        (Some(release), Removal::Past) => format!("was removed in Kubernetes {release}"),
        (Some(release), Removal::NextRelease) => format!("Kubernetes {release} removes"),
        (Some(release), Removal::LaterRelease) => {
            format!("a later release, Kubernetes {release}, removes")
        }
    };
    format!("{} {}, which {fate}", api.api_version(), api.resource)
}

pub fn short_fate(removed_in: Option<Release>) -> String {
    removed_in.map_or("deprecated".to_owned(), |release| format!("removed in {release}"))
}

/// `change` completes "Change the client".
pub fn describe(
    finding: &mut Finding,
    api: &ApiName,
    used: &Use,
    diagnosis: &Diagnosis,
    change: &str,
) {
    let user = Some(used.caller.effective_user().as_str()).filter(|user| !user.is_empty());
    finding.severity = diagnosis.severity();
    finding.summary = format!(
        "{} calls {}.",
        user.unwrap_or("An unknown client"),
        api_and_fate(api, used.removed_in, diagnosis.removal)
    );
    finding.short_cause = format!(
        "{}, called by {}",
        short_fate(used.removed_in),
        user.unwrap_or("an unknown client")
    );
    let (trace, outlook, advice) = match &diagnosis.client {
        Client::Unknown => return describe_unknown(finding, used, change),
        Client::FollowsDiscovery(trace) => (
            trace,
            "It only lists and watches, and does so for many deprecated APIs, so it follows discovery and will probably survive the upgrade.",
            format!(
                "Probably nothing. After the upgrade, check that {} has dropped this API, and restart it if not.",
                client(trace)
            ),
        ),
        Client::Fixed(trace) => (
            trace,
            match diagnosis.removal {
                Removal::Past => "The server answers such calls with 404.",
                Removal::Undated => "No removal is announced, so the calls still work.",
                _ => "After the upgrade such calls get 404.",
            },
            format!("Upgrade or change {} {change}.", client(trace)),
        ),
    };
    let agent = used.caller.agent.as_ref().map_or(String::new(), |agent| format!(" as {agent}"));
    let last = if used.source == Source::RequestCount { "in the hour after" } else { "at" };
    finding.cause = format!(
        "{} made {}{agent}, most recently {last} {}. {outlook}",
        trace.describe(),
        requests(used),
        time(used.last)
    );
    finding.fix = match find_client(trace, user.unwrap_or_default()) {
        Some(command) => fix(advice, command),
        None => Fix { text: advice, ..Fix::default() },
    };
    finding.related = trace.related.clone();
    finding.actors.push(trace.actor.clone());
}

/// What the source of the finding has recorded.
pub fn evidence(used: &Use) -> String {
    let user = used.caller.effective_user();
    let release = used.removed_in.map(|release| release.to_string()).unwrap_or_default();
    match used.source {
        Source::Audit if user.is_empty() => "A client with no user name called it".to_owned(),
        Source::Audit if used.unserved => format!("{user} called it, and got 404"),
        Source::Audit => format!("{user} called it"),
        Source::RequestCount if release.is_empty() => format!("It lists {user} as a caller"),
        Source::RequestCount if user.is_empty() => {
            format!("It counts requests beyond its listed users, for an API that goes in {release}")
        }
        Source::RequestCount => {
            format!("It lists {user} as a caller, of an API that goes in {release}")
        }
        Source::ServerMetric => {
            format!("apiserver_requested_deprecated_apis lists it, with removed_release {release}")
        }
    }
}

fn client(trace: &Trace) -> &str {
    trace.actor.workload.as_deref().unwrap_or("the client")
}

pub fn requests(used: &Use) -> String {
    let verbs =
        if used.verbs.is_empty() { String::new() } else { format!(" ({})", list(&used.verbs)) };
    format!("{}{verbs}", count(used.requests, "request"))
}

fn find_client(trace: &Trace, user: &str) -> Option<String> {
    if let Some(caller) = trace.related.last().map(|related| &related.object) {
        let name = format!("{}/{}", caller.kind.to_lowercase(), caller.name);
        return Some(kubectl(&caller.namespace, &["get", &name, "-o", "wide"]));
    }
    let (namespace, account) = service_account(user)?;
    let selector = format!("--field-selector=spec.serviceAccountName={account}");
    Some(kubectl(namespace, &["get", "pods", &selector, "-o", "wide"]))
}

fn describe_unknown(finding: &mut Finding, used: &Use, change: &str) {
    let requests = requests(used);
    let (cause, advice) = match used.source {
        Source::ServerMetric => (
            format!(
                "The API server's own metrics count {requests} since it started, but name no caller."
            ),
            "Give Plumbline --audit-log or the audit intake to name the client",
        ),
        Source::Audit => (
            format!("The audit log has {requests} with no user name."),
            "Look up the source address of these requests in the audit log to find the client",
        ),
        Source::RequestCount => (
            format!("The APIRequestCount has {requests} beyond the users that it lists."),
            "Raise the APIRequestCount's spec.numberOfUsersToReport, or give Plumbline an audit log, to name the client",
        ),
    };
    finding.confidence = Confidence::Inferred;
    finding.cause = cause;
    finding.fix = Fix { text: format!("{advice}, then change it {change}."), ..Fix::default() };
}
