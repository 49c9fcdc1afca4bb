//! The fresh reads that checks have asked for, and their answers.

use std::time::Duration;

use hashbrown::HashMap;

use crate::model::Name;
use crate::model::observation::{Answer, Read, SourceRequest};
use crate::model::time::Steady;

const RETRY: Duration = Duration::from_secs(5);
/// A source always answers; this only covers the case where it could not.
const GIVE_UP: Duration = Duration::from_secs(120);
const FAILING_IS_A_GAP_AFTER: Duration = Duration::from_secs(12);
const RELIST_AT_MOST_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
struct Slot {
    answer: Option<Answer>,
    ask_again: Option<Steady>,
    /// Asked about in the sweep under way. The others are dropped at its end.
    needed: bool,
    /// How many answers have gone against the model.
    contradictions: u8,
    failing_since: Option<Steady>,
    /// The failure lies with this one request.
    is_unusable: bool,
}

#[derive(Debug, Default)]
pub struct Reads {
    slots: HashMap<Read, Slot>,
    requests: Vec<SourceRequest>,
    discovery_asked: Option<Steady>,
    discovered: Option<Steady>,
    relists: HashMap<Name, Steady>,
    /// When a read of each resource last succeeded.
    answered: HashMap<Name, Steady>,
    /// When the oldest resource appeared whose first list is still to come.
    pub unlisted_since: Option<Steady>,
}

impl Reads {
    /// The answer, once there is one. Those who ask for the same read share it.
    pub fn get(&mut self, read: &Read, now: Steady) -> Option<&Answer> {
        let fresh = || (read.clone(), Slot { ask_again: Some(now), ..Slot::default() });
        let (_, slot) = self.slots.raw_entry_mut().from_key(read).or_insert_with(fresh);
        slot.needed = true;
        if slot.ask_again.is_some_and(|at| at <= now) {
            slot.answer = None;
            slot.ask_again = Some(now.plus(GIVE_UP));
            self.requests.push(SourceRequest::Read(read.clone()));
        }
        slot.answer.as_ref()
    }

    pub fn answer(&mut self, read: &Read, answer: Answer, now: Steady) {
        if let Some(slot) = self.slots.get_mut(read) {
            slot.is_unusable = matches!(answer, Answer::Unusable);
            let failed = slot.is_unusable || matches!(answer, Answer::Failed);
            if !failed {
                self.answered.insert(read.api.resource.clone(), now);
            }
            slot.ask_again = failed.then(|| now.plus(RETRY));
            slot.failing_since = failed.then(|| slot.failing_since.unwrap_or(now));
            slot.answer = (!failed).then_some(answer);
        }
    }

    /// The answer went against the model. Once may be a race; twice, the watch has missed something.
    pub fn contradicted(&mut self, read: &Read, now: Steady) {
        let Some(slot) = self.slots.get_mut(read) else { return };
        if slot.ask_again.is_none() {
            slot.ask_again = Some(now.plus(RETRY));
            slot.contradictions = slot.contradictions.saturating_add(1);
        }
        if slot.contradictions > 1 && !self.relists.contains_key(&read.api.resource) {
            self.relists.insert(read.api.resource.clone(), now);
            self.requests.push(SourceRequest::Relist(read.api.resource.clone()));
        }
    }

    /// The reads that keep failing, so that no finding can be confirmed by them. Each comes with
    /// whether other reads of its resource work.
    pub fn failing(&self, now: Steady) -> impl Iterator<Item = (&Read, bool)> {
        self.slots.iter().filter_map(move |(read, slot)| {
            let since = slot.failing_since.filter(|at| now.since(*at) >= FAILING_IS_A_GAP_AFTER)?;
            let answered = self.answered.get(&read.api.resource);
            Some((read, slot.is_unusable || answered.is_some_and(|at| at.since(since) >= RETRY)))
        })
    }

    /// Whether a discovery has finished since `moment`, and the resources that had appeared by then
    /// have been listed. Asks for a discovery if none has.
    pub fn discovered_since(&mut self, moment: Steady, now: Steady) -> bool {
        if self.discovered.is_some_and(|at| at >= moment) {
            return self.unlisted_since.is_none_or(|appeared| appeared > moment);
        }
        if self.discovery_asked.is_none_or(|at| now.since(at) >= RETRY) {
            self.discovery_asked = Some(now);
            self.requests.push(SourceRequest::Discovery);
        }
        false
    }

    pub fn note_discovery(&mut self, now: Steady) {
        self.discovered = Some(now);
        self.discovery_asked = None;
    }

    /// Returns whether something is still awaited.
    pub fn end_sweep(&mut self, now: Steady) -> bool {
        self.slots.retain(|_, slot| std::mem::take(&mut slot.needed));
        if self.slots.is_empty() {
            self.slots.shrink_to_fit();
            self.answered.clear();
        }
        self.relists.retain(|_, at| now.since(*at) < RELIST_AT_MOST_EVERY);
        self.slots.values().any(|slot| slot.ask_again.is_some())
    }

    pub fn take_requests(&mut self) -> Vec<SourceRequest> {
        std::mem::take(&mut self.requests)
    }
}
