//! OpenShift's APIRequestCount.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::decode::json::{List, OrEmpty, Text};
use crate::decode::metadata::Metadata;
use crate::k8s::removals;
use crate::model::Name;
use crate::model::api_use::{ApiCounts, ApiName, CountedCaller};
use crate::model::object::Detail;

const HOURS: usize = 24;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawCounts<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    status: OrEmpty<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    removed_in_release: Text<'a>,
    current_hour: OrEmpty<Hour<'a>>,
    last24h: List<Hour<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hour<'a> {
    #[serde(borrow)]
    by_node: List<Node<'a>>,
    request_count: OrEmpty<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node<'a> {
    #[serde(borrow)]
    by_user: List<User<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct User<'a> {
    #[serde(borrow)]
    username: Text<'a>,
    user_agent: Text<'a>,
    request_count: OrEmpty<u64>,
    by_verb: List<Verb<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Verb<'a> {
    #[serde(borrow)]
    verb: Text<'a>,
}

impl<'a> RawCounts<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        let counts = ApiName::parse(&self.metadata.name).and_then(|api| self.status.counts(api));
        (self.metadata, counts.map_or(Detail::None, |counts| Detail::ApiCounts(Box::new(counts))))
    }
}

impl Status<'_> {
    fn counts(&self, api: ApiName) -> Option<ApiCounts> {
        let listed = || api.removal().map(|removal| removal.removed_in);
        let removed_in = self.removed_in_release.parse().ok().or_else(listed);
        // A CRD may deprecate any version, but keeping the counts of every stable API costs too much.
        let may_be_deprecated = removals::is_unstable(&api.version)
            || removals::is_listed(&api.group, &api.version, &api.resource);
        if removed_in.is_none() && !may_be_deprecated {
            return None;
        }
        let mut callers: BTreeMap<Option<Name>, CountedCaller> = BTreeMap::new();
        let mut current_slots = 0;
        // `currentHour` is a copy of one slot, so it is never added to them.
        let has_history = self.last24h.iter().any(|hour| *hour.request_count > 0);
        let hours =
            if has_history { &self.last24h[..] } else { std::slice::from_ref(&*self.current_hour) };
        for (slot, hour) in hours.iter().take(HOURS).enumerate() {
            if *hour.request_count == *self.current_hour.request_count {
                current_slots |= 1 << slot;
            }
            let mut unlisted = *hour.request_count;
            for user in hour.by_node.iter().flat_map(|node| node.by_user.iter()) {
                unlisted = unlisted.saturating_sub(*user.request_count);
                let caller = callers.entry(Some(user.username.name())).or_default();
                add(caller, slot, *user.request_count);
                caller.agents.extend(user.user_agent.name_if_any());
                caller
                    .verbs
                    .extend(user.by_verb.iter().filter_map(|count| count.verb.name_if_any()));
            }
            if unlisted > 0 {
                add(callers.entry(None).or_default(), slot, unlisted);
            }
        }
        let named = |(user, mut caller): (Option<Name>, CountedCaller)| {
            for list in [&mut caller.agents, &mut caller.verbs] {
                list.sort();
                list.dedup();
                list.shrink_to_fit();
            }
            CountedCaller { user, ..caller }
        };
        Some(ApiCounts {
            api,
            removed_in,
            current_slots,
            callers: callers.into_iter().map(named).collect(),
        })
    }
}

fn add(caller: &mut CountedCaller, slot: usize, requests: u64) {
    if let Some(total) = caller.by_hour.get_mut(slot) {
        *total = total.saturating_add(requests.try_into().unwrap_or(u32::MAX));
    }
}
