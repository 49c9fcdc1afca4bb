use std::collections::BTreeSet;
use std::process::Command;

use plumbline_lab::{Value, tool};

use crate::support::{in_repository, items, read, run, text};

fn promtool_test(file: &str) {
    run(Command::new(tool("promtool"))
        .args(["test", "rules"])
        .arg(in_repository("tests/install/rules").join(file)));
}

#[test]
fn each_check_alerts_with_its_object_and_cause() {
    promtool_test("each-check.yaml");
}

#[test]
fn severity_the_cap_and_a_later_cause_shape_an_alert() {
    promtool_test("checks.yaml");
}

#[test]
fn replicas_and_restarts_neither_fire_nor_resolve_an_alert() {
    promtool_test("restarts.yaml");
}

#[test]
fn blindness_and_absence_alert() {
    promtool_test("health.yaml");
}

#[test]
fn a_finding_that_loses_its_series_does_not_resolve() {
    promtool_test("cap.yaml");
}

#[test]
fn a_wrong_config_and_an_incomplete_history_alert() {
    promtool_test("upkeep.yaml");
}

#[test]
fn alerts_runbooks_and_rule_tests_name_the_same_set() {
    let rules: Value = serde_saphyr::from_str(&read("manifests/alerts.yaml")).unwrap();
    let rules = items(&rules["groups"]).iter().flat_map(|group| items(&group["rules"]));
    let alerts: BTreeSet<_> =
        rules.filter_map(|rule| rule.get("alert")).map(|name| text(name).to_owned()).collect();

    let files = in_repository("docs/runbooks").read_dir().unwrap();
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let runbooks =
        files.filter(|name| name.starts_with("Plumbline")).map(|name| name.replace(".md", ""));
    assert_eq!(alerts, runbooks.collect());

    let files = in_repository("tests/install/rules").read_dir().unwrap();
    let tests: String =
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    for alert in alerts {
        assert!(tests.contains(&format!("alertname: {alert}\n")), "{alert} is not tested firing");
        assert!(tests.contains(&format!("alertname: {alert}}}")), "{alert} is not tested quiet");
        let runbook = read(&format!("docs/runbooks/{alert}.md"));
        for heading in ["Meaning", "Impact", "Diagnosis", "Mitigation", "When it is harmless"] {
            let section = runbook.split("\n## ").find_map(|section| section.strip_prefix(heading));
            assert!(
                section.is_some_and(|section| !section.trim().is_empty()),
                "{alert} lacks {heading}"
            );
        }
    }
}
