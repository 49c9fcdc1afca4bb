use serde_json::{Value, json};

use crate::context::Mode;
use crate::finding::Role;
use crate::tests::objects::*;
use crate::tests::webhooks::*;
use crate::tests::world::{World, says};

const CA: &str = "/webhooks/0/clientConfig/caBundle";
const RULE: &str = "/webhooks/0/rules/0";
const ONE_SHOT: &str = "settle: 10s";

fn with_backend(mut world: World, ready: &[Option<bool>]) -> World {
    world.put(&backend());
    world.put(&endpoints(ready));
    world
}

fn unready(address: &str, phase: &str, reason: &str) -> Obj {
    let containers = json!([{"state": {"waiting": {"reason": reason}}}]);
    pod(address).with("/status", json!({"phase": phase, "containerStatuses": containers}))
}

#[test]
fn a_leftover_webhook_is_reported_with_what_it_intercepts() {
    let mut world = World::new();
    let rules = json!([
        {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]},
        {"operations": ["UPDATE", "DELETE"], "apiGroups": ["apps"], "apiVersions": ["*"], "resources": ["deployments", "gone"]},
    ]);
    let leftover = world.put(&validating("leftover").with("/webhooks/0/rules", rules));
    world.wait(115.0);
    world.expect(&[]);
    world.wait(8.0);
    let finding = world.expect(&["critical no-service leftover ×1"]);
    says(
        &finding.cause,
        &["hooks/backend does not exist", "CREATE of pods; DELETE and UPDATE of deployments.apps."],
    );
    assert!(finding.concerns("hooks") && !finding.fix.destructive);
    world.pin_text("no-service");
    world.delete(&leftover);
    world.wait(2.0);
    world.expect(&[]);
}

#[test]
fn the_webhooks_of_one_service_are_one_finding_whose_id_outlasts_its_reason() {
    let mut world = World::new();
    world.put(&mutating("lenient").with("/webhooks/0/failurePolicy", "Ignore"));
    world.wait(123.0);
    let alone = world.expect(&["info no-service lenient ×1"]);
    says(&alone.cause, &["pass without the webhook: CREATE of pods"]);
    world.put(&validating("strict"));
    world.put(&converted_crd());
    let mut world = with_backend(world, &[Some(false)]);
    world.put(&unready("hooks/backend-0", "Running", "CrashLoopBackOff"));
    world.wait(10.0);
    let together = world.expect(&["critical no-endpoints strict ×3"]);
    assert_eq!((&together.id, together.since), (&alone.id, alone.since));
    says(
        &together.cause,
        &["backend-0, which is not ready. It keeps crashing", "widgets.example.com"],
    );
    world.pin_text("no-endpoints");
    world.put(&endpoints(&[Some(true)]));
    world.wait(10.0);
    world.expect(&[]);
}

#[test]
fn a_service_without_the_port_has_no_endpoint_for_the_webhook() {
    let mut world = with_backend(World::new(), &[Some(true)]);
    world.put(&validating("right"));
    world.put(&validating("wrong").with("/webhooks/0/clientConfig/service/port", 9443));
    world.wait(125.0);
    says(&world.expect(&["critical no-endpoints wrong ×1"]).cause, &["has no port 9443"]);
}

#[test]
fn a_ca_bundle_has_expired_once_its_last_certificate_has() {
    let mut world = with_backend(World::new(), &[Some(true)]);
    world.put(&validating("aging").with(CA, ca_bundle(&[(2026, 1, 2), (2020, 1, 1)])));
    world.put(&validating("placeholder").with(CA, "Cg=="));
    world.put(&validating("garbled").with(CA, "not base64"));
    world.wait(9.4 * 3600.0);
    world.expect(&[]);
    world.wait(600.0);
    says(&world.expect(&["critical expired-ca aging ×1"]).cause, &["2026-01-02T00:00:00Z"]);
    world.pin_text("expired-ca");
}

#[test]
fn a_url_is_judged_by_its_ca_alone_and_never_shown() {
    let mut world = World::new();
    let outside = |name, year| {
        let url = "https://hooks.example.com/hunter2";
        let config = json!({"url": url, "caBundle": ca_bundle(&[(year, 1, 1)])});
        validating(name).with("/webhooks/0/clientConfig", config)
    };
    world.put(&outside("old", 2020));
    world.put(&outside("current", 2099));
    world.wait(125.0);
    world.expect(&["critical expired-ca old ×1"]);
    assert!(!format!("{:?}", world.snapshot()).contains("hunter2"));
}

#[test]
fn webhooks_that_work_or_are_never_called_stay_quiet() {
    for ready in [&[Some(false), Some(true)][..], &[None]] {
        let mut world = with_backend(World::new(), ready);
        world.put(&validating("served"));
        world.stays_quiet();
    }
    let mut world = World::new();
    world.put(&backend().with("/spec", json!({"type": "ExternalName"})));
    world.put(&validating("external"));
    world.stays_quiet();

    let mut world = World::new();
    let rule = |name, field, value: Value| validating(name).with(&format!("{RULE}/{field}"), value);
    world.put(&rule("group", "apiGroups", json!(["uninstalled.example.com"])));
    world.put(&rule("version", "apiVersions", json!(["v2"])));
    world.put(&rule("scope", "scope", json!("Cluster")));
    world.put(&validating("ruleless").with("/webhooks/0/rules", Value::Null));
    world.put(&converted_crd().with("/spec/versions/1/served", false));
    world.stays_quiet();
    world.put(
        &converted_crd()
            .with("/spec/versions/1/served", false)
            .with("/status/storedVersions", json!(["v1beta1", "v1"])),
    );
    world.wait(125.0);
    world.expect(&[
        "warning no-service widgets.example.com ×1",
        "info stored-version widgets.example.com ×1",
    ]);
    world.pin_text("conversion");
}

#[test]
fn what_cannot_be_seen_is_not_taken_for_absent() {
    for hidden in ["services", "endpointslices.discovery.k8s.io"] {
        let mut world = World::new();
        world.forbidden.push(hidden);
        world.restart();
        let mut world = with_backend(world, &[Some(true)]);
        world.put(&validating("served"));
        world.stays_quiet();
    }
    let mut world = World::new();
    world.store(&backend());
    world.put(&validating("missed-by-the-watch"));
    world.stays_quiet();
}

#[test]
fn starting_pods_get_minutes_however_short_the_settle_time() {
    let starting = [
        (&[][..], unready("hooks/backend-new", "Pending", "ContainerCreating")),
        (&[Some(false)], unready("hooks/backend-0", "Running", "")),
    ];
    for (ready, pod) in starting {
        let mut world = with_backend(World::with_config(ONE_SHOT), ready);
        world.put(&validating("fresh"));
        world.put(&pod);
        world.wait(295.0);
        world.expect(&[]);
        world.wait(8.0);
        world.expect(&["critical no-endpoints fresh ×1"]);
    }
}

#[test]
fn a_stopping_pod_gets_its_grace_and_other_pods_excuse_nothing() {
    let mut world = with_backend(World::with_config(ONE_SHOT), &[Some(false)]);
    world.put(&validating("stopped"));
    world.put(&pod("hooks/backend-0").terminating(&world.stamp(60), 60, &[]));
    let job = world.put(&object("batch/v1", "Job", "hooks/chore"));
    world.put(&unready("hooks/chore-x", "Pending", "").owned_by(&job));
    world.put(&unready("hooks/unpullable", "Pending", "ImagePullBackOff"));
    world.put(&unready("elsewhere/new", "Pending", ""));
    world.wait(55.0);
    world.expect(&[]);
    world.wait(8.0);
    world.expect(&["critical no-endpoints stopped ×1"]);
}

#[test]
fn an_old_outage_is_found_again_at_once_after_a_restart() {
    let mut world = with_backend(World::new(), &[]);
    let written = json!([{"manager": "kube-controller-manager", "time": world.stamp(0)}]);
    world.put(&endpoints(&[]).with("/metadata/managedFields", written));
    world.put(&validating("down"));
    world.wait(600.0);
    let before = world.expect(&["critical no-endpoints down ×1"]);
    world.restart();
    world.wait(5.0);
    let after = world.expect(&["critical no-endpoints down ×1"]);
    assert_eq!((&after.id, after.since), (&before.id, before.since));
}

#[test]
fn a_dump_shows_an_old_fault_and_not_an_install_under_way() {
    let mut world = with_backend(World::new(), &[]);
    let created = world.stamp(-3600);
    world.put(&validating("old").with("/metadata/creationTimestamp", created));
    world.put(&validating("new").with("/webhooks/0/clientConfig/service/name", "next"));
    world.mode = Mode::Offline;
    world.restart();
    let finding = world.expect(&["critical no-endpoints old ×1"]);
    assert_eq!(finding.evidence[0].file.as_deref(), Some("dump.json"));
}

#[test]
fn a_backend_that_cannot_be_read_is_a_gap_and_its_finding_stays() {
    let gaps = |world: &World| {
        let blind =
            world.snapshot().coverage.gaps.into_iter().filter(|it| it.reason.is_blindness());
        Vec::from_iter(blind.map(|gap| gap.resource))
    };
    let mut world = with_backend(World::with_config(ONE_SHOT), &[Some(false)]);
    world.evidence_fails = true;
    world.put(&validating("strict"));
    world.wait(30.0);
    world.expect(&[]);
    assert_eq!(gaps(&world), ["endpointslices.discovery.k8s.io"]);

    world.evidence_fails = false;
    world.wait(60.0);
    world.expect(&["critical no-endpoints strict ×1"]);
    assert!(gaps(&world).is_empty());

    world.evidence_fails = true;
    world.wait(3600.0);
    world.expect(&["critical no-endpoints strict ×1"]);
    assert_eq!((gaps(&world).len(), world.started.len()), (1, 1));
}

#[test]
fn a_webhook_with_a_ready_pod_that_cannot_be_reached_is_one_finding_with_what_it_holds_up() {
    let cases = [
        ("context deadline exceeded", "firewall"),
        (
            "tls: failed to verify certificate: x509: certificate signed by unknown authority",
            "caBundle",
        ),
    ];
    for (error, advice) in cases {
        let mut world = with_backend(World::new(), &[Some(true)]);
        world
            .put(&validating("binder").with(&format!("{RULE}/resources"), json!(["pods/binding"])));
        world.stays_quiet();
        let message = format!(
            "Internal error occurred: failed calling webhook \"binder.example.com\": {error}"
        );
        let refused = json!([{"type": "PodScheduled", "status": "False", "reason": "SchedulerError",
            "message": message, "lastTransitionTime": world.stamp(0)}]);
        let mut pods = Vec::new();
        for address in ["a/db", "b/queue"] {
            let set = workload("StatefulSet", address).with("/status/readyReplicas", 0);
            let pod =
                pod(&format!("{address}-0")).owned_by(&world.put(&set)).with("/spec/nodeName", "");
            pods.push(
                world.put(&pod.with("/status", json!({"phase": "Pending", "conditions": refused}))),
            );
        }
        world.wait(900.0);
        let finding = world.expect(&["critical call-fails binder ×1"]);
        assert_eq!(crate::tests::stage::links(&finding, Role::HeldUp), ["db", "queue"]);
        says(&finding.fix.text, &[advice]);
        pods.iter().for_each(|pod| world.delete(pod));
        world.wait(5.0);
        assert!(world.snapshot().findings.iter().all(|it| it.check != "broken-webhook"));
    }
}

#[test]
fn a_webhook_that_would_refuse_its_own_pods_says_so_before_anyone_deletes_them() {
    let exempt = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["hooks"]}]});
    for (selector, is_trap) in [(json!({}), true), (exempt, false)] {
        let mut world = with_backend(World::new(), &[Some(false)]);
        world.put(&unready("hooks/backend-0", "Running", "CrashLoopBackOff"));
        world.put(&validating("gate").with("/webhooks/0/namespaceSelector", selector));
        world.wait(400.0);
        let finding = world.expect(&["critical no-endpoints gate ×1"]);
        assert_eq!(finding.fix.text.contains("refuse its own new pods"), is_trap);
    }
}
