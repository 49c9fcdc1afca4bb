//! Stand-ins for the scheduler and the kubelets. They write to the API what the real ones would, and run nothing.

use crate::client::{Client, Locate};
use crate::objects::{self, Object, now};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::replace;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

/// On a busy machine a request is slow, and one worker would fall behind.
const WORKERS: usize = 4;
const RETRY: Duration = Duration::from_millis(250);
/// No real pod runs while a delete that crossed its binding is still under way.
const START_UP: Duration = Duration::from_millis(200);

/// What becomes of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// Ready at once, and stops at once when deleted.
    Healthy,
    /// Running, with a failing readiness probe.
    NeverReady,
    /// Its containers wait for this reason, such as `ImagePullBackOff` or `CrashLoopBackOff`.
    Waiting(&'static str),
    /// No node fits.
    Unschedulable,
    /// Ready, and takes this long to stop, whatever its grace period.
    SlowToStop(Duration),
    /// Ready, and does not stop until it is given another behaviour.
    NeverStops,
    Succeeds,
    Fails,
    /// Left alone: the test plays scheduler and kubelet.
    Manual,
}

enum Selector {
    Name { namespace: String, prefix: String },
    Image(String),
}

impl Selector {
    fn matches(&self, pod: &Value) -> bool {
        match self {
            Self::Name { namespace, prefix } => {
                pod.namespace() == namespace && pod.name().starts_with(prefix)
            }
            Self::Image(image) => containers(pod).any(|container| container["image"] == *image),
        }
    }
}

#[derive(Clone)]
struct Node {
    client: Client,
    minor: u32,
    in_pool: bool,
    responsive: bool,
    cordoned: bool,
}

#[derive(Default)]
struct State {
    rules: Vec<(Selector, Behaviour)>,
    nodes: BTreeMap<String, Node>,
    pods: HashMap<String, Value>,
    /// When to look at a pod next, by uid.
    due: HashMap<String, Instant>,
    /// The pods that a worker is writing.
    busy: HashSet<String>,
    placed_at: HashMap<String, Instant>,
    stopping_since: HashMap<String, Instant>,
    /// Stopped pods that a finalizer holds.
    stopped: HashSet<String>,
    placed: usize,
    closed: bool,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    scheduler: Client,
}

/// Controls the stand-ins. Of several rules that match a pod, the latest wins.
pub struct Kubelet {
    shared: Arc<Shared>,
    admin: Client,
}

impl Kubelet {
    pub(crate) fn new(admin: Client, scheduler: Client) -> Self {
        let scheduler = scheduler.with_agent("kube-scheduler");
        Self {
            shared: Arc::new(Shared {
                state: Mutex::default(),
                changed: Condvar::new(),
                scheduler,
            }),
            admin,
        }
    }

    pub(crate) fn run(&self) {
        let followers: [fn(&Shared); 3] =
            [Shared::follow_pods, Shared::follow_cordons, Shared::follow_claims];
        for job in followers.into_iter().chain([Shared::work as fn(&Shared); WORKERS]) {
            let shared = self.shared.clone();
            thread::spawn(move || job(&shared));
        }
    }

    /// For the pods of `namespace`, present and future, whose names start with `prefix`.
    pub fn set_pods(&self, namespace: &str, prefix: &str, behaviour: Behaviour) {
        let selector = Selector::Name { namespace: namespace.into(), prefix: prefix.into() };
        self.shared.add_rule(selector, behaviour);
    }

    /// For the pods, present and future, that have this image.
    pub fn set_image(&self, image: &str, behaviour: Behaviour) {
        self.shared.add_rule(Selector::Image(image.into()), behaviour);
    }

    /// An unresponsive node does nothing for its pods, and its Ready condition is Unknown.
    pub fn set_responsive(&self, node: &str, responsive: bool) {
        self.shared.change(|state| {
            state.nodes.get_mut(node).expect("no such node").responsive = responsive
        });
        self.admin.patch_status(
            &format!("/api/v1/nodes/{node}"),
            json!({"conditions": [node_ready(responsive)]}),
        );
    }

    /// Ends the node's kubelet and deletes its Node.
    pub fn remove_node(&self, node: &str) {
        self.shared.change(|state| drop(state.nodes.remove(node)));
        self.admin.delete(&format!("/api/v1/nodes/{node}"));
    }

    pub(crate) fn add_node(
        &self,
        name: &str,
        version: &str,
        in_pool: bool,
        client: Client,
    ) -> Value {
        let client = client.with_agent(&format!("kubelet/{version}"));
        let pool = if in_pool { objects::POOL } else { name };
        let resources = json!({"cpu": "8", "memory": "32Gi", "pods": "250"});
        let created = client.create(objects::object("v1", "Node", "", name).with(json!({
            "metadata": {"labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", objects::POOL_LABEL: pool}},
            "status": {
                "capacity": resources, "allocatable": resources, "conditions": [node_ready(true)],
                "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux"},
            },
        })));
        let node =
            Node { client, minor: minor(version), in_pool, responsive: true, cordoned: false };
        self.shared.change(|state| drop(state.nodes.insert(name.into(), node)));
        created
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.shared.change(|state| state.closed = true);
    }
}

pub(crate) fn minor(version: &str) -> u32 {
    version
        .split('.')
        .nth(1)
        .and_then(|minor| minor.parse().ok())
        .expect("a version looks like v1.34.3")
}

fn node_ready(ready: bool) -> Value {
    let (status, reason) =
        if ready { ("True", "KubeletReady") } else { ("Unknown", "NodeStatusUnknown") };
    json!({"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now(), "lastTransitionTime": now()})
}

/// The next thing to do for a pod.
enum Step {
    Bind(String),
    Report(Client, Value),
    Stop(Node),
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn add_rule(&self, selector: Selector, behaviour: Behaviour) {
        let state = &mut *self.lock();
        let matching = state.pods.iter().filter(|(_, pod)| selector.matches(pod));
        state.due.extend(matching.map(|(uid, _)| (uid.clone(), Instant::now())));
        state.rules.push((selector, behaviour));
        self.changed.notify_all();
    }

    /// Changes the nodes, and has every pod looked at again.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        state.due = state.pods.keys().map(|uid| (uid.clone(), Instant::now())).collect();
        self.changed.notify_all();
    }

    /// Each watch starts from version 0, and so with every object that exists.
    fn follow(&self, resource: &str, handle: impl Fn(bool, Value)) {
        while !self.lock().closed {
            let events =
                self.scheduler.watch(&format!("/api/v1/{resource}?watch=true&resourceVersion=0"));
            for mut event in
                events.into_iter().flatten().take_while(|event| event["type"] != "ERROR")
            {
                handle(event["type"] != "DELETED", event["object"].take());
            }
            thread::sleep(RETRY);
        }
    }

    fn follow_pods(&self) {
        self.follow("pods", |exists, mut pod| {
            let uid = pod.uid().to_owned();
            let mut state = self.lock();
            if exists {
                pod["metadata"]["managedFields"].take();
                state
                    .due
                    .entry(uid.clone())
                    .and_modify(|due| *due = Instant::now().min(*due))
                    .or_insert_with(Instant::now);
                state.pods.insert(uid, pod);
                self.changed.notify_all();
            } else {
                state.pods.remove(&uid);
                state.placed_at.remove(&uid);
                state.stopping_since.remove(&uid);
                state.stopped.remove(&uid);
            }
        });
    }

    fn follow_cordons(&self) {
        self.follow("nodes", |exists, seen| {
            let cordoned = !exists || seen["spec"]["unschedulable"] == true;
            let was = self
                .lock()
                .nodes
                .get_mut(seen.name())
                .map(|node| replace(&mut node.cordoned, cordoned));
            if was == Some(!cordoned) {
                self.change(|_| {});
            }
        });
    }

    /// A pod that waits for a claim is looked at again when that changes.
    fn follow_claims(&self) {
        self.follow("persistentvolumeclaims", |_, claim| {
            let state = &mut *self.lock();
            let waiting = state.pods.iter().filter(|(_, pod)| {
                pod["spec"]["nodeName"].is_null()
                    && pod.namespace() == claim.namespace()
                    && claims(pod).any(|name| name == claim.name())
            });
            state.due.extend(waiting.map(|(uid, _)| (uid.clone(), Instant::now())));
            self.changed.notify_all();
        });
    }

    /// Whether one of its claims is Pending and names a StorageClass that does not exist. The real scheduler waits
    /// for other unbound claims too, but the lab has no provisioner to bind them. `None` if a read failed.
    fn lacks_storage(&self, pod: &Value) -> Option<bool> {
        let find = |path: String| {
            let answer = self.scheduler.try_request("GET", &path, None).ok()?;
            matches!(answer.status, 200 | 404).then(|| answer.is_success().then(|| answer.json()))
        };
        let folder = format!("/api/v1/namespaces/{}/persistentvolumeclaims", pod.namespace());
        for name in claims(pod) {
            let Some(claim) = find(format!("{folder}/{name}"))? else { continue };
            let class = claim["spec"]["storageClassName"].as_str().unwrap_or_default();
            if claim["status"]["phase"] == "Pending"
                && !class.is_empty()
                && find(format!("/apis/storage.k8s.io/v1/storageclasses/{class}"))?.is_none()
            {
                return Some(true);
            }
        }
        Some(false)
    }

    fn work(&self) {
        let mut state = self.lock();
        while !state.closed {
            let idle = state.due.iter().filter(|(uid, _)| !state.busy.contains(*uid));
            let next = idle.min_by_key(|(_, due)| **due).map(|(uid, due)| (uid.clone(), *due));
            let pause = next.as_ref().map_or(Duration::from_secs(60), |(_, due)| {
                due.saturating_duration_since(Instant::now())
            });
            let Some((uid, _)) = next.filter(|_| pause.is_zero()) else {
                state = self.changed.wait_timeout(state, pause).unwrap().0;
                continue;
            };
            state.due.remove(&uid);
            let Some(pod) = state.pods.get(&uid).cloned() else { continue };
            let Some(step) = state.next_step(&pod, &self.scheduler) else { continue };
            state.busy.insert(uid.clone());
            drop(state);
            let done = self.perform(&pod, &step);
            state = self.lock();
            state.busy.remove(&uid);
            if !done {
                state.due.insert(uid, Instant::now() + RETRY);
            } else if matches!(step, Step::Stop(_)) && state.pods.contains_key(&uid) {
                state.stopped.insert(uid);
            }
        }
    }

    /// False if it should be tried again.
    fn perform(&self, pod: &Value, step: &Step) -> bool {
        let send = |client: &Client, method, subresource: &str, body: Value| {
            // A pod that is gone, replaced or already bound needs nothing more.
            let answer = client.try_request(method, &(pod.path() + subresource), Some(&body));
            answer
                .is_ok_and(|answer| answer.is_success() || matches!(answer.status, 404 | 409 | 422))
        };
        let report = |client, status| {
            send(
                client,
                "PATCH",
                "/status",
                json!({"metadata": {"uid": pod.uid()}, "status": status}),
            )
        };
        match step {
            Step::Bind(node) => {
                let Some(lacks_storage) = self.lacks_storage(pod) else { return false };
                if lacks_storage {
                    let nodes = self.lock().nodes.len();
                    let message = format!(
                        "0/{nodes} nodes are available: pod has unbound immediate PersistentVolumeClaims. \
                         preemption: 0/{nodes} nodes are available: {nodes} Preemption is not helpful for scheduling."
                    );
                    return unschedulable(pod, &message)
                        .is_none_or(|status| report(&self.scheduler, status));
                }
                let metadata = json!({"name": pod.name(), "uid": pod.uid()});
                let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": node}});
                send(&self.scheduler, "POST", "/binding", binding)
            }
            Step::Report(client, status) => report(client, status.clone()),
            Step::Stop(node) => {
                // Only from 1.27 does a kubelet give a deleted pod a terminal phase before the final delete.
                let reported = node.minor < 27
                    || is_finished(pod)
                    || report(&node.client, status(pod, Behaviour::Succeeds));
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
                reported && send(&node.client, "DELETE", "", options)
            }
        }
    }
}

impl State {
    fn behaviour(&self, pod: &Value) -> Behaviour {
        let rule = self.rules.iter().rev().find(|(selector, _)| selector.matches(pod));
        rule.map_or(Behaviour::Healthy, |(_, behaviour)| *behaviour)
    }

    fn next_step(&mut self, pod: &Value, scheduler: &Client) -> Option<Step> {
        let behaviour =
            Some(self.behaviour(pod)).filter(|behaviour| *behaviour != Behaviour::Manual)?;
        let Some(node) = pod["spec"]["nodeName"].as_str() else {
            return self.schedule(pod, behaviour, scheduler);
        };
        let node = self.nodes.get(node).filter(|node| node.responsive)?.clone();
        if !pod.is_terminating() {
            let started = self.placed_at.get(pod.uid()).map(|placed| *placed + START_UP);
            if let Some(started) = started.filter(|started| *started > Instant::now()) {
                self.due.insert(pod.uid().into(), started);
                return None;
            }
            let wanted = status(pod, behaviour);
            let changed = !is_finished(pod) && outline(&wanted) != outline(&pod["status"]);
            return changed.then_some(Step::Report(node.client, wanted));
        }
        let already_gone = pod["metadata"]["deletionGracePeriodSeconds"] == 0
            && pod["metadata"]["finalizers"].is_null();
        if already_gone || behaviour == Behaviour::NeverStops || self.stopped.contains(pod.uid()) {
            return None;
        }
        if let Behaviour::SlowToStop(delay) = behaviour {
            let end =
                *self.stopping_since.entry(pod.uid().into()).or_insert_with(Instant::now) + delay;
            if end > Instant::now() {
                self.due.insert(pod.uid().into(), end);
                return None;
            }
        }
        Some(Step::Stop(node))
    }

    fn schedule(&mut self, pod: &Value, behaviour: Behaviour, scheduler: &Client) -> Option<Step> {
        // This is how the DaemonSet controller names a pod's node.
        let affinity = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let open =
            self.nodes.iter().filter(|(_, node)| node.in_pool && node.responsive && !node.cordoned);
        let fitting: Vec<&str> =
            match affinity["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str() {
                Some(named) => vec![named],
                None => open.map(|(name, _)| name.as_str()).collect(),
            };
        if behaviour != Behaviour::Unschedulable && !fitting.is_empty() {
            self.placed += 1;
            self.placed_at.insert(pod.uid().into(), Instant::now());
            return Some(Step::Bind(fitting[self.placed % fitting.len()].into()));
        }
        let message = format!("0/{0} nodes are available: {0} Insufficient cpu.", self.nodes.len());
        unschedulable(pod, &message).map(|status| Step::Report(scheduler.clone(), status))
    }
}

/// The status to write, unless the pod has it.
fn unschedulable(pod: &Value, message: &str) -> Option<Value> {
    let condition = json!({
        "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message, "lastTransitionTime": now(),
    });
    (!pod.has_condition("PodScheduled", "False")).then(|| json!({"conditions": [condition]}))
}

fn claims(pod: &Value) -> impl Iterator<Item = &str> {
    let volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["spec"]["containers"].as_array().into_iter().flatten()
}

fn is_finished(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

/// What tells one behaviour's status from another's.
fn outline(status: &Value) -> [&Value; 3] {
    let first = &status["containerStatuses"][0];
    [&status["phase"], &first["ready"], &first["state"]["waiting"]["reason"]]
}

fn status(pod: &Value, behaviour: Behaviour) -> Value {
    let ended = |code: i32, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": now()}});
    let (phase, state) = match behaviour {
        Behaviour::Waiting(reason @ "CrashLoopBackOff") => {
            ("Running", json!({"waiting": {"reason": reason}}))
        }
        Behaviour::Waiting(reason) => ("Pending", json!({"waiting": {"reason": reason}})),
        Behaviour::Succeeds => ("Succeeded", ended(0, "Completed")),
        Behaviour::Fails => ("Failed", ended(1, "Error")),
        _ => ("Running", json!({"running": {"startedAt": now()}})),
    };
    let ready = state["running"].is_object() && behaviour != Behaviour::NeverReady;
    let own = [
        ("PodScheduled", true),
        ("Initialized", true),
        ("ContainersReady", ready),
        ("Ready", ready),
    ];
    let others = pod["status"]["conditions"].as_array().into_iter().flatten();
    let mut conditions: Vec<_> = others
        .filter(|other| own.iter().all(|(kind, _)| other["type"] != *kind))
        .cloned()
        .collect();
    conditions.extend(own.map(|(kind, holds)| match holds {
        true => json!({"type": kind, "status": "True", "lastTransitionTime": now()}),
        false => json!({"type": kind, "status": "False", "reason": "ContainersNotReady", "lastTransitionTime": now()}),
    }));
    let statuses = containers(pod).map(|container| {
        json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": ready, "restartCount": 0, "state": state})
    });
    json!({"phase": phase, "conditions": conditions, "containerStatuses": statuses.collect::<Vec<_>>()})
}
