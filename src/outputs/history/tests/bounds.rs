use super::*;

/// Each query gives the writer a turn at removing.
fn settled_total(rig: &Rig) -> usize {
    let mut totals = std::iter::repeat_with(|| rig.list("state=all&limit=1").total);
    let mut last = totals.next();
    totals.find(|total| last.replace(*total) == Some(*total)).unwrap()
}

#[test]
fn what_ended_first_goes_first_by_count_and_by_age_and_what_fires_stays() {
    let rig = Rig::in_memory("history: {maxFindings: 3, keepFor: 100s}");
    rig.add(ChangeKind::Started, finding(0));
    for number in 1..=5 {
        rig.add_ended(finding(number), 60 - 10 * number as i64);
    }
    let kept = || Vec::from_iter((0..=5).filter(|number| rig.record(*number).is_some()));
    assert_eq!(kept(), [0, 1, 2, 3]);
    assert_eq!(rig.history.status().since, at(20));
    rig.set_clock(135);
    assert_eq!(kept(), [0, 1, 2]);
    rig.history.reconfigure(&config("history: {maxFindings: 1}"));
    assert_eq!(kept(), [0, 1]);
    assert_eq!(rig.gap(), "");
}

#[test]
fn an_episode_keeps_its_first_change_and_its_latest_and_counts_the_rest() {
    let rig = Rig::in_memory("");
    rig.add(ChangeKind::Started, finding(1));
    (2..=30).for_each(|count| rig.add(ChangeKind::Occurred, Finding { count, ..finding(1) }));
    let record = rig.record(1).unwrap();
    let counts = Vec::from_iter(record.changes.iter().map(|change| change.count));
    assert_eq!((counts, record.changes_omitted), (vec![1, 22, 23, 24, 25, 26, 27, 28, 29, 30], 20));
}

#[test]
fn a_record_says_how_many_episodes_and_changes_it_leaves_out() {
    let rig = Rig::in_memory("");
    (0..205).for_each(|start| rig.add_ended(Finding { since: at(start), ..finding(1) }, start));
    let record = rig.record(1).unwrap();
    assert_eq!((record.episodes.len(), record.episodes_omitted), (200, 5));
    assert_eq!((record.changes.len(), record.changes_omitted), (200, 200));
    assert_eq!(record.finding.since, at(204));
    assert_eq!(rig.list(&format!("state=ended&q={}", record.finding.id)).total, 205);
}

#[test]
fn the_file_gives_space_back() {
    let folder = tempfile::tempdir().unwrap();
    let size = || std::fs::metadata(folder.path().join("history.db")).unwrap().len();
    let rig = Rig::on_disk(folder.path());
    (0..700).for_each(|number| rig.add_ended(finding(number), 10));
    drop(rig);
    let full = size();
    let rig = Rig::on_disk(folder.path());
    rig.history.reconfigure(&config("history: {maxFindings: 5}"));
    assert_eq!(settled_total(&rig), 5);
    assert!(size() < full / 3, "{} of {full}", size());
}

#[test]
fn memory_is_bounded_in_bytes_and_stores_a_flood_of_firing_findings_only_as_they_end() {
    let rig = Rig::in_memory("");
    (0..300).for_each(|number| rig.add(ChangeKind::Started, finding(number)));
    assert_eq!(settled_total(&rig), 250);
    rig.add(ChangeKind::Ended, ended(finding(299), 10));
    assert_eq!(rig.record(299).unwrap().finding.ended, Some(at(10)));

    let large = |number| Finding { summary: "long ".repeat(4000), ..finding(number) };
    (1000..1250).for_each(|number| rig.add_ended(large(number), 20));
    let total = settled_total(&rig);
    assert!(total < 500 && rig.history.summary().0.bytes <= 4096 * 1000, "{total}");
    assert!(rig.record(1249).is_some());
}

#[test]
fn a_file_that_reaches_its_bound_loses_what_ended_first_and_says_since_when_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::try_open(Some(folder.path()), "history: {maxBytes: 1Mi}").unwrap();
    rig.add(ChangeKind::Started, finding(0));
    (1..=600).for_each(|number| rig.add_ended(finding(number), number as i64));
    let kept = settled_total(&rig) - 1;
    assert!(kept > 200 && rig.record(0).is_some() && rig.record(600).is_some(), "{kept}");
    assert_eq!((rig.history.status().since, rig.gap()), (at(600 - kept as i64), String::new()));
    drop(rig);
    assert!(std::fs::metadata(folder.path().join("history.db")).unwrap().len() <= 1 << 20);

    std::fs::write(folder.path().join("history.db.damaged-1"), vec![0; 3 << 19]).unwrap();
    let rig = Rig::try_open(Some(folder.path()), "history: {maxBytes: 1048576}").unwrap();
    assert!(settled_total(&rig) > 50 && rig.history.summary().0.bytes <= 1 << 19);
}
