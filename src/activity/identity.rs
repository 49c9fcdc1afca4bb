//! Whether a caller is a person, automation, a node or the control plane.
//!
//! The chart's force-delete policy makes the same judgement, in `force-delete-policy.yaml`.

use wildmatch::WildMatch;

use crate::config::Config;
use crate::k8s::control_plane::{ADMIN, Component, is_node};
use crate::model::request::Caller;

/// Kubernetes' own users, those of EKS and AKS, and Google Cloud's service accounts.
const AUTOMATION: [&str; 4] = ["system:*", "eks:*", "aksService", "*.gserviceaccount.com"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Person,
    Automation,
    Node,
    ControlPlane,
}

impl Identity {
    /// A proxy acts for the user that it impersonates, and the API server judges that user too.
    pub fn of(caller: &Caller, config: &Config) -> Self {
        Self::of_user(caller.effective_user(), caller.agent.as_deref(), config)
    }

    pub fn of_user(user: &str, agent: Option<&str>, config: &Config) -> Self {
        if is_node(user) {
            return Self::Node;
        }
        if Component::calling(user, agent).is_some() {
            return Self::ControlPlane;
        }
        if config.people.iter().any(|pattern| pattern.matches(user)) {
            return Self::Person;
        }
        let is_configured = config.automation.iter().any(|pattern| pattern.matches(user));
        let by_default = || AUTOMATION.iter().any(|pattern| WildMatch::new(pattern).matches(user));
        if is_configured || (user != ADMIN && by_default()) {
            Self::Automation
        } else {
            Self::Person
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Identity::*;
    use super::*;
    use crate::tests::world::config;

    #[test]
    fn each_kind_of_caller_is_told_from_its_look_alike() {
        let config = config("{automation: ['ci-*'], people: [ci-cindy, 'system:oncall:*']}");
        let manager = Some("kube-controller-manager/v1.34.0 (linux/amd64)");
        for (user, agent, expected) in [
            ("alice", None, Person),
            ("alice", manager, Person),
            ("ci-bot", None, Automation),
            ("ci-cindy", None, Person),
            ("system:oncall:bob", None, Person),
            ("system:other", None, Automation),
            ("system:admin", Some("oc/4.14.0"), Person),
            ("system:admin", None, Person),
            ("system:admin", manager, ControlPlane),
            ("system:admin", Some("cluster-policy-controller/v0.0.0"), ControlPlane),
            ("system:kube-scheduler", None, ControlPlane),
            ("system:node:a", None, Node),
            ("system:serviceaccount:kube-system:job-controller", manager, ControlPlane),
            ("system:serviceaccount:kube-system:autoscaler", Some("autoscaler/1"), Automation),
            ("system:serviceaccount:shop:robot", manager, Automation),
            ("eks:node-manager", None, Automation),
            ("eksana", None, Person),
            ("aksService", None, Automation),
            ("deployer@project.iam.gserviceaccount.com", None, Automation),
            ("gserviceaccount.com@example.com", None, Person),
        ] {
            assert_eq!(Identity::of_user(user, agent, &config), expected, "{user} as {agent:?}");
        }
    }

    #[test]
    fn the_config_can_make_the_administrator_automation() {
        assert_eq!(
            Identity::of_user(ADMIN, None, &config("automation: ['system:admin']")),
            Automation
        );
    }

    #[test]
    fn the_charts_policy_has_the_same_patterns() {
        let template = "/manifests/chart/templates/force-delete-policy.yaml";
        let policy =
            std::fs::read_to_string(env!("CARGO_MANIFEST_DIR").to_owned() + template).unwrap();
        let patterns = AUTOMATION.map(|pattern| format!("{pattern:?}")).join(" ");
        assert!(policy.contains(&format!("list {patterns} }}}}")), "{policy}");
    }
}
