mod records;

use serde_json::{Value, json};

use crate::k8s::release::Release;
use crate::model::api_use::{ApiName, ServerCount};
use crate::model::observation::Observation;
use crate::model::request::{Action, ApiCall, Caller, Request};
use crate::tests::objects::*;
use crate::tests::world::{World, says};

const BUDGETS: &str = "poddisruptionbudgets.v1beta1.policy";
const AUTOSCALER: &str = "system:serviceaccount:machines:autoscaler";

/// `used` holds the hour of the day, the user and the requests. The current hour is 14.
fn counts(name: &str, release: &str, used: &[(usize, &str, u32)]) -> Obj {
    let hour = |slot: usize| {
        let users = used.iter().filter(|it| it.0 == slot);
        let by_user: Value = users.clone().map(|(_, user, n)| json!({"username": user, "userAgent": "app/1", "requestCount": n, "byVerb": [{"verb": "watch"}]})).collect();
        json!({"requestCount": users.map(|it| it.2).sum::<u32>(), "byNode": [{"byUser": by_user}, {"byUser": null}]})
    };
    let status = json!({"removedInRelease": release, "currentHour": hour(14), "last24h": (0..24).map(hour).collect::<Value>()});
    object("apiserver.openshift.io/v1", "APIRequestCount", name).with("/status", status)
}

fn call(world: &mut World, user: &str, agent: &str, api: &str, verb: &str, unserved: bool) {
    let api = ApiName::parse(api).unwrap();
    let removed_in = api.removal().map(|removal| removal.removed_in);
    let caller = Caller {
        user: user.into(),
        agent: Some(agent.into()),
        pod: Some("autoscaler-2".into()),
        ..Caller::default()
    };
    let (at, action) = (
        world.now().wall,
        Action::CallApi(ApiCall { api, verb: verb.into(), removed_in, unserved }),
    );
    world.apply(Observation::Request(Box::new(Request {
        id: None,
        received: at,
        completed: at,
        caller,
        action,
    })));
    world.wait(0.5);
}

#[test]
fn a_request_count_names_the_caller_and_an_audit_record_adds_its_pod() {
    let mut world = World::new();
    let owner = world.put(&workload("Deployment", "machines/autoscaler"));
    for name in ["machines/autoscaler-1", "machines/autoscaler-2"] {
        world.put(&pod(name).owned_by(&owner).with("/spec/serviceAccountName", "autoscaler"));
    }
    let collector = "system:serviceaccount:kube-system:namespace-controller";
    let used = world.put(&counts(
        BUDGETS,
        "1.25",
        &[(11, AUTOSCALER, 7), (12, collector, 2), (14, AUTOSCALER, 5)],
    ));
    world.wait(2.0);
    let finding = world.expect(&[&format!("warning next-release {BUDGETS} ×12")]);
    world.pin_text("next-release");
    says(
        &finding.cause,
        &[AUTOSCALER, "Deployment/autoscaler", "(watch)", "app/1", "2026-01-01T14:00:00Z"],
    );
    says(&finding.fix.text, &["policy/v1"]);
    assert_eq!(finding.actors[0].image.as_deref(), Some("app:1"));
    assert_eq!((&*finding.namespace, finding.actors[0].pod.as_deref()), ("machines", None));

    world.put(
        &used.with("/status", counts(BUDGETS, "1.25", &[(12, collector, 2)]).0["status"].clone()),
    );
    world.wait(2.0);
    world.expect(&[]);
    world.put(&used);
    call(&mut world, AUTOSCALER, "app/1", BUDGETS, "list", false);
    assert_eq!(
        world.expect(&[&format!("warning next-release {BUDGETS} ×12")]).actors[0].pod.as_deref(),
        Some("autoscaler-2")
    );
}

#[test]
fn the_reason_follows_from_the_release_to_be_ready_for() {
    for (config, release, expected) in [
        ("", "1.25", "warning next-release"),
        ("", "1.100", "info later-release"),
        ("targetVersion: 1.30", "1.29", "warning next-release"),
        ("", "1.9", "warning already-removed"),
    ] {
        let mut world = World::with_config(config);
        world.put(&counts("things.v1alpha1.example.com", release, &[(14, "alice", 1)]));
        world.wait(2.0);
        world.expect(&[&format!("{expected} things.v1alpha1.example.com ×1")]);
        if expected.ends_with("later-release") {
            world.pin_text("later-release");
        }
    }
}

#[test]
fn the_control_plane_plumbline_and_old_or_harmless_use_are_left_out() {
    let mut world = World::with_config("thresholds: {apiUseWindow: 4h}");
    world.put(&counts(BUDGETS, "1.25", &[(3, AUTOSCALER, 9)]));
    world.put(&counts("deploymentconfigs.v1.apps.openshift.io", "4.10000", &[(14, AUTOSCALER, 9)]));
    world.put(&counts("endpoints.v1", "", &[(14, AUTOSCALER, 9)]));
    call(&mut world, "system:kube-controller-manager", "x", BUDGETS, "list", false);
    call(
        &mut world,
        "system:serviceaccount:kube-system:disruption-controller",
        "kube-controller-manager/v1.24",
        BUDGETS,
        "list",
        false,
    );
    call(
        &mut world,
        "system:serviceaccount:plumbline:plumbline",
        "plumbline/0.1.0",
        BUDGETS,
        "list",
        false,
    );
    call(
        &mut world,
        AUTOSCALER,
        "app/1",
        "flowschemas.v1beta3.flowcontrol.apiserver.k8s.io",
        "list",
        true,
    );
    world.stays_quiet();
}

#[test]
fn a_404_shows_a_caller_of_an_api_that_is_gone_until_the_window_ends() {
    let mut world = World::new();
    call(&mut world, AUTOSCALER, "app/1", "ingresses.v1beta1.extensions", "list", true);
    says(
        &world.expect(&["warning already-removed ingresses.v1beta1.extensions ×1"]).fix.text,
        &["networking.k8s.io/v1"],
    );
    world.pin_text("already-removed");
    world.wait(86_402.0);
    world.expect(&[]);
}

#[test]
fn only_a_reader_of_nearly_every_deprecated_api_follows_discovery() {
    let mut world = World::new();
    let apis = [
        BUDGETS,
        "cronjobs.v1beta1.batch",
        "events.v1beta1.events.k8s.io",
        "runtimeclasses.v1beta1.node.k8s.io",
        "podsecuritypolicies.v1beta1.policy",
    ];
    let severities = |world: &World| {
        world.snapshot().findings.iter().map(|it| it.severity.name()).collect::<Vec<_>>()
    };
    apis[..3].iter().for_each(|api| call(&mut world, AUTOSCALER, "app/1", api, "watch", false));
    assert_eq!(severities(&world), ["warning"; 3]);
    apis[3..].iter().for_each(|api| call(&mut world, AUTOSCALER, "app/1", api, "list", false));
    assert_eq!(severities(&world), ["info"; 5]);
    call(&mut world, AUTOSCALER, "app/1", BUDGETS, "create", false);
    assert_eq!(severities(&world), ["warning"; 5]);
}

#[test]
fn the_servers_metric_names_no_caller_and_ends_when_it_stops_growing() {
    let mut world = World::with_config("thresholds: {apiUseWindow: 1h}");
    let mut read = |total: u64, seconds: f64| {
        let count = ServerCount {
            api: ApiName::parse(BUDGETS).unwrap(),
            removed_in: Release::v1(25),
            by_verb: vec![("list".into(), total)],
        };
        world.apply(Observation::ServerCounts(vec![count]));
        world.wait(seconds);
        world.brief()
    };
    assert_eq!(read(4, 3000.0), [format!("warning next-release {BUDGETS} ×4")]);
    assert!(read(4, 700.0).is_empty());
    assert_eq!(read(5, 1.0).len(), 1);
}

#[test]
fn a_person_is_not_hidden_by_a_controller_that_shares_the_account() {
    let mut world = World::new();
    let agent = |slot: usize| format!("/status/last24h/{slot}/byNode/0/byUser/0/userAgent");
    let shared = counts(BUDGETS, "1.25", &[(11, "system:admin", 1), (12, "system:admin", 1)]);
    let shared = shared.with(&agent(11), "cluster-policy-controller/v0.0.0");
    world.put(&shared.with(&agent(12), "kube-controller-manager/v1.24"));
    world.wait(2.0);
    world.expect(&[]);
    world.put(&shared.with(&agent(12), "oc/4.11"));
    world.wait(2.0);
    let finding = world.expect(&[&format!("warning next-release {BUDGETS} ×2")]);
    assert_eq!(finding.actors[0].user_agent.as_deref(), Some("oc/4.11"));
}

#[test]
fn a_caller_that_is_upgraded_with_the_cluster_blocks_no_release_and_an_optional_operator_does() {
    let account = |namespace: &str| format!("system:serviceaccount:{namespace}:operator");
    for (user, severity) in [
        (account("openshift-machine-api"), "info"),
        (account("openshift-ingress-operator"), "info"),
        ("aksService".to_owned(), "info"),
        ("eks:addon-manager".to_owned(), "info"),
        ("system:addon-manager".to_owned(), "info"),
        (account("openshift-gitops"), "warning"),
        (account("openshift-operators"), "warning"),
        (account("monitoring"), "warning"),
        ("eksana".to_owned(), "warning"),
    ] {
        for has_audit in [true, false] {
            let mut world = World::new();
            match has_audit {
                true => call(&mut world, &user, "app/1", BUDGETS, "get", false),
                false => drop(world.put(&counts(BUDGETS, "1.25", &[(14, &user, 1)]))),
            }
            world.wait(2.0);
            let finding = world.expect(&[&format!("{severity} next-release {BUDGETS} ×1")]);
            assert_eq!(finding.blocks_release.is_some(), severity == "warning", "{user}");
            assert_eq!(finding.fix.text.starts_with("Nothing"), severity == "info", "{user}");
        }
    }
}

#[test]
fn request_counts_alone_are_a_gap_since_they_became_partial_and_the_metric_adds_the_other_apis() {
    let has_gap =
        |world: &World| world.snapshot().coverage.gaps.iter().any(|gap| gap.resource == "api-use");
    let mut world = World::with_config("targetVersion: '1.40'");
    world.store(&counts(BUDGETS, "1.25", &[(14, "system:kube-controller-manager", 9)]));
    for (minor, expected) in [(30, false), (31, true)] {
        world.catalog.server = Some(Release::v1(minor));
        world.restart();
        assert_eq!(has_gap(&world), expected);
    }
    let workloads = "workloads.v1alpha1.scheduling.k8s.io";
    let readings = [BUDGETS, workloads].map(|name| {
        let api = ApiName::parse(name).unwrap();
        let removed_in = api.removal().unwrap().removed_in;
        ServerCount { api, removed_in, by_verb: vec![("get".into(), 9)] }
    });
    world.apply(Observation::ServerCounts(readings.into()));
    world.wait(2.0);
    world.expect(&[&format!("warning next-release {workloads} ×9")]);
    assert!(!has_gap(&world));
}
