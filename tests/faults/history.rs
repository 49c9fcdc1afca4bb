//! The history and its API, through restarts, other clusters and a disk that fills.

use std::path::Path;
use std::process::Command;

use plumbline_lab::invariants::{absent_owner, logged, stage_lasting_faults, with_broken_owner};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::lifecycle::without_a_cluster;
use crate::faults::rig::{binary, daemon};
use crate::support::{gap, shared_light_lab, stop};

/// Other tests share the cluster, so each daemon keeps to one namespace.
fn with_history(state: &Path, namespace: &str, config: Value) -> PlumblineBuilder {
    daemon(config).args(["-n", namespace, "--state-dir"]).arg(state)
}

fn named(name: &str) -> Query {
    Query::default().name(name)
}

fn record(plumbline: &Plumbline, finding: &Finding) -> Response {
    plumbline.get(&format!("/api/v1/findings/{}", finding.text("/id")))
}

fn wait_for_end(plumbline: &Plumbline, finding: &Finding) -> Value {
    eventually("its end", || {
        Some(record(plumbline, finding).json()).filter(|now| now["state"] == "ended")
    })
}

fn names(plumbline: &Plumbline, query: &str) -> Vec<String> {
    let found = Finding::all_in(&plumbline.get(&format!("/api/v1/findings?{query}")).json());
    let mut names =
        Vec::from_iter(found.iter().map(|finding| finding.text("/object/name").to_owned()));
    names.sort();
    names
}

#[test]
fn a_finding_outlives_a_kill_an_outage_at_the_start_and_its_fix() {
    let (lab, state, namespace) = (shared_light_lab(), Scratch::new(), "remembered");
    stage_lasting_faults(&lab, namespace);
    let proxy = Proxy::start(&lab);
    let kubeconfig = lab.kubeconfig_through(&proxy);
    let prepare = || with_history(state.path(), namespace, json!({})).kubeconfig(&kubeconfig);
    let first = prepare().start();
    let [broken, orphan] = ["broken", "orphan"].map(|name| first.wait_for(&named(name)));
    assert_eq!(record(&first, &orphan).json()["changes"][0]["kind"], "started");

    let second = prepare().spawn();
    assert_eq!(second.wait_for_exit().code(), Some(2));
    assert!(second.log().contains("another Plumbline is using"), "{}", second.log());
    first.signal(Signal::KILL);
    first.wait_for_exit();
    lab.admin().delete(&objects::config_map(namespace, "orphan"));

    proxy.treat(|_| true, Treatment::refuse(503));
    let plumbline = prepare().spawn();
    plumbline.wait_for_log(&["gap in coverage"]);
    let unconfirmed = record(&plumbline, &orphan).json();
    assert!(unconfirmed["state"] == "firing" && unconfirmed["stale"] == true, "{unconfirmed:#}");
    assert_eq!(["/healthz", "/readyz"].map(|route| plumbline.get(route).status), [200, 503]);
    proxy.heal();
    plumbline.wait_until_ready();

    assert_eq!(plumbline.wait_for(&named("broken"))["since"], broken["since"]);
    let vanished = wait_for_end(&plumbline, &orphan);
    assert_eq!(vanished["endedBecause"], "unknown");
    assert!(vanished["endedDetail"].to_string().contains("while Plumbline was not running"));
    lab.admin().delete(&objects::config_map(namespace, "broken"));
    let fixed = wait_for_end(&plumbline, &broken);
    let kinds = fixed["changes"].as_array().unwrap().iter().map(|change| &change["kind"]);
    assert_eq!(Vec::from_iter(kinds), ["started", "resumed", "ended"]);
    assert_eq!(fixed["endedBecause"], "fixed");
    assert_eq!(fixed["episodes"].as_array().unwrap().len(), 1);
    stop(plumbline);
    assert!(!state.path().join("history.db-wal").exists());

    proxy.set_clock_offset(chrono::TimeDelta::days(40));
    let plumbline = prepare().start();
    assert_eq!(names(&plumbline, "state=ended"), ["broken", "orphan"]);
    stop(plumbline);
    proxy.set_clock_offset(chrono::TimeDelta::zero());

    let plumbline = prepare().start();
    assert_eq!(
        names(&plumbline, "state=ended&since=1h&namespace=remembered"),
        ["broken", "orphan"]
    );
    assert_eq!(names(&plumbline, "state=all&check=orphaned-child"), ["orphan"]);
    assert_eq!(names(&plumbline, "state=all&q=%25"), [""; 0]);
    let page = plumbline.get("/api/v1/findings?state=ended&limit=1").json();
    assert_eq!(page["page"], json!({"total": 2, "offset": 0, "leftOut": 1, "nextOffset": 1}));
    assert_eq!(page["history"]["onDisk"], true);
    assert!(plumbline.report().get("page").is_none());
    let refusal = plumbline.get("/api/v1/findings?severity=high");
    assert!(refusal.status == 400 && refusal.text.contains("unknown severity"), "{}", refusal.text);
    assert_eq!(plumbline.get("/api/v1/findings/0123456789abcdef").status, 404);
    assert_eq!(plumbline.get(&format!("/findings/{}", broken.text("/id"))).status, 200);
}

#[test]
fn another_clusters_history_is_set_aside_also_for_an_account_with_only_a_role() {
    let (lab, namespace) = (shared_light_lab(), "moved");
    lab.namespace(namespace);
    lab.admin().create(objects::object("v1", "ServiceAccount", namespace, "default"));
    let tenant = User::person("moved-tenant").unprivileged();
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps", "serviceaccounts"], "verbs": ["list", "watch"]}]);
    lab.grant(&tenant, rules);
    for user in [User::plumbline(), tenant] {
        let (state, proxy) = (Scratch::new(), Proxy::start(&lab));
        let kubeconfig = lab.kubeconfig_for(&proxy.url(), &lab.token(&user));
        let start =
            || with_history(state.path(), namespace, json!({})).kubeconfig(&kubeconfig).start();
        let orphan =
            lab.admin().create(with_broken_owner("orphan", &absent_owner(namespace, "gone")));
        let plumbline = start();
        let finding = plumbline.wait_for(&named("orphan"));
        lab.admin().delete(&orphan);
        wait_for_end(&plumbline, &finding);
        stop(plumbline);
        let plumbline = start();
        assert_eq!(record(&plumbline, &finding).status, 200, "{}", user.name);
        stop(plumbline);

        // The same address now answers as another cluster would.
        let asks_who =
            |call: &Call| ["kube-system", "default"].iter().any(|name| call.target.ends_with(name));
        let other = Treatment::edit(|list| list["items"] = json!([{"metadata": {"uid": "other"}}]));
        proxy.treat(asks_who, other);
        let plumbline = start();
        assert_eq!(record(&plumbline, &finding).status, 404, "{}", user.name);
        let report =
            plumbline.wait_for_report("the gap", |report| gap(report, "history").is_some());
        assert!(
            gap(&report, "history").unwrap()["detail"]
                .to_string()
                .contains("history.db.other-cluster-")
        );
    }
}

#[test]
fn a_state_folder_below_a_file_ends_the_start_with_exit_code_2() {
    let (builder, folder) = without_a_cluster();
    let plumbline = builder.arg("--state-dir").arg(folder.write("file", "").join("state")).spawn();
    assert_eq!(plumbline.wait_for_exit().code(), Some(2));
    let log = plumbline.log();
    assert!(
        log.lines().count() == 1 && log.contains("file/state: the state folder cannot be written"),
        "{log}"
    );
}

#[test]
fn a_disk_that_fills_or_is_full_at_the_start_is_a_gap_and_the_watching_goes_on() {
    let (lab, state, namespace) = (shared_light_lab(), Scratch::new(), "disk-full");
    stage_lasting_faults(&lab, namespace);
    let plumbline = with_history(state.path(), namespace, json!({})).lab(&lab).start();
    let [_, orphan] = ["broken", "orphan"].map(|name| plumbline.wait_for(&named(name)));
    record(&plumbline, &orphan);
    assert_eq!(plumbline.metric("plumbline_history_complete", &[]), Some(1.0));

    // Less than one page of the database.
    limit_file_size(plumbline.pid(), Some(16_000));
    lab.admin().delete(&objects::config_map(namespace, "orphan"));
    let report = plumbline.wait_for_report("the gap", |report| gap(report, "history").is_some());
    assert_eq!(gap(&report, "history").unwrap()["reason"], "incomplete");
    assert_eq!(plumbline.metric("plumbline_history_complete", &[]), Some(0.0));
    lab.admin().create(with_broken_owner("later", &absent_owner(namespace, "lost")));
    let later = plumbline.wait_for(&named("later"));
    assert_eq!(record(&plumbline, &later).status, 200);

    limit_file_size(plumbline.pid(), None);
    assert_eq!(wait_for_end(&plumbline, &orphan)["endedBecause"], "fixed");
    plumbline.wait_for_report("the gap to close", |report| gap(report, "history").is_none());
    assert_eq!(plumbline.metric("plumbline_history_lost_changes_total", &[]), Some(0.0));

    // The kill leaves all of the history in SQLite's log.
    plumbline.signal(Signal::KILL);
    plumbline.wait_for_exit();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -S -f 31 && exec "$0" watch "$@""#, &binary()]);
    let builder = Plumbline::with_command(limited).lab(&lab).config("settle: 1s");
    let plumbline = builder.args(["-n", namespace, "--state-dir"]).arg(state.path()).start();
    assert_eq!(plumbline.wait_for(&named("later"))["since"], later["since"]);
    assert_eq!(record(&plumbline, &orphan).json()["endedBecause"], "fixed");
    assert!(gap(&plumbline.report(), "history").is_some());
    lab.admin().delete(&objects::config_map(namespace, "later"));
    wait_until("its end", || plumbline.matching(&named("later")).is_empty());

    limit_file_size(plumbline.pid(), None);
    plumbline.wait_for_report("the gap to close", |report| gap(report, "history").is_none());
    assert_eq!(names(&plumbline, "state=ended"), ["later", "orphan"]);
}

#[test]
fn each_force_delete_is_a_log_line_and_a_reloaded_baseline_ends_it_as_ignored() {
    let (lab, folder, namespace) = (shared_light_lab(), Scratch::new(), "accepted");
    let team = json!({"metadata": {"labels": {"example.com/team": "storage"}}});
    lab.admin().create(objects::namespace(namespace).with(team));
    let owner = lab.admin().create(objects::deployment(namespace, "db", 0));
    let pods = ["db-0", "db-1"].map(|name| {
        lab.run_pod(
            objects::pod(namespace, name)
                .with_owners([owner.reference().with(json!({"controller": true}))]),
        )
    });
    let empty = json!({"version": 1, "findings": []}).to_string();
    let baseline = folder.write("baseline.json", &empty);
    let audit_log = folder.write("audit.log", "");
    let builder = daemon(json!({"teamLabels": {"team": "example.com/team"}})).lab(&lab);
    let builder = builder.args(["-n", namespace, "--audit-log"]).arg(&audit_log);
    let plumbline = builder.arg("--baseline").arg(&baseline).start();
    let incident = Query::check("force-delete");
    for (pod, count) in pods.iter().zip(1..) {
        let mut log = std::fs::File::options().append(true).open(&audit_log).unwrap();
        let request = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": pod.name(), "stage": "ResponseComplete",
            "verb": "delete", "user": {"username": "system:serviceaccount:ci:deployer"},
            "requestURI": format!("/api/v1/namespaces/{namespace}/pods/{}?gracePeriodSeconds=0", pod.name()),
            "objectRef": {"resource": "pods", "apiVersion": "v1", "namespace": namespace, "name": pod.name()},
            "responseStatus": {"code": 200},
            "requestReceivedTimestamp": objects::now(), "stageTimestamp": objects::now(),
        });
        lab.admin().force_delete(pod);
        std::io::Write::write_all(&mut log, format!("{request}\n").as_bytes()).unwrap();
        plumbline.wait_for(&incident.clone().count(count));
    }
    let line = eventually("its line", || logged(&plumbline, "incident occurred again").pop());
    let said = ["namespace", "labels", "others"].map(|field| line[field].as_str().unwrap());
    assert_eq!(said, [namespace, "team=storage", "db-1"]);
    plumbline.wait_for_log(&["db-1", r#""actor":"system:serviceaccount:ci:deployer""#]);

    let finding = plumbline.wait_for(&incident);
    folder.write("baseline.json", plumbline.report().to_string());
    let ignored = wait_for_end(&plumbline, &finding);
    assert_eq!(ignored["endedBecause"], "ignored");
    assert_eq!(ignored["ignoredBecause"], "it is in the baseline");
    assert_eq!(ignored["history"]["onDisk"], false);

    folder.write("baseline.json", "{");
    plumbline.wait_for_log(&["config not reloaded", "baseline.json"]);
    assert_eq!(plumbline.matching(&incident), []);
    folder.write("baseline.json", &empty);
    plumbline.wait_for(&incident);
    assert_eq!(record(&plumbline, &finding).json()["episodes"].as_array().unwrap().len(), 2);
}
