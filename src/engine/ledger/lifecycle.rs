//! The life of one suspicion, as a state machine.
//!
//! ```text
//!           reported          settled           confirmed
//! Absent ────────────▶ Pending ◀──▶ Confirming ───────────▶ Firing ──▶ Ending ──▶ Absent
//!                       ▲  │                                  no longer reported
//!              reported │  ▼ no longer reported
//!                     Restored ──▶ Absent, once it would have been reported by now
//! ```
//!
//! A finding that is no longer reported stays while it is [held](super::succession) for a successor.
//! While a view that it rests on is not current, a suspicion is *frozen*: it neither starts nor ends.

use std::time::Duration;

use chrono::SubsecRound;
use hashbrown::HashSet;

use super::alerts::{Alerts, Fault};
use super::episode::{Episode, Recorder, Tracked};
use super::firing::{Cap, Firing};
use crate::context::Context;
use crate::finding::{Alert, Finding, Severity};
use crate::model::observation::DISCOVERY;
use crate::model::time::{Steady, Wall};
use crate::sweep::{Confirmation, Suspicion, SweepInput, Timing, View};

/// A state, with what the check last reported.
#[derive(Default)]
pub struct Entry {
    state: State,
    pub check: &'static str,
    pub severity: Severity,
    pub count: u64,
    pub basis: Box<[View]>,
    pub is_condition: bool,
    pub is_frozen: bool,
    pub is_from_first_sweep: bool,
    /// In the sweep under way.
    pub is_reported: bool,
    /// Kept current only until it fires.
    pub would_be_ignored: bool,
    pub alerts: Alerts,
    /// It is no longer reported, and waits for a successor.
    pub is_held: bool,
}

#[derive(Default)]
enum State {
    /// Before its first report, and after its end.
    #[default]
    Absent,
    /// It waits for its settle time or its evidence, or for its check to let it start.
    Pending(Settling),
    /// It waits for the reads that confirm it.
    Confirming(Settling),
    Firing(Box<Firing>),
    /// It was firing when the last process stopped, and no check reports it now.
    Restored {
        episode: Box<Episode>,
        was_suspected: bool,
        missing_since: Option<Steady>,
    },
    /// It is over, and its end has yet to be recorded.
    Ending(Box<Episode>),
}

pub struct Settling {
    pub first_suspected: Steady,
    /// The same, moved forward by the time that it has been frozen.
    pub counts_from: Steady,
    /// When its settle time is up.
    pub due: Steady,
    /// The episode that goes on if it fires.
    episode: Option<Box<Episode>>,
}

pub enum Event<'e, 'a, 's> {
    Reported(&'e Suspicion, &'e SweepInput<'a, 's>),
    /// Reported as an incident that has expired.
    Expired(&'e Suspicion, &'e SweepInput<'a, 's>),
    /// Every check that was due has run.
    SweepEnded,
}

/// What all entries have in common.
#[derive(Default)]
pub struct Shared {
    pub cap: Cap,
    pub recorder: Recorder,
    /// When the last sweep ended.
    pub last_sweep: Option<Steady>,
    pub has_settled: bool,
    pub is_discovery_failing: bool,
    /// What a check holds to be at fault in this sweep, whether or not it has reported that.
    pub at_fault: HashSet<Fault>,
    /// Those of the last process, until this one has settled.
    pub saved_alerts: Vec<Alert>,
    /// Since the last checkpoint.
    pub has_new_alerts: bool,
}

impl Entry {
    pub fn restored(key: u64, tracked: Tracked) -> Self {
        let (check, alerts) = (tracked.finding.check, Alerts::restored(key, &tracked.finding));
        let episode = Episode::restored(tracked);
        let state = State::Restored { episode, was_suspected: false, missing_since: None };
        Self { state, check, alerts, ..Self::default() }
    }

    pub fn step(&mut self, key: u64, event: Event, shared: &mut Shared, context: &Context) {
        use Event::{Expired, Reported, SweepEnded};
        use State::{Absent, Confirming, Ending, Firing, Pending, Restored};
        let now = context.now.steady;
        self.state = match (std::mem::take(&mut self.state), event) {
            (Firing(mut firing), Reported(suspicion, input)) => {
                self.note(suspicion, shared, context);
                firing.update(suspicion, self.is_frozen, input, &mut shared.cap);
                Firing(firing)
            }
            (Pending(mut wait) | Confirming(mut wait), Reported(suspicion, input)) => {
                if self.is_frozen {
                    // Time spent blind does not count. The time before it does, or a connection
                    // that fails every few minutes would hide a fault for ever.
                    let blind = now.since(shared.last_sweep.unwrap_or(now));
                    wait.counts_from = wait.counts_from.plus(blind);
                }
                self.try_to_start(wait, suspicion, input, shared)
            }
            (earlier, Reported(suspicion, input)) => {
                self.is_from_first_sweep = shared.last_sweep.is_none();
                let episode = earlier.into_episode();
                let wait = Settling { first_suspected: now, counts_from: now, due: now, episode };
                self.try_to_start(wait, suspicion, input, shared)
            }

            (state @ (Pending(_) | Confirming(_) | Firing(_)), Expired(..)) => state,
            // It never fired, so it starts and ends in this sweep.
            (earlier, Expired(suspicion, input)) => {
                let began = suspicion.suspect.began.unwrap_or(context.now.wall);
                let since = start_of(began, earlier.episode());
                let finding = Finding { since, ..suspicion.render(input) };
                if finding.ignored_because.is_some() {
                    earlier
                } else {
                    let episode = earlier.into_episode();
                    Ending(shared.recorder.follow(episode, &finding.into(), &[], context))
                }
            }

            (Firing(mut firing), SweepEnded)
                if self.is_reported || self.is_hidden(shared, context) =>
            {
                if !std::mem::take(&mut self.is_reported) {
                    firing.set_stale(true);
                }
                firing.record(&self.basis, &mut shared.recorder, context);
                Firing(firing)
            }
            (state @ (Firing(_) | Restored { .. }), SweepEnded) if self.is_held => state,
            (Firing(firing), SweepEnded) => {
                firing.leave(key, &mut shared.cap);
                end(firing.episode, shared, context)
            }
            (state @ (Pending(_) | Confirming(_)), SweepEnded) if self.is_reported => {
                self.is_reported = false;
                state
            }
            (Pending(wait) | Confirming(wait), SweepEnded) => match wait.episode {
                Some(episode) if episode.is_restored => {
                    give_up(episode, true, None, shared, context)
                }
                episode => end(episode, shared, context),
            },
            (Restored { episode, was_suspected, missing_since }, SweepEnded) => {
                give_up(episode, was_suspected, missing_since, shared, context)
            }
            (Ending(episode), SweepEnded) => end(Some(episode), shared, context),
            (Absent, SweepEnded) => Absent,
        };
    }

    fn note(&mut self, suspicion: &Suspicion, shared: &Shared, context: &Context) {
        let suspect = &suspicion.suspect;
        (self.check, self.count) = (suspect.check, suspect.count);
        (self.severity, self.is_condition) =
            (suspicion.explanation.severity, suspect.is_condition());
        (self.is_reported, self.is_frozen) = (true, shared.is_frozen(&suspect.basis, context));
        self.alerts.set_shares(&suspicion.tags.shares);
        if *self.basis != *suspect.basis {
            self.basis = suspect.basis.as_slice().into();
        }
    }

    /// The next state of a suspicion that does not fire yet.
    fn try_to_start(
        &mut self,
        mut wait: Settling,
        suspicion: &Suspicion,
        input: &SweepInput,
        shared: &mut Shared,
    ) -> State {
        let (suspect, context, now) = (&suspicion.suspect, &input.context, input.context.now);
        self.note(suspicion, shared, context);
        let settle = match suspect.timing {
            Timing::Settles(default) => context.settle(default),
            _ => Duration::ZERO,
        };
        // What arises while we watch gets its whole settle time, however old its objects are.
        let dated = suspect.began.filter(|_| self.is_from_first_sweep || settle.is_zero());
        let began = dated.map_or(wait.counts_from, |at| now.steady_at(at).min(wait.counts_from));
        wait.due = began.plus(settle);

        // A dump has no cache. It cannot be waited on or read again, so all that it shows fires.
        if let Some(mut cache) = input.store.cache() {
            let is_ready = wait.due <= now.steady
                && suspect.may_start
                && !suspicion.citations.is_awaited
                && !self.is_frozen;
            // Each proof is asked for only once the one before it holds: a child must be read after
            // its owner was found missing, or an adoption in between would go unseen.
            let is_confirmed = is_ready
                && suspect.proofs.iter().all(|proof| {
                    proof.confirm(&mut cache, wait.due, now.steady) == Confirmation::Confirmed
                });
            if !is_confirmed {
                self.would_be_ignored = would_be_ignored(suspicion, input);
                return if is_ready { State::Confirming(wait) } else { State::Pending(wait) };
            }
        }
        let since = start_of(now.wall_at(began), wait.episode.as_deref());
        State::Firing(Firing::start(suspicion, since, wait.episode, input, &mut shared.cap))
    }

    /// Whether blindness may be why its check has not reported it.
    pub fn is_hidden(&self, shared: &Shared, context: &Context) -> bool {
        context.config.is_on(self.check) && shared.is_frozen(&self.basis, context)
    }

    /// Counts it as reported unchanged. False if it has to be reported in full.
    pub fn keep(&mut self, key: u64, shared: &Shared) -> bool {
        let is_current = self.firing().is_some_and(|it| !it.needs_rendering(key, &shared.cap));
        let is_kept = is_current && !self.is_condition;
        self.is_reported |= is_kept;
        is_kept
    }

    /// Its finding has fallen beyond the cap.
    pub fn unlist(&mut self) {
        if let Some(firing) = self.firing_mut() {
            firing.finding = None;
        }
    }

    /// There is no room for it. Returns what must stay until its end has been recorded.
    pub fn evict(self, key: u64, shared: &mut Shared) -> Option<Self> {
        self.firing().inspect(|firing| firing.leave(key, &mut shared.cap));
        let episode = self.state.into_episode()?;
        let state = match episode.is_restored {
            true => State::Restored { episode, was_suspected: true, missing_since: None },
            false => State::Ending(episode),
        };
        Some(Self { state, ..Self::default() })
    }

    pub fn is_suspected(&self) -> bool {
        self.wait().is_some() || self.firing().is_some()
    }

    pub fn wait(&self) -> Option<&Settling> {
        let (State::Pending(wait) | State::Confirming(wait)) = &self.state else { return None };
        Some(wait)
    }

    pub fn firing(&self) -> Option<&Firing> {
        let State::Firing(firing) = &self.state else { return None };
        Some(firing)
    }

    pub fn firing_mut(&mut self) -> Option<&mut Firing> {
        let State::Firing(firing) = &mut self.state else { return None };
        Some(firing)
    }

    pub fn episode(&self) -> Option<&Episode> {
        self.state.episode()
    }

    pub fn episode_mut(&mut self) -> Option<&mut Episode> {
        match &mut self.state {
            State::Absent => None,
            State::Pending(wait) | State::Confirming(wait) => wait.episode.as_deref_mut(),
            State::Firing(firing) => firing.episode.as_deref_mut(),
            State::Restored { episode, .. } | State::Ending(episode) => Some(episode),
        }
    }
}

impl State {
    fn episode(&self) -> Option<&Episode> {
        match self {
            Self::Absent => None,
            Self::Pending(wait) | Self::Confirming(wait) => wait.episode.as_deref(),
            Self::Firing(firing) => firing.episode.as_deref(),
            Self::Restored { episode, .. } | Self::Ending(episode) => Some(episode),
        }
    }

    fn into_episode(self) -> Option<Box<Episode>> {
        match self {
            Self::Absent => None,
            Self::Pending(wait) | Self::Confirming(wait) => wait.episode,
            Self::Firing(firing) => firing.episode,
            Self::Restored { episode, .. } | Self::Ending(episode) => Some(episode),
        }
    }
}

impl Shared {
    fn is_frozen(&self, basis: &[View], context: &Context) -> bool {
        let is_behind = |(resource, namespace): &View| match resource.as_str() {
            DISCOVERY => self.is_discovery_failing,
            _ => context.cluster.coverage.is_behind(resource, namespace),
        };
        !context.is_offline() && basis.iter().any(is_behind)
    }
}

/// The next state of what this process has seen fire, and no check reports any more.
fn end(episode: Option<Box<Episode>>, shared: &mut Shared, context: &Context) -> State {
    let unfinished = episode.and_then(|episode| shared.recorder.end_unreported(episode, context));
    unfinished.map_or(State::Absent, State::Ending)
}

/// The next state of a restored finding that no check reports.
fn give_up(
    episode: Box<Episode>,
    was_suspected: bool,
    missing_since: Option<Steady>,
    shared: &mut Shared,
    context: &Context,
) -> State {
    let is_in_view = shared.has_settled
        && !shared.is_frozen(&episode.basis, context)
        && !is_undiscovered(&episode.basis, context);
    let missing_since = is_in_view.then(|| missing_since.unwrap_or(context.now.steady));
    match shared.recorder.end_restored(episode, was_suspected, missing_since, context) {
        Some(episode) => State::Restored { episode, was_suspected, missing_since },
        None => State::Absent,
    }
}

/// A group whose discovery has failed since the start has no watch that could be behind.
fn is_undiscovered(basis: &[View], context: &Context) -> bool {
    let mut groups = basis.iter().filter_map(|(resource, _)| Some(resource.split_once('.')?.1));
    let failing = &context.cluster.catalog.undiscovered;
    groups.any(|group| failing.iter().any(|failing| failing.group == group))
}

/// A finding's `since`: that of the episode which a fault that `began` then belongs to.
fn start_of(began: Wall, open: Option<&Episode>) -> Wall {
    let began = began.trunc_subsecs(0);
    open.and_then(|episode| episode.continued_by(began)).unwrap_or(began)
}

/// Only a baseline needs the rendered finding to tell.
fn would_be_ignored(suspicion: &Suspicion, input: &SweepInput) -> bool {
    suspicion.tags.ignored_because.is_some()
        || !input.context.config.baseline.is_empty()
            && suspicion.render(input).ignored_because.is_some()
}
