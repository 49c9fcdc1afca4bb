//! Namespaces and CRDs.

use serde_json::Value;

use crate::activity::limits::{DeletionWarnings, Limit};
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

fn reported(kind: &str, message: &str) -> Value {
    condition(kind, "True", "", message, 5)
}

fn outage() -> Value {
    reported("NamespaceDeletionDiscoveryFailure", "1 failing: dead.example.com/v1: stale")
}

fn dead_api(reason: &str) -> Obj {
    let service = object("apiregistration.k8s.io/v1", "APIService", "v1.dead.example.com");
    with_conditions(&service, &[condition("Available", "False", reason, "", 5)])
}

fn emptying(name: &str, conditions: &[Value]) -> Obj {
    with_conditions(&deleted(&namespace(name), &[]), conditions)
        .with("/spec/finalizers", ["kubernetes"].as_slice())
}

#[test]
fn a_namespace_with_a_hold_of_its_own_is_not_folded_into_a_later_outage() {
    let unseen = reported(
        "NamespaceFinalizersRemaining",
        "Some content in the namespace has finalizers remaining: x.example/y in 1 resource instances",
    );
    let own_holds = [
        emptying("a", &[]).with("/spec/finalizers", ["x.example/y"].as_slice()),
        emptying("a", &[]).with("/spec/finalizers", ["x.example/y", "kubernetes"].as_slice()),
        emptying("a", &[])
            .with("/spec/finalizers", Value::Null)
            .with("/metadata/finalizers", ["x.example/y"].as_slice()),
        emptying("a", &[unseen]),
    ];
    for stuck in own_holds {
        let mut world = world("");
        world.put(&stuck);
        world.wait(6.0);
        let before = world.expect(&["warning finalizer a ×1"]);
        says(&before.short_cause, &["x.example/y"]);
        let mut conditions = stuck.0["status"]["conditions"].as_array().unwrap().clone();
        conditions.push(outage());
        world.put(&dead_api("ServiceNotFound"));
        world.put(&with_conditions(&stuck, &conditions));
        world.put(&emptying("b", &[outage()]));
        world.wait(200.0);
        assert_eq!(
            world.expect(&["warning finalizer a ×1", "warning unavailable-api b ×1"]).id,
            before.id
        );
        assert_eq!(world.started.len(), 2);
    }
}

#[test]
fn an_api_service_is_deleted_only_if_its_service_is_gone() {
    let (stuck, brief) = (emptying("a", &[outage()]), &["warning unavailable-api a ×1"]);
    assert!(found(&[&stuck, &dead_api("ServiceNotFound")], brief).fix.destructive);
    for reason in ["MissingEndpoints", "FailedDiscoveryCheck"] {
        only_looks(&found(&[&stuck, &dead_api(reason)], brief));
    }
}

#[test]
fn the_namespace_controllers_messages_obey_the_config() {
    let failure = emptying("a", &[reported("NamespaceDeletionContentFailure", "etcd is sulking")]);
    let brief = &["warning controller-waiting a ×1"];
    says(&found(&[&failure], brief).cause, &["etcd is sulking"]);
    let quiet = || world("evidence: {messages: false}");
    assert!(!format!("{:?}", found_in(quiet(), &[&failure], brief)).contains("sulking"));

    let mut blind = quiet();
    blind.forbidden.push("apiservices.apiregistration.k8s.io");
    let finding =
        found_in(blind, &[&emptying("a", &[outage()])], &["warning unavailable-api a ×1"]);
    assert!(!format!("{finding:?}").contains("1 failing"));
}

#[test]
fn a_crd_is_one_finding_for_its_objects_in_every_namespace() {
    let [a, b, c] = ["a/one", "b/two", "c/three"].map(held);
    let finding = found(&[&crd(), &a, &b, &c], &["warning finalizer widgets.example.com ×4"]);
    assert_eq!((&*finding.namespace, finding.namespaces.len()), ("", 3));
    says(command(&finding), &["-n a patch", "-n b patch", "-n c patch"]);
    found(&[&a, &b], &["warning finalizer one ×1", "warning finalizer two ×1"]);
}

#[test]
fn a_crd_says_what_the_api_server_reports_and_what_cannot_be_seen() {
    let terminating = |reason| {
        with_conditions(
            &crd(),
            &[condition("Terminating", "True", reason, "could not list instances: bad data", 1)],
        )
    };
    let finding = found(
        &[&terminating("InstanceDeletionFailed")],
        &["warning controller-waiting widgets.example.com ×1"],
    );
    says(&finding.cause, &["bad data"]);

    let mut world = world("");
    world.forbidden.push("widgets.example.com");
    let finding = found_in(
        world,
        &[&terminating("InstanceDeletionCheck"), &held("a/one")],
        &["warning unknown widgets.example.com ×1"],
    );
    says(&finding.cause, &["cannot list widgets.example.com"]);
    only_looks(&finding);
}

#[test]
fn the_events_of_a_crds_objects_give_the_cause_where_those_cannot_be_listed() {
    let unknown = "warning unknown widgets.example.com ×1";
    for (message, seconds, brief) in [
        (
            "will not be deleted: pool in use",
            60,
            "warning controller-waiting widgets.example.com ×1",
        ),
        ("will not be deleted: pool in use", -60, unknown),
        ("has no owner label", 60, unknown),
    ] {
        let mut world = world("");
        world.forbidden.push("widgets.example.com");
        let event =
            warning(&held("a/db"), "ReconcileFailed", "widget-controller", message, seconds);
        let finding = found_in(world, &[&crd(), &event], &[brief]);
        assert_eq!(finding.cause.contains(message), brief != unknown);
        only_looks(&finding);
    }
}

#[test]
fn warnings_of_too_many_types_are_counted_as_dropped_and_most_are_kept() {
    let mut world = world("");
    for number in 0..=DeletionWarnings::ENTRIES {
        let about = object("example.com/v1", &format!("Kind{number}"), &format!("a/db{number}"));
        world.put(&warning(&about, "DeleteFailed", "controller", "", 60));
    }
    world.wait(1.0);
    let dropped = world.snapshot().counters.dropped["deletion-warnings"];
    assert_eq!(dropped as usize, DeletionWarnings::ENTRIES / 4);
}

#[test]
fn an_outage_among_terminating_namespaces_reads_the_same_to_a_new_process() {
    for held_too in [8, 7, 0] {
        let (mut running, mut fresh) = (world(""), world(""));
        let names = Vec::from_iter((0..8).map(|number| format!("n{number}")));
        for world in [&mut running, &mut fresh] {
            for name in &names[..held_too] {
                world.put(&held(&format!("{name}/db")));
            }
        }
        names.iter().for_each(|name| _ = running.put(&emptying(name, &[])));
        running.wait(300.0);
        fresh.wait(300.0);
        let broke = chrono::SubsecRound::trunc_subsecs(running.now().wall, 0);
        let outcomes = [running, fresh].map(|mut world| {
            world.put(
                &dead_api("ServiceNotFound").with("/metadata/creationTimestamp", world.stamp(0)),
            );
            names.iter().for_each(|name| _ = world.put(&emptying(name, &[outage()])));
            world.wait(200.0);
            let mut all = world.snapshot().findings.into_iter();
            let finding = all.find(|it| it.reason == "unavailable-api").unwrap();
            (finding.id.clone(), finding.count, finding.since)
        });
        let [(id, count, _), (fresh_id, fresh_count, since)] = outcomes;
        assert_eq!((id, count), (fresh_id, fresh_count), "{held_too}");
        assert!(since >= broke, "{held_too}: {since}");
    }
}
