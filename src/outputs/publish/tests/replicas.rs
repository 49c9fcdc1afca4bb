//! Replicas that share one report, on a made-up clock.

use chrono::TimeDelta;

use crate::finding::{Finding, ObjectRef, Severity};
use crate::model::time::Wall;
use crate::outputs::publish::merge::{MAX_MERGED, OwnResults};
use crate::outputs::publish::plan::{MAX_RESULTS, Visibility};
use crate::outputs::publish::report::ReportResult;
use crate::outputs::publish::tenant::Notice;

fn start() -> Wall {
    "2026-01-01T14:00:00Z".parse().unwrap()
}

fn result(id: &str, change: impl FnOnce(&mut Finding)) -> ReportResult {
    let object = ObjectRef::new("example.com/v1", "Widget", "shop", id);
    let mut finding = Finding { id: id.to_owned(), object, ..Finding::default() };
    change(&mut finding);
    ReportResult::new("shop", &finding, &Notice::unabridged(&finding))
}

fn results(ids: &[&str]) -> Vec<ReportResult> {
    ids.iter().map(|id| result(id, |_| ())).collect()
}

struct Replica {
    own_results: OwnResults,
    wanted: Vec<ReportResult>,
    visibility: Visibility,
}

struct Stage {
    stored: Vec<ReportResult>,
    replicas: Vec<Replica>,
    now: Wall,
}

impl Stage {
    fn new<const N: usize>(views: [Vec<ReportResult>; N]) -> Self {
        let mut stage = Self { stored: Vec::new(), replicas: Vec::new(), now: start() };
        views.into_iter().for_each(|wanted| stage.join(wanted));
        stage.run(5);
        stage
    }

    fn join(&mut self, wanted: Vec<ReportResult>) {
        let visibility = Visibility { is_settled: true, ..Visibility::default() };
        self.replicas.push(Replica {
            own_results: OwnResults::inheriting(&self.stored),
            wanted,
            visibility,
        });
    }

    fn restart(&mut self, wanted: Vec<ReportResult>) -> &mut Visibility {
        self.replicas.clear();
        self.join(wanted);
        &mut self.replicas[0].visibility
    }

    /// Returns the number of writes.
    fn run(&mut self, seconds: u32) -> usize {
        let mut writes = 0;
        for _ in 0..seconds / 5 {
            self.now += TimeDelta::seconds(5);
            for Replica { own_results, wanted, visibility } in &mut self.replicas {
                let (results, next) = own_results.merge(&self.stored, wanted, visibility, self.now);
                writes += usize::from(results != self.stored);
                self.stored = results;
                *own_results = next;
            }
        }
        writes
    }

    fn ids(&self) -> Vec<&str> {
        self.stored.iter().map(ReportResult::id).collect()
    }
}

#[test]
fn replicas_whose_views_differ_settle_on_the_union_and_write_once_an_hour() {
    let worded = |cause: &str| result("both", |finding| finding.cause = cause.to_owned());
    let mut stage = Stage::new([
        vec![worded("since 14:00:01"), result("only-a", |_| ())],
        vec![worded("since 14:00:02"), result("only-b", |_| ())],
    ]);
    assert_eq!(stage.run(3500), 0);
    for _ in 0..5 {
        assert_eq!(stage.run(3600), 2);
        assert_eq!(stage.ids(), ["both", "only-a", "only-b"]);
    }
}

#[test]
fn a_fix_is_removed_once_though_one_replica_lags_or_is_blind() {
    for (is_stale, lag) in [(false, 15), (true, 3000)] {
        let mut stage = Stage::new([results(&["x"]), results(&["x"])]);
        stage.replicas[0].wanted.clear();
        stage.replicas[1].wanted[0].is_stale = is_stale;
        assert_eq!(stage.run(lag), 1);
        stage.replicas[1].wanted.clear();
        assert_eq!((stage.run(60), stage.ids()), (0, vec![]));
    }
}

#[test]
fn a_result_that_one_replica_still_has_comes_back_once_and_stays() {
    let mut stage = Stage::new([results(&["x"])]);
    stage.join(Vec::new());
    assert_eq!((stage.run(3000), stage.ids()), (2, vec!["x"]));
}

#[test]
fn a_deleted_report_is_restored() {
    let mut stage = Stage::new([results(&["x"]), results(&["x"])]);
    stage.stored.clear();
    assert_eq!((stage.run(60), stage.ids()), (1, vec!["x"]));
}

#[test]
fn the_result_of_a_replica_that_has_gone_is_removed_in_the_end() {
    let mut stage = Stage::new([results(&[]), results(&["x"])]);
    stage.replicas.pop();
    stage.run(3600);
    assert_eq!(stage.ids(), ["x"]);
    stage.run(3600);
    assert!(stage.stored.is_empty());
}

#[test]
fn what_was_fixed_during_a_restart_goes_only_once_the_new_process_can_tell() {
    let doubts: [fn(&mut Visibility); 3] = [
        |visibility| visibility.is_settled = false,
        |visibility| visibility.is_blind = true,
        |visibility| visibility.unseen_kinds = ["Widget".to_owned()].into(),
    ];
    for doubt in doubts {
        let mut stage = Stage::new([results(&["fixed", "lasting"])]);
        doubt(stage.restart(results(&["lasting"])));
        stage.run(4 * 3600);
        assert_eq!(stage.ids(), ["fixed", "lasting"]);
        stage.replicas[0].visibility = Visibility { is_settled: true, ..Visibility::default() };
        stage.run(5);
        assert_eq!(stage.ids(), ["lasting"]);
    }
}

#[test]
fn an_incident_outlives_a_restart_until_it_expires() {
    let expires = Some(start() + TimeDelta::minutes(30));
    let mut stage = Stage::new([vec![result("x", |finding| finding.expires = expires)]]);
    stage.restart(Vec::new());
    assert_eq!(stage.run(1700), 0);
    assert_eq!((stage.run(200), stage.ids()), (1, vec![]));
}

#[test]
fn changing_figures_are_written_once_a_minute_and_a_new_severity_at_once() {
    let mut stage = Stage::new([results(&["x"])]);
    let mut writes = 0;
    for count in 1..=120 {
        stage.replicas[0].wanted = vec![result("x", |finding| finding.count = count)];
        writes += stage.run(5);
    }
    assert_eq!(writes, 10);
    stage.replicas[0].wanted = vec![result("x", |finding| finding.severity = Severity::Critical)];
    assert_eq!((stage.run(5), &*stage.stored[0].severity), (1, "critical"));
}

#[test]
fn restarts_that_can_remove_nothing_do_not_grow_a_report_without_end() {
    let mut stage = Stage::new([]);
    for process in 0..5 {
        let wanted = (0..MAX_RESULTS).map(|number| result(&format!("{process}-{number}"), |_| ()));
        stage.restart(wanted.collect()).is_blind = true;
        stage.run(5);
    }
    assert_eq!(stage.stored.len(), MAX_MERGED);
    assert_eq!(stage.ids().iter().filter(|id| id.starts_with("4-")).count(), MAX_RESULTS);
}

#[test]
fn a_result_is_new_to_policy_reporter_only_when_its_severity_changes() {
    let id = |change: fn(&mut Finding)| result("x", change).properties.result_id;
    assert_eq!(id(|_| ()), id(|finding| (finding.count, finding.summary) = (30, "anew".into())));
    assert_ne!(id(|_| ()), id(|finding| finding.severity = Severity::Critical));
}

#[test]
fn the_worst_come_first_with_the_severities_of_either_crd() {
    let of = |id, severity| result(id, |finding| finding.severity = severity);
    let all =
        vec![of("a", Severity::Info), of("b", Severity::Warning), of("c", Severity::Critical)];
    let older = all.iter().map(ReportResult::with_older_severity).collect();
    for (wanted, names) in
        [(all, ["critical", "medium", "info"]), (older, ["high", "medium", "low"])]
    {
        let stored = Stage::new([wanted]).stored;
        assert_eq!(Vec::from_iter(stored.iter().map(|result| &result.severity)), names);
    }
}
