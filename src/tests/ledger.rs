use super::objects::*;
use super::world::World;
use crate::decode::Arrival;
use crate::model::observation::WatchUpdate;

fn with_orphan(config: &str) -> (World, Obj) {
    let mut world = World::with_config(&format!("settle: 5s\n{config}"));
    world.put(
        &object("v1", "Namespace", "a")
            .with("/metadata/labels/team", "platform")
            .with("/metadata/labels/tier", "dev"),
    );
    let child = world.put(&config_map("a/child").owned_by(&widget("a/gone")));
    world.wait(8.0);
    (world, child)
}

const ORPHAN: &[&str] = &["warning owner-gone child ×1"];

#[test]
fn blindness_neither_ends_nor_starts_a_finding() {
    let (mut world, child) = with_orphan("");
    world.blind("widgets.example.com");
    world.put(&config_map("a/second").owned_by(&widget("a/also-gone")));
    world.delete(&child);
    world.wait(600.0);
    assert!(world.expect(ORPHAN).stale);
    world.relist("widgets.example.com");
    world.wait(3.0);
    world.expect(&[]);
    world.wait(5.0);
    assert!(!world.expect(&["warning owner-gone second ×1"]).stale);
}

#[test]
fn a_list_that_starts_over_still_drops_what_vanished() {
    let (mut world, child) = with_orphan("");
    world.send("configmaps", WatchUpdate::ListStarted);
    world.send("configmaps", WatchUpdate::Listed(world.decode(&child, Arrival::Listed)));
    world.truth.remove(child.uid());
    world.send("configmaps", WatchUpdate::ListStarted);
    world.wait(2.0);
    world.expect(ORPHAN);
    world.send("configmaps", WatchUpdate::ListDone);
    world.wait(2.0);
    world.expect(&[]);
}

#[test]
fn a_restart_is_unsettled_until_its_suspicions_have_had_their_time() {
    let (mut world, _) = with_orphan("");
    world.restart();
    assert_eq!(
        (world.snapshot().ready, world.snapshot().settled, world.snapshot().pending),
        (true, false, 1)
    );
    world.wait(7.0);
    assert!(world.snapshot().settled);
    world.expect(ORPHAN);
}

#[test]
fn a_rule_ignores_only_what_it_matches_and_only_until_its_date() {
    for (rule, ignored) in [
        ("check: orphaned-*, because: known", true),
        ("reason: owner-gone, namespace: a, kind: ConfigMap, name: 'ch?ld'", true),
        ("labels: {tier: d*}", true),
        ("check: orphaned-child, until: 2026-01-01", true),
        ("check: orphaned-child, until: 2025-12-31", false),
        ("check: orphaned-child, namespace: b", false),
        ("labels: {tier: prod}", false),
        ("actor: '*'", false),
    ] {
        let snapshot = with_orphan(&format!("ignore: [{{{rule}}}]")).0.snapshot();
        assert_eq!(
            (snapshot.ignored.len(), snapshot.findings.len()),
            (usize::from(ignored), usize::from(!ignored)),
            "{rule}"
        );
    }
}

#[test]
fn the_annotation_ignores_unless_the_administrator_switches_it_off() {
    let (mut world, child) = with_orphan("");
    for (value, expected) in [("force-delete", ORPHAN), ("force-delete, orphaned-child", &[])] {
        world.put(&child.with("/metadata/annotations/plumbline~1ignore", value));
        world.wait(2.0);
        world.expect(expected);
    }
    assert_eq!(world.snapshot().ignored_tally["orphaned-child"], 1);
    world.reconfigure("{settle: 5s, ignoreAnnotation: false}");
    world.expect(ORPHAN);
    world.reconfigure("checks: {orphaned-child: false}");
    world.expect(&[]);
}

#[test]
fn one_namespace_cannot_hide_a_fault_of_the_whole_cluster() {
    let mut world = World::with_config("{settle: 5s, ignore: [{namespace: ns0}]}");
    for n in 0..3 {
        let child = config_map(&format!("ns{n}/child"))
            .with("/metadata/annotations/plumbline~1ignore", "all");
        world.put(&child.owned_by(&widget(&format!("ns{n}/gone"))));
    }
    world.wait(8.0);
    world.expect(&["critical collector-stalled child ×3"]);
}

#[test]
fn an_ignored_stall_of_the_collector_covers_no_orphan() {
    let mut world = World::with_config("{settle: 5s, ignore: [{reason: collector-stalled}]}");
    for n in 0..3 {
        world.put(&config_map(&format!("ns{n}/child")).owned_by(&widget(&format!("ns{n}/gone"))));
    }
    world.wait(8.0);
    assert_eq!((world.brief().len(), world.snapshot().ignored.len()), (3, 1));
}

#[test]
fn the_nearest_team_label_wins() {
    let (mut world, child) = with_orphan("teamLabels: {squad: team}");
    assert_eq!(world.expect(ORPHAN).labels["squad"], "platform");
    world.put(&child.with("/metadata/labels/team", "payments"));
    world.wait(2.0);
    assert_eq!(world.expect(ORPHAN).labels["squad"], "payments");
}

#[test]
fn findings_beyond_the_cap_are_counted_and_move_up() {
    let mut world = World::with_config("limits: {findingsPerCheck: 2}");
    let past = world.stamp(-700);
    let held: Vec<Obj> = (0..5)
        .map(|n| world.put(&widget(&format!("ns{n}/w")).terminating(&past, 0, &["x/y"])))
        .collect();
    let counts = |world: &mut World| {
        world.wait(62.0);
        let snapshot = world.snapshot();
        (
            snapshot.findings.len(),
            snapshot.omitted.values().sum::<u64>(),
            snapshot.tally.values().sum::<u64>(),
        )
    };
    assert_eq!(counts(&mut world), (2, 3, 5));
    held[..3].iter().for_each(|it| world.delete(it));
    assert_eq!(counts(&mut world), (2, 0, 2));
}

#[test]
fn an_update_that_changes_nothing_we_keep_costs_no_sweep() {
    let mut world = World::new();
    let subject = world.put(&pod("a/p"));
    world.wait(2.0);
    let before = world.snapshot().counters.sweeps;
    for n in 0..20 {
        world.put(&subject.with("/metadata/annotations/heartbeat", n));
        world.wait(2.0);
    }
    assert_eq!(world.snapshot().counters.sweeps, before);
}
