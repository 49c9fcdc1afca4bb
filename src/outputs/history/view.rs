//! Joins a snapshot, which alone knows what fires now, with the history, which knows the rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::handle::History;
use super::read::{Selection, Span};
use crate::finding::snapshot::Snapshot;
use crate::finding::{EndReason, Finding, Severity};
use crate::model::time::Wall;
use crate::outputs::filter::{Filter, State};
use crate::outputs::names::Names;
use crate::outputs::record::{
    Bucket, Episode, HistoryStatus, Listing, Record, Records, Unavailable,
};

/// For a query that reaches into the history. What fires is bounded already, and comes whole.
const DEFAULT_LIMIT: usize = 200;

pub struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub history: Option<&'a History>,
}

impl View<'_> {
    /// A query that reaches into the history also picks what fires by the names that it had earlier.
    fn current(&self, filter: &Filter) -> Result<Vec<&Arc<Finding>>, Unavailable> {
        let (of_names, rest) = filter.split();
        let ids = match self.history {
            Some(history) if filter.state == State::All && of_names != Filter::default() => {
                history.query(move |reading| reading.open_ids(&of_names))?
            }
            _ => BTreeSet::new(),
        };
        let is_picked = |finding: &&Arc<Finding>| {
            if ids.contains(&finding.id) { &rest } else { filter }.matches(finding)
        };
        Ok(self.snapshot.findings.iter().filter(is_picked).collect())
    }

    /// `None` if the snapshot has all that the filter can pick.
    fn stored(&self, filter: &Filter) -> Option<(&History, Selection)> {
        let history = self.history.filter(|_| filter.state != State::Firing)?;
        let ids = self.snapshot.findings.iter().map(|finding| finding.id.as_str());
        let in_snapshot = ids.collect::<serde_json::Value>().to_string();
        Some((history, Selection { filter: filter.clone(), in_snapshot }))
    }
}

impl Records for View<'_> {
    fn status(&self) -> Option<HistoryStatus> {
        self.history.map(History::status)
    }

    fn list(&self, filter: &Filter) -> Result<Listing, Unavailable> {
        let stored = self.stored(filter);
        let limit =
            filter.limit.unwrap_or(if stored.is_some() { DEFAULT_LIMIT } else { usize::MAX });
        let current = self.current(filter)?;
        let page = current.iter().copied().skip(filter.offset).take(limit).cloned();
        let mut listing = Listing { findings: page.collect(), total: current.len() };
        if let Some((history, selection)) = stored {
            let offset = filter.offset.saturating_sub(current.len());
            let room = limit - listing.findings.len();
            let earlier = history.query(move |reading| reading.list(&selection, offset, room))?;
            listing.findings.extend(earlier.findings);
            listing.total += earlier.total;
        }
        Ok(listing)
    }

    fn timeline(
        &self,
        filter: &Filter,
        from: Wall,
        step: Duration,
        buckets: usize,
    ) -> Result<Vec<Bucket>, Unavailable> {
        let mut timeline = Timeline::new(from, step, buckets, self.snapshot.generated_at);
        if let Some((history, selection)) = self.stored(filter) {
            let empty = timeline;
            timeline = history.query(move |reading| {
                let mut timeline = empty.clone();
                reading.spans(&selection, |span| timeline.add(span))?;
                Ok(timeline)
            })?;
        }
        for finding in self.current(filter)? {
            let ended = finding.ended.map(|ended| ended.timestamp());
            timeline.add(Span {
                since: finding.since.timestamp(),
                ended,
                severity: finding.severity,
            });
        }
        Ok(timeline.buckets)
    }

    fn namespaces_and_teams(&self, filter: &Filter) -> Result<Names, Unavailable> {
        let Some(history) = self.history else { return Ok(Names::default()) };
        // The snapshot's findings too, for the namespaces and teams that they have lost.
        let selection = Selection { filter: filter.clone(), in_snapshot: "[]".to_owned() };
        history.query(move |reading| reading.namespaces_and_teams(&selection))
    }

    fn record(&self, id: &str) -> Result<Option<Record>, Unavailable> {
        let mut listed = self.snapshot.findings.iter().chain(&self.snapshot.ignored);
        let current = listed.find(|finding| finding.id == id);
        let id = id.to_owned();
        let stored = self.history.map(|history| history.query(move |reading| reading.record(&id)));
        let stored = stored.unwrap_or(Ok(None));
        let Some(current) = current else { return stored };
        // A failing disk must not hide what is firing.
        let mut record = stored.ok().flatten().unwrap_or_default();
        if current.ignored_because.is_none() {
            let same = (record.episodes)
                .pop_if(|episode| episode.ended.is_none() || episode.since == current.since);
            let had = same.map(|_| Names::of([&*record.finding]).with(record.also_had));
            record.also_had = had.unwrap_or_default().without(&Names::of([&**current]));
            record.episodes.push(Episode::of(current));
            record.finding = current.clone();
        } else if record.finding.ended_because == Some(EndReason::Ignored) {
            Arc::make_mut(&mut record.finding).ignored_because.clone_from(&current.ignored_because);
        } else {
            (record.finding, record.also_had) = (current.clone(), Names::default());
        }
        Ok(Some(record))
    }
}

#[derive(Clone)]
struct Timeline {
    from: i64,
    step: i64,
    now: i64,
    buckets: Vec<Bucket>,
}

impl Timeline {
    fn new(from: Wall, step: Duration, buckets: usize, now: Wall) -> Self {
        let step = Duration::from_secs(step.as_secs().max(1));
        let starts = std::iter::successors(Some(from), |start| Some(*start + step));
        let buckets =
            starts.take(buckets).map(|from| Bucket { from, ..Bucket::default() }).collect();
        Self { from: from.timestamp(), step: step.as_secs() as i64, now: now.timestamp(), buckets }
    }

    fn add(&mut self, Span { since, ended, severity }: Span) {
        let index = |time: i64| time.saturating_sub(self.from).div_euclid(self.step);
        let (first, last) = (index(since), index(ended.unwrap_or(self.now).max(since)));
        for index in first.max(0)..=last.min(self.buckets.len() as i64 - 1) {
            let bucket = &mut self.buckets[index as usize];
            bucket.started += u64::from(index == first);
            match severity {
                Severity::Critical => bucket.critical += 1,
                Severity::Warning => bucket.warning += 1,
                Severity::Info => bucket.info += 1,
            }
        }
    }
}
