//! What a checkpoint holds of event storms.

use std::collections::{BTreeMap, VecDeque};

use super::EventStorm;
use super::diagnosis::Sender;
use super::flood::{Key, Source};
use super::series::{Measured, Series};
use super::window::Window;
use crate::checkpoint::{Restorer, Saver, Stored, stored_struct};
use crate::model::Name;
use crate::model::event::{Event, Regarding};
use crate::model::time::{Now, Steady, Wall};

const SERIES: &str = "event-storm/series";
const SOURCES: &str = "event-storm/sources";
const WIDESPREAD: &str = "event-storm/widespread";

/// A series of one or two Events is not saved: a busy cluster has thousands, and few go further.
pub fn save(check: &mut EventStorm, saver: &mut Saver) {
    if saver.wants(&mut check.has_changed) {
        saver.put_pairs(SERIES, check.series.iter().filter(|(_, series)| series.is_worth_saving()));
        let sources = check.floods.sources.iter().filter(|(key, _)| key.is_worth_saving());
        saver.put_pairs(SOURCES, sources.map(|(key, source)| (&key.source, source)));
    }
    saver.put(WIDESPREAD, &check.widespread);
}

pub fn restore(check: &mut EventStorm, restorer: &mut Restorer) {
    check.series = restorer.take(SERIES);
    let sources: Vec<(Name, Source)> = restorer.take(SOURCES);
    check.floods.sources = sources.into_iter().map(|(_, it)| (Key::of(&it.typical), it)).collect();
    check.widespread = restorer.take(WIDESPREAD);
}

/// No message is saved, so a list of the Events must give it back.
pub fn restore_message(check: &mut EventStorm, listed: &Event) {
    let series = check.series.get_mut(&(listed.regarding.clone(), listed.reason.clone()));
    let latest = series.and_then(|series| series.latest.as_deref_mut());
    let typical = check.floods.sources.get_mut(&Key::of(listed)).map(|source| &mut source.typical);
    for saved in latest.into_iter().chain(typical) {
        if saved.uid == listed.uid && saved.message.is_empty() {
            saved.message = listed.message.clone();
        }
    }
}

stored_struct!(Series {
    rises: Window,
    first_write: Option<Steady>,
    measured: Option<Measured>,
    latest: Option<Box<Event>>,
} without { standing });

stored_struct!(Measured { times: u64, began: Wall, ends: Steady });

stored_struct!(Source {
    new_events: Window,
    example: Regarding,
    typical: Event,
    reasons: BTreeMap<Name, u64>,
});

/// The source, the reason, and the namespace if there is one.
impl Stored for Sender {
    type Form = Vec<Name>;

    fn store(&self, _: Now) -> Self::Form {
        [&self.source, &self.reason].into_iter().chain(&self.namespace).cloned().collect()
    }

    fn load(form: Self::Form, _: Now) -> Self {
        let mut names = form.into_iter();
        let (source, reason) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
        Self { source, reason, namespace: names.next() }
    }
}

/// Each bucket's start and sum.
impl Stored for Window {
    type Form = Vec<(i64, u64)>;

    fn store(&self, now: Now) -> Self::Form {
        self.0.store(now)
    }

    fn load(form: Self::Form, now: Now) -> Self {
        Self(VecDeque::load(form, now))
    }
}
