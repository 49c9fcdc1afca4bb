//! What a checkpoint holds of event storms.

use super::EventStorm;
use super::diagnosis::Sender;
use super::flood::{Key, Source};
use crate::checkpoint::{Restorer, Saver};
use crate::model::Name;
use crate::model::event::Event;

const SERIES: &str = "event-storm/series";
const SOURCES: &str = "event-storm/sources";
const WIDESPREAD: &str = "event-storm/widespread";

/// A series of one or two Events is not saved: a busy cluster has thousands, and few go further.
pub fn save(check: &mut EventStorm, saver: &mut Saver) {
    if saver.wants(&mut check.has_changed) {
        saver.put(SERIES, check.series.iter().filter(|(_, series)| series.is_worth_saving()));
        let sources = check.floods.sources.iter().filter(|(key, _)| key.is_worth_saving());
        saver.put(SOURCES, sources.map(|(key, source)| (&key.source, source)));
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

/// A sender is saved as a list: the source, the reason, and the namespace if there is one.
impl From<Sender> for Vec<Name> {
    fn from(sender: Sender) -> Self {
        [sender.source, sender.reason].into_iter().chain(sender.namespace).collect()
    }
}

impl From<Vec<Name>> for Sender {
    fn from(names: Vec<Name>) -> Self {
        let mut names = names.into_iter();
        let (source, reason) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
        Self { source, reason, namespace: names.next() }
    }
}
