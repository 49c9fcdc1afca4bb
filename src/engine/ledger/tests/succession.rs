use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use crate::finding::{EndReason, Finding};
use crate::tests::objects::*;
use crate::tests::outputs::alerts_of;
use crate::tests::stage::{
    CLEANUP, condition, crd, deleted, held, namespace, with_conditions, world,
};
use crate::tests::world::{World, says};

const TEAMS: &str = "teamLabels: {team: team}";

fn ended(world: &World) -> Vec<Arc<Finding>> {
    let all = world.transitions.iter().map(|it| it.tracked.finding.clone());
    all.filter(|finding| finding.ended.is_some()).collect()
}

fn home(world: &mut World, name: &str, team: &str) {
    world.put(&namespace(name).with("/metadata/labels/team", team));
}

/// Looks each second, and tells of the alerts that came and went: `+team` and `-team`.
#[derive(Default)]
struct Pager(BTreeMap<String, String>);

impl Pager {
    fn wait(&mut self, world: &mut World, seconds: usize) -> Vec<String> {
        let mut messages = Vec::new();
        for _ in 0..seconds {
            world.wait(1.0);
            let mut now =
                BTreeMap::from_iter(alerts_of(world.snapshot()).into_iter().map(|labels| {
                    (labels["alert_id"].clone(), labels.get("team").cloned().unwrap_or_default())
                }));
            if !world.snapshot().settled {
                now.extend(self.0.clone());
            }
            let new = now
                .iter()
                .filter(|(id, _)| !self.0.contains_key(*id))
                .map(|(_, team)| format!("+{team}"));
            let gone = self
                .0
                .iter()
                .filter(|(id, _)| !now.contains_key(*id))
                .map(|(_, team)| format!("-{team}"));
            messages.extend(new.chain(gone));
            self.0 = now;
        }
        messages.sort();
        messages
    }
}

#[test]
fn an_object_with_two_finalizers_shows_both_and_is_not_fixed_by_removing_one() {
    let (mut world, mut pager) = (world(""), Pager::default());
    let both = world.put(&deleted(&config_map("a/old"), &["one.example/x", "two.example/y"]));
    assert_eq!(pager.wait(&mut world, 10), ["+"]);
    let first = world.expect(&["warning finalizer old ×1"]);
    says(&first.cause, &["one.example/x", "two.example/y"]);
    says(&first.also_held_by[0], &["two.example/y"]);

    world.put(&both.with("/metadata/finalizers", ["two.example/y"].as_slice()));
    assert_eq!(pager.wait(&mut world, 10), [""; 0]);
    let second = world.expect(&["warning finalizer old ×1"]);
    assert_eq!(ended(&world)[0].ended_because, Some(EndReason::Superseded));
    assert_eq!(
        (&ended(&world)[0].successors[..], second.since),
        (&[second.id.clone()][..], first.since)
    );

    world.delete(&both);
    assert_eq!(pager.wait(&mut world, 3), ["-"]);
    assert_eq!(ended(&world)[1].ended_because, Some(EndReason::Fixed));
}

#[test]
fn a_freed_namespace_is_fixed_once_it_is_gone_and_superseded_if_it_stays() {
    for stays in [false, true] {
        let (mut world, mut pager) = (world(""), Pager::default());
        let billing = world.put(
            &deleted(&namespace("a"), &[]).with("/spec/finalizers", ["kubernetes"].as_slice()),
        );
        let holder = world.put(&held("a/db"));
        assert_eq!(pager.wait(&mut world, 10), ["+"]);
        let first = world.snapshot().findings[0].clone();
        world.delete(&holder);
        assert_eq!((pager.wait(&mut world, 30).len(), ended(&world).len()), (0, 0));
        if !stays {
            world.delete(&billing);
        }
        assert_eq!(pager.wait(&mut world, 100).len(), usize::from(!stays));
        let because = if stays { EndReason::Superseded } else { EndReason::Fixed };
        assert_eq!(ended(&world)[0].ended_because, Some(because));
        assert_eq!(
            Vec::from_iter(world.snapshot().findings.iter().map(|it| it.since)),
            vec![first.since; usize::from(stays)]
        );
    }
}

#[test]
fn deleting_the_crd_of_a_stuck_object_fixes_nothing() {
    let mut world = world("");
    world.put(&held("a/db"));
    world.wait(10.0);
    world.put(&crd().with("/metadata/deletionTimestamp", world.stamp(0)));
    world.wait(900.0);
    assert_eq!(world.snapshot().findings.len(), 1);
    assert_eq!(
        Vec::from_iter(ended(&world).iter().map(|it| it.ended_because)),
        [Some(EndReason::Superseded)]
    );
}

fn failing(namespace: &str) -> Obj {
    let failed = condition("Ready", "False", "InvalidVersion", "no such version", 0);
    with_conditions(&widget(&format!("{namespace}/db")), &[failed])
}

/// From three namespaces on, resources that fail alike are one finding.
#[test]
fn a_finding_that_grows_merges_splits_and_restarts_pages_each_team_once() {
    let (mut world, mut pager) = (world(TEAMS), Pager::default());
    world.start_from_saved();
    for (name, team) in [("a", "red"), ("b", "blue"), ("c", "red"), ("d", "green")] {
        home(&mut world, name, team);
    }
    let [a, b] = ["a", "b"].map(|name| world.put(&failing(name)));
    assert_eq!(pager.wait(&mut world, 10), ["+blue", "+red"]);
    let c = world.put(&failing("c"));
    assert_eq!(pager.wait(&mut world, 10), [""; 0]);
    let merged = world.expect(&["warning failing db ×3"]);
    assert!(
        ended(&world).iter().all(|it| it.successors == [merged.id.clone()])
            && ended(&world).len() == 1
    );
    let d = world.put(&failing("d"));
    assert_eq!(pager.wait(&mut world, 10), ["+green"]);
    let green = alerts_of(world.snapshot()).into_iter().find(|it| it["team"] == "green").unwrap();
    assert_eq!([&green["namespace"], &green["full_name"]], ["d", "Widget d/db"]);

    world.resume();
    assert_eq!(pager.wait(&mut world, 30), [""; 0]);
    world.delete(&b);
    assert_eq!(pager.wait(&mut world, 10), ["-blue"]);
    world.delete(&a);
    assert_eq!(pager.wait(&mut world, 10), [""; 0]);
    world.expect(&["warning failing db ×1", "warning failing db ×1"]);
    world.resume();
    assert_eq!(pager.wait(&mut world, 30), [""; 0]);
    [c, d].iter().for_each(|it| world.delete(it));
    assert_eq!(pager.wait(&mut world, 10), ["-green", "-red"]);
}

#[test]
fn storms_of_one_team_that_merge_keep_their_alerts_and_their_team() {
    let (mut world, mut pager) = (world(TEAMS), Pager::default());
    let storm = |world: &mut World, name: &str| {
        home(world, name, "red");
        let about = world.put(&config_map(&format!("{name}/noisy")));
        world.put(&event("e", &about, "SyncFailed", 30));
    };
    ["a", "b", "c", "d"].into_iter().for_each(|name| storm(&mut world, name));
    assert_eq!(pager.wait(&mut world, 10), ["+red"; 4]);
    storm(&mut world, "e");
    assert_eq!(pager.wait(&mut world, 10), [""; 0]);
    assert_eq!(world.expect(&["warning repeating noisy ×150"]).labels["team"], "red");
    assert_eq!(pager.wait(&mut world, 700), ["-red"; 4]);
}

#[test]
fn under_random_faults_and_fixes_nothing_ends_as_fixed_while_one_of_its_objects_is_at_fault() {
    const FINALIZERS: [&str; 3] = [CLEANUP[0], "one.example/x", "two.example/y"];
    let (mut superseded, mut fixed) = (0, 0);
    for seed in 0..12 {
        let (mut world, mut random) = (world(TEAMS), fastrand::Rng::with_seed(seed));
        let teams = [("a", "red"), ("b", "blue"), ("c", "red"), ("d", "green")];
        teams.iter().for_each(|(name, team)| home(&mut world, name, team));
        let mut at_fault = BTreeMap::<String, (Obj, &str)>::new();
        for step in 0..40 {
            let (name, team) = teams[random.usize(..teams.len())];
            let finalizers = Vec::from_iter(FINALIZERS.into_iter().filter(|_| random.bool()));
            let (object, is_fault) = match random.u8(..3) {
                0 => (failing(name), random.u8(..3) > 0),
                1 => (
                    deleted(&config_map(&format!("{name}/old")), &finalizers),
                    !finalizers.is_empty(),
                ),
                _ => {
                    let ready = json!([{"type": "Ready", "status": "False", "reason": format!("Error{}", random.u8(..2)), "lastTransitionTime": world.stamp(-900)}]);
                    (
                        object("example.com/v1", "Gadget", &format!("{name}/g"))
                            .with("/status/conditions", ready),
                        random.bool(),
                    )
                }
            };
            if is_fault {
                at_fault.insert(object.uid().to_owned(), (world.put(&object), team));
            } else if let Some((known, _)) = at_fault.remove(object.uid()) {
                world.delete(&known);
            }
            let before = world.snapshot().findings;
            world.transitions.clear();
            world.wait(8.0);
            for finding in ended(&world) {
                let last = before.iter().find(|it| it.id == finding.id).unwrap_or(&finding);
                let is_still_at_fault = last.objects().any(|it| at_fault.contains_key(&it.uid));
                assert_eq!(
                    finding.ended_because == Some(EndReason::Fixed),
                    !is_still_at_fault,
                    "seed {seed}, step {step}: {finding:#?}"
                );
                *(if is_still_at_fault { &mut superseded } else { &mut fixed }) += 1;
            }
            let paged = BTreeSet::from_iter(
                alerts_of(world.snapshot()).into_iter().map(|it| it["team"].clone()),
            );
            let hit = BTreeSet::from_iter(at_fault.values().map(|(_, team)| (*team).to_owned()));
            assert_eq!(paged, hit, "seed {seed}, step {step}");
        }
    }
    assert!(superseded > 20 && fixed > 20, "{superseded} and {fixed}");
}
