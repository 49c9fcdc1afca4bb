//! The records go through the decoder, since it decides what is wasteful.

use serde_json::{Value, json};

use crate::context::Mode;
use crate::decode::audit::Tally;
use crate::model::observation::Observation;
use crate::tests::objects::{pod, workload};
use crate::tests::world::{World, account, says};

/// A request by the program of that name, such as `list /api/v1/pods?limit=500`, just answered.
fn record(world: &World, program: &str, request: &str, code: u16, seconds: f64) -> Value {
    let (verb, uri) = request.split_once(' ').unwrap();
    let resource = uri.split('?').next().unwrap().rsplit('/').next().unwrap();
    let (now, decision) = (world.now().wall, if code == 403 { "forbid" } else { "allow" });
    json!({"kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata", "stage": "ResponseComplete",
        "auditID": format!("{now}-{program}-{request}"), "requestURI": uri, "verb": verb,
        "user": {"username": account(program)}, "userAgent": format!("{program}/v1"), "sourceIPs": ["192.0.2.7"],
        "objectRef": {"resource": resource, "apiVersion": "v1"}, "responseStatus": {"code": code},
        "requestReceivedTimestamp": now - std::time::Duration::from_secs_f64(seconds), "stageTimestamp": now,
        "annotations": {"authorization.k8s.io/decision": decision}})
}

fn repeat(world: &mut World, times: usize, seconds: f64, record: impl Fn(&World, usize) -> Value) {
    for round in 0..times {
        let line = record(world, round).to_string();
        let mut apply = |request| world.apply(Observation::Request(Box::new(request)));
        Tally::default().read_stream(&mut line.as_bytes(), &mut apply).unwrap();
        world.wait(seconds / times as f64);
    }
    world.wait(2.0);
}

fn list_all_pods(world: &World, _: usize) -> Value {
    record(world, "poller", "list /api/v1/pods?limit=500", 200, 0.05)
}

#[test]
fn a_list_loop_names_its_account_workload_and_image_and_then_ends() {
    let mut world = World::new().audited();
    let poller = world.put(&workload("StatefulSet", "ops/poller"));
    world.put(&pod("ops/poller-0").owned_by(&poller).with("/spec/serviceAccountName", "poller"));
    repeat(&mut world, 795, 75.0, list_all_pods);
    let finding = world.expect(&["warning list-loop poller ×795"]);
    let actor = &finding.actors[0];
    assert_eq!(
        (actor.workload.as_deref(), actor.image.as_deref()),
        (Some("StatefulSet/poller"), Some("app:1"))
    );
    world.pin_text("list-loop");
    world.wait(600.0);
    world.expect(&[]);
}

/// projectcalico/typha 227.
#[test]
fn a_watch_that_is_reopened_from_a_stale_version_is_one_finding_with_its_whole_count() {
    let mut world = World::new().audited();
    world.start_from_saved();
    let watch = |world: &World, _| {
        record(world, "typha", "watch /api/v1/nodes?watch=true&resourceVersion=1234", 200, 0.002)
    };
    repeat(&mut world, 3000, 598.0, watch);
    world.resume();
    repeat(&mut world, 3923, 782.0, watch);
    says(&world.expect(&["warning watch-loop typha ×6923"]).cause, &["same resourceVersion"]);
    world.pin_text("watch-loop");
}

#[test]
fn an_operator_that_is_refused_for_five_minutes_is_told_what_it_lacks() {
    let mut world = World::new().audited();
    let refused = |world: &World, round: usize| {
        record(
            world,
            "operator",
            ["list /api/v1/secrets", "get /api/v1/nodes"][round % 2],
            403,
            0.001,
        )
    };
    // It may be waiting for its role to be applied.
    repeat(&mut world, 73, 90.0, refused);
    world.expect(&[]);
    repeat(&mut world, 3 * 73, 3.0 * 90.0, refused);
    says(&world.expect(&["warning refused operator ×292"]).cause, &["get nodes and list secrets"]);
    world.pin_text("refused");
}

#[test]
fn a_saved_log_shows_a_storm_that_is_long_over() {
    let mut world = World::new();
    world.mode = Mode::Offline;
    world.restart();
    let mut world = world.audited();
    repeat(&mut world, 200, 50.0, list_all_pods);
    world.wait(86_400.0);
    assert!(world.expect(&["warning list-loop poller ×200"]).ended.is_some());
}

#[test]
fn pages_selectors_probes_long_watches_and_surveys_are_quiet() {
    let mut world = World::new().audited();
    type Path = fn(usize) -> String;
    let requests: [(Path, u16, f64); 7] = [
        (|page| format!("list /api/v1/pods?limit=500&continue=page-{page}"), 200, 0.1),
        (|job| format!("list /api/v1/pods?labelSelector=job%3D{job}"), 200, 0.1),
        (|_| "list /api/v1/namespaces?limit=1".to_owned(), 200, 0.1),
        (|_| "watch /api/v1/pods?watch=true".to_owned(), 200, 300.0),
        (
            |pod| format!("watch /api/v1/pods?watch=true&fieldSelector=metadata.name%3D{pod}"),
            200,
            0.5,
        ),
        (|resource| format!("list /api/v1/things{resource}"), 403, 0.1),
        (|_| "get /api/v1/configmaps".to_owned(), 404, 0.1),
    ];
    for (request, code, took) in requests {
        repeat(&mut world, 600, 60.0, |world, round| {
            record(world, "busy", &request(round), code, took)
        });
    }
    // A poll every five seconds, for an hour.
    repeat(&mut world, 720, 3600.0, list_all_pods);
    world.stays_quiet();
}

#[test]
fn a_flood_of_accounts_hides_no_storm() {
    let mut world = World::new().audited();
    repeat(&mut world, 30_000, 60.0, |world, round| match round % 200 {
        0 => list_all_pods(world, round),
        _ => record(world, &format!("tenant-{round}"), "list /api/v1/pods", 200, 0.1),
    });
    world.expect(&["warning list-loop poller ×150"]);
}
