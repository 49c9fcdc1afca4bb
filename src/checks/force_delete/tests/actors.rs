//! Users, nodes and owners that change what a force delete means.

use serde_json::json;

use super::{OPERATOR, audit, force, play, request};
use crate::model::observation::{Observation, RequestSource};
use crate::model::request::{Caller, Grace, Request};
use crate::tests::objects::*;
use crate::tests::world::{World, says};

const ESCALATION: [(i64, &str); 2] = [(30, "Running"), (0, "Running")];

fn force_as(world: &mut World, caller: Caller, name: &str) {
    let request = Request { caller, ..request(world, "", name, Grace::Zero, 0) };
    world.apply(Observation::RequestSource(RequestSource::Audit));
    world.apply(Observation::Request(Box::new(request)));
    force(world, &pod(&format!("a/{name}")).owned_by(&workload("StatefulSet", "a/db")));
    world.wait(1.0);
}

fn caller(user: &str, impersonating: Option<&str>, agent: &str) -> Caller {
    let impersonating = impersonating.map(Into::into);
    Caller { user: user.into(), impersonating, agent: Some(agent.into()), ..Caller::default() }
}

#[test]
fn the_user_whose_permissions_were_used_is_judged() {
    let (person, automation) = (&["info grace-zero p ×1"][..], &["critical grace-zero p ×1"][..]);
    for (caller, expected) in [
        (caller("system:admin", None, "oc/4.14"), person),
        (caller("system:admin", None, "kube-controller-manager/v1.34"), &[]),
        (caller("system:oncall:dana", None, "kubectl/1"), person),
        (caller("eks:node-manager", None, "manager/1"), automation),
        (caller(OPERATOR, Some("u-dana"), "kubectl/1"), person),
        (caller(OPERATOR, Some("system:serviceaccount:a:deployer"), "operator/1"), automation),
        (caller(OPERATOR, Some("system:node:node-1"), "kubelet/1"), &[]),
    ] {
        let mut world = World::with_config("people: ['system:oncall:*']");
        force_as(&mut world, caller, "p");
        world.expect(expected);
    }
}

fn review(world: &mut World, user: &str, name: &str) {
    let mut request = request(world, user, name, Grace::Zero, 0);
    request.caller.is_unverified = true;
    world.apply(Observation::RequestSource(RequestSource::Admission));
    world.apply(Observation::Request(Box::new(request)));
}

#[test]
fn an_unverified_review_never_removes_lowers_ignores_or_renames_a_finding() {
    let outcome = |claimed: &[&str], is_audited: bool| {
        let mut world = World::with_config("ignore: [{actor: fencer}]");
        world.start_from_saved();
        for name in ["db-0", "db-1"] {
            claimed.iter().for_each(|user| review(&mut world, user, name));
            if is_audited {
                audit(&mut world, OPERATOR, name, Grace::Unseen, 0);
            }
            force(
                &mut world,
                &pod(&format!("a/{name}")).owned_by(&workload("StatefulSet", "a/db")),
            );
        }
        world.wait(1.0);
        world.resume();
        world.wait(400.0);
        world.resume();
        world.expect(&["critical grace-zero db-0 ×2"])
    };
    let (unclaimed, audited) = (outcome(&[], false), outcome(&[], true));
    let excusing = [
        "system:kube-controller-manager",
        "system:serviceaccount:kube-system:pod-garbage-collector",
        "system:node:node-1",
    ];
    for user in excusing {
        assert_eq!(outcome(&[user], false), unclaimed, "{user}");
        assert_eq!(outcome(&[user], true), audited, "{user}");
    }
    for user in ["alice", "fencer", OPERATOR] {
        let finding = outcome(&[excusing[0], user], false);
        assert_eq!(finding.id, unclaimed.id);
        assert_eq!(
            (finding.actors[0].user.as_deref(), finding.actors[0].unverified),
            (Some(user), true)
        );
        says(&finding.short_cause, &[user, "unverified"]);
        assert_eq!(outcome(&[user], true), audited, "{user}");
    }
}

#[test]
fn a_flood_of_reviews_pushes_no_audit_record_out() {
    let mut world = World::new();
    audit(&mut world, OPERATOR, "p", Grace::Zero, 0);
    (0..25_000).for_each(|number| review(&mut world, "mallory", &format!("other-{number}")));
    force(&mut world, &pod("a/p"));
    world.wait(1.0);
    says(&world.expect(&["warning grace-zero p ×1"]).summary, &[OPERATOR]);
}

#[test]
fn the_people_behind_one_proxy_are_told_apart_and_its_pod_is_not_blamed() {
    let mut world = World::new();
    world.put(&pod("ops/proxy").with("/spec/serviceAccountName", "operator"));
    for (user, name) in [("u-ann", "p"), ("u-bob", "q")] {
        force_as(&mut world, caller(OPERATOR, Some(user), "kubectl/1"), name);
    }
    let finding = world.expect(&["info grace-zero p ×1", "info grace-zero q ×1"]);
    says(&finding.cause, &[&format!("came from u-ann (through {OPERATOR})")]);
    assert_eq!((&*finding.short_cause, &finding.actors[0].pod), ("forced by u-ann", &None));
}

#[test]
fn no_advice_shortens_the_grace_period_that_a_pod_asks_for() {
    for user in [Some(OPERATOR), Some("alice"), None] {
        let mut world = World::new();
        user.inspect(|user| audit(&mut world, user, "db-0", Grace::Zero, 0));
        force(&mut world, &pod("a/db-0").with("/spec/terminationGracePeriodSeconds", 120));
        world.wait(1.0);
        let advice = &world.started[0].fix.text;
        says(
            advice,
            &[if user == Some("alice") {
                "leave out --force"
            } else {
                "leave the grace period unset"
            }],
        );
        assert!(!advice.contains("1 second") && !advice.contains("--now"), "{advice}");
    }
}

#[test]
fn on_a_dead_node_the_advice_is_to_fence_it() {
    let mut world = World::new();
    world.put(&node("dead", "v1.34.3").with("/status/conditions/0/status", "Unknown"));
    let stranded = world.put(&pod("a/p").with("/spec/nodeName", "dead"));
    let stranded = world.put(&stranded.terminating(&world.stamp(30), 30, &[]));
    world.wait(90.0);
    audit(&mut world, OPERATOR, "p", Grace::Zero, 0);
    force(&mut world, &stranded);
    world.wait(1.0);
    let finding = world.expect(&["warning escalated p ×1"]);
    world.pin_text("dead-node");
    says(&finding.cause, &["Node dead was not ready", "overdue"]);
    assert!(finding.fix.text.contains("out-of-service") && !finding.fix.text.contains("unset"));

    audit(&mut world, OPERATOR, "q", Grace::Zero, 0);
    play(&mut world, &pod("a/q"), &ESCALATION);
    world.wait(1.0);
    says(&world.expect(&["warning escalated p ×2"]).fix.text, &["out-of-service", "unset"]);
}

#[test]
fn a_virtual_kubelets_last_delete_is_told_from_a_force_delete() {
    let tainted =
        node("n", "v1.34.0").with("/spec/taints", json!([{"key": "virtual-kubelet.io/provider"}]));
    let dead = tainted.with("/status/conditions/0/status", "Unknown");
    let real = node("n", "v1.34.0");
    let running = pod("a/p").with("/spec/nodeName", "n");
    let state = |state: &str| json!([{"state": {state: {}}}]);
    let ended = running.with("/status/containerStatuses", state("terminated"));
    let with_sidecar = ended.with("/status/initContainerStatuses", state("running"));
    for (node, pod, user, steps, expected) in [
        (&tainted, &running, OPERATOR, &ESCALATION[..], &[][..]),
        (&real, &ended, OPERATOR, &ESCALATION, &[]),
        (&real, &with_sidecar, OPERATOR, &ESCALATION, &["warning escalated p ×1"]),
        (&dead, &running, OPERATOR, &ESCALATION, &["warning escalated p ×1"]),
        (&tainted, &running, "alice", &ESCALATION, &["info escalated p ×1"]),
        (&tainted, &running, OPERATOR, &ESCALATION[1..], &["warning grace-zero p ×1"]),
    ] {
        let mut world = World::new();
        world.put(node);
        audit(&mut world, user, "p", Grace::Zero, 0);
        play(&mut world, pod, steps);
        world.wait(2.0);
        world.expect(expected);
    }
}

#[test]
fn pods_are_grouped_by_account_and_by_an_owner_of_any_sort() {
    let mut world = World::new();
    let of = |name: &str, owner: &str| {
        pod(name).owned_by(&widget(owner)).with("/metadata/ownerReferences/0/controller", false)
    };
    let excused = pod("a/excused").with("/metadata/annotations/plumbline~1ignore", "force-delete");
    for (pod, user) in [
        (excused, OPERATOR),
        (of("a/one-1", "a/one"), OPERATOR),
        (of("a/one-2", "a/one"), OPERATOR),
        (of("a/two-1", "a/two"), OPERATOR),
        (pod("a/bare-1"), OPERATOR),
        (pod("a/bare-2"), OPERATOR),
        (pod("a/bare-3"), "system:serviceaccount:ops:other"),
    ] {
        audit(&mut world, user, pod.name(), Grace::Zero, 0);
        force(&mut world, &pod);
    }
    world.wait(1.0);
    world.expect(&[
        "warning grace-zero bare-1 ×2",
        "warning grace-zero bare-3 ×1",
        "warning grace-zero one-1 ×2",
        "warning grace-zero two-1 ×1",
    ]);
}

#[test]
fn two_deletes_of_one_name_keep_their_actors_when_the_watch_shows_both_late() {
    let mut world = World::new();
    let db = world.put(&workload("StatefulSet", "a/db"));
    let first = pod("a/db-0").owned_by(&db).with("/metadata/creationTimestamp", world.stamp(-60));
    audit(&mut world, OPERATOR, "db-0", Grace::Unseen, 2);
    audit(&mut world, "alice", "db-0", Grace::Unseen, 1);
    let second = first.recreated().with("/metadata/creationTimestamp", world.stamp(-2));
    force(&mut world, &first);
    force(&mut world, &second);
    world.wait(1.0);
    let findings = world.snapshot().findings;
    let mut blamed =
        Vec::from_iter(findings.iter().map(|it| (it.actors[0].user.clone(), it.count)));
    blamed.sort();
    assert_eq!(blamed, [(Some("alice".to_owned()), 1), (Some(OPERATOR.to_owned()), 1)]);
}
