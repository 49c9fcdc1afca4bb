//! `kubectl apply -k manifests`, as a new user runs it.

use std::process::Command;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Finding, Lab, Scratch, User, Value, json, tool};

use crate::install::support::helm::of_kind;
use crate::install::support::{lab_for_scenarios, pod, stage_the_five_faults};
use crate::support::{BINARY, in_repository, is_complete, items, run, text};

fn apply(lab: &Lab, folder: &str) {
    lab.kubectl(&["apply", "--warnings-as-errors", "-k", in_repository(folder).to_str().unwrap()]);
}

#[test]
fn the_pod_is_restricted_and_finds_the_five_faults_with_its_own_token() {
    let lab = lab_for_scenarios();
    lab.kubectl(&["apply", "-f", in_repository("manifests/namespace.yaml").to_str().unwrap()]);
    for mode in ["enforce", "warn"] {
        let label = format!("pod-security.kubernetes.io/{mode}=restricted");
        lab.kubectl(&["label", "namespace/plumbline", &label]);
    }
    apply(&lab, "manifests");

    // The namespace admits the pod, and no pod that falls short of the level.
    let pod = pod::pods(&lab, "plumbline", 1).remove(0);
    let lax = lab.admin().request(
        "POST",
        "/api/v1/namespaces/plumbline/pods",
        Some(&objects::pod("plumbline", "lax")),
    );
    assert!(lax.status == 403 && lax.text.contains("restricted:latest"), "{}", lax.text);

    let plumbline = pod::start(&lab, &pod, &["--settle=1s"]);
    for probe in ["livenessProbe", "readinessProbe"] {
        assert!(
            plumbline
                .get(text(&pod["spec"]["containers"][0][probe]["httpGet"]["path"]))
                .is_success()
        );
    }
    let report = plumbline.report();
    assert_eq!(
        Finding::all_in(&report).iter().filter(|finding| finding.is_warning()).count(),
        0,
        "{report:#}"
    );
    let gaps = items(&report["coverage"]["gaps"]).iter().filter(|gap| gap["reason"] == "forbidden");
    assert_eq!(
        Vec::from_iter(gaps.map(|gap| text(&gap["resource"]))),
        [
            "databases.db.example.com",
            "kubedeschedulers.operator.openshift.io",
            "searchclusters.search.example.com",
            "topics.streams.example.com"
        ],
        "the role covers all but the custom resources"
    );

    for expected in stage_the_five_faults(&lab) {
        plumbline.wait_for(&expected);
    }

    let account = lab.client_with_token(&lab.pod_token(&pod));
    assert_eq!(account.request("GET", "/api/v1/secrets", None).status, 403);
    assert_eq!(
        account
            .request(
                "DELETE",
                &format!("/api/v1/namespaces/plumbline/pods/{}", pod.name()),
                Some(&json!({}))
            )
            .status,
        403
    );

    // The documented way to cover custom resources, with no restart.
    let role = run(std::process::Command::new(BINARY)
        .arg("rbac")
        .arg("--kubeconfig")
        .arg(lab.kubeconfig(&User::person("admin"))));
    lab.kubectl(&["apply", "-f", lab.folder().write("role.yaml", role).to_str().unwrap()]);
    plumbline.wait_for_report("complete coverage", is_complete);

    for kind in ["ServiceMonitor", "PrometheusRule"] {
        lab.install_crd(objects::crd("monitoring.coreos.com", kind, &["v1"]));
    }
    for option in ["manifests/monitoring", "manifests/force-delete-policy", "dashboards"] {
        apply(&lab, option);
    }
}

#[test]
fn an_overlay_puts_no_label_on_its_namespace() {
    let overlay = Scratch::new();
    run(Command::new("cp").arg("-r").arg(in_repository("manifests")).arg(overlay.path()));
    overlay.write("kustomization.yaml", "{namespace: monitoring, resources: [manifests]}");
    let yaml = run(Command::new(tool("kubectl")).env_clear().arg("kustomize").arg(overlay.path()));
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
    assert_eq!(of_kind(&objects, "Namespace")[0]["metadata"], json!({"name": "monitoring"}));
    assert_eq!(
        of_kind(&objects, "ClusterRoleBinding")[0]["subjects"][0]["namespace"],
        "monitoring"
    );
}
