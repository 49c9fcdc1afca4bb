//! One scrape's series. The library's metric vectors cannot hold them, since their label names are
//! fixed, and its registry would let a repeated series through.

use std::collections::BTreeMap;

use prometheus::proto::{self, LabelPair, MetricFamily, MetricType};

use crate::metrics::{Metric, TEAM_LABELS};
use crate::model::time::Wall;
use crate::outputs::shown;

/// Stands for the label values that have no series. No namespace or label value can be this.
pub const OTHER: &str = "(other)";
/// The longest name that most kinds of object can have.
const MAX_VALUE: usize = 253;

/// With the series of the process and its requests, a scrape then has at most 3,000.
pub const SERIES_BUDGET: usize = 2_940;

fn sample(metric: &Metric, labels: LabelSet, value: f64) -> proto::Metric {
    let pairs = labels.into_iter().map(|(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name);
        pair.set_value(value);
        pair
    });
    let mut sample = proto::Metric::from_label(pairs.collect());
    if metric.kind == MetricType::COUNTER {
        let mut counter = proto::Counter::default();
        counter.set_value(value);
        sample.set_counter(counter);
    } else {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(value);
        sample.set_gauge(gauge);
    }
    sample
}

/// Give `namespace` even when it is empty: that stops Prometheus from filling in Plumbline's own.
pub type Labels<'a> = [(&'a str, &'a str)];

type LabelSet = Vec<(String, String)>;

#[derive(Default)]
pub struct Scrape(BTreeMap<&'static str, (&'static Metric, BTreeMap<LabelSet, f64>)>);

impl Scrape {
    /// Replaces a series with the same labels.
    pub fn set(&mut self, metric: &'static Metric, labels: &Labels, value: f64) {
        self.insert(metric, labels, value, MAX_VALUE);
    }

    /// For advice, which must not be cut short. The caller bounds it.
    pub fn text(&mut self, metric: &'static Metric, labels: &Labels) {
        self.insert(metric, labels, 1.0, usize::MAX);
    }

    fn insert(&mut self, metric: &'static Metric, labels: &Labels, value: f64, max_chars: usize) {
        let declares = |name| metric.labels.contains(&name);
        debug_assert!(
            declares(TEAM_LABELS) || labels.iter().all(|&(name, _)| declares(name)),
            "{} does not declare all of {labels:?}",
            metric.name
        );
        // A label's value ends up in terminals and notifications.
        let plain = |value: &str| value.chars().take(max_chars).map(shown).collect::<String>();
        let owned = labels.iter().map(|&(name, value)| (name.to_owned(), plain(value)));
        let (_, series) = self.0.entry(metric.name).or_insert((metric, BTreeMap::new()));
        series.insert(owned.collect(), value);
    }

    pub fn flag(&mut self, metric: &'static Metric, labels: &Labels, value: bool) {
        self.set(metric, labels, value.into());
    }

    pub fn count(&mut self, metric: &'static Metric, labels: &Labels, value: u64) {
        self.set(metric, labels, value as f64);
    }

    pub fn time(&mut self, metric: &'static Metric, labels: &Labels, value: Wall) {
        self.set(metric, labels, value.timestamp_millis() as f64 / 1000.0);
    }

    /// How many more series fit into the budget.
    pub fn room(&self) -> usize {
        SERIES_BUDGET.saturating_sub(self.0.values().map(|(_, series)| series.len()).sum())
    }

    pub fn into_families(self) -> Vec<MetricFamily> {
        let families = self.0.into_values().map(|(metric, series)| {
            let mut family = MetricFamily::default();
            family.set_name(metric.name.to_owned());
            family.set_help(metric.help.to_owned());
            family.set_field_type(metric.kind);
            family.set_metric(
                series.into_iter().map(|(labels, value)| sample(metric, labels, value)).collect(),
            );
            family
        });
        families.collect()
    }
}
