//! Reads the stored findings. A filter's values reach SQLite only as bound parameters.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use memchr::memmem::Finder;
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};

use super::error::Result;
use super::rows::{self, QUOTES_UNMASKED, RowId};
use super::schema::{member, members};
use super::stored::Stored;
use crate::checkpoint::Parts;
use crate::engine::ledger::Tracked;
use crate::finding::{Evidence, Finding, Severity};
use crate::outputs::filter::{Filter, State, searched_words};
use crate::outputs::names::{self, CLUSTER_SCOPED, Names};
use crate::outputs::record::{Episode, Listing, Record};

/// In one record.
const MAX_EPISODES: i64 = 200;
const MAX_CHANGES: usize = 200;
/// Of namespaces, and of teams, for a menu. Those that were recorded last are kept.
const MAX_CHOICES: usize = 2000;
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
        let firing = open
            .query_and_then([], |row| Ok(self.stored(row.get(0)?)?.map(|stored| stored.tracked)))?;
        Ok(Restored {
            checkpoint: parts.collect::<Result<_>>()?,
            firing: firing.filter_map(Result::transpose).collect::<Result<_>>()?,
        })
    }

    /// What has not ended comes first, then the latest end.
    pub fn list(&self, selection: &Selection, offset: usize, limit: usize) -> Result<Listing> {
        let (mut total, mut latest) = (0, BinaryHeap::<Reverse<(i64, i64)>>::new());
        self.scan(Conditions::of(selection)?, "ended, episode", |row| {
            let ended: Option<i64> = row.get(0)?;
            let place = Reverse((ended.unwrap_or(i64::MAX), row.get(1)?));
            if latest.len() < offset.saturating_add(limit) {
                latest.push(place);
            } else if let Some(mut last) = latest.peek_mut().filter(|last| place < **last) {
                *last = place;
            }
            total += 1;
            Ok(())
        })?;
        let mut findings = Vec::new();
        for Reverse((_, episode)) in latest.into_sorted_vec().into_iter().skip(offset) {
            match self.finding(episode)? {
                Some(finding) => findings.push(Arc::new(finding)),
                None => total -= 1,
            }
        }
        Ok(Listing { findings, total })
    }

    pub fn spans(&self, selection: &Selection, mut visit: impl FnMut(Span)) -> Result<()> {
        self.scan(Conditions::of(selection)?, "since, ended, severity", |row| {
            let severity = match row.get_ref(2)?.as_bytes()? {
                b"critical" => Severity::Critical,
                b"info" => Severity::Info,
                _ => Severity::Warning,
            };
            visit(Span { since: row.get(0)?, ended: row.get(1)?, severity });
            Ok(())
        })
    }

    /// The ids of the episodes that have not ended, and that have had what the filter asks for.
    pub fn open_ids(&self, filter: &Filter) -> Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        self.scan(Conditions::of_open(filter)?, "id", |row| {
            ids.insert(String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into_owned());
            Ok(())
        })?;
        Ok(ids)
    }

    pub fn namespaces_and_teams(&self, selection: &Selection) -> Result<Names> {
        let mut columns: [BTreeSet<Vec<u8>>; 2] = Default::default();
        self.scan(Conditions::of(selection)?, "namespaces, labels", |row| {
            for (column, seen) in columns.iter_mut().enumerate() {
                for member in members(row.get_ref(column)?.as_bytes()?) {
                    if seen.len() < MAX_CHOICES && !seen.contains(member) {
                        seen.insert(member.to_vec());
                    }
                }
            }
            Ok(())
        })?;
        let [namespaces, labels] = columns;
        let namespaces = namespaces.iter().filter_map(|json| serde_json::from_slice(json).ok());
        let labels = labels.iter().filter_map(|json| serde_json::from_slice(json).ok());
        let labels = labels.map(|(name, value)| names::label((&name, &value)));
        Ok(Names { namespaces: namespaces.collect(), labels: labels.collect(), ..Names::default() })
    }

    /// The last recorded first. The words are searched here, because SQLite's `instr` takes several
    /// times as long.
    fn scan(
        &self,
        Conditions { index, clauses, values, words }: Conditions,
        columns: &str,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let wanted: Vec<Finder> = words.iter().map(Finder::new).collect();
        let searched = if wanted.is_empty() { "" } else { ", episode, may_quote, words" };
        let mut query = self.database.prepare(&format!(
            "SELECT {columns}{searched} FROM episodes {index} WHERE {} ORDER BY episode DESC",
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
            let words = masked.map(|finding| searched_words(&finding, &Names::of([&finding])));
            return Ok(words.is_some_and(|words| has_all(words.as_bytes())));
        }
        Ok(has_all(words))
    }

    fn stored(&self, episode: i64) -> Result<Option<Stored>> {
        let stored = rows::finding(self.database, episode)?;
        if stored.is_none() {
            self.damaged.borrow_mut().push(RowId::Episode(episode));
        }
        Ok(stored)
    }

    fn finding(&self, episode: i64) -> Result<Option<Finding>> {
        Ok(self.stored(episode)?.map(|stored| self.served(stored.tracked)))
    }

    fn served(&self, Tracked { finding, may_quote, .. }: Tracked) -> Finding {
        let mut finding = Arc::unwrap_or_clone(finding);
        // Only the snapshot knows whether a finding that has not ended is still firing.
        finding.stale |= finding.ended.is_none();
        if may_quote && !self.shows_messages {
            finding.cause.clone_from(&finding.short_cause);
            finding.evidence.iter_mut().for_each(cut_message);
            finding.unread_evidence.push(WITHHELD.to_owned());
        }
        finding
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
            let stored = self.stored(episode)?.filter(|stored| stored.tracked.finding.id == id);
            let Some(stored) = stored else { continue };
            let finding = self.served(stored.tracked.clone());
            record.episodes.push(Episode::of(&finding));
            if record.episodes.len() == 1 {
                record.also_had = stored.names().without(&Names::of([&finding]));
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
struct Conditions<'a> {
    /// How the table is to be read.
    index: &'static str,
    clauses: Vec<String>,
    values: Vec<Value>,
    words: &'a [String],
}

impl<'a> Conditions<'a> {
    fn of(Selection { filter, in_snapshot }: &'a Selection) -> Result<Self> {
        let mut all = Self::in_any_state(filter, "NOT INDEXED")?;
        let since = filter.since.map_or(i64::MIN, |since| since.timestamp());
        let mut states: Vec<(&str, Value)> = vec![("ended >= ?", since.into())];
        if filter.state == State::All && !filter.is_in_future {
            let open = "ended IS NULL AND id NOT IN (SELECT value FROM json_each(?))";
            states.push((open, in_snapshot.clone().into()));
        }
        all.any_of(states);
        Ok(all)
    }

    fn of_open(filter: &'a Filter) -> Result<Self> {
        let mut all = Self::in_any_state(filter, "INDEXED BY episodes_by_end")?;
        all.clauses.push("ended IS NULL".to_owned());
        Ok(all)
    }

    fn in_any_state(filter: &'a Filter, index: &'static str) -> Result<Self> {
        let mut all = Self { index, clauses: Vec::new(), values: Vec::new(), words: &filter.words };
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
