//! Rollout storms in dumps.

use plumbline_lab::Query;

use crate::offline::support::check;

#[test]
fn rollouts_that_left_no_time_get_none() {
    let dump = include_str!("storms/daemon-set-without-revisions.yaml");
    assert_eq!(check(dump).outline(), [""; 0]);

    // Twelve in the forty minutes of its life are a storm, whenever they were.
    let stormy = check(dump.replace("eneration: 7", "eneration: 13").replace("'7'", "'13'"));
    let finding = stormy.finding(&Query::check("rollout-storm").count(12));
    assert!(finding["timeline"].is_null() && !finding.says("revisions"), "{finding:?}");
    assert!(finding.text("/evidence/0/text").contains("13 templates"), "{finding:?}");
}
