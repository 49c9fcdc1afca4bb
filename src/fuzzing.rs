//! The entry points of the targets in `fuzz/`. Each panics if a promise is broken.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};

use crate::context::{Mode, RunScope};
use crate::daemon::server::intake::{Intake, Options};
use crate::decode::api::list_page::{ListPage, Objects};
use crate::decode::api::protobuf_page::ProtobufPage;
use crate::decode::api::watch_event::WatchStream;
use crate::decode::audit::Tally;
use crate::decode::{Decoder, Encoding, KeptLabels};
use crate::engine::Engine;
use crate::model::catalog::ApiType;
use crate::model::observation::Observation;
use crate::model::time::{Now, Wall};
use crate::sources::dump;

const PLACES: [&str; 4] =
    ["input", "namespaces/shop/core/pods.yaml", "cluster-resources/pods/shop.json", "timestamp"];

/// Whatever the decoders let through must not trouble the checks either.
fn judge(read_input: impl FnOnce(&mut dyn FnMut(Observation)) -> Option<Wall>) {
    let mut engine =
        Engine::new(Arc::default(), RunScope { mode: Mode::Offline, ..RunScope::default() });
    let now = |wall: Option<Wall>| Now::new(Duration::ZERO, wall.unwrap_or_default());
    let time = read_input(&mut |observation| engine.apply(observation, now(None)));
    engine.sweep(now(time));
    engine.snapshot(now(time));
}

pub fn dump(data: &[u8]) {
    let (place, decoder) = (PLACES[data.len() % PLACES.len()], Decoder { labels: KeptLabels::All });
    judge(|sink| dump::read_bytes(place, data, &decoder, sink).time);
}

/// The result must not depend on where a read ends.
pub fn audit(data: &[u8]) {
    let read_with_cut = |cut: usize| {
        let (mut tally, mut requests) = (Tally::default(), Vec::new());
        let (before, after) = data.split_at(cut);
        tally.read_stream(&mut before.chain(after), &mut |it| requests.push(it)).unwrap();
        (tally, requests)
    };
    let (tally, requests) = read_with_cut(0);
    assert_eq!(read_with_cut(data.len() / 3), (tally, requests.clone()));
    judge(|sink| {
        requests.into_iter().for_each(|request| sink(Observation::Request(Box::new(request))));
        tally.newest
    });
}

/// As an object, a page of a list and a watch in both encodings.
pub fn reply(data: &[u8]) {
    const MAX_BYTES: usize = 4096;
    let decoder = Decoder { labels: KeptLabels::All };
    let kinds = [
        ("", "Pod", "pods"),
        ("", "Event", "events"),
        ("", "Node", "nodes"),
        ("", "ConfigMap", "configmaps"),
        ("apps", "Deployment", "deployments"),
    ];
    for (group, kind, plural) in kinds {
        let api = ApiType::new(group, "v1", kind, plural, true);
        let _ = decoder.decode_protobuf(&api, crate::decode::Arrival::Watched, data);
        let (mut json, mut protobuf) = (ListPage::new(MAX_BYTES), ProtobufPage::new(MAX_BYTES));
        let mut watches =
            [Encoding::Json, Encoding::Protobuf].map(|it| WatchStream::new(it, MAX_BYTES));
        for piece in data.chunks(data.len() / 3 + 1) {
            let _ = json.push_bytes(piece, &Objects(&decoder, &api), &mut Vec::new());
            let _ = protobuf.push_bytes(piece, &Objects(&decoder, &api), &mut Vec::new());
            watches.iter_mut().for_each(|watch| watch.push_bytes(piece, &decoder, &api, drop));
        }
    }
}

/// Every review is allowed, and nothing gets in without the token.
pub fn intake(data: &[u8]) {
    thread_local! {
        static RUNTIME: tokio::runtime::Runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(post_to_both_routes(data)));
}

async fn post_to_both_routes(data: &[u8]) {
    // Any file of one line will do as the token.
    let token_file = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds/intake/delete.json");
    let token = std::fs::read(token_file).unwrap();
    let (inbox, queue) = tokio::sync::mpsc::channel(4);
    let options = Options { token_file: Some(token_file.into()), admission: true, tls_files: None };
    let intake = Intake::new(options, inbox, Box::new(Wall::default)).await.unwrap();
    let post = async |route: &str, token: &[u8]| {
        let authorization = [b"Bearer ", token.trim_ascii()].concat();
        let request = http::Request::post(route).header("authorization", authorization);
        let request = request.body(Full::new(Bytes::copy_from_slice(data))).ok()?;
        Some(intake.routes().answer(request).await)
    };

    if data.trim_ascii() != token.trim_ascii()
        && let Some(answer) = post("/intake/audit", data).await
    {
        assert!(answer.status() == 401 && queue.is_empty());
    }
    let status = post("/intake/audit", &token).await.unwrap().status().as_u16();
    assert!(matches!(status, 200 | 400 | 413), "{status}");

    let answer = post("/intake/admission", b"").await.unwrap();
    assert_eq!(answer.status(), 200);
    let review = answer.collect().await.unwrap().to_bytes();
    let review: serde_json::Value = serde_json::from_slice(&review).unwrap();
    assert_eq!(review["response"]["allowed"], true);
}
