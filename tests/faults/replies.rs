//! Replies that refuse, stop short, or hold what they should not.

use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat, TimeDelta};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::rig::{Rig, daemon};
use crate::support::{blind_spots, gap, shared_light_lab, shared_light_lab_1_24};

const OWNERS: &str = "serviceaccounts";

fn owners_watch(call: &Call) -> bool {
    call.is_watch_of(OWNERS)
}

/// The pauses between the first `count` such requests from now on.
fn pauses(rig: &Rig, count: usize, picks: impl Fn(&Call) -> bool) -> Vec<Duration> {
    let start = Instant::now();
    rig.proxy.cut(owners_watch);
    let calls = eventually("enough tries", || {
        Some(rig.proxy.calls(|call| call.at > start && picks(call)))
            .filter(|calls| calls.len() >= count)
    });
    calls[..count].windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

#[test]
fn an_expired_watch_is_followed_by_a_list_whether_the_status_or_the_stream_says_so() {
    let rig = Rig::shared("expired", json!({}));
    for treatment in [Treatment::refuse(410), Treatment::expired_watch()] {
        // As on a real server, the old position stays expired.
        let mut has_listed = false;
        let is_stale = move |call: &Call| {
            has_listed |= call.is_list_of(OWNERS);
            owners_watch(call) && !has_listed
        };
        let before = rig.restarts("expired");
        rig.proxy.treat(is_stale, treatment);
        rig.proxy.cut(owners_watch);
        rig.see_a_new_fault();
        assert_eq!(rig.restarts("expired"), before + 1.0);
    }
    rig.finish();
}

#[test]
fn a_list_that_expires_or_is_cut_off_halfway_drops_nothing() {
    let rig = Rig::shared("half-list", json!({"connection": {"pageSize": 20}}));
    rig.lab.namespace("a-first-page");
    for number in 0..25 {
        rig.lab.admin().create(objects::config_map("a-first-page", &format!("filler-{number}")));
    }
    let cut_off = Treatment::Answer(r#"{"metadata":{"resourceVersion":"1"},"items":["#.into());
    for treatment in [Treatment::refuse(410), cut_off] {
        let mut is_expired = true;
        rig.proxy.set_rule(move |call| match call {
            _ if call.is_watch_of("configmaps") && std::mem::take(&mut is_expired) => {
                Treatment::expired_watch()
            }
            _ if call.is_list_of("configmaps") && call.has("continue") => treatment.clone(),
            _ => Treatment::Pass,
        });
        rig.proxy.cut(|call| call.is_watch_of("configmaps"));
        let report =
            rig.plumbline.wait_for_report("a gap", |report| gap(report, "configmaps").is_some());
        assert_eq!(report["coverage"]["complete"], false);
        let held = rig.plumbline.metric("plumbline_objects", &[("resource", "configmaps")]);
        assert!(held > Some(25.0), "only the first page is left: {held:?}");
        rig.proxy.heal();
        rig.wait_for_complete_coverage();
    }
    rig.finish();
}

#[test]
fn pages_grow_only_for_whole_objects_and_only_on_a_server_that_streams_them() {
    for (lab, later_pages) in
        [(shared_light_lab(), "limit=20&"), (shared_light_lab_1_24(), "limit=2&")]
    {
        lab.namespace("many-pages");
        for name in (0..25).map(|number| format!("filler-{number}")) {
            lab.admin().create(objects::pod("many-pages", &name));
            lab.admin().create(objects::config_map("many-pages", &name));
        }
        let rig = Rig::on(lab, "growing", json!({"connection": {"pageSize": 2}}));
        rig.wait_for_complete_coverage();
        for (resource, limit) in [("pods", later_pages), ("configmaps", "limit=2&")] {
            let pages = rig.proxy.calls(|call| call.is_list_of(resource));
            assert!(pages[0].target.ends_with("limit=2"), "{pages:?}");
            assert!(pages[1..3].iter().all(|page| page.target.contains(limit)), "{pages:?}");
            assert!(
                rig.plumbline.metric("plumbline_objects", &[("resource", resource)]) >= Some(25.0)
            );
        }
        rig.finish();
    }
}

#[test]
fn watches_that_are_closed_at_once_are_a_gap_and_are_tried_ever_more_slowly() {
    let rig = Rig::shared("closed", json!({"connection": {"longestBackoff": "4s"}}));
    rig.proxy.treat(owners_watch, Treatment::Answer(String::new()));
    let pauses = pauses(&rig, 4, owners_watch);
    assert!(pauses[2] >= Duration::from_secs(2), "{pauses:?}");
    let detail = rig.wait_for_gap(OWNERS, "unavailable")["detail"].to_string();
    assert!(detail.contains("closed as soon as it is opened"), "{detail}");
    rig.proxy.heal();
    rig.wait_for_complete_coverage();
    rig.finish();
}

#[test]
fn a_watch_that_is_closed_early_but_gets_on_is_opened_again_without_backing_off() {
    let rig = Rig::shared("behind", json!({"connection": {"longestBackoff": "1h"}}));
    let list = rig.lab.admin().get("/api/v1/serviceaccounts?limit=1");
    let present: u64 = list["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
    let mut versions = present - 15..present;
    rig.proxy.set_rule(move |call| match owners_watch(call).then(|| versions.next()).flatten() {
        Some(version) => {
            let object = json!({"metadata": {"resourceVersion": version.to_string()}});
            Treatment::Answer(format!("{}\n", json!({"type": "BOOKMARK", "object": object})))
        }
        None => Treatment::Pass,
    });
    // With backoff, so many tries would take hours.
    pauses(&rig, 16, owners_watch);
    rig.finish();
}

#[test]
fn retry_after_is_obeyed() {
    let rig = Rig::shared("throttled", json!({}));
    rig.proxy.treat(owners_watch, Treatment::Refuse { code: 429, retry_after: 3 });
    let pauses = pauses(&rig, 2, owners_watch);
    assert!(pauses[0] >= Duration::from_secs(3), "{pauses:?}");
    rig.wait_for_gap(OWNERS, "unavailable");
    // A retry hidden in the client would not be counted.
    assert!(rig.plumbline.metric("plumbline_api_requests_total", &[("code", "429")]) >= Some(1.0));
    rig.proxy.heal();
    rig.wait_for_complete_coverage();
    rig.finish();
}

#[test]
fn server_errors_blind_only_what_fails_and_are_not_met_with_a_storm() {
    let rig = Rig::shared("failing", json!({}));
    let of_leases = |call: &Call| call.is_for("leases");
    rig.proxy.treat(of_leases, Treatment::refuse(500));
    rig.proxy.cut(of_leases);
    rig.wait_for_gap("leases.coordination.k8s.io", "unavailable");
    assert_eq!(blind_spots(&rig.plumbline.report()), ["leases.coordination.k8s.io"]);
    rig.see_a_new_fault();

    rig.proxy.treat(|_| true, Treatment::refuse(503));
    rig.proxy.cut(|_| true);
    rig.wait_for_gap("discovery", "unavailable");
    rig.assert_only_the_heartbeat_calls();
    rig.proxy.heal();
    rig.wait_for_complete_coverage();
    rig.finish();
}

/// The objects of a list, or the one of a watch event.
fn objects_in(document: &mut Value) -> Vec<&mut Value> {
    match document.as_object_mut() {
        Some(fields) => fields
            .iter_mut()
            .flat_map(|(key, value)| match (key.as_str(), value) {
                ("items", Value::Array(items)) => items.iter_mut().collect(),
                ("object", object) => vec![object],
                _ => Vec::new(),
            })
            .collect(),
        None => Vec::new(),
    }
}

#[test]
fn an_undecodable_or_huge_object_is_counted_and_costs_nothing_else() {
    const CONTENT: &str = "content-of-a-bad-object";
    let spoil = Treatment::edit(|document| {
        for object in objects_in(document).into_iter().filter(|it| it.name().starts_with("spoilt"))
        {
            object["metadata"]["ownerReferences"] = CONTENT.into();
        }
    });
    let stage = |lab: &Lab, when: &str| {
        let account = |name| {
            objects::object("v1", "ServiceAccount", "bad-objects", &format!("{name}-{when}"))
        };
        let bulk = json!({"metadata": {"annotations": {"bulk": CONTENT.repeat(10_000)}}});
        for owner in [account("spoilt"), account("huge").with(bulk)] {
            // That its owner cannot be read does not make a child an orphan.
            let reference = lab.admin().create(owner.clone()).reference();
            lab.admin()
                .create(objects::config_map("bad-objects", owner.name()).with_owners([reference]));
        }
    };
    let rig = Rig::start(shared_light_lab(), "bad-objects", |lab, proxy| {
        stage(lab, "listed");
        proxy.treat(|call| call.is_for(OWNERS), spoil);
        let kubeconfig = lab.kubeconfig_through(proxy);
        let config = json!({"connection": {"largestObjectBytes": 100_000}});
        daemon(config).kubeconfig(&kubeconfig).env("PLUMBLINE_LOG", "trace")
    });
    let skipped =
        || rig.plumbline.metric("plumbline_dropped_total", &[("what", "undecodable-objects")]);
    assert_eq!(skipped(), Some(2.0));
    stage(&rig.lab, "watched");
    wait_until("the watch to skip two more", || skipped() == Some(4.0));
    rig.wait_for_gap(OWNERS, "undecodable");
    assert_eq!(
        rig.plumbline.metric("plumbline_resource_covered", &[("resource", OWNERS)]),
        Some(1.0)
    );

    // The proxy leaves these in protobuf, and as the server wrote them.
    let config_map = |name| objects::config_map("bad-objects", name);
    let bulk = json!({"metadata": {"annotations": {"bulk": CONTENT.repeat(10_000)}}});
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "x".repeat(70_000), "uid": "u"});
    let beyond = [config_map("bulky").with(bulk), config_map("misnamed").with_owners([owner])];
    let beyond = beyond.map(|object| rig.lab.admin().create(object));
    let report = rig.plumbline.wait_for_report("both to be named", |report| {
        let detail = gap(report, "configmaps").map(|gap| gap["detail"].to_string());
        let names = ["bad-objects/bulky is larger", "bad-objects/misnamed has"];
        detail.is_some_and(|detail| names.iter().all(|name| detail.contains(name)))
    });
    assert_eq!(report["coverage"]["complete"], false);
    rig.see_a_new_fault();
    assert_eq!(rig.plumbline.metric("plumbline_outage", &[("scope", "resources")]), Some(0.0));
    beyond.iter().for_each(|object| drop(rig.lab.admin().delete(object)));
    rig.plumbline.wait_for_report("the gap to close", |report| gap(report, "configmaps").is_none());
    assert!(!rig.plumbline.log().contains(CONTENT));
    rig.finish();
}

fn shift_times(value: &mut Value, offset: TimeDelta) {
    match value {
        Value::String(text) => {
            if let Ok(time) = DateTime::parse_from_rfc3339(text) {
                *text = (time + offset).to_rfc3339_opts(SecondsFormat::Secs, true);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| shift_times(item, offset)),
        Value::Object(fields) => fields.values_mut().for_each(|field| shift_times(field, offset)),
        _ => {}
    }
}

/// A deletion that has just got stuck, on a server whose clock is off by so many minutes.
fn stuck_under_a_wrong_clock(namespace: &'static str, minutes: i64, stuck_after: &str) -> Rig {
    let rig = Rig::start(shared_light_lab(), namespace, |lab, proxy| {
        let offset = TimeDelta::minutes(minutes);
        proxy.set_clock_offset(offset);
        proxy.treat(|_| true, Treatment::edit(move |document| shift_times(document, offset)));
        let kubeconfig = lab.kubeconfig_through(proxy);
        daemon(json!({"stuckAfter": stuck_after})).kubeconfig(&kubeconfig)
    });
    let held = objects::config_map(namespace, "passing-held").with_finalizer("example.com/hold");
    rig.lab.admin().delete(&rig.lab.admin().create(held));
    rig
}

#[test]
fn a_clock_that_is_ten_minutes_fast_gives_no_early_finding() {
    let rig = stuck_under_a_wrong_clock("fast-clock", -10, "8m");
    rig.see_a_new_fault();
    assert_eq!(rig.plumbline.matching(&rig.about("passing-held")), []);
    rig.finish();
}

#[test]
fn a_clock_that_is_ten_minutes_slow_gives_no_late_finding() {
    let rig = stuck_under_a_wrong_clock("slow-clock", 10, "1s");
    rig.plumbline.wait_for(&rig.about("passing-held").field("/check", "stuck-deletion"));
    rig.plumbline.wait_for_log(&["clock differs"]);
    rig.finish();
}

#[test]
fn a_quiet_resource_is_confirmed_by_one_page_which_also_shows_a_deletion_beyond_it() {
    const QUIET: &str = "limitranges";
    let waits = json!({"pageSize": 5, "watchTimeout": "8s", "requestTimeout": "5s"});
    let limit_range =
        |number: u8| objects::object("v1", "LimitRange", "paged", &format!("n{number}"));
    let rig = Rig::start(shared_light_lab(), "paged", |lab, proxy| {
        (0..8).for_each(|number| drop(lab.admin().create(limit_range(number))));
        // Its watches open and end on time, and deliver nothing.
        let mute = Treatment::edit(|event| {
            *event = json!({"type": "BOOKMARK", "object": {"metadata": {}}})
        });
        proxy.treat(|call| call.is_watch_of(QUIET), mute);
        daemon(json!({"connection": waits, "resources": {"skip": ["*.*"]}}))
            .kubeconfig(&lab.kubeconfig_through(proxy))
            .args(["-n", "paged"])
    });
    let pages = |is_later: bool| {
        rig.proxy.calls(|call| call.is_list_of(QUIET) && call.has("continue") == is_later).len()
    };
    wait_until("two lists for evidence", || pages(false) >= 3);
    rig.wait_for_complete_coverage();
    assert_eq!(pages(true), 1, "only the first list should have read a second page");

    rig.lab.admin().delete(&limit_range(7));
    rig.wait_for_gap(QUIET, "unavailable");
    wait_until("the relist that ends the stalls", || {
        rig.plumbline.metric("plumbline_objects", &[("resource", QUIET)]) == Some(7.0)
    });
    assert!(rig.restarts("out-of-step") >= 1.0);
    rig.finish();
}
