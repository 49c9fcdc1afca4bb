//! Every way to delete a pod, who did it, and which pods share a finding.
//!
//! The actor comes from an audit log at Metadata level, which shows no grace period.

use std::time::{Duration, Instant};

use crate::cluster::cases::scenarios::{ForcedPod, Scenario};
use crate::cluster::cases::*;

fn running(case: &Case) -> Value {
    case.lab.run_pod(objects::pod(&case.ns, "victim"))
}

fn behaving(case: &Case, behaviour: Behaviour) -> Value {
    case.lab.kubelet().set_pods(&case.ns, "victim", behaviour);
    case.create(objects::pod(&case.ns, "victim"))
}

fn slow_to_stop(case: &Case) -> Value {
    case.lab.kubelet().set_pods(&case.ns, "victim", Behaviour::NeverStops);
    running(case)
}

fn on_own_node(case: &Case, kubelet: &str, pod: Value) -> Value {
    case.lab.add_node(&case.ns, kubelet);
    case.lab.run_pod(pod.with_pod_spec(json!({"nodeName": case.ns})))
}

fn robot(case: &Case) -> Client {
    case.writer("robot/1.0")
}

fn by_robot(case: &Case, reason: &str) -> Query {
    case.finding("force-delete", reason)
        .actor("user", &case.robot().name)
        .actor("userAgent", "robot/1.0")
}

type Act = fn(&Case);

#[test]
fn every_route_to_a_force_delete_is_reported_with_its_actor() {
    let routes: [(&str, Act); 8] = [
        ("in the body", |case| drop(robot(case).force_delete(&running(case)))),
        ("in the query", |case| {
            drop(robot(case).send(
                "DELETE",
                &(running(case).path() + "?gracePeriodSeconds=0"),
                None,
            ))
        }),
        ("in the foreground", |case| {
            drop(robot(case).delete_with(&running(case), grace(0).with(propagation("Foreground"))))
        }),
        ("by eviction", |case| assert_eq!(robot(case).evict(&running(case), grace(0)).status, 201)),
        ("by collection", |case| {
            running(case);
            robot(case).force_delete(&format!("/api/v1/namespaces/{}/pods", case.ns));
        }),
        ("while it is pending", |case| {
            let pod = behaving(case, Behaviour::Waiting("ContainerCreating"));
            robot(case).force_delete(&case.admin().wait_for(
                &pod,
                "taken up by its kubelet",
                |pod| pod["status"]["containerStatuses"].is_array(),
            ));
        }),
        ("held by a finalizer", |case| {
            let pod = case
                .lab
                .run_pod(objects::pod(&case.ns, "victim").with_finalizer(&case.finalizer()));
            robot(case).force_delete(&pod);
            case.admin().wait_for(&pod, "stopped", |pod| pod["status"]["phase"] != "Running");
            case.admin().patch(&pod, no_finalizers());
        }),
        ("after others failed to", |case| {
            let pod = running(case);
            let stranger = case.lab.client(&User::person("stranger").unprivileged());
            assert_eq!(stranger.request("DELETE", &pod.path(), Some(&grace(0))).status, 403);
            let stale = grace(0).with(json!({"preconditions": {"uid": "another"}}));
            assert_eq!(case.admin().request("DELETE", &pod.path(), Some(&stale)).status, 409);
            robot(case).force_delete(&pod);
            assert_eq!(case.admin().request("DELETE", &pod.path(), Some(&grace(0))).status, 404);
        }),
    ];
    let direct = routes.map(|(name, act)| {
        row(&format!("forced {name}"), move |case| {
            act(case);
            case.expect_only(
                &by_robot(case, "grace-zero").severity("warning").count(1).name("victim"),
            );
        })
    });
    SHARED.run(direct.into_iter().chain(rows![
        escalated_after_a_graceful_delete,
        escalated_on_an_old_kubelet,
        a_stateful_sets_pod_is_critical,
        fifty_pods_of_one_workload,
        two_actors_and_a_reused_name,
        a_person_with_kubectl,
        a_person_who_impersonates,
        zero_in_the_template,
        with_no_audit_log,
        forced_before_the_start_and_still_held,
    ]));
}

fn escalated_after_a_graceful_delete(case: &Case) {
    let pod = slow_to_stop(case);
    case.admin().delete(&pod);
    robot(case).force_delete(&pod);
    let finding = case.expect_only(&by_robot(case, "escalated").severity("warning"));
    assert!(!finding.has_actor("user", "admin"), "{finding:?}");
}

/// The watch cannot tell this from that kubelet's own final delete; the audit log can.
fn escalated_on_an_old_kubelet(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "victim", Behaviour::NeverStops);
    let pod = on_own_node(case, "v1.26.15", objects::pod(&case.ns, "victim"));
    case.admin().delete(&pod);
    robot(case).force_delete(&pod);
    case.expect_only(&by_robot(case, "escalated"));
}

fn a_stateful_sets_pod_is_critical(case: &Case) {
    case.deploy(objects::stateful_set(&case.ns, "kafka", 1));
    robot(case).force_delete(&objects::pod(&case.ns, "kafka-0"));
    case.expect_only(&by_robot(case, "grace-zero").severity("critical").saying("identity"));
}

fn fifty_pods_of_one_workload(case: &Case) {
    case.deploy(objects::deployment(&case.ns, "member", 50));
    let robot = robot(case);
    for pod in case.lab.wait_for_pods(&case.ns, "member", 50) {
        robot.force_delete(&pod);
    }
    case.expect_only(&by_robot(case, "grace-zero").count(50));
}

fn two_actors_and_a_reused_name(case: &Case) {
    case.deploy(objects::stateful_set(&case.ns, "db", 1));
    let other = User::service_account(&case.ns, "other");
    for client in [robot(case), case.lab.client(&other)] {
        client.force_delete(&case.lab.wait_for_pods(&case.ns, "db", 1)[0]);
    }
    case.expect(&by_robot(case, "grace-zero").count(1));
    case.expect(&case.finding("force-delete", "grace-zero").actor("user", &other.name).count(1));
}

fn kubectl_force(case: &Case, flags: &[&str]) {
    running(case);
    let mut kubectl = case.lab.kubectl_command(&User::person("dana"));
    assert!(
        kubectl
            .args(["delete", "pod", "victim", "--force", "-n", &case.ns])
            .args(flags)
            .output()
            .unwrap()
            .status
            .success()
    );
}

fn a_person_with_kubectl(case: &Case) {
    kubectl_force(case, &[]);
    let finding = case.expect_only(
        &case.finding("force-delete", "grace-zero").severity("info").actor("user", "dana"),
    );
    assert!(finding.text("/actors/0/userAgent").starts_with("kubectl/"), "{finding:?}");
}

fn a_person_who_impersonates(case: &Case) {
    kubectl_force(case, &["--as", &case.robot().name, "--as-group", "system:masters"]);
    case.expect_only(&case.finding("force-delete", "grace-zero").actor("user", "dana"));
}

fn zero_in_the_template(case: &Case) {
    case.deploy(
        objects::deployment(&case.ns, "web", 1)
            .with_pod_spec(json!({"terminationGracePeriodSeconds": 0})),
    );
    robot(case).delete(&case.lab.wait_for_pods(&case.ns, "web", 1)[0]);
    let finding = case.expect_only(&case.finding("force-delete", "zero-in-spec").severity("info"));
    assert!(
        finding.says("terminationGracePeriodSeconds")
            && !finding.has_actor("user", &case.robot().name),
        "{finding:?}"
    );
}

fn with_no_audit_log(case: &Case) {
    robot(case).force_delete(&case.lab.run_pod(objects::pod(&case.ns, "before-the-start")));
    let plumbline = watch(&case.lab).args(["-n", &case.ns]).start();
    robot(case).force_delete(&running(case));
    let finding =
        plumbline.wait_for(&case.finding("force-delete", "grace-zero").severity("warning"));
    println!("{}: {}", case.ns, *finding);
    assert!(
        finding.says("--audit-log") && finding.text("/actors/0/user").is_empty(),
        "{finding:?}"
    );
    assert_eq!(plumbline.findings(), [finding]);
}

#[test]
fn deletes_that_only_look_forced_are_quiet() {
    let deletes: [(&str, Act); 15] = [
        ("graceful", |case| drop(robot(case).delete(&running(case)))),
        ("graceful on an old kubelet", |case| {
            robot(case).delete(&on_own_node(case, "v1.26.15", objects::pod(&case.ns, "victim")));
        }),
        ("one second", |case| drop(robot(case).delete_with(&running(case), grace(1)))),
        ("negative grace", |case| drop(robot(case).delete_with(&running(case), grace(-5)))),
        ("kubectl zero without force", |case| {
            case.lab.kubectl(&[
                "delete",
                "pod",
                running(case).name(),
                "--grace-period=0",
                "--wait=false",
                "-n",
                &case.ns,
            ]);
        }),
        ("query that a body overrides", |case| {
            drop(robot(case).delete(&(running(case).path() + "?gracePeriodSeconds=0")))
        }),
        ("shortened to one second", |case| {
            let pod = slow_to_stop(case);
            robot(case).delete(&pod);
            robot(case).delete_with(&pod, grace(1));
            case.lab.kubelet().set_pods(&case.ns, "victim", Behaviour::Healthy);
        }),
        ("unscheduled", |case| {
            drop(robot(case).force_delete(&behaving(case, Behaviour::Unschedulable)))
        }),
        ("finished", |case| {
            let pod = behaving(case, Behaviour::Fails);
            robot(case).force_delete(
                &case.admin().wait_for(&pod, "failed", |pod| pod["status"]["phase"] == "Failed"),
            );
        }),
        ("zero in the spec with a grace", |case| {
            let pod = objects::pod(&case.ns, "victim")
                .with_pod_spec(json!({"terminationGracePeriodSeconds": 0}));
            robot(case).delete_with(&case.lab.run_pod(pod), grace(30));
        }),
        ("graceful with a finalizer", |case| {
            let pod = case
                .lab
                .run_pod(objects::pod(&case.ns, "victim").with_finalizer(&case.finalizer()));
            robot(case).delete(&pod);
            case.admin().wait_for(&pod, "released by its node", |pod| {
                pod["metadata"]["deletionGracePeriodSeconds"] == 0
            });
            case.admin().patch(&pod, no_finalizers());
        }),
        ("graceful eviction", |case| {
            assert_eq!(robot(case).evict(&running(case), json!({})).status, 201)
        }),
        ("mirror pod", |case| {
            let mirror = objects::pod(&case.ns, "victim")
                .with(json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}));
            let pod = on_own_node(
                case,
                case.lab.version(),
                mirror.with_pod_spec(json!({"serviceAccountName": null})),
            );
            case.lab.client(&User::node(&case.ns)).force_delete(&pod);
        }),
        ("node out of service", |case| {
            let pod = on_own_node(case, case.lab.version(), objects::pod(&case.ns, "victim"));
            case.lab.kubelet().set_responsive(&case.ns, false);
            let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
            case.admin().patch(
                &objects::object("v1", "Node", "", &case.ns),
                json!({"spec": {"taints": [taint]}}),
            );
            robot(case).force_delete(&pod);
        }),
        ("node gone", |case| {
            let pod = on_own_node(case, case.lab.version(), objects::pod(&case.ns, "victim"));
            case.lab.kubelet().remove_node(&case.ns);
            robot(case).force_delete(&pod);
        }),
    ];
    let done = deletes.map(|(name, act)| {
        row(name, move |case| {
            act(case);
            case.admin().wait_until_gone(&objects::pod(&case.ns, "victim"));
            case.expect_quiet();
            fires_when_a_running_pod_is_forced(case);
        })
    });
    SHARED.run(done.into_iter().chain(rows![
        a_dry_run,
        a_finalizer_lifted_within_the_grace_period,
        deletes_that_cross_a_binding
    ]));
}

/// That pod alone must be counted, although the same account made the look-alike.
fn fires_when_a_running_pod_is_forced(case: &Case) {
    robot(case).force_delete(&run_pod(case, "control"));
    case.expect(&by_robot(case, "grace-zero").name("control").count(1));
}

fn a_dry_run(case: &Case) {
    robot(case).delete_with(&running(case), grace(0).with(json!({"dryRun": ["All"]})));
    case.expect_quiet();
    fires_when_a_running_pod_is_forced(case);
}

/// The server gives a plain delete of an unscheduled pod grace 0, even if the binding lands in between. The second
/// round shows the watch what that race does, without relying on luck.
fn deletes_that_cross_a_binding(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "", Behaviour::Manual);
    let bind = |pod: &Value| {
        let binding = objects::object("v1", "Binding", "", pod.name())
            .with(json!({"target": {"name": "node-1"}}));
        case.admin().request("POST", &(pod.path() + "/binding"), Some(&binding));
    };
    // Plumbline allows two seconds between the two, so a round that a busy machine stalls may be
    // reported. Each round has an account of its own, and so would be a finding of its own.
    let mut stalled: Vec<String> = Vec::new();
    let mut round = |name: String, act: &dyn Fn(&Client, &Value)| {
        let deleter = case.lab.client(&User::service_account(&case.ns, &name));
        let (pod, start) = (case.create(objects::pod(&case.ns, &name)), Instant::now());
        act(&deleter, &pod);
        let is_prompt = start.elapsed() < Duration::from_secs(1);
        stalled.extend((!is_prompt).then_some(name));
        is_prompt
    };
    for attempt in 0..20 {
        round(format!("raced-{attempt}"), &|deleter, pod| {
            std::thread::scope(|scope| {
                scope.spawn(|| bind(pod));
                deleter.delete(pod);
            });
        });
    }
    let mut attempts = 0..;
    wait_until("a prompt round", || {
        round(format!("staged-{}", attempts.next().unwrap()), &|deleter, pod| {
            bind(pod);
            deleter.force_delete(pod);
        })
    });
    case.lab.kubelet().set_pods(&case.ns, "", Behaviour::Healthy);
    case.let_time_pass();
    case.expect_none(|| {
        let mut findings = case.matching(&Query::default().namespace(&case.ns));
        findings.retain(|finding| !stalled.iter().any(|name| finding["object"]["name"] == *name));
        findings
    });
    fires_when_a_running_pod_is_forced(case);
}

fn a_finalizer_lifted_within_the_grace_period(case: &Case) {
    let pod = slow_to_stop(case);
    case.admin().patch(&pod, json!({}).with_finalizer(&case.finalizer()));
    robot(case).delete_with(&pod, grace(3600));
    case.admin().patch(&pod, no_finalizers());
    case.expect_quiet();
    fires_when_a_running_pod_is_forced(case);
}

fn forced_before_the_start_and_still_held(case: &Case) {
    let pod = slow_to_stop(case);
    case.admin().patch(&pod, json!({}).with_finalizer(&case.finalizer()));
    robot(case).force_delete(&pod);
    let restarted = watch(&case.lab).args(["-n", &case.ns]).start();
    restarted
        .wait_for(&Query::check("force-delete").name("victim").field("/confidence", "inferred"));
}

#[test]
fn a_force_delete_is_judged_by_its_user_its_node_and_its_owner() {
    let users = [
        ("system:admin", "info"),
        ("eks:node-manager", "warning"),
        ("aksService", "warning"),
        ("deployer@project.iam.gserviceaccount.com", "warning"),
    ];
    let by_user = users.map(|(user, severity)| {
        row("forced by a named user", move |case| {
            case.lab.client(&User::person(user)).force_delete(&run_pod(case, "victim"));
            case.expect(&forced(case).actor("user", user).severity(severity));
        })
    });
    SHARED.run(by_user.into_iter().chain(rows![
        a_proxy_impersonates_a_person,
        an_overdue_pod_on_a_dead_node,
        a_virtual_kubelets_last_delete,
        pods_of_an_owner_that_is_no_controller,
        pods_with_no_owner,
        automation_forces_a_pod
    ]));
}

fn run_pod(case: &Case, name: &str) -> Value {
    case.lab.run_pod(objects::pod(&case.ns, name))
}

fn forced(case: &Case) -> Query {
    case.finding("force-delete", "grace-zero")
}

fn never_stopping_on_own_node(case: &Case, name: &str) -> Value {
    case.lab.kubelet().set_pods(&case.ns, name, Behaviour::NeverStops);
    case.lab.run_pod(objects::pod(&case.ns, name).with_pod_spec(json!({"nodeName": case.ns})))
}

fn a_proxy_impersonates_a_person(case: &Case) {
    run_pod(case, "victim");
    let mut kubectl = case.lab.kubectl_command(&case.robot());
    kubectl.args(["delete", "pod/victim", "--force", "-n", &case.ns]);
    assert!(
        kubectl
            .args(["--as=u-dana", "--as-group=system:masters"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let finding = case.expect(&forced(case).actor("impersonating", "u-dana").severity("info"));
    assert!(finding.text("/summary").starts_with("u-dana force-deleted"), "{finding:?}");
}

fn an_overdue_pod_on_a_dead_node(case: &Case) {
    case.lab.add_node(&case.ns, case.lab.version());
    let pod = never_stopping_on_own_node(case, "victim");
    case.lab.kubelet().set_responsive(&case.ns, false);
    case.admin().delete_with(&pod, grace(1));
    case.expect(&Query::check("stuck-deletion").namespace(&case.ns));
    case.writer("storage-manager").force_delete(&pod);
    let escalated = case.finding("force-delete", "escalated").actor("user", &case.robot().name);
    let finding =
        case.expect(&escalated.severity("warning").saying("was not ready").saying("overdue"));
    assert!(finding.says("out-of-service") && !finding.says("unset"), "{finding:?}");
    case.lab.kubelet().remove_node(&case.ns);
}

fn a_virtual_kubelets_last_delete(case: &Case) {
    let node = case.lab.add_node(&case.ns, case.lab.version());
    case.admin().patch(&node, json!({"metadata": {"labels": {"type": "virtual-kubelet"}}}));
    let pod = never_stopping_on_own_node(case, "ending");
    case.admin().delete(&pod);
    case.let_time_pass();
    case.writer("virtual-kubelet").force_delete(&pod);
    case.writer("operator").force_delete(&never_stopping_on_own_node(case, "victim"));
    case.expect_only(&forced(case).name("victim").count(1));
}

fn pods_of_an_owner_that_is_no_controller(case: &Case) {
    let source =
        case.create(objects::object("parts.example.com/v1", "Widget", &case.ns, "catalog"));
    let reference = source.reference().with(json!({"controller": false}));
    let shipped = case.shipped();
    for number in 0..7 {
        let pod =
            objects::pod(&case.ns, &format!("catalog-{number}")).with_owners([reference.clone()]);
        case.writer("operator").force_delete(&case.lab.run_pod(pod));
    }
    let all = forced(case).count(7).involving("Widget", "catalog");
    assert_eq!(case.expect(&all)["id"], shipped.expect(&all)["id"]);
}

fn pods_with_no_owner(case: &Case) {
    for number in 0..14 {
        case.writer("runner").force_delete(&run_pod(case, &format!("task-{number}")));
    }
    case.expect(&forced(case).actor("user", &case.robot().name).count(14));
}

fn automation_forces_a_pod(case: &Case) {
    let forgetful =
        watch(&case.lab).args(["-n", &case.ns]).config("thresholds: {incidentHold: 3s}").start();
    let forced = ForcedPod::stage(&case.lab, &case.ns);
    let query = forced.expected().severity("warning").count(1).actor("user", &forced.operator.name);
    let finding = case.expect(&query.clone().actor("image", ForcedPod::OPERATOR_IMAGE));
    assert!(finding.involves("Pod", forced.victim.name()), "{finding:?}");
    assert!(finding.text("/actors/0/pod").contains(forced.operator_pod.name()), "{finding:?}");
    assert!(finding.text("/actors/0/workload").ends_with("catalog-operator"), "{finding:?}");
    forced.mend(&case.lab);
    case.expect_only(&query);
    forgetful.wait_for_log(&["force-delete", "grace-zero"]);
    forgetful.wait_until_gone(&forced.expected());
}
