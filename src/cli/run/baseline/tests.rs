use tokio::sync::mpsc::unbounded_channel;

use super::*;
use crate::engine::ledger::Tracked;
use crate::finding::snapshot::CoverageReport;

fn at(second: i64) -> Wall {
    Wall::from_timestamp(second, 0).unwrap()
}

fn begun() -> Baseline {
    let engine = Engine::new(Arc::default(), Default::default());
    Baseline::begin(&engine, Now::new(Duration::ZERO, at(100)), Vec::new(), unbounded_channel().1)
}

#[test]
fn a_finding_ends_when_the_ledger_says_so_and_not_by_falling_beyond_the_cap() {
    let (subscriber, transitions) = unbounded_channel();
    let mut baseline = Baseline { transitions, ..begun() };
    let finding = |id: &str| Arc::new(Finding { id: id.into(), ..Finding::default() });
    let findings = vec![finding("fixed"), finding("displaced")];
    baseline.note(&Snapshot { findings, ..Snapshot::default() });
    let mut tracked = Tracked { finding: finding("fixed"), ..Tracked::default() };
    tracked.end(at(150), None, None);
    subscriber.send(vec![Transition { kind: None, at: at(150), tracked }]).unwrap();
    let report = baseline.sum_up(&Snapshot::default());
    let ends = BTreeMap::from_iter(report.findings.iter().map(|it| (it.id.as_str(), it.ended)));
    assert_eq!(ends, [("displaced", None), ("fixed", Some(at(150)))].into());
}

#[test]
fn more_of_an_old_fault_is_new_where_it_means_more_objects() {
    let mut baseline = begun();
    baseline.suspect_before.insert("old".to_owned(), 2);
    let is_old = |check, count| {
        baseline.was_there_before(&Finding { id: "old".into(), check, count, ..Finding::default() })
    };
    assert!(is_old("force-delete", 2) && is_old("removed-api", 900));
    assert!(!is_old("force-delete", 3) && !is_old("broken-owner-reference", 3));
}

#[test]
fn an_outage_during_the_run_is_reported_and_a_blink_is_not() {
    let complete_after = |seconds: i64| {
        let mut baseline = begun();
        baseline.note_gaps(&[Gap::new("pods", GapReason::Unavailable, "refused")], at(100));
        let coverage = CoverageReport { complete: true, gaps: Vec::new() };
        let last = Snapshot { generated_at: at(100 + seconds), coverage, ..Snapshot::default() };
        baseline.sum_up(&last).coverage.complete
    };
    assert!(complete_after(3));
    assert!(!complete_after(60));
}

#[test]
fn a_teardown_is_no_gap_but_what_was_blind_before_it_is() {
    let down = |resource| Gap::new(resource, GapReason::Unavailable, "refused");
    let forbidden = Gap::new("roles", GapReason::Forbidden, "may not list");
    let gaps_after = |history: &[(i64, Vec<Gap>)]| {
        let mut baseline = begun();
        for (second, gaps) in history {
            baseline.note_gaps(gaps, at(*second));
        }
        let mut last = Snapshot { generated_at: at(900), ..Snapshot::default() };
        last.coverage.gaps = history.last().unwrap().1.clone();
        baseline.excuse_teardown(&mut last, at(300));
        let coverage = baseline.sum_up(&last).coverage;
        assert_eq!(coverage.complete, coverage.gaps.is_empty());
        Vec::from_iter(coverage.gaps.into_iter().map(|gap| gap.resource))
    };
    let teardown = (301, vec![down("pods"), down("nodes")]);
    assert_eq!(gaps_after(&[(100, vec![]), teardown.clone()]), [""; 0]);
    assert_eq!(gaps_after(&[(300, vec![]), (300, vec![down("pods")])]), [""; 0]);
    assert_eq!(gaps_after(&[(100, vec![]), (295, vec![down("pods")]), teardown.clone()]), [""; 0]);
    assert_eq!(gaps_after(&[(100, vec![]), (200, vec![down("pods")]), teardown.clone()]), ["pods"]);
    let healed = [(100, vec![]), (150, vec![down("nodes")]), (190, vec![]), teardown.clone()];
    assert_eq!(gaps_after(&healed), ["nodes"]);
    assert_eq!(gaps_after(&[(290, vec![down("pods")]), teardown]), ["pods"]);
    let denied = [(100, vec![]), (299, vec![forbidden]), (301, vec![down("roles")])];
    assert_eq!(gaps_after(&denied), ["roles"]);
    let full = Gap::new("suspicions", GapReason::Capped, "no room");
    assert_eq!(gaps_after(&[(100, vec![]), (301, vec![full, down("pods")])]), ["suspicions"]);
}

#[test]
fn the_outages_of_one_resource_add_up() {
    let gaps_after = |resources: [&str; 3]| {
        let mut baseline = begun();
        for (start, resource) in [100, 200, 300].into_iter().zip(resources) {
            baseline.note_gaps(&[Gap::new(resource, GapReason::Unavailable, "503")], at(start));
            baseline.note_gaps(&[], at(start + 20));
        }
        baseline.sum_up(&Snapshot::default()).coverage.gaps
    };
    let detail = format!("for {} of the run: 503", crate::format::span(Duration::from_secs(60)));
    assert_eq!(gaps_after(["pods"; 3]), [Gap::new("pods", GapReason::Unavailable, detail)]);
    assert_eq!(gaps_after(["pods", "nodes", "events"]), []);
}

#[test]
fn an_ended_finding_that_finds_no_room_still_decides_the_exit_code() {
    use crate::finding::Severity;
    let snapshot = |ids: std::ops::Range<usize>, severity| {
        let finding = |id: usize| Finding {
            id: id.to_string(),
            check: "force-delete",
            severity,
            ..Finding::default()
        };
        Snapshot { findings: ids.map(finding).map(Arc::new).collect(), ..Snapshot::default() }
    };
    let mut baseline = begun();
    baseline.note(&snapshot(0..MAX_KEPT, Severity::Info));
    baseline.note(&snapshot(MAX_KEPT..MAX_KEPT + 1, Severity::Critical));
    let report = baseline.sum_up(&Snapshot::default());
    assert_eq!((report.findings.len(), report.omitted["force-delete"]), (MAX_KEPT, 1));
    assert!(report.tally.keys().any(|key| key.severity == Severity::Critical));
}
