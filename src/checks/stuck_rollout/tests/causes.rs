use std::sync::Arc;

use serde_json::{Value, json};

use super::{mid_rollout, pulling};
use crate::finding::{Confidence, EvidenceSource, Finding};
use crate::tests::objects::*;
use crate::tests::webhooks::{backend, endpoints, mutating};
use crate::tests::world::{World, says};

const LATE: &[&str] = &["warning deadline-exceeded web ×1"];

fn past_deadline(owner: Obj) -> Obj {
    let late =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    owner.with("/status/conditions", json!([late]))
}

fn revision(owner: &Obj, number: u32) -> Obj {
    object("apps/v1", "ReplicaSet", &format!("a/web-{number}"))
        .with("/metadata/annotations/deployment.kubernetes.io~1revision", number.to_string())
        .owned_by(owner)
}

fn with_pvc(pod: Obj) -> Obj {
    pod.with("/spec/volumes", json!([{"persistentVolumeClaim": {"claimName": "data"}}]))
}

fn waits(reason: &str, message: &str) -> Value {
    let state = json!({"waiting": {"reason": reason, "message": message}});
    json!({"phase": "Pending", "containerStatuses": [{"name": "app", "state": state}]})
}

fn unschedulable(message: &str) -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    json!({"phase": "Pending", "conditions": [condition]})
}

/// A Deployment of one replica, whose old pod is ready. Both pods mount PVC `data`.
fn stage(world: &mut World, status: Value, warnings: &[(&str, &str)]) -> Obj {
    let status_of_web = json!({"observedGeneration": 1, "updatedReplicas": 1, "readyReplicas": 1});
    let web =
        workload("Deployment", "a/web").with("/spec/replicas", 1).with("/status", status_of_web);
    let web = world.put(&past_deadline(web));
    let old = world.put(&revision(&web, 1));
    let new = world.put(&revision(&web, 2));
    world.put(&with_pvc(pod("a/web-1-x")).owned_by(&old));
    let node = if status["conditions"][0]["type"] == "PodScheduled" { "" } else { "node-2" };
    let waiting = with_pvc(pod("a/web-2-x")).owned_by(&new).with("/spec/nodeName", node);
    let waiting = world.put(&waiting.with("/status", status));
    for (reason, message) in warnings {
        world.put(&event(reason, &waiting, reason, 1).with("/message", *message));
        world.wait(1.0);
    }
    world.wait(8.0);
    waiting
}

/// The reason and the message of each.
type Warnings = &'static [(&'static str, &'static str)];

fn holds() -> Vec<(Value, Warnings, &'static str, bool)> {
    let creating = || waits("ContainerCreating", "");
    let gate = json!({"type": "Ready", "status": "False", "reason": "ReadinessGatesNotReady", "message": "WORDS"});
    let init = json!([{"name": "migrate", "state": {"running": {}}}]);
    vec![
        (waits("ErrImagePull", "WORDS"), &[], "cannot pull its image", true),
        (waits("CreateContainerConfigError", "WORDS"), &[], "cannot create or start", true),
        (json!({"phase": "Running"}), &[("Unhealthy", "WORDS")], "probe does not pass", true),
        (json!({"phase": "Running", "conditions": [gate]}), &[], "readiness gate", false),
        (
            json!({"phase": "Pending", "initContainerStatuses": init}),
            &[("Odd", "WORDS")],
            "init container migrate",
            true,
        ),
        (creating(), &[("FailedMount", "WORDS")], "cannot attach or mount", false),
        (
            creating(),
            &[("FailedMount", "earlier"), ("FailedCreatePodSandBox", "WORDS")],
            "no sandbox",
            false,
        ),
        (
            creating(),
            &[("Odd", "WORDS"), ("FailedScheduling", "over")],
            "on node node-2 has not started",
            false,
        ),
        (
            creating(),
            &[("FailedAttachVolume", "Multi-Attach WORDS"), ("FailedMount", "timed out")],
            "old pod web-1-x keeps",
            false,
        ),
        (unschedulable("WORDS ReadWriteOncePod"), &[], "old pod web-1-x keeps", false),
        (unschedulable("WORDS Insufficient cpu"), &[], "fits no node", false),
        (
            unschedulable("WORDS existing pods anti-affinity rules"),
            &[],
            "while the old pods run",
            false,
        ),
        (unschedulable("WORDS didn't have free ports"), &[], "host port", false),
        (
            unschedulable("WORDS persistentvolumeclaim \"data\" not found"),
            &[],
            "PVC data, which does not exist",
            false,
        ),
    ]
}

#[test]
fn the_waiting_pod_is_named_with_what_holds_it_and_undo_is_only_for_a_bad_template() {
    for (status, warnings, hold, may_undo) in holds() {
        let mut world = World::new();
        stage(&mut world, status, warnings);
        let finding = world.expect(LATE);
        says(&finding.cause, &["Pod web-2-x", hold]);
        assert!(finding.evidence.iter().any(|evidence| evidence.text.contains("WORDS")), "{hold}");
        assert_eq!(finding.fix.text.contains("rollout undo"), may_undo, "{hold}");
    }
}

#[test]
fn with_messages_off_the_cause_is_still_found_and_no_message_is_shown() {
    for (status, warnings, hold, _) in holds() {
        let mut world = World::with_config("evidence: {messages: false}");
        stage(&mut world, status, warnings);
        says(&world.expect(LATE).cause, &[hold]);
        assert!(!format!("{:?}", world.snapshot()).contains("WORDS"), "{hold}");
    }
    let mut world = World::with_config("evidence: {messages: false}");
    let finding = refused(&mut world, &["a/web"], "exceeded quota: WORDS");
    assert!(finding.cause.contains("quota") && !format!("{finding:?}").contains("WORDS"));
}

#[test]
fn undo_is_not_advised_when_the_old_pods_fail_too() {
    let mut world = World::new();
    stage(&mut world, waits("ImagePullBackOff", ""), &[]);
    world.put(&pulling("a/web-1-x", &revision(&workload("Deployment", "a/web"), 1)));
    world.wait(3.0);
    assert!(!world.expect(LATE).fix.text.contains("undo"));
}

#[test]
fn recreate_is_advised_only_where_the_workloads_own_old_pod_has_the_volume() {
    let mut world = World::new();
    let attach = ("FailedAttachVolume", "Multi-Attach error for volume \"pv-1\"");
    stage(&mut world, waits("ContainerCreating", ""), &[attach]);
    says(world.expect(LATE).fix.command.as_ref().unwrap(), &["Recreate"]);
    world.pin_text("multi-attach");
    world.delete(&pod("a/web-1-x"));
    world.wait(3.0);
    let finding = world.expect(LATE);
    assert!(finding.cause.contains("another node") && !finding.fix.text.contains("Recreate"));
}

#[test]
fn the_old_pods_volume_is_inferred_once_the_event_has_expired() {
    for (mode, is_exclusive) in [("ReadWriteOnce", true), ("ReadWriteMany", false)] {
        let mut world = World::new();
        world.put(
            &object("v1", "PersistentVolumeClaim", "a/data")
                .with("/spec/accessModes", json!([mode])),
        );
        stage(&mut world, waits("ContainerCreating", ""), &[]);
        let finding = world.expect(LATE);
        assert_eq!(finding.fix.text.contains("Recreate"), is_exclusive);
        assert_eq!(finding.confidence == Confidence::Inferred, is_exclusive);
    }
}

#[test]
fn a_pending_pvc_is_blamed_only_if_the_scheduler_blames_it() {
    for (message, is_blamed) in
        [("unbound immediate PersistentVolumeClaims", true), ("Insufficient cpu", false)]
    {
        let mut world = World::new();
        let pvc = world
            .put(&object("v1", "PersistentVolumeClaim", "a/data").with("/status/phase", "Pending"));
        world.put(&event("e", &pvc, "ProvisioningFailed", 1).with("/message", "no such class"));
        stage(&mut world, unschedulable(message), &[]);
        let finding = world.expect(LATE);
        assert_eq!(finding.cause.contains("a/data, which is Pending"), is_blamed);
        assert_eq!(format!("{:?}", finding.evidence).contains("no such class"), is_blamed);
    }
}

#[test]
fn unreadable_evidence_and_unseen_pods_are_said_and_not_guessed() {
    let mut world = World::new();
    world.evidence_fails = true;
    stage(&mut world, waits("ImagePullBackOff", ""), &[]);
    let finding = world.expect(LATE);
    assert!(finding.cause.contains("cannot pull") && !finding.unread_evidence.is_empty());

    let mut world = World::new();
    world.put(&past_deadline(workload("Deployment", "a/web")));
    world.catalog = crate::model::catalog::Catalog::new(
        world.catalog.types().iter().filter(|api| api.resource != "pods").cloned().collect(),
        world.catalog.extent.clone(),
    );
    world.restart();
    world.wait(3.0);
    says(&world.expect(LATE).cause, &["not in view"]);
}

fn refused(world: &mut World, workloads: &[&str], message: &str) -> Arc<Finding> {
    let failure = json!([{"type": "ReplicaFailure", "status": "True", "message": message}]);
    for address in workloads {
        world.put(&workload("Deployment", address).with("/status/conditions", failure.clone()));
    }
    world.wait(8.0);
    let findings = world.snapshot().findings;
    findings.into_iter().find(|finding| finding.check == "stuck-rollout").unwrap()
}

#[test]
fn the_workloads_behind_a_dead_injector_are_one_finding() {
    let mut world = World::new();
    let injector = world.put(&mutating("inject"));
    let message = "Internal error occurred: failed calling webhook \"inject.example.com\": EOF";
    let first = refused(&mut world, &["a/one"], message);
    let all = refused(&mut world, &["a/two", "b/three", "b/four"], message);
    world.expect(&["warning replica-failure one ×4"]);
    assert_eq!(first.id, all.id);
    says(&all.cause, &["MutatingWebhookConfiguration inject", "hooks/backend does not exist"]);
    assert!(all.evidence.iter().any(|evidence| evidence.source == EvidenceSource::Webhook));
    world.pin_text("dead-injector");

    world.put(&backend());
    world.put(&endpoints(&[Some(true)]));
    says(&refused(&mut world, &[], message).cause, &["cannot call", "EOF"]);
    world.delete(&injector);
    says(&refused(&mut world, &[], message).cause, &["has since been removed"]);
}

#[test]
fn without_its_event_a_missing_pod_is_put_down_to_a_webhook_that_must_refuse_it() {
    for (policy, reason) in [("Fail", "replica-failure"), ("Ignore", "no-progress")] {
        let mut world = World::with_config("checks: {broken-webhook: false}");
        world.put(&mutating("inject").with("/webhooks/0/failurePolicy", policy));
        world.put(&mid_rollout("StatefulSet", "a/db"));
        world.wait(605.0);
        let finding = world.expect(&[&format!("warning {reason} db ×1")]);
        assert_eq!(finding.cause.contains("inject.example.com"), policy == "Fail");
        assert_eq!(finding.confidence, Confidence::Inferred);
    }
}

#[test]
fn each_refusal_names_who_refuses_and_only_a_full_quota_is_to_be_raised() {
    for (message, who) in [
        (
            "admission webhook \"inject.example.com\" denied the request: quota",
            "denied by webhook inject.example.com of",
        ),
        (
            "ValidatingAdmissionPolicy 'tidy' with binding 'all' denied request: exceeded quota",
            "ValidatingAdmissionPolicy tidy",
        ),
        ("failed quota: small: must specify limits.cpu", "A quota"),
        ("violates PodSecurity \"restricted:latest\"", "Pod Security admission"),
        ("maximum cpu usage per Container is 1", "A LimitRange"),
        ("error looking up service account a/web", "service account"),
        ("something new", "The API server refuses"),
    ] {
        let mut world = World::new();
        world.put(&mutating("inject"));
        let finding = refused(&mut world, &["a/one", "a/two"], message);
        says(&finding.cause, &[who]);
        assert!(finding.count == 1 && !finding.fix.text.contains("Raise"), "{message}");
    }
}

#[test]
fn a_refused_replica_set_is_not_blamed_on_the_controller_manager() {
    let mut world = World::new();
    let refused = json!([{"type": "Progressing", "status": "False", "reason": "ReplicaSetCreateError", "message": "exceeded quota: sets"}]);
    world.put(
        &workload("Deployment", "a/web")
            .with("/metadata/generation", 2)
            .with("/status/conditions", refused),
    );
    world.wait(700.0);
    world.expect(&["warning replica-failure web ×1"]);
}

#[test]
fn a_dead_node_stops_a_rollout_only_if_one_is_under_way() {
    let finished = workload("StatefulSet", "a/db")
        .with("/status/updatedReplicas", 2)
        .with("/status/readyReplicas", 2);
    for (set, is_rolling) in [(finished, false), (mid_rollout("StatefulSet", "a/db"), true)] {
        let mut world = World::with_config("checks: {stuck-deletion: false}");
        world.put(&set);
        world.put(&node("dead", "v1.34.3").with("/status/conditions/0/status", "Unknown"));
        world.put(&pod("a/db-0").owned_by(&set).with("/spec/nodeName", "dead").terminating(
            &world.stamp(30),
            30,
            &[],
        ));
        world.wait(700.0);
        if is_rolling {
            let finding = world.expect(&["warning no-progress db ×1"]);
            assert!(finding.cause.contains("node dead") && !finding.fix.text.contains("undo"));
        } else {
            world.stays_quiet();
        }
    }
}

#[test]
fn min_ready_seconds_is_waited_out_unless_a_pod_never_comes_up() {
    let mut world = World::new();
    for (name, kind) in [("a/db", "StatefulSet"), ("a/agent", "DaemonSet")] {
        let set = world.put(&mid_rollout(kind, name).with("/spec/minReadySeconds", 3600));
        world.put(&pod(&format!("{name}-2")).owned_by(&set));
    }
    let broken =
        world.put(&mid_rollout("StatefulSet", "a/broken").with("/spec/minReadySeconds", 3600));
    world.put(&pulling("a/broken-2", &broken));
    world.wait(4190.0);
    world.expect(&["warning no-progress broken ×1"]);
    world.wait(20.0);
    assert_eq!(world.brief().len(), 3);
}

#[test]
fn a_stateful_set_that_was_already_fixed_is_not_rolled_back() {
    for (pod_revision, advice) in [("2", "rollout undo"), ("bad", "still has an earlier template")]
    {
        let mut world = World::new();
        let set = world.put(&mid_rollout("StatefulSet", "a/db"));
        for name in ["a/db-1", "a/db-2"] {
            world.put(&object("apps/v1", "ControllerRevision", name).owned_by(&set));
        }
        world.put(
            &pulling("a/db-2", &set)
                .with("/metadata/labels/controller-revision-hash", pod_revision),
        );
        world.wait(605.0);
        let fix = &world.expect(&["warning no-progress db ×1"]).fix;
        says(&fix.text, &[advice]);
        assert_eq!(fix.text.contains("undo"), pod_revision == "2");
    }
}

#[test]
fn any_owner_of_replica_sets_is_stuck_by_its_own_condition() {
    let mut world = World::new();
    let owner = world.put(&widget("a/web"));
    let old = world.put(&revision(&owner, 1));
    let new = world.put(&revision(&owner, 2));
    world.put(&pod("a/web-1-x").owned_by(&old));
    let canary = world.put(&pulling("a/web-2-x", &new));
    world.stays_quiet();
    world.put(&past_deadline(owner.clone()));
    world.wait(8.0);
    let finding = world.expect(LATE);
    assert!(finding.cause.contains("web-2-x") && !finding.fix.text.contains("undo"));
    world.pin_text("other-owner");

    // As a DeploymentConfig does when it gives up.
    world.delete(&canary);
    world.wait(8.0);
    says(&world.expect(LATE).cause, &["removed the new ones"]);
    world.put(&past_deadline(owner).with("/status/conditions/0/reason", "RolloutAborted"));
    world.wait(8.0);
    world.expect(&[]);
}

#[test]
fn an_owner_whose_pods_are_all_new_and_ready_is_never_read() {
    let mut world = World::new();
    let set = revision(&world.put(&widget("a/web")), 1);
    world.put(&set);
    world.put(&pod("a/web-1-x").owned_by(&set));
    world.stays_quiet();
    assert!(world.requests.is_empty(), "{:?}", world.requests);
}

#[test]
fn the_waiting_pods_events_are_no_second_finding() {
    let mut world = World::new();
    let waiting = stage(&mut world, waits("ContainerCreating", ""), &[("FailedMount", "no")]);
    for minute in 1..20 {
        world.put(
            &event("FailedMount", &waiting, "FailedMount", minute * 100)
                .with("/lastTimestamp", world.stamp(0)),
        );
        world.wait(60.0);
    }
    world.expect(LATE);
}
