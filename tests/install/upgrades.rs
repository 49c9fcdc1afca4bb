//! From the released charts to this one. `released/` holds them as they were published.

use std::process::Command;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{User, Value, eventually, json, tool};

use crate::chart::everything_released;
use crate::options::LAB;
use crate::support::helm::{helm_on, install};
use crate::support::{in_repository, pod, run};

const CURRENT: &str = "manifests/chart";

fn upgrade(chart: &str, name: &str, flags: &[&str], values: &Value) {
    let args = ["upgrade", "--install", "--create-namespace", "--namespace", name, name];
    let kubeconfig = LAB.kubeconfig(&User::person("admin"));
    helm_on(chart, &[&args[..], flags].concat(), values, Some(&kubeconfig))
        .unwrap_or_else(|error| panic!("{chart}: {error}"));
}

#[test]
fn the_first_charts_whole_values_file_upgrades_it_and_the_new_pod_runs() {
    let chart = "tests/install/released/first.tgz";
    let mut show = Command::new(tool("helm"));
    let values = run(show.env_clear().args(["show", "values"]).arg(in_repository(chart)));
    let values: Value = serde_saphyr::from_str(&values).unwrap();
    upgrade(chart, "first", &[], &values);
    let old = pod::pods(&LAB, "first", 1).remove(0);

    install(&LAB, "first", &values);
    let new = eventually("the new pod", || {
        LAB.admin().list("v1", "Pod", "first").into_iter().find(|pod| pod.uid() != old.uid())
    });
    let plumbline = pod::start(&LAB, &new, &[]);
    assert_eq!(plumbline.metric("plumbline_resource_covered", &[("resource", "pods")]), Some(1.0));
    let state = LAB.folder().path().join(new.uid()).join("var/lib/plumbline");
    assert_ne!(state.read_dir().unwrap().count(), 0, "nothing is stored");
}

#[test]
fn every_released_option_upgrades_with_reused_values_after_aks_has_edited_the_webhook() {
    // The webhook and the policy must leave the other tests' namespaces alone.
    let values =
        everything_released().with(json!({"namespaces": ["second"], "priorityClassName": null}));
    upgrade("tests/install/released/second.tgz", "second", &[], &values);
    let exclusion =
        json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    let edit = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": exclusion}]);
    LAB.kubectl(&[
        "patch",
        "validatingwebhookconfiguration/second-plumbline",
        "--field-manager=admissionsenforcer",
        "--type=json",
        &format!("--patch={edit}"),
    ]);

    // Helm then gives the new chart none of its own defaults.
    upgrade(CURRENT, "second", &["--reuse-values"], &json!({}));
    let deployment = objects::deployment("second", "second-plumbline-1", 1);
    let state = || LAB.admin().get(&deployment)["spec"]["template"]["spec"]["volumes"][1].clone();
    assert_eq!(state(), json!({"name": "state", "emptyDir": {}}));

    upgrade(CURRENT, "second", &["--reuse-values"], &json!({"persistence": {"enabled": true}}));
    assert_eq!(state()["persistentVolumeClaim"]["claimName"], "second-plumbline-state-1");
    assert_eq!(LAB.admin().list("v1", "PersistentVolumeClaim", "second").len(), 2);
}
