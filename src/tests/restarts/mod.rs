//! Checkpoints: what comes back after a restart, and what becomes of one that cannot be read.

pub mod night;

use std::path::PathBuf;

use super::objects::{config_map, event, object, widget, workload};
use super::world::{World, reached, says};
use crate::checkpoint::Parts;
use crate::model::coverage::GapReason;
use crate::model::observation::{Observation, WatchUpdate};
use crate::model::position::Bookmark;
use night::{CANARY, FINDINGS, a_bad_night};

/// What must be the same before and after.
fn essence(world: &World) -> Vec<String> {
    let findings = world.snapshot().findings.into_iter();
    let lines = findings.map(|finding| {
        let (id, severity, reason) = (&finding.id, finding.severity.name(), finding.reason);
        format!(
            "{id} {severity} {reason} ×{} {:?} {}",
            finding.count, finding.actors, finding.summary
        )
    });
    lines.collect()
}

fn saved_state_gap(world: &World) -> Option<String> {
    let mut gaps = world.snapshot().coverage.gaps.into_iter();
    gaps.find(|gap| gap.resource == "saved-state").map(|gap| gap.detail)
}

#[test]
fn every_incident_and_storm_comes_back_as_it_was_and_ends_in_its_time() {
    let (mut steady, mut restarted) = (a_bad_night(), a_bad_night());
    assert_eq!(steady.brief(), FINDINGS);
    for pause in [10.0, 20.0, 200.0, 400.0, 1500.0, 1800.0] {
        restarted.resume();
        restarted.wait(pause);
        steady.wait(pause + 0.2);
        // A condition takes its settle time again, and the ledger keeps it meanwhile.
        let is_no_condition = |line: &String| !line.contains(" released ");
        let [restarted, steady] = [&restarted, &steady]
            .map(|world| essence(world).into_iter().filter(is_no_condition).collect::<Vec<_>>());
        assert_eq!(restarted, steady, "after {pause} s");
    }
    assert_eq!(saved_state_gap(&restarted), None);
}

#[test]
fn a_released_pod_without_marks_is_still_known_after_a_restart() {
    let mut world = a_bad_night();
    world.resume();
    world.wait(303.0);
    assert!(
        world.brief().contains(&"warning released let-go ×1".to_owned()),
        "{:?}",
        world.brief()
    );
}

#[test]
fn no_value_and_no_message_is_saved_and_a_list_gives_the_message_back() {
    let mut world = a_bad_night();
    world.resume();
    for (name, bytes) in &world.saved {
        assert!(!String::from_utf8_lossy(bytes).contains(CANARY), "{name}");
    }
    let findings = world.snapshot().findings;
    let storm = findings.iter().find(|finding| finding.reason == "repeating").unwrap();
    assert!(storm.evidence.iter().any(|evidence| evidence.text.contains(CANARY)), "{storm:#?}");
}

fn samples() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("src/tests/restarts/format-1")
}

/// The samples are never rewritten: they stand for what is on users' disks. `scripts/generate` only
/// adds one for a new part.
#[test]
fn the_stored_samples_give_the_same_findings() {
    let mut world = a_bad_night();
    let before = essence(&world);
    world.save();
    for (name, bytes) in &mut world.saved {
        let path = samples().join(format!("{}.jsonl", name.replace('/', ".")));
        if !path.exists() && std::env::var_os("PLUMBLINE_GENERATE").is_some() {
            std::fs::create_dir_all(samples()).unwrap();
            std::fs::write(&path, &bytes).unwrap();
        }
        *bytes = std::fs::read(&path).unwrap_or_else(|_| panic!("{name} has no sample"));
        assert!(bytes.iter().filter(|byte| **byte == b'\n').count() > 1, "{name} has no entry");
    }
    assert_eq!(std::fs::read_dir(samples()).unwrap().count(), world.saved.len(), "a part is gone");
    let positions = world.start_from_saved();
    assert_eq!(saved_state_gap(&world), None);
    assert_eq!(positions.watches[&("pods".into(), "".into())].resource_version, "4711");
    assert_eq!(positions.logs["/var/log/audit.log"][0].offset, 9000);
    world.wait(10.0);
    let after = essence(&world);
    assert!(before.iter().all(|line| after.contains(line)), "{before:#?} {after:#?}");
}

#[test]
fn a_damaged_part_is_named_in_a_gap_for_an_hour_and_the_rest_comes_back() {
    let mut world = a_bad_night();
    world.save();
    let (intact, mut random) = (world.saved.clone(), fastrand::Rng::with_seed(14));
    for (name, bytes) in &intact {
        let mut damaged = bytes.clone();
        let body = bytes.iter().position(|byte| *byte == b'\n').unwrap();
        let at = random.usize(body..bytes.len());
        if random.bool() {
            damaged.truncate(at)
        } else {
            damaged[at] ^= 1
        }
        world.saved = intact.clone();
        world.saved.insert(name.clone(), damaged);
        let positions = world.start_from_saved();
        says(&saved_state_gap(&world).unwrap(), &[&format!("{name} is damaged")]);
        let is_position = ["watches", "audit-logs"].contains(&name.as_str());
        let has_callers = world.brief().iter().any(|line| line.contains("poddisruptionbudgets"));
        assert_eq!(positions.watches.is_empty(), is_position, "{name}");
        assert_eq!(has_callers, !is_position && name != "removed-api/callers", "{name}");
    }
    world.wait(3661.0);
    assert_eq!(saved_state_gap(&world), None);
}

#[test]
fn what_was_missed_is_a_gap_through_restarts_for_an_hour_and_raises_no_alert() {
    let mut world = World::new();
    world.start_from_saved();
    let first = world.now().wall;
    for from in [first, first + chrono::TimeDelta::seconds(50)] {
        world.wait(60.0);
        world.send("pods", WatchUpdate::Missed { from: Some(from), to: world.now().wall });
    }
    world.apply(Observation::Lost("/intake/audit".to_owned(), "a line is cut off".to_owned()));
    let missed = |world: &World| {
        let snapshot = world.snapshot();
        assert!(snapshot.coverage.complete && !snapshot.blindness.matters);
        let gaps = snapshot.coverage.gaps.into_iter();
        Vec::from_iter(gaps.filter(|gap| gap.reason == GapReason::Incomplete))
    };
    let gaps = missed(&world);
    assert_eq!([&gaps[0].resource, &gaps[1].resource], ["/intake/audit", "pod-history"]);
    says(&gaps[1].detail, &[&crate::format::time(first), &world.stamp(0)]);
    assert!(world.should_save_soon());
    for _ in 0..3 {
        world.resume();
        world.wait(1100.0);
        assert_eq!(missed(&world), gaps);
    }
    world.wait(400.0);
    assert_eq!(missed(&world), []);
}

#[test]
fn a_single_report_is_never_complete_after_something_was_missed() {
    let mut world = World::new();
    let now = world.now().wall;
    world.send("pods", WatchUpdate::Missed { from: None, to: now });
    world.send("widgets.example.com", WatchUpdate::Missed { from: Some(now), to: now });
    assert!(world.snapshot().coverage.complete);
    world.send("pods", WatchUpdate::Missed { from: Some(now), to: now });
    world.wait(8000.0);
    assert!(!world.snapshot().coverage.complete);
}

#[test]
fn only_what_has_changed_is_saved() {
    let mut world = a_bad_night();
    world.wait(4000.0);
    world.save();
    world.wait(60.0);
    assert!(!world.should_save_soon());
    assert_eq!(world.save(), Some(Parts::new()));
    world.put(&config_map("a/unrelated"));
    world.send("configmaps", reached(&world, "4712"));
    assert_eq!(Vec::from_iter(world.save().unwrap().into_keys()), ["watches"]);

    world.put(&event("again", &widget("a/noisy"), "SyncFailed", 30));
    world.wait(2.0);
    assert!(world.should_save_soon());
    assert!(world.save().unwrap().keys().all(|name| name.starts_with("event-storm/")));
}

#[test]
fn a_check_that_was_switched_off_brings_nothing_back() {
    let mut world = a_bad_night();
    world.save();
    world.reconfigure("checks: {force-delete: false}");
    world.reconfigure("");
    world.resume();
    assert!(!world.brief().iter().any(|line| line.contains("db-0")), "{:?}", world.brief());
}

#[test]
fn there_is_no_checkpoint_in_the_middle_of_an_audit_file() {
    let mut world = World::new();
    world.start_from_saved();
    world.apply(Observation::LogPosition("audit.log".to_owned(), None));
    assert_eq!(world.save(), None);
    world.apply(Observation::LogPosition("audit.log".to_owned(), Some(vec![Bookmark::default()])));
    assert!(world.save().is_some());
}

#[test]
fn what_a_resumed_watch_delivers_at_once_counts_at_its_own_time() {
    for (seconds_apart, expected) in [(4, &[][..]), (0, &["warning flood w0 ×60"])] {
        let mut world = World::with_config("thresholds: {eventFlood: 50, eventFloodWindow: 1m}");
        world.start_from_saved();
        world.send("events", reached(&world, "7"));
        world.save();
        world.wait(240.0);
        world.start_unsynced();
        for number in 0..60 {
            let at = world.stamp((number - 60) * seconds_apart);
            let about = widget(&format!("a/w{number}"));
            world.put(&event(&format!("e{number}"), &about, "Made", 1).with("/lastTimestamp", at));
        }
        world.sync();
        world.expect(expected);
    }
}

#[test]
fn the_rollouts_of_a_long_stop_are_read_from_revisions_and_none_counts_twice() {
    let mut world = World::new();
    world.start_from_saved();
    let web = workload("Deployment", "a/web");
    for number in 1..=8 {
        let version = (web.with("/metadata/generation", number))
            .with("/metadata/annotations/deployment.kubernetes.io~1revision", number.to_string())
            .with("/spec/template/metadata/annotations/stamp", number.to_string());
        let revision = object("apps/v1", "ReplicaSet", &format!("a/web-{number}"))
            .with("/metadata/annotations/deployment.kubernetes.io~1revision", number.to_string())
            .owned_by(&web);
        let write = if number <= 4 { World::put } else { World::store };
        write(&mut world, &version);
        write(&mut world, &revision);
        world.wait(30.0);
    }
    for _ in 0..2 {
        world.resume();
        world.wait(10.0);
        world.expect(&["warning template-churn web ×7"]);
    }
}
