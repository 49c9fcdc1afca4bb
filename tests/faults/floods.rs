//! More at once than can be shown. `scripts/floods` runs these at full size.

use std::sync::atomic::{AtomicUsize, Ordering};

use plumbline_lab::invariants::{absent_owner, with_broken_owner};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::rig::{Rig, daemon, sized};
use crate::support::{gap, light_lab};

const FLOOD: &str = "flood";
/// What a flood of any size may add to the heap.
const MAX_GROWTH_MIB: f64 = 40.0;

/// Without the binary's pages, which the kernel may evict and so hide a leak.
fn heap_mib(plumbline: &Plumbline) -> f64 {
    status_mib(plumbline.pid(), "RssAnon:")
}

pub fn memory(plumbline: &Plumbline) -> String {
    format!("{:.1} MiB of heap", heap_mib(plumbline))
}

struct Flooded {
    rig: Rig,
    /// The caps on findings and on their series.
    caps: (usize, usize),
    heap_before: f64,
}

impl Flooded {
    fn start() -> Self {
        let caps = (sized(50, 1000), sized(20, 200));
        let config = json!({"limits": {"findingsPerCheck": caps.0, "findingSeries": caps.1}, 
            "thresholds": {"eventFlood": 500, "writeLoop": [{"changes": 10, "within": "30m"}]}});
        let lab = light_lab().without_kubelet().start();
        lab.namespace(FLOOD);
        let rig = Rig::start(lab.into(), "bystander", |lab, _| {
            daemon(config).lab(lab).arg("--state-dir").arg(lab.folder().path().join("state"))
        });
        Self { heap_before: heap_mib(&rig.plumbline), caps, rig }
    }

    /// As fast as the server takes them.
    fn at_once(&self, count: usize, act: impl Fn(&Client, usize) -> Value + Sync) {
        let next = AtomicUsize::new(0);
        let numbers = || {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|it| *it < count)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let client = self
                        .rig
                        .lab
                        .client(&User::service_account(FLOOD, "flooder"))
                        .with_agent("flooder");
                    numbers().for_each(|number| drop(act(&client, number)));
                });
            }
        });
    }

    #[track_caller]
    fn wait_for_exactly(&self, count: usize, metric: &str, labels: &[(&str, &str)]) {
        let value = || self.rig.plumbline.metric(metric, labels).unwrap_or_default() as usize;
        poll(PATIENCE, || (value() >= count).then_some(()));
        self.rig.see_a_new_fault();
        assert_eq!(value(), count, "{metric}");
    }

    fn finish(self, what: &str, check: &str) {
        let plumbline = &self.rig.plumbline;
        let shown = plumbline.matching(&Query::check(check)).len();
        assert!((1..=self.caps.0).contains(&shown), "{shown} findings");
        let series = plumbline.metric("plumbline_finding_info", &[]).unwrap() as usize;
        assert!(series <= self.caps.1, "{series} series");
        let growth = heap_mib(plumbline) - self.heap_before;
        println!(
            "{what}: {}, {growth:.1} more than before; {shown} findings and {series} series",
            memory(plumbline)
        );
        assert!(growth < MAX_GROWTH_MIB);
        // Newer findings have taken the place of the lasting ones, which return when there is room.
        let config_maps = format!("/api/v1/namespaces/{FLOOD}/configmaps");
        wait_until("the clean-up", || {
            self.rig
                .lab
                .admin()
                .try_request("DELETE", &config_maps, None)
                .is_ok_and(|answer| answer.is_success())
        });
        self.rig.finish();
    }
}

#[test]
fn a_flood_of_events_is_counted_exactly() {
    let (flooded, count) = (Flooded::start(), sized(1500, 100_000));
    flooded.at_once(count, |client, number| {
        let subject = absent_owner(FLOOD, &format!("subject-{number}"));
        client.create(objects::event(&subject, &format!("event-{number}"), "Failed", "flooder"))
    });
    flooded.wait_for_exactly(count, "plumbline_events_total", &[("type", "Warning")]);
    flooded.finish(&format!("{count} Events"), "event-storm");
}

#[test]
fn a_flood_of_orphans_is_counted_exactly_and_confirmed_with_few_requests() {
    let (flooded, count) = (Flooded::start(), sized(600, 10_000));
    let lists = || {
        flooded.rig.plumbline.metric("plumbline_api_requests_total", &[("verb", "list")]).unwrap()
    };
    let before = lists();
    flooded.at_once(count, |client, number| {
        client.create(with_broken_owner(
            &format!("child-{number}"),
            &absent_owner(FLOOD, &format!("owner-{number}")),
        ))
    });
    flooded.wait_for_exactly(
        count,
        "plumbline_findings",
        &[("check", "orphaned-child"), ("namespace", FLOOD)],
    );
    // One by one, each would take two.
    let requests = lists() - before;
    assert!(requests < count as f64 / 2.0, "{requests} requests");
    flooded.finish(&format!("{count} orphans, confirmed by {requests} requests"), "orphaned-child");
}

#[test]
fn a_flood_of_force_deletes_is_counted_exactly() {
    let (flooded, count) = (Flooded::start(), sized(300, 5000));
    let pod = |number| {
        objects::pod(FLOOD, &format!("pod-{number}")).with_pod_spec(json!({"nodeName": "node-1"}))
    };
    flooded.at_once(count, |client, number| {
        client.patch_status(&client.create(pod(number)), json!({"phase": "Running"}))
    });
    flooded.at_once(count, |client, number| client.force_delete(&pod(number)));
    flooded.wait_for_exactly(count, "plumbline_force_deletes_total", &[]);
    flooded.finish(&format!("{count} force deletes"), "force-delete");
}

#[test]
fn a_flood_of_hot_loops_is_one_finding_that_counts_them() {
    let (flooded, count) = (Flooded::start(), sized(20, 800));
    let subject = |number: usize| objects::config_map(FLOOD, &format!("hot-{number}"));
    flooded.at_once(count, |client, number| client.create(subject(number)));
    flooded.at_once(count, |client, number| {
        let write = |round: u32| {
            client.patch(&subject(number), json!({"data": {"at": format!("{}", round % 2)}}))
        };
        (0..25).map(write).collect()
    });
    flooded
        .rig
        .plumbline
        .wait_for(&Query::check("write-loop").saying(&format!("{} other objects", count - 1)));
    flooded.finish(&format!("{count} hot loops"), "write-loop");
}

#[test]
fn endless_objects_become_a_gap_near_the_memory_limit_and_the_rest_stays_watched() {
    let lab = light_lab().without_kubelet().start();
    lab.namespace(FLOOD);
    // It is past this limit from the start, so it sheds as soon as a resource is large enough.
    let plumbline = daemon(json!({})).lab(&lab).args(["--memory-limit", "1048576"]).start();
    let (flooder, mut numbers) = (lab.client(&User::service_account(FLOOD, "flooder")), 0..);
    let report = eventually("the gap", || {
        // With long names, fewer objects make it large.
        for number in numbers.by_ref().take(100) {
            flooder.create(objects::object(
                "v1",
                "ServiceAccount",
                FLOOD,
                &format!("copy-{number:0240}"),
            ));
        }
        let is_capped = |report: &Value| {
            gap(report, "serviceaccounts").is_some_and(|gap| gap["reason"] == "capped")
        };
        Some(plumbline.report()).filter(is_capped)
    });
    assert_eq!(report["coverage"]["complete"], false);
    assert_eq!(
        plumbline.metric("plumbline_objects", &[("resource", "serviceaccounts")]),
        Some(0.0)
    );
    let owner = flooder.create(objects::config_map(FLOOD, "owner"));
    flooder.create(with_broken_owner("broken", &owner));
    plumbline.wait_for(&Query::check("broken-owner-reference").name("broken"));
    assert_eq!(plumbline.get("/healthz").status, 200);
}
