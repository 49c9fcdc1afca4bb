//! The faults that the demo stages: each is found, and ends when it is mended.

use crate::bench::scenarios::*;
use crate::bench::*;

#[test]
fn each_field_fault_is_found_and_ends_when_mended() {
    SHARED.run(rows![
        children_that_will_leak,
        children_that_outlive_their_owner,
        automation_forces_a_pod,
        pods_lose_their_controller,
        a_shared_config_map_rolls_two_workloads,
        a_client_uses_a_removed_api,
        an_operator_is_removed_before_its_resource,
    ]);
}

fn children_that_will_leak(case: &Case) {
    let leak = LeakingChildren::stage(&case.lab, &case.ns);
    let finding = case
        .expect_only(&leak.expected().severity("warning").involving("KubeDescheduler", "cluster"));
    assert!(finding.says("operator.openshift.io/v1"), "{finding:?}");
    assert!(
        finding.involves("Deployment", "descheduler")
            && finding.involves("ConfigMap", "descheduler-policy")
    );
    assert!(finding.has_actor("manager", "descheduler-operator"), "{finding:?}");
    leak.mend(&case.lab);
    case.expect_end(&finding);
    leak.delete_owner(&case.lab);
    case.admin().wait_until_gone(&leak.deployment);
    case.expect_quiet();
}

fn children_that_outlive_their_owner(case: &Case) {
    let mut leak = LeakingChildren::stage(&case.lab, &case.ns);
    case.expect(&leak.expected());
    leak.delete_owner(&case.lab);
    case.expect_only(&case.finding("orphaned-child", "owner-gone").count(2));
    leak.recreate_owner(&case.lab);
    let replaced = case.expect_only(&case.finding("orphaned-child", "owner-replaced").count(2));
    leak.mend(&case.lab);
    case.expect_end(&replaced);
    assert!(case.admin().find(&leak.deployment).is_some());
}

fn automation_forces_a_pod(case: &Case) {
    let forgetful =
        watch(&case.lab).args(["-n", &case.ns]).config("thresholds: {incidentHold: 3s}").start();
    let forced = ForcedPod::stage(&case.lab, &case.ns);
    let query = forced.expected().severity("warning").count(1).actor("user", &forced.operator.name);
    let finding = case.expect(&query.clone().actor("image", ForcedPod::OPERATOR_IMAGE));
    assert!(finding.involves("Pod", forced.victim.name()), "{finding:?}");
    assert!(finding.text("/actors/0/pod").contains(forced.operator_pod.name()), "{finding:?}");
    assert!(finding.text("/actors/0/workload").ends_with("catalog-operator"), "{finding:?}");
    forced.mend(&case.lab);
    case.expect_only(&query);
    forgetful.wait_for_log(&["force-delete", "grace-zero"]);
    forgetful.wait_until_gone(&forced.expected());
}

fn pods_lose_their_controller(case: &Case) {
    let released = ReleasedPods::stage(&case.lab, &case.ns);
    let finding = case.expect_only(&released.expected().saying("frontend").saying("drain"));
    assert!(released.pods.iter().all(|pod| finding.involves("Pod", pod.name())), "{finding:?}");
    released.mend(&case.lab);
    case.expect_end(&finding);
}

fn a_shared_config_map_rolls_two_workloads(case: &Case) {
    let config = "thresholds: {rolloutStorm: [{changes: 2, within: 15s}]}";
    let forgetful = watch(&case.lab).args(["-n", &case.ns]).config(config).start();
    let churn = ConfigChurn::stage(&case.lab, &case.ns);
    let both = churn
        .expected()
        .involving("Deployment", churn.deployment.name())
        .involving("DaemonSet", churn.daemon_set.name());
    let writers = both
        .actor("manager", ConfigChurn::TEMPLATE_WRITER)
        .actor("manager", ConfigChurn::CONFIG_WRITER);
    churn.mend(&case.lab);
    let query = writers.saying(ConfigChurn::ANNOTATION).count(ConfigChurn::CHANGES as u64);
    for workload in [&churn.deployment, &churn.daemon_set] {
        case.expect(&query.clone().name(workload.name()));
    }
    // Their events are evidence, not a finding of their own.
    case.let_time_pass();
    assert_eq!(case.matching(&Query::check("event-storm").namespace(&case.ns)), []);
    forgetful.wait_for_log(&["rollout-storm"]);
    forgetful.wait_until_gone(&Query::check("rollout-storm"));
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

fn an_operator_is_removed_before_its_resource(case: &Case) {
    let held = HeldNamespace::stage(&case.lab, &case.ns);
    let query =
        held.expected().saying(HeldNamespace::FINALIZER).actor("manager", HeldNamespace::MANAGER);
    let finding = case.expect_only(&query);
    held.mend(&case.lab);
    case.expect_end(&finding);
}
