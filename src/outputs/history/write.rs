//! Writes transitions and checkpoints, and removes what is beyond the bounds.

use std::time::Duration;

use chrono::DateTime;
use rusqlite::{Connection, OptionalExtension};

use super::error::Result;
use super::queue::{Batch, Entry};
use super::rows::{self, QUOTES_UNMASKED, RowId};
use super::schema::number;
use super::stored::Stored;
use super::summary::{Counts, Summary};
use crate::config::Config;
use crate::engine::ledger::Transition;
use crate::finding::{ChangeKind, EndReason};
use crate::model::time::Wall;
use crate::outputs::record::Change;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// In one transaction, so that writes and queries get their turn.
const MAX_REMOVED: i64 = 500;
const MAX_MASKED: i64 = 100;
/// Twice this, for a file that was set aside, fits a volume of 1Gi with the log.
const MAX_BYTES_ON_DISK: i64 = 450 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub keep_for: Duration,
    max_ended: i64,
    max_changes: i64,
    /// The snapshot has the firing findings too, so a history in memory stores most only at their end.
    max_open: i64,
    max_bytes: i64,
    /// However large the firing findings are, this many that ended are kept.
    min_ended: i64,
}

impl Bounds {
    pub fn new(config: &Config, is_on_disk: bool) -> Self {
        let (keep_for, max_ended) = (config.history.keep_for, config.history.max_findings);
        let max_bytes = config.history.max_bytes.map(|bytes| bytes.try_into().unwrap_or(i64::MAX));
        if is_on_disk {
            return Self {
                keep_for: keep_for.unwrap_or(30 * DAY),
                max_ended: max_ended.map_or(100_000, i64::from),
                max_changes: 50,
                max_open: i64::MAX,
                max_bytes: max_bytes.unwrap_or(MAX_BYTES_ON_DISK),
                min_ended: 0,
            };
        }
        let max_ended = max_ended.map_or(1000, i64::from);
        Self {
            keep_for: keep_for.unwrap_or(7 * DAY),
            max_ended,
            max_changes: 10,
            max_open: 250,
            max_bytes: max_bytes.unwrap_or(max_ended.max(1000) * 4096),
            min_ended: 100,
        }
    }

    /// Files that were set aside may take as much room as the history. Any excess is taken from it.
    pub fn beside(self, bytes_set_aside: i64) -> Self {
        let excess = (bytes_set_aside - self.max_bytes).max(0);
        Self { max_bytes: (self.max_bytes - excess).max(self.max_bytes / 10), ..self }
    }
}

/// One transaction's work. Its summary holds once that is committed.
pub struct Writing<'a> {
    pub database: &'a Connection,
    pub bounds: Bounds,
    pub summary: Summary,
}

impl Writing<'_> {
    pub fn batch(&mut self, batch: &Batch) -> Result<()> {
        for entry in &batch.entries {
            match entry {
                Entry::Transition(transition) => self.transition(transition)?,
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

    /// Any transition can open an episode, so the later ones do not depend on one that was dropped.
    fn transition(&mut self, Transition { kind, at, tracked }: &Transition) -> Result<()> {
        let finding = &tracked.finding;
        let mut open = self.open_episode(&finding.id)?;
        if let Some((earlier, _)) = open.take_if(|(_, since)| *since != finding.since.timestamp()) {
            let detail = "It ended at an unknown time while the history could not be written.";
            self.close(earlier, *at, Some(EndReason::Unknown), Some(detail.to_owned()))?;
        }
        if open.is_none()
            && finding.ended.is_none()
            && self.summary.counts.open >= self.bounds.max_open
        {
            return Ok(());
        }
        let episode = open.map(|(episode, _)| episode);
        let stored =
            match episode.map(|episode| rows::finding(self.database, episode)).transpose()? {
                Some(Some(earlier)) => earlier.followed_by(tracked.clone()),
                absent_or_damaged => {
                    self.summary.count_lost(absent_or_damaged.is_some().into());
                    Stored::new(tracked.clone())
                }
            };
        let episode = self.put(episode, stored)?;
        self.summary.counts.open += i64::from(finding.ended.is_none()) - i64::from(open.is_some());
        self.summary.counts.ended += i64::from(finding.ended.is_some());
        kind.map_or(Ok(()), |kind| self.add_change(episode, &Change::of(finding, kind, *at)))
    }

    /// Its number and its start.
    fn open_episode(&mut self, id: &str) -> Result<Option<(i64, i64)>> {
        let query = "SELECT episode, since, may_quote FROM episodes INDEXED BY episodes_by_id
            WHERE id = ? AND ended IS NULL";
        let found = self.database.query_row(query, [id], |row| row.try_into()).optional()?;
        let Some::<(i64, i64, i64)>((episode, since, quotes)) = found else { return Ok(None) };
        if quotes == QUOTES_UNMASKED {
            self.mask_changes(episode)?;
        }
        Ok(Some((episode, since)))
    }

    fn put(&self, episode: Option<i64>, stored: Stored) -> Result<i64> {
        let correction = self.summary.clock.correction().num_seconds();
        let ended = stored.tracked.finding.ended.map(|ended| ended.timestamp() + correction);
        rows::put_finding(self.database, episode, stored, ended)
    }

    /// Removes it if it is damaged.
    fn stored(&mut self, episode: i64) -> Result<Option<Stored>> {
        let stored = rows::finding(self.database, episode)?;
        if stored.is_none() {
            self.lose(RowId::Episode(episode))?;
        }
        Ok(stored)
    }

    /// Ends an episode as it was last stored.
    fn close(
        &mut self,
        episode: i64,
        at: Wall,
        because: Option<EndReason>,
        detail: Option<String>,
    ) -> Result<()> {
        let Some(stored) = self.stored(episode)? else { return Ok(()) };
        let mut tracked = stored.tracked.clone();
        tracked.end(at, because, detail);
        self.put(Some(episode), stored.followed_by(tracked.clone()))?;
        self.summary.counts.open -= 1;
        self.summary.counts.ended += 1;
        self.add_change(episode, &Change::of(&tracked.finding, ChangeKind::Ended, at))
    }

    /// Nothing else would end the findings of a file that could not be read at the start.
    pub fn end_what_was_not_restored(&mut self) -> Result<()> {
        let open = self.numbers("SELECT episode FROM episodes WHERE ended IS NULL", ())?;
        let parts = self.database.execute("DELETE FROM checkpoint", [])?;
        if parts + open.len() > 0 {
            let why = "it could not be read at the start, so what was firing then was not resumed";
            self.summary.damage.note_file(why.to_owned());
        }
        let Some(now) = self.summary.clock.server_time() else { return Ok(()) };
        for episode in open {
            self.mask_changes(episode)?;
            let detail = "It was firing before a restart at which the history could not be read.";
            self.close(episode, now, Some(EndReason::Unknown), Some(detail.to_owned()))?;
        }
        Ok(())
    }

    /// Masks some episodes of an earlier release, and gives the last. `None` if there are no more.
    pub fn mask_after(&mut self, last: i64) -> Result<Option<i64>> {
        // The index is empty once all are masked, so only the first start reads the whole table.
        let is_unmasked = format!("may_quote = {QUOTES_UNMASKED}");
        self.database.execute_batch(&format!(
            "CREATE INDEX IF NOT EXISTS unmasked ON episodes (episode) WHERE {is_unmasked}"
        ))?;
        let query = format!(
            "SELECT episode FROM episodes INDEXED BY unmasked WHERE episode > ? AND {is_unmasked}
             ORDER BY episode LIMIT ?"
        );
        let episodes = self.numbers(&query, (last, MAX_MASKED))?;
        for episode in &episodes {
            if let Some(stored) = self.stored(*episode)? {
                let ended = stored.tracked.finding.ended.map(|ended| ended.timestamp());
                rows::put_finding(self.database, Some(*episode), stored, ended)?;
                self.mask_changes(*episode)?;
            }
        }
        Ok(episodes.last().copied())
    }

    fn mask_changes(&mut self, episode: i64) -> Result<()> {
        let mut query =
            self.database.prepare("SELECT number, change FROM changes WHERE episode = ?")?;
        let changes = query.query_map([episode], |row| {
            Ok((row.get(0)?, rows::change(episode, row.get_ref(1)?)))
        })?;
        for (number, change) in changes.collect::<rusqlite::Result<Vec<_>>>()? {
            match change {
                Some(change) => rows::put_change(self.database, episode, Some(number), &change)?,
                None => self.lose(RowId::Change(number))?,
            }
        }
        self.summary.has_rewritten_rows = true;
        Ok(())
    }

    fn numbers(&self, query: &str, values: impl rusqlite::Params) -> Result<Vec<i64>> {
        let mut query = self.database.prepare(query)?;
        Ok(query.query_map(values, |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    fn lose(&mut self, row: RowId) -> Result<()> {
        self.summary.count_lost(1);
        self.remove(row)
    }

    pub fn remove(&mut self, row: RowId) -> Result<()> {
        match row {
            RowId::Episode(episode) => {
                let remove = "DELETE FROM episodes WHERE episode = ? RETURNING ended IS NULL";
                for was_open in self.numbers(remove, [episode])? {
                    self.summary.counts.open -= was_open;
                    self.summary.counts.ended -= 1 - was_open;
                }
            }
            RowId::Change(number) => {
                let remove = "DELETE FROM changes WHERE number = ? RETURNING episode";
                for episode in self.numbers(remove, [number])? {
                    self.count_omitted(episode, 1)?;
                }
            }
        }
        Ok(())
    }

    /// Keeps an episode's first change and its latest ones.
    fn add_change(&self, episode: i64, change: &Change) -> Result<()> {
        rows::put_change(self.database, episode, None, change)?;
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
            self.count_omitted(episode, removed as i64)?;
        }
        Ok(())
    }

    fn count_omitted(&self, episode: i64, changes: i64) -> Result<()> {
        let count = "UPDATE findings SET changes_omitted = changes_omitted + ? WHERE episode = ?";
        self.database.execute(count, (changes, episode))?;
        Ok(())
    }

    /// Removes some of the episodes that ended first, and returns whether it removed any.
    pub fn prune(&mut self) -> Result<bool> {
        let (Counts { open, ended }, bytes) = (self.summary.counts, bytes(self.database)?);
        let mut excess = ended - self.bounds.max_ended;
        if ended > self.bounds.min_ended && bytes > self.bounds.max_bytes {
            // Half of what would do if all were of one size, since the oldest may be the largest.
            let by_size = (bytes - self.bounds.max_bytes) * (open + ended) / bytes / 2;
            excess = excess.max(by_size.min(ended - self.bounds.min_ended)).max(1);
        }
        let passed = self.summary.clock.passed();
        let too_old = passed.map_or(i64::MIN, |now| (now - self.bounds.keep_for).timestamp());
        let mut oldest = self.database.prepare(
            "SELECT episode, ended FROM episodes WHERE ended IS NOT NULL ORDER BY ended LIMIT ?",
        )?;
        let mut removed: Vec<(i64, i64)> = Vec::new();
        for row in oldest.query_map([MAX_REMOVED], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (episode, ended) = row?;
            if ended >= too_old && removed.len() as i64 >= excess {
                break;
            }
            removed.push((episode, ended));
        }
        let Some((_, last_end)) = removed.last() else { return Ok(false) };
        let mut remove = self.database.prepare("DELETE FROM episodes WHERE episode = ?")?;
        for (episode, _) in &removed {
            remove.execute([episode])?;
        }
        self.summary.counts.ended -= removed.len() as i64;
        let last_end = DateTime::from_timestamp_secs(*last_end);
        self.summary.kept_since = self.summary.kept_since.max(last_end);
        // It gives back one page with each row.
        self.database.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
        Ok(true)
    }
}

pub fn bytes(database: &Connection) -> Result<i64> {
    Ok(number(database, "PRAGMA page_count")? * number(database, "PRAGMA page_size")?)
}
