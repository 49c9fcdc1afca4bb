//! What a checkpoint holds of event storms.

use std::collections::{BTreeMap, VecDeque};

use super::EventStorm;
use super::flood::Source;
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
        saver.put_pairs(SOURCES, &check.floods.0);
    }
    saver.put(WIDESPREAD, &check.widespread);
}

pub fn restore(check: &mut EventStorm, restorer: &mut Restorer) {
    check.series = restorer.take(SERIES);
    check.floods.0 = restorer.take(SOURCES);
    check.widespread = restorer.take(WIDESPREAD);
}

/// No message is saved, so a list of the Events must give it back.
pub fn restore_message(check: &mut EventStorm, listed: &Event) {
    let series = check.series.get_mut(&(listed.regarding.clone(), listed.reason.clone()));
    let latest = series.and_then(|series| series.latest.as_deref_mut());
    let typical = check.floods.0.get_mut(&listed.source).map(|source| &mut source.typical);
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
    namespace: Option<Name>,
    reasons: BTreeMap<Name, u64>,
});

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
