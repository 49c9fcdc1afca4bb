//! A restart with `--state-dir` loses nothing, and counts nothing twice.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::rig::{binary, compact, daemon};
use crate::support::{gap, light_lab, stop};

const NODE: &str = "worker";

fn with_state(lab: &Lab, state: &Scratch) -> PlumblineBuilder {
    daemon(json!({})).lab(lab).arg("--state-dir").arg(state.path())
}

fn audited(builder: PlumblineBuilder, lab: &Lab) -> PlumblineBuilder {
    builder.arg("--audit-log").arg(lab.audit_log())
}

fn deleter(lab: &Lab, namespace: &str, name: &str) -> (String, Client) {
    let user = User::service_account(namespace, name);
    lab.grant(&user, json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]}]));
    (user.name.clone(), lab.client(&user))
}

fn pod_of(lab: &Lab, set: &Value, ordinal: u64) -> Value {
    let pod = objects::pod(set.namespace(), &format!("{}-{ordinal}", set.name()));
    lab.admin().create(pod.with_owners([set.reference()]).with_pod_spec(json!({"nodeName": NODE})))
}

/// Each force delete's id, with its user, severity and count.
fn force_deletes(report: &Value, namespace: &str) -> BTreeMap<String, (String, String, u64)> {
    let query = Query::check("force-delete").namespace(namespace);
    let findings = Finding::all_in(report).into_iter().filter(|finding| query.matches(finding));
    let entry = |finding: Finding| {
        let user = finding["actors"][0]["user"].as_str().unwrap_or_default().to_owned();
        let (severity, count) = (finding.text("/severity").to_owned(), finding["count"].as_u64());
        (finding.text("/id").to_owned(), (user, severity, count.unwrap()))
    };
    findings.map(entry).collect()
}

#[test]
fn incidents_survive_kills_and_agree_with_the_audit_log() {
    let lab = light_lab().audit(AuditLevel::Request).start();
    lab.add_node(NODE, lab.version());
    the_morning_after(&lab);
    after_a_stop_longer_than_the_hold(&lab);
    fifty_kills_under_churn(&lab);
}

fn the_morning_after(lab: &Lab) {
    lab.namespace("night");
    let (set, state) =
        (lab.admin().create(objects::stateful_set("night", "db", 4)), Scratch::new());
    let [(operator, by_operator), (cleaner, by_cleaner)] =
        ["operator", "cleaner"].map(|name| deleter(lab, "night", name));
    let by = |user: &str| Query::check("force-delete").severity("critical").actor("user", user);

    let plumbline = audited(with_state(lab, &state), lab).start();
    (0..3).for_each(|ordinal| drop(by_operator.force_delete(&pod_of(lab, &set, ordinal))));
    let first = plumbline.wait_for(&by(&operator).count(3));
    stop(plumbline);

    let plumbline = audited(with_state(lab, &state), lab).start();
    let linked = plumbline.get(&format!("/findings/{}", first.text("/id")));
    assert!(linked.is_success() && linked.text.contains(&operator), "{}", linked.text);
    by_cleaner.force_delete(&pod_of(lab, &set, 3));
    assert_ne!(plumbline.wait_for(&by(&cleaner).name("db-3").count(1))["id"], first["id"]);
    let watched = force_deletes(&plumbline.report(), "night");
    assert_eq!(watched[first.text("/id")], (operator, "critical".to_owned(), 3));
    stop(plumbline);

    let without_state = audited(daemon(json!({})).lab(lab), lab).start();
    without_state.wait_for_report("the replay", |report| force_deletes(report, "night") == watched);
    let mut check = Command::new(binary());
    check.args(["check", "-o", "json", "--kubeconfig"]).arg(lab.kubeconfig(&User::plumbline()));
    let output = check.arg("--audit-log").arg(lab.audit_log()).output().unwrap();
    assert_eq!(force_deletes(&serde_json::from_slice(&output.stdout).unwrap(), "night"), watched);
}

fn after_a_stop_longer_than_the_hold(lab: &Lab) {
    lab.namespace("weekend");
    let (set, state) =
        (lab.admin().create(objects::stateful_set("weekend", "db", 1)), Scratch::new());
    let (operator, by_operator) = deleter(lab, "weekend", "operator");
    let start = || {
        let daemon = daemon(json!({"thresholds": {"incidentHold": "2s"}})).lab(lab);
        audited(daemon.arg("--state-dir").arg(state.path()), lab).start()
    };
    stop(start());
    by_operator.force_delete(&pod_of(lab, &set, 0));
    // The length of the stop is the input here.
    sleep(Duration::from_secs(3));
    let plumbline = start();
    let ended = eventually("the ended finding", || {
        let text = plumbline.get("/api/v1/findings?state=ended&namespace=weekend").text;
        Finding::all_in(&serde_json::from_str(&text).unwrap()).pop()
    });
    let expected = Query::check("force-delete").severity("critical").actor("user", &operator);
    assert!(expected.count(1).matches(&ended) && ended["endedBecause"] == "expired", "{ended:?}");
}

/// Tells the churn to stop, also when the test fails.
struct Running<'a>(&'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::SeqCst);
    }
}

fn fifty_kills_under_churn(lab: &Lab) {
    lab.namespace("churn");
    let (set, state) =
        (lab.admin().create(objects::stateful_set("churn", "db", 1)), Scratch::new());
    let deleters = ["first", "second"].map(|name| deleter(lab, "churn", name));
    // Fewer watches make each of the many starts cheaper.
    let start = || {
        let daemon = daemon(json!({"resources": {"skip": ["*.k8s.io"]}})).lab(lab);
        audited(daemon.arg("--state-dir").arg(state.path()), lab)
    };
    let total = |report: &Value| -> u64 {
        force_deletes(report, "churn").values().map(|(_, _, count)| count).sum()
    };
    stop(start().start());

    let (sent, is_running) = (AtomicU64::new(0), AtomicBool::new(true));
    std::thread::scope(|scope| {
        let _running = Running(&is_running);
        scope.spawn(|| {
            while is_running.load(Ordering::SeqCst) {
                let ordinal = sent.fetch_add(1, Ordering::SeqCst);
                let pod = pod_of(lab, &set, ordinal);
                // Each list shows such a pod again.
                if ordinal % 10 == 3 {
                    lab.admin()
                        .patch(&pod, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
                }
                deleters[ordinal as usize % 2].1.force_delete(&pod);
                sleep(Duration::from_millis(150));
            }
        });
        let (mut random, mut reported) = (fastrand::Rng::with_seed(14), 0);
        for life in 0..50 {
            let plumbline = start().spawn();
            // The others end while it starts, restores, lists or catches up.
            if life % 4 == 3 {
                plumbline.wait_until_ready();
                let counted = total(&plumbline.report());
                assert!(counted <= sent.load(Ordering::SeqCst), "counted twice in life {life}");
                // Not even the last five seconds are lost, since the watch delivers them again.
                plumbline.wait_for_report("what was reported", |report| total(report) >= reported);
                reported = counted;
            }
            sleep(Duration::from_millis(random.u64(0..1300)));
            assert_eq!(plumbline.exit_status(), None, "life {life}");
            plumbline.signal(Signal::KILL);
            plumbline.wait_for_exit();
        }
    });

    let (plumbline, sent) = (start().start(), sent.into_inner());
    let expected = [sent.div_ceil(2), sent / 2];
    let expected: BTreeMap<&str, u64> =
        deleters.iter().map(|(user, _)| user.as_str()).zip(expected).collect();
    let report = plumbline.wait_for_report(&format!("{expected:?}"), |report| {
        let found = force_deletes(report, "churn");
        let counts = found.values().map(|(user, _, count)| (user.as_str(), *count));
        found.len() == 2 && counts.collect::<BTreeMap<_, _>>() == expected
    });
    assert_eq!((gap(&report, "pod-history"), gap(&report, "saved-state")), (None, None));
}

/// On 1.24, where nothing advances the resourceVersion of a quiet watch.
#[test]
fn a_short_stop_misses_no_force_delete_and_a_long_one_says_what_is_unknown() {
    let (lab, state) = (light_lab().release(Release::V1_24).start(), Scratch::new());
    lab.add_node(NODE, lab.version());
    lab.namespace("quiet");
    let set = lab.admin().create(objects::stateful_set("quiet", "db", 2));
    let pods = [0, 1].map(|ordinal| pod_of(&lab, &set, ordinal));
    for pod in &pods {
        lab.admin().wait_for(pod, "it runs", |pod| pod["status"]["phase"] == "Running");
    }
    let forced = Query::check("force-delete").severity("critical").name("db-0").count(1);

    stop(with_state(&lab, &state).start());
    let stopped = Instant::now();
    let saved =
        lab.admin().send("GET", "/api/v1/pods", None)["metadata"]["resourceVersion"].clone();
    // As if the pods had been quiet for more than five minutes.
    compact(&lab, "first");
    let exact = format!(
        "/api/v1/pods?resourceVersionMatch=Exact&resourceVersion={}",
        saved.as_str().unwrap()
    );
    assert_eq!(lab.admin().request("GET", &exact, None).status, 410);
    lab.admin().force_delete(&pods[0]);
    sleep(Duration::from_secs(20).saturating_sub(stopped.elapsed()));
    let plumbline = with_state(&lab, &state).start();
    let id = plumbline.wait_for(&forced)["id"].clone();
    assert_eq!(gap(&plumbline.report(), "pod-history"), None);
    stop(plumbline);

    let before = objects::now();
    lab.admin().force_delete(&pods[1]);
    compact(&lab, "second");
    let after = objects::now();
    let plumbline = with_state(&lab, &state).start();
    let report = plumbline.wait_for_report("a gap", |report| gap(report, "pod-history").is_some());
    let detail = gap(&report, "pod-history").unwrap()["detail"].as_str().unwrap();
    let times: Vec<&str> = detail.split(' ').filter(|word| word.ends_with('Z')).collect();
    assert!(times[0] <= before.as_str() && after.as_str() <= times[1], "{before} {after} {detail}");
    assert_eq!(plumbline.wait_for(&forced)["id"], id);
    stop(plumbline);

    let again = with_state(&lab, &state).start().report();
    assert_eq!(gap(&again, "pod-history"), gap(&report, "pod-history"));
}
