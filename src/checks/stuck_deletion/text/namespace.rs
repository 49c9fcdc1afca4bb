//! A namespace or a CRD that cannot be emptied.

use super::explanation::{Explanation, describe, quoted, told};
use crate::checks::advice::{destructive_fix, fix, kubectl};
use crate::checks::stuck_deletion::commands;
use crate::checks::stuck_deletion::namespace::remaining;
use crate::checks::stuck_deletion::words::Words;
use crate::evidence::Investigation;
use crate::finding::{HoldingFinalizer, ObjectRef};
use crate::format::list;
use crate::k8s::finalizers::domain;
use crate::model::Name;
use crate::model::catalog::split_api_version;
use crate::model::event::Event;
use crate::model::message::Message;
use crate::model::object::{Detail, NamespaceStatus};
use crate::model::table::Entry;

const KEEP_FINALIZER: &str = "Do not strip the namespace's finalizer: its content would stay in etcd, and come back with a namespace of the same name.";

fn status(entry: Entry<'_>) -> Option<&NamespaceStatus> {
    if let Detail::Namespace(status) = &entry.object.detail { Some(status) } else { None }
}

/// A clause on what the namespace controller still finds, if anything.
pub fn remains(held: Entry) -> String {
    let resources = remaining(status(held).and_then(|status| status.content.as_ref()));
    if resources.is_empty() {
        return String::new();
    }
    format!(", but the namespace controller still finds {}", list(resources))
}

pub fn spec_finalizer<'a>(held: Entry, name: &Name) -> Explanation<'a> {
    let explanation = Explanation::new(
        "finalizer",
        format!("finalizer {name} is not being removed"),
        format!(
            "has {name} in spec.finalizers, which only that finalizer's own controller removes. Nothing shows whether it is running."
        ),
        fix(
            format!(
                "Check that the controller of {} runs, and read its log; once it runs, it carries out its clean-up for the namespace. If it is gone for good, this one entry can be removed through the namespace's finalize subresource, which skips that clean-up. Leave the entry `kubernetes` alone.",
                domain(name)
            ),
            describe(held),
        ),
    );
    let finalizer = Some(HoldingFinalizer { name: name.to_string(), controller: None });
    Explanation { short_cause: format!("finalizer {name}"), finalizer, ..explanation.inferred() }
}

pub fn unseen_finalizer<'a>(held: Entry, status: &NamespaceStatus) -> Explanation<'a> {
    let named = |names: &[&str], lead: &str| {
        if names.is_empty() { String::new() } else { format!("{lead}{}", list(names)) }
    };
    let resources = remaining(status.content.as_ref());
    let finalizers = named(&remaining(status.finalizers.as_ref()), ": ");
    let command = match resources.first() {
        Some(_) if resources.iter().all(|resource| !resource.starts_with('-')) => {
            kubectl(&held.object.name, &["describe", &resources.join(",")])
        }
        _ => describe(held),
    };
    Explanation::new(
        "finalizer",
        "finalizers hold content that Plumbline cannot see",
        format!(
            "holds objects that Plumbline cannot see{}. The namespace controller reports finalizers on them{finalizers}. Nothing shows whether their controllers are running.",
            named(&resources, ", of type ")
        ),
        fix(
            format!("Read those objects' conditions and Events, which tell whether a controller is still at work on them. If Plumbline may list their type, it does that itself. {KEEP_FINALIZER}"),
            command,
        ),
    )
    .inferred()
}

pub fn unseen_warning<'a>(event: &Event, investigation: &Investigation) -> Explanation<'a> {
    let about = &event.regarding;
    let object = ObjectRef::new(&about.api_version, &about.kind, &about.namespace, &about.name);
    let (group, _) = split_api_version(&about.api_version);
    Explanation::new(
        "controller-waiting",
        format!("the controller of a {} reports a block or a failure", about.kind),
        format!(
            "waits for objects that Plumbline cannot see. Since the deletion, {object} has had the Warning {}{}.",
            event.reason,
            quoted(Some(&event.message), investigation)
        ),
        fix(
            "Resolve what the controller reports, and it finishes the deletion by itself. Leave the finalizers in place: they keep data or outside resources from being lost.",
            kubectl(&about.namespace, &["describe", "--", &format!("{}.{group}/{}", about.kind, about.name)]),
        ),
    )
    .inferred()
}

pub fn content_failure<'a>(
    held: Entry,
    failure: &Message,
    investigation: &Investigation,
) -> Explanation<'a> {
    Explanation::new(
        "controller-waiting",
        "the namespace controller cannot delete some of its content",
        format!(
            "cannot be emptied: the namespace controller reports NamespaceDeletionContentFailure{}.",
            quoted(Some(failure), investigation)
        ),
        fix(
            format!(
                "Resolve the error in that condition, and the controller goes on by itself. {KEEP_FINALIZER}"
            ),
            describe(held),
        ),
    )
}

pub fn instances<'a>(
    crd: Entry,
    failure: Option<&Words>,
    are_listed: bool,
    investigation: &Investigation,
) -> Explanation<'a> {
    const KEEP: &str = "Leave the CRD's finalizer in place: without it the objects stay in etcd, and come back with the CRD.";
    let show = kubectl("", &["describe", "--all-namespaces", "--", &crd.object.name]);
    match failure {
        Some(words) => Explanation::new(
            "controller-waiting",
            "the API server cannot delete its objects",
            format!("needs its objects to be deleted first, and the API server fails to: {}.", told(words, investigation)),
            fix(format!("Resolve the error in that condition, and the API server goes on by itself. {KEEP}"), describe(crd)),
        ),
        None if are_listed => Explanation::new(
            "unknown",
            "nothing that Plumbline can see holds it",
            "has no object that is being deleted, yet the API server has not let it go.",
            fix(format!("Read its Terminating condition and the API server's log. {KEEP}"), describe(crd)),
        )
        .inferred(),
        None => Explanation::new(
            "unknown",
            "it waits for objects that Plumbline cannot see",
            format!("goes only after all its objects, and Plumbline cannot list {}. Finalizers on them are the usual cause.", crd.object.name),
            fix(format!("Read the finalizers, conditions and Events of the objects that remain. {KEEP}"), show),
        )
        .inferred(),
    }
}

pub fn unavailable_api<'a>(
    held: Entry,
    service: Option<Entry<'a>>,
    investigation: &Investigation,
) -> Explanation<'a> {
    let cause =
        "cannot be emptied while the discovery of an API group fails, however little it holds";
    let Some(service) = service else {
        let report =
            quoted(status(held).and_then(|status| status.undiscoverable.as_ref()), investigation);
        return Explanation::new(
            "unavailable-api",
            "an API is unavailable",
            format!(
                "{cause}. The namespace controller reports NamespaceDeletionDiscoveryFailure{report}."
            ),
            fix(
                format!(
                    "Find the APIService that is not available, and restore its Service, or delete it if it was uninstalled. {KEEP_FINALIZER}"
                ),
                kubectl("", &["get", "apiservices"]),
            ),
        );
    };
    let name = &service.object.name;
    let outage = match &service.object.detail {
        Detail::ApiService { outage } => outage.as_deref(),
        _ => None,
    };
    // With its Service still there it is installed, and deleting it would only break its clients.
    let advice = if outage == Some("ServiceNotFound") && investigation.is_complete() {
        destructive_fix(
            format!(
                "Its Service no longer exists. Install its software again if it is still wanted. If it was uninstalled on purpose, delete the APIService, as the command does; objects that it stored are then not cleaned up. {KEEP_FINALIZER}"
            ),
            commands::delete(service),
        )
    } else {
        fix(
            format!(
                "Get the server behind it running and reachable from the API server; its Available condition says what fails. {KEEP_FINALIZER}"
            ),
            describe(service),
        )
    };
    let outage = outage.map(|reason| format!(" ({reason})")).unwrap_or_default();
    Explanation::new(
        "unavailable-api",
        format!("APIService {name} is unavailable"),
        format!("{cause}, and APIService {name} is unavailable{outage}."),
        advice,
    )
    .blocked_by([service])
}
