//! The audited writes to one object, and the loops in them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::rate::{self, Burst};
use super::recreations;
use super::suspect::{Address, Client, Deed, FightShape, Source, Suspect, Symptom, commonest};
use crate::config::{Rate, Thresholds};
use crate::k8s::resources::{JOBS, PODS};
use crate::model::Name;
use crate::model::request::{Caller, WriteVerb};
use crate::model::time::Steady;

/// A controller answers a write sooner than this, and a watch shows it sooner.
pub const AT_ONCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Logged {
    pub at: Steady,
    /// A hash of the user and the program.
    pub client: u32,
    /// A hash of the resourceVersion; 0 if the record has none.
    pub resource_version: u32,
    pub code: u16,
    pub verb: WriteVerb,
    pub part: Part,
    /// The controller manager's write to one of Kubernetes' own kinds.
    pub is_routine: bool,
    /// The watch of an earlier process showed no change for it.
    pub changed_nothing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Object,
    Status,
    Other,
}

impl Logged {
    /// `None` if it was refused.
    pub fn deed(&self) -> Option<Deed> {
        match (self.verb, self.part, self.code) {
            (_, _, code) if !(200..300).contains(&code) => None,
            (WriteVerb::Create, Part::Object, _) | (_, Part::Object, 201) => Some(Deed::Created),
            (WriteVerb::Delete | WriteVerb::DeleteCollection, ..) => Some(Deed::Deleted),
            (WriteVerb::Create, ..) => Some(Deed::Evicted),
            (WriteVerb::Update | WriteVerb::Patch, ..) => Some(Deed::Wrote),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Log {
    pub address: Address,
    pub api_version: Name,
    /// Sorted by time.
    pub writes: Vec<Logged>,
    pub callers: Vec<(u32, Caller)>,
    pub unbroken_since: Steady,
    /// The stretches of time in which the watch showed changes.
    #[serde(skip)]
    pub changes: Vec<(Steady, Steady)>,
    /// `changes` is complete from then on.
    #[serde(skip)]
    pub watched_since: Option<Steady>,
}

fn times<'a>(writes: impl IntoIterator<Item = &'a Logged>) -> Vec<Steady> {
    writes.into_iter().map(|write| write.at).collect()
}

impl Log {
    /// `watched` is the time in which a watch has shown every change, if there is one. Then the
    /// log need only find what a watch cannot see.
    pub fn suspects(
        &self,
        thresholds: &Thresholds,
        watched: Option<(Steady, Steady)>,
    ) -> Vec<Suspect> {
        let (wasted, effective) = self.split(watched);
        let clients = commonest(wasted.iter().map(|write| write.client));
        let mut suspects: Vec<Suspect> = clients
            .into_iter()
            .filter_map(|(client, _)| self.wasted(&wasted, client, thresholds))
            .collect();
        if watched.is_none() {
            suspects.extend(self.hot_loop(&effective, thresholds));
            suspects.extend(
                [Part::Object, Part::Status]
                    .into_iter()
                    .find_map(|part| self.turns(&effective, part, thresholds.fight)),
            );
            suspects.extend(self.recreated(thresholds.recreate_loop));
        }
        suspects
    }

    /// Whether the watch has shown no change for that write, although it would have.
    fn changed_nothing(&self, write: &Logged, watched: Option<(Steady, Steady)>) -> bool {
        let at = write.at;
        let is_near = |(first, last): &(Steady, Steady)| {
            *first <= at.plus(AT_ONCE) && at <= last.plus(AT_ONCE)
        };
        let is_unseen = watched.is_some_and(|(since, now)| since < at && at.plus(AT_ONCE) <= now)
            && self.watched_since.is_none_or(|since| since.plus(AT_ONCE) < at)
            && !self.changes.iter().any(is_near);
        write.changed_nothing || is_unseen
    }

    /// A copy in which each write carries the watch's verdict, which a later process cannot reach.
    pub fn judged(&self, watched: Option<(Steady, Steady)>) -> Self {
        let mut judged = self.clone();
        for write in &mut judged.writes {
            write.changed_nothing = self.changed_nothing(write, watched);
        }
        judged
    }

    /// The writes that were refused or changed nothing, and the updates that may have changed something.
    fn split(&self, watched: Option<(Steady, Steady)>) -> (Vec<Logged>, Vec<Logged>) {
        let (mut wasted, mut effective, mut version) = (Vec::new(), Vec::new(), 0);
        for write in &self.writes {
            match write.deed() {
                None => wasted.push(*write),
                Some(Deed::Wrote) => {
                    let is_repeat = std::mem::replace(&mut version, write.resource_version)
                        == write.resource_version;
                    let is_wasted =
                        (is_repeat && version != 0) || self.changed_nothing(write, watched);
                    if is_wasted { &mut wasted } else { &mut effective }.push(*write);
                }
                Some(_) => {}
            }
        }
        wasted.retain(|write| !write.is_routine);
        (wasted, effective)
    }

    fn wasted(&self, wasted: &[Logged], client: u32, thresholds: &Thresholds) -> Option<Suspect> {
        let own: Vec<Logged> =
            wasted.iter().copied().filter(|write| write.client == client).collect();
        let burst = rate::hot_burst(&times(&own), thresholds)?;
        let answers = commonest(
            own.iter().filter(|write| burst.covers(write.at)).map(|write| (write.verb, write.code)),
        );
        let commonest =
            answers.into_iter().max_by_key(|(_, count)| *count).map(|(answer, _)| answer);
        let (verb, code) = commonest.or(own.last().map(|write| (write.verb, write.code)))?;
        let client = Client {
            caller: self.caller(client)?.clone(),
            deed: Deed::Wrote,
            count: burst.count,
            last: burst.last,
        };
        Some(self.suspect(Symptom::Wasted { verb, code }, burst, vec![client]))
    }

    fn hot_loop(&self, effective: &[Logged], thresholds: &Thresholds) -> Option<Suspect> {
        let counted: Vec<&Logged> = effective.iter().filter(|write| !write.is_routine).collect();
        let burst = rate::hot_burst(&times(counted.iter().copied()), thresholds)?;
        let is_status =
            counted.iter().filter(|write| write.part == Part::Status).count() * 2 > counted.len();
        let symptom = Symptom::Hot { is_status, lasted: burst.last.since(self.unbroken_since) };
        Some(self.suspect(symptom, burst, self.clients_among(counted, burst, Deed::Wrote)))
    }

    /// A log at Metadata level shows no values. But two clients that each write at once after the
    /// other, over and over, are not at work on anything.
    fn turns(&self, effective: &[Logged], part: Part, rate: Rate) -> Option<Suspect> {
        let mut writes: Vec<&Logged> =
            effective.iter().filter(|write| write.part == part).collect();
        writes.dedup_by(|later, earlier| {
            later.client == earlier.client && later.at.since(earlier.at) <= AT_ONCE
        });
        let rate = Rate { changes: 2 * rate.changes, ..rate };
        let runs = writes.chunk_by(|earlier, later| later.at.since(earlier.at) <= AT_ONCE);
        runs.rev().find_map(|run| {
            let burst = rate::burst(&times(run.iter().copied()), rate)?;
            let clients = self.clients_among(run.iter().copied(), burst, Deed::Wrote);
            let is_kubernetes = |client: &Client| {
                client.caller.is_built_in_controller() || client.caller.is_kubelet()
            };
            let symptom =
                Symptom::Fight { shape: FightShape::Turns, is_status: part == Part::Status };
            let is_fight = clients.len() == 2 && !clients.iter().all(is_kubernetes);
            is_fight.then(|| self.suspect(symptom, burst, clients))
        })
    }

    /// The log shows no owners, so what Kubernetes itself deletes may have gone with its owner.
    fn recreated(&self, rate: Rate) -> Option<Suspect> {
        let creations = self.writes.iter().filter(|write| write.deed() == Some(Deed::Created));
        let burst = rate::burst(&times(creations), rate)?;
        let clients = self.creators_and_deleters(burst);
        let has_rival = recreations::has_rival(&clients);
        let resource = self.address.resource.as_str();
        let is_own_doing = clients.iter().any(|client| client.deed == Deed::Deleted)
            && !clients.iter().any(|client| client.caller.is_built_in_controller())
            && resource != PODS;
        let is_loop = resource != JOBS && (has_rival || is_own_doing);
        is_loop.then(|| self.suspect(recreations::symptom(burst, has_rival), burst, clients))
    }

    pub fn creators_and_deleters(&self, burst: Burst) -> Vec<Client> {
        [Deed::Created, Deed::Deleted]
            .into_iter()
            .flat_map(|deed| self.clients_among(&self.writes, burst, deed))
            .collect()
    }

    /// `with_routine`: the controller manager can be one side of a fight.
    pub fn writers(&self, burst: Burst, is_status: bool, with_routine: bool) -> Vec<Client> {
        let is_counted = |write: &&Logged| match (write.is_routine, write.part) {
            (true, _) if !with_routine => false,
            (_, Part::Status) => is_status,
            _ => true,
        };
        self.clients_among(self.writes.iter().filter(is_counted), burst, Deed::Wrote)
    }

    fn clients_among<'a>(
        &self,
        writes: impl IntoIterator<Item = &'a Logged>,
        burst: Burst,
        deed: Deed,
    ) -> Vec<Client> {
        let is_counted = |write: &&Logged| write.deed() == Some(deed) && burst.covers(write.at);
        let writes: Vec<&Logged> = writes.into_iter().filter(is_counted).collect();
        let client = |(client, count): (u32, usize)| {
            let last = writes.iter().rfind(|write| write.client == client)?.at;
            Some(Client { caller: self.caller(client)?.clone(), deed, count, last })
        };
        let mut clients: Vec<Client> = commonest(writes.iter().map(|write| write.client))
            .into_iter()
            .filter_map(client)
            .collect();
        clients.sort_by(|a, b| {
            (&a.caller.user, &a.caller.agent).cmp(&(&b.caller.user, &b.caller.agent))
        });
        clients
    }

    fn caller(&self, client: u32) -> Option<&Caller> {
        self.callers.iter().find(|(known, _)| *known == client).map(|(_, caller)| caller)
    }

    fn suspect(&self, symptom: Symptom, burst: Burst, clients: Vec<Client>) -> Suspect {
        let seen_in = Source::AuditLog(self.api_version.clone());
        Suspect {
            address: self.address.clone(),
            symptom,
            burst,
            seen_in,
            managers: Vec::new(),
            clients,
        }
    }
}
