//! The checks, each in a folder with the same files:
//!
//! | File | Job |
//! |---|---|
//! | `mod.rs` | The descriptor, and `detect`, which picks the suspects |
//! | `diagnose.rs` | From a suspect and its evidence to a typed cause |
//! | `explain.rs` | That cause in words, with its fix |
//! | `state.rs` | What it keeps between sweeps, if anything |
//!
//! A part that has outgrown one file is a folder of the same name, and so is `detect`.

mod broken_reference;
mod broken_webhook;
mod event_storm;
mod force_delete;
mod orphaned_child;
mod removed_api;
mod request_storm;
mod rollout_storm;
mod runaway_growth;
mod stuck_deletion;
mod stuck_owner;
mod stuck_rollout;
mod write_loop;

use crate::activity::Input;
use crate::checkpoint::{Restorer, Saver};
use crate::config::Config;
use crate::context::Context;
use crate::finding::descriptor::Descriptor;
use crate::finding::snapshot::Counters;
use crate::sweep::Sweep;

/// In the order in which the manual and the reports list them. The results do not depend on it.
pub const ALL: &[Registration] = &[
    register::<broken_reference::BrokenReference>(&broken_reference::CHECK),
    register::<orphaned_child::OrphanedChild>(&orphaned_child::CHECK),
    register::<stuck_deletion::StuckDeletion>(&stuck_deletion::CHECK),
    register::<stuck_rollout::StuckRollout>(&stuck_rollout::CHECK),
    register::<stuck_owner::StuckOwner>(&stuck_owner::CHECK),
    register::<broken_webhook::BrokenWebhook>(&broken_webhook::CHECK),
    register::<force_delete::ForceDelete>(&force_delete::CHECK),
    register::<rollout_storm::RolloutStorm>(&rollout_storm::CHECK),
    register::<runaway_growth::RunawayGrowth>(&runaway_growth::CHECK),
    register::<write_loop::WriteLoop>(&write_loop::CHECK),
    register::<request_storm::RequestStorm>(&request_storm::CHECK),
    register::<event_storm::EventStorm>(&event_storm::CHECK),
    register::<removed_api::RemovedApi>(&removed_api::CHECK),
];

pub trait Check: Send {
    /// Keeps what shows only as it happens. It is called before the model takes a change in.
    fn observe(&mut self, _input: &Input, _context: &Context, _counters: &mut Counters) -> Wake {
        Wake::No
    }

    /// Reports everything that is suspect now, whether or not it was reported before.
    ///
    /// A check without suspects runs only after a change that its descriptor has an interest in,
    /// after `observe` has woken it, or at a deadline that it has asked about.
    fn detect(&mut self, sweep: &mut Sweep);

    /// Saves the state that a relist cannot rebuild.
    fn save(&mut self, _saver: &mut Saver, _context: &Context) {}

    /// Takes that back, before any input. The sources then go on from where they were at the save.
    fn restore(&mut self, _restorer: &mut Restorer) {}

    /// Whether the input has anything that it could judge. By default any object will do.
    fn has_input(&self, context: &Context) -> bool {
        context.cluster.tables().next().is_some()
    }
}

/// Whether an input may have made a new suspect, or changed one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wake {
    No,
    /// With the next batch of changes, which takes up to ten seconds in a large cluster.
    Later,
    /// Within a fraction of a second, as for an incident.
    Soon,
}

impl Wake {
    pub fn only_if(self, is_so: bool) -> Self {
        if is_so { self } else { Self::No }
    }
}

pub struct Registration {
    pub descriptor: &'static Descriptor,
    pub create: fn() -> Box<dyn Check>,
}

pub const fn register<C: Check + Default + 'static>(
    descriptor: &'static Descriptor,
) -> Registration {
    Registration { descriptor, create: || Box::new(C::default()) }
}

pub fn descriptors() -> Vec<&'static Descriptor> {
    ALL.iter().map(|check| check.descriptor).collect()
}

pub fn descriptor(name: &str) -> Option<&'static Descriptor> {
    ALL.iter().map(|check| check.descriptor).find(|check| check.name == name)
}

/// Whether a check that is switched on reads calls to deprecated APIs.
pub fn reads_api_use(config: &Config) -> bool {
    ALL.iter().any(|check| check.descriptor.reads_api_use && config.is_on(check.descriptor.name))
}
