//! Workloads that keep rolling, and why.

use crate::bench::*;
use crate::stuck_rollouts::{Make, WORKLOADS};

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

fn storm(case: &Case, reason: &str) -> Query {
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
    let query = storm(case, "config-churn").involving("ConfigMap", "settings").saying("checksum");
    let finding = case.expect_only(&query.actor("manager", "reloader").actor("manager", "editor"));
    assert!(!finding.involves("ConfigMap", "bystander"), "{finding:?}");
}

fn a_reloader_against_a_gitops_tool(case: &Case, make: Make) {
    let workload = case.deploy(make(&case.ns).with(env(&["MODE"])));
    for _ in 0..CHANGES / 2 {
        case.writer("reloader").patch(&workload, env(&["MODE", "RELOADED"]));
        case.writer("gitops").patch(&workload, env(&["MODE"]));
    }
    case.expect_only(&storm(case, "revert-fight").saying("RELOADED").actor("manager", "reloader"));
}

fn the_same_list_in_another_order(case: &Case, make: Make) {
    let mut names = ["A", "B", "C", "D"];
    let workload = case.deploy(make(&case.ns).with(env(&names)));
    for _ in 0..CHANGES {
        names.rotate_left(1);
        case.writer("operator").patch(&workload, env(&names));
    }
    case.expect_only(&storm(case, "reordering").saying("env"));
}

fn a_timestamp_in_the_template(case: &Case, make: Make) {
    let workload = case.deploy(make(&case.ns));
    for change in 0..CHANGES {
        let stamp = template_annotation("synced-at", format!("{SECRET}{change}"));
        case.writer("operator")
            .update(&workload, |current| *current = current.take().with(stamp.clone()));
    }
    case.expect_only(
        &storm(case, "template-churn").saying("synced-at").actor("manager", "operator"),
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
    let workload = case.deploy(make(&case.ns));
    for _ in 0..4 {
        scale(case, &workload, 4);
        case.writer("operator").update(&workload, |current| current["spec"]["replicas"] = 1.into());
    }
    let writers =
        storm(case, "replica-fight").actor("manager", "autoscaler").actor("manager", "operator");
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
        &storm(case, "template-churn").saying("restartedAt").actor("manager", "kubectl-rollout"),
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
        })
    });
    SHARED.run(held.into_iter().chain(rows![
        an_autoscaler_alone,
        edits_outside_the_template,
        one_change_short_of_a_storm
    ]));
}

fn an_autoscaler_alone(case: &Case) {
    let workload = case.deploy(objects::deployment(&case.ns, "app", 2));
    for step in 0..30 {
        scale(case, &workload, 3 - step % 2);
        case.lab.wait_for_rollout(&workload);
    }
    case.expect_quiet();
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
}

fn one_change_short_of_a_storm(case: &Case) {
    let workload = case.deploy(objects::deployment(&case.ns, "app", 1));
    for change in 0..4 {
        case.admin().patch(&workload, template_annotation("synced-at", change));
    }
    case.expect_quiet();
    case.admin().patch(&workload, template_annotation("synced-at", "the fifth"));
    case.expect_only(&storm(case, "template-churn"));
}
