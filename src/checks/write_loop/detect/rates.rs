//! What the configured rates mean for a hot loop, and for how much must be remembered.

use std::time::Duration;

use crate::activity::{Burst, Series, longest_window};
use crate::config::{Rate, Thresholds, minutes};

/// A sustained loop has no longer pause than this.
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// The longest mean interval in a sustained loop. Leader election renews every 2 s.
const MAX_INTERVAL: Duration = Duration::from_millis(1400);
/// A sustained loop is reported for this long after its last write.
const HOLD: Duration = minutes(1);

/// The latest burst at a hot loop's rate.
pub fn hot_burst(series: &Series, thresholds: &Thresholds) -> Option<Burst> {
    let sustained = thresholds.sustained_loop.and_then(|span| {
        let mut runs = series.runs(MAX_PAUSE);
        let run =
            runs.rfind(|it| it.count > 2 && it.span() >= span && it.interval() <= MAX_INTERVAL)?;
        Some(Burst { ends: run.last.plus(HOLD), ..run })
    });
    let bursts = series.latest_burst(&thresholds.write_loop).into_iter().chain(sustained);
    bursts.max_by_key(|burst| burst.ends)
}

/// How long a write can count towards a hot loop.
pub fn hot_window(thresholds: &Thresholds) -> Duration {
    let sustained = thresholds.sustained_loop.map(|span| span + HOLD);
    longest_window(&thresholds.write_loop).max(sustained.unwrap_or_default())
}

/// How long a write can count towards any loop but a slow one.
pub fn fast_window(thresholds: &Thresholds) -> Duration {
    hot_window(thresholds).max(thresholds.fight.within).max(thresholds.recreate_loop.within)
}

/// How long a write can count towards any loop.
pub fn any_window(thresholds: &Thresholds) -> Duration {
    fast_window(thresholds).max(thresholds.slow_loop_window)
}

/// The same number of changes, over hours.
pub fn slow(rate: Rate, thresholds: &Thresholds) -> Rate {
    Rate { within: rate.within.max(thresholds.slow_loop_window), ..rate }
}

/// The burst that ends last, and whether it is a slow one: of all changes at the rate itself, or
/// of those that count over hours.
pub fn at_both_scales(
    all: &Series,
    slowly: &Series,
    rate: Rate,
    thresholds: &Thresholds,
) -> Option<(Burst, bool)> {
    let slow = slowly.latest_burst(&[slow(rate, thresholds)]).map(|burst| (burst, true));
    let fast = all.latest_burst(&[rate]).map(|burst| (burst, false));
    // A fast loop that has stopped is no slow one.
    let is_still_fast = fast.zip(slow).is_some_and(|(fast, slow)| fast.0.last >= slow.0.last);
    if is_still_fast {
        fast
    } else {
        slow.into_iter().chain(fast).max_by_key(|(burst, _)| burst.ends)
    }
}

/// Whether writes that far apart would make a hot loop, if they went on.
pub fn is_hot_pace(interval: Duration, thresholds: &Thresholds) -> bool {
    is_quick(3 * interval, thresholds)
}

/// How many of an object's latest updates are remembered for hours.
pub fn slow_writes_to_keep(thresholds: &Thresholds) -> usize {
    3 * thresholds.fight.changes as usize
}

/// Whether three writes within this span could be part of a hot loop.
pub fn is_quick(span: Duration, thresholds: &Thresholds) -> bool {
    let intervals = thresholds.write_loop.iter().map(|rate| rate.within / rate.changes.max(1));
    span <= 3 * intervals.max().unwrap_or_default().max(MAX_INTERVAL)
}

/// No hot loop takes fewer writes.
pub fn fewest_hot_writes(thresholds: &Thresholds) -> usize {
    let sustained = thresholds.sustained_loop.map(|it| it.div_duration_f64(MAX_INTERVAL) as usize);
    let changes = thresholds.write_loop.iter().map(|rate| rate.changes as usize);
    changes.chain(sustained).min().unwrap_or(usize::MAX)
}

/// No loop of any kind takes fewer writes to one object.
pub fn fewest_writes(thresholds: &Thresholds) -> usize {
    let others = thresholds.fight.changes.min(thresholds.recreate_loop.changes);
    fewest_hot_writes(thresholds).min(others as usize)
}

/// How many of an object's writes must be remembered.
pub fn writes_to_keep(thresholds: &Thresholds) -> usize {
    let most = thresholds.write_loop.iter().map(|rate| rate.changes as usize).max();
    most.unwrap_or_default().max(200) * 5 / 4
}

/// Drops the oldest in batches, so that no write has to move them all.
pub fn trim<T>(items: &mut Vec<T>, keep: usize) {
    if items.len() >= 2 * keep {
        items.drain(..items.len() - keep);
    }
}
