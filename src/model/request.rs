//! Requests to the API server, as an audit log or an admission webhook saw them.

use serde::{Deserialize, Serialize};

use super::Name;
use super::api_use::ApiName;
use super::message::Message;
use super::time::Wall;
use super::uid::Uid;
use crate::k8s::control_plane::{Component, is_node, program};
use crate::k8s::release::Release;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// [`super::stable_hash`] of the audit id. A repeated id counts once.
    pub id: Option<u64>,
    pub received: Wall,
    pub completed: Wall,
    pub caller: Caller,
    pub action: Action,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    /// The authenticated user, which under impersonation is the real one.
    pub user: Name,
    pub impersonating: Option<Name>,
    pub agent: Option<Name>,
    /// From a pod-bound token. The pod is in the service account's namespace.
    pub pod: Option<Name>,
    /// From an admission review without the token, which anyone who reaches the intake can send.
    #[serde(default)]
    pub is_unverified: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Only requests that succeeded, or reached admission, and were no dry run.
    DeletePods(PodDelete),
    CallApi(ApiCall),
    /// Every write in an audit log, refused ones too. Left out are dry runs, Leases, Events, and
    /// requests that store nothing, such as access reviews and `exec`.
    Write(WriteRequest),
    /// A request that has ended, as load on the server. It comes beside any other action.
    Call(Call),
}

/// Which of an audit log's requests become a [`Call`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Calls {
    /// Those that are a [`Waste`].
    #[default]
    Wasteful,
    /// All, and nothing else of them is read.
    All,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub verb: Name,
    /// Such as `pods` or `deployments.apps`. Empty for a path such as `/healthz`.
    pub resource: Name,
    pub subresource: Name,
    pub namespace: Name,
    /// The client's address, which tells the pods of one account apart.
    pub source: Name,
    /// A hash of the selectors, which tells one client's watches apart.
    pub selectors: u32,
    /// A hash of the resourceVersion that it asked for; 0 for any.
    pub version: u32,
    /// The HTTP status of a refusal.
    pub code: u16,
    pub waste: Option<Waste>,
}

/// What makes a request pointless if it is repeated fast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Waste {
    /// The first page of a list with no selector.
    WholeList,
    /// A watch that ended at once.
    ShortWatch,
    /// Authentication or authorization refused it.
    Refused,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WriteRequest {
    pub verb: WriteVerb,
    /// Such as `pods` or `deployments.apps`.
    pub resource: Name,
    /// Such as `v1`, without the group.
    pub version: Name,
    /// Empty for the object itself.
    pub subresource: Name,
    pub namespace: Name,
    /// Empty for a create with `generateName`, and for a deletecollection.
    pub name: Name,
    /// The HTTP status of the response.
    pub code: u16,
    /// The server's error, if admission, validation or authorization refused the write.
    pub refusal: Option<Message>,
    /// A hash of the resourceVersion that an update was based on, or that the response holds. Two
    /// successful writes in a row with the same one show that one of them changed nothing.
    pub resource_version: Option<u32>,
    /// For a create, the first mutating webhook that changed the object.
    pub mutated_by: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WriteVerb {
    Create,
    Update,
    /// A server-side apply too. One that creates the object is answered with 201.
    Patch,
    Delete,
    DeleteCollection,
}

impl WriteVerb {
    pub fn parse(verb: &str) -> Option<Self> {
        let all = [Self::Create, Self::Update, Self::Patch, Self::Delete, Self::DeleteCollection];
        all.into_iter().find(|known| known.name() == verb)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
        }
    }
}

impl WriteRequest {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether it made the object, by a create or by a server-side apply.
    pub fn has_created(&self) -> bool {
        self.code == 201 && self.subresource.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodDelete {
    pub namespace: Name,
    /// `None` for an audit record of a deletecollection, which names no pods.
    pub name: Option<Name>,
    pub uid: Option<Uid>,
    pub route: DeleteRoute,
    pub grace: Grace,
    /// Whether the pod was scheduled, unfinished and no mirror, if the record holds the pod.
    pub was_live: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeleteRoute {
    Direct,
    Eviction,
    Collection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grace {
    Zero,
    /// The record shows the request's options, and they do not ask for 0.
    NotZero,
    /// Logged at Metadata level.
    Unseen,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApiCall {
    pub api: ApiName,
    pub verb: Name,
    /// From the server's annotation, or else from [`crate::k8s::removals`]. `None` for an API that is
    /// deprecated with no removal planned.
    pub removed_in: Option<Release>,
    /// Answered 404 without the deprecation annotation, as an API that is gone is.
    pub unserved: bool,
}

impl Caller {
    /// The user whose permissions the request had.
    pub fn effective_user(&self) -> &Name {
        self.impersonating.as_ref().unwrap_or(&self.user)
    }

    /// The start of the user agent, which is also the field manager unless the client names another.
    pub fn program(&self) -> &str {
        program(self.agent.as_deref())
    }

    /// The part of the control plane that it is, if any.
    pub fn component(&self) -> Option<Component> {
        Component::calling(self.effective_user(), self.agent.as_deref())
    }

    /// Whether it is one of Kubernetes' own controllers.
    pub fn is_built_in_controller(&self) -> bool {
        self.component().is_some_and(Component::runs_controllers)
    }

    pub fn is_kubelet(&self) -> bool {
        is_node(self.effective_user())
    }
}

/// Ties a finding to a request: who asked, and the name of the object or API that it was about.
pub fn subject_key(user: &str, subject: &str) -> u64 {
    super::parts_hash(&[user, subject])
}
