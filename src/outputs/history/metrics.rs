//! The history's own series. A scrape reads what the writer last said, and never waits for it.

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounter, IntGauge};

use super::handle::History;
use crate::metrics::{self, Metric};

impl Collector for History {
    /// A registry tells collectors apart by these, and has one already that declares none.
    fn desc(&self) -> Vec<&Desc> {
        static COMPLETE: std::sync::LazyLock<Option<IntGauge>> =
            std::sync::LazyLock::new(|| gauge(&metrics::HISTORY_COMPLETE, 0));
        COMPLETE.iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let (summary, dropped) = self.summary();
        let gauges = [
            gauge(&metrics::HISTORY_COMPLETE, self.gap().is_none().into()),
            gauge(&metrics::HISTORY_FINDINGS, summary.counts.open + summary.counts.ended),
            gauge(&metrics::HISTORY_BYTES, summary.bytes),
        ];
        let lost = IntCounter::with_opts(metrics::HISTORY_LOST.options()).ok();
        let lost = lost.inspect(|counter| counter.inc_by(dropped));
        let gauges = gauges.iter().flatten().flat_map(Collector::collect);
        gauges.chain(lost.iter().flat_map(Collector::collect)).collect()
    }
}

fn gauge(metric: &Metric, value: i64) -> Option<IntGauge> {
    IntGauge::with_opts(metric.options()).ok().inspect(|gauge| gauge.set(value))
}
