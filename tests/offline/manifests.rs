//! Manifests that are piped in or named as files, and the records in a dump's objects.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Query, Scratch, Value, json};

use crate::offline::samples::CANARY;
use crate::offline::support::*;
use crate::support::file;

const CHART: &str = include_str!("data/rendered-chart.yaml");
const IN_CHART: [&str; 3] = [
    "removed-api manifest cronjobs.v1beta1.batch 1",
    "removed-api manifest ingresses.v1beta1.extensions 1",
    "removed-api manifest poddisruptionbudgets.v1beta1.policy 1",
];

fn check_chart(flags: &[&str]) -> Checked {
    check_in(Scratch::new().path(), &[&["-"], flags].concat(), CHART.as_bytes())
}

fn about(api: &str) -> Query {
    Query::check("removed-api").name(api)
}

fn pdb(version: &str) -> Value {
    objects::object(version, "PodDisruptionBudget", "shop", "web")
}

fn crd() -> Value {
    let mut crd = objects::crd("example.test", "Crate", &["v2", "v1"]);
    crd["spec"]["versions"][1]["deprecated"] = true.into();
    crd.with(json!({"status": {"storedVersions": ["v1", "v2"]}}))
}

#[test]
fn a_rendered_chart_gives_its_old_apis_with_their_templates_and_nothing_else() {
    let checked = check_piped(CHART.replace("not-for-the-report", CANARY));
    checked.assert_cleanly_finds(&IN_CHART, "a chart");
    assert_eq!(checked.code, 1);
    let pdb = checked.finding(&about("poddisruptionbudgets.v1beta1.policy"));
    assert!(pdb.says("orchard/templates/pdb.yaml") && pdb.says("to use policy/v1."), "{pdb:?}");
    assert!(
        pdb.involves("PodDisruptionBudget", "press")
            && pdb.text("/evidence/0/text").contains("line 3")
    );
    let unmarked = checked.finding(&about("cronjobs.v1beta1.batch"));
    assert!(unmarked.says("standard input") && !unmarked.says("templates"), "{unmarked:?}");

    let utf_16 = "\u{feff}".encode_utf16().chain(CHART.encode_utf16()).flat_map(u16::to_le_bytes);
    for saved in [CHART.replace('\n', "\r\n").into_bytes(), utf_16.collect()] {
        let read = check_piped(saved).finding(&about("poddisruptionbudgets.v1beta1.policy"));
        assert_eq!((&read["id"], &read["summary"]), (&pdb["id"], &pdb["summary"]));
    }
}

#[test]
fn the_target_decides_which_manifests_are_warnings() {
    for (target, warnings, code) in [("1.21", 0, 0), ("1.22", 1, 1), ("1.25", 3, 1), ("1.34", 3, 1)]
    {
        let checked = check_chart(&["--target-version", target]);
        checked.assert_cleanly_finds(&IN_CHART, target);
        let found = checked.findings().iter().filter(|finding| finding.is_warning()).count();
        assert_eq!((found, checked.code), (warnings, code), "{target}");
    }
}

#[test]
fn a_manifest_without_a_namespace_is_in_any_that_is_named() {
    assert_eq!(check_chart(&["-n", "prod"]).outline(), [IN_CHART[0], IN_CHART[2]]);
}

#[test]
fn a_later_manifest_of_the_same_name_hides_nothing_and_each_file_is_named() {
    let files = vec![
        file("a/pdb.yaml", yaml(&pdb("policy/v1beta1"))),
        file("b/pdb.json", pdb("policy/v1beta1").to_string()),
        file("c/pdb.yaml", yaml(&pdb("policy/v1"))),
    ];
    let findings = check_folder(&files).findings();
    let mut named: Vec<&str> = findings.iter().map(|finding| finding.text("/file")).collect();
    named.sort();
    assert_eq!(named, ["./a/pdb.yaml", "./b/pdb.json"]);
}

#[test]
fn current_manifests_pass_and_count_as_judged() {
    let checked = check(yaml(&pdb("policy/v1")));
    assert_eq!((checked.code, checked.outline()), (0, Vec::new()));
    assert!(!checked.report["scope"]["checksWithoutInput"].to_string().contains("removed-api"));
}

#[test]
fn a_deprecation_without_a_removal_is_info() {
    let manifests = [
        objects::object("example.test/v1", "Crate", "shop", "old"),
        objects::object("example.test/v2", "Crate", "shop", "new"),
        objects::object("v1", "Endpoints", "shop", "by-hand"),
        objects::object("v1", "Endpoints", "shop", "exported")
            .with(json!({"metadata": {"creationTimestamp": "2030-03-05T10:00:00Z"}})),
        crd(),
    ];
    let checked = check(manifests.each_ref().map(yaml).join("---\n"));
    let expected = ["crates.v1.example.test", "endpoints.v1"]
        .map(|api| format!("removed-api deprecated-version {api} 1"));
    assert_eq!((checked.code, checked.outline()), (0, expected.to_vec()));
}

#[test]
fn a_dump_is_judged_by_its_records_and_not_by_the_version_that_it_was_read_in() {
    let stored = |object: Value, through: &str| {
        let uid = format!("uid-{}-{}", object["kind"], object.name());
        let write =
            json!({"manager": "deployer", "apiVersion": through, "time": "2030-03-05T10:00:00Z"});
        object.with(json!({"metadata": {"uid": uid, "managedFields": [write]}}))
    };
    check(stored(pdb("policy/v1beta1"), "policy/v1").to_string())
        .assert_cleanly_finds(&[], "read as old");

    let applied = pdb("policy/v1beta1").with(json!({"spec": {"secret": CANARY}})).to_string();
    let metadata = json!({"name": "applied", "uid": "applied",
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}});
    let dump = [
        stored(pdb("policy/v1"), "policy/v1beta1"),
        pdb("policy/v1").with(json!({"metadata": metadata})),
        stored(objects::object("example.test/v2", "Crate", "shop", "old"), "example.test/v1"),
        stored(objects::object("example.test/v2", "Crate", "shop", "new"), "example.test/v2"),
        stored(crd(), "apiextensions.k8s.io/v1"),
    ];
    let expected = [
        "removed-api deprecated-version crates.v1.example.test 1",
        "removed-api manifest poddisruptionbudgets.v1beta1.policy 1",
        "removed-api manifest poddisruptionbudgets.v1beta1.policy 1",
        "removed-api stored-version crates.example.test 1",
    ];
    for text in [Value::from(dump.to_vec()).to_string(), dump.each_ref().map(yaml).join("---\n")] {
        let checked = check(text);
        checked.assert_cleanly_finds(&expected, "a dump");
        let finding = checked.finding(&Query::check("removed-api").actor("manager", "deployer"));
        assert_eq!((finding.text("/file"), &finding["fix"]["command"]), ("input", &Value::Null));
    }
}

#[test]
fn a_damaged_manifest_is_never_skipped_in_silence() {
    let pasted = check_piped(CHART.replacen("apiVersion: ", "apiVersion:\u{a0}", 1));
    assert!(pasted.gap("standard input").contains("a manifest has no apiVersion"));
    assert_eq!(check_piped(CHART.replacen("  name: press", "  name:", 1)).outline(), IN_CHART);
}
