//! One reason on one object, across all the Event objects that carry it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::standing::Standing;
use super::window::Window;
use crate::checks::Context;
use crate::model::event::Event;
use crate::model::time::{Steady, Wall};

/// A series with no more than this is unlikely to become a storm.
const FEW: u64 = 2;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Series {
    pub rises: Window,
    /// The first write of the present window.
    pub first_write: Option<Steady>,
    /// As of the last write that took it over the limit.
    pub measured: Option<Measured>,
    #[serde(skip)]
    pub standing: Option<Standing>,
    /// The evidence. In a flood most series have a single Event, and keep none.
    pub latest: Option<Box<Event>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Measured {
    pub times: u64,
    pub began: Wall,
    pub ends: Steady,
}

impl Series {
    /// `rise` occurrences fell into the last `over`. Returns whether they make it a storm.
    pub fn add_rise(
        &mut self,
        event: &Event,
        rise: u32,
        over: Duration,
        context: &Context,
    ) -> bool {
        let (now, thresholds) = (context.now, &context.config.thresholds);
        let window = thresholds.event_window;
        self.rises.add_spread(rise.into(), over, now, window);
        self.first_write.take_if(|first| now.steady.since(*first) >= window);
        let first_write = *self.first_write.get_or_insert(now.steady);
        if self.rises.sum() > FEW.min(thresholds.event_rise.into()) {
            self.latest = Some(Box::new(event.clone()));
        }
        let Some(falls_below) = self.rises.above_until(thresholds.event_rise, window) else {
            return false;
        };
        // A sender that holds its Events back says nothing until its next write.
        let next_write = now.steady.plus(over + over / 2);
        self.measured = Some(Measured {
            times: self.rises.sum(),
            began: now.wall_at(first_write),
            ends: falls_below.max(next_write),
        });
        true
    }

    /// The latest burst stands for all, so that an old one cannot hide one that goes on.
    pub fn add_standing(&mut self, event: &Event, standing: Standing) {
        if self.standing.is_none_or(|known| standing.last >= known.last) {
            self.standing = Some(standing);
            self.latest = Some(Box::new(event.clone()));
        }
    }

    /// Returns whether anything is left of it.
    pub fn expire(&mut self, context: &Context) -> bool {
        let (now, thresholds) = (context.now.steady, &context.config.thresholds);
        self.rises.expire(now, thresholds.event_window);
        self.measured
            .take_if(|storm| storm.ends <= now || storm.times <= thresholds.event_rise.into());
        self.rises.sum() > 0 || self.measured.is_some() || self.standing.is_some()
    }

    /// In a flood nearly every series has one Event, and will never be a storm of its own.
    pub fn rank(&self) -> (bool, u64) {
        (self.measured.is_some() || self.standing.is_some(), self.rises.sum())
    }

    /// It is a storm, or halfway to one.
    pub fn is_notable(&self, context: &Context) -> bool {
        let (is_storm, times) = self.rank();
        is_storm || times * 2 > context.config.thresholds.event_rise.into()
    }

    pub fn is_worth_saving(&self) -> bool {
        self.rises.sum() > FEW || self.measured.is_some()
    }
}
