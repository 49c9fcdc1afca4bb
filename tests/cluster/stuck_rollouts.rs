//! Rollouts that do not finish, and those that are held on purpose.

use crate::bench::*;

pub type Make = fn(&str) -> Value;

pub const WORKLOADS: [(&str, Make); 3] = [
    ("deployment", |ns| objects::deployment(ns, "app", 2)),
    ("stateful set", |ns| objects::stateful_set(ns, "app", 2)),
    ("daemon set", |ns| objects::daemon_set(ns, "app")),
];

/// Only a Deployment has a deadline.
fn hasty(workload: Value) -> Value {
    let deadline = (workload["kind"] == "Deployment").then_some(3);
    workload.with(json!({"spec": {"progressDeadlineSeconds": deadline}}))
}

/// Changes the workload to an image whose pods behave so, and gives that image.
fn roll_to(case: &Case, workload: &Value, behaviour: Behaviour) -> String {
    let image = format!("registry.example/{}", case.ns);
    case.lab.kubelet().set_image(&image, behaviour);
    case.admin().patch(workload, json!({}).with_image(&image));
    image
}

#[test]
fn a_stuck_rollout_says_what_its_new_pods_wait_for() {
    let troubles = [
        ("image", Behaviour::Waiting("ImagePullBackOff"), "ImagePullBackOff"),
        ("crash", Behaviour::Waiting("CrashLoopBackOff"), "CrashLoopBackOff"),
        ("probe", Behaviour::NeverReady, "readiness probe"),
        ("room", Behaviour::Unschedulable, "Insufficient cpu"),
    ];
    let waiting = WORKLOADS.into_iter().flat_map(|(kind, make)| {
        troubles.map(|(trouble, behaviour, words)| {
            row(&format!("{kind} {trouble}"), move |case| {
                let workload = case.deploy(hasty(make(&case.ns)));
                let image = roll_to(case, &workload, behaviour);
                let reason = if kind == "deployment" { "deadline-exceeded" } else { "no-progress" };
                let finding = case
                    .expect_only(&case.finding("stuck-rollout", reason).name("app").saying(words));
                case.lab.kubelet().set_image(&image, Behaviour::Healthy);
                case.expect_end(&finding);
            })
        })
    });
    let refused = WORKLOADS.map(|(kind, make)| {
        row(&format!("{kind} quota"), move |case| quota_refuses_pods(case, make))
    });
    SHARED.run(waiting.chain(refused));
}

fn quota_refuses_pods(case: &Case, make: Make) {
    let quota = case.create(
        objects::object("v1", "ResourceQuota", &case.ns, "none")
            .with(json!({"spec": {"hard": {"pods": "0"}}})),
    );
    case.admin().wait_for(&quota, "in force", |quota| quota["status"]["used"].is_object());
    let workload = case.create(make(&case.ns));
    let finding = case
        .expect_only(&case.finding("stuck-rollout", "replica-failure").name("app").saying("quota"));
    case.admin().delete(&workload);
    case.expect_end(&finding);
}

#[test]
fn a_rollout_that_is_held_on_purpose_or_over_is_quiet() {
    let [deployment, stateful_set, daemon_set] = WORKLOADS.map(|(_, make)| make);
    let on_delete = json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}});
    let holds = [
        ("paused", deployment, json!({"paused": true})),
        (
            "partitioned",
            stateful_set,
            json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
        ),
        ("stateful set on delete", stateful_set, on_delete.clone()),
        ("daemon set on delete", daemon_set, on_delete),
    ];
    let held = holds.map(|(name, make, spec)| {
        row(name, move |case| {
            let workload = case.deploy(hasty(make(&case.ns)));
            case.admin().patch(&workload, json!({"spec": spec}));
            roll_to(case, &workload, Behaviour::Healthy);
            case.let_time_pass();
            case.expect_quiet();
        })
    });
    let over = WORKLOADS.map(|(kind, make)| {
        row(&format!("{kind} fails after its rollout"), move |case| {
            case.deploy(hasty(make(&case.ns)));
            // A pod that fails in its first seconds never came up, and is the rollout's fault.
            case.let_time_pass();
            case.expect_quiet();
            case.lab.kubelet().set_pods(&case.ns, "app", Behaviour::NeverReady);
            case.let_time_pass();
            case.expect_quiet();
        })
    });
    SHARED.run(held.into_iter().chain(over));
}
