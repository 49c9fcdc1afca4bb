//! Turns suspicions into findings, and says when each starts, changes and ends.
//!
//! The ledger has an entry for each id. `lifecycle` moves an entry from state to state, `firing`
//! holds its finding, and `episode` makes the transitions that the history, the log and `run` read.
//! `succession` follows objects and their alerts from one finding to the next.

mod alerts;
mod episode;
mod firing;
mod lifecycle;
mod succession;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashMap;

use crate::activity::limits::{Limit, Suspicions};
use crate::checkpoint::{Restorer, Saver};
use crate::context::Context;
use crate::finding::snapshot::{Counters, Snapshot, TallyKey, Unlisted};
use crate::finding::{Alert, Finding, Severity, Share};
use crate::model::bounded::make_room;
use crate::model::time::{Steady, Wall};
use crate::sweep::{Sink, Suspect, Suspicion, SweepInput, Timing, View};
use crate::waits::Root;
pub use episode::{Tracked, Transition};
use firing::{Firing, next_confirmation};
use lifecycle::{Entry, Event, Settling, Shared};

const ALERTS: &str = "alerts";
/// They only let the page word the absence of a finding better.
const MAX_PENDING_KEYS: usize = 4096;
/// A start does not stay unsettled for ever because one read keeps failing.
const MAX_CONFIRMATION: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Ledger {
    entries: HashMap<u64, Entry>,
    shared: Shared,
    /// About how many entries only wait for their end. They do not count against the limit.
    unsuspected: usize,
    /// How many suspicions have found no room in this sweep, and how many found none in the last.
    refused: (usize, usize),
    /// While there is no room: the lowest severity among the entries.
    lowest_severity: Option<Severity>,
}

/// A suspicion that is neither a finding nor cleared yet.
pub struct Pending {
    pub id: String,
    pub check: &'static str,
    pub severity: Severity,
    pub count: u64,
    pub age: Duration,
    pub is_frozen: bool,
}

impl Sink for Ledger {
    fn keep(&mut self, key: u64) -> bool {
        self.entries.get_mut(&key).is_some_and(|entry| entry.keep(key, &self.shared))
    }

    fn hold(&mut self, check: &'static str, object: Root) {
        self.shared.at_fault.insert(alerts::fault(check, object.into()));
    }

    fn take(&mut self, suspicion: Suspicion, input: &SweepInput) {
        let (suspect, context) = (&suspicion.suspect, &input.context);
        let is_known = self.entries.get(&suspect.key).is_some_and(Entry::is_suspected);
        // What was in scope stays so: an owner's namespace is not known once the owner has gone.
        if !is_known && !is_in_scope(suspect, context) {
            return;
        }
        let has_expired = matches!(suspect.timing, Timing::Expired(_));
        if !is_known && !has_expired && !self.has_room_for(suspicion.explanation.severity) {
            self.refused.0 += 1;
            return;
        }
        let event = if has_expired { Event::Expired } else { Event::Reported };
        let entry = self.entries.entry(suspect.key).or_default();
        entry.step(suspect.key, event(&suspicion, input), &mut self.shared, context);
        self.unsuspected += usize::from(!entry.is_suspected());
        for key in self.shared.cap.displaced.drain(..) {
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.unlist();
            }
        }
    }
}

impl Ledger {
    /// Takes over what was firing when the last process stopped.
    pub fn restore(&mut self, findings: Vec<Tracked>) {
        for tracked in findings {
            let Ok(key) = u64::from_str_radix(&tracked.finding.id, 16) else { continue };
            self.entries.insert(key, Entry::restored(key, tracked));
            self.unsuspected += 1;
        }
    }

    /// Only those that a new process would not give again by itself.
    pub fn save_alerts(&mut self, saver: &mut Saver) {
        let is_inherited =
            |(key, entry): &(&u64, &Entry)| entry.alerts.all.iter().any(|it| it.key != **key);
        if saver.wants(&mut self.shared.has_new_alerts) {
            let inherited =
                self.entries.iter().filter(is_inherited).flat_map(|(_, entry)| &entry.alerts.all);
            saver.put(ALERTS, Vec::from_iter(inherited.chain(&self.shared.saved_alerts)));
        }
    }

    pub fn restore_alerts(&mut self, restorer: &mut Restorer) {
        self.shared.saved_alerts = restorer.take(ALERTS);
    }

    pub fn has_new_alerts(&self) -> bool {
        self.shared.has_new_alerts
    }

    /// For a new config, under which the same suspicion may give another finding.
    pub fn render_all_again(&mut self) {
        self.entries.values_mut().filter_map(Entry::firing_mut).for_each(Firing::forget_rendering);
    }

    /// Only a more severe suspicion displaces others. They would be back in the next sweep, and
    /// never settle.
    fn has_room_for(&mut self, severity: Severity) -> bool {
        if self.entries.len() < Suspicions::ENTRIES + self.unsuspected {
            return true;
        }
        let suspected = self.entries.values().filter(|entry| entry.is_suspected());
        let lowest = || suspected.map(|entry| entry.severity).min().unwrap_or(severity);
        if *self.lowest_severity.get_or_insert_with(lowest) >= severity {
            return false;
        }
        self.lowest_severity = None;
        let rank = |_: &u64, entry: &mut Entry| {
            let is_listed = entry.firing().is_some_and(|firing| firing.finding.is_some());
            (!entry.is_suspected(), is_listed, entry.severity)
        };
        for (key, entry) in make_room(&mut self.entries, Suspicions::ENTRIES, rank) {
            self.refused.0 += usize::from(entry.is_reported);
            if let Some(ending) = entry.evict(key, &mut self.shared) {
                self.entries.insert(key, ending);
                self.unsuspected += 1;
            }
        }
        true
    }

    /// Ends what no check reported, unless blindness may be the reason.
    pub fn end_sweep(&mut self, context: &Context, counters: &mut Counters) {
        let (refused, refused_before) = self.refused;
        (self.refused, self.lowest_severity) = ((0, refused), None);
        // The same ones are refused in every sweep.
        counters.skip(Suspicions::NAME, refused.saturating_sub(refused_before));
        let loss = Suspicions::LOSS.filter(|_| refused > 0);
        counters.overflows.extend(loss.map(|loss| (Suspicions::NAME, loss)));

        succession::hand_over(&mut self.entries, &mut self.shared, context);
        let now = context.now.steady;
        let is_from_start = |(entry, wait): (&Entry, &Settling)| {
            let gives_up = wait.due.max(wait.counts_from).plus(MAX_CONFIRMATION);
            entry.is_reported && entry.is_from_first_sweep && !entry.is_frozen && now < gives_up
        };
        let has_settled = !self.waiting().map(|(_, entry, wait)| (entry, wait)).any(is_from_start);
        (self.shared.has_settled, self.shared.last_sweep) = (has_settled, Some(now));
        let packed = self.entries.values().filter_map(Entry::episode).filter(|it| it.is_packed());
        self.shared.recorder.begin_round(packed.count());

        self.unsuspected = 0;
        self.entries.retain(|key, entry| {
            entry.step(*key, Event::SweepEnded, &mut self.shared, context);
            let is_ending = !entry.is_suspected() && entry.episode().is_some();
            self.unsuspected += usize::from(is_ending);
            entry.is_suspected() || is_ending
        });
        if self.entries.capacity() > 4 * self.entries.len() + 1024 {
            self.entries.shrink_to_fit();
        }
    }

    pub fn note_discovery_failing(&mut self, is_failing: bool) {
        self.shared.is_discovery_failing = is_failing;
    }

    pub fn take_transitions(&mut self) -> Vec<Transition> {
        std::mem::take(&mut self.shared.recorder.transitions)
    }

    /// Gives every open finding again, for a history that has lost some of them. It gets those
    /// beyond the cap when they end.
    pub fn restate(&mut self, at: Wall) {
        let open = self.entries.values().filter_map(Entry::episode).filter(|it| !it.is_packed());
        let again =
            open.filter_map(|it| Some(Transition { kind: None, at, tracked: it.tracked()? }));
        self.shared.recorder.transitions.extend(again);
    }

    fn suspected(&self) -> impl Iterator<Item = (u64, &Entry)> {
        self.entries.iter().filter(|(_, it)| it.is_suspected()).map(|(key, entry)| (*key, entry))
    }

    /// The suspicions that do not fire yet.
    fn waiting(&self) -> impl Iterator<Item = (u64, &Entry, &Settling)> {
        self.entries.iter().filter_map(|(key, entry)| Some((*key, entry, entry.wait()?)))
    }

    /// Changes when an incident, a storm or a caller starts, ends or counts on.
    pub fn digest(&self) -> u64 {
        let entries = self.suspected().filter(|(_, entry)| !entry.is_condition);
        entries.fold(0, |sum, (key, entry)| (key | 1).wrapping_mul(entry.count).wrapping_add(sum))
    }

    /// The id and count of everything suspect, firing or not.
    pub fn suspects(&self) -> impl Iterator<Item = (String, u64)> {
        self.suspected().map(|(key, entry)| (Finding::id_of(key), entry.count))
    }

    /// The suspicions that do not fire yet, apart from those that would be ignored.
    pub fn pending(&self, now: Steady) -> impl Iterator<Item = Pending> {
        let waiting = self.waiting().filter(|(_, entry, _)| !entry.would_be_ignored);
        waiting.map(move |(key, entry, wait)| Pending {
            id: Finding::id_of(key),
            check: entry.check,
            severity: entry.severity,
            count: entry.count,
            age: now.since(wait.first_suspected),
            is_frozen: entry.is_frozen,
        })
    }

    /// The views that frozen suspicions rest on, apart from those of ignored findings.
    pub fn frozen_basis(&self) -> impl Iterator<Item = &View> {
        let matters = |(_, entry): &(u64, &Entry)| match entry.firing() {
            Some(firing) => firing.shown().is_some_and(|finding| finding.stale),
            None => entry.is_frozen,
        };
        self.suspected().filter(matters).flat_map(|(_, entry)| entry.basis.iter())
    }

    /// When a settle time is next up, the findings are confirmed again, or an end is due.
    pub fn next_due(&self) -> Option<Steady> {
        let settling = self.waiting().filter(|(_, it, _)| !it.is_frozen).map(|(.., wait)| wait.due);
        let last_sweep = self.shared.last_sweep.filter(|_| self.suspected().next().is_some());
        settling.chain(last_sweep.map(next_confirmation)).chain(self.shared.recorder.next_due).min()
    }

    /// Whether the suspicions of the first sweep have all had their time.
    pub fn has_settled(&self) -> bool {
        self.shared.has_settled
    }

    pub fn fill(&self, snapshot: &mut Snapshot) {
        snapshot.pending = self.waiting().filter(|(_, entry, _)| !entry.is_frozen).count();
        snapshot.pending_keys =
            self.waiting().map(|(key, ..)| key).take(MAX_PENDING_KEYS).collect();
        let mut tally: BTreeMap<&TallyKey, u64> = BTreeMap::new();
        for (&key, entry) in &self.entries {
            let Some(firing) = entry.firing() else { continue };
            let TallyKey { check, severity, .. } = firing.tally;
            if firing.is_ignored {
                *snapshot.ignored_tally.entry(check).or_default() += 1;
                snapshot.ignored.extend(firing.finding.clone());
                continue;
            }
            *tally.entry(&firing.tally).or_default() += 1;
            if let Some(blocks) = firing.blocks.as_deref() {
                *snapshot.api_uses.entry((blocks.clone(), firing.tally.clone())).or_default() += 1;
            }
            match &firing.finding {
                Some(finding) => {
                    if severity > Severity::Info && !entry.alerts.is_plain(key) {
                        let without_objects = |it: &Alert| {
                            let share = Share {
                                team: it.share.team.clone(),
                                object: it.share.object.clone(),
                                objects: Vec::new(),
                            };
                            Alert { share, ..*it }
                        };
                        snapshot.alerts.insert(
                            finding.id.clone(),
                            entry.alerts.all.iter().map(without_objects).collect(),
                        );
                    }
                    snapshot.findings.push(finding.clone());
                }
                None => {
                    *snapshot.omitted.entry(check).or_default() += 1;
                    snapshot.unlisted.push(Unlisted { key, check, severity });
                }
            }
        }
        snapshot.tally = tally.into_iter().map(|(key, count)| (key.clone(), count)).collect();
        for findings in [&mut snapshot.findings, &mut snapshot.ignored] {
            findings.sort_by(|a, b| a.report_order(b));
        }
    }
}

fn is_in_scope(suspect: &Suspect, context: &Context) -> bool {
    let wanted = &context.scope.namespaces;
    // A cluster-scoped object concerns the namespaces of the objects that it is tied to.
    let tied_to = suspect.related.iter().filter(|_| suspect.namespace.is_empty());
    let mut concerned = tied_to.map(|related| &related.object.namespace).chain(&suspect.namespaces);
    wanted.is_empty()
        || (suspect.cluster_wide && suspect.namespaces.is_empty())
        || concerned.any(|namespace| wanted.iter().any(|name| name == namespace))
}
