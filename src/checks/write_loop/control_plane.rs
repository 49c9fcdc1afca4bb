//! What Kubernetes itself writes often, by design.

use crate::k8s::control_plane::is_controller_manager;
use crate::k8s::resources::is_custom_resource;

/// Where client-go keeps a lock in a ConfigMap or Endpoints.
pub const LEADER_ANNOTATION: &str =
    "metadata.annotations[control-plane.alpha.kubernetes.io/leader]";

/// The controller manager writes Kubernetes' own kinds as often as the pods change. If that is too
/// often, the fault lies with whatever changes the pods.
pub fn follows_the_cluster(manager: &str, resource: &str) -> bool {
    (is_controller_manager(manager) || manager == "kube-apiserver") && !is_custom_resource(resource)
}
