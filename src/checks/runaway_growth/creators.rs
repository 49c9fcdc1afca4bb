//! Which accounts create how many objects of each kind, from the audit log.

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::piles::Pile;
use crate::checks::Context;
use crate::checks::callers::{Callers, Trace};
use crate::finding::snapshot::Counters;
use crate::model::bounded::make_room;
use crate::model::request::{Caller, Request, WriteRequest};
use crate::model::time::Wall;
use crate::model::{Name, value_hash};

const MAX_TALLIES: usize = 4096;
pub const NAMES_KEPT: usize = 8;
const CREATED: u16 = 201;

#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub caller: Caller,
    pub creates: u64,
    pub last: Wall,
    /// Hashes of the latest names. A record of a create with `generateName` has none.
    pub names: [Option<u32>; NAMES_KEPT],
}

#[derive(Default)]
pub struct Creators {
    /// By resource, namespace and user.
    pub tallies: HashMap<(Name, Name, Name), Tally>,
    /// Since the last checkpoint.
    pub has_changed: bool,
    callers: Callers,
}

pub struct Creator {
    pub trace: Trace,
    pub creates: u64,
    pub last: Wall,
}

impl Creators {
    /// Returns whether the account may just have become known as a pile's creator.
    pub fn add(
        &mut self,
        request: &Request,
        write: &WriteRequest,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        if write.code != CREATED || !write.subresource.is_empty() {
            return false;
        }
        let growth = &context.config.thresholds.growth;
        let is_notable =
            |tally: &Tally| tally.creates * 2 >= growth.objects.min(growth.replica_sets).into();
        let key = (write.resource.clone(), write.namespace.clone(), request.caller.user.clone());
        if !self.tallies.contains_key(&key) {
            let dropped = make_room(&mut self.tallies, MAX_TALLIES, |_, tally| tally.creates);
            let notable = dropped.iter().filter(|(_, tally)| is_notable(tally)).count();
            counters.drop_details("creators", notable);
            counters.skip("creators", dropped.len() - notable);
        }
        let tally = self.tallies.entry(key).or_insert_with(|| Tally {
            caller: Caller::default(),
            creates: 0,
            last: request.completed,
            names: [None; NAMES_KEPT],
        });
        tally.caller = request.caller.clone();
        tally.creates += 1;
        self.has_changed = true;
        tally.last = tally.last.max(request.completed);
        tally.names.rotate_right(1);
        tally.names[0] = (!write.name.is_empty()).then(|| value_hash(&write.name));
        is_notable(tally)
    }

    pub fn forget_old(&mut self, context: &Context) {
        let window = context.config.thresholds.growth.within;
        self.tallies
            .retain(|_, tally| context.is_offline() || context.now.age_of(tally.last) < window);
        self.callers.forget_unused(context.now.steady);
    }

    /// The one account that made these piles, which are of one kind and namespace.
    pub fn of(&mut self, piles: &[&Pile], managers: &[Name], context: &Context) -> Option<Creator> {
        let pile = piles.first()?;
        let gained: usize = piles.iter().map(|pile| pile.gained().len()).sum();
        let entries = piles.iter().flat_map(|pile| &pile.all);
        let names: HashSet<u32> = entries.map(|entry| value_hash(&entry.object.name)).collect();
        let made_it = |tally: &&Tally| {
            let program = tally.caller.agent.as_deref().and_then(|agent| agent.split('/').next());
            let is_manager = managers.iter().any(|manager| Some(manager.as_str()) == program);
            if tally.names.iter().any(Option::is_some) {
                let in_pile = tally.names.iter().flatten().filter(|name| names.contains(*name));
                return in_pile.count() * 2 > NAMES_KEPT.min(gained);
            }
            tally.creates * 2 >= gained as u64 || (is_manager && tally.creates >= NAMES_KEPT as u64)
        };
        let of_kind = self.tallies.iter().filter(|((resource, namespace, _), _)| {
            *resource == pile.api().resource && namespace == pile.namespace()
        });
        let mut fitting = of_kind.map(|(_, tally)| tally).filter(made_it);
        let tally = fitting.next().filter(|_| fitting.next().is_none())?;
        let trace = self.callers.trace(&tally.caller, context);
        Some(Creator { trace, creates: tally.creates, last: tally.last })
    }
}
