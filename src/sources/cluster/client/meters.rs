//! Counts requests and recoveries, so that none of them is hidden.

use prometheus::{IntCounterVec, Registry};

use super::failure::Failure;
use crate::metrics::{self, Metric};

const RESTART_REASONS: [&str; 8] =
    ["expired", "silent", "closed", "broken", "refused", "outage", "out-of-step", "list-failed"];

pub struct Meters {
    requests: IntCounterVec,
    restarts: IntCounterVec,
}

impl Meters {
    pub fn new() -> Self {
        let counter = |metric: &Metric| {
            IntCounterVec::new(metric.options(), metric.labels).expect("the names are valid")
        };
        let meters = Self {
            requests: counter(&metrics::API_REQUESTS),
            restarts: counter(&metrics::WATCH_RESTARTS),
        };
        for reason in RESTART_REASONS {
            meters.restarts.with_label_values(&[reason]);
        }
        meters
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.requests.clone()))?;
        registry.register(Box::new(self.restarts.clone()))
    }

    pub fn request(&self, verb: &str, code: &str) {
        self.requests.with_label_values(&[verb, code]).inc();
    }

    pub fn restart(&self, reason: &'static str) {
        self.restarts.with_label_values(&[reason]).inc();
    }

    pub fn restart_after(&self, failure: &Failure) {
        self.restart(match failure {
            Failure::Refused(status) if status.code == 410 => "expired",
            Failure::Refused(_) => "refused",
            Failure::Silent(_) => "silent",
            Failure::ClosedEarly => "closed",
            Failure::Transport(_) | Failure::InvalidResponse => "broken",
        });
    }
}
