//! Runs the engine on a clock: it feeds it, sweeps when it asks, and publishes snapshots.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::checkpoints::Checkpoints;
use super::logging::{self, GapLog};
use crate::engine::Engine;
use crate::engine::ledger::Transition;
use crate::finding::snapshot::Snapshot;
use crate::model::observation::{Observation, RequestSource};
use crate::model::time::Now;
use crate::outputs::history::History;
use crate::sources::cluster::{Clock, Sources};

/// Counters move without a sweep, and a fresh snapshot is the engine's sign of life.
const PUBLISH_AT_LEAST_EVERY: Duration = Duration::from_secs(2);

pub type Call = Box<dyn FnOnce(&mut Driver) + Send>;

pub struct Driver {
    pub engine: Engine,
    pub clock: Clock,
    sources: Sources,
    history: Option<History>,
    checkpoints: Option<Checkpoints>,
    snapshots: watch::Sender<Arc<Snapshot>>,
    /// Gets each sweep's transitions, after its snapshot has been published.
    pub subscriber: Option<mpsc::UnboundedSender<Vec<Transition>>>,
    gap_log: GapLog,
    sweep_time: Duration,
    published: Instant,
    /// However long sweeps take, intake gets as much time again.
    rested: Instant,
}

impl Driver {
    pub fn new(engine: Engine, clock: Clock, sources: Sources, history: Option<History>) -> Self {
        Self {
            snapshots: watch::Sender::new(Arc::new(engine.snapshot(clock.now()))),
            engine,
            clock,
            sources,
            checkpoints: history.as_ref().and_then(Checkpoints::of),
            history,
            subscriber: None,
            gap_log: GapLog::default(),
            sweep_time: Duration::ZERO,
            published: Instant::now(),
            rested: Instant::now(),
        }
    }

    pub fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.subscribe()
    }

    pub async fn run(
        mut self,
        mut inbox: mpsc::Receiver<Vec<Observation>>,
        mut calls: mpsc::UnboundedReceiver<Call>,
    ) {
        let mut timer = std::pin::pin!(sleep_until(Instant::now()));
        loop {
            tokio::select! {
                biased;
                Some(call) = calls.recv() => {
                    // A call sees everything that was sent before it.
                    while let Ok(batch) = inbox.try_recv() {
                        self.apply(batch);
                    }
                    call(&mut self);
                }
                Some(batch) = inbox.recv() => self.apply(batch),
                () = &mut timer => {}
            }
            let (began, now) = (Instant::now(), self.clock.now());
            if self.rested <= began && self.engine.tick(now) {
                self.after_sweep(began, now);
            } else if self.published.elapsed() >= PUBLISH_AT_LEAST_EVERY {
                self.publish(now);
            }
            let until_tick = self.engine.next_tick().since(self.clock.now().steady);
            let sweep_at = self.rested.max(Instant::now() + until_tick);
            let wake_at = sweep_at.min(self.published + PUBLISH_AT_LEAST_EVERY);
            timer
                .as_mut()
                .reset(self.save_if_due().map_or(wake_at, |save_at| save_at.min(wake_at)));
        }
    }

    /// Gives the time of the next checkpoint. One that is overdue waits for an observation instead.
    fn save_if_due(&mut self) -> Option<Instant> {
        let checkpoints = self.checkpoints.as_mut()?;
        if checkpoints.due(&self.engine) <= Instant::now() {
            checkpoints.take(&mut self.engine, self.clock.now());
        }
        Some(checkpoints.due(&self.engine)).filter(|due| *due > Instant::now())
    }

    pub fn save(&mut self) {
        if let Some(checkpoints) = &mut self.checkpoints {
            checkpoints.take(&mut self.engine, self.clock.now());
        }
    }

    fn apply(&mut self, batch: Vec<Observation>) {
        let now = self.clock.now();
        for observation in batch {
            if matches!(observation, Observation::RequestSource(RequestSource::Audit)) {
                self.sources.note_audit_source();
            }
            self.engine.apply(observation, now);
        }
    }

    pub fn sweep(&mut self) {
        let (began, now) = (Instant::now(), self.clock.now());
        self.engine.sweep(now);
        self.after_sweep(began, now);
    }

    fn after_sweep(&mut self, began: Instant, now: Now) {
        self.sweep_time += began.elapsed();
        for request in self.engine.take_requests() {
            if let Some(answer) = self.sources.supply(request, self.engine.cluster()) {
                self.engine.apply(answer, now);
            }
        }
        self.sources.follow_custom_workloads(self.engine.cluster());
        // First, so that the history has a finding's end by the time that the snapshot lacks it.
        if self.history.as_ref().is_some_and(History::wants_open_findings) {
            self.engine.restate_findings(now);
            self.engine.save_all_again();
        }
        let transitions = self.engine.take_transitions();
        if let Some(history) = &self.history {
            history.record(transitions.clone());
        }
        self.publish(now);
        transitions.iter().for_each(logging::transition);
        if let Some(subscriber) = &self.subscriber {
            let _ = subscriber.send(transitions);
        }
        self.rested = Instant::now() + began.elapsed();
    }

    fn publish(&mut self, now: Now) {
        let mut snapshot = self.engine.snapshot(now);
        snapshot.counters.sweep_time = self.sweep_time;
        snapshot.coverage.date_gaps(&self.snapshots.borrow().coverage, snapshot.generated_at);
        snapshot.coverage.gaps.extend(self.history.as_ref().and_then(History::gap));
        self.gap_log.update(&snapshot.coverage.gaps);
        if snapshot.ready && !self.snapshots.borrow().ready {
            let objects: usize = snapshot.resources.iter().map(|it| it.objects).sum();
            let resources = snapshot.resources.iter().filter(|it| it.covered).count();
            tracing::info!(resources, objects, "ready");
        }
        self.snapshots.send_replace(Arc::new(snapshot));
        self.published = Instant::now();
    }
}
