//! What is stored of the model's and the findings' types.

use super::stored::{stored_enum, stored_struct};
use crate::finding::{Confidence, Evidence, EvidenceSource, Fix, ObjectRef, Related, Role};
use crate::model::Name;
use crate::model::event::{Event, Regarding};
use crate::model::object::{OwnerRef, SharedMeta};
use crate::model::position::{Bookmark, Unwatched, WatchPosition};
use crate::model::request::Caller;
use crate::model::time::Wall;
use crate::model::uid::Uid;

stored_struct!(WatchPosition { resource_version: String, current_at: Wall });
stored_struct!(Bookmark { head: u64, offset: u64, tail: u64, has_records: bool });
stored_struct!(Unwatched { namespace: Name, from: Option<Wall>, to: Wall });

stored_struct!(Caller {
    user: Name,
    impersonating: Option<Name>,
    agent: Option<Name>,
    pod: Option<Name>,
});

stored_struct!(SharedMeta {
    namespace: Name,
    owners: Box<[OwnerRef]>,
    labels: Box<[(Name, Name)]>,
    ignore: Option<Name>,
} without { finalizers, former_controller, irregular_uid });

stored_struct!(OwnerRef {
    api_version: Name,
    kind: Name,
    name: Name,
    uid: Uid,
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
} without { message });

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
