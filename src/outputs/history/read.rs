//! Reads the stored findings. A filter's values reach SQLite only as bound parameters.

use std::cell::RefCell;
use std::sync::Arc;

use memchr::memmem::Finder;
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};

use super::error::Result;
use super::rows::{self, QUOTES_UNMASKED, RowId};
use super::schema::member;
use crate::checkpoint::Parts;
use crate::engine::ledger::Tracked;
use crate::finding::{Evidence, Finding, Severity};
use crate::outputs::filter::{CLUSTER_SCOPED, Filter, State, searched_words};
use crate::outputs::record::{Episode, Listing, Record};

/// In one record.
const MAX_EPISODES: i64 = 200;
const MAX_CHANGES: usize = 200;
const WITHHELD: &str =
    "The full cause is withheld: it was recorded before evidence.messages was false.";

/// What the last process left.
#[derive(Default)]
pub struct Restored {
    /// Empty for a new file, and for one that cannot be read.
    pub checkpoint: Parts,
    pub firing: Vec<Tracked>,
}

/// The episodes that a filter picks, apart from those that the snapshot has.
pub struct Selection {
    pub filter: Filter,
    /// The ids of the snapshot's findings, as a JSON array.
    pub in_snapshot: String,
}

/// An episode's times, in seconds since 1970.
pub struct Span {
    pub since: i64,
    pub ended: Option<i64>,
    pub severity: Severity,
}

pub struct Reading<'a> {
    pub database: &'a Connection,
    pub shows_messages: bool,
    /// The rows that were left out of the answer.
    pub damaged: RefCell<Vec<RowId>>,
}

impl Reading<'_> {
    pub fn restored(&self) -> Result<Restored> {
        let mut parts = self.database.prepare("SELECT name, value FROM checkpoint")?;
        let parts = parts.query_and_then([], |row| {
            let name = String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into_owned();
            Ok((name, row.get_ref(1)?.as_bytes()?.to_vec()))
        })?;
        let mut open = self.database.prepare("SELECT episode FROM episodes WHERE ended IS NULL")?;
        let firing = open.query_and_then([], |row| self.stored(row.get(0)?))?;
        Ok(Restored {
            checkpoint: parts.collect::<Result<_>>()?,
            firing: firing.filter_map(Result::transpose).collect::<Result<_>>()?,
        })
    }

    pub fn list(&self, selection: &Selection, offset: usize, limit: usize) -> Result<Listing> {
        let (mut total, mut page) = (0, Vec::<i64>::new());
        self.scan(selection, "episode", |row| {
            if total >= offset && page.len() < limit {
                page.push(row.get(0)?);
            }
            total += 1;
            Ok(())
        })?;
        let mut findings = Vec::new();
        for episode in page {
            match self.finding(episode)? {
                Some(finding) => findings.push(Arc::new(finding)),
                None => total -= 1,
            }
        }
        Ok(Listing { findings, total })
    }

    pub fn spans(&self, selection: &Selection, mut visit: impl FnMut(Span)) -> Result<()> {
        self.scan(selection, "since, ended, severity", |row| {
            let severity = match row.get_ref(2)?.as_bytes()? {
                b"critical" => Severity::Critical,
                b"info" => Severity::Info,
                _ => Severity::Warning,
            };
            visit(Span { since: row.get(0)?, ended: row.get(1)?, severity });
            Ok(())
        })
    }

    /// Newest first. The words are searched here, because SQLite's `instr` takes several times as long.
    fn scan(
        &self,
        selection: &Selection,
        columns: &str,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let wanted: Vec<Finder> = selection.filter.words.iter().map(Finder::new).collect();
        let searched = if wanted.is_empty() { "" } else { ", episode, may_quote, words" };
        let Conditions { clauses, values } = Conditions::of(selection)?;
        let mut query = self.database.prepare(&format!(
            "SELECT {columns}{searched} FROM episodes NOT INDEXED WHERE {} ORDER BY episode DESC",
            clauses.join(" AND ")
        ))?;
        let last = query.column_count() - 1;
        let mut rows = query.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            if wanted.is_empty() || self.has_words(row, last, &wanted)? {
                visit(row)?;
            }
        }
        Ok(())
    }

    /// The row ends in `episode`, `may_quote` and `words`. The cause's words are the second line.
    fn has_words(&self, row: &Row, last: usize, wanted: &[Finder]) -> Result<bool> {
        let has_all = |words: &[u8]| wanted.iter().all(|word| word.find(words).is_some());
        let (words, quotes): (_, i64) = (row.get_ref(last)?.as_bytes()?, row.get(last - 1)?);
        let names = || &words[..memchr::memchr(b'\n', words).unwrap_or(0)];
        if quotes != 0 && !self.shows_messages {
            return Ok(has_all(names()));
        }
        if quotes == QUOTES_UNMASKED && has_all(words) && !has_all(names()) {
            let masked = self.finding(row.get(last - 2)?)?;
            return Ok(masked.is_some_and(|finding| has_all(searched_words(&finding).as_bytes())));
        }
        Ok(has_all(words))
    }

    fn stored(&self, episode: i64) -> Result<Option<Tracked>> {
        let stored = rows::finding(self.database, episode)?;
        if stored.is_none() {
            self.damaged.borrow_mut().push(RowId::Episode(episode));
        }
        Ok(stored)
    }

    fn finding(&self, episode: i64) -> Result<Option<Finding>> {
        let Some(Tracked { finding, may_quote, .. }) = self.stored(episode)? else {
            return Ok(None);
        };
        let mut finding = Arc::unwrap_or_clone(finding);
        // Only the snapshot knows whether a finding that has not ended is still firing.
        finding.stale |= finding.ended.is_none();
        if may_quote && !self.shows_messages {
            finding.cause.clone_from(&finding.short_cause);
            finding.evidence.iter_mut().for_each(cut_message);
            finding.unread_evidence.push(WITHHELD.to_owned());
        }
        Ok(Some(finding))
    }

    pub fn record(&self, id: &str) -> Result<Option<Record>> {
        let mut latest = self.database.prepare(
            "SELECT episode, may_quote, changes_omitted, (SELECT count(*) FROM episodes WHERE id = ?1)
             FROM episodes JOIN findings USING (episode) WHERE id = ?1 ORDER BY episode DESC LIMIT ?2",
        )?;
        let mut rows = latest.query((id, MAX_EPISODES))?;
        let mut record = Record::default();
        while let Some(row) = rows.next()? {
            let (episode, may_quote) = (row.get(0)?, row.get(1)?);
            let Some(finding) = self.finding(episode)?.filter(|it| it.id == id) else { continue };
            record.episodes.push(Episode::of(&finding));
            if record.episodes.len() == 1 {
                record.finding = Arc::new(finding);
            }
            record.changes_omitted += u64::from(row.get::<_, u32>(2)?);
            let stored = u64::from(row.get::<_, u32>(3)?);
            record.episodes_omitted = stored.saturating_sub(record.episodes.len() as u64);
            self.add_changes(&mut record, episode, may_quote)?;
        }
        record.episodes.reverse();
        record.changes.reverse();
        Ok(Some(record).filter(|record| !record.episodes.is_empty()))
    }

    /// Newest first.
    fn add_changes(&self, record: &mut Record, episode: i64, may_quote: bool) -> Result<()> {
        let query = "SELECT number, change FROM changes WHERE episode = ? ORDER BY number DESC";
        let mut query = self.database.prepare(query)?;
        let mut rows = query.query([episode])?;
        while let Some(row) = rows.next()? {
            if record.changes.len() == MAX_CHANGES {
                record.changes_omitted += 1;
                continue;
            }
            let Some(mut change) = rows::change(episode, row.get_ref(1)?) else {
                self.damaged.borrow_mut().push(RowId::Change(row.get(0)?));
                record.changes_omitted += 1;
                continue;
            };
            if may_quote && !self.shows_messages {
                change.cause.clear();
                change.evidence.iter_mut().for_each(cut_message);
            }
            record.changes.push(change);
        }
        Ok(())
    }
}

/// For a record that was stored while `evidence.messages` allowed them. A message follows a colon.
fn cut_message(evidence: &mut Evidence) {
    evidence.text.truncate(evidence.text.find(": ").unwrap_or(evidence.text.len()));
}

/// [`Filter::matches`] in SQL, apart from the words.
#[derive(Default)]
struct Conditions {
    clauses: Vec<String>,
    values: Vec<Value>,
}

impl Conditions {
    fn of(Selection { filter, in_snapshot }: &Selection) -> Result<Self> {
        let mut all = Self::default();
        let since = filter.since.map_or(i64::MIN, |since| since.timestamp());
        let mut states: Vec<(&str, Value)> = vec![("ended >= ?", since.into())];
        if filter.state == State::All && !filter.is_in_future {
            let open = "ended IS NULL AND id NOT IN (SELECT value FROM json_each(?))";
            states.push((open, in_snapshot.clone().into()));
        }
        all.any_of(states);
        all.any_of(filter.until.map(|until| ("since <= ?", until.timestamp().into())));
        all.any_of(filter.checks.iter().map(|check| ("check_name = ?", text(check))));
        all.any_of(
            filter.severities.iter().map(|severity| ("severity = ?", text(severity.name()))),
        );
        let places = filter.namespaces.iter().map(|namespace| match namespace.as_str() {
            CLUSTER_SCOPED => Ok(("is_cluster_scoped = ?", Value::Integer(1))),
            _ => Ok(("instr(namespaces, ?)", Value::Text(member(namespace)?))),
        });
        all.any_of(places.collect::<Result<Vec<_>>>()?);
        for label in &filter.labels {
            all.any_of([("instr(labels, ?)", Value::Text(member(label)?))]);
        }
        Ok(all)
    }

    /// Adds no condition if there are no choices.
    fn any_of(&mut self, choices: impl IntoIterator<Item = (&'static str, Value)>) {
        let (clauses, values): (Vec<&str>, Vec<Value>) = choices.into_iter().unzip();
        if !clauses.is_empty() {
            self.clauses.push(format!("({})", clauses.join(" OR ")));
            self.values.extend(values);
        }
    }
}

fn text(value: &str) -> Value {
    Value::Text(value.to_owned())
}
