//! A real API server tells who forced a delete, in each of the three ways.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{ForcedPod, Scenario};
use plumbline_lab::{
    AuditLevel, AuditWebhook, Lab, Plumbline, Query, User, Value, json, wait_until,
};

use crate::offline::intake::{Intake, TOKEN};
use crate::offline::support::*;
use crate::support::BINARY;

/// It is called for every delete; tests/install has the chart's narrower one.
fn admission_webhook(intake: &Intake) -> Value {
    let rule = |operation, resource| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
    let webhook = json!({
        "name": "plumbline.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun",
        // So that any answer but a valid "allowed" fails the test's deletes.
        "failurePolicy": "Fail", "timeoutSeconds": 30,
        "clientConfig": {"url": intake.url("admission"), "caBundle": intake.authority.base64()},
        "rules": [rule("DELETE", "pods"), rule("CREATE", "pods/eviction")],
    });
    objects::object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "who")
        .with(json!({"webhooks": [webhook]}))
}

/// Each in a namespace of its name, by an account of its name. Gives those that force.
fn delete_in_every_way(lab: &Lab) -> [&'static str; 3] {
    let zero = json!({"gracePeriodSeconds": 0});
    for way in ["graceful", "dry-run", "query", "eviction", "collection"] {
        lab.namespace(way);
        let pod = lab.run_pod(objects::pod(way, "victim"));
        let client = lab.client(&User::service_account(way, way));
        let pods = format!("/api/v1/namespaces/{way}/pods");
        match way {
            "query" => {
                _ = client.send("DELETE", &format!("{pods}/victim?gracePeriodSeconds=0"), None)
            }
            "eviction" => assert!(client.evict(&pod, zero.clone()).is_success()),
            "collection" => _ = client.send("DELETE", &pods, Some(&zero)),
            "dry-run" => {
                _ = client.delete_with(&pod, zero.clone().with(json!({"dryRun": ["All"]})))
            }
            _ => _ = client.delete(&pod),
        }
    }
    ["query", "eviction", "collection"]
}

#[test]
fn the_log_and_both_webhooks_each_name_the_account() {
    let (audit, admission) = (Intake::new(), Intake::new());
    let ca_pem = Some(audit.authority.pem().to_owned());
    let webhook = AuditWebhook { url: audit.url("audit"), token: Some(TOKEN.into()), ca_pem };
    let lab = Lab::builder().audit(AuditLevel::Metadata).audit_webhook(webhook).nodes(1).start();
    let watch = || Plumbline::watch(BINARY).lab(&lab);
    let daemons = [
        watch().arg("--audit-log").arg(lab.audit_log()).spawn(),
        watch().args(audit.flags()).arg(audit.token_flag()).spawn(),
        watch().args(admission.flags()).arg("--admission").arg(admission.token_flag()).spawn(),
    ];
    daemons.iter().for_each(Plumbline::wait_until_ready);
    lab.admin().create(admission_webhook(&admission));
    let probe = lab.admin().create(objects::pod("default", "probe"));
    wait_until("the webhook to be called", || {
        lab.admin().delete_with(&probe, json!({"dryRun": ["All"]}));
        lab.admin().request("GET", "/metrics", None).text.contains("plumbline.example.com")
    });

    let forced = ForcedPod::stage(&lab, "marketplace");
    let ways = delete_in_every_way(&lab);
    for daemon in &daemons {
        let operator = forced.expected().actor("user", &forced.operator.name);
        daemon.wait_for(&operator.actor("image", ForcedPod::OPERATOR_IMAGE));
        for way in ways {
            let account = User::service_account(way, way).name;
            daemon.wait_for(
                &Query::check("force-delete").namespace(way).count(1).actor("user", &account),
            );
        }
        assert_eq!(daemon.findings().len(), 4, "{:#?}", daemon.findings());
        assert_eq!(
            daemon.metric("plumbline_dropped_total", &[("what", "audit-lines")]).unwrap_or(0.0),
            0.0
        );
    }
    lab.admin().delete(&admission_webhook(&admission));
    only_a_review_with_the_token_is_believed(&lab, &admission, &daemons[2]);
}

fn only_a_review_with_the_token_is_believed(lab: &Lab, intake: &Intake, daemon: &Plumbline) {
    for (namespace, claimed, token, severity) in [
        ("excused", "system:kube-controller-manager", "", "warning"),
        ("lowered", "alice", "wrong", "warning"),
        ("vouched", "alice", TOKEN, "info"),
    ] {
        lab.namespace(namespace);
        let pod = lab.run_pod(objects::pod(namespace, "victim"));
        let request = json!({
            "uid": "1", "operation": "DELETE", "resource": {"resource": "pods"}, "namespace": namespace,
            "name": "victim", "userInfo": {"username": claimed}, "options": {"gracePeriodSeconds": 0},
        });
        assert_eq!(intake.post("admission", token, json!({"request": request}).to_string()).0, 200);
        lab.client(&User::service_account(namespace, "robot")).force_delete(&pod);
        let finding =
            daemon.wait_for(&Query::check("force-delete").namespace(namespace).severity(severity));
        let is_unverified = |actor: &Value| actor["unverified"] == true;
        let actors = finding["actors"].as_array().unwrap();
        assert_eq!(actors.iter().all(is_unverified), token != TOKEN, "{finding:?}");
    }
}

#[test]
fn a_real_log_with_bodies_shows_force_deletes_and_gone_apis_by_itself() {
    for level in [AuditLevel::Request, AuditLevel::RequestResponse] {
        let lab = Lab::builder().audit(level).nodes(1).without_controller_manager().start();
        let ways = delete_in_every_way(&lab);
        let client = lab.client(&User::service_account("ci", "old-client"));
        assert_eq!(
            client.request("GET", "/apis/batch/v1beta1/namespaces/ci/cronjobs/a", None).status,
            404
        );
        wait_until("the last record", || {
            std::fs::read_to_string(lab.audit_log()).unwrap().contains("old-client")
        });

        let checked = check_in(lab.folder().path(), &["audit.log"], b"");
        for way in ways {
            let account = User::service_account(way, way).name;
            checked.finding(&Query::check("force-delete").namespace(way).actor("user", &account));
        }
        checked.finding(&Query::check("removed-api").reason("already-removed"));
        assert_eq!(checked.findings().len(), 4, "{level:?}: {:?}", checked.outline());
    }
}

#[test]
fn in_a_log_the_last_delete_of_a_pod_whose_containers_have_ended_is_no_force_delete() {
    for (state, findings) in [("terminated", 0), ("running", 1)] {
        let pod = json!({
            "metadata": {"name": "task", "uid": "1"}, "spec": {"nodeName": "virtual"},
            "status": {"phase": "Running", "containerStatuses": [{"state": {state: {}}}]},
        });
        let record = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "RequestResponse", "auditID": "1",
            "stage": "ResponseComplete", "stageTimestamp": "2026-01-01T12:00:00Z", "verb": "delete",
            "user": {"username": "system:serviceaccount:kube-system:virtual-kubelet"},
            "objectRef": {"resource": "pods", "namespace": "shop", "name": "task", "apiVersion": "v1"},
            "responseStatus": {"code": 200}, "requestObject": {"gracePeriodSeconds": 0}, "responseObject": pod,
        });
        assert_eq!(check(record.to_string()).findings().len(), findings, "{state}");
    }
}
