//! Upgrade readiness with no audit log: what objects and CRDs show by themselves.

use std::process::Command;

use base64::prelude::*;

use crate::bench::*;

const OLD: &str = "policy/v1beta1";
const NEW: &str = "policy/v1";

#[test]
fn on_1_24_objects_name_the_writers_of_old_versions() {
    let lab = Lab::builder().release(Release::V1_24).start();
    let bench = Bench::new(watch(&lab).start(), lab);
    bench.run(rows![
        a_pdb_written_through_v1beta1,
        a_manifest_applied_with_kubectl,
        a_cron_job_seen_as_metadata,
        writers_that_survive_the_upgrade,
    ]);

    // Now the server's metric has the calls, and a new process finds the records in its lists.
    bench.lab.client(&User::person("admin")).with_agent("late").create(pdb(OLD, "default", "late"));
    let restarted = watch(&bench.lab).start();
    restarted.wait_for(&Query::check("removed-api").actor("manager", "late").saying("also counts"));
    restarted.wait_for(&Query::check("removed-api").actor("manager", "scheduler"));
    let all = restarted.matching(&Query::check("removed-api"));
    assert_eq!(all.len(), 2, "the control plane's own records are no findings: {all:#?}");
}

fn pdb(version: &str, namespace: &str, name: &str) -> Value {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": name}}});
    objects::object(version, "PodDisruptionBudget", namespace, name).with(json!({"spec": spec}))
}

/// These findings' object is the API, which has no namespace.
fn here(case: &Case) -> Query {
    Query::check("removed-api").field("/namespace", case.ns.as_str())
}

#[track_caller]
fn expect_one(case: &Case, query: &Query) -> Finding {
    let finding = case.expect(query);
    assert_eq!(case.matching(&here(case)).len(), 1, "{finding:?}");
    finding
}

#[track_caller]
fn expect_quiet(case: &Case) {
    case.let_time_pass();
    case.expect_none(|| case.matching(&here(case)));
}

fn written_by(case: &Case, manager: &str) -> Query {
    here(case).reason("manifest").actor("manager", manager).severity("warning")
}

fn a_pdb_written_through_v1beta1(case: &Case) {
    case.writer("deployer/2.0").create(pdb(OLD, &case.ns, "web"));
    let query = written_by(case, "deployer").involving("PodDisruptionBudget", "web");
    let finding = expect_one(case, &query.saying("1.25").saying("may be old"));
    assert!(!finding.text("/evidence/0/at").is_empty(), "{finding:?}");
    case.run_fix(&finding);

    // As the runbook clears a leftover.
    let note = "plumbline/migrated=true";
    case.lab.kubectl(&["-n", &case.ns, "annotate", "pdb/web", note, "--field-manager=deployer"]);
    case.expect_end(&finding);
}

fn a_manifest_applied_with_kubectl(case: &Case) {
    let apply = |version| {
        let manifest = pdb(version, &case.ns, "web").to_string();
        let path = case.lab.folder().write(&format!("{}.json", case.ns), manifest);
        case.lab.kubectl(&["apply", "-f", path.to_str().unwrap()]);
    };
    apply(OLD);
    expect_one(case, &written_by(case, "kubectl-client-side-apply"));

    case.admin().patch(&pdb(NEW, &case.ns, "web"), json!({"metadata": {"managedFields": [{}]}}));
    let finding =
        expect_one(case, &here(case).reason("manifest").saying("last-applied annotation"));
    apply(NEW);
    case.expect_end(&finding);
    expect_quiet(case);
}

fn a_cron_job_seen_as_metadata(case: &Case) {
    let template = json!({"spec": objects::job(&case.ns, "nightly")["spec"]});
    let spec = json!({"schedule": "0 3 * * *", "suspend": true, "jobTemplate": template});
    let cron_job = objects::object("batch/v1beta1", "CronJob", &case.ns, "nightly");
    case.writer("scheduler").apply(cron_job.with(json!({"spec": spec})));
    expect_one(case, &written_by(case, "scheduler").saying("batch/v1."));
}

fn writers_that_survive_the_upgrade(case: &Case) {
    let writer = case.writer("deployer");
    writer.create(pdb(NEW, &case.ns, "current"));
    writer.create(pdb(OLD, &case.ns, "updated"));
    let updated =
        writer.patch(&pdb(NEW, &case.ns, "updated"), json!({"spec": {"minAvailable": 2}}));
    assert!(updated["metadata"]["managedFields"].to_string().contains(OLD), "{updated:#}");
    writer.apply(pdb(OLD, &case.ns, "applied"));
    writer.apply(pdb(NEW, &case.ns, "applied"));
    expect_quiet(case);
}

#[test]
fn a_crds_old_version_is_followed_from_deprecation_to_removal() {
    SHARED.run(rows![a_crd_with_objects, a_crd_without_objects]);
}

/// With v1beta1 as its storage version, and v1.
fn install(case: &Case) -> Value {
    let group = format!("{}.example.com", case.ns);
    case.lab.install_crd(objects::crd(&group, "Crate", &["v1beta1", "v1"]))
}

fn deprecate(case: &Case, crd: &Value) -> Finding {
    case.admin().update(crd, |crd| {
        let versions = &mut crd["spec"]["versions"];
        versions[0]["deprecated"] = true.into();
        versions[0]["storage"] = false.into();
        versions[1]["storage"] = true.into();
    });
    case.expect(
        &Query::check("removed-api").reason("stored-version").severity("info").name(crd.name()),
    )
}

fn drop_old_version(case: &Case, crd: &Value) -> bool {
    let versions = &case.admin().get(crd)["spec"]["versions"];
    let patch = json!({"spec": {"versions": [versions[1]]}});
    case.admin().request("PATCH", &crd.path(), Some(&patch)).is_success()
}

fn a_crd_with_objects(case: &Case) {
    let (crd, group) = (install(case), format!("{}.example.com", case.ns));
    let object = |version: &str, namespace: &str, name: &str| {
        objects::object(&format!("{group}/{version}"), "Crate", namespace, name)
            .with(json!({"spec": {"size": 1}}))
    };
    // The shared Plumbline has an audit log, which does not mark a call made before the deprecation.
    case.writer("operator").create(object("v1beta1", &case.ns, "old"));
    case.writer("operator").create(object("v1", &case.ns, "new"));
    case.writer("operator").create(object("v1", "default", "elsewhere"));
    let stored = deprecate(case, &crd);
    let in_use = here(case).reason("deprecated-version").actor("manager", "operator");
    case.expect(&in_use.involving("Crate", "old").count(1).saying(&format!("{group}/v1.")));
    assert!(!drop_old_version(case, &crd), "storedVersions should have blocked it");

    // The server takes a moment to store in the new version.
    wait_until("the new storage version", || {
        case.admin().patch(&object("v1", &case.ns, "new"), json!({}));
        versions_in_etcd(case, &group).contains(&"v1".to_owned())
    });
    assert_eq!(versions_in_etcd(case, &group), ["v1", "v1beta1", "v1beta1"]);
    case.run_fix(&stored);
    assert_eq!(versions_in_etcd(case, &group), ["v1"; 3]);
    case.expect_end(&stored);
    assert!(drop_old_version(case, &crd));
}

fn a_crd_without_objects(case: &Case) {
    let crd = install(case);
    let stored = deprecate(case, &crd);
    let stored_versions = || case.admin().get(&crd)["status"]["storedVersions"].clone();

    // Someone who may change the CRD, and may not list its objects, must not get as far as that.
    let user = User::service_account(&case.ns, "installer").unprivileged();
    let rule = json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["*"], "verbs": ["*"]});
    case.lab.grant(&user, json!([rule]));
    wait_until("the grant", || {
        case.lab.client(&user).request("GET", &crd.path(), None).is_success()
    });
    let refused = Command::new("/bin/sh")
        .args(["-c", stored.text("/fix/command")])
        .env("PATH", tool("kubectl").parent().unwrap())
        .env("KUBECONFIG", case.lab.kubeconfig(&user))
        .env("KUBECACHEDIR", case.lab.folder().path().join(&case.ns))
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("forbidden"), "{refused:?}");
    assert_eq!(stored_versions(), json!(["v1beta1", "v1"]));

    case.run_fix(&stored);
    assert_eq!(stored_versions(), json!(["v1"]));
}

/// The version that each object of a group is stored in, in order.
fn versions_in_etcd(case: &Case, group: &str) -> Vec<String> {
    let key = |end: char| BASE64_STANDARD.encode(format!("/registry/{group}{end}"));
    let range = json!({"key": key('/'), "range_end": key('0')}).to_string();
    let request = http_agent(None).post(format!("{}/v3/kv/range", case.lab.etcd_url()));
    let answer = request.send(range).unwrap().body_mut().read_to_string().unwrap();
    let answer: Value = serde_json::from_str(&answer).unwrap();
    let version = |pair: &Value| {
        let stored = BASE64_STANDARD.decode(pair["value"].as_str().unwrap()).unwrap();
        let object: Value = serde_json::from_slice(&stored).unwrap();
        object["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
    };
    let mut versions: Vec<String> = answer["kvs"].as_array().unwrap().iter().map(version).collect();
    versions.sort();
    versions
}
