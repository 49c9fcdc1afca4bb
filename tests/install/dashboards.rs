//! `scripts/generate` checks the dashboards against Grafana's types. These check what types cannot.

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{HeldNamespace, HotLoop, Scenario};
use plumbline_lab::{Plumbline, Scratch, Value, eventually, json, tool, wait_until};

use crate::install::support::monitoring::{Prometheus, target};
use crate::install::support::{helm, lab_for_scenarios, stage_the_five_faults};
use crate::support::{BINARY, in_repository, items, read, run, text};

fn dashboards() -> Vec<Value> {
    let names =
        in_repository("dashboards").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let names: Vec<_> = names
        .map(|name| name.into_string().unwrap())
        .filter(|name| name.ends_with(".json"))
        .collect();
    assert_eq!(names.len(), 5);
    names
        .iter()
        .map(|name| serde_json::from_str(&read(&format!("dashboards/{name}"))).unwrap())
        .collect()
}

fn panels() -> Vec<Value> {
    dashboards().iter().flat_map(|dashboard| items(&dashboard["panels"]).to_vec()).collect()
}

/// As Grafana fills in the variables.
fn interpolated(query: &Value, cluster: &str, namespace: &str) -> String {
    text(query)
        .replace("$cluster", cluster)
        .replace("$namespace", namespace)
        .replace("$team", ".*")
        .replace("$minor", "99")
        .replace("$page", "https://${1}.example")
        .replace("$__range", "6h")
        .replace("$__rate_interval", "1m")
}

fn query_of(title: &str, column: usize) -> Value {
    let panel = panels().into_iter().find(|panel| panel["title"] == title).unwrap();
    panel["targets"][column]["expr"].clone()
}

fn metric_names(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    words.filter(|word| word.starts_with("plumbline_")).map(String::from).collect()
}

/// A query that falls back to zero would hide a wrong name.
fn check_metric_names(scrape: &str) {
    let documented = metric_names(&read("docs/metrics-and-alerts.md"));
    let mut exported = metric_names(scrape);
    // These have no series until something has gone wrong.
    let rare =
        ["plumbline_dropped_total", "plumbline_grant_needed", "plumbline_watch_restarts_total"];
    exported.extend(rare.map(String::from));
    assert_eq!(exported, documented);
    let used =
        metric_names(&(Value::from(dashboards()).to_string() + &read("manifests/alerts.yaml")));
    assert!(used.is_subset(&exported), "not exported: {:?}", used.difference(&exported));
}

#[test]
fn panels_fill_the_grid_without_overlap() {
    for dashboard in dashboards() {
        let (mut ids, mut cells) = (BTreeSet::new(), BTreeSet::new());
        for panel in items(&dashboard["panels"]) {
            assert!(ids.insert(panel["id"].as_u64().unwrap()), "{} repeats an id", panel["title"]);
            let [x, y, w, h] =
                ["x", "y", "w", "h"].map(|key| panel["gridPos"][key].as_u64().unwrap());
            assert!(w >= 4 && h >= 3 && x + w <= 24, "{} does not fit", panel["title"]);
            for cell in (y..y + h).flat_map(|row| (x..x + w).map(move |column| (row, column))) {
                assert!(cells.insert(cell), "{} overlaps another panel", panel["title"]);
            }
        }
        assert_eq!(
            cells.len() as u64,
            (cells.last().unwrap().0 + 1) * 24,
            "{} has a hole",
            dashboard["title"]
        );
    }
}

#[test]
fn every_panel_is_described_and_follows_the_variables() {
    for panel in panels() {
        let title = &panel["title"];
        assert!(text(&panel["description"]).ends_with('.'), "{title}");
        assert_eq!(panel["datasource"]["uid"], "${datasource}", "{title}");
        assert!(panel["fieldConfig"].to_string().contains(r#""unit""#), "{title} has no unit");
        for target in items(&panel["targets"]) {
            let expr = text(&target["expr"]);
            assert_eq!(
                expr.matches('{').count(),
                expr.matches(r#"{cluster=~"$cluster""#).count(),
                "{expr}"
            );
        }
    }
}

#[test]
fn with_the_faults_staged_every_query_gives_data() {
    let lab = lab_for_scenarios();
    let config = "{settle: 1s, stuckAfter: 1s, teamLabels: {team: team}}";
    let plumbline = Plumbline::watch(BINARY).lab(&lab).config(config).start();
    stage_a_pile(&lab);
    // One daemon plays two replicas in one cluster, and one each in a second and in one with no label.
    let replica = |pod, cluster: &str| target(plumbline.port(), pod, json!({"cluster": cluster}));
    let targets =
        [replica("a", "east"), replica("b", "east"), replica("c", "west"), replica("d", "")];
    let prometheus = Prometheus::start(&targets, None);
    let held = HeldNamespace::stage(&lab, "held").expected();
    lab.admin().create(objects::webhook("default", "DELETE", "podtemplates"));
    let webhook = plumbline_lab::Query::check("broken-webhook");
    let looping = HotLoop::stage(&lab, "streaming").expected();
    for expected in stage_the_five_faults(&lab).iter().chain([&held, &webhook, &looping]) {
        plumbline.wait_for(expected);
    }
    for namespace in lab.admin().list("v1", "Namespace", "") {
        let team = if namespace.name() == "frontend" { "web" } else { "platform" };
        lab.admin().patch(&namespace, json!({"metadata": {"labels": {"team": team}}}));
    }
    // Each target is scraped at a moment of its own, and all four must show both teams.
    prometheus
        .wait_for(r#"count(group by (instance, team) (plumbline_finding_info{team!=""})) == 8"#);

    let scrape = plumbline.get("/metrics").text;
    check_metric_names(&scrape);
    let metrics = lab.folder().write("metrics.txt", scrape);
    run(Command::new(tool("promtool"))
        .args(["check", "metrics"])
        .stdin(File::open(metrics).unwrap()));

    for cluster in [".*", "east", "west", ""] {
        for panel in panels() {
            check_panel(&prometheus, &panel, cluster);
        }
    }
    for variable in items(&dashboards()[0]["templating"]["list"])
        .iter()
        .filter(|variable| variable["type"] == "query")
    {
        let query = interpolated(&variable["query"], ".*", ".*");
        let (function, arguments) = query.strip_suffix(')').unwrap().split_once('(').unwrap();
        let (series, label) = match function {
            "label_values" => arguments.rsplit_once(", ").unwrap(),
            _ => (arguments, text(&variable["name"])),
        };
        assert!(
            prometheus.query(series).iter().any(|series| series["metric"][label].is_string()),
            "{query}"
        );
    }

    let shown = |title: &str, cluster: &str, namespace: &str| {
        interpolated(&query_of(title, 0), cluster, namespace)
    };
    let shows = |title, cluster, namespace, number: usize| {
        let expr = format!("sum({}) == {number}", shown(title, cluster, namespace));
        !prometheus.query(&expr).is_empty()
    };
    wait_until("the counts, once for each cluster", || {
        let warnings = plumbline.warnings().len();
        shows("Warning", "east", ".*", warnings) && shows("Warning", ".*", ".*", 3 * warnings)
    });
    wait_until("one namespace's count", || shows("Warning", "east", "frontend", 1));
    let of_team = text(&query_of("Warning", 0)).replace("$team", "web");
    prometheus.wait_for(&format!("({}) == 2", interpolated(&of_team.into(), "east|west", ".*")));
    wait_until("no blind spot", || shows("Blind spots", ".*", ".*", 0));
    wait_until("the first force delete", || shows("Pods force-deleted", "east", ".*", 1));

    // With no replica left, no count may claim that all is well.
    drop(plumbline);
    prometheus.wait_for(&format!("({}) == 3", shown("Unwatched clusters", ".*", ".*")));
    assert_eq!(prometheus.query(&shown("Critical", ".*", ".*")), [] as [Value; 0]);
}

/// Evaluates each query at minute 30 of the series, with the chart's rules.
fn expect_samples(values: Value, series: &[(&str, &str)], queries: &[(String, Value)]) {
    let folder = Scratch::new();
    let series = series.iter().map(|(series, values)| json!({"series": series, "values": values}));
    let cases = queries
        .iter()
        .map(|(expr, samples)| json!({"eval_time": "30m", "expr": expr, "exp_samples": samples}));
    let test = json!({
        "rule_files": [folder.write("rules.yaml", helm::rules(values).to_string())],
        "tests": [{"interval": "1m", "input_series": Value::from_iter(series), "promql_expr_test": Value::from_iter(cases)}],
    });
    let file = folder.write("test.yaml", test.to_string());
    run(Command::new(tool("promtool")).args(["test", "rules"]).arg(file));
}

#[test]
fn a_table_has_one_row_for_each_finding_of_the_range_with_its_state_and_its_clusters_page() {
    let series = [
        (r#"plumbline_ready{cluster="east"}"#, "1+0x30"),
        (r#"plumbline_settled{cluster="east"}"#, "1+0x30"),
        (r#"plumbline_ready{cluster="down"}"#, "1 1 stale"),
        (
            r#"plumbline_finding_info{cluster="east", id="on", check="c", severity="info", cause="old"}"#,
            "1+0x28 stale",
        ),
        (
            r#"plumbline_finding_info{cluster="east", id="on", check="c", severity="critical", cause="new"}"#,
            "_x29 1 1",
        ),
        (
            r#"plumbline_finding_reporter_start_timestamp_seconds{cluster="east", id="on"}"#,
            "0+0x30",
        ),
        (
            r#"plumbline_finding_info{cluster="east", id="over", check="c", severity="warning"}"#,
            "1 stale",
        ),
        (
            r#"plumbline_finding_info{cluster="down", id="unknown", check="c", severity="info"}"#,
            "1 stale",
        ),
    ];
    let column = |column, by: &str| {
        format!("sum by ({by}) ({})", interpolated(&query_of("Findings", column), ".*", ".*"))
    };
    let sample =
        |labels: &str, value: u8| json!({"labels": format!("{{{labels}}}"), "value": value});
    let severities = json!([
        sample(r#"id="on", cause="new""#, 3),
        sample(r#"id="over""#, 2),
        sample(r#"id="unknown""#, 1)
    ]);
    let states = json!([sample(r#"id="on""#, 1), sample(r#"id="over""#, 0)]);
    let pages = |east: &str, down: &str| {
        let page = |url, value| sample(&format!("page_url={url:?}"), value);
        (column(0, "page_url"), json!([page(east, 5), page(down, 1)]))
    };
    let from_the_variable = pages("https://east.example", "https://down.example");
    let queries =
        [(column(0, "id, cause"), severities), (column(1, "id"), states), from_the_variable];
    expect_samples(json!({}), &series, &queries);

    let from_the_rules = pages("https://page.example/east", "https://page.example/down");
    let values = json!({"externalURL": "https://page.example/{cluster}/"});
    expect_samples(values, &series, &[from_the_rules]);
}

#[test]
fn a_cluster_whose_plumbline_never_came_up_is_unwatched() {
    let series = [
        (r#"plumbline_ready{cluster="well", job="plumbline"}"#, "1+0x30"),
        (r#"up{cluster="well", job="apiserver"}"#, "1+0x30"),
        (r#"up{cluster="crashing", job="plumbline"}"#, "0+0x30"),
        (r#"up{cluster="not-installed", job="apiserver"}"#, "1+0x30"),
        (r#"ALERTS{cluster="no-target", alertname="PlumblineDown"}"#, "1+0x30"),
        (r#"up{cluster="a-database", job="postgres"}"#, "1+0x30"),
    ];
    let unwatched = interpolated(&query_of("Unwatched clusters", 0), ".*", ".*");
    expect_samples(json!({}), &series, &[(unwatched, json!([{"labels": "{}", "value": 3}]))]);
}

fn stage_a_pile(lab: &plumbline_lab::Lab) {
    let owner = lab.admin().create(objects::config_map("default", "pile"));
    for serial in 0..20 {
        let copy = objects::replica_set("default", &format!("pile-{serial}"), 0);
        lab.admin().create(copy.with_owners([owner.reference()]));
    }
}

fn check_panel(prometheus: &Prometheus, panel: &Value, cluster: &str) {
    let mut rows = BTreeSet::new();
    for target in items(&panel["targets"]) {
        let expr = interpolated(&target["expr"], cluster, ".*");
        let series = eventually(&format!("data for {}: {expr}", panel["title"]), || {
            let series = if target["instant"] == true {
                prometheus.query(&expr)
            } else {
                prometheus.query_range(&expr)
            };
            Some(series).filter(|series| !series.is_empty())
        });
        if panel["type"] == "stat" {
            assert_eq!(series.len(), 1, "{expr}");
        }
        if panel["type"] == "table" && cluster == "east" {
            let labels = series
                .iter()
                .flat_map(|series| series["metric"].as_object().unwrap().keys().cloned());
            rows.insert(labels.collect::<BTreeSet<_>>());
        }
    }
    // Grafana merges a table's queries on their labels, and shows under its raw name any that has no title.
    if let Some(labels) = rows.first() {
        let titled =
            panel["transformations"][1]["options"]["renameByName"].as_object().unwrap().keys();
        assert_eq!(
            *labels,
            titled.filter(|field| !field.starts_with("Value")).cloned().collect(),
            "{}",
            panel["title"]
        );
        assert_eq!(rows.len(), 1, "{}", panel["title"]);
    }
}
