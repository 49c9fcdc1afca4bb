//! Chains from a waiting object down to what holds it.

use serde_json::json;

use crate::finding::Role;
use crate::tests::objects::*;
use crate::tests::stage::{CLEANUP, FOREGROUND, at, found_in, lease, links, namespace, world};
use crate::tests::world::{World, says};

#[test]
fn a_chain_is_reported_once_from_its_namespace_down_to_the_finalizers_manager() {
    let mut world = World::new();
    let now = world.stamp(0);
    let home = world.put(&namespace("a").terminating(&now, 0, &[]));
    let top = world.put(&workload("Deployment", "a/web").terminating(&now, 0, FOREGROUND));
    let set = world.put(
        &object("apps/v1", "ReplicaSet", "a/web-1").owned_by(&top).terminating(&now, 0, FOREGROUND),
    );
    let owned = json!({"f:metadata": {"f:finalizers": {".": {}, "v:\"example.com/cleanup\"": {}}}});
    let end = world.put(
        &widget("a/end")
            .owned_by(&set)
            .terminating(&now, 0, CLEANUP)
            .managed_by("widget-operator", owned),
    );
    world.wait(598.0);
    world.expect(&[]);
    world.wait(4.0);
    let finding = world.expect(&["warning finalizer a ×4"]);
    world.pin_text("finalizer");
    assert_eq!(links(&finding, Role::WaitsFor), ["web", "web-1", "end"]);
    assert_eq!(
        (finding.actors[0].manager.as_deref(), &*finding.namespace),
        (Some("widget-operator"), "a")
    );
    says(&finding.fix.text, &["skips its clean-up"]);

    // Each link goes a moment after the one below it, and the namespace much later.
    for link in [end, set, top] {
        world.delete(&link);
        world.wait(2.0);
    }
    world.wait(50.0);
    world.expect(&["warning finalizer a ×4"]);
    world.delete(&home);
    world.wait(2.0);
    assert_eq!(world.started.len(), 1);
    world.expect(&[]);
}

#[test]
fn nothing_is_stuck_while_what_it_waits_for_is_within_its_grace() {
    let mut world = World::new();
    let (now, later) = (world.stamp(0), world.stamp(7200));
    world.put(&namespace("a").terminating(&now, 0, &[]));
    let set = world.put(&object("apps/v1", "ReplicaSet", "a/web").terminating(&now, 0, FOREGROUND));
    let patient = world.put(&widget("a/waits-for-its-pod").terminating(&now, 0, CLEANUP));
    world.put(&object("v1", "PersistentVolumeClaim", "a/data").terminating(
        &now,
        0,
        &["kubernetes.io/pvc-protection"],
    ));
    let volumes = json!([{"persistentVolumeClaim": {"claimName": "data"}}]);
    world.put(
        &pod("a/slow")
            .owned_by(&set)
            .owned_by(&patient)
            .with("/spec/volumes", volumes)
            .terminating(&later, 7200, &[]),
    );
    world.stays_quiet();
}

#[test]
fn a_foreground_owner_names_the_child_that_is_not_being_deleted() {
    let owner = widget("a/owner");
    for (written, expected, why) in [
        (owner.with("/apiVersion", "v1"), "warning broken-reference owner ×1", "will never delete"),
        (owner.clone(), "warning collector owner ×1", "never asked for"),
    ] {
        let mut world = World::with_config("checks: {broken-owner-reference: false}");
        world.put(&owner.terminating(&world.stamp(-700), 0, FOREGROUND));
        world.put(&pod("a/child").owned_by(&written));
        world.put(
            &pod("a/bystander")
                .owned_by(&owner)
                .with("/metadata/ownerReferences/0/blockOwnerDeletion", false),
        );
        world.wait(2.0);
        let finding = world.expect(&[expected]);
        assert_eq!(links(&finding, Role::Blocker), ["child"]);
        says(&finding.cause, &[why]);
    }
}

#[test]
fn rings_and_the_collectors_own_finalizers_end_somewhere() {
    let mut world = World::new();
    let past = world.stamp(-700);
    world.put(&widget("a/itself").owned_by(&widget("a/itself")).terminating(&past, 0, FOREGROUND));
    world.put(&widget("b/yin").owned_by(&widget("b/yang")).terminating(&past, 0, FOREGROUND));
    world.put(&widget("b/yang").owned_by(&widget("b/yin")).terminating(&past, 0, FOREGROUND));
    world.put(&widget("c/orphaning").terminating(&past, 0, &["orphan"]));
    world.wait(2.0);
    world.expect(&[
        "warning broken-reference itself ×1",
        "warning collector yin ×2",
        "warning collector orphaning ×1",
    ]);
    world.pin_text("broken-reference");
    world.put(&widget("d/orphaning").terminating(&past, 0, &["orphan"]));
    world.wait(2.0);
    world.expect(&["warning broken-reference itself ×1", "warning collector orphaning ×4"]);
}

#[test]
fn one_dead_api_service_holds_many_namespaces() {
    let mut world = World::new();
    let down = json!([{"type": "Available", "status": "False", "reason": "ServiceNotFound"}]);
    world.put(
        &object("apiregistration.k8s.io/v1", "APIService", "v1.dead.example.com")
            .with("/status/conditions", down),
    );
    world.put(&object("apiregistration.k8s.io/v1", "APIService", "v1.apps"));
    let failure = json!([{"type": "NamespaceDeletionDiscoveryFailure", "status": "True", "message": "1 failing: dead.example.com/v1: stale"}]);
    for name in ["a", "b", "c"] {
        world.put(
            &namespace(name)
                .terminating(&world.stamp(-700), 0, &[])
                .with("/status/conditions", failure.clone()),
        );
    }
    world.wait(2.0);
    says(
        &super::story(&world.expect(&["warning unavailable-api a ×3"])),
        &["v1.dead.example.com", "ServiceNotFound"],
    );
    world.pin_text("unavailable-api");
}

#[test]
fn a_namespace_held_by_unseen_content_quotes_its_controller() {
    let mut world = World::new();
    let remaining = json!([{"type": "NamespaceFinalizersRemaining", "status": "True", "message": "example.com/cleanup in 1 resource instances"}]);
    world.put(
        &namespace("a")
            .terminating(&world.stamp(-700), 0, &[])
            .with("/status/conditions", remaining),
    );
    world.put(&namespace("b").terminating(&world.stamp(-700), 0, &[]));
    world.wait(2.0);
    says(
        &super::story(&world.expect(&["warning finalizer a ×1", "warning unknown b ×1"])),
        &["example.com/cleanup"],
    );
    world.pin_text("unknown");
}

#[test]
fn a_definition_waits_for_its_instances() {
    let mut world = World::new();
    let past = world.stamp(-700);
    let definition =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com");
    world.put(&definition.terminating(&past, 0, &["customresourcecleanup.apiextensions.k8s.io"]));
    world.put(&widget("a/one").terminating(&past, 0, CLEANUP));
    world.put(&widget("a/two").terminating(&past, 0, CLEANUP));
    world.wait(2.0);
    assert_eq!(
        links(&world.expect(&["warning finalizer widgets.example.com ×3"]), Role::WaitsFor),
        ["one"]
    );
}

#[test]
fn pods_are_held_by_their_node_and_claims_by_their_pod() {
    let mut world = World::new();
    let past = world.stamp(-700);
    world.put(&node("dead", "v1.34.3").with("/status/conditions/0/status", "Unknown"));
    world.put(&pod("a/one").with("/spec/nodeName", "dead").terminating(
        &past,
        30,
        &["batch.kubernetes.io/job-tracking"],
    ));
    world.put(&pod("b/two").with("/spec/nodeName", "dead").terminating(&past, 30, &[]));
    world.put(&object("v1", "PersistentVolumeClaim", "c/data").terminating(
        &past,
        0,
        &["kubernetes.io/pvc-protection"],
    ));
    world.put(
        &pod("c/user")
            .with("/spec/volumes", json!([{"persistentVolumeClaim": {"claimName": "data"}}])),
    );
    world.put(&pod("d/hangs").terminating(&past, 30, &[]));
    world.wait(2.0);
    world.expect(&[
        "warning node-unresponsive one ×2",
        "warning volume-in-use data ×1",
        "warning unknown hangs ×1",
    ]);
    world.pin_text("node-unresponsive");
    assert_eq!(links(&world.snapshot().findings[1], Role::Blocker), ["user"]);
}

#[test]
fn a_child_made_after_a_foreground_deletion_began_is_said_to_be() {
    for (created, is_later) in [(-60, true), (-900, false)] {
        let mut world = World::new();
        let owner = world.put(&widget("a/owner").terminating(&world.stamp(-700), 0, FOREGROUND));
        let child = config_map("a/child").owned_by(&owner);
        world.put(&child.with("/metadata/creationTimestamp", world.stamp(created)));
        world.wait(2.0);
        let finding = world.expect(&["warning collector owner ×1"]);
        assert_eq!(finding.cause.contains("newer than the deletion"), is_later);
    }
}

/// From the top down. `finalizer` gives each link's own, if it has one.
fn deep_chain(depth: usize, finalizer: impl Fn(usize) -> Option<String>) -> World {
    let mut world = World::new();
    let (past, mut above) = (world.stamp(-3600), None);
    for level in 0..depth {
        let own = finalizer(level);
        let waits = (level + 1 < depth).then_some(FOREGROUND[0]);
        let finalizers: Vec<&str> = waits.into_iter().chain(own.as_deref()).collect();
        let link = widget(&format!("a/link-{level}")).terminating(&past, 0, &finalizers);
        above = Some(world.put(&above.map_or(link.clone(), |owner| link.owned_by(&owner))));
    }
    world.wait(30.0);
    world
}

#[test]
fn a_deep_chain_is_counted_whole_and_told_from_its_last_links() {
    let world = deep_chain(100, |level| (level == 99).then(|| CLEANUP[0].to_owned()));
    let finding = world.expect(&["warning finalizer link-0 ×100"]);
    let told = links(&finding, Role::WaitsFor);
    assert_eq!((told.len(), told[0], told[19]), (20, "link-80", "link-99"));
    says(&finding.cause, &["through 98 objects, for Widget a/link-99"]);
}

#[test]
fn a_deep_chain_of_distinct_finalizers_gives_short_findings() {
    let world = deep_chain(100, |level| Some(format!("example.com/step-{level}")));
    let findings = world.snapshot().findings;
    // The first 16 are followed up to the same object, so they are one finding with several holders.
    assert_eq!(findings.len(), 85);
    assert!(findings.iter().all(|finding| finding.count <= 16 && finding.cause.len() < 2000));
}

#[test]
fn a_dead_node_that_is_not_in_view_is_known_by_its_lease() {
    for (seconds, brief) in
        [(40, "warning node-unresponsive one ×1"), (100_000, "warning unknown one ×1")]
    {
        let mut world = world("");
        world.forbidden.push("nodes");
        let lease =
            lease("kube-node-lease/node-1", "node-1").with("/spec/leaseDurationSeconds", seconds);
        found_in(world, &[&pod("a/one").terminating(&at(0), 30, &[]), &lease], &[brief]);
    }
}
