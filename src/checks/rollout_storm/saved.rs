//! What a checkpoint holds of rollouts. Of a template that is the paths of the fields that changed
//! and hashes of their values, as in memory.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use super::RolloutStorm;
use super::accounts::AuditedWrite;
use super::difference::{Difference, Touched};
use super::history::{CustomOwner, Failure, History, Rollout, Scaling, Timing};
use super::trigger::{Link, Trigger};
use crate::checkpoint::{Restorer, Saver, stored_enum, stored_struct};
use crate::model::Name;
use crate::model::event::Event;
use crate::model::object::OwnerRef;
use crate::model::request::Caller;
use crate::model::template::{ConfigKind, ConfigRef, Field, FieldRole};
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use crate::model::workload::Writer;

const HISTORIES: &str = "rollout-storm/histories";
const ACCOUNTS: &str = "rollout-storm/accounts";

pub fn save(check: &mut RolloutStorm, saver: &mut Saver) {
    if saver.wants(&mut check.has_changed) {
        // One that was only read from revisions can be read from them again.
        let is_watched = |(_, history): &(&Uid, &History)| {
            history.last_scaling.is_some()
                || history.rollouts.iter().any(|rollout| rollout.timing == Timing::Watched)
                || history.rollouts.iter().any(|rollout| rollout.difference.is_some())
        };
        let mut histories = Vec::from_iter(check.histories.by_uid.iter().filter(is_watched));
        histories.sort_by_key(|(uid, history)| {
            (Reverse(history.rollouts.len() + history.reversals.len()), **uid)
        });
        saver.put_pairs(HISTORIES, histories);
    }
    if saver.wants(&mut check.accounts.has_changed) {
        saver.put_pairs(ACCOUNTS, &check.accounts.kept);
    }
}

pub fn restore(check: &mut RolloutStorm, restorer: &mut Restorer) {
    let histories = &mut check.histories;
    histories.by_uid = restorer.take(HISTORIES);
    for history in histories.by_uid.values_mut() {
        history.is_restored = true;
        // Lets them share their fields again.
        for rollout in std::mem::take(&mut history.rollouts) {
            history.add(rollout);
        }
        histories
            .custom_resources
            .extend(history.custom.iter().map(|custom| custom.resource.clone()));
    }
    check.accounts.kept = restorer.take(ACCOUNTS);
}

stored_struct!(History {
    address: u64,
    custom: Option<Box<CustomOwner>>,
    rollouts: VecDeque<Rollout>,
    reversals: VecDeque<Scaling>,
    last_scaling: Option<Scaling>,
    prompt: Option<(Steady, Vec<Name>)>,
    has_lost_pod: bool,
    pod_warning: Option<Box<Event>>,
    loudest_event: Option<(u32, Name)>,
} without { revisions_asked, revisions_read, is_restored });

stored_struct!(CustomOwner {
    reference: OwnerRef,
    namespace: Name,
    resource: Name,
    generation: Option<i64>,
    is_not_rolling: bool,
});

stored_struct!(Rollout {
    at: Steady,
    timing: Timing,
    difference: Option<Difference>,
    revision: Option<Uid>,
    is_unread: bool,
    returned: bool,
    awaits_pods: bool,
    prompted_by: Vec<Name>,
    link: Option<Link>,
    failure: Option<Failure>,
});

stored_struct!(Difference {
    templates: (u64, u64),
    images: Option<(u64, u64)>,
    touched: Vec<Touched>,
});

stored_struct!(Touched { key: u32, field: Option<Arc<Field>>, before: Option<u32>, value: Option<u32> });
stored_struct!(Field { path: String, role: FieldRole, manager: Option<Name> });
stored_struct!(Link { trigger: Trigger, manager: Option<Name>, at: Option<Steady>, exact: bool });
stored_struct!(Trigger { namespace: Name, config: ConfigRef });
stored_struct!(ConfigRef { kind: ConfigKind, name: Name });
stored_struct!(Failure { reason: Name, pod: Option<Name>, at: Steady });
stored_struct!(Scaling { at: Steady, from: i32, to: i32, writer: Option<Writer> });
stored_struct!(Writer { manager: Name, through_scale: bool });
stored_struct!(AuditedWrite { at: Wall, through_scale: bool, caller: Caller });

stored_enum!(Timing { Watched, Revision, Unseen });
stored_enum!(FieldRole { Value, Image, Order });
stored_enum!(ConfigKind { ConfigMap, Secret });
