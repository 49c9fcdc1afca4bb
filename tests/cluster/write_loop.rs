//! Controllers that never come to rest, and busy or regular writers that are no loop.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use crate::cluster::cases::scenarios::{HotLoop, Scenario};
use crate::cluster::cases::*;
use crate::support::{BINARY, is_complete};

#[test]
fn write_loops_name_the_writer_and_the_field() {
    SHARED.run(rows![
        a_status_hot_loop,
        a_selector_that_is_added_and_removed,
        two_managers_overwrite_a_value,
        an_address_that_two_copies_swap,
        a_tug_of_war_over_a_service,
        a_replacement_after_each_input_is_work_until_it_has_no_new_content,
        evicted_all_night,
        an_apply_that_changes_nothing,
        a_create_that_is_refused,
        a_secret_that_is_generated_again,
    ]);
}

/// What `plumbline check` finds in the lab's audit log alone, in the case's namespace.
fn in_the_log_alone(case: &Case, query: &Query) {
    let log = std::fs::read_to_string(case.lab.audit_log()).unwrap();
    let own =
        log.split_inclusive('\n').filter(|line| line.contains(&case.ns) && line.ends_with('\n'));
    let file = case.lab.folder().write(&format!("{}.log", case.ns), own.collect::<String>());
    let output = Command::new(BINARY).args(["check", "-o", "json"]).arg(file).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        matches!(&Finding::all_in(&report)[..], [finding] if query.matches(finding)),
        "{report:#}"
    );
}

fn a_status_hot_loop(case: &Case) {
    let staged = HotLoop::stage(&case.lab, &case.ns);
    let finding = case.expect_only(&staged.expected().actor("user", &staged.operator.name));
    assert!(finding.says(&format!("Only {} changes", HotLoop::FIELD)), "{finding:?}");
    let labels = [("resource", "topics.streams.example.com"), ("manager", HotLoop::MANAGER)];
    assert!(case.plumbline.metric("plumbline_writes_total", &labels) > Some(100.0));
    in_the_log_alone(
        case,
        &case.finding("write-loop", "hot-loop").actor("user", &staged.operator.name),
    );
}

fn a_selector_that_is_added_and_removed(case: &Case) {
    let hook = |selector: Value| {
        // It has no rules, so it is never called.
        json!({"webhooks": [{"name": "check.example.com", "clientConfig": {"url": "https://127.0.0.1:1/"},
            "sideEffects": "None", "admissionReviewVersions": ["v1"], "namespaceSelector": selector}]})
    };
    let configuration = objects::object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "",
        &case.ns,
    );
    let engine = case.writer("policy-engine");
    let configuration = engine.create(configuration.with(hook(json!({}))));
    let enforcer = User::service_account(&case.ns, "enforcer");
    let adder = case.lab.client(&enforcer).with_agent("admissions-enforcer");
    let fight = Query::check("write-loop").reason("fight").severity("warning").name(&case.ns);
    let both = fight.actor("user", &enforcer.name).actor("user", &case.robot().name);
    let finding =
        until_found(case, &both.saying("webhooks[check.example.com].namespaceSelector"), || {
            let expressions = json!([{"key": "control-plane", "operator": "DoesNotExist"}]);
            adder.patch(&configuration, hook(json!({"matchExpressions": expressions})));
            engine.patch(&configuration, hook(json!({})));
        });
    assert!(finding.has_actor("manager", "admissions-enforcer"), "{finding:?}");
    case.admin().delete(&configuration);
}

fn two_managers_overwrite_a_value(case: &Case) {
    let settings = case.create(objects::config_map(&case.ns, "settings"));
    let writers = ["gitops", "tuner"].map(|manager| (manager, case.writer(manager)));
    let fight =
        case.finding("write-loop", "fight").actor("manager", "gitops").actor("manager", "tuner");
    let finding = until_found(case, &fight.saying("data.mode"), || {
        for (manager, client) in &writers {
            client.patch(&settings, json!({"data": {"mode": format!("canary-{manager}")}}));
        }
    });
    assert!(!finding.to_string().contains("canary-"), "{finding:?}");

    // With no value written, the server records no manager.
    let flags = case.create(objects::config_map(&case.ns, "flags"));
    let (adder, remover) = (case.writer("adder"), case.writer("remover"));
    let removal = case.finding("write-loop", "fight").name("flags").actor("manager", "adder");
    until_found(case, &removal.actor("userAgent", "remover").saying("data.extra"), || {
        adder.patch(&flags, json!({"data": {"extra": "on"}}));
        remover.patch(&flags, json!({"data": {"extra": null}}));
    });
}

/// Too slowly for a hot loop, and under one manager name.
fn an_address_that_two_copies_swap(case: &Case) {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let ingress = objects::object("networking.k8s.io/v1", "Ingress", &case.ns, "web");
    let ingress = case.create(ingress.with(json!({"spec": {"defaultBackend": backend}})));
    let (controller, rounds) = (case.writer("ingress-controller"), AtomicUsize::new(0));
    let fight = case.finding("write-loop", "fight").severity("warning");
    until_found(case, &fight.saying("status.loadBalancer.ingress"), || {
        let ip = format!("192.0.2.{}", 1 + rounds.fetch_add(1, Ordering::Relaxed) % 2);
        controller.patch_status(&ingress, json!({"loadBalancer": {"ingress": [{"ip": ip}]}}));
        sleep(Duration::from_millis(1700));
    });
}

fn a_replacement_after_each_input_is_work_until_it_has_no_new_content(case: &Case) {
    let widget = |name: &str| objects::object("parts.example.com/v1", "Widget", &case.ns, name);
    let (owner, operator) = (case.create(widget("owner")), case.writer("rules-operator"));
    let rounds = AtomicUsize::new(0);
    let replace = |name: &str, has_new_content: bool| {
        let round = rounds.fetch_add(1, Ordering::Relaxed);
        case.create(widget(&format!("rule-{round}")));
        let content =
            json!({"data": {"rules": (if has_new_content { round } else { 0 }).to_string()}});
        let rules =
            objects::config_map(&case.ns, name).with(content).with_owners([owner.reference()]);
        operator.delete(&operator.create(rules));
    };
    (0..12).for_each(|_| replace("at-work", true));
    let loops = case.finding("write-loop", "recreate-loop").severity("warning");
    until_found(case, &loops.clone().name("in-vain"), || replace("in-vain", false));
    assert_eq!(case.plumbline.matching(&loops.involving("ConfigMap", "at-work")).len(), 0);
}

fn a_tug_of_war_over_a_service(case: &Case) {
    let service = objects::object("v1", "Service", &case.ns, "listener")
        .with(json!({"spec": {"clusterIP": "None", "selector": {"app": "none"}}}));
    let pruner = User::service_account(&case.ns, "pruner");
    let (creator, deleter) = (case.writer("listener-operator"), case.lab.client(&pruner));
    for _ in 0..10 {
        deleter.delete(&creator.create(service.clone()));
    }
    let tug = case
        .finding("write-loop", "recreate-loop")
        .severity("warning")
        .field("/object/kind", "Service");
    let tug = tug.saying(&format!("{} deletes it", pruner.name));
    case.expect_only(&tug.clone().actor("manager", "listener-operator"));
    in_the_log_alone(case, &tug);
}

fn evicted_all_night(case: &Case) {
    case.deploy(objects::deployment(&case.ns, "web", 3));
    let descheduler = case.writer("descheduler");
    // Other tests cordon nodes, and what is evicted from those does not count.
    let churn =
        case.finding("write-loop", "pod-churn").name("web").actor("user", &case.robot().name);
    until_found(case, &churn.saying("evicts them"), || {
        for pod in case.lab.wait_for_pods(&case.ns, "web", 3) {
            assert!(descheduler.evict(&pod, json!({})).is_success());
        }
    });
}

/// A client with the token of the operator's pod.
fn operator(case: &Case) -> Client {
    case.deploy(objects::deployment(&case.ns, "operator", 1));
    let pod = case.lab.wait_for_pods(&case.ns, "operator", 1).remove(0);
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "patch"]}]);
    case.lab.grant(&User::service_account(&case.ns, "default"), rules);
    let client = case.lab.client_with_token(&case.lab.pod_token(&pod)).with_agent("operator");
    let path = format!("/api/v1/namespaces/{}/configmaps", case.ns);
    wait_until("the grant", || {
        client.request("POST", &path, Some(&objects::config_map(&case.ns, "settings"))).is_success()
    });
    client
}

fn wasted(case: &Case) -> Query {
    let wasted = case.finding("write-loop", "wasted-writes").name("settings");
    wasted.actor("workload", "Deployment/operator").actor("image", objects::IMAGE)
}

fn an_apply_that_changes_nothing(case: &Case) {
    let client = operator(case);
    until_found(case, &wasted(case).saying("200 and changes nothing"), || {
        client.apply(objects::config_map(&case.ns, "settings"));
    });
}

fn a_create_that_is_refused(case: &Case) {
    let (client, path) = (operator(case), format!("/api/v1/namespaces/{}/configmaps", case.ns));
    until_found(case, &wasted(case).saying("refused with 409"), || {
        client.request("POST", &path, Some(&objects::config_map(&case.ns, "settings")));
    });
    in_the_log_alone(case, &case.finding("write-loop", "wasted-writes").saying("409"));
}

fn a_secret_that_is_generated_again(case: &Case) {
    let config =
        "{resources: {watchSecrets: true}, thresholds: {writeLoop: [{changes: 20, within: 5m}]}}";
    let kubeconfig = case.lab.kubeconfig(&User::person("admin"));
    let plumbline = Plumbline::watch(BINARY)
        .kubeconfig(&kubeconfig)
        .config(config)
        .args(["-n", &case.ns])
        .start();
    let password = |round: u32| json!({"stringData": {"canary-key": format!("canary-{round}")}});
    let operator = case.writer("password-operator");
    let secret =
        operator.create(objects::object("v1", "Secret", &case.ns, "password").with(password(0)));
    (1..30).for_each(|round| drop(operator.patch(&secret, password(round))));
    let hot = case.finding("write-loop", "hot-loop").actor("manager", "password-operator");
    let finding = plumbline.wait_for(&hot.saying("its data is never read"));
    assert!(!finding.to_string().contains("canary"), "{finding:?}");
}

/// A sixth of the defaults or less, so that small cases would cross them.
const LOW_THRESHOLDS: &str = "thresholds: {writeLoop: [{changes: 15, within: 5m}], fight: {changes: 3, within: 30m},
  recreateLoop: {changes: 3, within: 30m}, podChurn: {changes: 4, within: 30m}, podChurnTimesSize: 1}";

#[test]
fn busy_and_healthy_writers_give_no_write_loop_at_low_thresholds() {
    let lab = &SHARED.lab;
    let start = || {
        let plumbline = watch(lab).config(LOW_THRESHOLDS).args(["--log-format", "json"]);
        plumbline.arg("--audit-log").arg(lab.audit_log()).start()
    };
    let plumbline = start();
    SHARED.run(rows![
        quiet_leases_and_leader_election,
        quiet_rollout_with_a_service_a_quota_and_a_budget,
        quiet_job_with_many_completions,
        quiet_backup_that_counts_its_items,
        quiet_stateful_set_in_rollouts_and_drains,
        quiet_hook_job_at_each_deploy,
        quiet_chart_with_many_objects,
        quiet_rollout_storm,
    ]);
    let progress = Query::check("write-loop").severity("info").name("backup");
    plumbline.wait_for(&progress.saying("status.progress.items"));
    // A new process lists all of that, and reads the same audit log from its start.
    for plumbline in [plumbline, start()] {
        wait_past_thresholds(lab, |query| drop(plumbline.wait_for(query)));
        let log = plumbline.log();
        let is_alarm = |line: &&str| {
            line.contains(r#""check":"write-loop""#)
                && line.contains("quiet-")
                && !line.contains(r#""severity":"info""#)
        };
        assert!(log.contains(r#""check":"stuck-deletion""#), "the log's form has changed: {log}");
        assert_eq!(log.lines().filter(is_alarm).collect::<Vec<_>>(), [""; 0]);
    }
}

fn quiet_leases_and_leader_election(case: &Case) {
    let lease = case.create(objects::object("coordination.k8s.io/v1", "Lease", &case.ns, "lock"));
    let (lock, leader) =
        (case.create(objects::config_map(&case.ns, "lock")), case.writer("leader"));
    for renewal in 0..30 {
        leader.patch(&lease, json!({"spec": {"leaseTransitions": renewal}}));
        let record =
            json!({"holderIdentity": "a", "renewTime": format!("2026-01-01T10:00:{renewal:02}Z")});
        let annotations = json!({"control-plane.alpha.kubernetes.io/leader": record.to_string()});
        leader.patch(&lock, json!({"metadata": {"annotations": annotations}}));
    }
}

fn quiet_rollout_with_a_service_a_quota_and_a_budget(case: &Case) {
    let create = |api_version, kind, spec| {
        case.create(objects::object(api_version, kind, &case.ns, "web").with(json!({"spec": spec})))
    };
    let quota = create("v1", "ResourceQuota", json!({"hard": {"pods": "100"}}));
    case.admin().wait_for(&quota, "its usage", |quota| quota["status"]["used"].is_object());
    create("v1", "Service", json!({"selector": {"app": "web"}, "ports": [{"port": 80}]}));
    create(
        "policy/v1",
        "PodDisruptionBudget",
        json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}),
    );
    let one_at_a_time =
        json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}});
    let web = case.deploy(objects::deployment(&case.ns, "web", 12).with(one_at_a_time));
    let agent = case.deploy(objects::daemon_set(&case.ns, "agent"));
    let scale = |replicas: u32| json!({"spec": {"replicas": replicas}});
    let changes = [
        (&web, template_annotation("run", 1)),
        (&web, scale(2)),
        (&web, scale(12)),
        (&agent, template_annotation("run", 1)),
    ];
    for (workload, patch) in changes {
        case.admin().patch(workload, patch);
        case.lab.wait_for_rollout(workload);
    }
}

fn quiet_job_with_many_completions(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "", Behaviour::Succeeds);
    let job = case.create(
        objects::job(&case.ns, "batch")
            .with(json!({"spec": {"completions": 30, "parallelism": 3}})),
    );
    case.admin().wait_for(&job, "complete", |job| job.has_condition("Complete", "True"));
}

fn quiet_backup_that_counts_its_items(case: &Case) {
    let backup = case.create(
        objects::object("parts.example.com/v1", "Widget", &case.ns, "backup")
            .with(json!({"spec": {"all": true}})),
    );
    let operator = case.writer("backup-operator");
    for items in 0..40 {
        operator.patch_status(
            &backup,
            json!({"progress": {"items": items, "total": 40}, "updated": objects::now()}),
        );
    }
}

fn quiet_stateful_set_in_rollouts_and_drains(case: &Case) {
    let node = case.lab.add_node(&case.ns, case.lab.version());
    let db = case.deploy(
        objects::stateful_set(&case.ns, "db", 2).with_pod_spec(json!({"nodeName": case.ns})),
    );
    for run in 0..3 {
        case.admin().patch(&db, template_annotation("run", run));
        case.lab.wait_for_rollout(&db);
    }
    case.admin().patch(&node, json!({"spec": {"unschedulable": true}}));
    let drainer = case.writer("drainer");
    for _ in 0..3 {
        for pod in case.lab.wait_for_pods(&case.ns, "db", 2) {
            assert!(drainer.evict(&pod, json!({})).is_success());
        }
    }
}

fn quiet_hook_job_at_each_deploy(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "", Behaviour::Succeeds);
    let deployer = case.writer("deployer");
    for _ in 0..5 {
        let job = deployer.create(objects::job(&case.ns, "migrate"));
        case.admin().wait_for(&job, "complete", |job| job.has_condition("Complete", "True"));
        deployer.delete(&job);
    }
}

fn quiet_chart_with_many_objects(case: &Case) {
    let deployer = case.writer("deployer");
    for number in 0..200 {
        deployer.create(objects::config_map(&case.ns, &format!("part-{number}")));
    }
}

fn quiet_rollout_storm(case: &Case) {
    let web = case.deploy(objects::deployment(&case.ns, "web", 1));
    let operator = case.writer("operator");
    for run in 0..20 {
        operator.patch(&web, template_annotation("run", run % 2));
    }
    case.expect(&Query::check("rollout-storm").namespace(&case.ns));
}

/// Time runs 25 times as fast: a write every 0.4 s stands for one every 10 s. The limits are
/// far below the defaults, so that the writes which an outage holds back would cross them.
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(400);

const HEARTBEAT_CONFIG: &str =
    "{thresholds: {writeLoop: [{changes: 20, within: 2s}, {changes: 60, within: 12s}]},
  connection: {relistEvery: 6s, longestBackoff: 1s}}";

#[test]
fn heartbeats_and_an_autoscalers_status_are_quiet_through_a_reconnect_and_relists() {
    SHARED.run([row("heartbeats", |case| {
        let (lab, proxy) = (&case.lab, Proxy::start(&case.lab));
        let kubeconfig = lab.kubeconfig_through(&proxy);
        let daemon = Plumbline::watch(BINARY).kubeconfig(&kubeconfig).config(HEARTBEAT_CONFIG);
        let plumbline = daemon.args(["--log-format", "json"]).start();

        let node = lab.add_node(&case.ns, lab.version());
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let autoscaler =
            objects::object("autoscaling/v2", "HorizontalPodAutoscaler", &case.ns, "web");
        let autoscaler = case
            .create(autoscaler.with(json!({"spec": {"scaleTargetRef": target, "maxReplicas": 9}})));
        let status = case.create(objects::config_map(&case.ns, "cluster-autoscaler-status"));
        let (kubelet, scaler) =
            (lab.client(&User::node(&case.ns)).with_agent("kubelet"), case.writer("autoscaler"));
        let beat = |number: u32| {
            let time = format!("2026-01-01T10:{number:02}:00Z");
            let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": time});
            kubelet.patch_status(&node, json!({"conditions": [ready]}));
            scaler.patch_status(&autoscaler, json!({"desiredReplicas": 2, "lastScaleTime": time}));
            scaler.patch(&status, json!({"data": {"status": time}}));
            sleep(HEARTBEAT_PERIOD);
        };
        (0..10).for_each(beat);
        let is_theirs = |call: &Call| {
            ["nodes", "horizontalpodautoscalers", "configmaps"]
                .iter()
                .any(|it| call.is_watch_of(it))
        };
        proxy.treat(is_theirs, Treatment::refuse(503));
        proxy.cut(is_theirs);
        (10..35).for_each(beat);
        proxy.heal();
        (35..45).for_each(beat);
        plumbline.wait_for_report("no gap", is_complete);
        wait_until("a relist", || {
            !proxy
                .calls(|call| call.is_list_of("nodes") && call.has("resourceVersionMatch"))
                .is_empty()
        });

        let (hot, operator) =
            (case.create(objects::config_map(&case.ns, "hot")), case.writer("operator"));
        let mut rounds = 0..;
        wait_until("a real loop to be found", || {
            for round in rounds.by_ref().take(30) {
                operator.patch(&hot, json!({"data": {"at": round.to_string()}}));
            }
            !plumbline.matching(&case.finding("write-loop", "hot-loop").name("hot")).is_empty()
        });
        let log = plumbline.log();
        let loops = log
            .lines()
            .filter(|line| line.contains(r#""check":"write-loop""#) && line.contains(&case.ns));
        let (real, others): (Vec<_>, Vec<_>) = loops.partition(|line| line.contains("/hot"));
        assert!(!real.is_empty() && others.is_empty(), "{log}");
        case.admin().delete(&hot);
    })]);
}
