//! An object beyond a bound is named in a gap, takes little memory, and costs no other its coverage.

use serde_json::{Value, json};

use super::objects::*;
use super::world::{World, says};
use crate::decode::Arrival;
use crate::model::coverage::{Gap, GapReason};
use crate::model::facts::Unreadable;
use crate::model::observation::{Item, MemoryUse, Observation, SourceRequest};

fn owners(number: usize, name: &str) -> Value {
    let owner = |n| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": format!("{name:.9}{n}")});
    (0..number).map(owner).collect()
}

fn blind_spots(world: &World) -> Vec<Gap> {
    let gaps = world.snapshot().coverage.gaps.into_iter();
    gaps.filter(|gap| gap.reason.is_blindness()).collect()
}

#[test]
fn an_object_beyond_a_bound_is_named_until_it_is_mended_and_nothing_else_changes() {
    let long = "x".repeat(1 << 20);
    let many = |stem: &str| Value::from_iter((0..5000).map(|n| format!("{stem}{n}")));
    let managers = Value::from_iter((0..5000).map(|n| json!({"manager": format!("m{n}")})));
    let images = Value::from_iter((0..1000).map(|n| json!({"image": format!("{long:.999}{n}")})));
    let mut cases = vec![
        ("/metadata/ownerReferences", owners(5000, "gone"), "owner references"),
        ("/metadata/ownerReferences", owners(900, &long[..1000]), "owner references"),
        ("/metadata/finalizers", many("example.com/"), "finalizers"),
        ("/metadata/finalizers", json!([long]), "finalizers"),
        ("/metadata/managedFields", managers, "managedFields"),
        ("/spec/containers", images, "spec or status"),
    ];
    let mut assorted = owners(33, "gone");
    (0..33).for_each(|n| assorted[n]["kind"] = format!("Kind{n}").into());
    cases.push(("/metadata/ownerReferences", assorted, "owner references"));
    for field in ["name", "kind", "apiVersion", "uid"] {
        let mut references = owners(1, "gone");
        references[0][field] = long.as_str().into();
        cases.push(("/metadata/ownerReferences", references, "owner references"));
    }
    for (pointer, value, why) in cases {
        let mut world = World::with_config("settle: 1s");
        let set = world.put(&object("apps/v1", "ReplicaSet", "a/web"));
        let healthy = world.put(&pod("a/fat").owned_by(&set));
        world.put(&config_map("a/child").owned_by(&healthy));
        world.put(&pod("b/orphan").owned_by(&config_map("b/gone")));
        let fat = world.put(&healthy.with(pointer, value));
        let Item::Object(read, _) = world.decode(&fat, Arrival::Watched) else { panic!() };
        assert!(read.bytes() < 10_000, "{why}: {}", read.bytes());
        world.wait(600.0);

        assert_eq!(world.started.len(), 1, "{why}: {:?}", world.brief());
        let snapshot = world.snapshot();
        assert_eq!(
            (&*snapshot.findings[0].object.name, snapshot.findings[0].stale),
            ("orphan", false)
        );
        assert_eq!((snapshot.coverage.complete, snapshot.blindness), (false, Default::default()));
        let [gap] = &blind_spots(&world)[..] else { panic!("{why}") };
        assert_eq!((&*gap.resource, gap.reason.name()), ("pods", "undecodable"));
        says(&gap.detail, &["a/fat has too", why]);

        world.put(&healthy);
        world.wait(2.0);
        assert_eq!(blind_spots(&world), []);
    }
}

#[test]
fn an_object_whose_own_name_is_cut_is_in_no_finding_and_no_request() {
    let mut world = World::with_config("settle: 1s");
    let role = |name: &str| object("rbac.authorization.k8s.io/v1", "ClusterRole", name);
    let long = role(&"r".repeat(100_000)).with("/metadata/uid", "long");
    let held = long.terminating(&world.stamp(-3600), 0, &["example.com/hold"]);
    world.put(&held.owned_by(&role("gone")));
    world.put(&config_map("a/misnamed").owned_by(&long.with("/metadata/name", "short")));
    world.stays_quiet();
    assert_eq!(world.requests, []);
    assert!(blind_spots(&world)[0].detail.len() < 500);
    world.delete(&long);
    world.wait(2.0);
    assert_eq!(blind_spots(&world), []);
}

#[test]
fn a_gap_names_a_few_of_many_objects() {
    let mut world = World::new();
    for number in 10..35 {
        let object = config_map(&format!("a/fat-{number}"));
        world.put(&object.with("/metadata/ownerReferences", owners(1, &"x".repeat(2000))));
    }
    world.wait(2.0);
    let detail = blind_spots(&world).remove(0).detail;
    says(&detail, &["25 objects", "a/fat-10 ", "a/fat-19 "]);
    assert!(!detail.contains("fat-20"));
}

#[test]
fn one_read_that_the_server_refuses_is_no_outage() {
    let mut world = World::with_config("settle: 1s");
    world.reads_fail = true;
    world.put(&config_map("a/child").owned_by(&config_map("a/odd")));
    world.wait(30.0);
    assert_eq!(blind_spots(&world)[0].reason, GapReason::Unavailable);
    let Some(SourceRequest::Query(query)) = world.requests.pop() else { panic!() };
    world.apply(Observation::Answer(query, Err(Unreadable::Undecodable)));
    let [gap] = &blind_spots(&world)[..] else { panic!() };
    says(&gap.detail, &["a/odd cannot be read by name"]);
    assert!(!world.snapshot().blindness.resources_down);
}

#[test]
fn the_memory_guard_takes_the_most_bytes_and_never_a_small_bystander() {
    for is_there_at_start in [false, true] {
        let mut world = World::new();
        let owner = world.put(&config_map("a/owner"));
        for number in 0..270 {
            let finalizers = (0..100).map(|n| format!("{n}.{number}/{}", "x".repeat(250)));
            let fat = config_map(&format!("a/fat-{number}")).owned_by(&owner);
            world.put(&fat.with("/metadata/finalizers", Value::from_iter(finalizers)));
        }
        if is_there_at_start {
            world.restart();
        }
        for number in 0..1100 {
            world.put(&pod(&format!("b/web-{number}")));
        }
        for _ in 0..3 {
            world.apply(Observation::MemoryLow(MemoryUse { used: 26 << 20, limit: 32 << 20 }));
        }
        world.wait(2.0);
        let [gap] = &blind_spots(&world)[..] else { panic!() };
        assert_eq!((&*gap.resource, gap.reason), ("configmaps", GapReason::Capped));
        says(&gap.detail, &["271 objects", "mostly in namespace a"]);
        assert!(!gap.detail.contains("delete"));
    }
}

#[test]
fn the_delete_of_a_pod_that_cannot_be_read_stays_a_gap_after_the_pod_has_gone() {
    for (length, gaps) in [(2000, &["pod-deletes"][..]), (200, &[])] {
        let mut world = World::new();
        let odd = world.put(&pod("a/odd").with("/metadata/name", "x".repeat(length)));
        world.delete(&odd);
        world.wait(60.0);
        assert_eq!(Vec::from_iter(blind_spots(&world).into_iter().map(|gap| gap.resource)), gaps);
    }
}
