//! The role: what it withholds, when it alerts, and the ways to widen it.

use std::process::Command;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{LeakingChildren, Scenario};
use plumbline_lab::{Component, Lab, User, Value, eventually, json, wait_until};

use crate::install::support::helm::{helm, install, of_kind, render, try_render};
use crate::install::support::monitoring::{Alertmanager, Prometheus, target};
use crate::install::support::pod;
use crate::support::{BINARY, is_complete, items, read, run, text};

/// Each as `verb resource.group`, with the name if the rule has one.
fn granted(objects: &[Value]) -> Vec<String> {
    let roles = [of_kind(objects, "ClusterRole"), of_kind(objects, "Role")].concat();
    let role = roles.iter().find(|role| role.name() == "plumbline").unwrap();
    let mut grants = Vec::new();
    for rule in items(&role["rules"]) {
        let each = |key: &str| items(&rule[key]).iter().map(text);
        let names: String = each("resourceNames").map(|name| format!("/{name}")).collect();
        for group in each("apiGroups") {
            for resource in each("resources") {
                grants
                    .extend(each("verbs").map(|verb| format!("{verb} {resource}.{group}{names}")));
            }
        }
    }
    grants
}

/// What those values add to the default role, `watch` apart.
fn added(values: Value) -> Vec<String> {
    let base = granted(&render(&json!({})));
    let is_new = |grant: &String| !base.contains(grant) && !grant.starts_with("watch ");
    granted(&render(&values)).into_iter().filter(is_new).collect()
}

#[test]
fn no_value_grants_a_resource_that_holds_credentials() {
    let groups = [
        "example.com",
        "oauth.openshift.io",
        "dex.coreos.com",
        "build.openshift.io",
        "work.open-cluster-management.io",
    ];
    let resources = ["machineconfignodes.machineconfiguration.openshift.io"];
    assert_eq!(
        added(json!({"rbac": {"extraApiGroups": groups, "extraResources": resources}})),
        [
            "list *.example.com",
            "list oauthclientauthorizations.oauth.openshift.io",
            "list appliedmanifestworks.work.open-cluster-management.io",
            "list machineconfignodes.machineconfiguration.openshift.io"
        ]
    );
    for resource in [
        "secrets",
        "oauthclients.oauth.openshift.io",
        "passwords.dex.coreos.com",
        "bgppeers.metallb.io",
    ] {
        let error = try_render(&json!({"rbac": {"extraResources": [resource]}})).unwrap_err();
        assert!(error.contains(&format!("{resource} hold credentials")), "{error}");
    }
    for (key, value) in [("extraResources", "*.oauth.openshift.io"), ("existingRoles", "edit")] {
        assert!(try_render(&json!({"rbac": {key: [value]}})).unwrap_err().contains(key));
    }

    let served = "--api-versions=v1,v1/Secret,/v1,*/v1,apps/v1/Deployment,b.example/v1,\
        b.example/v2/Widget,a.example/stable/Gadget,dex.coreos.com/v1,oauth.openshift.io/v1";
    let rbac = json!({"allApiGroups": true, "extraApiGroups": ["c.example", "b.example"]});
    let args = ["template", "--namespace=plumbline", "--kube-version=1.30.0", served, "plumbline"];
    let yaml = helm(&args, &json!({"namespaces": ["shop"], "rbac": rbac}), None).unwrap();
    let mut grants = granted(&serde_saphyr::from_multiple::<Value>(&yaml).unwrap());
    let base = granted(&render(&json!({})));
    // Helm adds the groups of Kubernetes that it knows.
    let is_helms = |grant: &str| grant.ends_with(".k8s.io") || grant.ends_with(".extensions");
    grants.retain(|grant| grant.starts_with("list ") && !base.contains(grant) && !is_helms(grant));
    assert_eq!(
        grants,
        [
            "list *.a.example",
            "list *.b.example",
            "list *.c.example",
            "list oauthclientauthorizations.oauth.openshift.io"
        ]
    );
}

#[test]
fn each_permission_to_write_comes_only_with_its_setting() {
    let with = |publish: Value| json!({"config": {"publish": publish}});
    assert_eq!(added(with(json!({"events": false, "policyReports": false}))), [""; 0]);
    assert_eq!(
        added(with(json!({"events": true}))),
        ["create events.events.k8s.io", "patch events.events.k8s.io"]
    );
    assert_eq!(
        added(with(json!({"policyReports": true})).with(json!({"namespaces": ["shop"]}))),
        [
            "list reports.openreports.io",
            "create reports.openreports.io",
            "update reports.openreports.io/plumbline",
            "list policyreports.wgpolicyk8s.io",
            "create policyreports.wgpolicyk8s.io",
            "update policyreports.wgpolicyk8s.io/plumbline"
        ]
    );
}

fn rbac(lab: &Lab, flags: &[&str]) -> String {
    let kubeconfig = lab.kubeconfig(&User::person("admin"));
    run(Command::new(BINARY).arg("rbac").args(flags).arg("--kubeconfig").arg(kubeconfig))
}

fn forbidden(report: &Value) -> Vec<&str> {
    let gaps = items(&report["coverage"]["gaps"]).iter().filter(|gap| gap["reason"] == "forbidden");
    gaps.map(|gap| text(&gap["resource"])).collect()
}

#[test]
fn only_a_needed_resource_alerts_and_each_way_to_grant_it_works() {
    const NEEDED: &str = "kubedeschedulers.operator.openshift.io";
    let unused =
        (0..30).map(|number| objects::crd(&format!("g{number}.example.com"), "Widget", &["v1"]));
    let others =
        [LeakingChildren::crd(), objects::crd("oauth.openshift.io", "OAuthClient", &["v1"])];
    let lab = Lab::builder().crds(unused.chain(others)).start();
    let mut values =
        json!({"config": {"connection": {"heartbeatEvery": "1s", "retryForbiddenEvery": "5s"}}});
    install(&lab, "plumbline", &values);
    let pod = pod::pods(&lab, "plumbline", 1).remove(0);
    let plumbline = pod::start(&lab, &pod, &["--settle=1h"]);
    plumbline.wait_for_report("31 gaps", |report| forbidden(report).len() == 31);
    wait_until("the start to be over", || {
        plumbline.metric("plumbline_coverage_sufficient", &[]) == Some(1.0)
    });

    // The shipped rules, with seconds for minutes.
    let hurried =
        [("[5m]", "[5s]"), ("[3m]", "[3s]"), ("for: 10m", "for: 2s"), ("for: 5m", "for: 2s")];
    let rules = read("manifests/alerts.yaml");
    let rules = hurried.iter().fold(rules, |rules, (slow, quick)| rules.replace(slow, quick));
    let rules = lab.folder().write("rules.yaml", rules);
    let alertmanager = Alertmanager::start();
    let targets = [target(plumbline.port(), "a", json!({}))];
    let prometheus =
        Prometheus::start_with(&targets, Some(&alertmanager), json!({"rule_files": [rules]}));
    let alerts = r#"ALERTS{alertname!="PlumblineDown"}"#;
    prometheus.wait_for("count_over_time(plumbline_coverage_complete[1m]) > 3");
    prometheus.wait_for_evaluation();
    assert_eq!(prometheus.query(&format!("count_over_time({alerts}[1h])")), [Value::Null; 0]);

    LeakingChildren::stage(&lab, "descheduler");
    let alert = eventually("PlumblineBlind", || {
        let mut notifications = alertmanager.notifications(1).into_iter();
        notifications.find(|alert| alert["labels"]["alertname"] == "PlumblineBlind")
    });
    let description = text(&alert["annotations"]["description"]);
    assert!(description.contains(&format!("{NEEDED} (an owner reference names it)")), "{alert:#}");
    assert!(!description.contains("example.com"), "{alert:#}");
    let (_, commands) = description.split_once("or run: ").unwrap();
    for command in commands.split(" && ") {
        lab.kubectl(&Vec::from_iter(command.split(' ').skip(1)));
    }
    let report =
        plumbline.wait_for_report("its gap to close", |report| forbidden(report).len() == 30);
    assert!(!forbidden(&report).contains(&NEEDED));
    prometheus.wait_for(&format!("absent({alerts})"));

    // An operator that adds its resources to `view`.
    let aggregated = json!({
        "metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
        "rules": [{"apiGroups": ["g0.example.com"], "resources": ["*"], "verbs": ["list", "watch"]}],
    });
    let role = objects::object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "g0-viewer");
    lab.admin().create(role.with(aggregated));
    values["rbac"] = json!({"existingRoles": ["view"]});
    install(&lab, "plumbline", &values);
    plumbline.wait_for_report("view to cover one more", |report| forbidden(report).len() == 29);

    // The printed role leaves the chart's alone, so an upgrade that changes that one still works.
    let printed = lab.folder().write("role.yaml", rbac(&lab, &[]));
    lab.kubectl(&["apply", "-f", printed.to_str().unwrap()]);
    plumbline.wait_for_report("no gap", is_complete);
    let helm_values: Value = serde_saphyr::from_str(&rbac(&lab, &["--helm-values"])).unwrap();
    assert_eq!(items(&helm_values["rbac"]["extraApiGroups"]).len(), 31);
    install(&lab, "plumbline", &values.clone().with(helm_values));
    let account = lab.client_with_token(&lab.pod_token(&pod));
    let status = |path: &str| account.request("GET", path, None).status;
    assert_eq!(status("/apis/oauth.openshift.io/v1/oauthclients"), 403);
    lab.kubectl(&["delete", "-f", printed.to_str().unwrap()]);
    assert_eq!(status("/apis/g29.example.com/v1/widgets"), 200);

    // No earlier role had the group events.k8s.io, so it shows when this one is in force.
    values["rbac"] = json!({"allApiGroups": true});
    install(&lab, "plumbline", &values);
    wait_until("the role to apply", || status("/apis/events.k8s.io/v1/events?limit=1") == 200);
    assert_eq!(status("/apis/g29.example.com/v1/widgets"), 200);
    assert_eq!(status("/apis/oauth.openshift.io/v1/oauthclients"), 403);
    assert_eq!(status("/api/v1/secrets"), 403);

    lab.stop(Component::ApiServer);
    prometheus.wait_for(
        r#"ALERTS{alertname="PlumblineOutage", scope="api-server", alertstate="firing"}"#,
    );
}
