//! A finding, as the JSON report has it.

pub mod descriptor;
mod ending;
pub mod explanation;
pub mod fix;
pub mod snapshot;
mod static_name;
pub mod text;

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::object::OwnerRef;
use crate::model::table::Entry;
use crate::model::time::Wall;
pub use ending::{ChangeKind, EndReason};
pub use fix::Fix;
use static_name::StaticName;

/// How many objects a finding lists beside its own, in each role.
pub const MAX_RELATED: usize = 20;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(into = "&'static str", rename_all = "kebab-case")]
#[schemars(!into)]
pub enum Severity {
    Info,
    #[default]
    Warning,
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

impl From<Severity> for &'static str {
    fn from(severity: Severity) -> Self {
        severity.name()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    #[default]
    Observed,
    Inferred,
}

/// Its text holds names from the cluster as they are: every output must escape it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// Sixteen hex digits.
    pub id: String,
    #[serde(deserialize_with = "static_name::deserialize")]
    pub check: StaticName,
    #[serde(deserialize_with = "static_name::deserialize")]
    pub reason: StaticName,
    pub severity: Severity,
    pub object: ObjectRef,
    /// The namespace whose people it concerns: the object's, a Namespace's own name, or a caller's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Every namespace that it concerns, in order.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    /// In a dump, the file that holds the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub count: u64,
    pub since: Wall,
    /// For incidents and storms: when it ends unless more happens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Wall>,
    // Also in `run` before the command ended, and for a past storm with `check --since`.
    #[serde(flatten, with = "ending")]
    #[schemars(with = "ending::StateFields")]
    pub ended: Option<Wall>,
    /// Why it ended, for a finding from the daemon's history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_because: Option<EndReason>,
    /// The same in a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_detail: Option<String>,
    pub summary: String,
    pub cause: String,
    /// The cause in a few words, without figures that change, for a metric's label.
    pub short_cause: String,
    pub confidence: Confidence,
    pub stale: bool,
    pub related: Vec<Related>,
    /// The finalizer that holds the last object of a deletion's chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalizer: Option<HoldingFinalizer>,
    pub actors: Vec<Actor>,
    /// What the cause rests on, a controller's own words first.
    pub evidence: Vec<Evidence>,
    /// A sentence for each piece of evidence that could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread_evidence: Vec<String>,
    pub fix: Fix,
    /// The first Kubernetes release on which this use of an API breaks, whatever the target is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks_release: Option<String>,
    /// Team labels, under the names that the config gives them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// A storm's latest changes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Moment>,
    /// Set only on the findings under `ignored`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignored_because: Option<String>,
}

/// Empty fields are unknown or do not apply, and are left out.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Related {
    pub role: Role,
    #[serde(flatten)]
    pub object: ObjectRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The owner that the finding's object names, or named.
    Owner,
    /// The object that now has the lost owner's name.
    Replacement,
    /// Another object with the same fault.
    Sibling,
    /// The next link of a deletion's chain, in order from the finding's object down.
    WaitsFor,
    /// What stands at the end of a chain or holds up a rollout: a node, a pod, an APIService.
    Blocker,
    Workload,
    /// The ConfigMap or Secret whose changes start the rollouts.
    Trigger,
    SharesTrigger,
    /// A calling pod or its workload.
    Caller,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct HoldingFinalizer {
    pub name: String,
    /// Who is to remove it, if the evidence shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Actor {
    /// What it did, where a finding has actors in several parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// What it did that to, as `ConfigMap ops/settings`, if not to the finding's own object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub impersonating: Option<String>,
    /// It is named only by an admission review, which anyone who can reach the intake can send.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// A field manager or an Event's source: the client's own choice of name, not an identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// As `Deployment/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Only with `--trace-source`: one for each image that could be traced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
}

/// Where an image's labels say that it was built from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub image: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub source: EvidenceSource,
    pub object: ObjectRef,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Wall>,
    /// In a dump, the file that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// In the order in which evidence is shown.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum EvidenceSource {
    Condition,
    Event,
    Webhook,
    Audit,
    Write,
    Field,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Moment {
    pub at: Wall,
    pub what: String,
}

impl Finding {
    /// Whether it concerns this namespace, alone or among others.
    pub fn concerns(&self, namespace: &str) -> bool {
        self.namespaces.contains(namespace)
    }

    pub fn id_of(key: u64) -> String {
        format!("{key:016x}")
    }

    /// Worst first, then by check, namespace and name.
    pub fn report_order(&self, other: &Self) -> Ordering {
        fn key(it: &Finding) -> impl Ord {
            (Reverse(it.severity), it.check, &it.namespace, &it.object.name, &it.id)
        }
        key(self).cmp(&key(other))
    }
}

impl Actor {
    pub fn manager(name: &str) -> Self {
        Self { manager: Some(name.to_owned()), ..Self::default() }
    }
}

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: String::new(),
        }
    }

    /// An owner as its child's reference describes it.
    pub fn named_by(owner: &OwnerRef, namespace: &str) -> Self {
        Self {
            uid: owner.uid_text(),
            ..Self::new(&owner.api_version, &owner.kind, namespace, &owner.name)
        }
    }

    /// The namespace that it is in, or that it is.
    pub fn home(&self) -> &str {
        if self.kind == "Namespace" { &self.name } else { &self.namespace }
    }

    pub fn in_role(self, role: Role) -> Related {
        Related { role, object: self }
    }
}

impl From<Entry<'_>> for ObjectRef {
    fn from(Entry { api, object }: Entry<'_>) -> Self {
        let named = Self::new(&api.api_version(), &api.kind, object.namespace(), &object.name);
        Self { uid: object.uid_text(), ..named }
    }
}

/// `Deployment ops/web`, or `Node worker-1`.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.kind.is_empty() { "" } else { " " };
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{space}{}{slash}{}", self.kind, self.namespace, self.name)
    }
}
