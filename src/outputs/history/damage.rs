//! What the history has lost on its disk. It is stored, so a restart does not close the gap.

use serde::{Deserialize, Serialize};

use crate::format;
use crate::model::time::Wall;

const MAX_NOTES: usize = 4;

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
