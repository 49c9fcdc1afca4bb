//! What others may know of the store without waiting for it.

use rusqlite::Connection;

use super::damage::Damage;
use super::error::Result;
use super::retention::RetentionClock;
use super::schema::number;
use crate::model::time::Wall;

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// `None` in a new file, until the server's time is known.
    pub kept_since: Option<Wall>,
    pub clock: RetentionClock,
    pub counts: Counts,
    pub bytes: i64,
    pub damage: Damage,
    /// Whether its free space may hold messages that have been masked since.
    pub has_rewritten_rows: bool,
    /// By this process.
    pub records_lost: u64,
    pub files_replaced: u64,
}

impl Summary {
    pub fn count_lost(&mut self, records: u64) {
        self.records_lost += records;
        self.damage.note_records(records);
    }
}

/// How many episodes are stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub open: i64,
    pub ended: i64,
}

impl Counts {
    pub fn read(database: &Connection) -> Result<Self> {
        Ok(Self {
            open: number(database, "SELECT count(*) FROM episodes WHERE ended IS NULL")?,
            ended: number(database, "SELECT count(*) FROM episodes WHERE ended IS NOT NULL")?,
        })
    }
}
