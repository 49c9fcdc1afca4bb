//! Deletions that do not finish, each followed to the end of its chain.

use crate::bench::*;

#[test]
fn a_stuck_deletion_is_reported_once_with_the_end_of_its_chain() {
    SHARED.run(rows![
        a_finalizer_nobody_lifts,
        objects_behind_one_finalizer,
        a_foreground_chain_down_to_a_pod,
        a_foreground_delete_that_never_reaches_the_pod,
        an_object_that_owns_itself,
        a_child_that_does_not_block_its_owner,
        an_orphaning_delete_that_admission_stops,
        a_crd_held_by_an_instance,
        a_claim_that_a_pod_uses,
        pods_on_a_dead_node,
        a_long_grace_period_until_it_is_cut_short,
    ]);
}

fn hold(case: &Case, object: &Value) {
    case.writer("keeper").patch(object, json!({}).with_finalizer(&case.finalizer()));
}

fn held(case: &Case) -> Query {
    Query::check("stuck-deletion")
        .reason("finalizer")
        .saying(&case.finalizer())
        .actor("manager", "keeper")
}

fn a_finalizer_nobody_lifts(case: &Case) {
    let owner = case.create(objects::config_map(&case.ns, "owner"));
    // Its child lives on meanwhile, and is no orphan.
    case.create(objects::config_map(&case.ns, "child").with_owners([owner.reference()]));
    hold(case, &owner);
    case.admin().delete(&owner);
    let finding = case.expect_only(&held(case).name("owner").count(1));
    case.admin().patch(&owner, no_finalizers());
    case.expect_end(&finding);
}

fn objects_behind_one_finalizer(case: &Case) {
    for number in 0..25 {
        let object = case.create(objects::config_map(&case.ns, &format!("held-{number}")));
        hold(case, &object);
        case.admin().delete(&object);
    }
    let finding = case.expect_only(&held(case).count(25));
    assert_eq!(finding["related"].as_array().unwrap().len(), 20);
}

fn a_foreground_chain_down_to_a_pod(case: &Case) {
    let web = case.deploy(
        objects::deployment(&case.ns, "web", 1)
            .with_pod_spec(json!({"terminationGracePeriodSeconds": 1})),
    );
    let pod = case.lab.wait_for_pods(&case.ns, "web", 1).remove(0);
    hold(case, &pod);
    case.admin().delete_with(&web, propagation("Foreground"));
    let replica_set = pod["metadata"]["ownerReferences"][0]["name"].as_str().unwrap();
    let finding = case.expect_only(
        &held(case).name("web").involving("ReplicaSet", replica_set).involving("Pod", pod.name()),
    );
    case.admin().patch(&pod, no_finalizers());
    case.expect_end(&finding);
}

fn a_foreground_delete_that_never_reaches_the_pod(case: &Case) {
    let web = case.deploy(objects::deployment(&case.ns, "web", 1));
    let pod = case.lab.wait_for_pods(&case.ns, "web", 1).remove(0);
    case.refuse("DELETE", &pod);
    case.admin().delete_with(&web, propagation("Foreground"));
    case.expect_only(
        &case.finding("stuck-deletion", "collector").name("web").involving("Pod", pod.name()),
    );
    assert!(!case.admin().get(&pod).is_terminating());
}

fn an_object_that_owns_itself(case: &Case) {
    let object = case.create(objects::config_map(&case.ns, "self"));
    case.admin().patch(&object, json!({}).with_owners([object.reference()]));
    case.expect_quiet();
    case.admin().delete_with(&object, propagation("Foreground"));
    let finding =
        case.expect_only(&case.finding("stuck-deletion", "broken-reference").name("self"));
    case.run_fix(&finding);
    case.admin().wait_until_gone(&object);
    case.expect_end(&finding);
}

fn a_child_that_does_not_block_its_owner(case: &Case) {
    let owner = case.create(objects::config_map(&case.ns, "owner"));
    let reference = owner.reference().with(json!({"blockOwnerDeletion": false}));
    hold(case, &case.create(objects::config_map(&case.ns, "child").with_owners([reference])));
    case.admin().delete_with(&owner, propagation("Foreground"));
    case.admin().wait_until_gone(&owner);
    case.expect_only(&held(case).name("child"));
}

fn an_orphaning_delete_that_admission_stops(case: &Case) {
    let owner = case.create(objects::config_map(&case.ns, "owner"));
    case.refuse(
        "UPDATE",
        &case.create(objects::config_map(&case.ns, "child").with_owners([owner.reference()])),
    );
    case.admin().delete_with(&owner, propagation("Orphan"));
    case.expect_only(&case.finding("stuck-deletion", "collector").name("owner"));
}

fn a_crd_held_by_an_instance(case: &Case) {
    let crd = case.lab.install_crd(objects::crd("held.example.com", "Lease", &["v1"]));
    let instance = case.create(
        objects::object("held.example.com/v1", "Lease", &case.ns, "instance")
            .with(json!({"spec": {"size": 1}})),
    );
    hold(case, &instance);
    case.admin().delete(&crd);
    let finding = case.expect_only(&held(case).name(crd.name()).involving("Lease", "instance"));
    case.admin().patch(&instance, no_finalizers());
    case.expect_end(&finding);
}

fn a_claim_that_a_pod_uses(case: &Case) {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = case.create(
        objects::object("v1", "PersistentVolumeClaim", &case.ns, "data")
            .with(json!({"spec": spec})),
    );
    let volumes =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let pod = case.lab.run_pod(objects::pod(&case.ns, "database").with_pod_spec(volumes));
    case.admin().delete(&claim);
    let finding = case.expect_only(
        &case.finding("stuck-deletion", "volume-in-use").name("data").involving("Pod", "database"),
    );
    case.admin().delete(&pod);
    case.expect_end(&finding);
}

fn pods_on_a_dead_node(case: &Case) {
    let node = &case.ns;
    case.lab.add_node(node, case.lab.version());
    let pods = ["first", "second"].map(|name| {
        case.lab.run_pod(objects::pod(&case.ns, name).with_pod_spec(json!({"nodeName": node})))
    });
    case.lab.kubelet().set_responsive(node, false);
    for pod in &pods {
        case.admin().delete_with(pod, grace(1));
    }
    let finding = case.expect_only(
        &case.finding("stuck-deletion", "node-unresponsive").count(2).involving("Node", node),
    );
    case.lab.kubelet().set_responsive(node, true);
    case.expect_end(&finding);
}

fn a_long_grace_period_until_it_is_cut_short(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "web", Behaviour::NeverStops);
    let web = case.deploy(
        objects::deployment(&case.ns, "web", 1)
            .with_pod_spec(json!({"terminationGracePeriodSeconds": 3600})),
    );
    let pod = case.lab.wait_for_pods(&case.ns, "web", 1).remove(0);
    case.admin().delete_with(&web, propagation("Foreground"));
    case.admin().wait_for(&pod, "terminating", Object::is_terminating);
    let namespace = objects::namespace(&case.ns);
    case.admin().delete(&namespace);
    case.admin().wait_for(&namespace, "looked at by its controller", |it| {
        it["status"]["conditions"].is_array()
    });
    case.expect_quiet();
    case.admin().delete_with(&pod, grace(1));
    let finding = case
        .expect_only(&Query::check("stuck-deletion").name(&case.ns).involving("Pod", pod.name()));
    assert!(finding.says(pod["spec"]["nodeName"].as_str().unwrap()), "{finding:?}");
}
