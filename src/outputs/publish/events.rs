//! An Event on the object when a finding starts, renewed for as long as the finding lasts.

use std::time::Duration;

use chrono::SecondsFormat;
use hashbrown::{HashMap, HashSet};
use k8s_openapi::api::events::v1::Event as StoredEvent;
use kube::api::{Api, Patch, PatchParams};
use kube_runtime::events::{Event, EventType, Recorder, Reporter};
use serde_json::json;
use tokio::time::Instant;

use super::api::{AccessCheck, Connection, MAX_WRITES_PER_ROUND, Permission, RequestError};
use super::plan::{MAX_EVENTS, MAX_EVENTS_PER_NAMESPACE, Plan, PlannedEvent};
use super::report::reference;
use crate::format::{agree, count};
use crate::model::own::{MAX_OWN_COUNT, OWN_NAME};

/// The object of a recreate loop has a new uid every few seconds.
const NEW_EVENT_AT_MOST_EVERY: Duration = Duration::from_secs(60);
/// As long as the API server keeps an Event by default.
const REMEMBER_ENDED_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Events {
    access: AccessCheck,
    progress: HashMap<(String, String), Progress>,
}

#[derive(Default)]
struct Progress {
    name: String,
    /// How often the finding has started under this name.
    starts: u32,
    ended: Option<Instant>,
    /// The period in which the Event was last written. `None` until it is written for this start.
    period: Option<i64>,
    first_written: Option<Instant>,
    failed: Option<(Instant, RequestError)>,
}

impl Events {
    /// Returns what stands in the way, if anything.
    pub async fn write(
        &mut self,
        connection: &Connection,
        plan: &Plan,
        renew_every: Duration,
    ) -> Option<String> {
        let missing = self.access.missing(connection, permissions(plan)).await;
        self.follow(plan);
        // Replicas count the same periods, so the second renewal changes nothing.
        let period = connection.now().timestamp() / renew_every.as_secs().max(1) as i64;
        let retry_after = connection.settings.longest_backoff;
        for event in self.due(plan, period, retry_after) {
            let Some(progress) = self.progress.get_mut(&event.key) else { continue };
            match send(connection, event, progress, period).await {
                // If the namespace is going, so is the object.
                Ok(()) | Err(RequestError::Terminating | RequestError::NotFound) => {
                    progress.period = Some(period);
                    progress.first_written.get_or_insert_with(Instant::now);
                    progress.failed = None;
                }
                Err(error) => {
                    if error == RequestError::Forbidden {
                        self.access.ask_again();
                    }
                    progress.failed = Some((Instant::now(), error));
                    break;
                }
            }
        }
        missing.or_else(|| self.failure(plan)).or_else(|| left_out(plan))
    }

    /// Notes which findings have started, changed their Event, or ended.
    fn follow(&mut self, plan: &Plan) {
        for event in &plan.events {
            let progress = self.progress.entry(event.key.clone()).or_default();
            let is_recent = |at: Instant| at.elapsed() < NEW_EVENT_AT_MOST_EVERY;
            if progress.name != event.name && !progress.first_written.is_some_and(is_recent) {
                let failed = progress.failed.take();
                *progress =
                    Progress { name: event.name.clone(), starts: 1, failed, ..Progress::default() };
            } else if progress.ended.take().is_some() {
                progress.starts += 1;
                progress.period = None;
            }
        }
        let firing: HashSet<_> = plan.events.iter().map(|event| &event.key).collect();
        let has_room = self.progress.len() <= 2 * MAX_EVENTS;
        self.progress.retain(|key, progress| {
            firing.contains(key)
                || has_room
                    && progress.ended.get_or_insert_with(Instant::now).elapsed()
                        < REMEMBER_ENDED_FOR
        });
    }

    /// New findings come first, then renewals, then the writes that have failed.
    fn due<'p>(&self, plan: &'p Plan, period: i64, retry_after: Duration) -> Vec<&'p PlannedEvent> {
        let turn = |event: &'p PlannedEvent| {
            let progress = self.progress.get(&event.key)?;
            let failed_at = progress.failed.as_ref().map(|(at, _)| *at);
            let is_due = progress.name == event.name
                && !event.is_stale
                && progress.period != Some(period)
                && failed_at.is_none_or(|at| at.elapsed() >= retry_after);
            is_due.then_some(((failed_at, progress.period), event))
        };
        let mut due: Vec<_> = plan.events.iter().filter_map(turn).collect();
        due.sort_by_key(|(turn, _)| *turn);
        due.into_iter().take(MAX_WRITES_PER_ROUND).map(|(_, event)| event).collect()
    }

    fn failure(&self, plan: &Plan) -> Option<String> {
        plan.events.iter().find_map(|event| {
            let (_, error) = self.progress.get(&event.key)?.failed.as_ref()?;
            Some(format!("the Event for {} cannot be written: {error}", event.regarding))
        })
    }
}

fn permissions(plan: &Plan) -> Vec<Permission> {
    let everywhere = plan.scope.is_empty().then(String::new);
    let permission = |namespace| Permission {
        verbs: &["create", "patch"],
        group: "events.k8s.io".to_owned(),
        plural: "events".to_owned(),
        namespace,
    };
    plan.scope.iter().cloned().chain(everywhere).map(permission).collect()
}

fn left_out(plan: &Plan) -> Option<String> {
    let total = plan.events_left_out;
    (total > 0).then(|| {
        format!(
            "{} {} no Event: the limits are {MAX_EVENTS_PER_NAMESPACE} in a namespace, {MAX_EVENTS} in all, and limits.findingsPerCheck",
            count(total, "finding"),
            agree(total, "has", "have")
        )
    })
}

async fn send(
    connection: &Connection,
    event: &PlannedEvent,
    progress: &Progress,
    period: i64,
) -> Result<(), RequestError> {
    if progress.period.is_some() {
        match renew(connection, event, period, None).await {
            Err(RequestError::NotFound) => {}
            outcome => return outcome,
        }
    }
    match create(connection, event).await {
        // Another replica was first, or the finding was here before. That Event may be about to expire.
        Err(RequestError::Conflict) => {
            renew(connection, event, period, Some(progress.starts).filter(|starts| *starts > 1))
                .await
        }
        outcome => outcome,
    }
}

async fn create(connection: &Connection, event: &PlannedEvent) -> Result<(), RequestError> {
    // The Recorder names an Event after its object and the time. Each replica would make one of its
    // own, and the server refuses such a name for an object like `system:node`.
    let name = event.name.clone();
    let client = connection.kube_with(move |body| {
        let mut event: StoredEvent = serde_json::from_slice(&body)?;
        event.metadata.name = Some(name.clone());
        serde_json::to_vec(&event)
    });
    let recorder =
        Recorder::new(client, Reporter { controller: OWN_NAME.to_owned(), instance: None });
    let content = Event {
        type_: if event.is_warning { EventType::Warning } else { EventType::Normal },
        reason: event.reason.to_owned(),
        note: Some(event.note.clone()),
        action: "Report".to_owned(),
        secondary: None,
    };
    connection.paced(recorder.publish(&content, &reference(&event.regarding))).await
}

/// Any change restarts an Event's time to live. Its count rises only if the finding came back.
async fn renew(
    connection: &Connection,
    event: &PlannedEvent,
    period: i64,
    starts: Option<u32>,
) -> Result<(), RequestError> {
    let mut patch = json!({"metadata": {"annotations": {"plumbline/renewal": period.to_string()}}});
    if let Some(starts) = starts {
        let now = connection.now().to_rfc3339_opts(SecondsFormat::Micros, true);
        patch["series"] = json!({"count": starts.min(MAX_OWN_COUNT), "lastObservedTime": now});
    }
    let namespace = match event.regarding.namespace.as_str() {
        "" => "default",
        namespace => namespace,
    };
    let events: Api<StoredEvent> = Api::namespaced(connection.kube(), namespace);
    let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
    connection.paced(events.patch(&event.name, &params, &patch)).await.map(drop)
}
