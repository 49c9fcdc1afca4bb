use std::sync::Arc;

use chrono::DateTime;
use prometheus::{Registry, TextEncoder};

use super::SnapshotCollector;
use crate::finding::{Finding, ObjectRef, Severity};
use crate::model::coverage::{Gap, GapReason};
use crate::snapshot::{Snapshot, TallyKey};

fn finding(check: &'static str, name: &str, since: i64) -> Finding {
    Finding {
        id: format!("id-{name}"),
        check,
        reason: "some-reason",
        object: ObjectRef::new("v1", "Pod", "shop", name),
        namespace: "shop".into(),
        since: DateTime::from_timestamp(since, 0).unwrap(),
        short_cause: "some cause".into(),
        labels: [("team".into(), "sales".into())].into(),
        ..Finding::default()
    }
}

fn snapshot(series_limit: usize, findings: Vec<Finding>) -> Snapshot {
    let checks = vec!["orphaned-child", "force-delete"];
    let mut snapshot = Snapshot { ready: true, series_limit, checks, ..Snapshot::default() };
    for finding in findings {
        let Finding { check, severity, namespace, labels, .. } = finding.clone();
        *snapshot.tally.entry(TallyKey { check, severity, namespace, labels }).or_default() += 1;
        snapshot.findings.push(Arc::new(finding));
    }
    snapshot
}

/// The scraped lines that start with `prefix`.
fn scrape(snapshot: &Snapshot, prefix: &str) -> Vec<String> {
    let snapshot = Arc::new(snapshot.clone());
    let registry = Registry::new();
    registry.register(Box::new(SnapshotCollector::new(move || snapshot.clone()))).unwrap();
    let text = TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
    text.lines().filter(|line| line.starts_with(prefix)).map(String::from).collect()
}

fn named(snapshot: &Snapshot) -> Vec<String> {
    let name = |line: &String| {
        line.split("id=\"id-").nth(1).unwrap().split('"').next().unwrap().to_owned()
    };
    let mut names: Vec<_> = scrape(snapshot, "plumbline_finding_info").iter().map(name).collect();
    names.sort();
    names
}

#[test]
fn a_finding_is_named_and_a_quiet_check_is_zero() {
    let snapshot = snapshot(10, vec![finding("orphaned-child", "web", 1)]);
    assert_eq!(
        scrape(&snapshot, "plumbline_findings"),
        [
            r#"plumbline_findings{check="force-delete",severity="warning",namespace=""} 0"#,
            r#"plumbline_findings{check="orphaned-child",severity="warning",namespace="shop",team="sales"} 1"#,
            r#"plumbline_findings_omitted{namespace=""} 0"#,
        ]
    );
    assert_eq!(
        scrape(&snapshot, "plumbline_finding_info"),
        [concat!(
            r#"plumbline_finding_info{check="orphaned-child",severity="warning",namespace="shop",id="id-web","#,
            r#"reason="some-reason",kind="Pod",name="web",cause="some cause",team="sales"} 1"#
        )]
    );
}

#[test]
fn before_ready_nothing_is_claimed() {
    let mut snapshot = Snapshot {
        ready: false,
        settled: true,
        ..snapshot(10, vec![finding("force-delete", "a", 1)])
    };
    snapshot.coverage.complete = true;
    assert_eq!(scrape(&snapshot, "plumbline_finding"), [""; 0]);
    assert_eq!(scrape(&snapshot, "plumbline_settled"), ["plumbline_settled 0"]);
    assert_eq!(scrape(&snapshot, "plumbline_coverage_complete"), ["plumbline_coverage_complete 0"]);
}

#[test]
fn the_cap_keeps_the_worst_the_oldest_and_some_of_each_check() {
    let mut findings: Vec<_> =
        (0..50).map(|n| finding("orphaned-child", &format!("orphan{n}"), 100 - n)).collect();
    findings.push(finding("force-delete", "newest", 500));
    findings.push(Finding {
        severity: Severity::Critical,
        ..finding("orphaned-child", "critical", 400)
    });
    findings.push(Finding { severity: Severity::Info, ..finding("force-delete", "harmless", 1) });
    assert_eq!(named(&snapshot(4, findings)), ["critical", "newest", "orphan48", "orphan49"]);
}

#[test]
fn what_either_cap_left_out_is_counted_for_its_team_under_a_lasting_id() {
    let expiring = |name, since| Finding {
        expires: DateTime::from_timestamp(since + 3600, 0),
        ..finding("force-delete", name, since)
    };
    let mut snapshot = snapshot(
        1,
        vec![expiring("a", 1), expiring("b", 2), expiring("c", 3), expiring("unlisted", 4)],
    );
    snapshot.findings.pop();

    let [omitted] = &scrape(&snapshot, "plumbline_findings_omitted")[..] else {
        panic!("one group")
    };
    let (labels, count) = omitted.split_once(' ').unwrap();
    assert!(
        labels.contains(r#"namespace="shop""#) && labels.contains(r#"team="sales""#),
        "{labels}"
    );
    assert_eq!(count, "3");
    assert_eq!(
        scrape(&snapshot, r#"plumbline_finding_reporter_start_timestamp_seconds{id="more-"#).len(),
        1
    );
    assert!(
        scrape(&snapshot, r#"plumbline_finding_expires_timestamp_seconds{id="more-"#)[0]
            .ends_with(" 3603")
    );

    snapshot.series_limit = 0;
    assert_eq!(scrape(&snapshot, "plumbline_findings_omitted"), [format!("{labels} 4")]);
}

#[test]
fn text_from_the_cluster_stays_in_one_bounded_label() {
    let short_cause = format!("\"}} 1\nforged \\{}", "é".repeat(1000));
    let snapshot =
        snapshot(1, vec![Finding { short_cause, ..finding("orphaned-child", "web", 1) }]);
    assert_eq!(scrape(&snapshot, "forged"), [""; 0]);
    let line = &scrape(&snapshot, "plumbline_finding_info")[0];
    assert!(line.contains(r#"cause="\"} 1 forged \\éé"#), "{line}");
    assert!(line.chars().count() < 500);
}

#[test]
fn one_gap_in_many_namespaces_is_one_series() {
    let mut snapshot = snapshot(1, Vec::new());
    let forbidden = |namespace: &str| Gap {
        namespace: Some(namespace.into()),
        ..Gap::new("pods", GapReason::Forbidden, "")
    };
    snapshot.coverage.gaps =
        vec![forbidden("a"), forbidden("b"), Gap::new("secrets", GapReason::Excluded, "")];
    assert_eq!(
        scrape(&snapshot, "plumbline_coverage_gap_info"),
        [
            r#"plumbline_coverage_gap_info{resource="pods",reason="forbidden",blinding="true"} 1"#,
            r#"plumbline_coverage_gap_info{resource="secrets",reason="excluded",blinding="false"} 1"#,
        ]
    );
}
