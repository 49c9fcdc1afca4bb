//! `POST /intake/audit` and `POST /intake/admission`.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Body;
use parking_lot::Mutex;
use tokio::sync::mpsc::Sender;

use super::batches::BatchDecoder;
use super::body::{BodyError, MemoryBudget};
use super::credentials::TokenFile;
use crate::daemon::server::response::{Response, json, method_not_allowed, text, unavailable};
use crate::decode::audit::{SKIPPED_LINES, admission};
use crate::model::observation::Observation;
use crate::model::time::Wall;

/// The API server's default batch of 400 records fits with bodies of 40 KiB each.
const MAX_BATCH: usize = 16 << 20;
/// A review holds at most two objects of 3 MiB.
const MAX_REVIEW: usize = 8 << 20;
/// The queue is full for moments during a relist. The API server waits one second for a review.
const WAIT_FOR_QUEUE: Duration = Duration::from_millis(250);
/// A batch of the default size is decoded in a few milliseconds.
const WAIT_FOR_TURN: Duration = Duration::from_secs(5);
const AUDIT_ROUTE: &str = "/intake/audit";

/// The API server's time of day, as near as it is known.
pub type WallClock = Box<dyn Fn() -> Wall + Send + Sync>;

pub struct Routes {
    token: Option<TokenFile>,
    admission: bool,
    inbox: Sender<Vec<Observation>>,
    clock: WallClock,
    /// Separate, so that callers without a token cannot crowd out those with one.
    batches: MemoryBudget,
    reviews: MemoryBudget,
    decoder: BatchDecoder,
    losses: Mutex<Losses>,
}

/// Kept here until the queue, whose being full may be the very cause, has room for them.
#[derive(Default)]
struct Losses {
    unreported: BTreeMap<&'static str, u64>,
    /// Why audit records were last lost for good.
    lost_records: Option<String>,
    warned_of: Vec<&'static str>,
}

impl Routes {
    pub(super) fn new(
        token: Option<TokenFile>,
        admission: bool,
        inbox: Sender<Vec<Observation>>,
        clock: WallClock,
    ) -> Self {
        let (batches, reviews) = (MemoryBudget::new(MAX_BATCH), MemoryBudget::new(MAX_REVIEW));
        let decoder = BatchDecoder::start();
        Self { token, admission, inbox, clock, batches, reviews, decoder, losses: Mutex::default() }
    }

    pub async fn answer(&self, request: Request<impl Body<Data = Bytes> + Unpin>) -> Response {
        let offered = request.headers().get(AUTHORIZATION).cloned();
        let offered = offered.as_ref().map_or(&[][..], HeaderValue::as_bytes);
        match (request.uri().path(), &self.token) {
            ("/intake/admission", token) if self.admission => {
                let is_verified = match token {
                    Some(token) if !offered.is_empty() => {
                        token.admits(offered).await.unwrap_or(false)
                    }
                    _ => false,
                };
                self.review(request.into_body(), is_verified).await
            }
            (AUDIT_ROUTE, Some(token)) if request.method() == Method::POST => {
                match token.admits(offered).await {
                    Ok(true) => self.batch(request.into_body()).await,
                    Ok(false) => self.unauthorized(request.into_body()).await,
                    Err(error) => {
                        self.lose("audit-batches-refused", 1, &error.to_string());
                        unavailable("the token file cannot be read")
                    }
                }
            }
            (AUDIT_ROUTE, Some(_)) => method_not_allowed("POST", "use POST"),
            _ => text(StatusCode::NOT_FOUND, "no such route, or it is not switched on"),
        }
    }

    async fn unauthorized(&self, body: impl Body<Data = Bytes> + Unpin) -> Response {
        self.lose("audit-batches-unauthorized", 1, "a sender has no token, or the wrong one");
        MemoryBudget::new(0).receive(body).await;
        text(StatusCode::UNAUTHORIZED, "a valid bearer token is needed")
    }

    async fn batch(&self, body: impl Body<Data = Bytes> + Unpin) -> Response {
        let mut received = self.batches.receive(body).await;
        if let Some(error) = received.error {
            return self.refuse(error);
        }
        let Ok(turn) = tokio::time::timeout(WAIT_FOR_TURN, self.decoder.turn()).await else {
            return self.refuse(BodyError::Busy);
        };
        let (requests, tally) = match turn.decode(std::mem::take(&mut received.bytes)).await {
            Ok(decoded) => decoded,
            Err(error) => return self.refuse(error),
        };
        if !requests.is_empty() && self.inbox.send_timeout(requests, WAIT_FOR_QUEUE).await.is_err()
        {
            return self.refuse(BodyError::Busy);
        }
        if let Some(gap) = tally.gap(AUDIT_ROUTE) {
            self.lose(SKIPPED_LINES, tally.skipped, &gap.detail);
            self.losses.lock().lost_records = Some(gap.detail);
        }
        let is_useless = tally.records == 0 && tally.skipped > 0;
        let status = if is_useless { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        text(status, format!("records: {}, skipped: {}", tally.records, tally.skipped))
    }

    fn refuse(&self, error: BodyError) -> Response {
        let (status, what, why) = match error {
            BodyError::TooLarge => (
                StatusCode::PAYLOAD_TOO_LARGE,
                "audit-batches-too-large",
                "a batch may be at most 16 MiB, or 64 MiB uncompressed: send smaller ones",
            ),
            BodyError::Busy => (
                StatusCode::TOO_MANY_REQUESTS,
                "audit-batches-deferred",
                "the queue is full: try again",
            ),
            BodyError::Broken => (
                StatusCode::REQUEST_TIMEOUT,
                "audit-batches-refused",
                "the request body is incomplete",
            ),
        };
        self.lose(what, 1, why);
        // A sender tries again after the other refusals.
        if status == StatusCode::PAYLOAD_TOO_LARGE {
            self.losses.lock().lost_records = Some(format!("a batch was refused; {why}"));
        }
        text(status, why)
    }

    /// Always allows the request.
    async fn review(&self, body: impl Body<Data = Bytes> + Unpin, is_verified: bool) -> Response {
        let review = admission::decode(&self.reviews.receive(body).await.bytes, (self.clock)());
        if !review.is_complete {
            self.lose("admission-reviews", 1, "a review was broken or too large");
        }
        if let Some(mut request) = review.request {
            request.caller.is_unverified = !is_verified;
            let observations = vec![Observation::Request(Box::new(request))];
            if self.inbox.send_timeout(observations, WAIT_FOR_QUEUE).await.is_err() {
                self.lose("admission-reviews", 1, "the queue is full");
            }
        }
        let version = match review.api_version.as_str() {
            old @ "admission.k8s.io/v1beta1" => old,
            _ => "admission.k8s.io/v1",
        };
        let verdict = serde_json::json!({
            "apiVersion": version,
            "kind": "AdmissionReview",
            "response": {"uid": review.uid, "allowed": true},
        });
        json(verdict.to_string())
    }

    /// Logs the first of each kind; the metric has the rest.
    fn lose(&self, what: &'static str, count: u64, why: &str) {
        let mut losses = self.losses.lock();
        *losses.unreported.entry(what).or_default() += count;
        if !losses.warned_of.contains(&what) {
            losses.warned_of.push(what);
            tracing::warn!(what, why, "the intake dropped data");
        }
    }

    pub async fn report_losses(&self) {
        let observations = {
            let mut losses = self.losses.lock();
            let counts = std::mem::take(&mut losses.unreported);
            let lost = losses.lost_records.take();
            let lost = lost.map(|cause| Observation::Lost(AUDIT_ROUTE.to_owned(), cause));
            let drops = counts.into_iter().map(|(what, count)| Observation::Dropped(what, count));
            drops.chain(lost).collect::<Vec<_>>()
        };
        if !observations.is_empty() {
            let _ = self.inbox.send(observations).await;
        }
    }
}
