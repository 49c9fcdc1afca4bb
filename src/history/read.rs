//! Reads the stored findings. A filter's values reach SQLite only as bound parameters.

use std::sync::Arc;

use memchr::memmem::Finder;
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};

use super::error::Result;
use super::messages;
use super::queue::Checkpoint;
use super::schema::member;
use crate::filter::{CLUSTER_SCOPED, Filter, State};
use crate::finding::{Finding, Severity};
use crate::ledger::Tracked;
use crate::record::{Change, Episode, Listing, Record};

/// In one record.
const MAX_EPISODES: i64 = 200;
const MAX_CHANGES: usize = 200;

/// What the last process left.
#[derive(Default)]
pub struct Restored {
    /// Empty for a new file, and for one that was set aside.
    pub checkpoint: Checkpoint,
    pub firing: Vec<Tracked>,
}

pub fn restored(database: &Connection) -> Result<Restored> {
    let mut parts = database.prepare("SELECT name, value FROM checkpoint")?;
    let parts = parts.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let mut open = database.prepare(
        "SELECT finding, basis, may_quote FROM episodes JOIN findings USING (episode)
         WHERE ended IS NULL",
    )?;
    let firing = open.query_and_then([], |row| {
        Ok(Tracked {
            finding: serde_json::from_slice(row.get_ref(0)?.as_bytes()?)?,
            basis: serde_json::from_slice(row.get_ref(1)?.as_bytes()?)?,
            may_quote: row.get(2)?,
        })
    })?;
    Ok(Restored {
        checkpoint: parts.collect::<rusqlite::Result<_>>()?,
        firing: firing.collect::<Result<_>>()?,
    })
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
}

impl Reading<'_> {
    pub fn list(&self, selection: &Selection, offset: usize, limit: usize) -> Result<Listing> {
        let (mut total, mut page) = (0, Vec::<i64>::new());
        self.scan(selection, "episode", |row| {
            if total >= offset && page.len() < limit {
                page.push(row.get(0)?);
            }
            total += 1;
            Ok(())
        })?;
        let findings = page.into_iter().map(|episode| self.finding(episode).map(Arc::new));
        Ok(Listing { findings: findings.collect::<Result<_>>()?, total })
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
        let searched = if wanted.is_empty() { "" } else { ", may_quote, words" };
        let Conditions { clauses, values } = Conditions::of(selection)?;
        let mut query = self.database.prepare(&format!(
            "SELECT {columns}{searched} FROM episodes NOT INDEXED WHERE {} ORDER BY episode DESC",
            clauses.join(" AND ")
        ))?;
        let last = query.column_count() - 1;
        let mut rows = query.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            if !wanted.is_empty() {
                let mut words = row.get_ref(last)?.as_bytes()?;
                if !self.shows_messages && row.get(last - 1)? {
                    words = &words[..memchr::memchr(b'\n', words).unwrap_or(0)];
                }
                if !wanted.iter().all(|word| word.find(words).is_some()) {
                    continue;
                }
            }
            visit(row)?;
        }
        Ok(())
    }

    fn finding(&self, episode: i64) -> Result<Finding> {
        let query = "SELECT finding, may_quote FROM findings JOIN episodes USING (episode)
            WHERE episode = ?";
        self.database.query_row_and_then(query, [episode], |row| {
            let mut finding: Finding = serde_json::from_slice(row.get_ref(0)?.as_bytes()?)?;
            // Only the snapshot can vouch for a finding that has not ended.
            finding.stale |= finding.ended.is_none();
            if !self.shows_messages && row.get(1)? {
                messages::withhold(&mut finding);
            }
            Ok(finding)
        })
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
            let finding = self.finding(episode)?;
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
        let query = "SELECT change FROM changes WHERE episode = ? ORDER BY number DESC";
        let mut query = self.database.prepare(query)?;
        let mut rows = query.query([episode])?;
        while let Some(row) = rows.next()? {
            if record.changes.len() == MAX_CHANGES {
                record.changes_omitted += 1;
                continue;
            }
            let mut change: Change = serde_json::from_slice(row.get_ref(0)?.as_bytes()?)?;
            if may_quote && !self.shows_messages {
                messages::withhold_from_change(&mut change);
            }
            record.changes.push(change);
        }
        Ok(())
    }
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

    /// No choice at all is no condition.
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
