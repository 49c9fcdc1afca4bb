//! Tells the kinds of storm apart.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};

use super::difference::{Difference, Touched};
use super::history::{Failure, History, Rollout};
use super::trigger::{Link, Trigger};
use crate::model::template::FieldRole;
use crate::model::time::Steady;

pub enum Cause<'a> {
    /// Only the order of a list differs.
    Reordering,
    /// One writer goes to a template that fails, and back.
    RollbackLoop(Rollbacks<'a>),
    /// The image moves to a new value, whatever changes beside it.
    Releases,
    ConfigChurn {
        trigger: &'a Trigger,
        links: Vec<&'a Link>,
    },
    RevertFight {
        sides: Sides,
        rollbacks: Option<Rollbacks<'a>>,
    },
    /// `kubectl rollout restart`, or what copies it.
    Restarts,
    /// The template's writer answers another manager's write to the workload's labels.
    Relabelled {
        manager: &'a str,
        times: usize,
    },
    TemplateChurn,
}

pub struct Rollbacks<'a> {
    pub times: usize,
    /// The latest.
    pub failure: &'a Failure,
}

/// Who writes the states that a template goes back and forth between.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sides {
    One,
    Several,
    /// One way only removes fields, which records no manager.
    OneRemoves,
    Unknown,
}

/// What a storm's rollouts have in common.
pub struct Pattern<'a> {
    pub rollouts: Vec<&'a Rollout>,
    /// The changed paths, the commonest first.
    pub paths: Vec<&'a str>,
    pub managers: BTreeSet<&'a str>,
}

/// `accounts` has, for each account that the audit log ties to the rollouts, how many it made.
pub fn diagnose<'a>(
    pattern: &Pattern<'a>,
    accounts: &[usize],
    is_storm: impl Fn(&[Steady]) -> bool,
) -> Cause<'a> {
    let only_order = |difference: &&Difference| {
        difference.touched.iter().all(|touched| touched.role() == FieldRole::Order)
    };
    if pattern.is_most(pattern.differences().filter(only_order).count()) {
        return Cause::Reordering;
    }
    let returns = pattern.returns();
    let goes_back = returns >= 2 && returns * 3 > pattern.rollouts.len();
    let sides = pattern.sides(accounts);
    let rollbacks = match pattern.rollbacks() {
        Some(rollbacks) if goes_back && sides == Sides::One => {
            return Cause::RollbackLoop(rollbacks);
        }
        rollbacks => rollbacks,
    };
    // Releases do not excuse a storm that goes on between them.
    let others = pattern.times_without_releases();
    let releases = pattern.differences().count() - others.len();
    if !goes_back && pattern.is_most(releases) && !is_storm(&others) {
        return Cause::Releases;
    }
    if let Some((trigger, links)) = pattern.trigger() {
        return Cause::ConfigChurn { trigger, links };
    }
    if goes_back {
        return Cause::RevertFight { sides, rollbacks };
    }
    if let Some((manager, times)) = pattern.relabeller() {
        return Cause::Relabelled { manager, times };
    }
    if pattern.paths.first().is_some_and(|path| path.ends_with("/restartedAt]")) {
        return Cause::Restarts;
    }
    Cause::TemplateChurn
}

impl<'a> Pattern<'a> {
    pub fn new(rollouts: Vec<&'a Rollout>, history: &'a History) -> Self {
        let mut pattern = Self { rollouts, paths: Vec::new(), managers: BTreeSet::new() };
        let touched: Vec<&Touched> =
            pattern.differences().flat_map(|difference| &difference.touched).collect();
        let mut times: BTreeMap<&str, (usize, bool)> = BTreeMap::new();
        for touched in &touched {
            let Some(path) = history.path_of(touched) else { continue };
            let (count, is_image) = times.entry(path).or_default();
            *count += 1;
            *is_image |= touched.role() == FieldRole::Image;
        }
        pattern.paths = times.keys().copied().collect();
        pattern.paths.sort_by_key(|path| std::cmp::Reverse(times.get(path)));
        let fields = touched.into_iter().filter_map(|touched| touched.field.as_ref());
        pattern.managers.extend(fields.filter_map(|field| field.manager.as_deref()));
        pattern
    }

    fn differences(&self) -> impl Iterator<Item = &'a Difference> {
        self.rollouts.iter().copied().filter_map(|rollout| rollout.difference.as_ref())
    }

    /// Of the rollouts of which more than the time is known.
    fn is_most(&self, number: usize) -> bool {
        number * 2 > self.differences().count()
    }

    /// How often the template, or its images, went back to what they were before.
    fn returns(&self) -> usize {
        let mut seen = HashSet::new();
        let mut has_returned = |(old, new): (u64, u64)| {
            seen.insert(old);
            seen.contains(&new)
        };
        let returns = self.rollouts.iter().filter(|rollout| {
            let difference = rollout.difference.iter();
            let steps = difference.flat_map(|changed| [Some(changed.templates), changed.images]);
            steps.flatten().fold(rollout.returned, |any, step| has_returned(step) | any)
        });
        returns.count()
    }

    /// A release moves the images to ones that they never were.
    fn times_without_releases(&self) -> Vec<Steady> {
        let mut seen = HashSet::new();
        let others = self.rollouts.iter().filter_map(|rollout| {
            let is_release = rollout.difference.as_ref()?.images.is_some_and(|(old, new)| {
                seen.insert(old);
                seen.insert(new)
            });
            (!is_release).then_some(rollout.at)
        });
        others.collect()
    }

    fn sides(&self, accounts: &[usize]) -> Sides {
        let only_removes = |difference: &Difference| {
            difference.touched.iter().all(|touched| touched.value.is_none())
        };
        if accounts.len() > 1 || self.managers.len() > 1 {
            return Sides::Several;
        }
        if accounts.first().is_some_and(|made| made * 4 > self.rollouts.len() * 3) {
            return Sides::One;
        }
        if self.differences().any(only_removes) {
            return Sides::OneRemoves;
        }
        if self.managers.is_empty() { Sides::Unknown } else { Sides::One }
    }

    /// The steps from a template whose pods fail to one whose pods do so far less often.
    fn rollbacks(&self) -> Option<Rollbacks<'a>> {
        let mut tries: HashMap<u64, (usize, Vec<&'a Failure>)> = HashMap::new();
        for rollout in self.rollouts.iter().copied() {
            let Some(difference) = &rollout.difference else { continue };
            let (times, failures) = tries.entry(difference.templates.1).or_default();
            *times += 1;
            failures.extend(&rollout.failure);
        }
        let failures: Vec<&Failure> = (self.differences())
            .filter_map(|difference| {
                let (old, new) = difference.templates;
                let ((old_tries, failures), (new_tries, relapses)) =
                    tries.get(&old).zip(tries.get(&new))?;
                let is_better = failures.len() * new_tries > 2 * relapses.len() * old_tries;
                failures.last().copied().filter(|_| is_better)
            })
            .collect();
        let failure = *failures.last()?;
        (failures.len() >= 2).then_some(Rollbacks { times: failures.len(), failure })
    }

    /// The one trigger that stands behind most rollouts.
    fn trigger(&self) -> Option<(&'a Trigger, Vec<&'a Link>)> {
        let mut by_trigger: BTreeMap<&Trigger, Vec<&Link>> = BTreeMap::new();
        for link in self.rollouts.iter().copied().filter_map(|rollout| rollout.link.as_ref()) {
            by_trigger.entry(&link.trigger).or_default().push(link);
        }
        let commonest = by_trigger.into_iter().max_by_key(|(_, links)| links.len());
        commonest.filter(|(_, links)| self.is_most(links.len()) && links.len() > 1)
    }

    fn relabeller(&self) -> Option<(&'a str, usize)> {
        let mut times: BTreeMap<&str, usize> = BTreeMap::new();
        // A custom owner's rollouts are known by their revisions, and prompted by its spec.
        let watched = self.rollouts.iter().copied().filter(|rollout| rollout.revision.is_none());
        for manager in watched.flat_map(|rollout| &rollout.prompted_by) {
            *times.entry(manager).or_default() += 1;
        }
        times.retain(|manager, _| !self.managers.contains(manager));
        let commonest = times.into_iter().max_by_key(|(_, times)| *times);
        commonest.filter(|(_, times)| self.is_most(*times) && *times > 1)
    }
}
