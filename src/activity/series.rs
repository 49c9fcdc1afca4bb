//! Answers "were there N changes within a window, at any of these rates, and when does that end?"

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{Rate, minutes};
use crate::context::{Context, Mode};
use crate::finding::text::{Text, ToText, text};
use crate::model::time::{Now, Steady};

/// How many buckets [`Series::add`] keeps for each rate's window.
const BUCKETS: u32 = 60;
/// A storm is over once it has been quiet for so many of its own intervals.
const QUIET_INTERVALS: u32 = 5;
/// However fast it was, it lasts this long, so that its alert is sent and does not flap.
const MIN_QUIET: Duration = minutes(10);

/// The times of changes, oldest first, each with how many happened then.
///
/// A check that keeps a record of each change collects their times into a series when it needs a
/// verdict. One that only counts keeps the series itself, and calls [`Series::add`].
#[derive(Default, Serialize, Deserialize)]
pub struct Series(Vec<(Steady, u64)>);

/// A window of a [`Series`] that holds enough changes for a [`Rate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Burst {
    /// All changes from `first` to `last`, which may be more than the rate needs.
    pub count: u64,
    pub first: Steady,
    pub last: Steady,
    /// That of the rate.
    pub window: Duration,
    /// When it is over, unless more changes come.
    pub ends: Steady,
}

impl Burst {
    pub fn span(self) -> Duration {
        self.last.since(self.first)
    }

    /// The mean time between two changes.
    pub fn interval(self) -> Duration {
        self.span() / u32::try_from(self.count.max(2) - 1).unwrap_or(u32::MAX)
    }

    /// Whether a change at that time is a part of it, and still in the window.
    pub fn still_counts(self, at: Steady, now: Steady) -> bool {
        self.first <= at && now.since(at) < self.window
    }

    /// Every burst in a saved log is reported, unless `--since` limits that. In one look at a
    /// cluster, the recent ones are.
    pub fn is_reported(self, context: &Context) -> bool {
        let (now, config) = (context.now.steady, context.config);
        match context.scope.mode {
            Mode::Live => self.ends > now,
            Mode::OneLook => now.since(self.last) < config.thresholds.incident_hold,
            Mode::Offline => config.since.is_none_or(|since| now.since(self.last) <= since),
        }
    }
}

/// `130 times in 26s (5 a second)`.
impl ToText for Burst {
    fn add_to(&self, text: &mut Text) {
        let per_second = 1.0 / self.interval().as_secs_f64().max(0.001);
        let (seconds, unit) = match per_second {
            0.95.. => (1.0, "a second"),
            0.016.. => (60.0, "a minute"),
            _ => (3600.0, "an hour"),
        };
        let rate = (per_second * seconds).round_ties_even() as u64;
        let lasted = self.span().max(Duration::from_secs(1));
        text.push(
            text!({Text::count(self.count, "time")} " in " {lasted} " (" {rate} " " {unit} ")"),
        );
    }
}

impl Series {
    /// The burst as it stood after each change that reached the rate, oldest first. Each ends when
    /// too few changes are left in its window. Two that are exactly a window apart are within it.
    pub fn bursts(&self, rate: Rate) -> impl Iterator<Item = Burst> {
        Self::bursts_among(&self.0, rate)
    }

    fn bursts_among(changes: &[(Steady, u64)], rate: Rate) -> impl Iterator<Item = Burst> {
        let needed = u64::from(rate.changes.max(1));
        // Each is a position, with the number of changes from there to the present one.
        let (mut first, mut in_window) = (0, 0);
        let (mut oldest_needed, mut from_needed) = (0, 0);
        changes.iter().filter_map(move |&(last, count)| {
            in_window += count;
            while last.since(changes[first].0) > rate.within {
                in_window -= changes[first].1;
                first += 1;
            }
            from_needed += count;
            while from_needed - changes[oldest_needed].1 >= needed {
                from_needed -= changes[oldest_needed].1;
                oldest_needed += 1;
            }
            (in_window >= needed).then(|| Burst {
                count: in_window,
                first: changes[first].0,
                last,
                window: rate.within,
                ends: changes[oldest_needed].0.plus(rate.within),
            })
        })
    }

    /// Of the bursts at any of these rates, the one that ends last, however long ago; of equals,
    /// that of the first rate.
    pub fn latest_burst(&self, rates: &[Rate]) -> Option<Burst> {
        rates.iter().rev().filter_map(|rate| self.latest_at(*rate)).max_by_key(|burst| burst.ends)
    }

    /// A burst also ends once it has gone quiet, and its changes then count towards no later one.
    fn latest_at(&self, rate: Rate) -> Option<Burst> {
        let (mut rest, mut latest) = (&self.0[..], None);
        'after_a_pause: loop {
            for burst in Self::bursts_among(rest, rate) {
                let earlier = rest[..rest.partition_point(|(at, _)| *at < burst.last)].last();
                let last_interval =
                    earlier.map(|(at, _)| burst.last.since(*at)).unwrap_or_default();
                let of_needed = rate.within.saturating_sub(burst.ends.since(burst.last));
                let interval = last_interval.max(of_needed / (rate.changes.max(2) - 1));
                let quiet = burst.last.plus(MIN_QUIET.max(interval * QUIET_INTERVALS));
                latest = Some(Burst { ends: burst.ends.min(quiet), ..burst });
                let later = &rest[rest.partition_point(|(at, _)| *at <= burst.last)..];
                if later.first().is_some_and(|(next, _)| *next > quiet) {
                    rest = later;
                    continue 'after_a_pause;
                }
            }
            return latest;
        }
    }

    /// The latest burst, unless it has ended.
    pub fn current_burst(&self, rates: &[Rate], now: Steady) -> Option<Burst> {
        self.latest_burst(rates).filter(|burst| burst.ends > now)
    }

    /// The stretches that have no pause longer than `max_pause`, as bursts that end with such a pause.
    pub fn runs(&self, max_pause: Duration) -> impl DoubleEndedIterator<Item = Burst> {
        let runs = self.0.chunk_by(move |earlier, later| later.0.since(earlier.0) <= max_pause);
        runs.filter_map(move |run| {
            let (first, last) = (run.first()?.0, run.last()?.0);
            let count = run.iter().map(|(_, count)| count).sum();
            Some(Burst {
                count,
                first,
                last,
                window: last.since(first),
                ends: last.plus(max_pause),
            })
        })
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    /// With those in a bucket that began a little earlier.
    pub fn count_since(&self, since: Steady, now: Steady) -> u64 {
        let margin = now.since(since) / (BUCKETS / 12);
        self.0.iter().filter(|(at, _)| at.plus(margin) >= since).map(|(_, count)| count).sum()
    }

    /// Adds `count` changes that came at an even pace during the last `over`.
    pub fn add(&mut self, count: u64, over: Duration, now: Now, rates: &[Rate]) {
        let (over, pieces) = (over.min(longest_window(rates)), count.min(BUCKETS.into()));
        for piece in (0..pieces).rev() {
            let share = count * (piece + 1) / pieces - count * piece / pieces;
            let at = now.steady_at(now.wall - over.mul_f64(piece as f64 / pieces as f64));
            self.0.insert(self.0.partition_point(|(earlier, _)| *earlier <= at), (at, share));
            self.expire(now.steady, rates);
        }
    }

    /// Drops the changes that no window holds, and merges the others into buckets: a sixtieth of
    /// the shortest window that holds them. A change moves to the start of its bucket, so
    /// [`Self::current_burst`] never counts too many, and may end that much early.
    pub fn expire(&mut self, now: Steady, rates: &[Rate]) {
        let window_of = |at: Steady| {
            rates.iter().map(|rate| rate.within).filter(|within| now.since(at) < *within).min()
        };
        self.0.drain(..self.0.partition_point(|(at, _)| window_of(*at).is_none()));
        self.0.dedup_by(|(at, count), (start, sum)| {
            let is_merged = window_of(*at).is_some_and(|it| at.since(*start) * BUCKETS < it);
            if is_merged {
                *sum += *count;
            }
            is_merged
        });
    }

    /// All the changes of several series.
    pub fn merged<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::sorted(all.into_iter().flat_map(|series| series.0.iter().copied()).collect())
    }

    fn sorted(mut changes: Vec<(Steady, u64)>) -> Self {
        changes.sort_unstable();
        Self(changes)
    }
}

/// One change at each time, in any order.
impl FromIterator<Steady> for Series {
    fn from_iter<I: IntoIterator<Item = Steady>>(times: I) -> Self {
        Self::sorted(times.into_iter().map(|at| (at, 1)).collect())
    }
}

/// How long a change can count towards any of these rates.
pub fn longest_window(rates: &[Rate]) -> Duration {
    rates.iter().map(|rate| rate.within).max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::Wall;

    const DAY: u64 = 86_400;

    fn now(second: u64) -> Now {
        Now::new(Duration::from_secs(second), Wall::default() + Duration::from_secs(second))
    }

    fn at(second: u64) -> Steady {
        now(second).steady
    }

    fn rate(changes: u32, seconds: u64) -> Rate {
        Rate { changes, within: Duration::from_secs(seconds) }
    }

    fn series(seconds: &[u64]) -> Series {
        seconds.iter().copied().map(at).collect()
    }

    #[test]
    fn a_burst_has_every_change_of_its_window_and_ends_when_too_few_are_left() {
        let series = series(&[500, 0, 100, 110, 120, 130]);
        let burst = series.latest_burst(&[rate(3, 30)]).unwrap();
        assert_eq!((burst.count, burst.first, burst.last), (4, at(100), at(130)));
        assert_eq!((burst.ends, burst.interval()), (at(140), Duration::from_secs(10)));
        assert_eq!(series.bursts(rate(3, 30)).next().unwrap().last, at(120));
        assert!(series.latest_burst(&[rate(4, 30)]).is_some());
        assert_eq!(series.latest_burst(&[rate(4, 29), rate(5, 30)]), None);
    }

    #[test]
    fn of_several_rates_the_one_that_lasts_longest_is_current() {
        let (series, rates) = (series(&[0, 100, 101, 102]), [rate(3, 10), rate(4, 600)]);
        assert_eq!(series.current_burst(&rates, at(599)).unwrap().window.as_secs(), 600);
        assert_eq!(series.current_burst(&rates, at(600)), None);
    }

    #[test]
    fn a_burst_ends_after_several_of_its_own_intervals_and_then_counts_no_more() {
        let rates = [rate(10, 4 * 3600)];
        for (interval, quiet) in [(2, 600), (300, 1500)] {
            let mut times = Vec::from_iter((0..10).map(|round| round * interval));
            let end = 9 * interval + quiet;
            assert_eq!(series(&times).latest_burst(&rates).unwrap().ends, at(end));
            times.push(end + 1);
            assert_eq!(series(&times).current_burst(&rates, at(end + 1)), None);
            times[10] = end;
            assert_eq!(series(&times).current_burst(&rates, at(end + 1)).unwrap().count, 11);
        }
    }

    #[test]
    fn a_burst_lasts_through_a_back_off_that_doubles() {
        let times = Vec::from_iter((0..14).map(|doublings| 1 << doublings));
        let burst = series(&times).current_burst(&[rate(10, DAY)], at(1 << 14));
        assert_eq!(burst.unwrap().count, 14);
    }

    #[test]
    fn a_pause_ends_a_run() {
        let series = series(&[0, 5, 10, 16]);
        let counts = Vec::from_iter(series.runs(Duration::from_secs(5)).map(|run| run.count));
        assert_eq!(counts, [3, 1]);
    }

    #[test]
    fn changes_that_are_reported_together_leave_the_window_one_by_one() {
        let (mut series, rates) = (Series::default(), [rate(300, 600)]);
        series.add(600, Duration::from_secs(600), now(1000), &rates);
        let burst = series.current_burst(&rates, at(1000)).unwrap();
        assert_eq!((burst.count, burst.ends), (600, at(1310)));
        series.expire(at(1300), &rates);
        assert_eq!(series.count(), 300);
    }

    #[test]
    fn a_minute_and_a_day_are_judged_together_in_bounded_memory() {
        let (mut series, rates) = (Series::default(), [rate(10, 60), rate(2700, DAY)]);
        for second in (0..2 * DAY).step_by(30) {
            series.add(1, Duration::ZERO, now(second), &rates);
            assert!(series.0.len() <= 2 * (BUCKETS as usize + 1));
            let window = series.current_burst(&rates, at(second)).map(|it| it.window.as_secs());
            assert_eq!(window, (second >= 2699 * 30).then_some(DAY), "at {second}");
        }
        series.add(9, Duration::ZERO, now(2 * DAY), &rates);
        assert_eq!(series.current_burst(&rates[..1], at(2 * DAY)).unwrap().count, 10);
    }
}
