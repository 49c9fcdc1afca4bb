//! Starting, stopping, logging, and following what the cluster serves.

use std::net::TcpListener;

use crate::cluster::cases::*;
use crate::support::BINARY;

#[track_caller]
fn is_refused(plumbline: PlumblineBuilder, cause: &str) {
    let plumbline = plumbline.spawn();
    let (status, said) = (plumbline.wait_for_exit(), plumbline.log());
    assert_eq!((status.code(), said.trim().lines().count()), (Some(2), 1), "{said}");
    assert!(said.contains(cause), "no {cause:?} in {said}");
}

#[test]
fn bad_input_gives_one_line_with_the_cause_and_exit_code_2() {
    let lab = &SHARED.lab;
    is_refused(Plumbline::watch(BINARY), "kubeconfig");
    is_refused(Plumbline::watch(BINARY).kubeconfig(&lab.folder().path().join("absent")), "absent");
    is_refused(
        Plumbline::watch(BINARY).kubeconfig(&lab.folder().write("garbled", "{ not: [yaml")),
        "garbled",
    );
    is_refused(watch(lab).args(["--context", "staging"]), "staging");
    is_refused(Plumbline::watch(BINARY).lab(lab).args(["--settle", "soon"]), "soon");
    is_refused(watch(lab).config("stuckAftr: 1m"), "stuckAftr");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    is_refused(watch(lab).port(address.port()), &address.to_string());
}

#[test]
fn it_waits_for_an_api_server_that_is_down_at_the_start() {
    let lab = Lab::builder().without_controller_manager().without_kubelet().start();
    lab.stop(Component::ApiServer);
    let [waiting, stopped] = [watch(&lab).spawn(), watch(&lab).spawn()];
    waiting.wait_for_log(&[&lab.port().to_string(), "refused"]);
    let status = |route| eventually("an answer", || waiting.try_get(route)).status;
    assert_eq!(
        [status("/healthz"), status("/readyz"), status("/api/v1/findings")],
        [200, 503, 503]
    );
    assert_eq!(waiting.metric("plumbline_findings", &[]), None);
    stopped.wait_for_log(&["refused"]);
    stopped.signal(Signal::TERM);
    assert!(stopped.wait_for_exit().success());
    lab.resume(Component::ApiServer);
    waiting.wait_until_ready();
    assert_eq!(waiting.metric("plumbline_findings", &[("check", "force-delete")]), Some(0.0));
}

#[test]
fn it_logs_follows_crds_owns_up_to_gaps_and_stops_cleanly() {
    SHARED.run(rows![
        a_findings_start_and_end_are_one_line_each,
        a_crd_comes_and_goes,
        a_forbidden_owner_is_a_gap
    ]);
}

fn a_findings_start_and_end_are_one_line_each(case: &Case) {
    let start = |format| watch(&case.lab).args(["-n", &case.ns, "--log-format", format]).start();
    let daemons = [(start("text"), Signal::TERM), (start("json"), Signal::INT)];
    let held = case.create(objects::config_map(&case.ns, "held").with_finalizer(&case.finalizer()));
    case.admin().delete(&held);
    let query = case.finding("stuck-deletion", "finalizer");
    let finding = case.expect(&query);
    for (plumbline, _) in &daemons {
        assert_eq!(plumbline.wait_for(&query)["id"], finding["id"]);
        assert_eq!(plumbline.metric("plumbline_findings", &[("namespace", &case.ns)]), Some(1.0));
    }
    case.admin().patch(&held, no_finalizers());
    for (plumbline, signal) in &daemons {
        plumbline.wait_until_gone(&query);
        plumbline.signal(*signal);
        assert!(plumbline.wait_for_exit().success(), "{}", plumbline.log());
        let log = plumbline.log();
        let lines: Vec<_> = log.lines().filter(|line| line.contains(finding.text("/id"))).collect();
        assert!(
            matches!(lines[..], [start, end] if start.contains("started") && end.contains("ended")),
            "{log}"
        );
    }
    for line in daemons[1].0.log().lines() {
        assert!(
            serde_json::from_str::<Value>(line).is_ok_and(|line| line.is_object()),
            "not JSON: {line}"
        );
    }
}

fn a_crd_comes_and_goes(case: &Case) {
    let watched = |metric| case.plumbline.metric(metric, &[("resource", "comets.sky.example.com")]);
    for _ in 0..2 {
        let crd = case.lab.install_crd(objects::crd("sky.example.com", "Comet", &["v1"]));
        let comet = case.create(
            objects::object("sky.example.com/v1", "Comet", &case.ns, "held")
                .with_finalizer(&case.finalizer()),
        );
        case.admin().delete(&comet);
        let finding = case
            .expect(&case.finding("stuck-deletion", "finalizer").field("/object/kind", "Comet"));
        assert_eq!(
            (watched("plumbline_resource_covered"), watched("plumbline_objects")),
            (Some(1.0), Some(1.0))
        );
        case.admin().patch(&comet, no_finalizers());
        case.admin().delete(&crd);
        case.admin().wait_until_gone(&crd);
        case.expect_end(&finding);
        wait_until("the resource to be dropped", || {
            watched("plumbline_resource_covered").is_none()
        });
        assert!(!case.plumbline.report()["coverage"].to_string().contains("sky.example.com"));
    }
}

fn a_forbidden_owner_is_a_gap(case: &Case) {
    let account = case.robot().unprivileged();
    let rules = |groups: &[&str]| json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    case.lab.grant(&account, rules(&["", "apps"]));
    let owner = case.create(objects::object("parts.example.com/v1", "Widget", &case.ns, "owner"));
    case.create(objects::config_map(&case.ns, "child").with_owners([owner.reference()]));
    let plumbline = Plumbline::watch(BINARY)
        .kubeconfig(&case.lab.kubeconfig(&account))
        .args(SHORT_WAITS)
        .start();
    wait_past_thresholds(&case.lab, |query| drop(plumbline.wait_for(query)));
    assert_eq!(plumbline.matching(&Query::default().namespace(&case.ns)), []);
    let coverage = &plumbline.report()["coverage"];
    let mut gaps = coverage["gaps"].as_array().unwrap().iter();
    assert!(
        gaps.any(
            |gap| gap["resource"] == "widgets.parts.example.com" && gap["reason"] == "forbidden"
        ),
        "{coverage:#}"
    );
    assert_eq!(coverage["complete"], false);
}
