//! `plumbline run` around the tests of a real operator: each of its bugs fails the run.

use crate::cluster::cases::*;
use crate::cluster::operator::{Bug, Operator};
use crate::support::{Running, WAIT, only_finding};

#[test]
fn run_fails_on_each_bug_of_an_operator_and_passes_without() {
    SHARED.run(rows![
        an_operator_without_bugs,
        a_status_loop,
        a_slow_status_loop,
        a_recreate_loop,
        a_child_at_each_reconcile,
        a_fight_with_the_deployer
    ]);
}

/// Runs `test` on a Widget while the operator runs. The test can ask whether Plumbline has logged a
/// warning yet.
fn gate(case: &Case, bug: Bug, test: impl FnOnce(&Value, &dyn Fn() -> bool)) -> Running {
    // Only the size of a pile is lowered: a thousand children would take minutes.
    let config = json!({"thresholds": {"growth": {"objects": 50}}});
    let flags = ["-n", &case.ns, "--log-format", "json"];
    let run = Running::start(&case.lab.kubeconfig(&User::plumbline()), config, &flags, WAIT);

    let operator = Operator::start(&case.lab.kubeconfig(&case.robot()), &case.ns, bug);
    let widget = case.create(widget(case, "example"));
    test(&widget, &|| run.process.log().contains(r#""severity":"warning""#));
    drop(operator);
    case.admin().delete(&widget);
    run
}

#[track_caller]
fn fails_with(run: Running, query: Query) -> Finding {
    only_finding(&run.finish(1), &query)
}

fn wait_for_warning(_: &Value, has_warned: &dyn Fn() -> bool) {
    poll(PATIENCE, || has_warned().then_some(()));
}

fn an_operator_without_bugs(case: &Case) {
    let held = objects::config_map(&case.ns, "held").with_finalizer(&case.finalizer());
    let run = gate(case, Bug::None, |widget, _| {
        // On a starved machine, the same edits would last as long as a loop does.
        let start = std::time::Instant::now();
        for size in (2..22).take_while(|_| start.elapsed().as_secs() < 10) {
            let generation = case.admin().patch(widget, json!({"spec": {"size": size}}))["metadata"]["generation"].clone();
            case.admin().wait_for(widget, "reconciled", |now| {
                now["status"]["observedGeneration"] == generation
            });
        }
        case.admin().delete(&case.create(held.clone()));
    });
    let report = run.finish(0);
    case.admin().patch(&held, no_finalizers());
    assert_eq!(report["findings"], json!([]), "{report:#}");
    let terminating = &report["terminating"][0];
    assert_eq!(
        (&terminating["name"], &terminating["finalizers"]),
        (&json!("held"), &json!([case.finalizer()]))
    );
}

fn status_loop(case: &Case) -> Query {
    let hot = case.finding("write-loop", "hot-loop").actor("manager", &case.ns);
    hot.saying("Only status.conditions[Ready].lastTransitionTime changes")
}

fn a_status_loop(case: &Case) {
    fails_with(gate(case, Bug::StatusLoop, wait_for_warning), status_loop(case));
}

fn a_slow_status_loop(case: &Case) {
    let finding = fails_with(gate(case, Bug::SlowStatusLoop, wait_for_warning), status_loop(case));
    assert!(finding["count"].as_u64() < Some(120), "{finding:?}");
}

fn a_recreate_loop(case: &Case) {
    let recreated = case.finding("write-loop", "recreate-loop").field("/object/kind", "ConfigMap");
    fails_with(
        gate(case, Bug::RecreateLoop, wait_for_warning),
        recreated.actor("manager", &case.ns),
    );
}

fn a_child_at_each_reconcile(case: &Case) {
    let pile = case.finding("runaway-growth", "children").involving("Widget", "example");
    fails_with(
        gate(case, Bug::ChildAtEachReconcile, wait_for_warning),
        pile.actor("manager", &case.ns),
    );
}

fn a_fight_with_the_deployer(case: &Case) {
    let deployer = case.writer("gating-deployer");
    let outcome = gate(case, Bug::Fight, |widget, has_warned| {
        poll(PATIENCE, || {
            deployer.patch(widget, json!({"metadata": {"labels": {"tier": "web"}}}));
            has_warned().then_some(())
        });
    });
    let fight = case
        .finding("write-loop", "fight")
        .actor("manager", &case.ns)
        .actor("manager", "gating-deployer");
    fails_with(outcome, fight.saying("metadata.labels.tier"));
}
