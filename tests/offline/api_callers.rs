//! Which callers of an API a dump or a log blames.

use plumbline_lab::{Query, Scratch, json};

use crate::offline::support::*;
use crate::support::file;

#[test]
fn a_controller_under_the_admin_account_is_left_out_but_the_admin_is_not() {
    let dump = include_str!("data/bootstrap-control-plane-caller.json");
    for controller in ["cluster-policy-controller", "kube-controller-manager"] {
        check(dump.replace("cluster-policy-controller", controller))
            .assert_cleanly_finds(&[], controller);
    }
    let by_hand = check(dump.replace("cluster-policy-controller", "oc"));
    by_hand.finding(&Query::check("removed-api").actor("user", "system:admin").severity("warning"));
}

#[test]
fn only_a_release_of_kubernetes_removes_an_api() {
    let log = include_str!("data/deploymentconfig-audit.log");
    let never = check(log);
    assert_eq!((never.code, never.outline()), (0, Vec::new()));
    check(log.replace("4.10000", "1.40")).finding(&Query::check("removed-api"));
}

#[test]
fn each_image_of_a_caller_is_named_once() {
    let finding =
        check(include_str!("data/image-named-twice.json")).finding(&Query::check("removed-api"));
    assert_eq!(
        finding.text("/actors/0/image"),
        "registry.example.test/press:1, registry.example.test/proxy:1"
    );
    assert!(!finding.says("proxy:1"), "{finding:?}");
    assert_eq!(finding.text("/evidence/0/object/kind"), "APIRequestCount");
}

#[test]
fn an_api_that_the_server_does_not_date_is_found_in_the_table() {
    let dump = include_str!("data/beta-api-after-table.json");
    let with_target = |target| {
        let folder = lay_out(&vec![file("dump.json", dump)]);
        check_in(folder.path(), &["dump.json", "--target-version", target], b"")
    };
    let query =
        || Query::check("removed-api").actor("user", "system:serviceaccount:orchard:picker");
    let due = with_target("1.34").finding(&query().reason("next-release").severity("warning"));
    assert!(due.says("1.34") && due.says("to use admissionregistration.k8s.io/v1."), "{due:?}");
    with_target("1.33").finding(&query().reason("later-release").field("/blocksRelease", "1.34"));

    assert!(with_target("1.44").gap("target-version").contains("ends at Kubernetes 1.43"));
    assert!(!with_target("1.43").report.to_string().contains("target-version"));
}

#[test]
fn a_caller_in_the_named_namespace_is_reported_among_thousands_of_others() {
    let call = |serial: usize, namespace: &str| {
        let at = "2030-03-05T12:00:00Z";
        let record = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": format!("{namespace}{serial}"),
            "stage": "ResponseComplete", "verb": "list", "requestURI": "/apis/batch/v1beta1/cronjobs",
            "user": {"username": format!("system:serviceaccount:{namespace}:robot-{serial}")},
            "objectRef": {"resource": "cronjobs", "apiGroup": "batch", "apiVersion": "v1beta1"},
            "responseStatus": {"code": 200}, "requestReceivedTimestamp": at, "stageTimestamp": at,
        });
        format!("{record}\n")
    };
    let others: String = (0..6000).map(|serial| call(serial, "other")).collect();
    let log = [call(1, "prod"), others, call(2, "prod")].concat();
    let checked = check_in(Scratch::new().path(), &["-", "-n", "prod"], log.as_bytes());
    assert_eq!((checked.code, checked.findings().len()), (1, 2), "{:#}", checked.report);
    assert_eq!(checked.report["coverage"]["complete"], true);
}
