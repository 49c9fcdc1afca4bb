//! What must hold through every fault, and two faults that last through all of them.

use crate::objects::{self, Object};
use crate::{Lab, Plumbline, Response};
use serde_json::{Value, json};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// A ConfigMap whose reference has the wrong group, so that the collector leaves it alone.
pub fn with_broken_owner(name: &str, owner: &Value) -> Value {
    let reference = owner.reference().with(json!({"apiVersion": "apps/v1"}));
    objects::config_map(owner.namespace(), name).with_owners([reference])
}

/// A ServiceAccount that never existed.
pub fn absent_owner(namespace: &str, name: &str) -> Value {
    let uid = format!("{namespace}-{name}");
    objects::object("v1", "ServiceAccount", namespace, name).with(json!({"metadata": {"uid": uid}}))
}

/// Creates the namespace with the ConfigMaps `broken`, `orphan` and `sound`.
pub fn stage_lasting_faults(lab: &Lab, namespace: &str) {
    lab.namespace(namespace);
    let owner = lab.admin().create(objects::object("v1", "ServiceAccount", namespace, "keeper"));
    lab.admin().create(with_broken_owner("broken", &owner));
    lab.admin().create(with_broken_owner("orphan", &absent_owner(namespace, "gone")));
    lab.admin().create(objects::config_map(namespace, "sound").with_owners([owner.reference()]));
}

/// What Plumbline logs when etcd has gone back in time.
pub const RESTORED: &str =
    "etcd no longer has what was read from it, as after a restore; relisting";

/// The lines of a JSON log that have this message.
pub fn logged(plumbline: &Plumbline, message: &str) -> Vec<Value> {
    let log = plumbline.log();
    // The last line may be half written.
    let complete = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let parse =
        |line: &str| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    complete.map(parse).filter(|line: &Value| line["message"] == message).collect()
}

/// Asks `/healthz` and `/metrics` over and over, as a kubelet and Prometheus would.
pub struct Prober {
    stop: mpsc::Sender<()>,
    failures: JoinHandle<Vec<String>>,
}

impl Prober {
    pub fn start(plumbline: &Plumbline, every: Duration) -> Self {
        let (url, (stop, stopped)) = (plumbline.url(), mpsc::channel());
        let failures = thread::spawn(move || {
            let mut failures = Vec::new();
            while stopped.recv_timeout(every) == Err(RecvTimeoutError::Timeout) {
                for route in ["/healthz", "/metrics"] {
                    match Response::get(&format!("{url}{route}")).map(|answer| answer.status) {
                        Some(200) => {}
                        status => failures.push(format!("{route}: {status:?}")),
                    }
                }
            }
            failures
        });
        Self { stop, failures }
    }

    /// The probes that did not get 200.
    pub fn finish(self) -> Vec<String> {
        drop(self.stop);
        self.failures.join().unwrap()
    }
}
