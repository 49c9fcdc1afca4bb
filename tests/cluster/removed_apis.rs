//! Callers of APIs that a release removes, from each of the three sources.

use crate::bench::scenarios::{ApiCaller, RemovedApiUse, write_request_count};
use crate::bench::*;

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
    canary(&lab, |query| drop(audited.wait_for(query)));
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
