//! Puts findings where tenants look: Events and PolicyReports. The only code that writes to the
//! cluster.
//!
//! ```text
//! Snapshot ──▶ plan ──┬──▶ events  ──▶ Recorder
//!               │     └──▶ reports ◀──▶ merge, reflector
//!             tenant
//! ```
//!
//! Replicas have no leader. They agree on each Event's name, and each applies only its own changes
//! to a report.

mod api;
mod events;
mod merge;
mod plan;
mod report;
mod reports;
mod tenant;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::config::Config;
use crate::finding::snapshot::Snapshot;
use crate::model::coverage::{Gap, GapReason};
use crate::model::observation::Observation;
use crate::sources::cluster::Client;
use api::Connection;
use events::Events;
pub use plan::Plan;
use reports::Reports;

/// A plan also depends on which objects and CRDs exist, which a snapshot does not show.
const REPLAN_EVERY: Duration = Duration::from_secs(10);
/// Planning reads every finding, so the more there are, the less often it follows their changes.
const PAUSE_PER_FINDING: Duration = Duration::from_millis(2);

/// Holds nothing while both settings are off.
pub struct Publisher {
    client: Client,
    events: Option<Events>,
    reports: Option<Reports>,
    planned: Option<Planned>,
    /// The open gap of the Events, and that of the reports.
    problems: [Option<String>; 2],
}

struct Planned {
    plan: Plan,
    snapshot: Arc<Snapshot>,
    config: Arc<Config>,
    at: Instant,
}

impl Publisher {
    pub fn new(client: Client) -> Self {
        Self { client, events: None, reports: None, planned: None, problems: Default::default() }
    }

    pub fn is_on(config: &Config) -> bool {
        config.publish.events || config.publish.policy_reports
    }

    pub fn needs_plan(&self, snapshot: &Snapshot, config: &Arc<Config>) -> bool {
        let is_current = |planned: &Planned| {
            let age = planned.at.elapsed();
            let is_unchanged = || {
                age < REPLAN_EVERY
                    && planned.snapshot.findings == snapshot.findings
                    && planned.snapshot.settled == snapshot.settled
            };
            Arc::ptr_eq(&planned.config, config)
                && planned.snapshot.blindness == snapshot.blindness
                && (age < PAUSE_PER_FINDING * snapshot.findings.len() as u32 || is_unchanged())
        };
        Self::is_on(config) && snapshot.ready && !self.planned.as_ref().is_some_and(is_current)
    }

    pub fn follow(&mut self, plan: Plan, snapshot: Arc<Snapshot>, config: Arc<Config>) {
        self.planned = Some(Planned { plan, snapshot, config, at: Instant::now() });
    }

    /// Makes the next few writes. Returns the gaps that opened or closed.
    pub async fn write(&mut self, config: &Config) -> Vec<Observation> {
        self.events.take_if(|_| !config.publish.events);
        self.reports.take_if(|_| !config.publish.policy_reports);
        self.planned.take_if(|_| !Self::is_on(config));
        let Some(Planned { plan, snapshot, .. }) = &self.planned else {
            return self.note([None, None]);
        };
        if snapshot.blindness.api_server_down {
            return Vec::new();
        }
        let connection = Connection { client: self.client.clone(), settings: config.connection };
        let events = async {
            let events = config.publish.events.then(|| self.events.get_or_insert_default())?;
            events.write(&connection, plan, config.publish.renew_events_every).await
        };
        let reports = async {
            let is_on = config.publish.policy_reports;
            is_on.then(|| self.reports.get_or_insert_default())?.write(&connection, plan).await
        };
        let problems = tokio::join!(events, reports);
        self.note(problems.into())
    }

    fn note(&mut self, problems: [Option<String>; 2]) -> Vec<Observation> {
        let before = std::mem::replace(&mut self.problems, problems);
        let names = ["publish.events", "publish.policyReports"];
        let states = names.into_iter().zip(before.iter().zip(&self.problems));
        let changes = states.filter(|(_, (before, now))| before != now);
        changes
            .map(|(name, (_, problem))| match problem {
                Some(detail) => {
                    Observation::GapOpened(Gap::new(name, GapReason::Unpublished, detail))
                }
                None => Observation::GapClosed(name.to_owned()),
            })
            .collect()
    }
}
