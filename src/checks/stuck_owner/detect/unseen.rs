//! Custom resources that Plumbline may not list, by the Warning that their controller keeps posting.

use std::collections::BTreeMap;

use crate::checks::stuck_owner::explain::Unseen;
use crate::checks::stuck_owner::state::{Warnings, is_unseen_resource};
use crate::evidence::vocabulary::gist;
use crate::finding::{ObjectRef, Role};
use crate::k8s::resources::EVENTS;
use crate::model::facts::Unreadable;
use crate::sweep::{Sweep, Symptom, Timing};

pub fn report(warnings: &Warnings, sweep: &mut Sweep) {
    let context = sweep.context;
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((about, reason), repeated) in warnings.0.iter() {
        let is_explained = |uid| sweep.is_explained(&Symptom::Events(uid, reason.clone()));
        if repeated.has_lasted(context.config.stuck_after)
            && is_unseen_resource(about, &context)
            && about.uid.is_some_and(|uid| !is_explained(uid))
        {
            let gist = gist(repeated.latest.message.to_parse(), &about.name);
            groups.entry((&about.kind, &about.namespace, reason, gist)).or_default().push(repeated);
        }
    }
    for ((kind, namespace, reason, _), mut alike) in groups {
        alike.sort_by_key(|repeated| repeated.first);
        let events = Vec::from_iter(alike.iter().map(|repeated| &repeated.latest));
        let object = ObjectRef::from(&events[0].regarding);
        let identity: [&str; 4] = [kind, namespace, &object.name, reason];
        let mut suspect =
            sweep.suspect_named(object.clone(), &identity, Timing::Overdue, &[(EVENTS, namespace)]);
        (suspect.count, suspect.began) = (events.len() as u64, Some(alike[0].first));
        suspect.mention(Role::Sibling, events[1..].iter().map(|event| &event.regarding));
        suspect.waits_for.push((&object).into());
        suspect.stands_for.push((&object).into());
        let mut investigation = sweep.investigate();
        investigation.cite_event(events[0]);
        investigation.note_unread(
            &object,
            if context.is_offline() { Unreadable::NotInDump } else { Unreadable::NotWatched },
        );
        sweep.report(suspect, &Unseen(events), investigation);
    }
}
