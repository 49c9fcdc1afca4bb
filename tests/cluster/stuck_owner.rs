//! Owners that wait for what will not come, each after a look-alike that differs by one change.

use crate::cluster::cases::scenarios::{MissingClass, Scenario};
use crate::cluster::cases::*;

#[test]
fn a_stuck_owner_is_followed_to_its_root() {
    SHARED.run(rows![
        down_to_a_missing_class,
        a_failure_counts_unless_suspended,
        an_edit_after_the_operator_went,
        a_job_holds_its_schedule,
        a_job_gets_no_pods,
        a_claim_counts_once_a_pod_waits,
        an_unready_pod_uses_up_a_budget,
        the_last_ready_pod_fails,
    ]);
}

fn stuck(case: &Case, reason: &str, object: &Value) -> Query {
    let query = case.finding("stuck-owner", reason);
    query.name(object.name()).field("/object/kind", object["kind"].clone())
}

/// One field of each link's object.
fn chain<'a>(finding: &'a Finding, field: &str) -> Vec<&'a str> {
    let links = finding["chain"].as_array().into_iter().flatten();
    links.map(|link| link["object"][field].as_str().unwrap_or_default()).collect()
}

fn suspend(is_suspended: bool) -> Value {
    json!({"spec": {"suspend": is_suspended}})
}

fn resource(case: &Case) -> Value {
    objects::object("search.example.com/v1", "SearchCluster", &case.ns, "main")
        .with(json!({"spec": {"version": "1"}}))
}

/// The status of an operator that has seen this generation of the resource.
fn reconciled(resource: &Value, status: &str, reason: &str, message: &str) -> Value {
    json!({"observedGeneration": resource["metadata"]["generation"], "conditions": [{
        "type": "Reconciled", "status": status, "reason": reason, "message": message, "lastTransitionTime": objects::now(),
    }]})
}

fn down_to_a_missing_class(case: &Case) {
    let scenario = MissingClass::stage(&case.lab, &case.ns);
    let finding = case.expect_only(&scenario.expected().severity("warning"));
    assert_eq!(chain(&finding, "name"), ["logs", "logs", "logs-0", "data-logs-0", &scenario.class]);
    scenario.mend(&case.lab);
    case.expect_end(&finding);
}

fn a_failure_counts_unless_suspended(case: &Case) {
    const MESSAGE: &str = "version 1 is no longer supported";
    let operator = case.writer("version-warden");
    let fail = |resource: Value| {
        operator
            .patch_status(&resource, reconciled(&resource, "False", "UnsupportedVersion", MESSAGE))
    };
    let resource = fail(case.create(resource(case).with(suspend(true))));
    case.expect_quiet();

    fail(case.admin().patch(&resource, suspend(false)));
    let finding =
        case.expect(&stuck(case, "failing", &resource).severity("warning").saying(MESSAGE));
    assert!(finding.text("/cause").contains(MESSAGE), "{finding:?}");
    case.admin().delete(&resource);
    case.expect_end(&finding);
}

fn an_edit_after_the_operator_went(case: &Case) {
    const OPERATOR: &str = "ledger-keeper";
    let deployment = case.deploy(objects::deployment(&case.ns, OPERATOR, 1));
    let resource = case.create(resource(case));
    case.writer(OPERATOR)
        .patch_status(&resource, reconciled(&resource, "True", "Applied", "up to date"));
    case.admin().delete(&deployment);
    case.expect_quiet();

    case.admin().patch(&resource, json!({"spec": {"version": "2"}}));
    let query = stuck(case, "not-reconciled", &resource).severity("warning");
    let finding = case.expect(&query.saying("was deleted at"));
    assert!(finding.text("/cause").contains("was deleted at"), "{finding:?}");
    let is_the_delete = |change: &Value| {
        let object = &change["object"];
        object["kind"] == "Deployment"
            && object["name"] == OPERATOR
            && change["what"].is_string()
            && change["at"].is_string()
    };
    assert!(finding["before"].as_array().into_iter().flatten().any(is_the_delete), "{finding:?}");
    case.admin().delete(&resource);
    case.expect_end(&finding);
}

/// The Job is made by hand, since the first run could be a minute away. The CronJob is suspended until it lists
/// that Job as active, or its controller might start another.
fn a_job_holds_its_schedule(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "report", Behaviour::Waiting("ImagePullBackOff"));
    let job = objects::job(&case.ns, "report-1");
    let cron_job = case.create(objects::object("batch/v1", "CronJob", &case.ns, "report").with(json!({"spec": {
        "schedule": "* * * * *", "concurrencyPolicy": "Forbid", "suspend": true, "jobTemplate": {"spec": job["spec"]},
    }})));
    let job = case.create(job.with(suspend(true)));
    let active = json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": case.ns, "name": job.name(), "uid": job.uid()});
    case.admin()
        .patch_status(&cron_job, json!({"active": [active], "lastScheduleTime": objects::now()}));
    case.admin().patch(&job, json!({}).with_owners([cron_job.reference()]));
    case.admin().patch(&cron_job, suspend(false));
    case.expect_quiet();

    case.admin().patch(&job, suspend(false));
    let finding = case.expect_only(&stuck(case, "schedule-blocked", &cron_job).severity("warning"));
    assert_eq!(chain(&finding, "kind"), ["CronJob", "Job", "Pod"]);
    case.admin().delete(&cron_job);
    case.expect_end(&finding);
}

fn a_job_gets_no_pods(case: &Case) {
    let quota = objects::object("v1", "ResourceQuota", &case.ns, "none");
    let quota = case.create(quota.with(json!({"spec": {"hard": {"pods": "0"}}})));
    case.admin().wait_for(&quota, "in force", |quota| quota["status"]["used"].is_object());
    let job = case.create(objects::job(&case.ns, "import").with(suspend(true)));
    case.expect_quiet();

    case.admin().patch(&job, suspend(false));
    let finding =
        case.expect(&stuck(case, "job-blocked", &job).severity("warning").saying("quota"));
    case.admin().delete(&job);
    case.expect_end(&finding);
}

fn a_claim_counts_once_a_pod_waits(case: &Case) {
    let claim = case.create(objects::object("v1", "PersistentVolumeClaim", &case.ns, "data").with(json!({"spec": {
        "storageClassName": case.ns, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    }})));
    let unbound = stuck(case, "unbound", &claim);
    let finding = case.expect(&unbound.clone().severity("info"));

    let volumes =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let pod = case.create(objects::pod(&case.ns, "reader").with_pod_spec(volumes));
    case.expect(&unbound.severity("warning"));
    case.admin().delete(&pod);
    case.admin().delete(&claim);
    case.expect_end(&finding);
}

fn an_unready_pod_uses_up_a_budget(case: &Case) {
    let node = case.lab.add_node(&case.ns, case.lab.version());
    let member =
        |name| objects::pod(&case.ns, name).with(json!({"metadata": {"labels": {"app": "db"}}}));
    let on_the_node =
        |pod: Value| case.lab.run_pod(pod.with_pod_spec(json!({"nodeName": case.ns})));
    let held = on_the_node(member("db-0"));
    let bystander = on_the_node(objects::pod(&case.ns, "bystander"));
    case.lab.run_pod(member("db-1"));
    let budget = objects::object("policy/v1", "PodDisruptionBudget", &case.ns, "db")
        .with(json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}}));
    let budget = case.create(budget);
    case.admin().wait_for(&budget, "one to spare", |now| now["status"]["disruptionsAllowed"] == 1);
    case.admin().patch(&node, json!({"spec": {"unschedulable": true}}));
    let of_node = Query::check("stuck-owner").field("/object/kind", "Node").name(&case.ns);
    case.let_time_pass();
    case.expect_none(|| case.matching(&of_node));

    case.lab.kubelet().set_pods(&case.ns, "db-1", Behaviour::NeverReady);
    let blocked = of_node.clone().reason("drain-blocked");
    let finding = case.expect(&blocked.clone().severity("info"));
    assert_eq!(chain(&finding, "kind"), ["Node", "Pod", "PodDisruptionBudget", "Pod"]);
    assert_eq!(chain(&finding, "name")[1..], ["db-0", "db", "db-1"]);

    assert_eq!(case.admin().evict(&bystander, json!({})).status, 201);
    case.expect(&blocked.severity("warning"));
    assert_eq!(case.admin().evict(&held, json!({})).status, 429);
    case.lab.kubelet().set_pods(&case.ns, "db-1", Behaviour::Healthy);
    case.expect_none(|| case.matching(&of_node));
    case.admin().patch(&node, json!({"spec": {"unschedulable": null}}));
}

fn the_last_ready_pod_fails(case: &Case) {
    let set = case.deploy(objects::stateful_set(&case.ns, "db", 2));
    // A pod that fails in its first seconds never came up, and is the rollout's fault.
    case.let_time_pass();
    case.let_time_pass();
    case.lab.kubelet().set_pods(&case.ns, "db-1", Behaviour::NeverReady);
    case.admin().wait_for(&set, "one ready pod", |now| now["status"]["readyReplicas"] == 1);
    case.expect_quiet();

    case.lab.kubelet().set_pods(&case.ns, "db-0", Behaviour::NeverReady);
    let finding = case.expect(&stuck(case, "unavailable", &set).severity("info"));
    case.lab.kubelet().set_pods(&case.ns, "db", Behaviour::Healthy);
    case.expect_end(&finding);
}
