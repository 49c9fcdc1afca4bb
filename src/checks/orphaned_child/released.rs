//! Pods, ReplicaSets and Jobs whose controller reference was stripped.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::orphans::is_in_dying_namespace;
use super::{CHECK, SETTLE};
use crate::checkpoint::{Restorer, Saver};
use crate::checks::advice::fix;
use crate::checks::repairs::show_all;
use crate::checks::{Change, Proof, Suspicion, Sweep};
use crate::finding::snapshot::Counters;
use crate::finding::{Confidence, EvidenceSource, Finding, ObjectRef, Role};
use crate::format::{agree, and_others};
use crate::k8s::resources::PODS;
use crate::model::bounded::make_room;
use crate::model::object::OwnerRef;
use crate::model::ownership::Verdict;
use crate::model::table::Entry;
use crate::model::uid::Uid;

const MAX_REMEMBERED: usize = 20_000;
const SAVED_AS: &str = "orphaned-child/released";

#[derive(Default)]
pub struct Released {
    /// The controller that each child was seen to lose.
    seen: HashMap<Uid, OwnerRef>,
    /// Since the last checkpoint.
    has_changed: bool,
}

/// What has become of the controller.
#[derive(Clone, Copy)]
enum Controller<'a> {
    Exists(Entry<'a>),
    Gone,
    /// Its type is not in view.
    Unseen,
}

impl Released {
    pub fn on_event(&mut self, change: &Change, counters: &mut Counters) {
        let Change { old, new, .. } = *change;
        if new.controller().is_some()
            || new.deletion.is_some()
            || new.unread().is_some()
            || change.event_type == crate::checks::EventType::Deleted
        {
            self.has_changed |= self.seen.remove(&new.uid).is_some();
            return;
        }
        // Other kinds are let go on purpose, such as a PVC that is to be retained.
        let needs_one = new.pod().is_some_and(|pod| !pod.common.mirror)
            || new.meta.extras().former_controller.is_some();
        let Some(controller) = old.and_then(|old| old.controller()).filter(|_| needs_one) else {
            return;
        };
        counters
            .drop("released-children", make_room(&mut self.seen, MAX_REMEMBERED, |_, _| ()).len());
        self.seen.insert(new.uid, controller.clone());
        self.has_changed = true;
    }

    pub fn save(&mut self, saver: &mut Saver) {
        if saver.wants(&mut self.has_changed) {
            saver.put(SAVED_AS, &self.seen);
        }
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.seen = restorer.take(SAVED_AS);
    }

    pub fn sweep(&mut self, sweep: &mut Sweep) {
        let cluster = sweep.context.cluster;
        // What was restored is not in the model before its resource has been listed.
        let may_be_unlisted = cluster.coverage.is_behind(PODS, "");
        self.seen.retain(|uid, _| may_be_unlisted || cluster.find_uid(*uid).is_some());
        let marked = sweep
            .index
            .unsound()
            .iter()
            .copied()
            .filter(|it| it.object.meta.extras().former_controller.is_some());
        let unmarked = self
            .seen
            .keys()
            .filter_map(|uid| cluster.get(PODS, *uid))
            .filter(|it| it.object.meta.extras().former_controller.is_none())
            .filter(|it| it.object.unread().is_none());
        let mut groups: BTreeMap<[&str; 3], Vec<Entry>> = BTreeMap::new();
        for child in marked.chain(unmarked).filter(|it| !is_in_dying_namespace(*it, sweep.index)) {
            // The marks name it the same way after a restart, so they come first.
            let by_marks = child.object.meta.extras().former_controller.as_ref().map(|it| &it.name);
            if let Some(name) = by_marks.or_else(|| Some(&self.seen.get(&child.object.uid)?.name)) {
                groups
                    .entry([child.object.namespace(), &child.api.resource, name])
                    .or_default()
                    .push(child);
            }
        }
        for (identity, mut children) in groups {
            children.sort_unstable_by_key(|it| it.address());
            if let Some(suspicion) = self.suspect(&identity, &children, sweep) {
                sweep.report_written(suspicion);
            }
        }
    }

    fn suspect(
        &self,
        identity: &[&str; 3],
        children: &[Entry],
        sweep: &Sweep,
    ) -> Option<Suspicion> {
        let (first, cluster) = (*children.first()?, sweep.context.cluster);
        let [namespace, _, name] = *identity;
        let seen = self.seen.get(&first.object.uid);
        let marked_kind =
            first.object.meta.extras().former_controller.as_ref().and_then(|it| it.kind);
        let named = match seen {
            Some(reference) => ObjectRef::named_by(reference, namespace),
            None => ObjectRef::new("", marked_kind.unwrap_or_default(), namespace, name),
        };
        let controller = find_controller(seen, &named, name, sweep);
        let former = match controller {
            Controller::Exists(entry) => entry.into(),
            Controller::Gone | Controller::Unseen => named,
        };

        let mut suspicion = Suspicion::about(&CHECK, "released", identity, first, cluster);
        suspicion.finding.related.push(former.clone().in_role(Role::Owner));
        suspicion.covers(children);
        suspicion.settle = sweep.context.settle(SETTLE);
        suspicion.proofs = vec![Proof::unchanged(first)];

        let mut investigation = sweep.investigate();
        let sign = match seen {
            Some(_) => format!("The watch showed it lose its controller reference to {former}"),
            None => format!("It has no controller reference, but the marks that {name} left on it"),
        };
        investigation.cite(EvidenceSource::Field, first, sign, None);
        suspicion.conclude(investigation);
        describe(&mut suspicion.finding, children, &former, controller);
        suspicion.finding.short_cause = format!("released by {name}");
        if seen.is_none() {
            suspicion.finding.confidence = Confidence::Inferred;
            suspicion
                .finding
                .cause
                .push_str(" This is read from the marks that the controller left.");
        }
        Some(suspicion)
    }
}

fn find_controller<'a>(
    seen: Option<&OwnerRef>,
    named: &ObjectRef,
    name: &str,
    sweep: &Sweep<'a, '_>,
) -> Controller<'a> {
    let (cluster, namespace) = (sweep.context.cluster, named.namespace.as_str());
    let kinds: &[&str] = if named.kind.is_empty() {
        &["ReplicaSet", "ReplicationController"]
    } else {
        &[&named.kind]
    };
    let built_in = cluster.catalog.types().iter().filter(|api| {
        ["", "apps", "batch"].contains(&api.group.as_str()) && kinds.contains(&api.kind.as_str())
    });
    let by_name =
        || built_in.clone().find_map(|api| sweep.index.named(&api.resource, namespace, name));
    if let Some(entry) =
        seen.and_then(|reference| cluster.owner(namespace, reference)).or_else(by_name)
    {
        return Controller::Exists(entry);
    }
    let is_gone = match seen {
        Some(reference) => matches!(cluster.verdict(namespace, reference), Verdict::Absent(_)),
        None => built_in.clone().any(|api| cluster.coverage.is_listed(&api.resource, namespace)),
    };
    if is_gone { Controller::Gone } else { Controller::Unseen }
}

/// The children were let go to keep them running, as a rule, so the command only looks.
fn describe(finding: &mut Finding, children: &[Entry], former: &ObjectRef, controller: Controller) {
    let subject = and_others(&finding.object, finding.count, &finding.object.kind);
    let [have, their, them] = [("has", "have"), ("its", "their"), ("it", "them")]
        .map(|(one, many)| agree(finding.count, one, many));
    let named = if former.kind.is_empty() {
        format!("the ReplicaSet or ReplicationController {former}")
    } else {
        former.to_string()
    };
    finding.summary = format!(
        "{subject} {have} lost {their} controller, {named}, and nothing manages {them} now."
    );
    finding.cause = match controller {
        Controller::Exists(_) => "The controller exists but has let go, as it does when a child's labels stop matching its selector.",
        Controller::Unseen => "The controller cannot be read, so it is unknown whether it was deleted with --cascade=orphan or has let go.",
        Controller::Gone if ["Job", "ReplicationController", ""].contains(&former.kind.as_str()) => "The controller was probably deleted with --cascade=orphan, or through the API with no propagation policy, which for a Job or ReplicationController does the same.",
        Controller::Gone => "The controller was probably deleted with --cascade=orphan, which strips the reference from its children.",
    }
    .to_owned();
    if finding.object.kind == "Pod" {
        finding.cause.push_str(
            " A pod with no controller is never replaced, and stops a plain kubectl drain.",
        );
    }
    let keep = match controller {
        Controller::Exists(_) => "restore the labels",
        Controller::Gone => "create the controller again with the same selector",
        Controller::Unseen => "make sure that the controller exists and selects the labels",
    };
    let (command, shows) = show_all(children, &["--show-labels"]);
    let advice = format!(
        "To have {them} adopted, {keep}. Otherwise delete {them}, which stops whatever runs there. {shows}"
    );
    finding.fix = fix(advice, command);
}
