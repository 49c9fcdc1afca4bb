//! Pauses between tries.

use std::time::Duration;

use super::client::Failure;

const FIRST: Duration = Duration::from_millis(500);
/// A server that asks for more is asked again all the same.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Backoff {
    pub failures: u32,
}

impl Backoff {
    /// Counts a failure, and gives the pause that should follow it.
    pub fn after(&mut self, failure: &Failure, longest: Duration) -> Duration {
        let pause = pause_after(self.failures, failure, longest, fastrand::f64());
        self.failures = self.failures.saturating_add(1);
        pause
    }
}

/// The pause after a failure that follows `earlier` others. `random` is from 0 to 1.
pub fn pause_after(earlier: u32, failure: &Failure, longest: Duration, random: f64) -> Duration {
    let own = FIRST.saturating_mul(2u32.saturating_pow(earlier)).min(longest);
    let asked = failure.retry_after().unwrap_or_default().min(MAX_RETRY_AFTER);
    // All reflectors are told the same time, and should not all come back at it.
    scale(own, random).max(asked.mul_f64(1.0 + random / 2.0))
}

/// From 60% of `span` to all of it.
pub fn jitter(span: Duration) -> Duration {
    scale(span, fastrand::f64())
}

/// [`jitter`], for a `random` from 0 to 1.
pub fn scale(span: Duration, random: f64) -> Duration {
    span.mul_f64(0.6 + 0.4 * random)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::api::status::Status;

    const MAX_PAUSE: Duration = Duration::from_secs(30);

    #[test]
    fn pauses_grow_to_their_bound_and_differ() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> =
            (0..100).map(|_| backoff.after(&Failure::InvalidResponse, MAX_PAUSE)).collect();
        assert!(pauses[0] <= FIRST);
        assert!(pauses[10..].iter().all(|pause| (MAX_PAUSE / 2..=MAX_PAUSE).contains(pause)));
        assert!(pauses[10..].iter().any(|pause| *pause != pauses[10]));
    }

    #[test]
    fn retry_after_is_honoured_within_reason() {
        let pause = |seconds| {
            let status = Status { code: 429, retry_after_seconds: Some(seconds), cause: None };
            Backoff::default().after(&Failure::Refused(status), MAX_PAUSE).as_secs()
        };
        assert!((40..=60).contains(&pause(40)));
        assert!(pause(u64::MAX) <= 180);
    }
}
