//! "Which cluster and which team block release 1.N?", asked of a real Prometheus.

use std::process::Command;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Plumbline, Scratch, Value, json};

use crate::install::support::monitoring::{Prometheus, target};
use crate::support::{BINARY, items, read, text};

/// Serves a dump of a 1.22 cluster, so that every removal lies beyond its target. Each write is a
/// namespace, its team, an apiVersion and a kind.
fn cluster(folder: &Scratch, name: &str, writes: &[[&str; 4]]) -> Plumbline {
    let mut dump = vec![json!({"gitVersion": "v1.22.0"})];
    for [namespace, team, version, kind] in writes {
        let of_team = json!({"metadata": {"uid": namespace, "labels": {"owner": team}}});
        dump.push(objects::namespace(namespace).with(of_team));
        let write =
            json!({"manager": "helm", "apiVersion": version, "time": "2030-03-05T10:00:00Z"});
        let metadata = json!({"uid": format!("{namespace}-{kind}"), "managedFields": [write]});
        dump.push(
            objects::object(version, kind, namespace, "web").with(json!({"metadata": metadata})),
        );
    }
    let lines: String = dump.iter().map(|object| format!("{object}\n")).collect();
    let mut command = Command::new(BINARY);
    command.args(["check", "--serve"]).arg(folder.write(name, lines));
    Plumbline::with_command(command).config("teamLabels: {team: owner}").start()
}

#[test]
fn the_dashboard_names_the_clusters_and_teams_that_block_any_release() {
    let folder = Scratch::new();
    let east = cluster(
        &folder,
        "east.json",
        &[
            ["shop", "retail", "policy/v1beta1", "PodDisruptionBudget"],
            ["bank", "payments", "autoscaling/v2beta2", "HorizontalPodAutoscaler"],
        ],
    );
    let west = cluster(
        &folder,
        "west.json",
        &[
            ["bank", "payments", "resource.k8s.io/v1beta1", "ResourceClaim"],
            ["shop", "retail", "policy/v1", "PodDisruptionBudget"],
        ],
    );
    let replica =
        |of: &Plumbline, pod, cluster| target(of.port(), pod, json!({"cluster": cluster}));
    let targets =
        [replica(&east, "a", "east"), replica(&east, "b", "east"), replica(&west, "c", "west")];
    let prometheus = Prometheus::start(&targets, None);

    let dashboard: Value = serde_json::from_str(&read("dashboards/upgrade.json")).unwrap();
    let rows = |title: &str, minor: &str, team: &str| {
        let mut panels = items(&dashboard["panels"]).iter();
        let panel = panels.find(|panel| text(&panel["title"]).starts_with(title)).unwrap();
        let variables =
            [("$cluster", ".*"), ("$namespace", ".*"), ("$team", team), ("$minor", minor)];
        let expr = text(&panel["targets"][0]["expr"]).to_owned();
        let expr = variables.iter().fold(expr, |expr, (name, value)| expr.replace(name, value));
        let row = |series: &Value| {
            let labels = ["cluster", "team", "namespace", "api", "removed_in"];
            let cells =
                labels.iter().map(|label| &series["metric"][label]).chain([&series["value"][1]]);
            cells.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
        };
        let mut rows: Vec<String> = prometheus.query(&expr).iter().map(row).collect();
        rows.sort();
        rows
    };
    let pdb = "east retail shop poddisruptionbudgets.v1beta1.policy 1.25 1";
    let hpa = "east payments bank horizontalpodautoscalers.v2beta2.autoscaling 1.26 1";
    let claim = "west payments bank resourceclaims.v1beta1.resource.k8s.io 1.38 1";
    for (minor, teams, clusters) in [
        ("24", vec![], ["east 0", "west 0"]),
        ("25", vec![pdb], ["east 1", "west 0"]),
        ("37", vec![hpa, pdb], ["east 2", "west 0"]),
        ("100", vec![hpa, pdb, claim], ["east 2", "west 1"]),
    ] {
        assert_eq!(rows("Teams that block", minor, ".*"), teams, "1.{minor}");
        assert_eq!(rows("Clusters that block", minor, ".*"), clusters, "1.{minor}");
    }
    assert_eq!(rows("Teams that block", "38", "payments"), [hpa, claim]);
}
