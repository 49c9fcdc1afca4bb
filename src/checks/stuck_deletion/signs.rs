//! What a finalizer's controller has said and done since the deletion was asked for.

use std::time::Duration;

use chrono::TimeDelta;

use super::blockers::deadline;
use super::controller::{Controller, has_builtin_status};
use super::refusals::Refusal;
use super::vocabulary::{names_reconciliation, shares_word};
use super::words::Words;
use crate::k8s::clock::CLOCK_SKEW;
use crate::k8s::finalizers::is_client_tool;
use crate::model::event::Event;
use crate::model::facts::{ManagerWrite, ObjectFacts};
use crate::model::message::Message;
use crate::model::table::Entry;
use crate::model::time::Wall;

/// Their Events tell of the object, and not of any finalizer's controller.
const BYSTANDERS: &[&str] = &[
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
/// A controller retries a failure at least every 17 minutes, by the default of its work queue.
const RETRIES_WITHIN: TimeDelta = TimeDelta::minutes(20);
/// How long an Event is kept. A failure that is not repeated by then shows no living controller.
const EVENTS_LAST: TimeDelta = TimeDelta::hours(1);

#[derive(Clone, Debug)]
pub enum Activity {
    /// It reports a failure or a block.
    Failing(Words),
    /// It has taken up the deletion, and reports no failure.
    Working { words: Option<Words>, last_sign: Option<Wall> },
    /// It took up the deletion, and nothing shows that it still runs.
    FellSilent { words: Option<Words>, last_sign: Option<Wall> },
    /// No sign of it since the deletion. The words are a failure that may or may not be its own
    /// and current.
    Silent { unplaced: Option<Words> },
}

pub struct Signs<'f> {
    pub held: Entry<'f>,
    pub finalizer: &'f str,
    pub controller: &'f Controller,
    pub facts: Option<&'f ObjectFacts>,
    pub events: &'f [Event],
    pub refusal: Option<&'f Refusal>,
}

/// When the deletion was asked for.
pub fn requested(held: Entry) -> Wall {
    let grace = TimeDelta::try_seconds(held.object.grace_seconds().unwrap_or(0));
    grace.and_then(|grace| deadline(held).checked_sub_signed(grace)).unwrap_or(deadline(held))
}

impl Activity {
    pub fn words(&self) -> Option<&Words> {
        match self {
            Self::Failing(words) => Some(words),
            Self::Working { words, .. }
            | Self::FellSilent { words, .. }
            | Self::Silent { unplaced: words } => words.as_ref(),
        }
    }
}

impl Signs<'_> {
    /// A controller that reports no failure counts as working for `patience` after its last sign.
    pub fn activity(&self, now: Wall, patience: Duration) -> Activity {
        let current = self.current_words();
        let last_write = self.writes().filter_map(|write| write.at).max();
        let dated = current.iter().filter_map(Words::at).filter(|at| *at >= requested(self.held));
        let last_sign = dated.chain(last_write).max();
        let is_outdated = |words: &Words| match (words, last_sign) {
            (
                Words::Event(Event { last: Some(at), .. }) | Words::Refusal(Refusal { at, .. }),
                Some(sign),
            ) => sign - *at > RETRIES_WITHIN || now - *at > EVENTS_LAST,
            _ => false,
        };
        // The first of the most telling, so that a condition comes before an Event.
        let best = |is_failure: bool| {
            let fitting = current
                .iter()
                .filter(|words| words.is_failure() == is_failure && !is_outdated(words));
            let is_bare = |words: &Words| words.message().is_none_or(Message::is_empty);
            let fitting = fitting.filter(|words| is_failure || words.is_progress());
            fitting.min_by_key(|words| (is_bare(words), !words.is_about_deletion())).cloned()
        };
        if let Some(failure) = best(true) {
            return Activity::Failing(failure);
        }
        if current.is_empty() && last_sign.is_none() {
            return Activity::Silent { unplaced: self.unplaced_failure() };
        }
        let silence =
            (now - last_sign.unwrap_or(requested(self.held))).to_std().unwrap_or_default();
        if silence > patience {
            let words =
                best(false).or_else(|| current.iter().find(|words| words.is_failure()).cloned());
            return Activity::FellSilent { words, last_sign };
        }
        Activity::Working { words: best(false), last_sign }
    }

    /// What the controller has said of this deletion, or has let stand since it was asked for.
    pub fn current_words(&self) -> Vec<Words> {
        let since = requested(self.held);
        let is_status_kept = self.writes().any(|write| write.wrote_status);
        let status_writes =
            self.facts.iter().flat_map(|facts| &facts.writes).filter(|write| write.wrote_status);
        let status_written = status_writes.filter_map(|write| write.at).max();
        let is_status_dated = status_written.is_some();
        let is_status_old = status_written.is_some_and(|at| since > at + CLOCK_SKEW);
        let is_current = |words: &Words| {
            // Times are in whole seconds, so only a failure is given the benefit of a tie.
            let is_later =
                words.at().is_some_and(|at| at > since || (at == since && words.is_failure()));
            // A changed message moves no time in the condition.
            let stands = words.is_failure()
                && (is_status_kept || (!is_status_dated && words.is_about_deletion()));
            // A guard may be up before anyone asks for the deletion; progress cannot be.
            is_later || stands || (words.names_deletion() && (words.is_failure() || !is_status_old))
        };
        let is_recent = |words: &Words| {
            words.at().is_some_and(|at| {
                at > since || (at == since && (words.is_failure() || words.is_about_deletion()))
            }) || (self.controller.builtin.is_some()
                && words.is_failure()
                && words.names_deletion())
        };
        let events =
            self.events.iter().filter(|event| self.is_own(event)).cloned().map(Words::Event);
        let refusal = self.refusal.cloned().map(Words::Refusal);
        self.status()
            .into_iter()
            .filter(is_current)
            .chain(events.filter(is_recent))
            .chain(refusal)
            .collect()
    }

    /// The controller's writes since the deletion.
    pub fn writes(&self) -> impl Iterator<Item = &ManagerWrite> {
        self.later_writes().filter(|write| {
            self.controller.manager.as_ref() == Some(&write.manager)
                || (write.wrote_status && !has_builtin_status(self.held))
        })
    }

    /// Every write since the deletion that no person made by hand.
    pub fn later_writes(&self) -> impl Iterator<Item = &ManagerWrite> {
        let writes = self.facts.into_iter().flat_map(|facts| &facts.writes);
        writes.filter(|write| {
            write.at > Some(requested(self.held)) && !is_client_tool(&write.manager)
        })
    }

    fn status(&self) -> Vec<Words> {
        let Some(facts) = self.facts else { return Vec::new() };
        let error = facts.error.clone().map(Words::Error);
        if has_builtin_status(self.held) {
            let is_own =
                |error: &Words| self.controller.builtin.is_some() && error.is_about_deletion();
            return error.into_iter().filter(is_own).collect();
        }
        let conditions = facts.conditions.iter().cloned().map(Words::Condition);
        conditions.chain(error).chain(facts.phase.clone().map(Words::Phase)).collect()
    }

    fn unplaced_failure(&self) -> Option<Words> {
        let events =
            self.events.iter().filter(|event| !BYSTANDERS.contains(&event.source.as_str()));
        self.status().into_iter().chain(events.cloned().map(Words::Event)).find(Words::is_failure)
    }

    /// Policy engines and the like post Events about any object.
    fn is_own(&self, event: &Event) -> bool {
        if BYSTANDERS.contains(&event.source.as_str()) {
            return false;
        }
        let mut names = format!(
            "{} {}",
            self.finalizer,
            self.controller.manager.as_deref().unwrap_or_default()
        );
        if !has_builtin_status(self.held) {
            if event.source.is_empty() || names_reconciliation(&event.reason) {
                return true;
            }
            names = format!("{names} {} {}", self.held.api.kind, self.held.api.group);
        }
        self.controller.manager.as_ref() == Some(&event.source)
            || shares_word(&event.source, &names)
            || Words::Event(event.clone()).is_about_deletion()
    }
}
