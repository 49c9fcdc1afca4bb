//! A daemon in which every part of a checkpoint has something in it.
//!
//! The stored samples were taken from it. So add to its end, and change nothing that it does.

use serde_json::json;

use crate::model::api_use::{ApiName, ServerCount};
use crate::model::observation::{Observation, RequestSource, WatchUpdate};
use crate::model::position::Bookmark;
use crate::model::request::{
    Action, ApiCall, Call, Caller, DeleteRoute, Grace, PodDelete, Request, Waste, WriteRequest,
    WriteVerb,
};
use crate::model::stable_hash;
use crate::tests::objects::{Obj, config_map, event, object, pod, widget, workload};
use crate::tests::world::{World, caller};

/// It is in every value and message.
pub const CANARY: &str = "canary";

pub const FINDINGS: &[&str] = &[
    "critical deleted-by-collector child ×1",
    "critical grace-zero db-0 ×1",
    "critical grace-zero db-1 ×1",
    "warning flood flooded-0 ×40",
    "warning repeating noisy ×30",
    "warning repeating wide-00 ×360",
    "warning next-release cronjobs.v1beta1.batch ×3",
    "warning next-release poddisruptionbudgets.v1beta1.policy ×2",
    "warning replica-fight scaled ×5",
    "warning config-churn web ×6",
    "warning finalizer held ×1",
    "warning pod-churn churning ×21",
    "warning hot-loop hot ×129",
    "warning recreate-loop recreated ×22",
    "warning wasted-writes unchanged ×130",
];

pub fn a_bad_night() -> World {
    let mut world = World::with_config(
        "thresholds: {eventFlood: 30, eventFloodWindow: 10m, growth: {leakedObjects: 2}}",
    );
    world.start_from_saved();
    world.apply(Observation::RequestSource(RequestSource::Audit));
    world.send("pods", WatchUpdate::Missed { from: None, to: world.now().wall });
    world.wait(2.0);

    let db = world.put(&workload("StatefulSet", "a/db"));
    force(&mut world, "operator", &pod("a/db-0").owned_by(&db), &[]);
    world.wait(310.0);
    force(&mut world, "cleaner", &pod("a/db-1").owned_by(&db), &["example.com/cleanup"]);
    ownership(&mut world);
    api_calls(&mut world);
    rollouts(&mut world);
    events(&mut world);
    let finalizers = ["one.example/x", "two.example/y"];
    let held = world.put(&config_map("a/held").terminating(&world.stamp(-900), 0, &finalizers));
    write_loops(&mut world);
    // Its alert goes on under another finding.
    world.put(&held.with("/metadata/finalizers", &finalizers[1..]));
    world.wait(10.0);

    // These have not been swept yet.
    let spec = "/spec/nodeName";
    force(&mut world, "operator", &pod("a/on-no-node").with(spec, "gone"), &[]);
    let stray = world.put(&config_map("a/stray").owned_by(&widget("a/never-met")));
    world.put(&config_map("a/other-stray").owned_by(&widget("a/never-met")));
    world.delete(&stray);
    let uninstalled = world.put(&workload("Deployment", "ops/uninstalled"));
    world.delete(&uninstalled);
    world.send("pods", super::reached(&world, "4711"));
    let bookmark = Bookmark { head: 1, offset: 9000, tail: 2, has_records: true };
    world.apply(Observation::LogPosition("/var/log/audit.log".to_owned(), Some(vec![bookmark])));
    world.apply(Observation::Lost("/var/log/audit.log".to_owned(), "a line is cut off".to_owned()));
    smaller_parts(&mut world);
    world
}

fn smaller_parts(world: &mut World) {
    let old = world.put(
        &widget("a/old")
            .with("/metadata/creationTimestamp", "2025-01-01T00:00:00Z")
            .managed_by("pruner", json!({})),
    );
    world.delete(&old);
    let call = Call {
        verb: "list".into(),
        resource: "pods".into(),
        waste: Some(Waste::WholeList),
        ..Call::default()
    };
    (0..20).for_each(|_| world.audit(caller("poller"), Action::Call(call.clone())));
}

fn audit(world: &mut World, account: &str, action: Action) {
    let (at, user) = (world.now().wall, format!("system:serviceaccount:ops:{account}"));
    let caller = Caller { user: user.into(), agent: Some(account.into()), ..Caller::default() };
    let id = Some(stable_hash(format!("{at} {account} {action:?}").as_bytes()));
    let request = Request { id, received: at, completed: at, caller, action };
    world.apply(Observation::Request(Box::new(request)));
}

fn audit_write(world: &mut World, account: &str, verb: WriteVerb, object: &Obj, code: u16) {
    let write = WriteRequest {
        verb,
        resource: world.api_of(object).resource.clone(),
        version: "v1".into(),
        subresource: "".into(),
        namespace: "a".into(),
        name: object.name().into(),
        code,
        refusal: None,
        mutated_by: None,
        resource_version: None,
    };
    audit(world, account, Action::Write(write));
}

pub fn force(world: &mut World, account: &str, pod: &Obj, finalizers: &[&str]) {
    let delete = PodDelete {
        namespace: "a".into(),
        name: Some(pod.name().into()),
        uid: None,
        route: DeleteRoute::Direct,
        grace: Grace::Zero,
        was_live: None,
    };
    let pod = world.put(pod);
    audit(world, account, Action::DeletePods(delete));
    world.put(&pod.terminating(&world.stamp(0), 0, finalizers));
    if finalizers.is_empty() {
        world.delete(&pod);
    }
}

fn ownership(world: &mut World) {
    let owner = world.put(&widget("a/owner"));
    let child = world.put(&config_map("b/child").owned_by(&owner));
    world.delete(&child);
    let let_go = world.put(&pod("a/let-go").owned_by(&owner));
    world.put(&let_go.released());
}

pub fn api_calls(world: &mut World) {
    let api = ApiName::parse("poddisruptionbudgets.v1beta1.policy").unwrap();
    let removed_in = api.removal().unwrap().removed_in;
    for verb in ["get", "list"] {
        let call = ApiCall {
            api: api.clone(),
            verb: verb.into(),
            removed_in: Some(removed_in),
            unserved: false,
        };
        audit(world, "autoscaler", Action::CallApi(call));
    }
    let api = ApiName::parse("cronjobs.v1beta1.batch").unwrap();
    let count = ServerCount { api, removed_in, by_verb: vec![("get".into(), 3)] };
    world.apply(Observation::ServerCounts(vec![count]));
}

pub fn rollouts(world: &mut World) {
    let volumes = json!([{"name": "settings", "configMap": {"name": "shared"}}]);
    let web = workload("Deployment", "a/web").with("/spec/template/spec/volumes", volumes);
    let scaled = workload("Deployment", "a/scaled");
    for round in 0..7 {
        let shared = config_map("a/shared").with("/data/key", format!("{CANARY}-{round}"));
        let shared = shared.with("/metadata/resourceVersion", (100 + round).to_string());
        world.put(&shared.managed_by("editor", json!({})));
        let token = json!([{"name": "TOKEN", "value": format!("{CANARY}-{round}")}]);
        let rolled = web.with("/spec/template/spec/containers/0/env", token);
        world.put(&rolled.managed_by("reloader", json!({"f:spec": {"f:template": {}}})));
        audit_write(world, "reloader", WriteVerb::Patch, &web, 200);
        let scaler = ["autoscaler", "gitops"][round % 2];
        let replicas = json!({"f:spec": {"f:replicas": {}}});
        world.put(&scaled.with("/spec/replicas", 3 + round % 2).managed_by(scaler, replicas));
        world.wait(10.0);
    }
}

fn events(world: &mut World) {
    let noisy = world.put(&widget("a/noisy"));
    world.put(&event("e", &noisy, "SyncFailed", 30).with("/message", CANARY));
    for number in 0..40 {
        let about = widget(&format!("a/flooded-{number}"));
        let single = event(&format!("single-{number}"), &about, "Noticed", 1);
        world.put(&single.with("/source/component", "flooder").with("/message", CANARY));
    }
    for number in 0..12 {
        let about = world.put(&widget(&format!("a/wide-{number:02}")));
        let repeated = event(&format!("wide-{number}"), &about, "Unreachable", 30);
        world.put(&repeated.with("/source/component", "prober"));
    }
}

fn write_loops(world: &mut World) {
    let set = world.put(&workload("StatefulSet", "a/churning"));
    for round in 0..22 {
        let with_uid =
            |object: Obj| object.with("/metadata/uid", format!("{}-{round}", object.uid()));
        let made = world.put(&with_uid(config_map("a/recreated").managed_by("maker", json!({}))));
        audit_write(world, "maker", WriteVerb::Create, &made, 201);
        let member = world.put(&with_uid(pod("a/churning-0").owned_by(&set)));
        write(world, "contested", ["left", "right"][round % 2], round);
        world.wait(2.0);
        world.delete(&made);
        audit_write(world, "pruner", WriteVerb::Delete, &made, 200);
        world.delete(&member);
        audit_write(world, "chaos", WriteVerb::Delete, &member, 200);
    }
    for round in 0..130 {
        write(world, "hot", "stamper", round);
        audit_write(world, "idler", WriteVerb::Patch, &config_map("a/unchanged"), 200);
        world.wait(0.2);
    }
}

pub fn write(world: &mut World, name: &str, manager: &str, round: usize) {
    let fields = json!({"f:spec": {"f:token": {}}});
    let version = object("example.com/v1", "Widget", &format!("a/{name}"))
        .with("/spec/token", format!("{CANARY}-{round}"))
        .with("/metadata/generation", round + 1)
        .with("/metadata/resourceVersion", (1000 + world.versions.all().len()).to_string())
        .managed_by(manager, fields)
        .with("/metadata/managedFields/0/time", world.stamp(0));
    world.put(&version);
}
