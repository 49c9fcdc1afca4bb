//! Hot loops and fights, as the watch shows them.

use serde_json::{Value, json};

use super::{Managed, account, audit, audited_world, only, ready, request};
use crate::finding::Confidence;
use crate::model::observation::WatchUpdate;
use crate::model::request::WriteVerb;
use crate::tests::objects::{config_map, widget, workload};
use crate::tests::world::{World, says};

/// 130 writes of one field, five a second.
fn looping(world: &mut World, pointer: &str, value: impl Fn(&World, u32) -> Value) {
    let mut topic = Managed::new(world, widget("shop/orders"));
    for round in 0..130 {
        let value = value(world, round);
        topic.set(world, "operator", pointer, value);
        world.wait(0.2);
    }
    world.wait(2.0);
}

#[test]
fn a_timestamp_that_is_rewritten_once_a_second_is_named_and_the_finding_ends_with_it() {
    let mut world = audited_world();
    let mut topic = Managed::new(&mut world, widget("shop/orders"));
    for _ in 0..205 {
        let conditions = ready(&world);
        topic.set(&mut world, "operator", "/status/conditions", conditions);
        audit(
            &mut world,
            "operator",
            request(WriteVerb::Patch, "widgets.example.com/status", "orders", 200),
        );
        world.wait(1.0);
    }
    let finding = only(&world, "warning hot-loop orders");
    says(&finding.summary, &["(1 a second) by operator"]);
    says(
        &finding.cause,
        &["Only status.conditions[Ready].lastTransitionTime changes", &account("operator")],
    );
    assert_eq!(finding.actors.len(), 1);
    world.pin_text("hot-loop");
    world.wait(300.0);
    world.expect(&[]);
}

#[test]
fn what_changes_tells_the_usual_cause_and_no_value_is_shown() {
    type Case = (&'static str, fn(&World, u32) -> Value, &'static str, &'static str);
    let cases: [Case; 7] = [
        (
            "/spec/hosts",
            |_, round| json!([round % 2, 1 - round % 2]),
            "warning",
            "The items of spec.hosts change their order",
        ),
        (
            "/status/phase",
            |_, round| json!(["canary-a", "canary-b"][round as usize % 2]),
            "warning",
            "back and forth in status.phase",
        ),
        (
            "/spec/token",
            |_, round| json!(format!("canary-{round}")),
            "warning",
            "a new value into spec.token",
        ),
        (
            "/status/reconcileCount",
            |_, round| json!(round),
            "warning",
            "a new value into status.reconcileCount",
        ),
        (
            "/status/checked",
            |world, _| json!(world.now().wall.timestamp_millis()),
            "warning",
            "Only status.checked changes",
        ),
        ("/status/itemsBackedUp", |_, round| json!(round), "info", "may be real progress"),
        (
            "/status/currentFile",
            |_, round| json!(format!("canary-{round}")),
            "info",
            "may be real progress",
        ),
    ];
    for (pointer, value, severity, cause) in cases {
        let mut world = World::new();
        looping(&mut world, pointer, value);
        let finding = only(&world, &format!("{severity} hot-loop orders"));
        says(&finding.cause, &[cause]);
        assert!(!format!("{finding:?}").contains("canary"));
        assert!(world.started.iter().all(|started| started.severity == finding.severity));
    }
}

#[test]
fn books_that_are_kept_outside_a_status_are_not_called_a_loop() {
    let mut world = World::new();
    let mut block = Managed::new(&mut world, widget("shop/addresses"));
    let mut registry = Managed::new(&mut world, config_map("shop/registry"));
    for round in 0..130 {
        block.set(&mut world, "network", "/spec/allocated", json!([round, round + 1]));
        registry.set(&mut world, "importer", &format!("/data/item-{round}"), "done");
        world.wait(0.4);
    }
    world.wait(2.0);
    assert_eq!(super::found(&world), ["info hot-loop addresses", "info hot-loop registry"]);
}

#[test]
fn a_loop_whose_versions_cannot_be_read_is_still_reported() {
    let mut world = World::new();
    world.evidence_fails = true;
    looping(&mut world, "/status/conditions", |world, _| ready(world));
    let finding = only(&world, "warning hot-loop orders");
    says(&finding.unread_evidence[0], &["The versions of Widget shop/orders could not be read"]);
}

#[test]
fn a_loop_whose_versions_are_slow_to_come_is_info_until_then() {
    let mut world = World::new();
    world.evidence_hangs = true;
    looping(&mut world, "/status/conditions", |world, _| ready(world));
    world.wait(5.0);
    says(&only(&world, "info hot-loop orders").unread_evidence[0], &["still waiting"]);
}

#[test]
fn one_manager_on_many_objects_is_one_finding_and_few_are_read() {
    let mut world = World::new();
    let mut topics: Vec<Managed> = (0..8)
        .map(|number| Managed::new(&mut world, widget(&format!("team-{number}/orders"))))
        .collect();
    for _ in 0..130 {
        for topic in &mut topics {
            let conditions = ready(&world);
            topic.set(&mut world, "operator", "/status/conditions", conditions);
        }
        world.wait(0.2);
    }
    world.wait(2.0);
    let finding = only(&world, "warning hot-loop orders");
    says(&finding.summary, &["7 other objects"]);
    assert_eq!((finding.namespaces.len(), world.requests.len()), (8, 3));
}

#[test]
fn a_write_a_second_is_a_loop_in_a_short_test_and_a_burst_or_a_leaders_renewal_is_not() {
    for (writes, pause, expected) in [(45, 1.0, 1), (60, 0.1, 0), (45, 2.0, 0)] {
        let mut world = World::with_config("thresholds: {sustainedLoop: 30s}");
        let mut topic = Managed::new(&mut world, widget("shop/orders"));
        for _ in 0..writes {
            let conditions = ready(&world);
            topic.set(&mut world, "operator", "/status/conditions", conditions);
            world.wait(pause);
        }
        assert_eq!(world.started.len(), expected, "{writes} writes, {pause} s apart");
    }
}

#[test]
fn the_controller_managers_status_is_never_a_loop_and_hides_none() {
    let mut world = World::new();
    let mut web = Managed::new(&mut world, workload("Deployment", "shop/web"));
    for round in 0..300 {
        web.set(&mut world, "kube-controller-manager", "/status/availableReplicas", round);
        if round % 3 == 0 {
            web.remove(&mut world, "/status/availableReplicas");
        }
        world.wait(0.1);
    }
    assert!(world.started.is_empty());
    for round in 0..130 {
        web.set(&mut world, "operator", "/spec/minReadySeconds", round);
        let generation = web.object.0["metadata"]["generation"].clone();
        web.set(&mut world, "kube-controller-manager", "/status/observedGeneration", generation);
        world.wait(0.2);
    }
    world.wait(2.0);
    let finding = only(&world, "warning hot-loop web");
    says(&finding.cause, &["a new value into spec.minReadySeconds."]);
    assert_eq!(finding.short_cause, "operator keeps rewriting spec.minReadySeconds");
}

#[test]
fn leader_election_is_quiet_at_any_pace() {
    for pause in [2.0, 0.3] {
        let mut world = World::new();
        let mut lock = Managed::new(&mut world, config_map("shop/lock"));
        for _ in 0..250 {
            let record = format!("renewed {}", world.now().wall.to_rfc3339());
            lock.set(
                &mut world,
                "operator",
                "/metadata/annotations/control-plane.alpha.kubernetes.io~1leader",
                record,
            );
            world.wait(pause);
        }
        world.stays_quiet();
    }
}

#[test]
fn any_number_of_locks_by_the_same_manager_hide_no_loop() {
    const LEADER: &str = "/metadata/annotations/control-plane.alpha.kubernetes.io~1leader";
    for (locks, has_loop) in [(3, true), (7, true), (7, false)] {
        let mut world = World::new();
        let mut make = |name: &str| Managed::new(&mut world, config_map(&format!("shop/{name}")));
        let mut locks = Vec::from_iter((0..locks).map(|number| make(&format!("a-lock-{number}"))));
        let mut settings = make("settings");
        for _ in 0..140 {
            let stamp = world.now().wall.to_rfc3339();
            locks.iter_mut().for_each(|lock| lock.set(&mut world, "manager", LEADER, &*stamp));
            if has_loop {
                settings.set(&mut world, "manager", "/data/synced", stamp);
            }
            world.wait(0.4);
        }
        if has_loop {
            assert_eq!(only(&world, "warning hot-loop settings").related, []);
        }
        assert_eq!(world.started.len(), usize::from(has_loop), "{:#?}", world.started);
    }
}

#[test]
fn what_a_watch_delivers_late_counts_when_it_was_written_and_a_list_never_counts() {
    let mut world = World::new();
    let mut topic = Managed::new(&mut world, widget("shop/orders"));
    world.forbidden.push("widgets.example.com");
    for _ in 0..150 {
        let conditions = ready(&world);
        topic.set(&mut world, "operator", "/status/conditions", conditions);
        world.wait(4.0);
    }
    world.forbidden.clear();
    for version in &Vec::from_iter(world.versions.all().skip(1).cloned()) {
        world.tell(version, WatchUpdate::Changed);
    }
    for _ in 0..200 {
        world.relist("widgets.example.com");
    }
    world.stays_quiet();
}

#[test]
fn two_managers_that_undo_each_other_are_both_named_at_any_pace() {
    for pause in [0.05, 60.0] {
        let mut world = World::new();
        let mut settings = Managed::new(&mut world, config_map("shop/settings"));
        for _ in 0..if pause < 1.0 { 100 } else { 10 } {
            for manager in ["gitops", "operator"] {
                settings.set(&mut world, manager, "/data/mode", format!("canary-{manager}"));
                world.wait(pause);
            }
        }
        let finding = only(&world, "warning fight settings");
        says(&finding.cause, &["gitops and operator undo each other's changes to data.mode."]);
        assert_eq!((finding.confidence, world.started.len()), (Confidence::Observed, 1));
    }
}

#[test]
fn managers_that_share_a_list_or_the_replicas_do_not_fight() {
    let mut world = World::new();
    let mut topic = Managed::new(&mut world, widget("shop/orders"));
    let running = widget("shop/scaled").with("/status/phase", "Running");
    let mut scaled = Managed::new(&mut world, running);
    for round in 0..20 {
        for (manager, replicas) in [("prober", 1), ("operator", 3)] {
            let conditions = ready(&world);
            topic.set(&mut world, manager, "/status/conditions", conditions);
            scaled.set_through(
                &mut world,
                (manager, "scale"),
                "/spec/replicas",
                replicas + round % 2,
            );
            world.wait(15.0);
        }
    }
    world.stays_quiet();
}

/// `operator` adds a field, which is removed after `kept` seconds and comes back after `absent`.
fn removed_again_and_again(world: &mut World, remover: Option<&str>, kept: f64, absent: f64) {
    let mut hook = Managed::new(world, widget("shop/hook"));
    let patch = || request(WriteVerb::Patch, "widgets.example.com", "hook", 200);
    for _ in 0..14 {
        hook.set(world, "operator", "/spec/selector", "canary");
        remover.iter().for_each(|_| audit(world, "operator", patch()));
        world.wait(kept);
        hook.remove(world, "/spec/selector");
        remover.iter().for_each(|remover| audit(world, remover, patch()));
        world.wait(absent);
    }
    world.wait(2.0);
}

#[test]
fn a_side_that_only_removes_is_found_and_an_audit_log_names_it() {
    let mut world = World::new();
    removed_again_and_again(&mut world, None, 60.0, 0.1);
    let unnamed = only(&world, "warning fight hook");
    says(&unnamed.cause, &["creator possibly removes spec.selector", "operator puts that back"]);
    assert_eq!(unnamed.confidence, Confidence::Inferred);

    let mut world = audited_world();
    removed_again_and_again(&mut world, Some("enforcer"), 60.0, 0.1);
    let named = only(&world, "warning fight hook");
    says(&named.cause, &[&account("enforcer"), &account("operator")]);
    assert_eq!((&named.id, named.confidence), (&unnamed.id, Confidence::Observed));
    world.pin_text("fight");
}

#[test]
fn a_request_that_is_cleared_or_a_lock_of_ones_own_is_no_fight() {
    let mut world = World::new();
    removed_again_and_again(&mut world, None, 0.1, 60.0);
    world.stays_quiet();

    let mut world = audited_world();
    removed_again_and_again(&mut world, Some("operator"), 5.0, 5.0);
    world.stays_quiet();
}

#[test]
fn writes_that_a_rollout_storm_explains_are_left_to_it() {
    let mut world = World::new();
    let mut web = Managed::new(&mut world, workload("Deployment", "shop/web"));
    for round in 0..140 {
        let manager = ["gitops", "operator"][round % 2];
        web.set(&mut world, manager, "/spec/template/spec/containers/0/image", manager);
        world.wait(0.2);
    }
    world.wait(15.0);
    assert!(!world.started.is_empty());
    assert!(
        world.started.iter().all(|finding| finding.check != "write-loop"),
        "{:#?}",
        world.started
    );
}
