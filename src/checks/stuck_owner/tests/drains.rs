//! Nodes that cannot be drained.

use serde_json::json;

use super::*;
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

fn budget(healthy: u32, wanted: u32) -> Obj {
    let status = json!({"currentHealthy": healthy, "desiredHealthy": wanted, "expectedPods": 2,
        "disruptionsAllowed": healthy.saturating_sub(wanted)});
    let budget = object("policy/v1", "PodDisruptionBudget", "a/web").with("/status", status);
    budget.with("/spec/selector/matchLabels/app", "web")
}

fn of_web(pod: Obj) -> Obj {
    pod.with("/metadata/labels/app", "web")
}

fn cordoned() -> Obj {
    node("node-1", "v1.34.3").with("/spec/unschedulable", true)
}

#[test]
fn a_drain_is_followed_through_the_budget_to_the_unready_pod_on_another_node() {
    let mut world = world("");
    world.put(&node("node-2", "v1.34.3"));
    world.put(&of_web(pod("a/web-1")));
    let other = of_web(waiting("a/web-2", "ImagePullBackOff")).with("/spec/nodeName", "node-2");
    world.put(&other);
    world.put(&budget(1, 1));
    world.put(&cordoned());
    world.wait(OVERDUE);
    world.expect(&["info drain-blocked node-1 ×1"]);

    let evicted = with_conditions(
        &pod("a/other"),
        &[condition("DisruptionTarget", "True", "EvictionByEvictionAPI", "", 0)],
    );
    world.put(&pod("a/other"));
    world.put(&evicted.terminating(&world.stamp(30), 30, &[]));
    world.wait(5.0);
    world.delete(&evicted);
    world.wait(70.0);
    let finding = world.expect(&["warning drain-blocked node-1 ×1"]);
    assert_eq!(
        chain(&finding),
        ["Node node-1", "Pod web-1", "PodDisruptionBudget web", "Pod web-2"]
    );
    says(&finding.cause, &["uses up the budget", "cannot pull"]);
    only_looks(&finding);
    world.pin_text("drain-blocked");

    world.put(&budget(2, 1));
    world.wait(5.0);
    world.expect(&[]);
}

#[test]
fn a_used_up_budget_is_quiet_while_no_node_of_its_pods_is_cordoned() {
    let mut world = world("");
    world.put(&budget(1, 1));
    world.put(&of_web(pod("a/web-1")).with("/spec/nodeName", "node-2"));
    world.put(&node("node-2", "v1.34.3"));
    world.put(&pod("a/other"));
    world.put(&cordoned());
    world.stays_quiet();
}

#[test]
fn a_deleted_node_may_wait_for_a_pod_within_its_grace_whatever_its_autoscaler_posts() {
    let mut world = world("");
    let leaving =
        world.put(&cordoned().terminating(&world.stamp(0), 0, &["scaler.example.org/termination"]));
    world.put(&pod("a/slow").terminating(&world.stamp(3000), 3000, &[]));
    for count in 1..290 {
        let failed =
            event("e", &leaving, "FailedDraining", count).with("/lastTimestamp", world.stamp(0));
        world.put(
            &failed.with("/message", "Failed to drain node, 1 pods are waiting to be evicted"),
        );
        world.wait(10.0);
    }
    assert!(world.started.is_empty(), "{:#?}", world.started);
    world.wait(100.0 + OVERDUE);
    assert_eq!(
        chain(&world.expect(&["warning unknown node-1 ×2"]))[..2],
        ["Node node-1", "Pod slow"]
    );
}
