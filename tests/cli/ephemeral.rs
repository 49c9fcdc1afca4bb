//! `run --ephemeral-cluster`. The command only waits, and the test does what kind would.

use std::path::Path;
use std::time::Duration;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{ReleasedPods, Scenario};
use plumbline_lab::{
    Component, Finding, Lab, Proxy, Query, Scratch, Treatment, User, Value, free_port, json,
    wait_until,
};

use crate::cli::run::start_run;
use crate::support::{Finish, LAB, Running, WAIT, items, only_finding, plumbline, text};

const WATCHING: &str = "watching the new cluster";
const GONE: &str = "the cluster is gone";

fn start(namespace: &str) -> Running {
    let flags = ["--ephemeral-cluster", "--kubeconfig", "config", "--settle", "1s"];
    start_run(namespace, &flags, WAIT)
}

impl Running {
    fn wait_for_nth(&self, words: &str, count: usize) {
        wait_until(words, || self.process.log().matches(words).count() >= count);
    }

    fn name_cluster(&self, kubeconfig: &Path) {
        std::fs::copy(kubeconfig, self.folder.path().join("config")).unwrap();
    }

    fn remove_context(&self) {
        self.folder.write("config", "apiVersion: v1\nkind: Config\n");
    }
}

/// The child of an owner whose type does not exist, so that no collector deletes it.
fn make_orphan(lab: &Lab, namespace: &str, name: &str) -> Query {
    let owner = json!({"apiVersion": "v1", "kind": name, "name": "owner", "uid": name});
    lab.namespace(namespace);
    lab.admin().create(objects::config_map(namespace, &name.to_lowercase()).with_owners([owner]));
    Query::check("orphaned-child").name(&name.to_lowercase())
}

fn gaps<'a>(report: &'a Value, reason: &str) -> Vec<&'a Value> {
    items(&report["coverage"]["gaps"]).iter().filter(|gap| gap["reason"] == reason).collect()
}

#[test]
fn clusters_that_are_created_and_deleted_in_turn_leave_their_findings_and_no_gap() {
    let running = start("in-turn");
    // Its fault is there before Plumbline has looked, and is the command's all the same.
    let first = Lab::builder().without_controller_manager().without_kubelet().start();
    let early = make_orphan(&first, "in-turn", "Early");
    running.name_cluster(&first.kubeconfig(&User::plumbline()));
    running.wait_for_output("finding started");
    running.wait_for_output(WATCHING);
    running.remove_context();
    first.stop(Component::ApiServer);
    running.wait_for_output(GONE);
    drop(first);

    let second = Proxy::start(&LAB);
    running.name_cluster(&LAB.kubeconfig_through(&second));
    running.wait_for_nth(WATCHING, 2);
    let late = ReleasedPods::stage(&LAB, "in-turn").expected();
    running.wait_for_nth("finding started", 2);
    // This one goes with its context left behind.
    drop(second);

    let report = running.finish(1);
    let findings = Finding::all_in(&report);
    assert!(
        findings.len() == 2 && early.matches(&findings[0]) && late.matches(&findings[1]),
        "{report:#}"
    );
    assert!(findings[1].text("/summary").ends_with("In cluster 2 (lab)."), "{report:#}");
    assert!(findings.iter().all(|finding| finding["stale"] == false), "{report:#}");
    assert_eq!(report["coverage"]["complete"], true, "{report:#}");
    let unseen = gaps(&report, "no-source");
    assert!(unseen.iter().any(|gap| gap["resource"] == "start of cluster 1 (lab)"), "{report:#}");
}

#[test]
fn a_cluster_that_outlives_the_command_is_judged_to_the_last_moment() {
    let running = start("outliving");
    running.name_cluster(&LAB.kubeconfig(&User::plumbline()));
    running.wait_for_output(WATCHING);
    let fault = make_orphan(&LAB, "outliving", "Last");
    only_finding(&running.finish(1), &fault);
}

#[test]
fn a_suspicion_that_is_open_when_the_cluster_is_deleted_is_no_pass_unless_it_is_ignored() {
    for (namespace, ignored, code) in [("too-soon", "", 3), ("too-soon-ignored", "all", 0)] {
        let flags = ["--ephemeral-cluster", "--kubeconfig", "config", "--settle", "1h"];
        let (running, proxy) = (start_run(namespace, &flags, WAIT), Proxy::start(&LAB));
        let annotated = json!({"metadata": {"annotations": {"plumbline/ignore": ignored}}});
        LAB.admin().patch(&objects::namespace(namespace), annotated);
        make_orphan(&LAB, namespace, "Unsettled");
        running.name_cluster(&LAB.kubeconfig_through(&proxy));
        running.wait_for_output(WATCHING);
        running.remove_context();
        drop(proxy);
        running.wait_for_output(GONE);
        let report = running.finish(code);
        assert_eq!(gaps(&report, "unsettled").len(), usize::from(code == 3), "{report:#}");
    }
}

#[test]
fn a_kubeconfig_written_in_steps_a_slow_start_and_a_messy_teardown_fail_no_run() {
    let (running, proxy) = (start("slow-start"), Proxy::start(&LAB));
    let wrong = Proxy::start(&LAB);
    for starting in [&wrong, &proxy] {
        starting.treat(|_| true, Treatment::refuse(503));
        running.name_cluster(&LAB.kubeconfig_through(starting));
        wait_until("a second try", || starting.calls(|_| true).len() > 1);
    }
    proxy.heal();
    running.wait_for_output(WATCHING);
    running.remove_context();
    running.wait_for_nth("no longer names this cluster", 2);
    // A finding's start is known only to the second.
    std::thread::sleep(Duration::from_secs(2));
    make_orphan(&LAB, "slow-start", "Debris");
    running.wait_for_output("finding started");
    drop(proxy);
    let report = running.finish(0);
    assert_eq!(report["coverage"]["complete"], true);
    assert!(text(&report["ignored"][0]["ignoredBecause"]).contains("being deleted"), "{report:#}");
}

#[test]
fn an_outage_in_the_middle_is_a_gap_though_a_teardown_follows() {
    let (running, proxy) = (start("interrupted"), Proxy::start(&LAB));
    running.name_cluster(&LAB.kubeconfig_through(&proxy));
    running.wait_for_output(WATCHING);
    proxy.treat(|_| true, Treatment::Drop);
    proxy.cut(|_| true);
    running.wait_for_output("unavailable");
    // Only an outage of over 30 seconds counts.
    std::thread::sleep(Duration::from_secs(34));
    proxy.heal();
    running.wait_for_output("answers again");
    let is_probe = |call: &plumbline_lab::Call| call.path().ends_with("/kube-system");
    let probes = proxy.calls(is_probe).len();
    wait_until("a probe to be answered", || proxy.calls(is_probe).len() > probes + 1);
    running.remove_context();
    drop(proxy);
    let report = running.finish(3);
    let outages = gaps(&report, "unavailable");
    assert!(text(&outages[0]["detail"]).contains("of the run"), "{report:#}");
}

#[test]
fn an_older_cluster_is_not_taken_for_the_commands_and_without_one_the_run_fails() {
    let (folder, older) = (Scratch::new(), Proxy::start(&LAB));
    let run = |script: &str, argument: &Path| {
        let config = folder.path().join("config");
        std::fs::copy(LAB.kubeconfig_through(&older), &config).unwrap();
        let mut command =
            plumbline(&["run", "--ephemeral-cluster", "-n", "default", "--fail-on", "never", "--"]);
        command.args(["sh", "-c", script]).arg(argument).env("KUBECONFIG", config);
        command
    };
    let renaming = r#"sed 's/"lab"/"kind-kind"/' "$KUBECONFIG" >"$0" && cp "$0" "$KUBECONFIG""#;
    let done = run(renaming, &folder.path().join("renamed")).exits(2);
    done.says(&["the command added none to the kubeconfig"]);
    assert!(done.stderr.contains("nothing was checked"), "{}", done.stderr);
    assert_eq!(older.calls(|_| true).len(), 0);
    run("exit 7", folder.path()).exits(7);

    // New credentials for the same address earn it one question about its age.
    let born = LAB.admin().get(&objects::namespace("kube-system"));
    let born: chrono::DateTime<chrono::Utc> =
        text(&born["metadata"]["creationTimestamp"]).parse().unwrap();
    wait_until("the lab to be older", || (chrono::Utc::now() - born).num_seconds() > 5);
    let replace = r#"cp "$0" "$KUBECONFIG""#;
    let relogin = LAB.kubeconfig_for(&older.url(), &LAB.token(&User::person("admin")));
    run(replace, &relogin).exits(2);
    assert_eq!(older.calls(|_| true).len(), 1);
    // By this clock it was made only now, as minikube's is at its old address.
    older.set_clock_offset(born - chrono::Utc::now());
    run(replace, &relogin).exits(0).says(&["in cluster lab"]);

    let closed = format!("https://127.0.0.1:{}", free_port());
    run(replace, &LAB.kubeconfig_for(&closed, "token")).exits(2).says(&["never read", &closed]);
}

#[test]
fn a_broken_kubeconfig_stops_the_run_before_the_command() {
    let folder = Scratch::new();
    plumbline(&["run", "--ephemeral-cluster", "echo", "ran"])
        .env("KUBECONFIG", folder.write("config", "contexts: {"))
        .refuses("is not valid");
}
