//! The file's format. A change to it, or to the JSON in it, that an earlier release would misread
//! needs a new `FORMAT`, a migration and a new sample.

use std::io::Read;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Result, StoreError};
use super::folder::open_private;
use crate::model::time::Wall;

pub const FORMAT: i64 = 1;
/// "Plmb".
const APPLICATION_ID: i64 = 0x506c_6d62;
const MAGIC: &[u8] = b"SQLite format 3\0";
/// Checking a larger file would hold up the start. Damage in it shows when that part is read.
const MAX_CHECKED_BYTES: u64 = 32 << 20;

/// Keys of `meta`.
pub const KEPT_SINCE: &str = "keptSince";
pub const CLUSTER: &str = "cluster";
pub const LOSS: &str = "loss";

/// `episodes` holds only what a filter needs, so that a scan of it is short.
const TABLES: &str = "
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE checkpoint (name TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE episodes (
        episode INTEGER PRIMARY KEY,
        since INTEGER NOT NULL,
        ended INTEGER,
        severity TEXT NOT NULL,
        check_name TEXT NOT NULL,
        is_cluster_scoped INTEGER NOT NULL,
        may_quote INTEGER NOT NULL,
        id TEXT NOT NULL,
        namespaces TEXT NOT NULL,
        labels TEXT NOT NULL,
        words TEXT NOT NULL
    );
    CREATE INDEX episodes_by_id ON episodes (id, ended);
    CREATE INDEX episodes_by_end ON episodes (ended);
    CREATE TABLE findings (
        episode INTEGER PRIMARY KEY REFERENCES episodes ON DELETE CASCADE,
        changes_omitted INTEGER NOT NULL DEFAULT 0,
        basis TEXT NOT NULL,
        finding TEXT NOT NULL
    );
    CREATE TABLE changes (
        number INTEGER PRIMARY KEY,
        episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE,
        change TEXT NOT NULL
    );
    CREATE INDEX changes_by_episode ON changes (episode);";

/// A pod's root file system is read-only, so there is no place for temporary files.
const SETTINGS: &str =
    "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON;";

pub fn open_in_memory(now: Wall) -> Result<Connection> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(SETTINGS)?;
    create(&database, now)?;
    Ok(database)
}

/// Writes nothing to a file that it refuses.
pub fn open_file(path: &Path, now: Wall) -> Result<Connection> {
    let size = size_if_database(path)?;
    let database = Connection::open(path)?;
    fold_log_on_close(&database, false)?;
    database.execute_batch(SETTINGS)?;
    if number(&database, "SELECT count(*) FROM sqlite_schema")? == 0 {
        database.execute_batch("PRAGMA page_size = 16384")?;
        create(&database, now)?;
    }
    verify(&database, size)?;
    make_private(path);
    // A commit survives the end of the process at once, and a power cut after the next fold.
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 2097152;",
    )?;
    Ok(database)
}

/// Off until a clean stop, so that closing a file to set it aside does not write to it.
pub fn fold_log_on_close(database: &Connection, folds: bool) -> Result<()> {
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !folds)?;
    Ok(())
}

/// SQLite would read the header from a log that was left beside the file, and miss this.
fn size_if_database(path: &Path) -> Result<u64> {
    let (file, mut head) = (open_private(path)?, Vec::new());
    (&file).take(MAGIC.len() as u64).read_to_end(&mut head)?;
    if !head.is_empty() && head != MAGIC {
        return Err(StoreError::Damaged("it is not a database".to_owned()));
    }
    Ok(file.metadata()?.len())
}

/// A copy or a volume's `fsGroup` may have widened the mode. Only the file's owner can undo that.
fn make_private(path: &Path) {
    #[cfg(unix)]
    let _ = std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
}

fn create(database: &Connection, now: Wall) -> Result<()> {
    database.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    let transaction = database.unchecked_transaction()?;
    transaction.execute_batch(TABLES)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    set_meta(&transaction, KEPT_SINCE, &now)?;
    Ok(transaction.commit()?)
}

fn verify(database: &Connection, size: u64) -> Result<()> {
    let damaged = |why: &str| Err(StoreError::Damaged(why.to_owned()));
    if number(database, "PRAGMA application_id")? != APPLICATION_ID {
        return damaged("it is not a history of Plumbline's");
    }
    let format = number(database, "PRAGMA user_version")?;
    if format > FORMAT {
        return Err(StoreError::Newer(format));
    }
    let tables = "SELECT count(*) FROM sqlite_schema
        WHERE name IN ('meta', 'checkpoint', 'episodes', 'findings', 'changes')";
    if format != FORMAT || number(database, tables)? != 5 {
        return damaged("its tables are not those of its format");
    }
    let check = || database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    if size <= MAX_CHECKED_BYTES && check()? != "ok" {
        return damaged("it fails SQLite's integrity check");
    }
    Ok(())
}

pub fn number(database: &Connection, query: &str) -> Result<i64> {
    Ok(database.query_row(query, [], |row| row.get(0))?)
}

pub fn meta<T: DeserializeOwned>(database: &Connection, key: &str) -> Result<Option<T>> {
    let query = "SELECT value FROM meta WHERE key = ?";
    let text: Option<String> = database.query_row(query, [key], |row| row.get(0)).optional()?;
    Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
}

pub fn set_meta(database: &Connection, key: &str, value: &impl Serialize) -> Result<()> {
    database.execute("REPLACE INTO meta VALUES (?, ?)", (key, serde_json::to_string(value)?))?;
    Ok(())
}

/// One member of `namespaces` or `labels`. JSON holds no line break, so it matches only itself.
pub fn member(value: impl Serialize) -> Result<String> {
    Ok(format!("\n{}\n", serde_json::to_string(&value)?))
}
