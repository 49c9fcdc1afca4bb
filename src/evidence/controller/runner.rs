//! What runs a controller or stands behind a Service, and its state.

use crate::activity::DeletedWorkload;
use crate::finding::ObjectRef;
use crate::finding::text::{Text, ToText, text};
use crate::model::pod::Readiness;
use crate::model::table::Entry;

#[derive(Clone, Debug)]
pub enum Runner<'a> {
    /// Or a pod that has no workload.
    Workload(Entry<'a>),
    Deleted(DeletedWorkload),
    /// A service account under which nothing is seen to run. `is_in_view` if its pods would be seen.
    Account {
        account: ObjectRef,
        is_in_view: bool,
    },
    /// Something that is no pod in view keeps this Lease.
    Holder(Entry<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// It has no ready pod.
    Down,
    ScaledToZero,
    Gone,
    Unknown,
}

impl<'a> Runner<'a> {
    pub fn state(&self) -> State {
        match self {
            Self::Workload(Entry { object, .. }) => match (object.workload(), object.pod()) {
                (Some(workload), _) if workload.ready > 0 => State::Running,
                (Some(workload), _) if workload.desired == 0 => State::ScaledToZero,
                (_, Some(pod)) if pod.readiness == Readiness::Ready => State::Running,
                (None, None) => State::Unknown,
                _ => State::Down,
            },
            Self::Deleted(_) | Self::Account { is_in_view: true, .. } => State::Gone,
            Self::Account { .. } => State::Unknown,
            Self::Holder(_) => State::Running,
        }
    }

    /// A workload that is known not to run.
    pub fn is_stopped(&self) -> bool {
        self.workload().is_some() && !matches!(self.state(), State::Running | State::Unknown)
    }

    pub fn entry(&self) -> Option<Entry<'a>> {
        if let Self::Workload(entry) = self { Some(*entry) } else { None }
    }

    pub fn workload(&self) -> Option<ObjectRef> {
        match self {
            Self::Workload(entry) => Some((*entry).into()),
            Self::Deleted(deleted) => Some(deleted.object.clone()),
            Self::Account { .. } | Self::Holder(_) => None,
        }
    }

    fn address(&self) -> [&str; 3] {
        match self {
            Self::Workload(Entry { api, object }) | Self::Holder(Entry { api, object }) => {
                [&api.kind, object.namespace(), &object.name]
            }
            Self::Deleted(DeletedWorkload { object, .. })
            | Self::Account { account: object, .. } => {
                [&object.kind, &object.namespace, &object.name]
            }
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.address() == other.address()
    }

    pub fn namespace(&self) -> &str {
        self.address()[1]
    }

    /// Completes a sentence whose subject it is.
    pub fn describe(&self) -> Text {
        match (self, self.state()) {
            (Self::Deleted(deleted), _) => text!("was deleted at " {deleted.at}),
            (_, State::Running) => text!("is running"),
            (Self::Workload(entry), State::Down) if entry.object.pod().is_some() => {
                text!("is not ready")
            }
            (_, State::Down) => text!("has no ready pod"),
            (_, State::ScaledToZero) => text!("is scaled to zero"),
            (_, State::Gone) => text!("no workload or pod uses any longer"),
            (_, State::Unknown) => text!("is not in view"),
        }
    }
}

impl ToText for Runner<'_> {
    fn add_to(&self, text: &mut Text) {
        text.push(match self {
            Self::Workload(entry) => text!({ entry }),
            Self::Deleted(deleted) => text!({ deleted.object }),
            Self::Account { account, .. } => text!("what runs as " {account}),
            Self::Holder(lease) => text!("the holder of " {lease}),
        });
    }
}
