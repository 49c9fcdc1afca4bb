//! The controller behind a status or a finalizer, and the state that it is in.

use serde_json::json;

use super::*;
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

/// Deployment `ops/NAME` with one ready pod, `NAME-1`. Returns both.
fn install(world: &mut World, name: &str) -> (Obj, Obj) {
    let counts = json!({"observedGeneration": 1, "updatedReplicas": 1, "readyReplicas": 1});
    let operator = workload("Deployment", &format!("ops/{name}"))
        .with("/spec/replicas", 1)
        .with("/spec/template/spec/serviceAccountName", "runner")
        .with("/status", counts);
    let operator = world.put(&operator);
    let pod = pod(&format!("ops/{name}-1")).owned_by(&operator);
    (operator, world.put(&pod.with("/spec/serviceAccountName", "runner")))
}

fn edit(world: &mut World, resource: &Obj) {
    let by_hand =
        json!({"manager": "kubectl-edit", "time": world.stamp(0), "fieldsV1": {"f:spec": {}}});
    let edited = written(resource, &[status_write("widget-operator", 0), by_hand]);
    world.put(&edited.with("/metadata/generation", 2));
}

#[test]
fn an_edit_after_the_operator_was_deleted_names_that_deletion_and_its_time() {
    let mut world = world("");
    world.start_from_saved();
    let (operator, pod) = install(&mut world, "widget-operator");
    let db = world.put(&ready(&widget("a/db")));
    world.wait(60.0);
    let deleted_at = world.stamp(0);
    world.delete(&operator);
    world.delete(&pod);
    world.stays_quiet();
    edit(&mut world, &db);
    world.wait(OVERDUE);
    let finding = world.expect(&["warning not-reconciled db ×1"]);
    says(&finding.cause, &["Deployment ops/widget-operator", "was deleted", &deleted_at]);
    assert_eq!(chain(&finding), ["Widget db", "Deployment widget-operator"]);
    let before = Vec::from_iter(finding.before.iter().map(|it| (&*it.object.name, &*it.what)));
    assert_eq!(before, [("widget-operator", "deleted"), ("db", "spec changed")]);
    world.pin_text("not-reconciled");
    world.resume();
    world.wait(5.0);
    assert_eq!(world.expect(&["warning not-reconciled db ×1"]).cause, finding.cause);
}

#[test]
fn an_edit_that_its_controller_answers_is_quiet() {
    let mut world = world("");
    let db = world.put(&ready(&widget("a/db")));
    edit(&mut world, &db);
    world.wait(30.0);
    world.put(&db.with("/metadata/generation", 2).with("/status/observedGeneration", 2));
    world.stays_quiet();
}

#[test]
fn a_new_resource_that_gets_no_status_names_the_writer_of_its_siblings() {
    let mut world = world("");
    install(&mut world, "widget-operator");
    world.put(&widget("a/new"));
    world.stays_quiet();
    world.put(&ready(&widget("a/old")));
    world.wait(OVERDUE);
    let finding = world.expect(&["info not-reconciled new ×1"]);
    says(&finding.cause, &["widget-operator has written that of Widget a/old", "is running"]);
    says(&finding.fix.text, &["its watch has stopped"]);
}

#[test]
fn a_controller_is_found_by_its_lease_or_its_role_and_followed_to_why_it_is_down() {
    let grant = json!([{"apiGroups": ["example.com"], "resources": ["widgets/status"], "verbs": ["update"]}]);
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "runner");
    let binding = rbac("ClusterRoleBinding")
        .with("/roleRef", json!({"kind": "ClusterRole", "name": "runner"}))
        .with(
            "/subjects",
            json!([{"kind": "ServiceAccount", "namespace": "ops", "name": "runner"}]),
        );
    let by_role = vec![rbac("ClusterRole").with("/rules", grant), binding];
    let by_lease = vec![lease("ops/5f2b.example.com", "brain-1")];
    for (clue, objects) in [("RBAC", by_role), ("its Lease", by_lease)] {
        let mut world = world("");
        objects.iter().for_each(|object| _ = world.put(object));
        let (operator, pod) = install(&mut world, "brain");
        world.put(&operator.with("/status/readyReplicas", 0));
        world.put(
            &waiting("ops/brain-1", "ImagePullBackOff")
                .owned_by(&operator)
                .with("/spec", pod.0["spec"].clone()),
        );
        let db = world.put(&ready(&widget("a/db")));
        edit(&mut world, &db);
        world.wait(OVERDUE);
        let finding = world.expect(&["warning not-reconciled db ×1"]);
        says(&finding.cause, &[&format!("Going by {clue}"), "cannot pull"]);
        assert_eq!(chain(&finding), ["Widget db", "Deployment brain", "Pod brain-1"]);
    }
}

#[test]
fn a_finalizer_is_offered_for_removal_only_once_its_controller_is_gone() {
    let mut world = world("");
    let (operator, pod) = install(&mut world, "widget-operator");
    world.put(&held("a/db"));
    world.wait(10.0);
    let running = world.expect(&["warning finalizer db ×1"]);
    says(&running.cause, &["Deployment ops/widget-operator, which is running"]);
    only_looks(&running);

    let deleted_at = world.stamp(0);
    world.delete(&operator);
    world.delete(&pod);
    world.wait(70.0);
    let gone = world.expect(&["warning finalizer db ×1"]);
    says(&gone.cause, &["was deleted", &deleted_at]);
    assert!(gone.fix.destructive && !gone.cause.contains("may be down"), "{gone:#?}");
}

#[test]
fn the_finalizers_that_one_silent_controller_leaves_are_one_finding() {
    for (manager, findings) in [("acme-operator", 1), ("gitops", 2)] {
        let mut world = world("");
        install(&mut world, "acme-operator");
        for (object, name) in
            [(widget("a/db"), "db.acme.io/drain"), (config_map("a/settings"), "acme.io/keep")]
        {
            world.put(&written(&deleted(&object, &[name]), &[added(manager, name)]));
        }
        world.wait(10.0);
        assert_eq!(world.brief().len(), findings, "{:#?}", world.snapshot().findings);
    }
}

#[test]
fn a_finalizer_from_a_webhook_that_keeps_a_stateful_sets_pod_is_one_finding() {
    let mut world = world("");
    let (queue, _) = install(&mut world, "brain");
    world.put(&queue.with("/spec/template/metadata/labels/app", "brain"));
    let service = object("v1", "Service", "ops/hooks")
        .with("/spec", json!({"selector": {"app": "brain"}, "ports": [{"port": 443}]}));
    world.put(&service);
    let slice = crate::tests::webhooks::endpoints(&[Some(true)]).with("/metadata/namespace", "ops");
    world.put(&slice.with("/metadata/labels/kubernetes.io~1service-name", "hooks"));
    let injector =
        crate::tests::webhooks::mutating("pods").with("/webhooks/0/name", "pods.queue.example.org");
    world.put(
        &injector
            .with("/webhooks/0/clientConfig/service", json!({"namespace": "ops", "name": "hooks"})),
    );
    let counts = json!({"observedGeneration": 1, "currentRevision": "1", "updateRevision": "2", "readyReplicas": 2});
    let set = world.put(&workload("StatefulSet", "a/db").with("/status", counts));
    let finished = pod("a/db-2").owned_by(&set).with("/status", json!({"phase": "Succeeded"}));
    world.put(&deleted(&finished, &["queue.example.org/managed"]));
    world.wait(OVERDUE);
    let finding = world.expect(&["warning finalizer db-2 ×1"]);
    says(&finding.cause, &["Going by its webhook", "Deployment ops/brain, which is running"]);
    assert_eq!(links(&finding, crate::finding::Role::HeldUp), ["db"]);
    only_looks(&finding);
}
