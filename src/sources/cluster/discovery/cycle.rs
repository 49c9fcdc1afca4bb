//! When discovery runs, and what its failures mean.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::discoverer::{Discovered, Discoverer};
use super::triggers::Triggers;
use crate::model::coverage::{Gap, GapReason};
use crate::model::observation::{DISCOVERY, Observation};
use crate::sources::cluster::backoff::{Backoff, jitter};
use crate::sources::cluster::client::Failure;
use crate::sources::cluster::list::STREAMS_LISTS;
use crate::sources::cluster::shared::{Shared, cannot_read};

/// A legacy discovery takes a request for each group version, and is spaced out accordingly.
const PAUSE_PER_REQUEST: Duration = Duration::from_millis(20);
const MIN_PAUSE: Duration = Duration::from_millis(500);
/// The server's discovery follows a CRD or an APIService with a delay, so we look twice.
const SECOND_LOOK: Duration = Duration::from_secs(2);
const TRIES_BEFORE_A_GAP: u32 = 3;

/// Discovers at the start, when prompted, and now and then.
pub async fn run(shared: &Shared, triggers: &Triggers, results: mpsc::Sender<Discovered>) {
    let mut cycle = Cycle {
        shared,
        triggers,
        results,
        discoverer: Default::default(),
        backoff: Default::default(),
        provisional_results: 0,
    };
    loop {
        tokio::select! {
            biased;
            cause = shared.link.wait_for_outage() => {
                open_gap(shared, GapReason::Unavailable, cause).await;
                shared.link.wait_until_up().await;
                (cycle.backoff.failures, cycle.provisional_results) = (0, 0);
            }
            () = cycle.discover_and_wait() => {}
        }
    }
}

struct Cycle<'a> {
    shared: &'a Shared,
    triggers: &'a Triggers,
    results: mpsc::Sender<Discovered>,
    discoverer: Discoverer,
    backoff: Backoff,
    /// How many results in a row were provisional.
    provisional_results: u32,
}

impl Cycle<'_> {
    async fn discover_and_wait(&mut self) {
        let (shared, config) = (self.shared, self.shared.config());
        let (settings, notes) = (config.connection, self.triggers.take_notes());
        let saw_change = !notes.changed.is_empty();
        self.discoverer.versions.take(notes);
        let discovered = match self.discoverer.discover(&shared.client, &config).await {
            Ok(discovered) => discovered,
            Err(failure) => return self.recover(&failure).await,
        };
        self.backoff = Backoff::default();
        let streams_lists = self.discoverer.previous.server >= Some(STREAMS_LISTS);
        shared.streams_lists.store(streams_lists, Ordering::Relaxed);
        let _ = self.results.send(discovered).await;

        self.provisional_results = if self.discoverer.is_provisional {
            self.provisional_results.saturating_add(1)
        } else {
            0
        };
        let pause = match self.provisional_results {
            _ if saw_change => SECOND_LOOK,
            0 => jitter(settings.discover_every),
            count => jitter(SECOND_LOOK.saturating_mul(count).min(settings.longest_backoff)),
        };
        sleep(MIN_PAUSE.max(PAUSE_PER_REQUEST * self.discoverer.requests)).await;
        let _ = timeout(pause, self.triggers.discovery_wanted.notified()).await;
    }

    async fn recover(&mut self, failure: &Failure) {
        let shared = self.shared;
        let pause = self.backoff.after(failure, shared.settings().longest_backoff);
        if failure.suggests_outage() {
            shared.link.request_heartbeat();
        }
        let is_first = self.discoverer.previous.types().is_empty();
        let reason = match failure.code() {
            Some(401) => GapReason::Unauthorized,
            Some(403) => GapReason::Forbidden,
            _ => GapReason::Unavailable,
        };
        if self.backoff.failures >= TRIES_BEFORE_A_GAP
            || is_first && (reason != GapReason::Unavailable || failure.code().is_none())
        {
            open_gap(shared, reason, cannot_read(&shared.client, failure)).await;
        }
        sleep(pause).await;
    }
}

async fn open_gap(shared: &Shared, reason: GapReason, detail: String) {
    shared.report(vec![Observation::GapOpened(Gap::new(DISCOVERY, reason, detail))]).await;
}
