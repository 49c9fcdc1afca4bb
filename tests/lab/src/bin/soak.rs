//! Runs Plumbline with its default settings on a churning cluster, with a fault every minute.

use clap::Parser;
use plumbline_lab::invariants::{Prober, RESTORED, logged, stage_lasting_faults};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);
/// The ConfigMaps whose findings must start once and never end, and the minutes that they may take.
const STANDING: [(&str, u32); 3] = [("broken", 5), ("held", 12), ("orphan", 15)];
/// Between the middle third of the run and the last.
const MAX_GROWTH_MIB: f64 = 1.0;

#[derive(Parser)]
struct Flags {
    /// The Plumbline to run
    binary: PathBuf,
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(3..))]
    minutes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    ServerKilled,
    WatchesExpired,
    ServerFrozen,
    WatchesClosed,
    AllBlackHoled,
    Throttled,
    PermissionRevoked,
    ServerErrors,
    OneWatchBlackHoled,
}

use Fault::*;

const FAULTS: [Fault; 9] = [
    ServerKilled,
    WatchesExpired,
    ServerFrozen,
    WatchesClosed,
    AllBlackHoled,
    Throttled,
    PermissionRevoked,
    ServerErrors,
    OneWatchBlackHoled,
];

struct Soak {
    plumbline: Plumbline,
    proxy: Proxy,
    lab: Lab,
}

fn is_watch(call: &Call) -> bool {
    call.has("watch")
}

impl Soak {
    fn is_covered(&self) -> bool {
        self.plumbline.metric("plumbline_coverage_complete", &[]) == Some(1.0)
    }

    fn disturb(&self, picks: fn(&Call) -> bool, treatment: Treatment) {
        self.proxy.treat(picks, treatment);
        self.proxy.cut(picks);
    }

    fn grant(&self, groups: &[&str]) {
        self.lab.grant(
            &User::plumbline(),
            json!([
                {"apiGroups": groups, "resources": ["*"], "verbs": ["list", "watch"]},
                {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
            ]),
        );
    }

    fn begin(&self, fault: Fault) {
        match fault {
            ServerKilled => self.lab.stop(Component::ApiServer),
            ServerFrozen => self.lab.freeze(Component::ApiServer),
            WatchesExpired => self.disturb(is_watch, Treatment::expired_watch()),
            WatchesClosed => self.disturb(is_watch, Treatment::Answer(String::new())),
            Throttled => self.disturb(|_| true, Treatment::Refuse { code: 429, retry_after: 5 }),
            ServerErrors => self.disturb(|_| true, Treatment::refuse(500)),
            AllBlackHoled => {
                self.proxy.treat(|_| true, Treatment::Swallow);
                self.proxy.black_hole(|_| true);
            }
            OneWatchBlackHoled => drop(self.proxy.black_hole(|call| call.is_watch_of("pods"))),
            PermissionRevoked => {
                self.grant(&["apps", "rbac.authorization.k8s.io"]);
                sleep(Duration::from_secs(1));
                // The server checks rights only when a watch opens.
                self.proxy.cut(is_watch);
            }
        }
    }

    fn end(&self, fault: Fault) {
        match fault {
            ServerKilled => self.lab.resume(Component::ApiServer),
            ServerFrozen => self.lab.thaw(Component::ApiServer),
            PermissionRevoked => self.grant(&["*"]),
            _ => self.proxy.heal(),
        }
    }

    /// How long it took to be noticed, and how long coverage took to be complete after its end.
    fn endure(&self, fault: Fault, mut meanwhile: impl FnMut()) -> [Duration; 2] {
        let silences =
            || self.plumbline.metric("plumbline_watch_restarts_total", &[("reason", "silent")]);
        let (silences_before, began) = (silences(), Instant::now());
        self.begin(fault);
        let is_noticed = || match fault {
            OneWatchBlackHoled => silences() > silences_before,
            _ => !self.is_covered(),
        };
        let noticed = poll(5 * MINUTE, || {
            meanwhile();
            is_noticed().then(|| began.elapsed())
        });
        sleep(Duration::from_secs(5));
        self.end(fault);
        let ended = Instant::now();
        wait_until("complete coverage", || self.is_covered());
        [noticed.unwrap_or_else(|| panic!("{fault:?} was never noticed")), ended.elapsed()]
    }

    /// Without the binary's pages, which the kernel may evict and so hide a leak.
    fn heap_mib(&self) -> f64 {
        status_mib(self.plumbline.pid(), "RssAnon:")
    }
}

/// Healthy work: each round makes a namespace, rolls out, scales and deletes in it, and deletes it.
fn churn(lab: &Lab, is_over: &AtomicBool) -> usize {
    let client = lab.client(&User::service_account("ci", "deployer"));
    let step = |method: &str, path: &str, body: Option<&Value>| {
        let is_answered =
            |answer: Response| answer.status < 500 && ![403, 429].contains(&answer.status);
        wait_until("the server", || client.try_request(method, path, body).is_ok_and(is_answered));
        sleep(Duration::from_millis(1500));
    };
    let create =
        |object: &Value| step("POST", object.path().rsplit_once('/').unwrap().0, Some(object));
    let rounds = (0..).take_while(|_| !is_over.load(Ordering::Relaxed)).map(|round| {
        let namespace = objects::namespace(&format!("churn-{round}"));
        let web = objects::deployment(namespace.name(), &format!("web-{round}"), 4);
        let database = objects::stateful_set(namespace.name(), &format!("db-{round}"), 1);
        [&namespace, &web, &database].into_iter().for_each(create);
        let next =
            json!({"kind": "Deployment"}).with_image(&format!("registry.example/app:{round}-2"));
        step("PATCH", &web.path(), Some(&next));
        step("PATCH", &web.path(), Some(&json!({"spec": {"replicas": 2}})));
        let policy = ["Background", "Foreground"][round % 2];
        step("DELETE", &web.path(), Some(&json!({"propagationPolicy": policy})));
        step("DELETE", &namespace.path(), None);
    });
    rounds.count()
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// What the docs promise: seconds until it is noticed, and until coverage is complete after its end.
fn promise(fault: Fault) -> [u64; 2] {
    match fault {
        ServerKilled => [10, 15],
        OneWatchBlackHoled => [180, 60],
        _ => [60, 60],
    }
}

fn main() -> ExitCode {
    let Flags { binary, minutes } = Flags::parse();
    let lab = Lab::start();
    stage_lasting_faults(&lab, "standing");
    let held = objects::config_map("standing", "held").with_finalizer("example.com/hold");
    lab.admin().delete(&lab.admin().create(held));
    let proxy = Proxy::start(&lab);
    let kubeconfig = lab.kubeconfig_for(&proxy.url(), &lab.token(&User::plumbline()));
    let plumbline = Plumbline::watch(binary).kubeconfig(&kubeconfig).args(["--log-format", "json"]);
    let plumbline = plumbline.arg("--state-dir").arg(lab.folder().path().join("state")).start();
    let prober = Prober::start(&plumbline, Duration::from_secs(2));
    let (soak, is_over, start) =
        (Soak { plumbline, proxy, lab }, AtomicBool::new(false), Instant::now());

    let mut worst: BTreeMap<Fault, [Duration; 2]> = BTreeMap::new();
    let (mut memory, mut faults) = (Vec::new(), 0);
    let rounds = thread::scope(|scope| {
        let churning = scope.spawn(|| churn(&soak.lab, &is_over));
        let enduring = scope.spawn(|| {
            for fault in FAULTS.into_iter().cycle().take_while(|_| start.elapsed() < MINUTE * minutes) {
                let mut next = Instant::now() + MINUTE;
                // One silent watch takes minutes to notice, and those get their faults too.
                let times = soak.endure(fault, || {
                    if Instant::now() > next {
                        let of_config = |call: &Call| call.is_watch_of("configmaps");
                        soak.proxy.treat_once(of_config, Treatment::expired_watch());
                        soak.proxy.cut(of_config);
                        (next, faults) = (next + MINUTE, faults + 1);
                    }
                });
                faults += 1;
                let known = worst.entry(fault).or_default();
                *known = [known[0].max(times[0]), known[1].max(times[1])];
                let (minute, [noticed, whole], heap) = (start.elapsed().as_secs() / 60, times, soak.heap_mib());
                println!("minute {minute}: {fault:?} noticed in {noticed:.1?}, whole in {whole:.1?}; {heap:.1} MiB");
                memory.push(heap);
                sleep(next.saturating_duration_since(Instant::now()));
            }
        });
        let endured = enduring.join();
        is_over.store(true, Ordering::Relaxed);
        endured.and(churning.join()).expect("the soak broke off")
    });

    let mut wrongs = prober.finish();
    for (fault, times) in &worst {
        println!("{fault:?}: at worst noticed in {:.1?}, whole in {:.1?}", times[0], times[1]);
        if times.iter().zip(promise(*fault)).any(|(time, most)| *time > Duration::from_secs(most)) {
            wrongs.push(format!("{fault:?} took longer than {:?} seconds", promise(*fault)));
        }
    }
    let mut started = logged(&soak.plumbline, "finding started");
    for (name, due) in STANDING {
        let at =
            started.iter().position(|line| line["object"] == format!("ConfigMap standing/{name}"));
        if at.map(|at| started.remove(at)).is_none() && minutes >= due {
            wrongs.push(format!("the fault {name} was never found"));
        }
    }
    wrongs.extend(started.iter().map(|line| format!("a false finding: {line}")));
    for (message, wrong) in [("finding ended", "an end"), (RESTORED, "a false restore")] {
        wrongs.extend(logged(&soak.plumbline, message).iter().map(|it| format!("{wrong}: {it}")));
    }
    let third = (memory.len() / 3).max(1);
    let [middle, last] =
        [&memory[third..(2 * third).min(memory.len())], &memory[memory.len() - third..]]
            .map(median);
    println!(
        "{faults} faults, {rounds} rounds of churn; {middle:.1} MiB in the middle third, {last:.1} in the last"
    );
    wrongs.extend((last - middle > MAX_GROWTH_MIB).then(|| "memory grew".to_owned()));
    wrongs.iter().for_each(|wrong| println!("FAILED: {wrong}"));
    if wrongs.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
