//! Regular writes are no loop, even when a reconnect or a relist delivers many at once.

use std::thread::sleep;
use std::time::Duration;

use crate::bench::*;

/// Time runs 25 times as fast: a write every 0.4 s stands for one every 10 s. The limits are
/// far below the defaults, so that the writes which an outage holds back would cross them.
const PERIOD: Duration = Duration::from_millis(400);
const CONFIG: &str =
    "{thresholds: {writeLoop: [{changes: 20, within: 2s}, {changes: 60, within: 12s}]},
  connection: {relistEvery: 6s, longestBackoff: 1s}}";

#[test]
fn heartbeats_and_an_autoscalers_status_are_quiet_through_a_reconnect_and_relists() {
    SHARED.run([row("heartbeats", |case| {
        let (lab, proxy) = (&case.lab, Proxy::start(&case.lab));
        let kubeconfig = lab.kubeconfig_for(&proxy.url(), &lab.token(&User::plumbline()));
        let daemon = Plumbline::watch(BINARY).kubeconfig(&kubeconfig).config(CONFIG);
        let plumbline = daemon.args(["--log-format", "json"]).start();

        let node = lab.add_node(&case.ns, lab.version());
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let autoscaler =
            objects::object("autoscaling/v2", "HorizontalPodAutoscaler", &case.ns, "web");
        let autoscaler = case
            .create(autoscaler.with(json!({"spec": {"scaleTargetRef": target, "maxReplicas": 9}})));
        let status = case.create(objects::config_map(&case.ns, "cluster-autoscaler-status"));
        let (kubelet, scaler) =
            (lab.client(&User::node(&case.ns)).with_agent("kubelet"), case.writer("autoscaler"));
        let beat = |number: u32| {
            let time = format!("2026-01-01T10:{number:02}:00Z");
            let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": time});
            kubelet.patch_status(&node, json!({"conditions": [ready]}));
            scaler.patch_status(&autoscaler, json!({"desiredReplicas": 2, "lastScaleTime": time}));
            scaler.patch(&status, json!({"data": {"status": time}}));
            sleep(PERIOD);
        };
        (0..10).for_each(beat);
        let is_theirs = |call: &Call| {
            ["nodes", "horizontalpodautoscalers", "configmaps"]
                .iter()
                .any(|it| call.is_watch_of(it))
        };
        proxy.treat(is_theirs, Treatment::refuse(503));
        proxy.cut(is_theirs);
        (10..35).for_each(beat);
        proxy.heal();
        (35..45).for_each(beat);
        plumbline.wait_for_report("no gap", |report| report["coverage"]["complete"] == true);
        wait_until("a relist", || {
            !proxy
                .calls(|call| call.is_list_of("nodes") && call.has("resourceVersionMatch"))
                .is_empty()
        });

        let (hot, operator) =
            (case.create(objects::config_map(&case.ns, "hot")), case.writer("operator"));
        let mut rounds = 0..;
        wait_until("a real loop to be found", || {
            for round in rounds.by_ref().take(30) {
                operator.patch(&hot, json!({"data": {"at": round.to_string()}}));
            }
            !plumbline.matching(&case.finding("write-loop", "hot-loop").name("hot")).is_empty()
        });
        let log = plumbline.log();
        let loops = log
            .lines()
            .filter(|line| line.contains(r#""check":"write-loop""#) && line.contains(&case.ns));
        let (real, others): (Vec<_>, Vec<_>) = loops.partition(|line| line.contains("/hot"));
        assert!(!real.is_empty() && others.is_empty(), "{log}");
        case.admin().delete(&hot);
    })]);
}
