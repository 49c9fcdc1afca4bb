//! Recreate loops and pod churn.

use serde_json::json;

use super::{account, audit, audited_world, only, request};
use crate::model::request::WriteVerb;
use crate::tests::objects::{Obj, config_map, node, object, pod, widget, workload};
use crate::tests::world::{World, says};

pub fn generation(object: &Obj, round: usize) -> Obj {
    object.with("/metadata/uid", format!("{}-{round}", object.uid()))
}

/// `clients` are the creator and the deleter, for the audit log.
fn recreate(
    world: &mut World,
    object: &Obj,
    rounds: usize,
    pause: f64,
    clients: Option<[&str; 2]>,
) {
    let resource = world.api_of(object).resource.clone();
    for round in 0..rounds {
        let made = world.put(&generation(object, round));
        clients.iter().for_each(|[creator, _]| {
            audit(world, creator, request(WriteVerb::Create, &resource, object.name(), 201))
        });
        world.wait(pause);
        world.delete(&made);
        clients.iter().for_each(|[_, deleter]| {
            audit(world, deleter, request(WriteVerb::Delete, &resource, object.name(), 200))
        });
    }
    world.wait(2.0);
}

fn settings() -> Obj {
    config_map("shop/settings").managed_by("operator", json!({}))
}

#[test]
fn the_tenth_uid_is_a_loop_and_an_audit_log_names_the_deleter() {
    let mut world = World::new();
    recreate(&mut world, &settings(), 9, 1.0, None);
    world.stays_quiet();
    recreate(&mut world, &settings(), 10, 1.0, None);
    says(
        &only(&world, "warning recreate-loop settings").cause,
        &["operator creates it.", "Only an audit log"],
    );

    let mut world = audited_world();
    recreate(&mut world, &settings(), 10, 120.0, Some(["operator", "pruner"]));
    let finding = only(&world, "warning recreate-loop settings");
    says(&finding.cause, &[&format!("{} deletes it", account("pruner"))]);
    world.pin_text("recreate-loop");
    world.wait(1800.0);
    world.expect(&[]);
}

#[test]
fn at_a_deploys_pace_it_is_a_fault_only_under_an_owner_that_stays() {
    let mut world = audited_world();
    recreate(&mut world, &settings(), 12, 60.0, Some(["deployer", "deployer"]));
    only(&world, "info recreate-loop settings");

    let mut world = World::new();
    let owner = world.put(&widget("shop/owner"));
    recreate(&mut world, &settings().owned_by(&owner), 12, 60.0, None);
    only(&world, "warning recreate-loop settings");
}

#[test]
fn what_is_made_anew_by_design_is_quiet() {
    let mut world = World::new();
    recreate(&mut world, &object("batch/v1", "Job", "shop/migrate"), 15, 1.0, None);
    recreate(&mut world, &pod("shop/task").with("/status/phase", "Succeeded"), 15, 1.0, None);
    recreate(
        &mut world,
        &config_map("shop/derived").managed_by("kube-controller-manager", json!({})),
        15,
        1.0,
        None,
    );
    for round in 0..15 {
        let owner = world.put(&widget(&format!("shop/case-{round}")));
        let child = world.put(&generation(&settings(), round).owned_by(&owner));
        world.wait(1.0);
        world.delete(&child);
    }
    world.stays_quiet();
}

pub struct Fleet {
    pub workload: Obj,
    controller: Obj,
    pub pods: Vec<Obj>,
    made: usize,
}

impl Fleet {
    pub fn new(world: &mut World, kind: &str, size: usize) -> Self {
        let counts = ["/spec/replicas", "/status/updatedReplicas", "/status/readyReplicas"];
        let workload = world.put(
            &counts
                .iter()
                .fold(workload(kind, "shop/web"), |object, count| object.with(count, size)),
        );
        let controller = match kind {
            "Deployment" => {
                world.put(&object("apps/v1", "ReplicaSet", "shop/web-1").owned_by(&workload))
            }
            _ => workload.clone(),
        };
        let mut fleet = Self { workload, controller, pods: Vec::new(), made: 0 };
        (0..size).for_each(|_| fleet.add(world));
        fleet
    }

    pub fn add(&mut self, world: &mut World) {
        self.made += 1;
        self.pods
            .push(world.put(&pod(&format!("shop/web-{}", self.made)).owned_by(&self.controller)));
    }

    /// Gracefully. Gives the pod's name.
    pub fn remove(&mut self, world: &mut World, is_eviction: bool) -> String {
        let mut pod = self.pods.remove(0);
        if is_eviction {
            let target = json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"});
            pod = pod.with("/status/conditions", json!([target]));
        }
        let pod = world.put(&pod.terminating(&world.stamp(30), 30, &[]));
        let stopped = pod.with("/status/phase", "Succeeded");
        world.put(&stopped);
        world.delete(&world.truth[stopped.uid()].clone());
        pod.name().to_owned()
    }

    fn evict(&mut self, world: &mut World, times: usize) {
        for _ in 0..times {
            let name = self.remove(world, true);
            self.add(world);
            audit(world, "descheduler", request(WriteVerb::Create, "pods/eviction", &name, 201));
            world.wait(20.0);
        }
    }
}

#[test]
fn a_small_workload_that_is_evicted_all_night_names_the_evictor() {
    let mut world = audited_world();
    let mut fleet = Fleet::new(&mut world, "Deployment", 3);
    fleet.evict(&mut world, 19);
    world.expect(&[]);
    fleet.evict(&mut world, 1);
    says(
        &only(&world, "warning pod-churn web").cause,
        &[&format!("{} evicts them", account("descheduler"))],
    );
    world.pin_text("pod-churn");
}

#[test]
fn plain_deletes_are_churn_too() {
    let mut world = World::new();
    let mut fleet = Fleet::new(&mut world, "StatefulSet", 2);
    for _ in 0..20 {
        fleet.remove(&mut world, false);
        fleet.add(&mut world);
        world.wait(10.0);
    }
    says(
        &only(&world, "warning pod-churn web").cause,
        &["deleted and replaced", "Only an audit log"],
    );
}

#[test]
fn a_large_workload_a_drain_and_a_node_that_is_removed_are_no_churn() {
    let mut world = World::new();
    Fleet::new(&mut world, "Deployment", 10).evict(&mut world, 45);
    world.stays_quiet();

    let mut world = World::new();
    world.put(&node("node-1", "v1.34.3").with("/spec/unschedulable", true));
    Fleet::new(&mut world, "StatefulSet", 3).evict(&mut world, 25);
    world.stays_quiet();

    let mut world = World::new();
    let mut fleet = Fleet::new(&mut world, "Deployment", 3);
    fleet.evict(&mut world, 15);
    world.delete(&node("node-1", "v1.34.3"));
    fleet.evict(&mut world, 10);
    world.stays_quiet();
}

#[test]
fn a_drain_is_no_churn_even_if_it_is_over_before_the_next_sweep() {
    for is_cordoned in [true, false] {
        let mut world = World::new();
        let mut fleet = Fleet::new(&mut world, "Deployment", 3);
        let node = node("node-1", "v1.34.3");
        world.put(&node.with("/spec/unschedulable", is_cordoned));
        for _ in 0..19 {
            fleet.remove(&mut world, true);
            fleet.add(&mut world);
        }
        world.put(&node.with("/spec/unschedulable", false));
        fleet.evict(&mut world, 2);
        assert_eq!(world.started.len(), usize::from(!is_cordoned));
    }
}

#[test]
fn scaling_and_a_stateful_sets_rollout_are_no_churn() {
    let mut world = World::with_config("checks: {rollout-storm: false}");
    let mut fleet = Fleet::new(&mut world, "Deployment", 1);
    let scale = |world: &mut World, fleet: &Fleet, replicas: usize| {
        world.put(
            &fleet
                .workload
                .with("/spec/replicas", replicas)
                .with("/status/updatedReplicas", replicas),
        );
    };
    for _ in 0..3 {
        // The pods' watch is ahead of the Deployment's.
        (0..30).for_each(|_| fleet.add(&mut world));
        scale(&mut world, &fleet, 31);
        world.wait(60.0);
        (0..30).for_each(|_| drop(fleet.remove(&mut world, false)));
        scale(&mut world, &fleet, 1);
        world.wait(60.0);
    }
    world.stays_quiet();

    let mut world = World::new();
    let mut fleet = Fleet::new(&mut world, "StatefulSet", 2);
    world.put(&fleet.workload.with("/status/updatedReplicas", 1));
    for _ in 0..25 {
        fleet.remove(&mut world, false);
        fleet.add(&mut world);
        world.wait(10.0);
    }
    world.put(&fleet.workload);
    world.stays_quiet();
}
