//! Webhooks in the way of a deletion.

use serde_json::json;

use crate::finding::{Confidence, Finding, Role};
use crate::model::message::Message;
use crate::model::observation::Observation;
use crate::model::request::{Action, Caller, Request, WriteRequest, WriteVerb};
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

const JOB_TRACKING: &[&str] = &["batch.kubernetes.io/job-tracking"];

#[track_caller]
fn found(objects: &[&Obj], brief: &[&str]) -> std::sync::Arc<Finding> {
    let others =
        crate::checks::descriptors().into_iter().filter(|check| check.name != "stuck-deletion");
    let off: Vec<_> = others.map(|check| format!("{}: false", check.name)).collect();
    found_in(world(&format!("checks: {{{}}}", off.join(", "))), objects, brief)
}

/// Its Service does not exist.
fn dead(operation: &str, resource: &str) -> Obj {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    let service = json!({"service": {"namespace": "ops", "name": "gate"}});
    let webhook = json!({"name": "gate.example.com", "failurePolicy": "Fail", "clientConfig": service, "rules": [rule]});
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "gate")
        .with("/webhooks", json!([webhook]))
}

fn live(operation: &str, resource: &str) -> Obj {
    dead(operation, resource).with("/webhooks/0/clientConfig", json!({"url": "https://127.0.0.1/"}))
}

fn failing(name: &str, error: &str) -> Obj {
    let message = format!("Failed to delete all resource types, 1 remaining: {error}");
    with_conditions(
        &deleted(&namespace(name), &[]),
        &[condition(
            "NamespaceDeletionContentFailure",
            "True",
            "ContentDeletionFailed",
            &message,
            5,
        )],
    )
}

#[test]
fn a_dead_webhook_is_one_finding_for_the_namespaces_that_it_holds() {
    let error = r#"Internal error occurred: failed calling webhook "gate.example.com": service "gate" not found"#;
    let finding = found(
        &[&dead("DELETE", "configmaps"), &failing("a", error), &failing("b", error)],
        &["warning webhook a ×2"],
    );
    says(
        &finding.cause,
        &["NamespaceDeletionContentFailure", "gate.example.com", "Service ops/gate does not exist"],
    );
    assert_eq!(
        (links(&finding, Role::Blocker), finding.confidence),
        (vec!["gate"], Confidence::Observed)
    );
    only_looks(&finding);

    let denial = failing("a", r#"admission webhook "gate.example.com" denied the request: no"#);
    says(
        &found(&[&live("DELETE", "configmaps"), &denial], &["warning webhook a ×1"]).summary,
        &["denies"],
    );
}

#[test]
fn a_dead_conversion_webhook_is_one_finding_for_its_crd_and_a_namespace() {
    let error = "conversion webhook for example.com/v1beta1, Kind=Widget failed: service not found";
    let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"service": {"namespace": "ops", "name": "convert"}}}});
    let versions = json!([{"name": "v1", "served": true, "storage": true}, {"name": "v1beta1", "served": true}]);
    let crd = crd().with("/spec", json!({"conversion": conversion, "versions": versions}));
    let saying = |reason, message| {
        with_conditions(&crd, &[condition("Terminating", "True", reason, message, 1)])
    };
    let crd = saying("InstanceDeletionFailed", error);
    // The API server takes the error out of the condition each time that it tries again.
    for crd in [&crd, &saying("InstanceDeletionInProgress", "")] {
        let mut world = world("");
        world.put(crd);
        world.put(&failing("a", error));
        world.wait(130.0);
        let finding = world.expect(&["warning no-service widgets.example.com ×1"]);
        assert_eq!(links(&finding, Role::HeldUp), ["a"]);
    }
    let finding = found(&[&crd, &failing("a", error)], &["warning webhook widgets.example.com ×2"]);
    says(&finding.cause, &["conversion webhook", "Service ops/convert does not exist"]);
    says(&evidence(&finding), &["Terminating is True", "NamespaceDeletionContentFailure is True"]);
}

#[test]
fn a_webhook_that_matches_the_removal_is_the_cause_if_dead_and_a_suspect_if_live() {
    let db = held("a/db");
    only_looks(&found(&[&db, &dead("UPDATE", "widgets")], &["warning webhook db ×1"]));
    let finding = found(&[&db, &live("UPDATE", "widgets")], &["warning finalizer db ×1"]);
    says(&finding.cause, &["gate.example.com", "may refuse"]);
    only_looks(&finding);
    let ignored = dead("UPDATE", "widgets").with("/webhooks/0/failurePolicy", "Ignore");
    for bystander in [
        dead("CREATE", "widgets"),
        dead("UPDATE", "pods"),
        dead("UPDATE", "widgets/status"),
        ignored,
    ] {
        assert!(found(&[&db, &bystander], &["warning finalizer db ×1"]).fix.destructive);
    }
}

#[test]
fn a_live_webhook_is_the_suspect_when_the_job_controller_leaves_its_finalizer() {
    let pod = deleted(&pod("a/job-1"), JOB_TRACKING).with("/status/phase", "Succeeded");
    let finding = found(&[&pod, &live("UPDATE", "pods")], &["warning webhook job-1 ×1"]);
    assert_eq!((finding.confidence, finding.actors.len()), (Confidence::Inferred, 0));
    only_looks(&finding);
    only_looks(&found(&[&pod, &live("CREATE", "pods")], &["warning finalizer job-1 ×1"]));
}

#[test]
fn a_webhook_can_stop_the_collector_the_kubelet_or_a_controllers_clean_up() {
    let owner = deleted(&widget("a/db"), FOREGROUND);
    let child = config_map("a/child").owned_by(&owner);
    let brief = &["warning webhook db ×1"];
    says(
        &found(&[&owner, &child, &dead("DELETE", "configmaps")], brief).cause,
        &["ConfigMap a/child"],
    );
    only_looks(&found(&[&owner, &child, &dead("DELETE", "pods")], &["warning collector db ×1"]));

    let stopping = pod("a/db").terminating(&at(30), 30, &[]);
    says(&found(&[&stopping, &dead("DELETE", "pods")], brief).cause, &["kubelet"]);
    found(&[&stopping, &live("DELETE", "pods")], &["warning unknown db ×1"]);

    let denial = warning(
        &held("a/db"),
        "ReconcileFailed",
        "",
        r#"admission webhook "gate.example.com" denied the request"#,
        9,
    );
    assert_eq!(
        found(&[&held("a/db"), &denial, &live("UPDATE", "*")], brief).confidence,
        Confidence::Observed
    );
}

#[test]
fn an_audit_record_shows_who_is_refused_and_by_what() {
    const DENIED: &str = r#"admission webhook "gate.example.com" denied the request: it cannot go"#;
    const FORBIDDEN: &str = r#"widgets.example.com "db" is forbidden: User "robot" cannot patch"#;
    const IN_KUBE_SYSTEM: &str = "system:serviceaccount:kube-system:robot";
    for (user, agent, error, brief) in [
        (IN_KUBE_SYSTEM, "bystander/v1", DENIED, "warning webhook db ×1"),
        (IN_KUBE_SYSTEM, "kube-controller-manager/v1.34", DENIED, "warning finalizer db ×1"),
        ("robot", "widget-operator/v1", DENIED, "warning webhook db ×1"),
        ("robot", "widget-operator/v1", FORBIDDEN, "warning controller-waiting db ×1"),
        ("robot", "bystander/v1", DENIED, "warning webhook db ×1"),
        ("robot", "kubectl/v1.34", DENIED, "warning finalizer db ×1"),
        ("robot", "bystander/v1", FORBIDDEN, "warning finalizer db ×1"),
    ] {
        let mut world = world("");
        world.put(&held("a/db"));
        let write = WriteRequest {
            verb: WriteVerb::Patch,
            resource: "widgets.example.com".into(),
            version: "v1".into(),
            subresource: "".into(),
            namespace: "a".into(),
            name: "db".into(),
            code: 403,
            refusal: Some(Message::new(error)),
            mutated_by: None,
            resource_version: None,
        };
        let caller = Caller { user: user.into(), agent: Some(agent.into()), ..Caller::default() };
        let now = world.now().wall;
        let request = Request {
            id: None,
            received: now,
            completed: now,
            caller,
            action: Action::Write(write),
        };
        world.apply(Observation::Request(request.into()));
        world.wait(6.0);
        let finding = world.expect(&[brief]);
        assert_eq!(
            finding.cause.contains(&format!("refused patch by {user}")),
            finding.reason != "finalizer"
        );
    }
}

#[test]
fn a_webhook_on_the_collectors_update_is_named_though_another_type_is_forbidden() {
    let mut world = world("");
    world.forbidden.push("gadgets.example.com");
    let objects = [&deleted(&widget("a/route"), FOREGROUND), &live("UPDATE", "widgets")];
    let finding = found_in(world, &objects, &["warning webhook route ×1"]);
    says(&finding.cause, &["gate.example.com", "cannot list"]);
}
