//! No number of harmless force deletes hides a harmful one, and what is left out is counted.

use super::{OPERATOR, request};
use crate::activity::limits::{ForceDeletes, Limit};
use crate::context::Mode;
use crate::finding::Severity;
use crate::model::observation::Observation;
use crate::model::request::{Action, Grace};
use crate::tests::objects::workload;
use crate::tests::world::World;

fn reading_a_log() -> World {
    let mut world = World::new();
    world.mode = Mode::Offline;
    world.store(&workload("StatefulSet", "prod/db"));
    world.restart();
    world
}

fn log(world: &mut World, user: &str, namespace: &str, name: &str) {
    let mut logged = request(world, user, name, Grace::Zero, 0);
    if let Action::DeletePods(delete) = &mut logged.action {
        delete.namespace = namespace.into();
    }
    world.apply(Observation::Request(Box::new(logged)));
}

/// The findings of that severity, whether or not they are shown, and the deletes left out.
fn totals(world: &mut World, severity: Severity) -> (u64, u64) {
    world.wait(1.0);
    let snapshot = world.snapshot();
    let tally = snapshot.tally.iter().filter(|(key, _)| key.severity == severity);
    let dropped = snapshot.counters.dropped.get("force-deletes").copied();
    (tally.map(|(_, count)| count).sum(), dropped.unwrap_or(0))
}

#[test]
fn an_account_is_reported_after_any_number_of_people() {
    for people in [21, 250, 1000] {
        let mut world = reading_a_log();
        (0..people)
            .for_each(|n| log(&mut world, &format!("person-{n}"), "prod", &format!("db-{n}")));
        log(&mut world, OPERATOR, "prod", "db-0");
        assert_eq!(totals(&mut world, Severity::Info), (people, 0));
        assert_eq!(totals(&mut world, Severity::Critical), (1, 0));
    }
}

#[test]
fn force_deletes_in_12_000_namespaces_are_all_shown_or_omitted() {
    let mut world = reading_a_log();
    (0..12_000).for_each(|n| log(&mut world, OPERATOR, &format!("team-{n}"), "web"));
    assert_eq!(totals(&mut world, Severity::Warning), (12_000, 0));
    let snapshot = world.snapshot();
    assert_eq!(snapshot.findings.len() as u64 + snapshot.omitted["force-delete"], 12_000);
}

#[test]
fn a_full_table_keeps_the_most_severe_and_counts_the_rest() {
    let (mut world, people) = (reading_a_log(), ForceDeletes::ENTRIES as u64 + 500);
    log(&mut world, OPERATOR, "prod", "db-0");
    (0..people).for_each(|n| log(&mut world, "alice", &format!("team-{n}"), "web"));
    log(&mut world, "system:serviceaccount:ops:late", "prod", "db-1");
    let (kept, dropped) = totals(&mut world, Severity::Info);
    assert!(dropped > 0 && kept + dropped == people, "{kept} and {dropped}");
    assert_eq!(totals(&mut world, Severity::Critical).0, 2);
}
