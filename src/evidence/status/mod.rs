//! What does a status say? One verdict for a custom resource of any kind.
//!
//! It goes by Kubernetes' conventions and by English words, and knows no operator. Each condition
//! and field gives a signal, the strongest signal gives the verdict, and only the statement behind
//! it is kept.

mod signals;
#[cfg(test)]
mod tests;
mod words;

use super::Investigation;
use super::statement::{Statement, quoted};
use super::vocabulary::Words;
use crate::finding::EvidenceSource;
use crate::finding::text::{Text, ToText, text};
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::message::Message;
use crate::model::status::{Health, Report};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::workload::StatusCondition;
use signals::Signal;
pub use signals::{Condition, Field, asks_to_rest, holds_error};
pub use words::speaks_of_readiness;

const MAX_NAME_BYTES: usize = 80;

/// One map within a status, or the status itself, borrowed from the input.
#[derive(Default)]
pub struct Section<'a> {
    /// Such as `status` or `status.health`.
    pub path: String,
    pub conditions: Vec<Condition<'a>>,
    pub fields: Vec<Field<'a>>,
}

/// What an object's metadata shows of its spec and its status.
#[derive(Clone, Copy)]
pub struct Writes {
    pub generation: Option<i64>,
    pub spec: Option<Wall>,
    pub status: Option<Wall>,
    /// Without the subresource, a write of the status raises the generation too.
    pub has_subresource: bool,
}

/// `nested` gives the maps within the status. They are read only if the status itself gives no verdict.
pub fn classify<'a>(
    api: &ApiType,
    status: &Section<'a>,
    nested: impl FnOnce() -> Vec<Section<'a>>,
    writes: Writes,
) -> (Health, Option<Report>) {
    let is_run = Words::of(&api.kind).is_run() || status.has_ended();
    let own = status.judge(api, is_run);
    let within = || {
        let sections = nested();
        let verdicts = sections.iter().filter_map(|section| section.judge_as_part(api));
        verdicts.min_by_key(|(health, _)| (*health != Health::Failing, !health.is_failure()))
    };
    let (health, report) = own.or_else(within).unwrap_or_else(|| status.judge_by_message(api));
    match status.lag(health, writes) {
        Some(lag) => (Health::Unobserved, Some(lag)),
        None if health.is_failure() && is_run && is_final(report.as_ref()) => {
            (Health::RunFailed, report)
        }
        None => (health, report),
    }
}

/// A controller tries again for as long as it says that a run is not ready, not in sync or degraded.
fn is_final(report: Option<&Report>) -> bool {
    let [kind, reason] = report.map(Report::names).unwrap_or_default();
    let message = report.and_then(Report::message).map_or("", |it| it.to_parse());
    if ["Ready", "Available", "Synced", "Reconciled"].contains(&kind) {
        return ["Failed", "Denied"].contains(&reason);
    }
    ![kind, reason, message].into_iter().any(|text| Words::of(text).goes_on())
}

/// Some controllers put a whole error where a word belongs. It is then a message like any other.
fn is_prose(name: &str) -> bool {
    let is_plain = |it: u8| it.is_ascii_alphanumeric() || b" -_./".contains(&it);
    name.len() > MAX_NAME_BYTES || name.split(' ').count() > 2 || !name.bytes().all(is_plain)
}

#[derive(Clone, Copy)]
enum Source<'s, 'a> {
    Condition(&'s Condition<'a>),
    Field(&'s Field<'a>),
}

impl<'a> Section<'a> {
    fn field(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|field| field.key == key).map(|field| &*field.value)
    }

    fn condition(&self, kind: &str) -> Option<&Condition<'a>> {
        self.conditions.iter().rfind(|condition| condition.kind.eq_ignore_ascii_case(kind))
    }

    fn has_ended(&self) -> bool {
        const ENDS: [&str; 6] =
            ["completion", "completed", "finish", "end", "stopped", "termination"];
        let is_end = |Field { key, value }: &Field| {
            ENDS.iter().any(|start| key.starts_with(start))
                && ["Time", "Timestamp", "At"].iter().any(|end| key.ends_with(end))
                && !value.is_empty()
        };
        let says_so = |kind| self.condition(kind).is_some_and(|it| it.status == "True");
        self.condition("Ready").or(self.condition("Available")).is_none()
            && (self.fields.iter().any(is_end)
                || self.condition("Succeeded").is_some()
                || ["Finished", "Complete", "Completed"].into_iter().any(says_so))
    }

    fn signals(&self, is_run: bool) -> Vec<(Signal, Source<'_, 'a>)> {
        let ready = self.condition("Ready").filter(|it| it.status.eq_ignore_ascii_case("true"));
        let generation = self.conditions.iter().filter_map(|it| it.observed_generation).max();
        let conditions = self.conditions.iter().enumerate().filter_map(|(position, condition)| {
            // Some controllers only ever append.
            let mut others = self.conditions.iter().enumerate();
            if others.any(|(at, it)| {
                it.kind == condition.kind && (it.since, at) > (condition.since, position)
            }) {
                return None;
            }
            let is_outdated = !words::is_summary(&condition.kind)
                && (condition.observed_generation.is_some_and(|own| Some(own) < generation)
                    || ready.is_some_and(|ready| {
                        condition.since.is_some_and(|own| Some(own) < ready.since)
                            && !condition.kind.contains("Degraded")
                    }));
            let signal = match signals::of_condition(condition)? {
                Signal::Failed | Signal::PartFailed if is_outdated => Signal::PartInDoubt,
                Signal::Finished if !is_run => return None,
                signal => signal,
            };
            Some((signal, Source::Condition(condition)))
        });
        let fields = (self.fields.iter())
            .filter_map(|field| Some((signals::of_field(field, is_run)?, Source::Field(field))));
        conditions.chain(fields).collect()
    }

    /// `None` if nothing in it is understood.
    fn judge(&self, api: &ApiType, is_run: bool) -> Option<(Health, Option<Report>)> {
        let mut signals = self.signals(is_run);
        let has = |wanted: Signal| signals.iter().any(|(signal, _)| *signal == wanted);
        let is_ready = has(Signal::Ready) && !has(Signal::Working) && !has(Signal::Unready);
        if is_ready {
            signals.retain(|(signal, _)| *signal <= Signal::PartFailed && *signal != Signal::Idle);
        }
        let Some(&(signal, _)) = signals.iter().min_by_key(|(signal, _)| *signal) else {
            return is_ready.then_some((Health::Ready, None));
        };
        let health = match signal {
            Signal::Halted | Signal::Idle => return Some((Health::Resting, None)),
            Signal::Finished => return Some((Health::Finished, None)),
            Signal::Ready => return Some((Health::Ready, None)),
            Signal::PartFailed if is_ready => Health::PartlyFailing,
            Signal::Failed | Signal::PartFailed | Signal::PartInDoubt => Health::Failing,
            Signal::Working | Signal::Busy | Signal::PartUnready => Health::Progressing,
            Signal::Unready => Health::Unready,
            Signal::Caution => Health::PartlyFailing,
        };
        let agrees = |other: Signal| {
            other == signal || signal == Signal::Failed && other == Signal::PartFailed
        };
        let sources = signals.iter().filter(|(other, _)| agrees(*other));
        // Ready and Available sum up what another condition says more exactly.
        let (_, source) = sources.min_by_key(|(other, source)| {
            let sums_up = matches!(source, Source::Condition(it) if ["Ready", "Available"].contains(&&*it.kind));
            let message = self.message_of(*source);
            (message.is_empty(), *other, !Words::of(message).tells_of_error(), sums_up)
        })?;
        Some((health, Some(self.report(api, *source))))
    }

    /// One part cannot say that the whole rests or has finished.
    fn judge_as_part(&self, api: &ApiType) -> Option<(Health, Option<Report>)> {
        let (health, report) = self.judge(api, false).filter(|(health, _)| !health.is_settled())?;
        let is_past = Words::of(&self.path).has(&[&["last ", "previous ", "history "]]);
        let speaks_for_the_part = match &report {
            Some(Report::Condition(condition)) => words::is_summary(&condition.kind),
            _ => true,
        };
        match health {
            _ if speaks_for_the_part && !is_past => Some((health, report)),
            Health::Failing => Some((Health::PartlyFailing, report)),
            _ => None,
        }
    }

    /// For a status whose phase is a number, or a word that is not understood.
    fn judge_by_message(&self, api: &ApiType) -> (Health, Option<Report>) {
        let is_error = |field: &&Field| {
            ["message", "reason"].contains(&&*field.key) && Words::of(&field.value).tells_of_error()
        };
        match self.fields.iter().find(is_error) {
            Some(field) => (Health::Unready, Some(self.report(api, Source::Field(field)))),
            None => (Health::Ready, None),
        }
    }

    fn lag(&self, health: Health, writes: Writes) -> Option<Report> {
        let own = self.field("observedGeneration").and_then(|number| number.parse().ok());
        let of_conditions = self.conditions.iter().filter_map(|it| it.observed_generation);
        // 0 is what a controller leaves that does not use the field.
        let observed = of_conditions.chain(own).max().filter(|observed| *observed != 0)?;
        let generation = writes.generation.filter(|generation| *generation > observed)?;
        // A controller that has written the status since has seen the change. Times are in seconds.
        let has_answered = writes.spec.zip(writes.status).map(|(spec, status)| {
            status > spec || status == spec && !(writes.has_subresource && health == Health::Ready)
        });
        let lags = match health {
            Health::Ready | Health::PartlyFailing => has_answered != Some(true),
            Health::Progressing | Health::Unready => has_answered == Some(false),
            _ => false,
        };
        lags.then_some(Report::Lag { generation, observed, changed: writes.spec })
    }

    fn message_of<'s>(&'s self, source: Source<'s, 'a>) -> &'s str {
        let holds_message = |key: &str| ["message", "reason", "description"].contains(&key);
        match source {
            Source::Condition(condition) => &condition.message,
            Source::Field(Field { key, value }) if holds_message(key) || holds_error(key) => value,
            Source::Field(_) => ["message", "description", "reason"]
                .into_iter()
                .find_map(|key| self.field(key).filter(|message| !message.is_empty()))
                .unwrap_or_default(),
        }
    }

    fn report(&self, api: &ApiType, source: Source) -> Report {
        let name = |text: &str| if is_prose(text) { Name::new() } else { Name::from(text) };
        let text = self.message_of(source);
        let message = |named: &str| match text {
            _ if !is_prose(named) || named == text => Message::about(&api.resource, text),
            "" => Message::about(&api.resource, named),
            _ => Message::about(&api.resource, &format!("{named}: {text}")),
        };
        match source {
            Source::Condition(Condition { kind, status, reason, since, .. }) => {
                let kind = if is_prose(kind) { "A condition".into() } else { name(kind) };
                let (status, message, reason) = (name(status), message(reason), name(reason));
                Report::Condition(StatusCondition { kind, status, reason, message, since: *since })
            }
            Source::Field(Field { key, value }) => {
                let path = format!("{}.{key}", self.path);
                let path = path.trim_start_matches('.');
                Report::Field {
                    path: if is_prose(path) { "its status".into() } else { path.into() },
                    value: if text == value { Name::new() } else { name(value) },
                    message: message(value),
                }
            }
        }
    }
}

/// Such as `status.phase is Failed: "no such bucket"`.
impl ToText for Report {
    fn add_to(&self, text: &mut Text) {
        text.push(match self {
            Self::Condition(condition) => text!({ Statement::Condition(condition.clone()) }),
            Self::Field { path, value, message } => {
                let value = if value.is_empty() { text!("set") } else { text!({ value }) };
                text!({path} " is " {value} {quoted(message)})
            }
            Self::Lag { generation, observed, .. } => {
                text!("generation is " {generation} ", and observedGeneration " {observed})
            }
        });
    }
}

impl Investigation<'_, '_> {
    pub fn cite_report(&mut self, entry: Entry, report: &Report) {
        match report {
            Report::Condition(condition) => self.cite_condition(entry, condition),
            Report::Field { .. } => {
                self.cite(EvidenceSource::Condition, entry, text!({ report }), None)
            }
            Report::Lag { changed, .. } => {
                self.cite(EvidenceSource::Field, entry, text!("Its " {report}), *changed);
            }
        }
    }
}
