//! Living, silent and unknown controllers.

use serde_json::{Value, json};

use crate::context::Mode;
use crate::finding::Confidence;
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

const FAILING: &[&str] = &["warning controller-waiting db ×1"];
const WORKING: &[&str] = &["info controller-waiting db ×1"];
const SILENT: &[&str] = &["warning finalizer db ×1"];

fn with_status_write(object: &Obj, seconds: i64) -> Obj {
    written(
        object,
        &[added("widget-operator", CLEANUP[0]), status_write("widget-operator", seconds)],
    )
}

fn blocked() -> Obj {
    let block = condition(
        "DeletionIsBlocked",
        "True",
        "ObjectHasDependents",
        "pool replicas still exists",
        1,
    );
    with_status_write(&with_conditions(&held("a/db"), &[block]), 1)
}

#[test]
fn a_guard_on_data_is_quoted_and_its_repeating_event_is_no_second_finding() {
    let mut world = world("");
    let db = world.put(&blocked());
    let (noise, event) = (
        widget("a/noisy"),
        warning(&db, "ReconcileFailed", "widget-controller", "will not be deleted", 650),
    );
    world.put(&noise);
    world.put(&event);
    world.wait(6.0);
    for count in 1..400 {
        world.put(&event.with("/count", count * 5));
        world.put(&warning(&noise, "Other", "other-controller", "", 650).with("/count", count * 5));
        world.wait(1.0);
    }
    let findings = world.snapshot().findings;
    let names: Vec<_> =
        findings.iter().map(|finding| (finding.check, &*finding.object.name)).collect();
    assert_eq!(names, [("event-storm", "noisy"), ("stuck-deletion", "db")]);
    says(&findings[1].cause, &["DeletionIsBlocked", "pool replicas still exists"]);
    says(&evidence(&findings[1]), &["ReconcileFailed"]);
    only_looks(&findings[1]);
}

#[test]
fn a_finding_keeps_its_id_when_its_controller_begins_to_speak() {
    let mut world = world("");
    world.put(&held("a/db"));
    world.wait(6.0);
    let silent = world.expect(SILENT);
    assert!(silent.fix.destructive && silent.confidence == Confidence::Inferred);
    world.put(&blocked());
    world.wait(6.0);
    assert_eq!(world.expect(FAILING).id, silent.id);
    world.pin_text("controller-waiting");
}

#[test]
fn conditions_of_any_shape_are_judged_by_their_words_and_their_time() {
    let untimed = |kind: &str, message: &str| json!({"type": kind, "message": message});
    // The condition, when the status was last written, the finding, and whether it offers removal.
    let rows: &[(Value, i64, &[&str], bool)] = &[
        (
            condition("Synced", "False", "ReconcileError", "bucket is not empty", 2),
            2,
            FAILING,
            false,
        ),
        (condition("Stalled", "True", "RetriesExceeded", "", 0), 0, FAILING, false),
        (condition("ACK.Recoverable", "True", "", "DependencyViolation", 5), 5, FAILING, false),
        (
            condition("Deleting", "True", "DrainingNode", "cannot evict pod web", 5),
            5,
            FAILING,
            false,
        ),
        (condition("Removed", "Unknown", "Error", "", 5), 5, FAILING, false),
        (untimed("DeletionError", "no such cluster"), -90, FAILING, false),
        // Only its message has changed since.
        (condition("Ready", "False", "Failed", "access denied", -900), 30, FAILING, false),
        (condition("Ready", "False", "Deleting", "", 0), 0, WORKING, false),
        (condition("Ready", "False", "Deleting", "", -900), 0, WORKING, false),
        (condition("Ready", "False", "SecretNotFound", "", 2), 2, FAILING, false),
        (condition("Ready", "True", "DeletionBlocked", "", -900), 0, FAILING, false),
        (condition("Installed", "True", "InstallSucceeded", "", -900), 690, WORKING, false),
        (condition("DeletionAllowed", "True", "", "", -900), -900, SILENT, true),
        (condition("Ready", "True", "Available", "", -900), 690, WORKING, false),
        (
            condition("DeletionIsBlocked", "False", "ObjectHasNoDependents", "", 3),
            3,
            WORKING,
            false,
        ),
        (condition("Degraded", "False", "NoErrors", "", 3), 3, WORKING, false),
        (
            condition("Ready", "False", "ReconcileFailed", "bad credentials", -900),
            -900,
            SILENT,
            false,
        ),
        (condition("Ready", "True", "Available", "", -900), -900, SILENT, true),
        (condition("Ready", "True", "Available", "", 0), 0, SILENT, true),
        (condition("Deleting", "False", "NotDeleting", "", -900), -900, SILENT, true),
        (condition("Healthy", "True", "NoErrors", "0 errors", -900), -900, SILENT, true),
    ];
    for (condition, written_at, brief, is_removed) in rows {
        println!("{condition}");
        let db = with_status_write(
            &with_conditions(&held("a/db"), std::slice::from_ref(condition)),
            *written_at,
        );
        assert_eq!(found(&[&db], brief).fix.destructive, *is_removed, "{condition}");
    }
}

#[test]
fn a_phase_or_an_error_in_the_status_speaks_too() {
    let rows: &[(Value, &[&str])] = &[
        (json!({"phase": "Deleting"}), WORKING),
        (json!({"state": "deleting"}), WORKING),
        (json!({"phase": "DeleteFailed"}), FAILING),
        (json!({"lastOperation": {"state": "Failed", "description": "Drain failed"}}), FAILING),
        (json!({"state": "detached"}), SILENT),
        (json!({"phase": "active", "failureMessage": "error deleting the cluster"}), FAILING),
        (json!({"phase": "Running", "message": "all is well"}), SILENT),
    ];
    for (status, brief) in rows {
        only_looks(&found(
            &[&deleted(&widget("a/db"), CLEANUP).with("/status", status.clone())],
            brief,
        ));
    }
}

#[test]
fn a_controller_that_began_and_fell_silent_is_no_longer_called_alive() {
    let mut world = world("");
    world.put(&with_status_write(&held("a/db").with("/status/phase", "Deleting"), 1));
    world.wait(6.0);
    world.expect(WORKING);
    world.wait(3100.0);
    let finding = world.expect(SILENT);
    says(&finding.cause, &["no sign since"]);
    only_looks(&finding);
}

#[test]
fn only_the_controllers_own_events_since_the_deletion_show_that_it_lives() {
    let db = held("a/db");
    let rows: &[(Obj, &[&str], bool)] = &[
        (warning(&db, "Blocked", "widget-controller", "", 60), FAILING, false),
        (warning(&db, "Blocked", "widget-controller", "", -60), SILENT, false),
        (warning(&db, "PolicyViolation", "scanner", "no owner label", 60), SILENT, false),
        (warning(&db, "Deleting", "anyone", "", 60).with("/type", "Normal"), WORKING, false),
        (
            warning(&db, "Created", "widget-controller", "", -60).with("/type", "Normal"),
            SILENT,
            true,
        ),
    ];
    for (event, brief, is_removed) in rows {
        assert_eq!(found(&[&db, event], brief).fix.destructive, *is_removed, "{event:?}");
    }
}

#[test]
fn the_kubelet_does_not_speak_for_a_pods_finalizer() {
    let pod = with_conditions(
        &deleted(&pod("a/db").with("/status/phase", "Failed"), CLEANUP),
        &[condition("Ready", "False", "PodFailed", "", 5)],
    );
    let pod = written(&pod, &[added("mesh", CLEANUP[0]), status_write("kubelet", 5)]);
    assert!(found(&[&pod, &warning(&pod, "Unhealthy", "kubelet", "", 5)], SILENT).fix.destructive);

    // Until the kubelet has let it go, no removal would finish it.
    let running = pod.terminating(&at(30), 30, CLEANUP);
    only_looks(&found(&[&running], SILENT));
    let failure = warning(&running, "FailedKillPod", "kubelet", "failed to destroy network", 60);
    for pod in [running.clone(), running.terminating(&at(30), 30, &[])] {
        says(
            &super::story(&found(&[&pod, &failure], FAILING)),
            &["node-1", "failed to destroy network"],
        );
    }
}

#[test]
fn whatever_applied_a_manifest_is_not_taken_for_the_controller() {
    for tool in
        ["kubectl-client-side-apply", "helm", "terraform-provider-kubernetes_v2", "gitops-engine"]
    {
        let mut applied = added(tool, CLEANUP[0]);
        applied["fieldsV1"]["f:spec"] = json!({});
        let db = written(&held("a/db"), &[applied.clone(), status_write("app-controller", -900)]);
        let finding = found(&[&db], SILENT);
        says(&finding.cause, &["app-controller writes its status"]);
        says(
            &finding.fix.text,
            &["controller of example.com", "may delete what the object manages"],
        );
        assert_eq!(finding.actors, [crate::finding::Actor::manager("app-controller")]);
        assert!(!found(&[&written(&db, &[applied])], SILENT).fix.text.contains(tool));
    }
}

#[test]
fn an_installed_controller_is_named_and_nothing_is_removed() {
    let operator = workload("Deployment", "ops/prod-widget-operator");
    for (ready, state) in [(3, "is running"), (0, "has no ready pod")] {
        let mut world = world("checks: {stuck-rollout: false}");
        world.put(&operator.with("/status/readyReplicas", ready));
        let finding = found_in(world, &[&held("a/db")], SILENT);
        says(&finding.cause, &["ops/prod-widget-operator", state]);
        only_looks(&finding);
    }
    assert!(
        found(&[&held("a/db"), &workload("Deployment", "ops/other-operator")], SILENT)
            .fix
            .destructive
    );
}

#[test]
fn a_guard_is_never_removed_however_silent_its_controller() {
    let service =
        deleted(&object("v1", "Service", "a/db"), &["service.kubernetes.io/load-balancer-cleanup"]);
    let claim = object("v1", "PersistentVolumeClaim", "a/db");
    for object in [
        &service,
        &deleted(&widget("a/db"), &["example.com/delete-protection"]),
        &deleted(&claim, CLEANUP),
        &deleted(&claim, &["kubernetes.io/pvc-protection"]),
    ] {
        only_looks(&found(&[object], SILENT));
    }
    only_looks(&found(&[&held("a/db"), &claim.owned_by(&held("a/db"))], SILENT));

    let failure = warning(
        &service,
        "SyncLoadBalancerFailed",
        "service-controller",
        "deletion protection is enabled",
        60,
    );
    says(
        &found(&[&service, &failure], FAILING).cause,
        &["load balancer", "deletion protection is enabled"],
    );
}

#[test]
fn without_all_of_the_evidence_the_command_only_looks() {
    let mut failing = world("");
    failing.evidence_fails = true;
    let finding = found_in(failing, &[&held("a/db")], SILENT);
    says(&finding.cause, &["could not be read"]);
    assert!(!finding.unread_evidence.is_empty());
    only_looks(&finding);
    for resource in ["events", "validatingwebhookconfigurations.admissionregistration.k8s.io"] {
        let mut world = world("");
        world.forbidden.push(resource);
        only_looks(&found_in(world, &[&held("a/db")], SILENT));
    }
}

#[test]
fn messages_can_be_kept_out_and_a_dump_gives_the_same_cause() {
    let finding = found_in(world("evidence: {messages: false}"), &[&blocked()], FAILING);
    assert!(!format!("{finding:?}").contains("pool replicas"), "{finding:#?}");
    let mut dump = world("");
    dump.mode = Mode::Offline;
    says(&found_in(dump, &[&blocked()], FAILING).cause, &["pool replicas"]);
}

#[test]
fn evidence_names_its_file_even_if_the_dump_has_no_uids() {
    let mut dump = world("");
    dump.mode = Mode::Offline;
    let finding = found_in(dump, &[&held("a/db").with("/metadata/uid", "")], SILENT);
    assert_eq!(finding.object.uid, "");
    assert_eq!(finding.evidence[0].file.as_deref(), Some("dump.json"));
}

#[test]
fn a_command_covers_each_object_that_it_may_and_says_if_there_are_more() {
    let all: Vec<Obj> = (0..12).map(|number| held(&format!("a/w{number:02}"))).collect();
    let all: Vec<&Obj> = all.iter().collect();
    let three = found(&all[..3], &["warning finalizer w00 ×3"]);
    assert_eq!(command(&three).matches("kubectl -n a patch").count(), 3);
    assert!(!three.fix.text.contains("covers"));
    says(&found(&all, &["warning finalizer w00 ×12"]).fix.text, &["covers 10 of the 12"]);
    // One object shows that the controller of all is alive.
    only_looks(&found(&[&held("a/abc"), &blocked()], &["warning controller-waiting db ×2"]));
}

#[test]
fn of_two_finalizers_the_words_go_to_the_speakers_own() {
    let both =
        blocked().with("/metadata/finalizers", ["backup.example/last", CLEANUP[0]].as_slice());
    says(&found(&[&both], FAILING).summary, &[CLEANUP[0]]);

    let entries = [
        added("backup", "backup.example/last"),
        added("widget-operator", CLEANUP[0]),
        status_write("widget-operator", 1),
    ];
    let mut world = world("");
    world.put(&written(&both, &entries));
    world.wait(6.0);
    let finding = world.expect(&["warning finalizer db ×1"]);
    assert_eq!(finding.short_cause, "finalizer backup.example/last");
    assert!(!finding.summary.contains("reports"), "{}", finding.summary);
    says(&finding.also_held_by[0], &["finalizer example.com/cleanup"]);
    only_looks(&finding);
}

#[test]
fn an_owner_that_waits_for_its_child_is_no_second_warning() {
    let mut world = world("");
    let owner = world.put(&with_status_write(&held("a/db").with("/status/phase", "Deleting"), 1));
    world.put(&deleted(&config_map("a/child"), CLEANUP).owned_by(&owner));
    world.wait(7200.0);
    world.expect(&["warning finalizer child ×1", "info controller-waiting db ×1"]);
}

#[test]
fn a_warning_that_is_no_longer_repeated_shows_no_living_controller() {
    let mut world = world("");
    let db = world.put(&held("a/db"));
    world.put(&warning(&db, "DeleteFailed", "widget-controller", "access denied", 60));
    world.wait(6.0);
    world.expect(FAILING);
    world.wait(3200.0);
    let finding = world.expect(SILENT);
    says(&finding.cause, &["access denied", "no sign since"]);
    only_looks(&finding);
}

#[test]
fn before_1_25_an_old_status_time_is_no_sign_that_its_controller_has_gone() {
    let healthy = [condition("Healthy", "True", "NoErrors", "", -900)];
    let db = with_status_write(&with_conditions(&held("a/db"), &healthy), -900);
    for (minor, is_removed) in [(24, false), (25, true)] {
        let mut world = world("");
        world.catalog.server = Some(crate::k8s::release::Release::v1(minor));
        world.restart();
        assert_eq!(found_in(world, &[&db], SILENT).fix.destructive, is_removed, "1.{minor}");
    }
}

#[test]
fn an_audit_log_says_who_asked_for_the_deletion_even_after_a_restart() {
    use crate::tests::world::{account, both_ways};
    for mut world in both_ways(|| world("")) {
        world.start_from_saved();
        let live = world.put(&written(&widget("a/w"), &[added("widget-operator", CLEANUP[0])]));
        world.put(&live.terminating(&world.stamp(0), 0, CLEANUP));
        world.log("cleaner", crate::model::request::WriteVerb::Delete, &live);
        world.wait(400.0);
        world.resume();
        world.wait(400.0);
        let finding = world.expect(&["warning finalizer w ×1"]);
        let users = Vec::from_iter(finding.actors.iter().filter_map(|actor| actor.user.clone()));
        assert_eq!(users, Vec::from_iter(world.is_audited.then(|| account("cleaner"))));
    }
}
