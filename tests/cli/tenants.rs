//! `check` and `run` for someone who has only the role `view`, in one namespace.

use std::path::{Path, PathBuf};
use std::process::Command;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{ReleasedPods, Scenario};
use plumbline_lab::{User, Value, json, wait_until};

use crate::cli::support::QUICK;
use crate::support::{Finish, LAB, items, plumbline};

const RBAC: &str = "rbac.authorization.k8s.io";

fn viewer(namespace: &str) -> User {
    let user = User::person(&format!("viewer-of-{namespace}")).unprivileged();
    LAB.namespace(namespace);
    let binding = objects::object(&format!("{RBAC}/v1"), "RoleBinding", namespace, "view");
    LAB.admin().create(binding.with(json!({
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user.name}],
    })));
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    wait_until("the role to apply", || LAB.client(&user).request("GET", &pods, None).is_success());
    user
}

fn kubeconfig_in(namespace: &str, user: &User) -> PathBuf {
    let path = LAB.kubeconfig(user);
    let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    config["contexts"][0]["context"]["namespace"] = namespace.into();
    std::fs::write(&path, config.to_string()).unwrap();
    path
}

fn acting(kubeconfig: &Path, line: &str) -> Command {
    let mut command = plumbline(&line.split(' ').collect::<Vec<_>>());
    command.env("KUBECONFIG", kubeconfig);
    command
}

#[test]
fn a_tenants_report_has_the_finding_first_and_a_few_lines_after_it() {
    let tenant = kubeconfig_in("payments", &viewer("payments"));
    ReleasedPods::stage(&LAB, "payments");
    let done = acting(&tenant, "check -n payments").args(QUICK).exits(1);
    let (_verdict, body) = done.stdout.split_once("\n\n").unwrap();
    let (finding, rest) = body.split_once("\n\n").unwrap();
    assert!(finding.starts_with("WARNING") && rest.lines().count() <= 9, "{}", done.stdout);
    done.says(&["Could not be read (forbidden)", "--ignore-forbidden", "Not looked at: "]);

    let report = acting(&tenant, "check --ignore-forbidden -o json").args(QUICK).exits(1).json();
    assert_eq!(report["scope"]["namespaces"], json!(["payments"]));
    let gaps = items(&report["coverage"]["gaps"]);
    for resource in ["roles.rbac.authorization.k8s.io", "nodes", "other namespaces"] {
        assert!(gaps.iter().any(|gap| gap["resource"] == resource), "{resource}: {report:#}");
    }
}

#[test]
fn forbidden_resources_can_be_excused_but_not_a_look_that_saw_nothing() {
    let user = viewer("spotless");
    let tenant = kubeconfig_in("spotless", &user);
    let said = ["Only the context's namespace, spotless, was read", "(forbidden)"];
    acting(&tenant, "check").exits(3).says(&said);
    acting(&tenant, "run --ignore-forbidden true").exits(0).says(&said);
    let junit = acting(&tenant, "check -n spotless --ignore-forbidden -o junit").exits(0).stdout;
    assert!(junit.contains("forbidden") && !junit.contains("<error"), "{junit}");

    let done = acting(&tenant, "check -A --ignore-forbidden").exits(3);
    assert!(done.stderr.contains("nothing at all could be read"), "{}", done.stderr);
    let elsewhere = kubeconfig_in("kube-system", &user);
    let log = acting(&elsewhere, "check --ignore-forbidden -o sarif").exits(3).json();
    assert_eq!(log["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn an_account_that_may_read_across_namespaces_keeps_them_all_and_other_gaps_still_count() {
    let user = viewer("wider");
    LAB.grant(&user, json!([{"apiGroups": [""], "resources": ["services", "namespaces"], "verbs": ["list", "watch"]}]));
    let wider = kubeconfig_in("wider", &user);
    let report = acting(&wider, "check --ignore-forbidden --fail-on never -o json").exits(0).json();
    assert_eq!(report["scope"]["namespaces"], json!([]));
    acting(&wider, "check -n wider,misspelt --ignore-forbidden").exits(3).says(&["does not exist"]);
}
