//! Links a rollout to the write to a ConfigMap or Secret that started it.

use std::cell::OnceCell;
use std::time::Duration;

use hashbrown::HashMap;

use super::changes::{Changes, Link, Rollout, TimeSource, Trigger};
use super::{State, workload};
use crate::activity::{Queue, limits};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::clock::WATCH_REORDERING;
use crate::k8s::resources::{CONFIG_MAPS, SECRETS};
use crate::model::object::{ConfigWrite, Detail};
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::template::{ConfigKind, ConfigRef, Template};
use crate::model::time::Steady;

/// How long an operator may take to react to a change.
const REACTS_WITHIN: Duration = Duration::from_secs(60);

struct Write {
    at: Steady,
    version: u32,
    link: Link,
}

/// The writes of the last two minutes.
#[derive(Default)]
pub struct ConfigWrites(Queue<Write, limits::ConfigWrites>);

/// The same writes, arranged for many look-ups.
struct RecentWrites<'a> {
    by_version: HashMap<u32, &'a Write>,
    by_name: HashMap<(&'a str, &'a str), Vec<&'a Write>>,
}

/// For rollouts from before the start, of which only each config's last write is known.
pub struct LastWrites<'a, 's> {
    context: Context<'a>,
    index: &'s Index<'a>,
    by_version: OnceCell<HashMap<(&'a str, u32), Entry<'a>>>,
}

impl State {
    pub(super) fn link_watched(&mut self, context: &Context) {
        if self.unlinked.is_empty() {
            return;
        }
        let recent = self.config_writes.arrange();
        self.unlinked.retain(|uid| {
            let Some((entry, workload)) = workload(*uid, context.cluster) else { return false };
            let Some(changes) = self.workloads.get_mut(uid) else { return false };
            let (mut previous, mut last_trigger) = (None, None);
            for rollout in &mut changes.edit().rollouts {
                if rollout.seen_at().is_some()
                    && !rollout.link.as_ref().is_some_and(|link| link.exact)
                {
                    let namespace = entry.object.namespace();
                    let link = recent.link(rollout, previous, namespace, &workload.template);
                    rollout.link = link.or(rollout.link.take());
                }
                if let Some(Link { trigger, .. }) = &mut rollout.link {
                    // Equal triggers share their names, which are then compared by address.
                    last_trigger.take_if(|last| last != trigger);
                    *trigger = last_trigger.get_or_insert_with(|| trigger.clone()).clone();
                }
                previous = Some(rollout.at);
            }
            previous.is_some_and(|latest| context.now.steady <= latest.plus(WATCH_REORDERING))
        });
    }
}

impl ConfigWrites {
    pub fn add(&mut self, entry: Entry, write: &ConfigWrite, now: Steady, counters: &mut Counters) {
        self.0.expire(|write| now.since(write.at) > REACTS_WITHIN * 2);
        let link = link_to(entry, write, Some(now), false);
        self.0.push(Write { at: now, version: write.version, link }, counters);
    }

    fn arrange(&self) -> RecentWrites<'_> {
        let (mut by_version, mut by_name) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for write in self.0.iter() {
            let Trigger { namespace, config } = &write.link.trigger;
            by_name.entry((namespace.as_str(), config.name.as_str())).or_default().push(write);
            by_version.insert(write.version, write);
        }
        RecentWrites { by_version, by_name }
    }
}

impl RecentWrites<'_> {
    /// `previous` is the time of the rollout before: one write explains one rollout.
    fn link(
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
        used.filter(|write| previous <= Some(write.at) && may_start(write.at, rollout))
            .min_by_key(|write| (write.at.since(rollout.at), rollout.at.since(write.at)))
            .map(|write| write.link.clone())
    }
}

impl<'a, 's> LastWrites<'a, 's> {
    pub fn new(context: Context<'a>, index: &'s Index<'a>) -> Self {
        Self { context, index, by_version: OnceCell::new() }
    }

    pub fn link_unwatched(&self, changes: &mut Changes, namespace: &'a str, template: &Template) {
        let mut described = (changes.rollouts.iter_mut().rev())
            .filter(|it| it.time_source != TimeSource::Watched && it.difference.is_some());
        let Some(last) = described.next() else { return };
        last.link = self.link(last, namespace, template);
        // The same field points to the same trigger, though not to the same write.
        let is_in_last = |key| last.fields().iter().any(|changed| changed.key == key);
        for earlier in
            described.filter(|it| it.fields().iter().any(|changed| is_in_last(changed.key)))
        {
            earlier.link = last.link.clone().map(|link| Link { manager: None, at: None, ..link });
        }
    }

    fn link(&self, rollout: &Rollout, namespace: &'a str, template: &Template) -> Option<Link> {
        let copied = written(rollout).filter_map(|value| self.with_version(namespace, value));
        let used = (template.configs.iter())
            .filter_map(|config| self.index.named(config.kind.resource(), namespace, &config.name));
        let links = copied.chain(used).filter_map(|entry| {
            let Detail::Config(write) = &entry.object.detail else { return None };
            let exact = written(rollout).any(|value| value == write.version);
            let changed = (write.at.wall())
                .filter(|at| Some(*at) > entry.object.created())
                .map(|at| self.context.now.steady_at(at));
            let link = link_to(entry, write, changed, exact);
            let just_before = changed.is_some_and(|at| may_start(at, rollout));
            (exact || (just_before && template.configs.contains(&link.trigger.config)))
                .then_some(link)
        });
        links.min_by_key(|link| (!link.exact, link.trigger.clone()))
    }

    fn with_version(&self, namespace: &'a str, version: u32) -> Option<Entry<'a>> {
        let by_version = self.by_version.get_or_init(|| {
            let configs = [CONFIG_MAPS, SECRETS].map(|it| self.context.cluster.entries(it));
            let keyed = configs.into_iter().flatten().filter_map(|entry| {
                let Detail::Config(write) = &entry.object.detail else { return None };
                Some(((entry.object.namespace().as_str(), write.version), entry))
            });
            keyed.collect()
        });
        by_version.get(&(namespace, version)).copied()
    }
}

/// Whether a write at that time can have started the rollout. It may be seen after its effect.
fn may_start(at: Steady, rollout: &Rollout) -> bool {
    rollout.at.since(at) <= REACTS_WITHIN && at <= rollout.at.plus(WATCH_REORDERING)
}

fn link_to(entry: Entry, write: &ConfigWrite, at: Option<Steady>, exact: bool) -> Link {
    let kind = if entry.api.kind == "Secret" { ConfigKind::Secret } else { ConfigKind::ConfigMap };
    let config = ConfigRef { kind, name: (*entry.object.name).into() };
    let trigger = Trigger { namespace: entry.object.namespace().clone(), config };
    Link { trigger, manager: write.manager.clone(), at, exact }
}

/// The hashes of the values that a rollout put into the template.
fn written(rollout: &Rollout) -> impl Iterator<Item = u32> {
    rollout.fields().iter().filter_map(|changed| changed.value)
}
