//! Nodes.

use serde::Deserialize;

use crate::decode::json::{List, OrEmpty, RawCondition, Text};
use crate::decode::metadata::Metadata;
use crate::decode::protobuf::message;
use crate::k8s::release::Release;
use crate::model::object::{Detail, Node};

/// From this release on a kubelet reports a terminal phase before its final delete.
const ENDS_PHASE_FIRST: Release = Release::v1(27);

/// The autoscalers set these in place of a cordon, and then evict.
const DRAIN_TAINTS: [&str; 3] =
    ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    conditions: List<RawCondition<'a>>,
    node_info: OrEmpty<NodeInfo<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo<'a> {
    #[serde(borrow)]
    kubelet_version: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawNode<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: OrEmpty<NodeSpec<'a>>,
    status: OrEmpty<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec<'a> {
    #[serde(borrow)]
    taints: List<Taint<'a>>,
    unschedulable: OrEmpty<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Taint<'a> {
    #[serde(borrow)]
    key: Text<'a>,
}

message!(RawNode { metadata = 1, spec = 2, status = 3 });
message!(NodeSpec { unschedulable = 4, taints = 5 });
message!(Taint { key = 1 });
message!(Status { conditions = 4, node_info = 7 });
message!(NodeInfo { kubelet_version = 7 });

impl<'a> RawNode<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        let version = &self.status.node_info.kubelet_version;
        let simulated = version.contains("-vk")
            || self.spec.taints.iter().any(|taint| &*taint.key == "virtual-kubelet.io/provider")
            || (self.metadata.labels().get("type"))
                .is_some_and(|value| matches!(&**value, "virtual-kubelet" | "kwok"));
        let node = Node {
            ready: self.status.conditions.with("Ready", "True").is_some(),
            out_of_service: self
                .spec
                .taints
                .iter()
                .any(|taint| &*taint.key == "node.kubernetes.io/out-of-service"),
            is_virtual: simulated,
            cordoned: *self.spec.unschedulable,
            has_drain_taint: self
                .spec
                .taints
                .iter()
                .any(|taint| DRAIN_TAINTS.contains(&&*taint.key)),
            ends_phase_first: !simulated
                && version.parse().is_ok_and(|release: Release| release >= ENDS_PHASE_FIRST),
        };
        (self.metadata, Detail::Node(node))
    }
}
