use serde_json::{Value, json};

use crate::decode::Arrival;
use crate::model::observation::Item;
use crate::model::status::Health::{self, *};
use crate::tests::objects::object;
use crate::tests::stage::world;

/// Each row has a status, or conditions as `Type=Status:Reason:message` with `;` between them.
#[track_caller]
fn assert_verdicts(kind: &str, rows: &[(Value, Health)]) {
    let world = world("");
    let condition = |text: &str| {
        let mut parts = text.splitn(4, ['=', ':']);
        let [kind, status, reason, message] = [(); 4].map(|()| parts.next().unwrap_or_default());
        json!({"type": kind, "status": status, "reason": reason, "message": message})
    };
    let verdict = |status: &Value| {
        let listed = status.as_str().map(|all| Vec::from_iter(all.split("; ").map(condition)));
        let status = listed.map_or_else(|| status.clone(), |all| json!({"conditions": all}));
        let resource = object("example.com/v1", kind, "a/b").with("/metadata/generation", 2);
        let Item::Object(read, _) =
            world.decode(&resource.with("/status", status), Arrival::Listed)
        else {
            panic!("it is no object")
        };
        read.status().unwrap().health
    };
    let wrong = rows.iter().map(|(status, right)| (status.to_string(), verdict(status), *right));
    let wrong = Vec::from_iter(wrong.filter(|(_, found, right)| found != right));
    assert!(wrong.is_empty(), "status, found and right: {wrong:#?}");
}

#[test]
fn conditions_are_read_by_their_polarity_and_their_reason() {
    let rows = [
        ("Ready=True", Ready),
        ("Ready=False:CreateFailed", Failing),
        ("Ready=False:Pending:cannot reach the database", Failing),
        ("Ready=False:Whatever", Unready),
        ("Ready=False:Creating", Progressing),
        ("Ready=Unknown:Progressing", Progressing),
        ("Ready=False:Suspended", Resting),
        ("Ready=True; Synced=False:ReconcileError", Failing),
        ("Ready=True; BackupReady=False:UploadFailed", PartlyFailing),
        ("Ready=True; Progressing=True:Rolling", Ready),
        ("Available=True; Degraded=False:AsExpected", Ready),
        ("Available=True; Degraded=True:NodeDown", Failing),
        ("Stalled=True:RetriesExceeded", Failing),
        ("Paused=True; Ready=False:CreateFailed", Resting),
        ("Ready=False:CreateFailed; Ready=True", Ready),
    ];
    assert_verdicts("Widget", &rows.map(|(conditions, health)| (conditions.into(), health)));
}

#[test]
fn a_word_of_failure_in_a_type_that_reports_something_good_is_no_failure() {
    let rows = [
        ("FailureDomainsReady=True", Ready),
        ("UnsupportedSettingsUpgradeable=True:NoneSet", Ready),
        ("PublicAccessBlocked=True:BlockSuccessful", Ready),
        ("RolloutBlocked=True:BudgetUsedUp", Failing),
        ("Failed=True:Successful", Failing),
        ("PodsUnschedulable=True", Failing),
        ("ErrorRecoverable=True", Failing),
    ];
    assert_verdicts("Widget", &rows.map(|(conditions, health)| (conditions.into(), health)));
}

#[test]
fn a_status_without_conditions_is_read_by_its_phase_its_errors_and_its_parts() {
    let route = |accepted| json!({"parents": [{"conditions": [{"type": "Accepted", "status": accepted, "reason": "NotAllowed"}]}]});
    let rows = [
        (json!({}), Absent),
        (json!({"phase": "", "replicas": 0}), Absent),
        (json!({"endpoint": "db.a"}), Ready),
        (json!({"phase": "Running"}), Ready),
        (json!({"phase": "Provisioning"}), Progressing),
        (json!({"state": "ERROR"}), Failing),
        (json!({"phase": "Hibernated"}), Resting),
        (json!({"health": {"status": "Degraded"}}), Failing),
        (json!({"errorMessage": "no such bucket"}), Failing),
        (json!({"phase": "Ready", "lastError": "timeout"}), Ready),
        (json!({"state": 2, "reason": "the route was rejected"}), Unready),
        (json!({"history": [{"phase": "Failed"}]}), Ready),
        (json!({"members": [{"health": "Healthy"}, {"health": "Unhealthy"}]}), Failing),
        (route("False"), Failing),
        (route("True"), Ready),
    ];
    assert_verdicts("Widget", &rows);
}

#[test]
fn a_status_lags_only_behind_a_generation_that_its_controller_reports() {
    let observed = |generation| json!({"phase": "Ready", "observedGeneration": generation});
    assert_verdicts(
        "Widget",
        &[(observed(1), Unobserved), (observed(2), Ready), (observed(0), Ready)],
    );
}

#[test]
fn a_run_is_over_once_it_has_failed_unless_it_is_still_being_tried() {
    let rows = [
        (json!({"phase": "Failed"}), RunFailed),
        (json!({"phase": "Completed"}), Finished),
        ("Succeeded=False:TaskFailed".into(), RunFailed),
        ("Ready=False:ReconcileError".into(), Failing),
        ("Degraded=True:CrashLoop".into(), Failing),
        (json!({"phase": "Error", "message": "no route to host, retrying"}), Failing),
    ];
    assert_verdicts("Backup", &rows);
    let ended = json!({"phase": "Failed", "completionTime": "2026-01-01T00:00:00Z"});
    assert_verdicts("Widget", &[(ended, RunFailed)]);
}
