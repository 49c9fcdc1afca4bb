mod actors;
mod limits;
mod restarts;

use serde_json::json;

use crate::context::Mode;
use crate::finding::Confidence;
use crate::model::observation::{Observation, RequestSource};
use crate::model::request::{Action, Caller, DeleteRoute, Grace, PodDelete, Request};
use crate::tests::objects::*;
use crate::tests::world::{World, says};

pub const OPERATOR: &str = "system:serviceaccount:ops:operator";

/// Plays the steps that the watch shows, as (grace, phase), and then the DELETED event.
pub fn play(world: &mut World, pod: &Obj, steps: &[(i64, &str)]) {
    let pod = world.put(pod);
    for (grace, phase) in steps {
        world
            .put(&pod.terminating(&world.stamp(*grace), *grace, &[]).with("/status/phase", *phase));
    }
    world.delete(&pod);
}

pub fn force(world: &mut World, pod: &Obj) {
    play(world, pod, &[(0, "Running")]);
}

pub fn request(world: &World, user: &str, name: &str, grace: Grace, seconds_ago: i64) -> Request {
    let at = world.now().wall - chrono::TimeDelta::seconds(seconds_ago);
    let route = if name.is_empty() { DeleteRoute::Collection } else { DeleteRoute::Direct };
    let delete = PodDelete {
        namespace: "a".into(),
        name: (!name.is_empty()).then(|| name.into()),
        uid: None,
        route,
        grace,
        was_live: None,
    };
    Request {
        id: None,
        received: at,
        completed: at,
        caller: Caller { user: user.into(), ..Caller::default() },
        action: Action::DeletePods(delete),
    }
}

pub fn audit(world: &mut World, user: &str, name: &str, grace: Grace, seconds_ago: i64) {
    world.apply(Observation::RequestSource(RequestSource::Audit));
    world.apply(Observation::Request(Box::new(request(world, user, name, grace, seconds_ago))));
}

#[test]
fn each_stream_of_a_force_delete_fires_at_once_and_expires() {
    let db = workload("StatefulSet", "a/db");
    let evicted =
        json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]);
    for (subject, steps, expected, words) in [
        (pod("a/p"), &[(0, "Running")][..], "warning grace-zero p ×1", "--audit-log"),
        (pod("a/p"), &[(0, "Pending")], "warning grace-zero p ×1", "node node-1"),
        (pod("a/p"), &[(0, "Running"), (0, "Failed")], "warning grace-zero p ×1", "A delete"),
        (
            pod("a/p").with("/status/conditions", evicted),
            &[(0, "Running")],
            "warning grace-zero p ×1",
            "An eviction",
        ),
        (
            pod("a/p"),
            &[(30, "Running"), (0, "Running")],
            "warning escalated p ×1",
            "cut a graceful",
        ),
        (
            pod("a/p").owned_by(&db),
            &[(0, "Running")],
            "critical grace-zero p ×1",
            "share one identity",
        ),
        (
            pod("a/p").with("/spec/terminationGracePeriodSeconds", 0),
            &[(0, "Running")],
            "info zero-in-spec p ×1",
            "even a plain delete",
        ),
    ] {
        let mut world = World::new();
        play(&mut world, &subject, steps);
        world.wait(0.3);
        let finding = world.expect(&[expected]);
        says(&finding.cause, &[words]);
        if finding.reason != "grace-zero" {
            world.pin_text(finding.reason);
        }
        world.wait(3590.0);
        world.expect(&[expected]);
        world.wait(12.0);
        world.expect(&[]);
    }
}

#[test]
fn streams_that_only_look_forced_are_quiet() {
    let mut world = World::new();
    world.put(&node("old", "v1.24.3"));
    world.put(&node("virtual", "v1.34.0").with("/metadata/labels/type", "virtual-kubelet"));
    world.put(
        &node("off", "v1.34.3")
            .with("/spec/taints", json!([{"key": "node.kubernetes.io/out-of-service"}])),
    );
    let on = |node: &str| pod("a/p").with("/spec/nodeName", node);
    let collected =
        json!([{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]);
    for (subject, steps) in [
        (pod("a/p"), &[(30, "Running"), (30, "Succeeded"), (0, "Succeeded")][..]),
        (pod("a/p"), &[(1, "Running"), (1, "Failed"), (0, "Failed")]),
        (pod("a/p"), &[(30, "Running"), (1, "Running")]),
        (pod("a/p"), &[(0, "Succeeded")]),
        (pod("a/p"), &[]),
        (on("old"), &[(30, "Running"), (0, "Running")]),
        (on("virtual"), &[(30, "Running"), (0, "Running")]),
        (on(""), &[(0, "Pending")]),
        (on("gone"), &[(0, "Running")]),
        (on("off"), &[(0, "Running")]),
        (pod("a/p").with("/status/conditions", collected), &[(0, "Running")]),
        (
            pod("a/p").with("/metadata/annotations/kubernetes.io~1config.mirror", "x"),
            &[(0, "Running")],
        ),
        (pod("a/p").with("/spec/terminationGracePeriodSeconds", 0), &[(30, "Running")]),
    ] {
        play(&mut world, &subject, steps);
    }
    let vanished = world.put(&pod("a/in-a-gap"));
    world.truth.remove(vanished.uid());
    world.relist("pods");
    world.stays_quiet();
}

#[test]
fn a_forced_pod_that_a_finalizer_keeps_is_found_at_the_start_and_counted_once() {
    let mut world = World::new();
    world.store(&pod("a/kept").terminating(&world.stamp(-30), 0, &["example.com/cleanup"]));
    world.restart();
    world.relist("pods");
    world.wait(2.0);
    assert_eq!(world.expect(&["warning grace-zero kept ×1"]).confidence, Confidence::Inferred);
    world.pin_text("grace-zero");
}

#[test]
fn a_late_metadata_record_names_the_account_its_workload_and_image_under_the_same_id() {
    let mut world = World::new();
    let operator = world.put(&workload("Deployment", "ops/operator"));
    world.put(
        &pod("ops/operator-x").owned_by(&operator).with("/spec/serviceAccountName", "operator"),
    );
    let web = world.put(&workload("Deployment", "a/web"));
    (0..50).for_each(|n| force(&mut world, &pod(&format!("a/web-{n}")).owned_by(&web)));
    world.wait(30.0);
    let unknown = world.expect(&["warning grace-zero web-0 ×50"]);
    (0..50).for_each(|n| audit(&mut world, OPERATOR, &format!("web-{n}"), Grace::Unseen, 30));
    world.wait(600.0);
    let known = world.expect(&["warning grace-zero web-0 ×50"]);
    assert_eq!(known.id, unknown.id);
    let actor = serde_json::to_value(&known.actors).unwrap();
    assert_eq!(
        actor,
        json!([{"user": OPERATOR, "pod": "operator-x", "workload": "Deployment/operator", "image": "app:1"}])
    );
    assert_eq!(
        world.snapshot().counters.force_deletes.iter().collect::<Vec<_>>(),
        [("a", "grace-zero", 50)]
    );
}

#[test]
fn the_actor_decides_the_severity() {
    for (user, expected) in [
        ("alice", &["info grace-zero p ×1"][..]),
        ("ci-bot", &["warning grace-zero p ×1"]),
        ("system:node:node-1", &[]),
        ("system:serviceaccount:kube-system:pod-garbage-collector", &[]),
    ] {
        let mut world = World::with_config("automation: [ci-*]");
        audit(&mut world, user, "p", Grace::Unseen, 0);
        force(&mut world, &pod("a/p"));
        world.wait(1.0);
        world.expect(expected);
    }
}

#[test]
fn the_request_that_forced_is_told_from_its_neighbours() {
    let blamed = |world: &mut World| {
        world.wait(2.0);
        world
            .snapshot()
            .findings
            .iter()
            .map(|it| it.actors.first().and_then(|it| it.user.clone()))
            .collect::<Vec<_>>()
    };
    let mut world = World::new();
    audit(&mut world, "earlier-pod-of-that-name", "p", Grace::Zero, 20);
    audit(&mut world, "system:node:node-1", "p", Grace::Unseen, 0);
    audit(&mut world, "deleted-another-pod", "q", Grace::Zero, 0);
    audit(&mut world, "asked-for-a-grace", "p", Grace::NotZero, 0);
    audit(&mut world, OPERATOR, "", Grace::Unseen, 0);
    force(&mut world, &pod("a/p"));
    assert_eq!(blamed(&mut world), [Some(OPERATOR.to_owned())]);

    let mut world = World::new();
    audit(&mut world, "began-gracefully", "p", Grace::Unseen, 0);
    play(&mut world, &pod("a/p"), &[(30, "Running"), (0, "Running")]);
    assert_eq!(blamed(&mut world), [None]);
    audit(&mut world, OPERATOR, "p", Grace::Unseen, 2);
    assert_eq!(blamed(&mut world), [Some(OPERATOR.to_owned())]);
}

#[test]
fn on_an_old_kubelet_only_a_named_user_makes_an_escalation() {
    for (requests, expected) in [
        (&[("system:node:old", Grace::Unseen)][..], &[][..]),
        (&[(OPERATOR, Grace::Unseen), ("system:node:old", Grace::Unseen)], &[]),
        (&[(OPERATOR, Grace::Unseen)], &["warning escalated p ×1"]),
        (&[(OPERATOR, Grace::Zero)], &["warning escalated p ×1"]),
    ] {
        let mut world = World::new();
        world.put(&node("old", "v1.24.3"));
        let subject = world.put(&pod("a/p").with("/spec/nodeName", "old"));
        audit(&mut world, "began-gracefully", "p", Grace::Unseen, 0);
        let subject = world.put(&subject.terminating(&world.stamp(30), 30, &[]));
        world.wait(3.0);
        requests.iter().for_each(|(user, grace)| audit(&mut world, user, "p", *grace, 0));
        force(&mut world, &subject);
        world.wait(2.0);
        world.expect(expected);
    }
}

#[test]
fn an_account_that_several_workloads_share_names_none_of_them() {
    let mut world = World::new();
    for name in ["ops/one", "ops/two"] {
        let owner = world.put(&workload("Deployment", name));
        world.put(
            &pod(&format!("{name}-x"))
                .owned_by(&owner)
                .with("/spec/serviceAccountName", "operator"),
        );
    }
    audit(&mut world, OPERATOR, "p", Grace::Zero, 0);
    force(&mut world, &pod("a/p"));
    world.wait(1.0);
    assert_eq!(
        serde_json::to_value(&world.expect(&["warning grace-zero p ×1"]).actors).unwrap(),
        json!([{"user": OPERATOR}])
    );
}

#[test]
fn a_mass_of_bare_pods_is_one_finding_with_an_exact_total() {
    let mut world = World::new();
    (0..300).for_each(|n| force(&mut world, &pod(&format!("a/p{n}"))));
    for seconds in [1.0, 400.0] {
        world.wait(seconds);
        let findings = world.snapshot().findings;
        assert_eq!((findings.len(), findings.iter().map(|it| it.count).sum::<u64>()), (1, 300));
    }
}

#[test]
fn a_log_alone_shows_a_force_delete_only_with_its_grace_and_once_for_each_id() {
    let mut world = World::new();
    world.mode = Mode::Offline;
    world.restart();
    for (id, name) in [(1, "web-x7k2p"), (1, "web-x7k2p"), (2, "web-9bdfz")] {
        let logged =
            Request { id: Some(id), ..request(&world, OPERATOR, name, Grace::Zero, 90_000) };
        world.apply(Observation::Request(Box::new(logged)));
    }
    audit(&mut world, OPERATOR, "unseen", Grace::Unseen, 0);
    audit(&mut world, "system:node:node-1", "finished", Grace::Zero, 0);
    world.wait(1.0);
    assert_eq!(world.expect(&["warning grace-zero web-x7k2p ×2"]).confidence, Confidence::Inferred);
}

#[test]
fn one_look_with_a_log_shows_the_force_deletes_of_the_last_hour() {
    let mut world = World::new();
    world.mode = Mode::OneLook;
    world.restart();
    for (name, age) in [("web-x7k2p", 1800), ("web-9bdfz", 7200)] {
        let logged = request(&world, OPERATOR, name, Grace::Zero, age);
        world.apply(Observation::Request(Box::new(logged)));
    }
    world.wait(1.0);
    world.expect(&["warning grace-zero web-x7k2p ×1"]);
}
