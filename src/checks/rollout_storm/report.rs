//! What the findings of every kind of storm are made with.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::SubsecRound;

use super::accounts::{Account, Accounts};
use super::history::History;
use crate::checks::advice::kubectl;
use crate::checks::callers::Callers;
use crate::checks::{Context, Suspicion, Sweep};
use crate::config::Rate;
use crate::evidence::Investigation;
use crate::finding::descriptor::Descriptor;
use crate::finding::{Actor, Evidence, EvidenceSource, Fix, MAX_RELATED, Moment, ObjectRef};
use crate::format::count;
use crate::k8s::resources::REPLICATORS;
use crate::model::Name;
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;

/// A rate that has been reached.
#[derive(Clone, Copy)]
pub struct Storm {
    pub rate: Rate,
    /// It is over then, unless more comes.
    pub ends: Steady,
}

impl Storm {
    /// `times` is sorted. Of the rates that are reached, the one that lasts longest.
    pub fn among(
        times: impl DoubleEndedIterator<Item = Steady> + Clone,
        context: &Context,
    ) -> Option<Self> {
        let reached = context.config.thresholds.rollout_storm.iter().filter_map(|rate| {
            let oldest_needed = times.clone().nth_back((rate.changes as usize).checked_sub(1)?)?;
            Some(Self { rate: *rate, ends: oldest_needed.plus(rate.within) })
        });
        reached.filter(|storm| storm.ends > context.now.steady).max_by_key(|storm| storm.ends)
    }

    pub fn longest_window(context: &Context) -> Duration {
        let rates = context.config.thresholds.rollout_storm.iter();
        rates.map(|rate| rate.within).max().unwrap_or_default()
    }

    pub fn holds(self, at: Steady, context: &Context) -> bool {
        context.now.steady.since(at) < self.rate.within
    }
}

/// A finding about one workload, while it is being written.
pub struct Draft<'a, 's> {
    pub suspicion: Suspicion,
    pub investigation: Investigation<'a, 's>,
    pub context: Context<'a>,
    pub index: &'s Index<'a>,
    /// `None` for a custom owner whose type is not watched.
    pub entry: Option<Entry<'a>>,
    resource: Name,
}

/// How one cause is told.
pub struct Words {
    pub reason: &'static str,
    /// Ends the summary.
    pub because: String,
    pub cause: String,
    pub short_cause: String,
    pub fix: Fix,
}

/// Who can be named as the writer of a change.
pub struct Witnesses<'w> {
    pub accounts: &'w Accounts,
    pub callers: &'w mut Callers,
}

impl<'a, 's> Draft<'a, 's> {
    /// `part` tells a workload's findings apart.
    pub fn open(
        check: &Descriptor,
        part: Option<&str>,
        (uid, history): (Uid, &History),
        sweep: &Sweep<'a, 's>,
    ) -> Option<Self> {
        let context = sweep.context;
        let entry = context.cluster.find_uid(uid);
        let (suspicion, resource) = match (entry, &history.custom) {
            (Some(entry), _) => {
                let uid = entry.object.uid_text();
                let identity: Vec<&str> = [uid.as_str()].into_iter().chain(part).collect();
                let suspicion = Suspicion::about(check, "", &identity, entry, context.cluster);
                (suspicion, entry.api.resource.clone())
            }
            (None, Some(custom))
                if !context.cluster.verdict(&custom.namespace, &custom.reference).is_lost() =>
            {
                let object = ObjectRef::named_by(&custom.reference, &custom.namespace);
                let mut suspicion = Suspicion::new(check, "", &[&object.uid.clone()], object);
                for resource in REPLICATORS {
                    if context.cluster.count(resource) > 0 {
                        suspicion.rests_on_resource(resource, &custom.namespace);
                    }
                }
                (suspicion, custom.resource.clone())
            }
            (None, _) => return None,
        };
        let investigation = sweep.investigate();
        Some(Self { suspicion, investigation, context, index: sweep.index, entry, resource })
    }

    pub fn finish(self) -> Suspicion {
        let mut suspicion = self.suspicion;
        suspicion.conclude(self.investigation);
        suspicion
    }

    pub fn wall(&self, at: Steady) -> Wall {
        self.context.now.wall_at(at).trunc_subsecs(0)
    }

    pub fn kubectl(&self, verb: &[&str], arguments: &[&str]) -> String {
        let object = &self.suspicion.finding.object;
        let target = [self.resource.as_str(), &object.name].join("/");
        kubectl(&object.namespace, &[verb, &[target.as_str()], arguments].concat())
    }

    pub fn show_managers(&self) -> String {
        self.kubectl(&["get"], &["--show-managed-fields", "-o", "yaml"])
    }

    /// Evidence in the workload itself.
    pub fn cite(&mut self, source: EvidenceSource, text: String, at: Option<Wall>) {
        let object = self.suspicion.finding.object.clone();
        self.cite_in((self.entry, object), source, text, at);
    }

    pub fn cite_in(
        &mut self,
        (entry, object): (Option<Entry>, ObjectRef),
        source: EvidenceSource,
        text: String,
        at: Option<Wall>,
    ) {
        match entry {
            Some(entry) => self.investigation.cite(source, entry, text, at),
            None => self.suspicion.finding.evidence.push(Evidence {
                source,
                object,
                text,
                at,
                file: None,
            }),
        }
    }

    /// Sets the timeline, whose latest moments are the evidence too.
    pub fn tell_of(&mut self, moments: &[(Steady, EvidenceSource, impl AsRef<str>)]) {
        const CITED: usize = 2;
        let latest = |number: usize| moments.iter().skip(moments.len().saturating_sub(number));
        self.suspicion.began = moments.first().map(|(at, ..)| self.context.now.wall_at(*at));
        self.suspicion.finding.timeline = latest(MAX_RELATED)
            .map(|(at, _, what)| Moment { at: self.wall(*at), what: what.as_ref().to_owned() })
            .collect();
        for (at, source, what) in latest(CITED) {
            self.cite(*source, what.as_ref().to_owned(), Some(self.wall(*at)));
        }
    }

    /// Adds those who wrote `written` as actors, and returns the accounts in words.
    pub fn name_writers(
        &mut self,
        written: (Option<Entry>, ObjectRef),
        action: &str,
        (managers, accounts): (&BTreeSet<&str>, &[Account]),
        callers: &mut Callers,
    ) -> Vec<String> {
        let (mut managers, mut names) = (managers.clone(), Vec::new());
        let mut actors = Vec::new();
        for account in accounts {
            let trace = callers.trace(account.caller, &self.context);
            let changes = count(account.changes as u64, "change");
            let text = format!("{} wrote it at the time of {changes}", account.caller.user);
            self.cite_in(
                written.clone(),
                EvidenceSource::Audit,
                text,
                Some(account.last.trunc_subsecs(0)),
            );
            let name = trace.describe();
            if !names.contains(&name) {
                names.push(name);
            }
            let related = &mut self.suspicion.finding.related;
            related.retain(|known| !trace.related.contains(known));
            related.extend(trace.related);
            let manager = managers.take(account.program()).map(str::to_owned);
            actors.push(Actor { manager, ..trace.actor });
        }
        actors.extend(managers.into_iter().map(Actor::manager));
        let target = (written.1 != self.suspicion.finding.object).then(|| written.1.to_string());
        let with_action =
            |actor| Actor { action: Some(action.to_owned()), target: target.clone(), ..actor };
        self.suspicion.finding.actors.extend(actors.into_iter().map(with_action));
        names
    }

    /// The workload, for [`Self::name_writers`].
    pub fn workload(&self) -> (Option<Entry<'a>>, ObjectRef) {
        (self.entry, self.suspicion.finding.object.clone())
    }
}
