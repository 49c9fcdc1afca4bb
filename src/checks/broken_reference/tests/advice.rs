//! Which command each state of the owner allows.

use serde_json::json;

use crate::context::Mode;
use crate::finding::{Confidence, Finding};
use crate::tests::objects::*;
use crate::tests::world::{World, says};

fn misnamed(owner: &Obj) -> Obj {
    owner.with("/apiVersion", "v1")
}

fn cluster_role(name: &str) -> Obj {
    object("rbac.authorization.k8s.io/v1", "ClusterRole", name)
}

fn command(finding: &Finding) -> &str {
    finding.fix.command.as_deref().unwrap_or_default()
}

#[track_caller]
fn only_looks(finding: &Finding) {
    let is_get = |call: &str| call.split(' ').take(4).any(|word| word == "get");
    assert!(!finding.fix.destructive && command(finding).split(" && ").all(is_get), "{finding:#?}");
}

fn without_widgets() -> World {
    let mut world = World::new();
    world.forbidden = vec!["widgets.example.com"];
    world.restart();
    world
}

#[test]
fn an_owner_that_cannot_be_read_gets_its_type_from_discovery_behind_a_check() {
    let mut world = without_widgets();
    world.put(&config_map("a/child").owned_by(&misnamed(&widget("a/owner"))));
    world.put(&cluster_role("role").owned_by(&misnamed(&widget("a/owner"))));
    world.wait(63.0);
    let finding = world.expect(&["warning unresolvable-type child ×2"]);
    world.pin_text("owner-forbidden");
    assert_eq!((finding.confidence, finding.fix.destructive), (Confidence::Inferred, false));
    assert!(command(&finding).starts_with("kubectl -n a wait widgets.example.com/owner "));
    assert!(!command(&finding).contains("remove") && !command(&finding).contains("clusterroles"));
    says(command(&finding), &[r#""value":"example.com/v1""#]);
    says(&finding.unread_evidence[0], &["widgets.example.com", "may not list"]);
    says(&finding.cause, &["ClusterRole role would leak anyway"]);
}

#[test]
fn an_unseen_owner_whose_type_or_place_is_in_doubt_gets_no_repair() {
    let owner = misnamed(&widget("a/owner"));
    for children in [
        vec![config_map("a/child").owned_by(&owner.with("/kind", "Gadget"))],
        vec![config_map("a/child").owned_by(&owner), config_map("b/child").owned_by(&owner)],
        vec![cluster_role("child").owned_by(&owner)],
        vec![cluster_role("child").owned_by(&widget("a/owner"))],
    ] {
        let mut world = without_widgets();
        children.iter().for_each(|child| drop(world.put(child)));
        world.wait(63.0);
        only_looks(&world.snapshot().findings[0]);
    }
}

#[test]
fn each_child_gets_its_own_repair_and_both_faults_are_said() {
    let mut world = World::new();
    let owner = misnamed(&world.put(&widget("a/owner")));
    for child in [cluster_role("role"), config_map("a/child"), config_map("b/elsewhere")] {
        world.put(&child.owned_by(&owner));
    }
    world.wait(63.0);
    let finding = world.expect(&["warning unresolvable-type child ×3"]);
    world.pin_text("two-faults");
    assert!(finding.fix.destructive);
    for (child, operation) in [("/child", "replace"), ("/role", "remove"), ("/elsewhere", "remove")]
    {
        says(
            command(&finding).split(" && ").find(|call| call.contains(child)).unwrap(),
            &[operation],
        );
    }
}

#[test]
fn a_command_covers_every_child_or_changes_none() {
    let mut world = World::new();
    let owner = misnamed(&world.put(&widget("a/owner")));
    let child = |number| config_map(&format!("a/c{number:03}")).owned_by(&owner);
    (0..500).for_each(|number| drop(world.put(&child(number))));
    world.wait(63.0);
    let finding = world.expect(&["warning unresolvable-type c000 ×500"]);
    assert_eq!(command(&finding).matches(" configmaps/c").count(), 500);
    assert!(!finding.fix.destructive);
    world.put(&child(500));
    world.wait(3.0);
    let finding = world.expect(&["warning unresolvable-type c000 ×501"]);
    only_looks(&finding);
    says(&finding.fix.text, &["too many", "first 20 of 501"]);
}

#[test]
fn no_repair_is_offered_that_would_get_a_child_deleted() {
    let mut world = World::new();
    let leaving = world.put(&widget("a/leaving").terminating(&world.stamp(0), 0, &["a.example/b"]));
    world.put(&config_map("a/child").owned_by(&misnamed(&leaving)));
    let elsewhere = world.put(&widget("b/elsewhere"));
    world.put(
        &config_map("a/kept-by-the-fault")
            .owned_by(&widget("a/gone"))
            .owned_by(&misnamed(&elsewhere)),
    );
    world.wait(63.0);
    world.expect(&[
        "warning unresolvable-type child ×1",
        "warning unresolvable-type kept-by-the-fault ×1",
    ]);
    world.snapshot().findings.iter().for_each(|finding| only_looks(finding));
}

#[test]
fn a_reference_to_a_deleted_owner_is_removed_only_on_a_live_cluster() {
    for (mode, is_removed) in [(Mode::Live, true), (Mode::Offline, false)] {
        let mut world = World::new();
        let sound = world.store(&widget("a/sound"));
        world.store(&config_map("a/child").owned_by(&sound).owned_by(&misnamed(&widget("a/gone"))));
        world.mode = mode;
        world.restart();
        world.wait(63.0);
        let finding = world.expect(&["warning unresolvable-type child ×1"]);
        assert_eq!(
            [finding.fix.destructive, command(&finding).contains("remove")],
            [is_removed; 2]
        );
    }
}

#[test]
fn the_writer_is_named_with_its_evidence() {
    let mut world = World::new();
    let owner = world.put(&widget("a/owner"));
    let key = format!(r#"k:{{"uid":"{}"}}"#, owner.uid());
    let fields = json!({"f:metadata": {"f:ownerReferences": {key: {}}}});
    world.put(&config_map("a/child").owned_by(&misnamed(&owner)).managed_by("operator", fields));
    world.wait(63.0);
    let finding = world.expect(&["warning unresolvable-type child ×1"]);
    assert_eq!(finding.actors[0].manager.as_deref(), Some("operator"));
    says(&finding.evidence[0].text, &["operator wrote"]);
}
