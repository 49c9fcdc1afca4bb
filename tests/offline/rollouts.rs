//! Stuck rollouts in dumps.

use plumbline_lab::Query;

use crate::offline::support::check;

#[test]
fn a_stateful_set_that_has_crashed_since_it_was_made_is_stuck() {
    let dump = include_str!("rollouts/crash-looping-stateful-set.yaml");
    let checked = check(dump);
    assert_eq!(checked.outline(), ["stuck-rollout no-progress press 1"]);
    let finding = checked.finding(&Query::default().saying("0 ready").saying("28 restarts"));
    assert!(!finding.says("undo"), "{finding:?}");

    let ran_well_first = check(dump.replace("restartCount: 28", "restartCount: 6"));
    assert_eq!(ran_well_first.outline(), [""; 0]);
}

#[test]
fn a_first_revision_has_nothing_to_go_back_to() {
    let checked = check(include_str!("rollouts/unschedulable-first-revision.yaml"));
    assert_eq!(checked.outline(), ["stuck-rollout deadline-exceeded press 1"]);
    let finding = checked.finding(&Query::default());
    assert!(finding.text("/cause").ends_with("2 Insufficient cpu."), "{finding:?}");
    assert!(!finding.says("undo"), "{finding:?}");
}
