//! Filters, counts, pages and the history.

use std::sync::Arc;

use super::{Stored, get, get_with, put_held, text_in, title};
use crate::finding::snapshot::Snapshot;
use crate::finding::{EndReason, Finding, Severity};
use crate::outputs::record::Unavailable;
use crate::tests::objects::object;
use crate::tests::world::{World, says};

fn cards(body: &str) -> usize {
    body.matches("<article").count()
}

fn with_teams(config: &str) -> Snapshot {
    let mut world = World::with_config(&format!("teamLabels: {{team: team}}\n{config}"));
    for (namespace, team) in [("shop", "retail"), ("bank", "payments"), ("lab", "payments")] {
        world.put(&object("v1", "Namespace", namespace).with("/metadata/labels/team", team));
        put_held(&mut world, &format!("{namespace}/widget-of-{namespace}"));
    }
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "reader");
    world.put(&role.terminating(&world.stamp(-700), 0, &["z.example/z"]));
    world.wait(62.0);
    world.snapshot()
}

#[test]
fn the_list_the_counts_and_the_title_follow_the_filter() {
    let snapshot = with_teams("ignore: [{namespace: lab}]");
    for (query, count, expected_title, has_ignored) in [
        ("", 3, "3 warning", true),
        ("q=OF-BANK", 1, "1 warning · “OF-BANK”", false),
        ("label=team%3Dpayments", 1, "1 warning · team=payments", true),
        ("namespace=(cluster)", 1, "1 warning · (cluster-scoped)", false),
        ("namespace=shop&namespace=bank&check=&q=", 2, "2 warning · shop, bank", false),
        ("namespace=lab", 0, "No finding matches · lab", true),
    ] {
        let body = get(&snapshot, &format!("/?{query}"));
        assert_eq!((cards(&body), title(&body)), (count, format!("{expected_title} · Plumbline")));
        assert_eq!(
            text_in(&body, "nav", r#"class="tiles""#),
            format!("0 critical{count} warning0 info")
        );
        assert_eq!(body.contains("1 ignored finding"), has_ignored, "{query}");
    }
}

#[test]
fn findings_beyond_the_cap_are_counted_under_a_filter_too() {
    let snapshot = with_teams("limits: {findingsPerCheck: 1}");
    for (query, count) in [("", 4), ("label=team%3Dpayments", 2), ("namespace=shop", 1)] {
        let body = get(&snapshot, &format!("/?{query}"));
        says(&text_in(&body, "nav", r#"class="tiles""#), &[&format!("{count} warning")]);
        says(&body, &["3 more of stuck-deletion"]);
        assert!(cards(&body) > 0 || title(&body).contains("among those kept"), "{query}");
    }
}

#[test]
fn a_shared_cause_shows_under_each_of_its_namespaces() {
    let mut snapshot = with_teams("");
    let shop = snapshot.findings.iter_mut().find(|finding| finding.namespace == "shop").unwrap();
    Arc::make_mut(shop).namespaces.insert("checkout".to_owned());
    says(&get(&snapshot, "/"), &[r#"<option value="checkout">"#]);
    let body = get(&snapshot, "/?namespace=checkout");
    assert_eq!((cards(&body), &*title(&body)), (1, "1 warning · checkout · Plumbline"));
    says(&body, &["Concerns the namespaces checkout and shop."]);
}

#[test]
fn a_bad_filter_gets_400_and_stays_text() {
    let (snapshot, stored) = (with_teams(""), Stored(Ok(Vec::new())));
    for key in ["severity", "check", "label", "state", "since", "ignored", "page", "namespce"] {
        let page = get_with(&snapshot, &stored, &format!("/?{key}=%22%3E%3Cb%3E"));
        assert_eq!(page.status, 400, "{key}");
        assert!(page.body.contains(key) && !page.body.contains("<b>"), "{}", page.body);
    }
    for query in [
        "q=%22%3E%3Cb%3E",
        "namespace=%3Cb%3E",
        "label=%3Cb%3E=%3Cb%3E&state=all",
        "utm_source=%3Cb%3E",
    ] {
        let page = get_with(&snapshot, &stored, &format!("/?{query}"));
        assert!(page.status == 200 && !page.body.contains("<b>"), "{query}");
    }
    let link = format!("/findings/{}?severity=none", snapshot.findings[0].id);
    assert_eq!(get_with(&snapshot, &stored, &link).status, 200);
}

#[test]
fn the_history_has_pages_and_says_how_far_back_it_goes() {
    let snapshot = World::new().snapshot();
    let ended = |number: u64| Finding {
        id: Finding::id_of(number),
        severity: Severity::Critical,
        since: "2026-01-01T14:10:00Z".parse().unwrap(),
        ended: Some("2026-01-01T14:15:00Z".parse().unwrap()),
        ended_because: Some(EndReason::Fixed),
        ..Finding::default()
    };
    let stored = Stored(Ok((0..130).map(ended).collect()));
    for (page, rows, shown) in [
        ("1", 100, "1–100 of 130"),
        ("2", 30, "101–130 of 130"),
        ("99999999999999999999999", 30, "101–130 of 130"),
    ] {
        let body = get_with(&snapshot, &stored, &format!("/?state=all&page={page}")).body;
        assert_eq!((cards(&body), body.matches(shown).count()), (rows, 2));
        assert_eq!(
            text_in(&body, "p", r#"class="span""#),
            "Ended: fixed · from 2026-01-01 14:10:00 UTC, for 5m"
        );
        says(
            &body,
            &["History: 130 findings", "a restart erases it", r#"<rect x="32.26%" width="16.13%""#],
        );
    }
    for span in ["since=10m", "since=2099-01-01T00:00:00Z", "until=0001-01-01T00:00:00Z"] {
        says(
            &get_with(&snapshot, &stored, &format!("/?state=ended&{span}")).body,
            &["Nothing that was recorded matches"],
        );
    }
    let page =
        get_with(&snapshot, &Stored(Err(Unavailable("disk error".to_owned()))), "/?state=all");
    assert!(page.status == 503 && page.body.contains("disk error"));
}

/// It began at 14:10 and ended at 14:25, five minutes before the snapshot.
fn ended_in(namespace: &str, because: EndReason) -> Finding {
    Finding {
        id: Finding::id_of(1),
        namespace: namespace.to_owned(),
        namespaces: [namespace.to_owned()].into(),
        labels: [("team".to_owned(), format!("of-{namespace}"))].into(),
        since: "2026-01-01T14:10:00Z".parse().unwrap(),
        ended: Some("2026-01-01T14:25:00Z".parse().unwrap()),
        ended_because: Some(because),
        ..Finding::default()
    }
}

fn history_of(stored: impl IntoIterator<Item = Finding>, query: &str) -> String {
    let stored = Stored(Ok(stored.into_iter().collect()));
    get_with(&World::new().snapshot(), &stored, &format!("/?state=all{query}")).body
}

#[test]
fn the_historys_menus_offer_what_is_on_other_pages_and_behind_other_filters() {
    let all = || (0..130).map(|number| ended_in(&format!("app-{number}"), EndReason::Fixed));
    for query in ["", "&namespace=app-1", "&q=absent"] {
        says(&history_of(all(), query), &[r#"value="app-129""#, r#"value="team=of-app-129""#]);
    }
    assert!(!history_of(all(), "&since=1m").contains("app-129"));
}

#[test]
fn an_ended_row_has_the_age_of_its_end_and_no_length_if_that_was_not_seen() {
    let row = |because| {
        let body = history_of([ended_in("shop", because)], "");
        let article = body.split_once("<article").unwrap().1;
        [text_in(article, "span", r#"class="age""#), text_in(article, "p", r#"class="span""#)]
    };
    let from = "from 2026-01-01 14:10:00 UTC";
    assert_eq!(row(EndReason::Fixed), ["ended 5m ago", &format!("Ended: fixed · {from}, for 15m")]);
    let unseen = format!("Ended: unknown · {from}, until some time before 2026-01-01 14:25:00 UTC");
    assert_eq!(row(EndReason::Unknown), ["end noticed 5m ago", &unseen]);
}

#[test]
fn a_chosen_span_is_shown_and_cleared_with_the_rest() {
    for (query, shown) in [
        ("&since=12h", "from 12h ago"),
        (
            "&q=cart&since=2026-01-01T15:10:00%2B01:00&until=2026-01-01T14:10:59Z",
            "“cart”, from 2026-01-01 14:10:00 UTC, until 2026-01-01 14:10:59 UTC",
        ),
    ] {
        let cleared = format!(r#"Showing {shown}. <a href="./?state=all">Clear</a>"#);
        says(&history_of([], query), &[&cleared]);
    }
}

#[test]
fn a_long_name_loses_its_middle_in_a_list_and_is_whole_on_its_page() {
    let (mut world, name) = (World::new(), format!("start-{}-end", "é".repeat(243)));
    put_held(&mut world, &format!("shop/{name}"));
    world.wait(62.0);
    let snapshot = world.snapshot();
    let list = get(&snapshot, "/?q=é-end");
    says(&list, &["Widget shop/start-é", "é…é", "é-end cannot finish deleting"]);
    assert!(!list.contains(&name));
    says(&get(&snapshot, &format!("/findings/{}", snapshot.findings[0].id)), &[&name]);
}
