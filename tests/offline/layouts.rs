//! The folders that OpenShift's, troubleshoot's and Velero's tools write.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Query, Value, json};

use crate::offline::samples::*;
use crate::offline::support::*;
use crate::support::{Files, file, gzip, tar, zip};

fn under(folder: &str, files: Files) -> Files {
    files.into_iter().map(|(path, content)| (format!("{folder}/{path}"), content)).collect()
}

#[test]
fn a_must_gather_leads_from_an_api_to_its_callers_image() {
    let versions = json!([{"name": "operator", "version": "4.11.0"}, {"name": "kube-apiserver", "version": "1.24.0"}]);
    let operator = object("config.openshift.io/v1", "ClusterOperator", "", "kube-apiserver");
    let quoted = yaml(&child("quoted-in-a-log", &descheduler(), "v1"));
    let gathered = vec![
        file("insights-data/earlier.tar.gz", gzip(tar(&vec![file("pod.yaml", &quoted)]))),
        file("version", "openshift/must-gather\n4.11.0\n"),
        file("cluster-scoped-resources/core/nodes/node-1.yaml", yaml(&node("v1.23.5"))),
        file(
            "cluster-scoped-resources/config.openshift.io/clusteroperators/kube-apiserver.yaml",
            yaml(&operator.with(json!({"status": {"versions": versions}}))),
        ),
        file("namespaces/shop/shop.yaml", yaml(&stored(objects::namespace("shop")))),
        file(
            "namespaces/shop/apps/replicasets.yaml",
            yaml(&typed_list("apps/v1", "ReplicaSet", vec![])),
        ),
        file(
            "namespaces/shop/core/pods.yaml",
            yaml(&typed_list("v1", "Pod", pods()[1..].to_vec())),
        ),
        file("namespaces/shop/pods/old-x2k4p/old-x2k4p.yaml", yaml(&pods()[1])),
        file("namespaces/shop/pods/old-x2k4p/app/app/logs/current.log", quoted),
    ];
    let call = removed_api_call()
        .with(json!({"user": {"extra": {"authentication.kubernetes.io/pod-name": ["old-x2k4p"]}}}));
    let audited = vec![
        file("audit_logs/kube-apiserver.audit_logs_listing", "node-1 audit.log\n"),
        file("audit_logs/kube-apiserver/node-1-audit.log.gz", gzip(lines(&[call]))),
        file("audit_logs/kube-apiserver/node-1-termination.log.gz", gzip("I0101 Waiting {1}\n")),
    ];
    let times =
        "2026-01-01 12:58:00.5 +0100 CET m=+0.1\n2026-01-01 13:30:00.1 +0100 CET m=+1920.0\n";
    let top = vec![file("timestamp", times), file("event-filter.html", "<html>")];
    let folder = lay_out(&vec![
        file("first.zip", zip(&[top, under("registry-example-must-gather", gathered)].concat())),
        file("second.tgz", gzip(tar(&under("registry-example-must-gather", audited)))),
    ]);

    let checked = check_in(folder.path(), &["first.zip", "second.tgz"], b"");
    checked.assert_cleanly_finds(&[ORPHAN, REMOVED], "two must-gathers");
    let caller = Query::check("removed-api").actor("user", AUTOSCALER).actor("pod", "old-x2k4p");
    checked.finding(&caller.actor("image", objects::IMAGE).saying("1.25"));
    assert_eq!(checked.report["generatedAt"], "2026-01-01T11:58:00Z");
}

fn support_bundle(more: Files) -> Files {
    let resources = |api_version: &str, kinds: &[&str]| {
        let resource = |kind: &&str| {
            let name = format!("{}s", kind.to_lowercase());
            json!({"name": name, "kind": kind, "namespaced": *kind != "Node", "verbs": ["get", "list", "watch"]})
        };
        json!({"groupVersion": api_version, "resources": Value::from_iter(kinds.iter().map(resource))})
    };
    let discovery = json!([
        resources("v1", &["Pod", "Node", "ConfigMap"]),
        resources("apps/v1", &["ReplicaSet"])
    ]);
    let widget = object("example.com/v1", "Widget", "shop", "blue");
    let children = typed_list("v1", "ConfigMap", vec![child("policy", &widget, "example.com/v1")]);
    let collected = vec![
        file("resources.json", format!("{discovery:#}")),
        file("nodes.json", typed_list("v1", "Node", vec![node("v1.24.3")]).to_string()),
        file("configmaps/shop.json", children.to_string()),
        file("replicasets/shop.json", typed_list("apps/v1", "ReplicaSet", vec![]).to_string()),
        // Older releases wrote bare arrays of items that name no kind.
        file("pods/shop.json", typed_list("v1", "Pod", pods()[1..].to_vec())["items"].to_string()),
        file("pods/logs/shop/old-x2k4p/app.log", "{\"cut"),
        file("pods-errors.json", "{}"),
    ];
    let top = vec![
        file(
            "version.yaml",
            "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec: {}\n",
        ),
        file("analysis.json", r#"[{"name": "node-count", "severity": "warn"}]"#),
    ];
    under("support-bundle", [top, under("cluster-resources", [collected, more].concat())].concat())
}

#[test]
fn a_support_bundles_discovery_shows_which_types_are_not_served() {
    check(gzip(tar(&support_bundle(Vec::new()))))
        .assert_cleanly_finds(&[BROKEN, ORPHAN], "a bundle");

    let version = json!({"groupVersion": "example.com/v1"});
    let groups =
        json!([{"name": "example.com", "versions": [version], "preferredVersion": version}]);
    let failures = [
        (file("groups.json", groups.to_string()), "example.com/v1"),
        (file("groups-resources-errors.json", "[\"unavailable\"]"), "groups-resources-errors.json"),
    ];
    for (failure, gap) in failures {
        let checked = check_folder(&support_bundle(vec![failure]));
        assert_eq!(checked.outline(), [ORPHAN], "the group may only have been down");
        assert!(checked.gap(gap).starts_with("unavailable: "));
    }
}

#[test]
fn a_stated_version_wins_over_the_nodes() {
    let mut files =
        vec![file("nodes.json", node("v1.22.0").to_string()), file("audit.log", audit_log())];
    check_folder(&files).finding(&Query::check("removed-api").reason("later-release"));
    let statements = [
        json!({"info": {"gitVersion": "v1.24.9-eks-1"}, "string": "v1.24.9-eks-1"}).to_string(),
        yaml(
            &json!({"clientVersion": {"gitVersion": "v1.30.0"}, "serverVersion": {"gitVersion": "v1.24.9"}}),
        ),
    ];
    for statement in statements {
        files.truncate(2);
        files.push(file("cluster_version.json", &statement));
        check_folder(&files).assert_cleanly_finds(&[FORCED, REMOVED], &statement);
    }
}

#[test]
fn a_velero_backup_proves_no_owner_gone() {
    let copies = |object: &Value| {
        let resource = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
        let place = match object.namespace() {
            "" => "cluster".to_owned(),
            namespace => format!("namespaces/{namespace}"),
        };
        ["", "v1-preferredversion/"].map(|version| {
            file(
                &format!("resources/{resource}/{version}{place}/{}.json", object.name()),
                object.to_string(),
            )
        })
    };
    let mut files: Files =
        cluster().iter().filter(|it| !it.is_terminating()).flat_map(copies).collect();
    files.push(file("metadata/version", "1.1.0\n"));
    let checked = check(gzip(tar(&files)));
    checked.assert_cleanly_finds(&[BROKEN], "a backup");
    assert!(checked.gap("deletions").contains("Velero"));
}
