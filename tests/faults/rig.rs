//! A daemon behind a proxy, with two true findings that no fault may disturb.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use plumbline_lab::invariants::{Prober, logged, stage_lasting_faults, with_broken_owner};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::support::{gap, is_complete, shared_light_lab};

/// `scripts/floods` names the release binary.
pub fn binary() -> String {
    std::env::var("PLUMBLINE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_plumbline").to_owned())
}

/// Shortens the times that tests wait for. A test's own `connection` keys override these.
fn quick() -> Value {
    json!({"settle": "1s", "connection": {"longestBackoff": "2s", "retryForbiddenEvery": "2s"}})
}

/// Makes etcd forget every revision so far.
pub fn compact(lab: &Lab, name: &str) {
    let marker = lab.admin().create(objects::config_map("default", name));
    let body = json!({"revision": marker["metadata"]["resourceVersion"], "physical": true});
    let request = http_agent(None).post(format!("{}/v3/kv/compaction", lab.etcd_url()));
    assert!(request.send(body.to_string()).unwrap().status().is_success());
}

/// The first figure in CI, the second under `scripts/floods`.
pub fn sized(small: usize, full: usize) -> usize {
    if std::env::var_os("PLUMBLINE_FULL_SIZE").is_some() { full } else { small }
}

pub fn daemon(config: Value) -> PlumblineBuilder {
    Plumbline::watch(binary())
        .args(["--log-format", "json"])
        .config(&quick().with(config).to_string())
}

pub struct Rig {
    pub plumbline: Plumbline,
    pub proxy: Proxy,
    pub lab: Arc<Lab>,
    pub namespace: &'static str,
    prober: Prober,
    serial: AtomicUsize,
}

impl Rig {
    pub fn shared(namespace: &'static str, config: Value) -> Self {
        Self::on(shared_light_lab(), namespace, config)
    }

    pub fn on(lab: impl Into<Arc<Lab>>, namespace: &'static str, config: Value) -> Self {
        Self::start(lab.into(), namespace, |lab, proxy| {
            daemon(config).kubeconfig(&lab.kubeconfig_through(proxy))
        })
    }

    pub fn start(
        lab: Arc<Lab>,
        namespace: &'static str,
        prepare: impl FnOnce(&Lab, &Proxy) -> PlumblineBuilder,
    ) -> Self {
        stage_lasting_faults(&lab, namespace);
        let proxy = Proxy::start(&lab);
        let plumbline = prepare(&lab, &proxy).start();
        let prober = Prober::start(&plumbline, Duration::from_secs(1));
        let rig = Self { plumbline, proxy, lab, namespace, prober, serial: 0.into() };
        rig.plumbline.wait_for(&rig.about("broken"));
        rig.plumbline.wait_for(&rig.about("orphan"));
        rig
    }

    pub fn about(&self, name: &str) -> Query {
        Query::default().namespace(self.namespace).name(name)
    }

    /// Waits for the gap, and gives it.
    #[track_caller]
    pub fn wait_for_gap(&self, resource: &str, reason: &str) -> Value {
        let what = format!("{resource} to be {reason}");
        let report = self.plumbline.wait_for_report(&what, |report| {
            gap(report, resource).is_some_and(|gap| gap["reason"] == reason)
        });
        let is_blindness = !["excluded", "no-source", "incomplete"].contains(&reason);
        assert!(!is_blindness || report["coverage"]["complete"] == false, "{report:#}");
        gap(&report, resource).unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for_complete_coverage(&self) {
        self.plumbline.wait_for_report("complete coverage", is_complete);
    }

    pub fn restarts(&self, reason: &str) -> f64 {
        self.plumbline.metric("plumbline_watch_restarts_total", &[("reason", reason)]).unwrap()
    }

    /// Follows an outage for three heartbeats, which must come with pauses and nearly alone.
    #[track_caller]
    pub fn assert_only_the_heartbeat_calls(&self) {
        let start = Instant::now();
        let beats = eventually("three heartbeats", || {
            let beats = self.proxy.calls(|call| call.at > start && call.is_heartbeat());
            Some(beats).filter(|beats| beats.len() >= 3)
        });
        let (first, last) = (beats[0].at, beats[2].at);
        let calls = self.proxy.calls(|call| (first..=last).contains(&call.at));
        assert!(calls.len() <= 5 && last - first >= Duration::from_secs(1), "{calls:?}");
    }

    /// Creates a ConfigMap with a broken owner reference.
    ///
    /// [`Rig::finish`] allows the findings of objects whose names start with `passing`, as its name does.
    pub fn add_fault(&self) -> Value {
        let name = format!("passing-{}", self.serial.fetch_add(1, Ordering::Relaxed));
        let owner = objects::object("v1", "ServiceAccount", self.namespace, &name);
        self.lab.admin().create(with_broken_owner(&name, &self.lab.admin().create(owner)))
    }

    /// A running pod that Plumbline has seen, since it has seen a later one.
    pub fn run_pod(&self, name: &str) -> Value {
        let pod = self.lab.run_pod(objects::pod(self.namespace, name));
        let marker =
            self.lab.run_pod(objects::pod(self.namespace, &format!("passing-after-{name}")));
        self.lab.admin().force_delete(&marker);
        self.plumbline.wait_for(&self.about(marker.name()));
        pod
    }

    /// Waits for the finding of a new fault. Any earlier fault has then had time to be reported too.
    #[track_caller]
    pub fn see_a_new_fault(&self) {
        self.plumbline.wait_for(&self.about(self.add_fault().name()));
    }

    /// Asserts that it still finds faults, that no probe failed, that neither lasting finding
    /// ended, and that no false one began.
    #[track_caller]
    pub fn finish(self) {
        self.see_a_new_fault();
        for name in ["broken", "orphan"] {
            self.plumbline.wait_for(&self.about(name).field("/stale", false));
        }
        let ours = |message| {
            let place = format!(" {}/", self.namespace);
            let lines = logged(&self.plumbline, message);
            let names = lines
                .iter()
                .filter_map(|line| Some(line["object"].as_str()?.split_once(&place)?.1));
            let mut names: Vec<String> =
                names.filter(|it| !it.starts_with("passing")).map(String::from).collect();
            names.sort();
            names
        };
        assert_eq!(ours("finding started"), ["broken", "orphan"]);
        assert_eq!(ours("finding ended"), [""; 0]);
        assert_eq!(self.prober.finish(), [""; 0]);
    }
}
