//! Tells which writes were made by a caller that is reported already, so that it is reported once.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::usage::{Source, Use, Uses};
use super::writers::Writes;
use crate::k8s::clock::TIMESTAMP_PRECISION;
use crate::k8s::control_plane::program;
use crate::model::Name;
use crate::model::api_use::ApiName;
use crate::model::time::Wall;

/// Many unrelated clients go by these names.
const COMMON_PROGRAMS: [&str; 6] =
    ["kubectl", "oc", "helm", "manager", "go-http-client", "openapi-generator"];
/// Among more callers than this, no single one is picked out.
const MAX_CANDIDATES: usize = 100;

type Candidates<'u> = Vec<(&'u Name, &'u Use)>;

pub struct Overlap<'u> {
    by_program: BTreeMap<(ApiName, String), Candidates<'u>>,
    audited_writers: BTreeMap<&'u ApiName, Candidates<'u>>,
}

impl<'u> Overlap<'u> {
    /// A client that follows discovery is only `info`, and must not absorb a warning.
    pub fn new(uses: &'u Uses, followers: &BTreeSet<&str>) -> Self {
        let mut overlap = Self { by_program: BTreeMap::new(), audited_writers: BTreeMap::new() };
        for ((api, user), used) in uses {
            if user.is_empty() || followers.contains(user.as_str()) {
                continue;
            }
            let key = (api.clone(), tool(program(used.caller.agent.as_deref())));
            overlap.by_program.entry(key).or_default().push((user, used));
            if used.source == Source::Audit && writes_objects(used) {
                overlap.audited_writers.entry(api).or_default().push((user, used));
            }
        }
        overlap
    }

    /// The user that made these writes. A manager is named after the user agent unless the client
    /// chooses otherwise; then only the time of the write can tell.
    pub fn user_of(&self, writes: &Writes) -> Option<&'u Name> {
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

/// `kubectl-client-side-apply` is `kubectl`, and Helm's user agent has a capital.
fn tool(name: &str) -> String {
    if name.starts_with("kubectl-") { "kubectl".to_owned() } else { name.to_lowercase() }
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
