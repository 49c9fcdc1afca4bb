//! The file's format. A change to it, or to the JSON in it, that an earlier release would misread
//! needs a new `FORMAT`, a migration and a new sample.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use chrono::DateTime;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::error::{Result, StoreError};
use crate::model::stable_hash;
use crate::model::time::Wall;

pub const FORMAT: i64 = 1;
/// "Plmb".
const APPLICATION_ID: i64 = 0x506c_6d62;
const PAGE_SIZE: u64 = 16384;
const MAGIC: &[u8] = b"SQLite format 3\0";
/// Checking a larger file would hold up the start. Damage in it shows when that part is read.
const MAX_CHECKED_BYTES: u64 = 32 << 20;

/// Keys of `meta`.
pub const KEPT_SINCE: &str = "keptSince";
pub const CLUSTER: &str = "cluster";
pub const DROPPED: &str = "loss";
pub const DAMAGE: &str = "damage";
pub const RETENTION_TIME: &str = "retentionTime";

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
const SETTINGS: &str = "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;
    PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST;";

pub fn open_in_memory() -> Result<Connection> {
    create(Connection::open_in_memory()?)
}

/// In an empty file, which is of no use if any write to it fails.
pub fn create_file(path: &Path) -> Result<Connection> {
    let database = Connection::open(path)?;
    database
        .execute_batch(&format!("PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = MEMORY"))?;
    create(database)
}

/// Writes nothing to a file that it refuses.
pub fn open_file(path: &Path) -> Result<Connection> {
    // SQLite opens a file that it cannot write as read-only, and says so only at a write.
    let size = size_if_database(&File::options().read(true).write(true).open(path)?)?;
    if size % PAGE_SIZE != 0 && !has_wal(path) {
        return Err(StoreError::Damaged("it is cut short".to_owned()));
    }
    let database = Connection::open(path)?;
    merge_wal_on_close(&database, false)?;
    database.execute_batch(SETTINGS)?;
    verify(&database)?;
    let check = || database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    if size <= MAX_CHECKED_BYTES && check()? != "ok" {
        return Err(StoreError::Damaged("it fails SQLite's integrity check".to_owned()));
    }
    make_private(path);
    // A commit survives the end of the process at once, and a power cut once the WAL is merged.
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 2097152;",
    )?;
    Ok(database)
}

pub fn open_read_only(path: &Path) -> Result<Connection> {
    let database = open_unchanged(path)?;
    database.execute_batch(SETTINGS)?;
    verify(&database)?;
    Ok(database)
}

/// Needs no room on the disk and no right to write: SQLite then keeps the log's index in memory.
pub fn open_unchanged(path: &Path) -> Result<Connection> {
    size_if_database(&File::open(path)?)?;
    let options = if has_wal(path) { "vfs=unix-none" } else { "immutable=1" };
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{path}?{options}"), flags)?;
    merge_wal_on_close(&database, false)?;
    database.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok(database)
}

fn has_wal(path: &Path) -> bool {
    path.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0)
}

/// Whether closing merges the write-ahead log into the file. Off until a clean stop,
/// so that closing a file to set it aside does not write to it.
pub fn merge_wal_on_close(database: &Connection, merges: bool) -> Result<()> {
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !merges)?;
    Ok(())
}

/// SQLite would read the header from a log that was left beside the file, and miss this.
fn size_if_database(file: &File) -> Result<u64> {
    let mut head = Vec::new();
    file.take(MAGIC.len() as u64).read_to_end(&mut head)?;
    if head != MAGIC {
        let why = if head.is_empty() { "it is empty" } else { "it is not a database" };
        return Err(StoreError::Damaged(why.to_owned()));
    }
    Ok(file.metadata()?.len())
}

/// A copy or a volume's `fsGroup` may have widened the mode. Only the file's owner can undo that.
fn make_private(path: &Path) {
    #[cfg(unix)]
    let _ = std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
}

fn create(database: Connection) -> Result<Connection> {
    database.execute_batch(&format!(
        "{SETTINGS} PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {TABLES}
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT;"
    ))?;
    Ok(database)
}

fn verify(database: &Connection) -> Result<()> {
    let damaged = |why: &str| Err(StoreError::Damaged(why.to_owned()));
    if number(database, "PRAGMA application_id")? != APPLICATION_ID {
        return damaged("it is not a history of Plumbline's");
    }
    let format = number(database, "PRAGMA user_version")?;
    if format > FORMAT {
        return Err(StoreError::Newer(format));
    }
    let known = "SELECT count(*) FROM sqlite_schema WHERE instr(?, sql || ';')";
    let known: i64 = database.query_row(known, [TABLES], |row| row.get(0))?;
    if format != FORMAT || known != TABLES.matches(';').count() as i64 {
        return damaged("its tables are not those of its format");
    }
    Ok(())
}

pub fn number(database: &Connection, query: &str) -> Result<i64> {
    Ok(database.query_row(query, [], |row| row.get(0))?)
}

/// For a query that gives seconds since 1970, or null.
pub fn time(database: &Connection, query: &str) -> Result<Option<Wall>> {
    let seconds: Option<i64> = database.query_row(query, [], |row| row.get(0))?;
    Ok(seconds.and_then(DateTime::from_timestamp_secs))
}

/// The table `meta`.
#[derive(Default)]
pub struct Meta {
    values: BTreeMap<Vec<u8>, serde_json::Value>,
    /// How many of its rows are damaged.
    pub damaged: u64,
}

impl Meta {
    pub fn read(database: &Connection) -> Result<Self> {
        let (mut meta, mut query) = (Self::default(), database.prepare("SELECT * FROM meta")?);
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let [key, value] = [0, 1].map(|column| row.get_ref(column).ok()?.as_bytes().ok());
            match key.zip(value.and_then(|value| unseal(value, &[]))) {
                Some((key, stored)) => drop(meta.values.insert(key.to_vec(), stored.value)),
                None => meta.damaged += 1,
            }
        }
        Ok(meta)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.values.get(key.as_bytes())?).ok()
    }
}

/// Writes nothing if it has that value already.
pub fn set_meta(database: &Connection, key: &str, value: Option<impl Serialize>) -> Result<()> {
    let Some(value) = value else {
        database.execute("DELETE FROM meta WHERE key = ?", [key])?;
        return Ok(());
    };
    let set =
        "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
    database.execute(set, (key, seal(&value, &[])?))?;
    Ok(())
}

/// One item in the column `namespaces` or `labels`. JSON holds no line break, so a search for it
/// matches only itself.
pub fn member(value: impl Serialize) -> Result<String> {
    Ok(format!("\n{}\n", serde_json::to_string(&value)?))
}

/// The JSON of each [`member`] of a column.
pub fn members(column: &[u8]) -> impl Iterator<Item = &[u8]> {
    column.split(|byte| *byte == b'\n').filter(|member| !member.is_empty())
}

/// A stored record is a JSON object whose first field is a checksum, since SQLite does not notice a
/// changed byte. Release 0.1.0 wrote none.
const CHECKSUM_START: &str = r#"{"checksum":""#;
/// Sixteen hex digits, a quote and a comma.
const CHECKSUM_LENGTH: usize = 18;

pub struct Unsealed<T> {
    pub value: T,
    /// If so, an earlier release wrote it, and its messages are not masked.
    pub lacks_checksum: bool,
}

/// Encodes a record with its checksum. That also covers `context`, which is stored elsewhere.
pub fn seal(value: &impl Serialize, context: &[u8]) -> Result<String> {
    let json = serde_json::to_string(value)?;
    Ok(match json.strip_prefix('{') {
        Some(fields) => [CHECKSUM_START, &checksum(fields.as_bytes(), context), fields].concat(),
        None => json,
    })
}

/// `None` if it is damaged.
pub fn unseal<T: DeserializeOwned>(stored: &[u8], context: &[u8]) -> Option<Unsealed<T>> {
    let sealed = stored.strip_prefix(CHECKSUM_START.as_bytes());
    if let Some(sealed) = sealed {
        let (claimed, fields) = sealed.split_at_checked(CHECKSUM_LENGTH)?;
        if claimed != checksum(fields, context).as_bytes() {
            return None;
        }
    }
    Some(Unsealed { value: serde_json::from_slice(stored).ok()?, lacks_checksum: sealed.is_none() })
}

fn checksum(fields: &[u8], context: &[u8]) -> String {
    format!("{:016x}\",", xxh3_64_with_seed(fields, stable_hash(context)))
}
