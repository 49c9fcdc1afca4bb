use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tempfile::TempDir;

use super::*;
use crate::model::identity::ClusterIdentity;
use crate::outputs::history::queue::{Entry, Queue};
use crate::tests::world::says;

pub fn used_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::on_disk(folder.path());
    wait(rig.history.claim(cluster("first", "", "a"))).unwrap();
    rig.add_ended(finding(1), 10);
    rig.add(ChangeKind::Started, finding(2));
    rig.history.checkpoint(parts(&[("part", "bytes")]));
    folder
}

pub fn cluster(kube_system: &str, account: &str, server: &str) -> ClusterIdentity {
    let known = |uid: &str| Some(uid.to_owned()).filter(|uid| !uid.is_empty());
    ClusterIdentity {
        kube_system: known(kube_system),
        service_accounts: known(account).map(|uid| ("shop".to_owned(), uid)).into_iter().collect(),
        server: server.to_owned(),
    }
}

pub fn run_sql(file: &Path, sql: &str) {
    Connection::open(file).unwrap().execute_batch(sql).unwrap();
}

pub fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn refusal(folder: &Path) -> String {
    Rig::try_open(Some(folder), "").err().unwrap().to_string()
}

#[track_caller]
fn assert_starts_afresh(rig: &Rig) {
    let Restored { checkpoint, firing } = rig.restored();
    assert!(checkpoint.is_empty() && firing.is_empty() && rig.record(1).is_none());
    rig.add_ended(finding(3), 10);
    assert_eq!(rig.list("state=all").total, 1);
}

#[test]
fn a_path_that_is_no_folder_or_is_in_use_is_refused() {
    let folder = used_folder();
    says(&refusal(&folder.path().join("history.db/below")), &["below", "cannot be written"]);
    let first = Rig::on_disk(folder.path());
    says(&refusal(folder.path()), &["another Plumbline"]);
    assert!(first.record(1).is_some());
    drop(first);
    assert!(Rig::on_disk(folder.path()).record(1).is_some());
}

#[test]
fn its_files_are_private() {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("new/state");
    let rig = Rig::on_disk(&state);
    rig.add_ended(finding(1), 10);
    rig.record(1).unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let modes = state.read_dir().unwrap().map(|file| mode(&file.unwrap().path()));
    assert_eq!((mode(&state), Vec::from_iter(modes)), (0o700, vec![0o600; 4]));
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_as_it_is() {
    let folder = used_folder();
    let file = folder.path().join("history.db");
    run_sql(&file, "PRAGMA user_version = 99");
    let before = fs::read(&file).unwrap();
    says(&refusal(folder.path()), &["history.db", "format 99", "newer release"]);
    assert!(fs::read(&file).unwrap() == before);
}

#[test]
fn a_damaged_file_is_set_aside_unchanged_under_a_name_of_its_own() {
    let damages: [fn(&Path); 7] = [
        |file| fs::write(file, "notes").unwrap(),
        |file| edit(file, |bytes| bytes.truncate(bytes.len() / 2)),
        |file| edit(file, |bytes| bytes.truncate(50)),
        |file| edit(file, |bytes| bytes[16..100].fill(0xff)),
        |file| edit(file, |bytes| bytes[40_000..].fill(0x5a)),
        |file| run_sql(file, "PRAGMA application_id = 7"),
        |file| run_sql(file, "DROP TABLE changes"),
    ];
    let (sound, folder) = (used_folder(), tempfile::tempdir().unwrap());
    for (index, damage) in damages.into_iter().enumerate() {
        let file = folder.path().join("history.db");
        fs::copy(sound.path().join("history.db"), &file).unwrap();
        damage(&file);
        let damaged = fs::read(&file).unwrap();
        let rig = Rig::on_disk(folder.path());
        let number = if index == 0 { String::new() } else { format!("-{}", index + 1) };
        let name = format!("history.db.damaged-20260101T000000Z{number}");
        says(&rig.gap(), &[&name, "damaged"]);
        assert!(fs::read(folder.path().join(&name)).unwrap() == damaged, "{name}");
        assert_eq!(rig.record(1).is_some(), index >= 5, "{name}");
        rig.add_ended(finding(3), 10);
        assert!(rig.record(3).is_some());
    }
}

#[test]
fn another_clusters_file_is_set_aside_and_still_opens_for_its_own() {
    let folder = used_folder();
    let rig = Rig::on_disk(folder.path());
    wait(rig.history.claim(cluster("second", "", "a"))).unwrap();
    assert_starts_afresh(&rig);
    says(&rig.gap(), &["another cluster"]);
    drop(rig);

    let aside = folder.path().join("history.db.other-cluster-20260101T000000Z");
    fs::rename(aside, folder.path().join("history.db")).unwrap();
    let rig = Rig::on_disk(folder.path());
    // An account with fewer permissions does not erase what is known.
    for seen in [cluster("", "", "a"), cluster("first", "", "b")] {
        wait(rig.history.claim(seen)).unwrap();
    }
    assert!(rig.record(1).is_some() && rig.record(3).is_none());
}

#[test]
fn the_best_evidence_that_both_sides_have_tells_clusters_apart() {
    for (stored, seen, is_same) in [
        (cluster("k", "x", "a"), cluster("k", "y", "b"), true),
        (cluster("k", "x", "a"), cluster("l", "x", "a"), false),
        (cluster("k", "x", "a"), cluster("", "x", "b"), true),
        (cluster("", "x", "a"), cluster("k", "y", "a"), false),
        (cluster("k", "", "a"), cluster("", "x", "a"), true),
        (cluster("", "", "a"), cluster("k", "", "b"), false),
    ] {
        assert_eq!(stored.is_same_cluster(&seen), is_same, "{stored:?} {seen:?}");
    }
}

#[test]
fn a_full_disk_is_a_gap_holds_the_checkpoint_back_and_loses_nothing_if_it_passes() {
    let folder = used_folder();
    let rig = Rig::on_disk(folder.path());
    let limit_pages = |pages: i64| {
        let set = rig.history.run(move |store| {
            store.with(|database, _| Ok(database.pragma_update(None, "max_page_count", pages)?))
        });
        wait(set).unwrap().unwrap();
    };
    limit_pages(1);
    rig.add_ended(Finding { summary: "long ".repeat(20_000), ..finding(3) }, 10);
    rig.history.checkpoint(parts(&[("part", "newer")]));
    assert!(rig.record(3).is_none() && rig.record(1).is_some());
    assert_eq!(rig.restored().checkpoint, parts(&[("part", "bytes")]));
    says(&rig.gap(), &["incomplete", "disk is full"]);

    limit_pages(1 << 20);
    assert_eq!(kinds(&rig.record(3).unwrap()), [ChangeKind::Started, ChangeKind::Ended]);
    assert_eq!(
        (rig.restored().checkpoint, rig.gap()),
        (parts(&[("part", "newer")]), String::new())
    );
}

#[test]
fn a_queue_that_is_behind_drops_changes_but_keeps_the_fact_of_an_end() {
    let (mut queue, start) = (Queue::default(), Instant::now());
    let started = transition(ChangeKind::Started, finding(1));
    queue.add(vec![started.clone(); 3000], start);
    let failed = queue.take();
    queue.put_back(failed);
    assert!(queue.dropped.is_none() && !queue.is_behind(start));

    let later = start + Duration::from_secs(6);
    queue.add(vec![started, transition(ChangeKind::Ended, ended(finding(1), 10))], later);
    assert!(queue.is_behind(later));
    let dropped = queue.dropped.unwrap();
    assert_eq!((dropped.from, dropped.until, dropped.changes), (at(0), at(10), 2));
    let entries = queue.take().entries;
    assert!(entries.len() == 3001 && matches!(entries[3000], Entry::End { .. }));
}

#[test]
fn a_stalled_disk_never_blocks_the_engine_and_the_loss_is_told_after_a_restart_too() {
    let folder = used_folder();
    let rig = Rig::on_disk(folder.path());
    let stall = rig.stall();
    rig.add(ChangeKind::Started, finding(3));
    let refresh = Transition { kind: None, ..transition(ChangeKind::Started, finding(3)) };
    rig.history.record(vec![refresh; 2000]);
    while rig.gap().is_empty() {
        std::thread::sleep(Duration::from_millis(100));
    }
    says(&rig.gap(), &["too slow"]);
    rig.add(ChangeKind::Ended, ended(finding(2), 10));
    rig.add(ChangeKind::Started, finding(4));
    drop(stall);
    rig.restored();
    assert!(rig.history.wants_open_findings());
    assert_eq!(rig.history.summary().1, 2);
    drop(rig);

    let rig = Rig::on_disk(folder.path());
    assert_eq!(*rig.record(2).unwrap().finding, ended(finding(2), 10));
    says(&rig.gap(), &["lacks 2 changes between"]);
    rig.set_clock(4000);
    assert!(rig.gap().is_empty() && rig.history.status().incomplete.is_some());
}

#[test]
fn an_episode_whose_end_was_lost_is_closed_by_the_next() {
    let rig = Rig::in_memory("");
    rig.add(ChangeKind::Started, finding(1));
    rig.add(ChangeKind::Started, Finding { since: at(50), ..finding(1) });
    let ends = rig.record(1).unwrap().episodes.into_iter().map(|episode| episode.ended_because);
    assert_eq!(Vec::from_iter(ends), [Some(EndReason::Unknown), None]);
}
