mod causes;
mod crash_loops;

use serde_json::json;

use crate::tests::objects::*;
use crate::tests::world::{World, says};

fn pulling(address: &str, owner: &Obj) -> Obj {
    let status = json!({"phase": "Pending", "containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]});
    pod(address).owned_by(owner).with("/status", status)
}

fn mid_rollout(kind: &str, address: &str) -> Obj {
    let status = json!({"observedGeneration": 1, "currentRevision": "1", "updateRevision": "2", "updatedReplicas": 1, "readyReplicas": 2,
        "desiredNumberScheduled": 3, "updatedNumberScheduled": 1, "numberReady": 2});
    workload(kind, address).with("/status", status)
}

#[test]
fn a_deployment_past_its_deadline_says_what_its_pods_wait_for() {
    let mut world = World::new();
    let late =
        json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
    let web = world.put(&workload("Deployment", "a/web").with("/status/conditions", late));
    let set = world.put(&object("apps/v1", "ReplicaSet", "a/web-2").owned_by(&web));
    world.put(&pulling("a/web-2-x", &set));
    world.wait(2.0);
    says(
        &world.expect(&["warning deadline-exceeded web ×1"]).cause,
        &["1 pod held up by ImagePullBackOff"],
    );
    world.pin_text("deadline-exceeded");
    world.put(&web.with("/spec/paused", true));
    world.wait(2.0);
    world.expect(&[]);
}

#[test]
fn refused_pods_are_named_with_the_refusal_but_no_rejected_value() {
    let mut world = World::new();
    let quota = json!([{"type": "ReplicaFailure", "status": "True", "lastTransitionTime": world.stamp(0), "message": "exceeded quota: small"}]);
    world.put(&workload("Deployment", "a/web").with("/status/conditions", quota));
    let db = world.put(&workload("StatefulSet", "b/db").with("/status/readyReplicas", 0));
    world.put(
        &event("e", &db, "FailedCreate", 1)
            .with("/message", "spec.env: Invalid value: \"hunter2\""),
    );
    world.wait(595.0);
    world.expect(&[]);
    world.wait(8.0);
    says(
        &world.expect(&["warning replica-failure web ×1", "warning replica-failure db ×1"]).cause,
        &["exceeded quota: small"],
    );
    world.pin_text("replica-failure");
    assert!(!format!("{:?}", world.snapshot()).contains("hunter2"));
}

#[test]
fn a_stateful_or_daemon_set_is_stuck_only_after_it_last_moved_even_across_a_restart() {
    for kind in ["StatefulSet", "DaemonSet"] {
        let mut world = World::new();
        let set = world.put(&mid_rollout(kind, "a/db"));
        world.put(&pulling("a/db-2", &set));
        world.wait(500.0);
        world
            .put(&set.with("/status/updatedReplicas", 2).with("/status/updatedNumberScheduled", 2));
        world.wait(595.0);
        world.expect(&[]);
        world.wait(8.0);
        let before = world.expect(&["warning no-progress db ×1"]);
        world.restart();
        world.wait(0.5);
        assert_eq!(world.expect(&["warning no-progress db ×1"]).id, before.id);
    }
}

#[test]
fn a_daemon_set_whose_last_pod_never_comes_up_is_stuck() {
    let mut world = World::new();
    let set = world.put(&workload("DaemonSet", "a/agent").with("/status/numberReady", 2));
    world.put(&pulling("a/agent-x", &set));
    world.wait(603.0);
    world.expect(&["warning no-progress agent ×1"]);
    world.pin_text("no-progress");
}

#[test]
fn intended_halts_and_failures_after_a_rollout_are_no_stuck_rollouts() {
    let mut world = World::new();
    world.put(
        &mid_rollout("StatefulSet", "a/canary")
            .with("/spec/updateStrategy/rollingUpdate/partition", 2),
    );
    world.put(
        &mid_rollout("StatefulSet", "a/by-hand").with("/spec/updateStrategy/type", "OnDelete"),
    );
    world.put(&mid_rollout("DaemonSet", "a/by-hand").with("/spec/updateStrategy/type", "OnDelete"));
    world.put(&mid_rollout("Deployment", "a/slow"));
    world.put(
        &workload("Deployment", "a/failing")
            .with("/status/conditions", json!([{"type": "Available", "status": "False"}])),
    );
    let set = world.put(&workload("DaemonSet", "a/agent").with("/status/numberReady", 1));
    let crashed =
        json!([{"type": "Ready", "status": "False", "lastTransitionTime": world.stamp(60)}]);
    world.put(&pod("a/agent-crashed").owned_by(&set).with("/status/conditions", crashed));
    world.put(&node("dead", "v1.34.3").with("/status/conditions/0/status", "Unknown"));
    world.put(&pulling("a/agent-on-a-dead-node", &set).with("/spec/nodeName", "dead"));
    let patient = world.put(&mid_rollout("StatefulSet", "a/patient"));
    world.put(&pod("a/patient-0").owned_by(&patient).terminating(&world.stamp(7200), 7200, &[]));
    world.stays_quiet();
}

#[test]
fn workloads_that_their_controller_ignores_become_one_finding() {
    let mut world = World::new();
    let ignore = |world: &mut World, name| {
        let web = world.put(&workload("Deployment", name));
        world.put(&web.with("/metadata/generation", 2));
        world.wait(603.0);
    };
    ignore(&mut world, "a/one");
    world.expect(&["warning not-observed one ×1"]);
    world.pin_text("not-observed");
    ignore(&mut world, "b/two");
    ignore(&mut world, "c/three");
    world.expect(&["warning not-observed one ×3"]);
}
