//! Judges an Event's count as it stands, where no rise can be measured.

use std::time::Duration;

use crate::checks::Context;
use crate::config::minutes;
use crate::k8s::resources::REVISIONS;
use crate::model::event::{Event, Regarding};
use crate::model::table::Entry;
use crate::model::time::Wall;

/// One rollout scales each replica up and down once. It takes this many to be more than a
/// rollout and its rollback.
const ROLLOUTS: u64 = 3;

/// client-go writes a series that goes on only this often.
const SERIES_REFRESH: Duration = minutes(30);
/// The slowest rollout storms have pauses of about half this.
const BETWEEN_ROLLOUTS: Duration = minutes(60);

#[derive(Clone, Copy)]
pub struct Standing {
    pub count: u32,
    pub first: Wall,
    pub last: Wall,
}

impl Standing {
    /// `None` without its times, since the count could then have built up over days.
    pub fn of(event: &Event) -> Option<Self> {
        Some(Self { count: event.count, first: event.first?, last: event.last? })
    }

    pub fn span(self) -> Duration {
        (self.last - self.first).to_std().unwrap_or_default().max(Duration::from_secs(1))
    }

    /// The share of the count that falls into a window, at an even rate.
    fn within(self, window: Duration) -> u64 {
        (f64::from(self.count) * window.div_duration_f64(self.span()).min(1.0)) as u64
    }

    pub fn shows_repetition(self, context: &Context) -> bool {
        let thresholds = &context.config.thresholds;
        self.within(thresholds.event_window) > thresholds.event_rise.into()
    }

    /// For how long after its last occurrence it may still be going on.
    pub fn longest_silence(self, event: &Event, context: &Context) -> Duration {
        let window = context.config.thresholds.event_window;
        if is_progress(&event.reason) {
            return window.max(BETWEEN_ROLLOUTS);
        }
        if event.is_series && self.span() >= window { window.max(SERIES_REFRESH) } else { window }
    }

    /// A large rollout and an autoscaler count as high, so the workload must rule them out.
    pub fn shows_rollouts(
        self,
        regarding: &Regarding,
        entry: Option<Entry>,
        context: &Context,
    ) -> bool {
        let thresholds = &context.config.thresholds;
        let window =
            thresholds.rollout_storm.iter().map(|rate| rate.within).max().unwrap_or_default();
        let count = self.within(window);
        let is_workload =
            ["Deployment", "StatefulSet", "DaemonSet"].contains(&regarding.kind.as_str());
        if !context.is_offline() || !is_workload || count <= thresholds.event_rise.into() {
            return false;
        }
        let Some((entry, workload)) = entry.and_then(|it| Some((it, it.object.workload()?))) else {
            return true;
        };
        let per_replica = if regarding.kind == "Deployment" { 2 } else { 1 };
        let exceeds_size = count >= ROLLOUTS * per_replica * workload.desired.max(1) as u64;
        let has_rolled = workload.revision == 0 || u64::from(workload.revision) > ROLLOUTS;
        // With its revisions at hand, rollout-storm has had the better evidence.
        let mut revisions = REVISIONS.iter().flat_map(|resource| context.cluster.entries(resource));
        let has_revisions = revisions
            .any(|it| it.object.controller().is_some_and(|owner| owner.uid == entry.object.uid));
        exceeds_size && has_rolled && !has_revisions
    }
}

/// What workload controllers write as they roll or scale.
pub fn is_progress(reason: &str) -> bool {
    ["ScalingReplicaSet", "SuccessfulCreate", "SuccessfulDelete"].contains(&reason)
}
