//! What a checkpoint holds of write loops.
//!
//! An object's first few writes are not saved: a busy cluster has thousands of such objects, and
//! few go further. A loop that begins just before a restart is found that many writes later.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use super::WriteLoop;
use super::audit::Followed;
use super::churn::{Loss, Losses};
use super::fight::{self, Contest, Undo};
use super::log::{Log, Logged, Part};
use super::recreations::Series;
use super::suspect::{Address, Deed};
use super::updates::{Counted, History};
use crate::checkpoint::{Restorer, Saver, stored_enum, stored_struct};
use crate::checks::Context;
use crate::model::Name;
use crate::model::object::SharedMeta;
use crate::model::request::{Caller, WriteVerb};
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use crate::model::write::{ManagerEntry, OwnedFields, Write};

const UPDATES: &str = "write-loop/updates";
const RECREATIONS: &str = "write-loop/recreations";
const CHURN: &str = "write-loop/churn";
const AUDITED: &str = "write-loop/audited";

/// About as many as a pod's start takes.
const FEW_WRITES: usize = 5;

pub fn save(check: &mut WriteLoop, saver: &mut Saver, context: &Context) {
    if !saver.wants(&mut check.has_changed) {
        return;
    }
    let few = FEW_WRITES.min(super::rate::fewest_writes(&context.config.thresholds) / 2);
    let mut histories = Vec::from_iter(check.updates.histories.iter());
    histories.retain(|(_, history)| history.writes.len() > few || history.contest.size() > 0);
    histories.sort_by_key(|(key, history)| (Reverse(history.writes.len()), **key));
    saver.put_pairs(UPDATES, histories);
    saver.put_pairs(RECREATIONS, check.recreations.series.iter());
    saver.put_pairs(CHURN, check.churn.workloads.iter());

    let mut logs = Vec::from_iter(check.audit.followed.values().map(|followed| &followed.log));
    logs.retain(|log| {
        let creations = log.writes.iter().filter(|write| write.deed() == Some(Deed::Created));
        log.writes.len() > few || creations.count() > 1
    });
    logs.sort_by_key(|log| (Reverse(log.writes.len()), &log.address));
    let judged = logs.into_iter().map(|log| log.judged(check.watched(&log.address, context)));
    saver.put_owned(AUDITED, judged);
}

pub fn restore(check: &mut WriteLoop, restorer: &mut Restorer) {
    *check.updates.histories = restorer.take(UPDATES);
    *check.recreations.series = restorer.take(RECREATIONS);
    *check.churn.workloads = restorer.take(CHURN);
    for log in restorer.take::<Log, Vec<_>>(AUDITED) {
        check
            .audit
            .followed
            .insert(log.address.key(), Box::new(Followed { log, past: Vec::new() }));
    }
}

stored_struct!(Address { resource: Name, namespace: Name, name: Name });

stored_struct!(History {
    address: Address,
    uid: Uid,
    last: Write,
    arrived: Steady,
    writes: Vec<Counted>,
    resource_versions: VecDeque<u64>,
    unbroken_since: Steady,
    contest: Contest,
    deleted: Option<Steady>,
} without { lag });

stored_struct!(Counted { at: Steady, manager: Option<Name>, is_status: bool });

stored_struct!(Write {
    generation: Option<i64>,
    resource_version: Option<u64>,
    managers: Vec<ManagerEntry>,
});

stored_struct!(ManagerEntry {
    manager: Name,
    subresource: Name,
    at: Option<Wall>,
    fields: OwnedFields,
});

stored_struct!(OwnedFields { hash: u64, size: usize });
stored_struct!(Contest { losses: Vec<fight::Loss>, undos: Vec<Undo>, self_remover: Option<Name> });
stored_struct!(fight::Loss { manager: Name, taker: Option<Name>, at: Steady, is_routine: bool });

stored_struct!(Undo {
    at: Steady,
    restorer: Name,
    rival: Option<Name>,
    is_defence: bool,
    is_status: bool,
});

stored_struct!(Series {
    address: Address,
    uid: Uid,
    meta: Arc<SharedMeta>,
    creator: Option<Name>,
    creations: Vec<Steady>,
});

stored_struct!(Losses {
    resource: Name,
    uid: Uid,
    generation: Option<i64>,
    changed: Option<Steady>,
    unreplaced: Vec<Loss>,
    replaced: Vec<Loss>,
});

stored_struct!(Loss {
    at: Steady,
    pod: u64,
    controller: Uid,
    node: Option<Name>,
    is_node_checked: bool,
    is_eviction: bool,
    caller: Option<Box<Caller>>,
});

stored_struct!(Log {
    address: Address,
    api_version: Name,
    writes: Vec<Logged>,
    callers: Vec<(u32, Caller)>,
    unbroken_since: Steady,
} without { changes, watched_since });

stored_struct!(Logged {
    at: Steady,
    client: u32,
    resource_version: u32,
    code: u16,
    verb: WriteVerb,
    part: Part,
    is_routine: bool,
    changed_nothing: bool,
});

stored_enum!(Part { Object, Status, Other });
stored_enum!(WriteVerb { Create, Update, Patch, Delete, DeleteCollection });
