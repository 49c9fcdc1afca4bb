//! Each case fires for another tool, and not for Plumbline.

use std::sync::Arc;

use serde_json::json;

use crate::model::catalog::{ApiType, Catalog, Extent};
use crate::tests::objects::{config_map, event, object, widget};
use crate::tests::world::World;

#[test]
fn its_events_are_no_storm_but_more_than_it_can_write_are() {
    for (source, name, events, count, is_storm) in [
        ("plumbline", "plumbline", 1000, 20, false),
        ("other", "plumbline", 50, 1, true),
        ("plumbline", "other", 50, 1, true),
        ("plumbline", "plumbline", 1001, 1, true),
        ("plumbline", "plumbline", 1, 21, true),
    ] {
        let mut world = World::with_config("thresholds: {eventFlood: 10}");
        for number in 0..events {
            let about = config_map("shop/child");
            let event = event(&format!("{name}.{number}"), &about, "PlumblineOrphanedChild", count);
            world.put(&event.with("/source", json!({"component": source})));
        }
        world.wait(120.0);
        assert_eq!(!world.started.is_empty(), is_storm, "{events} of {name} from {source}");
    }
}

#[test]
fn its_events_are_no_evidence() {
    for (source, is_cited) in [("other", true), ("plumbline", false)] {
        let mut world = World::new();
        let held = widget("shop/held").terminating(&world.stamp(-3600), 0, &["example.com/hold"]);
        let warning = event("plumbline.e", &world.put(&held), "PlumblineStuckDeletion", 1)
            .with("/source", json!({"component": source}))
            .with("/type", "Warning")
            .with("/lastTimestamp", world.stamp(0))
            .with("/message", "it cannot finish deleting: failed to delete");
        world.put(&warning);
        world.wait(300.0);
        let finding = format!("{:?}", world.snapshot().findings);
        assert!(finding.contains("shop/held"));
        assert_eq!(finding.contains("PlumblineStuckDeletion"), is_cited, "{finding}");
    }
}

#[test]
fn its_reports_are_no_loop_unless_they_are_written_faster_than_it_can() {
    for (name, manager, pause, is_loop) in [
        ("plumbline", "plumbline", 1.7, false),
        ("other", "plumbline", 1.7, true),
        ("plumbline", "other", 1.7, true),
        ("plumbline", "plumbline", 0.25, true),
    ] {
        let mut world = World::with_config("thresholds: {writeLoop: [{changes: 20, within: 1m}]}");
        let reports = ApiType::new("openreports.io", "v1alpha1", "Report", "reports", true);
        let types = world.catalog.types().iter().cloned().chain([Arc::new(reports)]);
        world.catalog = Catalog::new(types.collect(), Extent::Everything);
        world.restart();
        let report = object("openreports.io/v1alpha1", "Report", &format!("shop/{name}"));
        for version in 1..400 {
            let written = report.with("/metadata/resourceVersion", version.to_string());
            world.put(&written.managed_by(manager, json!({"f:results": {}})));
            world.wait(pause);
        }
        world.wait(60.0);
        assert_eq!(!world.started.is_empty(), is_loop, "{name} by {manager} every {pause}s");
    }
}
