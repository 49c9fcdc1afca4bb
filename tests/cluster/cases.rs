//! A lab with Plumbline on it, and the cases that run there.

use std::ops::Deref;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::support::{BINARY, audit_policy};

pub use plumbline_lab::objects::{self, Object};
pub use plumbline_lab::scenarios;
pub use plumbline_lab::*;

/// `stuckAfter` is the longer, which [`Case::let_time_pass`] relies on.
pub const SHORT_WAITS: [&str; 4] = ["--settle", "2s", "--stuck-after", "4s"];

pub struct Cluster {
    pub plumbline: Plumbline,
    /// See [`Case::shipped`].
    shipped: OnceLock<(Plumbline, CachedFindings)>,
    pub lab: Lab,
    cached: CachedFindings,
    last_marker: Mutex<Weak<Marker>>,
    slots: Slots,
}

/// Dozens of cases poll at once, so they share each answer until the time that is kept with it.
#[derive(Default)]
struct CachedFindings(Mutex<Option<(Instant, Arc<Vec<Finding>>)>>);

impl CachedFindings {
    fn matching(&self, plumbline: &Plumbline, query: &Query) -> Vec<Finding> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = cached.take().filter(|(until, _)| Instant::now() < *until);
        let (_, findings) = cached.insert(fresh.unwrap_or_else(|| {
            let start = Instant::now();
            let findings = Arc::new(plumbline.findings());
            let kept =
                (start.elapsed() * 8).clamp(Duration::from_millis(300), Duration::from_secs(2));
            (Instant::now() + kept, findings)
        }));
        findings.iter().filter(|finding| query.matches(finding)).cloned().collect()
    }
}

/// A stuck deletion. Once it is reported, whatever was wrong before it has lasted long enough to be.
struct Marker {
    admin: Client,
    /// A pod, so that Plumbline has also seen every earlier change to a pod.
    pod: Value,
    staged: Instant,
}

impl Marker {
    fn stage(lab: &Lab) -> Self {
        let (name, staged) = (format!("marker-{}", serial()), Instant::now());
        let pod = objects::pod("kube-public", &name).with_finalizer(&format!("lab.example/{name}"));
        lab.kubelet().set_pods("kube-public", &name, Behaviour::Manual);
        let pod = lab.admin().create(pod);
        lab.admin().delete(&pod);
        Self { admin: lab.admin().clone(), pod, staged }
    }

    fn finding(&self) -> Query {
        Query::check("stuck-deletion").name(self.pod.name())
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.admin.patch(&self.pod, no_finalizers());
        }
    }
}

/// [`Case::let_time_pass`] for a test's own daemons: `wait_for` gets the finding to wait for.
pub fn wait_past_thresholds(lab: &Lab, wait_for: impl FnOnce(&Query)) {
    let marker = Marker::stage(lab);
    wait_for(&marker.finding());
}

/// Limits the cases that run at once in one lab. With many more, its API server falls behind.
#[derive(Default)]
struct Slots {
    taken: Mutex<usize>,
    freed: Condvar,
}

struct Slot<'a>(&'a Slots);

impl Slots {
    const COUNT: usize = 40;

    fn take(&self) -> Slot<'_> {
        let taken = self.taken.lock().unwrap();
        *self.freed.wait_while(taken, |taken| *taken == Self::COUNT).unwrap() += 1;
        Slot(self)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        *self.0.taken.lock().unwrap() -= 1;
        self.0.freed.notify_one();
    }
}

/// For cases that disturb nothing outside their namespace. Plumbline reads its audit log, which is at Metadata level.
pub static SHARED: LazyLock<Cluster> = LazyLock::new(|| {
    let mut widgets = objects::crd("parts.example.com", "Widget", &["v1", "v2"]);
    // Some cases write a Widget's status, beside which one without any would look neglected.
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "default": {"size": 1}});
    for version in widgets["spec"]["versions"].as_array_mut().unwrap() {
        version["schema"]["openAPIV3Schema"]["properties"]["status"] = status.clone();
    }
    let lab = audited_lab()
        .crds(scenarios::crds())
        .crds([widgets, objects::crd("retired.example.com", "Gizmo", &["v1"])])
        .start();
    // The wide window lets a slow machine write a flood.
    let plumbline = watch(&lab).config("thresholds: {eventFloodWindow: 5m}");
    Cluster::new(plumbline.arg("--audit-log").arg(lab.audit_log()).start(), lab)
});

/// Logs all but the tests' own polling, at Metadata level.
pub fn audited_lab() -> LabBuilder {
    let polling = json!({"level": "None", "users": ["admin"], "verbs": ["get", "list"]});
    Lab::builder().audit_policy(audit_policy(json!([polling, {"level": "Metadata"}])))
}

pub fn watch(lab: &Lab) -> PlumblineBuilder {
    Plumbline::watch(BINARY).lab(lab).args(SHORT_WAITS)
}

/// A Plumbline that has the ClusterRole of `manifests/plumbline.yaml`, and no other permission.
fn watch_with_shipped_role(lab: &Lab) -> Plumbline {
    let manifests: Vec<Value> = include_str!("../../manifests/plumbline.yaml")
        .split("\n---\n")
        .filter(|document| document.contains("\nkind: ClusterRole\n"))
        .map(|document| serde_saphyr::from_str(document).unwrap())
        .collect();
    let [role] = &manifests[..] else { panic!("expected one ClusterRole: {manifests:?}") };
    let user = User::service_account("plumbline", "plumbline").unprivileged();
    lab.grant(&user, role["rules"].clone());
    wait_until("the role to apply", || {
        lab.client(&user).request("GET", "/api/v1/nodes?limit=1", None).is_success()
    });
    Plumbline::watch(BINARY).kubeconfig(&lab.kubeconfig(&user)).args(SHORT_WAITS).start()
}

pub fn serial() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub fn no_finalizers() -> Value {
    json!({"metadata": {"finalizers": null}})
}

pub fn propagation(policy: &str) -> Value {
    json!({"propagationPolicy": policy})
}

pub fn grace(seconds: i64) -> Value {
    json!({"gracePeriodSeconds": seconds})
}

/// A merge patch that starts a rollout.
pub fn template_annotation(key: &str, value: impl ToString) -> Value {
    json!({"spec": {"template": {"metadata": {"annotations": {key: value.to_string()}}}}})
}

pub type Row<'a> = (String, Box<dyn FnOnce(&Case) + Send + 'a>);

pub fn row<'a>(name: &str, case: impl FnOnce(&Case) + Send + 'a) -> Row<'a> {
    (name.into(), Box::new(case))
}

/// Rows named after their functions.
macro_rules! rows {
    ($($case:ident),* $(,)?) => { vec![$($crate::cluster::cases::row(stringify!($case), $case)),*] };
}
pub(crate) use rows;

impl Cluster {
    pub fn new(plumbline: Plumbline, lab: Lab) -> Self {
        let (shipped, cached, last_marker, slots) = Default::default();
        Self { plumbline, shipped, lab, cached, last_marker, slots }
    }

    /// A lab of the test's own, with a daemon that has no audit log.
    pub fn start(lab: LabBuilder) -> Self {
        let lab = lab.start();
        Self::new(watch(&lab).start(), lab)
    }

    /// One that was staged after this call began. Cases that ask at about the same time share it.
    fn new_marker(&self) -> Arc<Marker> {
        let asked = Instant::now();
        let mut last = self.last_marker.lock().unwrap_or_else(PoisonError::into_inner);
        last.upgrade().filter(|marker| marker.staged > asked).unwrap_or_else(|| {
            thread::sleep(Duration::from_millis(500));
            let marker = Arc::new(Marker::stage(&self.lab));
            *last = Arc::downgrade(&marker);
            marker
        })
    }

    /// Runs the rows side by side, and fails with the names of those that failed.
    pub fn run<'a>(&self, rows: impl IntoIterator<Item = Row<'a>>) {
        let failed: Vec<String> = thread::scope(|scope| {
            let start = |(name, body): Row<'a>| {
                let words: String = name.replace(['_', ' '], "-").chars().take(50).collect();
                let ns = format!("{words}-{}", serial());
                let case =
                    Case { cluster: self, plumbline: &self.plumbline, cached: &self.cached, ns };
                let thread =
                    thread::Builder::new().name(name.clone()).spawn_scoped(scope, move || {
                        let _slot = self.slots.take();
                        self.lab.namespace(&case.ns);
                        body(&case);
                    });
                (name, thread.unwrap())
            };
            let running: Vec<_> = rows.into_iter().map(start).collect();
            running
                .into_iter()
                .filter_map(|(name, thread)| thread.join().is_err().then_some(name))
                .collect()
        });
        assert!(failed.is_empty(), "these cases failed: {failed:#?}");
    }
}

pub struct Case<'a> {
    cluster: &'a Cluster,
    /// The one that `expect` and its like ask.
    pub plumbline: &'a Plumbline,
    cached: &'a CachedFindings,
    pub ns: String,
}

impl Deref for Case<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl Case<'_> {
    /// The same case as a second Plumbline sees it, which has only the shipped role and no audit log:
    /// `case.shipped().expect(..)`. It may not list custom resources or Secrets.
    ///
    /// The first call starts it, so call this before staging whatever it has to see happen.
    pub fn shipped(&self) -> Case<'_> {
        let start = || (watch_with_shipped_role(&self.lab), CachedFindings::default());
        let (plumbline, cached) = self.cluster.shipped.get_or_init(start);
        Case { cluster: self.cluster, plumbline, cached, ns: self.ns.clone() }
    }

    pub fn matching(&self, query: &Query) -> Vec<Finding> {
        self.cached.matching(self.plumbline, query)
    }

    /// Returns once every fault that exists now has had time to be reported.
    pub fn let_time_pass(&self) {
        let marker = self.new_marker();
        let query = marker.finding();
        wait_until("the marker's finding", || !self.matching(&query).is_empty());
    }

    pub fn admin(&self) -> &Client {
        self.lab.admin()
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.admin().create(object)
    }

    /// Creates a workload and waits for its pods.
    #[track_caller]
    pub fn deploy(&self, workload: Value) -> Value {
        self.lab.wait_for_rollout(&self.create(workload))
    }

    pub fn robot(&self) -> User {
        User::service_account(&self.ns, "robot")
    }

    /// The robot, with this field manager.
    pub fn writer(&self, manager: &str) -> Client {
        self.lab.client(&self.robot()).with_agent(manager)
    }

    /// Its own, since objects behind one finalizer are one finding.
    pub fn finalizer(&self) -> String {
        format!("lab.example/{}", self.ns)
    }

    /// A finding of this check and reason, in this case's namespace.
    pub fn finding(&self, check: &str, reason: &str) -> Query {
        Query::check(check).reason(reason).namespace(&self.ns)
    }

    fn here(&self) -> Vec<Finding> {
        self.matching(&Query::default().namespace(&self.ns))
    }

    #[track_caller]
    pub fn expect(&self, query: &Query) -> Finding {
        let Some(finding) = poll(PATIENCE, || self.matching(query).pop()) else {
            let mut near = self.matching(&Query::default());
            near.retain(|finding| finding.to_string().contains(&self.ns));
            panic!("no finding is {query:?}. Those that mention {}: {near:#?}", self.ns);
        };
        println!("{}: {}", self.ns, *finding);
        for field in ["/id", "/since", "/summary", "/cause", "/fix/text", "/object/name"] {
            assert!(!finding.text(field).is_empty(), "no {field} in {finding:?}");
        }
        finding
    }

    /// One cause, one finding: nothing else is reported in the namespace.
    #[track_caller]
    pub fn expect_only(&self, query: &Query) -> Finding {
        let finding = self.expect(query);
        self.let_time_pass();
        self.expect_none(|| {
            self.here().into_iter().filter(|other| other["id"] != finding["id"]).collect()
        });
        assert!(!self.matching(query).is_empty(), "it did not last: {finding:?}");
        finding
    }

    #[track_caller]
    pub fn expect_end(&self, finding: &Finding) {
        self.expect_none(|| self.matching(&Query::default().field("/id", finding["id"].clone())));
    }

    #[track_caller]
    pub fn expect_quiet(&self) {
        self.let_time_pass();
        self.expect_none(|| self.here());
    }

    /// On a slow machine a healthy step can outlast the short waits, so a finding that ends by itself passes here. An
    /// incident lasts an hour and never does. The healthy-cluster tests allow no finding at any time.
    #[track_caller]
    pub fn expect_none(&self, unwanted: impl Fn() -> Vec<Finding>) {
        let none = poll(PATIENCE, || unwanted().is_empty().then_some(()));
        assert!(none.is_some(), "these should not be reported: {:#?}", unwanted());
    }

    /// Pastes the suggested command into a shell.
    #[track_caller]
    pub fn run_fix(&self, finding: &Finding) {
        let (script, output) = (finding.text("/fix/command"), self.try_fix(finding));
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// The same for a command that may fail.
    #[track_caller]
    pub fn try_fix(&self, finding: &Finding) -> Output {
        let script = finding.text("/fix/command");
        assert!(
            script.trim_start_matches("{ ").starts_with("kubectl "),
            "no command in {finding:?}"
        );
        let kubectl = self.lab.kubectl_command(&User::person("admin"));
        let path = format!(
            "{}:{}",
            tool("kubectl").parent().unwrap().display(),
            env::var("PATH").unwrap()
        );
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .envs(kubectl.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("PATH", path).output().unwrap()
    }

    /// Has admission refuse to `DELETE` or `UPDATE` this object, until the binding that it gives is deleted.
    pub fn refuse(&self, operation: &str, object: &Value) -> Value {
        let admission = |kind, spec| {
            self.create(
                objects::object("admissionregistration.k8s.io/v1", kind, "", &self.ns)
                    .with(json!({"spec": spec})),
            )
        };
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps", "pods"], "operations": [operation]});
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": self.ns}});
        admission(
            "ValidatingAdmissionPolicy",
            json!({
                "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
                "validations": [{"expression": format!("oldObject.metadata.name != '{}'", object.name())}],
            }),
        );
        let binding = admission(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": self.ns, "validationActions": ["Deny"]}),
        );
        let (method, body) =
            if operation == "DELETE" { ("DELETE", None) } else { ("PATCH", Some(json!({}))) };
        let trial = format!("{}?dryRun=All", object.path());
        wait_until("the policy to apply", || {
            self.admin().request(method, &trial, body.as_ref()).status == 422
        });
        binding
    }
}

pub fn widget(case: &Case, name: &str) -> Value {
    objects::object("parts.example.com/v1", "Widget", &case.ns, name)
        .with(json!({"spec": {"size": 1}}))
}

pub fn warn(case: &Case, subject: &Value, reason: &str, source: &str, message: &str) {
    case.create(
        objects::event(subject, "warning", reason, source).with(json!({"message": message})),
    );
}

/// The finding about this object, once it has these words anywhere in it.
#[track_caller]
pub fn expect_saying(case: &Case, check: &str, object: &Value, words: &[&str]) -> Finding {
    let query = Query::check(check).namespace(&case.ns).name(object.name());
    let has_words =
        |finding: &Finding| words.iter().all(|words| finding.to_string().contains(words));
    let finding = poll(PATIENCE, || case.matching(&query).into_iter().find(has_words));
    finding.unwrap_or_else(|| panic!("{words:?} are not in {:#?}", case.expect(&query)))
}

#[track_caller]
pub fn assert_not_destructive(finding: &Finding) {
    assert_eq!(finding["fix"]["destructive"], false, "{finding:?}");
}

/// One with no spec.
pub fn create_widget(case: &Case, name: &str) -> Value {
    case.create(objects::object("parts.example.com/v1", "Widget", &case.ns, name))
}

/// Creates a validating webhook for one operation on a group's resource, in the case's namespace only.
pub fn webhook(
    case: &Case,
    (group, resource): (&str, &str),
    operation: &str,
    client: Value,
) -> Value {
    let mut configuration = objects::webhook(&case.ns, operation, resource);
    let webhook = &mut configuration["webhooks"][0];
    webhook["rules"][0]["apiGroups"] = json!([group]);
    webhook["clientConfig"] = client;
    case.create(configuration)
}

/// Repeats the step, as a controller would, until its finding has come.
pub fn until_found(case: &Case, query: &Query, mut step: impl FnMut() + Send) -> Finding {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                step();
                thread::sleep(Duration::from_millis(50));
            }
        });
        poll(PATIENCE, || case.matching(query).pop());
        is_done.store(true, Ordering::Relaxed);
    });
    case.expect(query)
}
