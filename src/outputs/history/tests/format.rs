//! Every release must open the files of all earlier ones.

use std::fs::File;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};

use super::bad_input::run_sql;
use super::*;
use crate::model::identity::ClusterIdentity;
use crate::outputs::history::read::{Reading, Selection};
use crate::outputs::history::schema::{self, FORMAT};

fn sample(format: i64) -> std::path::PathBuf {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/outputs/history/tests/samples");
    samples.join(format!("format-{format}.db.gz"))
}

fn cluster() -> ClusterIdentity {
    ClusterIdentity { kube_system: Some("sample".into()), ..ClusterIdentity::default() }
}

/// A sample that exists is never written again.
fn write_sample() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::on_disk(folder.path());
    wait(rig.history.claim(cluster())).unwrap();
    rig.add_ended(finding(1), 10);
    rig.add(ChangeKind::Started, Finding { check: "retired-check", ..finding(2) });
    rig.history.checkpoint(parts(&[("part", "bytes")]));
    drop(rig);
    let file = File::open(folder.path().join("history.db")).unwrap();
    let mut packed = File::create_new(sample(FORMAT)).unwrap();
    std::io::copy(&mut GzEncoder::new(file, Compression::best()), &mut packed).unwrap();
}

pub fn unpacked(format: i64) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let packed = File::open(sample(format)).expect("PLUMBLINE_GENERATE=1 writes a new sample");
    let mut file = File::create(folder.path().join("history.db")).unwrap();
    std::io::copy(&mut GzDecoder::new(packed), &mut file).unwrap();
    folder
}

#[test]
fn the_sample_of_every_format_opens_and_takes_more() {
    if std::env::var_os("PLUMBLINE_GENERATE").is_some() && !sample(FORMAT).exists() {
        write_sample();
    }
    for format in 1..=FORMAT {
        let folder = unpacked(format);
        let rig = Rig::on_disk(folder.path());
        assert!(rig.history.was_claimed());
        wait(rig.history.claim(cluster())).unwrap();
        let Restored { checkpoint, firing } = rig.restored();
        assert_eq!(checkpoint, parts(&[("part", "bytes")]));
        let retired = Finding { check: "retired-check", ..finding(2) };
        assert_eq!(firing, [transition(ChangeKind::Started, retired.clone()).tracked]);
        let record = rig.record(1).unwrap();
        assert_eq!(*record.finding, ended(finding(1), 10));
        assert_eq!(kinds(&record), [ChangeKind::Started, ChangeKind::Ended]);
        rig.add(ChangeKind::Ended, ended(retired, 20));
        assert_eq!(rig.list("state=ended&namespace=shop&label=team=payments&q=bucket").total, 2);
        assert_eq!(rig.gap(), "");
    }
}

#[test]
fn credentials_that_an_earlier_release_stored_are_not_served_or_found_and_leave_the_file() {
    const PASSWORD: &str = "hunter2-7f3a";
    let folder = unpacked(1);
    let file = folder.path().join("history.db");
    for (table, column) in [("findings", "finding"), ("changes", "change"), ("episodes", "words")] {
        let message = format!("'cannot reach postgres://app:{PASSWORD}@db'");
        run_sql(
            &file,
            &format!("UPDATE {table} SET {column} = replace({column}, '{MESSAGE}', {message})"),
        );
    }
    // A record that was pruned stays in the free space.
    run_sql(
        &file,
        &format!("REPLACE INTO checkpoint VALUES ('gone', '{PASSWORD}'); DELETE FROM checkpoint"),
    );
    let check = |reading: &Reading| {
        let found = |words: &str| {
            let filter = filter(&format!("state=all&q={words}"));
            reading.list(&Selection { filter, in_snapshot: "[]".into() }, 0, 10)
        };
        let records = [1, 2].map(|number| reading.record(&Finding::id_of(number)).unwrap());
        let served = format!("{records:?} {:?} {:?}", found("")?, reading.restored()?.firing);
        assert!(served.contains("postgres://app:***@db") && !served.contains(PASSWORD), "{served}");
        Ok([found("hunter2")?.total, found("postgres")?.total])
    };
    // As on a volume that takes no writes.
    let database = schema::open_read_only(&file).unwrap();
    let reading =
        Reading { database: &database, shows_messages: true, damaged: Default::default() };
    assert_eq!(check(&reading).unwrap(), [0, 2]);

    let rig = Rig::on_disk(folder.path());
    for _ in 0..2 {
        assert_eq!(rig.history.query(check), Ok([0, 2]));
    }
    assert_eq!(rig.gap(), "");
    for file in folder.path().read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(PASSWORD));
    }
}
