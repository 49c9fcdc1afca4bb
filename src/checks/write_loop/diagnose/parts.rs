//! Gathers the clues to who has which part in a loop.

use super::samples::api_of;
use crate::checks::write_loop::detect::{FightShape, Kind, Loop, Operation};
use crate::checks::write_loop::state::is_rolled_by_others;
use crate::evidence::Investigation;
use crate::evidence::actor::{Clue, Culprits};
use crate::evidence::vocabulary::shares_word;
use crate::finding::Certainty;
use crate::k8s::control_plane::{is_component, tool};
use crate::k8s::finalizers::is_client_tool;
use crate::k8s::resources::{MUTATING_WEBHOOKS, PODS, may_have_crd};
use crate::model::catalog::split_api_version;
use crate::model::object::OwnerRef;
use crate::model::table::Entry;
use crate::model::versions::VersionDiff;
use crate::model::{Name, value_hash};
use crate::waits::webhooks::{self, Call};

#[derive(Default)]
pub struct Parts {
    /// Those that write or create the object.
    pub writers: Culprits,
    /// Those that delete it, evict its pods or remove its fields, for which no manager is recorded.
    pub removers: Culprits,
    /// For an object that its own creator replaces: the webhooks that keep it from matching.
    pub mutators: Culprits,
}

struct Search<'l, 'i, 'a, 's> {
    found: &'l Loop,
    diff: Option<&'l VersionDiff>,
    investigation: &'i mut Investigation<'a, 's>,
}

pub fn find(found: &Loop, diff: Option<&VersionDiff>, investigation: &mut Investigation) -> Parts {
    let mut search = Search { found, diff, investigation };
    let (writers, removers, mutators) = match found.kind {
        Kind::Fight { shape: FightShape::Removal, .. } => search.removal(),
        Kind::RecreateLoop { has_rival, .. } => search.recreation(has_rival),
        Kind::PodChurn { .. } => {
            let mut clues = search.accounts(&[Operation::Evict, Operation::Delete]);
            clues.extend(found.hints.event_source.clone().map(Clue::Event));
            clues.extend(search.owner().map(|owner| search.by_owner(owner, Certainty::Possible)));
            if search.entry().is_some_and(|entry| is_rolled_by_others(entry.object)) {
                clues.extend(search.other_manager(&Name::new()));
            }
            (Vec::new(), clues, Vec::new())
        }
        _ => (search.writers(Operation::Update), Vec::new(), Vec::new()),
    };
    let [writers, removers, mutators] = [writers, removers, mutators]
        .map(|clues| Culprits::from_clues(clues).with_workloads(investigation));
    Parts { writers, removers, mutators }
}

/// The clues to each of the [`Parts`].
type Clues = (Vec<Clue>, Vec<Clue>, Vec<Clue>);

impl<'a> Search<'_, '_, 'a, '_> {
    fn accounts(&self, operations: &[Operation]) -> Vec<Clue> {
        let clients = self.found.clients.iter().filter(|it| operations.contains(&it.operation));
        clients.map(|client| Clue::Audit(self.investigation.trace(&client.caller))).collect()
    }

    fn writers(&self, operation: Operation) -> Vec<Clue> {
        let managers = self.found.managers.iter().cloned().map(Clue::Manager);
        managers.chain(self.accounts(&[operation])).collect()
    }

    fn entry(&self) -> Option<Entry<'a>> {
        self.investigation.context.cluster.get(&self.found.address.resource, self.found.uid()?)
    }

    /// Unless Kubernetes itself is its controller.
    fn owner(&self) -> Option<OwnerRef> {
        let owners = &self.found.meta(&self.investigation.context)?.owners;
        let owner = owners.iter().find(|owner| owner.controller).or(owners.first())?;
        may_have_crd(split_api_version(&owner.api_version).0).then(|| owner.clone())
    }

    fn by_owner(&self, owner: OwnerRef, certainty: Certainty) -> Clue {
        Clue::Owner(owner, self.found.address.namespace.clone(), certainty)
    }

    /// The tool whose label it has, unless that tool, or a person, is its known writer.
    fn label(&self) -> Option<Clue> {
        let (writer, cluster) = (self.found.managers.first()?, self.investigation.context.cluster);
        let (pruner, _) = self.diff?.pruners.iter().find(|(pruner, value)| {
            let is_named = |resource| {
                cluster.entries(resource).any(|it| value_hash(&it.object.name) == *value)
            };
            pruner.names.is_none_or(is_named) && !shares_word(pruner.manager, writer)
        })?;
        // Most tools leave alone what has an owner.
        let certainty =
            if self.owner().is_some() { Certainty::Possible } else { Certainty::Probable };
        (!is_client_tool(writer)).then_some(Clue::Label(pruner, certainty))
    }

    /// The first manager puts the fields back.
    fn removal(&mut self) -> Clues {
        let (managers, clients) = (&self.found.managers, &self.found.clients);
        let Some(restorer) = managers.first() else { return Clues::default() };
        let is_restorer = clients.iter().map(|it| tool(it.caller.program()) == tool(restorer));
        let (own, others): (Vec<_>, Vec<_>) = self
            .accounts(&[Operation::Update])
            .into_iter()
            .zip(is_restorer)
            .partition(|(_, is_own)| *is_own);
        let [mut writers, mut removers] =
            [own, others].map(|all| Vec::from_iter(all.into_iter().map(|(clue, _)| clue)));
        if writers.is_empty() && removers.len() > 1 {
            // Nothing tells which account is which.
            writers.append(&mut removers);
        } else if writers.is_empty() {
            removers.clear();
        }
        let is_audited = writers.len() + removers.len() > 1;
        writers.push(Clue::Manager(restorer.clone()));
        removers.extend(managers.get(1).cloned().map(Clue::Manager));
        if removers.is_empty() && !is_audited {
            let is_other = |owner: &OwnerRef| {
                owner.writer.as_ref().map_or(is_component(restorer), |it| it != restorer)
            };
            let owner =
                self.owner().filter(is_other).map(|it| self.by_owner(it, Certainty::Probable));
            removers
                .extend(owner.or_else(|| self.other_manager(restorer)).or_else(|| self.label()));
        }
        (writers, removers, Vec::new())
    }

    fn other_manager(&mut self, restorer: &Name) -> Option<Clue> {
        let writes = self.investigation.object(self.entry()?)?.writes.into_iter();
        let mut others = Vec::from_iter(
            writes
                .map(|it| it.manager)
                .filter(|it| it != restorer && !is_component(it) && !is_client_tool(it)),
        );
        others.dedup();
        others.pop().filter(|_| others.is_empty()).map(Clue::OtherManager)
    }

    fn recreation(&mut self, has_rival: bool) -> Clues {
        let mut deleters = self.accounts(&[Operation::Delete]);
        let owner = self.owner();
        // A pod has the labels of whatever deployed its owner.
        let label = self.label().filter(|_| owner.is_none() || self.found.address.resource != PODS);
        let is_own_doing =
            !has_rival && (!deleters.is_empty() || (owner.is_some() && label.is_none()));
        let mutators = if is_own_doing { self.mutators() } else { Vec::new() };
        let certainty = if mutators.is_empty() { Certainty::Possible } else { Certainty::Probable };
        deleters.extend(label.into_iter().chain(owner.map(|it| self.by_owner(it, certainty))));
        (self.writers(Operation::Create), deleters, mutators)
    }

    fn mutators(&mut self) -> Vec<Clue> {
        let Loop { address, hints, clients, .. } = self.found;
        let is_audited = clients.iter().any(|client| client.operation == Operation::Create);
        let api = api_of(&address.resource, &self.investigation.context).filter(|_| !is_audited);
        let Some(api) = api else {
            return Vec::from_iter(hints.mutator.clone().map(Clue::Mutation));
        };
        let call = Call::to(webhooks::Operation::Create, api, &address.namespace);
        let matching =
            webhooks::matching(call, self.investigation).into_iter().map(|(webhook, _)| webhook);
        let mutating = matching.filter(|webhook| webhook.entry.api.resource == MUTATING_WEBHOOKS);
        mutating.map(|webhook| Clue::Webhook(webhook.spec.name.clone())).collect()
    }
}
