//! A namespace waits for its content to be deleted, which needs every API to be available, and
//! then for the rest of `spec.finalizers`.

use super::Deletions;
use super::refused::{self, Need};
use crate::evidence::Investigation;
use crate::evidence::repairs::delete;
use crate::evidence::statement::{Statement, quoted};
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::finding::{HoldingFinalizer, ObjectRef};
use crate::k8s::finalizers::{NAMESPACE_CONTENT, domain};
use crate::k8s::resources::API_SERVICES;
use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::facts::Field;
use crate::model::message::Message;
use crate::model::object::{Detail, NamespaceStatus};
use crate::model::table::Entry;
use crate::waits::cause::{Reason, RootCause, look_at};
use crate::waits::webhooks::{Call, Obstacle, Operation};
use crate::waits::{Blocker, Wait};

const KEEP_FINALIZER: &str = " Do not strip the namespace's finalizer.";

/// Beside the finalizers in its metadata.
pub fn waits<'a>(deletions: &Deletions<'a, '_>, namespace: Entry<'a>) -> Vec<Wait<'a>> {
    let Some(status) = status(namespace) else { return Vec::new() };
    let others = status.spec_finalizers.iter().filter(|name| *name != NAMESPACE_CONTENT);
    let others: Vec<Blocker> = others.map(Blocker::SpecFinalizer).collect();
    // Once its controller has finished, neither its content nor its conditions hold it.
    let is_emptied = others.len() == status.spec_finalizers.len()
        && !(others.is_empty() && namespace.object.meta.finalizers.is_empty());
    if is_emptied {
        return others.into_iter().map(Wait::Blocker).collect();
    }
    let (all, name) = (deletions.all(), &*namespace.object.name);
    let from_first = &all[all.partition_point(|it| it.object.namespace().as_str() < name)..];
    let content = &from_first[..from_first.partition_point(|it| it.object.namespace() == name)];
    let mut blockers = Vec::new();
    if content.is_empty() && status.finalizers.is_some() {
        blockers.push(Blocker::UnseenFinalizer(status));
    }
    let failure = status.content_failure.as_ref().filter(|failure| !is_only_slow(failure));
    blockers.extend(failure.map(Blocker::ContentFailure));
    if let Some(report) = &status.undiscoverable {
        blockers.extend(unavailable_apis(deletions.cluster, report));
    }
    if content.is_empty() {
        blockers.extend(others);
    }
    let content = content.iter().copied().map(Wait::Object);
    content.chain(blockers.into_iter().map(Wait::Blocker)).collect()
}

fn status(namespace: Entry<'_>) -> Option<&NamespaceStatus> {
    if let Detail::Namespace(status) = &namespace.object.detail { Some(status) } else { None }
}

/// The controller reports this failure for content that is still being deleted.
fn is_only_slow(failure: &Message) -> bool {
    failure.contains("unexpected items still remain") && !failure.contains("webhook")
}

fn unavailable_apis<'a>(cluster: &'a Cluster, report: &Message) -> Vec<Blocker<'a>> {
    let is_named = |service: &Entry| {
        let parts = service.object.name.split_once('.');
        parts.is_some_and(|(version, group)| report.contains(&format!(" {group}/{version}:")))
    };
    // The condition lags behind a repair, by up to a minute.
    let is_down = |service: &Entry| {
        let parts = service.object.name.split_once('.');
        let mut failing = cluster.catalog.undiscovered.iter();
        !matches!(service.object.detail, Detail::ApiService { outage: None })
            || failing.any(|api| parts == Some((&api.version, &api.group)))
    };
    let named: Vec<_> = cluster.entries(API_SERVICES).filter(is_named).collect();
    if named.is_empty() && !cluster.coverage.is_listed(API_SERVICES, "") {
        return vec![Blocker::UnavailableApi(None)];
    }
    named.into_iter().filter(is_down).map(|it| Blocker::UnavailableApi(Some(it))).collect()
}

pub fn spec_finalizer<'a>(
    namespace: Entry,
    name: &Name,
    investigation: &mut Investigation,
) -> RootCause<'a> {
    investigation.cite_field(namespace, text!("spec.finalizers has " {name}));
    let advice = text!(
        "Check that the controller of " {Text::value(domain(name))}
        " runs. If it is gone for good, remove this one entry through the finalize subresource, which skips its clean-up."
    );
    let cause = RootCause::new(
        Reason::Finalizer,
        text!("finalizer " {name} " is not being removed"),
        text!(
            "has " {name}
            " in spec.finalizers. Nothing shows whether its controller runs."
        ),
        look_at(namespace, advice),
    );
    RootCause {
        short_cause: Some(text!("finalizer " {name})),
        finalizer: Some(HoldingFinalizer { name: name.to_string(), controller: None }),
        ..cause.inferred()
    }
}

pub fn unseen_finalizer<'a>(
    namespace: Entry,
    status: &NamespaceStatus,
    investigation: &mut Investigation,
) -> RootCause<'a> {
    cite_if_true(namespace, "NamespaceContentRemaining", investigation);
    cite_if_true(namespace, "NamespaceFinalizersRemaining", investigation);
    let resources = remaining(status.content.as_ref());
    let advice = text!(
        "Read those objects' conditions and Events, or let Plumbline list their type."
        {KEEP_FINALIZER}
    );
    let fix = if resources.is_empty() || resources.iter().any(|it| it.starts_with('-')) {
        look_at(namespace, advice)
    } else {
        Advice::look(advice, kubectl(&namespace.object.name, &["describe", &resources.join(",")]))
    };
    let names = listed(": ", &remaining(status.finalizers.as_ref()));
    RootCause::new(
        Reason::Finalizer,
        text!("finalizers hold its content" {names}),
        text!("holds objects that Plumbline cannot see" {listed(", of type ", &resources)} "."),
        fix,
    )
    .inferred()
}

pub fn content_failure<'a>(
    namespace: Entry<'a>,
    failure: &Message,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let report = cite_if_true(namespace, "NamespaceDeletionContentFailure", investigation);
    if let Some(obstacle) = Obstacle::named_in(failure, investigation) {
        return refused::by(&obstacle, namespace, Need::Emptying, report.as_ref(), investigation);
    }
    let advice = "Resolve that error.";
    RootCause::new(
        Reason::ControllerWaiting,
        "the namespace controller cannot delete some of its content",
        text!(
            "reports NamespaceDeletionContentFailure"
            {quoted(failure)} "."
        ),
        look_at(namespace, text!({advice} {KEEP_FINALIZER})),
    )
}

pub fn unavailable_api<'a>(
    namespace: Entry,
    service: Option<Entry<'a>>,
    investigation: &mut Investigation,
) -> RootCause<'a> {
    const CANNOT_BE_EMPTIED: &str = "cannot be emptied while the discovery of an API fails";
    cite_if_true(namespace, "NamespaceDeletionDiscoveryFailure", investigation);
    let Some(service) = service else {
        let report = status(namespace).and_then(|status| status.undiscoverable.as_ref());
        let advice = "Find the APIService that is not available, and restore its Service, or delete it if it was uninstalled.";
        return RootCause::new(
            Reason::UnavailableApi,
            "an API is unavailable",
            text!(
                {CANNOT_BE_EMPTIED}
                ". It reports NamespaceDeletionDiscoveryFailure"
                {report.map(quoted)} "."
            ),
            Advice::look(text!({advice} {KEEP_FINALIZER}), kubectl("", &["get", "apiservices"])),
        );
    };
    investigation.cite_condition_named(service, "Available");
    let outage = match &service.object.detail {
        Detail::ApiService { outage } => outage.as_ref(),
        _ => None,
    };
    // With its Service still there it is installed, and deleting it would only break its clients.
    let is_uninstalled = outage.is_some_and(|reason| reason == "ServiceNotFound");
    let fix = match investigation.fully_read().filter(|_| is_uninstalled) {
        Some(read) => {
            let advice = text!(
                "Install its software again. If it was uninstalled on purpose, delete the APIService; its objects are then not cleaned up." {KEEP_FINALIZER}
            );
            Advice::destroy(advice, delete(service), read)
        }
        None => {
            let advice = "Get the server behind it running and reachable from the API server.";
            look_at(service, text!({advice} {KEEP_FINALIZER}))
        }
    };
    let headline = text!("APIService " {service.object.name} " is unavailable");
    let text = text!({CANNOT_BE_EMPTIED} {outage.map(|reason| text!(" (" {reason} ")"))} ".");
    let cause = RootCause::new(Reason::UnavailableApi, headline, text, fix).blocked_by([service]);
    let facts = investigation.object(service);
    let backend = facts
        .as_ref()
        .and_then(|it| it.field(Field::ServiceNamespace).zip(it.field(Field::ServiceName)));
    let backend = backend.map(|(namespace, name)| ObjectRef::new("v1", "Service", namespace, name));
    RootCause {
        below: [service.into()].into_iter().chain(backend.clone()).collect(),
        backend: backend.map(|backend| (backend, Vec::new())),
        ..cause
    }
}

/// For a namespace that nothing in the model holds.
pub fn diagnose<'a>(
    namespace: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    cite_if_true(namespace, "NamespaceDeletionContentFailure", investigation);
    cite_if_true(namespace, "NamespaceDeletionGroupVersionParsingFailure", investigation);
    cite_if_true(namespace, "NamespaceContentRemaining", investigation);
    // Its controller finishes with an update of this subresource, and then a delete.
    let finalize = Call { subresource: "finalize", ..Call::on(Operation::Update, namespace) };
    if let Some(obstacle) = Obstacle::to(finalize, investigation).filter(Obstacle::is_broken) {
        return refused::by(&obstacle, namespace, Need::Finalize, None, investigation);
    }
    let resources = remaining(status(namespace).and_then(|status| status.content.as_ref()));
    RootCause::unknown(namespace, listed(", but the namespace controller still finds ", &resources))
}

/// A namespace's conditions are false when all is well.
fn cite_if_true(
    namespace: Entry,
    kind: &str,
    investigation: &mut Investigation,
) -> Option<Statement> {
    let facts = investigation.object(namespace)?;
    let condition = facts.condition(kind).filter(|condition| condition.status == "True")?;
    investigation.cite_condition(namespace, condition);
    Some(Statement::Condition(condition.clone()))
}

/// The names in `Some resources are remaining: pods. has 1 resource instances, …` and in
/// `… has finalizers remaining: a/b in 1 resource instances, …`.
fn remaining(report: Option<&Message>) -> Vec<&str> {
    let text = report.map_or("", Message::to_parse);
    let items = text.split_once("remaining: ").map_or(text, |(_, items)| items).split(", ");
    let uncut = items.filter(|item| item.ends_with(" resource instances"));
    uncut.filter_map(|item| Some(item.split_once(' ')?.0.trim_end_matches('.'))).collect()
}

fn listed(lead: &'static str, names: &[&str]) -> Option<Text> {
    (!names.is_empty()).then(|| text!({lead} {Text::list(names.iter().map(|it| Text::value(it)))}))
}
