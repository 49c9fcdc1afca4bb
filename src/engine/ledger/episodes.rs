//! Follows each finding from its start to its end, across restarts, and says why it ended.

use std::sync::Arc;
use std::time::Duration;

use chrono::SubsecRound;
use hashbrown::HashMap;

use super::packed::PackedFinding;
use crate::checks::{self, Context};
use crate::finding::ChangeKind;
use crate::finding::descriptor::{Nature, Onset};
use crate::finding::{EndReason, Finding};
use crate::model::Name;
use crate::model::time::{Steady, Wall};

/// A storm's count changes with every sweep.
const NOTE_COUNT_EVERY: Duration = Duration::from_secs(60);
/// So does a text that gives an age.
const REFRESH_EVERY: Duration = Duration::from_secs(300);
/// A check may need a read or two before it suspects anything.
const DEFAULT_GRACE: Duration = Duration::from_secs(10);
/// So many findings beyond the cap keep their details, at about a kilobyte each.
const MAX_PACKED_WHOLE: usize = 20_000;
/// When a flood is cleaned up, its findings end over several sweeps, and are never all unpacked.
const MAX_UNPACKED_IN_A_SWEEP: usize = 1000;

/// A finding, with what a later process needs to carry it on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracked {
    pub finding: Arc<Finding>,
    /// The resources without whose current view nobody can say that it has ended.
    pub basis: Box<[(Name, Name)]>,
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

/// What the ledger holds under a finding's key.
pub enum Standing<'a> {
    Absent,
    Suspected,
    /// It fires, beyond the cap.
    Counted,
    /// With the reason, unless it is beyond the cap.
    Ignored(Option<&'a str>),
    Shown,
}

struct Open {
    tracked: Tracked,
    /// The count in its last change, and the time of its last transition.
    noted_count: u64,
    noted_at: Steady,
    is_outdated: bool,
    /// Set while only an earlier process has seen it fire.
    inherited: Option<Inherited>,
}

#[derive(Default)]
struct Inherited {
    was_suspected: bool,
    /// Since when its resources have been covered without a sign of it.
    missing_since: Option<Steady>,
}

#[derive(Default)]
pub struct Episodes {
    open: HashMap<u64, Open>,
    /// Those that have fallen beyond the cap. The finding in each `Open` is only a placeholder.
    packed: HashMap<u64, Box<(Open, PackedFinding)>>,
    transitions: Vec<Transition>,
    next_due: Option<Steady>,
}

type Ending = (EndReason, String);

impl Episodes {
    /// Takes over what was firing when the last process stopped.
    pub fn inherit(&mut self, findings: Vec<Tracked>) {
        for tracked in findings {
            let Ok(key) = u64::from_str_radix(&tracked.finding.id, 16) else { continue };
            let open = Open::new(tracked, Steady::default());
            self.open.insert(key, Open { inherited: Some(Inherited::default()), ..open });
        }
    }

    /// The start of the episode that a fault which `began` then belongs to, if it is an open one.
    pub fn since(&self, key: u64, began: Wall) -> Option<Wall> {
        let whole = self.open.get(&key).map(|open| &open.tracked.finding);
        let packed = || self.packed.get(&key).map(|both| (both.1.since, both.1.expires));
        let (since, expires) = whole.map(|it| (it.since, it.expires)).or_else(packed)?;
        expires.is_none_or(|expires| began <= expires).then_some(since)
    }

    fn pack(&mut self, is_counted: impl Fn(u64) -> bool) {
        let placeholder = Arc::<Finding>::default();
        for (key, mut open) in self.open.extract_if(|key, _| is_counted(*key)) {
            let finding = std::mem::replace(&mut open.tracked.finding, placeholder.clone());
            let packed = if self.packed.len() < MAX_PACKED_WHOLE {
                PackedFinding::new(&finding)
            } else {
                PackedFinding::without_details(&finding)
            };
            self.packed.extend(packed.map(|packed| (key, Box::new((open, packed)))));
        }
    }

    fn unpack(&mut self, key: u64) {
        let Some((mut open, packed)) = self.packed.remove(&key).map(|both| *both) else { return };
        let Some(finding) = packed.unpack() else { return };
        open.tracked.finding = Arc::new(finding);
        self.open.insert(key, open);
    }

    /// Call it in each sweep for every finding that is shown.
    pub fn see(
        &mut self,
        key: u64,
        finding: &Arc<Finding>,
        basis: &[(Name, Name)],
        context: &Context,
    ) {
        let (now, at) = (context.now.steady, context.now.wall.trunc_subsecs(0));
        self.unpack(key);
        let is_earlier = |open: &&Open| open.tracked.finding.since != finding.since;
        if let Some(earlier) = self.open.get(&key).filter(is_earlier) {
            self.transitions.push(earlier.end(expired(&earlier.tracked.finding, at), at));
            self.open.remove(&key);
        }
        let Some(open) = self.open.get_mut(&key) else {
            let may_quote = context.config.evidence.messages;
            let tracked = Tracked { finding: finding.clone(), basis: basis.into(), may_quote };
            self.open.insert(key, Open::new(tracked.clone(), now));
            return self.transitions.push(Transition {
                kind: Some(ChangeKind::Started),
                at,
                tracked,
            });
        };
        let kind = open.change_to(finding, now);
        open.is_outdated |= !Arc::ptr_eq(&open.tracked.finding, finding);
        open.inherited = None;
        open.tracked.finding = finding.clone();
        open.tracked.may_quote |= context.config.evidence.messages;
        if *open.tracked.basis != *basis {
            open.tracked.basis = basis.into();
        }
        if kind.is_some() || (open.is_outdated && now.since(open.noted_at) >= REFRESH_EVERY) {
            *open = Open::new(std::mem::take(&mut open.tracked), now);
            self.transitions.push(Transition { kind, at, tracked: open.tracked.clone() });
        }
    }

    /// Ends what no longer fires. `can_judge` says whether the absence of a finding with that basis
    /// means anything yet.
    pub fn end_sweep<'a>(
        &mut self,
        standing: impl Fn(u64) -> Standing<'a>,
        can_judge: impl Fn(&[(Name, Name)]) -> bool,
        context: &Context,
    ) {
        let at = context.now.wall.trunc_subsecs(0);
        let has_ended =
            |key: &u64| matches!(standing(*key), Standing::Absent | Standing::Ignored(_));
        let ended = self.packed.keys().copied().filter(has_ended);
        let ended = Vec::from_iter(ended.take(MAX_UNPACKED_IN_A_SWEEP));
        self.next_due = (ended.len() == MAX_UNPACKED_IN_A_SWEEP).then_some(context.now.steady);
        ended.into_iter().for_each(|key| self.unpack(key));
        self.open.retain(|key, open| {
            let finding = &open.tracked.finding;
            let ending = match (standing(*key), &mut open.inherited) {
                (Standing::Shown, _) => return true,
                (Standing::Counted, inherited) => {
                    *inherited = None;
                    return true;
                }
                (Standing::Ignored(because), _) => ignored(because),
                (Standing::Suspected, inherited) => {
                    if let Some(inherited) = inherited {
                        *inherited = Inherited { was_suspected: true, missing_since: None };
                    }
                    return true;
                }
                (Standing::Absent, _) if !is_on(finding, context) => {
                    (EndReason::CheckOff, "Its check was switched off.".to_owned())
                }
                (Standing::Absent, None) => over(finding, at),
                (Standing::Absent, Some(_)) if !is_in_scope(finding, context) => {
                    (EndReason::OutOfScope, "Its namespace is no longer watched.".to_owned())
                }
                (Standing::Absent, Some(inherited)) => {
                    if !can_judge(&open.tracked.basis) {
                        inherited.missing_since = None;
                        return true;
                    }
                    let due = inherited.due(finding, context);
                    if context.now.steady < due {
                        self.next_due = Some(self.next_due.map_or(due, |next| next.min(due)));
                        return true;
                    }
                    inherited.ending(finding, at)
                }
            };
            self.transitions.push(open.end(ending, at));
            false
        });
        self.pack(|key| matches!(standing(key), Standing::Counted));
        if self.packed.is_empty() {
            self.packed.shrink_to_fit();
        }
        if self.open.capacity() > 4 * self.open.len() + 1024 {
            self.open.shrink_to_fit();
        }
    }

    /// When an inherited finding is next given up, or more of those beyond the cap end.
    pub fn next_due(&self) -> Option<Steady> {
        self.next_due
    }

    /// Gives every open finding again, for a history that has lost some of them. It gets those
    /// beyond the cap when they end.
    pub fn restate(&mut self, at: Wall) {
        let again = |open: &Open| Transition { kind: None, at, tracked: open.tracked.clone() };
        self.transitions.extend(self.open.values().map(again));
    }

    pub fn take_transitions(&mut self) -> Vec<Transition> {
        std::mem::take(&mut self.transitions)
    }
}

impl Open {
    fn new(tracked: Tracked, now: Steady) -> Self {
        let noted_count = tracked.finding.count;
        Self { tracked, noted_count, noted_at: now, is_outdated: false, inherited: None }
    }

    fn change_to(&self, new: &Finding, now: Steady) -> Option<ChangeKind> {
        let old = &*self.tracked.finding;
        if new.count > old.count && is_incident(new) {
            return Some(ChangeKind::Occurred);
        }
        if self.inherited.is_some() {
            return Some(ChangeKind::Resumed);
        }
        let count_is_due =
            new.count != self.noted_count && now.since(self.noted_at) >= NOTE_COUNT_EVERY;
        let differs = !std::ptr::eq(old, new) && essence(old) != essence(new);
        (count_is_due || differs).then_some(ChangeKind::Changed)
    }

    fn end(&self, (because, detail): Ending, now: Wall) -> Transition {
        let mut tracked = self.tracked.clone();
        let finding = Arc::make_mut(&mut tracked.finding);
        let expired_at = finding.expires.filter(|_| because == EndReason::Expired);
        let at = expired_at.map_or(now, |expires| expires.min(now)).max(finding.since);
        finding.ended = Some(at);
        finding.ended_because = Some(because);
        finding.ended_detail = Some(detail);
        finding.expires = None;
        finding.stale = false;
        Transition { kind: Some(ChangeKind::Ended), at, tracked }
    }
}

impl Inherited {
    /// A new process needs time to measure a storm again, so it has until it would have expired.
    /// Some stalls too show only after they have been watched for `stuckAfter`.
    fn due(&mut self, finding: &Finding, context: &Context) -> Steady {
        let missing_since = *self.missing_since.get_or_insert(context.now.steady);
        let is_stall = checks::descriptor(finding.check).is_some_and(|check| {
            check.nature == Nature::Condition(Onset::Since) && check.needs_time.is_some()
        });
        let watching = if is_stall { context.config.stuck_after } else { Duration::ZERO };
        let due = missing_since.plus(watching + context.settle(DEFAULT_GRACE));
        finding.expires.map_or(due, |expires| due.max(context.now.steady_at(expires)))
    }

    fn ending(&self, finding: &Finding, now: Wall) -> Ending {
        if self.was_suspected || (finding.expires.is_some() && is_incident(finding)) {
            return over(finding, now);
        }
        let detail = "It ended at an unknown time while Plumbline was not running.";
        (EndReason::Unknown, detail.to_owned())
    }
}

/// What makes a change worth recording at once.
fn essence(finding: &Finding) -> impl PartialEq + '_ {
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

fn is_on(finding: &Finding, context: &Context) -> bool {
    nature(finding).is_some() && context.config.is_on(finding.check)
}

fn is_in_scope(finding: &Finding, context: &Context) -> bool {
    let watched = &context.scope.namespaces;
    watched.is_empty()
        || finding.namespaces.is_empty()
        || watched.iter().any(|namespace| finding.concerns(namespace))
}

fn over(finding: &Finding, now: Wall) -> Ending {
    if finding.expires.is_none() && matches!(nature(finding), Some(Nature::Condition(_))) {
        let detail =
            "Its check no longer finds it: it was fixed, or another finding now covers it.";
        return (EndReason::Fixed, detail.to_owned());
    }
    expired(finding, now)
}

fn expired(finding: &Finding, now: Wall) -> Ending {
    let detail = if finding.expires.is_some_and(|expires| now < expires) {
        "It expired early: it no longer meets the thresholds, or another finding now covers it."
    } else {
        "It expired: it was not repeated often enough to go on."
    };
    (EndReason::Expired, detail.to_owned())
}

fn ignored(because: Option<&str>) -> Ending {
    let because = because.map(|because| format!(" ({because})")).unwrap_or_default();
    (EndReason::Ignored, format!("It was ignored{because}. The fault may still be there."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_twenty_thousand_beyond_the_cap_a_finding_loses_only_its_details_and_says_so() {
        let (mut episodes, keys) = (Episodes::default(), 0..20_003_u64);
        let tracked = keys.clone().map(|key| {
            let (id, summary, cause) = (format!("{key:x}"), "summary".into(), "cause".into());
            let finding = Arc::new(Finding { id, summary, cause, ..Finding::default() });
            Tracked { finding, ..Tracked::default() }
        });
        episodes.inherit(tracked.collect());
        episodes.pack(|_| true);
        assert!(episodes.open.is_empty());
        keys.for_each(|key| episodes.unpack(key));
        let count = |holds: fn(&Finding) -> bool| {
            episodes.open.values().filter(|open| holds(&open.tracked.finding)).count()
        };
        assert_eq!(count(|finding| finding.summary == "summary"), 20_003);
        assert_eq!(count(|finding| finding.cause == "cause"), 20_000);
        assert_eq!(count(|finding| finding.cause.contains("details were dropped")), 3);
    }
}
