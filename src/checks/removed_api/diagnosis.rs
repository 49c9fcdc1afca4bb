//! When an API goes, and what kind of client calls it.

use std::collections::{BTreeMap, BTreeSet};

use super::usage::{Use, Uses};
use crate::checks::Context;
use crate::checks::callers::Trace;
use crate::finding::Severity;
use crate::k8s::release::Release;
use crate::k8s::removals;
use crate::k8s::resources::API_REQUEST_COUNTS;
use crate::model::object::Detail;

/// No program is written against this many deprecated APIs; it reads whatever discovery offers.
const SURELY_FOLLOWS_DISCOVERY: usize = 5;
/// Fewer than that count too, if they are nearly all that the server has.
const MAY_FOLLOW_DISCOVERY: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Past,
    NextRelease,
    LaterRelease,
    /// It is deprecated, and no release is named.
    Undated,
}

pub enum Client {
    Unknown,
    /// It is written against this API version.
    Fixed(Trace),
    FollowsDiscovery(Trace),
}

pub struct Diagnosis {
    pub removal: Removal,
    pub client: Client,
}

impl Removal {
    pub fn of_use(used: &Use, context: &Context) -> Self {
        if used.unserved { Self::Past } else { Self::of(used.removed_in, context) }
    }

    pub fn of(removed_in: Option<Release>, context: &Context) -> Self {
        let Some(release) = removed_in else { return Self::Undated };
        let is_past = context.config.target_version.is_none()
            && context.cluster.catalog.server.is_some_and(|server| release <= server);
        if is_past {
            Self::Past
        } else if context.target().is_none_or(|target| release <= target) {
            Self::NextRelease
        } else {
            Self::LaterRelease
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Past => "already-removed",
            Self::NextRelease => "next-release",
            Self::LaterRelease => "later-release",
            Self::Undated => "deprecated-version",
        }
    }

    /// The reason where the evidence is an object or a file, and not a call.
    pub fn reason_of_record(self) -> &'static str {
        if self == Self::Undated { self.reason() } else { "manifest" }
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::Past | Self::NextRelease => Severity::Warning,
            Self::LaterRelease | Self::Undated => Severity::Info,
        }
    }
}

impl Diagnosis {
    pub fn severity(&self) -> Severity {
        match self.client {
            Client::FollowsDiscovery(_) => Severity::Info,
            _ => self.removal.severity(),
        }
    }
}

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
