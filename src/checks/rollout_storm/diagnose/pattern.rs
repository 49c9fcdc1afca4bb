//! What a storm's rollouts have in common, and so what drives them.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};

use crate::activity::Account;
use crate::checks::rollout_storm::state::{
    Changes, Difference, Failure, Link, Rollout, Trigger, burst_of,
};
use crate::context::Context;
use crate::k8s::control_plane::tool;
use crate::model::Name;
use crate::model::template::FieldRole;
use crate::model::time::Steady;

pub enum Driver<'a> {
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
    /// An annotation holds the time of a restart, as `kubectl rollout restart` writes one.
    Restarts {
        is_by_kubectl: bool,
    },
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

pub struct Pattern<'a> {
    pub rollouts: Vec<&'a Rollout>,
    /// The changed paths, the commonest first.
    pub paths: Vec<&'a str>,
    pub managers: BTreeSet<&'a str>,
}

impl<'a> Pattern<'a> {
    pub fn new(rollouts: Vec<&'a Rollout>, changes: &'a Changes) -> Self {
        let (mut times, mut managers) = (BTreeMap::<&str, (usize, bool)>::new(), BTreeSet::new());
        for changed in rollouts.iter().copied().flat_map(Rollout::fields) {
            managers.extend(changed.field.as_ref().and_then(|field| field.manager.as_deref()));
            let Some(path) = changes.path_of(changed) else { continue };
            let (count, is_image) = times.entry(path).or_default();
            *count += 1;
            *is_image |= changed.role() == FieldRole::Image;
        }
        let mut paths = Vec::from_iter(times.keys().copied());
        paths.sort_by_key(|path| std::cmp::Reverse(times.get(path)));
        Self { rollouts, paths, managers }
    }

    /// `accounts` are those that the audit log ties to the rollouts.
    pub fn driver(&self, accounts: &[Account], context: &Context) -> Driver<'a> {
        let only_order = |difference: &&Difference| {
            difference.fields.iter().all(|changed| changed.role() == FieldRole::Order)
        };
        if self.is_most(self.differences().filter(only_order).count()) {
            return Driver::Reordering;
        }
        let returns = self.returns();
        let goes_back = returns >= 2 && returns * 3 > self.rollouts.len();
        let sides = self.sides(accounts);
        let rollbacks = match self.rollbacks() {
            Some(rollbacks) if goes_back && sides == Sides::One => {
                return Driver::RollbackLoop(rollbacks);
            }
            rollbacks => rollbacks,
        };
        // Releases do not excuse a storm that goes on between them.
        let others = self.times_without_releases();
        let releases = self.differences().count() - others.len();
        if !goes_back && self.is_most(releases) && burst_of(others, context).is_none() {
            return Driver::Releases;
        }
        if let Some((trigger, links)) = self.trigger() {
            return Driver::ConfigChurn { trigger, links };
        }
        if goes_back {
            return Driver::RevertFight { sides, rollbacks };
        }
        if let Some((manager, times)) = self.relabeller() {
            return Driver::Relabelled { manager, times };
        }
        if let Some(path) = self.paths.first().filter(|path| path.ends_with("/restartedAt]")) {
            // Programs copy kubectl's key too, and write it under their own name.
            let is_by_kubectl = path.ends_with("[kubectl.kubernetes.io/restartedAt]")
                && self.managers.iter().all(|manager| tool(manager) == "kubectl");
            return Driver::Restarts { is_by_kubectl };
        }
        Driver::TemplateChurn
    }

    /// The manager whose time moved with most of the rollouts.
    pub fn recent_manager(&self) -> Option<&'a Name> {
        let all = || self.rollouts.iter().copied().filter_map(|it| it.recent_manager.as_ref());
        let latest = all().next_back()?;
        self.is_most(all().filter(|manager| *manager == latest).count()).then_some(latest)
    }

    fn differences(&self) -> impl Iterator<Item = &'a Difference> {
        self.rollouts.iter().copied().filter_map(|rollout| rollout.difference.as_ref())
    }

    /// Whether that is over half of the rollouts whose changes are known.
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
            let steps = difference.flat_map(|it| [Some(it.templates), it.images]);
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

    fn sides(&self, accounts: &[Account]) -> Sides {
        let only_removes = |difference: &Difference| {
            difference.fields.iter().all(|changed| changed.value.is_none())
        };
        if accounts.len() > 1 || self.managers.len() > 1 {
            return Sides::Several;
        }
        if accounts.first().is_some_and(|only| only.changes * 4 > self.rollouts.len() * 3) {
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
        // A custom owner's rollouts are known by their revisions, and follow writes to its spec.
        let watched = self.rollouts.iter().copied().filter(|rollout| rollout.revision.is_none());
        for manager in watched.flat_map(|rollout| &rollout.preceded_by) {
            *times.entry(manager).or_default() += 1;
        }
        times.retain(|manager, _| !self.managers.contains(manager));
        let commonest = times.into_iter().max_by_key(|(_, times)| *times);
        commonest.filter(|(_, times)| self.is_most(*times) && *times > 1)
    }
}
