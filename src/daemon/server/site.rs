//! The probes, the metrics, the report and the page.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::LOCATION;
use http::request::Parts;
use http::{Method, StatusCode};
use prometheus::{Registry, TextEncoder};
use tokio::sync::{Mutex, watch};

use super::api;
use super::client::Client;
use super::response::{Response, method_not_allowed, text, unavailable, with_type};
use super::unsent::Unsent;
use crate::checks;
use crate::finding::snapshot::Snapshot;
use crate::outputs::filter::{Filter, State};
use crate::outputs::history::{History, View};
use crate::outputs::metrics::SnapshotCollector;
use crate::outputs::{page, printable};

pub const HEALTH: &str = "/healthz";
pub const READINESS: &str = "/readyz";
pub const METRICS: &str = "/metrics";

const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// The engine publishes every few seconds. A restart has a cost, so be slow to ask for one.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub struct Site {
    snapshots: watch::Receiver<Arc<Snapshot>>,
    history: Option<History>,
    liveness: Liveness,
    registry: Registry,
    /// Separate, so that no reader of reports holds up Prometheus.
    scrapes: Queue,
    reports: Queue,
    /// Held by the one report at a time that may wait for the history.
    thread_turn: Arc<Mutex<()>>,
}

#[derive(Default)]
struct Queue {
    /// Renderings take turns, so that a probe waits for one of each queue at most.
    turn: Mutex<()>,
    unsent: Unsent,
}

impl Site {
    pub fn live(
        snapshots: watch::Receiver<Arc<Snapshot>>,
        registry: Registry,
    ) -> prometheus::Result<Self> {
        let current = snapshots.clone();
        registry.register(Box::new(SnapshotCollector::new(move || current.borrow().clone())))?;
        let (history, scrapes, reports, thread_turn) = Default::default();
        let liveness = Liveness::new(snapshots.clone());
        Ok(Self { snapshots, history, liveness, registry, scrapes, reports, thread_turn })
    }

    pub fn with_history(self, history: History) -> Self {
        Self { history: Some(history), ..self }
    }

    pub fn fixed(snapshot: Arc<Snapshot>) -> Self {
        Self::live(watch::channel(snapshot).1, Registry::new()).expect("the registry is empty")
    }

    pub(super) async fn answer(&self, request: &Parts, client: Arc<Client>) -> Response {
        if request.method != Method::GET && request.method != Method::HEAD {
            return method_not_allowed("GET, HEAD", "only GET and HEAD");
        }
        let (path, query) = (request.uri.path(), request.uri.query().unwrap_or_default());
        match path {
            HEALTH if self.liveness.is_stalled(Instant::now()) => {
                unavailable("the engine has stopped")
            }
            READINESS if !self.snapshots.borrow().ready => unavailable("not ready"),
            HEALTH | READINESS => text(StatusCode::OK, "ok"),
            METRICS => self.render_here(&self.scrapes, client, |_| self.metrics()).await,
            api::FINDINGS => self.findings(query, client).await,
            _ => {
                let (path, query) = (path.to_owned(), query.to_owned());
                self.render_on_thread(client, move |view| other_route(view, &path, &query)).await
            }
        }
    }

    fn metrics(&self) -> Response<Vec<u8>> {
        match TextEncoder::new().encode_to_string(&self.registry.gather()) {
            Ok(page) => with_type(StatusCode::OK, METRICS_TYPE, page),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }

    async fn findings(&self, query: &str, client: Arc<Client>) -> Response {
        let now = self.snapshots.borrow().generated_at;
        let filter = match Filter::parse(query, &checks::descriptors(), now) {
            Ok(filter) => filter,
            Err(why) => return text(StatusCode::BAD_REQUEST, printable(&why)),
        };
        let needs_history = filter.state != State::Firing;
        let render = move |view: &View| api::findings(view.snapshot, view, &filter);
        if needs_history {
            return self.render_on_thread(client, render).await;
        }
        self.render_here(&self.reports, client, render).await
    }

    /// For what never waits for the history.
    async fn render_here(
        &self,
        queue: &Queue,
        client: Arc<Client>,
        render: impl FnOnce(&View) -> Response<Vec<u8>>,
    ) -> Response {
        let _turn = queue.turn.lock().await;
        tokio::task::yield_now().await;
        queue.unsent.make_room().await;
        let snapshot = self.snapshots.borrow().clone();
        let response = render(&View { snapshot: &snapshot, history: self.history.as_ref() });
        response.map(|body| queue.unsent.track(body, client).into())
    }

    /// So that a slow disk holds up no probe and no scrape.
    async fn render_on_thread(
        &self,
        client: Arc<Client>,
        render: impl FnOnce(&View) -> Response<Vec<u8>> + Send + 'static,
    ) -> Response {
        let turn = self.thread_turn.clone().lock_owned().await;
        self.reports.unsent.make_room().await;
        let (snapshot, history) = (self.snapshots.borrow().clone(), self.history.clone());
        // The thread holds the turn, because the rendering goes on if the client leaves.
        let rendering = tokio::task::spawn_blocking(move || {
            (render(&View { snapshot: &snapshot, history: history.as_ref() }), turn)
        });
        match rendering.await {
            Ok((response, _turn)) => {
                response.map(|body| self.reports.unsent.track(body, client).into())
            }
            Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "this is a bug in Plumbline"),
        }
    }
}

fn other_route(view: &View, path: &str, query: &str) -> Response<Vec<u8>> {
    if let Some(id) = path.strip_prefix(api::FINDINGS).and_then(|rest| rest.strip_prefix('/')) {
        return api::finding(view.snapshot, view, id);
    }
    let Some(page) = page::route(view.snapshot, view, path, query) else {
        return text(StatusCode::NOT_FOUND, "not found");
    };
    let status = StatusCode::from_u16(page.status).unwrap_or_default();
    let mut response = with_type(status, page.content_type, page.body);
    let location = page.location.and_then(|location| location.try_into().ok());
    response.headers_mut().extend(location.map(|location| (LOCATION, location)));
    response
}

/// Whether the engine still publishes snapshots. It counts silence from the first probe that
/// found no new one, so that a process which was itself suspended is not taken for stuck.
struct Liveness(parking_lot::Mutex<(watch::Receiver<Arc<Snapshot>>, Option<Instant>)>);

impl Liveness {
    fn new(snapshots: watch::Receiver<Arc<Snapshot>>) -> Self {
        Self(parking_lot::Mutex::new((snapshots, None)))
    }

    fn is_stalled(&self, now: Instant) -> bool {
        let (snapshots, silent_since) = &mut *self.0.lock();
        // Without a sender the snapshot is a fixed one: a daemon exits when its engine dies.
        if snapshots.has_changed().unwrap_or(true) {
            snapshots.mark_unchanged();
            *silent_since = None;
            return false;
        }
        now.duration_since(*silent_since.get_or_insert(now)) > MAX_SILENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_that_publishes_nothing_for_a_minute_is_stalled_until_it_does() {
        let (engine, snapshots) = watch::channel(Arc::default());
        let (liveness, start) = (Liveness::new(snapshots), Instant::now());
        assert!(!liveness.is_stalled(start));
        assert!(!liveness.is_stalled(start + MAX_SILENCE / 2));
        assert!(liveness.is_stalled(start + MAX_SILENCE * 2));
        engine.send_replace(Arc::default());
        assert!(!liveness.is_stalled(start + MAX_SILENCE * 3));
    }
}
