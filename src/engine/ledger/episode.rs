//! An episode is a finding from its start to its end, across restarts. Its transitions say when it
//! started, changed and ended, and why.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use chrono::SubsecRound;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use crate::checks;
use crate::context::Context;
use crate::finding::descriptor::{Nature, Onset};
use crate::finding::{ChangeKind, EndReason, Finding, ObjectRef};
use crate::model::time::{Steady, Wall};
use crate::sweep::View;

/// A storm's count changes with every sweep.
const NOTE_COUNT_EVERY: Duration = Duration::from_secs(60);
/// So does a text that gives an age.
const REFRESH_EVERY: Duration = Duration::from_secs(300);
/// A check may need a read or two before it suspects anything.
const DEFAULT_GRACE: Duration = Duration::from_secs(10);
/// So many findings beyond the cap keep their details, at about a kilobyte each.
const MAX_PACKED_IN_FULL: usize = 20_000;
/// When a flood is cleaned up, its findings end over several sweeps, and are never all unpacked.
const MAX_UNPACKED_IN_A_SWEEP: usize = 1000;
const NO_DETAILS: &str = "Its details were dropped, since so many findings were beyond the cap.";

/// A finding, with what a later process needs to carry it on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracked {
    pub finding: Arc<Finding>,
    /// The views that must be current to tell that it has ended.
    pub basis: Box<[View]>,
    /// `evidence.messages` was on at some time while it fired.
    pub may_quote: bool,
}

#[derive(Clone, Debug)]
pub struct Transition {
    /// `None` if only its wording or its figures are newer.
    pub kind: Option<ChangeKind>,
    pub at: Wall,
    pub tracked: Tracked,
}

pub struct Episode {
    finding: LastShown,
    pub basis: Box<[View]>,
    may_quote: bool,
    /// The count and the time of its last transition.
    noted_count: u64,
    noted_at: Steady,
    /// The finding differs from that of its last transition.
    is_outdated: bool,
    /// Only an earlier process has seen it fire.
    pub is_restored: bool,
    /// The keys of the findings that have taken its objects since it was last reported.
    pub successors: BTreeSet<u64>,
}

enum LastShown {
    Full(Arc<Finding>),
    /// Beyond the cap, at a fifth of its size. It is needed again only when the episode ends.
    Packed(Box<Packed>),
}

struct Packed {
    since: Wall,
    expires: Option<Wall>,
    deflated_json: Box<[u8]>,
}

/// Gathers the transitions. Each method that ends an episode gives it back if it cannot end yet.
#[derive(Default)]
pub struct Recorder {
    pub transitions: Vec<Transition>,
    /// When an end that has been put off is next due.
    pub next_due: Option<Steady>,
    /// How many episodes are packed, and how many have been unpacked for their end in this sweep.
    packed: usize,
    unpacked: usize,
    /// Made on first use. A new one for each finding would leave the heap full of large holes.
    encoder: Option<DeflateEncoder<Vec<u8>>>,
}

type Ending = (EndReason, String);

impl Tracked {
    pub fn end(&mut self, at: Wall, because: Option<EndReason>, detail: Option<String>) {
        let finding = Arc::make_mut(&mut self.finding);
        (finding.ended, finding.ended_because, finding.ended_detail) = (Some(at), because, detail);
        (finding.expires, finding.stale) = (None, false);
    }
}

impl Episode {
    fn new(Tracked { finding, basis, may_quote }: Tracked, now: Steady) -> Self {
        let (noted_count, finding) = (finding.count, LastShown::Full(finding));
        Self {
            finding,
            basis,
            may_quote,
            noted_count,
            noted_at: now,
            is_outdated: false,
            is_restored: false,
            successors: BTreeSet::new(),
        }
    }

    pub fn restored(tracked: Tracked) -> Box<Self> {
        Box::new(Self { is_restored: true, ..Self::new(tracked, Steady::default()) })
    }

    /// Its start, unless it had expired before a fault that `began` then.
    pub fn continued_by(&self, began: Wall) -> Option<Wall> {
        let expires = match &self.finding {
            LastShown::Full(finding) => finding.expires,
            LastShown::Packed(packed) => packed.expires,
        };
        expires.is_none_or(|expires| began <= expires).then(|| self.since())
    }

    pub fn since(&self) -> Wall {
        match &self.finding {
            LastShown::Full(finding) => finding.since,
            LastShown::Packed(packed) => packed.since,
        }
    }

    /// `None` beyond the cap.
    pub fn object(&self) -> Option<ObjectRef> {
        let LastShown::Full(finding) = &self.finding else { return None };
        Some(finding.object.clone())
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.finding, LastShown::Packed(_))
    }

    fn finding(&self) -> Option<Arc<Finding>> {
        match &self.finding {
            LastShown::Full(finding) => Some(finding.clone()),
            LastShown::Packed(packed) => {
                let json = std::io::read_to_string(DeflateDecoder::new(&*packed.deflated_json));
                serde_json::from_str(&json.ok()?).ok()
            }
        }
    }

    pub fn tracked(&self) -> Option<Tracked> {
        Some(Tracked {
            finding: self.finding()?,
            basis: self.basis.clone(),
            may_quote: self.may_quote,
        })
    }

    /// Whether `old` is in no transition, and is a peak or has an object that `new` lacks.
    fn would_lose_unrecorded(&self, old: &Finding, new: &Finding) -> bool {
        let is_lost = |object| !new.objects().any(|kept| kept == object);
        self.is_outdated
            && !std::ptr::eq(old, new)
            && (old.count > self.noted_count.max(new.count) || old.objects().any(is_lost))
    }

    fn change(&self, old: &Finding, new: &Finding, now: Steady) -> Option<ChangeKind> {
        if new.count > old.count && is_incident(new) {
            return Some(ChangeKind::Occurred);
        }
        if self.is_restored {
            return Some(ChangeKind::Resumed);
        }
        let count_is_due =
            new.count != self.noted_count && now.since(self.noted_at) >= NOTE_COUNT_EVERY;
        let differs = !std::ptr::eq(old, new) && key_facts(old) != key_facts(new);
        (count_is_due || differs).then_some(ChangeKind::Changed)
    }
}

impl Packed {
    fn new(finding: &Finding, encoder: &mut DeflateEncoder<Vec<u8>>) -> Option<Self> {
        encoder.write_all(&serde_json::to_vec(finding).ok()?).ok()?;
        let deflated_json = encoder.reset(Vec::new()).ok()?.as_slice().into();
        Some(Self { since: finding.since, expires: finding.expires, deflated_json })
    }
}

impl Recorder {
    /// Call it before the entries hear of a sweep's end, with the number of packed episodes.
    pub fn begin_round(&mut self, packed: usize) {
        (self.packed, self.unpacked, self.next_due) = (packed, 0, None);
    }

    /// Starts or continues the episode of a finding that is shown.
    pub fn follow(
        &mut self,
        open: Option<Box<Episode>>,
        finding: &Arc<Finding>,
        basis: &[View],
        context: &Context,
    ) -> Box<Episode> {
        let (now, may_quote) = (context.now.steady, context.config.evidence.messages);
        let (mut episode, kind) = match open.and_then(|open| Some((open.finding()?, open))) {
            Some((old, mut episode)) if old.since == finding.since => {
                let kind = episode.change(&old, finding, now);
                if episode.would_lose_unrecorded(&old, finding) {
                    episode.noted_count = episode.noted_count.max(old.count);
                    let at = context.now.wall.trunc_subsecs(0);
                    let passing = episode.tracked();
                    self.transitions.extend(passing.map(|tracked| Transition {
                        kind: None,
                        at,
                        tracked,
                    }));
                }
                episode.is_outdated |= !Arc::ptr_eq(&old, finding);
                episode.finding = LastShown::Full(finding.clone());
                episode.may_quote |= may_quote;
                episode.successors.clear();
                if *episode.basis != *basis {
                    episode.basis = basis.into();
                }
                (episode, kind)
            }
            earlier => {
                earlier.inspect(|(_, earlier)| self.record_end(earlier, expired, context));
                let tracked = Tracked { finding: finding.clone(), basis: basis.into(), may_quote };
                (Box::new(Episode::new(tracked, now)), Some(ChangeKind::Started))
            }
        };
        let needs_refresh = episode.is_outdated && now.since(episode.noted_at) >= REFRESH_EVERY;
        if (kind.is_some() || needs_refresh)
            && let Some(tracked) = episode.tracked()
        {
            *episode = Episode::new(tracked.clone(), now);
            let at = context.now.wall.trunc_subsecs(0);
            self.transitions.push(Transition { kind, at, tracked });
        }
        episode
    }

    /// For a finding that fires beyond the cap.
    pub fn pack(&mut self, mut episode: Box<Episode>) -> Box<Episode> {
        episode.is_restored = false;
        episode.successors.clear();
        let LastShown::Full(finding) = &episode.finding else { return episode };
        let new_encoder = || DeflateEncoder::new(Vec::new(), Compression::default());
        let encoder = self.encoder.get_or_insert_with(new_encoder);
        let packed = if self.packed < MAX_PACKED_IN_FULL {
            Packed::new(finding, encoder)
        } else {
            let (related, evidence, timeline, fix) = Default::default();
            let cause = NO_DETAILS.to_owned();
            let bare = Finding { related, evidence, timeline, fix, cause, ..(**finding).clone() };
            Packed::new(&bare, encoder)
        };
        if let Some(packed) = packed {
            episode.finding = LastShown::Packed(Box::new(packed));
            self.packed += 1;
        }
        episode
    }

    pub fn end_ignored(
        &mut self,
        episode: Box<Episode>,
        because: Option<&str>,
        context: &Context,
    ) -> Option<Box<Episode>> {
        let because = because.map(|because| format!(" ({because})")).unwrap_or_default();
        let detail = format!("It was ignored{because}. The fault may still be there.");
        self.end(episode, |_, _| (EndReason::Ignored, detail), context)
    }

    /// For a finding that its check no longer reports.
    pub fn end_unreported(
        &mut self,
        episode: Box<Episode>,
        context: &Context,
    ) -> Option<Box<Episode>> {
        let ending = |finding: &Finding, at| {
            switched_off(finding, context).unwrap_or_else(|| over(finding, at))
        };
        self.end(episode, ending, context)
    }

    /// For a restored finding that its check does not report. `missing_since` is since when all
    /// that it rests on has been in view.
    pub fn end_restored(
        &mut self,
        episode: Box<Episode>,
        was_suspected: bool,
        missing_since: Option<Steady>,
        context: &Context,
    ) -> Option<Box<Episode>> {
        let finding = episode.finding()?;
        if let Some(ending) = switched_off(&finding, context).or(out_of_scope(&finding, context)) {
            return self.end(episode, |_, _| ending, context);
        }
        let due = missing_since.map(|since| reported_by(&finding, since, context));
        if due.is_none_or(|due| context.now.steady < due) {
            self.next_due = self.next_due.into_iter().chain(due).min();
            return Some(episode);
        }
        if was_suspected || (finding.expires.is_some() && is_incident(&finding)) {
            return self.end(episode, over, context);
        }
        let detail = "It ended at an unknown time while Plumbline was not running.";
        self.end(episode, |_, _| (EndReason::Unknown, detail.to_owned()), context)
    }

    fn end(
        &mut self,
        episode: Box<Episode>,
        ending: impl FnOnce(&Finding, Wall) -> Ending,
        context: &Context,
    ) -> Option<Box<Episode>> {
        if episode.is_packed() && self.unpacked == MAX_UNPACKED_IN_A_SWEEP {
            self.next_due = Some(context.now.steady);
            return Some(episode);
        }
        self.unpacked += usize::from(episode.is_packed());
        self.record_end(&episode, ending, context);
        None
    }

    fn record_end(
        &mut self,
        episode: &Episode,
        ending: impl FnOnce(&Finding, Wall) -> Ending,
        context: &Context,
    ) {
        let Some(mut tracked) = episode.tracked() else { return };
        let (finding, now) = (&tracked.finding, context.now.wall.trunc_subsecs(0));
        let (because, detail) = match ending(finding, now) {
            (EndReason::Fixed | EndReason::Expired | EndReason::Unknown, _)
                if !episode.successors.is_empty() =>
            {
                (EndReason::Superseded, "The fault goes on in another finding.".to_owned())
            }
            ending => ending,
        };
        let expired_at = finding.expires.filter(|_| because == EndReason::Expired);
        let at = expired_at.map_or(now, |expires| expires.min(now)).max(finding.since);
        tracked.end(at, Some(because), Some(detail));
        if because == EndReason::Superseded {
            Arc::make_mut(&mut tracked.finding).successors =
                episode.successors.iter().copied().map(Finding::id_of).collect();
        }
        self.transitions.push(Transition { kind: Some(ChangeKind::Ended), at, tracked });
    }
}

/// When a new process would have reported a restored finding again, if its fault were still there.
///
/// It needs time to measure a storm again, so a storm has until it would have expired. Some stalls
/// too show only after they have been watched for `stuckAfter`.
fn reported_by(finding: &Finding, missing_since: Steady, context: &Context) -> Steady {
    let is_stall = checks::descriptor(finding.check).is_some_and(|check| {
        check.nature == Nature::Condition(Onset::Since) && check.needs_time.is_some()
    });
    let watching = if is_stall { context.config.stuck_after } else { Duration::ZERO };
    let due = missing_since.plus(watching + context.settle(DEFAULT_GRACE));
    finding.expires.map_or(due, |expires| due.max(context.now.steady_at(expires)))
}

/// What makes a change worth recording at once.
fn key_facts(finding: &Finding) -> impl PartialEq + '_ {
    let Finding { severity, reason, short_cause, stale, labels, namespaces, .. } = finding;
    let actors = finding.actors.iter().map(|actor| (&actor.user, &actor.manager));
    (severity, reason, short_cause, stale, labels, namespaces, actors.collect::<Vec<_>>())
}

fn nature(finding: &Finding) -> Option<Nature> {
    checks::descriptor(finding.check).map(|check| check.nature)
}

/// A check of conditions may report incidents too, and they are what expires.
fn is_incident(finding: &Finding) -> bool {
    match nature(finding) {
        Some(Nature::Incident) => true,
        Some(Nature::Condition(_)) => finding.expires.is_some(),
        Some(Nature::Storm | Nature::Usage) | None => false,
    }
}

fn switched_off(finding: &Finding, context: &Context) -> Option<Ending> {
    let is_on = nature(finding).is_some() && context.config.is_on(finding.check);
    (!is_on).then(|| (EndReason::CheckOff, "Its check was switched off.".to_owned()))
}

fn out_of_scope(finding: &Finding, context: &Context) -> Option<Ending> {
    let watched = &context.scope.namespaces;
    let is_watched = watched.is_empty()
        || finding.namespaces.is_empty()
        || watched.iter().any(|namespace| finding.concerns(namespace));
    (!is_watched).then(|| (EndReason::OutOfScope, "Its namespace is no longer watched.".to_owned()))
}

fn over(finding: &Finding, now: Wall) -> Ending {
    if finding.expires.is_none() && matches!(nature(finding), Some(Nature::Condition(_))) {
        return (EndReason::Fixed, "None of its objects is still at fault.".to_owned());
    }
    expired(finding, now)
}

fn expired(finding: &Finding, now: Wall) -> Ending {
    let detail = if finding.expires.is_some_and(|expires| now < expires) {
        "It expired early: it no longer meets the thresholds, or another finding explains it."
    } else {
        "It expired: it was not repeated often enough to go on."
    };
    (EndReason::Expired, detail.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_twenty_thousand_beyond_the_cap_a_finding_loses_only_its_details_and_says_so() {
        let mut recorder = Recorder::default();
        let findings = (0..20_003_u64).map(|key| {
            let (id, summary, cause) = (format!("{key:x}"), "summary".into(), "cause".into());
            let finding = Arc::new(Finding { id, summary, cause, ..Finding::default() });
            let episode =
                recorder.pack(Episode::restored(Tracked { finding, ..Tracked::default() }));
            assert!(episode.is_packed());
            episode.finding().unwrap()
        });
        let findings = Vec::from_iter(findings);
        let count = |holds: fn(&Finding) -> bool| findings.iter().filter(|it| holds(it)).count();
        assert_eq!(count(|finding| finding.summary == "summary"), 20_003);
        assert_eq!(count(|finding| finding.cause == "cause"), 20_000);
        assert_eq!(count(|finding| finding.cause.contains("details were dropped")), 3);
    }
}
