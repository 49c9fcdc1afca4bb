mod floods;
mod tenants;

use std::time::Duration;

use serde_json::json;

use crate::context::Mode;
use crate::finding::Confidence;
use crate::tests::objects::*;
use crate::tests::stage::waiting;
use crate::tests::world::{World, both_ways, says};

#[test]
fn only_a_rise_counts_and_it_ends_with_its_window() {
    let mut world = World::new();
    let about = world.put(&widget("a/w"));
    world.store(&event("e", &about, "SyncFailed", 5000));
    world.restart();
    world.put(&event("e", &about, "SyncFailed", 5020));
    world.wait(2.0);
    world.expect(&[]);
    world.put(&event("combined", &about, "SyncFailed", 1));
    world.wait(2.0);
    says(&world.expect(&["warning repeating w ×21"]).cause, &["widget-operator"]);
    world.pin_text("repeating");
    world.wait(600.0);
    world.expect(&[]);
}

#[test]
fn a_count_that_rose_while_the_watch_was_broken_counts_at_its_own_rate() {
    for (away, quiet, expected) in
        [(300, 0, &["warning repeating w ×40"][..]), (3000, 0, &[]), (3000, 2700, &[])]
    {
        let mut world = World::new();
        let about = world.put(&widget("a/w"));
        let counted =
            |count, at: String| event("e", &about, "SyncFailed", count).with("/lastTimestamp", at);
        world.store(&counted(5, world.stamp(0)));
        world.restart();
        world.blind("events");
        world.wait(away.into());
        world.store(&counted(45, world.stamp(-quiet)));
        world.relist("events");
        world.wait(2.0);
        world.expect(expected);
    }
}

#[test]
fn a_series_counts_and_the_pods_of_a_workload_are_one_finding() {
    let mut world = World::new();
    let web = world.put(&workload("Deployment", "a/web"));
    for name in ["web-1", "web-2"] {
        let about = world.put(&pod(&format!("a/{name}")).owned_by(&web));
        world.put(
            &event(name, &about, "BackOff", 0)
                .with("/series", json!({"count": 30, "lastObservedTime": world.stamp(0)})),
        );
    }
    world.wait(2.0);
    world.expect(&["warning repeating web-1 ×60"]);
}

#[test]
fn what_a_healthy_cluster_repeats_is_quiet() {
    let mut world = World::new();
    let (web, about) = (world.put(&workload("Deployment", "a/web")), world.put(&pod("a/p")));
    world.put(&event("1", &web, "ScalingReplicaSet", 82).with("/type", "Normal"));
    world.put(&event("2", &web, "SuccessfulRescale", 51).with("/type", "Normal"));
    world.put(
        &event("3", &about, "Unhealthy", 40).with("/message", "Readiness probe failed: not yet"),
    );
    world.put(
        &event("came-back", &about, "DNSConfigForming", 2000)
            .with("/firstTimestamp", world.stamp(-300_000)),
    );
    for half_hour in 1..4 {
        let series = json!({"count": 30 * half_hour - 28, "lastObservedTime": world.stamp(0)});
        world.put(&event("each-minute", &about, "Slow", 0).with("/series", series));
        world.wait(1800.0);
    }
    world.stays_quiet();
}

#[test]
fn many_single_events_from_one_source_are_a_flood_unless_new_pods_explain_them() {
    let mut world = World::with_config("thresholds: {eventFlood: 50}");
    let web = world.put(&workload("Deployment", "a/web"));
    for n in 0..60 {
        let about = world.put(&pod(&format!("a/web-{n}")).owned_by(&web));
        world.put(
            &event(&format!("s{n}"), &about, "FailedScheduling", 1)
                .with("/source/component", "default-scheduler"),
        );
        world.put(&event(&format!("n{n}"), &about, "Nominated", 1));
    }
    world.wait(2.0);
    says(
        &world.expect(&["warning flood web-0 ×60"]).summary,
        &["widget-operator wrote 60 new Events"],
    );
    world.pin_text("flood");
    world.wait(60.0);
    world.expect(&[]);
}

#[test]
fn a_dump_judges_a_count_by_its_span_and_its_workloads_size() {
    let revised = |replicas: i32, revision: &str| {
        workload("Deployment", "a/web")
            .with("/spec/replicas", replicas)
            .with("/metadata/annotations/deployment.kubernetes.io~1revision", revision)
    };
    for (about, reason, count, seconds, expected) in [
        (widget("a/web"), "SyncFailed", 49, 300, &["warning repeating web ×49"][..]),
        (widget("a/web"), "SyncFailed", 900, 300_000, &[]),
        (revised(3, "11"), "ScalingReplicaSet", 49, 3600, &["warning rollouts web ×49"]),
        (revised(50, "11"), "ScalingReplicaSet", 82, 600, &[]),
        (revised(3, "1"), "ScalingReplicaSet", 26, 600, &[]),
    ] {
        let mut world = World::new();
        world.store(&about);
        world.store(
            &event("e", &about, reason, count)
                .with("/firstTimestamp", world.stamp(-seconds))
                .with("/lastTimestamp", world.stamp(0)),
        );
        world.restart();
        world.expect(&[]);
        world.mode = Mode::Offline;
        world.restart();
        assert_eq!(world.expect(expected).confidence == Confidence::Inferred, !expected.is_empty());
    }
}

#[test]
fn the_events_own_message_comes_first_unless_messages_are_off() {
    for (config, is_shown) in [("", true), ("evidence: {messages: false}", false)] {
        let mut world = World::with_config(config);
        let about = world.put(&widget("a/w"));
        world.put(&event("e", &about, "SyncFailed", 30).with("/message", "no route to vault"));
        world.wait(2.0);
        let finding = world.expect(&["warning repeating w ×30"]);
        says(&finding.evidence[0].text, &["Warning SyncFailed from widget-operator"]);
        assert_eq!(finding.cause.contains("no route to vault"), is_shown);
        assert_eq!(format!("{finding:?}").contains("vault"), is_shown);
    }
}

#[test]
fn what_the_spam_filter_held_back_is_spread_over_its_time() {
    // Seconds between writes, and the rise that each carries.
    for (pause, rise, is_storm) in
        [(299, 8, false), (1500, 40, false), (301, 11, true), (600, 40, true)]
    {
        let mut world = World::new();
        let about = world.put(&widget("a/w"));
        for write in 0..8 {
            let event = event("e", &about, "SyncFailed", 1 + write * rise);
            world.put(&event.with("/lastTimestamp", world.stamp(0)));
            world.wait(f64::from(pause) - 1.0);
            assert_eq!(world.brief().len(), world.started.len(), "it must not end between writes");
            world.wait(1.0);
        }
        assert_eq!(world.started.len(), usize::from(is_storm), "{rise} every {pause}s");
    }
}

#[test]
fn openshifts_probe_errors_count_as_the_unhealthy_events_beside_them() {
    for (probe, expected) in
        [("Readiness", &[][..]), ("Startup", &[]), ("Liveness", &["warning repeating p ×30"])]
    {
        let mut world = World::new();
        let about = world.put(&pod("a/p"));
        for reason in ["Unhealthy", "ProbeError", "TerminatingPodProbeError"] {
            let message = format!("{probe} probe error: no answer");
            world.put(&event(reason, &about, reason, 30).with("/message", message));
        }
        world.wait(2.0);
        world.expect(expected);
    }
}

#[test]
fn one_source_with_one_reason_on_many_objects_is_one_finding_until_it_ends() {
    let mut world = World::new();
    let objects: Vec<Obj> =
        (10..40).map(|n| world.put(&widget(&format!("team-{}/w{n}", n % 5)))).collect();
    for about in &objects {
        world.put(&event(about.name(), about, "SyncFailed", 25));
    }
    world.wait(2.0);
    let finding = world.expect(&["warning repeating w10 ×750"]);
    assert!(finding.concerns("team-0") && finding.concerns("team-1"));
    world.pin_text("widespread");
    world.wait(500.0);
    world.put(&event("w38", &objects[28], "SyncFailed", 60));
    world.put(&event("w39", &objects[29], "SyncFailed", 60));
    world.wait(200.0);
    assert_eq!(world.expect(&["warning repeating w38 ×120"]).id, finding.id);
}

#[test]
fn other_sources_crash_loops_and_ignored_objects_are_not_folded() {
    let mut world = World::new();
    for n in 0..5 {
        let crashing = world.put(&pod(&format!("a/p{n}")));
        world.put(
            &event(&format!("p{n}"), &crashing, "BackOff", 25).with("/source/component", "kubelet"),
        );
        let failing = world.put(&widget(&format!("a/w{n}")));
        world.put(
            &event(&format!("w{n}"), &failing, "Failing", 25)
                .with("/source/component", format!("s{n}")),
        );
        let ignored =
            widget(&format!("a/i{n}")).with("/metadata/annotations/plumbline~1ignore", "all");
        let ignored = world.put(&ignored);
        world.put(&event(&format!("i{n}"), &ignored, "SyncFailed", 25));
    }
    world.wait(2.0);
    assert_eq!((world.brief().len(), world.snapshot().ignored.len()), (10, 5));
}

#[test]
fn a_burst_that_has_ended_is_no_warning_and_hides_none() {
    for mode in [Mode::Offline, Mode::OneLook] {
        let mut world = World::new();
        let about = world.store(&widget("a/w"));
        let burst = |world: &World, name: &str, count: u32, ended: i64| {
            event(name, &about, "SyncFailed", count)
                .with("/firstTimestamp", world.stamp(-ended - 60))
                .with("/lastTimestamp", world.stamp(-ended))
        };
        world.store(&burst(&world, "old", 90, 3000));
        world.mode = mode;
        for (since, expected) in [(2000, &[][..]), (4000, &["info repeating w ×90"])] {
            world.restart();
            world.expect(&[]);
            world.look_back(Duration::from_secs(since));
            world.restart();
            world.expect(expected);
        }
        if mode == Mode::Offline {
            world.pin_text("ended");
        }
        world.store(&burst(&world, "new", 30, 200));
        world.restart();
        assert_eq!(world.expect(&["warning repeating w ×30"]).ended, None);
    }
}

#[test]
fn the_storm_of_a_pod_that_a_dump_shows_to_be_gone_has_ended() {
    for (is_there, can_tell, expected) in [
        (false, true, "info repeating p ×30"),
        (true, true, "warning repeating p ×30"),
        (false, false, "warning repeating p ×30"),
    ] {
        let mut world = World::new();
        let about = if is_there { world.store(&pod("a/p")) } else { pod("a/p") };
        world.store(
            &event("e", &about, "BackOff", 30)
                .with("/firstTimestamp", world.stamp(-300))
                .with("/lastTimestamp", world.stamp(-60)),
        );
        world.forbidden.extend((!can_tell).then_some("pods"));
        world.mode = Mode::Offline;
        world.look_back(Duration::from_secs(3600));
        world.restart();
        world.expect(&[expected]);
    }
}

#[test]
fn a_warning_that_repeats_why_a_pod_cannot_start_is_told_as_that_fault() {
    for mut world in both_ways(World::new) {
        let web = world.put(&waiting("a/web", "ContainerCreating"));
        let message = r#"MountVolume.SetUp failed for volume "tls" : secret "nope" not found"#;
        for count in 1..=40 {
            let told = event("e", &web, "FailedMount", count).with("/source/component", "kubelet");
            world.put(&told.with("/message", message).with("/lastTimestamp", world.stamp(0)));
            world.wait(5.0);
        }
        let finding = world.expect(&["info repeating web ×40"]);
        says(&finding.cause, &["nope"]);
        assert!(!finding.fix.text.contains("Events"), "{}", finding.fix.text);
    }
}
