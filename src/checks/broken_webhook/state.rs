//! The errors which say that a call to a webhook failed: in Events, in audit records, and in the
//! conditions of pods, Deployments and custom resources.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::activity::limits::FailedCalls;
use crate::activity::{Input, RETRIES_WITHIN, Repeated, Repeats, address};
use crate::evidence::Investigation;
use crate::finding::EvidenceSource;
use crate::finding::snapshot::Counters;
use crate::finding::text::{Text, text};
use crate::k8s::refusals::CALL_FAILED;
use crate::model::event::Event;
use crate::model::facts::StatusCondition;
use crate::model::marks::Mark;
use crate::model::message::Message;
use crate::model::request::{Action, WriteRequest};
use crate::model::status::{Health, Report};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::{Name, parts_hash};
use crate::sweep::Sweep;
use crate::waits::webhooks::{Webhook, named_in};

/// Of the pods that are refused a node. One stands for its siblings.
const MAX_PODS_READ: usize = 20;

#[derive(Clone)]
pub enum Said {
    Event(Event),
    /// By this user.
    Request(Name, WriteRequest),
    Condition(StatusCondition),
}

#[derive(Default)]
pub struct Errors(Repeats<u64, Said, FailedCalls>);

/// One object or client that keeps meeting a failed call.
pub struct Failure<'a> {
    pub webhook: Webhook<'a>,
    /// The object that is held up, if it is in the model.
    pub about: Option<Entry<'a>>,
    pub said: Said,
    pub first: Wall,
    /// `None` for a condition that Kubernetes would clear at its next try.
    pub last: Option<Wall>,
}

fn tells_of_failed_call(message: &Message) -> bool {
    message.before_reason().contains(CALL_FAILED) || message.contains("conversion webhook for ")
}

impl Errors {
    /// Returns whether it is such an error.
    pub fn observe(&mut self, input: &Input, counters: &mut Counters) -> bool {
        match input {
            Input::Event { event, rise, .. } if tells_of_failed_call(&event.message) => {
                let about = &event.regarding;
                let key = parts_hash(&[&about.kind, &about.namespace, &about.name, &event.reason]);
                self.0.note_event(key, event, *rise, Said::Event((*event).clone()), counters);
                true
            }
            Input::Request(request) => {
                let Action::Write(write) = &request.action else { return false };
                let (user, at) = (request.caller.effective_user(), request.completed);
                let key = || address(&write.resource, &write.namespace, user);
                let has_failed = write.refusal.as_ref().is_some_and(tells_of_failed_call);
                if has_failed {
                    let latest = Said::Request(user.clone(), write.clone());
                    self.0.note(
                        key(),
                        Repeated { first: at, last: at, count: 1, latest },
                        1,
                        counters,
                    );
                } else if write.succeeded() && write.subresource.is_empty() && !self.0.0.is_empty()
                {
                    self.0.0.remove(&key());
                }
                has_failed
            }
            _ => false,
        }
    }

    /// Those that still go on. An Event or a request counts once it has repeated for `settle`.
    pub fn failures<'a>(
        &mut self,
        settle: Duration,
        sweep: &mut Sweep<'a, '_>,
    ) -> Vec<Failure<'a>> {
        let cluster = sweep.context.cluster;
        self.0.0.retain(|_, repeated| !sweep.is_older(repeated.ends(), Duration::ZERO));
        let repeated = self.0.0.values().filter(|it| it.has_lasted(settle)).map(|it| {
            let about = match &it.latest {
                Said::Event(Event { regarding, .. }) => {
                    let found = regarding.uid.and_then(|uid| cluster.find_uid(uid));
                    found.filter(|found| *found.object.namespace() == regarding.namespace)
                }
                _ => None,
            };
            (about, it.latest.clone(), it.first, Some(it.last))
        });
        let all = repeated.chain(conditions(settle, sweep));
        let failures = all.filter_map(|(about, said, first, last)| {
            let webhook = named_in(cluster, said.message()?)?.failing()?;
            Some(Failure { webhook, about, said, first, last })
        });
        failures.collect()
    }
}

fn conditions<'a>(
    settle: Duration,
    sweep: &mut Sweep<'a, '_>,
) -> Vec<(Option<Entry<'a>>, Said, Wall, Option<Wall>)> {
    let (cluster, mut found, mut pods) = (sweep.context.cluster, Vec::new(), BTreeMap::new());
    for entry in cluster.marked(Mark::Unfinished) {
        let trouble = entry.object.workload().and_then(|workload| workload.trouble.as_ref());
        found.extend(trouble.and_then(|it| it.replica_failure.clone()).map(|it| (entry, it, None)));
    }
    for entry in cluster.marked(Mark::NotReady) {
        if entry.object.pod().is_some_and(|pod| pod.common.is_binding_refused) {
            let key = cluster.workload_or_self(entry).address();
            let oldest = pods.entry(key).or_insert(entry);
            *oldest =
                std::cmp::min_by_key(*oldest, entry, |it| (it.object.created(), it.address()));
        }
        // An operator may have given up long ago, so only its fresh writes count.
        if let Some(status) = entry.object.status().filter(|it| it.health == Health::Failing)
            && let Some(Report::Condition(condition)) = status.report()
            && tells_of_failed_call(&condition.message)
            && let Some((first, last)) = condition.since.zip(status.written.wall())
            && first + settle < last
            && !sweep.is_older(last, RETRIES_WITHIN)
        {
            found.push((entry, condition.clone(), Some(last)));
        }
    }
    for pod in pods.into_values().take(MAX_PODS_READ) {
        let facts = sweep.investigate().object(pod);
        found.extend(
            facts.and_then(|it| it.condition("PodScheduled").cloned()).map(|it| (pod, it, None)),
        );
    }
    found.retain(|(_, condition, _)| tells_of_failed_call(&condition.message));
    let dated = found.into_iter().filter_map(|(entry, condition, last)| {
        let first = condition.since.or(entry.object.created())?;
        Some((Some(entry), Said::Condition(condition), first, last))
    });
    dated.collect()
}

impl Said {
    pub fn message(&self) -> Option<&Message> {
        match self {
            Self::Event(Event { message, .. })
            | Self::Condition(StatusCondition { message, .. }) => Some(message),
            Self::Request(_, write) => write.refusal.as_ref(),
        }
    }
}

impl Failure<'_> {
    pub fn cite(&self, investigation: &mut Investigation) {
        match (&self.said, self.about) {
            (Said::Event(event), _) => investigation.cite_event(event),
            (Said::Condition(condition), Some(entry)) => {
                investigation.cite_condition(entry, condition)
            }
            (Said::Request(user, WriteRequest { verb, resource, refusal: Some(error), .. }), _) => {
                let request =
                    text!("A request by " {Text::user(user)} " to " {verb.name()} " " {resource});
                let text = text!({request} " failed" {text!(": " {error}).beside(error)});
                investigation.cite(EvidenceSource::Audit, self.webhook.entry, text, self.last);
            }
            _ => {}
        }
    }
}
