//! kube-runtime's watcher runs beside Plumbline. After each fault, both must hold the same objects.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, ResourceExt};
use kube_runtime::reflector::{self, Store};
use kube_runtime::{WatchStreamExt, watcher};
use plumbline_lab::invariants::with_broken_owner;
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;
use tokio::sync::oneshot;

use crate::faults::rig::Rig;
use crate::support::light_lab;

/// It watches every ConfigMap until it is dropped.
struct Oracle {
    store: Store<ConfigMap>,
    _stop: oneshot::Sender<()>,
}

impl Oracle {
    fn start(kubeconfig: &Path) -> Self {
        // The provider that Plumbline itself uses.
        #[expect(deprecated)]
        let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        let ((store, writer), (stop, stopped)) = (reflector::store(), oneshot::channel());
        let watching = async move {
            let options = KubeConfigOptions::default();
            let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
            let api = Api::<ConfigMap>::all(config.try_into().unwrap());
            let events = watcher(api, watcher::Config::default().timeout(5)).reflect(writer);
            let pause_after_errors = events.for_each(|event| async move {
                if event.is_err() {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
            });
            tokio::select! {
                () = pause_after_errors => {}
                _ = stopped => {}
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || runtime.block_on(watching));
        Self { store, _stop: stop }
    }

    /// How many it holds, and the uids of those with a broken owner reference.
    fn objects(&self) -> (usize, BTreeSet<String>) {
        let all = self.store.state();
        let broken = all.iter().filter(|object| {
            object.owner_references().iter().any(|owner| owner.api_version == "apps/v1")
        });
        (all.len(), broken.filter_map(|object| object.uid()).collect())
    }
}

/// The same of Plumbline, whose findings are the only output that names objects.
fn objects_of(plumbline: &Plumbline) -> (usize, BTreeSet<String>) {
    let held = plumbline.metric("plumbline_objects", &[("resource", "configmaps")]).unwrap();
    let findings = plumbline.findings();
    let named = findings.iter().flat_map(Finding::objects);
    let config_maps = named.filter(|object| object["kind"] == "ConfigMap");
    (held as usize, config_maps.map(|object| object["uid"].as_str().unwrap().into()).collect())
}

type Fault = fn(&Proxy);

fn of_config_maps(call: &Call) -> bool {
    call.is_watch_of("configmaps")
}

fn break_watches(proxy: &Proxy, treatment: Treatment) {
    proxy.treat(of_config_maps, treatment);
    proxy.cut(of_config_maps);
}

#[test]
fn after_each_kind_of_fault_plumbline_holds_the_same_objects_as_kube_runtimes_watcher() {
    let waits = json!({"watchTimeout": "10s", "requestTimeout": "5s", "heartbeatEvery": "2s"});
    let rig = Rig::on(light_lab().start(), "oracle", json!({"connection": waits}));
    let (lab, admin, proxy) = (&rig.lab, rig.lab.admin(), Proxy::start(&rig.lab));
    let oracle = Oracle::start(&lab.kubeconfig_through(&proxy));
    let faults: [(&str, Fault); 7] = [
        ("broken connections", |proxy| break_watches(proxy, Treatment::Drop)),
        ("watches closed at once", |proxy| break_watches(proxy, Treatment::Answer(String::new()))),
        ("410", |proxy| break_watches(proxy, Treatment::expired_watch())),
        ("429", |proxy| break_watches(proxy, Treatment::refuse(429))),
        ("500", |proxy| break_watches(proxy, Treatment::refuse(500))),
        ("a frozen watch", |proxy| wait_until("a watch", || proxy.black_hole(of_config_maps) > 0)),
        ("a restart", |proxy| break_watches(proxy, Treatment::Drop)),
    ];
    let mut lasting = [rig.add_fault(), rig.add_fault()];
    for (fault, begin) in faults {
        let failures = || rig.plumbline.metric("plumbline_watch_restarts_total", &[]);
        let before = failures();
        [&rig.proxy, &proxy].into_iter().for_each(begin);
        // One goes, one is replaced under its name, one comes, and one comes and goes.
        let [gone, replaced] = &lasting;
        admin.delete(gone);
        admin.delete(replaced);
        let owner = admin.get(&objects::object("v1", "ServiceAccount", "oracle", replaced.name()));
        lasting = [admin.create(with_broken_owner(replaced.name(), &owner)), rig.add_fault()];
        admin.delete(&rig.add_fault());
        if fault == "a restart" {
            lab.restart(Component::ApiServer);
        }
        wait_until("Plumbline to meet the fault", || failures() > before);
        [&rig.proxy, &proxy].into_iter().for_each(Proxy::heal);

        let agreed = poll(PATIENCE, || {
            let (count, uids) = oracle.objects();
            let is_current = lasting.iter().all(|object| uids.contains(object.uid()));
            (is_current && objects_of(&rig.plumbline) == (count, uids)).then_some(())
        });
        assert!(
            agreed.is_some(),
            "{fault}: {:?} {:?}",
            oracle.objects(),
            objects_of(&rig.plumbline)
        );
    }
    rig.finish();
}
