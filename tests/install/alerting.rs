//! From a fault in the cluster to a notification.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{ForcedPod, LeakingChildren, Scenario};
use plumbline_lab::{Lab, Plumbline, Response, Value, free_port, json, wait_until};

use crate::install::support::monitoring::{Alertmanager, Prometheus, target};
use crate::install::support::{helm, lab_for_scenarios};
use crate::support::{BINARY, stop, text};

const CONFIG: &str = "{settle: 3s, teamLabels: {team: example.com/team}}";

fn start_replicas(lab: &Lab, ports: [u16; 2]) -> [Plumbline; 2] {
    let replicas =
        ports.map(|port| Plumbline::watch(BINARY).lab(lab).config(CONFIG).port(port).spawn());
    replicas.iter().for_each(Plumbline::wait_until_ready);
    replicas
}

fn outline(notifications: &[Value]) -> Vec<String> {
    let line = |alert: &Value| {
        format!("{} {}", text(&alert["labels"]["alertname"]), text(&alert["status"]))
    };
    notifications.iter().map(line).collect()
}

#[test]
fn one_fault_gives_its_team_one_notification_through_two_replicas_and_their_restart() {
    let lab = lab_for_scenarios();
    let ports = [free_port(), free_port()];
    let replicas = start_replicas(&lab, ports);
    let alertmanager = Alertmanager::start();
    let targets = [target(ports[0], "a", json!({})), target(ports[1], "b", json!({}))];
    let rules = helm::rules(json!({"alerts": {"grafanaURL": "https://grafana.example"}}));
    let config = json!({
        "global": {"external_labels": {"cluster": "east"}},
        "rule_files": [lab.folder().write("rules.yaml", rules.to_string())],
    });
    let prometheus = Prometheus::start_with(&targets, Some(&alertmanager), config);

    let team = json!({"metadata": {"labels": {"example.com/team": "scheduling"}}});
    lab.admin().create(objects::namespace("ops").with(team));
    let leak = LeakingChildren::stage(&lab, "ops");
    let finding = replicas[0].wait_for(&leak.expected());

    let alert = alertmanager.notifications(1).remove(0);
    let (labels, annotations) = (&alert["labels"], &alert["annotations"]);
    assert_eq!(labels["namespace"], "ops", "{alert:#}");
    assert_eq!(labels["team"], "scheduling");
    assert_eq!(labels["severity"], "warning");
    assert_eq!(labels["name"], finding["object"]["name"]);
    assert!(text(&labels["cause"]).contains("KubeDescheduler"), "{alert:#}");
    for label in ["kind", "name", "cause"] {
        assert!(text(&annotations["summary"]).contains(text(&labels[label])), "{alert:#}");
    }
    assert!(text(&annotations["summary"]).starts_with("[east] "), "{alert:#}");
    let description = text(&annotations["description"]);
    assert!(description.contains(text(&finding["fix"]["text"])), "{alert:#}");
    let link = text(&annotations["dashboard_url"]);
    let link =
        link.strip_prefix("https://grafana.example/d/plumbline-ownership?from=").expect(link);
    let (from, rest) = link.split_once('&').unwrap();
    // No series has the external label, so choosing that cluster would empty the dashboard.
    assert_eq!(rest, "to=now&var-namespace=ops");
    let began = chrono::DateTime::parse_from_rfc3339(text(&alert["startsAt"])).unwrap();
    assert_eq!((began.timestamp_millis() - from.parse::<i64>().unwrap() + 30_000) / 60_000, 60);
    for (link, expected) in
        [("runbook_url", "Mitigation"), ("finding_url", "operator.openshift.io/v1")]
    {
        let url = text(&annotations[link]).replace("http://localhost:9753", &replicas[1].url());
        let page = Response::get(&url).unwrap();
        assert!(page.is_success() && page.text.contains(expected), "{url}: {}", page.text);
    }

    // The very first force delete: a counter would be born at 1, and never rise.
    ForcedPod::stage(&lab, "marketplace");
    alertmanager.notifications(2);
    prometheus.wait_for("count(plumbline_finding_info) == 4");

    // The new processes take their settle time to find the reference, and never learn of the delete.
    drop(replicas);
    prometheus.wait_for("sum(up) == 0");
    prometheus.wait_for_evaluation();
    let _replicas = start_replicas(&lab, ports);
    prometheus.wait_for("sum(plumbline_settled) == 2 and count(plumbline_finding_info) == 2");
    alertmanager.notifications(3);

    leak.mend(&lab);
    assert_eq!(
        outline(&alertmanager.notifications(4)),
        [
            "PlumblineBrokenOwnerReference firing",
            "PlumblineForceDelete firing",
            "PlumblineForceDelete resolved",
            "PlumblineBrokenOwnerReference resolved"
        ]
    );
    // Alertmanager could have hidden a brief gap. Prometheus' own record would show it.
    let activations = prometheus.query(r#"changes(ALERTS_FOR_STATE{id!=""}[1h])"#);
    assert_eq!(
        Vec::from_iter(activations.iter().map(|series| text(&series["value"][1]))),
        ["0", "0"]
    );
}

/// From three namespaces on, resources that fail alike are one finding.
#[test]
fn a_finding_that_grows_merges_splits_and_survives_a_restart_pages_each_team_once() {
    let lab = Lab::builder()
        .without_controller_manager()
        .without_kubelet()
        .crds([objects::crd("parts.example.com", "Widget", &["v1"])])
        .start();
    let (port, state) = (free_port(), lab.folder().path().join("state"));
    let start = || {
        Plumbline::watch(BINARY)
            .lab(&lab)
            .config(CONFIG)
            .port(port)
            .arg("--state-dir")
            .arg(&state)
            .start()
    };
    let (plumbline, alertmanager) = (start(), Alertmanager::start());
    let prometheus = Prometheus::start(&[target(port, "a", json!({}))], Some(&alertmanager));
    let wait_for_counts = |counts: &str| {
        prometheus.wait_for(counts);
        prometheus.wait_for_evaluation();
    };
    let fail = |namespace: &str, team: &str| {
        let labels = json!({"metadata": {"labels": {"example.com/team": team}}});
        lab.admin().create(objects::namespace(namespace).with(labels));
        // The server records no field managers for an object that is created with no fields.
        let widget = objects::object("parts.example.com/v1", "Widget", namespace, "db");
        let widget = lab.admin().create(widget.with(json!({"spec": {"version": 1}})));
        let failed = json!({"type": "Ready", "status": "False", "reason": "InvalidVersion",
            "message": "version 1 is not supported", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        lab.admin()
            .with_agent("widget-operator")
            .patch_status(&widget, json!({"conditions": [failed]}))
    };

    let (a, b) = (fail("a", "red"), fail("b", "blue"));
    // The other one's finding is the one that the rest will join.
    let first = alertmanager
        .notifications(2)
        .into_iter()
        .find(|it| it["labels"]["team"] == "blue")
        .unwrap();
    let description = text(&first["annotations"]["description"]);
    for fact in ["version 1 is not supported", "By: widget-operator.", "First step: "] {
        assert!(description.contains(fact), "{first:#}");
    }
    let c = fail("c", "red");
    wait_for_counts("count(plumbline_finding_info) == 1 and sum(plumbline_finding_size) == 3");
    let d = fail("d", "green");
    assert_eq!(alertmanager.notifications(3)[2]["labels"]["namespace"], "d");
    let link = text(&first["annotations"]["finding_url"])
        .replace("http://localhost:9753", &plumbline.url());
    let successor = format!(r#"href="./{}""#, plumbline.findings()[0].text("/id"));
    wait_until("the link to the successor", || {
        Response::get(&link).unwrap().text.contains(&successor)
    });

    stop(plumbline);
    wait_for_counts("sum(up) == 0");
    let _plumbline = start();
    wait_for_counts("sum(plumbline_settled) == 1");
    lab.admin().delete(&b);
    alertmanager.notifications(4);
    lab.admin().delete(&a);
    wait_for_counts("count(plumbline_finding_info) == 2");
    lab.admin().delete(&c);
    alertmanager.notifications(5);
    lab.admin().delete(&d);
    let notifications = alertmanager.notifications(6);
    let mut messages = Vec::from_iter(
        notifications
            .iter()
            .map(|it| format!("{} {}", text(&it["labels"]["team"]), text(&it["status"]))),
    );
    messages[..2].sort();
    assert_eq!(
        messages,
        [
            "blue firing",
            "red firing",
            "green firing",
            "blue resolved",
            "red resolved",
            "green resolved"
        ]
    );
}

#[test]
fn findings_beyond_the_cap_alert_and_a_cluster_scoped_one_has_no_namespace() {
    let lab = Lab::builder().without_controller_manager().without_kubelet().start();
    let orphan = |object: Value, owner: &str| {
        let reference = json!({"apiVersion": "gone.example.com/v1", "kind": owner, "name": "owner", "uid": owner});
        lab.admin().create(object.with_owners([reference]));
    };
    let plumbline = Plumbline::watch(BINARY)
        .lab(&lab)
        .config("{settle: 0s, limits: {findingSeries: 1}}")
        .start();
    let prometheus = Prometheus::start(&[target(plumbline.port(), "a", json!({}))], None);
    orphan(objects::object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "first"), "Widget");
    prometheus.wait_for(r#"ALERTS{name="first", namespace=""}"#);

    lab.namespace("shop");
    for owner in ["A", "B", "C"] {
        orphan(objects::config_map("shop", &owner.to_lowercase()), owner);
    }
    prometheus.wait_for("sum(plumbline_findings) == 4 and sum(plumbline_findings_omitted) == 3");
    prometheus.wait_for_evaluation();
    let alerts = prometheus.query(r#"ALERTS{alertname="PlumblineOrphanedChild"}"#);
    let mut places =
        Vec::from_iter(alerts.iter().map(|alert| {
            (alert["metric"]["namespace"].as_str(), alert["metric"]["name"].as_str())
        }));
    places.sort();
    assert_eq!(places, [(None, Some("first")), (Some("shop"), None)]);
}

#[test]
fn after_260_old_findings_a_new_one_alerts_and_only_a_fixed_one_resolves() {
    let lab = Lab::builder().without_controller_manager().without_kubelet().start();
    let orphan = |name: &str| {
        let kind = format!("Widget{name}");
        let owner = json!({"apiVersion": "gone.example.com/v1", "kind": kind, "name": "owner", "uid": name});
        lab.admin().create(objects::config_map("default", name).with_owners([owner]));
    };
    (0..260).for_each(|number| orphan(&format!("old{number}")));
    let plumbline = Plumbline::watch(BINARY).lab(&lab).config("{settle: 0s}").start();
    wait_until("260 findings", || plumbline.findings().len() == 260);
    let alertmanager = Alertmanager::start();
    let targets = [target(plumbline.port(), "a", json!({}))];
    let slower = json!({"global": {"evaluation_interval": "1s"}});
    let prometheus = Prometheus::start_with(&targets, Some(&alertmanager), slower);
    // One stands for the 60 that have no name.
    alertmanager.notifications(201);

    orphan("new");
    assert_eq!(alertmanager.notifications(202)[201]["labels"]["name"], "new");
    prometheus.wait_for("sum(plumbline_findings_omitted) == 61");
    prometheus.wait_for_evaluation();
    let displaced = prometheus.query(r#"ALERTS{name!=""} unless on (id) plumbline_finding_info"#);
    let [displaced] = &displaced[..] else { panic!("one made room: {displaced:?}") };
    let name = text(&displaced["metric"]["name"]);

    lab.admin().delete(&objects::config_map("default", name));
    let notifications = alertmanager.notifications(203);
    assert_eq!(outline(&notifications[202..]), ["PlumblineOrphanedChild resolved"]);
    assert_eq!(notifications[202]["labels"]["name"], name);
}
