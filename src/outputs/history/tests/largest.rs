//! An episode that shrinks before it ends.

use ChangeKind::{Changed, Ended, Started};

use super::format::unpacked;
use super::*;
use crate::finding::{Role, Severity, Source};
use crate::outputs::history::schema::{self, unseal};
use crate::outputs::history::stored::MAX_NAME_BYTES;
use crate::outputs::page;
use crate::tests::objects::{Obj, config_map, object, widget, workload};
use crate::tests::world::{World, says};

/// Finding 1, with a bucket and a team in each of these namespaces.
fn shared_by(namespaces: &[&str]) -> Finding {
    let bucket = |place: &&str| ObjectRef::new("v1", "Bucket", place, &format!("of-{place}"));
    Finding {
        object: bucket(&namespaces[0]),
        related: namespaces[1..].iter().map(|place| bucket(place).in_role(Role::Sibling)).collect(),
        namespace: namespaces[0].into(),
        namespaces: namespaces.iter().map(ToString::to_string).collect(),
        labels: [("team".into(), format!("team-{}", namespaces[0]))].into(),
        count: namespaces.len() as u64,
        ..finding(1)
    }
}

fn history_of(world: &World) -> Rig {
    let mut rig = Rig::in_memory("");
    rig.history.record(world.transitions.clone());
    rig.snapshot = world.snapshot();
    rig
}

fn hold(world: &mut World, address: &str) -> Obj {
    world.put(&widget(address).terminating(&world.stamp(-700), 0, &["x.example/y"]))
}

/// Deletes the objects of the world's one finding, far apart, and gives it as it was at first.
fn delete_one_by_one(world: &mut World, objects: &[Obj]) -> Arc<Finding> {
    world.wait(120.0);
    let alerted = world.snapshot().findings[0].clone();
    assert_eq!(alerted.count, objects.len() as u64);
    for object in objects {
        world.delete(object);
        world.wait(70.0);
    }
    alerted
}

#[test]
fn objects_that_are_released_one_by_one_are_all_kept_and_found() {
    let (mut world, names) = (World::new(), ["north", "east", "south", "west"]);
    let held = names.map(|name| hold(&mut world, &format!("shop/{name}")));
    let alerted = delete_one_by_one(&mut world, &held);
    let rig = history_of(&world);
    for name in names {
        let [kept] = &rig.list(&format!("state=ended&q={name}")).findings[..] else {
            panic!("{name}")
        };
        assert_eq!(
            (kept.count, &kept.object, &kept.related),
            (4, &alerted.object, &alerted.related)
        );
    }
}

#[test]
fn a_shared_cause_that_loses_its_namespaces_one_by_one_is_found_in_each() {
    let (mut world, places) = (World::new(), ["north", "east", "south"]);
    let owner = world.put(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "owner"));
    let child =
        |place| config_map(&format!("{place}/child")).owned_by(&owner.with("/apiVersion", "v1"));
    let children = places.map(|place| world.put(&child(place)));
    let alerted = delete_one_by_one(&mut world, &children);
    let rig = history_of(&world);
    for place in places {
        let [kept] = &rig.list(&format!("state=ended&namespace={place}")).findings[..] else {
            panic!("{place}")
        };
        assert_eq!((&kept.id, kept.namespaces.len()), (&alerted.id, 3));
    }
}

#[test]
fn an_object_and_a_peak_that_pass_between_two_recorded_changes_are_kept() {
    let mut world = World::with_config("settle: 1s");
    let first = hold(&mut world, "shop/first");
    world.wait(5.0);
    let id = world.snapshot().findings[0].id.clone();
    for names in [&["shop/second", "shop/third"][..], &["shop/fourth"]] {
        let passing = Vec::from_iter(names.iter().map(|name| hold(&mut world, name)));
        world.wait(5.0);
        assert_eq!(world.snapshot().findings[0].count, 1 + names.len() as u64);
        passing.iter().for_each(|object| world.delete(object));
        world.wait(5.0);
    }
    world.delete(&first);
    world.wait(5.0);
    let rig = history_of(&world);
    let record = rig.view().record(&id).unwrap().unwrap();
    assert_eq!((record.finding.count, kinds(&record)), (3, vec![Started, Ended]));
    assert_eq!(Vec::from_iter(record.also_had.objects), ["Widget shop/fourth"]);
    assert_eq!(rig.list("state=ended&q=shop/fourth").total, 1);

    let page = page::route(&rig.snapshot, &rig.view(), &format!("/findings/{id}"), "").unwrap();
    says(&page.body, &["third", "Its count was 3 then, and 1 at its end.", "Widget shop/fourth"]);
}

#[test]
fn a_storm_that_has_expired_is_kept_with_all_its_rollouts() {
    let mut world = World::new();
    let web = workload("Deployment", "shop/web");
    for round in 0..=30 {
        world.put(&web.with("/spec/template/spec/containers/0/image", format!("web:{round}")));
        world.wait(7.0);
    }
    let storm = world.expect(&["info template-churn web ×30"]);
    world.wait(5.0 * 3600.0);
    let kept = history_of(&world).view().record(&storm.id).unwrap().unwrap().finding;
    assert_eq!((kept.count, &kept.summary), (30, &storm.summary));
    assert_eq!((kept.ended_because, kept.expires), (Some(EndReason::Expired), None));
}

#[test]
fn a_restart_carries_on_the_latest_and_forgets_neither_the_largest_nor_a_name() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::on_disk(folder.path());
    rig.add(Started, Finding { namespace: String::new(), ..shared_by(&["first"]) });
    rig.add(Changed, shared_by(&["north", "east", "south"]));
    rig.add(Changed, shared_by(&["south"]));
    drop(rig);

    let mut rig = Rig::on_disk(folder.path());
    assert_eq!(*rig.restored().firing[0].finding, shared_by(&["south"]));
    let queries =
        ["namespace=first", "namespace=(cluster)", "label=team=team-north", "q=east/of-east"];
    let totals = |rig: &Rig, rest: &str| queries.map(|it| rig.list(&format!("{rest}&{it}")).total);
    rig.snapshot.findings.push(shared_by(&["south"]).into());
    assert_eq!(totals(&rig, "state=all"), [1; 4]);
    for rest in ["state=firing", "state=ended", "state=all&severity=info", "state=all&q=absent"] {
        assert_eq!(totals(&rig, rest), [0; 4], "{rest}");
    }
    let also_had = rig.record(1).unwrap().also_had;
    assert_eq!(Vec::from_iter(also_had.namespaces), ["(cluster)", "east", "first", "north"]);

    rig.snapshot.findings.clear();
    rig.add(Ended, ended(shared_by(&["last"]), 10));
    let record = rig.record(1).unwrap();
    assert_eq!(*record.finding, ended(shared_by(&["north", "east", "south"]), 10));
    assert_eq!(totals(&rig, "state=ended"), [1; 4]);
    assert_eq!(rig.list("state=ended&label=team=team-last").total, 1);

    // The next episode begins with nothing of this one.
    let again = Finding { since: at(20), ..shared_by(&["south"]) };
    rig.snapshot.findings.push(again.clone().into());
    assert!(rig.record(1).unwrap().also_had.is_empty());
    rig.add(Started, again);
    assert_eq!((totals(&rig, "state=all"), rig.gap()), ([1; 4], String::new()));
}

#[test]
fn an_episode_whose_end_was_lost_is_kept_at_its_largest_too() {
    let rig = Rig::in_memory("");
    rig.add(Started, shared_by(&["north", "east"]));
    rig.add(Changed, shared_by(&["east"]));
    rig.add(Started, Finding { since: at(50), ..finding(1) });
    assert_eq!(rig.record(1).unwrap().episodes[0].count, 2);
}

#[test]
fn of_two_equally_large_states_the_later_is_kept_and_both_actors_are_found_by_their_images() {
    let rig = Rig::in_memory("");
    let running = |image: &str| {
        let sources = vec![Source { image: format!("{image}-sidecar"), ..Source::default() }];
        let actor = Actor { image: Some(image.to_owned()), sources, ..Actor::default() };
        Finding { actors: vec![actor], ..finding(1) }
    };
    assert!(filter("q=example.com/operator:v1").matches(&running("example.com/operator:v1")));
    rig.add(Started, running("operator:v1"));
    rig.add(Ended, ended(running("operator:v2"), 10));
    assert_eq!(rig.record(1).unwrap().finding.actors, running("operator:v2").actors);
    for image in ["operator:v1", "operator:v2-sidecar"] {
        assert_eq!(rig.list(&format!("state=ended&q={image}")).total, 1, "{image}");
    }
}

#[test]
fn a_severity_that_falls_is_kept_at_its_worst_unless_an_incident_was_judged_anew() {
    let rig = Rig::in_memory("");
    let cases = [(1, "stuck-deletion", Severity::Critical), (2, "force-delete", Severity::Info)];
    for (number, check, kept) in cases {
        let with = |severity| Finding { check, severity, ..finding(number) };
        rig.add(Started, with(Severity::Critical));
        rig.add(Ended, ended(with(Severity::Info), 10));
        assert_eq!(rig.record(number).unwrap().finding.severity, kept);
    }
}

#[test]
fn names_without_end_fill_a_fixed_room_in_which_the_first_stay() {
    let rig = Rig::in_memory("");
    let name = |number: u32| format!("{number:0253}");
    rig.add(Started, shared_by(&["alerted"]));
    (0..200).for_each(|number| rig.add(Changed, shared_by(&[&name(number)])));
    rig.add(Ended, ended(finding(1), 10));
    let also_had = rig.record(1).unwrap().also_had;
    assert!(also_had.incomplete);
    for names in [also_had.objects, also_had.namespaces, also_had.labels] {
        let bytes: usize = names.iter().map(String::len).sum();
        assert!((MAX_NAME_BYTES - 600..=MAX_NAME_BYTES).contains(&bytes), "{bytes}");
    }
    assert_eq!(rig.list("state=ended&q=of-alerted&namespace=alerted").total, 1);
    assert!(rig.history.summary().0.bytes < 300_000);
}

#[test]
fn an_episode_that_an_earlier_release_began_goes_on_and_that_release_can_still_read_it() {
    let folder = unpacked(1);
    let rig = Rig::on_disk(folder.path());
    let smaller = Finding { id: finding(2).id, count: 0, ..shared_by(&["other"]) };
    rig.add(Changed, smaller.clone());
    assert_eq!(rig.list("state=all&namespace=shop&q=bucket-2").total, 1);
    drop(rig);

    let database = schema::open_read_only(&folder.path().join("history.db")).unwrap();
    let query = "SELECT finding, basis FROM findings WHERE episode = 2";
    let (json, basis): (String, String) =
        database.query_row(query, [], |row| row.try_into()).unwrap();
    let context = [&2_i64.to_le_bytes(), basis.as_bytes()].concat();
    assert!(json.contains("largest"));
    assert_eq!(unseal::<Finding>(json.as_bytes(), &context).unwrap().value, smaller);
}
