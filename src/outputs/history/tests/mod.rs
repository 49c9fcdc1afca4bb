mod bad_input;
mod bounds;
mod clocks;
mod disks;
mod filters;
mod format;
mod largest;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::TimeDelta;

use super::error::OpenError;
use super::{History, Restored, View};
use crate::checkpoint::Parts;
use crate::checks::descriptors;
use crate::engine::ledger::{Tracked, Transition};
use crate::finding::ChangeKind;
use crate::finding::snapshot::Snapshot;
use crate::finding::{Actor, EndReason, Evidence, EvidenceSource, Finding, ObjectRef};
use crate::model::time::{Now, Wall};
use crate::outputs::filter::Filter;
use crate::outputs::record::{Listing, Record, Records};
use crate::tests::world::config;

const MESSAGE: &str = "the-bucket-is-not-empty";

fn at(seconds: i64) -> Wall {
    "2026-01-01T00:00:00Z".parse::<Wall>().unwrap() + TimeDelta::seconds(seconds)
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

fn finding(number: u64) -> Finding {
    let object = ObjectRef::new("example.com/v1", "Bucket", "shop", &format!("bucket-{number}"));
    let text = format!("Ready is False (DeleteFailed): {MESSAGE}");
    let source = EvidenceSource::Condition;
    Finding {
        id: Finding::id_of(number),
        check: "stuck-deletion",
        reason: "finalizer",
        namespace: "shop".into(),
        namespaces: ["shop".into()].into(),
        count: 1,
        summary: format!("{object} is stuck."),
        cause: format!("Its controller says: {MESSAGE}"),
        short_cause: "finalizer example.com/empty".into(),
        actors: vec![Actor::manager("bucket-operator")],
        evidence: vec![Evidence { source, object: object.clone(), text, at: None, file: None }],
        labels: [("team".into(), "payments".into())].into(),
        since: at(0),
        object,
        ..Finding::default()
    }
}

fn ended(finding: Finding, seconds: i64) -> Finding {
    let ended_detail = Some("It was fixed.".to_owned());
    Finding {
        ended: Some(at(seconds)),
        ended_because: Some(EndReason::Fixed),
        ended_detail,
        ..finding
    }
}

fn transition(kind: ChangeKind, finding: Finding) -> Transition {
    let at = finding.ended.unwrap_or(finding.since);
    let basis = [("buckets.example.com".into(), "shop".into())].into();
    Transition {
        kind: Some(kind),
        at,
        tracked: Tracked { finding: finding.into(), basis, may_quote: true },
    }
}

fn parts(parts: &[(&str, &str)]) -> Parts {
    parts.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
}

/// A history on a clock that a test sets, with a snapshot that a test fills.
struct Rig {
    history: History,
    clock: Arc<Mutex<Option<Now>>>,
    snapshot: Snapshot,
}

impl Rig {
    fn try_open(folder: Option<&Path>, yaml: &str) -> Result<Self, OpenError> {
        Self::open_at(folder, yaml, Some(0))
    }

    /// `seconds` is the server's time, if it has answered.
    fn open_at(folder: Option<&Path>, yaml: &str, seconds: Option<i64>) -> Result<Self, OpenError> {
        let clock = Arc::new(Mutex::new(seconds.map(|it| Now::new(Duration::ZERO, at(it)))));
        let shared = clock.clone();
        let history = History::open(folder, &config(yaml), move || *shared.lock().unwrap())?;
        let snapshot = Snapshot { generated_at: at(1000), ..Snapshot::default() };
        Ok(Self { history, clock, snapshot })
    }

    fn on_disk(folder: &Path) -> Self {
        Self::try_open(Some(folder), "").unwrap()
    }

    fn in_memory(yaml: &str) -> Self {
        Self::try_open(None, yaml).unwrap()
    }

    fn set_clock(&self, seconds: i64) {
        self.set_clocks(seconds as u64, seconds);
    }

    /// How long the process has run, and what time the server says it is.
    fn set_clocks(&self, running: u64, server: i64) {
        *self.clock.lock().unwrap() = Some(Now::new(Duration::from_secs(running), at(server)));
        self.restored();
    }

    fn add(&self, kind: ChangeKind, finding: Finding) {
        self.history.record(vec![transition(kind, finding)]);
    }

    /// Its start and its end.
    fn add_ended(&self, finding: Finding, seconds: i64) {
        self.add(ChangeKind::Started, finding.clone());
        self.add(ChangeKind::Ended, ended(finding, seconds));
    }

    fn view(&self) -> View<'_> {
        View { snapshot: &self.snapshot, history: Some(&self.history) }
    }

    fn list(&self, query: &str) -> Listing {
        self.view().list(&filter(query)).unwrap()
    }

    fn record(&self, number: u64) -> Option<Record> {
        self.view().record(&Finding::id_of(number)).unwrap()
    }

    fn restored(&self) -> Restored {
        wait(self.history.restored()).unwrap()
    }

    fn gap(&self) -> String {
        self.history.gap().map(|gap| gap.detail).unwrap_or_default()
    }

    /// Holds the writer up, as a slow disk does, until the result is dropped.
    fn stall(&self) -> std::sync::mpsc::Sender<()> {
        let (release, released) = std::sync::mpsc::channel();
        let (begin, begun) = std::sync::mpsc::channel();
        let stall = move |_: &mut _| {
            begin.send(()).unwrap();
            let _ = released.recv();
        };
        self.history.submit(stall, drop);
        begun.recv().unwrap();
        release
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = wait(self.history.close());
    }
}

fn filter(query: &str) -> Filter {
    Filter::parse(query, &descriptors(), at(1000)).unwrap()
}

fn kinds(record: &Record) -> Vec<ChangeKind> {
    record.changes.iter().map(|change| change.kind).collect()
}

#[test]
fn every_episode_of_an_id_is_kept_with_its_changes_evidence_and_actors() {
    use ChangeKind::*;
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::on_disk(folder.path());
    rig.add(Started, finding(1));
    rig.add(Changed, Finding { count: 2, ..finding(1) });
    rig.add(Ended, ended(Finding { count: 2, ..finding(1) }, 10));
    let again = Finding { since: at(20), ..finding(1) };
    rig.add(Started, again.clone());
    drop(rig);

    let mut rig = Rig::on_disk(folder.path());
    assert_eq!(rig.restored().firing, [transition(Started, again.clone()).tracked]);
    let record = rig.record(1).unwrap();
    assert_eq!(*record.finding, Finding { stale: true, ..again.clone() });
    let spans = record.episodes.iter().map(|episode| (episode.since, episode.ended, episode.count));
    assert_eq!(Vec::from_iter(spans), [(at(0), Some(at(10)), 2), (at(20), None, 1)]);
    assert_eq!(kinds(&record), [Started, Changed, Ended, Started]);
    assert_eq!(
        (&record.changes[1].evidence, &record.changes[1].actors),
        (&again.evidence, &again.actors)
    );
    assert_eq!(rig.record(2), None);

    rig.snapshot.findings.push(Arc::new(Finding { count: 7, ..again }));
    let record = rig.record(1).unwrap();
    assert_eq!((record.finding.count, record.finding.stale, record.episodes.len()), (7, false, 2));
    assert_eq!(["", "state=ended", "state=all"].map(|query| rig.list(query).total), [1, 1, 2]);
}

#[test]
fn checkpoints_merge_and_a_part_that_is_not_named_keeps_its_value() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::on_disk(folder.path());
    assert!(rig.history.is_durable() && rig.restored().checkpoint.is_empty());
    rig.history.checkpoint(parts(&[("a", "1"), ("b", "1"), ("c", "1")]));
    let stall = rig.stall();
    rig.history.checkpoint(parts(&[("a", "2"), ("b", "2")]));
    rig.history.checkpoint(parts(&[("a", "3")]));
    drop(stall);
    drop(rig);
    let restored = Rig::on_disk(folder.path()).restored();
    assert_eq!(restored.checkpoint, parts(&[("a", "3"), ("b", "2"), ("c", "1")]));
    assert!(!Rig::in_memory("").history.is_durable());
}

#[test]
fn messages_that_were_stored_are_neither_served_nor_searched_once_they_are_switched_off() {
    let rig = Rig::in_memory("");
    rig.add_ended(finding(1), 10);
    let served = || {
        let everything = (rig.record(1), rig.list("state=all").findings);
        serde_json::to_string(&everything).unwrap()
    };
    let found = |words: &str| rig.list(&format!("state=all&q={words}")).total;
    assert!(served().contains(MESSAGE) && found(MESSAGE) == 1);
    rig.history.reconfigure(&config("evidence: {messages: false}"));
    assert!(!served().contains(MESSAGE) && served().contains("DeleteFailed"), "{}", served());
    assert_eq!([MESSAGE, "bucket-1"].map(found), [0, 1]);
}

#[test]
fn a_timeline_counts_a_finding_in_every_span_in_which_it_fired() {
    let mut rig = Rig::in_memory("");
    rig.add_ended(Finding { since: at(-50), ..finding(1) }, 150);
    rig.add_ended(Finding { since: at(110), ..finding(2) }, 120);
    rig.add_ended(Finding { since: at(-50), ..finding(3) }, -1);
    let severity = crate::finding::Severity::Critical;
    rig.snapshot.findings.push(Arc::new(Finding { since: at(250), severity, ..finding(4) }));
    let step = Duration::from_secs(100);
    let buckets = rig.view().timeline(&filter("state=all"), at(0), step, 4).unwrap();
    let counts = buckets.iter().map(|bucket| [bucket.started, bucket.warning, bucket.critical]);
    assert_eq!(Vec::from_iter(counts), [[0, 1, 0], [1, 2, 0], [1, 0, 1], [0, 0, 1]]);
}
