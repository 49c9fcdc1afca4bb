//! The control plane dies, freezes, or goes back in time.

use std::path::Path;
use std::process::Command;

use plumbline_lab::invariants::{RESTORED, logged};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::rig::{Rig, daemon};
use crate::support::{gap, light_lab};

#[test]
fn a_killed_server_is_a_gap_until_it_is_back_and_nothing_is_concluded_meanwhile() {
    // Only the broken watches can bring the heartbeat forward.
    let rig =
        Rig::on(light_lab().start(), "killed", json!({"connection": {"heartbeatEvery": "1h"}}));
    let (unseen, mended) = (rig.run_pod("unseen"), rig.add_fault());
    rig.plumbline.wait_for(&rig.about(mended.name()));

    rig.lab.stop(Component::ApiServer);
    let detail = rig.wait_for_gap("discovery", "unavailable")["detail"].to_string();
    assert!(detail.contains(&rig.proxy.url()), "{detail}");
    wait_until("nothing to be covered", || {
        rig.plumbline.metric("plumbline_resource_covered", &[]) == Some(0.0)
    });
    rig.plumbline.wait_for(&rig.about("orphan").field("/stale", true));
    assert_eq!(rig.plumbline.get("/readyz").status, 200);
    rig.assert_only_the_heartbeat_calls();

    rig.proxy.treat(|_| true, Treatment::Drop);
    rig.lab.resume(Component::ApiServer);
    rig.lab.admin().force_delete(&unseen);
    rig.lab.admin().delete(&mended);
    // After a second restart the server no longer has those steps.
    rig.lab.restart(Component::ApiServer);
    assert_eq!(rig.plumbline.matching(&rig.about(mended.name())).len(), 1);
    rig.proxy.heal();
    rig.wait_for_complete_coverage();
    rig.plumbline.wait_until_gone(&rig.about(mended.name()));
    let hole = rig.wait_for_gap("pod-history", "incomplete");
    assert!(hole["detail"].as_str().unwrap().contains("force delete"), "{hole}");
    assert_eq!(logged(&rig.plumbline, RESTORED).len(), 0);
    rig.finish();
}

#[test]
fn a_frozen_server_or_etcd_is_a_gap_although_every_watch_stays_open() {
    let waits = json!({"heartbeatEvery": "1s", "requestTimeout": "3s", "watchTimeout": "1h"});
    let rig = Rig::on(light_lab().start(), "frozen", json!({"connection": waits}));
    for component in [Component::ApiServer, Component::Etcd] {
        rig.wait_for_complete_coverage();
        rig.lab.freeze(component);
        rig.wait_for_gap("pods", "unavailable");
        rig.lab.thaw(component);
    }
    rig.wait_for_complete_coverage();
    rig.finish();
}

fn revision(lab: &Lab) -> u64 {
    let list = lab.admin().get("/api/v1/namespaces?limit=1");
    list["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn write_until(lab: &Lab, goal: u64) {
    let mut counter = 0;
    while revision(lab) < goal {
        counter += 1;
        lab.admin().apply(
            objects::config_map("default", "counter")
                .with(json!({"data": {"n": format!("{goal}-{counter}")}})),
        );
    }
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-Rp").args([from, to]).status().unwrap().success());
}

fn back_up(lab: &Lab) {
    lab.freeze(Component::Etcd);
    copy(&lab.etcd_folder(), &lab.folder().path().join("backup"));
    lab.thaw(Component::Etcd);
}

/// One fault ends and another begins after the backup, so that a restore must undo both.
fn diverge_from_a_backup(rig: &Rig) -> [Value; 2] {
    let (lab, old) = (&rig.lab, rig.add_fault());
    rig.plumbline.wait_for(&rig.about(old.name()));
    back_up(lab);
    write_until(lab, revision(lab) + 100);
    lab.admin().delete(&old);
    let new = rig.add_fault();
    rig.plumbline.wait_for(&rig.about(new.name()));
    rig.plumbline.wait_until_gone(&rig.about(old.name()));
    [old, new]
}

fn restore(lab: &Lab) {
    lab.stop(Component::Etcd);
    std::fs::remove_dir_all(lab.etcd_folder()).unwrap();
    copy(&lab.folder().path().join("backup"), &lab.etcd_folder());
    lab.resume(Component::Etcd);
}

#[test]
fn the_model_follows_a_restored_etcd_even_if_that_has_passed_the_old_revision() {
    let rig = Rig::on(light_lab().start(), "restored", json!({}));
    let [old, new] = diverge_from_a_backup(&rig);
    let reached = revision(&rig.lab);
    rig.proxy.treat(|_| true, Treatment::Drop);
    rig.lab.stop(Component::ApiServer);
    restore(&rig.lab);
    rig.lab.resume(Component::ApiServer);
    // Now a watch from the old position opens without complaint, in another history.
    write_until(&rig.lab, reached + 20);
    rig.wait_for_gap("discovery", "unavailable");
    rig.proxy.heal();

    rig.plumbline.wait_for(&rig.about(old.name()));
    rig.plumbline.wait_until_gone(&rig.about(new.name()));
    rig.finish();
}

/// One object is written at nearly every revision of both histories, so that they look alike.
#[test]
fn a_restore_that_hides_a_force_delete_is_noticed_after_a_short_break_and_after_a_stop() {
    let (lab, state) = (light_lab().start(), Scratch::new());
    lab.namespace("twice");
    let [victim, _] = ["victim", "bystander"].map(|name| lab.run_pod(objects::pod("twice", name)));
    write_until(&lab, revision(&lab) + 1);
    back_up(&lab);
    let proxy = Proxy::start(&lab);
    // No heartbeat comes, and so no outage is declared.
    let waits = json!({"connection": {"heartbeatEvery": "1h", "requestTimeout": "2m"}});
    let kubeconfig = lab.kubeconfig_through(&proxy);
    let running = daemon(waits).kubeconfig(&kubeconfig).start();
    let with_state = || daemon(json!({})).lab(&lab).arg("--state-dir").arg(state.path()).start();
    let stopped = with_state();
    let pods =
        |plumbline: &Plumbline| plumbline.metric("plumbline_objects", &[("resource", "pods")]);
    write_until(&lab, revision(&lab) + 100);
    lab.run_pod(objects::pod("twice", "after-the-backup"));
    wait_until("the new pod", || [&running, &stopped].map(pods) == [Some(3.0); 2]);
    stopped.signal(Signal::TERM);
    stopped.wait_for_exit();

    let reached = revision(&lab);
    proxy.treat(|_| true, Treatment::Swallow);
    proxy.black_hole(|_| true);
    lab.stop(Component::ApiServer);
    restore(&lab);
    lab.resume(Component::ApiServer);
    lab.admin().force_delete(&victim);
    write_until(&lab, reached + 100);
    proxy.heal();
    proxy.cut(|_| true);

    for plumbline in [&running, &with_state()] {
        plumbline.wait_for_report("the gap", |report| gap(report, "pod-history").is_some());
        wait_until("the relist", || pods(plumbline) == Some(1.0));
        assert_eq!(logged(plumbline, RESTORED).len(), 1);
    }
}

#[test]
fn the_model_follows_an_etcd_restored_under_a_running_server() {
    let lab = light_lab().flag(Component::ApiServer, "--watch-cache=false").start();
    let waits = json!({"heartbeatEvery": "2s", "requestTimeout": "2m", "watchTimeout": "1h"});
    let rig = Rig::on(lab, "rewound", json!({"connection": waits}));
    let [old, new] = diverge_from_a_backup(&rig);
    // The heartbeat takes the resources in turn, and can tell only by one that has moved on.
    restore(&rig.lab);

    rig.plumbline.wait_for(&rig.about(old.name()));
    rig.plumbline.wait_until_gone(&rig.about(new.name()));
    rig.finish();
}
