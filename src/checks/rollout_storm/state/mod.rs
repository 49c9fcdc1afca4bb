//! Each workload's recent changes, and how they are learnt.
//!
//! | File | Learns |
//! |---|---|
//! | `watch.rs` | What watches show of workloads and their pods |
//! | `revisions.rs` | The rollouts that no watch showed |
//! | `templates.rs` | What those changed |
//! | `triggers.rs` | The write to a ConfigMap or Secret that started a rollout |

mod changes;
mod difference;
mod revisions;
mod templates;
mod triggers;
mod watch;

use std::cmp::Reverse;

use hashbrown::HashSet;

use crate::activity::{Rank, Table, address, limits, longest_window};
use crate::checkpoint::{Restorer, Saver};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::WORKLOADS;
use crate::model::catalog::Resolution;
use crate::model::cluster::Cluster;
use crate::model::object::Object;
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::workload::Workload;
use crate::sweep::Sweep;
pub use changes::{
    Changes, CustomOwner, Failure, Link, Rollout, Scaling, TimeSource, Trigger, burst_of,
};
pub use difference::Difference;
use triggers::ConfigWrites;

const PART: &str = "rollout-storm/histories";
/// Losing this many changes opens a gap. A release and its rollback are two.
const NOTABLE_CHANGES: usize = 3;

#[derive(Default)]
pub struct State {
    pub workloads: Table<Uid, Changes, limits::RolloutHistories>,
    /// Rises when a config or a workload comes or goes, or a workload uses other configs.
    pub configs_version: u64,
    config_writes: ConfigWrites,
    /// Workloads with a past that the watch did not see.
    unrecovered: HashSet<Uid>,
    /// Workloads with a rollout whose trigger may still be seen.
    unlinked: HashSet<Uid>,
    /// The last sweep in which every workload's view was current: where a gap began.
    last_current: Steady,
}

impl State {
    /// Adds what only a sweep can learn, and drops what has expired. Returns the storming workloads
    /// whose templates are worth waiting for.
    pub fn refresh(&mut self, sweep: &mut Sweep) -> HashSet<Uid> {
        let (context, now) = (sweep.context, sweep.context.now.steady);
        if !WORKLOADS.iter().any(|resource| context.cluster.coverage.is_behind(resource, "")) {
            self.last_current = now;
        }
        self.recover(&context, sweep.counters);
        self.link_watched(&context);
        let window = longest_window(&context.config.thresholds.rollout_storm);
        self.workloads.retain(|_, changes| changes.keep_within(window, now));
        self.read_templates(sweep)
    }

    pub fn save(&mut self, saver: &mut Saver) {
        if self.workloads.needs_saving(saver) {
            // What was only counted from revisions can be counted again.
            let is_worth_saving = |rollout: &Rollout| {
                rollout.time_source == TimeSource::Watched || rollout.difference.is_some()
            };
            let mut workloads = Vec::from_iter(self.workloads.iter().filter(|(_, changes)| {
                changes.last_scaling.is_some() || changes.rollouts.iter().any(is_worth_saving)
            }));
            workloads.sort_by_key(|(_, changes)| Reverse(changes.count()));
            saver.put(PART, workloads);
        }
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        let mut workloads: Vec<(Uid, Changes)> = restorer.take(PART);
        for (_, changes) in &mut workloads {
            changes.is_restored = true;
            // Lets them share their fields again.
            for rollout in std::mem::take(&mut changes.rollouts) {
                changes.add(rollout);
            }
        }
        self.workloads = Table::from_iter(workloads);
    }

    fn open(&mut self, uid: Uid, address: u64, counters: &mut Counters) -> &mut Changes {
        let entry = self.workloads.entry(uid, counters, |_, changes| {
            Rank::by(changes.count()).matters_if(changes.count() >= NOTABLE_CHANGES)
        });
        let changes = entry.or_default().edit();
        changes.address = address;
        changes
    }

    /// For the custom owner of this revision.
    fn open_custom(
        &mut self,
        revision: &Object,
        cluster: &Cluster,
        counters: &mut Counters,
    ) -> Option<&mut Changes> {
        let (owner, namespace) = (revision.custom_controller()?, revision.namespace());
        let (resource, home) = match cluster.catalog.resolve(&owner.api_version, &owner.kind) {
            Resolution::Served(api) => {
                (api.resource.clone(), if api.namespaced { namespace.as_str() } else { "" })
            }
            // kubectl takes a kind too.
            _ => (owner.kind.to_lowercase().into(), namespace.as_str()),
        };
        let changes = self.open(owner.uid, address(&resource, home, &owner.name), counters);
        changes.custom.get_or_insert_with(|| {
            Box::new(CustomOwner {
                reference: owner.clone(),
                namespace: namespace.clone(),
                resource,
                generation: None,
                is_not_rolling: false,
            })
        });
        Some(changes)
    }
}

pub fn workload(uid: Uid, cluster: &Cluster) -> Option<(Entry<'_>, &Workload)> {
    let entry = WORKLOADS.iter().find_map(|resource| cluster.get(resource, uid))?;
    Some((entry, entry.object.workload()?))
}
