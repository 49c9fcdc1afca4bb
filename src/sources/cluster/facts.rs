//! Answers the engine's queries for evidence. Each object is reduced to its facts as it arrives.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::sync::Notify;

use super::client::{Failure, Request};
use super::list::List;
use super::lock::lock;
use super::shared::Shared;
use crate::decode::api::list_page::{FactsOf, Objects};
use crate::evidence::keep_recent;
use crate::model::event::Event;
use crate::model::facts::{Facts, Query, Selector, Unreadable};
use crate::model::observation::{Item, Observation};

/// A longer list is not evidence about one suspect.
const MAX_OBJECTS: usize = 10_000;
/// Where client-go stores the Events about cluster-scoped objects.
const DEFAULT_NAMESPACE: &str = "default";

/// The engine keeps few queries in flight, which bounds it.
#[derive(Default)]
pub struct Queue {
    waiting: Mutex<VecDeque<Query>>,
    filled: Notify,
}

impl Queue {
    pub fn push(&self, query: Query) {
        lock(&self.waiting).push_back(query);
        self.filled.notify_one();
    }

    /// Queries that one list answers.
    pub async fn next(&self) -> Vec<Query> {
        loop {
            if let Some(queries) = self.take() {
                return queries;
            }
            self.filled.notified().await;
        }
    }

    /// Events are not cached, so etcd reads all of a namespace's for any selector. Those who wait
    /// for the same namespace therefore share one list.
    fn take(&self) -> Option<Vec<Query>> {
        let mut waiting = lock(&self.waiting);
        let first = waiting.pop_front()?;
        let shares_list = |query: &Query| {
            is_for_events(&first) && is_for_events(query) && query.namespace == first.namespace
        };
        let (mut queries, rest): (VecDeque<_>, _) = waiting.drain(..).partition(shares_list);
        *waiting = rest;
        queries.push_front(first);
        Some(queries.into())
    }
}

fn is_for_events(query: &Query) -> bool {
    matches!(query.selector, Selector::Events(..))
}

impl From<Failure> for Unreadable {
    fn from(failure: Failure) -> Self {
        match failure.code() {
            Some(403) => Self::Forbidden,
            _ if failure.is_bad_request() => Self::Undecodable,
            _ => Self::Failed,
        }
    }
}

pub async fn answer(shared: &Shared, queries: Vec<Query>) {
    let Some(first) = queries.first() else { return };
    let answers: Vec<Result<Facts, Unreadable>> = if is_for_events(first) {
        match events(shared, first, &queries).await {
            Ok(each) => each.into_iter().map(|events| Ok(Facts::Events(events.into()))).collect(),
            Err(why) => vec![Err(why); queries.len()],
        }
    } else {
        vec![objects(shared, first).await]
    };
    let answered = queries.into_iter().zip(answers);
    shared.tell(answered.map(|(query, answer)| Observation::Facts(query, answer)).collect()).await;
}

pub async fn objects(shared: &Shared, query: &Query) -> Result<Facts, Unreadable> {
    let request = Request::list_for_facts(&query.api, &query.namespace);
    let request = match &query.selector {
        Selector::Named(name) => request.named(name),
        Selector::OfService(service) => request.with_list_params(|params| {
            params.labels(&format!("kubernetes.io/service-name={service}"))
        }),
        Selector::All | Selector::Events(..) | Selector::Versions(_) => request,
    };
    let decoder = shared.decoder();
    let reader = FactsOf(&decoder, &query.api);
    let mut list = List::new(&shared.client, request, reader, shared.settings());
    let mut objects = Vec::new();
    while let Some(items) = list.batch().await? {
        for item in items {
            objects.push(item.ok_or(Unreadable::Undecodable)?);
        }
        if objects.len() > MAX_OBJECTS {
            return Err(Unreadable::Undecodable);
        }
    }
    // An aggregated API may ignore a selector.
    objects.retain(|facts| query.selector.selects(facts));
    Ok(Facts::Objects(objects.into()))
}

/// The Events for each of the queries, which all have the namespace of the first.
async fn events(
    shared: &Shared,
    first: &Query,
    queries: &[Query],
) -> Result<Vec<Vec<Event>>, Unreadable> {
    let namespace = if first.namespace.is_empty() { DEFAULT_NAMESPACE } else { &first.namespace };
    let request = Request::list(&first.api, namespace, true);
    let request = match (&first.selector, queries.len()) {
        (Selector::Events(_, _, name), 1) => request.with_field("involvedObject.name", name),
        _ => request,
    };
    let decoder = shared.decoder();
    let mut list =
        List::new(&shared.client, request, Objects(&decoder, &first.api), shared.settings());
    let mut each = vec![Vec::new(); queries.len()];
    while let Some(items) = list.batch().await? {
        for decoded in items.into_iter().flatten() {
            let Item::Event(event) = decoded.item else { continue };
            let is_about = |query: &Query| match &query.selector {
                Selector::Events(uid, kind, name) => event.regarding.is(*uid, kind, name),
                _ => false,
            };
            if let Some((_, events)) =
                queries.iter().zip(&mut each).find(|(query, _)| is_about(query))
            {
                keep_recent(events, *event);
            }
        }
    }
    Ok(each)
}
