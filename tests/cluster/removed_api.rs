//! Use of APIs that a release removes, as request counts, audit logs, metrics and objects show it.

use std::process::Command;

use base64::prelude::*;

use crate::cluster::cases::scenarios::{ApiCaller, RemovedApiUse, Scenario, write_request_count};
use crate::cluster::cases::*;

const BUDGETS: &str = "/apis/policy/v1beta1/poddisruptionbudgets";

fn use_by(user: &User) -> Query {
    Query::check("removed-api").actor("user", &user.name)
}

#[test]
fn request_counts_give_one_finding_for_each_api_and_caller() {
    SHARED.run(rows![
        two_callers_of_an_api_that_goes_next,
        an_api_that_goes_later,
        a_client_that_follows_discovery,
        use_that_will_survive_an_upgrade,
        calls_to_an_api_that_is_already_gone,
        a_deprecated_api_with_no_removal_planned,
        a_client_uses_a_removed_api
    ]);
}

/// Counts calls to an API of the case's own, which goes that many releases from now.
fn count(
    case: &Case,
    resource: &str,
    releases: Option<u32>,
    callers: &[(&str, &[(&str, u64)])],
) -> Value {
    let callers: Vec<_> = callers
        .iter()
        .map(|(user, verbs)| ApiCaller { user, agent: "client/1.0", verbs })
        .collect();
    let release = releases.map(|releases| format!("1.{}", case.lab.minor() + releases));
    write_request_count(
        &case.lab,
        &format!("{resource}.v1beta1.{}.example.com", case.ns),
        release.as_deref(),
        &callers,
    )
}

fn two_callers_of_an_api_that_goes_next(case: &Case) {
    let (robot, other) = (case.robot(), User::service_account(&case.ns, "other"));
    count(
        case,
        "gadgets",
        Some(1),
        &[(&robot.name, &[("create", 7)]), (&other.name, &[("get", 3)])],
    );
    let next = |user| use_by(user).reason("next-release").severity("warning");
    let first = case.expect(&next(&robot).saying("create"));
    let second = case.expect(&next(&other).saying("get"));
    assert_ne!(first["id"], second["id"]);
    count(case, "gadgets", Some(1), &[(&other.name, &[("get", 3)])]);
    case.expect_end(&first);
    case.expect(&next(&other));
}

fn an_api_that_goes_later(case: &Case) {
    count(case, "gadgets", Some(3), &[(&case.robot().name, &[("update", 7)])]);
    case.expect(&use_by(&case.robot()).reason("later-release").severity("info"));
    let planning =
        watch(&case.lab).args(["--target-version", &format!("1.{}", case.lab.minor() + 3)]).start();
    planning.wait_for(&use_by(&case.robot()).reason("next-release").severity("warning"));
}

fn a_client_that_follows_discovery(case: &Case) {
    for resource in ["gadgets", "gears", "levers", "springs", "valves"] {
        count(case, resource, Some(1), &[(&case.robot().name, &[("list", 2), ("watch", 40)])]);
    }
    case.expect(&use_by(&case.robot()).severity("info"));
    case.expect_none(|| case.matching(&use_by(&case.robot()).severity("warning")));
}

fn use_that_will_survive_an_upgrade(case: &Case) {
    let controllers = [
        "system:kube-controller-manager",
        "system:cluster-policy-controller",
        "system:serviceaccount:kube-system:generic-garbage-collector",
        "system:serviceaccount:kube-system:namespace-controller",
    ];
    count(case, "swept", Some(1), &controllers.map(|user| (user, &[("watch", 9)][..])));
    count(case, "unused", Some(1), &[]);
    count(case, "staying", None, &[(&case.robot().name, &[("get", 9)])]);
    // An API that never existed.
    assert_eq!(
        case.writer("robot").request("GET", "/apis/never.example.com/v1/things", None).status,
        404
    );
    case.let_time_pass();
    let mut findings = case.matching(&Query::check("removed-api"));
    findings.retain(|finding| finding.to_string().contains(&case.ns));
    assert_eq!(findings, []);
    count(case, "staying", Some(1), &[(&case.robot().name, &[("get", 9)])]);
    case.expect(&use_by(&case.robot()).reason("next-release"));
}

fn a_deprecated_api_with_no_removal_planned(case: &Case) {
    case.writer("robot").get("/api/v1/endpoints");
    let query = use_by(&case.robot()).reason("deprecated-version").severity("info");
    case.expect(&query.saying("endpointslices"));
    assert_eq!(case.matching(&use_by(&case.robot())).len(), 1);
}

fn calls_to_an_api_that_is_already_gone(case: &Case) {
    assert_eq!(
        case.writer("backup/2.0").request("GET", "/apis/batch/v1beta1/cronjobs", None).status,
        404
    );
    case.expect(
        &use_by(&case.robot())
            .reason("already-removed")
            .severity("warning")
            .saying("1.25")
            .saying("batch/v1"),
    );
}

#[test]
fn on_1_24_the_audit_log_names_the_caller_and_the_servers_metric_names_the_api() {
    let lab = audited_lab().release(Release::V1_24).start();
    let autoscaler = RemovedApiUse::deploy(&lab, "autoscaler");
    let audited = watch(&lab).arg("--audit-log").arg(lab.audit_log()).start();
    let client =
        lab.client_with_token(&lab.pod_token(&autoscaler.pod)).with_agent(RemovedApiUse::AGENT);
    client.get(BUDGETS);
    // A watch is marked as deprecated only when it ends.
    client
        .watch(&format!("{BUDGETS}?watch=true&resourceVersion=0&timeoutSeconds=1"))
        .unwrap()
        .count();
    let refused = User::service_account("autoscaler", "refused").unprivileged();
    assert_eq!(lab.client(&refused).request("GET", BUDGETS, None).status, 403);

    let query = use_by(&autoscaler.account)
        .reason("next-release")
        .severity("warning")
        .saying("list")
        .saying("watch");
    let finding = audited
        .wait_for(&query.saying("1.25").saying("policy/v1").actor("image", RemovedApiUse::IMAGE));
    println!("from the audit log: {}", *finding);
    assert!(finding.has_actor("userAgent", RemovedApiUse::AGENT), "{finding:?}");
    assert!(finding.text("/actors/0/pod").contains(autoscaler.pod.name()), "{finding:?}");
    assert!(finding.text("/actors/0/workload").ends_with("cluster-autoscaler"), "{finding:?}");
    wait_past_thresholds(&lab, |query| drop(audited.wait_for(query)));
    assert_eq!(
        audited.matching(&Query::check("removed-api")).len(),
        1,
        "{:#?}",
        audited.findings()
    );

    let unaudited = watch(&lab).start();
    let finding = eventually("a finding from the server's metric", || {
        client.get(BUDGETS);
        unaudited.matching(&Query::check("removed-api").saying("poddisruptionbudgets")).pop()
    });
    println!("from the metric: {}", *finding);
    assert!(
        finding.says("--audit-log") && finding.text("/actors/0/user").is_empty(),
        "{finding:?}"
    );
    assert_eq!(
        unaudited.matching(&Query::check("removed-api").severity("warning")).len(),
        1,
        "{:#?}",
        unaudited.findings()
    );
}

const OLD: &str = "policy/v1beta1";

const NEW: &str = "policy/v1";

#[test]
fn on_1_24_objects_name_the_writers_of_old_versions() {
    let cluster = Cluster::start(Lab::builder().release(Release::V1_24));
    cluster.run(rows![
        a_pdb_written_through_v1beta1,
        a_manifest_applied_with_kubectl,
        a_cron_job_seen_as_metadata,
        writers_that_survive_the_upgrade,
    ]);

    // Now the server's metric has the calls, and a new process finds the records in its lists.
    cluster
        .lab
        .client(&User::person("admin"))
        .with_agent("late")
        .create(pdb(OLD, "default", "late"));
    let restarted = watch(&cluster.lab).start();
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
    writer.apply(pdb(OLD, &case.ns, "applied"));
    let finding =
        expect_one(case, &written_by(case, "deployer").involving("PodDisruptionBudget", "applied"));
    writer.apply(pdb(NEW, &case.ns, "applied"));
    case.expect_end(&finding);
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

fn a_client_uses_a_removed_api(case: &Case) {
    let usage = RemovedApiUse::stage(&case.lab, &case.ns);
    let finding =
        case.expect(&usage.expected().severity("warning").actor("image", RemovedApiUse::IMAGE));
    for words in ["policy/v1beta1", "1.25", "policy/v1", "watch"] {
        assert!(finding.says(words), "no {words:?} in {finding:?}");
    }
    assert!(finding.has_actor("userAgent", RemovedApiUse::AGENT), "{finding:?}");
    assert!(case.matching(&Query::check("removed-api").saying("namespace-controller")).is_empty());
    usage.mend(&case.lab);
    case.expect_end(&finding);
}
