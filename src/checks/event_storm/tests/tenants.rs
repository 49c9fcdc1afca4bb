//! What the tenant of `a` writes never removes, lowers or re-files the finding of `b`.

use std::sync::Arc;

use crate::decode::Arrival;
use crate::finding::Finding;
use crate::model::observation::{Item, WatchUpdate};
use crate::model::uid::Uid;
use crate::tests::objects::*;
use crate::tests::world::World;

fn by_kubelet(name: &str, about: &Obj, count: u32) -> Obj {
    event(name, about, "FailedMount", count).with("/source/component", "kubelet")
}

fn with_storm_in_b(config: &str) -> (World, Arc<Finding>) {
    let mut world = World::with_config(config);
    let about = world.put(&pod("b/victim"));
    world.put(&by_kubelet("storm", &about, 30));
    world.wait(2.0);
    let finding = world.expect(&["warning repeating victim ×30"]);
    (world, finding)
}

fn write(world: &mut World, namespace: &str, objects: usize, count: u32) {
    for number in 0..objects {
        let about = widget(&format!("{namespace}/w{number}"));
        world.put(&by_kubelet(about.name(), &about, count));
    }
}

#[track_caller]
fn assert_stands(world: &mut World, finding: &Finding) {
    world.wait(12.0);
    let findings = world.snapshot().findings;
    let of_b = Vec::from_iter(findings.iter().filter(|it| it.concerns("b")).map(|it| &**it));
    assert_eq!(of_b, [finding]);
}

#[test]
fn a_flood_or_many_storms_elsewhere_leave_a_storm_as_it_is() {
    for config in ["", "ignore: [{namespace: a}]"] {
        for (objects, count) in [(1100, 1), (30, 25)] {
            let (mut world, finding) = with_storm_in_b(config);
            write(&mut world, "a", objects, count);
            assert_stands(&mut world, &finding);
            let snapshot = world.snapshot();
            let of_a =
                snapshot.findings.iter().chain(&snapshot.ignored).filter(|it| it.concerns("a"));
            assert_eq!(
                Vec::from_iter(of_a.map(|it| it.count)),
                [objects as u64 * u64::from(count)]
            );
        }
    }
}

#[test]
fn a_flood_that_takes_several_namespaces_is_none_of_theirs() {
    let (mut world, finding) = with_storm_in_b("thresholds: {eventFlood: 50}");
    write(&mut world, "a", 50, 1);
    assert_stands(&mut world, &finding);
    assert_eq!(world.brief().len(), 1);
    write(&mut world, "c", 20, 1);
    assert_stands(&mut world, &finding);
    let flood = world.started.last().unwrap();
    assert_eq!(flood.summary, "kubelet wrote 71 new Events in 3 namespaces within 1m.");
    assert!(flood.namespace.is_empty() && flood.namespaces.is_empty());
}

#[test]
fn full_tables_lose_the_entries_of_whoever_fills_them() {
    let (mut world, finding) = with_storm_in_b("");
    let forged = by_kubelet("e", &widget("a/w"), 1000).with("/lastTimestamp", world.stamp(86_400));
    let Item::Event(forged) = world.decode(&forged, Arrival::Watched) else { panic!() };
    for number in 0..201_000 {
        let mut copy = forged.clone();
        copy.uid = Uid::of(&number.to_string());
        (copy.regarding.name, copy.source) = (number.to_string().into(), number.to_string().into());
        let update = if number < 11_000 { WatchUpdate::Changed } else { WatchUpdate::Listed };
        world.send("events", update(Item::Event(copy)));
    }
    world.put(&by_kubelet("storm", &pod("b/victim"), 70));
    world.reconfigure("ignore: [{namespace: a}]");
    assert_eq!(world.expect(&["warning repeating victim ×70"]).id, finding.id);
}

#[test]
fn an_event_cannot_speak_of_another_namespaces_object() {
    let (victim, namespace) = (pod("b/victim"), object("v1", "Namespace", "b"));
    let stored_in_a =
        |about: &Obj| by_kubelet("forged", about, 500).with("/metadata/namespace", "a");
    for (forged, name) in [
        (stored_in_a(&victim), "forged"),
        (stored_in_a(&namespace).with("/involvedObject/namespace", "a"), "forged"),
        (stored_in_a(&victim).with("/involvedObject/namespace", "a"), "victim"),
        (stored_in_a(&pod("a/p")).with("/involvedObject/uid", namespace.uid()), "p"),
    ] {
        let (mut world, finding) = with_storm_in_b("");
        world.put(&namespace);
        world.put(&forged.with("/message", "call this number"));
        assert_stands(&mut world, &finding);
        let own = world.started.last().unwrap();
        assert_eq!((&*own.namespace, &*own.object.namespace, &*own.object.name), ("a", "a", name));
    }
}

#[test]
fn an_event_from_another_namespace_is_no_evidence() {
    for (stored_in, is_cited) in [("b", true), ("a", false), ("default", false)] {
        let mut world = World::new();
        let held =
            world.put(&widget("b/held").terminating(&world.stamp(-3600), 0, &["example.com/x"]));
        world.wait(300.0);
        let warning = event("e", &held, "DeleteFailed", 1).with("/lastTimestamp", world.stamp(0));
        world.put(
            &warning.with("/metadata/namespace", stored_in).with("/message", "failed to delete"),
        );
        world.wait(30.0);
        assert_eq!(format!("{:?}", world.snapshot().findings).contains("DeleteFailed"), is_cited);
    }
}

#[test]
fn events_in_default_and_kube_system_speak_of_cluster_scoped_objects() {
    for (stored_in, name) in [("default", "node-1"), ("kube-system", "node-1"), ("a", "e")] {
        let mut world = World::new();
        let event = event("e", &node("node-1", ""), "Rebooted", 30);
        world.put(&event.with("/metadata/namespace", stored_in));
        world.wait(2.0);
        world.expect(&[&format!("warning repeating {name} ×30")]);
    }
}

#[test]
fn an_ignored_finding_covers_no_storm() {
    for (config, expected) in
        [("", "stuck-deletion"), ("ignore: [{check: stuck-deletion}]", "event-storm")]
    {
        let mut world = World::with_config(config);
        let held =
            world.put(&widget("b/held").terminating(&world.stamp(-3600), 0, &["example.com/x"]));
        let warning = event("e", &held, "DeleteFailed", 30).with("/lastTimestamp", world.stamp(0));
        world.put(&warning.with("/message", "failed to delete"));
        world.wait(300.0);
        assert_eq!(Vec::from_iter(world.snapshot().findings.iter().map(|it| it.check)), [expected]);
    }

    let mut world = World::with_config("{thresholds: {eventFlood: 10}, ignore: [{reason: flood}]}");
    write(&mut world, "b", 20, 1);
    world.put(&by_kubelet("storm", &pod("b/victim"), 30));
    world.wait(2.0);
    world.expect(&["warning repeating victim ×30"]);
}

#[test]
fn the_id_of_a_source_in_all_namespaces_ignores_it_in_each() {
    let mut world = World::new();
    (0..5).for_each(|number| write(&mut world, &format!("ns{number}"), 1, 25));
    world.wait(2.0);
    let id = world.expect(&["warning repeating w0 ×125"]).id.clone();
    let mut world = World::with_config(&format!("ignore: [{{id: '{id}'}}]"));
    write(&mut world, "a", 5, 25);
    write(&mut world, "b", 1, 25);
    world.wait(2.0);
    assert_eq!((world.brief().len(), world.snapshot().ignored.len()), (0, 2));
}
