//! How many routine Events are too many.

use std::time::Duration;

use crate::activity::Input;
use crate::checks::event_storm::state::State;
use crate::decode::Arrival;
use crate::finding::snapshot::Counters;
use crate::model::observation::Item;
use crate::tests::objects::*;
use crate::tests::world::{World, says};

fn normal(number: usize, about: &Obj, reason: &str, source: &str) -> Obj {
    let event = event(&format!("{reason}-{number}"), about, reason, 1);
    event.with("/type", "Normal").with("/source/component", source)
}

#[test]
fn routine_events_flood_only_at_a_much_higher_rate() {
    for (reason, seconds, is_flood) in [
        ("Synced", 4.0, true),
        ("Pulled", 4.0, true),
        ("SuccessfulCreate", 4.0, true),
        ("Synced", 60.0, false),
    ] {
        let mut world = World::new();
        let about = world.put(&pod("a/p"));
        for number in 0..2500 {
            world.put(&normal(number, &about, reason, "kubelet"));
            world.wait(seconds / 2500.0);
        }
        world.wait(2.0);
        assert_eq!(world.started.len(), usize::from(is_flood), "{reason} in {seconds}s");
        if is_flood {
            says(&world.snapshot().findings[0].summary, &["kubelet wrote 2", "within 30s"]);
        }
    }
}

#[test]
fn the_events_of_a_large_rollout_and_its_removal_are_no_flood() {
    let mut world = World::with_config("thresholds: {eventFlood: 100}");
    let web = world.put(&workload("Deployment", "a/web").with("/spec/replicas", 500));
    let pods = Vec::from_iter((0..500).map(|n| pod(&format!("a/web-{n}")).owned_by(&web)));
    for (number, pod) in pods.iter().enumerate() {
        // The watch of Events may be ahead of that of pods.
        world.put(&normal(number, &web, "SuccessfulCreate", "replicaset-controller"));
        world.put(pod);
        world.put(&normal(number, pod, "Scheduled", "default-scheduler"));
    }
    world.wait(90.0);
    for (number, pod) in pods.iter().enumerate() {
        for reason in ["Pulling", "Pulled", "Created", "Started"] {
            world.put(&normal(number, pod, reason, "kubelet"));
        }
    }
    world.wait(3600.0);
    for (number, pod) in pods.iter().enumerate() {
        world.delete(pod);
        world.put(&normal(number, pod, "Killing", "kubelet"));
        world.put(&normal(number, &web, "SuccessfulDelete", "replicaset-controller"));
    }
    world.wait(60.0);
    assert!(world.started.iter().all(|finding| finding.check != "event-storm"));
}

#[test]
fn one_new_pod_does_not_excuse_any_number_of_events() {
    let mut world = World::with_config("thresholds: {eventFlood: 50}");
    let web = world.put(&workload("Deployment", "a/web"));
    let about = world.put(&pod("a/p").owned_by(&web));
    for number in 0..100 {
        world.put(&normal(number, &about, "Noticed", "kubelet"));
    }
    world.wait(2.0);
    world.expect(&["warning flood p ×90"]);
}

#[test]
fn new_events_wake_the_check_only_when_one_source_could_flood() {
    let world = World::with_config("thresholds: {eventFlood: 100}");
    let (mut state, mut counters) = (State::default(), Counters::default());
    let mut wakes_among = |events: usize, sources: usize| {
        world.in_sweep(|sweep| {
            state.expire(&sweep.context);
            let wakes = (0..events).filter(|number| {
                let about = widget(&format!("a/w{number}"));
                let made = normal(*number, &about, "Made", &format!("source-{}", number % sources));
                let Item::Event(event) = world.decode(&made, Arrival::Watched) else {
                    panic!("no Event")
                };
                let input =
                    Input::Event { event: &event, rise: 1, over: Duration::ZERO, is_new: true };
                state.observe(&input, &sweep.context, &mut counters)
            });
            wakes.count()
        })
    };
    assert_eq!([wakes_among(80, 8), wakes_among(80, 8)], [0, 0]);
    // The first source has 20 by now.
    assert_eq!(wakes_among(81, 1), 1);
}
