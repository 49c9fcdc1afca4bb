//! Every release must open the files of all earlier ones.

use std::fs::File;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};

use super::*;
use crate::history::schema::FORMAT;
use crate::model::identity::ClusterIdentity;

fn sample(format: i64) -> std::path::PathBuf {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/history/tests/samples");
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

#[test]
fn the_sample_of_every_format_opens_and_takes_more() {
    if std::env::var_os("PLUMBLINE_GENERATE").is_some() && !sample(FORMAT).exists() {
        write_sample();
    }
    for format in 1..=FORMAT {
        let folder = tempfile::tempdir().unwrap();
        let packed = File::open(sample(format)).expect("PLUMBLINE_GENERATE=1 writes a new sample");
        let mut file = File::create(folder.path().join("history.db")).unwrap();
        std::io::copy(&mut GzDecoder::new(packed), &mut file).unwrap();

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
