//! All that wait for one root are one finding, whichever checks they are found by.
//!
//! A suspicion that stands for some objects is kept back until the sweep ends. A later one that
//! waits for any of them is not reported, and is listed in it instead.

use hashbrown::{HashMap, HashSet};

use super::{Suspect, Suspicion};
use crate::finding::text::{Text, text};
use crate::finding::{MAX_RELATED, Role, Share};
use crate::format::agree;
use crate::waits::Root;

/// Any further ones are reported at once, and nothing joins them.
const MAX_KEPT_BACK: usize = 500;
const MAX_OTHER_HOLDERS: usize = 5;

#[derive(Default)]
pub struct Roots {
    kept_back: Vec<Leader>,
    /// The positions in `kept_back`. There is more than one where severities differ.
    leaders_of: HashMap<Root, Vec<u32>>,
}

struct Leader {
    suspicion: Suspicion,
    /// How many objects have joined it.
    joined: u64,
}

impl Roots {
    pub fn has(&self, root: Root) -> bool {
        self.leaders_of.contains_key(&root)
    }

    /// If a finding stands for the object, that counts as one of its own from now on.
    pub fn absorb(&mut self, object: Root) -> bool {
        let leader = self.leaders_of.get(&object).and_then(|all| all.first());
        let leader = leader.map(|position| &mut self.kept_back[*position as usize].suspicion);
        let share = leader.and_then(|leader| leader.tags.shares.first_mut());
        share.map(|share| share.objects.push(object.into())).is_some()
    }

    /// Gives the suspicion back if it is to be reported now.
    pub fn take(&mut self, suspicion: Suspicion) -> Option<Suspicion> {
        let suspect = &suspicion.suspect;
        if let Some(position) = self.leader_for(&suspicion) {
            self.note(&suspect.stands_for, position);
            self.kept_back[position as usize].join(suspicion);
            return None;
        }
        let can_lead = !suspect.stands_for.is_empty() && suspect.may_start;
        if !can_lead || self.kept_back.len() >= MAX_KEPT_BACK {
            return Some(suspicion);
        }
        self.note(&suspect.stands_for, self.kept_back.len() as u32);
        self.kept_back.push(Leader { suspicion, joined: 0 });
        None
    }

    fn note(&mut self, roots: &[Root], position: u32) {
        for root in roots {
            let leaders = self.leaders_of.entry(*root).or_default();
            if !leaders.contains(&position) {
                leaders.push(position);
            }
        }
    }

    /// No alert may be lost by joining, so the leader must be as severe.
    fn leader_for(&self, Suspicion { suspect, explanation, .. }: &Suspicion) -> Option<u32> {
        let leaders = |root: &Root| self.leaders_of.get(root).into_iter().flatten().copied();
        let at = |position: &u32| &self.kept_back[*position as usize].suspicion;
        let with_same_object = leaders(&(&suspect.object).into())
            .filter(|it| is_another_holder(suspect, &at(it).suspect));
        let mut all = suspect.waits_for.iter().rev().flat_map(leaders).chain(with_same_object);
        all.find(|it| at(it).explanation.severity >= explanation.severity)
    }

    pub fn finish(self) -> impl Iterator<Item = Suspicion> {
        self.kept_back.into_iter().map(|Leader { mut suspicion, joined }| {
            suspicion.tags.shares.iter_mut().for_each(|share| share.add([]));
            let also = text!(" Also: " {Text::join(&suspicion.also_held_by, "; ")} ".");
            suspicion.explanation.cause.push((!suspicion.also_held_by.is_empty()).then_some(also));
            let more = text!({joined} " more " {agree(joined, "object", "objects")});
            let sentence = (joined > 0).then(|| text!(" The same cause holds up " {more} "."));
            suspicion.explanation.summary.push(sentence);
            suspicion
        })
    }
}

/// A cause that spans namespaces is a finding of its own, whichever object it is named after.
fn is_another_holder(one: &Suspect, other: &Suspect) -> bool {
    let is_local = |it: &Suspect| !it.cluster_wide && !it.stands_for.is_empty();
    (one.check, &one.object) == (other.check, &other.object) && is_local(one) && is_local(other)
}

impl Leader {
    fn join(
        &mut self,
        Suspicion { suspect: other, explanation: its_cause, tags: its_tags, .. }: Suspicion,
    ) {
        let Suspicion { suspect, explanation, tags, also_held_by, .. } = &mut self.suspicion;
        let is_holder = is_another_holder(&other, suspect);
        let objects = |shares: &[Share]| {
            HashSet::<u64>::from_iter(shares.iter().flat_map(|it| it.objects.clone()))
        };
        let shared = if is_holder {
            objects(&tags.shares).intersection(&objects(&its_tags.shares)).count() as u64
        } else {
            0
        };
        for mut share in its_tags.shares {
            if share.team.is_empty() && other.namespace.is_empty() {
                share.team = tags.labels.clone();
            }
            share.object = share.object.or_else(|| Some(Box::new(other.object.clone())));
            match tags.shares.iter_mut().find(|known| known.team == share.team) {
                Some(known) => known.objects.append(&mut share.objects),
                None => tags.shares.push(share),
            }
        }
        if is_holder && also_held_by.len() < MAX_OTHER_HOLDERS {
            let holder =
                its_cause.links.objects.last().filter(|it| !explanation.links.objects.contains(it));
            also_held_by.push(text!({holder.map(|it| text!({it} ": "))} {its_cause.short_cause}));
        }
        suspect.namespaces.extend(other.namespaces.iter().cloned());
        let is_link = explanation.links.objects.contains(&other.object);
        if is_link {
            // Before its owner took the lead, it was this same fault.
            suspect.former_keys.extend(other.keys());
        }
        let role = if other.check == suspect.check { Role::Sibling } else { Role::HeldUp };
        let is_named = is_link
            || is_holder
            || suspect.related.iter().any(|it| it.role == role && it.object == other.object);
        let count = other.count.saturating_sub(shared.max(is_named.into()));
        self.joined += if is_holder { 0 } else { count };
        suspect.count += if role == Role::Sibling { count } else { 0 };
        let Suspect { object, related, .. } = other;
        let is_new = |object: &_| suspect.related.iter().all(|it| it.object != *object);
        let siblings = related.into_iter().filter(|it| it.role == Role::Sibling);
        let siblings = Vec::from_iter(siblings.map(|it| it.object).filter(is_new));
        let room =
            MAX_RELATED.saturating_sub(suspect.related.iter().filter(|it| it.role == role).count());
        suspect.mention(role, (!is_named).then_some(object).into_iter().chain(siblings).take(room));
    }
}
