//! A daemon behind a proxy, with two true findings that no fault may disturb.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::witness::{Prober, logged, misowned, stage_standing_faults};
use plumbline_lab::*;

/// `scripts/floods` names the release binary.
pub fn binary() -> String {
    std::env::var("PLUMBLINE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_plumbline").to_owned())
}

/// Short waits for what the tests wait out. A test's own `connection` keys are laid over them.
fn quick() -> Value {
    json!({"settle": "1s", "connection": {"longestBackoff": "2s", "retryForbiddenEvery": "2s"}})
}

/// With no controller manager, which costs more than all the rest.
pub fn light_lab() -> LabBuilder {
    Lab::builder().nodes(1).without_controller_manager()
}

/// For tests that harm only their own proxy, account and namespace.
pub fn shared_lab() -> Arc<Lab> {
    static LAB: Mutex<Weak<Lab>> = Mutex::new(Weak::new());
    let mut shared = LAB.lock().unwrap_or_else(PoisonError::into_inner);
    let lab = shared.upgrade().unwrap_or_else(|| Arc::new(light_lab().start()));
    *shared = Arc::downgrade(&lab);
    lab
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

pub fn gap<'a>(report: &'a Value, resource: &str) -> Option<&'a Value> {
    report["coverage"]["gaps"].as_array().unwrap().iter().find(|gap| gap["resource"] == resource)
}

/// The resources that should be seen and are not.
pub fn blind_spots(report: &Value) -> Vec<&str> {
    let gaps = report["coverage"]["gaps"].as_array().unwrap().iter();
    let reasons = ["unavailable", "unreadable", "forbidden", "unauthorized"];
    let blinding = gaps.filter(|gap| reasons.iter().any(|reason| gap["reason"] == *reason));
    blinding.map(|gap| gap["resource"].as_str().unwrap()).collect()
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
        Self::on(shared_lab(), namespace, config)
    }

    pub fn on(lab: impl Into<Arc<Lab>>, namespace: &'static str, config: Value) -> Self {
        Self::start(lab.into(), namespace, |lab, proxy| {
            daemon(config)
                .kubeconfig(&lab.kubeconfig_for(&proxy.url(), &lab.token(&User::plumbline())))
        })
    }

    pub fn start(
        lab: Arc<Lab>,
        namespace: &'static str,
        prepare: impl FnOnce(&Lab, &Proxy) -> PlumblineBuilder,
    ) -> Self {
        stage_standing_faults(&lab, namespace);
        let proxy = Proxy::start(&lab);
        let plumbline = prepare(&lab, &proxy).start();
        let prober = Prober::start(&plumbline, Duration::from_millis(500));
        let rig = Self { plumbline, proxy, lab, namespace, prober, serial: 0.into() };
        rig.plumbline.wait_for(&rig.about("broken"));
        rig.plumbline.wait_for(&rig.about("orphan"));
        rig
    }

    pub fn about(&self, name: &str) -> Query {
        Query::default().namespace(self.namespace).name(name)
    }

    /// Gives the gap.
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
    pub fn wait_until_whole(&self) {
        self.plumbline
            .wait_for_report("whole coverage", |report| report["coverage"]["complete"] == true);
    }

    pub fn restarts(&self, reason: &str) -> f64 {
        self.plumbline.metric("plumbline_watch_restarts_total", &[("reason", reason)]).unwrap()
    }

    /// A new true fault, whose finding may come and go.
    pub fn add_fault(&self) -> Value {
        let name = format!("passing-{}", self.serial.fetch_add(1, Ordering::Relaxed));
        let owner = objects::object("v1", "ServiceAccount", self.namespace, &name);
        self.lab.admin().create(misowned(&name, &self.lab.admin().create(owner)))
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

    /// A new fault shows, so all that came before it has had its time too.
    #[track_caller]
    pub fn see_a_new_fault(&self) {
        self.plumbline.wait_for(&self.about(self.add_fault().name()));
    }

    /// It still sees, the probes never failed, no standing finding ended, and no false one began.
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
