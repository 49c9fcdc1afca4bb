//! What the heartbeat knows of the API server, for the tasks that depend on it.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

/// A few minutes of heartbeats.
const MAX_READINGS: usize = 32;

#[derive(Default)]
pub struct Link {
    /// Its cause, while there is one.
    outage: watch::Sender<Option<String>>,
    heartbeat_wanted: Notify,
    /// When each of the latest heartbeats was sent, and the revision that etcd had then.
    readings: Mutex<VecDeque<(Instant, u64)>>,
}

impl Link {
    /// Brings the next heartbeat forward.
    pub fn request_heartbeat(&self) {
        self.heartbeat_wanted.notify_one();
    }

    pub async fn heartbeat_requested(&self) {
        self.heartbeat_wanted.notified().await;
    }

    pub fn begin_outage(&self, cause: String) {
        self.outage.send_replace(Some(cause));
    }

    /// Returns whether there was one.
    pub fn end_outage(&self) -> bool {
        self.outage.send_if_modified(|outage| outage.take().is_some())
    }

    /// Waits for an outage, and gives its cause.
    pub async fn wait_for_outage(&self) -> String {
        let mut outage = self.outage.subscribe();
        let cause = outage.wait_for(Option::is_some).await;
        cause.ok().and_then(|cause| cause.clone()).unwrap_or_default()
    }

    pub fn is_up(&self) -> bool {
        self.outage.borrow().is_none()
    }

    pub async fn wait_until_up(&self) {
        let _ = self.outage.subscribe().wait_for(Option::is_none).await;
    }

    pub fn note_revision(&self, asked: Instant, revision: u64) {
        let mut readings = self.readings.lock();
        if readings.len() == MAX_READINGS {
            readings.pop_front();
        }
        readings.push_back((asked, revision));
    }

    /// The latest moment at which etcd is known to have been no further than `revision`.
    pub fn time_of(&self, revision: u64) -> Option<Instant> {
        let readings = self.readings.lock();
        readings.iter().rev().find(|(_, read)| *read <= revision).map(|(asked, _)| *asked)
    }
}
