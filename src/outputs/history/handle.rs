//! The history as the rest of the daemon uses it. What the engine calls never waits for the disk.

use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use chrono::{SubsecRound, TimeDelta, Utc};
use parking_lot::{Condvar, Mutex};
use prometheus::IntGauge;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use tokio::sync::oneshot;

use super::error::{OpenError, Result, StoreError};
use super::queue::{Dropped, Queue};
use super::read::{Reading, Restored};
use super::store::Store;
use super::summary::Summary;
use super::write::Bounds;
use super::writer::{self, Shared, State};
use crate::checkpoint::Parts;
use crate::config::Config;
use crate::engine::ledger::Transition;
use crate::model::coverage::{Gap, GapReason};
use crate::model::identity::ClusterIdentity;
use crate::model::time::{Now, Wall};
use crate::outputs::metrics::Scrape;
use crate::outputs::record::{HistoryStatus, Unavailable};
use crate::{format, metrics};

/// The name of its gap.
const GAP: &str = "history";
/// How long a loss is a gap. The status mentions it for as long as the history reaches back to it.
const GAP_LASTS: TimeDelta = TimeDelta::hours(1);
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct History {
    shared: Arc<Shared>,
    is_durable: bool,
    is_claimed: bool,
}

impl History {
    /// In that folder, or else in memory. It can be read at once. `clock` gives the API server's
    /// time, and `None` until that is known.
    pub fn open(
        folder: Option<&Path>,
        config: &Config,
        clock: impl Fn() -> Option<Now> + Send + Sync + 'static,
    ) -> std::result::Result<Self, OpenError> {
        let clock =
            Box::new(move || clock().map(|now| Now { wall: now.wall.trunc_subsecs(0), ..now }));
        let store = Store::open(folder, clock())?;
        let (is_durable, is_claimed) = (folder.is_some(), store.cluster.is_some());
        let mut queue = Queue::default();
        queue.dropped = store.dropped;
        let state = Mutex::new(State {
            queue,
            jobs: Default::default(),
            bounds: Bounds::new(config, is_durable),
            shows_messages: config.evidence.messages,
            summary: store.summary.clone(),
            failure: store.failure(),
            busy_since: None,
            lacks_open_findings: false,
            has_new_bounds: false,
            stop: None,
        });
        let shared = Arc::new(Shared { state, wake: Condvar::new(), clock });
        let history = Self { shared: shared.clone(), is_durable, is_claimed };
        let thread = std::thread::Builder::new().name("history".to_owned());
        let started = thread.spawn(move || writer::run(&shared, store));
        started.map(|_| history).map_err(|error| OpenError::Start(error.to_string()))
    }

    /// False in memory, where a checkpoint is of no use.
    pub fn is_durable(&self) -> bool {
        self.is_durable
    }

    /// Whether the file named a cluster when it was opened. If so, claim it before restoring from it.
    pub fn was_claimed(&self) -> bool {
        self.is_claimed
    }

    /// Makes it the history of this cluster. Another cluster's file is set aside.
    pub async fn claim(&self, cluster: ClusterIdentity) -> Result<()> {
        self.run(move |store| store.claim(cluster)).await
    }

    /// The last checkpoint, and the findings that have not ended.
    pub async fn restored(&self) -> Result<Restored> {
        self.run(Store::restored).await
    }

    pub fn record(&self, transitions: Vec<Transition>) {
        if !transitions.is_empty() {
            self.change(|state| state.queue.add(transitions, Instant::now()));
        }
    }

    /// The parts are written in one transaction, and never ahead of the transitions recorded before
    /// them. A part that is not named keeps its value, and of those that wait the newest wins.
    pub fn checkpoint(&self, parts: Parts) {
        self.change(|state| state.queue.add_checkpoint(parts, Instant::now()));
    }

    /// True once after it has lost findings that may be firing, and can take them again.
    pub fn wants_open_findings(&self) -> bool {
        std::mem::take(&mut self.shared.state.lock().lacks_open_findings)
    }

    pub fn reconfigure(&self, config: &Config) {
        self.change(|state| {
            state.bounds = Bounds::new(config, self.is_durable);
            state.shows_messages = config.evidence.messages;
            state.has_new_bounds = true;
        });
    }

    /// Writes all that waits, and frees the folder.
    pub async fn close(&self) -> Result<()> {
        let (stop, stopped) = oneshot::channel();
        self.change(|state| state.stop = Some(stop));
        stopped.await.map_err(|_| writer_gone())?;
        self.shared.state.lock().failure.clone().map_or(Ok(()), |why| Err(StoreError::Failed(why)))
    }

    pub fn status(&self) -> HistoryStatus {
        let since = self.shared.state.lock().summary.kept_since;
        let incomplete = self.trouble_since(since.min(self.gap_start()));
        let now =
            || (self.shared.clock)().map_or_else(|| Utc::now().trunc_subsecs(0), |now| now.wall);
        HistoryStatus { on_disk: self.is_durable, since: since.unwrap_or_else(now), incomplete }
    }

    /// While writing fails or lags, and for a while after something was lost.
    pub fn gap(&self) -> Option<Gap> {
        let trouble = self.trouble_since(self.gap_start())?;
        Some(Gap::new(GAP, GapReason::Incomplete, format!("the history is incomplete: {trouble}")))
    }

    /// A loss before this time is no gap any more.
    fn gap_start(&self) -> Option<Wall> {
        let mut clock = self.shared.state.lock().summary.clock;
        (self.shared.clock)().into_iter().for_each(|now| clock.advance(now));
        Some(clock.passed().or(clock.reached)? - GAP_LASTS)
    }

    fn trouble_since(&self, since: Option<Wall>) -> Option<String> {
        let state = self.shared.state.lock();
        let failing = state.failure.as_ref().map(|why| format!("it cannot be written ({why})"));
        let is_behind = state.queue.is_behind(Instant::now());
        let behind = || is_behind.then(|| "the disk is too slow to keep up".to_owned());
        let dropped = state.queue.dropped.filter(|dropped| Some(dropped.until) >= since);
        let lost = dropped.map(|Dropped { from, until, changes }| {
            let (from, until) = (format::time(from), format::time(until));
            format!("it lacks {} between {from} and {until}", format::count(changes, "change"))
        });
        let troubles = failing.or_else(behind).into_iter().chain(lost);
        let troubles = Vec::from_iter(troubles.chain(state.summary.damage.sentences_since(since)));
        (!troubles.is_empty()).then(|| troubles.join("; "))
    }

    /// With the number of changes that this process has dropped, or found damaged.
    pub(super) fn summary(&self) -> (Summary, u64) {
        let state = self.shared.state.lock();
        (state.summary.clone(), state.queue.dropped_count + state.summary.records_lost)
    }

    /// Blocks until the writer has answered, so keep it off the engine's and the probes' threads.
    pub(super) fn query<T: Send + 'static>(
        &self,
        read: impl Fn(&Reading) -> Result<T> + Send + 'static,
    ) -> std::result::Result<T, Unavailable> {
        let too_slow = || Unavailable("the disk does not answer in time".to_owned());
        let state = self.shared.state.lock();
        if state.busy_since.is_some_and(|since| since.elapsed() >= QUERY_TIMEOUT) {
            return Err(too_slow());
        }
        let shows_messages = state.shows_messages;
        drop(state);
        let (answer, answered) = mpsc::channel();
        self.submit(move |store| store.read(shows_messages, read), move |it| drop(answer.send(it)));
        let outcome = answered.recv_timeout(QUERY_TIMEOUT).map_err(|_| too_slow())?;
        outcome.map_err(|error| Unavailable(error.to_string()))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.submit(work, move |outcome| drop(answer.send(outcome)));
        answered.await.map_err(|_| writer_gone())
    }

    /// By the time of the answer, the status tells of any damage that the work has met.
    pub(super) fn submit<T>(
        &self,
        work: impl FnOnce(&mut Store) -> T + Send + 'static,
        answer: impl FnOnce(T) + Send + 'static,
    ) {
        let shared = self.shared.clone();
        let job = move |store: &mut Store| {
            let outcome = work(store);
            shared.state.lock().take_summary(&store.summary);
            answer(outcome);
        };
        self.change(|state| state.jobs.push_back(Box::new(job)));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.state.lock());
        self.shared.wake.notify_one();
    }
}

/// A scrape reads what the writer last reported, and never waits for it.
impl Collector for History {
    /// A registry tells collectors apart by these, and already has one that declares none.
    fn desc(&self) -> Vec<&Desc> {
        static COMPLETE: LazyLock<Option<IntGauge>> =
            LazyLock::new(|| IntGauge::with_opts(metrics::HISTORY_COMPLETE.options()).ok());
        COMPLETE.iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let (Summary { counts, bytes, .. }, lost) = self.summary();
        let mut scrape = Scrape::default();
        scrape.flag(&metrics::HISTORY_COMPLETE, &[], self.gap().is_none());
        scrape.set(&metrics::HISTORY_FINDINGS, &[], (counts.open + counts.ended) as f64);
        scrape.set(&metrics::HISTORY_BYTES, &[], bytes as f64);
        scrape.count(&metrics::HISTORY_LOST, &[], lost);
        scrape.into_families()
    }
}

fn writer_gone() -> StoreError {
    StoreError::Failed("its writer has stopped".to_owned())
}
