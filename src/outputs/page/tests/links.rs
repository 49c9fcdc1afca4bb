//! What a finding's link says has become of it, and its drawing.

use std::sync::Arc;

use super::{Stored, cut_off, get, get_with, put_held, text_in, title};
use crate::finding::{Actor, EndReason, Finding};
use crate::outputs::record::Unavailable;
use crate::tests::objects::{config_map, widget};
use crate::tests::restarts::night;
use crate::tests::world::{World, says};

fn firing() -> (World, Finding) {
    let mut world = World::new();
    put_held(&mut world, "a/cart");
    world.wait(62.0);
    let finding = Arc::unwrap_or_clone(world.expect(&["warning finalizer cart ×1"]));
    (world, finding)
}

/// The status, and the title's first part.
fn follow(world: &World, stored: &[&Finding], id: &str) -> (u16, String) {
    let stored = Stored(Ok(stored.iter().copied().cloned().collect()));
    let page = get_with(&world.snapshot(), &stored, &format!("/findings/{id}"));
    let title = title(&page.body).replace("Cluster unreachable · ", "");
    (page.status, title.split(" · ").next().unwrap().to_owned())
}

#[test]
fn a_finding_that_fires_says_whether_it_can_be_seen() {
    let (mut world, Finding { id, .. }) = firing();
    assert_eq!(follow(&world, &[], &id), (200, "Firing".to_owned()));
    world.blind("widgets.example.com");
    world.wait(2.0);
    assert_eq!(follow(&world, &[], &id), (200, "Its type cannot be seen".to_owned()));
    cut_off(&mut world, "connection refused");
    assert_eq!(follow(&world, &[], &id), (200, "Cannot be seen now".to_owned()));
}

#[test]
fn an_ended_finding_is_shown_whole_with_when_and_why() {
    let (_, finding) = firing();
    let id = finding.id.clone();
    let ended = |because| Finding {
        ended: Some(finding.since + chrono::TimeDelta::minutes(20)),
        ended_because: Some(because),
        ended_detail: Some("Here is why.".to_owned()),
        ..finding.clone()
    };
    let mut world = World::new();
    let stored = Stored(Ok(vec![ended(EndReason::Fixed)]));
    let page = get_with(&world.snapshot(), &stored, &format!("/findings/{id}"));
    assert_eq!(page.status, 200);
    assert_eq!(
        text_in(&page.body, "p", r#"class="standing over""#),
        "Ended: fixed This finding has ended, at 2026-01-01 14:38:20 UTC, after 20m. Here is why."
    );
    says(&page.body, &["x.example/y", "old advice"]);

    let off = ended(EndReason::CheckOff);
    assert_eq!(follow(&world, &[&off], &id), (200, "Ended: its check was off".to_owned()));
    world.reconfigure("checks: {stuck-deletion: false}");
    assert_eq!(follow(&world, &[&off], &id), (200, "Its check is off".to_owned()));
    let body = get_with(&world.snapshot(), &stored, &format!("/findings/{id}")).body;
    says(&body, &["Whether the fault is there now is not known."]);
}

#[test]
fn after_a_restart_an_unconfirmed_finding_is_not_called_ended() {
    let (_, finding) = firing();
    let mut world = World::new();
    world.blind("pods");
    assert_eq!(follow(&world, &[&finding], &finding.id), (200, "Not settled yet".to_owned()));
    world.blind("widgets.example.com");
    assert_eq!(
        follow(&world, &[&finding], &finding.id),
        (200, "Its type cannot be seen".to_owned())
    );
}

#[test]
fn an_id_that_is_not_known_is_told_from_a_suspicion_and_names_what_could_hide_it() {
    const UNKNOWN: &str = "0123456789abcdef";
    let mut world = World::with_config("settle: 60s");
    world.put(&config_map("a/child").owned_by(&widget("a/gone")));
    world.wait(5.0);
    let suspected = Finding::id_of(world.snapshot().pending_keys[0]);
    assert_eq!(follow(&world, &[], &suspected), (200, "Not settled yet".to_owned()));
    assert_eq!(follow(&world, &[], UNKNOWN), (404, "Unknown id".to_owned()));
    assert_eq!(follow(&world, &[], "0123"), (404, "Not a finding's id".to_owned()));
    let broken = Stored(Err(Unavailable("disk error".to_owned())));
    let page = get_with(&world.snapshot(), &broken, &format!("/findings/{UNKNOWN}"));
    assert_eq!(page.status, 503);
    says(&page.body, &["disk error"]);
    world.reconfigure("checks: {orphaned-child: false}");
    assert_eq!(follow(&world, &[], UNKNOWN), (404, "Unknown id, or its check is off".to_owned()));
    world.blind("pods");
    assert_eq!(
        follow(&world, &[], UNKNOWN),
        (404, "Unknown id, or its type cannot be seen".to_owned())
    );
}

#[test]
fn a_finding_beyond_the_cap_is_said_to_fire() {
    let mut world = World::with_config("limits: {findingsPerCheck: 1}");
    put_held(&mut world, "a/cart");
    put_held(&mut world, "b/cart");
    world.wait(62.0);
    let id = Finding::id_of(world.snapshot().unlisted[0].key);
    assert_eq!(follow(&world, &[], &id), (200, "Firing, but not kept".to_owned()));
}

#[test]
fn a_lone_object_is_drawn_with_its_finalizer_and_no_controller_is_guessed() {
    let (world, finding) = firing();
    let body = get(&world.snapshot(), &format!("/findings/{}", finding.id));
    let drawn = text_in(&body, "ul", r#"class="tree""#);
    assert_eq!(drawn, "Widget a/cartfinalizer x.example/y holds itcontroller  not known");
}

#[test]
fn a_fight_is_drawn_with_both_sides_even_if_they_share_an_account() {
    let mut world = World::new();
    for round in 0..40 {
        night::write(&mut world, "fought", ["gitops", "operator"][round % 2], round % 2);
        world.wait(1.0);
    }
    let mut snapshot = world.snapshot();
    let fight = world.expect(&["warning fight fought ×35"]);
    let address = format!("/findings/{}", fight.id);
    let drawn = |body: String| text_in(&body, "figure", r#"class="tree fight""#);
    let sides = "manager gitopsmanager operator";
    assert_eq!(
        drawn(get(&snapshot, &address)),
        format!("{sides}Widget a/fought {}", fight.short_cause)
    );

    let as_admin = |actor: &mut Actor| actor.user = Some("admin".to_owned());
    Arc::make_mut(&mut snapshot.findings[0]).actors.iter_mut().for_each(as_admin);
    says(&drawn(get(&snapshot, &address)), &["user admin as gitopsuser admin as operator"]);
}

#[test]
fn a_slash_too_many_or_too_few_leads_to_the_page_and_keeps_the_filter() {
    let (snapshot, stored) = (World::new().snapshot(), Stored(Ok(Vec::new())));
    for (address, location) in [
        ("/runbooks", "runbooks/"),
        ("/runbooks/PlumblineBlind/", "../PlumblineBlind"),
        ("/findings", "./"),
        ("/findings/0123456789abcdef/?q=a%0Ab&other=1", "../0123456789abcdef?q=a%0Ab"),
        ("/findings/https:example.com/", "../https:example.com"),
    ] {
        let page = get_with(&snapshot, &stored, address);
        assert_eq!((page.status, page.location.as_deref()), (308, Some(location)));
    }
}
