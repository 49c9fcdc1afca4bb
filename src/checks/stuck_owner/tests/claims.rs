//! Claims that cannot be bound, and all that waits for them.

use serde_json::json;

use super::*;
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

fn claim(address: &str) -> Obj {
    let claim = object("v1", "PersistentVolumeClaim", address).with("/status/phase", "Pending");
    claim.with("/spec/storageClassName", "fast")
}

fn class() -> Obj {
    let class = object("storage.k8s.io/v1", "StorageClass", "fast")
        .with("/provisioner", "disk.example.org");
    class.with("/volumeBindingMode", "WaitForFirstConsumer")
}

fn user(address: &str, claim: &Obj) -> Obj {
    let message = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims";
    let unscheduled = condition("PodScheduled", "False", "Unschedulable", message, 0);
    pod(address)
        .with("/spec/nodeName", "")
        .with(
            "/spec/volumes",
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim.name()}}]),
        )
        .with("/status", json!({"phase": "Pending", "conditions": [unscheduled]}))
}

#[test]
fn a_resource_is_followed_to_the_class_that_does_not_exist_and_its_events_are_no_storm() {
    let mut world = world("");
    let unavailable =
        [fresh(&world, "Available", "False", "NoPodReady", "pod main-0: unschedulable")];
    let main = world.put(&reporting(&widget("a/main"), &unavailable));
    let set = workload("StatefulSet", "a/main").owned_by(&main).with("/spec/replicas", 1);
    let set = world.put(&set.with("/status/updatedReplicas", 1).with("/status/readyReplicas", 0));
    let data = world.put(&claim("a/data-main-0"));
    world.put(&user("a/main-0", &data).owned_by(&set));
    for count in 1..120 {
        let failed =
            event("e", &data, "ProvisioningFailed", count).with("/lastTimestamp", world.stamp(0));
        world.put(&failed.with("/message", "storageclass.storage.k8s.io \"fast\" not found"));
        world.wait(15.0);
    }
    let finding = world.expect(&["warning failing main ×1"]);
    assert_eq!(
        chain(&finding),
        [
            "Widget main",
            "StatefulSet main",
            "Pod main-0",
            "PersistentVolumeClaim data-main-0",
            "StorageClass fast"
        ]
    );
    says(&finding.fix.text, &["Create StorageClass fast"]);
    assert_eq!(world.started.len(), 1, "{:#?}", world.started);
    world.pin_text("missing-class");
}

#[test]
fn the_claims_of_one_missing_class_are_one_finding() {
    let mut world = world("");
    for namespace in ["a", "b", "c"] {
        let data = world.put(&claim(&format!("{namespace}/data")));
        world.put(&user(&format!("{namespace}/app"), &data));
    }
    world.wait(OVERDUE);
    says(&world.expect(&["warning unbound data ×3"]).cause, &["StorageClass fast does not exist"]);
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_is_quiet_until_it_has_one() {
    let mut world = world("");
    world.put(&class());
    let data = world.put(&claim("a/data"));
    world.stays_quiet();
    world.put(&data.with("/metadata/annotations/volume.kubernetes.io~1selected-node", "node-1"));
    world.put(&user("a/app", &data));
    world.wait(OVERDUE);
    says(
        &world.expect(&["warning unbound data ×1"]).cause,
        &["disk.example.org, has not answered"],
    );
}

#[test]
fn a_claim_that_no_pod_uses_is_mentioned_if_what_it_names_does_not_exist() {
    let by_volume = claim("a/data").with("/spec/volumeName", "typo");
    for (data, cause) in [
        (claim("a/data"), "StorageClass fast does not exist"),
        (by_volume, "PersistentVolume typo does not exist"),
    ] {
        let mut world = world("");
        world.put(&data);
        world.wait(OVERDUE);
        says(&world.expect(&["info unbound data ×1"]).cause, &[cause]);
    }
}

#[test]
fn a_class_that_may_not_be_listed_is_never_said_to_be_missing() {
    let mut world = world("");
    world.forbidden.push("storageclasses.storage.k8s.io");
    world.restart();
    let data = world.put(&claim("a/data"));
    world.put(&user("a/app", &data));
    world.wait(OVERDUE);
    let finding = world.expect(&["warning unbound data ×1"]);
    assert!(!finding.cause.contains("does not exist"), "{finding:#?}");
}
