//! The history's time axis, the chart above the list, and each row's lane on the same axis.

use std::time::Duration;

use maud::{Markup, html};

use super::query::Query;
use super::times::clock;
use crate::finding::{EndReason, Finding};
use crate::format;
use crate::model::time::Wall;
use crate::outputs::phrases::WORST_FIRST;
use crate::outputs::record::Bucket;

const MAX_COLUMNS: i64 = 72;
/// Round widths for a column, in seconds.
const STEPS: [i64; 12] = [1, 5, 15, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 43_200];
const DAY: i64 = 86_400;
const CHART_HEIGHT: f64 = 72.0;
/// In percent, so that an episode of a second can still be seen.
const MIN_LANE_WIDTH: f64 = 0.6;

#[derive(Clone, Copy)]
pub struct Axis {
    pub from: Wall,
    pub step: Duration,
    pub columns: usize,
    /// Where the last column ends, or now if that is sooner.
    end: Wall,
}

impl Axis {
    /// Columns begin at round times, so that they do not shift with each update.
    pub fn covering(since: Wall, until: Wall, now: Wall) -> Self {
        let seconds = (until - since).num_seconds().max(1);
        let least = (seconds + MAX_COLUMNS - 1) / MAX_COLUMNS;
        let step =
            STEPS.into_iter().find(|step| *step >= least).unwrap_or((least + DAY - 1) / DAY * DAY);
        let first = since.timestamp().div_euclid(step);
        let columns = (until.timestamp().div_euclid(step) - first + 1).max(1);
        let at = |column: i64| Wall::from_timestamp_secs(column * step).unwrap_or(since);
        Self {
            from: at(first),
            step: Duration::from_secs(step.unsigned_abs()),
            columns: columns.unsigned_abs() as usize,
            end: at(first + columns).min(now),
        }
    }

    fn percent(self, time: Wall) -> f64 {
        let length = self.step.as_secs_f64() * self.columns as f64;
        (100.0 * (time - self.from).num_seconds() as f64 / length).clamp(0.0, 100.0)
    }

    /// How many were firing in each column. A column links to the list of those.
    pub fn chart(self, buckets: &[Bucket], recorded_since: Wall, query: &Query) -> Markup {
        let total = |bucket: &Bucket| bucket.critical + bucket.warning + bucket.info;
        let peak = buckets.iter().map(total).max().unwrap_or_default();
        let caption = format!("Firing in each {}: at most {peak}", format::span(self.step));
        html! {
            figure.chart {
                p { (caption) " " @for severity in WORST_FIRST { b.(severity.name()) { "■ " (severity.name()) } " " } }
                a.skip href="#below-chart" { "Skip the chart" }
                svg role="group" aria-label=(caption) width="100%" height=(CHART_HEIGHT) {
                    rect.unrecorded width=(percent(self.percent(recorded_since))) height="100%" {
                        title { "Before the history begins" }
                    }
                    @for bucket in buckets.iter().filter(|bucket| total(bucket) > 0) { (self.column(bucket, peak, query)) }
                }
                figcaption { (clock(self.from)) (clock(self.end)) }
            }
        }
    }

    fn column(self, bucket: &Bucket, peak: u64, query: &Query) -> Markup {
        let Bucket { from, started, critical, warning, info } = *bucket;
        let last = from + (self.step - Duration::from_secs(1));
        let link =
            query.with("since", &format::time(from)).with("until", &format::time(last)).link("./");
        let (left, width) = (percent(self.percent(from)), percent(85.0 / self.columns as f64));
        // One critical finding among hundreds must still show.
        let height = |count: u64| {
            if count == 0 {
                0.0
            } else {
                (count as f64 / peak as f64 * (CHART_HEIGHT - 6.0)).max(2.0)
            }
        };
        let heights = [critical, warning, info].map(height);
        let top = |index: usize| CHART_HEIGHT - heights[..=index].iter().sum::<f64>();
        html! {
            // By its id the script keeps the focus on it when the axis moves on.
            a id={ "column-" (from.timestamp()) } href=(link) {
                title { (format::time(from)) ": " (critical) " critical, " (warning) " warning, " (info) " info; " (started) " began" }
                rect.column x=(left) width=(width) height="100%" {}
                @for (index, severity) in WORST_FIRST.iter().enumerate().filter(|(index, _)| heights[*index] > 0.0) {
                    rect.(severity.name()) x=(left) width=(width) y=(format!("{:.1}", top(index))) height=(format!("{:.1}", heights[index])) {}
                }
            }
        }
    }

    pub fn lane(self, finding: &Finding) -> Markup {
        let left = self.percent(finding.since).min(100.0 - MIN_LANE_WIDTH);
        let width = (self.percent(finding.ended.unwrap_or(self.end)) - left).max(MIN_LANE_WIDTH);
        html! {
            svg.lane.unsure[finding.ended_because == Some(EndReason::Unknown)] aria-hidden="true" width="100%" height="6" {
                rect x=(percent(left)) width=(percent(width)) height="6" {}
            }
        }
    }
}

fn percent(share: f64) -> String {
    format!("{share:.2}%")
}
