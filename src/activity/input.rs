//! What a check is told of, as it happens.

use std::sync::Arc;
use std::time::Duration;

use crate::model::api_use::ServerCount;
use crate::model::catalog::ApiType;
use crate::model::event::Event;
use crate::model::object::Object;
use crate::model::position::Unwatched;
use crate::model::request::Request;
use crate::model::workload::Authorship;
use crate::model::write::Write;

pub enum Input<'a> {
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
