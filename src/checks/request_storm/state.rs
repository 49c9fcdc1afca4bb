//! Counts how often each client repeats each wasteful request, by the times in the audit records.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activity::limits::{RecentCalls, RepeatedCalls};
use crate::activity::{Burst, Rank, Series, Table, longest_window};
use crate::checkpoint::{Restorer, Saver};
use crate::config::Rate;
use crate::context::{Context, Mode};
use crate::finding::snapshot::Counters;
use crate::model::own::OWN_NAME;
use crate::model::request::{Call, Caller, Request, Waste};
use crate::model::time::{Now, Steady};
use crate::model::{Name, parts_hash};

const PART: &str = "request-storm/repeats";
/// Of the refused requests of one client. With more, it is trying each resource once.
const MAX_TARGETS: usize = 64;
/// A request gets a series once it has been repeated for this part of a storm, at half its pace.
const PART_OF_A_STORM: u32 = 10;

/// Both tables are by [`key`].
#[derive(Default)]
pub struct State {
    /// When the count began, and the count.
    recent: Table<u64, (Steady, u32), RecentCalls>,
    pub repeats: Table<u64, Repeats, RepeatedCalls>,
}

/// One client's repeats of one request, or all of its refused requests.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repeats {
    pub waste: Waste,
    pub caller: Caller,
    pub source: Name,
    pub namespace: Name,
    /// Each a verb and a resource.
    pub targets: BTreeSet<(Name, Name)>,
    pub code: u16,
    /// The last two asked for the same resourceVersion.
    pub is_from_one_version: bool,
    version: u32,
    series: Series,
    last: Steady,
    /// The latest, with all of its requests, however long it has lasted.
    pub storm: Option<Burst>,
}

fn key(caller: &Caller, call: &Call, waste: Waste) -> u64 {
    let pod = caller.pod.as_deref().unwrap_or_default();
    let client = parts_hash(&[&caller.user, caller.program(), pod, &call.source]);
    match waste {
        Waste::Refused => client,
        _ => {
            client
                ^ parts_hash(&[&call.verb, &call.resource, &call.namespace])
                ^ u64::from(call.selectors)
        }
    }
}

impl State {
    /// Returns whether the request is a part of a storm.
    pub fn add(
        &mut self,
        request: &Request,
        call: &Call,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let (Request { caller, completed, .. }, Some(waste)) = (request, call.waste) else {
            return false;
        };
        let rates = &context.config.thresholds.request_storm;
        let then = Now { steady: context.now.steady_at(*completed), wall: *completed };
        let is_too_old = context.scope.mode == Mode::Live
            && context.now.age_of(*completed) > longest_window(rates);
        // What Plumbline may not read is a gap already.
        let is_own = waste == Waste::Refused && caller.program() == OWN_NAME;
        if is_too_old || is_own || !context.covers_account(&caller.user) {
            return false;
        }
        let key = key(caller, call, waste);
        if let Some(repeats) = self.repeats.get_mut(&key) {
            return repeats.add(call, (1, Duration::ZERO), then, rates);
        }
        let Some(so_far) = self.count(key, then.steady, rates, counters) else { return false };
        let rank = |_: &u64, it: &Repeats| {
            Rank::by((it.storm.is_some(), it.series.count())).matters_if(it.storm.is_some())
        };
        let repeats = self.repeats.entry(key, counters, rank).or_insert(Repeats {
            waste,
            caller: caller.clone(),
            source: call.source.clone(),
            namespace: call.namespace.clone(),
            targets: BTreeSet::new(),
            code: 0,
            is_from_one_version: false,
            version: 0,
            series: Series::default(),
            last: then.steady,
            storm: None,
        });
        repeats.add(call, so_far, then, rates)
    }

    /// Gives the count so far and the time that it took, once that is worth a series.
    fn count(
        &mut self,
        key: u64,
        at: Steady,
        rates: &[Rate],
        counters: &mut Counters,
    ) -> Option<(u32, Duration)> {
        let needed = rates.iter().map(|rate| rate.changes).min()? / PART_OF_A_STORM;
        let slowest = rates.iter().map(|rate| rate.within / rate.changes).max()?;
        let (since, count) =
            self.recent.entry(key, counters, |_, (_, count)| Rank::by(*count)).or_insert((at, 0));
        if at.since(*since).max(since.since(at)) > 2 * slowest * needed {
            (*since, *count) = (at, 0);
        }
        *count += 1;
        let so_far = (*count, at.since(*since));
        (*count >= needed).then(|| self.recent.remove(&key)).map(|_| so_far)
    }

    /// A saved log is judged whole, however old it is.
    pub fn expire(&mut self, context: &Context) {
        if context.scope.mode == Mode::Live {
            let (now, window) =
                (context.now.steady, longest_window(&context.config.thresholds.request_storm));
            self.recent.retain(|_, (since, _)| now.since(*since) < window);
            self.repeats.retain(|_, repeats| now.since(repeats.last) < window);
        }
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.repeats.save(saver, PART);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        Self { repeats: restorer.take(PART), ..Self::default() }
    }
}

impl Repeats {
    fn add(
        &mut self,
        call: &Call,
        (count, over): (u32, Duration),
        now: Now,
        rates: &[Rate],
    ) -> bool {
        // Each API server has a log of its own, so time starts over with the next file.
        if self.last.since(now.steady) > longest_window(rates) {
            (self.series, self.last) = (Series::default(), now.steady);
        }
        self.last = self.last.max(now.steady);
        self.series.add(count.into(), over, now, rates);
        let has_same_version = std::mem::replace(&mut self.version, call.version) == call.version;
        (self.code, self.is_from_one_version) = (call.code, has_same_version && call.version != 0);
        if self.targets.len() < MAX_TARGETS {
            self.targets.insert((call.verb.clone(), call.resource.clone()));
        }
        let Some(burst) = self.series.current_burst(rates, now.steady) else { return false };
        self.storm = Some(match self.storm {
            Some(so_far) if so_far.first <= now.steady && burst.first <= so_far.ends => {
                Burst { count: so_far.count + u64::from(count), first: so_far.first, ..burst }
            }
            Some(later) if later.first > now.steady => later,
            _ => burst,
        });
        true
    }

    /// A tool that tries every resource once is refused often, and does not repeat itself.
    pub fn is_survey(&self) -> bool {
        self.targets.len() >= MAX_TARGETS
    }
}
