//! How a finalizer's clean-up is going, from what its controller has said and written since the
//! deletion was asked for.

use std::time::Duration;

use chrono::TimeDelta;

use super::controller::{Controller, has_builtin_status};
use super::statement::Statement;
use super::vocabulary::{names_reconciliation, shares_word};
use crate::activity::{RETRIES_WITHIN, Refusal};
use crate::k8s::clock::CLOCK_SKEW;
use crate::k8s::finalizers::is_client_tool;
use crate::model::event::Event;
use crate::model::facts::{ManagerWrite, ObjectFacts};
use crate::model::message::Message;
use crate::model::table::Entry;
use crate::model::time::Wall;

/// Their Events are about the object, and never come from a finalizer's controller.
const UNRELATED_SOURCES: &[&str] = &[
    "kubelet",
    "default-scheduler",
    "garbage-collector-controller",
    "kube-proxy",
    "node-controller",
    "taint-eviction-controller",
    "taint-controller",
    "deployment-controller",
    "replicaset-controller",
    "statefulset-controller",
    "daemonset-controller",
    "job-controller",
    "cronjob-controller",
    "endpoint-controller",
    "endpoint-slice-controller",
    "attachdetach-controller",
];
/// A failure that is not repeated within an Event's lifetime does not show that a controller runs.
const EVENT_LIFETIME: TimeDelta = TimeDelta::hours(1);

/// The evidence about one finalizer of one object that is being deleted.
pub struct Cleanup<'f> {
    pub entry: Entry<'f>,
    pub finalizer: &'f str,
    pub controller: &'f Controller,
    pub facts: Option<&'f ObjectFacts>,
    pub events: &'f [Event],
    pub refusal: Option<&'f Refusal>,
}

/// What the controller is doing about the deletion.
#[derive(Clone, Debug)]
pub enum CleanupState {
    /// It reports a failure or a block.
    Failing(Statement),
    /// It has taken up the deletion, and reports no failure.
    Working { statement: Option<Statement>, last_seen: Option<Wall> },
    /// It took up the deletion, and nothing shows that it still runs.
    FellSilent { statement: Option<Statement>, last_seen: Option<Wall> },
    /// It has done nothing visible since the deletion. The failure is older, or someone else's.
    Silent { other_failure: Option<Statement> },
}

impl CleanupState {
    pub fn statement(&self) -> Option<&Statement> {
        match self {
            Self::Failing(statement) => Some(statement),
            Self::Working { statement, .. }
            | Self::FellSilent { statement, .. }
            | Self::Silent { other_failure: statement } => statement.as_ref(),
        }
    }

    pub fn is_silent(&self) -> bool {
        matches!(self, Self::Silent { .. })
    }
}

impl Cleanup<'_> {
    /// A controller that reports no failure counts as working for `patience` after it last acted.
    pub fn state(&self, now: Wall, patience: Duration) -> CleanupState {
        let (current, requested) = (self.statements(), self.entry.object.deletion_requested());
        let last_write = self.controller_writes().filter_map(|write| write.at).max();
        let times = current.iter().filter_map(Statement::at).filter(|at| *at >= requested);
        let last_seen = times.chain(last_write).max();
        let is_outdated = |statement: &Statement| match (statement, last_seen) {
            (
                Statement::Event(Event { last: Some(at), .. })
                | Statement::Refusal(Refusal { at, .. }),
                Some(last_seen),
            ) => last_seen > *at + RETRIES_WITHIN || now - *at > EVENT_LIFETIME,
            _ => false,
        };
        // Among equals the first wins, so a condition comes before an Event.
        let best = |is_wanted: fn(&Statement) -> bool| {
            let wanted = current.iter().filter(|it| is_wanted(it) && !is_outdated(it));
            let lacks_message = |it: &Statement| it.message().is_none_or(Message::is_empty);
            wanted.min_by_key(|it| (lacks_message(it), !it.is_about_deletion())).cloned()
        };
        if let Some(failure) = best(Statement::is_failure) {
            return CleanupState::Failing(failure);
        }
        if current.is_empty() && last_seen.is_none() {
            return CleanupState::Silent { other_failure: self.any_failure() };
        }
        let statement = best(|it| !it.is_failure() && it.tells_progress());
        let silence = (now - last_seen.unwrap_or(requested)).to_std().unwrap_or_default();
        if silence <= patience {
            return CleanupState::Working { statement, last_seen };
        }
        let statement = statement.or_else(|| current.iter().find(|it| it.is_failure()).cloned());
        CleanupState::FellSilent { statement, last_seen }
    }

    /// What the controller has said of this deletion, or has left in the status since it began.
    pub fn statements(&self) -> Vec<Statement> {
        let since = self.entry.object.deletion_requested();
        let is_status_maintained = self.controller_writes().any(|write| write.wrote_status);
        let status_writes = self.writes().filter(|write| write.wrote_status);
        let status_written = status_writes.filter_map(|write| write.at).max();
        let is_status_old = status_written.is_some_and(|at| since > at + CLOCK_SKEW);
        // Times are in whole seconds, so only a failure is given the benefit of a tie.
        let is_later = |it: &Statement| {
            it.at().is_some_and(|at| at > since || (at == since && it.is_failure()))
        };
        let is_current_status = |it: &Statement| {
            // A condition's time does not move when only its message changes.
            let still_fails = it.is_failure()
                && (is_status_maintained || (status_written.is_none() && it.is_about_deletion()));
            // A blocking condition counts even if it is older than the deletion.
            let is_of_deletion = it.names_deletion() && (it.is_failure() || !is_status_old);
            is_later(it) || still_fails || is_of_deletion
        };
        let is_current_event = |it: &Statement| {
            is_later(it)
                || (it.at() == Some(since) && it.is_about_deletion())
                || (self.controller.builtin.is_some() && it.is_failure() && it.names_deletion())
        };
        let events = self.events.iter().filter(|event| self.is_from_controller(event));
        (self.status().into_iter().filter(is_current_status))
            .chain(events.cloned().map(Statement::Event).filter(is_current_event))
            .chain(self.refusal.cloned().map(Statement::Refusal))
            .collect()
    }

    /// Each field manager's latest write.
    pub fn writes(&self) -> impl Iterator<Item = &ManagerWrite> {
        self.facts.into_iter().flat_map(|facts| &facts.writes)
    }

    /// Those since the deletion that no person made by hand.
    pub fn later_writes(&self) -> impl Iterator<Item = &ManagerWrite> {
        let since = Some(self.entry.object.deletion_requested());
        self.writes().filter(move |write| write.at > since && !is_client_tool(&write.manager))
    }

    /// Those since the deletion that the controller made.
    pub fn controller_writes(&self) -> impl Iterator<Item = &ManagerWrite> {
        self.later_writes().filter(|write| {
            self.controller.manager.as_ref() == Some(&write.manager)
                || (write.wrote_status && !has_builtin_status(self.entry))
        })
    }

    fn status(&self) -> Vec<Statement> {
        let Some(facts) = self.facts else { return Vec::new() };
        let error = facts.error.clone().map(Statement::Error);
        if has_builtin_status(self.entry) {
            let is_own =
                |it: &Statement| self.controller.builtin.is_some() && it.is_about_deletion();
            return error.into_iter().filter(is_own).collect();
        }
        let conditions = facts.conditions.iter().cloned().map(Statement::Condition);
        conditions.chain(error).chain(facts.phase.clone().map(Statement::Phase)).collect()
    }

    fn any_failure(&self) -> Option<Statement> {
        let events = self.events.iter().filter(|event| !is_unrelated(event));
        let mut all = self.status().into_iter().chain(events.cloned().map(Statement::Event));
        all.find(Statement::is_failure)
    }

    /// Policy engines and the like post Events about any object.
    fn is_from_controller(&self, event: &Event) -> bool {
        if is_unrelated(event) {
            return false;
        }
        let manager = self.controller.manager.as_ref();
        let mut names = format!("{} {}", self.finalizer, manager.map_or("", |name| name));
        if !has_builtin_status(self.entry) {
            if event.source.is_empty() || names_reconciliation(&event.reason) {
                return true;
            }
            names = format!("{names} {} {}", self.entry.api.kind, self.entry.api.group);
        }
        manager == Some(&event.source)
            || shares_word(&event.source, &names)
            || Statement::Event(event.clone()).is_about_deletion()
    }
}

fn is_unrelated(event: &Event) -> bool {
    UNRELATED_SOURCES.contains(&event.source.as_str())
}
