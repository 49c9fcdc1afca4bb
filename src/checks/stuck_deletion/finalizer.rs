//! Why a finalizer stays, and whether the evidence allows removing it by hand.

use std::time::Duration;

use super::blockers::{Blocker, DeletionBlockers, Hold};
use super::controller::{Controller, Origin, has_builtin_status};
use super::refusals::{Refusal, Refusals};
use super::signs::{Activity, Signs, requested};
use super::vocabulary::shares_word;
use super::words::Words;
use crate::checks::Sweep;
use crate::checks::webhooks::Webhook;
use crate::evidence::Investigation;
use crate::finding::EvidenceSource;
use crate::k8s::finalizers::{ATTACHER, is_guard};
use crate::k8s::release::Release;
use crate::k8s::resources::{PVCS, PVS};
use crate::model::Name;
use crate::model::facts::ObjectFacts;
use crate::model::request::WriteVerb;
use crate::model::table::Entry;

/// Cloud teardowns say "Deleting" once, and then take up to this long.
const SILENT_WORK: Duration = Duration::from_secs(3600);
const RECENT: Duration = Duration::from_secs(300);
/// Before it, a manager's time moved only when its set of fields changed, and not their values.
const DATES_EVERY_WRITE: Release = Release::v1(25);
const MAX_CITED_WORDS: usize = 6;

pub struct Finalizer<'a> {
    pub name: &'a Name,
    pub controller: Controller,
    pub activity: Activity,
    /// The field manager or Event source whose signs those are.
    pub speaker: Option<Name>,
    /// The workload that has its controller's name.
    pub workload: Option<Entry<'a>>,
    /// `None` if the finalizer looks abandoned, and removing it would finish the deletion.
    pub objection: Option<Objection<'a>>,
    /// Those that could refuse its removal, if its controller is silent.
    pub webhooks: Vec<Webhook<'a>>,
    pub has_children: bool,
    /// The reasons of the Events that its controller has posted about the deletion.
    pub event_reasons: Vec<Name>,
}

/// Why no command removes a finalizer.
pub enum Objection<'a> {
    /// Its controller has shown itself, is installed, or may be the one that reports a failure.
    ControllerMayAct,
    /// It keeps data or outside resources from being lost.
    Guard,
    /// The controller of this other finalizer is still at work on the object.
    NotItsTurn(&'a Name),
    /// Its controller may be waiting for this child.
    Child(Entry<'a>),
    /// The object would stay all the same.
    OtherHold,
    /// This field manager has written the object since the deletion.
    Writer(Name),
    /// A webhook may refuse the command.
    Webhook,
    /// The webhook configurations cannot be seen.
    UnseenWebhooks,
    /// The evidence is incomplete.
    Unread,
}

/// `None` if what the controller says is told under another of the object's finalizers.
pub fn diagnose<'a>(
    sweep: &Sweep,
    blockers: &DeletionBlockers<'a, '_>,
    refusals: &Refusals,
    held: Entry<'a>,
    name: &'a Name,
    investigation: &mut Investigation,
) -> Option<Finalizer<'a>> {
    let facts = investigation.object(held);
    let events = investigation.events(held).unwrap_or_default();
    let controller = Controller::of(held, name, facts.as_ref());
    let is_own = |refusal: &&Refusal| match (&controller.manager, controller.builtin) {
        (Some(manager), _) if *manager == refusal.program => true,
        // Anyone else who lacks a permission shows nothing about this controller.
        (_, builtin) => {
            !refusal.message.before_reason().contains(" cannot ")
                && (builtin.is_some() || !refusal.is_by_controller_manager)
        }
    };
    let refusal = refusals
        .of(held, requested(held))
        .filter(|refusal| refusal.verb != WriteVerb::Delete)
        .filter(is_own);
    let signs = Signs {
        refusal,
        held,
        finalizer: name,
        controller: &controller,
        facts: facts.as_ref(),
        events: &events,
    };
    let workload =
        controller.manager.as_ref().and_then(|manager| blockers.workload_named_after(manager));
    let is_down =
        workload.and_then(|entry| entry.object.workload()).is_some_and(|status| status.ready == 0);
    let patience = match blockers.terminating_children(held).next() {
        // A namesake without a ready pod outweighs an older sign of life.
        _ if is_down => RECENT,
        // The child explains the wait, and has a finding of its own.
        Some(_) => Duration::MAX,
        None => SILENT_WORK.max(sweep.context.config.stuck_after),
    };
    let mut activity = signs.activity(sweep.context.now.wall, patience);
    let current = signs.current_words();
    let own_events = || current.iter().filter_map(Words::event);
    let source = own_events().map(|event| event.source.clone()).find(|source| !source.is_empty());
    let mut speaker = signs.writes().last().map(|write| write.manager.clone()).or(source);

    let holds = blockers.of(held);
    let mut turn_of = None;
    if !matches!(activity, Activity::Silent { .. }) {
        let spoken_for = spoken_for(held, &holds, speaker.as_ref(), facts.as_ref()).unwrap_or(name);
        if spoken_for != name {
            let other = Controller::of(held, spoken_for, facts.as_ref());
            if !matches!(controller.origin, Origin::Added(_)) || controller.manager == other.manager
            {
                return None;
            }
            turn_of = Some(Objection::NotItsTurn(spoken_for));
            activity = Activity::Silent { unplaced: None };
            speaker = None;
        }
    }
    if turn_of.is_none() {
        cite(&signs, &activity, &current, investigation);
    }
    if let Some((entry, status)) =
        workload.and_then(|entry| Some((entry, entry.object.workload()?)))
    {
        let text = format!("{} of its {} pods are ready", status.ready, status.desired);
        investigation.cite(EvidenceSource::Field, entry, text, None);
    }
    let may_act = workload.is_some() || !matches!(activity, Activity::Silent { unplaced: None });
    let objection = turn_of
        .or_else(|| objection(blockers, held, &signs, &holds, sweep.context.cluster.catalog.server))
        .or(may_act.then_some(Objection::ControllerMayAct));
    let has_children = blockers.children(held).next().is_some();
    let event_reasons = own_events().map(|event| event.reason.clone()).collect();
    Some(Finalizer {
        name,
        controller,
        activity,
        speaker,
        workload,
        objection,
        webhooks: Vec::new(),
        has_children,
        event_reasons,
    })
}

/// Which of the object's finalizers the speaker's words belong to.
fn spoken_for<'a>(
    held: Entry<'a>,
    holds: &[Blocker<'a>],
    speaker: Option<&Name>,
    facts: Option<&ObjectFacts>,
) -> Option<&'a Name> {
    let finalizers = holds.iter().filter_map(|blocker| match blocker {
        Blocker::End(Hold::Finalizer(name)) => Some(*name),
        _ => None,
    });
    finalizers.min_by_key(|name| {
        let is_adder = matches!(&Controller::of(held, name, facts).origin, Origin::Added(adder) if Some(adder) == speaker);
        let is_namesake = speaker.is_some_and(|speaker| shares_word(speaker, name));
        (!is_adder, name.starts_with(ATTACHER), !is_namesake)
    })
}

fn cite(signs: &Signs, activity: &Activity, current: &[Words], investigation: &mut Investigation) {
    for words in activity.words().into_iter().chain(current.iter().take(MAX_CITED_WORDS)) {
        words.cite(signs.held, investigation);
    }
    let writes = signs.facts.into_iter().flat_map(|facts| &facts.writes);
    let own = writes.filter(|write| signs.controller.manager.as_ref() == Some(&write.manager));
    own.chain(signs.writes())
        .chain(signs.later_writes().filter(|write| !write.wrote_status))
        .for_each(|write| investigation.cite_write(signs.held, write));
}

fn objection<'a>(
    blockers: &DeletionBlockers<'a, '_>,
    held: Entry<'a>,
    signs: &Signs,
    holds: &[Blocker],
    server: Option<Release>,
) -> Option<Objection<'a>> {
    if let Some(child) = blockers.terminating_children(held).next() {
        return Some(Objection::Child(child));
    }
    let is_volume = |entry: Entry| [PVCS, PVS].contains(&entry.api.resource.as_str());
    // The collector deletes an object's children as soon as it has gone.
    if signs.controller.builtin.is_some()
        || is_guard(signs.finalizer)
        || is_volume(held)
        || blockers.children(held).any(is_volume)
    {
        return Some(Objection::Guard);
    }
    let is_finalizer = |blocker: &Blocker| matches!(blocker, Blocker::End(Hold::Finalizer(_)));
    if blockers.kubelet(held).is_some() || !holds.iter().all(is_finalizer) {
        return Some(Objection::OtherHold);
    }
    if let Some(write) = signs.later_writes().find(|write| !write.wrote_status) {
        return Some(Objection::Writer(write.manager.clone()));
    }
    // kubectl leaves managedFields out of a dump, and with them the time of a status.
    let has_status = |facts: &ObjectFacts| facts.phase.is_some() || !facts.conditions.is_empty();
    let has_stale_times = server.is_some_and(|server| server < DATES_EVERY_WRITE);
    let is_undated = signs.facts.is_none_or(|facts| {
        (facts.writes.is_empty() || has_stale_times)
            && has_status(facts)
            && !has_builtin_status(held)
    });
    let copies = held.object.meta.finalizers.iter().filter(|name| *name == signs.finalizer).count();
    (is_undated || copies > 1 || held.object.uid_text().is_empty()).then_some(Objection::Unread)
}
