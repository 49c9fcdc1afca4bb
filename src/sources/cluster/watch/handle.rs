//! How other tasks reach a running reflector.

use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::state::State;
use super::view::View;
use crate::model::coverage::WatchTarget;
use crate::model::position::WatchPosition;
use crate::sources::cluster::lock::lock;

pub struct Handle {
    pub target: Arc<WatchTarget>,
    /// Only the reflector changes it.
    pub state: Mutex<State>,
    pub view: watch::Sender<View>,
    /// The same objects are wanted again, with more of their labels.
    pub relist_wanted: Notify,
    /// The resourceVersion cannot be trusted.
    pub contradicted: Notify,
    /// The heartbeat could not read this resource.
    pub probe_wanted: Notify,
}

impl Handle {
    /// With a `saved` position, the reflector lists at exactly that resourceVersion and watches on.
    pub fn new(target: WatchTarget, saved: Option<WatchPosition>) -> Arc<Self> {
        let resume_from = saved.as_ref().map(|position| position.resource_version.clone());
        let mut view = View::new(Instant::now());
        view.resumed_at = saved.is_some().then(Instant::now);
        view.unchecked = saved.map(Box::new);
        Arc::new(Self {
            target: Arc::new(target),
            state: Mutex::new(State::start(resume_from)),
            view: watch::Sender::new(view),
            relist_wanted: Notify::new(),
            contradicted: Notify::new(),
            probe_wanted: Notify::new(),
        })
    }

    /// The engine has been sent everything up to it.
    pub fn resource_version(&self) -> Option<String> {
        lock(&self.state).resource_version().map(String::from)
    }

    /// The resourceVersion as a revision of etcd.
    pub fn revision(&self) -> Option<u64> {
        self.resource_version()?.parse().ok()
    }
}
