//! A firing finding: when it is rendered and confirmed again, and whether the cap has room for it.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::episode::{Episode, Recorder};
use crate::context::Context;
use crate::finding::snapshot::{BlockedRelease, TallyKey};
use crate::finding::{Finding, Severity};
use crate::model::time::{Steady, Wall};
use crate::sweep::{Confirmation, Suspicion, SweepInput, View};

const CONFIRM_EVERY: Duration = Duration::from_secs(120);

pub struct Firing {
    /// `None` beyond the cap, where it is only counted.
    pub finding: Option<Arc<Finding>>,
    pub tally: TallyKey,
    pub blocks: Option<Box<BlockedRelease>>,
    pub is_ignored: bool,
    /// `None` until it has been shown, and again once it is ignored.
    pub episode: Option<Box<Episode>>,
    since: Wall,
    /// When this process first had it firing.
    fired: Steady,
    /// Of the suspicion that was last rendered.
    fingerprint: Option<NonZeroU64>,
    /// When it is next confirmed by a fresh read.
    confirm_at: Steady,
    /// The last such read went against the model.
    is_contradicted: bool,
}

impl Firing {
    pub fn start(
        suspicion: &Suspicion,
        since: Wall,
        episode: Option<Box<Episode>>,
        input: &SweepInput,
        cap: &mut Cap,
    ) -> Box<Self> {
        let (finding, now) = (suspicion.render(input), input.context.now.steady);
        let mut firing = Box::new(Self {
            finding: None,
            tally: TallyKey::of(&finding),
            blocks: None,
            is_ignored: false,
            episode,
            since,
            fired: now,
            fingerprint: fingerprint(suspicion, input),
            confirm_at: next_confirmation(now),
            is_contradicted: false,
        });
        firing.set_finding(suspicion.suspect.key, finding, cap, &input.context);
        firing
    }

    /// Its check has reported it again.
    pub fn update(
        &mut self,
        suspicion: &Suspicion,
        is_frozen: bool,
        input: &SweepInput,
        cap: &mut Cap,
    ) {
        if !is_frozen && self.shown().is_some() && self.confirm_at <= input.context.now.steady {
            self.confirm(suspicion, input);
        }
        // Until its evidence has come, it says what it said before.
        if suspicion.citations.is_awaited {
            return;
        }
        let (key, fingerprint) = (suspicion.suspect.key, fingerprint(suspicion, input));
        let stale = is_frozen || self.is_contradicted;
        if fingerprint == self.fingerprint && !self.needs_rendering(key, cap) {
            return self.set_stale(stale);
        }
        self.fingerprint = fingerprint;
        self.leave(key, cap);
        self.set_finding(key, Finding { stale, ..suspicion.render(input) }, cap, &input.context);
    }

    /// A finding that a read contradicts goes on as stale: the relist that follows ends it.
    fn confirm(&mut self, suspicion: &Suspicion, input: &SweepInput) {
        let now = input.context.now.steady;
        let proof = suspicion.suspect.proofs.last().zip(input.store.cache());
        // Any discovery will do, since a fresh one came before its start.
        match proof.map(|(proof, mut cache)| proof.confirm(&mut cache, Steady::default(), now)) {
            None | Some(Confirmation::Confirmed) => {
                (self.confirm_at, self.is_contradicted) = (next_confirmation(now), false);
            }
            Some(Confirmation::Contradicted) => self.is_contradicted = true,
            Some(Confirmation::Awaited) => {}
        }
    }

    /// Whether it must be rendered even if its suspicion has not changed.
    pub fn needs_rendering(&self, key: u64, cap: &Cap) -> bool {
        self.fingerprint.is_none()
            || self.finding.is_none() && cap.has_room(self.group(), self.rank(key))
    }

    pub fn forget_rendering(&mut self) {
        self.fingerprint = None;
    }

    /// It must hold no place under the cap.
    fn set_finding(&mut self, key: u64, finding: Finding, cap: &mut Cap, context: &Context) {
        let finding = Finding { since: self.since, ..finding };
        self.tally = TallyKey::of(&finding);
        self.blocks = BlockedRelease::of(&finding).map(Box::new);
        self.is_ignored = finding.ignored_because.is_some();
        cap.limit = context.config.limits.findings_per_check;
        let unchanged = self.finding.take().filter(|earlier| **earlier == finding);
        if cap.has_room(self.group(), self.rank(key)) {
            // A copy has none of the spare capacity of the original's parts.
            self.finding = unchanged.or_else(|| Some(Arc::new(finding.clone())));
        }
        cap.enter(self.group(), self.rank(key));
    }

    /// A finding that begins in this sweep takes the start of one that it succeeds.
    pub fn keep_start(&mut self, key: u64, since: Wall, cap: &mut Cap) {
        if self.episode.is_some() || self.since <= since {
            return;
        }
        let is_listed = cap.listed.entry(self.group()).or_default().remove(&self.rank(key));
        self.since = since;
        if let Some(finding) = &mut self.finding {
            Arc::make_mut(finding).since = since;
        }
        if is_listed {
            cap.enter(self.group(), self.rank(key));
        }
    }

    pub fn set_stale(&mut self, stale: bool) {
        if let Some(finding) = self.finding.as_mut().filter(|finding| finding.stale != stale) {
            Arc::make_mut(finding).stale = stale;
        }
    }

    /// Records what has become of it in this sweep.
    pub fn record(&mut self, basis: &[View], recorder: &mut Recorder, context: &Context) {
        self.episode = match (self.episode.take(), &self.finding) {
            (episode, finding) if self.is_ignored => {
                let because = finding.as_ref().and_then(|it| it.ignored_because.as_deref());
                episode.and_then(|episode| recorder.end_ignored(episode, because, context))
            }
            (episode, Some(finding)) => Some(recorder.follow(episode, finding, basis, context)),
            (episode, None) => episode.map(|episode| recorder.pack(episode)),
        };
    }

    /// Gives up its place under the cap.
    pub fn leave(&self, key: u64, cap: &mut Cap) {
        cap.listed.entry(self.group()).or_default().remove(&self.rank(key));
    }

    /// `None` if it is ignored or beyond the cap.
    pub fn shown(&self) -> Option<&Arc<Finding>> {
        self.finding.as_ref().filter(|_| !self.is_ignored)
    }

    fn group(&self) -> Group {
        (self.tally.check, self.is_ignored)
    }

    fn rank(&self, key: u64) -> Rank {
        Rank { severity: self.tally.severity, fired: self.fired, since: self.since, key }
    }
}

/// `None` in a dump, where a finding also names files that its suspicion does not.
fn fingerprint(suspicion: &Suspicion, input: &SweepInput) -> Option<NonZeroU64> {
    if input.context.is_offline() { None } else { NonZeroU64::new(suspicion.fingerprint()) }
}

/// All findings are confirmed again at the same moments, so that they share lists and sweeps.
pub fn next_confirmation(now: Steady) -> Steady {
    let (start, every) = (Steady::default(), CONFIRM_EVERY.as_secs());
    start.plus(Duration::from_secs((now.since(start).as_secs() / every + 1) * every))
}

/// Chooses the findings that are listed when a check has more than `limits.findingsPerCheck`.
#[derive(Default)]
pub struct Cap {
    limit: usize,
    listed: HashMap<Group, BTreeSet<Rank>>,
    /// The keys of those that have just lost their place.
    pub displaced: Vec<u64>,
}

/// A check, and whether its findings are ignored ones.
type Group = (&'static str, bool);

/// The most severe rank highest, and among those the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    severity: Severity,
    fired: Steady,
    since: Wall,
    key: u64,
}

impl Cap {
    fn has_room(&self, group: Group, rank: Rank) -> bool {
        let listed = self.listed.get(&group);
        listed.map_or(0, BTreeSet::len) < self.limit
            || listed.and_then(BTreeSet::first).is_some_and(|lowest| *lowest < rank)
    }

    fn enter(&mut self, group: Group, rank: Rank) {
        let listed = self.listed.entry(group).or_default();
        listed.insert(rank);
        let beyond = (self.limit..listed.len()).filter_map(|_| listed.pop_first());
        self.displaced.extend(beyond.map(|lowest| lowest.key));
    }
}
