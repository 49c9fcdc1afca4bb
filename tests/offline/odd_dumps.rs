//! Dumps as they reach support engineers: scrubbed, partial, old or from a skewed clock. The inputs
//! in `dumps/` are made up, after the shapes of real ones.

use std::path::{Path, PathBuf};

use plumbline_lab::objects::Object;
use plumbline_lab::{Query, Value, json};

use crate::offline::samples::*;
use crate::offline::support::*;
use crate::support::{Finish, file, plumbline};

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/offline/dumps").join(name)
}

fn check_sample(name: &str, flags: &[&str]) -> Checked {
    check_in(&sample(name), &[&["."], flags].concat(), b"")
}

fn text_of(name: &str) -> String {
    run_in(&sample(name), &["check", "."], 0)
}

#[test]
fn an_audit_record_with_only_the_oldest_timestamp_is_read() {
    check_sample("audit-old-timestamp", &[]).assert_cleanly_finds(&[], "v1beta1");
    assert!(text_of("audit-old-timestamp").contains("Read 1 audit record"));
}

#[test]
fn a_burst_that_ended_is_reported_only_as_far_back_as_asked() {
    for flags in [&[][..], &["--since=1h"]] {
        check_sample("ended-event-storm", flags).assert_cleanly_finds(&[], "ended 1h 59m before");
    }
    let checked = check_sample("ended-event-storm", &["--since=3h"]);
    let past = Query::check("event-storm").severity("info").saying("kept reporting");
    let finding = checked.finding(&past.saying("no crates yet"));
    assert_eq!(finding.text("/ended"), "2030-03-05T10:01:00Z");
    assert_eq!([finding.text("/file"), finding.text("/evidence/0/file")], ["./dump.yaml"; 2]);
    assert_eq!(checked.code, 0);
}

#[test]
fn since_leaves_older_incidents_out() {
    let times =
        json!({"auditID": "old", "requestReceivedTimestamp": MORNING, "stageTimestamp": MORNING});
    let log = lines(&[force_delete().with(times), force_delete()]);
    let folder = lay_out(&vec![file("audit.log", log)]);
    for (flags, count) in [(&[][..], 2), (&["--since=5h"], 2), (&["--since=3h"], 1)] {
        let checked = check_in(folder.path(), &[&["audit.log"], flags].concat(), b"");
        checked.finding(&Query::check("force-delete").count(count));
    }
}

#[test]
fn what_is_no_fault_gives_no_finding_and_no_alarming_gap() {
    for name in ["foreign-yaml-cut-off", "probeerror-readiness", "kindless-objects"] {
        let checked = check_sample(name, &[]);
        checked.assert_cleanly_finds(&[], name);
        assert_eq!(checked.code, 0, "{name}");
    }
    assert!(text_of("kindless-objects").contains("Read 9 objects"));
}

#[test]
fn files_whose_folder_names_no_kind_share_one_gap() {
    let kindless = |name: &str| {
        let object =
            object("v1", "Pod", "shop", name).with(json!({"apiVersion": null, "kind": null}));
        file(&format!("things/shop/{name}.json"), object.to_string())
    };
    let mut files = ["a", "b", "c"].map(kindless).to_vec();
    files.push(file("nodes.json", node("v1.34.0").to_string()));
    let checked = check_folder(&files);
    assert_eq!(
        checked.gap("a.json"),
        "unreadable: 3 files hold objects with no kind, such as this one"
    );
    assert!(!checked.report.to_string().contains("b.json"));
}

#[test]
fn objects_asked_for_by_name_prove_no_owner_gone() {
    let checked = check_sample("named-objects", &[]);
    checked.assert_cleanly_finds(&[], "kubectl get deploy/api rs/web-1");
    assert!(checked.gap("owners (Deployment)").contains("1 owner"));

    let [web, db] = ["web", "db"].map(|name| replica_set("shop", name));
    let orphan = pods().remove(1);
    let by_name = lines(&[list(vec![web.clone(), db]), orphan.clone()]);
    check(by_name).assert_cleanly_finds(&[], "two names of one kind");
    let with_families = list(vec![pods().remove(0), orphan, web]);
    check(with_families.to_string()).assert_cleanly_finds(&[ORPHAN], "kubectl get pods,rs");
}

#[test]
fn an_export_without_uids_has_lost_no_controller() {
    let checked = check_sample("stripped-export-released", &[]);
    checked.assert_cleanly_finds(&[], "an export");
    assert!(checked.gap("objects without uids").contains("3 objects"));
}

#[test]
fn an_old_kubectls_format_is_refused_by_name() {
    check_sample("old-cluster-info-dump", &[])
        .assert_refused("internal format that an old kubectl");
}

#[test]
fn a_redacted_value_does_not_cost_its_object() {
    let checked = check_sample("redacted-yaml", &[]);
    let finding = checked.finding(&Query::check("stuck-deletion").name("red"));
    assert!(finding.text("/file").ends_with("crates.example.test/orchard.yaml"));
    assert_eq!(checked.report["coverage"]["complete"], true, "{:#}", checked.report);
}

#[test]
fn objects_that_share_a_uid_are_all_read_and_their_references_not_judged() {
    assert!(text_of("same-uid-dropped").contains("Read 3 objects"));
    assert!(check_sample("same-uid-dropped", &[]).gap("shared-uids").contains("share a uid"));

    let scrub = |object: Value| object.with(json!({"metadata": {"uid": "***HIDDEN***"}}));
    let owners = ["web", "db"].map(|name| scrub(replica_set("shop", name)));
    let children = owners.iter().map(|owner| scrub(pod(&format!("{}-1", owner.name()), owner)));
    let all = list(children.chain(owners.clone()).collect());
    let checked = check(lines(&[all.clone(), all]));
    assert_eq!((checked.outline(), checked.code), (Vec::new(), 3), "its references are not judged");
}

#[test]
fn one_clock_that_is_ahead_does_not_set_the_dumps_time() {
    const AHEAD: &str = "2026-01-01T13:00:00Z";
    const JUST_AFTER: &str = "2026-01-01T12:03:00Z";
    let second_node = |heartbeat: &str| {
        let ready = json!([{"type": "Ready", "status": "True", "lastHeartbeatTime": heartbeat}]);
        object("v1", "Node", "", "node-2").with(json!({"status": {"conditions": ready}}))
    };
    let lease = |name: &str| {
        object("coordination.k8s.io/v1", "Lease", "kube-node-lease", name)
            .with(json!({"spec": {"renewTime": AHEAD}}))
    };
    let event = object("v1", "Event", "shop", "late").with(json!({"lastTimestamp": AHEAD}));
    let created = object("v1", "ConfigMap", "shop", "new")
        .with(json!({"metadata": {"creationTimestamp": AHEAD}}));
    let recent = |number: u32| {
        object("v1", "Event", "shop", &format!("e{number}"))
            .with(json!({"lastTimestamp": JUST_AFTER}))
    };
    let busy = (0..100).map(recent).chain([created.clone(), second_node(NOON)]).collect();
    let cases = [
        ("a node", vec![second_node(AHEAD)], NOON),
        ("a node and its own lease", vec![second_node(AHEAD), lease("node-2")], NOON),
        ("a lease", vec![lease("operator")], NOON),
        ("an Event", vec![event], NOON),
        ("the server against two nodes", vec![created.clone(), second_node(NOON)], NOON),
        ("the server against two nodes and many later clocks", busy, JUST_AFTER),
        ("the server against one node", vec![created], AHEAD),
        ("two clocks that agree", vec![second_node(AHEAD), lease("operator")], AHEAD),
    ];
    for (case, mut values, time) in cases {
        values.push(node("v1.34.0"));
        let checked = check(lines(&values));
        assert_eq!(checked.report["scope"]["time"], time, "{case}");
        assert!(time == AHEAD || checked.gap("dump-time").contains(AHEAD), "{case}");
    }

    let written = json!({"metadata": {"managedFields": [{"manager": "kubelet", "time": MORNING}]}});
    let early = object("v1", "Event", "shop", "early").with(json!({"firstTimestamp": AHEAD}));
    for (alone, time) in [(node("v1.23.5").with(written), NOON), (early, MORNING)] {
        assert_eq!(check(alone.to_string()).report["scope"]["time"], time, "{alone}");
    }
}

#[test]
fn a_finding_names_its_file_and_needs_no_cluster() {
    let files = vec![file("my dump", list(cluster()).to_string()), file("audit.log", audit_log())];
    let folder = lay_out(&files);
    let checked = check_in(folder.path(), &["my dump", "audit.log"], b"");
    assert_eq!(checked.findings().len(), 5);
    for finding in checked.findings() {
        let is_from_log = ["force-delete", "removed-api"].contains(&finding.text("/check"));
        assert_eq!(finding.text("/file"), if is_from_log { "audit.log" } else { "my dump" });
        let command = finding["fix"]["command"].as_str().unwrap_or_default();
        let is_repair = finding.text("/check") == "broken-owner-reference";
        assert!(is_repair || !command.contains("kubectl"), "{command}");
        assert_eq!(finding["fix"]["destructive"], false);
    }
    assert_eq!(
        checked.finding(&Query::check("orphaned-child")).text("/fix/command"),
        "plumbline why pods/old-x2k4p -n shop --from 'my dump' --from audit.log"
    );
    let text = run_in(folder.path(), &["check", "my dump", "audit.log"], 1);
    assert!(!text.contains("plumbline watch"), "{text}");

    let piped = check_piped(list(cluster()).to_string());
    assert_eq!(piped.finding(&Query::check("orphaned-child"))["fix"]["command"], Value::Null);
}

#[test]
fn a_clean_report_is_short_and_starts_with_its_verdict() {
    let text = text_of("why-on-a-dump");
    assert!(
        text.starts_with("No findings.\nRead 2 objects") && text.lines().count() <= 6,
        "{text}"
    );
    assert!(text.contains("Not looked at: ") && text.contains("events"), "{text}");
}

#[test]
fn info_findings_take_a_line_each_and_fit_one_screen_unless_all_is_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let types = [
        ("policy", "PodDisruptionBudget PodSecurityPolicy"),
        ("batch", "CronJob"),
        ("networking.k8s.io", "Ingress IngressClass"),
        ("rbac.authorization.k8s.io", "Role RoleBinding ClusterRole ClusterRoleBinding"),
        ("storage.k8s.io", "StorageClass CSIDriver CSINode VolumeAttachment"),
    ];
    let types = Vec::from_iter(
        types.iter().flat_map(|(group, kinds)| kinds.split(' ').map(move |it| (group, it))),
    );
    let manifest = |number: usize| {
        let (group, kind) = types[number % 13];
        json!({"apiVersion": format!("{group}/v1beta1"), "kind": kind, "metadata": {"name": format!("b{number}")}})
    };
    for number in 0..39 {
        std::fs::write(folder.path().join(format!("{number}.json")), manifest(number).to_string())
            .unwrap();
    }
    let report = |flags: &[&str]| {
        let mut command = plumbline(&["check", "--target-version", "1.21"]);
        command.args(flags).arg(folder.path()).exits(0).stdout
    };
    let (short, full) = (report(&[]), report(&["-v"]));
    assert!(
        short.starts_with("No warnings, and 39 info findings.\n") && short.lines().count() <= 24,
        "{short}"
    );
    assert!(
        short.contains("And 2 more like it.")
            && short.contains("And 3 more. -v shows")
            && !short.contains("Cause"),
        "{short}"
    );
    assert_eq!(full.matches("\n  Cause  ").count(), 39, "{full}");
    assert!(full.contains("  - field managers: ") && !full.contains("managed-fields:"), "{full}");
}

#[test]
fn clean_manifests_have_a_verdict_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.yaml");
    std::fs::write(&path, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\n").unwrap();
    let text = plumbline(&["check"]).arg(path).exits(0).stdout;
    assert!(
        text.starts_with("No removed APIs in 1 manifest.\n") && text.lines().count() == 3,
        "{text}"
    );
}

#[test]
fn the_scope_says_what_the_report_covers() {
    let files = vec![
        file("dump.json", node("v1.34.0").to_string()),
        file("config", "checks: {stuck-deletion: false}"),
    ];
    let flags = ["dump.json", "--config=config", "-n", "shop"];
    let mut scope = check_in(lay_out(&files).path(), &flags, b"").report["scope"].take();
    let idle = scope["checksWithoutInput"].take();
    for (check, is_idle) in [
        ("event-storm", true),
        ("force-delete", true),
        ("stuck-rollout", true),
        ("broken-webhook", true),
        ("removed-api", true),
        ("orphaned-child", false),
    ] {
        assert_eq!(idle.as_array().unwrap().contains(&check.into()), is_idle, "{check}");
    }
    let expected = json!({"namespaces": ["shop"], "checksOff": ["stuck-deletion"],
        "checksWithoutInput": null, "files": ["dump.json"], "time": NOON});
    assert_eq!(scope, expected);
}

#[test]
fn an_owner_is_found_among_hundreds_of_kinds() {
    let object = |kind: &str, name: &str| {
        json!({"apiVersion": "example.com/v1", "kind": kind,
            "metadata": {"namespace": "a", "name": name, "uid": name, "resourceVersion": "1"}})
    };
    let mut items: Vec<_> =
        (0..600).map(|number| object(&format!("Kind{number}"), &format!("o{number}"))).collect();
    for (name, owner) in [("of-early", 3), ("of-late", 599)] {
        let mut child = object("Child", name);
        // The kind is wrong, and the uid tells what was meant.
        child["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": "Kind7", "name": format!("o{owner}"), "uid": format!("o{owner}")}]);
        items.push(child);
    }
    let report =
        check(json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).findings();
    let all = format!("{report:?}");
    assert!(all.contains("Kind3") && all.contains("Kind599"), "{all}");
}
