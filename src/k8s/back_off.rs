//! How long the kubelet waits before it restarts a container that keeps crashing.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(10);
/// The wait doubles with each restart, up to this.
pub const LONGEST: Duration = Duration::from_secs(300);
/// How many waits are shorter than the longest.
const SHORTER: u32 = 5;

/// All the waits before so many restarts.
pub fn total(restarts: u32) -> Duration {
    let growing = (0..restarts.min(SHORTER)).map(|doublings| FIRST * (1 << doublings));
    growing.sum::<Duration>() + at_the_longest(restarts)
}

/// The same without the first few, which a pod may have had at any earlier time.
pub fn at_the_longest(restarts: u32) -> Duration {
    LONGEST * restarts.saturating_sub(SHORTER)
}
