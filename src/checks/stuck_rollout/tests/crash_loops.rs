use serde_json::json;

use crate::tests::objects::*;
use crate::tests::world::{World, says};

/// A StatefulSet of one pod, which has no probe.
fn show(world: &mut World, restarts: u32, is_ready: bool) {
    let set = workload("StatefulSet", "a/db")
        .with("/spec/replicas", 1)
        .with("/status/updatedReplicas", 1);
    let state = if is_ready {
        json!({"running": {}})
    } else {
        json!({"waiting": {"reason": "CrashLoopBackOff"}})
    };
    let exit = json!({"exitCode": 137, "reason": "OOMKilled", "message": "hunter2"});
    let container = json!({"name": "app", "ready": is_ready, "restartCount": restarts, "state": state, "lastState": {"terminated": exit}});
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": world.stamp(0)});
    let status =
        json!({"phase": "Running", "conditions": [ready], "containerStatuses": [container]});
    world.put(&pod("a/db-0").owned_by(&set).with("/status", status));
    world.wait(2.0);
    world.put(&set.with("/status/readyReplicas", u8::from(is_ready)));
}

fn crash(world: &mut World, times: u32) {
    for restarts in 0..times {
        show(world, restarts, true);
        world.wait(8.0);
        show(world, restarts, false);
        world.wait(f64::from((10 << restarts).min(300)));
    }
}

#[test]
fn a_short_ready_at_each_restart_is_no_progress() {
    let mut world = World::new();
    crash(&mut world, 10);
    let finding = world.expect(&["warning no-progress db ×1"]);
    says(&finding.cause, &["9 restarts", "137 (OOMKilled)"]);
    assert_eq!(world.started.len(), 1, "it must not end at each restart");
    assert!(!format!("{finding:?}").contains("hunter2") && !finding.fix.text.contains("undo"));
    world.pin_text("crash-loop");

    show(&mut world, 10, true);
    world.wait(125.0);
    world.expect(&[]);
}

#[test]
fn a_pod_that_ran_well_before_it_began_to_crash_is_no_stuck_rollout() {
    let mut world = World::new();
    show(&mut world, 0, true);
    world.wait(7200.0);
    crash(&mut world, 12);
    world.expect(&["info unavailable db ×1"]);
    assert_eq!(world.started.len(), 1, "{:#?}", world.started);
}
