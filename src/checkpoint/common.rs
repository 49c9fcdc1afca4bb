//! What is stored of the model's and the findings' types.

use std::sync::Arc;

use super::stored::{Stored, stored_enum, stored_struct};
use crate::finding::{Confidence, Evidence, EvidenceSource, Fix, ObjectRef, Related, Role};
use crate::model::Name;
use crate::model::event::{Event, Regarding};
use crate::model::object::{MetaExtras, OwnerRef, Relation, SharedMeta};
use crate::model::position::{Bookmark, LastChange, Unwatched, WatchPosition};
use crate::model::request::Caller;
use crate::model::time::{Now, Wall};
use crate::model::uid::Uid;

stored_struct!(WatchPosition { resource_version: String, current_at: Wall, last_change: Option<LastChange> });
stored_struct!(LastChange {
    namespace: Name,
    name: Name,
    uid: Uid,
    revision: u64,
    written: Option<Wall>,
    is_deletion: bool,
});
stored_struct!(Bookmark { head: u64, offset: u64, tail: u64, has_records: bool });
stored_struct!(Unwatched { namespace: Name, from: Option<Wall>, to: Wall });

stored_struct!(Caller {
    user: Name,
    impersonating: Option<Name>,
    agent: Option<Name>,
    pod: Option<Name>,
    #[serde(default)]
    is_unverified: bool,
});

/// What a finding needs of an object's metadata once the object is gone.
pub struct KeptMeta {
    namespace: Name,
    owners: Box<[OwnerRef]>,
    labels: Box<[(Name, Name)]>,
    ignore: Option<Name>,
}

stored_struct!(KeptMeta {
    namespace: Name,
    owners: Box<[OwnerRef]>,
    labels: Box<[(Name, Name)]>,
    ignore: Option<Name>,
});

impl Stored for SharedMeta {
    type Form = <KeptMeta as Stored>::Form;

    fn store(&self, now: Now) -> Self::Form {
        let MetaExtras { labels, ignore, .. } = self.extras().clone();
        let (namespace, owners) = (self.namespace.clone(), (*self.owners).into());
        KeptMeta { namespace, owners, labels: labels.into(), ignore }.store(now)
    }

    fn load(form: Self::Form, now: Now) -> Self {
        let KeptMeta { namespace, owners, labels, ignore } = KeptMeta::load(form, now);
        let extras = MetaExtras { labels: labels.into(), ignore, ..MetaExtras::default() };
        let owners = owners.into_iter().collect();
        Self { namespace, owners, extras: extras.if_any(), ..Self::default() }
    }
}

stored_struct!(OwnerRef {
    name: Name,
    uid: Uid,
    #[serde(flatten)]
    relation: Arc<Relation>,
});

stored_struct!(Relation {
    api_version: Name,
    kind: Name,
    irregular_uid: Option<Name>,
    controller: bool,
    blocks_deletion: bool,
    writer: Option<Name>,
});

// A message is never stored, whatever `evidence.messages` says. The first list brings it back.
stored_struct!(Event {
    uid: Uid,
    namespace: Name,
    regarding: Regarding,
    reason: Name,
    source: Name,
    warning: bool,
    count: u32,
    is_series: bool,
    first: Option<Wall>,
    last: Option<Wall>,
    is_readiness_probe: bool,
} without { message, is_own });

stored_struct!(Regarding {
    api_version: Name,
    kind: Name,
    namespace: Name,
    name: Name,
    uid: Option<Uid>,
});

stored_struct!(ObjectRef {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    uid: String,
});

stored_struct!(Related { role: Role, object: ObjectRef });
stored_struct!(Fix { text: String, command: Option<String>, destructive: bool });

stored_struct!(Evidence {
    source: EvidenceSource,
    object: ObjectRef,
    text: String,
    at: Option<Wall>,
} without { file });

stored_enum!(Confidence { Observed, Inferred });
stored_enum!(EvidenceSource { Condition, Event, Webhook, Audit, Write, Field });
stored_enum!(Role {
    Owner,
    Replacement,
    Sibling,
    WaitsFor,
    Blocker,
    Workload,
    Trigger,
    SharesTrigger,
    Caller,
});
