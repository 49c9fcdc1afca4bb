//! The same deletes give the same findings: watched, restored, replayed from a log, or checked.

use super::{OPERATOR, force, play, request};
use crate::context::Mode;
use crate::finding::{EndReason, Severity};
use crate::model::observation::{Observation, RequestSource, WatchUpdate};
use crate::model::request::{Grace, Request};
use crate::tests::objects::*;
use crate::tests::world::{World, reached};

const CLEANER: &str = "system:serviceaccount:ops:cleaner";

/// A daemon, and the audit log that it follows.
struct Daemon {
    world: World,
    log: Vec<Request>,
}

impl Daemon {
    fn start() -> Self {
        let mut world = World::new();
        world.start_from_saved();
        world.apply(Observation::RequestSource(RequestSource::Audit));
        Self { world, log: Vec::new() }
    }

    fn record(&mut self, user: &str, name: &str, grace: Grace) {
        let id = Some(self.log.len() as u64);
        self.log.push(Request { id, ..request(&self.world, user, name, grace, 0) });
        self.world.apply(Observation::Request(Box::new(self.log[self.log.len() - 1].clone())));
    }

    fn force(&mut self, user: &str, pod: &Obj) {
        self.record(user, pod.name(), Grace::Zero);
        force(&mut self.world, pod);
        self.world.wait(5.0);
    }

    fn resume(&mut self) {
        self.world.resume();
        self.world.apply(Observation::RequestSource(RequestSource::Audit));
        self.world.wait(1.0);
    }

    fn read_log(&mut self) {
        self.world.apply(Observation::RequestSource(RequestSource::Audit));
        for request in self.log.clone() {
            self.world.apply(Observation::Request(Box::new(request)));
        }
    }

    fn start_without_state(&mut self) {
        self.world.saved.clear();
        self.world.start_unsynced();
        self.read_log();
        self.world.send("pods", WatchUpdate::Missed { from: None, to: self.world.now().wall });
        self.world.sync();
        self.world.wait(1.0);
    }

    fn check(&mut self, mode: Mode) {
        self.world.mode = mode;
        self.world.restart();
        self.read_log();
        self.world.wait(1.0);
    }

    fn found(&self) -> Vec<String> {
        let findings = self.world.snapshot().findings.into_iter();
        let lines = findings.filter(|finding| finding.check == "force-delete").map(|finding| {
            let (id, severity, name) = (&finding.id, finding.severity.name(), &finding.object.name);
            format!(
                "{id} {severity} {} {name} ×{} {}",
                finding.reason, finding.count, finding.short_cause
            )
        });
        lines.collect()
    }
}

#[test]
fn the_daemon_a_restart_a_replay_and_check_agree_for_every_kind_of_owner() {
    let mut daemon = Daemon::start();
    let world = &mut daemon.world;
    let db = world.put(&workload("StatefulSet", "a/db"));
    let web = world.put(&workload("Deployment", "a/web"));
    let set = world.put(&object("apps/v1", "ReplicaSet", "a/web-6d4cf").owned_by(&web));
    let catalog = world.put(&widget("a/catalog"));
    let hasty = pod("a/hasty-0").owned_by(&catalog).with("/spec/terminationGracePeriodSeconds", 0);
    world.put(&pod("a/source-bbbbb").owned_by(&catalog));
    for (user, pod) in [
        (OPERATOR, pod("a/db-0").owned_by(&db)),
        (CLEANER, pod("a/db-1").owned_by(&db)),
        (OPERATOR, pod("a/db-2").owned_by(&db)),
        ("alice", pod("a/web-6d4cf-x7k2p").owned_by(&set)),
        (OPERATOR, pod("a/source-ccccc").owned_by(&catalog)),
        (OPERATOR, hasty.clone()),
        (OPERATOR, pod("a/web-debug")),
    ] {
        daemon.force(user, &pod);
    }
    daemon.world.put(&hasty.recreated());
    daemon.record("alice", "db-3", Grace::NotZero);
    daemon.record(OPERATOR, "db-3", Grace::Zero);
    play(&mut daemon.world, &pod("a/db-3").owned_by(&db), &[(30, "Running"), (0, "Running")]);
    let kept = daemon.world.put(&pod("a/db-4").owned_by(&db));
    daemon.record(OPERATOR, "db-4", Grace::Zero);
    daemon.world.put(&kept.terminating(&daemon.world.stamp(0), 0, &["example.com/cleanup"]));
    daemon.world.wait(2.0);
    let watched = daemon.found();
    assert_eq!(watched.len(), 7, "{watched:#?}");

    for pause in [0.0, 400.0, 400.0] {
        daemon.world.wait(pause);
        daemon.resume();
        assert_eq!(daemon.found(), watched, "restored");
    }
    daemon.start_without_state();
    assert_eq!(daemon.found(), watched, "replayed");
    daemon.resume();
    daemon.world.wait(400.0);
    assert_eq!(daemon.found(), watched, "replayed, then restored");
    for mode in [Mode::OneLook, Mode::Offline] {
        daemon.check(mode);
        assert_eq!(daemon.found(), watched, "{mode:?}");
    }
}

#[test]
fn a_new_actor_gets_its_own_id_and_keeps_it_when_the_first_actors_finding_ends() {
    let mut daemon = Daemon::start();
    let db = daemon.world.put(&workload("StatefulSet", "a/db"));
    daemon.force(OPERATOR, &pod("a/db-0").owned_by(&db));
    let first = daemon.found();
    daemon.world.wait(3000.0);
    daemon.resume();
    daemon.force(CLEANER, &pod("a/db-1").owned_by(&db));
    let both = daemon.found();
    assert_eq!((both.len(), &both[..1]), (2, &first[..]));
    assert_ne!(both[0][..16], both[1][..16]);

    daemon.world.wait(700.0);
    assert_eq!(daemon.found(), both[1..]);
    daemon.force("system:serviceaccount:ops:third", &pod("a/db-2").owned_by(&db));
    let later = daemon.found();
    assert!(later.len() == 2 && later[1][..16] != first[0][..16], "{later:#?}");
    daemon.start_without_state();
    assert_eq!(daemon.found(), later);
    daemon.check(Mode::OneLook);
    assert_eq!(daemon.found(), later);
}

#[test]
fn a_known_actor_does_not_take_over_the_finding_of_an_earlier_unknown_one() {
    let mut daemon = Daemon::start();
    force(&mut daemon.world, &pod("a/p"));
    daemon.world.wait(10.0);
    let unknown = daemon.found();
    daemon.force(OPERATOR, &pod("a/q"));
    for pause in [1.0, 400.0] {
        daemon.world.wait(pause);
        let found = daemon.found();
        assert_eq!((found.len(), &found[..1]), (2, &unknown[..]));
    }
}

#[test]
fn a_log_counts_only_for_the_time_in_which_nothing_was_watching() {
    let mut daemon = Daemon::start();
    daemon.record(OPERATOR, "finished", Grace::Zero);
    daemon.world.wait(30.0);
    let from = Some(daemon.world.now().wall);
    daemon.force(OPERATOR, &pod("a/watched"));
    daemon.world.blind("pods");
    daemon.record(OPERATOR, "unwatched", Grace::Zero);
    daemon.record("system:node:node-1", "ended", Grace::Zero);
    let review = request(&daemon.world, OPERATOR, "only-reviewed", Grace::Zero, 0);
    daemon.world.apply(Observation::Request(Box::new(review)));
    daemon.world.wait(900.0);
    daemon.world.expect(&["warning grace-zero watched ×1"]);

    daemon.world.send("pods", WatchUpdate::Missed { from, to: daemon.world.now().wall });
    daemon.world.relist("pods");
    daemon.world.wait(1.0);
    daemon.world.expect(&["warning grace-zero watched ×2"]);
}

#[test]
fn force_deletes_from_a_stop_longer_than_the_hold_are_recorded_once_as_ended() {
    for (is_resumed, grace) in [(false, Grace::Zero), (true, Grace::Zero), (true, Grace::Unseen)] {
        let mut daemon = Daemon::start();
        let db = daemon.world.put(&workload("StatefulSet", "a/db"));
        let pods =
            ["a/db-0", "a/db-1", "a/db-2"].map(|name| daemon.world.put(&pod(name).owned_by(&db)));
        daemon.world.send("pods", reached(&daemon.world, "7"));
        daemon.world.save();
        let stopped = daemon.world.now().wall;
        let mut deletes = Vec::new();
        for (pod, pause) in pods.iter().zip([10.0, 5000.0, 5000.0]) {
            daemon.world.wait(60.0);
            daemon.record(OPERATOR, pod.name(), grace);
            deletes.push(pod.terminating(&daemon.world.stamp(0), 0, &[]));
            daemon.world.wait(pause);
        }

        let world = &mut daemon.world;
        world.start_unsynced();
        world.transitions.clear();
        world.apply(Observation::RequestSource(RequestSource::Audit));
        if is_resumed {
            pods.iter().for_each(|pod| world.tell(pod, WatchUpdate::Listed));
            deletes.iter().for_each(|pod| world.tell(pod, WatchUpdate::Changed));
        } else {
            world.send("pods", WatchUpdate::Missed { from: Some(stopped), to: world.now().wall });
        }
        world.truth.retain(|_, object| object.text("/kind") != "Pod");
        world.sync();
        world.wait(20.0);
        daemon.read_log();
        for _ in 0..2 {
            daemon.world.wait(400.0);
            daemon.resume();
        }

        daemon.world.expect(&[]);
        let steps = daemon.world.transitions.iter().map(|transition| {
            let finding = &transition.tracked.finding;
            assert_eq!(finding.actors[0].user.as_deref(), Some(OPERATOR));
            assert_eq!(finding.severity, Severity::Critical);
            (finding.object.name.as_str(), finding.count, finding.ended_because)
        });
        let expired = Some(EndReason::Expired);
        let expected =
            [("db-0", 2, None), ("db-0", 2, expired), ("db-2", 1, None), ("db-2", 1, expired)];
        assert_eq!(Vec::from_iter(steps), expected, "resumed: {is_resumed}, {grace:?}");
    }
}

#[test]
fn an_old_force_delete_from_before_the_first_start_is_not_recorded() {
    let mut daemon = Daemon::start();
    daemon.record(OPERATOR, "old", Grace::Zero);
    daemon.world.wait(4000.0);
    daemon.start_without_state();
    daemon.world.stays_quiet();
}

#[test]
fn run_reports_nothing_from_before_its_start() {
    let mut daemon = Daemon::start();
    daemon.record(OPERATOR, "earlier", Grace::Zero);
    daemon.world.restart();
    daemon.read_log();
    daemon.world.send("pods", WatchUpdate::Missed { from: None, to: daemon.world.now().wall });
    daemon.world.stays_quiet();
}

#[test]
fn a_record_that_is_delivered_again_after_a_restart_counts_once() {
    let mut daemon = Daemon::start();
    daemon.record(OPERATOR, "earlier", Grace::Zero);
    daemon.start_without_state();
    daemon.resume();
    daemon.read_log();
    daemon.world.wait(1.0);
    daemon.world.expect(&["warning grace-zero earlier ×1"]);
}
