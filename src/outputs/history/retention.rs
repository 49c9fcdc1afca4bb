//! The time by which the history ages.
//!
//! It follows the API server's time, but only so fast. So a wrong `Date` header, or a server's clock
//! that leaps by weeks and comes back, removes nothing but what was about to go anyway.

use chrono::TimeDelta;

use crate::model::time::{Now, Steady, Wall};

/// An hour of running makes up for a day in which Plumbline did not run.
const MAX_SPEED: u32 = 24;
/// A server's clock that is further behind than this is taken to be wrong.
const MAX_LAG: TimeDelta = TimeDelta::days(1);

#[derive(Clone, Copy, Debug, Default)]
pub struct RetentionClock {
    /// It is stored, so that it outlives a restart.
    pub reached: Option<Wall>,
    /// `None` until the API server has said what time it is.
    server: Option<Now>,
}

impl RetentionClock {
    pub fn advance(&mut self, now: Now) {
        let last: Steady = self.server.unwrap_or(now).steady;
        let step = now.steady.since(last).saturating_mul(MAX_SPEED);
        let reached = self.reached.unwrap_or(now.wall);
        let distance = (now.wall - reached).abs();
        let step = TimeDelta::from_std(step).map_or(distance, |step| step.min(distance));
        self.reached = Some(if now.wall < reached { reached - step } else { reached + step });
        self.server = Some(now);
    }

    /// The time to write down.
    pub fn server_time(&self) -> Option<Wall> {
        self.server.map(|now| now.wall)
    }

    /// A time that has surely come.
    pub fn passed(&self) -> Option<Wall> {
        self.server_time().min(self.reached)
    }

    /// What to add to a time that the server gives now, so that it does not count as long ago once
    /// the server's clock is put right.
    pub fn correction(&self) -> TimeDelta {
        let lag = self.reached.zip(self.server_time()).map(|(reached, server)| reached - server);
        lag.filter(|lag| *lag > MAX_LAG).unwrap_or_default()
    }
}
