//! APIs that die, come, go and change.

use plumbline_lab::invariants::{logged, with_broken_owner};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::rig::{Rig, binary, daemon, sized};
use crate::support::{blind_spots, gap, is_complete, light_lab, shared_light_lab};

const WIDGETS: &str = "widgets.example.com";

fn widget(version: &str, namespace: &str, name: &str) -> Value {
    objects::object(&format!("example.com/{version}"), "Widget", namespace, name)
}

fn wait_for_count(rig: &Rig, resource: &str, count: Option<f64>) {
    let labels = [("resource", resource)];
    wait_until(&format!("{count:?} {resource}"), || {
        rig.plumbline.metric("plumbline_objects", &labels) == count
            && rig.plumbline.metric("plumbline_resource_covered", &labels) == count.map(|_| 1.0)
    });
}

/// A Widget with a sound child, and one with a child whose finding must stand.
fn stage_widgets(rig: &Rig) -> Query {
    let admin = rig.lab.admin();
    let owner = admin.create(widget("v1", rig.namespace, "owner"));
    admin.create(objects::config_map(rig.namespace, "of-widget").with_owners([owner.reference()]));
    admin.create(with_broken_owner("passing-broken", &owner));
    let id = rig.plumbline.wait_for(&rig.about("passing-broken"))["id"].clone();
    Query::default().field("/id", id)
}

fn dead_api_services(release: Release) {
    let lab =
        light_lab().release(release).crds([objects::crd("example.com", "Widget", &["v1"])]).start();
    lab.admin().create(objects::dead_api_service("dead.example.com"));
    let rig = Rig::on(lab, "aggregated", json!({}));
    rig.wait_for_gap("dead.example.com/v1", "unavailable");
    assert_eq!(blind_spots(&rig.plumbline.report()), ["dead.example.com/v1"]);
    // Whether that type exists cannot be known, so neither can whether this reference is broken.
    let unknown =
        json!({"apiVersion": "dead.example.com/v1", "kind": "Thing", "name": "a", "uid": "a"});
    rig.lab.admin().create(objects::config_map(rig.namespace, "of-unknown").with_owners([unknown]));
    let lasting = stage_widgets(&rig);

    let unmanaged =
        json!({"metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}}});
    let dead = objects::dead_api_service("example.com");
    rig.lab.admin().update(&dead, |service| {
        *service = service.take().with(unmanaged.clone()).with(json!({"spec": dead["spec"]}));
    });
    rig.wait_for_gap("example.com/v1", "unavailable");
    rig.proxy.cut(|call| call.is_watch_of("widgets"));
    rig.wait_for_gap(WIDGETS, "unavailable");
    rig.see_a_new_fault();
    assert_eq!(rig.plumbline.metric("plumbline_objects", &[("resource", WIDGETS)]), Some(1.0));
    assert_eq!(rig.plumbline.matching(&lasting.field("/stale", true)).len(), 1);

    rig.lab.admin().delete(&dead);
    rig.plumbline.wait_for_report("the group to be back", |report| {
        blind_spots(report) == ["dead.example.com/v1"]
    });
    rig.finish();
}

#[test]
fn a_dead_api_service_makes_only_its_own_group_unknown() {
    dead_api_services(Release::Current);
}

#[test]
fn a_dead_api_service_makes_only_its_own_group_unknown_in_legacy_discovery() {
    dead_api_services(Release::V1_24);
}

#[test]
fn dead_conversion_webhooks_hold_up_neither_readiness_nor_other_resources() {
    let lab = light_lab().start();
    let webhook = json!({"strategy": "Webhook", "webhook": {
        "conversionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", free_port())},
    }});
    // More of them than lists are let in at once, and listed before all that matters.
    let kinds = ["Aa", "Ab", "Ac", "Ad"];
    for kind in kinds {
        let crd = lab.install_crd(objects::crd("example.com", kind, &["v1"]));
        lab.admin().create(objects::object("example.com/v1", kind, "default", "stored-as-v1"));
        let versions = &objects::crd("example.com", kind, &["v2", "v1"])["spec"]["versions"];
        lab.admin().patch(&crd, json!({"spec": {"versions": versions, "conversion": webhook}}));
    }
    lab.restart(Component::ApiServer);
    let rig = Rig::on(lab, "converted", json!({}));
    let expected = kinds.map(|kind| format!("{}s.example.com", kind.to_lowercase()));
    rig.plumbline.wait_for_report("their gaps alone", |report| blind_spots(report) == expected);
    rig.finish();
}

#[test]
fn a_crd_is_followed_as_it_comes_changes_its_version_and_goes() {
    let rig =
        Rig::on(light_lab().start(), "defined", json!({"connection": {"discoverEvery": "1h"}}));
    let (admin, namespace) = (rig.lab.admin(), rig.namespace);
    let crd = rig.lab.install_crd(objects::crd("example.com", "Widget", &["v1"]));
    admin.create(widget("v1", namespace, "first"));
    wait_for_count(&rig, WIDGETS, Some(1.0));

    let mut versions =
        objects::crd("example.com", "Widget", &["v2", "v1"])["spec"]["versions"].take();
    versions[1]["served"] = false.into();
    admin.patch(&crd, json!({"spec": {"versions": versions}}));
    admin.wait_for(&widget("v2", namespace, "first"), "served as v2", |_| true);
    let second = admin.create(widget("v2", namespace, "second"));
    admin.create(objects::config_map(namespace, "passing-child").with_owners([second.reference()]));
    wait_for_count(&rig, WIDGETS, Some(2.0));
    rig.see_a_new_fault();
    assert_eq!(rig.plumbline.matching(&rig.about("passing-child")), []);

    admin.delete(&crd);
    wait_for_count(&rig, WIDGETS, None);
    rig.wait_for_complete_coverage();
    let orphan = rig.about("passing-child").field("/check", "orphaned-child");
    rig.plumbline.wait_for(&orphan);

    // The lost owner might be among the objects of a new type, until they have been listed.
    rig.proxy.treat_once(
        |call| call.is_list_of("gadgets"),
        Treatment::Refuse { code: 429, retry_after: 2 },
    );
    rig.lab.install_crd(objects::crd("other.example.com", "Gadget", &["v1"]));
    wait_for_count(&rig, "gadgets.other.example.com", Some(0.0));
    let ended = logged(&rig.plumbline, "finding ended");
    assert!(!ended.iter().any(|line| line["check"] == "orphaned-child"), "{ended:?}");
    rig.plumbline.wait_for(&orphan.field("/stale", false));

    // A server that is starting serves discovery before it has loaded its CRDs.
    rig.lab.install_crd(objects::crd("example.com", "Widget", &["v1"]));
    let lasting = stage_widgets(&rig);
    let without_widgets = Treatment::edit(|document| {
        document["items"].as_array_mut().unwrap().retain(|group| group.name() != "example.com");
    });
    rig.proxy.set_rule(move |call| match call.path() {
        "/readyz" => Treatment::refuse(500),
        "/apis" => without_widgets.clone(),
        _ => Treatment::Pass,
    });
    rig.see_a_new_fault();
    assert_eq!(rig.plumbline.metric("plumbline_objects", &[("resource", WIDGETS)]), Some(1.0));
    assert_eq!(rig.plumbline.matching(&lasting).len(), 1);
    rig.finish();
}

#[test]
fn an_orphan_settles_while_crds_keep_arriving() {
    let lab = light_lab().start();
    let proxy = Proxy::start(&lab);
    let kubeconfig = lab.kubeconfig_through(&proxy);
    let plumbline = daemon(json!({"settle": "5s"})).kubeconfig(&kubeconfig).start();
    let owner = json!({"apiVersion": "gone.example/v1", "kind": "Gone", "name": "a", "uid": "a"});
    lab.admin().create(objects::config_map("default", "left").with_owners([owner]));
    let mut number = 0;
    // Each first list is held up until the next CRD is there, so one is always syncing.
    eventually("the orphan", || {
        number += 1;
        let plural = format!("part{number}s");
        proxy.treat(
            move |call| call.is_list_of(&plural),
            Treatment::Refuse { code: 429, retry_after: 1 },
        );
        lab.install_crd(objects::crd("example.com", &format!("Part{number}"), &["v1"]));
        let resource = format!("part{number}s.example.com");
        plumbline.wait_for_report("its watch", |report| gap(report, &resource).is_some());
        plumbline.matching(&Query::check("orphaned-child").name("left")).pop()
    });
}

#[test]
fn hundreds_of_crds_are_all_covered_under_a_low_limit_on_open_files() {
    let (lab, count) = (light_lab().start(), sized(40, 500));
    let create = |number| {
        objects::crd(&format!("g{}.example.com", number % 50), &format!("Kind{number}"), &["v1"])
    };
    let crds: Vec<Value> = (0..count).map(|number| lab.admin().create(create(number))).collect();
    for crd in &crds {
        lab.admin().wait_for(crd, "established", |crd| crd.has_condition("Established", "True"));
    }
    let mut command = std::process::Command::new("sh");
    command.args(["-c", r#"ulimit -Sn 64 && exec "$0" watch "$@""#, &binary()]);
    let plumbline = Plumbline::with_command(command).lab(&lab).start();
    let report = plumbline.wait_for_report("complete coverage", is_complete);
    wait_until("every CRD to be covered", || {
        let page = plumbline.get("/metrics").text;
        let covered = page
            .lines()
            .filter(|line| line.starts_with("plumbline_resource_covered{resource=\"kind"));
        covered.filter(|line| line.ends_with(" 1")).count() == count
    });
    assert_eq!(Finding::all_in(&report), []);
    println!("{count} CRDs: {}", crate::faults::floods::memory(&plumbline));
}

#[test]
fn a_resource_that_hangs_does_not_keep_the_others_waiting() {
    let lab = shared_light_lab();
    let proxy = Proxy::start(&lab);
    proxy.treat(|call| call.path().starts_with("/apis/apps/"), Treatment::Swallow);
    let kubeconfig = lab.kubeconfig_through(&proxy);
    let plumbline =
        daemon(json!({"connection": {"requestTimeout": "1h"}})).kubeconfig(&kubeconfig).spawn();
    plumbline.wait_for_log(&["watching"]);
    // The last in the alphabet, behind all five resources of `apps`.
    let last = [("resource", "volumeattachments.storage.k8s.io")];
    wait_until("the others to be covered", || {
        plumbline.metric("plumbline_resource_covered", &last) == Some(1.0)
    });
    assert_eq!(plumbline.get("/readyz").status, 503);
}
