//! Deployments, StatefulSets, DaemonSets and their revisions.

use serde::Deserialize;

use super::field_owners::Ownership;
use super::pod_template;
use crate::decode::json::{List, OrEmpty, RawCondition, Text};
use crate::decode::metadata::Metadata;
use crate::decode::tree::{Tree, in_order};
use crate::model::facts::StatusCondition;
use crate::model::message::Message;
use crate::model::object::Detail;
use crate::model::stable_hash;
use crate::model::workload::{Authorship, Pace, Revision, Trouble, Workload, WorkloadKind, Writer};

const DEFAULT_HISTORY_LIMIT: i32 = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawWorkload<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: OrEmpty<Spec<'a>>,
    status: OrEmpty<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    replicas: Option<i32>,
    paused: Option<bool>,
    min_ready_seconds: OrEmpty<u32>,
    revision_history_limit: Option<i32>,
    #[serde(borrow)]
    update_strategy: OrEmpty<Strategy<'a>>,
    template: Tree<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    rolling_update: OrEmpty<RollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: OrEmpty<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    observed_generation: OrEmpty<i64>,
    updated_replicas: OrEmpty<i32>,
    ready_replicas: OrEmpty<i32>,
    desired_number_scheduled: OrEmpty<i32>,
    updated_number_scheduled: OrEmpty<i32>,
    number_ready: OrEmpty<i32>,
    collision_count: OrEmpty<i32>,
    #[serde(borrow)]
    current_revision: Text<'a>,
    update_revision: Text<'a>,
    conditions: List<RawCondition<'a>>,
}

impl<'a> RawWorkload<'a> {
    /// `owned` is what each writer owns of the spec, the latest writer last.
    pub fn split(self, kind: &str, owned: &[(Writer, Tree)]) -> (Metadata<'a>, Detail, Authorship) {
        let Self { metadata, spec, status } = self;
        let ownership: Vec<Ownership> = (owned.iter())
            .filter_map(|(writer, spec)| {
                Some(Ownership::new(&writer.manager, spec.get("f:template")?))
            })
            .collect();
        let (template, fields) = pod_template::reduce(&spec.template, &ownership);
        let scalers = owned.iter().filter(|(_, spec)| spec.get("f:replicas").is_some());
        let replicas_writer = scalers.map(|(writer, _)| writer.clone()).next_back();

        let replicas =
            (spec.replicas.unwrap_or(1), *status.updated_replicas, *status.ready_replicas);
        let nodes = (
            *status.desired_number_scheduled,
            *status.updated_number_scheduled,
            *status.number_ready,
        );
        let annotations = &metadata.annotations;
        let (kind, (desired, updated, ready), revision) = match kind {
            "DaemonSet" => (WorkloadKind::DaemonSet, nodes, &*annotations.template_generation),
            "StatefulSet" => (WorkloadKind::StatefulSet, replicas, ""),
            _ => (WorkloadKind::Deployment, replicas, &*annotations.revision),
        };
        let workload = Workload {
            kind,
            generation: metadata.generation.unwrap_or(0),
            observed_generation: *status.observed_generation,
            desired,
            updated,
            ready,
            min_ready_seconds: *spec.min_ready_seconds,
            between_revisions: *status.current_revision != *status.update_revision,
            revision: revision.parse().unwrap_or(0),
            history_limit: (spec.revision_history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT))
                .try_into()
                .unwrap_or(u8::MAX),
            collisions: (*status.collision_count).clamp(0, u16::MAX.into()) as u16,
            labels: hash_of_labels(&metadata),
            pace: spec.pace(),
            template,
            trouble: status.trouble().map(Box::new),
        };
        let authorship = Authorship { fields, replicas_writer, ..Authorship::default() };
        (metadata, Detail::Workload(Box::new(workload)), authorship)
    }
}

fn hash_of_labels(metadata: &Metadata) -> u16 {
    let labels = metadata.labels();
    let words = labels.iter().flat_map(|(key, value)| [key.as_bytes(), value.as_bytes()]);
    in_order(words.map(stable_hash)) as u16
}

impl Spec<'_> {
    fn pace(&self) -> Pace {
        if self.paused == Some(true) || &*self.update_strategy.kind == "OnDelete" {
            Pace::Held
        } else if *self.update_strategy.rolling_update.partition > 0 {
            Pace::Partitioned
        } else {
            Pace::Rolling
        }
    }
}

impl Status<'_> {
    fn trouble(&self) -> Option<Trouble> {
        let keep = |raw: &RawCondition| StatusCondition {
            kind: raw.kind.name(),
            status: raw.status.name(),
            reason: raw.reason.name(),
            message: Message::new(&raw.message),
            since: raw.last_transition_time.time(),
        };
        let halted = |reason: &str| {
            self.conditions.with("Progressing", "False").filter(|raw| *raw.reason == *reason)
        };
        let failure = self.conditions.with("ReplicaFailure", "True");
        let trouble = Trouble {
            deadline_exceeded: halted("ProgressDeadlineExceeded").map(keep),
            replica_failure: failure.or_else(|| halted("ReplicaSetCreateError")).map(keep),
        };
        (trouble != Trouble::default()).then_some(trouble)
    }
}

/// A ReplicaSet, ReplicationController or ControllerRevision, whole or as metadata alone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawRevision<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: OrEmpty<TemplateHolder<'a>>,
    revision: Option<u32>,
    /// Other controllers keep anything here.
    data: Tree<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateHolder<'a> {
    #[serde(borrow)]
    template: Option<Tree<'a>>,
    replicas: Option<i32>,
}

impl<'a> From<Metadata<'a>> for RawRevision<'a> {
    fn from(metadata: Metadata<'a>) -> Self {
        Self { metadata, ..Self::default() }
    }
}

impl<'a> RawRevision<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        let template =
            self.spec.template.as_ref().or_else(|| self.data.get("spec")?.get("template"));
        let revision = Revision {
            number: self
                .revision
                .or_else(|| self.metadata.annotations.revision.parse().ok())
                .or_else(|| self.metadata.annotations.custom_revision.parse().ok())
                .unwrap_or(0),
            has_replicas: self.spec.template.is_some() && self.spec.replicas != Some(0),
            template: template.map(|template| Box::new(pod_template::reduce(template, &[]))),
        };
        (self.metadata, Detail::Revision(revision))
    }
}
