//! Workloads that keep rolling and why, and releases that only look like storms.

use crate::cluster::cases::scenarios::{ConfigChurn, Scenario};
use crate::cluster::cases::*;
use crate::cluster::stuck_rollout::{Make, WORKLOADS, unheld};

/// One more than a storm needs.
const CHANGES: usize = 6;

const SECRET: &str = "hunter2";

fn env(names: &[&str]) -> Value {
    let variables =
        Value::from_iter(names.iter().map(|name| json!({"name": name, "value": SECRET})));
    json!({}).with_pod_spec(
        json!({"containers": [{"name": "app", "image": objects::IMAGE, "env": variables}]}),
    )
}

fn storm_of_app(case: &Case, reason: &str) -> Query {
    case.finding("rollout-storm", reason).name("app").severity("warning")
}

#[test]
fn the_kinds_of_storm_are_told_apart_in_every_kind_of_workload() {
    type Story = fn(&Case, Make);
    let stories: [(&str, Story); 5] = [
        ("config hash", a_hash_of_a_config_map),
        ("revert fight", a_reloader_against_a_gitops_tool),
        ("reordering", the_same_list_in_another_order),
        ("template churn", a_timestamp_in_the_template),
        ("new images", images_that_only_move_forward),
    ];
    let by_kind = WORKLOADS.into_iter().flat_map(|(kind, make)| {
        stories.map(|(name, story)| row(&format!("{kind} {name}"), move |case| story(case, make)))
    });
    let scalable = WORKLOADS[..2].iter().map(|&(kind, make)| {
        row(&format!("{kind} replica fight"), move |case| {
            an_operator_against_an_autoscaler(case, make)
        })
    });
    SHARED.run(
        by_kind.chain(scalable).chain(rows![restarts_by_kubectl, a_storm_from_before_the_start]),
    );
    let plumbline = &SHARED.plumbline;
    for output in [
        plumbline.report().to_string(),
        plumbline.get("/metrics").text,
        plumbline.get("/").text,
        plumbline.log(),
    ] {
        assert!(!output.contains(SECRET), "a template's value is shown in {output}");
    }
}

fn a_hash_of_a_config_map(case: &Case, make: Make) {
    let [settings, _] =
        ["settings", "bystander"].map(|name| case.create(objects::config_map(&case.ns, name)));
    let sources =
        json!([{"configMapRef": {"name": "bystander"}}, {"configMapRef": {"name": "settings"}}]);
    let container =
        json!({"containers": [{"name": "app", "image": objects::IMAGE, "envFrom": sources}]});
    let workload = case.deploy(make(&case.ns).with_pod_spec(container));
    for change in 0..CHANGES {
        case.writer("editor")
            .patch(&settings, json!({"data": {"password": format!("{SECRET}{change}")}}));
        case.writer("reloader")
            .patch(&workload, template_annotation("checksum", format!("sha{change}")));
        case.lab.wait_for_rollout(&workload);
    }
    let query =
        storm_of_app(case, "config-churn").involving("ConfigMap", "settings").saying("checksum");
    let finding = case.expect_only(&query.actor("manager", "reloader").actor("manager", "editor"));
    assert!(!finding.involves("ConfigMap", "bystander"), "{finding:?}");
}

fn a_reloader_against_a_gitops_tool(case: &Case, make: Make) {
    let workload = case.deploy(make(&case.ns).with(env(&["MODE"])));
    for _ in 0..CHANGES / 2 {
        case.writer("reloader").patch(&workload, env(&["MODE", "RELOADED"]));
        case.writer("gitops").patch(&workload, env(&["MODE"]));
    }
    case.expect_only(
        &storm_of_app(case, "revert-fight").saying("RELOADED").actor("manager", "reloader"),
    );
}

fn the_same_list_in_another_order(case: &Case, make: Make) {
    let mut names = ["A", "B", "C", "D"];
    let workload = case.deploy(make(&case.ns).with(env(&names)));
    for _ in 0..CHANGES {
        names.rotate_left(1);
        case.writer("operator").patch(&workload, env(&names));
    }
    case.expect_only(&storm_of_app(case, "reordering").saying("env"));
}

fn a_timestamp_in_the_template(case: &Case, make: Make) {
    let workload = case.deploy(make(&case.ns));
    for change in 0..CHANGES {
        let stamp = template_annotation("synced-at", format!("{SECRET}{change}"));
        case.writer("operator")
            .update(&workload, |current| *current = current.take().with(stamp.clone()));
    }
    case.expect_only(
        &storm_of_app(case, "template-churn").saying("synced-at").actor("manager", "operator"),
    );
}

fn images_that_only_move_forward(case: &Case, make: Make) {
    let workload = case.deploy(make(&case.ns));
    for build in 0..CHANGES {
        case.writer("pipeline")
            .patch(&workload, json!({}).with_image(&format!("registry.example/app:2.{build}")));
    }
    case.expect_only(&Query::check("rollout-storm").namespace(&case.ns).severity("info"));
}

fn scale(case: &Case, workload: &Value, replicas: usize) {
    case.writer("autoscaler")
        .patch(&(workload.path() + "/scale"), json!({"spec": {"replicas": replicas}}));
}

fn an_operator_against_an_autoscaler(case: &Case, make: Make) {
    an_operator_joins_the_autoscaler(case, &case.deploy(make(&case.ns)));
}

fn an_operator_joins_the_autoscaler(case: &Case, workload: &Value) {
    for _ in 0..4 {
        scale(case, workload, 4);
        case.writer("operator").update(workload, |current| current["spec"]["replicas"] = 1.into());
    }
    let writers = storm_of_app(case, "replica-fight")
        .actor("manager", "autoscaler")
        .actor("manager", "operator");
    case.expect_only(&writers.saying(" 4").saying(" 1"));
}

fn restarts_by_kubectl(case: &Case) {
    let workload = case.deploy(objects::deployment(&case.ns, "app", 1));
    let mut restarts = 0;
    // kubectl refuses a second restart within the same second.
    wait_until("six restarts", || {
        let mut kubectl = case.lab.kubectl_command(&case.robot());
        let output = kubectl
            .args(["rollout", "restart", "deployment/app", "-n", &case.ns])
            .output()
            .unwrap();
        restarts += usize::from(output.status.success());
        std::thread::sleep(std::time::Duration::from_secs(1));
        restarts == CHANGES
    });
    case.lab.wait_for_rollout(&workload);
    case.expect_only(
        &storm_of_app(case, "template-churn")
            .saying("restartedAt")
            .actor("manager", "kubectl-rollout"),
    );
}

fn a_storm_from_before_the_start(case: &Case) {
    let named = |(kind, make): (&str, Make)| {
        let name = kind.replace(' ', "-");
        let labels = json!({"app": name});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        case.deploy(make(&case.ns).with(json!({"metadata": {"name": name}, "spec": spec})))
    };
    let workloads = WORKLOADS.map(named);
    for change in 0..CHANGES {
        for workload in &workloads {
            case.admin().patch(workload, template_annotation("synced-at", change));
        }
        for workload in &workloads {
            case.lab.wait_for_rollout(workload);
        }
    }
    let restarted = watch(&case.lab).args(["-n", &case.ns]).start();
    for workload in &workloads {
        let finding = restarted.wait_for(&Query::check("rollout-storm").name(workload.name()));
        println!("{}: {}", case.ns, *finding);
    }
}

#[test]
fn changes_that_roll_nothing_or_seldom_are_quiet() {
    let [deployment, stateful_set, daemon_set] = WORKLOADS.map(|(_, make)| make);
    let on_delete = json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}});
    let holds = [
        ("edits while paused", deployment, json!({"paused": true})),
        ("edits of a stateful set on delete", stateful_set, on_delete.clone()),
        ("edits of a daemon set on delete", daemon_set, on_delete),
    ];
    let held = holds.map(|(name, make, spec)| {
        row(name, move |case| {
            let workload = case.deploy(make(&case.ns));
            case.admin().patch(&workload, json!({"spec": spec}));
            for change in 0..CHANGES {
                case.admin().patch(&workload, template_annotation("draft", change));
            }
            case.expect_quiet();
            case.admin().patch(&workload, unheld());
            fires_on_edits_of_the_template(case, &workload);
        })
    });
    SHARED.run(held.into_iter().chain(rows![
        an_autoscaler_alone,
        edits_outside_the_template,
        one_change_short_of_a_storm
    ]));
}

fn fires_on_edits_of_the_template(case: &Case, workload: &Value) {
    for change in 0..CHANGES {
        case.admin().patch(workload, template_annotation("synced-at", change));
    }
    case.expect(&case.finding("rollout-storm", "template-churn").name("app"));
    case.admin().delete(workload);
}

fn an_autoscaler_alone(case: &Case) {
    let workload = case.deploy(objects::deployment(&case.ns, "app", 2));
    for step in 0..30 {
        scale(case, &workload, 3 - step % 2);
        case.lab.wait_for_rollout(&workload);
    }
    case.expect_quiet();
    an_operator_joins_the_autoscaler(case, &workload);
}

fn edits_outside_the_template(case: &Case) {
    let workload = case.deploy(objects::deployment(&case.ns, "app", 1));
    for change in 0..CHANGES {
        case.admin().patch(
            &workload,
            json!({"metadata": {"annotations": {"synced-at": change.to_string()}}}),
        );
    }
    case.expect_quiet();
    fires_on_edits_of_the_template(case, &workload);
}

fn one_change_short_of_a_storm(case: &Case) {
    let workload = case.deploy(objects::deployment(&case.ns, "app", 1));
    for change in 0..4 {
        case.admin().patch(&workload, template_annotation("synced-at", change));
    }
    case.expect_quiet();
    case.admin().patch(&workload, template_annotation("synced-at", "the fifth"));
    case.expect_only(&storm_of_app(case, "template-churn"));
}

fn storm(case: &Case, reason: &str) -> Query {
    case.finding("rollout-storm", reason).severity("warning")
}

fn image(tag: impl std::fmt::Display) -> Value {
    json!({}).with_image(&format!("registry.example/app:{tag}"))
}

#[test]
fn each_storm_is_laid_to_its_cause_and_its_writer() {
    SHARED.run(rows![
        releases_with_a_label_and_a_checksum,
        a_counter_with_pruned_replica_sets,
        a_list_that_another_account_reorders,
        a_bad_image_that_is_rolled_back,
        a_fight_through_zero_beside_healthy_scaling,
        an_operator_restarts_an_on_delete_stateful_set,
        a_custom_owner_reuses_its_replica_sets,
        a_deprecated_owners_image_is_fought_over,
        a_shared_config_map_rolls_two_workloads
    ]);
}

fn releases_with_a_label_and_a_checksum(case: &Case) {
    let settings = case.create(objects::config_map(&case.ns, "settings"));
    let volumes = json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]});
    let app = case.deploy(objects::deployment(&case.ns, "app", 1).with_pod_spec(volumes));
    for version in 2..8 {
        case.writer("helm").patch(&settings, json!({"data": {"version": version.to_string()}}));
        let label = json!({"spec": {"template": {"metadata": {"labels": {"version": version.to_string()}}}}});
        let release = image(version).with(label).with(template_annotation("checksum", version));
        case.writer("helm").patch(&app, release);
    }
    case.expect_only(&case.finding("rollout-storm", "template-churn").severity("info").count(6));
}

fn a_counter_with_pruned_replica_sets(case: &Case) {
    let app = case.deploy(objects::deployment(&case.ns, "app", 0));
    for number in 1..=25 {
        case.writer("operator").patch(&app, template_annotation("counter", number));
        case.lab.wait_for_rollout(&app);
    }
    wait_until("pruning", || case.admin().list("apps/v1", "ReplicaSet", &case.ns).len() == 11);
    let restarted = watch(&case.lab).args(["-n", &case.ns]).start();
    let finding = restarted.wait_for(&Query::check("rollout-storm").saying("counter"));
    assert_eq!((finding.text("/reason"), &finding["count"]), ("template-churn", &json!(25)));
    assert_eq!(finding["timeline"].as_array().unwrap().len(), 11, "{finding:?}");
}

fn a_list_that_another_account_reorders(case: &Case) {
    let mut names = ["A", "B", "C"];
    let env = |names: &[&str]| {
        let env = Value::from_iter(names.iter().map(|name| json!({"name": name, "value": "x"})));
        json!({"containers": [{"name": "app", "image": objects::IMAGE, "env": env}]})
    };
    let installer = case.lab.client(&User::person("installer")).with_agent("helm");
    let app = installer.create(objects::deployment(&case.ns, "app", 0).with_pod_spec(env(&names)));
    for _ in 0..6 {
        names.rotate_left(1);
        case.writer("operator").patch(&app, json!({}).with_pod_spec(env(&names)));
    }
    let finding = case.expect(&storm(case, "reordering").actor("user", &case.robot().name));
    assert_eq!(finding["actors"].as_array().unwrap().len(), 1, "{finding:?}");
    assert!(!finding.to_string().contains("helm"), "{finding:?}");
}

fn a_bad_image_that_is_rolled_back(case: &Case) {
    let bad = format!("registry.example/app:{}", case.ns);
    case.lab.kubelet().set_image(&bad, Behaviour::Waiting("ImagePullBackOff"));
    let app = case.deploy(objects::deployment(&case.ns, "app", 1));
    for _ in 0..3 {
        case.writer("helm-controller").patch(&app, json!({}).with_image(&bad));
        wait_until("the pull to fail", || {
            let pods = case.admin().list("v1", "Pod", &case.ns);
            pods.iter().any(|pod| pod["status"].to_string().contains("ImagePullBackOff"))
        });
        case.writer("helm-controller").patch(&app, json!({}).with_image(objects::IMAGE));
        wait_until("the rollback", || case.admin().list("v1", "Pod", &case.ns).len() == 1);
    }
    let query = storm(case, "rollback-loop").saying("ImagePullBackOff");
    let finding = case.expect_only(&query.actor("manager", "helm-controller"));
    assert!(!finding.says("other writer"), "{finding:?}");
}

fn a_fight_through_zero_beside_healthy_scaling(case: &Case) {
    let [fought, healthy] =
        ["fought", "healthy"].map(|name| case.create(objects::deployment(&case.ns, name, 1)));
    let keda = case.lab.client(&User::service_account(&case.ns, "keda")).with_agent("keda");
    let scale = |workload: &Value, replicas: u32| {
        keda.patch(&(workload.path() + "/scale"), json!({"spec": {"replicas": replicas}}));
    };
    for _ in 0..4 {
        scale(&fought, 0);
        case.writer("gitops").patch(&fought, json!({"spec": {"replicas": 1}}));
        scale(&healthy, 0);
        scale(&healthy, 1);
    }
    let keda = format!("system:serviceaccount:{}:keda", case.ns);
    let query = storm(case, "replica-fight").name("fought").saying("to 0");
    case.expect_only(&query.actor("manager", "gitops").actor("user", &keda));
}

/// A change counts only if Plumbline sees it before the pod's replacement, and the two come by
/// different watches. So the operator goes on until there is a finding, as a real one would.
fn an_operator_restarts_an_on_delete_stateful_set(case: &Case) {
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    let operator = case.writer("operator");
    // A pod on no node is deleted at once.
    case.lab.kubelet().set_pods(&case.ns, "db", Behaviour::Manual);
    let db = operator.create(objects::stateful_set(&case.ns, "db", 1).with(on_delete));
    let query = storm(case, "template-churn").saying("kapp wrote its labels");
    let query = query.actor("manager", "operator").actor("manager", "kapp");
    let mut restarts = 0..;
    until_found(case, &query, || {
        let pod = eventually("its pod", || case.admin().find(&objects::pod(&case.ns, "db-0")));
        case.writer("kapp").patch(&db, json!({"metadata": {"labels": {"kapp": "db"}}}));
        let undo = json!({"metadata": {"labels": {"kapp": null}}});
        operator.patch(&db, undo.with(template_annotation("restart", restarts.next().unwrap())));
        case.admin().wait_for(&db, "observed", |db| {
            db["status"]["observedGeneration"] == db["metadata"]["generation"]
        });
        operator.delete(&pod);
    });
    case.admin().delete(&db);
}

fn a_custom_owner_reuses_its_replica_sets(case: &Case) {
    let owner = case.create(objects::object("parts.example.com/v1", "Widget", &case.ns, "shop"));
    for number in 1..=7 {
        let hash = ["abc", "xyz"][number % 2];
        let revision = json!({"metadata": {"annotations": {"rollout.example.com/revision": number.to_string()}}});
        let replica_set = objects::replica_set(&case.ns, &format!("shop-{hash}"), 0)
            .with(image(hash))
            .with_owners([owner.reference()]);
        case.writer("rollouts").apply(replica_set.with(revision));
    }
    case.expect_only(&storm(case, "revert-fight").name("shop").saying("containers[app].image."));
}

/// As a DeploymentConfig is from OpenShift 4.14.
fn a_deprecated_owners_image_is_fought_over(case: &Case) {
    let mut crd = objects::crd("apps.example.com", "DeploymentConfig", &["v1"]);
    crd["spec"]["versions"][0]["deprecated"] = true.into();
    case.lab.install_crd(crd);
    let owner =
        case.create(objects::object("apps.example.com/v1", "DeploymentConfig", &case.ns, "shop"));
    let is_watched = || {
        let labels = [("resource", "deploymentconfigs.apps.example.com")];
        case.plumbline.metric("plumbline_resource_covered", &labels) == Some(1.0)
    };
    for number in 1..=7 {
        let manager = ["gitops", "image-trigger"][number % 2];
        case.writer(manager).patch(&owner, json!({"spec": {"image": number % 2}}));
        let controller = objects::replication_controller(&case.ns, &format!("shop-{number}"), 0);
        case.create(controller.with(image(number % 2)).with_owners([owner.reference()]));
        wait_until("its type to be watched", is_watched);
    }
    let query = storm(case, "revert-fight").field("/object/kind", "DeploymentConfig");
    case.expect(&query.saying("containers[app].image").count(6));
}

fn a_shared_config_map_rolls_two_workloads(case: &Case) {
    let config = "thresholds: {rolloutStorm: [{changes: 2, within: 15s}]}";
    let forgetful = watch(&case.lab).args(["-n", &case.ns]).config(config).start();
    let churn = ConfigChurn::stage(&case.lab, &case.ns);
    let both = churn
        .expected()
        .involving("Deployment", churn.deployment.name())
        .involving("DaemonSet", churn.daemon_set.name());
    let writers = both
        .actor("manager", ConfigChurn::TEMPLATE_WRITER)
        .actor("manager", ConfigChurn::CONFIG_WRITER);
    churn.mend(&case.lab);
    let query = writers.saying(ConfigChurn::ANNOTATION).count(ConfigChurn::CHANGES as u64);
    for workload in [&churn.deployment, &churn.daemon_set] {
        case.expect(&query.clone().name(workload.name()));
    }
    // Their events are evidence, not a finding of their own.
    case.let_time_pass();
    assert_eq!(case.matching(&Query::check("event-storm").namespace(&case.ns)), []);
    forgetful.wait_for_log(&["rollout-storm"]);
    forgetful.wait_until_gone(&Query::check("rollout-storm"));
}
