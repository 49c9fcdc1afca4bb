//! Whether the engine still ticks.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::finding::snapshot::Snapshot;

/// The engine publishes every few seconds. A restart erases its history, so be slow to ask for one.
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// Counts silence from the first probe that found no new snapshot, so that a process which was
/// itself suspended is not taken for stuck.
pub struct Liveness(Mutex<(watch::Receiver<Arc<Snapshot>>, Option<Instant>)>);

impl Liveness {
    pub fn new(snapshots: watch::Receiver<Arc<Snapshot>>) -> Self {
        Self(Mutex::new((snapshots, None)))
    }

    pub fn is_stalled(&self, now: Instant) -> bool {
        let (snapshots, silent_since) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Without a sender the snapshot is a fixed one: a daemon exits when its engine dies.
        if snapshots.has_changed().unwrap_or(true) {
            snapshots.mark_unchanged();
            *silent_since = None;
            return false;
        }
        now.duration_since(*silent_since.get_or_insert(now)) > MAX_SILENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_that_publishes_nothing_for_a_minute_is_stalled_until_it_does() {
        let (engine, snapshots) = watch::channel(Arc::default());
        let (liveness, start) = (Liveness::new(snapshots), Instant::now());
        assert!(!liveness.is_stalled(start));
        assert!(!liveness.is_stalled(start + MAX_SILENCE / 2));
        assert!(liveness.is_stalled(start + MAX_SILENCE * 2));
        engine.send_replace(Arc::default());
        assert!(!liveness.is_stalled(start + MAX_SILENCE * 3));
    }
}
