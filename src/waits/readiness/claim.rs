//! A PVC that is Pending waits for its class, its provisioner or a PersistentVolume.

use crate::evidence::Investigation;
use crate::evidence::controller::Subject;
use crate::evidence::statement::quoted;
use crate::evidence::vocabulary::gist;
use crate::finding::ObjectRef;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::k8s::resources::{PVS, STORAGE_CLASSES};
use crate::model::Name;
use crate::model::facts::Field;
use crate::model::object::PendingPvc;
use crate::model::table::Entry;
use crate::waits::cause::{Category, Reason, RootCause, look_at};
use crate::waits::{Root, Waits};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// The name of its class, if that is known not to exist. It takes no read.
pub fn missing_class<'p>(pvc: &'p PendingPvc, investigation: &Investigation) -> Option<&'p Name> {
    let is_listed = investigation.context.cluster.coverage.is_listed(STORAGE_CLASSES, "");
    let is_missing = |name: &&Name| investigation.index.named(STORAGE_CLASSES, "", name).is_none();
    pvc.class.as_ref().filter(|_| is_listed && !pvc.names_volume).filter(is_missing)
}

pub fn diagnose<'a>(
    waits: &Waits<'a, '_>,
    entry: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let pvc = entry.object.pending_pvc()?;
    investigation.cite_field(entry, "Its phase is Pending");
    let pending = |headline: Text, why: Text, fix: Advice| {
        let cause = RootCause::new(Reason::Unknown, headline, text!("is Pending" {why}), fix);
        cause.in_category(Category::Unbound).blocked_by([entry])
    };
    let show = |resource, advice: Text| Advice::look(advice, kubectl("", &["get", resource]));
    let class_named = |name: &Name| ObjectRef::new("storage.k8s.io/v1", "StorageClass", "", name);
    if let Some(name) = missing_class(pvc, investigation) {
        let headline = text!("StorageClass " {name} " does not exist");
        let advice = text!(
            "Create StorageClass " {name} ", or a PersistentVolume of that class. If the name is wrong, correct it at its source and delete the PVC, which holds no data yet."
        );
        let cause = pending(
            headline.clone(),
            text!(", because " {headline} "."),
            show("storageclasses", advice),
        );
        return Some(RootCause { below: vec![class_named(name)], ..cause });
    }

    let events = investigation.events(entry).unwrap_or_default();
    let warning = events.iter().find(|event| event.warning);
    warning.or(events.first()).inspect(|event| investigation.cite_event(event));
    if let Some(event) = warning {
        let cause = pending(
            text!("its PVC reports " {event.reason}),
            text!(", with the Event " {event.reason} {quoted(&event.message)} "."),
            look_at(entry, "Fix what the Event reports. The volume is then tried again by itself."),
        );
        let gist = gist(event.message.to_parse(), &entry.object.name);
        let shared = pvc.class.as_ref().map(|class| Root::named(&[class, &event.reason, &gist]));
        return Some(RootCause { shared, ..cause });
    }
    if pvc.names_volume {
        let name = investigation.object(entry).and_then(|it| it.field(Field::BoundVolume).cloned());
        let is_listed = investigation.context.cluster.coverage.is_listed(PVS, "");
        let state = match name.as_ref().map(|it| investigation.index.named(PVS, "", it)) {
            Some(None) if is_listed => "does not exist",
            Some(None) => "has not been bound to it, and is not in view",
            _ => "has not been bound to it",
        };
        let headline = text!("PersistentVolume " {name} " " {state});
        let advice = text!(
            "The volume must exist, be Available or reserved for this PVC, and fit its size, access modes and class."
        );
        return Some(pending(
            headline.clone(),
            text!(". It asks for one volume by name, and " {headline} "."),
            show("persistentvolumes", advice),
        ));
    }
    let Some(name) = &pvc.class else {
        let advice = text!(
            "Mark a StorageClass as the default, name one in the PVC, or create a PersistentVolume that fits it."
        );
        let cause = pending(
            text!("its PVC has no StorageClass"),
            text!(", because it has no StorageClass and no PersistentVolume fits it."),
            show("storageclasses,persistentvolumes", advice),
        );
        return Some(cause);
    };
    let class = investigation.index.named(STORAGE_CLASSES, "", name);
    let facts = class.and_then(|class| investigation.object(class));
    let Some(provisioner) = facts.as_ref().and_then(|facts| facts.field(Field::Provisioner)) else {
        let fix = look_at(entry, "Check the PVC's StorageClass and its provisioner.");
        return Some(pending(text!("its PVC is Pending"), text!("."), fix).inferred());
    };
    let below = Vec::from_iter(class.map(ObjectRef::from));
    if provisioner == NO_PROVISIONER {
        let advice = text!(
            "Create a PersistentVolume of that class with the PVC's size and access modes, on a node that the pod can use, or free one that is Released."
        );
        let headline = text!("no PersistentVolume of StorageClass " {name} " fits");
        let why = text!(", because " {headline} ", and that class provisions none.");
        return Some(RootCause {
            below,
            ..pending(headline, why, show("persistentvolumes", advice))
        });
    }
    let headline = text!("provisioner " {provisioner} " has made no volume");
    if pvc.has_data_source || events.iter().any(|event| event.reason == "Provisioning") {
        let why = text!(" while " {provisioner} " makes its volume, and reports no failure.");
        let fix = look_at(entry, "Wait, or read the provisioner's log.");
        return Some(pending(headline, why, fix).in_category(Category::UnderWay));
    }
    let advice = text!("Check that " {provisioner} " is installed and that its controller runs, and read that one's log.");
    let why =
        text!(", and the provisioner of its StorageClass, " {provisioner} ", has not answered.");
    let mut cause =
        RootCause { below, ..pending(headline, why, show("csidrivers", advice)).inferred() };
    let subject = Subject { domain: provisioner.clone(), ..Subject::default() };
    if let Some(found) = waits.controllers.find(&subject, &Name::new(), investigation).best {
        cause.text.push(text!(" " {found.describe()}));
        if found.is_likely() && found.runner.is_stopped() {
            waits.go_on_to(&mut cause, &found.runner, investigation);
        }
    }
    Some(cause)
}
