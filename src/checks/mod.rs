//! The checks. To add one, write its folder and give it a line in `checks!`.

pub mod advice;
mod callers;
pub mod dump_advice;
#[cfg(test)]
#[allow(dead_code, reason = "it is only compiled")]
mod example;
// rustfmt does not see the modules that a macro declares.
#[cfg(false)]
mod for_rustfmt;
mod identity;
mod pod_finder;
mod proof;
pub mod reads;
pub mod references;
mod repairs;
mod sweep;
pub mod tagging;
pub mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use crate::checkpoint::{Restorer, Saver};
use crate::config::Config;
use crate::finding::descriptor::Descriptor;
use crate::finding::snapshot::Counters;
use crate::model::Name;
use crate::model::api_use::{Release, ServerCount};
use crate::model::catalog::ApiType;
use crate::model::cluster::Cluster;
use crate::model::event::Event;
use crate::model::object::Object;
use crate::model::position::Unwatched;
use crate::model::request::Request;
use crate::model::time::Now;
use crate::model::workload::Authorship;
use crate::model::write::Write;
pub use proof::Proof;
pub use sweep::{Suspicion, Sweep};

pub struct Registration {
    pub descriptor: &'static Descriptor,
    pub create: fn() -> Box<dyn Check>,
}

/// Declares each check's module, and lists its `CHECK` and its type in `ALL`.
macro_rules! checks {
    ($($visibility:vis $module:ident::$check:ident,)*) => {
        $($visibility mod $module;)*
        pub const ALL: &[Registration] = &[$(register::<$module::$check>(&$module::CHECK)),*];
    };
}

// In the order of their sweeps: a rollout storm claims its events before `event-storm` runs.
checks! {
    broken_reference::BrokenReference,
    orphaned_child::OrphanedChild,
    pub stuck_deletion::StuckDeletion,
    stuck_rollout::StuckRollout,
    broken_webhook::BrokenWebhook,
    force_delete::ForceDelete,
    rollout_storm::RolloutStorm,
    runaway_growth::RunawayGrowth,
    write_loop::WriteLoop,
    event_storm::EventStorm,
    removed_api::RemovedApi,
}

const fn register<C: Check + Default + 'static>(descriptor: &'static Descriptor) -> Registration {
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

/// A check reads state in `sweep`, and keeps what exists only as a transition from `on_event`.
pub trait Check: Send {
    /// Called before the model takes the event in. Returns whether a sweep is now due; one follows
    /// any change of the model anyway.
    fn on_event(
        &mut self,
        _news: &CheckEvent,
        _context: &Context,
        _counters: &mut Counters,
    ) -> bool {
        false
    }

    /// Whether it wants an ordinary sweep for changes that left the model as it was.
    fn has_news(&self) -> bool {
        false
    }

    /// Reports everything that is suspect now, whether or not it was reported before.
    fn sweep(&mut self, sweep: &mut Sweep);

    /// Puts what it has kept from `on_event`, and a list would not show again, if that has changed.
    fn save(&mut self, _saver: &mut Saver, _context: &Context) {}

    /// Takes that back, before any event. The sources then go on from where they were at the save.
    fn restore(&mut self, _restorer: &mut Restorer) {}

    /// Whether the input has anything that it could judge. By default any object will do.
    fn has_input(&self, context: &Context) -> bool {
        context.cluster.tables().next().is_some()
    }
}

pub enum CheckEvent<'a> {
    Object(Change<'a>),
    /// `rise` is how much of its count is new; 0 in the first list, which sets the baseline.
    Event {
        event: &'a Event,
        rise: u32,
        /// The time up to now that the rise took.
        over: Duration,
        is_new: bool,
    },
    Request(&'a Request),
    ServerCounts(&'a [ServerCount]),
    Unwatched(&'a Unwatched),
}

pub struct Change<'a> {
    pub api: &'a Arc<ApiType>,
    pub old: Option<&'a Object>,
    /// For a deletion, the object's last state.
    pub new: &'a Object,
    pub event_type: EventType,
    pub authorship: Option<&'a Authorship>,
    /// Its generation and its managers, for every kind. `None` in a list.
    pub write: Option<&'a Write>,
}

impl Change<'_> {
    /// The watch shows that someone has just asked for the object's deletion.
    pub fn starts_deletion(&self) -> bool {
        let asked = self.event_type == EventType::Deleted
            || (self.event_type == EventType::Watched && self.new.deletion.is_some());
        asked && self.old.is_some_and(|old| old.deletion.is_none())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    /// Any number of steps may lie between old and new.
    Listed,
    /// The very next step after old.
    Watched,
    Deleted,
}

/// What kind of input the engine is fed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Live,
    /// A live cluster, looked at once: Event counts are judged as in a dump, since none can rise.
    OneLook,
    /// Dumps and logs: time stands still, and nothing can be read again.
    Offline,
}

/// What does not change while the engine runs.
#[derive(Clone, Debug, Default)]
pub struct RunScope {
    pub mode: Mode,
    /// Empty for all.
    pub namespaces: Vec<Name>,
    /// The dumps and logs, as they were named.
    pub paths: Vec<String>,
}

/// Where requests are learnt from.
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestSources {
    pub audit: bool,
    pub admission: bool,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub scope: &'a RunScope,
    pub sources: RequestSources,
    pub now: Now,
}

impl Context<'_> {
    pub fn is_offline(&self) -> bool {
        self.scope.mode == Mode::Offline
    }

    pub fn settle(&self, default: Duration) -> Duration {
        self.config.settle.unwrap_or(default)
    }

    /// The release to be ready for.
    pub fn target(&self) -> Option<Release> {
        self.config.target_version.or(self.cluster.catalog.server.map(Release::next))
    }
}
