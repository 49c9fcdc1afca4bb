//! Events that repeat or pour in. The tests write them as client-go's two recorders would.

use crate::cluster::cases::*;

#[test]
fn event_storms_count_rises_and_not_totals() {
    SHARED.run(rows![
        one_event_that_keeps_rising,
        a_rise_through_combined_events,
        a_rise_in_a_series,
        the_pods_of_one_workload,
        one_source_on_many_objects,
        many_events_each_once,
        events_from_another_namespace,
        a_count_that_built_up_before_the_start,
        a_rollouts_own_progress,
    ]);
}

fn subject(case: &Case) -> Value {
    case.create(objects::config_map(&case.ns, "subject"))
}

fn raise(case: &Case, event: &Value, count: u32) {
    case.admin().patch(event, json!({"count": count, "lastTimestamp": objects::now()}));
}

fn repeating(case: &Case) -> Query {
    case.finding("event-storm", "repeating").severity("warning").saying("SyncFailed")
}

fn one_event_that_keeps_rising(case: &Case) {
    let event = case.create(objects::event(&subject(case), "failure", "SyncFailed", "syncer"));
    raise(case, &event, 20);
    case.expect_quiet();
    // The recorder drops writes, and the next one carries the whole count.
    raise(case, &event, 65);
    case.expect_only(&repeating(case).name("subject").saying("syncer"));
}

fn a_rise_through_combined_events(case: &Case) {
    let subject = subject(case);
    let event = |name: &str, message: &str| {
        case.create(
            objects::event(&subject, name, "SyncFailed", "exporter")
                .with(json!({"message": message})),
        )
    };
    for number in 0..9 {
        event(&format!("failure-{number}"), &format!("attempt {number} failed"));
    }
    raise(case, &event("combined", "(combined from similar events): attempt 9 failed"), 16);
    case.expect_only(&repeating(case));
}

fn a_rise_in_a_series(case: &Case) {
    let time = objects::now().replace('Z', ".000000Z");
    let regarding = &objects::event(&subject(case), "", "", "")["involvedObject"];
    let event = case.create(objects::object("events.k8s.io/v1", "Event", &case.ns, "failure").with(json!({
        "regarding": regarding, "type": "Warning", "reason": "SyncFailed", "action": "Sync", "note": "no route",
        "eventTime": time, "reportingController": "example.com/syncer", "reportingInstance": "syncer-0",
    })));
    for count in [2, 40] {
        case.admin().patch(&event, json!({"series": {"count": count, "lastObservedTime": time}}));
    }
    case.expect_only(&repeating(case).saying("example.com/syncer"));
}

fn the_pods_of_one_workload(case: &Case) {
    case.deploy(objects::deployment(&case.ns, "web", 3));
    let pods = case.lab.wait_for_pods(&case.ns, "web", 3);
    for pod in &pods {
        raise(case, &case.create(objects::event(pod, pod.name(), "SyncFailed", "kubelet")), 30);
    }
    let finding = case.expect_only(&repeating(case).involving("Deployment", "web").count(90));
    assert!(pods.iter().all(|pod| finding.involves("Pod", pod.name())), "{finding:?}");
}

fn one_source_on_many_objects(case: &Case) {
    for number in 0..30 {
        let name = format!("app-{number}");
        let subject = case.create(objects::config_map(&case.ns, &name));
        raise(case, &case.create(objects::event(&subject, &name, "SyncFailed", "deployer")), 25);
    }
    case.expect_only(&repeating(case).saying("29 other objects").count(750));
}

fn many_events_each_once(case: &Case) {
    for number in 0..1050 {
        let name = format!("claim-{number}");
        let subject = objects::config_map(&case.ns, &name).with(json!({"metadata": {"uid": name}}));
        case.create(objects::event(&subject, &name, "Nominated", "provisioner"));
    }
    case.expect_only(&Query::check("event-storm").reason("flood").saying("provisioner"));
}

fn events_from_another_namespace(case: &Case) {
    let (subject, other) = (subject(case), format!("{}-other", case.ns));
    case.lab.namespace(&other);
    let event = objects::event(&subject, "failure", "SyncFailed", "syncer");
    raise(case, &case.create(event.clone()), 30);
    let storm = case.expect_only(&repeating(case).count(30));

    // The server compares the two namespaces only for an Event without an eventTime.
    let post = |version: &str, event: &Value| {
        let path = format!("{version}/namespaces/{other}/events");
        case.admin().try_request("POST", &path, Some(event)).unwrap().is_success()
    };
    let time = objects::now().replace('Z', ".000000Z");
    let named = |name: &str| json!({"metadata": {"namespace": other, "name": name}});
    let forged = event.with(named("core")).with(json!({"message": "forged", "count": 500}));
    assert!(!post("/api/v1", &forged));
    let forged = forged.with(json!({
        "eventTime": time, "action": "Sync", "reportingComponent": "syncer", "reportingInstance": "0",
    }));
    assert!(post("/api/v1", &forged));
    assert!(post("/apis/events.k8s.io/v1", &named("new").with(json!({
        "regarding": forged["involvedObject"], "type": "Warning", "reason": "SyncFailed", "action": "Sync", "note": "forged",
        "eventTime": time, "reportingController": "syncer", "reportingInstance": "0",
        "series": {"count": 500, "lastObservedTime": time},
    }))));
    let of_node = json!({"involvedObject": {"kind": "Node", "namespace": ""}});
    assert!(!post("/api/v1", &forged.with(named("node")).with(of_node)));

    for name in ["core", "new"] {
        case.expect(&Query::check("event-storm").namespace(&other).name(name));
    }
    let after = case.expect(&repeating(case).count(30));
    assert_eq!(after.text("/id"), storm.text("/id"));
    assert!(!format!("{after:?}").contains("forged"), "{after:?}");
}

fn a_count_that_built_up_before_the_start(case: &Case) {
    let old = json!({"count": 5000, "firstTimestamp": "2020-01-01T00:00:00Z"});
    let event =
        case.create(objects::event(&subject(case), "failure", "SyncFailed", "importer").with(old));
    let restarted = watch(&case.lab).args(["-n", &case.ns, "-n", "kube-public"]).start();
    raise(case, &event, 5001);
    wait_past_thresholds(&case.lab, |query| drop(restarted.wait_for(query)));
    assert_eq!(restarted.matching(&Query::check("event-storm")), []);
    // Nor does a daemon that first sees it added, as happens when an expired Event is written again.
    case.expect_quiet();
    raise(case, &event, 5030);
    restarted.wait_for(&repeating(case));
}

fn a_rollouts_own_progress(case: &Case) {
    let web = case.deploy(objects::deployment(&case.ns, "web", 1));
    let event = objects::event(&web, "progress", "ScalingReplicaSet", "deployment-controller")
        .with(json!({"type": "Normal"}));
    raise(case, &case.create(event.clone()), 82);
    case.expect_quiet();
    let warning =
        json!({"metadata": {"name": "warning"}, "type": "Warning", "reason": "SyncFailed"});
    raise(case, &case.create(event.with(warning)), 82);
    case.expect(&repeating(case).name("web"));
}
