//! What the API server's audit log says of Plumbline.

use plumbline_lab::invariants::stage_lasting_faults;
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::rig::daemon;
use crate::support::{audited_user, gap, is_complete, shared_light_lab, shared_light_lab_1_24};

fn only_reads_and_nothing_deprecated(lab: &Lab, deprecated_built_in: &str) {
    let user = audited_user();
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
    ]);
    lab.grant(&user, rules);
    stage_lasting_faults(lab, "audited");
    // A reference to what is left out must not make Plumbline look there.
    for (api_version, kind) in [("v1", "Secret"), ("example.com/v1", "Relic")] {
        let reference =
            json!({"apiVersion": api_version, "kind": kind, "name": "absent", "uid": kind});
        lab.admin()
            .create(objects::config_map("audited", &kind.to_lowercase()).with_owners([reference]));
    }
    let waits = json!({"connection": {"watchTimeout": "20s", "relistEvery": "25s", "heartbeatEvery": "1s"}});
    let plumbline = daemon(waits).kubeconfig(&lab.kubeconfig(&user)).start();
    plumbline.wait_for(&Query::default().namespace("audited").name("orphan"));
    let report = plumbline.wait_for_report("complete coverage", is_complete);
    for resource in [deprecated_built_in, "relics.example.com", "secrets"] {
        assert_eq!(gap(&report, resource).unwrap()["reason"], "excluded", "{resource}");
    }
    assert_eq!(gap(&report, "api-use"), None, "the server's metrics should have been read");

    let records = || -> Vec<Value> {
        let log = std::fs::read_to_string(lab.audit_log()).unwrap();
        let ours = log.lines().filter(|line| line.contains(&user.name));
        let records = ours.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records.filter(|it| it["user"]["username"] == user.name).collect()
    };
    // Only the record of a watch's end says whether its API is deprecated.
    let covered = plumbline.metric("plumbline_resource_covered", &[]).unwrap() as usize;
    let records = eventually("every watch to have ended, and a relist", || {
        let records = records();
        let ended =
            records.iter().filter(|it| it["verb"] == "watch" && it["stage"] == "ResponseComplete");
        let resources: std::collections::HashSet<_> =
            ended.map(|it| it["objectRef"].to_string()).collect();
        let has_relisted =
            records.iter().any(|it| it["requestURI"].as_str().unwrap().contains("Exact"));
        (resources.len() >= covered && has_relisted).then_some(records)
    });
    for record in &records {
        let is_read = match record["verb"].as_str().unwrap() {
            "list" | "watch" => record["objectRef"]["resource"] != "secrets",
            verb => verb == "get" && record["objectRef"].is_null(),
        };
        let is_deprecated = !record["annotations"]["k8s.io/deprecated"].is_null();
        let is_named = record["userAgent"] == concat!("plumbline/", env!("CARGO_PKG_VERSION"));
        assert!(is_read && !is_deprecated && is_named, "{record:#}");
    }
    assert!(records.iter().any(
        |it| it["objectRef"]["resource"] == "widgets" && it["objectRef"]["apiVersion"] == "v1"
    ));
    assert!(!records.iter().any(|it| it["requestURI"].as_str().unwrap().contains("/v2/widgets")
        || it["objectRef"]["resource"] == "relics"));
}

#[test]
fn it_only_reads_and_touches_nothing_deprecated_on_the_current_release() {
    only_reads_and_nothing_deprecated(&shared_light_lab(), "endpoints");
}

#[test]
fn it_only_reads_and_touches_nothing_deprecated_on_1_24() {
    only_reads_and_nothing_deprecated(&shared_light_lab_1_24(), "podsecuritypolicies.policy");
}
