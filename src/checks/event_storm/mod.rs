//! Events that repeat fast on one object, or pour from one source.

mod diagnosis;
mod flood;
mod routine;
mod saved;
mod series;
mod standing;
#[cfg(test)]
mod tests;
mod text;
mod window;

use hashbrown::{HashMap, HashSet};

use super::{Check, CheckEvent, Context, Mode, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::finding::descriptor::{DashboardTable, Descriptor, Interest, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::EVENTS;
use crate::model::Name;
use crate::model::bounded::make_room_fairly;
use crate::model::event::Regarding;
use diagnosis::{Course, Storm, Widespread};
use routine::{PodActivity, is_routine};
use series::Series;
use standing::{Standing, is_progress};

pub const CHECK: Descriptor = Descriptor {
    name: "event-storm",
    alert: "PlumblineEventStorm",
    title: "Events that repeat fast or flood the API server",
    reasons: &["repeating", "flood", "rollouts"],
    nature: Nature::Storm,
    interests: &[Interest::Everything],
    tier: Tier::Symptom,
    needs_time: Some(
        "a rise cannot be measured in one look, so high counts are judged by their time span, and floods not at all",
    ),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineEventStorm.md"),
    listing: Listing {
        finds: "Events that repeat fast or flood.",
        severities: "warning; info for one that has ended, with `--since`",
        summary: "{object} is in an event storm",
        impact: "The Events load etcd and bury those that matter.",
        table: DashboardTable::Storms,
        counted: "Events",
        count_panel: Some(("Event storms", "Events that repeat or flood.")),
    },
};

const MAX_SERIES: usize = 10_000;

#[derive(Default)]
pub struct EventStorm {
    series: HashMap<(Regarding, Name), Series>,
    floods: flood::Floods,
    pods: PodActivity,
    widespread: Widespread,
    /// Since the last checkpoint.
    has_changed: bool,
}

impl Check for EventStorm {
    fn on_event(
        &mut self,
        check_event: &CheckEvent,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        if let CheckEvent::Object(change) = check_event {
            self.pods.note(change, context);
        }
        let CheckEvent::Event { event, rise, over, is_new } = *check_event else { return false };
        if rise == 0 {
            saved::restore_message(self, event);
        }
        let is_progress = is_progress(&event.reason);
        let standing = Standing::of(event).filter(|standing| {
            let is_high = event.count > context.config.thresholds.event_rise
                && (is_progress || standing.shows_repetition(context));
            rise == 0 && context.scope.mode != Mode::Live && is_high
        });
        let may_flood = is_new && rise > 0 && !self.pods.explains(event, context);
        let flooding = may_flood && self.floods.add(event, context, counters);
        if event.is_own || is_routine(event) || (standing.is_none() && (rise == 0 || is_progress)) {
            return flooding;
        }
        self.has_changed = true;
        let key = (event.regarding.clone(), event.reason.clone());
        if !self.series.contains_key(&key) {
            let dropped = make_room_fairly(&mut self.series, MAX_SERIES, |(about, _), series| {
                (about.namespace.clone(), series.is_notable(context), series.rank())
            });
            let notable = dropped.iter().filter(|(_, series)| series.is_notable(context)).count();
            counters.drop("event-series", notable);
            counters.skip("event-series", dropped.len() - notable);
        }
        let series = self.series.entry(key).or_default();
        if let Some(standing) = standing {
            series.add_standing(event, standing);
            return true;
        }
        series.add_rise(event, rise, over, context) || flooding
    }

    fn has_input(&self, context: &Context) -> bool {
        context.cluster.has_any(EVENTS)
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        saved::save(self, saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        saved::restore(self, restorer);
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        self.series.retain(|_, series| series.expire(&context));
        if self.series.is_empty() {
            self.series.shrink_to_fit();
        }
        self.pods.expire(context.now.steady);
        let flooding = self.floods.report(sweep);
        let all = self.series.values();
        let mut storms: Vec<Storm> =
            all.filter_map(|series| Storm::of(series, &context, sweep.index)).collect();
        storms.retain(|storm| {
            let sender = (storm.event.source.clone(), storm.event.regarding.namespace.clone());
            !flooding.contains(&sender) && !is_claimed(storm, sweep)
        });
        drop_probe_twins(&mut storms);
        for storm in &storms {
            if let Course::Measured(ends) = storm.course {
                sweep.has_passed(ends);
            }
        }
        for (cause, storms) in diagnosis::group(storms, &mut self.widespread, &context) {
            if let Some(suspicion) = text::suspicion(&cause, &storms, sweep) {
                sweep.report_written(suspicion);
            }
        }
    }
}

/// Another check's finding has these Events as its effect or its evidence.
fn is_claimed(storm: &Storm, sweep: &Sweep) -> bool {
    let uid = storm.entry.map(|entry| entry.object.uid).or(storm.event.regarding.uid);
    if uid.is_some_and(|uid| {
        sweep.is_explained(&crate::sweep::Symptom::Events(uid, storm.event.reason.clone()))
    }) {
        return true;
    }
    let workload = storm.entry.and_then(|entry| sweep.context.cluster.workload_of(entry.object));
    [storm.entry, workload]
        .iter()
        .flatten()
        .any(|entry| sweep.is_explained(&crate::sweep::Symptom::Churn(entry.object.uid)))
}

/// OpenShift's kubelet writes a second Event for each probe that fails.
fn drop_probe_twins(storms: &mut Vec<Storm>) {
    let unhealthy: HashSet<(&Regarding, bool)> = storms
        .iter()
        .filter(|storm| storm.event.reason == "Unhealthy")
        .map(|storm| (&storm.event.regarding, storm.has_ended()))
        .collect();
    storms.retain(|storm| {
        !storm.event.reason.ends_with("ProbeError")
            || !unhealthy.contains(&(&storm.event.regarding, storm.has_ended()))
    });
}
