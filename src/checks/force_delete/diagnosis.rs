//! Who or what is to blame for an incident, and how bad it is.

use super::book::{Blame, Incident};
use super::forced::{Reason, Sign};
use crate::checks::Context;
use crate::checks::callers::{Callers, Trace};
use crate::checks::identity::Identity;
use crate::config::Config;
use crate::finding::{Confidence, Severity};

pub enum Diagnosis<'a> {
    /// The pod's spec forces every delete, so no caller is at fault.
    ZeroInSpec,
    Person(&'a Blame, Trace),
    Automation(&'a Blame, Trace),
    /// Only unverified admission reviews name an actor.
    Claimed(Vec<Trace>),
    /// Requests are being learnt of, but this one was not.
    NotRecorded,
    NoRequestSource,
}

pub fn severity(incident: &Incident, config: &Config) -> Severity {
    let is_person = |blame: &Blame| Identity::of(&blame.caller, config) == Identity::Person;
    if incident.first.reason == Reason::ZeroInSpec || incident.blame.as_ref().is_some_and(is_person)
    {
        return Severity::Info;
    }
    if incident.first.stateful { Severity::Critical } else { Severity::Warning }
}

impl<'a> Diagnosis<'a> {
    pub fn of(incident: &'a Incident, callers: &mut Callers, context: &Context) -> Self {
        if incident.first.reason == Reason::ZeroInSpec {
            return Self::ZeroInSpec;
        }
        if !incident.claims.is_empty() {
            let traces = incident.claims.iter().map(|claim| callers.trace(&claim.caller, context));
            return Self::Claimed(traces.collect());
        }
        let Some(blame) = &incident.blame else {
            let has_source = context.sources.audit || context.sources.admission;
            return if has_source { Self::NotRecorded } else { Self::NoRequestSource };
        };
        let trace = callers.trace(&blame.caller, context);
        match Identity::of(&blame.caller, context.config) {
            Identity::Person => Self::Person(blame, trace),
            _ => Self::Automation(blame, trace),
        }
    }

    pub fn confidence(&self, incident: &Incident) -> Confidence {
        let is_contested = incident.blame.as_ref().is_some_and(|blame| blame.contested);
        if is_contested || matches!(incident.first.sign, Sign::State | Sign::Request) {
            return Confidence::Inferred;
        }
        Confidence::Observed
    }
}
