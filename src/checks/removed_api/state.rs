//! Who calls which API, gathered from three sources.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::{DurationRound, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

use crate::activity::limits::{ApiCallers, Limit};
use crate::activity::{Identity, Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::config::Config;
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::finding::text::Text;
use crate::k8s::control_plane::program;
use crate::k8s::release::Release;
use crate::k8s::resources::API_REQUEST_COUNTS;
use crate::model::Name;
use crate::model::api_use::{ApiCounts, ApiName, ServerCount};
use crate::model::object::Detail;
use crate::model::request::{ApiCall, Caller, Request};
use crate::model::time::Wall;

const MAX_VERBS: usize = 12;
/// Enough for the totals of several API servers behind one address.
const MAX_READINGS: usize = 8;

const CALLERS: &str = "removed-api/callers";
const READINGS: &str = "removed-api/readings";

/// An API and the user who calls it; an empty user is unknown.
pub type Uses = BTreeMap<(ApiName, Name), Use>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Use {
    /// `None` for an API that is deprecated with no removal planned.
    pub removed_in: Option<Release>,
    pub caller: Caller,
    pub verbs: BTreeSet<Name>,
    pub requests: u64,
    pub first: Wall,
    pub last: Wall,
    pub source: Source,
    /// The latest call was answered 404.
    pub unserved: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Audit,
    /// Exact only to the hour.
    RequestCount,
    ServerMetric,
}

#[derive(Default)]
pub struct Usage {
    audited: Table<(ApiName, Name), Use, ApiCallers>,
    /// From the API server's metric, each with the latest totals that it has shown.
    metered: Table<ApiName, (Vec<u64>, Use), ApiCallers>,
    /// The first reading comes before discovery, which is needed to judge it.
    early: Vec<ServerCount>,
}

/// The control plane calls every API that is served, and is upgraded with it.
fn is_left_out(user: &str, agent: Option<&str>, config: &Config) -> bool {
    match Identity::of_user(user, agent, config) {
        Identity::ControlPlane => true,
        Identity::Node if program(agent) == "kubelet" => true,
        _ => program(agent) == "plumbline",
    }
}

impl Usage {
    /// Returns whether it differs from the earlier calls of that user to that API.
    pub fn add_call(
        &mut self,
        request: &Request,
        call: &ApiCall,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let user = request.caller.effective_user();
        if !call.removed_in.is_none_or(Release::is_kubernetes)
            || is_left_out(user, request.caller.agent.as_deref(), context.config)
        {
            return false;
        }
        let key = (call.api.clone(), user.clone());
        let mut is_new = !self.audited.contains_key(&key);
        // The callers that block the earliest release stay.
        let rank = |(_, user): &(ApiName, Name), used: &Use| {
            Rank::by(used.removed_in.map(Reverse)).matters_if(context.covers_account(user))
        };
        let new = || Use::new(call.removed_in, Source::Audit, request.completed);
        let known = self.audited.entry(key, counters, rank).or_insert_with(new);
        known.requests += 1;
        known.first = known.first.min(request.received);
        if known.verbs.len() < MAX_VERBS {
            is_new |= known.verbs.insert(call.verb.clone());
        }
        if request.completed >= known.last {
            known.last = request.completed;
            known.caller = request.caller.clone();
            is_new |= known.unserved != call.unserved;
            known.unserved = call.unserved;
        }
        is_new
    }

    pub fn add_reading(
        &mut self,
        counts: &[ServerCount],
        context: &Context,
        counters: &mut Counters,
    ) {
        if context.cluster.catalog.types().is_empty() {
            self.early = counts.iter().take(ApiCallers::ENTRIES).cloned().collect();
            return;
        }
        for count in counts.iter().filter(|count| count.removed_in.is_kubernetes()) {
            let verbs: Vec<_> = count
                .by_verb
                .iter()
                .filter(|(verb, calls)| {
                    *calls > 0 && !may_be_control_plane(&count.api, verb, context)
                })
                .collect();
            let total = verbs.iter().fold(0u64, |sum, (_, calls)| sum.saturating_add(*calls));
            // The metric stays set until the server restarts, so only a new total shows new calls.
            let known = self.metered.get(&count.api);
            if total == 0 || known.is_some_and(|(totals, _)| totals.contains(&total)) {
                continue;
            }
            let new = Use::new(Some(count.removed_in), Source::ServerMetric, context.now.wall);
            let rank = |_: &ApiName, (_, used): &(Vec<u64>, Use)| Rank::by(used.last);
            let entry = self.metered.entry(count.api.clone(), counters, rank);
            let (totals, known) = entry.or_insert((Vec::new(), new));
            totals.truncate(MAX_READINGS);
            totals.insert(0, total);
            known.last = context.now.wall;
            known.requests = total;
            known.verbs = verbs.into_iter().map(|(verb, _)| verb.clone()).collect();
        }
    }

    /// Every use within the window.
    pub fn current(&mut self, context: &Context, counters: &mut Counters) -> Uses {
        let early = std::mem::take(&mut self.early);
        self.add_reading(&early, context, counters);
        let window = context.config.thresholds.api_use_window;
        let is_recent = |it: &Use| context.is_offline() || context.now.age_of(it.last) < window;
        self.audited.retain(|_, it| is_recent(it));
        let mut uses = Uses::clone(&self.audited);
        let mut counted = BTreeSet::new();
        for entry in context.cluster.entries(API_REQUEST_COUNTS) {
            if let Detail::ApiCounts(counts) = &entry.object.detail
                && counts.removed_in.is_none_or(Release::is_kubernetes)
            {
                add_counts(&mut uses, counts, context.config, context.now.wall);
                counted.insert(&counts.api);
            }
        }
        // The metric has the same requests as an APIRequestCount, with the control plane's among them.
        let metered =
            self.metered.iter().filter(|(api, (_, it))| is_recent(it) && !counted.contains(api));
        uses.extend(metered.map(|(api, (_, it))| ((api.clone(), Name::new()), it.clone())));
        // An unknown caller adds nothing where some are named.
        let named: BTreeSet<ApiName> =
            uses.keys().filter(|(_, user)| !user.is_empty()).map(|(api, _)| api.clone()).collect();
        uses.retain(|(api, user), _| !user.is_empty() || !named.contains(api));
        uses
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.audited.save(saver, CALLERS);
        self.metered.save(saver, READINGS);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.audited = restorer.take(CALLERS);
        self.metered = restorer.take(READINGS);
    }
}

impl Use {
    /// `None` for an unknown client.
    pub fn user(&self) -> Option<Text> {
        let user = self.caller.effective_user();
        (!user.is_empty()).then(|| Text::user(user))
    }

    fn new(removed_in: Option<Release>, source: Source, at: Wall) -> Self {
        let (caller, verbs) = Default::default();
        Self {
            removed_in,
            caller,
            verbs,
            requests: 0,
            first: at,
            last: at,
            source,
            unserved: false,
        }
    }
}

/// The metric names no caller, and the control plane itself sweeps each resource's first version.
fn may_be_control_plane(api: &ApiName, verb: &str, context: &Context) -> bool {
    let mut types = context.cluster.catalog.types().iter();
    let is_first_version = types.any(|it| {
        it.group == api.group && it.plural == api.resource && it.version() == api.version
    });
    is_first_version
        && (["list", "watch", "deletecollection"].contains(&verb)
            || api.group == "flowcontrol.apiserver.k8s.io")
}

fn add_counts(uses: &mut Uses, counts: &ApiCounts, config: &Config, now: Wall) {
    let window = config.thresholds.api_use_window;
    // Slots are hours of the day on the server's clock, which need not be UTC.
    let backwards = || (0..24).map(|ago| (now.hour() + 24 - ago) % 24);
    let current =
        backwards().find(|slot| counts.current_slots & (1 << slot) != 0).unwrap_or(now.hour());
    let this_hour = now.duration_trunc(TimeDelta::hours(1)).unwrap_or(now);
    for counted in &counts.callers {
        let user = counted.user.clone().unwrap_or_default();
        // One account can serve both a controller and a person.
        let agent =
            counted.agents.iter().find(|agent| !is_left_out(&user, Some(agent.as_str()), config));
        if agent.is_none() && (!counted.agents.is_empty() || is_left_out(&user, None, config)) {
            continue;
        }
        let by_age = (0..)
            .zip(counted.by_hour)
            .map(|(slot, requests): (u32, u32)| ((current + 24 - slot) % 24, requests));
        let hours: Vec<_> = by_age
            .filter(|(ago, requests)| {
                *requests > 0 && Duration::from_secs(u64::from(*ago) * 3600) < window
            })
            .collect();
        let times = || hours.iter().map(|(ago, _)| this_hour - TimeDelta::hours((*ago).into()));
        let (Some(first), Some(last)) = (times().min(), times().max()) else { continue };
        let known = uses.entry((counts.api.clone(), user.clone())).or_insert_with(|| Use {
            caller: Caller { user, agent: agent.cloned(), ..Caller::default() },
            ..Use::new(counts.removed_in, Source::RequestCount, last)
        });
        // Both sources count the same requests.
        known.requests =
            known.requests.max(hours.iter().map(|(_, requests)| u64::from(*requests)).sum());
        known.first = known.first.min(first);
        known.verbs.extend(counted.verbs.iter().cloned());
    }
}
