mod succession;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::finding::ChangeKind::{self, *};
use crate::finding::{EndReason, Finding};
use crate::model::catalog::Undiscovered;
use crate::model::coverage::{GapReason, WatchTarget};
use crate::model::observation::{Observation, WatchUpdate};
use crate::tests::objects::*;
use crate::tests::world::{World, says};

fn with_orphan() -> (World, Obj) {
    let mut world = World::with_config("settle: 5s");
    let child = world.put(&config_map("a/child").owned_by(&widget("a/gone")));
    world.wait(8.0);
    assert_eq!(kinds(&world), [Started]);
    (world, child)
}

fn kinds(world: &World) -> Vec<ChangeKind> {
    world.transitions.iter().filter_map(|transition| transition.kind).collect()
}

fn last(world: &World) -> Arc<Finding> {
    world.transitions.last().unwrap().tracked.finding.clone()
}

/// As with a state folder that holds no checkpoint.
fn restart(world: &mut World) {
    let latest = std::mem::take(&mut world.transitions).into_iter().map(|each| each.tracked);
    let by_id: BTreeMap<_, _> = latest.map(|each| (each.finding.id.clone(), each)).collect();
    world.inherited = by_id.into_values().filter(|each| each.finding.ended.is_none()).collect();
    world.restart();
}

fn force_delete(world: &mut World, name: &str) {
    let pod = world.put(&pod(name).owned_by(&workload("StatefulSet", "a/db")));
    world.put(&pod.terminating(&world.stamp(0), 0, &[]));
    world.delete(&pod);
    world.wait(1.0);
}

fn with_incident() -> World {
    let mut world = World::with_config("thresholds: {incidentHold: 10m}");
    world.put(&workload("StatefulSet", "a/db"));
    force_delete(&mut world, "a/db-0");
    world
}

#[test]
fn an_end_says_when_and_why() {
    type Act = fn(&mut World, &Obj);
    let cases: [(Act, EndReason, &str); 3] = [
        (|world, child| world.delete(child), EndReason::Fixed, "still at fault"),
        (
            |world, _| world.reconfigure("ignore: [{name: child, because: known}]"),
            EndReason::Ignored,
            "(known)",
        ),
        (
            |world, _| world.reconfigure("checks: {orphaned-child: false}"),
            EndReason::CheckOff,
            "switched off",
        ),
    ];
    for (act, because, words) in cases {
        let (mut world, child) = with_orphan();
        let before = world.now().wall;
        act(&mut world, &child);
        world.wait(60.0);
        let ended = last(&world);
        assert_eq!((kinds(&world), ended.ended_because), (vec![Started, Ended], Some(because)));
        assert!((ended.ended.unwrap() - before).num_seconds().abs() <= 2, "{ended:?}");
        says(ended.ended_detail.as_deref().unwrap(), &[words]);
    }
}

#[test]
fn each_occurrence_of_an_incident_is_a_transition_and_it_ends_when_it_expires() {
    let mut world = with_incident();
    force_delete(&mut world, "a/db-1");
    force_delete(&mut world, "a/db-2");
    let expires = last(&world).expires;
    world.wait(700.0);
    assert_eq!(kinds(&world), [Started, Occurred, Occurred, Ended]);
    let ended = last(&world);
    assert_eq!((ended.count, ended.ended), (3, expires));
    assert_eq!(ended.ended_because, Some(EndReason::Expired));
}

#[test]
fn a_finding_that_only_grows_older_has_no_changes() {
    let (mut world, _) = with_orphan();
    world.put(&widget("b/held").terminating(&world.stamp(-700), 0, &["x/y"]));
    world.wait(3600.0);
    assert_eq!(kinds(&world), [Started, Started]);
    assert!(world.transitions.len() <= 2 + 2 * 12, "{}", world.transitions.len());
}

#[test]
fn blindness_is_a_change_and_no_end() {
    let (mut world, child) = with_orphan();
    world.blind("widgets.example.com");
    world.delete(&child);
    world.wait(600.0);
    assert_eq!(kinds(&world), [Started, Changed]);
    assert!(last(&world).stale);
}

#[test]
fn a_finding_that_spans_two_namespaces_is_frozen_when_one_is_blind() {
    for is_blind in [false, true] {
        let mut world = World::with_config("settle: 5s");
        world.namespaces = vec!["a".into(), "b".into(), "c".into()];
        world.restart();
        let ignored = ["a/one", "a/two", "b/three"]
            .map(|name| world.put(&workload("Deployment", name).with("/metadata/generation", 2)));
        let api = world.api_of(&ignored[0]);
        let tell = |world: &mut World, namespace: &str, update| {
            let target = WatchTarget { api: api.clone(), namespace: namespace.into() };
            world.apply(Observation::Watch(Arc::new(target), update));
        };
        tell(&mut world, "a", WatchUpdate::Current);
        tell(&mut world, "b", WatchUpdate::Current);
        // It does not concern this one.
        tell(&mut world, "c", WatchUpdate::Blind(GapReason::Forbidden, "no".to_owned()));
        world.wait(700.0);
        assert_eq!((kinds(&world), last(&world).namespaces.len()), (vec![Started], 2));
        if is_blind {
            tell(&mut world, "b", WatchUpdate::Blind(GapReason::Unavailable, "503".to_owned()));
        }
        ignored.iter().for_each(|object| world.delete(object));
        world.wait(60.0);
        assert_eq!((last(&world).stale, last(&world).ended.is_none()), (is_blind, is_blind));
    }
}

#[test]
fn a_suspicion_that_is_first_seen_while_frozen_waits_only_its_settle_time() {
    let mut world = World::with_config("settle: 5s");
    world.blind("configmaps");
    world.wait(40.0);
    world.put(&config_map("a/child").owned_by(&widget("a/gone")));
    world.wait(2.0);
    assert_eq!(world.snapshot().pending_keys.len(), 1);
    world.relist("configmaps");
    world.wait(4.0);
    world.expect(&[]);
    world.wait(4.0);
    world.expect(&["warning owner-gone child ×1"]);
}

#[test]
fn a_finding_beyond_the_cap_is_listed_once_there_is_room() {
    let mut world = World::with_config("{settle: 5s, limits: {findingsPerCheck: 1}}");
    world.put(&config_map("a/first").owned_by(&widget("a/gone")));
    world.wait(8.0);
    let second = world.put(&config_map("a/second").owned_by(&widget("a/lost")));
    world.wait(8.0);
    world.expect(&["warning owner-gone second ×1"]);
    world.delete(&second);
    world.wait(62.0);
    world.expect(&["warning owner-gone first ×1"]);
    assert_eq!(kinds(&world), [Started, Started, Ended]);
}

#[test]
fn a_finding_beyond_the_cap_has_not_ended_and_keeps_its_start() {
    let (mut world, child) = with_orphan();
    let since = last(&world).since;
    world.reconfigure("{settle: 5s, limits: {findingsPerCheck: 0}}");
    world.wait(60.0);
    world.expect(&[]);
    world.reconfigure("settle: 5s");
    assert_eq!(world.expect(&["warning owner-gone child ×1"]).since, since);
    world.reconfigure("{settle: 5s, limits: {findingsPerCheck: 0}}");
    assert_eq!(kinds(&world), [Started]);
    world.delete(&child);
    world.wait(2.0);
    assert_eq!(last(&world).ended_because, Some(EndReason::Fixed));
}

#[test]
fn what_fires_again_after_a_restart_is_the_same_episode() {
    let (mut world, _) = with_orphan();
    let since = last(&world).since;
    world.wait(100.0);
    restart(&mut world);
    world.wait(600.0);
    assert_eq!(kinds(&world), [Resumed]);
    assert_eq!(world.expect(&["warning owner-gone child ×1"]).since, since);
}

#[test]
fn what_vanished_during_a_stop_ended_at_an_unknown_time_once_it_can_be_seen() {
    for resource in ["configmaps", "widgets.example.com"] {
        let (mut world, child) = with_orphan();
        world.truth.remove(child.uid());
        world.forbidden = vec![resource];
        restart(&mut world);
        world.wait(3600.0);
        assert_eq!(kinds(&world), [], "{resource}");
        world.forbidden.clear();
        world.relist(resource);
        world.wait(8.0);
        assert_eq!(last(&world).ended_because, Some(EndReason::Unknown));
        says(last(&world).ended_detail.as_deref().unwrap(), &["unknown time", "not running"]);
    }
}

#[test]
fn a_group_whose_discovery_fails_after_a_restart_ends_nothing() {
    let mut world = World::with_config("settle: 5s");
    let held = world.put(&widget("a/held").terminating(&world.stamp(-700), 0, &["x/y"]));
    world.wait(8.0);
    assert_eq!(kinds(&world), [Started]);
    world.truth.remove(held.uid());
    let types = world.catalog.types().iter().filter(|api| api.group != "example.com");
    let extent = crate::model::catalog::Extent::Everything;
    world.catalog = crate::model::catalog::Catalog::new(types.cloned().collect(), extent);
    let failing =
        Undiscovered { group: "example.com".into(), version: "v1".into(), detail: "503".into() };
    world.catalog.undiscovered.push(failing);
    restart(&mut world);
    world.wait(3600.0);
    assert_eq!(kinds(&world), []);
}

#[test]
fn a_restart_with_other_settings_says_so() {
    let (mut world, _) = with_orphan();
    world.namespaces = vec!["b".into()];
    restart(&mut world);
    assert_eq!(last(&world).ended_because, Some(EndReason::OutOfScope));

    let (mut world, _) = with_orphan();
    let before = std::mem::take(&mut world.transitions);
    world.reconfigure("checks: {orphaned-child: false}");
    world.transitions = before;
    restart(&mut world);
    assert_eq!(last(&world).ended_because, Some(EndReason::CheckOff));
}

#[test]
fn a_stall_that_takes_time_to_show_again_is_not_ended_meanwhile() {
    let mut world = World::with_config("settle: 5s");
    world.put(&workload("Deployment", "a/web").with("/metadata/generation", 2));
    world.wait(700.0);
    let since = world.expect(&["warning not-observed web ×1"]).since;
    restart(&mut world);
    world.wait(700.0);
    assert_eq!(kinds(&world), [Resumed]);
    assert_eq!(last(&world).since, since);
}

#[test]
fn an_incident_that_a_restart_forgot_lasts_until_it_expires() {
    let mut world = with_incident();
    let expires = last(&world).expires;
    restart(&mut world);
    world.wait(500.0);
    assert_eq!(kinds(&world), []);
    world.wait(200.0);
    assert_eq!(
        (last(&world).ended, last(&world).ended_because),
        (expires, Some(EndReason::Expired))
    );
}

#[test]
fn an_incident_that_expired_during_a_stop_is_not_continued_by_the_next() {
    let mut world = with_incident();
    let first = world.transitions.clone();
    world.wait(700.0);
    world.transitions = first;
    restart(&mut world);
    force_delete(&mut world, "a/db-1");
    assert_eq!(kinds(&world), [Ended, Started]);
}
