//! `run` and `check` pass only if they have proved that they saw everything.

use std::path::Path;
use std::time::Duration;

use plumbline_lab::invariants::with_broken_owner;
use plumbline_lab::objects;
use plumbline_lab::*;

use crate::support::{
    Running, WAIT, blind_spots, gap, light_lab, shared_light_lab, shared_light_lab_1_24,
};

/// `run` or `check` behind a proxy. No heartbeat comes in time to notice anything.
pub struct Proxied {
    command: Running,
    pub proxy: Proxy,
}

impl Proxied {
    fn run(lab: &Lab, namespace: &str) -> Self {
        Self::run_with_timeout(lab, namespace, "30s")
    }

    /// For a run that is expected to give up on catching up.
    pub fn impatient_run(lab: &Lab, namespace: &str) -> Self {
        Self::run_with_timeout(lab, namespace, "6s")
    }

    fn run_with_timeout(lab: &Lab, namespace: &str, timeout: &str) -> Self {
        Self::start(lab, namespace, timeout, |kubeconfig, config| {
            Running::start(kubeconfig, config, &["-n", namespace, "--settle", "1s"], WAIT)
        })
    }

    fn start(
        lab: &Lab,
        namespace: &str,
        timeout: &str,
        start: impl FnOnce(&Path, Value) -> Running,
    ) -> Self {
        lab.namespace(namespace);
        let proxy = Proxy::start(lab);
        let waits = json!({
            "heartbeatEvery": "1h", "watchTimeout": "1h", "requestTimeout": timeout, "longestBackoff": "1s",
        });
        Self {
            command: start(&lab.kubeconfig_through(&proxy), json!({"connection": waits})),
            proxy,
        }
    }

    #[track_caller]
    pub fn finish(self, code: i32) -> Value {
        self.command.finish(code)
    }
}

/// The pod comes and goes, so that no list can show that it was there.
fn force_delete_a_new_pod(lab: &Lab, namespace: &str) {
    let pod = lab.run_pod(objects::pod(namespace, "victim"));
    lab.client(&User::service_account("ci", "cleaner")).force_delete(&pod);
}

fn run_proves_that_it_has_caught_up(lab: &Lab) {
    // Nearly every resource is quiet, so its watch never reaches the revision of etcd.
    let healthy = Proxied::run(lab, "run-healthy");
    lab.admin().create(objects::config_map("run-healthy", "harmless"));
    assert_eq!(healthy.finish(0)["coverage"]["complete"], true);

    let thawed = Proxied::run(lab, "run-thawed");
    thawed.proxy.black_hole_the_watch_of("pods");
    force_delete_a_new_pod(lab, "run-thawed");
    assert_eq!(thawed.finish(1)["findings"][0]["check"], "force-delete");

    let frozen = Proxied::impatient_run(lab, "run-frozen");
    frozen.proxy.treat(|_| true, Treatment::Swallow);
    frozen.proxy.black_hole(|_| true);
    force_delete_a_new_pod(lab, "run-frozen");
    let report = frozen.finish(3);
    assert!(blind_spots(&report).contains(&"pods"), "{report:#}");
}

#[test]
fn run_passes_only_if_it_has_caught_up_on_the_current_release() {
    run_proves_that_it_has_caught_up(&shared_light_lab());
}

#[test]
fn run_passes_only_if_it_has_caught_up_on_1_24() {
    run_proves_that_it_has_caught_up(&shared_light_lab_1_24());
}

#[test]
fn run_does_not_pass_if_the_events_that_it_missed_have_expired() {
    let lab = shared_light_lab();
    let running = Proxied::run(&lab, "run-expired");
    running.proxy.black_hole_the_watch_of("pods");
    running.proxy.treat_once(|call| call.is_watch_of("pods"), Treatment::expired_watch());
    force_delete_a_new_pod(&lab, "run-expired");
    assert_eq!(blind_spots(&running.finish(3)), ["pod-history"]);
}

#[test]
fn run_does_not_pass_over_a_force_delete_that_a_restart_of_the_api_server_hid() {
    let lab = light_lab().start();
    let running = Proxied::run(&lab, "run-restart");
    running.proxy.treat(|_| true, Treatment::Drop);
    running.proxy.cut(|_| true);
    force_delete_a_new_pod(&lab, "run-restart");
    lab.restart(Component::ApiServer);
    running.proxy.heal();
    running.command.wait_for_output("pod-history");
    let report = running.finish(3);
    assert!(report["coverage"]["complete"] == false && gap(&report, "pod-history").is_some());
}

#[test]
fn check_is_incomplete_if_a_watch_froze_while_a_suspicion_settled() {
    let lab = shared_light_lab();
    lab.namespace("check-frozen");
    let owner = lab.admin().create(objects::object("v1", "ServiceAccount", "check-frozen", "a"));
    lab.admin().create(with_broken_owner("broken", &owner));
    let flags = ["-n", "check-frozen", "--settle", "8s", "--fail-on", "never"];
    let checking = Proxied::start(&lab, "check-frozen", "6s", |kubeconfig, config| {
        Running::spawn("check", kubeconfig, config, &flags)
    });
    checking.command.wait_for_output("ready");
    checking.proxy.treat(|call| call.is_watch_of("pods"), Treatment::Swallow);
    checking.proxy.black_hole_the_watch_of("pods");
    assert!(gap(&checking.finish(3), "pods").is_some());
}

#[test]
fn short_outages_during_a_run_add_up() {
    let lab = shared_light_lab();
    let running = Proxied::run(&lab, "run-outages");
    let of_pods = |call: &Call| call.is_watch_of("pods");
    let logged = |words: &str| {
        let log = running.command.process.log();
        log.lines().filter(|line| line.contains(words) && line.contains("pods")).count()
    };
    for _ in 0..3 {
        let (opened, closed) = (logged("gap in coverage"), logged("gap closed"));
        running.proxy.treat(of_pods, Treatment::refuse(429));
        running.proxy.cut(of_pods);
        wait_until("the gap", || logged("gap in coverage") > opened);
        // The length of the outage is the input here: no two of them reach the 30 s allowed.
        std::thread::sleep(Duration::from_secs(11));
        running.proxy.heal();
        wait_until("its end", || logged("gap closed") > closed);
    }
    let report = running.finish(3);
    let detail = gap(&report, "pods").unwrap()["detail"].to_string();
    assert!(detail.contains("of the run"), "{detail}");
}
