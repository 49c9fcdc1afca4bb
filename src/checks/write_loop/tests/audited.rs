//! What only an audit log shows, and what it shows alone.

use super::{Managed, account, audit, audit_at, audited_world, found, only, request};
use crate::context::Mode;
use crate::model::request::WriteRequest;
use crate::model::request::WriteVerb::{Create, Delete, Patch, Update};
use crate::tests::objects::config_map;
use crate::tests::world::{World, says};

fn repeat(world: &mut World, client: &str, write: &WriteRequest) {
    for _ in 0..160 {
        audit(world, client, write.clone());
        world.wait(0.125);
    }
    world.wait(5.0);
}

#[test]
fn refused_writes_and_writes_that_no_watch_shows_are_wasted() {
    let cases = [
        (Create, 409, "exists already"),
        (Update, 409, "conflict"),
        (Patch, 403, "permission"),
        (Patch, 200, "changes nothing"),
    ];
    for (verb, code, cause) in cases {
        let mut world = audited_world();
        repeat(&mut world, "operator", &request(verb, "configmaps", "settings", code));
        let finding = only(&world, "warning wasted-writes settings");
        says(&finding.cause, &[&account("operator"), &code.to_string(), cause]);
        if code == 200 {
            world.pin_text("wasted-writes");
        }
        world.wait(300.0);
        world.expect(&[]);
    }
}

#[test]
fn a_write_is_not_called_wasted_unless_a_watch_was_there_to_show_it() {
    let patch = request(Patch, "configmaps", "settings", 200);
    let mut world = audited_world();
    world.wait(10.0);
    (0..160).for_each(|number| {
        audit_at(&mut world, "operator", patch.clone(), 50.0 - f64::from(number) / 8.0)
    });
    world.stays_quiet();

    let mut world = audited_world();
    world.blind("configmaps");
    repeat(&mut world, "operator", &patch);
    world.relist("configmaps");
    world.stays_quiet();

    // Secrets are not watched.
    let mut world = audited_world();
    repeat(&mut world, "operator", &request(Patch, "secrets", "token", 200));
    only(&world, "warning hot-loop token");
}

#[test]
fn a_loop_with_conflicts_is_one_finding_and_does_not_become_wasted_when_its_object_goes() {
    let mut world = audited_world();
    let mut settings = Managed::new(&mut world, config_map("shop/settings"));
    for round in 0..160 {
        settings.set(&mut world, "operator", "/data/nonce", round);
        audit(&mut world, "operator", request(Update, "configmaps", "settings", 200));
        world.wait(0.125);
    }
    world.delete(&settings.object);
    world.wait(60.0);
    assert_eq!(
        world.started.iter().map(|finding| finding.reason).collect::<Vec<_>>(),
        ["hot-loop"]
    );

    let mut world = audited_world();
    let mut settings = Managed::new(&mut world, config_map("shop/settings"));
    for round in 0..160 {
        settings.set(&mut world, "operator", "/data/nonce", round);
        audit(&mut world, "operator", request(Update, "configmaps", "settings", 200));
        audit(&mut world, "operator", request(Update, "configmaps", "settings", 409));
        world.wait(0.125);
    }
    only(&world, "warning hot-loop settings");
}

/// Each row is sent once in every round. The log ends an hour before now.
fn log_of(rounds: u32, period: f64, rows: &[(&str, WriteRequest)]) -> World {
    let mut world = World::new();
    world.mode = Mode::Offline;
    world.restart();
    for round in 0..rounds {
        for (position, (client, write)) in (0..).zip(rows) {
            let ago = 3600.0 + f64::from(rounds - round) * period - f64::from(position) * 0.01;
            audit_at(&mut world, client, write.clone(), ago);
        }
    }
    world.wait(61.0);
    world
}

#[test]
fn a_log_alone_shows_each_kind_of_loop() {
    let write = |verb, code| request(verb, "configmaps", "settings", code);
    let same_version = WriteRequest { resource_version: Some(7), ..write(Update, 200) };
    let status = request(Patch, "widgets.example.com/status", "orders", 200);
    let cases = [
        (log_of(2000, 1.0, &[("operator", write(Patch, 200))]), "warning hot-loop settings"),
        (log_of(130, 0.1, &[("operator", status.clone())]), "warning hot-loop orders"),
        (log_of(4000, 1.0, &[("operator", status.clone())]), "warning hot-loop orders"),
        (log_of(300, 1.0, &[("operator", status)]), "info hot-loop orders"),
        (
            log_of(200, 0.2, &[("gitops", write(Patch, 200)), ("operator", write(Update, 200))]),
            "warning fight settings",
        ),
        (
            log_of(10, 120.0, &[("operator", write(Create, 201)), ("pruner", write(Delete, 200))]),
            "warning recreate-loop settings",
        ),
        (log_of(120, 0.125, &[("operator", write(Create, 409))]), "warning wasted-writes settings"),
        (log_of(130, 0.125, &[("operator", same_version)]), "warning wasted-writes settings"),
    ];
    for (world, expected) in cases {
        says(&only(&world, expected).cause, &[&account("operator")]);
    }
}

#[test]
fn only_the_real_controllers_writes_to_built_in_kinds_are_routine() {
    let log =
        |client, resource| log_of(600, 0.1, &[(client, request(Update, resource, "batch", 409))]);
    assert!(found(&log("kube-controller-manager", "jobs.batch/status")).is_empty());
    // An account outside kube-system, with the user agent of k3s.
    assert_eq!(found(&log("k3s", "jobs.batch/status")).len(), 1);
    let gateways = "gateways.gateway.networking.k8s.io/status";
    assert_eq!(found(&log("kube-controller-manager", gateways)).len(), 1);
}

#[test]
fn a_healthy_log_shows_none() {
    let controllers = "kube-controller-manager";
    let logs = [
        log_of(2000, 2.0, &[("leader", request(Update, "configmaps", "lock", 200))]),
        log_of(
            2000,
            0.1,
            &[
                (controllers, request(Update, "jobs.batch/status", "batch", 200)),
                (controllers, request(Update, "jobs.batch/status", "batch", 409)),
            ],
        ),
        log_of(
            30,
            30.0,
            &[
                ("deployer", request(Patch, "widgets.example.com", "orders", 200)),
                ("operator", request(Patch, "widgets.example.com", "orders", 200)),
            ],
        ),
        log_of(
            15,
            60.0,
            &[
                ("deployer", request(Create, "jobs.batch", "hook", 201)),
                ("cleaner", request(Delete, "jobs.batch", "hook", 200)),
            ],
        ),
        log_of(
            15,
            60.0,
            &[
                (controllers, request(Create, "pods", "db-0", 201)),
                (controllers, request(Delete, "pods", "db-0", 200)),
            ],
        ),
        log_of(200, 5.0, &[("drainer", request(Create, "pods/eviction", "db-0", 429))]),
    ];
    for world in logs {
        assert_eq!(found(&world), [""; 0]);
    }
}

#[test]
fn a_loop_is_found_in_the_middle_of_a_long_log_and_in_a_second_servers_log() {
    let patch = request(Patch, "configmaps", "settings", 200);
    let fast = (0..130).map(|number| 40_000.0 - f64::from(number) * 0.2);
    let slow = (0..2000).map(|number| 39_000.0 - f64::from(number) * 10.0);
    for times in [fast.clone().chain(slow.clone()).collect::<Vec<_>>(), slow.chain(fast).collect()]
    {
        let mut world = log_of(0, 0.0, &[]);
        times.into_iter().for_each(|ago| audit_at(&mut world, "operator", patch.clone(), ago));
        world.wait(61.0);
        assert!(only(&world, "warning hot-loop settings").ended.is_some());
    }
}
