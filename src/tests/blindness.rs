//! Which gaps alert.

use std::sync::Arc;

use serde_json::json;

use super::objects::{Obj, config_map, object, widget};
use super::world::World;
use crate::finding::snapshot::{Blindness, Need};
use crate::model::catalog::{ApiType, Catalog, Extent};
use crate::model::coverage::{Gap, GapReason};
use crate::model::observation::{DISCOVERY, Observation, WatchUpdate};

const WIDGETS: &str = "widgets.example.com";
const OTHER_WIDGETS: &str = "widgets.other.example";
const OAUTH_CLIENTS: &str = "oauthclients.oauth.openshift.io";

fn world_without(forbidden: &[&'static str]) -> World {
    let mut world = World::with_config("{settle: 1s, stuckAfter: 5s}");
    let more = [
        ApiType::new("other.example", "v1", "Widget", "widgets", true),
        ApiType::new("oauth.openshift.io", "v1", "OAuthClient", "oauthclients", false),
    ];
    let types = world.catalog.types().iter().cloned().chain(more.map(Arc::new));
    world.catalog = Catalog::new(types.collect(), Extent::Everything);
    world.forbidden = forbidden.to_vec();
    world.restart();
    world
}

fn needs(resources: &[&str], need: Need) -> Blindness {
    let grants = resources.iter().map(|resource| (resource.to_string(), need)).collect();
    Blindness { matters: true, grants, ..Blindness::default() }
}

fn child_through(api_version: &str) -> Obj {
    config_map("a/child").owned_by(&widget("a/owner").with("/apiVersion", api_version))
}

#[test]
fn a_custom_resource_that_nothing_refers_to_is_a_gap_that_does_not_matter() {
    let mut world = world_without(&[WIDGETS]);
    world.put(&config_map("a/child").owned_by(&config_map("a/lost")));
    world.wait(5.0);
    let snapshot = world.snapshot();
    assert!(!snapshot.coverage.complete);
    assert_eq!(snapshot.blindness, Blindness::default());
}

#[test]
fn a_reference_needs_the_type_that_it_names_or_may_have_meant() {
    for (api_version, needed) in [
        ("example.com/v1", [WIDGETS].as_slice()),
        ("example.com/v9", &[WIDGETS]),
        ("other.example", &[OTHER_WIDGETS]),
        ("v1", &[WIDGETS, OTHER_WIDGETS]),
    ] {
        let mut world = world_without(&[WIDGETS, OTHER_WIDGETS]);
        let child = world.put(&child_through(api_version));
        world.wait(2.0);
        assert_eq!(world.snapshot().blindness, needs(needed, Need::OwnerReference));
        world.delete(&child);
        world.wait(2.0);
        assert_eq!(world.snapshot().blindness, Blindness::default(), "{api_version}");
    }
}

#[test]
fn a_broken_reference_whose_owner_is_in_view_needs_no_namesake() {
    let mut world = world_without(&[OTHER_WIDGETS]);
    world.put(&widget("a/owner"));
    world.put(&child_through("v1"));
    world.wait(2.0);
    assert_eq!(world.snapshot().blindness, Blindness::default());
}

#[test]
fn a_built_in_resource_is_always_needed() {
    let world = world_without(&["pods", "jobs.batch", WIDGETS]);
    assert_eq!(world.snapshot().blindness, needs(&["jobs.batch", "pods"], Need::Checks));
}

#[test]
fn a_finding_that_went_stale_needs_its_resource_back() {
    let mut world = world_without(&[]);
    world.put(&widget("a/held").terminating(&world.stamp(-60), 0, &["example.com/hold"]));
    world.wait(200.0);
    assert_eq!(world.snapshot().findings.len(), 1);
    world.blind(WIDGETS);
    world.wait(2.0);
    assert_eq!(world.snapshot().blindness, needs(&[WIDGETS], Need::Finding));
}

#[test]
fn a_stuck_namespace_or_crd_needs_what_it_waits_for() {
    let condition =
        |kind: &str, message: &str| json!({"type": kind, "status": "True", "message": message});
    let conditions = json!([
        condition(
            "NamespaceContentRemaining",
            "Some resources are remaining: widgets.example.com has 1 resource instances"
        ),
        condition(
            "NamespaceFinalizersRemaining",
            "Some content in the namespace has finalizers remaining: x.example/y in 1 resource instances"
        ),
    ]);
    let namespace = object("v1", "Namespace", "a")
        .with("/spec/finalizers", ["kubernetes"].as_slice())
        .with("/status/conditions", conditions);
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", WIDGETS);
    let cleanup = ["customresourcecleanup.apiextensions.k8s.io"];
    for (held, finalizers) in [(namespace, [].as_slice()), (crd, &cleanup)] {
        let mut world = world_without(&[WIDGETS, OTHER_WIDGETS]);
        world.put(&held.terminating(&world.stamp(0), 0, finalizers));
        assert_eq!(world.snapshot().blindness, Blindness::default(), "it is not stuck yet");
        world.wait(400.0);
        assert_eq!(world.snapshot().blindness, needs(&[WIDGETS], Need::Finding), "{held:?}");
    }
}

#[test]
fn nobody_is_asked_to_grant_credentials() {
    let mut world = world_without(&[OAUTH_CLIENTS]);
    let owner = object("oauth.openshift.io/v1", "OAuthClient", "console");
    world.put(&config_map("a/child").owned_by(&owner));
    world.stays_quiet();
    let snapshot = world.snapshot();
    let gap = snapshot.coverage.gaps.iter().find(|gap| gap.resource == OAUTH_CLIENTS).unwrap();
    assert_eq!(gap.reason, GapReason::Excluded);
    assert!(snapshot.coverage.complete);
    assert!(snapshot.resources.iter().all(|status| status.covered));
    assert_eq!(snapshot.blindness, Blindness::default());
}

#[test]
fn an_outage_shows_beside_a_missing_grant() {
    let mut world = world_without(&["pods"]);
    let grant = needs(&["pods"], Need::Checks);
    world.send(WIDGETS, WatchUpdate::Blind(GapReason::Unavailable, "503".to_owned()));
    assert_eq!(world.snapshot().blindness, Blindness { resources_down: true, ..grant.clone() });
    world.apply(Observation::GapOpened(Gap::new(DISCOVERY, GapReason::Unavailable, "refused")));
    assert_eq!(world.snapshot().blindness, Blindness { api_server_down: true, ..grant });
}

#[test]
fn rejected_credentials_are_an_outage_that_no_grant_would_end() {
    let mut world = world_without(&[]);
    world.send("pods", WatchUpdate::Blind(GapReason::Unauthorized, "401".to_owned()));
    let outage = Blindness { matters: true, api_server_down: true, ..Blindness::default() };
    assert_eq!(world.snapshot().blindness, outage);
}
