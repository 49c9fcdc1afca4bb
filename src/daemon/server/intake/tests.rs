//! What cannot be brought about from outside: a queue that stays full.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::sync::mpsc::{Receiver, channel};

use super::*;
use crate::model::time::Wall;

struct Jammed {
    routes: Routes,
    queue: Receiver<Vec<Observation>>,
    _token: tempfile::NamedTempFile,
}

impl Jammed {
    fn new() -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "secret\n").unwrap();
        let (inbox, queue) = channel(1);
        inbox.try_send(Vec::new()).unwrap();
        let token = Some(TokenFile(file.path().into()));
        Self {
            routes: Routes::new(token, true, inbox, Box::new(Wall::default)),
            queue,
            _token: file,
        }
    }

    async fn post(&self, route: &str, body: &Value) -> http::Response<Full<Bytes>> {
        let request = http::Request::post(route).header("authorization", "Bearer secret");
        self.routes.answer(request.body(Full::<Bytes>::from(body.to_string())).unwrap()).await
    }
}

#[tokio::test]
async fn a_full_queue_makes_the_audit_sender_retry() {
    let mut intake = Jammed::new();
    let record = json!({
        "auditID": "a", "stage": "ResponseComplete", "verb": "delete", "objectRef": {"resource": "pods"},
        "responseStatus": {"code": 200}, "stageTimestamp": "2026-01-01T10:00:00Z",
    });
    let refusal = intake.post("/intake/audit", &record).await;
    assert_eq!(refusal.status(), 429);
    assert_eq!(refusal.headers()["retry-after"], "1");

    intake.queue.recv().await;
    assert_eq!(intake.post("/intake/audit", &record).await.status(), 200);
    // One for the pod's delete, and one for the write that it is.
    let delivered = intake.queue.recv().await.unwrap();
    assert!(matches!(delivered[..], [Observation::Request(_), Observation::Request(_)]));
}

#[tokio::test]
async fn a_full_queue_denies_no_delete_and_the_loss_is_counted() {
    let mut intake = Jammed::new();
    let request = json!({
        "uid": "u1", "operation": "DELETE", "resource": {"resource": "pods"}, "name": "web-0",
        "options": {"gracePeriodSeconds": 0},
    });
    let answer = intake.post("/intake/admission", &json!({"request": request})).await;
    let verdict: Value =
        serde_json::from_slice(&answer.collect().await.unwrap().to_bytes()).unwrap();
    assert_eq!(verdict["response"], json!({"uid": "u1", "allowed": true}));

    intake.queue.recv().await;
    intake.routes.report_losses().await;
    let observations = intake.queue.recv().await.unwrap();
    assert!(
        matches!(observations[..], [Observation::Dropped("admission-reviews", 1)]),
        "{observations:?}"
    );
}
