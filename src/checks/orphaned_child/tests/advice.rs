//! When a delete is offered, and who is suspected of refusing one.

use serde_json::json;

use crate::context::Mode;
use crate::finding::{Confidence, EvidenceSource};
use crate::tests::objects::*;
use crate::tests::world::{World, says};

fn lost_owner() -> Obj {
    widget("a/gone").with("/apiVersion", "v1")
}

fn finished(address: &str) -> Obj {
    pod(address).with("/status/phase", "Succeeded")
}

/// It is given by URL, so nothing is known of its health.
fn webhook(name: &str, operation: &str) -> Obj {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["*"]});
    let webhook = json!({"name": format!("{name}.example.com"), "failurePolicy": "Fail", "rules": [rule],
        "clientConfig": {"url": "https://guard.example.com"}});
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name)
        .with("/webhooks", json!([webhook]))
}

fn dead_webhook() -> Obj {
    let service = json!({"service": {"namespace": "a", "name": "removed"}});
    webhook("guard", "DELETE").with("/webhooks/0/clientConfig", service)
}

fn world_with(mode: Mode, objects: &[Obj]) -> World {
    let mut world = World::new();
    objects.iter().for_each(|object| drop(world.store(object)));
    world.mode = mode;
    world.restart();
    world.wait(306.0);
    world
}

fn orphan_finding(world: &World) -> std::sync::Arc<crate::finding::Finding> {
    let findings = world.snapshot().findings;
    findings
        .into_iter()
        .find(|finding| finding.check == crate::checks::orphaned_child::CHECK.name)
        .unwrap()
}

#[test]
fn a_delete_is_offered_only_for_spent_children_that_nothing_else_will_remove() {
    let set = object("apps/v1", "ReplicaSet", "a/set").owned_by(&lost_owner());
    let done = finished("a/done").owned_by(&lost_owner());
    let beside = |other: Obj| vec![done.clone(), other.owned_by(&lost_owner())];
    for (case, mode, objects, is_deleted) in [
        ("spent", Mode::Live, vec![done.clone(), set.clone()], true),
        ("other webhook", Mode::Live, vec![done.clone(), webhook("guard", "CREATE")], true),
        ("in a dump", Mode::Offline, vec![done.clone()], false),
        ("running", Mode::Live, beside(pod("a/running")), false),
        ("config", Mode::Live, beside(config_map("a/config")), false),
        ("volume", Mode::Live, beside(object("v1", "PersistentVolumeClaim", "a/data")), false),
        ("with pods", Mode::Live, vec![set.clone(), pod("a/set-1").owned_by(&set)], false),
        (
            "finalizer",
            Mode::Live,
            vec![done.with("/metadata/finalizers", json!(["a.example/b"]))],
            false,
        ),
        ("refused", Mode::Live, vec![finished("a/done").owned_by(&widget("a/gone"))], false),
        ("guarded", Mode::Live, vec![done.clone(), webhook("guard", "DELETE")], false),
    ] {
        let fix = orphan_finding(&world_with(mode, &objects)).fix.clone();
        let command = fix.command.unwrap_or_default();
        let deletes = command.contains(" delete ") && !command.ends_with("--dry-run=server");
        assert_eq!([fix.destructive, deletes], [is_deleted; 2], "{case}: {command}");
    }
    world_with(Mode::Live, &[done, set]).pin_text("spent-children");
}

#[test]
fn a_webhook_that_covers_the_delete_is_the_suspect() {
    let child = config_map("a/child").owned_by(&widget("a/gone"));
    let with = |webhook: Obj| world_with(Mode::Live, &[child.clone(), webhook]);

    let world = with(webhook("guard", "DELETE"));
    world.pin_text("webhook-suspected");
    let suspected = orphan_finding(&world);
    says(&suspected.cause, &["The suspect is webhook guard.example.com"]);
    assert_eq!(suspected.confidence, Confidence::Inferred);
    assert_eq!(suspected.evidence[0].source, EvidenceSource::Webhook);

    let broken = orphan_finding(&with(dead_webhook()));
    says(&broken.cause, &["guard.example.com", "Service a/removed does not exist"]);
    assert_eq!((broken.confidence, &broken.id), (Confidence::Observed, &suspected.id));

    let fails_open = dead_webhook().with("/webhooks/0/failurePolicy", "Ignore");
    for bystander in [webhook("guard", "UPDATE"), fails_open] {
        assert!(!orphan_finding(&with(bystander)).cause.contains("guard"));
    }
}

#[test]
fn a_dead_webhook_explains_a_stalled_collector() {
    let child = |name: &str| {
        config_map(&format!("{name}/child")).owned_by(&widget(&format!("{name}/gone")))
    };
    let finding = orphan_finding(&world_with(
        Mode::Live,
        &[child("a"), child("b"), child("c"), dead_webhook()],
    ));
    assert_eq!(finding.reason, "collector-stalled");
    says(&finding.cause, &["guard.example.com"]);
    assert!(!finding.cause.contains("collector is down"));

    let only_in_a = json!({"matchLabels": {"kubernetes.io/metadata.name": "a"}});
    let narrow = dead_webhook().with("/webhooks/0/namespaceSelector", only_in_a);
    let finding =
        orphan_finding(&world_with(Mode::Live, &[child("a"), child("b"), child("c"), narrow]));
    says(&finding.cause, &["collector is down"]);
}

#[test]
fn a_new_owner_adopts_only_the_children_that_it_can_own() {
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "role");
    let [role, child] = [role, config_map("a/child")].map(|child| child.owned_by(&lost_owner()));
    let world = world_with(Mode::Live, &[role, child, widget("a/gone").recreated()]);
    let finding = world.expect(&["warning owner-replaced child ×2"]);
    says(&finding.cause, &["ClusterRole role would leak"]);
    says(&finding.fix.text, &["1 of the 2"]);
    assert!(
        !finding.fix.destructive && !finding.fix.command.as_ref().unwrap().contains("clusterroles")
    );
}

#[test]
fn a_controller_that_cannot_be_read_is_not_called_deleted() {
    for (forbidden, words) in
        [(vec!["widgets.example.com"], "cannot be read"), (vec![], "probably deleted")]
    {
        let mut world = World::new();
        world.forbidden = forbidden;
        world.restart();
        let child = world.put(&pod("a/child").owned_by(&widget("a/owner")));
        world.put(&child.released());
        world.wait(303.0);
        let finding = world.expect(&["warning released child ×1"]);
        says(&finding.cause, &[words]);
        assert_eq!(
            finding.fix.command.as_deref(),
            Some("kubectl -n a get pods/child --show-labels")
        );
    }
}
