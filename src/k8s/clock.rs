//! How far apart two reports of the same moment can be.

use std::time::Duration;

/// The server's timestamps have whole seconds.
pub const TIMESTAMP_PRECISION: Duration = Duration::from_secs(1);
/// Between a timestamp and our estimate of the server's clock, which has whole seconds too.
pub const TIMESTAMP_ERROR: Duration = Duration::from_secs(2);
/// Two watches share no order, so a cause may arrive this long after its effect.
pub const WATCH_REORDERING: Duration = Duration::from_secs(2);
/// Between the times that two watches, or a watch and an audit log, give for one change.
pub const SOURCE_SKEW: Duration = Duration::from_secs(5);
/// How long after a write its watch event may arrive.
pub const WATCH_DELAY: Duration = Duration::from_secs(10);
/// Between the clocks of two machines, such as two API servers.
pub const CLOCK_SKEW: Duration = Duration::from_secs(60);
