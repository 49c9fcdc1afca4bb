//! Finds the loops in an object's stream of writes, whichever source showed them.

pub mod rates;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use strum::{EnumDiscriminants, IntoStaticStr, VariantNames};

use crate::activity::{Burst, Series};
use crate::config::{Rate, Thresholds};
use crate::context::Context;
use crate::k8s::resources::{JOBS, PODS};
use crate::model::Name;
use crate::model::object::SharedMeta;
use crate::model::request::{Caller, WriteVerb};
use crate::model::uid::Uid;
use rates::{at_both_scales, hot_burst};
pub use stream::commonest;
pub use stream::{
    AT_ONCE, Address, Hints, Operation, Part, Revert, Source, Stream, Write, is_routine,
};
use stream::{Client, client_of, clients, series};

/// No deploy and no test case is over sooner.
const QUICKER_THAN_A_DEPLOY: Duration = Duration::from_secs(5);
/// In a slow loop, one side answers the other within this. What a schedule makes and removes is
/// there, and then absent, for longer.
const PROMPTLY: Duration = Duration::from_secs(10);
/// The sides of a fight are looked for among so many of the latest reverts.
const LATEST_REVERTS: usize = 8;

#[derive(Clone)]
pub struct Loop {
    pub address: Address,
    pub source: Source,
    pub kind: Kind,
    pub burst: Burst,
    /// It reaches its rate only over hours, where healthy things repeat too.
    pub is_slow: bool,
    pub hints: Hints,
    /// Sorted, except that in a fight over a removed field the one that puts it back is first.
    pub managers: Vec<Name>,
    /// From an audit log.
    pub clients: Vec<Client>,
}

#[derive(Clone, Copy, EnumDiscriminants)]
#[strum_discriminants(name(Reason), derive(IntoStaticStr, VariantNames))]
#[strum_discriminants(strum(serialize_all = "kebab-case"))]
pub enum Kind {
    HotLoop {
        is_status: bool,
        /// How long it has been written without a minute's pause.
        lasted: Duration,
    },
    Fight {
        shape: FightShape,
        is_status: bool,
    },
    RecreateLoop {
        /// Nothing rules out that each deploy or test makes it anew.
        may_be_deliberate: bool,
        /// An audit log shows that somebody other than its creator deletes it.
        has_rival: bool,
    },
    PodChurn {
        size: usize,
        is_eviction: bool,
    },
    /// With the commonest verb and response. A 2xx means that they changed nothing.
    WastedWrites {
        verb: WriteVerb,
        code: u16,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FightShape {
    /// Each manager takes fields from the other.
    Mutual,
    /// One manager's fields are removed, and it puts them back at once.
    Removal,
    /// Two clients answer each other's writes at once.
    Turns,
    /// No field changes hands, so only the values can show it.
    Returning,
}

impl Loop {
    /// `None` if only an audit log has shown it.
    pub fn uid(&self) -> Option<Uid> {
        match self.source {
            Source::Watch { uid, .. } => Some(uid),
            Source::AuditLog(_) => None,
        }
    }

    /// That of its latest object, as the watch showed it.
    pub fn meta<'l>(&'l self, context: &Context<'l>) -> Option<&'l Arc<SharedMeta>> {
        match &self.source {
            Source::Watch { meta: Some(meta), .. } => Some(meta),
            _ => Some(&context.cluster.get(&self.address.resource, self.uid()?)?.object.meta),
        }
    }

    /// Loops with the same identity are one finding. An account that an audit log adds to what the
    /// watch has shown is no part of it.
    pub fn identity(&self) -> Vec<String> {
        let mut writers: Vec<&str> = match self.source {
            Source::Watch { .. } => self.managers.iter().map(Name::as_str).collect(),
            Source::AuditLog(_) => self.clients.iter().map(|it| it.caller.user.as_str()).collect(),
        };
        writers.sort_unstable();
        writers.dedup();
        let Address { resource, namespace, name } = &self.address;
        if writers.is_empty() {
            writers = vec!["", namespace, name];
        }
        let reason: &str = Reason::from(self.kind).into();
        [reason, resource].into_iter().chain(writers).map(str::to_owned).collect()
    }
}

impl Stream<'_> {
    /// The latest loop of each kind. `requests` are the audited writes to the same object, which
    /// name the accounts. They are the stream's own if that comes from an audit log.
    pub fn loops(&self, requests: &[Write], thresholds: &Thresholds) -> Vec<Loop> {
        let fight = match self.source {
            Source::Watch { .. } => self.fight_over_fields(requests, thresholds),
            Source::AuditLog(_) => self.fight_in_turns(thresholds.fight),
        };
        let (recreate_loop, hot_loop) =
            (self.recreate_loop(requests, thresholds), self.hot_loop(requests, thresholds));
        let fight =
            fight.or_else(|| self.returning(requests, thresholds).filter(|_| hot_loop.is_none()));
        [recreate_loop, fight, hot_loop].into_iter().flatten().collect()
    }

    fn found(&self, kind: Kind, burst: Burst, managers: Vec<Name>, clients: Vec<Client>) -> Loop {
        let (address, source) = (self.address.clone(), self.source.clone());
        let ends = self.ends_by.map_or(burst.ends, |at| at.min(burst.ends));
        let (burst, hints) = (Burst { ends, ..burst }, self.hints.clone());
        Loop { address, source, kind, burst, is_slow: false, hints, managers, clients }
    }

    /// Those that may have changed the object.
    fn updates(&self) -> impl Iterator<Item = &Write<'_>> {
        self.writes.iter().filter(|it| it.operation == Operation::Update && it.wasted.is_none())
    }

    fn hot_loop(&self, requests: &[Write], thresholds: &Thresholds) -> Option<Loop> {
        let updates = Vec::from_iter(self.updates().filter(|write| !write.is_routine));
        let burst = hot_burst(&series(&updates), thresholds)?;
        let is_status = is_of_status(&updates, burst);
        let clients = match self.source {
            Source::Watch { .. } => {
                clients(updates_of(requests, is_status).filter(|write| !write.is_routine), burst)
            }
            Source::AuditLog(_) => clients(updates.iter().copied(), burst),
        };
        let kind = Kind::HotLoop { is_status, lasted: burst.last.since(self.unbroken_since) };
        Some(self.found(kind, burst, managers(&updates, burst), clients))
    }

    /// Only a suspicion, from its second write on, so that its versions are read while more come.
    fn returning(&self, requests: &[Write], thresholds: &Thresholds) -> Option<Loop> {
        let updates =
            Vec::from_iter(self.updates().filter(|_| self.is_surveyed && self.reverts.is_empty()));
        let rate = Rate { changes: 2, ..rates::slow(thresholds.fight, thresholds) };
        let burst = series(&updates).latest_burst(&[rate])?;
        let is_status = is_of_status(&updates, burst);
        let (kind, clients) = (
            Kind::Fight { shape: FightShape::Returning, is_status },
            clients(updates_of(requests, is_status), burst),
        );
        Some(Loop { is_slow: true, ..self.found(kind, burst, managers(&updates, burst), clients) })
    }

    fn fight_over_fields(&self, requests: &[Write], thresholds: &Thresholds) -> Option<Loop> {
        let found = |shape, is_status, reverts: Vec<&Revert>, managers| {
            let times = Series::from_iter(reverts.iter().map(|it| it.at));
            let (burst, is_slow) = at_both_scales(&times, &times, thresholds.fight, thresholds)?;
            let clients = clients(updates_of(requests, is_status), burst);
            Some(Loop {
                is_slow,
                ..self.found(Kind::Fight { shape, is_status }, burst, managers, clients)
            })
        };
        let mutual = |latest: &Revert| {
            let mut sides = vec![latest.restorer.clone(), latest.rival.clone()?];
            sides.sort();
            let reverts = Vec::from_iter(self.reverts.iter().filter(|it| {
                sides.contains(&it.restorer)
                    && it.rival.as_ref().is_some_and(|it| sides.contains(it))
            }));
            if commonest(reverts.iter().map(|revert| &revert.restorer)).len() < 2 {
                return None;
            }
            found(FightShape::Mutual, latest.is_status, reverts, sides)
        };
        let removal = |Revert { restorer, .. }: &Revert| {
            let reverts = Vec::from_iter(self.reverts.iter().filter(|it| {
                let may_be_itself = it.rival.is_none() && self.self_remover == Some(restorer);
                it.restorer == *restorer && it.is_defence && !may_be_itself
            }));
            let rivals = commonest(reverts.iter().map(|revert| &revert.rival));
            let rival = rivals.into_iter().find_map(|(rival, _)| rival.clone());
            let sides = std::iter::once(restorer.clone()).chain(rival).collect();
            found(FightShape::Removal, false, reverts, sides)
        };
        let latest = || self.reverts.iter().rev().take(LATEST_REVERTS);
        latest().find_map(mutual).or_else(|| latest().find_map(removal))
    }

    /// An audit log at Metadata level shows no values. But two clients that each write at once after
    /// the other, over and over, are not at work on anything.
    fn fight_in_turns(&self, rate: Rate) -> Option<Loop> {
        let rate = Rate { changes: 2 * rate.changes, ..rate };
        [Part::Object, Part::Status].into_iter().find_map(|part| {
            let mut turns = Vec::from_iter(self.updates().filter(|write| write.part == part));
            turns.dedup_by(|later, earlier| {
                later.client() == earlier.client() && later.at.since(earlier.at) <= AT_ONCE
            });
            let runs = turns.chunk_by(|earlier, later| later.at.since(earlier.at) <= AT_ONCE);
            runs.rev().find_map(|run| {
                let burst = series(run).latest_burst(&[rate])?;
                let clients = clients(run.iter().copied(), burst);
                let kind =
                    Kind::Fight { shape: FightShape::Turns, is_status: part == Part::Status };
                let is_fight = clients.len() == 2 && !clients.iter().all(is_kubernetes);
                is_fight.then(|| self.found(kind, burst, Vec::new(), clients))
            })
        })
    }

    fn recreate_loop(&self, requests: &[Write], thresholds: &Thresholds) -> Option<Loop> {
        let creations = self.writes.iter().filter(|write| write.operation == Operation::Create);
        let creations = Vec::from_iter(creations);
        let deletions = self.writes.iter().filter(|write| write.operation == Operation::Delete);
        let deletions = Vec::from_iter(deletions.map(|write| write.at));
        let prompt = creations.iter().map(|write| write.at).filter(|created| {
            let next = deletions.partition_point(|deleted| deleted.plus(PROMPTLY) < *created);
            deletions.get(next).is_some_and(|deleted| *deleted <= created.plus(PROMPTLY))
        });
        let (burst, is_slow) = at_both_scales(
            &series(&creations),
            &prompt.collect(),
            thresholds.recreate_loop,
            thresholds,
        )?;
        // A kubelet only finishes a deletion that somebody else has asked for.
        let requests =
            Vec::from_iter(requests.iter().filter(|it| !it.caller.is_some_and(Caller::is_kubelet)));
        let [creators, deleters] = [Operation::Create, Operation::Delete].map(|operation| {
            clients(requests.iter().copied().filter(|it| it.operation == operation), burst)
        });
        let is_rival = |deleter: &Client| {
            let is_same = |it: &Client| client_of(&it.caller) == client_of(&deleter.caller);
            !creators.is_empty() && !creators.iter().any(is_same) && !is_kubernetes(deleter)
        };
        let (has_rival, has_deleter) = (deleters.iter().any(is_rival), !deleters.is_empty());
        let (managers, clients) = (managers(&creations, burst), [creators, deleters].concat());
        let resource = self.address.resource.as_str();
        let (is_loop, has_owner) = match &self.source {
            // What the controller manager creates comes and goes with something else, as a
            // Service's Endpoints do.
            Source::Watch { meta, .. } => (
                has_rival || !managers.iter().any(|manager| is_routine(manager, resource)),
                meta.as_ref().is_some_and(|meta| !meta.owners.is_empty()),
            ),
            // An audit log shows no owners, so what Kubernetes deletes may have gone with its owner.
            Source::AuditLog(_) => {
                let is_own_doing = has_deleter
                    && resource != PODS
                    && !clients.iter().any(|client| client.caller.is_built_in_controller());
                (resource != JOBS && (has_rival || is_own_doing), false)
            }
        };
        let may_be_deliberate =
            !has_rival && !has_owner && burst.interval() >= QUICKER_THAN_A_DEPLOY;
        let kind = Kind::RecreateLoop { may_be_deliberate, has_rival };
        is_loop.then(|| Loop { is_slow, ..self.found(kind, burst, managers, clients) })
    }

    /// For a stream of the deletions of a workload's pods. Unless an operator looks after it,
    /// only evictions count over hours.
    pub fn pod_churn(
        &self,
        size: usize,
        is_operated: bool,
        rate: Rate,
        thresholds: &Thresholds,
    ) -> Option<Loop> {
        let deletions = Vec::from_iter(&self.writes);
        let evictions =
            Vec::from_iter(self.writes.iter().filter(|it| it.operation == Operation::Evict));
        let slowly = series(if is_operated { &deletions } else { &evictions });
        let (burst, is_slow) = at_both_scales(&series(&deletions), &slowly, rate, thresholds)?;
        let evictions = evictions.iter().filter(|write| write.is_in(burst)).count() as u64;
        let kind = Kind::PodChurn { size, is_eviction: evictions * 2 > burst.count };
        let clients = clients(deletions.into_iter().filter(|it| it.caller.is_some()), burst);
        Some(Loop { is_slow, ..self.found(kind, burst, Vec::new(), clients) })
    }

    /// One for each client whose requests are refused or change nothing at a hot loop's rate.
    pub fn wasted_writes(&self, thresholds: &Thresholds) -> Vec<Loop> {
        let wasted = self.writes.iter().filter(|write| write.wasted.is_some() && !write.is_routine);
        let clients = commonest(wasted.clone().map(Write::client));
        let loops = clients.into_iter().filter_map(|(client, _)| {
            let own = Vec::from_iter(wasted.clone().filter(|write| write.client() == client));
            let (burst, latest) = (hot_burst(&series(&own), thresholds)?, own.last()?);
            let answers = commonest(own.iter().filter(|it| it.is_in(burst)).map(|it| it.wasted));
            let answer = answers.into_iter().max_by_key(|(_, count)| *count);
            let (verb, code) = answer.map_or(latest.wasted, |(answer, _)| answer)?;
            let (caller, operation) = (latest.caller?.clone(), Operation::Update);
            let client = Client { caller, operation, count: burst.count, last: burst.last };
            Some(self.found(Kind::WastedWrites { verb, code }, burst, Vec::new(), vec![client]))
        });
        loops.collect()
    }
}

/// The successful updates. Those of the status count only in a loop that is about the status.
fn updates_of<'a>(
    requests: &'a [Write<'a>],
    is_status: bool,
) -> impl Iterator<Item = &'a Write<'a>> {
    let updates = requests.iter().filter(|write| write.operation == Operation::Update);
    updates.filter(move |write| is_status || write.part != Part::Status)
}

fn is_of_status(updates: &[&Write], burst: Burst) -> bool {
    let named = updates.iter().filter(|write| write.is_in(burst) && write.manager.is_some());
    commonest(named.map(|write| write.part == Part::Status)).iter().any(|(is_status, _)| *is_status)
}

fn managers(writes: &[&Write], burst: Burst) -> Vec<Name> {
    let all = writes.iter().filter(|write| write.is_in(burst)).filter_map(|write| write.manager);
    commonest(all).into_iter().map(|(manager, _)| manager.clone()).collect()
}

fn is_kubernetes(client: &Client) -> bool {
    client.caller.is_built_in_controller() || client.caller.is_kubelet()
}
