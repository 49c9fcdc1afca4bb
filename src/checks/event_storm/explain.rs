//! Storms and floods of Events, in words.

use strum::{IntoStaticStr, VariantNames};

use super::diagnose::{Flood, Group, Status, Storms};
use super::state::is_progress;
use crate::evidence::actor::Culprits;
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::finding::{Actor, Confidence, Severity};
use crate::model::event::Event;
use crate::model::size::is_too_long;
use crate::sweep::{Cause, Suspect};
use crate::waits::Chain;

pub const NO_SOURCE: &str = "A source that gives no name";

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    Repeating,
    Flood,
    /// More progress Events than one rollout of the workload writes.
    Rollouts,
}

impl Cause for Storms<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        if is_progress(&self.first().event.reason) { Reason::Rollouts } else { Reason::Repeating }
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let event = self.first().event;
        let Event { reason, namespace, regarding, message, .. } = event;
        let (source, has_ended) = (source_name(event), suspect.ended.is_some());
        let keeps = if has_ended { "kept" } else { "keeps" };
        let quoted = text!(": \"" {message} "\"").beside(message);
        let reports = text!({source} " " {keeps} " reporting " {reason} {quoted} ".");
        let remedy = if event.warning {
            "Fix what the message says, or read the source's log."
        } else {
            "These Events are Normal. Make their source report changes only, not every pass."
        };
        // An Event stands for itself if the object that it names is beyond its reach.
        let name = Some(regarding.name.as_str()).filter(|_| regarding.kind != "Event");
        let mut command = list_events(namespace, name, reason);
        let mut is_inferred = self.all.iter().any(|storm| storm.status == Status::Recent);
        let (cause, short_cause, advice) = match (&self.group, self.reason()) {
            (Group::Widespread(_), _) => {
                let namespace = if suspect.cluster_wide { "" } else { namespace.as_str() };
                command = list_events(namespace, None, reason);
                (
                    reports,
                    text!({reason} " repeats from " {source}),
                    text!("Look at " {source} " and at what these objects share. " {remedy}),
                )
            }
            (_, Reason::Rollouts) => {
                is_inferred = true;
                (
                    text!(
                        "That is more than one rollout of a workload of this size writes, so it was probably rolled again and again. The input does not show what changed."
                    ),
                    text!("probably rolled repeatedly"),
                    text!(
                        "A dump that also has the ReplicaSets, ControllerRevisions and ConfigMaps shows the field and its trigger."
                    ),
                )
            }
            _ => (reports, text!({reason} " repeats"), remedy.into()),
        };
        let over = text!("It is over. Nothing needs doing unless it comes back.");
        Explanation {
            severity: if has_ended { Severity::Info } else { Severity::Warning },
            confidence: if is_inferred { Confidence::Inferred } else { Confidence::Observed },
            summary: self.summary(suspect),
            cause,
            short_cause,
            fix: Advice::look(if has_ended { over } else { advice }, command),
            actors: actors(event),
            ..Explanation::default()
        }
    }
}

/// Warnings that only repeat why an object is not ready. The Events do no harm, and whether the
/// fault needs an alert is for the checks of stuck objects to say, in their own time.
pub struct Fault<'a, 's> {
    pub storms: &'s Storms<'s>,
    pub chain: Chain<'a>,
}

impl Cause for Fault<'_, '_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::Repeating
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Self { storms, chain } = self;
        let explanation =
            chain.cause.explain(storms.summary(suspect), chain.tell(chain.top), chain.links());
        Explanation {
            severity: Severity::Info,
            actors: actors(storms.first().event),
            ..explanation
        }
    }
}

impl Storms<'_> {
    fn summary(&self, suspect: &Suspect) -> Text {
        let noun = if matches!(self.group, Group::Widespread(_)) { "object" } else { "pod" };
        let objects = Text::and_others(&suspect.object, self.all.len() as u64, noun);
        let over = match suspect.ended.zip(suspect.began) {
            Some((ended, began)) => {
                (ended - began).to_std().unwrap_or_default().max(self.first().over)
            }
            None => self.all.iter().map(|storm| storm.over).max().unwrap_or_default(),
        };
        let (reason, times) = (&self.first().event.reason, Text::count(suspect.count, "time"));
        let end = suspect.ended.map(|at| text!(", and stopped at " {at}));
        text!("The event " {reason} " occurred " {times} " within " {over} " on " {objects} {end} ".")
    }
}

impl Cause for Flood<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::Flood
    }

    fn explain(&self, _: &Suspect) -> Explanation {
        let typical = &self.sample.typical;
        let (source, events) = (source_name(typical), Text::count(self.burst.count, "new Event"));
        let namespaces = self.namespaces.map(|number| text!(" in " {number} " namespaces"));
        Explanation {
            summary: text!({source} " wrote " {events} {namespaces} " within " {self.burst.window} "."),
            cause: text!(
                "Most have the reason " {typical.reason} ", on objects such as " {self.example()}
                ", and no rollout or scaling explains them."
            ),
            short_cause: text!("flood from " {source}),
            fix: Advice::look(
                "Fix what it reports, or make it deduplicate and rate-limit its events. The EventRateLimit admission plugin protects the cluster meanwhile.",
                list_events(self.stored_in(), None, &typical.reason),
            ),
            actors: actors(typical),
            ..Explanation::default()
        }
    }
}

/// An empty namespace stands for all. A name that has been cut would select nothing.
fn list_events(namespace: &str, name: Option<&str>, reason: &str) -> Text {
    let fields = [("involvedObject.name", name), ("reason", Some(reason))].into_iter();
    let fields = fields.filter_map(|(field, value)| {
        Some(format!("{field}={}", value.filter(|value| !is_too_long(value))?))
    });
    let selector = format!("--field-selector={}", Vec::from_iter(fields).join(","));
    let everywhere: &[&str] = if namespace.is_empty() { &["--all-namespaces"] } else { &[] };
    kubectl(namespace, &[&["get", "events", &selector], everywhere].concat())
}

fn source_name(event: &Event) -> Text {
    if event.source.is_empty() { NO_SOURCE.into() } else { Text::value(&event.source) }
}

fn actors(event: &Event) -> Vec<Actor> {
    Culprits::of_managers([&event.source]).actors()
}
