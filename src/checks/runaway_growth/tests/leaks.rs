//! Piles that took weeks, and what only looks like one.

use std::collections::VecDeque;

use super::made_by;
use crate::context::Mode;
use crate::model::request::WriteVerb;
use crate::tests::objects::{Obj, config_map, node, pod, widget, workload};
use crate::tests::world::{World, account, both_ways, says};

const CREATED: &str = "/metadata/creationTimestamp";
const DAY: i64 = 86_400;

fn record(name: &str) -> Obj {
    made_by(&widget(&format!("a/{name}")), "agent")
}

/// Stores so many, at an even pace up to now.
fn over_days(world: &mut World, days: i64, number: i64, make: impl Fn(i64) -> Vec<Obj>) {
    for serial in 0..number {
        let at = world.stamp((serial - number) * days * DAY / number);
        make(serial).iter().for_each(|object| _ = world.store(&object.with(CREATED, at.clone())));
    }
}

/// microsoft/retina 1132: a record for each pod, which outlives it.
fn with_leaked_records(world: &mut World, number: i64) {
    over_days(world, number / (21 * 24), number, |serial| {
        vec![record(&format!("web-5d8f-{serial}"))]
    });
    over_days(world, 30, 1929, |serial| {
        vec![pod(&format!("a/db-{serial}")), record(&format!("db-{serial}"))]
    });
    world.restart();
    world.wait(62.0);
}

#[test]
fn records_that_outlive_their_pods_are_a_leak_and_those_of_living_pods_are_not_counted() {
    for mut world in both_ways(World::new) {
        with_leaked_records(&mut world, 6998);
        for serial in 0..21 {
            let made = world.put(&record(&format!("web-77c9-{serial}")));
            world.log("agent", WriteVerb::Create, &made);
            world.wait(171.0);
        }
        world.wait(600.0);
        let finding = world.expect(&["info slow-leak web-5d8f-0 ×7019"]);
        says(&finding.cause, &["agent", "apart from 1929 more", "Without an owner"]);
        assert_eq!(finding.cause.contains(&account("agent")), world.is_audited);
        if !world.is_audited {
            world.pin_text("slow-leak");
        }
    }
}

#[test]
fn a_leak_ends_once_it_has_not_grown_for_three_days() {
    let mut world = World::with_config("thresholds: {growth: {leakedObjects: 50}}");
    over_days(&mut world, 10, 100, |serial| vec![record(&format!("web-{serial}"))]);
    world.restart();
    world.wait(DAY as f64);
    world.expect(&["info slow-leak web-0 ×100"]);
    world.wait(2.0 * DAY as f64);
    world.expect(&[]);
}

#[test]
fn a_dump_of_50_000_is_a_warning() {
    let mut world = World::new();
    world.mode = Mode::Offline;
    with_leaked_records(&mut world, 50_000);
    world.expect(&["warning slow-leak web-5d8f-0 ×50000"]);
}

#[test]
fn what_grows_with_the_cluster_is_no_leak() {
    let names = |serial: i64| {
        String::from_iter(serial.to_string().bytes().flat_map(|it| ['a', char::from(it + 50)]))
    };
    let cases: [&dyn Fn(i64) -> Vec<Obj>; 5] = [
        // One record for each living pod, by its name and under a name of its own.
        &|serial| vec![pod(&format!("a/web-{serial}")), record(&format!("web-{serial}"))],
        &|serial| vec![pod(&format!("a/web-{serial}")), record(&format!("address-{serial}"))],
        // People's own objects.
        &|serial| vec![made_by(&config_map(&format!("a/{}", names(serial))), "helm")],
        // Failed task pods that are kept.
        &|serial| vec![pod(&format!("a/task-{serial}")).with("/status/phase", "Failed")],
        // A limited history under each of many owners.
        &|serial| {
            let owner = workload("Deployment", &format!("a/app-{}", serial / 10));
            vec![record(&format!("revision-{serial}")).owned_by(&owner), owner]
        },
    ];
    for make in cases {
        let mut world = World::new();
        over_days(&mut world, 100, 3000, make);
        world.restart();
        world.stays_quiet();
    }
}

#[test]
fn reports_that_are_pruned_after_a_month_stop_being_a_leak_once_that_is_seen() {
    let mut world = World::new();
    over_days(&mut world, 30, 3000, |serial| vec![record(&format!("report-{serial}"))]);
    world.restart();
    for serial in 0..300 {
        world.put(&record(&format!("report-{}", 3000 + serial)));
        world.delete(&record(&format!("report-{serial}")));
        world.wait(864.0);
    }
    world.expect(&[]);
}

#[test]
fn executors_and_nodes_that_come_and_go_are_quiet_for_a_week() {
    for mut world in both_ways(World::new) {
        let mut nodes = VecDeque::new();
        for run in 0..7 * 24 {
            let name = format!("spot-{run}");
            nodes.push_back([world.put(&node(&name, "v1.34.3")), world.put(&record(&name))]);
            let driver = world.put(&pod(&format!("a/driver-{run}")));
            let executors = Vec::from_iter((0..30).map(|number| {
                let executor = pod(&format!("a/exec-{run}-{number}")).owned_by(&driver);
                let made =
                    world.put(&made_by(&executor.with("/spec/nodeName", name.clone()), "spark"));
                world.log("spark", WriteVerb::Create, &made);
                made
            }));
            world.wait(1800.0);
            for executor in executors {
                let last = world.put(
                    &executor
                        .terminating(&world.stamp(30), 30, &[])
                        .with("/status/phase", "Succeeded"),
                );
                world.delete(&last);
            }
            world.put(
                &driver.with("/status/phase", if run % 3 == 0 { "Failed" } else { "Succeeded" }),
            );
            if nodes.len() > 3 {
                nodes.pop_front().unwrap().iter().for_each(|gone| world.delete(gone));
            }
            world.wait(1800.0);
        }
        assert!(world.started.is_empty(), "{:#?}", world.started);
    }
}
