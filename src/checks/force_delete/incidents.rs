//! Keeps the force deletes while they are held, and reports one finding for each incident.

use super::book::{self, Blame, Book, Incident, Key};
use super::diagnosis::{Diagnosis, severity};
use super::forced::Forced;
use super::{CHECK, text};
use crate::checks::advice::related;
use crate::checks::callers::Callers;
use crate::checks::{Context, Suspicion, Sweep};
use crate::finding::Role;
use crate::finding::snapshot::Counters;
use crate::model::bounded::make_room;

pub const MAX_INCIDENTS: usize = 16_000;
/// So many that making room never takes the holder of an incident that is still reported.
const MAX_HOLDERS: usize = 2 * MAX_INCIDENTS;

#[derive(Default)]
pub struct Incidents {
    /// The force deletes whose actor is as known as it will ever be.
    pub closed: Book,
    pub has_changed: bool,
    callers: Callers,
}

impl Incidents {
    /// A log goes further back than what is reported, and still says who was first.
    pub fn note_actor(&mut self, forced: &Forced, blame: Option<&Blame>, context: &Context) {
        let key = self.make_room_for_holder(forced, blame);
        let is_new = !self.closed.incidents.contains_key(&key);
        self.closed.note_actor(&key, forced.at, is_new, context.config.thresholds.incident_hold);
    }

    fn make_room_for_holder(&mut self, forced: &Forced, blame: Option<&Blame>) -> Key {
        self.has_changed = true;
        let (key, Book { incidents, holders, .. }) = (book::key(forced, blame), &mut self.closed);
        if !holders.contains_key(&key.0) {
            make_room(holders, MAX_HOLDERS, |subject, holder| {
                (incidents.contains_key(&(subject.clone(), holder.user.clone())), holder.last)
            });
        }
        key
    }

    pub fn close(
        &mut self,
        forced: &Forced,
        blame: Option<Blame>,
        context: &Context,
        counters: &mut Counters,
    ) {
        let key = self.make_room_for_holder(forced, blame.as_ref());
        let incidents = &mut self.closed.incidents;
        if !incidents.contains_key(&key) {
            let evicted = make_room(incidents, MAX_INCIDENTS, |_, incident| {
                (severity(incident, context.config), incident.last)
            });
            let lost: u64 = evicted.iter().map(|(_, incident)| incident.count).sum();
            counters.drop("force-deletes", lost as usize);
        }
        self.closed.add(key, forced, blame, context);
    }

    /// `open` holds the force deletes whose actor may still change.
    pub fn report<'a>(
        &mut self,
        open: impl Iterator<Item = (&'a Forced, Option<Blame>)>,
        sweep: &mut Sweep,
    ) {
        let (context, Self { closed, callers, .. }) = (sweep.context, self);
        let hold = context.config.thresholds.incident_hold;
        // The closed incidents that the open deletes add to, with those added.
        let mut draft = Book::default();
        for (forced, blame) in open {
            let key = book::key(forced, blame.as_ref());
            draft.copy_from(closed, &key);
            draft.add(key, forced, blame, &context);
        }
        if !context.is_offline() {
            draft.incidents.retain(|_, incident| !sweep.is_older(incident.last, hold));
            let expired = closed.incidents.extract_if(.., |key, incident| {
                !draft.incidents.contains_key(key) && sweep.is_older(incident.last, hold)
            });
            closed.expired.extend(expired.filter(|(_, incident)| incident.has_grown));
            closed.holders.retain(|subject, holder| {
                draft.holders.contains_key(subject) || holder.is_remembered(context.now, hold)
            });
        }
        let expired = std::mem::take(&mut closed.expired);
        let unchanged =
            closed.incidents.iter().filter(|(key, _)| !draft.incidents.contains_key(*key));
        let all = expired
            .iter()
            .map(|(key, incident)| (key, incident))
            .chain(unchanged)
            .chain(&draft.incidents);
        for (position, ((subject, user), incident)) in all.enumerate() {
            let holder = draft.holders.get(subject).or_else(|| closed.holders.get(subject));
            let is_holder = holder.is_some_and(|holder| holder.user == *user);
            let actor = if is_holder { "" } else { user.as_deref().unwrap_or("unknown") };
            let (namespace, reason, owner) = subject;
            let identity = [namespace.as_str(), reason.name(), owner, actor];
            let suspicion = suspect(incident, &identity, callers, &context);
            sweep.report_written(Suspicion { has_expired: position < expired.len(), ..suspicion });
        }
        closed.incidents.values_mut().for_each(|incident| incident.has_grown = false);
        callers.forget_unused(context.now.steady);
    }
}

fn suspect(
    incident: &Incident,
    identity: &[&str],
    callers: &mut Callers,
    context: &Context,
) -> Suspicion {
    let forced = &incident.first;
    let owner = forced.owner.as_deref();
    let mut suspicion = Suspicion::new(&CHECK, forced.reason.name(), identity, forced.pod.clone());
    suspicion.began = Some(incident.began);
    suspicion.metas = forced.metas.clone();
    let finding = &mut suspicion.finding;
    finding.count = incident.count;
    finding.severity = severity(incident, context.config);
    finding.expires = Some(incident.last + context.config.thresholds.incident_hold)
        .filter(|_| !context.is_offline());
    finding.related.extend(owner.cloned());
    finding.related.extend(related(Role::Sibling, incident.others.iter().cloned()));
    let diagnosis = Diagnosis::of(incident, callers, context);
    text::describe(finding, incident, owner.map(|owner| &owner.object), diagnosis);
    suspicion
}
