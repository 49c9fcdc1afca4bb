//! The open database. A file that is damaged, or another cluster's, is replaced and never reused.

use std::path::Path;

use rusqlite::Connection;

use super::error::{OpenError, Result, StoreError};
use super::folder::Folder;
use super::identity::{is_same_cluster, merged};
use super::queue::{Batch, Loss};
use super::read::{self, Restored};
use super::schema::{self, CLUSTER, FORMAT, KEPT_SINCE, LOSS};
use super::write::{self, Bounds, Counts, Writing};
use crate::model::identity::ClusterIdentity;
use crate::model::time::Wall;

/// What others may know of the store without waiting for it.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub kept_since: Wall,
    pub counts: Counts,
    pub bytes: i64,
    /// When a file was last set aside, and a sentence on why.
    pub set_aside: Option<(Wall, String)>,
    pub files_set_aside: u64,
}

pub struct Store {
    /// `None` while no new file can be made in place of one that was set aside.
    database: Option<Connection>,
    /// `None` in memory.
    folder: Option<Folder>,
    /// The label and the reason of a file that could not be moved yet.
    unwanted: Option<(&'static str, String)>,
    pub cluster: Option<ClusterIdentity>,
    pub loss: Option<Loss>,
    pub summary: Summary,
}

impl Store {
    pub fn open(path: Option<&Path>, now: Wall) -> std::result::Result<Self, OpenError> {
        let folder = path.map(Folder::lock).transpose()?;
        let (database, unwanted, cluster, loss, summary) = Default::default();
        let mut store = Self { database, folder, unwanted, cluster, loss, summary };
        let mut opened = store.connect(now);
        if let Err(StoreError::Damaged(why)) = &opened {
            opened = store.replace_damaged(why, now);
        }
        match (opened, path.zip(store.folder.as_ref())) {
            (Ok(()), _) => Ok(store),
            (Err(StoreError::Newer(found)), Some((_, folder))) => {
                Err(OpenError::Newer { file: folder.file(), found, known: FORMAT })
            }
            (Err(error), Some((path, _))) => {
                Err(OpenError::Unwritable(path.into(), error.to_string()))
            }
            (Err(error), None) => Err(OpenError::Start(error.to_string())),
        }
    }

    /// Does nothing while a database is open.
    fn connect(&mut self, now: Wall) -> Result<()> {
        if self.database.is_some() {
            return Ok(());
        }
        if let (Some(folder), Some((label, why))) = (&self.folder, &self.unwanted) {
            let name = folder.set_aside(label, now)?;
            let why = format!("the earlier history was set aside as {name}, because {why}");
            tracing::warn!(file = %folder.file().display(), why, "starting a new history");
            self.summary.set_aside = Some((now, why));
            self.summary.files_set_aside += 1;
        }
        self.unwanted = None;
        let database = match &self.folder {
            Some(folder) => schema::open_file(&folder.file(), now)?,
            None => schema::open_in_memory(now)?,
        };
        self.summary.kept_since = schema::meta(&database, KEPT_SINCE)?.unwrap_or(now);
        self.summary.counts = Counts::read(&database)?;
        self.summary.bytes = write::bytes(&database)?;
        self.loss = schema::meta(&database, LOSS)?.flatten();
        let stored = schema::meta::<Option<ClusterIdentity>>(&database, CLUSTER)?.flatten();
        self.cluster = self.cluster.take().or(stored);
        // SQLite opens a file that it cannot write as read-only, and says so only at a write.
        schema::set_meta(&database, CLUSTER, &self.cluster)?;
        self.database = Some(database);
        Ok(())
    }

    fn replace(&mut self, label: &'static str, why: String, now: Wall) -> Result<()> {
        self.database = None;
        self.unwanted = Some((label, why));
        self.connect(now)
    }

    fn replace_damaged(&mut self, why: &str, now: Wall) -> Result<()> {
        self.replace("damaged", format!("it is damaged ({why})"), now)
    }

    /// If the work finds the file damaged, it is done again on a new one.
    pub fn with<T>(
        &mut self,
        now: Wall,
        mut work: impl FnMut(&Connection, &mut Summary) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = |store: &mut Self| {
            store.connect(now)?;
            let closed = || StoreError::Failed("it is closed".to_owned());
            work(store.database.as_ref().ok_or_else(closed)?, &mut store.summary)
        };
        match attempt(self) {
            Err(StoreError::Damaged(why)) => {
                self.replace_damaged(&why, now)?;
                attempt(self)
            }
            outcome => outcome,
        }
    }

    /// Makes it the history of this cluster.
    pub fn claim(&mut self, seen: ClusterIdentity, now: Wall) -> Result<()> {
        let stored = self.cluster.clone();
        if stored.as_ref().is_some_and(|stored| !is_same_cluster(stored, &seen)) {
            self.cluster = Some(seen);
            return self.replace("other-cluster", "it belongs to another cluster".to_owned(), now);
        }
        let cluster = Some(merged(stored.unwrap_or_default(), seen));
        if cluster != self.cluster {
            self.with(now, |database, _| schema::set_meta(database, CLUSTER, &cluster))?;
            self.cluster = cluster;
        }
        Ok(())
    }

    pub fn restored(&mut self, now: Wall) -> Result<Restored> {
        self.with(now, |database, _| read::restored(database))
    }

    /// In one transaction. Returns whether there may be more to remove.
    pub fn write(
        &mut self,
        batch: &Batch,
        loss: Option<Loss>,
        bounds: Bounds,
        now: Wall,
    ) -> Result<bool> {
        let is_new_loss = loss != self.loss;
        let has_pruned = self.with(now, |database, summary| {
            let transaction = database.unchecked_transaction()?;
            let mut writing = Writing { database, bounds, counts: summary.counts };
            writing.batch(batch)?;
            let has_pruned = writing.prune(now)?;
            if is_new_loss {
                schema::set_meta(database, LOSS, &loss)?;
            }
            let kept_since = schema::meta(database, KEPT_SINCE)?.unwrap_or(now);
            let bytes = write::bytes(database)?;
            transaction.commit()?;
            if bytes < summary.bytes {
                // The file shrinks only when the log is folded into it. The next fold will do too.
                let _ = database.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            }
            *summary = Summary { kept_since, counts: writing.counts, bytes, ..summary.clone() };
            Ok(has_pruned)
        })?;
        self.loss = loss;
        Ok(has_pruned)
    }

    /// Leaves one file that holds everything, and frees the folder.
    pub fn close(self) {
        if let Some(database) = &self.database {
            let _ = schema::fold_log_on_close(database, true);
        }
    }
}
