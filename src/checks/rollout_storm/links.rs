//! Links a rollout to the ConfigMap or Secret whose change started it.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;

use super::history::Rollout;
use super::trigger::{Link, Trigger};
use crate::checks::Sweep;
use crate::k8s::clock::WATCH_REORDERING;
use crate::model::cluster::Cluster;
use crate::model::object::{ConfigWrite, Detail};
use crate::model::table::Entry;
use crate::model::template::{ConfigKind, ConfigRef, Template};
use crate::model::time::Steady;

/// How long an operator may take to react to a change.
const REACTS_WITHIN: Duration = Duration::from_secs(60);
const MAX_WRITES: usize = 10_000;

struct Write {
    at: Steady,
    version: u32,
    link: Link,
}

/// The writes of the last minute or so.
#[derive(Default)]
pub struct Writes(VecDeque<Write>);

/// The same writes, arranged for many look-ups.
pub struct Recent<'a> {
    by_version: HashMap<u32, &'a Write>,
    by_name: HashMap<(&'a str, &'a str), Vec<&'a Write>>,
}

fn link_to(entry: Entry, write: &ConfigWrite, at: Option<Steady>, exact: bool) -> Link {
    let kind = if entry.api.kind == "Secret" { ConfigKind::Secret } else { ConfigKind::ConfigMap };
    let config = ConfigRef { kind, name: (*entry.object.name).into() };
    Link {
        trigger: Trigger { namespace: entry.object.namespace().clone(), config },
        manager: write.manager.clone(),
        at,
        exact,
    }
}

/// The hashes of the values that a rollout put into the template.
fn written(rollout: &Rollout) -> impl Iterator<Item = u32> {
    let touched = rollout.difference.iter().flat_map(|difference| &difference.touched);
    touched.filter_map(|touched| touched.value)
}

impl Writes {
    /// Returns whether a write that still mattered had to make room.
    pub fn add(&mut self, entry: Entry, write: &ConfigWrite, now: Steady) -> bool {
        while self.0.pop_front_if(|write| now.since(write.at) > REACTS_WITHIN * 2).is_some() {}
        self.0.push_back(Write {
            at: now,
            version: write.version,
            link: link_to(entry, write, Some(now), false),
        });
        self.0.len() > MAX_WRITES && self.0.pop_front().is_some()
    }

    pub fn recent(&self) -> Recent<'_> {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for write in &self.0 {
            let trigger = &write.link.trigger;
            by_name
                .entry((trigger.namespace.as_str(), trigger.config.name.as_str()))
                .or_default()
                .push(write);
        }
        Recent { by_version: self.0.iter().map(|write| (write.version, write)).collect(), by_name }
    }
}

impl Recent<'_> {
    /// `previous` is the time of the rollout before: one write explains one rollout.
    pub fn link(
        &self,
        rollout: &Rollout,
        previous: Option<Steady>,
        namespace: &str,
        template: &Template,
    ) -> Option<Link> {
        if let Some(write) = written(rollout).find_map(|value| self.by_version.get(&value)) {
            return Some(Link { exact: true, ..write.link.clone() });
        }
        let used = template.configs.iter().flat_map(|config| {
            let writes = self.by_name.get(&(namespace, config.name.as_str())).into_iter().flatten();
            writes.filter(move |write| write.link.trigger.config == *config)
        });
        let fits = |write: &&&Write| {
            previous.is_none_or(|previous| write.at >= previous)
                && rollout.at.since(write.at) <= REACTS_WITHIN
                && write.at <= rollout.at.plus(WATCH_REORDERING)
        };
        used.filter(fits)
            .min_by_key(|write| (write.at.since(rollout.at), rollout.at.since(write.at)))
            .map(|write| write.link.clone())
    }
}

/// For rollouts from before the start, of which only each config's last write is known.
pub struct LastWrites<'a> {
    cluster: &'a Cluster,
    by_version: OnceCell<HashMap<(&'a str, u32), Entry<'a>>>,
}

impl<'a> LastWrites<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        Self { cluster, by_version: OnceCell::new() }
    }

    fn with_version(&self, namespace: &'a str, version: u32) -> Option<Entry<'a>> {
        let by_version = self.by_version.get_or_init(|| {
            let kinds = [ConfigKind::ConfigMap, ConfigKind::Secret].into_iter();
            let configs = kinds.flat_map(|kind| self.cluster.entries(kind.resource()));
            let keyed = configs.filter_map(|entry| match &entry.object.detail {
                Detail::Config(write) => {
                    Some(((entry.object.namespace().as_str(), write.version), entry))
                }
                _ => None,
            });
            keyed.collect()
        });
        by_version.get(&(namespace, version)).copied()
    }

    pub fn link(
        &self,
        rollout: &Rollout,
        namespace: &'a str,
        template: &Template,
        sweep: &Sweep<'a, '_>,
    ) -> Option<Link> {
        let context = &sweep.context;
        let copied = written(rollout).filter_map(|value| self.with_version(namespace, value));
        let used = (template.configs.iter()).filter_map(|config| {
            sweep.index.named(config.kind.resource(), namespace, &config.name)
        });
        let links = copied.chain(used).filter_map(|entry| {
            let Detail::Config(write) = &entry.object.detail else { return None };
            let exact = written(rollout).any(|value| value == write.version);
            let changed = (write.at.wall())
                .filter(|at| Some(*at) > entry.object.created())
                .map(|at| context.now.steady_at(at));
            let link = link_to(entry, write, changed, exact);
            let just_before = changed.is_some_and(|at| {
                rollout.at.since(at) <= REACTS_WITHIN && at <= rollout.at.plus(WATCH_REORDERING)
            });
            (exact || (just_before && template.configs.contains(&link.trigger.config)))
                .then_some(link)
        });
        links.min_by_key(|link| (!link.exact, link.trigger.clone()))
    }
}
