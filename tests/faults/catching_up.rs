//! `run` and `check` pass only if they have proved that they saw everything.

use std::process::Command;
use std::time::Duration;

use plumbline_lab::objects;
use plumbline_lab::witness::misowned;
use plumbline_lab::*;

use crate::rig::{binary, blind_spots, gap, light_lab, shared_lab};

/// One of the two commands, behind a proxy. No heartbeat comes in time to notice anything.
pub struct Running {
    process: Process,
    folder: Scratch,
    pub proxy: Proxy,
}

impl Running {
    /// `run`, once its command has started.
    fn start(lab: &Lab, namespace: &str) -> Self {
        Self::with_timeout(lab, namespace, "30s")
    }

    /// For a run that is expected to give up on catching up.
    pub fn impatient(lab: &Lab, namespace: &str) -> Self {
        Self::with_timeout(lab, namespace, "6s")
    }

    fn with_timeout(lab: &Lab, namespace: &str, timeout: &str) -> Self {
        let script = "echo running; until [ -e done ]; do sleep 0.1; done";
        let running = Self::spawn(
            lab,
            namespace,
            timeout,
            "run",
            &["--settle", "1s", "--", "sh", "-c", script],
        );
        running.wait_for_output("running");
        running
    }

    fn spawn(
        lab: &Lab,
        namespace: &str,
        timeout: &str,
        subcommand: &str,
        arguments: &[&str],
    ) -> Self {
        lab.namespace(namespace);
        let (folder, proxy) = (Scratch::new(), Proxy::start(lab));
        let waits = json!({
            "heartbeatEvery": "1h", "watchTimeout": "1h", "requestTimeout": timeout, "longestBackoff": "1s",
        });
        folder.write("config", json!({"connection": waits}).to_string());
        let mut command = Command::new(binary());
        command.current_dir(folder.path()).env("PLUMBLINE_LOG", "info");
        command.env("KUBECONFIG", lab.kubeconfig_for(&proxy.url(), &lab.token(&User::plumbline())));
        command.args([subcommand, "-n", namespace, "--config", "config"]);
        command.args(["-o", "json", "--report", "report"]).args(arguments);
        let process = Process::spawn_logged(&mut command, &folder.path().join("log"));
        Self { process, folder, proxy }
    }

    #[track_caller]
    fn wait_for_output(&self, words: &str) {
        wait_until(words, || self.process.log().contains(words));
    }

    /// Lets the command end, and gives the report.
    #[track_caller]
    pub fn finish(mut self, code: i32) -> Value {
        self.folder.write("done", "");
        let status = self.process.wait();
        let report = std::fs::read_to_string(self.folder.path().join("report")).unwrap_or_default();
        assert_eq!(status.code(), Some(code), "{}\n{report}", self.process.log());
        serde_json::from_str(&report).unwrap()
    }
}

/// The pod comes and goes, so that no list can show that it was there.
fn force_delete_a_new_pod(lab: &Lab, namespace: &str) {
    let pod = lab.run_pod(objects::pod(namespace, "victim"));
    lab.client(&User::service_account("ci", "cleaner")).force_delete(&pod);
}

fn run_proves_that_it_has_caught_up(lab: &Lab) {
    let of_pods = |call: &Call| call.is_watch_of("pods");

    // Nearly every resource is quiet, so its watch never reaches the revision of etcd.
    let healthy = Running::start(lab, "run-healthy");
    lab.admin().create(objects::config_map("run-healthy", "harmless"));
    assert_eq!(healthy.finish(0)["coverage"]["complete"], true);

    let thawed = Running::start(lab, "run-thawed");
    assert_eq!(thawed.proxy.black_hole(of_pods), 1);
    force_delete_a_new_pod(lab, "run-thawed");
    assert_eq!(thawed.finish(1)["findings"][0]["check"], "force-delete");

    let frozen = Running::impatient(lab, "run-frozen");
    frozen.proxy.treat(|_| true, Treatment::Swallow);
    frozen.proxy.black_hole(|_| true);
    force_delete_a_new_pod(lab, "run-frozen");
    let report = frozen.finish(3);
    assert!(blind_spots(&report).contains(&"pods"), "{report:#}");
}

#[test]
fn run_passes_only_if_it_has_caught_up_on_the_current_release() {
    run_proves_that_it_has_caught_up(&shared_lab());
}

#[test]
fn run_passes_only_if_it_has_caught_up_on_1_24() {
    run_proves_that_it_has_caught_up(&light_lab().release(Release::V1_24).start());
}

#[test]
fn run_does_not_pass_if_the_events_that_it_missed_have_expired() {
    let lab = shared_lab();
    let running = Running::start(&lab, "run-expired");
    running.proxy.black_hole(|call| call.is_watch_of("pods"));
    running.proxy.treat_once(|call| call.is_watch_of("pods"), Treatment::expired_watch());
    force_delete_a_new_pod(&lab, "run-expired");
    assert_eq!(blind_spots(&running.finish(3)), ["pod-history"]);
}

#[test]
fn run_does_not_pass_over_a_force_delete_that_a_restart_of_the_api_server_hid() {
    let lab = light_lab().start();
    let running = Running::start(&lab, "run-restart");
    running.proxy.treat(|_| true, Treatment::Drop);
    running.proxy.cut(|_| true);
    force_delete_a_new_pod(&lab, "run-restart");
    lab.restart(Component::ApiServer);
    running.proxy.heal();
    running.wait_for_output("pod-history");
    let report = running.finish(3);
    assert!(report["coverage"]["complete"] == false && gap(&report, "pod-history").is_some());
}

#[test]
fn check_is_incomplete_if_a_watch_froze_while_a_suspicion_settled() {
    let lab = shared_lab();
    lab.namespace("check-frozen");
    let owner = lab.admin().create(objects::object("v1", "ServiceAccount", "check-frozen", "a"));
    lab.admin().create(misowned("broken", &owner));
    let flags = ["--settle", "8s", "--fail-on", "never"];
    let checking = Running::spawn(&lab, "check-frozen", "6s", "check", &flags);
    checking.wait_for_output("ready");
    checking.proxy.treat(|call| call.is_watch_of("pods"), Treatment::Swallow);
    assert_eq!(checking.proxy.black_hole(|call| call.is_watch_of("pods")), 1);
    assert!(gap(&checking.finish(3), "pods").is_some());
}

#[test]
fn short_outages_during_a_run_add_up() {
    let lab = shared_lab();
    let running = Running::start(&lab, "run-outages");
    let of_pods = |call: &Call| call.is_watch_of("pods");
    let logged = |words: &str| {
        let log = running.process.log();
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
