//! Failures that are said again and again: since when, how often, and in which words last.

use std::hash::Hash;
use std::time::Duration;

use super::limits::Limit;
use super::{Rank, Table};
use crate::config::minutes;
use crate::finding::snapshot::Counters;
use crate::model::event::Event;
use crate::model::time::Wall;

/// A controller retries a failure at least every 17 minutes, by the default of its work queue.
pub const RETRIES_WITHIN: Duration = minutes(20);
/// client-go lets one Event through in so long, once an object has had many.
const MIN_SILENCE: Duration = minutes(6);

pub struct Repeated<T> {
    pub first: Wall,
    pub last: Wall,
    pub count: u32,
    pub latest: T,
}

pub struct Repeats<K, T, L>(pub Table<K, Repeated<T>, L>);

impl<T> Repeated<T> {
    /// Whether it has been said at least twice, over at least this span, as often as a retry would.
    pub fn has_lasted(&self, span: Duration) -> bool {
        self.count > 1 && self.span() >= span && self.interval() <= RETRIES_WITHIN
    }

    /// When it is over, unless it is said again.
    pub fn ends(&self) -> Wall {
        // The wait doubles with each retry, so it can be as long as all those before it.
        self.last + (self.span() * 2).clamp(MIN_SILENCE, RETRIES_WITHIN)
    }

    fn span(&self) -> Duration {
        (self.last - self.first).to_std().unwrap_or_default()
    }

    fn interval(&self) -> Duration {
        self.span() / self.count.saturating_sub(1).max(1)
    }
}

impl<K: Ord + Hash, T, L: Limit> Repeats<K, T, L> {
    /// `rise` is how much of its count is new.
    pub fn note_event(
        &mut self,
        key: K,
        event: &Event,
        rise: u32,
        said: T,
        counters: &mut Counters,
    ) {
        let Some(last) = event.last else { return };
        let first = event.first.unwrap_or(last).min(last);
        self.note(key, Repeated { first, last, count: event.count, latest: said }, rise, counters);
    }

    /// Several Events may tell of one failure, each with a count of its own.
    pub fn note(&mut self, key: K, mut new: Repeated<T>, rise: u32, counters: &mut Counters) {
        match self.0.remove(&key) {
            Some(known) if new.first <= known.ends() && known.first <= new.ends() => {
                let is_other = rise == 0 && new.last != known.last;
                let count = new.count.max(known.count.saturating_add(rise + u32::from(is_other)));
                let first = new.first.min(known.first);
                new = Repeated { first, count, ..if known.last > new.last { known } else { new } };
            }
            Some(known) if known.last > new.last => new = known,
            _ => {}
        }
        self.0.insert(key, new, counters, |_, it| Rank::by(it.last).matters_if(it.count > 1));
    }
}

impl<K, T, L> Default for Repeats<K, T, L> {
    fn default() -> Self {
        Self(Table::default())
    }
}
