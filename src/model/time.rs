//! The two clocks: one to compare with the server's timestamps, one to measure waits.

use std::cell::Cell;
use std::num::NonZeroU32;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

pub type Wall = DateTime<Utc>;

/// One of the server's timestamps in a third of the space. Unknown if outside 1970 to 2106.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Second(Option<NonZeroU32>);

impl Second {
    pub fn wall(self) -> Option<Wall> {
        DateTime::from_timestamp_secs(self.0?.get().into())
    }
}

impl From<Option<Wall>> for Second {
    fn from(wall: Option<Wall>) -> Self {
        Self(wall.and_then(|wall| NonZeroU32::new(wall.timestamp().try_into().ok()?)))
    }
}

/// Monotonic milliseconds since the start. Negative for what happened before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Steady(i64);

impl Steady {
    pub fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

thread_local! {
    /// Set during [`Now::in_serde`], since serde has no way to pass a value down to a field.
    static SERDE_NOW: Cell<Option<Now>> = const { Cell::new(None) };
}

const NO_CLOCK: &str = "a monotonic time can only be part of a checkpoint";

/// A monotonic time means nothing to another process, so it is saved as milliseconds since 1970.
impl Serialize for Steady {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let now = SERDE_NOW.get().ok_or_else(|| ser::Error::custom(NO_CLOCK))?;
        to.serialize_i64(now.wall_at(*self).timestamp_millis())
    }
}

impl<'de> Deserialize<'de> for Steady {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let now = SERDE_NOW.get().ok_or_else(|| de::Error::custom(NO_CLOCK))?;
        Ok(now.steady_at(Wall::from_timestamp_millis(i64::deserialize(from)?).unwrap_or_default()))
    }
}

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub steady: Steady,
    /// The API server's time of day, as near as it is known.
    pub wall: Wall,
}

impl Now {
    pub fn new(since_start: Duration, wall: Wall) -> Self {
        Self { steady: Steady(millis(since_start)), wall }
    }

    pub fn steady_at(self, wall: Wall) -> Steady {
        Steady(self.steady.0.saturating_add((wall - self.wall).num_milliseconds()))
    }

    pub fn wall_at(self, steady: Steady) -> Wall {
        TimeDelta::try_milliseconds(steady.0.saturating_sub(self.steady.0))
            .and_then(|offset| self.wall.checked_add_signed(offset))
            .unwrap_or(self.wall)
    }

    /// Runs `convert`, in which serde can write and read a [`Steady`] as a time of day.
    pub fn in_serde<T>(self, convert: impl FnOnce() -> T) -> T {
        let outer = SERDE_NOW.replace(Some(self));
        let result = convert();
        SERDE_NOW.set(outer);
        result
    }

    /// Zero for a time in the future.
    pub fn age_of(self, wall: Wall) -> Duration {
        (self.wall - wall).to_std().unwrap_or_default()
    }
}

fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}
