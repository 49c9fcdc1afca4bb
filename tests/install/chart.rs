//! What the chart renders, and what it refuses.

use std::collections::BTreeSet;
use std::env;
use std::process::Command;

use plumbline_lab::objects::Object;
use plumbline_lab::{Scratch, Value, json, tool};

use crate::install::support::helm::{helm, of_kind, render, rules, try_render};
use crate::support::{BINARY, in_repository, items, read, run, text, try_run};

/// Every option that does not exclude another.
pub fn everything() -> Value {
    everything_released().with(json!({
        "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "persistence": {"enabled": true, "storageClassName": "fast", "annotations": {"helm.sh/resource-policy": "keep"}},
        "service": {"annotations": {"note": "a"}, "extraPorts": [{"name": "proxy", "port": 4180}]},
        "ingress": {"enabled": true, "host": "plumbline.example", "port": "proxy", "className": "nginx", "tls": [{"secretName": "page"}]},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "commonLabels": {"cost-center": "42"},
        "podSecurityContext": {"supplementalGroups": [4]},
        "serviceAccount": {"name": "reader", "annotations": {"note": "a"}},
        "networkPolicy": {"extraPortsFrom": [{"podSelector": {}}]},
        "serviceMonitor": {"metricRelabelings": [{"action": "labeldrop", "regex": "zone"}]},
        "alerts": {"rules": {"PlumblineDown": {"for": "30m"}}},
        "intake": {"port": 10250},
        "clusterName": "east",
    }))
}

/// Those of them that the first chart had.
pub fn everything_released() -> Value {
    json!({
        "image": {"repository": "registry.example:5000/tools/plumbline", "digest": format!("sha256:{:064}", 1), "pullSecrets": ["pull"]},
        "replicas": 2,
        "config": {"teamLabels": {"team": "example.com/team"}, "automation": ["ci-*"]},
        "extraArgs": ["--settle=2m"],
        "externalURL": "https://plumbline.example/",
        "nodeSelector": {"pool": "infra"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "priorityClassName": "monitoring",
        "podLabels": {"owner": "sre"},
        "podAnnotations": {"prometheus.io/scrape": "true"},
        "rbac": {"extraApiGroups": ["example.com"]},
        "networkPolicy": {"intakeFrom": [{"ipBlock": {"cidr": "127.0.0.0/8"}}], "egress": [{"ports": [{"port": 6443}]}]},
        "serviceMonitor": {"enabled": true, "labels": {"release": "stack"}, "relabelings": [{"targetLabel": "cluster", "replacement": "east"}]},
        "prometheusRule": {"enabled": true, "labels": {"release": "stack"}},
        "alerts": {"runbookURL": "https://docs.example/{alert}.md", "grafanaURL": "https://grafana.example", "labels": {"tier": "platform"}, "extraReplicaLabels": ["zone"]},
        "dashboards": {"enabled": true, "annotations": {"grafana_folder": "Plumbline"}},
        "intake": {"audit": {"enabled": true, "tokenSecret": "audit"}, "admission": {"enabled": true}},
        "forceDeletePolicy": {"enabled": true, "exemptUsers": ["system:serviceaccount:backup:*"]},
    })
}

#[test]
fn generated_files_are_current() {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = ["helm", "npm"].map(|name| tool(name).parent().unwrap().to_owned());
    let path = env::join_paths(folders.into_iter().chain(env::split_paths(&path))).unwrap();
    run(Command::new(in_repository("scripts/generate")).arg("--check").env("PATH", path));
}

#[test]
fn the_chart_has_the_version_of_the_crate() {
    let chart: Value = serde_saphyr::from_str(&read("manifests/chart/Chart.yaml")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_schema_takes_the_config_keys_that_the_daemon_takes() {
    let folder = Scratch::new();
    let mut watch = Command::new(BINARY);
    watch.env_clear().args(["watch", "--kubeconfig"]).arg(folder.path().join("absent"));
    let config = folder.write("config.yaml", "zzzzzzzzzzzz: 1");
    let error = try_run(watch.arg("--config").arg(config)).unwrap_err();
    let (_, keys) = error.split_once("expected one of ").expect(&error);
    let schema: Value = serde_json::from_str(&read("manifests/chart/values.schema.json")).unwrap();
    let allowed =
        schema["definitions"]["generatedConfig"]["properties"].as_object().unwrap().keys();
    assert_eq!(BTreeSet::from_iter(keys.trim().split(", ")), allowed.map(String::as_str).collect());
}

#[test]
fn helm_lint_is_clean() {
    for values in [json!({}), everything()] {
        let output = helm(&["lint", "--strict", "--kube-version=1.30.0"], &values, None).unwrap();
        assert!(!output.contains('['), "{output}");
    }
}

#[test]
fn wrong_values_fail_and_are_named() {
    for (values, named) in [
        (json!({"replica": 2}), "replica"),
        (json!({"replicas": "two"}), "replicas"),
        (json!({"serviceMonitor": {"enable": true}}), "enable"),
        (json!({"serviceMonitor": {"interval": "10m"}}), "interval"),
        (json!({"config": {"setle": "1m"}}), "setle"),
        (json!({"image": {"repository": "registry.example/plumbline:1"}}), "repository"),
        (json!({"resources": {"limits": {"memory": "1GB"}}}), "memory"),
        (json!({"rbac": {"extraApiGroups": ["*"]}}), "extraApiGroups"),
        (json!({"rbac": {"extraApiGroups": [""]}}), "extraApiGroups"),
        (json!({"namespaces": ["Shop"]}), "namespaces"),
        (json!({"clusterName": "east\"} or up{a=\""}), "clusterName"),
        (json!({"namespaceLabel": "ns"}), "namespaceLabel"),
        (json!({"alerts": {"runbookURL": "https://docs.example/"}}), "runbookURL"),
        (json!({"forceDeletePolicy": {"action": "Block"}}), "action"),
        (json!({"intake": {"audit": {"enabled": true}}}), "tokenSecret"),
        (json!({"intake": {"tls": {"source": "secret"}}}), "secretName"),
        (json!({"ingress": {"enabled": true}}), "host"),
        (json!({"serviceAccount": {"create": false}}), "name"),
        (json!({"extraVolumeMounts": [{"name": "logs"}]}), "mountPath"),
        (json!({"persistence": {"size": "1GB"}}), "size"),
        (json!({"intake": {"port": 443}}), "port"),
        (json!({"alerts": {"rules": {"PlumblineDown": {"for": "soon"}}}}), "for"),
    ] {
        let error = try_render(&values).expect_err(&values.to_string());
        assert!(error.contains("schema") && error.contains(named), "{values}: {error}");
    }
}

#[test]
fn values_that_do_not_fit_together_fail_and_are_named() {
    for (values, named) in [
        (
            json!({"prometheusRule": {"enabled": true}, "alerts": {"rules": {"PlumblineDwon": {}}}}),
            "no alert \"PlumblineDwon\"",
        ),
        (json!({"route": {"enabled": true, "port": "proxy"}}), "route.port"),
        (
            json!({"route": {"enabled": true, "termination": "reencrypt"}, "page": {"exposed": true}}),
            "route.termination",
        ),
        (json!({"route": {"enabled": true}}), "page.exposed"),
        (json!({"ingress": {"enabled": true, "host": "page.example"}}), "page.exposed"),
        (json!({"extraArgs": ["--listen=:9753"]}), "page.exposed"),
        (json!({"image": {"tag": "0.1.0"}}), "image.tag"),
        (json!({"extraVolumes": [{"name": "state", "emptyDir": {}}]}), "already has a volume"),
        (json!({"extraVolumeMounts": [{"name": "logs", "mountPath": "/logs"}]}), "lacks \"logs\""),
        (
            json!({"extraContainers": [{"name": "plumbline", "image": "a"}]}),
            "already has a container",
        ),
        (
            json!({"replicas": 2, "persistence": {"enabled": true, "existingClaims": ["one"]}}),
            "existingClaims",
        ),
        (json!({"dashboards": {"enabled": true, "teamLabel": "owner"}}), "dashboards.teamLabel"),
    ] {
        let error = try_render(&values).expect_err(&values.to_string());
        assert!(error.contains(named), "{values}: {error}");
    }
}

#[test]
fn the_chart_and_the_daemon_take_and_refuse_the_same_configs() {
    let folder = Scratch::new();
    for (config, is_valid) in [
        ("{settle: 1h 30min, targetVersion: v1.36.2, checks: {event-storm: false}}", true),
        ("{resources: null, ignore: null, teamLabels: null, automation: null}", true),
        ("{ignore: [{check: 'stuck-*', name: 7, labels: {old: true}, until: '2027-01-31'}]}", true),
        (
            "{thresholds: {fight: {changes: 200, within: 1day}}, connection: {requestTimeout: 1500ms}}",
            true,
        ),
        ("{thresholds: {eventRize: 5}}", false),
        ("{thresholds: {fight: {changes: 201, within: 1m}}}", false),
        ("{thresholds: {rolloutStorm: [{changes: 1, within: 1m}]}}", false),
        ("{thresholds: {growth: {within: 0s}}}", false),
        ("{stuckAfter: 10 minuts}", false),
        ("{targetVersion: next}", false),
        ("{checks: {event-storms: false}}", false),
        ("{teamLabels: {cluster: example.com/cluster}}", false),
        ("{teamLabels: {my-team: team}}", false),
        ("{ignore: [{because: noise}]}", false),
        ("{ignore: [{reason: owner-lost}]}", false),
        ("{ignore: [{id: abc}]}", false),
        ("{ignore: [{name: web, until: soon}]}", false),
        ("{connection: {requestTimeout: 500ms}}", false),
        ("{connection: {pageSize: 0}}", false),
    ] {
        let mut watch = Command::new(BINARY);
        watch.env_clear().args(["watch", "--kubeconfig"]).arg(folder.path().join("absent"));
        let error =
            try_run(watch.arg("--config").arg(folder.write("config.yaml", config))).unwrap_err();
        assert_eq!(!error.contains("config.yaml"), is_valid, "{config}: {error}");
        let rendered =
            try_render(&json!({"config": serde_saphyr::from_str::<Value>(config).unwrap()}));
        assert_eq!(rendered.is_ok(), is_valid, "{config}: {:?}", rendered.err());
    }
}

#[test]
fn one_alert_can_be_switched_off_or_changed_and_the_others_stay() {
    let all_rules = |values| {
        let groups = rules(values)["groups"].clone();
        Vec::from_iter(items(&groups).iter().flat_map(|group| items(&group["rules"]).to_vec()))
    };
    let changes =
        json!({"for": "1h", "labels": {"severity": "page"}, "annotations": {"summary": "Gone."}});
    let own = json!({"PlumblineEventStorm": {"enabled": false}, "PlumblineDown": changes});
    let mut expected = all_rules(json!({}));
    expected.retain(|rule| rule["alert"] != "PlumblineEventStorm");
    let down = expected.iter_mut().find(|rule| rule["alert"] == "PlumblineDown").unwrap();
    *down = down.clone().with(changes);
    assert_eq!(all_rules(json!({"alerts": {"rules": own}})), expected);
}

#[test]
fn a_server_that_would_call_the_webhook_for_every_delete_is_refused() {
    let values = json!({"intake": {"admission": {"enabled": true}}});
    let error =
        helm(&["template", "--kube-version=1.27.9-eks-1", "plumbline"], &values, None).unwrap_err();
    assert!(error.contains("intake.admission needs Kubernetes 1.28"), "{error}");
}

#[test]
fn the_role_only_lists_and_watches_and_has_secrets_only_on_request() {
    let reads_secrets = |values: Value| {
        let objects = render(&values);
        let roles = [of_kind(&objects, "ClusterRole"), of_kind(&objects, "Role")].concat();
        let [role] = roles[..] else { panic!("{} roles", roles.len()) };
        let mut secrets = false;
        for rule in items(&role["rules"]) {
            if *rule != json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]}) {
                let has = |key: &str, value: &str| items(&rule[key]).contains(&value.into());
                assert_eq!(rule["verbs"], json!(["list", "watch"]));
                assert!(!has("apiGroups", "*"));
                secrets |=
                    has("apiGroups", "") && (has("resources", "*") || has("resources", "secrets"));
            }
        }
        secrets
    };
    assert!(!reads_secrets(everything()));
    assert!(!reads_secrets(json!({"namespaces": ["shop"]})));
    assert!(reads_secrets(json!({"config": {"resources": {"watchSecrets": true}}})));
}

#[test]
fn an_empty_list_of_readers_admits_nobody() {
    let objects = render(&json!({"networkPolicy": {"from": []}}));
    let policy = &of_kind(&objects, "NetworkPolicy")[0]["spec"];
    assert_eq!(policy["policyTypes"], json!(["Ingress"]));
    assert_eq!(policy["ingress"], Value::Null);
}

#[test]
fn addresses_and_openshifts_namespace_label_reach_the_alerts_and_the_dashboards() {
    let teams = json!({"teamLabels": {"team": null, "owner": "example.com/owner"}});
    let changes = json!({"openshift": {"monitoring": "user-workload"}, "config": teams});
    let objects = render(&everything().with(changes));
    let rules = &of_kind(&objects, "PrometheusRule")[0]["spec"];
    let folder = Scratch::new();
    run(Command::new(tool("promtool"))
        .args(["check", "rules"])
        .arg(folder.write("rules.yaml", rules.to_string())));

    let alert = items(&rules["groups"][0]["rules"])
        .iter()
        .find(|rule| rule["alert"] == "PlumblineForceDelete")
        .unwrap();
    assert_eq!(alert["labels"], json!({"cluster": "east", "tier": "platform"}));
    assert_eq!(alert["annotations"]["runbook_url"], "https://docs.example/PlumblineForceDelete.md");
    assert!(
        text(&alert["annotations"]["dashboard_url"])
            .starts_with("https://grafana.example/d/plumbline-storms?{{")
    );
    assert!(text(&alert["annotations"]["finding_url"]).starts_with("https://plumbline.example/{{"));
    assert!(text(&alert["annotations"]["summary"]).contains("$labels.exported_namespace"));
    assert!(text(&alert["expr"]).contains(r#"job="plumbline""#));
    // The operator names the job after the Service.
    assert!(of_kind(&objects, "Service").iter().any(|service| service.name() == "plumbline"));

    let storms = objects.iter().find(|object| object.name() == "plumbline-storms").unwrap();
    let json = text(&storms["data"]["plumbline-storms.json"]);
    assert_eq!(serde_json::from_str::<Value>(json).unwrap()["uid"], "plumbline-storms");
    assert!(
        json.contains(r#" exported_namespace=~\"$exported_namespace\""#)
            && !json.contains(" namespace=")
    );
    assert!(json.contains(r#" owner=~\"$owner\""#) && !json.contains("team"));
    assert!(json.contains(r#""https://plumbline.example""#) && !json.contains("localhost"));
    assert!(
        of_kind(&objects, "NetworkPolicy")[0]
            .to_string()
            .contains("openshift-user-workload-monitoring")
    );
}
