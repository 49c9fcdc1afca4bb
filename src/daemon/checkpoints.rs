//! Decides when the engine's state goes to the history.

use std::time::Duration;

use tokio::time::Instant;

use crate::engine::Engine;
use crate::model::time::Now;
use crate::outputs::history::History;

/// After a change of what is reported.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// Even a large state is saved within this time of such a change.
const MAX_PAUSE: Duration = Duration::from_secs(4);
/// Between the two, a pause is this many times as long as the checkpoint before it.
const PAUSE_PER_COST: u32 = 50;
/// When only positions have moved. The API server keeps a watch's events for at least 75 s.
const ROUTINE_PAUSE: Duration = Duration::from_secs(10);

pub struct Checkpoints {
    history: History,
    last: Instant,
    pause: Duration,
}

impl Checkpoints {
    /// `None` for a history in memory, which no later process can read.
    pub fn of(history: &History) -> Option<Self> {
        let new = || Self { history: history.clone(), last: Instant::now(), pause: MIN_PAUSE };
        history.is_durable().then(new)
    }

    pub fn due(&self, engine: &Engine) -> Instant {
        self.last + if engine.should_save_soon() { self.pause } else { ROUTINE_PAUSE }
    }

    /// Does nothing while the engine is in the middle of an audit file.
    pub fn take(&mut self, engine: &mut Engine, now: Now) {
        let began = Instant::now();
        let Some(parts) = engine.checkpoint(now) else { return };
        if !parts.is_empty() {
            self.history.checkpoint(parts);
        }
        self.last = Instant::now();
        self.pause = (began.elapsed() * PAUSE_PER_COST).clamp(MIN_PAUSE, MAX_PAUSE);
    }
}
