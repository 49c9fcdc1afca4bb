//! Events and PolicyReports, as a tenant sees them.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{LeakingChildren, Scenario};
use plumbline_lab::{Component, Lab, Plumbline, Query, User, Value, eventually, json, wait_until};

use crate::install::support::helm::install;
use crate::support::{BINARY, items, shared_light_lab_1_24, text, try_run};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Stand-ins, as strict as the oldest published CRDs about the fields that Plumbline writes.
fn report_crds(group: &str, kind: &str, version: &str) -> [Value; 2] {
    let string = json!({"type": "string"});
    let strings = json!({"type": "object", "additionalProperties": string});
    let integer = json!({"type": "integer"});
    let result = json!({"type": "object", "required": ["policy"], "properties": {
        "source": string, "policy": string, "rule": string, "category": string, "message": string,
        "properties": strings,
        "result": {"type": "string", "enum": ["pass", "fail", "warn", "error", "skip"]},
        "severity": {"type": "string", "enum": ["high", "medium", "low"]},
        "resources": {"type": "array", "items": strings},
        "timestamp": {"type": "object", "required": ["seconds", "nanos"], "properties": {"seconds": integer, "nanos": integer}},
    }});
    let schema = json!({"type": "object", "properties": {
        "summary": {"type": "object", "additionalProperties": integer},
        "results": {"type": "array", "items": result},
    }});
    [(kind.to_owned(), "Namespaced"), (format!("Cluster{kind}"), "Cluster")].map(|(kind, scope)| {
        let mut crd = objects::crd(group, &kind, &[version]);
        crd["spec"]["scope"] = scope.into();
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema.clone();
        crd
    })
}

fn own_events(lab: &Lab, namespace: &str) -> Vec<Value> {
    let mut events = lab.admin().list("v1", "Event", namespace);
    events.retain(|event| event["reportingComponent"] == "plumbline");
    events
}

fn policies(report: &Value) -> Vec<&str> {
    let mut policies =
        Vec::from_iter(items(&report["results"]).iter().map(|result| text(&result["policy"])));
    policies.sort();
    policies
}

#[track_caller]
fn wait_for_policies(lab: &Lab, report: &Value, expected: &[&str]) -> Value {
    eventually(&format!("a report of {expected:?}"), || {
        lab.admin().find(report).filter(|report| policies(report) == expected)
    })
}

fn publishing_gaps(report: &Value) -> String {
    let gaps =
        items(&report["coverage"]["gaps"]).iter().filter(|gap| gap["reason"] == "unpublished");
    gaps.map(|gap| format!("{}: {}\n", text(&gap["resource"]), text(&gap["detail"]))).collect()
}

fn orphan(lab: &Lab, child: Value) -> Value {
    let owner = json!({"apiVersion": "gone.example.com/v1", "kind": "Widget", "name": "owner", "uid": format!("of-{}", child.name())});
    lab.admin().create(child.with_owners([owner]))
}

#[test]
fn a_tenant_sees_a_finding_once_from_two_replicas_until_it_is_fixed() {
    let crds = report_crds("openreports.io", "Report", "v1alpha1")
        .into_iter()
        .chain([LeakingChildren::crd()]);
    let lab = Lab::builder().crds(crds).flag(Component::ApiServer, "--event-ttl=12s").start();
    let config = json!({"settle": "1s", "publish": {"events": true, "policyReports": true, "renewEventsEvery": "2s"}});
    install(&lab, "plumbline", &json!({"config": config}));
    let kubeconfig = lab.kubeconfig_for(&lab.url(), &lab.account_token("plumbline", "plumbline"));
    let start = |config: Value| {
        Plumbline::watch(BINARY).kubeconfig(&kubeconfig).config(&config.to_string()).start()
    };
    // Their views differ.
    let replicas =
        [start(config.clone()), start(config.with(json!({"checks": {"force-delete": false}})))];

    lab.namespace("shop");
    let tenant = User::person("tenant").unprivileged();
    lab.admin().create(objects::object(RBAC, "RoleBinding", "shop", "tenant").with(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "tenant"}],
    })));
    let tenant_sees = |args: &[&str], words: &str| {
        wait_until(&format!("kubectl {args:?} to show {words}"), || {
            let output = try_run(lab.kubectl_command(&tenant).args(["-n", "shop"]).args(args));
            output.is_ok_and(|output| output.contains(words))
        });
    };
    let report = objects::object("openreports.io/v1alpha1", "Report", "shop", "plumbline");
    let other_tools = json!({"metadata": {"name": "scanner"}, "results": [{"policy": "theirs"}]});
    let other_tools = lab.admin().create(report.clone().with(other_tools));

    let leak = LeakingChildren::stage(&lab, "shop");
    lab.admin().create(objects::stateful_set("shop", "db", 1));
    lab.admin().force_delete(&lab.wait_for_pods("shop", "db", 1)[0]);
    orphan(&lab, objects::object(RBAC, "ClusterRole", "", "system:leftover"));
    tenant_sees(&["describe", "deployment", "descheduler"], "PlumblineBrokenOwnerReference");
    tenant_sees(&["describe", "statefulset", "db"], "PlumblineForceDelete");
    tenant_sees(&["get", "report", "plumbline", "-o", "yaml"], "operator.openshift.io/v1");
    replicas[1].wait_for(&leak.expected());
    let before = wait_for_policies(&lab, &report, &["broken-owner-reference", "force-delete"]);
    let cluster_report =
        objects::object("openreports.io/v1alpha1", "ClusterReport", "", "plumbline");
    eventually("the ClusterRole's finding", || {
        let report = lab.admin().find(&cluster_report)?;
        (report.to_string().contains("system:leftover") && !own_events(&lab, "default").is_empty())
            .then_some(())
    });

    // A younger Event expires, and ours are still there, one for each finding.
    let younger = lab.admin().create(objects::event(&leak.deployment, "younger", "Noted", "test"));
    lab.admin().wait_until_gone(&younger);
    let events = eventually("both Events", || {
        Some(own_events(&lab, "shop")).filter(|events| events.len() >= 2)
    });
    assert_eq!(events.len(), 2, "{events:#?}");
    assert!(events.iter().all(|event| event["series"].is_null()), "{events:#?}");
    for replica in &replicas {
        assert!(
            replica.metric("plumbline_api_requests_total", &[("verb", "patch"), ("code", "200")])
                > Some(0.0)
        );
        assert_eq!(publishing_gaps(&replica.report()), "");
    }
    // Room for the second replica's wording, and for a full hour.
    let generation = |report: &Value| report["metadata"]["generation"].as_u64().unwrap();
    assert!(generation(&lab.admin().get(&report)) <= generation(&before) + 3);

    leak.mend(&lab);
    let after = wait_for_policies(&lab, &report, &["force-delete"]);
    assert_eq!(after["summary"]["fail"], 1);
    // The finding is critical, and these CRDs refuse that severity.
    let result = &after["results"][0];
    assert!(text(&result["properties"]["resultID"]).ends_with(".critical.shop"), "{result}");
    assert!(result["severity"] == "high" && result["category"] == "Force deletes", "{result}");
    assert_eq!(lab.admin().get(&other_tools), other_tools);
    let account = lab.client_with_token(&lab.account_token("plumbline", "plumbline"));
    let path = "/apis/openreports.io/v1alpha1/namespaces/shop/reports/scanner";
    assert_eq!(account.request("PUT", path, Some(&other_tools)).status, 403);
    assert_eq!(lab.client(&tenant).request("GET", path, None).status, 403);
}

#[test]
fn a_gap_says_what_is_missing_and_only_its_own_namespaces_reports_are_touched() {
    let lab = shared_light_lab_1_24();
    let user = User::person("publisher").unprivileged();
    let reading = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]});
    lab.grant(&user, json!([reading]));
    let configure = |is_on: bool| {
        let publish = json!({"events": is_on, "policyReports": is_on});
        let config =
            json!({"settle": "1s", "publish": publish, "connection": {"longestBackoff": "1s"}});
        lab.folder().write("config.yaml", config.to_string())
    };
    ["shop", "taken", "elsewhere"].into_iter().for_each(|name| drop(lab.namespace(name)));
    let child = orphan(&lab, objects::config_map("shop", "child"));
    let plumbline = Plumbline::watch(BINARY)
        .kubeconfig(&lab.kubeconfig(&user))
        .args(["-n", "shop", "-n", "taken", "--config"])
        .arg(configure(false))
        .start();
    let wait_for_gaps = |parts: &[&str]| {
        plumbline.wait_for_report(&format!("the gaps {parts:?}"), |report| {
            let gaps = publishing_gaps(report);
            gaps.lines().count() == parts.len() && parts.iter().all(|part| gaps.contains(part))
        })
    };
    plumbline.wait_for(&Query::default().name("child"));
    assert_eq!(plumbline.metric("plumbline_api_requests_total", &[("verb", "create")]), None);

    configure(true);
    let no_events = "publish.events: this account may not create and patch events.events.k8s.io in";
    let report = wait_for_gaps(&[no_events, "publish.policyReports: the cluster serves neither"]);
    assert_eq!(report["coverage"]["complete"], true, "{report:#}");

    for crd in report_crds("wgpolicyk8s.io", "PolicyReport", "v1alpha2") {
        lab.install_crd(crd);
    }
    wait_for_gaps(&[no_events, "may not create and update policyreports.wgpolicyk8s.io"]);

    let report_in = |namespace| {
        objects::object("wgpolicyk8s.io/v1alpha2", "PolicyReport", namespace, "plumbline")
    };
    let results = json!({"results": [{"policy": "earlier", "properties": {"id": "1"}}]});
    let own_label = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "plumbline"}}});
    let untouched = [report_in("elsewhere").with(own_label), report_in("taken")]
        .map(|report| lab.admin().create(report.with(results.clone())));
    let writing = json!({"apiGroups": ["events.k8s.io", "wgpolicyk8s.io"], "resources": ["*"], "verbs": ["create", "patch", "update"]});
    lab.grant(&user, json!([reading, writing]));
    wait_for_policies(&lab, &report_in("shop"), &["orphaned-child"]);
    wait_for_gaps(&[]);
    assert_eq!(own_events(&lab, "shop").len(), 1);

    // The same fault again counts on the same Event.
    lab.admin().patch(&child, json!({"metadata": {"ownerReferences": null}}));
    wait_for_policies(&lab, &report_in("shop"), &[]);
    lab.admin().patch(
        &child,
        json!({"metadata": {"ownerReferences": child["metadata"]["ownerReferences"]}}),
    );
    orphan(&lab, objects::config_map("taken", "other"));
    wait_until("a count of 2", || own_events(&lab, "shop")[0]["series"]["count"] == 2);

    wait_for_gaps(&["in taken keeps changing, or is another tool's"]);
    for report in untouched {
        assert_eq!(lab.admin().get(&report), report);
    }
    configure(false);
    wait_for_gaps(&[]);
}
