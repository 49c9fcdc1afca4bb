//! Finds one cause for all the deletions behind one blocker.

use chrono::SubsecRound;
use hashbrown::HashSet;

use crate::evidence::Investigation;
use crate::evidence::actor::{Clue, Culprits};
use crate::finding::text::{Text, text};
use crate::finding::{EvidenceSource, MAX_RELATED};
use crate::k8s::resources::CRDS;
use crate::model::Name;
use crate::model::table::Entry;
use crate::sweep::Symptom;
use crate::waits::{Blocker, Category, Chains, End, RootCause, Waits};

/// How many of a finding's objects are investigated, and so how many its command can cover.
const MAX_INVESTIGATED: usize = 10;

pub struct Stuck<'a> {
    pub ends: Vec<End<'a>>,
    pub top: Entry<'a>,
    /// The chain below `top`, down to `bottom`.
    pub links: Vec<Entry<'a>>,
    /// The object that `cause` is about. It is `top` if there are no links.
    pub bottom: Entry<'a>,
    pub cause: RootCause<'a>,
    /// The objects that its command covers, if it joins one for each.
    pub covered: Vec<Entry<'a>>,
    pub symptoms: Vec<Symptom>,
    /// Who asked for the deletion of `top`.
    pub deleter: Culprits,
}

impl<'a> Stuck<'a> {
    /// Of a long chain only the last links are named, since the cause is there.
    pub fn named_links(&self) -> &[Entry<'a>] {
        &self.links[self.links.len().saturating_sub(MAX_RELATED)..]
    }
}

/// `None` if other findings say all that there is to say of these ends.
pub fn diagnose<'a>(
    mut ends: Vec<End<'a>>,
    waits: &Waits<'a, '_>,
    chains: &Chains<'a, '_>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<Stuck<'a>> {
    // A CRD stands for its objects, and a blocker that names a child says more than one without.
    ends.sort_by_key(|(entry, blocker)| {
        (entry.api.resource != CRDS, matches!(blocker, Blocker::Collector { child: None }))
    });
    // Each has its own investigation, so that its own evidence decides on a destructive command.
    let diagnosed = ends.iter().take(MAX_INVESTIGATED).filter_map(|&end| {
        let mut own = investigation.another();
        let cause = waits.diagnose(end, &mut own)?;
        cite_deletion(end.0, &mut own);
        Some((end.0, cause, own))
    });
    let mut diagnosed: Vec<_> = diagnosed.collect();
    diagnosed.sort_by_key(|(_, cause, _)| cause.precedence);

    let (mut causes, mut kinds) = (Vec::new(), HashSet::new());
    for (entry, cause, own) in diagnosed {
        // Objects of one kind have the same evidence, so one of each is cited.
        if kinds.insert(&entry.api.resource) {
            investigation.absorb(own.finish());
        } else {
            investigation.wait_with(&own);
        }
        causes.push((entry, cause));
    }
    let symptoms = symptoms(&causes, &ends);
    let mut causes = causes.into_iter();
    let (bottom, mut cause) = causes.next()?;
    let covered = join_commands(bottom, &mut cause, causes);
    let chain = chains.down_to(bottom);
    let (&top, links) = chain.split_first()?;
    let deleter = deleter(top, investigation);
    Some(Stuck { ends, top, links: links.to_vec(), bottom, cause, covered, symptoms, deleter })
}

/// An Event is no clue here: the controller that is to finish the deletion writes those too.
fn deleter(entry: Entry, investigation: &mut Investigation) -> Culprits {
    let request = investigation.activity.deleters.request(entry);
    Culprits::from_clues(request.map(|request| {
        let text = text!({Text::user(request.caller.effective_user())} " asked for its deletion");
        investigation.cite(EvidenceSource::Audit, entry, text, Some(request.at.trunc_subsecs(0)));
        Clue::Audit(investigation.trace(&request.caller))
    }))
}

fn cite_deletion(entry: Entry, investigation: &mut Investigation) {
    let finalizers = &entry.object.meta.finalizers;
    let listed = text!(", and finalizers has " {Text::list(finalizers.iter())});
    let text = text!("deletionTimestamp is set" {(!finalizers.is_empty()).then_some(listed)});
    investigation.cite(EvidenceSource::Field, entry, text, Some(entry.object.deletion_due()));
}

/// The Events of the objects that were investigated stand for those of the rest.
fn symptoms(causes: &[(Entry, RootCause)], ends: &[End]) -> Vec<Symptom> {
    let (mut symptoms, mut shared) = (Vec::new(), HashSet::<&Name>::new());
    for (entry, cause) in causes {
        symptoms.extend(cause.alike.iter().map(|it| Symptom::AllEvents(it.object.uid)));
        for (uid, reason) in &cause.events {
            if *uid != entry.object.uid {
                symptoms.push(Symptom::Events(*uid, reason.clone()));
            } else if shared.insert(reason) {
                let uids = ends.iter().map(|(entry, _)| entry.object.uid);
                symptoms.extend(uids.map(|uid| Symptom::Events(uid, reason.clone())));
            }
        }
    }
    symptoms
}

/// Adds to a command that acts that of each other object with the same cause. Returns the objects
/// that it then covers.
fn join_commands<'a>(
    first: Entry<'a>,
    cause: &mut RootCause<'a>,
    others: impl Iterator<Item = (Entry<'a>, RootCause<'a>)>,
) -> Vec<Entry<'a>> {
    let is_for_one_object = matches!(
        cause.category,
        Category::AbandonedFinalizer { .. } | Category::FinishedPods | Category::BrokenReference(_)
    );
    let Some((_, command)) = cause.fix.command.as_mut().filter(|_| is_for_one_object) else {
        return Vec::new();
    };
    let (mut covered, mut commands) = (vec![first], vec![command.clone()]);
    for (entry, other) in others.filter(|(_, other)| other.category == cause.category) {
        covered.push(entry);
        commands
            .extend(other.fix.command.map(|(_, own)| own).filter(|own| !commands.contains(own)));
        for blocker in other.blockers {
            if cause.blockers.iter().all(|known| known.object.uid != blocker.object.uid) {
                cause.blockers.push(blocker);
            }
        }
    }
    *command = Text::join(commands, "; ");
    covered
}
