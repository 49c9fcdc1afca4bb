//! Rollouts that do not finish, their causes, and those that are held on purpose.

use crate::cluster::cases::*;

pub type Make = fn(&str) -> Value;

pub const WORKLOADS: [(&str, Make); 3] = [
    ("deployment", |ns| objects::deployment(ns, "app", 2)),
    ("stateful set", |ns| objects::stateful_set(ns, "app", 2)),
    ("daemon set", |ns| objects::daemon_set(ns, "app")),
];

/// Only a Deployment has a deadline.
fn with_short_deadline(workload: Value) -> Value {
    let deadline = (workload["kind"] == "Deployment").then_some(3);
    workload.with(json!({"spec": {"progressDeadlineSeconds": deadline}}))
}

/// A merge patch that lifts a pause, a partition or OnDelete.
pub fn unheld() -> Value {
    json!({"spec": {"paused": null, "updateStrategy": null}})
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
                let workload = case.deploy(with_short_deadline(make(&case.ns)));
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
            let workload = case.deploy(with_short_deadline(make(&case.ns)));
            case.admin().patch(&workload, json!({"spec": spec}));
            let image = roll_to(case, &workload, Behaviour::Healthy);
            case.let_time_pass();
            case.expect_quiet();

            case.lab.kubelet().set_image(&image, Behaviour::NeverReady);
            case.admin().patch(&workload, unheld());
            case.expect(&Query::check("stuck-rollout").namespace(&case.ns));
            case.admin().delete(&workload);
        })
    });
    let over = WORKLOADS.map(|(kind, make)| {
        row(&format!("{kind} fails after its rollout"), move |case| {
            let workload = case.deploy(with_short_deadline(make(&case.ns)));
            // A pod that fails in its first seconds never came up, and is the rollout's fault.
            case.let_time_pass();
            case.expect_quiet();
            case.lab.kubelet().set_pods(&case.ns, "app", Behaviour::NeverReady);
            case.expect_only(&case.finding("stuck-owner", "unavailable").severity("info"));

            roll_to(case, &workload, Behaviour::NeverReady);
            case.expect(&Query::check("stuck-rollout").namespace(&case.ns));
            case.admin().delete(&workload);
        })
    });
    SHARED.run(held.into_iter().chain(over));
}

#[test]
fn a_stuck_rollout_is_traced_to_what_holds_it() {
    SHARED.run(rows![
        multi_attach,
        denying_policy,
        long_min_ready_seconds,
        foreign_owner,
        anti_affinity_leaves_no_node_for_the_surge,
        a_corrected_stateful_set_keeps_its_broken_pod
    ]);
}

fn multi_attach(case: &Case) {
    let volumes =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let app = objects::deployment(&case.ns, "app", 1).with_pod_spec(volumes);
    let app = case.deploy(app.with(json!({"spec": {"progressDeadlineSeconds": 3}})));
    let old_pod = case.lab.wait_for_pods(&case.ns, "app", 1).remove(0);
    let image = format!("registry.example/{}", case.ns);
    case.lab.kubelet().set_image(&image, Behaviour::Waiting("ContainerCreating"));
    case.admin().patch(&app, json!({}).with_image(&image));
    let new_pod = poll(PATIENCE, || {
        let pods = case.admin().list("v1", "Pod", &case.ns);
        pods.into_iter().find(|pod| pod.name() != old_pod.name())
    });
    let event = objects::event(
        &new_pod.unwrap(),
        "attach",
        "FailedAttachVolume",
        "attachdetach-controller",
    );
    case.create(event.with(json!({"message": "Multi-Attach error for volume \"pv-1\""})));

    let stuck = case.finding("stuck-rollout", "deadline-exceeded");
    let finding = case.expect_only(&stuck.saying("Multi-Attach").saying("Recreate"));
    assert!(finding.involves("Pod", old_pod.name()) && !finding.says("undo"), "{finding:?}");
    case.run_fix(&finding);
    case.admin().wait_until_gone(&old_pod);
    case.lab.kubelet().set_image(&image, Behaviour::Healthy);
    case.expect_end(&finding);
}

fn denying_policy(case: &Case) {
    let admission = |kind, spec| {
        let object = objects::object("admissionregistration.k8s.io/v1", kind, "", &case.ns);
        case.create(object.with(json!({"spec": spec})))
    };
    let like = &objects::webhook(&case.ns, "CREATE", "pods")["webhooks"][0];
    let matches =
        json!({"resourceRules": like["rules"], "namespaceSelector": like["namespaceSelector"]});
    let policy = json!({"matchConstraints": matches, "validations": [{"expression": "false"}]});
    admission("ValidatingAdmissionPolicy", policy);
    let binding = json!({"policyName": case.ns, "validationActions": ["Deny"]});
    admission("ValidatingAdmissionPolicyBinding", binding);
    let trial = format!("/api/v1/namespaces/{}/pods?dryRun=All", case.ns);
    wait_until("the policy to apply", || {
        case.admin().request("POST", &trial, Some(&objects::pod(&case.ns, "trial"))).status == 422
    });
    let set = case.create(objects::stateful_set(&case.ns, "app", 1));
    let named = format!("denied by ValidatingAdmissionPolicy {}", case.ns);
    let finding = case.expect(&case.finding("stuck-rollout", "replica-failure").saying(&named));
    assert!(!finding.says("quota"), "{finding:?}");
    case.admin().delete(&set);
}

fn long_min_ready_seconds(case: &Case) {
    let set = objects::stateful_set(&case.ns, "app", 2);
    let set = case.create(set.with(json!({"spec": {"minReadySeconds": 3600}})));
    case.lab.wait_for_pods(&case.ns, "app", 1);
    case.let_time_pass();
    case.expect_quiet();

    case.lab.kubelet().set_pods(&case.ns, "app-1", Behaviour::Waiting("ImagePullBackOff"));
    case.admin().patch(&set, json!({"spec": {"minReadySeconds": 0}}));
    case.expect(&case.finding("stuck-rollout", "no-progress"));
}

fn foreign_owner(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "canary", Behaviour::Waiting("ImagePullBackOff"));
    let owner = case.create(objects::object("parts.example.com/v1", "Widget", &case.ns, "shop"));
    case.create(objects::replica_set(&case.ns, "canary", 1).with_owners([owner.reference()]));
    case.expect_quiet();
    let late =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    case.admin().patch_status(&owner, json!({"conditions": [late]}));
    let stuck = case.finding("stuck-rollout", "deadline-exceeded").name("shop");
    let finding = case.expect(&stuck.saying("ImagePullBackOff"));
    case.admin().patch_status(&owner, json!({"conditions": []}));
    case.expect_end(&finding);
}

fn anti_affinity_leaves_no_node_for_the_surge(case: &Case) {
    let apart = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}});
    let web = case.deploy(objects::deployment(&case.ns, "web", 3).with_pod_spec(affinity));
    let image = format!("registry.example/{}", case.ns);
    case.lab.kubelet().set_image(&image, Behaviour::Manual);
    case.admin().patch(&web, json!({"spec": {"progressDeadlineSeconds": 3}}).with_image(&image));
    let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == *image;
    let pod = eventually("the new pod", || {
        case.admin().list("v1", "Pod", &case.ns).into_iter().find(is_new)
    });
    let message =
        "0/3 nodes are available: 3 node(s) didn't satisfy existing pods anti-affinity rules.";
    let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    case.admin().patch_status(&pod, json!({"conditions": [unscheduled]}));
    warn(case, &pod, "FailedScheduling", "default-scheduler", message);
    let finding = expect_saying(case, "stuck-rollout", &web, &["anti-affinity", "maxUnavailable"]);
    assert!(!finding.says("rollout undo"), "{finding:?}");
}

fn a_corrected_stateful_set_keeps_its_broken_pod(case: &Case) {
    let typo = format!("registry.example/{}", case.ns);
    case.lab.kubelet().set_image(&typo, Behaviour::Waiting("ImagePullBackOff"));
    let set = case.create(objects::stateful_set(&case.ns, "db", 2).with_image(&typo));
    eventually("its first pod", || case.admin().find(&objects::pod(&case.ns, "db-0")));
    case.admin().patch(&set, json!({}).with_image(objects::IMAGE));
    let finding = expect_saying(case, "stuck-rollout", &set, &["db-0", "earlier template"]);
    assert!(!finding.says("rollout undo"), "{finding:?}");
    assert!(finding.says("delete the pod"), "{finding:?}");
    case.admin().delete(&objects::pod(&case.ns, "db-0"));
    case.lab.wait_for_rollout(&set);
}

#[test]
fn a_missing_service_account_is_named() {
    Cluster::start(Lab::builder().with_service_account_admission())
        .run(rows![a_rollback_deleted_the_service_account]);
}

fn a_rollback_deleted_the_service_account(case: &Case) {
    let account = case.create(objects::object("v1", "ServiceAccount", &case.ns, "web"));
    let web = case.deploy(
        objects::deployment(&case.ns, "web", 2).with_pod_spec(json!({"serviceAccountName": "web"})),
    );
    case.admin().delete(&account);
    let trial = objects::pod(&case.ns, "trial").with_pod_spec(json!({"serviceAccountName": "web"}));
    let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", case.ns);
    wait_until("admission to miss it", || {
        case.admin().request("POST", &path, Some(&trial)).status == 403
    });
    case.admin().delete(&case.lab.wait_for_pods(&case.ns, "web", 2)[0]);
    let finding = expect_saying(case, "stuck-rollout", &web, &["error looking up service account"]);
    assert!(!finding.says("quota") && !finding.says("rollout undo"), "{finding:?}");
}
