//! Objects that pile up, and the large batches that are no fault.

use crate::cluster::cases::*;

const LIMIT: usize = 30;

#[test]
fn piles_are_found_and_batches_are_not() {
    // A daemon of its own has the low thresholds, which other cases' objects might reach.
    let growth = format!("thresholds: {{growth: {{objects: {LIMIT}, failedPods: 12}}}}");
    let start = || {
        let daemon = watch(&SHARED.lab).config(&growth);
        daemon.arg("--audit-log").arg(SHARED.lab.audit_log()).start()
    };
    let daemon = start();
    type Story = fn(&Case) -> Option<Query>;
    let stories: [(&str, Story); 7] = [
        ("requests pile up", requests_pile_up),
        ("ownerless objects pile up", ownerless_objects_pile_up),
        ("replica sets multiply", replica_sets_multiply),
        ("rejected pods pile up", rejected_pods_pile_up),
        ("a restore", a_restore),
        ("a workflow", a_workflow),
        ("a cron job", a_cron_job),
    ];
    let staged = std::sync::Mutex::new(Vec::new());
    let (daemon, record) = (&daemon, &staged);
    SHARED.run(stories.map(|(name, story)| {
        row(name, move |case| {
            let expected = story(case).map(|query| daemon.wait_for(&query));
            expected.iter().for_each(|finding| println!("{}: {}", case.ns, **finding));
            record.lock().unwrap().push((case.ns.clone(), expected));
        })
    }));

    // A new process finds the same from creation times, and nothing more.
    let restarted = start();
    wait_past_thresholds(&SHARED.lab, |query| {
        drop((daemon.wait_for(query), restarted.wait_for(query)))
    });
    for (namespace, expected) in staged.into_inner().unwrap() {
        let expected = Vec::from_iter(expected.map(|finding| finding["id"].clone()));
        for plumbline in [daemon, &restarted] {
            let here = || plumbline.matching(&Query::default().namespace(&namespace));
            let is_right = || here().iter().map(|finding| &finding["id"]).eq(&expected);
            assert!(
                poll(PATIENCE, || is_right().then_some(())).is_some(),
                "{namespace}: {:#?}",
                here()
            );
        }
    }
}

#[test]
fn a_chart_with_200_objects_is_no_pile() {
    SHARED.run([row("a large chart", |case| {
        let helm = case.writer("helm");
        for serial in 0..200 {
            helm.create(objects::config_map(&case.ns, &format!("dashboard-{serial}")));
        }
        case.expect_quiet();
    })]);
}

fn generated(object: Value) -> Value {
    let prefix = format!("{}-", object.name());
    object.with(json!({"metadata": {"name": null, "generateName": prefix}}))
}

fn requests_pile_up(case: &Case) -> Option<Query> {
    let owners = ["one", "two"].map(|name| case.create(widget(case, name)));
    let issuer = case.writer("issuer");
    for owner in owners.iter().cycle().take(2 * LIMIT) {
        issuer.create(
            generated(objects::config_map(&case.ns, "request")).with_owners([owner.reference()]),
        );
    }
    let query = case.finding("runaway-growth", "children").name("one").involving("Widget", "two");
    let query = query.count(2 * LIMIT as u64).saying("ConfigMap");
    Some(query.actor("manager", "issuer").actor("user", &case.robot().name))
}

fn ownerless_objects_pile_up(case: &Case) -> Option<Query> {
    let agent = case.writer("agent");
    for _ in 0..LIMIT {
        agent.create(generated(widget(case, "report")));
    }
    let query = case.finding("runaway-growth", "unowned").count(LIMIT as u64);
    Some(query.actor("manager", "agent").actor("user", &case.robot().name))
}

fn replica_sets_multiply(case: &Case) -> Option<Query> {
    let patch = json!([{"op": "add", "path": "/spec/template/spec/hostname", "value": "mutated"}]);
    let webhook = AdmissionServer::patching(&patch, std::time::Duration::from_millis(200));
    let rule = json!({"operations": ["CREATE"], "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["replicasets"]});
    let configuration = objects::object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "",
        &case.ns,
    );
    case.create(configuration.with(json!({"webhooks": [{
        "name": "mutator.lab.example", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": webhook.client_config(), "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": case.ns}},
    }]})));
    let trial = format!("/apis/apps/v1/namespaces/{}/replicasets?dryRun=All", case.ns);
    wait_until("the webhook to apply", || {
        let probe = objects::replica_set(&case.ns, "probe", 0);
        case.admin().request("POST", &trial, Some(&probe)).text.contains("mutated")
    });
    let app = case.create(objects::deployment(&case.ns, "app", 1));
    case.admin()
        .wait_for(&app, "colliding", |app| app["status"]["collisionCount"].as_u64() >= Some(25));
    case.expect_only(&case.finding("runaway-growth", "children"));
    // This ends the loop and keeps the pile.
    case.admin().patch(&app, json!({"spec": {"paused": true, "revisionHistoryLimit": 250}}));
    let query = case.finding("runaway-growth", "children").name("app");
    Some(query.saying("collisionCount").saying("mutator.lab.example"))
}

fn rejected_pods_pile_up(case: &Case) -> Option<Query> {
    case.lab.kubelet().set_pods(&case.ns, "", Behaviour::Manual);
    let on_node = json!({"nodeName": "node-1"});
    let app = case.create(objects::deployment(&case.ns, "app", 1).with_pod_spec(on_node));
    for _ in 0..12 {
        let pending = eventually("another pod", || {
            let mut pods = case.admin().list("v1", "Pod", &case.ns).into_iter();
            pods.find(|pod| pod["status"]["phase"] == "Pending")
        });
        case.admin().patch_status(&pending, json!({"phase": "Failed", "reason": "OutOfcpu"}));
    }
    let query = case.finding("runaway-growth", "failed-pods").name(app.name()).count(12);
    Some(query.saying("OutOfcpu").involving("Node", "node-1"))
}

fn a_restore(case: &Case) -> Option<Query> {
    let restorer = case.writer("restorer");
    for name in ["one", "two"] {
        restorer.create(widget(case, name));
        restorer.create(objects::deployment(&case.ns, name, 0));
    }
    for serial in 0..2 * LIMIT {
        restorer.create(objects::config_map(&case.ns, &format!("settings-{serial}")));
    }
    None
}

/// It keeps a result for each of its pods.
fn a_workflow(case: &Case) -> Option<Query> {
    case.lab.kubelet().set_pods(&case.ns, "", Behaviour::Succeeds);
    let (workflow, controller) = (case.create(widget(case, "workflow")), case.writer("workflows"));
    for serial in 0..2 * LIMIT {
        let name = format!("step-{serial}");
        for step in [objects::pod(&case.ns, &name), objects::config_map(&case.ns, &name)] {
            controller.create(step.with_owners([workflow.reference()]));
        }
    }
    None
}

/// Its controller prunes the runs, which are started by hand to save the minutes between them.
fn a_cron_job(case: &Case) -> Option<Query> {
    let job = |name: &str| objects::job(&case.ns, name).with(json!({"spec": {"completions": 0}}));
    let spec = json!({"schedule": "* * * * *", "jobTemplate": {"spec": job("report")["spec"]}});
    let cron = objects::object("batch/v1", "CronJob", &case.ns, "report");
    let cron = case.create(cron.with(json!({"spec": spec})));
    for run in 0..LIMIT + 5 {
        case.create(job(&format!("report-{run}")).with_owners([cron.reference()]));
    }
    wait_until("pruning", || case.admin().list("batch/v1", "Job", &case.ns).len() < 6);
    None
}
