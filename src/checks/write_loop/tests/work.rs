//! Rounds that follow a change of their input are work, and a loop is told once.

use serde_json::json;

use super::recreated::generation;
use super::slow::{world, write};
use super::{Managed, only, ready};
use crate::model::request::WriteVerb;
use crate::tests::objects::{config_map, event, object, widget};
use crate::tests::world::{World, both_ways};

/// As prometheus-operator 0.87 does after each change to a rule.
fn replace_after_each_rule(world: &mut World, has_new_content: bool, has_new_rule: bool) {
    let owner = world.put(&widget("shop/prometheus"));
    let rules = config_map("shop/rulefiles").owned_by(&owner).managed_by("operator", json!({}));
    let mut made = world.put(&rules);
    for round in 0..11 {
        if has_new_rule {
            let rule = object("example.com/v1", "Rule", &format!("shop/rule-{round}"))
                .managed_by("kubectl-create", json!({}));
            world.put(&rule.with("/metadata/managedFields/0/time", world.stamp(0)));
        }
        world.wait(0.2);
        world.delete(&made);
        world.log("operator", WriteVerb::Delete, &made);
        let content = if has_new_content { round } else { 0 };
        let version = generation(&rules, round).with("/data/rules", format!("rules-{content}"));
        made = world.put(&version.with("/metadata/resourceVersion", world.versions.next_version()));
        world.log("operator", WriteVerb::Create, &made);
        world.wait(10.0);
    }
}

#[test]
fn a_replacement_after_each_new_input_is_work_only_if_it_has_new_content() {
    let world = || world().serving(&[("example.com", "Rule", true)]);
    for mut world in both_ways(world) {
        replace_after_each_rule(&mut world, true, true);
        world.stays_quiet();
    }
    for (has_new_content, has_new_rule) in [(false, true), (true, false)] {
        for mut world in both_ways(world) {
            replace_after_each_rule(&mut world, has_new_content, has_new_rule);
            only(&world, "warning recreate-loop rulefiles");
        }
    }
}

#[test]
fn a_loop_and_its_own_events_are_one_finding_with_one_count() {
    for mut world in both_ways(world) {
        let mut topic = Managed::new(&mut world, widget("shop/orders"));
        for round in 1..=800 {
            let conditions = ready(&world);
            write(&mut world, &mut topic, "operator", "/status/conditions", conditions);
            world.put(&event("e", &topic.object, "Reconciled", round).with("/type", "Normal"));
            world.wait(0.45);
        }
        let finding = only(&world, "warning hot-loop orders");
        assert_eq!(world.started.len(), 1, "{:#?}", world.started);
        let texts =
            finding.evidence.iter().map(|it| &it.text).chain([&finding.summary, &finding.cause]);
        let counts = texts.filter_map(|text| text.split_once(" times")?.0.rsplit(' ').next());
        assert!(counts.clone().count() > 1);
        counts.for_each(|count| assert_eq!(count, finding.count.to_string(), "{finding:#?}"));
    }
}
