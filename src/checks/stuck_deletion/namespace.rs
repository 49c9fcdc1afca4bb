//! What holds a namespace, beside the finalizers in its metadata.

use crate::k8s::finalizers::NAMESPACE_CONTENT;
use crate::k8s::resources::API_SERVICES;
use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::message::Message;
use crate::model::object::{Detail, NamespaceStatus};
use crate::model::table::Entry;

#[derive(Default)]
pub struct Holds<'a> {
    /// Terminating objects within it.
    pub content: Vec<Entry<'a>>,
    pub unseen_finalizers: Option<&'a NamespaceStatus>,
    pub failure: Option<&'a Message>,
    /// APIServices that are down; `None` for one that cannot be seen.
    pub outages: Vec<Option<Entry<'a>>>,
    pub spec_finalizers: Vec<&'a Name>,
}

pub fn holds<'a>(cluster: &'a Cluster, namespace: Entry<'a>, content: &[Entry<'a>]) -> Holds<'a> {
    let Detail::Namespace(status) = &namespace.object.detail else { return Holds::default() };
    let foreign = status.spec_finalizers.iter().filter(|name| *name != NAMESPACE_CONTENT);
    let spec_finalizers: Vec<_> = foreign.collect();
    // Once its controller has finished, neither its content nor its conditions hold it.
    let is_emptied = spec_finalizers.len() == status.spec_finalizers.len()
        && !(spec_finalizers.is_empty() && namespace.object.meta.finalizers.is_empty());
    if is_emptied {
        return Holds { spec_finalizers, ..Holds::default() };
    }
    let is_last = content.is_empty();
    Holds {
        content: content.to_vec(),
        unseen_finalizers: (is_last && status.finalizers.is_some()).then_some(status),
        failure: status.content_failure.as_ref().filter(|failure| !is_about_remains(failure)),
        outages: status
            .undiscoverable
            .as_ref()
            .map(|report| outages(cluster, report))
            .unwrap_or_default(),
        spec_finalizers: if is_last { spec_finalizers } else { Vec::new() },
    }
}

/// The controller says this of content that is still on its way out.
fn is_about_remains(failure: &Message) -> bool {
    failure.contains("unexpected items still remain") && !failure.contains("webhook")
}

fn outages<'a>(cluster: &'a Cluster, report: &Message) -> Vec<Option<Entry<'a>>> {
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
        return vec![None];
    }
    named.into_iter().filter(is_down).map(Some).collect()
}

/// The names in `Some resources are remaining: pods. has 1 resource instances, …` and in
/// `… has finalizers remaining: a/b in 1 resource instances, …`.
pub fn remaining(report: Option<&Message>) -> Vec<&str> {
    let text = report.map_or("", Message::to_parse);
    let items = text.split_once("remaining: ").map_or(text, |(_, items)| items).split(", ");
    let whole = items.filter(|item| item.ends_with(" resource instances"));
    whole.filter_map(|item| Some(item.split_once(' ')?.0.trim_end_matches('.'))).collect()
}
