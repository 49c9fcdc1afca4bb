//! Audit logs as files. The decoder's own tests have the rules for each record and envelope.

use plumbline_lab::{Query, json};

use crate::offline::samples::*;
use crate::offline::support::*;
use crate::support::{file, gzip};

#[test]
fn bad_lines_are_counted_and_the_rest_is_read() {
    let record = harmless_record().to_string();
    let cut = &record[..record.find(CANARY).unwrap() + CANARY.len()];
    let text = format!("{record}\n{cut}\nlock held by {CANARY}\n{}{cut}", audit_log());
    let checked = check(text);
    assert_eq!(checked.outline(), [FORCED, REMOVED]);
    let expected = "undecodable: 3 lines or records were skipped: they are cut off or malformed, first at line 2";
    assert_eq!(checked.gap("input"), expected);
}

#[test]
fn a_broken_record_inside_a_log_is_no_pass_but_its_cut_ends_and_other_text_are() {
    let (whole, forced) = (harmless_record().to_string(), force_delete().to_string());
    let (start, end) = forced.split_at(forced.len() / 2);
    for (text, code) in [
        (format!("{whole}\n{start}\n{whole}\n"), 3),
        (format!("{whole}\n{whole}\n{start}"), 0),
        (format!("{end}\n{whole}\n{whole}\n"), 0),
        (format!("{whole}\n==> audit.log <==\n{whole}\n"), 0),
    ] {
        assert_eq!(check(&text).code, code, "{text}");
    }
}

#[test]
fn a_request_in_two_logs_counts_once() {
    let files = vec![file("a/audit.log", audit_log()), file("b/audit.log.gz", gzip(audit_log()))];
    check_folder(&files).assert_cleanly_finds(&[FORCED, REMOVED], "two logs");
}

#[test]
fn the_clouds_exports_are_recognised() {
    let records = [force_delete(), removed_api_call()].map(|it| it.to_string());
    let messages = records.clone().map(|it| json!({"message": it}));
    let hub = records.clone().map(|it| json!({"properties": {"log": it}}));
    let gke = |id: &str, method: &str, resource: &str| {
        json!({"insertId": id, "timestamp": NOON, "protoPayload": {
            "serviceName": "k8s.io", "methodName": method, "resourceName": resource,
            "authenticationInfo": {"principalEmail": AUTOSCALER}, "request": {"gracePeriodSeconds": 0},
        }})
    };
    let entries = json!([
        gke("1", "io.k8s.core.v1.pods.delete", "core/v1/namespaces/shop/pods/db-0"),
        gke(
            "2",
            "io.k8s.policy.v1beta1.poddisruptionbudgets.watch",
            "policy/v1beta1/poddisruptionbudgets"
        ),
    ]);
    let exports = [
        ("aws logs", format!("{:#}", json!({"events": messages})).into_bytes()),
        ("an S3 export", gzip(records.map(|it| format!("{NOON} {it}\n")).concat())),
        ("Firehose", messages.map(|it| gzip(json!({"logEvents": [it]}).to_string())).concat()),
        ("gcloud", format!("{entries:#}").into_bytes()),
        ("an Event Hub", json!({"records": hub}).to_string().into_bytes()),
        ("a storage account", lines(&hub).into_bytes()),
    ];
    for (source, bytes) in exports {
        let checked = check_folder(&vec![file("export/000000", bytes)]);
        checked.assert_cleanly_finds(&[FORCED, REMOVED], source);
        checked.finding(&Query::check("force-delete").actor("user", AUTOSCALER));
    }
}

#[test]
fn a_log_without_bodies_says_that_it_cannot_show_force_deletes() {
    let mut record = force_delete();
    record["level"] = json!("Metadata");
    record.as_object_mut().unwrap().remove("requestObject");
    let checked = check(record.to_string());
    checked.assert_cleanly_finds(&[], "Metadata level");
    assert!(checked.gap("force-deletes").contains("1 pod delete without the grace period"));
    assert_eq!(checked.report["generatedAt"], NOON);
}
