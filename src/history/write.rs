//! Writes transitions and checkpoints, and removes what is beyond the bounds.

use std::time::Duration;

use chrono::DateTime;
use rusqlite::{Connection, OptionalExtension, params};

use super::error::Result;
use super::queue::{Batch, Entry};
use super::schema::{self, KEPT_SINCE, member, number};
use crate::config::Config;
use crate::filter::searched_words;
use crate::finding::{EndReason, Finding};
use crate::ledger::{Tracked, Transition};
use crate::model::time::Wall;
use crate::record::{Change, ChangeKind};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// In one transaction, so that writes and queries get their turn.
const MAX_REMOVED: i64 = 500;
/// However large the firing findings are, memory keeps this many that ended.
const MIN_ENDED_IN_MEMORY: i64 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub keep_for: Duration,
    max_ended: i64,
    max_changes: i64,
    /// The snapshot holds these too, so memory spares itself a copy. They are stored when they end.
    max_open: i64,
    max_bytes: i64,
}

/// How many episodes are stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub open: i64,
    pub ended: i64,
}

impl Bounds {
    pub fn new(config: &Config, is_on_disk: bool) -> Self {
        let (keep_for, max_ended) = (config.history.keep_for, config.history.max_findings);
        if is_on_disk {
            return Self {
                keep_for: keep_for.unwrap_or(30 * DAY),
                max_ended: max_ended.map_or(100_000, i64::from),
                max_changes: 50,
                max_open: i64::MAX,
                max_bytes: i64::MAX,
            };
        }
        let max_ended = max_ended.map_or(1000, i64::from);
        Self {
            keep_for: keep_for.unwrap_or(7 * DAY),
            max_ended,
            max_changes: 10,
            max_open: 250,
            max_bytes: max_ended.max(1000) * 4096,
        }
    }
}

impl Counts {
    pub fn read(database: &Connection) -> Result<Self> {
        Ok(Self {
            open: number(database, "SELECT count(*) FROM episodes WHERE ended IS NULL")?,
            ended: number(database, "SELECT count(*) FROM episodes WHERE ended IS NOT NULL")?,
        })
    }
}

/// One transaction's work. Its counts hold once that is committed.
pub struct Writing<'a> {
    pub database: &'a Connection,
    pub bounds: Bounds,
    pub counts: Counts,
}

impl Writing<'_> {
    pub fn batch(&mut self, batch: &Batch) -> Result<()> {
        for entry in &batch.entries {
            match entry {
                Entry::Whole(transition) => self.transition(transition)?,
                Entry::End { id, at, because, detail } => {
                    if let Some((episode, _)) = self.open_episode(id)? {
                        self.close(episode, *at, *because, detail.clone())?;
                    }
                }
            }
        }
        for (name, value) in &batch.checkpoint {
            self.database.execute("REPLACE INTO checkpoint VALUES (?, ?)", (name, value))?;
        }
        Ok(())
    }

    /// Any transition can open an episode, so one that was dropped costs nothing but itself.
    fn transition(&mut self, Transition { kind, at, tracked }: &Transition) -> Result<()> {
        let finding = &tracked.finding;
        let mut open = self.open_episode(&finding.id)?;
        if let Some((earlier, _)) = open.take_if(|(_, since)| *since != finding.since.timestamp()) {
            let detail = "It ended at an unknown time while the history could not be written.";
            self.close(earlier, *at, Some(EndReason::Unknown), Some(detail.to_owned()))?;
        }
        if open.is_none() && finding.ended.is_none() && self.counts.open >= self.bounds.max_open {
            return Ok(());
        }
        let episode = self.put(open.map(|(episode, _)| episode), tracked)?;
        self.counts.open += i64::from(finding.ended.is_none()) - i64::from(open.is_some());
        self.counts.ended += i64::from(finding.ended.is_some());
        kind.map_or(Ok(()), |kind| self.add_change(episode, &Change::of(finding, kind, *at)))
    }

    /// Its number and its start.
    fn open_episode(&self, id: &str) -> Result<Option<(i64, i64)>> {
        let query = "SELECT episode, since FROM episodes INDEXED BY episodes_by_id
            WHERE id = ? AND ended IS NULL";
        Ok(self.database.query_row(query, [id], |row| Ok((row.get(0)?, row.get(1)?))).optional()?)
    }

    fn put(&self, episode: Option<i64>, tracked: &Tracked) -> Result<i64> {
        let Tracked { finding, basis, may_quote } = tracked;
        self.database.execute(
            "INSERT INTO episodes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
             ON CONFLICT DO UPDATE SET ended = ?3, severity = ?4, is_cluster_scoped = ?6,
                may_quote = ?7, namespaces = ?9, labels = ?10, words = ?11",
            params![
                episode,
                finding.since.timestamp(),
                finding.ended.map(|ended| ended.timestamp()),
                finding.severity.name(),
                finding.check,
                finding.namespace.is_empty(),
                may_quote,
                finding.id,
                finding.namespaces.iter().map(member).collect::<Result<String>>()?,
                finding.labels.iter().map(member).collect::<Result<String>>()?,
                searched_words(finding),
            ],
        )?;
        let episode = episode.unwrap_or(self.database.last_insert_rowid());
        self.database.execute(
            "INSERT INTO findings (episode, basis, finding) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET basis = ?2, finding = ?3",
            (episode, serde_json::to_string(basis)?, serde_json::to_string(finding)?),
        )?;
        Ok(episode)
    }

    /// Ends an episode as it was last stored.
    fn close(
        &mut self,
        episode: i64,
        at: Wall,
        ended_because: Option<EndReason>,
        ended_detail: Option<String>,
    ) -> Result<()> {
        let query = "SELECT finding, may_quote FROM findings JOIN episodes USING (episode)
            WHERE episode = ?";
        let (stored, may_quote): (String, bool) =
            self.database.query_row(query, [episode], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let finding = Finding {
            ended: Some(at),
            ended_because,
            ended_detail,
            expires: None,
            stale: false,
            ..serde_json::from_str(&stored)?
        };
        let tracked = Tracked { finding: finding.into(), basis: Box::default(), may_quote };
        self.put(Some(episode), &tracked)?;
        self.counts = Counts { open: self.counts.open - 1, ended: self.counts.ended + 1 };
        self.add_change(episode, &Change::of(&tracked.finding, ChangeKind::Ended, at))
    }

    /// Keeps an episode's first change and its latest ones.
    fn add_change(&self, episode: i64, change: &Change) -> Result<()> {
        let add = "INSERT INTO changes (episode, change) VALUES (?, ?)";
        self.database.execute(add, (episode, serde_json::to_string(change)?))?;
        if change.kind == ChangeKind::Started {
            return Ok(());
        }
        let removed = self.database.execute(
            "DELETE FROM changes WHERE number IN (
                SELECT number FROM changes WHERE episode = ?1 ORDER BY number
                LIMIT max(0, (SELECT count(*) FROM changes WHERE episode = ?1) - ?2) OFFSET 1)",
            (episode, self.bounds.max_changes),
        )?;
        if removed > 0 {
            let note =
                "UPDATE findings SET changes_omitted = changes_omitted + ? WHERE episode = ?";
            self.database.execute(note, (removed as i64, episode))?;
        }
        Ok(())
    }

    /// Removes some of the episodes that ended first, and returns whether it removed any.
    pub fn prune(&mut self, now: Wall) -> Result<bool> {
        let mut excess = self.counts.ended - self.bounds.max_ended;
        if self.counts.ended > MIN_ENDED_IN_MEMORY && bytes(self.database)? > self.bounds.max_bytes
        {
            excess = excess.max(10);
        }
        let too_old = (now - self.bounds.keep_for).timestamp();
        let mut oldest = self.database.prepare(
            "SELECT episode, ended FROM episodes WHERE ended IS NOT NULL ORDER BY ended LIMIT ?",
        )?;
        let mut doomed: Vec<(i64, i64)> = Vec::new();
        for row in oldest.query_map([MAX_REMOVED], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (episode, ended) = row?;
            if ended >= too_old && doomed.len() as i64 >= excess {
                break;
            }
            doomed.push((episode, ended));
        }
        let Some((_, last_end)) = doomed.last() else { return Ok(false) };
        let mut remove = self.database.prepare("DELETE FROM episodes WHERE episode = ?")?;
        for (episode, _) in &doomed {
            remove.execute([episode])?;
        }
        self.counts.ended -= doomed.len() as i64;
        let kept_since: Option<Wall> = schema::meta(self.database, KEPT_SINCE)?;
        let kept_since = kept_since.max(DateTime::from_timestamp_secs(*last_end));
        schema::set_meta(self.database, KEPT_SINCE, &kept_since.unwrap_or(now))?;
        // It gives back one page with each row.
        self.database.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
        Ok(true)
    }
}

pub fn bytes(database: &Connection) -> Result<i64> {
    Ok(number(database, "PRAGMA page_count")? * number(database, "PRAGMA page_size")?)
}
