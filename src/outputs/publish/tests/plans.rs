use serde_json::json;

use super::published_in;
use crate::outputs::publish::plan::{MAX_EVENTS_PER_NAMESPACE, MAX_RESULTS};
use crate::outputs::publish::report::message;
use crate::outputs::publish::tenant::Notice;
use crate::tests::objects::{Obj, config_map, event, object, pod, widget, workload};
use crate::tests::world::{World, says};

fn leaking(child: &Obj, owner: &Obj) -> Obj {
    child.owned_by(&owner.with("/apiVersion", "v1"))
}

fn world_with_leaks(config: &str, addresses: &[String]) -> World {
    let mut world = World::with_config(config);
    for address in addresses {
        let owner = world.put(&widget(address));
        world.put(&leaking(&config_map(address), &owner));
    }
    world.wait(120.0);
    world
}

#[test]
fn a_finding_of_one_namespace_is_published_there_in_full_and_nowhere_else() {
    let world = world_with_leaks("", &["shop/web".to_owned()]);
    let finding = world.expect(&["warning unresolvable-type web ×1"]);
    let plan = world.plan();
    assert_eq!(Vec::from_iter(plan.reports.keys()), ["shop"]);
    let [result] = &plan.reports["shop"][..] else { panic!() };
    assert_eq!(result.message, [&*finding.summary, &finding.cause, &finding.fix.text].join(" "));
    assert_eq!(result.properties.command, finding.fix.command);
    let [event] = &plan.events[..] else { panic!() };
    assert_eq!(
        (&event.regarding, event.reason),
        (&finding.object, "PlumblineBrokenOwnerReference")
    );
    says(&event.note, &[&finding.summary, &finding.id]);
}

#[test]
fn a_restart_gives_an_event_the_same_name() {
    let mut world = world_with_leaks("", &["shop/web".to_owned()]);
    let before = world.plan().events.remove(0).name;
    world.restart();
    world.wait(120.0);
    assert_eq!(world.plan().events[0].name, before);
}

#[test]
fn an_ignored_finding_is_not_published() {
    let ignore = "ignore: [{check: broken-owner-reference}]";
    let plan = world_with_leaks(ignore, &["shop/web".to_owned()]).plan();
    assert!(plan.events.is_empty() && plan.reports.is_empty());
}

#[test]
fn a_force_deleted_pods_event_goes_to_its_workload_if_it_has_one() {
    let mut world = World::new();
    let set = world.put(&workload("StatefulSet", "shop/db"));
    for victim in [pod("shop/db-0").owned_by(&set), pod("shop/bare")] {
        world.put(&victim);
        world.put(&victim.terminating(&world.stamp(0), 0, &[]));
        world.delete(&victim);
    }
    world.wait(60.0);
    let mut targets =
        Vec::from_iter(world.plan().events.iter().map(|event| event.regarding.to_string()));
    targets.sort();
    assert_eq!(targets, ["Pod shop/bare", "StatefulSet shop/db"]);
}

#[test]
fn the_findings_of_a_terminating_namespace_go_to_the_clusters_report() {
    let mut world = world_with_leaks("", &["shop/web".to_owned()]);
    world.put(&object("v1", "Namespace", "shop").terminating(&world.stamp(0), 0, &[]));
    let plan = world.plan();
    assert!(plan.events.is_empty());
    assert_eq!(Vec::from_iter(plan.reports.keys()), [""]);
}

#[test]
fn nothing_is_planned_outside_the_scope() {
    let mut world = World::new();
    world.namespaces = vec!["shop".into()];
    world.restart();
    let owner = world.put(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "owner"));
    for address in ["shop/web", "payments/ledger"] {
        world.put(&leaking(&config_map(address), &owner));
    }
    world.wait(120.0);
    let plan = world.plan();
    assert_eq!(Vec::from_iter(plan.reports.keys()), ["shop"]);
    assert_eq!(Vec::from_iter(plan.events.iter().map(|event| &event.regarding.name)), ["web"]);
}

#[test]
fn what_has_no_room_is_counted_whichever_limit_left_it_out() {
    let mut addresses = Vec::from_iter((0..130).map(|number| format!("noisy/child-{number}")));
    addresses.push("shop/web".to_owned());
    for config in ["", "limits: {findingsPerCheck: 120}"] {
        let world = world_with_leaks(config, &addresses);
        let plan = world.plan();
        let (omitted, shown) = plan.reports["noisy"].split_last().unwrap();
        assert_eq!(shown.len(), MAX_RESULTS);
        says(&omitted.message, &["30 more findings are left out"]);
        assert_eq!(plan.reports["shop"].len(), 1);
        assert_eq!(plan.events.len() as u64 + plan.events_left_out, 131);
        assert!(plan.events.len() <= MAX_EVENTS_PER_NAMESPACE + 1);
    }
}

#[test]
fn a_long_message_is_cut_between_characters_and_never_within_the_fix() {
    let notice = |cause: String| Notice {
        summary: "It is\nstuck.".to_owned(),
        cause,
        fix: "Remove it, but only if nothing needs it.".to_owned(),
        ..Notice::default()
    };
    for length in 0..60 {
        let (text, has_fix) = message(&notice("é".repeat(length)), 100);
        assert!(text.len() <= 100 && text.starts_with("It is stuck. "), "{text}");
        assert_eq!(text.contains("Remove"), has_fix);
        assert_eq!(text.ends_with("needs it."), has_fix);
    }
}

#[test]
fn messages_stay_out_if_the_config_says_so() {
    for (config, is_shown) in [("", true), ("evidence: {messages: false}", false)] {
        let mut world = World::with_config(config);
        let held = widget("shop/held").terminating(&world.stamp(-3600), 0, &["example.com/hold"]);
        let condition = json!({
            "type": "Ready", "status": "False", "reason": "DeletionFailed",
            "message": "cannot delete canary", "lastTransitionTime": world.stamp(-60),
        });
        let held = world.put(&held.with("/status/conditions", json!([condition])));
        world.put(&event("e", &held, "DeletionFailed", 1).with("/message", "cannot delete canary"));
        world.wait(300.0);
        let published = published_in(&world.plan(), "shop");
        says(&published, &["shop/held"]);
        assert_eq!(published.contains("canary"), is_shown, "{published}");
    }
}

#[test]
fn a_finding_in_several_reports_has_its_category_and_another_result_id_in_each() {
    let mut world = World::new();
    let owner = world.put(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "owner"));
    for address in ["a/child", "b/child"] {
        world.put(&leaking(&config_map(address), &owner));
    }
    world.wait(120.0);
    let (id, plan) = (world.snapshot().findings[0].id.clone(), world.plan());
    for (namespace, end) in [("", ""), ("a", ".a"), ("b", ".b")] {
        let result = json!(plan.reports[namespace][0]);
        assert_eq!(result["properties"]["resultID"], format!("plumbline.{id}.warning{end}"));
        assert_eq!(result["category"], "Ownership");
    }
}
