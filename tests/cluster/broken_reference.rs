//! Faulty owner references. Each case also checks that the collector does what the finding says it will.

use crate::cluster::cases::scenarios::{LeakingChildren, Scenario};
use crate::cluster::cases::*;
use crate::support::{items, text};

fn owner(case: &Case) -> Value {
    case.create(objects::deployment(&case.ns, "owner", 0))
}

fn child(case: &Case, references: impl IntoIterator<Item = Value>) -> Value {
    case.writer("operator").create(objects::config_map(&case.ns, "child").with_owners(references))
}

fn typed(owner: &Value, api_version: &str, kind: &str) -> Value {
    owner.reference().with(json!({"apiVersion": api_version, "kind": kind}))
}

fn uncontrolled(reference: Value) -> Value {
    reference.with(json!({"controller": null}))
}

/// Ways to misname `apps/v1` `Deployment` that the collector cannot resolve.
const UNRESOLVABLE: [(&str, &str, &str); 8] = [
    ("wrong group", "v1", "Deployment"),
    ("wrong group and case", "v1", "deployment"),
    ("unserved version", "apps/v1beta2", "Deployment"),
    ("removed group", "extensions/v1beta1", "Deployment"),
    ("group without version", "apps", "Deployment"),
    ("unknown kind", "apps/v1", "Deploymnet"),
    ("plural kind", "apps/v1", "Deployments"),
    ("mixed case", "apps/v1", "deployMent"),
];

#[test]
fn an_unresolvable_type_is_reported_at_every_stage_of_its_owners_life() {
    type Stage = fn(&Case, Value, Value);
    let stages: [(&str, Stage); 3] =
        [("repaired", repaired), ("background", owner_deleted), ("foreground", owner_held)];
    SHARED.run(UNRESOLVABLE.into_iter().flat_map(|(fault, api_version, kind)| {
        stages.map(|(name, stage)| {
            row(&format!("{fault} {name}"), move |case| {
                let owner = owner(case);
                let child = child(case, [typed(&owner, api_version, kind)]);
                stage(case, owner, child);
            })
        })
    }));
}

fn will_leak(case: &Case) -> Query {
    case.finding("broken-owner-reference", "unresolvable-type").severity("warning").name("child")
}

fn repaired(case: &Case, owner: Value, child: Value) {
    let finding = case.expect(&will_leak(case).involving("Deployment", "owner").saying("apps/v1"));
    assert_eq!(case.shipped().expect(&will_leak(case))["fix"], finding["fix"]);
    case.run_fix(&finding);
    assert_eq!(case.admin().get(&child)["metadata"]["ownerReferences"], json!([owner.reference()]));
    case.expect_end(&finding);
    case.admin().delete(&owner);
    case.admin().wait_until_gone(&child);
}

fn owner_deleted(case: &Case, owner: Value, child: Value) {
    case.expect(&will_leak(case));
    case.admin().delete(&owner);
    let finding = case.expect_only(
        &case.finding("orphaned-child", "owner-gone").name("child").actor("manager", "operator"),
    );
    // With types that it may not list, it cannot always tell that the owner is gone.
    case.shipped().expect(&Query::default().namespace(&case.ns).field("/fix/destructive", false));
    // The finding must warn of this: once the reference resolves, the collector deletes the child.
    assert!(finding.text("/fix/text").contains("delete"), "{finding:?}");
    case.admin().patch(&child, json!({}).with_owners([owner.reference()]));
    case.admin().wait_until_gone(&child);
    case.expect_quiet();
}

fn owner_held(case: &Case, owner: Value, child: Value) {
    case.expect(&will_leak(case));
    case.admin().delete_with(&owner, propagation("Foreground"));
    let finding = case.expect(
        &case
            .finding("stuck-deletion", "broken-reference")
            .name("owner")
            .involving("ConfigMap", "child"),
    );
    assert!(!case.admin().get(&child).is_terminating());
    case.run_fix(&finding);
    case.admin().wait_until_gone(&owner);
    case.expect_quiet();
}

#[test]
fn a_child_deleted_under_a_living_owner_is_critical() {
    let faults = [
        ("other kind of the group", json!({"kind": "StatefulSet"})),
        ("wrong name", json!({"name": "misspelt"})),
        (
            "kind that cannot be read",
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}),
        ),
    ];
    let by_fault = faults.map(|(name, fault)| {
        row(name, |case| {
            let shipped = case.shipped();
            is_deleted(case, owner(case).reference().with(fault));
            shipped.expect(&case.finding("broken-owner-reference", "deleted-by-collector"));
        })
    });
    SHARED.run(
        by_fault.into_iter().chain(rows![stale_uid_after_a_restore, owner_in_another_namespace]),
    );
}

fn is_deleted(case: &Case, reference: Value) {
    case.admin().wait_until_gone(&child(case, [reference]));
    let deleted = case.finding("broken-owner-reference", "deleted-by-collector");
    case.expect_only(
        &deleted
            .severity("critical")
            .actor("manager", "operator")
            .name("child")
            .involving("Deployment", "owner"),
    );
}

fn stale_uid_after_a_restore(case: &Case) {
    let before = owner(case);
    case.admin().delete(&before);
    owner(case);
    is_deleted(case, before.reference());
}

fn owner_elsewhere(case: &Case) -> Value {
    let elsewhere = case.lab.namespace(&format!("elsewhere-{}", serial()));
    case.create(objects::deployment(elsewhere.name(), "owner", 0))
}

fn owner_in_another_namespace(case: &Case) {
    is_deleted(case, owner_elsewhere(case).reference());
}

#[test]
fn other_faulty_shapes_are_reported() {
    SHARED.run(rows![
        cluster_scoped_child_of_a_namespaced_owner,
        other_namespace_and_wrong_group,
        one_bad_reference_among_several,
        a_uid_that_is_no_uuid,
        orphaning_strips_even_a_bad_reference,
        foreground_delete_without_blocking,
        children_that_will_leak,
        an_owner_is_in_another_namespace
    ]);
}

fn cluster_scoped_child_of_a_namespaced_owner(case: &Case) {
    let owner = case.create(objects::config_map(&case.ns, "owner"));
    let role = objects::object("rbac.authorization.k8s.io/v1", "ClusterRole", "", &case.ns);
    let role = case.create(role.with_owners([owner.reference()]));
    case.expect(
        &Query::check("broken-owner-reference")
            .reason("wrong-scope")
            .name(&case.ns)
            .involving("ConfigMap", "owner"),
    );
    case.admin().delete_with(&owner, propagation("Foreground"));
    let held = case.expect(
        &case.finding("stuck-deletion", "broken-reference").involving("ClusterRole", &case.ns),
    );
    case.admin().patch(&role, json!({}).with_owners([]));
    case.expect_end(&held);
    case.expect_none(|| case.matching(&Query::default().name(&case.ns)));
}

fn other_namespace_and_wrong_group(case: &Case) {
    let child = child(case, [typed(&owner_elsewhere(case), "v1", "Deployment")]);
    let finding = case.expect_only(
        &Query::check("broken-owner-reference").namespace(&case.ns).severity("warning"),
    );
    let shipped =
        case.shipped().expect(&Query::check("broken-owner-reference").namespace(&case.ns));
    assert_eq!(shipped["fix"], finding["fix"]);
    // Correcting the type alone would get the child deleted.
    case.run_fix(&finding);
    case.expect_quiet();
    assert!(case.admin().find(&child).is_some());
}

fn one_bad_reference_among_several(case: &Case) {
    let (sound, misnamed) = (create_widget(case, "sound"), owner(case));
    let child =
        child(case, [uncontrolled(sound.reference()), typed(&misnamed, "v1", "Deployment")]);
    case.admin().delete(&sound);
    let finding = case.expect_only(&will_leak(case));
    assert_eq!(case.shipped().expect(&will_leak(case))["fix"], finding["fix"]);
    assert_eq!(
        case.admin().get(&child)["metadata"]["ownerReferences"].as_array().unwrap().len(),
        2
    );
    case.run_fix(&finding);
    case.admin().wait_for(&child, "one owner", |child| {
        child["metadata"]["ownerReferences"] == json!([misnamed.reference()])
    });
    case.expect_quiet();
}

fn a_uid_that_is_no_uuid(case: &Case) {
    child(
        case,
        [
            json!({"apiVersion": "gone.example.com/v1", "kind": "Gone", "name": "owner", "uid": "not a uuid"}),
        ],
    );
    case.expect_only(
        &Query::default()
            .namespace(&case.ns)
            .name("child")
            .severity("warning")
            .saying("gone.example.com"),
    );
    case.shipped().expect(&will_leak(case).field("/confidence", "inferred").saying("only shows"));
}

fn orphaning_strips_even_a_bad_reference(case: &Case) {
    let owner = owner(case);
    child(case, [typed(&owner, "v1", "Deployment")]);
    let finding = case.expect(&will_leak(case));
    case.admin().delete_with(&owner, propagation("Orphan"));
    case.expect_end(&finding);
}

fn foreground_delete_without_blocking(case: &Case) {
    let owner = owner(case);
    child(case, [typed(&owner, "v1", "Deployment").with(json!({"blockOwnerDeletion": null}))]);
    case.expect(&will_leak(case));
    case.admin().delete_with(&owner, propagation("Foreground"));
    case.expect_only(&case.finding("orphaned-child", "owner-gone"));
}

#[test]
fn references_that_look_wrong_and_work_are_quiet() {
    let variants = [
        ("correct", json!({})),
        ("other served version", json!({"apiVersion": "parts.example.com/v2"})),
        ("lower-case kind", json!({"kind": "widget"})),
        ("no controller", json!({"controller": null})),
    ];
    let working = variants.map(|(name, variant)| {
        row(name, |case| {
            let owner = create_widget(case, "owner");
            let child = child(case, [owner.reference().with(variant)]);
            case.expect_quiet();
            case.shipped().expect_quiet();
            fires_with_an_unserved_version(case, &child);
            case.admin().delete(&owner);
            case.admin().wait_until_gone(&child);
            case.expect_quiet();
        })
    });
    let shapes = rows![
        one_of_two_owners_goes,
        a_foreground_delete_of_one_of_two_owners,
        the_owners_crd_is_deleted,
        a_cycle_of_two,
        child_of_a_node,
        owner_is_made_again_after_its_delete
    ];
    SHARED.run(working.into_iter().chain(shapes));
}

/// Gives the child's last reference a version that is not served, and then its own again.
fn fires_with_an_unserved_version(case: &Case, child: &Value) {
    let sound = items(&child["metadata"]["ownerReferences"]).last().unwrap().clone();
    let unserved = json!({"apiVersion": format!("{}0", text(&sound["apiVersion"]))});
    case.admin().patch(child, json!({}).with_owners([sound.clone().with(unserved)]));
    let finding = case.expect(&will_leak(case));
    case.admin().patch(child, json!({}).with_owners([sound]));
    case.expect_end(&finding);
}

fn one_of_two_owners_goes(case: &Case) {
    let owners = [create_widget(case, "first"), create_widget(case, "second")];
    let child = child(case, owners.iter().map(|owner| uncontrolled(owner.reference())));
    case.admin().delete(&owners[0]);
    case.expect_quiet();
    case.shipped().expect_quiet();
    assert!(case.admin().find(&child).is_some());
    fires_with_an_unserved_version(case, &child);
}

fn a_cycle_of_two(case: &Case) {
    let first = create_widget(case, "first");
    let second = child(case, [first.reference()]);
    case.admin().patch(&first, json!({}).with_owners([second.reference()]));
    case.expect_quiet();
    case.admin().delete_with(&first, propagation("Foreground"));
    case.admin().wait_until_gone(&second);
    case.expect_quiet();
}

fn child_of_a_node(case: &Case) {
    let child = child(case, [case.admin().get("/api/v1/nodes/node-1").reference()]);
    case.expect_quiet();
    fires_with_an_unserved_version(case, &child);
}

/// As `kubectl replace --force` does. The old child is rightly collected, while an owner of that name lives.
fn owner_is_made_again_after_its_delete(case: &Case) {
    let before = case.deploy(objects::deployment(&case.ns, "web", 3));
    case.admin().delete(&before);
    case.deploy(objects::deployment(&case.ns, "web", 3));
    case.lab.wait_for_pods(&case.ns, "web", 3);
    case.expect_quiet();
}

fn a_foreground_delete_of_one_of_two_owners(case: &Case) {
    let owners = [create_widget(case, "first"), create_widget(case, "second")];
    let child = child(case, owners.iter().map(|owner| uncontrolled(owner.reference())));
    case.admin().delete_with(&owners[0], propagation("Foreground"));
    case.admin().wait_until_gone(&owners[0]);
    case.expect_quiet();
    assert!(case.admin().find(&child).is_some());
}

/// The collector usually gets to the child before it forgets the type. If not, the child has leaked.
fn the_owners_crd_is_deleted(case: &Case) {
    let owner = case.create(objects::object("retired.example.com/v1", "Gizmo", &case.ns, "owner"));
    let child = child(case, [owner.reference()]);
    case.expect_quiet();
    case.admin().delete(&objects::crd("retired.example.com", "Gizmo", &["v1"]));
    case.admin().wait_until_gone(&owner);
    case.let_time_pass();
    wait_until("a finding if the child has leaked, and none if not", || {
        let reasons: Vec<_> = case
            .matching(&Query::default().namespace(&case.ns))
            .iter()
            .map(|it| it["reason"].clone())
            .collect();
        if case.admin().find(&child).is_some() {
            reasons == ["owner-gone"]
        } else {
            reasons.is_empty()
        }
    });
}

fn children_that_will_leak(case: &Case) {
    let leak = LeakingChildren::stage(&case.lab, &case.ns);
    let finding = case
        .expect_only(&leak.expected().severity("warning").involving("KubeDescheduler", "cluster"));
    assert!(finding.says("operator.openshift.io/v1"), "{finding:?}");
    assert!(
        finding.involves("Deployment", "descheduler")
            && finding.involves("ConfigMap", "descheduler-policy")
    );
    assert!(finding.has_actor("manager", "descheduler-operator"), "{finding:?}");
    leak.mend(&case.lab);
    case.expect_end(&finding);
    leak.delete_owner(&case.lab);
    case.admin().wait_until_gone(&leak.deployment);
    case.expect_quiet();
}

fn an_owner_is_in_another_namespace(case: &Case) {
    let home = case.lab.namespace(&format!("{}-home", case.ns));
    let owner =
        case.create(objects::object("parts.example.com/v1", "Widget", home.name(), "probe"));
    case.let_time_pass();
    let pod = case.create(objects::pod(&case.ns, "probe").with_owners([owner.reference()]));
    assert_not_destructive(&expect_saying(case, "broken-owner-reference", &pod, &[home.name()]));
}

#[test]
fn each_repair_does_all_that_it_says_and_no_harm() {
    SHARED.run(rows![
        the_shipped_role_repairs_a_type_that_it_cannot_read,
        the_shipped_role_spares_the_children_of_an_owner_that_has_gone,
        a_cluster_role_among_many_children,
        two_references_are_removed_in_either_order,
        a_reference_to_a_deleted_owner_beside_a_sound_one
    ]);
}

fn the_shipped_role_repairs_a_type_that_it_cannot_read(case: &Case) {
    let shipped = case.shipped();
    let leak = LeakingChildren::stage(&case.lab, &case.ns);
    let finding = shipped.expect(&leak.expected().field("/fix/destructive", false));
    assert!(finding.text("/unreadEvidence/0").contains("may not list"), "{finding:?}");
    case.run_fix(&finding);
    shipped.expect_end(&finding);
    for child in [&leak.deployment, &leak.config_map] {
        assert_eq!(owners(case, child)[0]["apiVersion"], "operator.openshift.io/v1");
    }
    leak.delete_owner(&case.lab);
    case.admin().wait_until_gone(&leak.deployment);
    case.admin().wait_until_gone(&leak.config_map);
}

fn the_shipped_role_spares_the_children_of_an_owner_that_has_gone(case: &Case) {
    let shipped = case.shipped();
    let mut leak = LeakingChildren::stage(&case.lab, &case.ns);
    leak.delete_owner(&case.lab);
    let finding = shipped.expect(&leak.expected().field("/confidence", "inferred"));
    assert!(!case.try_fix(&finding).status.success());
    leak.recreate_owner(&case.lab);
    assert!(!case.try_fix(&finding).status.success());
    for child in [&leak.deployment, &leak.config_map] {
        assert_eq!(owners(case, child), child["metadata"]["ownerReferences"]);
    }
}

fn a_cluster_role_among_many_children(case: &Case) {
    let owner = create_widget(case, "owner");
    let child = |child: Value| case.create(child.with_owners([misnaming(&owner)]));
    let role = child(cluster_role(&case.ns));
    let maps: Vec<_> =
        (0..7).map(|number| child(objects::config_map(&case.ns, &format!("c{number}")))).collect();
    let both = case
        .finding("broken-owner-reference", "unresolvable-type")
        .count(8)
        .saying("would leak anyway");
    case.shipped().expect(&both.clone().field("/fix/destructive", false));
    let finding = case.expect(&both.field("/fix/destructive", true));
    case.run_fix(&finding);
    case.expect_end(&finding);
    assert_eq!(owners(case, &role), Value::Null);
    assert!(maps.iter().all(|map| owners(case, map)[0]["apiVersion"] == "parts.example.com/v1"));
    case.admin().delete(&owner);
    maps.iter().for_each(|map| case.admin().wait_until_gone(map));
    assert!(case.admin().find(&role).is_some());
}

fn two_references_are_removed_in_either_order(case: &Case) {
    for order in [[0, 1], [1, 0]] {
        let name = format!("{}-{}", case.ns, order[0]);
        let maps = ["a", "b"]
            .map(|map| case.create(objects::config_map(&case.ns, &format!("{name}-{map}"))));
        let role = case.create(cluster_role(&name).with_owners(maps.iter().map(misnaming)));
        let findings = maps.each_ref().map(|map| {
            case.expect(&Query::check("broken-owner-reference").involving("ConfigMap", map.name()))
        });
        order.into_iter().for_each(|index| case.run_fix(&findings[index]));
        assert_eq!(owners(case, &role), Value::Null);
    }
}

fn a_reference_to_a_deleted_owner_beside_a_sound_one(case: &Case) {
    let (gone, sound) = (create_widget(case, "gone"), create_widget(case, "sound"));
    case.admin().delete(&gone);
    let child = objects::config_map(&case.ns, "child");
    let child = case.create(child.with_owners([misnaming(&gone), sound.reference()]));
    let frozen = case.finding("broken-owner-reference", "unresolvable-type");
    let finding = case.expect(&frozen.field("/fix/destructive", true));
    case.run_fix(&finding);
    assert!(!case.try_fix(&finding).status.success());
    assert_eq!(owners(case, &child), json!([sound.reference()]));
    case.expect_end(&finding);
}

fn cluster_role(name: &str) -> Value {
    objects::object("rbac.authorization.k8s.io/v1", "ClusterRole", "", name)
}

pub fn misnaming(owner: &Value) -> Value {
    owner.reference().with(json!({"apiVersion": "v1", "controller": null}))
}

pub fn owners(case: &Case, child: &Value) -> Value {
    case.admin().get(child)["metadata"]["ownerReferences"].clone()
}
