//! What kind of client calls an API, and which of the objects' records are its own.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::fate::{Fate, Removal, Replacement, api_object};
use super::records::Writes;
use crate::activity::Trace;
use crate::checks::removed_api::state::{Source, Use, Uses};
use crate::context::Context;
use crate::evidence::Investigation;
use crate::finding::text::text;
use crate::finding::{EvidenceSource, MAX_RELATED};
use crate::k8s::clock::TIMESTAMP_PRECISION;
use crate::k8s::control_plane::tool;
use crate::k8s::release::Release;
use crate::k8s::removals;
use crate::k8s::resources::API_REQUEST_COUNTS;
use crate::model::Name;
use crate::model::api_use::ApiName;
use crate::model::object::Detail;
use crate::model::time::Wall;

/// No program is written against this many deprecated APIs; it reads whatever discovery offers.
const SURELY_FOLLOWS_DISCOVERY: usize = 5;
/// Fewer than that count too, if they are nearly all that the server has.
const MAY_FOLLOW_DISCOVERY: usize = 3;
/// Many unrelated clients go by these names.
const COMMON_PROGRAMS: [&str; 6] =
    ["kubectl", "oc", "helm", "manager", "go-http-client", "openapi-generator"];
/// Among more callers than this, no single one is picked out.
const MAX_CANDIDATES: usize = 100;

/// One client's calls to one API.
pub struct Called<'u> {
    pub api: &'u ApiName,
    pub used: &'u Use,
    pub removal: Removal,
    pub replacement: Replacement,
    /// `None` for an unknown client.
    pub trace: Option<Trace>,
    /// It calls whatever discovery offers, and is not written against this version.
    pub follows_discovery: bool,
    /// The field managers under which it wrote.
    pub managers: BTreeSet<&'u Name>,
}

impl<'u> Called<'u> {
    pub fn diagnose(
        api: &'u ApiName,
        used: &'u Use,
        follows_discovery: bool,
        writes: &[&Writes<'u>],
        investigation: &mut Investigation,
    ) -> Self {
        let (context, index) = (investigation.context, investigation.index);
        cite_source(api, used, investigation);
        writes.iter().take(MAX_RELATED).for_each(|writes| writes.cite(investigation));
        let is_named = !used.caller.effective_user().is_empty();
        Self {
            api,
            used,
            removal: if used.unserved {
                Removal::Past
            } else {
                Removal::of(used.removed_in, &context)
            },
            replacement: Fate::of(api, &context, index)
                .map_or(Replacement::Unknown, |it| it.replacement),
            trace: is_named.then(|| investigation.trace(&used.caller)),
            follows_discovery,
            managers: writes.iter().filter_map(|writes| writes.manager).collect(),
        }
    }
}

fn cite_source(api: &ApiName, used: &Use, investigation: &mut Investigation) {
    let (user, release) = (used.user(), used.removed_in);
    match used.source {
        Source::Audit => {
            let text = match user {
                None => text!("A client with no user name called it"),
                Some(user) => text!({user} " called it" {used.unserved.then_some(", and got 404")}),
            };
            investigation.cite(EvidenceSource::Audit, api_object(api), text, Some(used.last));
        }
        Source::ServerMetric => {
            let text = text!("apiserver_requested_deprecated_apis lists it, with removed_release " {release});
            investigation.cite(EvidenceSource::Field, api_object(api), text, None);
        }
        Source::RequestCount => {
            let text = match (user, release) {
                (user, None) => text!("It lists " {user} " as a caller"),
                (None, _) => {
                    text!("It counts requests beyond its listed users, for an API that goes in " {release})
                }
                (user, _) => {
                    text!("It lists " {user} " as a caller, of an API that goes in " {release})
                }
            };
            if let Some(counts) =
                investigation.index.named(API_REQUEST_COUNTS, "", &api.to_string())
            {
                investigation.cite_field(counts, text);
            }
        }
    }
}

/// The users that only list and watch, and do so for many deprecated APIs.
pub fn discovery_followers<'a>(uses: &'a Uses, context: &Context) -> BTreeSet<&'a str> {
    let mut by_user: BTreeMap<&str, Vec<&Use>> = BTreeMap::new();
    for ((_, user), used) in uses {
        if !user.is_empty() && used.removed_in.is_some() {
            by_user.entry(user).or_default().push(used);
        }
    }
    let only_reads = |used: &&Use| {
        !used.unserved && used.verbs.iter().all(|verb| verb == "list" || verb == "watch")
    };
    by_user.retain(|_, all| all.len() >= MAY_FOLLOW_DISCOVERY && all.iter().all(only_reads));
    let served = context.cluster.catalog.types().iter().flat_map(|api| {
        api.versions
            .iter()
            .filter(|version| removals::find(&api.group, version, &api.plural).is_some())
    });
    let counted = context.cluster.entries(API_REQUEST_COUNTS).filter(|entry| {
        matches!(&entry.object.detail, Detail::ApiCounts(counts) if counts.removed_in.is_some_and(Release::is_kubernetes))
    });
    let deprecated = served.count().max(counted.count());
    by_user.retain(|_, all| {
        all.len() >= SURELY_FOLLOWS_DISCOVERY || (deprecated > 0 && all.len() * 4 >= deprecated * 3)
    });
    by_user.into_keys().collect()
}

type Candidates<'u> = Vec<(&'u Name, &'u Use)>;

/// The named callers, to which objects' records can be traced.
pub struct Callers<'u> {
    by_program: BTreeMap<(ApiName, String), Candidates<'u>>,
    audited_writers: BTreeMap<&'u ApiName, Candidates<'u>>,
}

impl<'u> Callers<'u> {
    /// A client that follows discovery is only `info`, and must not absorb a warning.
    pub fn new(uses: &'u Uses, followers: &BTreeSet<&str>) -> Self {
        let mut callers = Self { by_program: BTreeMap::new(), audited_writers: BTreeMap::new() };
        for ((api, user), used) in uses {
            if user.is_empty() || followers.contains(user.as_str()) {
                continue;
            }
            let key = (api.clone(), tool(used.caller.program()));
            callers.by_program.entry(key).or_default().push((user, used));
            if used.source == Source::Audit && writes_objects(used) {
                callers.audited_writers.entry(api).or_default().push((user, used));
            }
        }
        callers
    }

    /// The user that made these writes. A manager is named after the user agent unless the client
    /// chooses otherwise; then only the time of the write can tell.
    pub fn user_behind(&self, writes: &Writes) -> Option<&'u Name> {
        let tool = tool(writes.manager?);
        let latest = writes.times().max();
        let was_writing = |used: &Use| latest.is_some_and(|at| was_writing_at(used, at));
        let is_distinctive = !COMMON_PROGRAMS.contains(&tool.as_str());
        let namesakes = self.by_program.get(&(writes.api.clone(), tool));
        only(namesakes, was_writing)
            .or_else(|| only(namesakes, |_| is_distinctive))
            .or_else(|| only(self.audited_writers.get(&writes.api), was_writing))
    }
}

fn only<'u>(candidates: Option<&Candidates<'u>>, fits: impl Fn(&Use) -> bool) -> Option<&'u Name> {
    let few = candidates.filter(|all| all.len() <= MAX_CANDIDATES)?;
    let mut fitting = few.iter().filter(|(_, used)| fits(used));
    let (user, _) = fitting.next()?;
    fitting.next().is_none().then_some(*user)
}

fn writes_objects(used: &Use) -> bool {
    ["create", "update", "patch"].iter().any(|verb| used.verbs.contains(*verb))
}

/// A record's time is in whole seconds, and an APIRequestCount's in whole hours.
fn was_writing_at(used: &Use, at: Wall) -> bool {
    let late = if used.source == Source::Audit { TimeDelta::zero() } else { TimeDelta::hours(1) };
    writes_objects(used) && used.first < at + TIMESTAMP_PRECISION && at - used.last <= late
}
