//! What others may know of the store without waiting for it: its size, its age and its damage.

use chrono::TimeDelta;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::schema::number;
use crate::format;
use crate::model::time::{Now, Steady, Wall};

const MAX_NOTES: usize = 4;
/// An hour of running makes up for a day in which Plumbline did not run.
const MAX_SPEED: u32 = 24;
/// A server's clock that is further behind than this is taken to be wrong.
const MAX_LAG: TimeDelta = TimeDelta::days(1);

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

/// The time by which the history ages.
///
/// It follows the API server's time at a limited speed. So a wrong `Date` header, or a server's
/// clock that leaps by weeks and comes back, removes only what was about to go anyway.
#[derive(Clone, Copy, Debug, Default)]
pub struct RetentionClock {
    /// It is stored, so that it outlives a restart.
    pub reached: Option<Wall>,
    /// `None` until the API server has said what time it is.
    server: Option<Now>,
}

impl RetentionClock {
    pub fn advance(&mut self, now: Now) {
        let last: Steady = self.server.unwrap_or(now).steady;
        let step = now.steady.since(last).saturating_mul(MAX_SPEED);
        let reached = self.reached.unwrap_or(now.wall);
        let distance = (now.wall - reached).abs();
        let step = TimeDelta::from_std(step).map_or(distance, |step| step.min(distance));
        self.reached = Some(if now.wall < reached { reached - step } else { reached + step });
        self.server = Some(now);
    }

    /// The time to store.
    pub fn server_time(&self) -> Option<Wall> {
        self.server.map(|now| now.wall)
    }

    /// The earlier of the two clocks, so a time that has certainly passed.
    pub fn passed(&self) -> Option<Wall> {
        self.server_time().min(self.reached)
    }

    /// What to add to a time that the server gives now, so that it does not count as long ago once
    /// the server's clock is put right.
    pub fn correction(&self) -> TimeDelta {
        let lag = self.reached.zip(self.server_time()).map(|(reached, server)| reached - server);
        lag.filter(|lag| *lag > MAX_LAG).unwrap_or_default()
    }
}

/// What the history has lost on its disk. It is stored, so a restart does not close the gap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// Oldest first.
    notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Note {
    /// `None` until the server's time is known.
    at: Option<Wall>,
    lost: Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Lost {
    Records(u64),
    /// A sentence on what became of it.
    File(String),
}

impl Damage {
    pub fn note_file(&mut self, sentence: String) {
        self.add(Note { at: None, lost: Lost::File(sentence) });
    }

    pub fn note_records(&mut self, mut count: u64) {
        if count == 0 {
            return;
        }
        self.notes.retain(|note| match note.lost {
            Lost::Records(earlier) => {
                count += earlier;
                false
            }
            Lost::File(_) => true,
        });
        self.add(Note { at: None, lost: Lost::Records(count) });
    }

    /// Puts what an earlier process noted before what this one has.
    pub fn inherit(&mut self, earlier: Self) {
        std::mem::replace(self, earlier).notes.into_iter().for_each(|note| self.add(note));
    }

    fn add(&mut self, note: Note) {
        self.notes.push(note);
        self.notes.drain(..self.notes.len().saturating_sub(MAX_NOTES));
    }

    pub fn date_new_notes(&mut self, now: Option<Wall>) {
        self.notes.iter_mut().for_each(|note| note.at = note.at.or(now));
    }

    pub fn sentences_since(&self, since: Option<Wall>) -> impl Iterator<Item = String> {
        let recent = self.notes.iter().filter(move |note| note.at.is_none() || note.at >= since);
        recent.map(|note| match &note.lost {
            Lost::Records(count) => {
                format!("it has lost {}", format::count(*count, "damaged record"))
            }
            Lost::File(sentence) => sentence.clone(),
        })
    }
}
