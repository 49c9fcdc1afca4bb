//! No clock's mistake costs a finding.

use super::bad_input::used_folder;
use super::*;
use crate::tests::world::says;

const DAY: i64 = 24 * 3600;

#[test]
fn nothing_is_pruned_or_dated_before_the_servers_time_is_known() {
    // By the local clock these findings ended long ago.
    let folder = used_folder();
    let rig = Rig::open_at(Some(folder.path()), "history: {keepFor: 1s}", None).unwrap();
    assert!(rig.record(1).is_some());
    assert_eq!(rig.history.status().since, at(0));
    drop(rig);

    std::fs::remove_file(folder.path().join("history.db")).unwrap();
    drop(Rig::open_at(Some(folder.path()), "", None));
    let rig = Rig::open_at(Some(folder.path()), "", None).unwrap();
    rig.set_clocks(1, 500);
    assert_eq!(rig.history.status().since, at(500));
    says(&rig.gap(), &["deleted"]);
    rig.set_clocks(4000, 4500);
    assert_eq!(rig.gap(), "");
}

#[test]
fn a_servers_clock_that_leaps_ahead_and_comes_back_prunes_nothing() {
    let folder = used_folder();
    let rig = Rig::open_at(Some(folder.path()), "", Some(40 * DAY)).unwrap();
    for (running, server) in
        [(1, 40 * DAY), (3600, 40 * DAY + 3600), (3601, 3601), (3602, 400 * DAY)]
    {
        rig.set_clocks(running, server);
        assert!(rig.record(1).is_some(), "after {running} s");
    }
}

#[test]
fn what_ends_while_the_servers_clock_is_behind_is_kept_when_that_is_put_right() {
    let folder = used_folder();
    let rig = Rig::on_disk(folder.path());
    rig.set_clocks(10, -40 * DAY);
    rig.add_ended(Finding { since: at(-40 * DAY), ..finding(3) }, -40 * DAY);
    rig.restored();
    rig.set_clocks(60, 60);
    assert!(rig.record(3).is_some());
}

#[test]
fn time_that_did_pass_during_a_stop_counts_in_the_end() {
    let folder = used_folder();
    for (start, is_kept) in [(40 * DAY, true), (41 * DAY, false)] {
        let rig = Rig::open_at(Some(folder.path()), "", Some(start)).unwrap();
        rig.set_clocks(DAY as u64, start + DAY);
        assert_eq!(rig.record(1).is_some(), is_kept);
    }
}
