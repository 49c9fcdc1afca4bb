//! What the page says of its own sight.

use super::{cut_off, get, put_held, text_in, title};
use crate::context::Mode;
use crate::finding::snapshot::{CoverageReport, Snapshot};
use crate::model::coverage::{Gap, GapReason};
use crate::tests::world::{World, says};

fn headline(snapshot: &Snapshot, address: &str) -> String {
    text_in(&get(snapshot, address), "h2", r#"class="empty""#)
}

#[test]
fn an_outage_is_told_first_with_its_start_and_as_of_stands_still() {
    let mut world = World::new();
    cut_off(&mut world, "connection refused");
    let mut first = world.snapshot();
    first.coverage.date_gaps(&CoverageReport::default(), first.generated_at);
    world.wait(600.0);
    let mut later = world.snapshot();
    later.coverage.gaps.push(Gap::new("discovery", GapReason::Unavailable, "noticed late"));
    later.coverage.date_gaps(&first.coverage, later.generated_at);

    let body = get(&later, "/");
    says(
        &text_in(&body, "div", r#"id="outage""#),
        &["Cluster unreachable since 2026-01-01 14:30:01 UTC (10m)connection refused"],
    );
    assert_eq!(text_in(&body, "dd", r#"id="as-of""#), "2026-01-01 14:30:01 UTC");
    assert!(title(&body).starts_with("Cluster unreachable · "));
    says(&body, &[r#"rel="icon" href="./assets/icon-alarm.svg""#]);
    let gaps = text_in(&body, "li", r#"class="gaps""#);
    assert!(gaps.find("connection refused").unwrap() < gaps.find("configmaps").unwrap(), "{gaps}");
    assert!(!body.contains("nothing wrong") && !body.contains("No findings"));
}

#[test]
fn one_forbidden_type_or_namespace_is_a_blind_spot_and_no_outage() {
    let mut world = World::new();
    world.blind("pods");
    world.wait(1.0);
    let body = get(&world.snapshot(), "/");
    says(&body, &["1 blind spot", "No findings in what could be read", "Cannot be read: pods."]);
    assert!(!body.contains(r#"id="outage""#) && !body.contains("nothing wrong"));

    world.namespaces = vec!["a".into(), "b".into()];
    world.restart();
    let mut snapshot = world.snapshot();
    snapshot.resources.retain(|status| status.resource == "pods");
    snapshot.resources[0].covered = false;
    let refused = |namespace: &str| Gap {
        namespace: Some(namespace.to_owned()),
        ..Gap::new("pods", GapReason::Forbidden, "no")
    };
    snapshot.coverage.gaps = vec![refused("a")];
    assert!(!get(&snapshot, "/").contains(r#"id="outage""#));
    snapshot.coverage.gaps.push(refused("b"));
    assert!(title(&get(&snapshot, "/")).starts_with("Cluster unreadable"));
}

#[test]
fn there_is_no_all_clear_for_what_is_not_looked_at() {
    let mut world = World::with_config("checks: {stuck-deletion: false}");
    world.namespaces = vec!["default".into()];
    world.restart();
    let mut snapshot = world.snapshot();
    snapshot.scope.as_mut().unwrap().checks_without_input = vec!["event-storm"];
    for (address, expected) in [
        ("/", "No findings in what was looked at"),
        ("/?namespace=payments", "Namespace payments is not looked at"),
        ("/?namespace=default&namespace=payments", "Namespace payments is not looked at"),
        ("/?namespace=(cluster)", "Only some namespaces are looked at"),
        ("/?check=stuck-deletion", "The check stuck-deletion is switched off"),
        ("/?check=event-storm", "The check event-storm has nothing to read"),
        ("/?namespace=default", "No finding matches"),
    ] {
        let body = get(&snapshot, address);
        assert_eq!(headline(&snapshot, address), expected);
        says(&title(&body), &[expected]);
        says(
            &body,
            &[
                "Partial view",
                "Looks only at the namespace default.",
                "Switched off: stuck-deletion.",
                "Nothing to read for: event-storm.",
            ],
        );
        assert_eq!(body.contains("nothing wrong"), address == "/", "{address}");
    }
    says(&get(&snapshot, "/"), &[&format!("{} checks found", snapshot.checks.len() - 1)]);
}

#[test]
fn a_dump_says_so_and_counts_ages_from_its_own_time() {
    let mut world = World::new();
    put_held(&mut world, "a/cart");
    world.mode = Mode::Offline;
    world.restart();
    let mut snapshot = world.snapshot();
    snapshot.scope.as_mut().unwrap().files = vec!["must-gather.tar".to_owned()];
    says(&get(&snapshot, "/"), &["of unknown time", "age unknown"]);
    snapshot.scope.as_mut().unwrap().time = Some(snapshot.generated_at);
    let body = get(&snapshot, "/");
    assert_eq!(
        text_in(&body, "p", r#"class="occasion""#),
        "A dump of 2026-01-01 14:30:00 UTC, not the live cluster. Read from must-gather.tar."
    );
    says(&body, &["11m before the dump", "<title>Dump · "]);
    for live in [" ago<", "No blind spots", "data-generated", ">History<"] {
        assert!(!body.contains(live), "{live}");
    }
}

#[test]
fn a_dumps_gap_does_not_lead_to_the_runbook_for_a_running_daemon() {
    let mut snapshot = World::new().snapshot();
    let gaps = vec![Gap::new("pods.json", GapReason::Unreadable, "it is cut off")];
    snapshot.coverage = CoverageReport { complete: false, gaps };
    says(&get(&snapshot, "/"), &["runbooks/PlumblineBlind"]);
    snapshot.is_live = false;
    snapshot.scope.as_mut().unwrap().files = vec!["pods.json".to_owned()];
    let body = get(&snapshot, "/");
    assert!(body.contains("Save that part of the dump again") && !body.contains("PlumblineBlind"));
}

#[test]
fn a_gap_counts_the_same_resources_as_the_line_above_it() {
    let mut world = World::new();
    cut_off(&mut world, "refused");
    let mut snapshot = world.snapshot();
    let gap = |name| Gap::new(name, GapReason::Unavailable, "refused");
    let in_namespace = Gap { namespace: Some("shop".to_owned()), ..gap("pods") };
    snapshot.coverage.gaps.extend([gap("v1"), gap("apps/v1"), gap("discovery"), in_namespace]);
    let all = snapshot.resources.len();
    let counted = format!("{all} resources, 2 API versions and 1 other gap<");
    says(&get(&snapshot, "/"), &[&format!("0 of {all} read"), &counted]);
}

#[test]
fn a_command_in_a_gap_is_set_as_code_and_stays_text() {
    let mut world = World::new();
    put_held(&mut world, "a/cart");
    world.wait(62.0);
    cut_off(&mut world, "run `plumbline <b>` or `<i>");
    let body = get(&world.snapshot(), "/");
    let sentence = "run <code>plumbline &lt;b&gt;</code> or `&lt;i&gt;";
    assert_eq!((body.matches(sentence).count(), body.matches('`').count()), (2, 2));
}
