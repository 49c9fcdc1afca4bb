//! Workloads that are down, and those that only look so.

use serde_json::json;

use super::*;
use crate::context::Mode;
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

#[test]
fn a_dump_shows_a_stateful_set_whose_pods_all_crash_long_after_its_rollout() {
    for (ready, brief) in [(0, &["info unavailable db ×1"][..]), (1, &[])] {
        let mut world = world("");
        world.mode = Mode::Offline;
        let old = |object: Obj| object.with("/metadata/creationTimestamp", at(-900_000));
        let set =
            world.store(&old(workload("StatefulSet", "a/db").with("/status/readyReplicas", ready)));
        for number in ready..3 {
            let crashing = waiting(&format!("a/db-{number}"), "CrashLoopBackOff").owned_by(&set);
            let crashing = with_conditions(&crashing, &[condition("Ready", "False", "", "", 600)]);
            world.store(&old(crashing.with("/status/containerStatuses/0/restartCount", 320)));
        }
        (0..ready).for_each(|_| _ = world.store(&old(pod("a/db-0").owned_by(&set))));
        let finding = found_in(world, &[], brief);
        assert_eq!(finding.cause.contains("320 restarts"), ready == 0);
    }
}

#[test]
fn replicas_that_stand_by_for_a_leader_with_a_live_lease_are_no_stuck_rollout() {
    for (holder, brief) in
        [("source-1", &[][..]), ("gone-1", &["warning deadline-exceeded source ×1"])]
    {
        let late = [condition("Progressing", "False", "ProgressDeadlineExceeded", "", 0)];
        let source =
            with_conditions(&workload("Deployment", "a/source"), &late).with("/spec/replicas", 2);
        let source = source.with("/status/updatedReplicas", 2).with("/status/readyReplicas", 1);
        let set = object("apps/v1", "ReplicaSet", "a/source").owned_by(&source);
        let status = json!({"phase": "Running", "containerStatuses": [{"name": "app", "state": {"running": {}}}]});
        let standby = pod("a/source-2").owned_by(&set).with("/status", status);
        found(
            &[
                &source,
                &set,
                &pod("a/source-1").owned_by(&set),
                &standby,
                &lease("a/leader", holder),
            ],
            brief,
        );
    }
}

#[test]
fn the_workloads_of_a_namespace_that_is_being_deleted_are_no_findings_of_their_own() {
    let mut world = world("");
    let counts = json!({"observedGeneration": 1, "currentRevision": "1", "updateRevision": "1"});
    world.put(&workload("StatefulSet", "a/db").with("/status", counts));
    world.put(&deleted(&pod("a/held").with("/status/phase", "Succeeded"), CLEANUP));
    world.put(&deleted(&namespace("a"), &[]));
    world.wait(OVERDUE);
    world.expect(&["warning finalizer a ×2"]);
}

#[test]
fn a_stateful_set_without_a_pod_quotes_the_refusal_though_no_pod_is_in_view() {
    for (updated, brief) in [(0, &["warning replica-failure db ×1"][..]), (1, &[])] {
        let mut world = world("");
        world.forbidden.push("pods");
        world.restart();
        let counts = json!({"observedGeneration": 1, "updatedReplicas": updated});
        let set = world.put(&workload("StatefulSet", "a/db").with("/status", counts));
        world.put(&event("e", &set, "FailedCreate", 1).with("/message", "fsGroup is forbidden"));
        world.wait(OVERDUE);
        let finding = world.expect(brief);
        says(&finding.cause, &[if updated == 0 { "fsGroup is forbidden" } else { "" }]);
    }
}
