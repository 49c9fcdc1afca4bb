//! The thread that owns the database. It writes all that waits before it answers a query, so an
//! answer is never older than a snapshot.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::queue::Queue;
use super::store::Store;
use super::summary::Summary;
use super::write::Bounds;
use crate::model::time::Now;

const RETRY_EVERY: Duration = Duration::from_secs(1);
const PRUNE_AT_LEAST_EVERY: Duration = Duration::from_secs(60);

pub type Job = Box<dyn FnOnce(&mut Store) + Send>;

/// Its lock is never held during I/O.
pub struct Shared {
    pub state: Mutex<State>,
    pub wake: Condvar,
    /// `None` until the API server has said what time it is.
    pub clock: Box<dyn Fn() -> Option<Now> + Send + Sync>,
}

pub struct State {
    pub queue: Queue,
    pub jobs: VecDeque<Job>,
    pub bounds: Bounds,
    pub shows_messages: bool,
    pub summary: Summary,
    /// Why the last write failed.
    pub failure: Option<String>,
    /// Since when the writer has been at its present task.
    pub busy_since: Option<Instant>,
    /// Findings that are firing may be missing from the store.
    pub lacks_open_findings: bool,
    pub has_new_bounds: bool,
    /// Asks the writer to stop, and hears when it has.
    pub stop: Option<oneshot::Sender<()>>,
}

pub fn run(shared: &Shared, mut store: Store) {
    let mut dropped_before = 0;
    loop {
        let mut state = shared.state.lock();
        let (batch, dropped, bounds) = (state.queue.take(), state.queue.dropped, state.bounds);
        let (job, stop) = (state.jobs.pop_front(), state.stop.take());
        state.has_new_bounds = false;
        state.busy_since = Some(Instant::now());
        drop(state);

        let now = (shared.clock)();
        store.set_time(now);
        let written = store.write(&batch, dropped, bounds);
        let mut state = shared.state.lock();
        let failure = written.as_ref().err().map(ToString::to_string);
        if failure.is_some() {
            state.queue.put_back(batch);
        } else {
            state.queue.written();
            state.lacks_open_findings |= dropped_before < state.queue.dropped_count;
            dropped_before = state.queue.dropped_count;
            drop(batch);
        }
        state.failure = failure;
        state.take_summary(&store.summary);
        drop(state);

        // What a job has found out, such as damage, is written at once.
        let has_worked = job.is_some();
        if let Some(job) = job {
            job(&mut store);
        }
        if let Some(stopped) = stop {
            store.close();
            let _ = stopped.send(());
            return;
        }
        let mut state = shared.state.lock();
        state.take_summary(&store.summary);
        state.busy_since = None;
        let pause = match written {
            Ok(has_more) if has_more || has_worked => Duration::ZERO,
            Ok(_) if now.is_some() => bounds.keep_for.clamp(RETRY_EVERY, PRUNE_AT_LEAST_EVERY),
            _ => RETRY_EVERY,
        };
        shared.wake.wait_while_for(&mut state, |state| !state.has_work(), pause);
    }
}

impl State {
    pub fn take_summary(&mut self, summary: &Summary) {
        let losses = |summary: &Summary| summary.files_replaced + summary.records_lost;
        self.lacks_open_findings |= losses(&self.summary) < losses(summary);
        self.summary = summary.clone();
    }

    fn has_work(&self) -> bool {
        let can_write = !self.queue.is_empty() && self.failure.is_none();
        can_write || self.has_new_bounds || !self.jobs.is_empty() || self.stop.is_some()
    }
}
