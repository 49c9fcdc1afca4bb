mod advice;

use crate::finding::Confidence;
use crate::model::catalog::Undiscovered;
use crate::tests::objects::*;
use crate::tests::world::{World, says};

fn misnamed(owner: &Obj, api_version: &str, kind: &str) -> Obj {
    owner.with("/apiVersion", api_version).with("/kind", kind)
}

#[test]
fn a_wrong_group_is_reported_through_all_three_stages() {
    let mut world = World::new();
    let owner = world.put(&widget("ops/cluster"));
    for child in [config_map("ops/settings"), workload("Deployment", "ops/worker")] {
        world.put(&child.owned_by(&misnamed(&owner, "v1", "Widget")));
    }
    world.wait(59.0);
    world.expect(&[]);
    world.wait(4.0);
    let finding = world.expect(&["warning unresolvable-type worker ×2"]);
    world.pin_text("unresolvable-type");
    says(&finding.cause, &["Widget belongs to example.com/v1, not to v1"]);
    says(
        finding.fix.command.as_ref().unwrap(),
        &["patch deployments.apps/worker", r#""value":"example.com/v1""#],
    );

    world.delete(&owner);
    world.wait(303.0);
    let gone = world.expect(&["warning owner-gone worker ×2"]);
    world.pin_text("owner-gone");
    says(&gone.fix.text, &["gets the child deleted"]);

    world.put(&owner.recreated());
    world.wait(2.0);
    let replaced = world.expect(&["warning owner-replaced worker ×2"]);
    world.pin_text("owner-replaced");
    assert_eq!(replaced.id, gone.id);
    says(replaced.fix.command.as_ref().unwrap(), &[owner.recreated().uid()]);
}

#[test]
fn each_unresolvable_spelling_gets_its_own_explanation() {
    for (api_version, kind, why) in [
        ("example.com/v2", "Widget", "served as example.com/v1, not as example.com/v2"),
        ("example.com", "Widget", "names a group but no version"),
        ("example.com/v1", "widgets", "spelt Widget, not widgets"),
        ("example.com/v1", "wiDget", "spelt Widget, not wiDget"),
        ("example.com/v1", "Gadget", "serves no kind Gadget"),
    ] {
        let mut world = World::new();
        let owner = world.put(&widget("a/owner"));
        world.put(&config_map("a/child").owned_by(&misnamed(&owner, api_version, kind)));
        world.wait(63.0);
        says(&world.expect(&["warning unresolvable-type child ×1"]).cause, &[why]);
    }
}

#[test]
fn references_that_the_collector_follows_are_quiet() {
    let mut world = World::new();
    let owner = world.put(&widget("a/owner"));
    world.put(&config_map("a/other-version").owned_by(&misnamed(
        &owner,
        "example.com/v1beta1",
        "Widget",
    )));
    world.put(&config_map("a/lower-case").owned_by(&misnamed(&owner, "example.com/v1", "widget")));
    world.put(&config_map("a/of-a-node").owned_by(&node("node-1", "")));
    world.put(&config_map("a/one-of-two-lives").owned_by(&widget("a/gone")).owned_by(&owner));
    world.put(&config_map("a/of-a-secret").owned_by(&object("v1", "Secret", "a/unwatched")));
    world.put(&config_map("a/yin").owned_by(&config_map("a/yang")));
    world.put(&config_map("a/yang").owned_by(&config_map("a/yin")));
    world.put(&config_map("a/itself").owned_by(&config_map("a/itself")));
    world.put(&config_map("a/early").owned_by(&widget("a/late")));
    world.put(&pod("a/bare"));
    world.wait(100.0);
    world.put(&widget("a/late"));
    world.stays_quiet();
}

#[test]
fn an_owner_that_cannot_be_seen_is_unknown_not_missing() {
    let mut world = World::new();
    world.forbidden = vec!["widgets.example.com"];
    world.catalog.undiscovered = vec![Undiscovered {
        group: "metrics.example.com".into(),
        version: "v1".into(),
        detail: "503".into(),
    }];
    world.restart();
    world.put(&config_map("a/one").owned_by(&widget("a/hidden")));
    world.put(&config_map("a/two").owned_by(&object(
        "metrics.example.com/v1",
        "Probe",
        "a/behind-a-dead-api",
    )));
    world.stays_quiet();
    let coverage = world.snapshot().coverage;
    assert!(!coverage.complete);
    assert_eq!(
        coverage.gaps.iter().map(|it| &*it.resource).collect::<Vec<_>>(),
        ["metrics.example.com/v1", "widgets.example.com"]
    );
}

#[test]
fn one_unresolvable_reference_freezes_a_child_with_a_sound_one() {
    let mut world = World::new();
    let sound = world.put(&widget("a/sound"));
    world.put(&config_map("a/child").owned_by(&sound).owned_by(&misnamed(
        &widget("a/gone"),
        "v1",
        "Widget",
    )));
    world.wait(63.0);
    says(
        world.expect(&["warning unresolvable-type child ×1"]).fix.command.as_ref().unwrap(),
        &["remove", "ownerReferences/1"],
    );
}

#[test]
fn a_cluster_scoped_child_of_a_namespaced_owner_can_never_be_collected() {
    let mut world = World::new();
    let owner = world.put(&config_map("a/owner"));
    world.put(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "role").owned_by(&owner));
    world.wait(63.0);
    world.expect(&["warning wrong-scope role ×1"]);
    world.pin_text("wrong-scope");
    world.delete(&owner);
    world.wait(303.0);
    world.expect(&["warning owner-gone role ×1"]);
}

#[test]
fn a_child_deleted_beside_its_living_owner_is_an_incident() {
    let owner = widget("a/owner");
    for (child, written, why) in [
        ("b/child", owner.clone(), "owner is in namespace a"),
        ("a/child", owner.with("/metadata/name", "typo"), "is named owner"),
        (
            "a/child",
            misnamed(&owner, "apps/v1", "Deployment"),
            "has the type example.com/v1 Widget",
        ),
        (
            "a/child",
            misnamed(&owner, "authentication.k8s.io/v1", "TokenReview"),
            "says authentication.k8s.io/v1 TokenReview",
        ),
        ("a/child", owner.with("/metadata/uid", "from-a-backup"), "has the uid from-a-backup"),
    ] {
        let mut world = World::new();
        world.put(&owner);
        let child = world.put(&config_map(child).owned_by(&written));
        world.delete(&child);
        world.wait(1.0);
        says(&world.expect(&["critical deleted-by-collector child ×1"]).cause, &[why]);
        world.wait(3595.0);
        world.expect(&["critical deleted-by-collector child ×1"]);
        world.wait(7.0);
        world.expect(&[]);
    }
}

#[test]
fn a_misdirected_child_that_is_still_there_is_about_to_be_deleted() {
    let mut world = World::new();
    let owner = world.put(&widget("a/owner"));
    world.put(&config_map("b/elsewhere").owned_by(&owner));
    world.put(&config_map("a/typo").owned_by(&owner.with("/metadata/name", "typo")));
    world.wait(63.0);
    world.expect(&["warning wrong-identity typo ×1", "warning wrong-scope elsewhere ×1"]);
    world.pin_text("wrong-identity");
}

#[test]
fn the_collectors_event_shows_a_deletion_from_before_the_start() {
    let mut world = World::new();
    let owner = world.store(&config_map("a/owner"));
    let message = format!(
        "ownerRef [v1/ConfigMap, namespace: b, name: owner, uid: {}] does not exist in namespace \"b\"",
        owner.uid()
    );
    let trace =
        event("e", &config_map("b/child"), "OwnerRefInvalidNamespace", 1).with("/message", message);
    world.store(&trace.with("/lastTimestamp", world.stamp(-60)));
    world.restart();
    world.relist("events");
    world.wait(2.0);
    assert_eq!(
        world.expect(&["critical deleted-by-collector child ×1"]).confidence,
        Confidence::Inferred
    );
    world.pin_text("deleted-by-collector");
}

#[test]
fn deleting_and_recreating_an_owner_collects_its_children_rightly() {
    let mut world = World::new();
    let owner = widget("a/owner");
    let early = world.put(&config_map("a/seen-before-its-owner").owned_by(&owner));
    world.put(&owner);
    let child = world.put(&config_map("a/child").owned_by(&owner));
    world.delete(&owner);
    world.put(&owner.recreated());
    world.delete(&early);
    world.delete(&child);

    let set = world.put(&object("apps/v1", "ReplicaSet", "a/set"));
    world.delete(&set);
    world.put(&set.recreated());
    let straggler = world.put(&pod("a/from-a-stale-cache").owned_by(&set));
    world.delete(&straggler);
    world.stays_quiet();
}

#[test]
fn an_owner_of_a_type_that_cannot_be_watched_is_said_to_be_unknown() {
    let mut world = World::new();
    assert_eq!(world.snapshot().coverage.gaps, []);
    world.put(&config_map("a/child").owned_by(&object("example.com/v1", "Reading", "a/owner")));
    world.stays_quiet();
    assert_eq!(world.snapshot().coverage.gaps[0].resource, "readings.example.com");
}

#[test]
fn a_cluster_scoped_child_concerns_the_namespace_of_its_owner() {
    let mut world = World::new();
    world.namespaces = vec!["a".into()];
    for namespace in ["a", "b"] {
        let owner = world.store(&widget(&format!("{namespace}/owner")));
        let role =
            object("rbac.authorization.k8s.io/v1", "ClusterRole", &format!("of-{namespace}"));
        world.store(&role.owned_by(&owner));
    }
    world.restart();
    world.wait(63.0);
    world.expect(&["warning wrong-scope of-a ×1"]);
}

#[test]
fn a_child_with_a_stale_uid_does_not_make_a_fault_of_its_rightly_collected_siblings() {
    let mut world = World::new();
    let owner = world.put(&widget("a/owner"));
    let earlier = world.put(&config_map("a/earlier").owned_by(&owner));
    world.delete(&owner);
    world.put(&owner.recreated());
    let restored = world.put(&config_map("a/restored").owned_by(&owner));
    world.delete(&earlier);
    world.delete(&restored);
    world.wait(2.0);
    world.expect(&["critical deleted-by-collector restored ×1"]);
}

#[test]
fn a_control_plane_in_one_binary_is_not_named_as_the_writer() {
    for (manager, is_named) in [
        ("operator", true),
        ("kube-controller-manager", false),
        ("k3s", false),
        ("kubelite", false),
        ("microshift", false),
    ] {
        let mut world = World::new();
        let owner = world.put(&widget("ops/cluster"));
        let key = format!(r#"k:{{"uid":"{}"}}"#, owner.uid());
        let fields = serde_json::json!({"f:metadata": {"f:ownerReferences": {key: {}}}});
        let child = config_map("ops/settings").owned_by(&misnamed(&owner, "v1", "Widget"));
        world.put(&child.managed_by(manager, fields));
        world.wait(63.0);
        let finding = world.expect(&["warning unresolvable-type settings ×1"]);
        assert_eq!(finding.cause.contains("was written by"), is_named, "{manager}");
    }
}

#[test]
fn the_collectors_events_show_that_it_keeps_deleting_a_secret_which_is_not_watched() {
    let mut world = World::new();
    let owner = world.put(&widget("a/owner"));
    let message = format!(
        "ownerRef [example.com/v1/Widget, namespace: b, name: owner, uid: {}] does not exist in namespace \"b\"",
        owner.uid()
    );
    for number in 0..75 {
        let secret = object("v1", "Secret", "b/key").with("/metadata/uid", format!("key-{number}"));
        let trace = event(&format!("e{number}"), &secret, "OwnerRefInvalidNamespace", 1);
        world.put(&trace.with("/message", &*message).with("/lastTimestamp", world.stamp(0)));
        world.wait(5.0);
    }
    let findings = world.snapshot().findings;
    let found = Vec::from_iter(findings.iter().map(|it| (it.reason, &*it.object.kind)));
    assert_eq!(found, [("deleted-by-collector", "Secret")]);
}
