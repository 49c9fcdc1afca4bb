//! Children that lost their owner or their controller.

use crate::cluster::broken_reference::{misnaming, owners};
use crate::cluster::cases::scenarios::{LeakingChildren, ReleasedPods, Scenario};
use crate::cluster::cases::*;
use crate::support::BINARY;

/// A controller's kind, how to make one, and the kind and number of the children that it leaves.
type Controller = (&'static str, fn(&str) -> Value, &'static str, u64);

const CONTROLLERS: [Controller; 6] = [
    ("deployment", |ns| objects::deployment(ns, "app", 2), "ReplicaSet", 2),
    ("replica set", |ns| objects::replica_set(ns, "app", 2), "Pod", 2),
    ("replication controller", |ns| objects::replication_controller(ns, "app", 2), "Pod", 2),
    ("stateful set", |ns| objects::stateful_set(ns, "app", 2), "Pod", 2),
    ("daemon set", |ns| objects::daemon_set(ns, "app"), "Pod", 3),
    ("job", |ns| objects::job(ns, "app"), "Pod", 1),
];

#[test]
fn released_children_are_found_as_it_happens_and_after_a_restart() {
    let releases = std::sync::Mutex::new(Vec::new());
    let releases = &releases;
    SHARED.run(CONTROLLERS.map(|(name, make, kind, pods)| {
        row(&format!("released by {name}"), move |case| {
            let controller = case.create(make(&case.ns));
            case.lab.wait_for_pods(&case.ns, "app", pods as usize);
            case.admin().delete_with(&controller, propagation("Orphan"));
            let query = case.finding("orphaned-child", "released").field("/object/kind", kind);
            let finding = case.expect_only(&query.clone().field("/confidence", "observed"));
            assert_eq!(case.shipped().expect(&query)["fix"], finding["fix"]);
            releases.lock().unwrap().push((query, finding));
        })
    }));
    let restarted = watch(&SHARED.lab).start();
    for (query, before) in releases.lock().unwrap().iter() {
        let after = restarted.wait_for(&query.clone().field("/confidence", "inferred"));
        println!("after a restart: {}", *after);
        assert_eq!(
            (&after["id"], &after["count"]),
            (&before["id"], &before["count"]),
            "{before:?} became {after:?}"
        );
    }
}

#[test]
fn orphans_are_told_from_objects_that_need_no_owner() {
    SHARED.run(rows![
        a_job_deleted_with_no_policy,
        a_pod_relabelled_out_of_its_selector,
        a_stateful_sets_pod_relabelled,
        admission_keeps_a_child_from_the_collector,
        a_reference_removed_by_hand_is_restored,
        a_replica_set_orphaned_under_its_deployment,
        objects_that_never_had_an_owner,
        a_terminating_child_of_a_deleted_owner,
        pods_lose_their_controller
    ]);
}

fn a_job_deleted_with_no_policy(case: &Case) {
    let job = case.create(objects::job(&case.ns, "import"));
    let pod = case.lab.wait_for_pods(&case.ns, "import", 1).remove(0);
    case.admin().delete_with(&job, json!({}));
    let finding = case.expect_only(&case.finding("orphaned-child", "released").name(pod.name()));
    case.admin().delete(&pod);
    case.expect_end(&finding);
}

fn a_pod_relabelled_out_of_its_selector(case: &Case) {
    case.deploy(objects::deployment(&case.ns, "web", 1));
    let pod = case.lab.wait_for_pods(&case.ns, "web", 1).remove(0);
    case.writer("debugger").patch(&pod, json!({"metadata": {"labels": {"app": "quarantined"}}}));
    let finding = case.expect_only(&case.finding("orphaned-child", "released").name(pod.name()));
    assert!(finding.says("label"), "{finding:?}");
}

fn admission_keeps_a_child_from_the_collector(case: &Case) {
    let owner = case.create(objects::config_map(&case.ns, "owner"));
    let child =
        case.create(objects::config_map(&case.ns, "child").with_owners([owner.reference()]));
    let refusal = case.refuse("DELETE", &child);
    case.admin().delete(&owner);
    let finding = case.expect_only(&case.finding("orphaned-child", "owner-gone").name("child"));
    let trial = case.try_fix(&finding);
    assert!(
        String::from_utf8_lossy(&trial.stderr).contains("ValidatingAdmissionPolicy"),
        "{trial:?}"
    );
    case.admin().delete(&refusal);
    wait_until("the child to go", || {
        matches!(case.admin().request("DELETE", &child.path(), None).status, 200 | 404)
    });
    case.expect_end(&finding);
}

fn a_reference_removed_by_hand_is_restored(case: &Case) {
    case.deploy(objects::deployment(&case.ns, "web", 1));
    let pod = case.lab.wait_for_pods(&case.ns, "web", 1).remove(0);
    case.admin().patch(&pod, json!({}).with_owners([]));
    case.expect_quiet();
    fires_once_no_selector_matches(case, &pod);
}

fn fires_once_no_selector_matches(case: &Case, pod: &Value) {
    case.admin().patch(pod, json!({"metadata": {"labels": {"app": "quarantined"}}}));
    case.expect(&case.finding("orphaned-child", "released").name(pod.name()));
}

fn a_replica_set_orphaned_under_its_deployment(case: &Case) {
    case.deploy(objects::deployment(&case.ns, "web", 2));
    case.admin().delete_with(
        &case.admin().list("apps/v1", "ReplicaSet", &case.ns)[0],
        propagation("Orphan"),
    );
    case.expect_quiet();
    fires_once_no_selector_matches(case, &case.lab.wait_for_pods(&case.ns, "web", 2)[0]);
}

fn objects_that_never_had_an_owner(case: &Case) {
    case.lab.run_pod(objects::pod(&case.ns, "bare"));
    case.create(
        objects::pod(&case.ns, "generated")
            .with(json!({"metadata": {"name": null, "generateName": "generated-"}})),
    );
    case.create(objects::replica_set(&case.ns, "plain", 1));
    case.deploy(objects::deployment(&case.ns, "web", 1));
    let original = case.lab.wait_for_pods(&case.ns, "web", 1).remove(0);
    case.lab.kubectl(&[
        "debug",
        "-n",
        &case.ns,
        original.name(),
        "--copy-to=copy",
        "--image=registry.example/debug",
    ]);
    case.shipped().expect_quiet();
    case.expect_quiet();
    fires_once_no_selector_matches(case, &original);
}

fn a_terminating_child_of_a_deleted_owner(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "web", Behaviour::NeverStops);
    let web = case.deploy(
        objects::deployment(&case.ns, "web", 1)
            .with_pod_spec(json!({"terminationGracePeriodSeconds": 3600})),
    );
    let pod = case.lab.wait_for_pods(&case.ns, "web", 1).remove(0);
    case.admin().delete(&web);
    case.admin().wait_for(&pod, "terminating", Object::is_terminating);
    case.expect_quiet();
}

/// It keeps its name, so the StatefulSet cannot make a replacement.
fn a_stateful_sets_pod_relabelled(case: &Case) {
    case.deploy(objects::stateful_set(&case.ns, "db", 1));
    let relabel = |app: &str| {
        case.admin()
            .patch(&objects::pod(&case.ns, "db-0"), json!({"metadata": {"labels": {"app": app}}}))
    };
    relabel("quarantined");
    case.expect(
        &case.finding("orphaned-child", "released").name("db-0").involving("StatefulSet", "db"),
    );
    relabel("db");
    case.expect_quiet();
}

fn pods_lose_their_controller(case: &Case) {
    let released = ReleasedPods::stage(&case.lab, &case.ns);
    let finding = case.expect_only(&released.expected().saying("frontend").saying("adopted"));
    assert!(released.pods.iter().all(|pod| finding.involves("Pod", pod.name())), "{finding:?}");
    released.mend(&case.lab);
    case.expect_end(&finding);
}

#[test]
fn each_command_for_orphans_does_all_that_it_says_and_no_harm() {
    SHARED.run(rows![
        children_that_outlive_their_owner,
        spent_children_are_deleted_and_their_namesakes_are_not,
        a_new_owner_adopts_the_children,
        a_dead_webhook_keeps_a_child_from_the_collector
    ]);
}

fn children_that_outlive_their_owner(case: &Case) {
    let mut leak = LeakingChildren::stage(&case.lab, &case.ns);
    case.expect(&leak.expected());
    leak.delete_owner(&case.lab);
    case.expect_only(&case.finding("orphaned-child", "owner-gone").count(2));
    leak.recreate_owner(&case.lab);
    let replaced = case.expect_only(&case.finding("orphaned-child", "owner-replaced").count(2));
    leak.mend(&case.lab);
    case.expect_end(&replaced);
    assert!(case.admin().find(&leak.deployment).is_some());
}

fn spent_children_are_deleted_and_their_namesakes_are_not(case: &Case) {
    let owner = create_widget(case, "owner");
    case.lab.kubelet().set_pods(&case.ns, "done", Behaviour::Succeeds);
    let pod = |number| objects::pod(&case.ns, &format!("done-{number}"));
    let pods: Vec<_> =
        (0..6).map(|number| case.create(pod(number).with_owners([misnaming(&owner)]))).collect();
    case.admin().delete(&owner);
    let spent =
        case.finding("orphaned-child", "owner-gone").count(6).field("/fix/destructive", true);
    let finding = case.expect(&spent);
    case.run_fix(&finding);
    assert!(pods.iter().all(|pod| case.admin().find(pod).is_none()));
    case.expect_end(&finding);
    let namesakes: Vec<_> = (0..6).map(|number| case.create(pod(number))).collect();
    assert!(!case.try_fix(&finding).status.success());
    assert!(namesakes.iter().all(|pod| !case.admin().get(pod).is_terminating()));
}

fn a_new_owner_adopts_the_children(case: &Case) {
    let mut leak = LeakingChildren::stage(&case.lab, &case.ns);
    leak.delete_owner(&case.lab);
    case.expect(&case.finding("orphaned-child", "owner-gone").field("/fix/destructive", false));
    leak.recreate_owner(&case.lab);
    let finding = case.expect(&case.finding("orphaned-child", "owner-replaced").count(2));
    case.run_fix(&finding);
    case.expect_end(&finding);
    for child in [&leak.deployment, &leak.config_map] {
        assert_eq!(owners(case, child)[0]["uid"], leak.owner.uid());
    }
}

fn a_dead_webhook_keeps_a_child_from_the_collector(case: &Case) {
    let owner = case.create(objects::object("v1", "ServiceAccount", &case.ns, "owner"));
    let child =
        case.create(objects::config_map(&case.ns, "child").with_owners([owner.reference()]));
    let removed = json!({"service": {"namespace": case.ns, "name": "removed"}});
    let guard = webhook(case, ("", "configmaps"), "DELETE", removed);
    wait_until("the webhook to apply", || {
        case.admin().request("DELETE", &(child.path() + "?dryRun=All"), None).status == 500
    });
    case.admin().delete(&owner);
    let refused = case
        .finding("orphaned-child", "owner-gone")
        .involving("ValidatingWebhookConfiguration", &case.ns);
    let refused = refused.saying("removed does not exist").field("/fix/destructive", false);
    case.shipped().expect(&refused);
    case.expect(&refused);
    case.admin().delete(&guard);
    wait_until("the child to go", || {
        matches!(case.admin().request("DELETE", &child.path(), None).status, 200 | 404)
    });
}

fn owner_and_child(lab: &Lab, owner: Value) -> (Value, Value) {
    lab.namespace(owner.namespace());
    let owner = lab.admin().create(owner);
    let child = lab
        .admin()
        .create(objects::config_map(owner.namespace(), "child").with_owners([owner.reference()]));
    (owner, child)
}

#[test]
fn a_stopped_controller_manager_is_one_finding_and_not_one_an_orphan() {
    let crd = objects::crd("uninstalled.example.com", "Gadget", &["v1"]);
    Cluster::start(Lab::builder().crds([crd.clone()])).run([row("controllers down", |case| {
        let (lab, admin) = (&case.lab, case.admin());
        let web = case.deploy(objects::deployment(&case.ns, "web", 1));
        let families: Vec<_> = (0..12)
            .map(|team| owner_and_child(lab, objects::config_map(&format!("team-{team}"), "owner")))
            .collect();
        let (_, leaked) = owner_and_child(
            lab,
            objects::object("uninstalled.example.com/v1", "Gadget", "gadgets", "owner"),
        );
        lab.stop(Component::ControllerManager);

        for (owner, _) in &families {
            admin.delete(owner);
        }
        admin.patch(&web, template_annotation("release", 2));
        let stalled = case.expect(
            &Query::check("orphaned-child")
                .reason("collector-stalled")
                .severity("critical")
                .count(12),
        );
        let unobserved = case.expect(&case.finding("stuck-rollout", "not-observed").name("web"));
        case.expect_none(|| case.matching(&Query::check("orphaned-child").reason("owner-gone")));

        // With its type gone, no collector will ever find this owner missing.
        admin.delete(&crd);
        admin.wait_until_gone(&crd);
        lab.resume(Component::ControllerManager);
        case.expect_end(&stalled);
        case.expect_end(&unobserved);
        case.expect(
            &Query::check("orphaned-child")
                .reason("owner-gone")
                .namespace("gadgets")
                .saying("uninstalled.example.com"),
        );
        assert!(admin.find(&leaked).is_some());
    })]);
}

#[test]
fn a_collector_that_is_working_through_a_backlog_is_left_alone() {
    let lab = Lab::builder().flag(Component::ControllerManager, "--kube-api-qps=10");
    let lab = lab.flag(Component::ControllerManager, "--kube-api-burst=50").start();
    let plumbline = Plumbline::watch(BINARY).lab(&lab).args(["--settle", "8s"]).start();
    let owner = lab.admin().create(objects::config_map("default", "owner"));
    for number in 0..250 {
        lab.admin().create(
            objects::config_map("default", &format!("child-{number}"))
                .with_owners([owner.reference()]),
        );
    }
    lab.admin().delete(&owner);
    let start = std::time::Instant::now();
    wait_until("the cascade to end", || {
        lab.admin()
            .list("v1", "ConfigMap", "default")
            .iter()
            .all(|it| !it.name().starts_with("child-"))
    });
    assert!(start.elapsed().as_secs() > 8, "the cascade should outlast the settle time");
    assert!(!plumbline.log().contains("orphaned-child"), "{}", plumbline.log());
}
