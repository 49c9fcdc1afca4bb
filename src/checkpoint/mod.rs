//! Saves and restores the state that a restart cannot rebuild from the cluster.
//!
//! A checkpoint is a set of named parts. A part is JSON lines: a header, then entries of one type,
//! which derives `Serialize` and `Deserialize`. Text that may be secret has a type that does not,
//! such as `Message`, so a field that holds it compiles only with `#[serde(skip)]`.
//!
//! Later releases must read this format, and `src/tests/restarts/format-1` holds samples of it. A
//! new field must be an `Option` or have `#[serde(default)]`, and a renamed one keeps its old name
//! with `#[serde(rename)]`.

mod fields;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::format::count;
use crate::model::stable_hash;
use crate::model::time::{Now, Wall};
pub use fields::{nested_related, pairs};

pub type Parts = BTreeMap<String, Vec<u8>>;

const VERSION: u32 = 1;
/// A part takes no further entry once it is this large.
const MAX_PART_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    version: u32,
    saved_at: Wall,
    /// Of the entries. SQLite does not notice a changed byte, and one could name the wrong actor.
    checksum: u64,
    /// The entries for which there was no room.
    left_out: u64,
}

/// All that the header of any version is sure to have.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// Gathers the parts that have changed since the last checkpoint.
pub struct Saver {
    now: Now,
    wants_all: bool,
    /// Of each part as it was last handed out.
    checksums: BTreeMap<&'static str, (u64, u64)>,
    changed: Parts,
}

impl Saver {
    /// Its first checkpoint has every part.
    pub fn new(now: Now) -> Self {
        Self { now, wants_all: true, checksums: BTreeMap::new(), changed: Parts::new() }
    }

    /// Has the next checkpoint take every part again.
    pub fn forget(&mut self) {
        self.wants_all = true;
        self.checksums.clear();
    }

    /// The parts that `save` puts, and that differ from what was handed out before.
    pub fn collect(&mut self, now: Now, save: impl FnOnce(&mut Self)) -> Parts {
        self.now = now;
        save(self);
        self.wants_all = false;
        std::mem::take(&mut self.changed)
    }

    /// Whether the parts that this flag stands for must be put. It clears the flag.
    pub fn wants(&self, has_changed: &mut bool) -> bool {
        std::mem::take(has_changed) || self.wants_all
    }

    /// Saves a list, or a map as pairs. If the entries do not all fit, the last are left out, and
    /// the next start says so.
    pub fn put(&mut self, name: &'static str, entries: impl IntoIterator<Item: Serialize>) {
        let (mut bytes, mut left_out) = (Vec::new(), 0);
        for entry in entries {
            if bytes.len() >= MAX_PART_BYTES || !self.now.in_serde(|| push_line(&mut bytes, &entry))
            {
                left_out += 1;
            }
        }
        let checksum = stable_hash(&bytes);
        if self.checksums.insert(name, (checksum, left_out)) == Some((checksum, left_out)) {
            return;
        }
        let header = Header { version: VERSION, saved_at: self.now.wall, checksum, left_out };
        let mut first_line = Vec::new();
        push_line(&mut first_line, &header);
        bytes.splice(0..0, first_line);
        self.changed.insert(name.to_owned(), bytes);
    }
}

/// Returns whether it could be written.
fn push_line(bytes: &mut Vec<u8>, value: &impl Serialize) -> bool {
    let Ok(line) = serde_json::to_vec(value) else { return false };
    bytes.extend(line);
    bytes.push(b'\n');
    true
}

/// Hands out the parts of the last checkpoint, and notes what is lost of them.
pub struct Restorer<'a> {
    parts: &'a Parts,
    now: Now,
    /// The latest time at which one of the parts taken so far was saved.
    pub saved_at: Option<Wall>,
    /// A phrase for each part that did not come back completely. None quotes its content.
    pub losses: Vec<String>,
}

impl<'a> Restorer<'a> {
    pub fn new(parts: &'a Parts, now: Now) -> Self {
        Self { parts, now, saved_at: None, losses: Vec::new() }
    }

    /// Empty if there is no such part, or it cannot be read.
    pub fn take<C>(&mut self, name: &str) -> C
    where
        C: IntoIterator<Item: DeserializeOwned> + FromIterator<C::Item>,
    {
        let entries = self.read(name).unwrap_or_else(|cause| {
            self.losses.push(format!("{name} {cause}"));
            Vec::new()
        });
        entries.into_iter().collect()
    }

    fn read<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>, String> {
        const DAMAGED: &str = "is damaged";
        let Some(bytes) = self.parts.get(name) else { return Ok(Vec::new()) };
        let (first_line, lines) = bytes.split_at(memchr::memchr(b'\n', bytes).ok_or(DAMAGED)? + 1);
        let Versioned { version } = serde_json::from_slice(first_line).map_err(|_| DAMAGED)?;
        if version != VERSION {
            return Err(format!("has format {version}, and this release reads format {VERSION}"));
        }
        let header: Header = serde_json::from_slice(first_line).map_err(|_| DAMAGED)?;
        if header.checksum != stable_hash(lines) {
            return Err(DAMAGED.to_owned());
        }
        let entries = serde_json::Deserializer::from_slice(lines).into_iter();
        let entries = self.now.in_serde(|| entries.collect::<Result<_, _>>()).map_err(|error| {
            format!("has an entry that this release cannot read, number {}", error.line())
        })?;
        if header.left_out > 0 {
            let lost = count(header.left_out, "further item");
            self.losses.push(format!("{name} had no room for {lost}"));
        }
        self.saved_at = self.saved_at.max(Some(header.saved_at));
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::time::Steady;

    fn at(steady: u64, wall: i64) -> Now {
        Now::new(Duration::from_secs(steady), Wall::from_timestamp_secs(wall).unwrap())
    }

    fn saved<T: Serialize>(entries: &[T]) -> Parts {
        Saver::new(at(500, 9000)).collect(at(500, 9000), |saver| saver.put("part", entries))
    }

    #[test]
    fn a_monotonic_time_comes_back_at_the_same_time_of_day() {
        let (parts, now) = (saved(&[at(470, 0).steady]), at(2, 9020));
        let restored: Vec<Steady> = Restorer::new(&parts, now).take("part");
        assert_eq!(now.steady.since(restored[0]), Duration::from_secs(50));
    }

    #[test]
    fn a_monotonic_time_cannot_be_written_outside_a_checkpoint() {
        saved(&[Steady::default()]);
        assert!(serde_json::to_string(&Steady::default()).is_err());
    }

    #[test]
    fn a_part_is_handed_out_only_when_its_entries_differ() {
        let mut saver = Saver::new(at(0, 0));
        let mut put = |number: u32| saver.collect(at(0, 0), |saver| saver.put("part", [&number]));
        assert_eq!([1, 1, 2, 2].map(|number| put(number).len()), [1, 0, 1, 0]);
    }

    #[test]
    fn entries_beyond_the_size_limit_are_counted_and_said() {
        let parts = saved(&vec!["x".repeat(MAX_PART_BYTES / 4); 7]);
        let mut restorer = Restorer::new(&parts, at(0, 0));
        assert_eq!(restorer.take::<Vec<String>>("part").len(), 4);
        assert_eq!(restorer.losses, ["part had no room for 3 further items"]);
    }

    #[test]
    fn a_part_that_cannot_be_read_gives_nothing_and_its_cause() {
        let good = String::from_utf8(saved(&["hunter2".to_owned()])["part"].clone()).unwrap();
        for (bytes, cause) in [
            (String::new(), "part is damaged"),
            (good.replace("hunter2", "hunter3"), "part is damaged"),
            ("{\"version\":2}\n".to_owned(), "part has format 2, and this release reads format 1"),
            (good, "part has an entry that this release cannot read, number 1"),
        ] {
            let parts = Parts::from([("part".to_owned(), bytes.into_bytes())]);
            let mut restorer = Restorer::new(&parts, at(0, 0));
            assert!(restorer.take::<Vec<u32>>("part").is_empty());
            assert_eq!(restorer.losses, [cause]);
        }
    }
}
