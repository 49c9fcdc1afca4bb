//! Starting, reconfiguring, stopping and restarting the daemon.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::symlink;

use plumbline_lab::invariants::{logged, stage_lasting_faults};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::rig::{binary, daemon};
use crate::support::{gap, kubeconfig_without_a_cluster, shared_light_lab};

pub fn without_a_cluster() -> (PlumblineBuilder, Scratch) {
    let folder = Scratch::new();
    (Plumbline::watch(binary()).kubeconfig(&kubeconfig_without_a_cluster(&folder)), folder)
}

#[test]
fn a_start_that_cannot_work_ends_with_one_line_and_exit_code_2() {
    let (port, folder) = (free_port(), Scratch::new());
    let _taken = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
    let garbled = folder.write("garbled", "users: [{user: {token: hunter2}, name: [}]");
    let [(a, _a), (b, _b), (c, _c)] = [(); 3].map(|()| without_a_cluster());
    for (builder, cause) in [
        (Plumbline::watch(binary()), "no kubeconfig"),
        (
            Plumbline::watch(binary()).env("KUBECONFIG", folder.path().join("absent")),
            "absent cannot be read",
        ),
        (Plumbline::watch(binary()).kubeconfig(&garbled), "garbled is not valid at line 1"),
        (a.args(["--context", "there"]), r#"no context "there" (it has here)"#),
        (b.port(port), "already in use"),
        (c.config("connection: {heartbeatEvery: 1ms}"), "heartbeatEvery: must be at least 1s"),
    ] {
        let plumbline = builder.spawn();
        assert_eq!(plumbline.wait_for_exit().code(), Some(2), "{cause}");
        let log = plumbline.log();
        assert!(
            log.lines().count() == 1 && log.contains(cause) && !log.contains("hunter2"),
            "{log}"
        );
    }
}

#[test]
fn sigterm_and_ctrl_c_stop_it_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        let (builder, _folder) = without_a_cluster();
        let plumbline = builder.spawn();
        plumbline.wait_for_log(&["watching"]);
        plumbline.signal(signal);
        assert_eq!(plumbline.wait_for_exit().code(), Some(0));
    }
}

#[test]
fn the_same_conditions_come_back_with_the_same_ids_after_a_kill() {
    let lab = shared_light_lab();
    stage_lasting_faults(&lab, "restarted");
    let held = objects::config_map("restarted", "held").with_finalizer("example.com/hold");
    lab.admin().delete(&lab.admin().create(held));
    let ids = || {
        let plumbline = daemon(json!({"stuckAfter": "1s"})).lab(&lab).start();
        let id = |name| {
            plumbline.wait_for(&Query::default().namespace("restarted").name(name))["id"].clone()
        };
        let ids = ["broken", "orphan", "held"].map(id);
        plumbline.signal(Signal::KILL);
        ids
    };
    assert_eq!(ids(), ids());
}

#[test]
fn a_swapped_config_takes_effect_and_a_wrong_one_leaves_the_old_in_use() {
    let (lab, folder) = (shared_light_lab(), Scratch::new());
    stage_lasting_faults(&lab, "reloaded");
    lab.admin()
        .patch(&objects::namespace("reloaded"), json!({"metadata": {"labels": {"owner": "blue"}}}));
    // As the kubelet updates a mounted ConfigMap.
    let path = folder.path().join("config.yaml");
    let swap = |name: &str, text: &str| {
        symlink(folder.write(name, text), folder.path().join("next")).unwrap();
        std::fs::rename(folder.path().join("next"), &path).unwrap();
    };
    swap("first", "settle: 1s");
    let builder = Plumbline::watch(binary()).lab(&lab).args(["--log-format", "json", "--config"]);
    let (plumbline, broken) =
        (builder.arg(&path).start(), Query::default().namespace("reloaded").name("broken"));
    plumbline.wait_for(&broken);

    swap(
        "second",
        "{settle: 1s, teamLabels: {team: owner}, resources: {skip: [leases.*], watchSecrets: true}}",
    );
    let labelled = broken.field("/labels/team", "blue");
    plumbline.wait_for(&labelled);
    let report = plumbline
        .wait_for_report("Secrets to be watched", |report| gap(report, "secrets").is_none());
    assert_eq!(gap(&report, "leases.coordination.k8s.io").unwrap()["reason"], "excluded");
    assert_eq!(
        plumbline.metric("plumbline_objects", &[("resource", "leases.coordination.k8s.io")]),
        None
    );

    swap("third", "setle: 1s");
    wait_until("the config to be invalid", || {
        plumbline.metric("plumbline_config_valid", &[]) == Some(0.0)
    });
    plumbline.wait_for_log(&["config not reloaded", "setle"]);
    assert_eq!(plumbline.matching(&labelled).len(), 1);
    swap("fourth", "settle: 1s");
    plumbline.wait_until_gone(&labelled);
    assert_eq!(plumbline.metric("plumbline_config_valid", &[]), Some(1.0));
    let ended = logged(&plumbline, "finding ended");
    assert!(!ended.iter().any(|line| line["object"] == "ConfigMap reloaded/broken"), "{ended:?}");
}
