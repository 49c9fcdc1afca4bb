//! The open database. A file that is damaged, or another cluster's, is replaced and never reused.
//! While the disk takes no writes the file is only read, and each write tries to open it anew.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use chrono::{DurationRound, TimeDelta};
use rusqlite::Connection;

use super::error::{OpenError, Result, StoreError};
use super::file::{self, Unwanted};
use super::folder::Folder;
use super::queue::{Batch, Dropped};
use super::read::{Reading, Restored};
use super::rows::RowId;
use super::schema::{self, CLUSTER, DAMAGE, DROPPED, FORMAT, KEPT_SINCE, RETENTION_TIME};
use super::summary::{Counts, Summary};
use super::write::{self, Bounds, Writing};
use crate::model::identity::ClusterIdentity;
use crate::model::time::Now;

/// After an attempt to open the file has failed, the next waits this many times as long as it took.
const PAUSE_PER_COST: u32 = 10;

#[derive(Default)]
enum Database {
    #[default]
    Closed,
    ReadOnly(Connection),
    Writable(Connection),
    /// Until a new file could be made. The connection can read the old one even if it was deleted.
    Unwanted(Unwanted, Option<Connection>),
}

/// What is known of the cluster that is being watched.
#[derive(Default)]
enum Claim {
    #[default]
    NotMade,
    /// The file could not be read at the start, so it may not be used before the claim is made.
    Awaited,
    Made(ClusterIdentity),
}

impl Database {
    fn connection(&self) -> Option<&Connection> {
        match self {
            Self::ReadOnly(connection) | Self::Writable(connection) => Some(connection),
            Self::Closed | Self::Unwanted(..) => None,
        }
    }

    /// An unwanted file stays unwanted.
    fn take_connection(&mut self) -> Option<Connection> {
        if let Self::Unwanted(_, connection) = self {
            return connection.take();
        }
        match std::mem::take(self) {
            Self::ReadOnly(connection) | Self::Writable(connection) => Some(connection),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Store {
    database: Database,
    /// `None` in memory.
    folder: Option<Folder>,
    /// Why it could not be opened for writing, and when that is next tried.
    failure: Option<(StoreError, Instant)>,
    has_been_read: bool,
    /// The engine had to start without what the file holds.
    has_missed_restore: bool,
    claim: Claim,
    /// The cluster that the file names.
    pub cluster: Option<ClusterIdentity>,
    /// The next write removes them.
    damaged_rows: BTreeSet<RowId>,
    /// The last episode that was searched for an earlier release's messages. `None` once all were.
    masked_up_to: Option<i64>,
    pub dropped: Option<Dropped>,
    pub summary: Summary,
}

impl Store {
    pub fn open(path: Option<&Path>, now: Option<Now>) -> std::result::Result<Self, OpenError> {
        let folder = path.map(Folder::open).transpose()?;
        let mut store = Self { folder, masked_up_to: Some(0), ..Self::default() };
        store.set_time(now);
        match (store.connect(), &store.folder) {
            (Err(StoreError::Newer(found)), Some(folder)) => {
                Err(OpenError::Newer { file: folder.file(), found, known: FORMAT })
            }
            (Err(error), None) => Err(OpenError::Start(error.to_string())),
            _ if store.has_been_read => Ok(store),
            _ => Ok(Self { claim: Claim::Awaited, ..store }),
        }
    }

    /// `None` while the server's time is unknown.
    pub fn set_time(&mut self, now: Option<Now>) {
        now.into_iter().for_each(|now| self.summary.clock.advance(now));
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.as_ref().map(|(error, _)| error.to_string())
    }

    fn is_writable(&self) -> bool {
        matches!(self.database, Database::Writable(_))
    }

    /// Opens it for writing. If that fails, it may still be open for reading.
    fn connect(&mut self) -> Result<()> {
        if self.is_writable() {
            return Ok(());
        }
        let began = Instant::now();
        self.failure.take_if(|(_, until)| *until <= began);
        if let Some((error, _)) = &self.failure {
            return Err(error.clone());
        }
        let is_unwanted = |store: &Self| matches!(store.database, Database::Unwanted(..));
        let was_unwanted = is_unwanted(self);
        let mut opened = self.open_for_writing();
        if is_unwanted(self) && !was_unwanted {
            opened = self.open_for_writing();
        }
        let Err(mut error) = opened else { return Ok(()) };
        if let Database::Unwanted(why, _) = &self.database {
            error = StoreError::Failed(format!("{why}, and no new file can be made: {error}"));
        } else if let Some(folder) = &self.folder {
            let _ = self.load(schema::open_read_only(&folder.file()), false);
        }
        self.failure = Some((error.clone(), Instant::now() + began.elapsed() * PAUSE_PER_COST));
        Err(error)
    }

    fn open_for_writing(&mut self) -> Result<()> {
        let old = self.database.take_connection();
        let Some(folder) = &mut self.folder else {
            self.database = Database::Closed;
            return self.load(schema::open_in_memory(), true);
        };
        folder.lock()?;
        if let Database::Unwanted(unwanted, _) = &self.database {
            let why = file::replace(folder, old, unwanted, self.summary.clock.server_time())?;
            tracing::warn!(file = %folder.file().display(), why, "starting a new history");
            self.summary.damage.note_file(why);
            self.summary.files_replaced += 1;
            if matches!(unwanted, Unwanted::OtherCluster) {
                self.cluster = None;
            }
            (self.database, self.masked_up_to) = (Database::Closed, Some(0));
            self.damaged_rows.clear();
        } else {
            drop(old);
        }
        let database = file::open(folder);
        self.load(database, true)
    }

    /// Takes the database into use, unless it turns out to be unwanted.
    fn load(&mut self, database: Result<Connection>, is_writable: bool) -> Result<()> {
        let loaded = database.and_then(|database| self.read_summary(&database).map(|()| database));
        let database = loaded.inspect_err(|error| match error {
            StoreError::Damaged(why) if is_writable => self.discard(Unwanted::Damaged(why.clone())),
            _ => {}
        })?;
        if self.is_another_clusters() {
            self.discard(Unwanted::OtherCluster);
            return Err(StoreError::Failed(Unwanted::OtherCluster.to_string()));
        }
        if matches!(self.claim, Claim::Awaited) && self.cluster.is_some() {
            return Err(StoreError::Failed("the cluster has yet to say who it is".to_owned()));
        }
        self.database =
            if is_writable { Database::Writable(database) } else { Database::ReadOnly(database) };
        Ok(())
    }

    fn read_summary(&mut self, database: &Connection) -> Result<()> {
        let summary = &mut self.summary;
        (summary.counts, summary.bytes) = (Counts::read(database)?, write::bytes(database)?);
        let meta = schema::Meta::read(database)?;
        let first_end = schema::time(database, "SELECT min(ended) FROM episodes")?;
        summary.kept_since = meta.get(KEPT_SINCE).or(first_end);
        self.cluster = meta.get(CLUSTER).or(self.cluster.take());
        if !self.has_been_read {
            // An earlier release's file has no time of its own.
            let last_end = schema::time(database, "SELECT max(ended) FROM episodes")?;
            let reached = meta.get(RETENTION_TIME).or(last_end);
            summary.clock.reached = reached.or(summary.clock.reached);
            summary.damage.inherit(meta.get(DAMAGE).unwrap_or_default());
            self.dropped = meta.get(DROPPED);
            self.has_been_read = true;
            summary.count_lost(meta.damaged);
        }
        Ok(())
    }

    fn is_another_clusters(&self) -> bool {
        let (Some(stored), Claim::Made(seen)) = (&self.cluster, &self.claim) else { return false };
        !stored.is_same_cluster(seen)
    }

    fn known_cluster(&self) -> Option<ClusterIdentity> {
        let stored = self.cluster.clone();
        let Claim::Made(seen) = &self.claim else { return stored };
        Some(seen.clone().completed_by(stored.unwrap_or_default()))
    }

    /// The next use replaces the file.
    fn discard(&mut self, why: Unwanted) {
        self.database = Database::Unwanted(why, self.database.take_connection());
        self.failure = None;
    }

    /// If the work finds the file damaged, it is done again on a new one.
    pub fn with<T>(&mut self, mut work: impl FnMut(&Connection, &Self) -> Result<T>) -> Result<T> {
        let mut remedies = [Unwanted::Damaged, Unwanted::BeyondRepair].into_iter();
        loop {
            let error =
                self.database.connection().is_none().then(|| self.connect().err()).flatten();
            let Some(database) = self.database.connection() else {
                return Err(error.unwrap_or(StoreError::Failed("it is closed".to_owned())));
            };
            match (work(database, self), remedies.next()) {
                (Err(StoreError::Damaged(why)), Some(remedy)) => self.discard(remedy(why)),
                (outcome, _) => return outcome,
            }
        }
    }

    /// A damaged record is left out of the answer, and counted.
    pub fn read<T>(
        &mut self,
        shows_messages: bool,
        read: impl Fn(&Reading) -> Result<T>,
    ) -> Result<T> {
        let (answer, damaged) = self.with(|database, _| {
            let reading = Reading { database, shows_messages, damaged: RefCell::default() };
            Ok((read(&reading)?, reading.damaged.into_inner()))
        })?;
        let new = damaged.into_iter().filter(|row| self.damaged_rows.insert(*row)).count();
        self.summary.count_lost(new as u64);
        Ok(answer)
    }

    /// Makes it the history of this cluster, now or as soon as the disk allows.
    pub fn claim(&mut self, seen: ClusterIdentity) {
        self.claim = Claim::Made(seen);
        if self.is_another_clusters() {
            self.discard(Unwanted::OtherCluster);
        }
        let _ = self.connect();
    }

    /// Empty if the file cannot be read, since the watching must not wait for the disk.
    pub fn restored(&mut self) -> Restored {
        let restored = self.read(true, |reading| reading.restored());
        self.has_missed_restore = restored.is_err();
        restored.unwrap_or_default()
    }

    /// In one transaction. Returns whether there is more to remove or to mask.
    pub fn write(
        &mut self,
        batch: &Batch,
        dropped: Option<Dropped>,
        bounds: Bounds,
    ) -> Result<bool> {
        if self.is_writable() && self.folder.as_ref().is_some_and(Folder::lacks_file) {
            self.discard(Unwanted::Damaged("it is missing".to_owned()));
        }
        self.connect()?;
        let bounds = bounds.beside(self.folder.as_mut().map_or(0, Folder::bytes_set_aside));
        let (summary, masked_up_to, has_pruned) =
            self.with(|database, store| store.commit(database, batch, dropped, bounds))?;
        self.cluster = self.known_cluster();
        (self.summary, self.masked_up_to, self.has_missed_restore) = (summary, masked_up_to, false);
        self.damaged_rows.clear();
        if masked_up_to.is_none() && std::mem::take(&mut self.summary.has_rewritten_rows) {
            self.compact();
        }
        Ok(has_pruned || masked_up_to.is_some())
    }

    /// Gives the summary and `masked_up_to` that then hold, and whether anything was pruned.
    fn commit(
        &self,
        database: &Connection,
        batch: &Batch,
        dropped: Option<Dropped>,
        bounds: Bounds,
    ) -> Result<(Summary, Option<i64>, bool)> {
        let transaction = database.unchecked_transaction()?;
        let mut writing = Writing { database, bounds, summary: self.summary.clone() };
        self.damaged_rows.iter().try_for_each(|row| writing.remove(*row))?;
        if self.has_missed_restore {
            writing.end_what_was_not_restored()?;
        }
        writing.batch(batch)?;
        let masked_up_to = self.masked_up_to.map(|last| writing.mask_after(last)).transpose()?;
        let has_pruned = writing.prune()?;

        let mut summary = writing.summary;
        let now = summary.clock.server_time();
        summary.kept_since = summary.kept_since.or(now);
        summary.damage.date_new_notes(now);
        summary.bytes = write::bytes(database)?;
        // To the minute, so that a query costs no write.
        let reached =
            summary.clock.reached.and_then(|it| it.duration_trunc(TimeDelta::minutes(1)).ok());
        schema::set_meta(database, CLUSTER, self.known_cluster())?;
        schema::set_meta(database, KEPT_SINCE, summary.kept_since)?;
        schema::set_meta(database, RETENTION_TIME, reached)?;
        schema::set_meta(database, DROPPED, dropped.or(self.dropped))?;
        schema::set_meta(database, DAMAGE, Some(&summary.damage))?;
        transaction.commit()?;
        if summary.bytes < self.summary.bytes {
            // The file shrinks only when the WAL is merged into it. If this fails, the next merge does it.
            let _ = database.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
        Ok((summary, masked_up_to.flatten(), has_pruned))
    }

    fn compact(&mut self) {
        let Some(folder) = &mut self.folder else { return };
        let Some(database) = self.database.take_connection() else { return };
        if let Err(error) = file::compact(folder, database) {
            let cause = error.to_string();
            tracing::warn!(cause, "unmasked messages may be left in the history's free space");
        }
    }

    /// Leaves one file that holds everything, and frees the folder.
    pub fn close(self) {
        if let Database::Writable(database) = &self.database {
            let _ = schema::merge_wal_on_close(database, true);
        }
    }
}
