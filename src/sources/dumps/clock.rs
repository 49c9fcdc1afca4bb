//! When the dump was taken.

use chrono::DateTime;

use crate::model::time::Wall;

/// Too early is the safe side: a deletion then looks younger than it is, never overdue.
#[derive(Default)]
pub struct Clock {
    /// Of the path being read.
    stated: Option<Wall>,
    newest_object: Option<Wall>,
    /// Of those before it, and whether that time was stated.
    objects: Option<(Wall, bool)>,
    newest_record: Option<Wall>,
}

impl Clock {
    pub fn note_object(&mut self, time: Option<Wall>) {
        self.newest_object = self.newest_object.max(time);
    }

    pub fn note_record(&mut self, time: Option<Wall>) {
        self.newest_record = self.newest_record.max(time);
    }

    /// From a must-gather's `timestamp`, whose first line is its start as Go prints a time. A
    /// gather takes long enough that its first lists would look stale by its end.
    pub fn read_stated_time(&mut self, file: &[u8]) -> bool {
        let text = String::from_utf8_lossy(file);
        let parsed = DateTime::parse_and_remainder(text.trim_start(), "%F %T%.f %z");
        let Ok((time, _)) = parsed else { return false };
        self.stated = Some(self.stated.unwrap_or(time.into()).min(time.into()));
        true
    }

    pub fn end_path(&mut self) {
        let (stated, newest) = (self.stated.take(), self.newest_object.take());
        let time = newest.map(|newest| stated.map_or((newest, false), |stated| (stated, true)));
        self.objects = self.objects.max(time);
    }

    /// Audit logs that were gathered later must not make the objects look older.
    pub fn now(&self) -> Option<Wall> {
        self.objects.map(|(time, _)| time).or(self.newest_record)
    }

    pub fn is_stated(&self) -> bool {
        self.objects.is_some_and(|(_, is_stated)| is_stated)
    }
}
