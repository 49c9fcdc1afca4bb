use std::sync::{Arc, Mutex};

use chrono::DateTime;
use prometheus::{Registry, TextEncoder};

use super::SnapshotCollector;
use super::series::SERIES_BUDGET;
use crate::finding::snapshot::{BlockedRelease, Snapshot, TallyKey, Unlisted};
use crate::finding::{Finding, Fix, ObjectRef, Severity};
use crate::k8s::release::Release;
use crate::model::coverage::{Gap, GapReason};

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

/// One process, scraped as its snapshot changes.
struct Exporter {
    current: Arc<Mutex<Arc<Snapshot>>>,
    registry: Registry,
}

impl Exporter {
    fn new() -> Self {
        let current = Arc::<Mutex<Arc<Snapshot>>>::default();
        let shared = current.clone();
        let registry = Registry::new();
        let collector = SnapshotCollector::new(move || shared.lock().unwrap().clone());
        registry.register(Box::new(collector)).unwrap();
        Self { current, registry }
    }

    /// The scraped lines that start with `prefix`.
    fn scrape(&self, snapshot: &Snapshot, prefix: &str) -> Vec<String> {
        *self.current.lock().unwrap() = Arc::new(snapshot.clone());
        let text = TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap();
        text.lines().filter(|line| line.starts_with(prefix)).map(String::from).collect()
    }
}

fn scrape(snapshot: &Snapshot, prefix: &str) -> Vec<String> {
    Exporter::new().scrape(snapshot, prefix)
}

/// The sum of the lines that hold all of `parts`.
fn sum(lines: &[String], parts: &[&str]) -> u64 {
    let chosen = lines.iter().filter(|line| parts.iter().all(|part| line.contains(part)));
    chosen.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

fn orphans(numbers: std::ops::Range<u64>) -> Vec<Finding> {
    let orphan = |number| Finding {
        id: Finding::id_of(number),
        namespace: format!("namespace-{number}"),
        ..finding("orphaned-child", &format!("orphan{number}"), 100)
    };
    numbers.map(orphan).collect()
}

fn has_series(lines: &[String], metric: &str, number: u64) -> bool {
    let id = format!("id=\"{}\"", Finding::id_of(number));
    lines.iter().any(|line| line.starts_with(metric) && line.contains(&id))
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

const INFO: &str = "plumbline_finding_info";
const REPORTER: &str = "plumbline_finding_reporter";

#[test]
fn findings_in_ten_thousand_namespaces_take_few_series_and_are_counted_exactly() {
    let checks: Vec<_> = crate::checks::descriptors().iter().map(|check| check.name).collect();
    for teams in [1, 10_000] {
        let mut findings = orphans(0..10_000);
        for (number, finding) in findings.iter_mut().enumerate() {
            finding.check = checks[number % checks.len()];
            finding.severity = [Severity::Info, Severity::Warning, Severity::Critical][number % 3];
            finding.labels = [("team".into(), format!("team-{}", number % teams))].into();
            finding.expires = Some(finding.since);
            finding.fix.text = "Look.".into();
        }
        let mut snapshot = snapshot(200, findings);
        let alone = scrape(&snapshot, "plumbline_").len();
        assert!(alone <= 2_540, "{alone}");
        for group in snapshot.tally.keys() {
            let blocked = BlockedRelease { release: Release::v1(25), api: "cronjobs".to_owned() };
            snapshot.api_uses.insert((blocked, group.clone()), 1);
            let namespace = group.namespace.as_str().into();
            snapshot.counters.force_deletes.add(&namespace, "grace-zero", 1);
            snapshot.counters.rollouts.add(&namespace, "Deployment", 1);
        }
        let lines = scrape(&snapshot, "plumbline_");
        assert!(lines.len() <= SERIES_BUDGET, "{}", lines.len());
        assert_eq!(sum(&lines, &["plumbline_removed_api_uses{"]), 10_000);
        assert_eq!(sum(&lines, &["plumbline_findings{"]), 10_000);
        assert_eq!(sum(&lines, &["plumbline_findings{", r#"severity="critical""#]), 3_333);
        assert_eq!(sum(&lines, &[INFO, r#"severity="critical""#]), 200);
        assert_eq!(sum(&lines, &["plumbline_findings_omitted{"]), 9_800);
        assert_eq!(sum(&lines, &["plumbline_untracked_findings{"]), 6_666 - 200 - 300);
        let of_team = sum(&lines, &["plumbline_findings{", r#"team="team-0""#]);
        assert!(teams > 1 || of_team == 10_000, "{of_team}");
    }
}

#[test]
fn a_new_finding_is_named_however_old_its_fault_and_the_one_that_makes_room_is_tracked() {
    let exporter = Exporter::new();
    let mut findings = orphans(0..260);
    let before = exporter.scrape(&snapshot(200, findings.clone()), "plumbline_");
    let since = DateTime::from_timestamp(100, 0).unwrap();
    findings.push(Finding {
        id: format!("{}+", Finding::id_of(150)),
        since,
        ..findings[0].clone()
    });
    let after = exporter.scrape(&snapshot(200, findings.clone()), "plumbline_");
    assert_eq!(sum(&after, &[INFO, "+\""]), 1);
    let lost =
        |&number: &u64| has_series(&before, INFO, number) && !has_series(&after, INFO, number);
    let [displaced] = (0..260).filter(lost).collect::<Vec<_>>()[..] else {
        panic!("one made room")
    };
    assert!(has_series(&after, REPORTER, displaced));

    findings.remove(displaced as usize);
    assert!(!has_series(&exporter.scrape(&snapshot(200, findings), REPORTER), REPORTER, displaced));
}

#[test]
fn a_finding_that_was_named_is_tracked_first_even_if_the_ledger_keeps_only_its_id() {
    let exporter = Exporter::new();
    exporter.scrape(&snapshot(1, orphans(5_000..5_001)), "");
    let mut crowded = snapshot(1, orphans(0..1_000));
    crowded.unlisted =
        vec![Unlisted { key: 5_000, check: "orphaned-child", severity: Severity::Warning }];
    let lines = exporter.scrape(&crowded, "plumbline_");
    assert!(has_series(&lines, REPORTER, 5_000));
    assert_eq!(sum(&lines, &[r#"once_named="false""#]), 700);
    assert_eq!(sum(&lines, &[r#"once_named="true""#]), 0);
}

#[test]
fn the_rules_are_told_when_findings_that_were_named_cannot_all_be_tracked() {
    let exporter = Exporter::new();
    exporter.scrape(&snapshot(500, orphans(0..500)), "");
    let lines = exporter.scrape(&snapshot(10, orphans(0..500)), "plumbline_untracked");
    assert_eq!(sum(&lines, &[r#"once_named="true""#]), 190);
}

#[test]
fn a_group_that_alerts_keeps_its_series_when_others_crowd_in() {
    let exporter = Exporter::new();
    let before = exporter.scrape(&snapshot(0, orphans(900..950)), "plumbline_findings_omitted");
    let after = exporter.scrape(&snapshot(0, orphans(0..950)), "plumbline_findings_omitted");
    assert!(before.iter().all(|line| after.contains(line)));
    assert_eq!(sum(&after, &[r#"namespace="(other)""#, r#"team="sales""#]), 890);
}

#[test]
fn a_fix_is_never_cut_short_and_has_no_destructive_or_altered_command() {
    let advice = |text: &str, command: &str, destructive| {
        let fix = Fix { text: text.into(), command: Some(command.into()), destructive };
        let findings = vec![Finding { fix, ..finding("orphaned-child", "web", 1) }];
        scrape(&snapshot(1, findings), "plumbline_finding_fix_info").concat()
    };
    let long = "Look. ".repeat(100);
    let shown = advice(&long, "kubectl get pods", false);
    assert!(shown.contains(&format!(r#"fix="{long}",command="kubectl get pods""#)), "{shown}");
    for (command, destructive) in
        [("kubectl delete pods/web", true), ("kubectl get\npods", false), (&"x".repeat(999), false)]
    {
        let shown = advice("Look.", command, destructive);
        assert!(shown.contains(r#"on the finding's page.",command="""#), "{shown}");
    }
    let shown = advice(&long.repeat(2), "kubectl get pods", false);
    assert!(shown.contains(r#"fix="",command="""#), "{shown}");
}
