//! Custom resources, by what their status says.

use serde_json::{Value, json};

use super::*;
use crate::model::observation::SourceRequest;
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

fn failing(world: &World, address: &str, message: &str) -> Obj {
    reporting(&widget(address), &[fresh(world, "Reconciled", "False", "ReconcileFailed", message)])
}

#[test]
fn a_failure_that_lasts_is_reported_in_its_controllers_words_until_it_ends() {
    let mut world = world("");
    let broken = world.put(&failing(&world, "a/main", "unsupported version 0.1"));
    world.wait(595.0);
    world.expect(&[]);
    world.wait(10.0);
    let finding = world.expect(&["warning failing main ×1"]);
    says(&finding.cause, &["Reconciled is False", "unsupported version 0.1"]);
    only_looks(&finding);
    world.pin_text("failing");
    world.restart();
    world.wait(5.0);
    assert_eq!(world.expect(&["warning failing main ×1"]).id, finding.id);
    world.put(&ready(&broken));
    world.wait(5.0);
    world.expect(&[]);
}

#[test]
fn ready_does_not_hide_that_it_is_not_synced() {
    for (synced, brief) in [("False", &["warning failing db ×1"][..]), ("True", &[])] {
        let mut world = world("");
        let reason = if synced == "True" { "ReconcileSuccess" } else { "ReconcileError" };
        let conditions = [
            fresh(&world, "Ready", "True", "Available", ""),
            fresh(&world, "Synced", synced, reason, ""),
        ];
        world.put(&reporting(&widget("a/db"), &conditions));
        world.wait(OVERDUE);
        world.expect(brief);
    }
}

#[test]
fn a_failure_that_is_tried_again_and_again_is_one_finding() {
    let mut world = world("");
    for _ in 0..30 {
        world.put(&failing(&world, "a/db", "no such bucket"));
        world.wait(50.0);
        world.put(&reporting(
            &widget("a/db"),
            &[fresh(&world, "Reconciled", "Unknown", "Progressing", "")],
        ));
        world.wait(10.0);
    }
    world.expect(&["warning failing db ×1"]);
    assert_eq!(world.started.len(), 1);
}

#[test]
fn what_rests_on_purpose_is_quiet_and_fails_once_it_is_switched_on() {
    let switches: [(&str, Value, Value); 5] = [
        ("/spec/suspend", true.into(), false.into()),
        ("/spec/paused", true.into(), false.into()),
        ("/spec/running", false.into(), true.into()),
        ("/spec/replicas", 0.into(), 1.into()),
        ("/metadata/annotations/example.com~1paused", "true".into(), "false".into()),
    ];
    for (pointer, off, on) in switches {
        let mut world = world("");
        let db = world.put(&failing(&world, "a/db", "no such bucket").with(pointer, off));
        world.stays_quiet();
        world.put(&db.with(pointer, on));
        world.wait(OVERDUE);
        world.expect(&["warning failing db ×1"]);
    }
}

#[test]
fn a_reason_to_be_not_ready_that_is_no_fault_is_quiet() {
    for (reason, is_fault) in
        [("Stopped", false), ("ScaledToZero", false), ("Queued", false), ("CreateFailed", true)]
    {
        let mut world = world("");
        world.put(&reporting(&widget("a/db"), &[fresh(&world, "Ready", "False", reason, "")]));
        world.wait(7200.0);
        world.expect(if is_fault { &["warning failing db ×1"] } else { &[] });
    }
}

#[test]
fn a_run_that_has_finished_and_failed_does_not_warn() {
    for (kind, brief) in
        [("Backup", "info failing nightly ×1"), ("Widget", "warning failing nightly ×1")]
    {
        let mut world = world("");
        world.put(&object("example.com/v1", kind, "a/nightly").with("/status/phase", "Failed"));
        world.wait(OVERDUE);
        world.expect(&[brief]);
    }
}

#[test]
fn a_long_operation_is_quiet_for_as_long_as_it_makes_progress() {
    let mut world = world("");
    let begun = fresh(&world, "Ready", "False", "NotReady", "");
    for copied in 0..60 {
        let mut condition = begun.clone();
        condition["message"] = format!("{copied} of 900 shards copied").into();
        world.put(&reporting(&widget("a/db"), &[condition]));
        world.wait(120.0);
    }
    assert!(world.started.is_empty(), "{:#?}", world.started);
    world.wait(OVERDUE);
    world.expect(&["warning failing db ×1"]);
}

#[test]
fn ready_that_is_unknown_at_each_reconcile_is_quiet_unless_it_stays_so() {
    let mut world = world("");
    let unknown = |world: &World| {
        reporting(
            &widget("a/db"),
            &[fresh(world, "Ready", "Unknown", "Progressing", "reconciliation in progress")],
        )
    };
    for _ in 0..40 {
        world.put(&unknown(&world));
        world.wait(290.0);
        world.put(&ready(&widget("a/db")));
        world.wait(10.0);
    }
    assert!(world.started.is_empty(), "{:#?}", world.started);
    world.put(&unknown(&world));
    world.wait(3700.0);
    world.expect(&["info not-ready db ×1"]);
}

#[test]
fn a_resource_is_followed_to_the_resource_that_it_owns() {
    let mut world = world("");
    let waits = [fresh(&world, "Ready", "False", "PartFailed", "")];
    let top = world.put(&reporting(&object("example.com/v1", "Gadget", "a/top"), &waits));
    world.put(&failing(&world, "a/part", "no such bucket").owned_by(&top));
    world.wait(OVERDUE);
    let finding = world.expect(&["warning failing top ×1"]);
    assert_eq!(chain(&finding), ["Gadget top", "Widget part"]);
    says(&finding.cause, &["no such bucket"]);
}

#[test]
fn a_cycle_of_waiting_is_reported_as_one() {
    let mut world = world("");
    let [yin, yang] =
        ["a/yin", "a/yang"].map(|address| failing(&world, address, "waiting for its peer"));
    world.put(&yin.owned_by(&yang));
    world.put(&yang.owned_by(&yin));
    world.wait(OVERDUE);
    let findings = world.snapshot().findings;
    assert_eq!(findings.len(), 1, "{findings:#?}");
    says(&findings[0].cause, &["in a cycle"]);
}

#[test]
fn thousands_that_fail_for_one_reason_are_one_finding_and_a_few_reads() {
    let mut world = world("");
    for number in 0..5000 {
        let message = format!("cannot reach 10.0.0.{number} for w{number}: connection refused");
        world.store(&failing(&world, &format!("team-{}/w{number}", number % 50), &message));
    }
    world.restart();
    world.wait(OVERDUE);
    let findings = world.snapshot().findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|it| it.count)), [5000]);
    let reads = world.requests.iter().filter(|it| matches!(it, SourceRequest::Query(_))).count();
    assert!(reads <= 20, "{reads} reads");
}

#[test]
fn two_causes_in_one_namespace_stay_two_findings() {
    let mut world = world("");
    world.put(&failing(&world, "a/one", "no such bucket"));
    world.put(&failing(&world, "a/two", "password has expired"));
    world.wait(OVERDUE);
    assert_eq!(world.brief().len(), 2, "{:?}", world.brief());
}

#[test]
fn a_status_of_any_shape_is_judged_or_passed_over_and_stays_small_and_masked() {
    let many = (0..10_000).map(|it| condition(&format!("Part{it}Ready"), "True", "", "", 0));
    let secret = format!("cannot reach postgres://app:hunter2@db/x {}", "x".repeat(1 << 20));
    let failure = condition("Ready", "False", "Failed", &secret, 0);
    let statuses = [
        (json!("Failed"), true),
        (json!("Running"), false),
        (json!(7), false),
        (json!([{"phase": "Failed"}, null]), false),
        (json!({"conditions": "none", "phase": {"a": []}, "observedGeneration": "x"}), false),
        (json!({"conditions": [null, 1, {"type": 5}, {"status": "False"}]}), false),
        (json!({"conditions": Vec::from_iter(many.clone())}), false),
        (json!({"conditions": Vec::from_iter(many.chain([failure.clone()]))}), true),
        (json!({"phase": "Error", "message": secret}), true),
    ];
    for (number, (status, fails)) in statuses.into_iter().enumerate() {
        let mut world = world("");
        world.put(&widget("a/odd").with("/status", status));
        world.wait(OVERDUE);
        assert_eq!(world.brief().len(), usize::from(fails), "status {number}");
        let shown =
            serde_json::to_string(&*world.snapshot().findings.first().cloned().unwrap_or_default())
                .unwrap();
        assert!(shown.len() < 8000 && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn the_warnings_that_a_failing_resource_repeats_are_its_evidence_and_no_storm() {
    let mut world = world("");
    let db = world.put(&failing(&world, "a/db", "no such bucket"));
    for count in 1..100 {
        let repeated = event("e", &db, "SyncFailed", count).with("/message", "no such bucket");
        world.put(&repeated.with("/lastTimestamp", world.stamp(0)));
        world.wait(15.0);
    }
    world.expect(&["warning failing db ×1"]);
    assert_eq!(world.started.len(), 1);
}

#[test]
fn a_resource_that_may_not_be_listed_is_known_by_the_warning_that_it_keeps_getting() {
    for (reason, brief) in
        [("ReconcileFailed", &["warning failing db ×1"][..]), ("Deprecated", &[])]
    {
        let mut world = world("");
        world.forbidden.push("widgets.example.com");
        world.restart();
        for count in 1..10 {
            world.put(
                &event("e", &widget("a/db"), reason, count).with("/lastTimestamp", world.stamp(0)),
            );
            world.wait(120.0);
        }
        world.expect(brief);
    }
}

#[test]
fn prose_in_a_phase_or_a_reason_is_hidden_with_the_messages() {
    let prose = "Failed: hunter2 was rejected";
    for status in [
        json!({"phase": prose}),
        json!({"conditions": [condition("Ready", "False", prose, "", 0)]}),
    ] {
        for (config, is_shown) in [("", true), ("evidence: {messages: false}", false)] {
            let mut world = world(config);
            world.put(&widget("a/db").with("/status", status.clone()));
            world.wait(OVERDUE);
            let finding = world.expect(&["warning failing db ×1"]);
            assert_eq!(serde_json::to_string(&*finding).unwrap().contains("hunter2"), is_shown);
            assert!(!finding.short_cause.contains("hunter2"));
        }
    }
}

#[test]
fn two_kinds_of_one_name_in_different_groups_are_no_common_root() {
    let links = ["a.example.com/v1", "b.example.com/v1"].map(|group| {
        crate::waits::Root::from(&crate::finding::ObjectRef::new(group, "Cluster", "shop", "prod"))
    });
    assert_ne!(links[0], links[1]);
}

#[test]
fn a_pod_that_cannot_start_is_told_even_if_its_owner_says_that_it_is_ready() {
    for (reason, expected) in
        [("ImagePullBackOff", &["info not-ready main ×1"][..]), ("SchedulingGated", &[])]
    {
        let mut world = world("");
        let owner =
            world.put(&reporting(&widget("a/main"), &[fresh(&world, "Ready", "True", "", "")]));
        let pod = waiting("a/head", reason)
            .owned_by(&owner)
            .with("/metadata/creationTimestamp", world.stamp(0));
        let gated = json!([{"type": "PodScheduled", "status": "False", "reason": reason}]);
        let gated = pod.clone().with("/status", json!({"phase": "Pending", "conditions": gated}));
        let pod = world.put(if expected.is_empty() { &gated } else { &pod });
        world.wait(600.0);
        world.expect(&[]);
        world.wait(120.0);
        let finding = world.expect(expected);
        assert_eq!(finding.cause.contains("Pod a/head, which cannot pull"), !expected.is_empty());
        world.delete(&pod);
        world.wait(120.0);
        world.expect(&[]);
    }
}
