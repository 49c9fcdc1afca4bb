//! Turns suspicions into findings: settle times, confirmation, freezing, ignoring and caps.

#[cfg(test)]
mod episode_tests;
mod episodes;
mod line;
mod packed;
mod proofs;
mod room;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use crate::context::Context;
use crate::evidence::reads::Reads;
use crate::finding::snapshot::{BlockedRelease, Counters, Loss, Snapshot, TallyKey, Unlisted};
use crate::finding::{Finding, Severity};
use crate::model::Name;
use crate::model::bounded::make_room;
use crate::model::observation::DISCOVERY;
use crate::model::time::Steady;
use crate::sweep::{Sink, Surroundings, Suspect, Suspicion, Timing};
use episodes::{Episodes, Standing};
pub use episodes::{Tracked, Transition};
use line::{Firing, Line};
use room::{Rank, Room};

/// One for every object of the largest cluster, at about 200 bytes each.
const MAX_LINES: usize = 200_000;
/// They only let the page word the absence of a finding better.
const MAX_PENDING_KEYS: usize = 4096;
/// A start does not stay unsettled for ever because one read keeps failing.
const MAX_CONFIRMATION: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Ledger {
    lines: HashMap<u64, Line>,
    room: Room,
    pub episodes: Episodes,
    swept: bool,
    last_sweep: Steady,
    pub discovery_failing: bool,
    /// How many suspicions have found no line in this sweep, and how many found none in the last.
    refused: (usize, usize),
    /// While the lines are full: the lowest severity among them.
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
        let line =
            self.lines.get_mut(&key).filter(|line| line.firing.is_some() && !line.is_condition);
        line.map(|line| line.reported = true).is_some()
    }

    fn take(&mut self, suspicion: Suspicion, surroundings: &Surroundings, reads: &mut Reads) {
        let (suspect, context) = (&suspicion.suspect, &surroundings.context);
        // What was in scope stays so: an owner's namespace is not known once the owner has gone.
        if !in_scope(suspect, context) && !self.lines.contains_key(&suspect.key) {
            return;
        }
        if matches!(suspect.timing, Timing::Expired(_)) {
            return self.record_expired(&suspicion, surroundings);
        }
        if !self.lines.contains_key(&suspect.key)
            && !self.has_line_for(suspicion.explanation.severity)
        {
            self.refused.0 += 1;
            return;
        }
        let now = context.now;
        let settle = match suspect.timing {
            Timing::Settles(default) => context.settle(default),
            _ => Duration::ZERO,
        };
        let frozen = is_frozen(&suspect.basis, context, self.discovery_failing);
        let line = self.lines.entry(suspect.key).or_insert_with(|| Line {
            check: suspect.check,
            first_suspected: now.steady,
            suspected: now.steady,
            due: now.steady,
            basis: Box::default(),
            count: 0,
            severity: suspicion.explanation.severity,
            from_first_sweep: !self.swept,
            reported: true,
            is_condition: true,
            frozen,
            confirm_at: now.steady,
            contradicted: false,
            would_be_ignored: false,
            firing: None,
        });
        if line.firing.is_none() && line.frozen {
            // Time spent blind does not count. The time before it does, or a connection that
            // fails every few minutes would hide a fault for ever.
            line.suspected = line.suspected.plus(now.steady.since(self.last_sweep));
        }
        // What arises while we watch gets its whole settle time, however old its objects are.
        let dated = suspect.began.filter(|_| line.from_first_sweep || settle.is_zero());
        let began = dated.map_or(line.suspected, |wall| now.steady_at(wall).min(line.suspected));
        (line.due, line.frozen, line.reported) = (began.plus(settle), frozen, true);
        line.is_condition = suspect.is_condition();
        line.count = suspect.count;
        line.severity = suspicion.explanation.severity;
        line.basis = suspect.basis.as_slice().into();

        let fires = context.is_offline() || line.fires(&suspicion, now.steady, reads);
        if !fires || suspicion.citations.is_awaited {
            line.would_be_ignored = suspicion.render(surroundings).ignored_because.is_some();
            return;
        }
        let before = line.firing.take();
        let earlier = before.as_ref().and_then(|it| it.finding.as_ref());
        let began = whole_seconds(now.wall_at(began));
        let since = earlier.map(|it| it.since).or_else(|| self.episodes.since(suspect.key, began));
        let key = suspect.key;
        let finding = Finding {
            since: since.unwrap_or(began),
            stale: frozen || line.contradicted,
            ..suspicion.render(surroundings)
        };

        let arrival = before.as_ref().map_or((now.steady, finding.since), |it| it.rank.arrival);
        let firing = Firing {
            tally: TallyKey::of(&finding),
            blocks: BlockedRelease::of(&finding).map(Box::new),
            ignored: finding.ignored_because.is_some(),
            rank: Rank { severity: finding.severity, arrival, key },
            finding: earlier
                .filter(|earlier| ***earlier == finding)
                .cloned()
                .or_else(|| Some(Arc::new(finding))),
        };
        before.inspect(|before| self.room.leave(before.group(), before.rank));
        let displaced =
            self.room.enter(firing.group(), firing.rank, context.config.limits.findings_per_check);
        line.firing = Some(Box::new(firing));
        for key in displaced {
            if let Some(firing) = self.lines.get_mut(&key).and_then(|line| line.firing.as_mut()) {
                firing.finding = None;
            }
        }
    }
}

impl Ledger {
    /// It gets no line, so its episode ends with this sweep.
    fn record_expired(&mut self, suspicion: &Suspicion, surroundings: &Surroundings) {
        let (Suspect { key, began, .. }, context) = (&suspicion.suspect, &surroundings.context);
        let (key, began) = (*key, whole_seconds(began.unwrap_or(context.now.wall)));
        if self.lines.contains_key(&key) {
            return;
        }
        let since = self.episodes.since(key, began).unwrap_or(began);
        let finding = Finding { since, ..suspicion.render(surroundings) };
        if finding.ignored_because.is_none() {
            self.episodes.see(key, &Arc::new(finding), &[], context);
        }
    }

    /// Only a graver suspicion displaces others. They would be back in the next sweep, and never settle.
    fn has_line_for(&mut self, severity: Severity) -> bool {
        if self.lines.len() < MAX_LINES {
            return true;
        }
        let severities = self.lines.values().map(|line| line.severity);
        if *self.lowest_severity.get_or_insert_with(|| severities.min().unwrap_or(severity))
            >= severity
        {
            return false;
        }
        self.lowest_severity = None;
        let is_held = |line: &Line| line.firing.as_ref().is_some_and(|it| it.finding.is_some());
        let dropped =
            make_room(&mut self.lines, MAX_LINES, |_, line| (is_held(line), line.severity));
        for (_, line) in dropped {
            self.refused.0 += usize::from(line.reported);
            line.firing.inspect(|firing| self.room.leave(firing.group(), firing.rank));
        }
        true
    }

    /// Ends what no check reported, unless blindness may be the reason.
    pub fn end_sweep(&mut self, context: &Context, counters: &mut Counters) {
        let (refused, refused_before) = self.refused;
        self.refused = (0, refused);
        self.lowest_severity = None;
        // The same ones are refused in every sweep.
        counters.skip("suspicions", refused.saturating_sub(refused_before));
        counters.overflows.extend((refused > 0).then_some(("suspicions", Loss::Findings)));
        (self.swept, self.last_sweep) = (true, context.now.steady);
        self.lines.retain(|_, line| {
            if std::mem::take(&mut line.reported) {
                // A copy of a newly written finding has none of the spare capacity of its parts.
                let held = line.firing.as_mut().and_then(|firing| firing.finding.as_mut());
                if let Some(new) = held.and_then(Arc::get_mut) {
                    *new = new.clone();
                }
                return true;
            }
            let Some(firing) = &mut line.firing else { return false };
            if context.config.is_on(firing.tally.check)
                && is_frozen(&line.basis, context, self.discovery_failing)
            {
                if let Some(finding) = firing.finding.as_mut().filter(|it| !it.stale) {
                    Arc::make_mut(finding).stale = true;
                }
                return true;
            }
            self.room.leave(firing.group(), firing.rank);
            false
        });
        if self.lines.capacity() > 4 * self.lines.len() + 1024 {
            self.lines.shrink_to_fit();
        }
        self.follow_episodes(context);
    }

    fn follow_episodes(&mut self, context: &Context) {
        for (key, line) in &self.lines {
            if let Some(finding) = line.firing.as_deref().and_then(Firing::shown) {
                self.episodes.see(*key, finding, &line.basis, context);
            }
        }
        let has_settled = self.has_settled(context.now.steady);
        let can_judge = |basis: &[(Name, Name)]| {
            has_settled
                && !is_frozen(basis, context, self.discovery_failing)
                && !is_undiscovered(basis, context)
        };
        let standing = |key| self.lines.get(&key).map_or(Standing::Absent, Line::standing);
        self.episodes.end_sweep(standing, can_judge, context);
    }

    /// Changes when an incident, a storm or a caller starts, ends or counts on.
    pub fn digest(&self) -> u64 {
        let lines = self.lines.iter().filter(|(_, line)| !line.is_condition);
        lines.fold(0, |sum, (key, line)| (key | 1).wrapping_mul(line.count).wrapping_add(sum))
    }

    /// The id and count of everything suspect, firing or not.
    pub fn suspects(&self) -> impl Iterator<Item = (String, u64)> {
        self.lines.iter().map(|(key, line)| (Finding::id_of(*key), line.count))
    }

    /// The suspicions that do not fire yet, apart from those that would be ignored.
    pub fn pending(&self, now: Steady) -> impl Iterator<Item = Pending> {
        let lines =
            self.lines.iter().filter(|(_, line)| line.firing.is_none() && !line.would_be_ignored);
        lines.map(move |(key, line)| Pending {
            id: Finding::id_of(*key),
            check: line.check,
            severity: line.severity,
            count: line.count,
            age: now.since(line.first_suspected),
            is_frozen: line.frozen,
        })
    }

    /// The views that frozen suspicions rest on, apart from those of ignored findings.
    pub fn frozen_basis(&self) -> impl Iterator<Item = &(Name, Name)> {
        let matters = |line: &&Line| match &line.firing {
            Some(firing) => firing.shown().is_some_and(|finding| finding.stale),
            None => line.frozen,
        };
        self.lines.values().filter(matters).flat_map(|line| line.basis.iter())
    }

    fn waiting(&self) -> impl Iterator<Item = &Line> {
        self.lines.values().filter(|line| line.firing.is_none() && !line.frozen)
    }

    /// When the next settle time is up, or the findings are next confirmed.
    pub fn next_due(&self) -> Option<Steady> {
        let next_round = (!self.lines.is_empty()).then(|| proofs::next_round(self.last_sweep));
        self.waiting().map(|line| line.due).chain(next_round).chain(self.episodes.next_due()).min()
    }

    pub fn has_settled(&self, now: Steady) -> bool {
        let open = |line: &Line| {
            line.from_first_sweep && now < line.due.max(line.suspected).plus(MAX_CONFIRMATION)
        };
        self.swept && !self.waiting().any(open)
    }

    pub fn fill(&self, snapshot: &mut Snapshot) {
        snapshot.pending = self.waiting().count();
        let pending = self.lines.iter().filter(|(_, line)| line.firing.is_none());
        snapshot.pending_keys = pending.map(|(key, _)| *key).take(MAX_PENDING_KEYS).collect();
        let mut tally: BTreeMap<&TallyKey, u64> = BTreeMap::new();
        for (&key, line) in &self.lines {
            let Some(firing) = &line.firing else { continue };
            let TallyKey { check, severity, .. } = firing.tally;
            if firing.ignored {
                *snapshot.ignored_tally.entry(check).or_default() += 1;
                snapshot.ignored.extend(firing.finding.clone());
                continue;
            }
            *tally.entry(&firing.tally).or_default() += 1;
            if let Some(blocks) = firing.blocks.as_deref() {
                *snapshot.api_uses.entry((blocks.clone(), firing.tally.clone())).or_default() += 1;
            }
            match &firing.finding {
                Some(finding) => snapshot.findings.push(finding.clone()),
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

fn is_frozen(basis: &[(Name, Name)], context: &Context, discovery_failing: bool) -> bool {
    let behind = |(resource, namespace): &(Name, Name)| match resource.as_str() {
        DISCOVERY => discovery_failing,
        _ => context.cluster.coverage.is_behind(resource, namespace),
    };
    !context.is_offline() && basis.iter().any(behind)
}

/// A group whose discovery has failed since the start has no watch that could be behind.
fn is_undiscovered(basis: &[(Name, Name)], context: &Context) -> bool {
    let mut groups = basis.iter().filter_map(|(resource, _)| Some(resource.split_once('.')?.1));
    let failing = &context.cluster.catalog.undiscovered;
    groups.any(|group| failing.iter().any(|failing| failing.group == group))
}

fn in_scope(suspect: &Suspect, context: &Context) -> bool {
    let wanted = &context.scope.namespaces;
    // A cluster-scoped object concerns the namespaces of the objects that it is tied to.
    let tied_to = suspect.related.iter().filter(|_| suspect.namespace.is_empty());
    let mut concerned = tied_to.map(|related| &related.object.namespace).chain(&suspect.namespaces);
    wanted.is_empty()
        || (suspect.cluster_wide && suspect.namespaces.is_empty())
        || concerned.any(|namespace| wanted.iter().any(|name| name == namespace))
}

fn whole_seconds(wall: crate::model::time::Wall) -> crate::model::time::Wall {
    chrono::SubsecRound::trunc_subsecs(wall, 0)
}
