//! Jobs that cannot finish, and the CronJobs that wait for them.

use serde_json::json;

use super::*;
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}

fn job(address: &str) -> Obj {
    object("batch/v1", "Job", address).with("/spec/template", template("app:1"))
}

#[test]
fn a_cron_job_that_forbids_overlap_waits_for_the_job_that_has_its_old_image() {
    for (policy, brief) in [
        ("Forbid", "warning schedule-blocked report ×1"),
        ("Allow", "warning job-blocked report-1 ×1"),
    ] {
        let mut world = world("");
        let spec = json!({"concurrencyPolicy": policy, "jobTemplate": {"spec": {"template": template("app:2")}}});
        let schedule = world.put(&object("batch/v1", "CronJob", "a/report").with("/spec", spec));
        let run = world.put(&job("a/report-1").owned_by(&schedule));
        world.put(&waiting("a/report-1-x", "ImagePullBackOff").owned_by(&run));
        world.wait(OVERDUE);
        let finding = world.expect(&[brief]);
        says(&finding.cause, &["the old image app:1"]);
        says(command(&finding), &["delete", "report-1"]);
        if policy == "Forbid" {
            assert_eq!(chain(&finding), ["CronJob report", "Job report-1", "Pod report-1-x"]);
            world.pin_text("schedule-blocked");
        }
    }
}

#[test]
fn a_job_that_is_suspended_queued_failed_or_at_work_is_quiet() {
    let failed =
        with_conditions(&job("a/run"), &[condition("Failed", "True", "DeadlineExceeded", "", 0)]);
    let gated = condition("PodScheduled", "False", "SchedulingGated", "", 0);
    let gated = pod("a/run-x")
        .with("/spec/nodeName", "")
        .with("/status", json!({"phase": "Pending", "conditions": [gated]}));
    let pulling = waiting("a/run-x", "ImagePullBackOff");
    let cases = [
        (job("a/run").with("/spec/suspend", true), &pulling),
        (failed, &pulling),
        (job("a/run"), &gated),
        (job("a/run"), &pod("a/run-x")),
        (job("a/run"), &waiting("a/run-x", "CrashLoopBackOff")),
    ];
    for (run, its_pod) in cases {
        let mut world = world("");
        world.put(&run);
        world.put(&its_pod.owned_by(&run));
        world.stays_quiet();
        world.put(&job("a/run"));
        world.put(&pulling.owned_by(&run));
        world.wait(OVERDUE);
        world.expect(&["warning job-blocked run ×1"]);
    }
}

#[test]
fn an_injected_container_keeps_a_job_from_finishing_but_its_own_second_one_works() {
    for (second, brief) in [("mesh", &["warning job-blocked run ×1"][..]), ("upload", &[])] {
        let mut world = world("");
        let own =
            json!([{"name": "app", "image": "app:1"}, {"name": "upload", "image": "upload:1"}]);
        let run = world.put(&job("a/run").with("/spec/template/spec/containers", own));
        let statuses = json!([
            {"name": "app", "state": {"terminated": {"exitCode": 0, "finishedAt": world.stamp(0)}}},
            {"name": second, "state": {"running": {}}},
        ]);
        let containers =
            json!([{"name": "app", "image": "app:1"}, {"name": second, "image": "other:1"}]);
        let status = json!({"phase": "Running", "containerStatuses": statuses, "conditions": [condition("Ready", "False", "", "", 0)]});
        world.put(
            &pod("a/run-x")
                .owned_by(&run)
                .with("/spec/containers", containers)
                .with("/status", status),
        );
        world.wait(OVERDUE);
        let finding = world.expect(brief);
        assert_eq!(finding.cause.contains("the injected mesh keeps running"), second == "mesh");
    }
}

#[test]
fn a_job_whose_pods_keep_being_refused_quotes_the_refusal_until_it_gets_one() {
    let mut world = world("");
    let run = world.put(&job("a/run"));
    for count in 1..14 {
        let refused =
            event("e", &run, "FailedCreate", count).with("/lastTimestamp", world.stamp(0));
        world.put(
            &refused.with(
                "/message",
                "Error creating: pods \"run-x\" is forbidden: violates PodSecurity",
            ),
        );
        world.wait(60.0);
    }
    says(&world.expect(&["warning job-blocked run ×1"]).cause, &["violates PodSecurity"]);
    world.put(&pod("a/run-x").owned_by(&run));
    world.wait(5.0);
    world.expect(&[]);
}

#[test]
fn a_job_is_never_to_be_deleted_for_an_image_that_is_not_at_fault_or_while_it_works() {
    let images =
        |main| json!([{"name": "main", "image": main}, {"name": "side", "image": "side:1"}]);
    let cannot_pull = |name, image| {
        let message = format!("Back-off pulling image \"{image}\"");
        json!({"name": name, "state": {"waiting": {"reason": "ImagePullBackOff", "message": message}}})
    };
    let in_state = |name, state: &str| json!({"name": name, "state": {state: {}}});
    let cases = [
        ([in_state("main", "waiting"), cannot_pull("side", "side:1")], false),
        ([cannot_pull("main", "main:1"), in_state("side", "running")], false),
        ([cannot_pull("main", "main:1"), in_state("side", "waiting")], true),
    ];
    for (statuses, deletes) in cases {
        let mut world = world("");
        let schedule = object("batch/v1", "CronJob", "a/report");
        let schedule = world.put(
            &schedule.with("/spec/jobTemplate/spec/template/spec/containers", images("main:2")),
        );
        let run = job("a/report-1").with("/spec/template/spec/containers", images("main:1"));
        let run = world.put(&run.owned_by(&schedule));
        let status = json!({"phase": "Pending", "containerStatuses": statuses});
        world.put(&pod("a/report-1-x").owned_by(&run).with("/status", status));
        world.wait(OVERDUE);
        assert_eq!(world.expect(&["warning job-blocked report-1 ×1"]).fix.destructive, deletes);
    }
}
