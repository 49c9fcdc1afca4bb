//! A bad disk costs what it has damaged and no more, and every loss is a gap.

use std::fs;

use tempfile::TempDir;

use super::bad_input::{cluster, edit, used_folder};
use super::*;
use crate::tests::world::says;

const FINDINGS: u64 = 300;
const PAGE: usize = 16384;

fn full_folder() -> TempDir {
    let folder = used_folder();
    let rig = Rig::on_disk(folder.path());
    (3..=FINDINGS).for_each(|number| rig.add_ended(finding(number), 10));
    folder
}

fn copy_of(folder: &TempDir) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for name in ["history.db", "lock"] {
        fs::copy(folder.path().join(name), copy.path().join(name)).unwrap();
    }
    copy
}

/// Changes the last byte of each copy of the text, since a page's free space may hold an old one.
fn spoil(folder: &TempDir, text: &str, byte: u8) {
    edit(&folder.path().join("history.db"), |bytes| {
        let places = Vec::from_iter(memchr::memmem::find_iter(bytes, text));
        assert!(!places.is_empty(), "{text}");
        places.into_iter().for_each(|start| bytes[start + text.len() - 1] = byte);
    });
}

/// Asserts that each is as it was stored.
fn count_served(rig: &Rig) -> u64 {
    let served = rig.list("state=ended&limit=1000").findings;
    for stored in &served {
        let number = u64::from_str_radix(&stored.id, 16).unwrap();
        assert_eq!(**stored, ended(finding(number), 10));
    }
    served.len() as u64
}

#[test]
fn a_wrong_byte_costs_its_record_which_is_counted_and_a_gap_also_after_a_restart() {
    let sound = full_folder();
    // The first leaves valid JSON.
    for byte in [b'8', b'"', 0xff, 0] {
        let folder = copy_of(&sound);
        spoil(&folder, "bucket-77 is stuck", byte);
        let rig = Rig::on_disk(folder.path());
        assert_eq!(rig.record(77), None);
        says(&rig.gap(), &["lost 1 damaged record"]);
        assert_eq!((count_served(&rig), rig.history.summary().1), (FINDINGS - 2, 1));
        assert!(rig.history.wants_open_findings());
        drop(rig);

        let rig = Rig::on_disk(folder.path());
        says(&rig.gap(), &["lost 1 damaged record"]);
        assert_eq!(
            (rig.list("state=all&limit=1").total as u64, rig.restored().firing.len()),
            (FINDINGS - 1, 1)
        );
        rig.set_clock(3700);
        assert!(rig.gap().is_empty() && rig.history.status().incomplete.is_some());
    }
}

#[test]
fn a_wrong_byte_in_a_change_or_in_the_clusters_uid_costs_no_finding() {
    for text in [r#""kind":"ended","severity":"warning","reason":"f"#, r#"":"first"#] {
        let folder = used_folder();
        spoil(&folder, text, b'x');
        let rig = Rig::on_disk(folder.path());
        wait(rig.history.claim(cluster("first", "", "a"))).unwrap();
        let record = rig.record(1).unwrap();
        assert_eq!(record.changes.len() as u64 + record.changes_omitted, 2);
        assert!(record.changes.iter().all(|change| change.reason == "finalizer"));
        says(&rig.gap(), &["lost 1 damaged record"]);
    }
}

#[test]
fn a_damaged_page_costs_the_findings_on_it_and_the_rest_are_copied() {
    let sound = full_folder();
    let pages = fs::metadata(sound.path().join("history.db")).unwrap().len() as usize / PAGE;
    // The first pages are the roots of the tables.
    for page in (12..pages).step_by(5) {
        let folder = copy_of(&sound);
        edit(&folder.path().join("history.db"), |bytes| bytes[page * PAGE..][..PAGE].fill(0x5a));
        let rig = Rig::on_disk(folder.path());
        says(&rig.gap(), &["history.db.damaged-", "could be copied"]);
        assert!(count_served(&rig) > FINDINGS * 2 / 3, "page {page}: {}", rig.gap());
        assert!(rig.history.was_claimed());
        assert_eq!(rig.restored().checkpoint, parts(&[("part", "bytes")]));
    }
}

#[test]
fn a_file_that_is_emptied_cut_short_or_deleted_is_a_gap_also_after_a_restart() {
    let sound = full_folder();
    let size = fs::metadata(sound.path().join("history.db")).unwrap().len() as usize;
    for (length, said, at_least) in [
        (None, "was deleted from a state folder that has been used: its findings, and the inc", 0),
        (Some(0), "(it is empty): its findings, and the incidents that were firing, are lost", 0),
        (Some(size / PAGE / 2 * PAGE), "could be copied", FINDINGS / 4),
        (Some(size - 100), "(it is cut short)", FINDINGS * 2 / 3),
    ] {
        let folder = copy_of(&sound);
        let file = folder.path().join("history.db");
        match length {
            Some(length) => edit(&file, |bytes| bytes.truncate(length)),
            None => fs::remove_file(file).unwrap(),
        }
        for _ in 0..2 {
            let rig = Rig::on_disk(folder.path());
            says(&rig.gap(), &[said]);
            assert!(count_served(&rig) >= at_least, "{}", rig.gap());
        }
    }
}

#[test]
fn a_file_that_is_deleted_while_it_is_open_is_written_again() {
    let folder = used_folder();
    let rig = Rig::on_disk(folder.path());
    rig.restored();
    fs::remove_file(folder.path().join("history.db")).unwrap();
    rig.add_ended(finding(3), 10);
    drop(rig);
    let rig = Rig::on_disk(folder.path());
    says(&rig.gap(), &["was deleted"]);
    assert_eq!(count_served(&rig), 2);
}

fn wait_until_written(rig: &Rig) {
    while rig.gap().contains("cannot be written") {
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_damaged_file_stays_in_place_until_a_new_one_can_be_made() {
    let folder = used_folder();
    let (file, obstacle) = (folder.path().join("history.db"), folder.path().join("history.new"));
    edit(&file, |bytes| bytes[68] ^= 1);
    fs::create_dir(&obstacle).unwrap();
    let rig = Rig::on_disk(folder.path());
    says(&rig.gap(), &["it is damaged", "no new file can be made"]);
    assert!(file.exists() && rig.restored().firing.is_empty());
    wait(rig.history.claim(cluster("first", "", "a"))).unwrap();
    rig.add_ended(finding(3), 10);
    fs::remove_dir(obstacle).unwrap();
    wait_until_written(&rig);
    assert!([1, 2, 3].iter().all(|number| rig.record(*number).is_some()));
}

#[test]
fn a_file_that_cannot_be_read_at_the_start_is_taken_up_later_if_it_is_this_clusters() {
    for uid in ["first", "second"] {
        let folder = used_folder();
        let (file, away) = (folder.path().join("history.db"), folder.path().join("away"));
        fs::rename(&file, &away).unwrap();
        std::os::unix::fs::symlink(&file, &file).unwrap();
        let rig = Rig::on_disk(folder.path());
        assert!(!rig.history.was_claimed() && rig.restored().checkpoint.is_empty());
        says(&rig.gap(), &["cannot be written"]);
        rig.add_ended(finding(3), 10);
        fs::rename(away, file).unwrap();
        wait(rig.history.claim(cluster(uid, "", "a"))).unwrap();
        wait_until_written(&rig);

        assert!(rig.record(3).is_some());
        let end = rig.record(2).map(|record| record.finding.ended_because);
        if uid == "first" {
            says(&rig.gap(), &["was not resumed"]);
            assert!(rig.record(1).is_some() && end == Some(Some(EndReason::Unknown)));
        } else {
            says(&rig.gap(), &["another cluster"]);
            assert_eq!(end, None);
        }
    }
}
