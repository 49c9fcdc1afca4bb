//! The probes, the metrics, the report and the page.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, Response, StatusCode};
use http_body_util::Full;
use prometheus::{Registry, TextEncoder};
use tokio::sync::{Mutex, watch};

use super::api;
use super::client::Client;
use super::liveness::Liveness;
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

const TEXT: &str = "text/plain; charset=utf-8";
const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub type SiteResponse = Response<Full<Bytes>>;
/// A status, a content type and a body.
type Rendered = (StatusCode, &'static str, Vec<u8>);

pub struct Site {
    snapshots: watch::Receiver<Arc<Snapshot>>,
    history: Option<History>,
    liveness: Liveness,
    registry: Registry,
    /// Separate, so that no reader of reports holds up Prometheus.
    scrapes: Queue,
    reports: Queue,
    /// The turn of the reports that may wait for the history.
    turn_apart: Arc<Mutex<()>>,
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
        let (history, scrapes, reports, turn_apart) = Default::default();
        let liveness = Liveness::new(snapshots.clone());
        Ok(Self { snapshots, history, liveness, registry, scrapes, reports, turn_apart })
    }

    pub fn with_history(self, history: History) -> Self {
        Self { history: Some(history), ..self }
    }

    pub fn fixed(snapshot: Arc<Snapshot>) -> Self {
        Self::live(watch::channel(snapshot).1, Registry::new()).expect("the registry is empty")
    }

    pub(super) async fn answer(&self, request: &Parts, client: Arc<Client>) -> SiteResponse {
        if request.method != Method::GET && request.method != Method::HEAD {
            let mut answer = text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n");
            answer.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
            return answer;
        }
        let (path, query) = (request.uri.path(), request.uri.query().unwrap_or_default());
        match path {
            HEALTH if self.liveness.is_stalled(Instant::now()) => {
                unavailable("the engine has stopped\n")
            }
            READINESS if !self.snapshots.borrow().ready => unavailable("not ready\n"),
            HEALTH | READINESS => text(StatusCode::OK, "ok\n"),
            METRICS => self.in_turn(&self.scrapes, client, |_| self.metrics()).await,
            api::FINDINGS => self.findings(query, client).await,
            _ => {
                let (path, query) = (path.to_owned(), query.to_owned());
                self.apart(client, move |view| other_route(view, &path, &query)).await
            }
        }
    }

    fn metrics(&self) -> Rendered {
        match TextEncoder::new().encode_to_string(&self.registry.gather()) {
            Ok(page) => (StatusCode::OK, METRICS_TYPE, page.into_bytes()),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string().into_bytes()),
        }
    }

    async fn findings(&self, query: &str, client: Arc<Client>) -> SiteResponse {
        let now = self.snapshots.borrow().generated_at;
        let filter = match Filter::parse(query, &checks::descriptors(), now) {
            Ok(filter) => filter,
            Err(why) => {
                return respond(StatusCode::BAD_REQUEST, TEXT, (printable(&why) + "\n").into());
            }
        };
        let needs_history = filter.state != State::Firing;
        let render = move |view: &View| from_api(api::findings(view.snapshot, view, &filter));
        if needs_history {
            return self.apart(client, render).await;
        }
        self.in_turn(&self.reports, client, render).await
    }

    /// For what never waits for the history.
    async fn in_turn(
        &self,
        queue: &Queue,
        client: Arc<Client>,
        render: impl FnOnce(&View) -> Rendered,
    ) -> SiteResponse {
        let _turn = queue.turn.lock().await;
        tokio::task::yield_now().await;
        queue.unsent.make_room().await;
        let snapshot = self.snapshots.borrow().clone();
        let (status, content_type, body) =
            render(&View { snapshot: &snapshot, history: self.history.as_ref() });
        respond(status, content_type, queue.unsent.track(body, client))
    }

    /// On another thread, so that a slow disk holds up no probe and no scrape.
    async fn apart(
        &self,
        client: Arc<Client>,
        render: impl FnOnce(&View) -> Rendered + Send + 'static,
    ) -> SiteResponse {
        let turn = self.turn_apart.clone().lock_owned().await;
        self.reports.unsent.make_room().await;
        let (snapshot, history) = (self.snapshots.borrow().clone(), self.history.clone());
        // It holds the turn, because the rendering goes on if the client leaves.
        let rendering = tokio::task::spawn_blocking(move || {
            (render(&View { snapshot: &snapshot, history: history.as_ref() }), turn)
        });
        let Ok(((status, content_type, body), _turn)) = rendering.await else {
            return text(StatusCode::INTERNAL_SERVER_ERROR, "this is a bug in Plumbline\n");
        };
        respond(status, content_type, self.reports.unsent.track(body, client))
    }
}

fn other_route(view: &View, path: &str, query: &str) -> Rendered {
    if let Some(id) = path.strip_prefix(api::FINDINGS).and_then(|rest| rest.strip_prefix('/')) {
        return from_api(api::finding(view.snapshot, view, id));
    }
    let Some(page) = page::route(view.snapshot, view, path, query) else {
        return (StatusCode::NOT_FOUND, TEXT, b"not found\n".into());
    };
    let status = StatusCode::from_u16(page.status).unwrap_or_default();
    (status, page.content_type, page.body.into_bytes())
}

fn from_api(answer: api::Answer) -> Rendered {
    match answer {
        Ok(body) => (StatusCode::OK, "application/json", body),
        Err((status, why)) => (status, TEXT, (why + "\n").into_bytes()),
    }
}

pub fn text(status: StatusCode, body: impl Into<Bytes>) -> SiteResponse {
    respond(status, TEXT, body.into())
}

fn unavailable(why: &'static str) -> SiteResponse {
    text(StatusCode::SERVICE_UNAVAILABLE, why)
}

fn respond(status: StatusCode, content_type: &'static str, body: Bytes) -> SiteResponse {
    let mut answer = Response::new(Full::new(body));
    *answer.status_mut() = status;
    if status == StatusCode::SERVICE_UNAVAILABLE {
        answer.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    let is_icon = content_type == page::ICON_TYPE;
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, if is_icon { "max-age=31536000" } else { "no-store" }),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, page::CONTENT_SECURITY_POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
    ] {
        answer.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    answer
}
