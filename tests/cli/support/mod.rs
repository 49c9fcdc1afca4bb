pub mod browser;
pub mod registry;

use std::path::{Path, PathBuf};

use std::sync::LazyLock;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{
    ConfigChurn, ForcedPod, HeldNamespace, LeakingChildren, ReleasedPods, RemovedApiUse, Scenario,
    crds,
};
use plumbline_lab::{
    AuditLevel, Behaviour, Lab, Plumbline, Process, Query, Scratch, User, Value, eventually, json,
};

use crate::support::{BINARY, items, plumbline, text};

pub const QUICK: [&str; 4] = ["--settle", "1s", "--stuck-after", "2s"];
/// Text that would act on a terminal, a page or an XML file if it got there as it is.
pub const HOSTILE: &str = "<img src=x onerror=alert(1)>]]>&amp;{0}\u{1b}[2J\u{7}\u{202e}'$(id)";

/// A lab with every scenario, and a daemon that saw them happen. No test changes it.
pub struct Staged {
    pub lab: Lab,
    pub daemon: Plumbline,
}

pub static STAGED: LazyLock<Staged> = LazyLock::new(|| {
    let lab = Lab::builder().crds(crds()).audit(AuditLevel::Metadata).start();
    let watch = Plumbline::watch(BINARY).lab(&lab).args(QUICK);
    let daemon = watch.arg("--audit-log").arg(lab.audit_log()).start();
    let scenarios: [fn(&Lab) -> Query; 10] = [
        replaced_owner,
        held_foreground_deletion,
        stuck_stateful_set,
        forced_stateful_pod,
        |lab| HeldNamespace::stage(lab, "orders").expected(),
        |lab| LeakingChildren::stage(lab, "descheduler").expected(),
        |lab| ForcedPod::stage(lab, "marketplace").expected(),
        |lab| ReleasedPods::stage(lab, "frontend").expected(),
        |lab| {
            let churn = ConfigChurn::stage(lab, "controllers");
            churn.mend(lab);
            churn.expected()
        },
        |lab| RemovedApiUse::stage(lab, "autoscaler").expected(),
    ];
    std::thread::scope(|threads| {
        for stage in scenarios {
            let (lab, daemon) = (&lab, &daemon);
            threads.spawn(move || daemon.wait_for(&stage(lab)));
        }
    });
    let has_all_changes = |count: u64| count == ConfigChurn::CHANGES as u64;
    daemon.wait_for_report("the whole storm", |report| {
        let mut storms =
            items(&report["findings"]).iter().filter(|it| it["check"] == "rollout-storm");
        let stuck = items(&report["findings"]).iter().filter(|it| it["check"] == "stuck-rollout");
        // On a slow machine, the storm's last rollout counts as stuck for a moment.
        report["pending"] == 0
            && stuck.count() == 1
            && storms.all(|it| it["count"].as_u64().is_some_and(has_all_changes))
    });
    Staged { lab, daemon }
});

fn replaced_owner(lab: &Lab) -> Query {
    let mut fault = LeakingChildren::stage(lab, "reinstalled");
    fault.delete_owner(lab);
    fault.recreate_owner(lab);
    Query::check("orphaned-child").reason("owner-replaced")
}

fn held_foreground_deletion(lab: &Lab) -> Query {
    lab.namespace("shop");
    let cart = lab.admin().create(objects::deployment("shop", "cart", 1));
    let pod = lab.wait_for_pods("shop", "cart", 1).remove(0);
    lab.admin().patch(&pod, json!({}).with_finalizer("mesh.example/deregister"));
    lab.admin().delete_with(&cart, json!({"propagationPolicy": "Foreground"}));
    Query::check("stuck-deletion").name("cart").count(3)
}

fn stuck_stateful_set(lab: &Lab) -> Query {
    lab.namespace("search");
    lab.kubelet().set_pods("search", "index", Behaviour::Waiting("ImagePullBackOff"));
    lab.admin().create(objects::stateful_set("search", "index", 2));
    Query::check("stuck-rollout").name("index").saying("ImagePullBackOff")
}

fn forced_stateful_pod(lab: &Lab) -> Query {
    lab.namespace("ledger");
    let set = lab.admin().create(objects::stateful_set("ledger", "postgres", 1));
    let pod = lab.wait_for_pods("ledger", "postgres", 1).remove(0);
    lab.client(&User::service_account("ledger", "failover-operator")).force_delete(&pod);
    lab.wait_for_rollout(&set);
    Query::check("force-delete").severity("critical")
}

/// An object as a dump has it, made well before the dump.
pub fn saved(object: Value) -> Value {
    let uid = format!("{}-{}", text(&object["kind"]), object.name());
    object.with(json!({"metadata": {"uid": uid, "creationTimestamp": "2026-01-01T00:00:00Z"}}))
}

pub fn held(name: &str, finalizer: &str) -> Value {
    let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T01:00:00Z"}});
    saved(objects::config_map("shop", name)).with_finalizer(finalizer).with(deleted)
}

/// A list of these objects and of one that sets the dump's time, a day after they were made.
pub fn dump(folder: &Scratch, name: &str, objects: impl IntoIterator<Item = Value>) -> PathBuf {
    let made = json!({"metadata": {"creationTimestamp": "2026-01-02T00:00:00Z"}});
    let latest = saved(objects::config_map("default", "latest")).with(made);
    let items = Value::from_iter(objects.into_iter().chain([latest]));
    folder.write(name, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
}

/// `check --serve` on a free port, and the page's address.
pub fn serve(folder: &Scratch, paths: &[&Path]) -> (Process, String) {
    let mut command = plumbline(&["check", "--serve", "--listen", "127.0.0.1:0"]);
    let mut process = Process::spawn_logged(command.args(paths), &folder.path().join("serve.log"));
    let url = eventually("the page's address", || {
        process.assert_running();
        Some(process.log().split_once("The page is at ")?.1.split_once(' ')?.0.to_owned())
    });
    (process, url)
}
