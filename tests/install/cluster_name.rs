//! The chart's `clusterName` and `namespaceLabel`, from the scrape to an alert's links and a dashboard's rows.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Plumbline, Scratch, Value, json};

use crate::install::support::grafana::Grafana;
use crate::install::support::monitoring::{Alertmanager, Prometheus, target};
use crate::install::support::{helm, serve_dump};
use crate::support::{items, text};

fn with_a_stuck_deletion(folder: &Scratch) -> Plumbline {
    let deleted = json!({"metadata": {"uid": "a", "deletionTimestamp": "2020-03-05T10:00:00Z"}});
    let stuck = objects::config_map("shop", "old").with_finalizer("example.com/backup");
    let later = json!({"metadata": {"uid": "b", "creationTimestamp": "2020-03-06T10:00:00Z"}});
    serve_dump(folder, "dump", &[stuck.with(deleted), objects::namespace("shop").with(later)])
}

fn values() -> Value {
    json!({
        "clusterName": "east",
        "externalURL": "https://plumbline.{cluster}.example",
        "prometheusRule": {"enabled": true},
        "alerts": {"grafanaURL": "https://grafana.example"},
    })
}

#[test]
fn the_name_reaches_the_series_the_alert_and_every_link() {
    let folder = Scratch::new();
    let plumbline = with_a_stuck_deletion(&folder);
    let chart = helm::render(&values().with(json!({
        "namespaceLabel": "exported_namespace",
        "serviceMonitor": {"enabled": true, "relabelings": [{"targetLabel": "cluster", "replacement": "other"}]},
        "dashboards": {"enabled": true},
    })));

    // What the Prometheus operator makes of the two objects.
    let endpoint = &helm::of_kind(&chart, "ServiceMonitor")[0]["spec"]["endpoints"][0];
    let relabelings = items(&endpoint["relabelings"]).iter().map(|relabeling| {
        json!({"target_label": relabeling["targetLabel"], "replacement": relabeling["replacement"]})
    });
    let targets = [target(plumbline.port(), "a", json!({}))];
    let rules = &helm::of_kind(&chart, "PrometheusRule")[0]["spec"];
    let config = json!({
        "rule_files": [folder.write("rules.yaml", rules.to_string())],
        "scrape_configs": [{
            "job_name": "plumbline", "honor_labels": endpoint["honorLabels"],
            "static_configs": targets, "relabel_configs": Value::from_iter(relabelings),
        }],
    });
    let alertmanager = Alertmanager::start();
    let prometheus = Prometheus::start_with(&targets, Some(&alertmanager), config);

    let alert = alertmanager.notifications(1).remove(0);
    let (labels, annotations) = (&alert["labels"], &alert["annotations"]);
    assert!(labels["cluster"] == "east" && labels["exported_namespace"] == "shop", "{alert:#}");
    let page = format!("https://plumbline.east.example/findings/{}", text(&labels["id"]));
    assert_eq!(annotations["finding_url"], page);
    let link = text(&annotations["dashboard_url"]);
    assert!(link.ends_with("&var-cluster=east&var-exported_namespace=shop"), "{link}");

    prometheus.wait_for(r#"plumbline:page:info{cluster="east", page_url!=""}"#);
    let map = chart.iter().find(|object| object.name() == "plumbline-ownership").unwrap();
    let dashboard = serde_json::from_str(text(&map["data"]["plumbline-ownership.json"])).unwrap();
    let linked = Grafana::on(&prometheus).choose("cluster", &["east"]);
    let dashboard = linked.choose("exported_namespace", &["shop"]).open_json(&dashboard);
    let findings = dashboard.panel("Findings");
    assert_eq!(
        findings.lines(&["Cluster", "Namespace", "Object"]),
        ["east | shop | ConfigMap old"]
    );
    assert_eq!(findings.column("Object")[0].link, Some(page));
}

/// `alerts` are those of that name at minute 30.
fn expect_alert(values: Value, series: &[(&str, &str)], name: &str, alerts: Value) {
    let case = json!({"eval_time": "30m", "alertname": name, "exp_alerts": alerts});
    helm::test_rules(values, series, json!({"alert_rule_test": [case]}));
}

#[test]
fn an_alert_has_the_name_even_if_the_scrape_does_not_add_it() {
    let unnamed = [(r#"plumbline_config_valid{job="own"}"#, "0+0x30")];
    let quiet = json!({"PlumblineConfigInvalid": {"annotations": {"description": "Fix it."}}});
    let alert = json!({
        "exp_labels": {"cluster": "east", "job": "own", "severity": "warning"},
        "exp_annotations": {
            "summary": "Plumbline in cluster east cannot load its changed config.",
            "description": "Fix it.",
            "runbook_url": "https://plumbline.east.example/runbooks/PlumblineConfigInvalid",
            "dashboard_url": "https://grafana.example/d/plumbline-overview?from=-3600000&to=now",
        },
    });
    let values = values().with(json!({"alerts": {"rules": quiet}}));
    expect_alert(values, &unnamed, "PlumblineConfigInvalid", json!([alert]));
}

#[test]
fn naming_a_cluster_does_not_report_its_unnamed_past_as_down() {
    let series = [
        (r#"plumbline_ready{job="plumbline"}"#, "1 stale"),
        (r#"plumbline_ready{job="plumbline", cluster="east"}"#, "_ 1+0x29"),
    ];
    let values = values().with(json!({"serviceMonitor": {"enabled": true}}));
    expect_alert(values, &series, "PlumblineDown", json!([]));
}
