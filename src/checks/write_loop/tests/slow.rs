//! Loops of hours, at the rates of public reports.

use serde_json::json;

use super::recreated::generation;
use super::{Managed, found, only};
use crate::model::request::{WriteRequest, WriteVerb};
use crate::tests::objects::{Obj, config_map, object, widget};
use crate::tests::world::{World, account, both_ways, says};

const ADDRESS: &str = "/status/loadBalancer/ingress";

pub fn world() -> World {
    World::new().serving(&[("", "ServiceAccount", true), ("networking.k8s.io", "Ingress", true)])
}

/// Sets a field, in a write that the audit log has too.
pub fn write(
    world: &mut World,
    object: &mut Managed,
    manager: &str,
    pointer: &str,
    value: serde_json::Value,
) {
    object.set(world, manager, pointer, value);
    let subresource = if pointer.starts_with("/status") { "status" } else { "" }.into();
    world.log_write(
        manager,
        WriteRequest { subresource, ..world.write_to(WriteVerb::Update, &object.object) },
    );
}

/// The operator replaces the account whole, and the platform links new Secrets to it.
fn strip(world: &mut World, account: &mut Managed, round: usize) {
    account.remove(world, "/secrets");
    world.log("operator", WriteVerb::Update, &account.object);
    world.wait(0.5);
    write(
        world,
        account,
        "platform",
        "/secrets",
        json!([{"name": format!("proxy-token-{round}")}]),
    );
}

fn service_account(world: &mut World) -> Managed {
    let owner = world.put(&widget("shop/server"));
    let mut account =
        Managed::new(world, object("v1", "ServiceAccount", "shop/proxy").owned_by(&owner));
    account.set(world, "platform", "/secrets", json!([{"name": "proxy-token"}]));
    account
}

/// stacklok/toolhive 3622.
#[test]
fn a_field_that_is_stripped_every_16_minutes_is_a_fight_even_across_restarts() {
    for mut world in both_ways(world) {
        world.start_from_saved();
        let mut stripped = service_account(&mut world);
        for round in 0..16 {
            world.wait(480.0);
            if round % 4 == 3 {
                world.resume();
            }
            world.wait(480.0);
            strip(&mut world, &mut stripped, round);
        }
        world.wait(30.0);
        let finding = only(&world, "warning fight proxy");
        says(&finding.cause, &["removes", "secrets", "platform", "puts that back"]);
        says(
            &finding.cause,
            &[&if world.is_audited { account("operator") } else { "creator".to_owned() }],
        );
        world.wait(2.0 * 3600.0);
        world.expect(&[]);
    }
}

fn swap_addresses(
    world: &mut World,
    ingress: &mut Managed,
    minutes: usize,
    mut between: impl FnMut(&mut World),
) {
    for ip in ["192.0.2.1", "192.0.2.2"].into_iter().cycle().take(2 * minutes) {
        write(world, ingress, "ingress-controller", ADDRESS, json!([{"ip": ip}]));
        between(world);
        world.wait(30.0);
    }
}

fn ingress(world: &mut World) -> Managed {
    Managed::new(world, object("networking.k8s.io/v1", "Ingress", "shop/web"))
}

/// kubernetes/ingress-nginx 10246.
#[test]
fn an_address_that_two_copies_of_one_controller_swap_is_a_fight() {
    for mut world in both_ways(world) {
        let mut ingress = ingress(&mut world);
        swap_addresses(&mut world, &mut ingress, 15, |_| {});
        let finding = only(&world, "warning fight web");
        says(&finding.cause, &["status.loadBalancer.ingress"]);
        says(&finding.fix.text, &["second copy"]);
        // It lasts for as long as the fault does, under one id.
        swap_addresses(&mut world, &mut ingress, 600, |world| assert_eq!(found(world).len(), 1));
        assert_eq!(world.started.len(), 1);
        world.wait(700.0);
        world.expect(&[]);
    }
}

#[test]
fn a_flood_of_names_hides_no_slow_fight() {
    // With 60 rounds, `scripts/floods` makes a million.
    let in_round =
        if std::env::var_os("PLUMBLINE_FULL_SIZE").is_some() { 17_000 } else { 20_000 / 8 };
    let mut world = world();
    let (mut ingress, mut stripped) = (ingress(&mut world), service_account(&mut world));
    let mut flood = super::floods::Flood::new(&mut world);
    for round in 0..15 {
        swap_addresses(&mut world, &mut ingress, 2, |world| {
            flood.update(world, in_round, Some("flooder"))
        });
        world.wait(1.0);
        strip(&mut world, &mut stripped, round);
    }
    world.wait(30.0);
    assert_eq!(found(&world), ["warning fight proxy", "warning fight web"]);
}

#[test]
fn a_child_that_is_replaced_every_20_minutes_is_a_loop_even_across_a_restart() {
    for mut world in both_ways(world) {
        world.start_from_saved();
        let owner = world.put(&widget("shop/owner"));
        let child = config_map("shop/settings").owned_by(&owner).managed_by("operator", json!({}));
        for round in 0..12 {
            let made = world.put(&generation(&child, round));
            world.log("operator", WriteVerb::Create, &made);
            world.wait(1200.0);
            if round == 6 {
                world.resume();
            }
            world.delete(&made);
            world.log("operator", WriteVerb::Delete, &made);
        }
        only(&world, "warning recreate-loop settings");
    }
}

#[test]
fn locks_under_the_same_manager_name_do_not_hide_a_loop() {
    const LEADER: &str = "/metadata/annotations/control-plane.alpha.kubernetes.io~1leader";
    for mut world in both_ways(world) {
        let mut locks = ["a", "b", "c"]
            .map(|name| Managed::new(&mut world, config_map(&format!("shop/{name}"))));
        let mut looping = Managed::new(&mut world, config_map("shop/state"));
        for round in 0..400 {
            for lock in &mut locks {
                let record = json!({"holderIdentity": "pod", "renewTime": world.stamp(0)});
                write(&mut world, lock, "manager", LEADER, record.to_string().into());
            }
            write(&mut world, &mut looping, "manager", "/data/nonce", format!("n{round}").into());
            world.wait(1.0);
        }
        only(&world, "warning hot-loop state");
    }
}

fn every(world: &mut World, seconds: f64, days: f64, mut step: impl FnMut(&mut World, usize)) {
    for round in 0..(days * 86_400.0 / seconds) as usize {
        step(world, round);
        world.wait(seconds);
    }
    assert!(world.started.is_empty(), "{:#?}", world.started);
}

#[test]
fn a_gitops_reconcile_each_minute_is_quiet_for_a_week() {
    for mut world in both_ways(world) {
        let mut app = Managed::new(&mut world, widget("shop/app"));
        every(&mut world, 60.0, 7.0, |world, round| {
            let status = json!({"reconciledAt": world.stamp(0), "revision": format!("main@sha1:{}", round / 300)});
            write(world, &mut app, "gitops", "/status/sync", status);
        });
    }
}

#[test]
fn states_locks_and_schedules_that_come_and_go_are_quiet_for_a_week() {
    for mut world in both_ways(world) {
        let mut source = Managed::new(&mut world, widget("shop/replication"));
        let snapshot: Obj = config_map("shop/snapshot")
            .owned_by(&source.object)
            .managed_by("replicator", json!({}));
        every(&mut world, 900.0, 7.0, |world, round| {
            write(world, &mut source, "replicator", "/status/phase", "Syncing".into());
            write(
                world,
                &mut source,
                "replicator",
                "/metadata/annotations/lock",
                "replicator-0".into(),
            );
            let made = world.put(&generation(&snapshot, round));
            world.log("replicator", WriteVerb::Create, &made);
            world.wait(45.0);
            world.delete(&made);
            world.log("replicator", WriteVerb::Delete, &made);
            source.remove(world, "/metadata/annotations/lock");
            write(world, &mut source, "replicator", "/status/phase", "Idle".into());
        });
    }
}
