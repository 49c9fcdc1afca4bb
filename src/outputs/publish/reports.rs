//! Keeps the reports in step with the plan.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use hashbrown::HashMap;
use kube::api::{Api, PostParams};
use kube::core::{ApiResource, ObjectMeta};
use kube_runtime::reflector::store::Writer;
use kube_runtime::reflector::{ObjectRef, Store};
use kube_runtime::{WatchStreamExt, reflector, watcher};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::api::{AccessCheck, Connection, MAX_WRITES_PER_ROUND, Permission, RequestError};
use super::merge::OwnResults;
use super::plan::{Plan, ReportApi};
use super::report::{Report, ReportResult};
use crate::model::own::OWN_NAME;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// For each report.
const WRITE_AT_MOST_EVERY: Duration = Duration::from_secs(5);
/// This many in a row are no race.
const MAX_LOST_RACES: u32 = 3;
const NOT_SERVED: &str = "the cluster serves neither openreports.io/v1alpha1 nor wgpolicyk8s.io/v1alpha2 or v1beta1; install the CRDs of one";

#[derive(Default)]
pub struct Reports {
    access: AccessCheck,
    collections: Vec<Collection>,
}

/// Plumbline's reports of one type, in one namespace or in all.
struct Collection {
    api: ReportApi,
    namespace: String,
    store: Store<Report>,
    list_failure: watch::Receiver<Option<RequestError>>,
    /// By namespace. `None` until the first list is in.
    progress: Option<HashMap<String, Progress>>,
    /// The server has refused `critical` or `info`.
    has_older_crd: bool,
    /// Dropping it ends the watch.
    _watching: JoinSet<()>,
}

#[derive(Default)]
struct Progress {
    own_results: OwnResults,
    tried: Option<Instant>,
    lost_races: u32,
    failure: Option<RequestError>,
}

impl Reports {
    /// Returns what stands in the way, if anything.
    pub async fn write(&mut self, connection: &Connection, plan: &Plan) -> Option<String> {
        self.watch_served(connection, plan);
        let Some(group) = self.collections.first().map(|first| first.api.resource.group.clone())
        else {
            return Some(NOT_SERVED.to_owned());
        };
        let is_in_use = |collection: &Collection| collection.api.resource.group == group;
        let in_use = || self.collections.iter().filter(|collection| is_in_use(collection));
        let has_both_types = in_use().any(|collection| collection.api.namespaced)
            && (in_use().any(|collection| !collection.api.namespaced) || !plan.scope.is_empty());
        let needed = in_use().map(Collection::permission).collect();
        let mut problem = self.access.missing(connection, needed).await;

        for collection in &mut self.collections {
            // The reports of the other group, from before this one was installed, are emptied.
            let is_in_use = is_in_use(collection);
            let was_forbidden = collection.write(connection, plan, is_in_use).await;
            if was_forbidden && is_in_use {
                self.access.ask_again();
            }
            problem = problem.or_else(|| collection.failure().filter(|_| is_in_use));
        }
        problem.or_else(|| {
            (!has_both_types).then(|| {
                format!("{group} serves only one of its two kinds of report; install both CRDs")
            })
        })
    }

    fn watch_served(&mut self, connection: &Connection, plan: &Plan) {
        let mut running = std::mem::take(&mut self.collections);
        for api in &plan.report_apis {
            let everywhere = plan.scope.is_empty().then_some("");
            let scope = plan.scope.iter().map(String::as_str).filter(|_| api.namespaced);
            for namespace in scope.chain(everywhere) {
                let is_same =
                    |known: &Collection| known.api == *api && known.namespace == namespace;
                self.collections.push(match running.iter().position(is_same) {
                    Some(place) => running.swap_remove(place),
                    None => Collection::watch(connection, api, namespace),
                });
            }
        }
    }
}

impl Collection {
    fn watch(connection: &Connection, api: &ReportApi, namespace: &str) -> Self {
        let writer = Writer::new(api.resource.clone());
        let store = writer.as_reader();
        let (failures, list_failure) = watch::channel(None);
        let mut watching = JoinSet::new();
        let reports = reports_in(connection, &api.resource, namespace);
        watching.spawn(reflect(reports, writer, failures, connection.settings.longest_backoff));
        let (api, namespace) = (api.clone(), namespace.to_owned());
        Self {
            api,
            namespace,
            store,
            list_failure,
            progress: None,
            has_older_crd: false,
            _watching: watching,
        }
    }

    fn permission(&self) -> Permission {
        Permission {
            verbs: &["list", "watch", "create", "update"],
            group: self.api.resource.group.clone(),
            plural: self.api.resource.plural.clone(),
            namespace: self.namespace.clone(),
        }
    }

    /// Whether the report of that namespace, or the cluster's, belongs here.
    fn holds(&self, namespace: &str) -> bool {
        self.api.namespaced != namespace.is_empty()
            && (self.namespace.is_empty() || self.namespace == namespace)
    }

    /// Returns whether a write was forbidden.
    async fn write(&mut self, connection: &Connection, plan: &Plan, is_in_use: bool) -> bool {
        if self.store.wait_until_ready().now_or_never().is_none() {
            return false;
        }
        let planned = plan.reports.keys().filter(|namespace| is_in_use && self.holds(namespace));
        let stored = self.store.state();
        let mut namespaces: BTreeSet<String> = planned.cloned().collect();
        namespaces.extend(stored.iter().map(|report| namespace_of(report)));
        namespaces.retain(|namespace| !plan.terminating.contains(namespace));

        let progress = self.progress.get_or_insert_with(|| {
            let inherit = |report: &Report| Progress {
                own_results: OwnResults::inheriting(&report.results),
                ..Progress::default()
            };
            stored.iter().map(|report| (namespace_of(report), inherit(report))).collect()
        });
        // A report that was just created may not be in the store yet.
        let is_recent = |at: Instant| at.elapsed() < connection.settings.longest_backoff;
        progress.retain(|namespace, progress| {
            namespaces.contains(namespace)
                || progress.failure.is_none() && progress.tried.is_some_and(is_recent)
        });
        let mut turns: Vec<String> = namespaces.into_iter().collect();
        turns.sort_by_key(|namespace| progress.get(namespace).and_then(|known| known.tried));

        let (api, mut writes) = (&self.api.resource, 0);
        for namespace in turns {
            let wanted = plan.reports.get(&namespace).filter(|_| is_in_use);
            let mut key = ObjectRef::new_with(OWN_NAME, api.clone());
            key.namespace = Some(namespace.clone()).filter(|name| !name.is_empty());
            let stored = self.store.get(&key);
            let progress = progress.entry_ref(&namespace).or_default();
            let pause = match progress.failure {
                Some(_) => connection.settings.longest_backoff.max(WRITE_AT_MOST_EVERY),
                None => WRITE_AT_MOST_EVERY,
            };
            if progress.tried.is_some_and(|at| at.elapsed() < pause) {
                continue;
            }
            let before = stored.as_ref().map_or(&[][..], |report| &report.results);
            let wanted = wanted.map_or(&[][..], Vec::as_slice);
            let older = (self.has_older_crd)
                .then(|| Vec::from_iter(wanted.iter().map(ReportResult::with_older_severity)));
            let wanted = older.as_deref().unwrap_or(wanted);
            let (results, own_results) =
                progress.own_results.merge(before, wanted, &plan.visibility, connection.now());
            if results == before {
                *progress = Progress { own_results, tried: progress.tried, ..Progress::default() };
                continue;
            }
            let outcome = store(connection, api, &namespace, stored.as_deref(), results).await;
            if outcome == Err(RequestError::UnknownSeverity) && !self.has_older_crd {
                self.has_older_crd = true;
                return false;
            }
            progress.note(outcome.clone().map(|()| own_results));
            writes += 1;
            if writes >= MAX_WRITES_PER_ROUND || progress.failure.is_some() {
                return outcome == Err(RequestError::Forbidden);
            }
        }
        false
    }

    fn failure(&self) -> Option<String> {
        let ApiResource { plural, group, .. } = &self.api.resource;
        if let Some(error) = &*self.list_failure.borrow() {
            return Some(format!("{plural}.{group} cannot be listed: {error}"));
        }
        let failures = (self.progress.as_ref()?.iter())
            .filter_map(|(namespace, progress)| Some((namespace, progress.failure.as_ref()?)));
        let (namespace, error) = failures.min_by_key(|(namespace, _)| *namespace)?;
        let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        Some(match error {
            RequestError::Conflict => format!(
                "{plural}.{group}/{OWN_NAME}{place} keeps changing, or is another tool's: it needs the label {MANAGED_BY}={OWN_NAME}"
            ),
            _ => format!("{plural}.{group}/{OWN_NAME}{place} cannot be written: {error}"),
        })
    }
}

impl Progress {
    fn note(&mut self, outcome: Result<OwnResults, RequestError>) {
        let tried = Some(Instant::now());
        self.tried = tried;
        match outcome {
            Ok(own_results) => *self = Self { own_results, tried, ..Self::default() },
            // Probably something has just changed or gone, and the watches will say so.
            Err(
                error @ (RequestError::Conflict
                | RequestError::Terminating
                | RequestError::NotFound),
            ) => {
                self.lost_races += 1;
                self.failure = (self.lost_races >= MAX_LOST_RACES).then_some(error);
            }
            Err(error) => self.failure = Some(error),
        }
    }
}

fn namespace_of(report: &Report) -> String {
    report.metadata.namespace.clone().unwrap_or_default()
}

fn reports_in(connection: &Connection, api: &ApiResource, namespace: &str) -> Api<Report> {
    match namespace {
        "" => Api::all_with(connection.kube(), api),
        _ => Api::namespaced_with(connection.kube(), namespace, api),
    }
}

/// An update carries the resourceVersion that was merged, so no replica undoes another's change.
async fn store(
    connection: &Connection,
    api: &ApiResource,
    namespace: &str,
    stored: Option<&Report>,
    results: Vec<ReportResult>,
) -> Result<(), RequestError> {
    let (reports, params) = (reports_in(connection, api, namespace), PostParams::default());
    if let Some(stored) = stored {
        let report = Report::new(api, stored.metadata.clone(), results);
        return connection.paced(reports.replace(OWN_NAME, &params, &report)).await.map(drop);
    }
    let metadata = ObjectMeta {
        name: Some(OWN_NAME.to_owned()),
        labels: Some([(MANAGED_BY.to_owned(), OWN_NAME.to_owned())].into()),
        ..ObjectMeta::default()
    };
    connection.paced(reports.create(&params, &Report::new(api, metadata, results))).await.map(drop)
}

/// The selectors keep the reports of other tools out of the store, and so out of reach.
async fn reflect(
    reports: Api<Report>,
    writer: Writer<Report>,
    list_failure: watch::Sender<Option<RequestError>>,
    longest_backoff: Duration,
) {
    let own = watcher::Config::default()
        .labels(&format!("{MANAGED_BY}={OWN_NAME}"))
        .fields(&format!("metadata.name={OWN_NAME}"))
        .page_size(20);
    let changes = watcher(reports, own).modify(|report| report.metadata.managed_fields = None);
    let mut changes = std::pin::pin!(reflector(writer, changes));
    let mut pause = Duration::ZERO;
    while let Some(change) = changes.next().await {
        match change {
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
            Ok(_) => {
                list_failure.send_replace(None);
                pause = Duration::ZERO;
            }
            Err(error) => {
                if let watcher::Error::InitialListFailed(cause) = error {
                    list_failure.send_replace(Some(cause.into()));
                }
                pause = (pause * 2 + Duration::from_secs(1)).min(longest_backoff);
                sleep(pause).await;
            }
        }
    }
}
