//! Counts how often each reason repeats on each object, across the Event objects that carry it.

mod floods;
mod routine;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activity::limits::EventSeries;
use crate::activity::{Input, Rank, Series, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::config::Rate;
use crate::context::{Context, Mode};
use crate::finding::snapshot::Counters;
use crate::k8s::clock::TIMESTAMP_PRECISION;
use crate::model::Name;
use crate::model::event::{Event, Regarding};
use crate::model::time::{Steady, Wall};
pub use floods::{Class, Floods, Key, Sample};
pub use routine::is_progress;
use routine::{PodActivity, is_routine};

const REPEATS: &str = "event-storm/series";
const WIDESPREAD: &str = "event-storm/widespread";
/// A busy cluster has thousands of reasons that occur no more often than this, and few go further.
const FEW: u64 = 2;

#[derive(Default)]
pub struct State {
    /// By object and reason.
    pub repeats: Table<(Regarding, Name), Repeats, EventSeries>,
    pub floods: Floods,
    /// The senders whose storms are reported as one finding.
    pub widespread: BTreeSet<Sender>,
    pods: PodActivity,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repeats {
    rises: Series,
    /// The first write of the present window.
    first_write: Option<Steady>,
    /// As of the last write that took it over the limit.
    pub measured: Option<Measured>,
    #[serde(skip)]
    pub total: Option<Total>,
    /// The evidence. It is kept only after more than a few occurrences.
    pub latest: Option<Box<Event>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Measured {
    pub times: u64,
    pub began: Wall,
    pub ends: Steady,
}

/// An Event's own count and times. They are all that a dump or a single look has, as no rise shows.
#[derive(Clone, Copy)]
pub struct Total {
    pub count: u32,
    pub first: Wall,
    pub last: Wall,
}

/// One source that reports one reason. It is saved as a list of its names.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Sender {
    pub source: Name,
    pub reason: Name,
    /// `None` for all.
    #[serde(default)]
    pub namespace: Option<Name>,
}

impl State {
    /// Returns whether there may be a storm or a flood.
    pub fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> bool {
        match *input {
            Input::Object(ref change) => self.pods.note(change, context),
            Input::Event { event, rise: 0, .. } => {
                self.restore_message(event);
                if let Some(total) = Total::if_high(event, context) {
                    self.repeats_of(event, context, counters).set_total(event, total);
                    return true;
                }
            }
            Input::Event { event, rise, over, is_new } => {
                let may_flood = is_new
                    && !self.pods.explains(event, context)
                    && self.floods.add(event, context, counters);
                let is_storm = is_bad_to_repeat(event)
                    && !is_progress(&event.reason)
                    && self.repeats_of(event, context, counters).add(event, rise, over, context);
                return may_flood || is_storm;
            }
            _ => {}
        }
        false
    }

    fn repeats_of(
        &mut self,
        event: &Event,
        context: &Context,
        counters: &mut Counters,
    ) -> &mut Repeats {
        let limit = u64::from(context.config.thresholds.event_rise);
        let key = (event.regarding.clone(), event.reason.clone());
        let entry = self.repeats.entry(key, counters, |(about, _), repeats| {
            let (is_storm, times) = (repeats.is_storm(), repeats.rises.count());
            let rank = Rank::by((is_storm, times)).of_tenant(about.namespace.as_str());
            rank.matters_if(is_storm || times * 2 > limit)
        });
        entry.or_default()
    }

    pub fn expire(&mut self, context: &Context) {
        let (now, rate) = (context.now.steady, storm_rate(context));
        self.repeats.retain(|_, repeats| {
            repeats.rises.expire(now, &[rate]);
            repeats.measured.take_if(|it| it.ends <= now || it.times < rate.changes.into());
            repeats.rises.count() > 0 || repeats.is_storm()
        });
        self.floods.expire(context);
        self.pods.expire(now);
    }

    pub fn save(&mut self, saver: &mut Saver) {
        if self.repeats.needs_saving(saver) {
            let is_worth_it = |it: &Repeats| it.rises.count() > FEW || it.measured.is_some();
            saver.put(REPEATS, self.repeats.iter().filter(|(_, repeats)| is_worth_it(repeats)));
        }
        self.floods.save(saver);
        let senders = self.widespread.iter().map(|Sender { source, reason, namespace }| {
            Vec::from_iter([source, reason].into_iter().chain(namespace))
        });
        saver.put(WIDESPREAD, senders);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        Self {
            repeats: restorer.take(REPEATS),
            floods: Floods::restore(restorer),
            widespread: restorer.take(WIDESPREAD),
            pods: PodActivity::default(),
        }
    }

    /// No message is saved, so a list of the Events must give it back.
    fn restore_message(&mut self, listed: &Event) {
        let repeats = self.repeats.get_mut(&(listed.regarding.clone(), listed.reason.clone()));
        let latest = repeats.and_then(|repeats| repeats.latest.as_deref_mut());
        for saved in latest.into_iter().chain(self.floods.typical_like(listed)) {
            if saved.uid == listed.uid && saved.message.is_empty() {
                saved.message = listed.message.clone();
            }
        }
    }
}

impl Repeats {
    /// `rise` occurrences fell into the last `over`. Returns whether they make it a storm.
    fn add(&mut self, event: &Event, rise: u32, over: Duration, context: &Context) -> bool {
        let (now, rate) = (context.now, storm_rate(context));
        self.rises.add(rise.into(), over, now, &[rate]);
        self.first_write.take_if(|first| now.steady.since(*first) >= rate.within);
        let began = now.wall_at(*self.first_write.get_or_insert(now.steady));
        let burst = self.rises.current_burst(&[rate], now.steady);
        if burst.is_some() || self.rises.count() > FEW {
            self.latest = Some(Box::new(event.clone()));
        }
        let Some(burst) = burst else { return false };
        // A sender that holds its Events back says nothing until its next write.
        let ends = burst.ends.max(now.steady.plus(over + over / 2));
        self.measured = Some(Measured { times: burst.count, began, ends });
        true
    }

    /// The latest Event stands for all, so that an old storm cannot hide one that goes on.
    fn set_total(&mut self, event: &Event, total: Total) {
        if self.total.is_none_or(|known| total.last >= known.last) {
            self.total = Some(total);
            self.latest = Some(Box::new(event.clone()));
        }
    }

    fn is_storm(&self) -> bool {
        self.measured.is_some() || self.total.is_some()
    }
}

impl Total {
    /// `None` without its times, since the count could then have built up over days.
    fn if_high(event: &Event, context: &Context) -> Option<Self> {
        let total = Self { count: event.count, first: event.first?, last: event.last? };
        let rate = storm_rate(context);
        // Rollouts are judged by a longer window, once their workload is known.
        let window = if is_progress(&event.reason) { Duration::MAX } else { rate.within };
        let is_high = total.within(window) >= rate.changes.into();
        (context.scope.mode != Mode::Live && is_high && is_bad_to_repeat(event)).then_some(total)
    }

    pub fn span(self) -> Duration {
        (self.last - self.first).to_std().unwrap_or_default().max(TIMESTAMP_PRECISION)
    }

    /// The share of the count that falls into a window, at an even rate.
    pub fn within(self, window: Duration) -> u64 {
        (f64::from(self.count) * window.div_duration_f64(self.span()).min(1.0)) as u64
    }
}

fn storm_rate(context: &Context) -> Rate {
    let thresholds = &context.config.thresholds;
    Rate { changes: thresholds.event_rise.saturating_add(1), within: thresholds.event_window }
}

fn is_bad_to_repeat(event: &Event) -> bool {
    !event.is_own && !is_routine(event)
}
