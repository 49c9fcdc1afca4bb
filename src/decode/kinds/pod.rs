//! Pods: the record that is kept of each, and the facts that are read of a suspect.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::decode::json::{List, OrEmpty, RawCondition, RawJson, Stamp, Text};
use crate::decode::metadata::Metadata;
use crate::decode::protobuf::{Field, Protobuf, ProtobufResult, message};
use crate::decode::tree::Tree;
use crate::k8s::refusals::CALL_FAILED;
use crate::model::Name;
use crate::model::facts::Field::{UsedConfigMap, UsedSecret};
use crate::model::facts::{self, ContainerFacts, Exit};
use crate::model::message::Message;
use crate::model::object::Detail;
use crate::model::pod::{Claim, Common, Disruption, Phase, Pod, Readiness};

/// The kubelet writes the first Ready condition as it takes the pod on.
const FIRST_STATUS_SECONDS: i64 = 5;
const MAX_CONTAINERS: usize = 32;
const READY: &str = "Ready";
const SCHEDULED: &str = "PodScheduled";
const DISRUPTION: &str = "DisruptionTarget";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawPod<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: OrEmpty<Spec<'a>>,
    status: OrEmpty<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    node_name: Text<'a>,
    service_account_name: Text<'a>,
    termination_grace_period_seconds: Option<i64>,
    containers: List<Container<'a>>,
    volumes: List<Volume<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container<'a> {
    #[serde(borrow)]
    image: Text<'a>,
}

/// JSON has the source's fields inline, protobuf in a message of their own.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Volume<'a>(#[serde(borrow)] VolumeSource<'a>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSource<'a> {
    #[serde(borrow)]
    persistent_volume_claim: Option<RawClaim<'a>>,
    empty_dir: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawClaim<'a> {
    #[serde(borrow)]
    claim_name: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    phase: Text<'a>,
    reason: Text<'a>,
    start_time: Stamp,
    conditions: Conditions<'a>,
    init_container_statuses: List<ContainerStatus<'a>>,
    container_statuses: List<ContainerStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Conditions<'a>(#[serde(borrow)] List<RawCondition<'a>>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus<'a> {
    #[serde(borrow)]
    state: OrEmpty<State<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State<'a> {
    #[serde(borrow)]
    waiting: OrEmpty<Waiting<'a>>,
    terminated: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting<'a> {
    #[serde(borrow)]
    reason: Text<'a>,
}

message!(RawPod { metadata = 1, spec = 2, status = 3 });
message!(Spec { volumes = 1, containers = 2, termination_grace_period_seconds = 4,
    service_account_name = 8, node_name = 10 });
message!(Container { image = 2 });
message!(VolumeSource { empty_dir = 2, persistent_volume_claim = 10 });
message!(RawClaim { claim_name = 1 });
message!(Status { phase = 1, conditions = 2, reason = 4, start_time = 7, container_statuses = 8,
    init_container_statuses = 10 });
message!(ContainerStatus { state = 2 });
message!(State { waiting = 1, terminated = 3 });
message!(Waiting { reason = 1 });

impl<'a> Protobuf<'a> for Volume<'a> {
    fn merge(&mut self, volume: Field<'a>) -> ProtobufResult {
        volume.get(2).map(|source| self.0 = source)
    }
}

/// Most of a pod's conditions are of no use here, and were a fifth of the work.
impl<'a> Protobuf<'a> for Conditions<'a> {
    fn merge(&mut self, condition: Field<'a>) -> ProtobufResult {
        let kind: &[u8] = condition.get(1)?;
        let is_used = [READY, SCHEDULED, DISRUPTION].iter().any(|used| used.as_bytes() == kind);
        if is_used { self.0.merge(condition) } else { Ok(()) }
    }
}

impl<'a> RawPod<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        let Self { metadata, spec, status } = self;
        let claims =
            spec.volumes.iter().filter_map(|volume| volume.0.persistent_volume_claim.as_ref());
        let common = Common {
            service_account: spec
                .service_account_name
                .name_if_any()
                .unwrap_or(arcstr::literal!("default")),
            images: spec.containers.iter().map(|container| container.image.name()).collect(),
            claims: claims
                .map(|claim| Claim::new(&claim.claim_name.name(), &metadata.name))
                .collect(),
            zero_grace: spec.termination_grace_period_seconds == Some(0),
            failure: (&*status.phase == "Failed").then(|| status.reason.name()),
            mirror: !metadata.annotations.mirror.is_empty(),
            uses_empty_dir: spec.volumes.iter().any(|volume| volume.0.empty_dir.is_some()),
            waiting: status.waiting(),
            is_binding_refused: (status.conditions.0.with(SCHEDULED, "False"))
                .is_some_and(|condition| condition.message.contains(CALL_FAILED)),
        };
        let pod = Pod {
            common: Arc::new(common),
            node: spec.node_name.name_if_any(),
            phase: match &*status.phase {
                "Pending" => Phase::Pending,
                "Running" => Phase::Running,
                "Succeeded" | "Failed" => Phase::Finished,
                _ => Phase::Unknown,
            },
            readiness: status.readiness(&metadata),
            containers_ended: status.containers_ended(),
            disruption: match status
                .conditions
                .0
                .with(DISRUPTION, "True")
                .map(|condition| &*condition.reason)
            {
                None => Disruption::None,
                Some("EvictionByEvictionAPI") => Disruption::Eviction,
                Some("DeletionByPodGC") => Disruption::PodCollection,
                Some("DeletionByTaintManager") => Disruption::Taint,
                Some(_) => Disruption::Other,
            },
        };
        (metadata, Detail::Pod(pod))
    }
}

impl Status<'_> {
    fn waiting(&self) -> Option<Name> {
        let mut containers =
            self.init_container_statuses.iter().chain(self.container_statuses.iter());
        let unscheduled = || self.conditions.0.with(SCHEDULED, "False")?.reason.name_if_any();
        containers
            .find_map(|container| container.state.waiting.reason.name_if_any())
            .or_else(unscheduled)
    }

    fn containers_ended(&self) -> bool {
        let mut all = self.init_container_statuses.iter().chain(self.container_statuses.iter());
        self.container_statuses.iter().next().is_some()
            && all.all(|container| container.state.terminated.is_some())
    }

    fn readiness(&self, metadata: &Metadata) -> Readiness {
        let Some(ready) = self.conditions.0.find(READY) else { return Readiness::NeverReady };
        if &*ready.status == "True" {
            return Readiness::Ready;
        }
        let started = self.start_time.time().or_else(|| metadata.creation_timestamp.time());
        match started.zip(ready.last_transition_time.time()) {
            Some((started, moved)) if (moved - started).num_seconds() > FIRST_STATUS_SECONDS => {
                Readiness::NoLongerReady
            }
            _ => Readiness::NeverReady,
        }
    }
}

/// Where a pod names ConfigMaps and Secrets.
#[rustfmt::skip]
pub const REFERENCES: &[(facts::Field, &[&str])] = &[
    (UsedConfigMap, &["spec", "volumes", "*", "configMap", "name"]),
    (UsedConfigMap, &["spec", "volumes", "*", "projected", "sources", "*", "configMap", "name"]),
    (UsedConfigMap, &["spec", "containers", "*", "envFrom", "*", "configMapRef", "name"]),
    (UsedConfigMap, &["spec", "containers", "*", "env", "*", "valueFrom", "configMapKeyRef", "name"]),
    (UsedConfigMap, &["spec", "initContainers", "*", "envFrom", "*", "configMapRef", "name"]),
    (UsedConfigMap, &["spec", "initContainers", "*", "env", "*", "valueFrom", "configMapKeyRef", "name"]),
    (UsedSecret, &["spec", "imagePullSecrets", "*", "name"]),
    (UsedSecret, &["spec", "volumes", "*", "secret", "secretName"]),
    (UsedSecret, &["spec", "volumes", "*", "projected", "sources", "*", "secret", "name"]),
    (UsedSecret, &["spec", "containers", "*", "envFrom", "*", "secretRef", "name"]),
    (UsedSecret, &["spec", "containers", "*", "env", "*", "valueFrom", "secretKeyRef", "name"]),
    (UsedSecret, &["spec", "initContainers", "*", "envFrom", "*", "secretRef", "name"]),
    (UsedSecret, &["spec", "initContainers", "*", "env", "*", "valueFrom", "secretKeyRef", "name"]),
];

/// The states of its containers, the init containers first.
pub fn container_facts(pod_status: RawJson) -> Vec<ContainerFacts> {
    let status: Tree = pod_status.parse().unwrap_or_default();
    let list = |key| status.get(key).map(Tree::items).unwrap_or_default().iter();
    let init = list("initContainerStatuses").map(|status| container(status, true));
    let main = list("containerStatuses").map(|status| container(status, false));
    init.chain(main).take(MAX_CONTAINERS).collect()
}

fn container(status: &Tree, is_init: bool) -> ContainerFacts {
    let state = |key| status.get("state")?.get(key);
    let waiting = |key| state("waiting").map(|waiting| waiting.text(key)).unwrap_or_default();
    let ended = state("terminated").or_else(|| status.get("lastState")?.get("terminated"));
    ContainerFacts {
        name: status.text("name").name(),
        is_init,
        is_running: state("running").is_some(),
        is_ready: &*status.text("ready") == "true",
        restarts: status.text("restartCount").parse().unwrap_or(0),
        waiting: waiting("reason").name(),
        message: Message::new(&waiting("message")),
        last_exit: ended.and_then(exit),
    }
}

/// Without its message, which can be the end of the container's log.
fn exit(state: &Tree) -> Option<Exit> {
    let times = state.text("startedAt").time().zip(state.text("finishedAt").time());
    Some(Exit {
        code: state.text("exitCode").parse().ok()?,
        reason: state.text("reason").name(),
        at: state.text("finishedAt").time(),
        ran_for: times.and_then(|(started, finished)| (finished - started).to_std().ok()),
    })
}
