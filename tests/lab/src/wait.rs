//! Waiting for conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long any wait may take. It only bounds a failure, so it allows for a badly overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `probe` until it gives a value or `limit` has passed.
///
/// It pauses longer as time passes and when a probe is slow, so that polling cannot swamp a busy machine.
pub fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let probed = Instant::now();
        if let Some(value) = probe() {
            return Some(value);
        }
        if start.elapsed() > limit {
            return None;
        }
        let pause = (start.elapsed() / 6).max(probed.elapsed() * 2);
        sleep(pause.clamp(Duration::from_millis(25), Duration::from_secs(1)));
    }
}

/// The first value that `probe` gives. Panics, naming `what` was awaited, after [`PATIENCE`].
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(PATIENCE, probe) {
        Some(value) => value,
        None => panic!("waited {PATIENCE:?} in vain for {what}"),
    }
}

/// [`eventually`], for a condition.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}
