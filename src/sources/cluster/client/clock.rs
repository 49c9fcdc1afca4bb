//! The API server's time of day, kept by the monotonic clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;

use crate::model::time::{Now, Wall};

/// Neither a wrong local clock nor one that jumps has any effect once the server has answered.
#[derive(Clone)]
pub struct Clock {
    started: Instant,
    wall_at_start: Arc<Mutex<Wall>>,
    has_server_answered: Arc<AtomicBool>,
}

impl Clock {
    const WORTH_SAYING: TimeDelta = TimeDelta::seconds(30);

    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            wall_at_start: Arc::new(Mutex::new(Utc::now())),
            has_server_answered: Arc::default(),
        }
    }

    pub fn now(&self) -> Now {
        let elapsed = self.started.elapsed();
        Now::new(elapsed, *self.wall_at_start.lock() + elapsed)
    }

    /// `None` while all that is known is the local time.
    pub fn of_server(&self) -> Option<Now> {
        self.has_server_answered.load(Ordering::Acquire).then(|| self.now())
    }

    /// Takes the `Date` header of a reply that took `round_trip` to come.
    pub fn correct(&self, date: &str, round_trip: Duration) {
        let Ok(date) = DateTime::parse_from_rfc2822(date) else { return };
        // The header is cut to whole seconds, and was written at some point of the round trip.
        let (earliest, wall) = (date.to_utc(), self.now().wall);
        let error = wall.clamp(earliest, earliest + round_trip + Duration::from_secs(1)) - wall;
        *self.wall_at_start.lock() += error;
        self.has_server_answered.store(true, Ordering::Release);
        if error.abs() > Self::WORTH_SAYING {
            let seconds = error.num_seconds();
            tracing::warn!(seconds, "the API server's clock differs from ours; using the server's");
        }
    }
}
