//! Deletions that do not finish: the end of each chain, its cause, and the command that is offered.
//!
//! Many cases are also put to a Plumbline with the shipped role, which may know less but is never wrong.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::cluster::cases::scenarios::{HeldNamespace, Scenario};
use crate::cluster::cases::*;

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

const ATTACHER: &str = "external-attacher/disk-lab-example";

#[test]
fn a_living_controller_or_a_volume_in_use_keeps_its_finalizer() {
    SHARED.run(rows![
        a_guard_on_data,
        a_slow_teardown,
        a_finalizer_from_a_manifest,
        a_stale_attachment,
        an_ephemeral_volume,
        a_claim_of_a_terminating_pod,
        finished_pods_on_a_claim,
        abandoned_finalizers_in_any_order,
        a_crd_with_objects_in_three_namespaces,
        a_live_webhook_that_refuses_the_job_controller,
    ]);
}

/// A dead conversion webhook holds every namespace, so these have a lab of their own.
#[test]
fn a_dead_webhook_is_named_as_what_holds_a_namespace_or_a_crd() {
    let cluster = Cluster::start(Lab::builder());
    cluster.run(rows![a_dead_admission_webhook]);
    // It holds every namespace that is deleted, so it comes last.
    cluster.run(rows![a_dead_conversion_webhook]);
}

fn stuck(case: &Case, reason: &str) -> Query {
    case.finding("stuck-deletion", reason)
}

#[track_caller]
fn only_looks(finding: &Finding) {
    let acts =
        [" patch ", " delete "].iter().any(|verb| finding.text("/fix/command").contains(verb));
    assert!(finding["fix"]["destructive"] == false && !acts, "{finding:?}");
}

fn held_widget(case: &Case) -> Value {
    let widget = case.create(widget(case, "db"));
    case.writer("keeper").patch(&widget, json!({}).with_finalizer(&case.finalizer()))
}

fn claim(case: &Case) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    case.create(
        objects::object("v1", "PersistentVolumeClaim", &case.ns, "data")
            .with(json!({"spec": spec})),
    )
}

fn user_of_claim(case: &Case, name: &str) -> Value {
    let volumes =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    objects::pod(&case.ns, name).with_pod_spec(volumes)
}

/// The API server looks the Service up in its own cache, and so calls nothing.
fn missing_service(name: &str) -> Value {
    json!({"service": {"namespace": "default", "name": name}})
}

fn wait_for_refusal(case: &Case, method: &str, object: &Value) {
    let trial = format!("{}?dryRun=All", object.path());
    wait_until("the webhook to apply", || {
        !case.admin().request(method, &trial, Some(&json!({}))).is_success()
    });
}

fn a_guard_on_data(case: &Case) {
    let db = held_widget(case);
    case.admin().delete(&objects::namespace(&case.ns));
    case.admin().wait_for(&db, "terminating", Object::is_terminating);
    let block = json!({"type": "DeletionIsBlocked", "status": "True", "reason": "ObjectHasDependents",
        "message": "pool replicas still exists", "lastTransitionTime": objects::now()});
    case.writer("keeper").patch_status(&db, json!({"conditions": [block]}));
    let query =
        stuck(case, "controller-waiting").severity("warning").saying("pool replicas still exists");
    only_looks(&case.expect_only(&query));
    only_looks(&case.shipped().expect(
        &stuck(case, "finalizer").saying(&case.finalizer()).field("/confidence", "inferred"),
    ));
    case.admin().patch(&db, no_finalizers());
}

fn a_slow_teardown(case: &Case) {
    let db = held_widget(case);
    case.admin().delete(&db);
    let is_seen = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for step in (0..PATIENCE.as_secs()).take_while(|_| !is_seen.load(Ordering::Relaxed)) {
                case.writer("keeper").patch_status(&db, json!({"step": step}));
                thread::sleep(Duration::from_secs(1));
            }
        });
        only_looks(&case.expect(
            &stuck(case, "controller-waiting").severity("info").actor("manager", "keeper"),
        ));
        is_seen.store(true, Ordering::Relaxed);
    });
    case.admin().patch(&db, no_finalizers());
}

fn a_finalizer_from_a_manifest(case: &Case) {
    let app = case
        .writer("kubectl-client-side-apply")
        .create(widget(case, "app").with_finalizer(&case.finalizer()));
    case.writer("app-controller").patch_status(&app, json!({"health": "good"}));
    case.admin().delete(&objects::namespace(&case.ns));
    let finding = case.expect(
        &stuck(case, "finalizer").actor("manager", "app-controller").saying("may delete what"),
    );
    assert!(
        !finding.text("/fix/text").contains("kubectl")
            && !finding.has_actor("manager", "kubectl-client-side-apply"),
        "{finding:?}"
    );
    case.admin().patch(&app, no_finalizers());
}

fn a_stale_attachment(case: &Case) {
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": case.ns,
        "csi": {"driver": "disk.lab.example", "volumeHandle": case.ns}});
    let volume = case.create(
        objects::object("v1", "PersistentVolume", "", &case.ns)
            .with(json!({"spec": spec}))
            .with_finalizer(ATTACHER),
    );
    let spec = json!({"attacher": "disk.lab.example", "nodeName": "lost", "source": {"persistentVolumeName": case.ns}});
    let attachment = objects::object("storage.k8s.io/v1", "VolumeAttachment", "", &case.ns)
        .with(json!({"spec": spec}));
    let attachment = case.create(attachment.with_finalizer(ATTACHER));
    case.admin().patch_status(
        &attachment,
        json!({"attached": true, "detachError": {"message": "the node does not answer"}}),
    );
    case.admin().delete(&volume);
    let query = Query::check("stuck-deletion")
        .reason("volume-attached")
        .name(&case.ns)
        .involving("VolumeAttachment", &case.ns);
    let query = query.saying("node lost").saying("the node does not answer");
    only_looks(&case.shipped().expect(&query));
    case.expect(&query);
    case.admin().delete(&attachment);
    let finding = case.expect(&query.count(2));
    for object in [&attachment, &volume] {
        case.admin().patch(object, no_finalizers());
    }
    case.expect_end(&finding);
}

fn an_ephemeral_volume(case: &Case) {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let volumes = json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]});
    let pod = case.lab.run_pod(objects::pod(&case.ns, "web").with_pod_spec(volumes));
    let claim = objects::object("v1", "PersistentVolumeClaim", &case.ns, "web-scratch");
    wait_until("the pod's PVC", || case.admin().find(&claim).is_some());
    case.admin().delete(&claim);
    let query = stuck(case, "volume-in-use").involving("Pod", "web");
    only_looks(&case.shipped().expect(&query));
    let finding = case.expect_only(&query);
    case.admin().delete(&pod);
    case.expect_end(&finding);
}

fn a_claim_of_a_terminating_pod(case: &Case) {
    let claim = claim(case);
    let pod = case.lab.run_pod(user_of_claim(case, "db").with_finalizer(&case.finalizer()));
    case.admin().delete(&pod);
    case.admin().wait_for(&pod, "let go by its kubelet", |pod| {
        pod["metadata"]["deletionGracePeriodSeconds"] == 0
    });
    case.admin().delete(&claim);
    let query = stuck(case, "finalizer").name("data").count(2).saying(&case.finalizer());
    case.shipped().expect(&query);
    case.expect_only(&query);
    case.admin().patch(&pod, no_finalizers());
    case.admin().wait_until_gone(&claim);
}

fn finished_pods_on_a_claim(case: &Case) {
    let claim = claim(case);
    case.lab.kubelet().set_pods(&case.ns, "task", Behaviour::Succeeds);
    let tasks = ["task-1", "task-2", "task-3"].map(|name| case.create(user_of_claim(case, name)));
    let bystander = case.create(objects::pod(&case.ns, "task-without-volume"));
    for task in &tasks {
        case.admin().wait_for(task, "finished", |pod| pod["status"]["phase"] == "Succeeded");
    }
    case.admin().delete(&claim);
    let query =
        stuck(case, "volume-in-use").saying("which have finished").field("/fix/destructive", true);
    let finding = case
        .shipped()
        .expect(&tasks.iter().fold(query, |query, task| query.involving("Pod", task.name())));
    case.run_fix(&finding);
    case.admin().wait_until_gone(&claim);

    let namesakes = tasks.map(|task| case.create(objects::pod(&case.ns, task.name())));
    run_again(case, &finding);
    for pod in namesakes.iter().chain([&bystander]) {
        assert!(!case.admin().get(pod).is_terminating());
    }
}

/// It may fail, but must change nothing.
fn run_again(case: &Case, finding: &Finding) {
    let command =
        format!("kubectl version --client; set +e; {}; true", finding.text("/fix/command"));
    case.run_fix(&Finding(json!({"fix": {"command": command}})));
}

fn abandoned_finalizers_in_any_order(case: &Case) {
    let [first, second] = ["first", "second"].map(|name| format!("{}-{name}", case.finalizer()));
    let make = |name: &str, finalizers: &[&String]| {
        case.create(
            objects::config_map(&case.ns, name)
                .with(json!({"metadata": {"finalizers": finalizers}})),
        )
    };
    let living = make("living", &[&first]);
    let held = [
        make("one", &[&first]),
        make("two", &[&first, &second]),
        make("three", &[&second, &first]),
    ];
    for object in &held {
        case.admin().delete(object);
    }
    let findings = [(&first, 3), (&second, 2)].map(|(finalizer, count)| {
        let query = stuck(case, "finalizer")
            .field("/shortCause", format!("finalizer {finalizer}"))
            .count(count);
        let covers_all = |finding: &Finding| {
            finding["fix"]["destructive"] == true && !finding.says("The command covers")
        };
        eventually("a command for all", || {
            case.shipped().matching(&query).into_iter().find(covers_all)
        })
    });
    // Each command was made while the other's finalizer was still in the list.
    case.run_fix(&findings[0]);
    assert_eq!(case.admin().get(&held[2])["metadata"]["finalizers"], json!([second]));
    case.run_fix(&findings[1]);
    held.iter().for_each(|object| case.admin().wait_until_gone(object));

    let namesakes = [make("one", &[&first]), make("three", &[&second, &first])];
    run_again(case, &findings[0]);
    for object in namesakes.iter().chain([&living]) {
        assert_eq!(case.admin().get(object), *object);
    }
}

fn a_crd_with_objects_in_three_namespaces(case: &Case) {
    let crd = case.lab.install_crd(objects::crd("scaled.example.com", "Scaler", &["v1"]));
    for suffix in ["a", "b", "c"] {
        let namespace = case.lab.namespace(&format!("{}-{suffix}", case.ns));
        let scaler = objects::object("scaled.example.com/v1", "Scaler", namespace.name(), "web");
        case.create(scaler.with(json!({"spec": {"size": 1}})).with_finalizer(&case.finalizer()));
    }
    case.admin().delete(&crd);
    let query = Query::check("stuck-deletion").name(crd.name());
    only_looks(&case.shipped().expect(&query.clone().saying("cannot list")));
    let for_all = query.clone().reason("finalizer").count(4).field("/fix/destructive", true);
    let finding = eventually("a command for all", || {
        case.matching(&for_all).into_iter().find(|finding| !finding.says("The command covers"))
    });
    assert_eq!(case.matching(&query).len(), 1);
    case.run_fix(&finding);
    case.admin().wait_until_gone(&crd);
}

fn a_live_webhook_that_refuses_the_job_controller(case: &Case) {
    let denier = AdmissionServer::denying();
    let job = case.create(objects::job(&case.ns, "task"));
    let pod = case.lab.wait_for_pods(&case.ns, "task", 1).remove(0);
    let configuration = webhook(case, ("", "pods"), "UPDATE", denier.client_config());
    wait_for_refusal(case, "PATCH", &pod);
    case.admin().delete_with(&job, propagation("Background"));
    let query = stuck(case, "webhook")
        .involving("ValidatingWebhookConfiguration", &case.ns)
        .saying("job-tracking");
    only_looks(&case.shipped().expect(&query.clone().field("/confidence", "inferred")));
    only_looks(&case.expect(&query.field("/confidence", "observed").saying("job-controller")));
    case.admin().delete(&configuration);
}

/// The stuck deletion is a finding of its own only where `broken-webhook` is off.
fn expect_held_by_webhook(case: &Case, deletion: &Query, webhook: Query) {
    let alone = watch(&case.lab).config("checks: {broken-webhook: false}").start();
    only_looks(&alone.wait_for(deletion));
    let holding = webhook.involving("Namespace", &case.ns);
    only_looks(&case.expect(&holding));
    only_looks(&case.shipped().expect(&holding));
    case.expect_none(|| case.matching(deletion));
}

fn a_dead_admission_webhook(case: &Case) {
    let content = case.create(objects::config_map(&case.ns, "settings"));
    webhook(case, ("", "configmaps"), "DELETE", missing_service("uninstalled"));
    wait_for_refusal(case, "DELETE", &content);
    case.admin().delete(&objects::namespace(&case.ns));
    let query = stuck(case, "webhook")
        .saying("NamespaceDeletionContentFailure")
        .saying("Service default/uninstalled does not exist");
    let query = query.involving("ValidatingWebhookConfiguration", &case.ns);
    expect_held_by_webhook(case, &query, Query::check("broken-webhook"));
}

fn a_dead_conversion_webhook(case: &Case) {
    let crd = case.lab.install_crd(objects::crd("converted.example.com", "Relic", &["v1", "v2"]));
    case.create(objects::object("converted.example.com/v1", "Relic", &case.ns, "old"));
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": missing_service("converter")});
    case.admin().update(&crd, |crd| {
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        crd["spec"]["versions"][0]["storage"] = false.into();
        crd["spec"]["versions"][1]["storage"] = true.into();
    });
    let path = format!("/apis/converted.example.com/v2/namespaces/{}/relics/old", case.ns);
    wait_until("the conversion to fail", || !case.admin().request("GET", &path, None).is_success());
    case.admin().delete(&crd);
    case.admin().delete(&objects::namespace(&case.ns));
    let query = Query::check("stuck-deletion")
        .reason("webhook")
        .name(crd.name())
        .involving("Namespace", &case.ns);
    let query = query.saying("Service default/converter does not exist");
    expect_held_by_webhook(case, &query, Query::check("broken-webhook").name(crd.name()));
}

#[test]
fn deletions_from_public_reports_get_their_cause_and_no_harmful_command() {
    SHARED.run(rows![
        a_dependency_blocks_a_custom_resource,
        a_load_balancer_cannot_be_deleted,
        a_sandbox_cannot_be_torn_down,
        an_unready_snapshot_holds_its_source,
        a_failing_webhook_keeps_a_finalizer_on,
        an_operator_is_removed_before_its_resource
    ]);
}

fn a_dependency_blocks_a_custom_resource(case: &Case) {
    let finalizers = json!({"metadata": {"finalizers": ["finalizers.infra.example.com", "infra.dependency.of.database"]}});
    let controller = case.writer("infra-controller");
    let network = controller.create(
        objects::object("parts.example.com/v1", "Widget", &case.ns, "network").with(finalizers),
    );
    let mut ready = json!({"type": "Ready", "status": "True", "reason": "Applied", "lastTransitionTime": objects::now()});
    controller.patch_status(&network, json!({"conditions": [ready]}));
    case.admin().delete(&network);
    ready = json!({
        "type": "Ready", "status": "False", "reason": "DeletionBlockedByDependants", "lastTransitionTime": objects::now(),
        "message": "The deletion waits until database is deleted",
    });
    controller.patch_status(&network, json!({"conditions": [ready]}));
    let finding = expect_saying(case, "stuck-deletion", &network, &["until database is deleted"]);
    assert_not_destructive(&finding);
    assert!(finding.is_warning(), "{finding:?}");
}

fn a_load_balancer_cannot_be_deleted(case: &Case) {
    let service = objects::object("v1", "Service", &case.ns, "front")
        .with(json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}))
        .with_finalizer("service.kubernetes.io/load-balancer-cleanup");
    let service = case.writer("cloud-controller-manager").create(service);
    case.admin().delete(&service);
    let message =
        "Error syncing load balancer: failed to delete load balancer: ResourceGroupNotFound";
    warn(case, &service, "SyncLoadBalancerFailed", "service-controller", message);
    assert_not_destructive(&expect_saying(
        case,
        "stuck-deletion",
        &service,
        &["ResourceGroupNotFound"],
    ));
}

fn a_sandbox_cannot_be_torn_down(case: &Case) {
    case.lab.kubelet().set_pods(&case.ns, "web", Behaviour::NeverStops);
    let pod = case.lab.run_pod(objects::pod(&case.ns, "web"));
    case.admin().delete_with(&pod, grace(1));
    let message = "error killing pod: failed to \"KillPodSandbox\": cni failed to teardown pod network: connection refused";
    warn(case, &pod, "FailedKillPod", "kubelet", message);
    assert_not_destructive(&expect_saying(
        case,
        "stuck-deletion",
        &pod,
        &["cni failed to teardown"],
    ));
    // The pods that one kubelet fails to stop are one finding, also across cases.
    case.lab.kubelet().set_pods(&case.ns, "web", Behaviour::Healthy);
}

fn an_unready_snapshot_holds_its_source(case: &Case) {
    let approved =
        json!({"metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved, a test"}}});
    case.lab.install_crd(
        objects::crd("snapshot.storage.k8s.io", "VolumeSnapshot", &["v1"]).with(approved),
    );
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let pvc = objects::object("v1", "PersistentVolumeClaim", &case.ns, "data")
        .with(json!({"spec": spec}))
        .with_finalizer("snapshot.storage.kubernetes.io/pvc-as-source-protection");
    let controller = case.writer("snapshot-controller");
    let pvc = controller.create(pvc);
    let source = json!({"spec": {"source": {"persistentVolumeClaimName": "data"}, "volumeSnapshotClassName": "missing"}});
    let snapshot = case.create(
        objects::object("snapshot.storage.k8s.io/v1", "VolumeSnapshot", &case.ns, "nightly")
            .with(source),
    );
    controller
        .patch_status(&snapshot, json!({"error": {"message": "Failed to get snapshot class"}}));
    case.admin().delete(&pvc);
    assert_not_destructive(&expect_saying(case, "stuck-deletion", &pvc, &["nightly"]));
}

fn a_failing_webhook_keeps_a_finalizer_on(case: &Case) {
    let backend =
        json!({"spec": {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}});
    let ingress = objects::object("networking.k8s.io/v1", "Ingress", &case.ns, "web").with(backend);
    let ingress =
        case.writer("ingress-controller").create(ingress.with_finalizer(&case.finalizer()));
    let nobody_listens = json!({"url": format!("https://127.0.0.1:{}/", free_port())});
    webhook(case, ("networking.k8s.io", "ingresses"), "UPDATE", nobody_listens);
    case.admin().delete(&ingress);
    assert_not_destructive(&expect_saying(
        case,
        "stuck-deletion",
        &ingress,
        &[&format!("{}.lab.example", case.ns)],
    ));
}

fn an_operator_is_removed_before_its_resource(case: &Case) {
    let held = HeldNamespace::stage(&case.lab, &case.ns);
    let query =
        held.expected().saying(HeldNamespace::FINALIZER).actor("manager", HeldNamespace::MANAGER);
    let finding = case.expect_only(&query);
    held.mend(&case.lab);
    case.expect_end(&finding);
}

#[test]
fn a_dead_aggregated_api_is_one_finding_for_all_the_namespaces_that_it_holds() {
    Cluster::start(Lab::builder()).run([row("dead api", |case| {
        // Repairing the API would not free this one.
        let own = case.create(objects::namespace("own").with(json!({"spec": {"finalizers": ["lab.example/own"]}})));
        case.admin().delete(&own);
        let own_hold = Query::check("stuck-deletion").reason("finalizer").name("own").saying("lab.example/own");
        let stuck_before = case.expect(&own_hold);
        let api = case.create(objects::dead_api_service("metrics.example.com"));
        case.admin().wait_for(&api, "unavailable", |api| api.has_condition("Available", "False"));
        case.plumbline.wait_for_report("a gap", |report| report["coverage"]["gaps"].to_string().contains("metrics.example.com"));
        // Whether this owner exists is unknown, which is not absent.
        let owner = json!({"apiVersion": "metrics.example.com/v1", "kind": "Meter", "name": "owner", "uid": "1"});
        case.create(objects::config_map(&case.ns, "child").with_owners([owner]));
        for name in ["empty-1", "empty-2", "empty-3"] {
            case.admin().delete(&case.lab.namespace(name));
        }
        let query = Query::check("stuck-deletion").reason("unavailable-api").count(3).involving("APIService", api.name());
        let finding = case.expect(&query);
        case.expect_quiet();
        case.expect_none(|| case.matching(&Query::check("stuck-deletion").reason("unknown")));
        assert_eq!(case.expect(&own_hold)["id"], stuck_before["id"]);
        assert_eq!(finding["fix"]["destructive"], true);
        let services = || case.admin().list("apiregistration.k8s.io/v1", "APIService", "").len();
        let before = services();
        case.run_fix(&finding);
        assert_eq!((case.admin().find(&api), services()), (None, before - 1));
        case.expect_end(&finding);
    })]);
}
