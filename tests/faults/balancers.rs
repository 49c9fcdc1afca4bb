//! Two API servers behind a balancer. One loses etcd, and goes on serving watches from its cache.

use std::time::{Duration, Instant};

use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::catching_up::Proxied;
use crate::faults::rig::{Rig, binary, sized};
use crate::support::{blind_spots, gap, light_lab};

const PROMISED: Duration = Duration::from_secs(180);

/// Under `scripts/floods`, the default settings.
fn config() -> Value {
    if sized(0, 1) == 1 {
        return json!({});
    }
    let waits = json!({"watchTimeout": "15s", "requestTimeout": "5s", "heartbeatEvery": "2s"});
    json!({"connection": waits, "resources": {"skip": ["*.*"]}})
}

/// The pod comes and goes, so that no list can show that it was there.
fn force_delete(lab: &Lab, namespace: &str) -> Query {
    lab.namespace(namespace);
    let pod = lab.run_pod(objects::pod(namespace, "passing-victim"));
    lab.admin().force_delete(&pod);
    Query::check("force-delete").namespace(namespace).name(pod.name())
}

/// Each watcher must report the force delete in time, or `excuses` must hold for its report then.
#[track_caller]
fn expect_in_time(lab: &Lab, watchers: &[Plumbline], stage: &str, excuses: fn(&Value) -> bool) {
    let start = Instant::now();
    let (deleted, mut behind) = (force_delete(lab, stage), Vec::from_iter(watchers));
    poll(PROMISED, || {
        behind.retain(|watcher| watcher.matching(&deleted).is_empty());
        behind.is_empty().then_some(())
    });
    println!("{stage}: {} had not recovered after {:.0?}", behind.len(), start.elapsed());
    for report in behind.into_iter().map(Plumbline::report) {
        assert!(excuses(&report), "{stage}: {report:#}");
    }
}

#[test]
fn each_of_ten_watchers_recovers_or_shows_a_gap_when_one_api_server_loses_etcd() {
    let lab = std::sync::Arc::new(light_lab().start());
    let way_to_etcd = Balancer::start(&[lab.etcd_port()]);
    let (_server, bad) = lab.start_another_api_server(way_to_etcd.port());
    let balancer = Balancer::start(&[bad]);
    let url = |port| format!("https://127.0.0.1:{port}");
    let kubeconfig = lab.kubeconfig_for(&url(balancer.port()), &lab.token(&User::plumbline()));
    let watcher = || Plumbline::watch(binary()).config(&config().to_string());
    let watchers: Vec<_> = (0..10).map(|_| watcher().kubeconfig(&kubeconfig).start()).collect();
    expect_in_time(&lab, &watchers, "healthy", |_| false);

    // Every watch is on the bad server, and stays open.
    balancer.set_backends(&[lab.port()]);
    way_to_etcd.set_backends(&[]);
    way_to_etcd.cut();
    expect_in_time(&lab, &watchers, "drained", |_| false);

    balancer.set_backends(&[lab.port(), bad]);
    balancer.cut();
    expect_in_time(&lab, &watchers, "alternating", |report| blind_spots(report).contains(&"pods"));
    drop(watchers);

    // The worst luck: no request fails, and each watch of pods reaches the bad server.
    let to_bad_server = |proxy: &Proxy| {
        proxy.treat(|call| call.is_watch_of("pods"), Treatment::SendTo(url(bad)));
        proxy.cut(|call| call.is_watch_of("pods"));
    };
    let rig = Rig::on(lab.clone(), "unlucky", config().with(json!({"resources": {"skip": []}})));
    let victim = rig.run_pod("passing-unseen");
    let running = Proxied::impatient_run(&lab, "unlucky-run");
    to_bad_server(&rig.proxy);
    to_bad_server(&running.proxy);
    let start = Instant::now();
    lab.admin().force_delete(&victim);
    lab.run_pod(objects::pod("unlucky-run", "unseen"));
    let is_stalled = |gap: &Value| gap["detail"].as_str().unwrap().contains("does not deliver");
    let stalled =
        poll(PROMISED, || gap(&rig.plumbline.report(), "pods").cloned().filter(is_stalled));
    assert!(stalled.is_some(), "{:#}", rig.plumbline.report());
    println!("unlucky: the gap showed after {:.0?}", start.elapsed());
    assert!(rig.restarts("silent") >= 1.0);
    rig.proxy.heal();
    rig.plumbline.wait_for(
        &Query::check("force-delete").namespace("unlucky").involving("Pod", victim.name()),
    );
    assert_eq!(gap(&rig.plumbline.report(), "pod-history"), None);
    rig.finish();
    assert!(blind_spots(&running.finish(3)).contains(&"pods"));
}
