//! Opens the history's file in its folder, and makes a new one in its place.

use chrono::Utc;
use rusqlite::Connection;

use super::error::{Result, StoreError};
use super::folder::Folder;
use super::{salvage, schema};
use crate::model::time::Wall;

const INCIDENTS_ARE_LOST: &str = "its findings, and the incidents that were firing, are lost";

/// Why a file must make way for a new one.
#[derive(Clone, Debug)]
pub enum Unwanted {
    Damaged(String),
    /// Copying what could be read of it has not helped.
    BeyondRepair(String),
    OtherCluster,
}

impl std::fmt::Display for Unwanted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Damaged(why) | Self::BeyondRepair(why) => write!(f, "it is damaged ({why})"),
            Self::OtherCluster => f.write_str("it belongs to another cluster"),
        }
    }
}

pub fn open(folder: &mut Folder) -> Result<Connection> {
    if folder.lacks_file() {
        if folder.was_used {
            return Err(StoreError::Damaged("it is missing".to_owned()));
        }
        draft(folder, |_| Ok(()))?;
        folder.adopt_draft()?;
    }
    schema::open_file(&folder.file())
}

/// Returns a sentence on what became of the old file. If it fails, that is still in its place.
/// `old` can read it even if it was deleted.
pub fn replace(
    folder: &mut Folder,
    old: Option<Connection>,
    unwanted: &Unwanted,
    now: Option<Wall>,
) -> Result<String> {
    let (label, old) = match unwanted {
        Unwanted::Damaged(_) => {
            ("damaged", old.or_else(|| schema::open_unchanged(&folder.file()).ok()))
        }
        Unwanted::BeyondRepair(_) => ("damaged", old.and(None)),
        Unwanted::OtherCluster => ("other-cluster", old.and(None)),
    };
    let saved = draft(folder, |new| old.map(|old| salvage::copy(&old, new)).transpose())?;
    let is_missing = folder.lacks_file();
    let name = folder.set_aside(label, now.unwrap_or_else(Utc::now))?;
    folder.adopt_draft()?;
    let fate = match is_missing {
        true => "history.db was deleted from a state folder that has been used".to_owned(),
        false => format!("the earlier history was set aside as {name}, because {unwanted}"),
    };
    Ok(match unwanted {
        Unwanted::OtherCluster => fate,
        _ => format!("{fate}: {}", saved.as_deref().unwrap_or(INCIDENTS_ARE_LOST)),
    })
}

fn draft<T>(folder: &Folder, fill: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let filled = schema::create_file(&folder.new_draft()?).and_then(|new| fill(&new));
    filled.inspect_err(|_| folder.discard_draft())
}

/// Copies the file without its free space, where the bytes of rewritten rows linger.
pub fn compact(folder: &mut Folder, database: Connection) -> Result<()> {
    let draft = folder.new_draft()?;
    let copy = || {
        database.execute("VACUUM INTO ?", [draft.to_string_lossy()])?;
        // The first column says whether a reader has kept the log from being emptied.
        if schema::number(&database, "PRAGMA wal_checkpoint(TRUNCATE)")? != 0 {
            return Err(StoreError::Failed("another program is reading it".to_owned()));
        }
        schema::merge_wal_on_close(&database, true)
    };
    let copied = copy();
    drop(database);
    copied.and_then(|()| Ok(folder.adopt_draft()?)).inspect_err(|_| folder.discard_draft())
}
