//! A CRD waits for its objects to be deleted.

use super::Deletions;
use super::refused::{self, Need};
use crate::activity::{Rank, Table, limits};
use crate::evidence::Investigation;
use crate::evidence::statement::{Statement, quoted};
use crate::finding::ObjectRef;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::snapshot::Counters;
use crate::finding::text::text;
use crate::k8s::resources::may_have_crd;
use crate::model::Name;
use crate::model::catalog::split_api_version;
use crate::model::event::Event;
use crate::model::table::Entry;
use crate::waits::Wait;
use crate::waits::cause::{Reason, RootCause, look_at};
use crate::waits::webhooks::Obstacle;

const KEEP_FINALIZER: &str = "Leave the CRD's finalizer in place.";

/// A CRD has its resource's name.
pub fn waits<'a>(deletions: &Deletions<'a, '_>, crd: Entry) -> Vec<Wait<'a>> {
    let instances = deletions.all().iter().filter(|it| *it.api.resource == *crd.object.name);
    instances.copied().map(Wait::Object).collect()
}

/// For a CRD of which no object is seen to be in deletion.
pub fn diagnose<'a>(
    warnings: Option<&DeletionWarnings>,
    crd: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let resource = &crd.object.name;
    let failure = (investigation.cite_condition_named(crd, "Terminating"))
        .filter(|condition| condition.reason == "InstanceDeletionFailed");
    // Each new attempt replaces the failure with InstanceDeletionInProgress for a while.
    let obstacle = (failure.as_ref())
        .and_then(|failure| Obstacle::named_in(&failure.message, investigation))
        .or_else(|| Obstacle::to_conversion(resource, investigation));
    let failure = failure.map(Statement::Condition);
    if let Some(obstacle) = obstacle {
        let cause = refused::by(&obstacle, crd, Need::Emptying, failure.as_ref(), investigation);
        // The root stays the same during an attempt, or each would start a finding of its own.
        return match &obstacle {
            Obstacle::Broken { webhook, fault, is_certain: false } => {
                cause.behind_webhook(*webhook, Some(fault))
            }
            _ => cause,
        };
    }
    let advice = |step: &'static str| text!({step} " " {KEEP_FINALIZER});
    if let Some(failure) = failure {
        let step = "Resolve that error.";
        return RootCause::new(
            Reason::ControllerWaiting,
            "the API server cannot delete its objects",
            text!("needs its objects to be deleted first, and the API server fails to: " {failure} "."),
            look_at(crd, advice(step)),
        );
    }
    let cluster = investigation.context.cluster;
    if cluster.coverage.is_listed(resource, "") {
        return RootCause::new(
            Reason::Unknown,
            "nothing that Plumbline can see holds it",
            "has no object that is being deleted, yet the API server has not let it go.",
            look_at(crd, advice("Read its Terminating condition and the API server's log.")),
        )
        .inferred();
    }
    let api = cluster.catalog.types().iter().find(|api| *api.resource == **resource);
    let warning = api.and_then(|api| warnings?.0.get(&(api.group.clone(), api.kind.clone())));
    if let Some(event) = warning.filter(|it| it.last >= Some(crd.object.deletion_requested())) {
        return unseen_object_fails(event, investigation);
    }
    RootCause::new(
        Reason::Unknown,
        "it waits for objects that Plumbline cannot see",
        text!(
            "goes only after all its objects, and Plumbline cannot list " {resource}
            ". Finalizers on them are the usual cause."
        ),
        Advice::look(
            advice("Read the finalizers, conditions and Events of the objects that remain."),
            kubectl("", &["describe", "--all-namespaces", "--", resource]),
        ),
    )
    .inferred()
}

fn unseen_object_fails<'a>(event: &Event, investigation: &mut Investigation) -> RootCause<'a> {
    investigation.cite_event(event);
    let about = &event.regarding;
    let object = ObjectRef::from(about);
    let (group, _) = split_api_version(&about.api_version);
    let target = format!("{}.{group}/{}", about.kind, about.name);
    let cause = RootCause::new(
        Reason::ControllerWaiting,
        text!("the controller of a " {about.kind} " reports a block or a failure"),
        text!(
            "waits for objects that Plumbline cannot see. Since the deletion, " {object}
            " has had the Warning " {event.reason} {quoted(&event.message)} "."
        ),
        Advice::look(
            "Resolve what the controller reports. Leave the finalizers in place.",
            kubectl(&about.namespace, &["describe", "--", &target]),
        ),
    );
    // The object cannot be listed, so a uid that the model has is another object's.
    let uid = about.uid.filter(|uid| investigation.context.cluster.find_uid(*uid).is_none());
    let events = uid.into_iter().map(|uid| (uid, event.reason.clone())).collect();
    RootCause { events, ..cause.inferred() }
}

/// The latest Warning about a deletion for each group and kind of custom resource. It is all that
/// shows why a CRD waits for objects that cannot be listed. Nothing like it helps a namespace,
/// which takes no Event once it is being deleted.
#[derive(Default)]
pub struct DeletionWarnings(Table<(Name, Name), Event, limits::DeletionWarnings>);

impl DeletionWarnings {
    /// Returns whether it is the first for its group and kind.
    pub fn note(&mut self, event: &Event, counters: &mut Counters) -> bool {
        let (group, _) = split_api_version(&event.regarding.api_version);
        if !(event.warning
            && may_have_crd(group)
            && Statement::Event(event.clone()).is_about_deletion())
        {
            return false;
        }
        let key = (group.into(), event.regarding.kind.clone());
        let is_latest = self.0.get(&key).is_none_or(|known| known.last <= event.last);
        is_latest && self.0.insert(key, event.clone(), counters, |_, known| Rank::by(known.last))
    }
}
