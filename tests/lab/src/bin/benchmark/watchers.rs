//! The two programs that are measured, behind one face.

use plumbline_lab::{Finding, Fleet, Plumbline, Process, Response, User, free_port};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// kube-state-metrics at its cheapest, while it still tells owners and deletions.
const LEAN: [&str; 2] = [
    "--resources=pods,deployments,replicasets,configmaps",
    "--metric-allowlist=kube_pod_owner,kube_pod_deletion_timestamp,kube_replicaset_owner,\
     kube_deployment_created,kube_configmap_info",
];
const LEAN_RESOURCES: usize = 4;

pub trait Watcher {
    /// Starts it, and waits until it has listed everything and is watching.
    fn synced(program: &Path, fleet: &Fleet) -> Self;
    fn pid(&self) -> u32;
    /// Scrapes it, makes sure that it saw the whole fleet, and gives the number of series.
    fn scrape(&self, fleet: &Fleet) -> usize;
}

/// The mean time of the sweeps during `work`, in milliseconds.
pub fn sweep_milliseconds(plumbline: &Plumbline, work: impl FnOnce()) -> f64 {
    let totals = || {
        ["plumbline_sweep_seconds_total", "plumbline_sweeps_total"]
            .map(|name| plumbline.metric(name, &[]).unwrap())
    };
    let before = totals();
    work();
    let after = totals();
    1000.0 * (after[0] - before[0]) / (after[1] - before[1])
}

/// Asks seldom, since each answer costs the program some of what is measured.
pub fn wait_patiently(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(1200), "waited in vain for {what}");
        sleep((start.elapsed() / 20).max(Duration::from_millis(500)));
    }
}

fn series(page: &str) -> impl Iterator<Item = &str> {
    page.lines().filter(|line| !line.starts_with('#'))
}

pub fn held(plumbline: &Plumbline, resource: &str) -> usize {
    plumbline.metric("plumbline_objects", &[("resource", resource)]).unwrap_or(0.0) as usize
}

impl Watcher for Plumbline {
    fn synced(program: &Path, fleet: &Fleet) -> Self {
        // With no time to settle, anything that it suspects in the fleet shows at once.
        let plumbline = Self::watch(program).lab(&fleet.lab).args(["--settle", "0s"]).spawn();
        wait_patiently("Plumbline to be ready", || {
            assert_eq!(plumbline.exit_status(), None, "Plumbline ended");
            plumbline.try_get("/readyz").is_some_and(|answer| answer.is_success())
        });
        plumbline
    }

    fn pid(&self) -> u32 {
        self.pid()
    }

    fn scrape(&self, fleet: &Fleet) -> usize {
        let report = self.report();
        assert_eq!(report["coverage"]["complete"], true, "{:#}", report["coverage"]);
        assert_eq!(Finding::all_in(&report).first(), None, "the fleet is healthy");
        assert_eq!(held(self, "pods"), fleet.pods());
        series(&self.get("/metrics").text).count()
    }
}

pub struct Peer {
    process: Process,
    port: u16,
}

impl Peer {
    pub fn version(program: &Path) -> String {
        let output = Command::new(program).arg("version").output().expect("cannot run the peer");
        String::from_utf8_lossy(&output.stdout)
            .split(" (")
            .next()
            .unwrap_or_default()
            .trim()
            .to_owned()
    }
}

fn metrics(port: u16) -> String {
    Response::get(&format!("http://127.0.0.1:{port}/metrics"))
        .map(|page| page.text)
        .unwrap_or_default()
}

impl Watcher for Peer {
    fn synced(program: &Path, fleet: &Fleet) -> Self {
        let (port, telemetry_port) = (free_port(), free_port());
        let mut command = Command::new(program);
        command
            .env_clear()
            .args(LEAN)
            .arg("--kubeconfig")
            .arg(fleet.lab.kubeconfig(&User::plumbline()));
        command.args(["--host=127.0.0.1", &format!("--port={port}")]);
        command.args(["--telemetry-host=127.0.0.1", &format!("--telemetry-port={telemetry_port}")]);
        let mut process =
            Process::spawn_logged(&mut command, &fleet.lab.folder().path().join("peer.log"));
        wait_patiently("the peer to watch", || {
            process.assert_running();
            let watching = |line: &&str| {
                line.starts_with("kube_state_metrics_watch_total") && line.contains("success")
            };
            series(&metrics(telemetry_port)).filter(watching).count() == LEAN_RESOURCES
        });
        Self { process, port }
    }

    fn pid(&self) -> u32 {
        self.process.pid()
    }

    fn scrape(&self, fleet: &Fleet) -> usize {
        let page = metrics(self.port);
        assert_eq!(
            series(&page).filter(|line| line.starts_with("kube_pod_owner")).count(),
            fleet.pods()
        );
        series(&page).count()
    }
}
