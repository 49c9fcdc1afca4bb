//! A busy cluster in good health gives no warning, not even for a moment.

use std::time::Duration;

use crate::cluster::cases::*;
use crate::support::BINARY;

#[test]
fn a_healthy_busy_cluster_gives_no_warning() {
    stays_quiet(Release::Current);
}

#[test]
fn a_healthy_busy_cluster_gives_no_warning_on_1_24() {
    stays_quiet(Release::V1_24);
}

fn stays_quiet(release: Release) {
    let lab = audited_lab().release(release).start();
    // Well below the defaults, and long enough for a healthy step on a slow machine.
    let start = || {
        Plumbline::watch(BINARY).lab(&lab).args([
            "--settle",
            "15s",
            "--stuck-after",
            "45s",
            "--log-format",
            "json",
        ])
    };
    let audited = start().arg("--audit-log").arg(lab.audit_log()).start();
    let cluster = Cluster::new(start().start(), lab);
    let lab = &cluster.lab;

    // Pod collection takes a minute to notice a missing node, so this comes first.
    lab.add_node("lost", lab.version());
    let stranded =
        lab.run_pod(objects::pod("default", "stranded").with_pod_spec(json!({"nodeName": "lost"})));
    lab.kubelet().remove_node("lost");
    cluster.run(rows![
        a_large_rollout_and_its_rollback,
        an_autoscalers_ramp,
        a_slow_stateful_set,
        a_daemon_set_and_a_drain,
        cascading_deletes,
        a_namespace_deleted,
        a_cron_jobs_runs,
        a_node_taken_out_of_service,
    ]);
    wait_past_thresholds(lab, |query| {
        drop((cluster.plumbline.wait_for(query), audited.wait_for(query)))
    });
    lab.admin().wait_until_gone(&stranded);
    // This one shows that both have seen that last delete.
    let last = lab.run_pod(objects::pod("kube-public", "marker-last"));
    lab.client(&User::service_account("kube-public", "marker")).force_delete(&last);

    for plumbline in [&cluster.plumbline, &audited] {
        plumbline.wait_for(&Query::check("force-delete").name("marker-last"));
        plumbline.wait_for_log(&["force-delete", "marker-last"]);
        let log = plumbline.log();
        let alarms = log
            .lines()
            .filter(|line| line.contains(r#""check":"#) && !line.contains(r#""severity":"info""#));
        let (markers, others): (Vec<_>, Vec<_>) = alarms.partition(|line| line.contains("marker-"));
        assert!(!markers.is_empty(), "the log's form has changed: {log}");
        assert!(others.is_empty(), "false alarms: {others:#?}");
        assert_eq!(
            plumbline.report()["coverage"]["complete"],
            true,
            "{:#}",
            plumbline.report()["coverage"]
        );
    }
    reads_nothing_secret_or_deprecated(lab);
}

fn reads_nothing_secret_or_deprecated(lab: &Lab) {
    let log = std::fs::read_to_string(lab.audit_log()).unwrap();
    let own: Vec<_> = log
        .lines()
        .filter(|line| line.contains(&format!(r#""username":"{}""#, User::plumbline().name)))
        .collect();
    assert!(own.iter().any(|line| line.contains(r#""resource":"pods""#)));
    for unwanted in [r#""resource":"secrets""#, "k8s.io/deprecated", r#""code":403"#] {
        assert_eq!(own.iter().find(|line| line.contains(unwanted)), None);
    }
}

fn change(case: &Case, workload: &Value, patch: Value) {
    case.admin().patch(workload, patch);
    case.lab.wait_for_rollout(workload);
}

fn new_image() -> Value {
    json!({}).with_image("registry.example/app:2")
}

fn a_large_rollout_and_its_rollback(case: &Case) {
    let service = json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
    case.create(objects::object("v1", "Service", &case.ns, "web").with(service));
    let one_at_a_time =
        json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}});
    let web = case.deploy(objects::deployment(&case.ns, "web", 30).with(one_at_a_time));
    change(case, &web, new_image());
    change(case, &web, json!({"spec": {"strategy": null}}).with_image(objects::IMAGE));
}

fn an_autoscalers_ramp(case: &Case) {
    let web = case.deploy(objects::deployment(&case.ns, "web", 1));
    for replicas in [2, 4, 8, 3, 6, 2, 5, 1, 4, 0] {
        case.writer("autoscaler")
            .patch(&(web.path() + "/scale"), json!({"spec": {"replicas": replicas}}));
        case.lab.wait_for_rollout(&web);
    }
}

fn a_slow_stateful_set(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "db", Behaviour::SlowToStop(Duration::from_secs(2)));
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let db = case.deploy(
        objects::stateful_set(&case.ns, "db", 3)
            .with(json!({"spec": {"volumeClaimTemplates": [claim]}})),
    );
    change(case, &db, new_image());
    case.admin().delete(&db);
    case.lab.wait_for_pods(&case.ns, "db", 0);
    assert_eq!(case.admin().list("v1", "PersistentVolumeClaim", &case.ns).len(), 3);
}

fn a_daemon_set_and_a_drain(case: &Case) {
    change(case, &case.deploy(objects::daemon_set(&case.ns, "agent")), new_image());
    let web = case.deploy(objects::deployment(&case.ns, "drained", 6));
    let pod = case.lab.wait_for_pods(&case.ns, "drained", 6).remove(0);
    let node = pod["spec"]["nodeName"].as_str().unwrap();
    case.lab.kubectl(&["drain", node, "--pod-selector=app=drained"]);
    case.lab.wait_for_rollout(&web);
    case.lab.kubectl(&["uncordon", node]);
}

fn cascading_deletes(case: &Case) {
    for policy in ["Background", "Foreground"] {
        let name = policy.to_lowercase();
        let web = case.deploy(objects::deployment(&case.ns, &name, 4));
        case.admin().delete(&case.lab.wait_for_pods(&case.ns, &name, 4)[0]);
        case.admin().delete_with(&web, propagation(policy));
        case.lab.wait_for_pods(&case.ns, &name, 0);
    }
}

fn a_namespace_deleted(case: &Case) {
    case.deploy(objects::deployment(&case.ns, "web", 5));
    case.lab.run_pod(objects::pod(&case.ns, "bare"));
    case.admin().delete(&objects::namespace(&case.ns));
    case.admin().wait_until_gone(&objects::namespace(&case.ns));
}

/// Its schedule gives one run while the test lasts; the others are started by hand, and pruned by its controller.
fn a_cron_jobs_runs(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "", Behaviour::Succeeds);
    let spec = json!({"schedule": "* * * * *", "jobTemplate": {"spec": objects::job(&case.ns, "report")["spec"]}});
    let cron = case.create(
        objects::object("batch/v1", "CronJob", &case.ns, "report").with(json!({"spec": spec})),
    );
    for run in 0..6 {
        let job = case.create(
            objects::job(&case.ns, &format!("report-{run}")).with_owners([cron.reference()]),
        );
        wait_until("the job to finish", || {
            case.admin().find(&job).is_none_or(|job| job.has_condition("Complete", "True"))
        });
    }
}

/// Pod collection then forces the pod that the node could not finish.
fn a_node_taken_out_of_service(case: &Case) {
    let node = case.lab.add_node(&case.ns, case.lab.version());
    let pod = case
        .lab
        .run_pod(objects::pod(&case.ns, "stranded").with_pod_spec(json!({"nodeName": case.ns})));
    case.lab.kubelet().set_responsive(&case.ns, false);
    case.admin().delete(&pod);
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
    case.admin().patch(&node, json!({"spec": {"taints": [taint]}}));
    if case.lab.minor() < 26 {
        // That is behind a feature gate there, so an administrator's tool does it.
        case.writer("fencer").force_delete(&pod);
    }
    case.admin().wait_until_gone(&pod);
}
