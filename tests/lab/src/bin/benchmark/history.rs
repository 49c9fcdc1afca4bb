//! Queries and memory with 100,000 findings in the history.
//!
//! The daemon records a few real findings. Their rows are then copied, each time with another id,
//! namespace, team and time, since staging that many faults would take hours. The copies have no
//! checksum, like the rows of 0.1.0, so the daemon first rewrites them as it does after an upgrade.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{
    self, ForcedPod, HeldNamespace, LeakingChildren, ReleasedPods, Scenario,
};
use plumbline_lab::{Lab, Plumbline, Scratch, Signal, json};
use rusqlite::{Connection, named_params};

use crate::Options;
use crate::table::{Table, median};
use crate::usage::peak_mib;

const FINDINGS: i64 = 100_000;
const NAMESPACES: i64 = 500;
const TEAMS: i64 = 40;
/// All of them fit into the default `history.keepFor`.
const SECONDS_APART: i64 = 20;
const CONFIG: &str = "{settle: 1s, stuckAfter: 1s, teamLabels: {team: team}}";
const QUERIES: [&str; 8] = [
    "state=ended",
    "state=all&namespace=app-77",
    "state=ended&check=force-delete",
    "state=ended&label=team=team-7",
    "state=ended&q=app-123",
    "state=ended&q=no-such-word",
    "state=ended&since=24h",
    "state=all&namespace=app-77&severity=warning&q=the&since=7d",
];

/// In `:text`, what differs from copy to copy.
const VARIED: &str =
    "replace(replace(replace(:text, :old_id, :id), 'template', :namespace), 'some-team', :team)";

pub fn run(options: &Options, table: &mut Table) {
    eprintln!("Filling a history with {FINDINGS} findings");
    let lab = Lab::builder().crds(scenarios::crds()).start();
    let (full, empty) = (Scratch::new(), Scratch::new());
    let start = |state: &Scratch| {
        let builder = Plumbline::watch(&options.plumbline).lab(&lab).config(CONFIG);
        builder.arg("--state-dir").arg(state.path()).start()
    };
    record_templates(&lab, start(&full));
    let file = full.path().join("history.db");
    multiply(&file).expect("the history's format has changed");
    let upgrade = seconds_to_rewrite(&file, || start(&full));
    table.note("Rewriting that history after an upgrade from 0.1.0", format!("{upgrade:.0} s"));

    let [without, with] = [&empty, &full].map(|state| {
        let plumbline = start(state);
        let times = QUERIES
            .map(|query| median((0..options.rounds).map(|_| milliseconds(&plumbline, query))));
        let stored = plumbline.get("/api/v1/findings?state=ended&limit=1").json();
        (times, peak_mib(plumbline.pid()), stored["page"]["total"].as_i64())
    });
    let ((times, peak, stored), (_, least, _)) = (with, without);
    assert_eq!(stored, Some(FINDINGS));
    for (query, time) in QUERIES.iter().zip(times) {
        table.note(&format!("`{query}`"), format!("{time:.0} ms"));
    }
    let (slowest, more) = (times.into_iter().fold(0.0, f64::max), peak - least);
    let measure = "Slowest filtered query, 100,000 findings in the history";
    table.target(measure, format!("{slowest:.0} ms"), "under 100 ms", Some(slowest < 100.0));
    let measure = "Peak memory beyond that with an empty history";
    table.target(measure, format!("{more:.1} MiB"), "under 8 MiB", Some(more < 8.0));
    let size = file.metadata().expect("the file is gone").len();
    table.note("The file of that history", format!("{} MiB", size >> 20));
}

/// The rewriting ends with a new file in the place of the old one.
fn seconds_to_rewrite(file: &Path, start: impl Fn() -> Plumbline) -> f64 {
    let inode = || file.metadata().expect("the file is gone").ino();
    let (old, began, _plumbline) = (inode(), Instant::now(), start());
    while inode() == old {
        assert!(began.elapsed() < Duration::from_secs(1800), "the history is not rewritten");
        std::thread::sleep(Duration::from_millis(100));
    }
    began.elapsed().as_secs_f64()
}

fn milliseconds(plumbline: &Plumbline, query: &str) -> f64 {
    let start = Instant::now();
    let answer = plumbline.get(&format!("/api/v1/findings?{query}"));
    assert!(answer.is_success(), "{query}: {}", answer.text);
    start.elapsed().as_secs_f64() * 1000.0
}

fn record_templates(lab: &Lab, plumbline: Plumbline) {
    let namespace = |name: &'static str| {
        let team = json!({"metadata": {"labels": {"team": "some-team"}}});
        lab.admin().create(objects::namespace(name).with(team));
        name
    };
    let expected = [
        ForcedPod::stage(lab, namespace("template")).expected(),
        LeakingChildren::stage(lab, namespace("template-leak")).expected(),
        ReleasedPods::stage(lab, namespace("template-released")).expected(),
        HeldNamespace::stage(lab, namespace("template-held")).expected(),
    ];
    for query in &expected {
        plumbline.wait_for(query);
    }
    plumbline.signal(Signal::TERM);
    plumbline.wait_for_exit();
}

fn multiply(file: &Path) -> rusqlite::Result<()> {
    let mut database = Connection::open(file)?;
    database.execute_batch("PRAGMA journal_mode = OFF")?;
    let transaction = database.transaction()?;
    // In the order in which they were staged. The order of the rows moves the file's size by 8%.
    let in_order = "ORDER BY check_name != 'force-delete', check_name";
    let templates: Vec<(i64, String)> = transaction
        .prepare(&format!("SELECT episode, id FROM episodes WHERE ended IS NULL {in_order}"))?
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?;
    let varied = |column: &str| VARIED.replace(":text", column);
    let [namespaces, labels, words, finding, change] = [
        "namespaces",
        "labels",
        "words",
        "json_remove(finding, '$.checksum')",
        "json_remove(change, '$.checksum')",
    ]
    .map(varied);
    let time = "strftime('%FT%TZ', :ended, 'unixepoch')";
    let copies = [
        format!(
            "INSERT INTO episodes SELECT :new, :ended - 600, :ended, severity, check_name, is_cluster_scoped,
                1, :id, {namespaces}, {labels}, {words} FROM episodes WHERE episode = :old"
        ),
        format!(
            "INSERT INTO findings SELECT :new, 0, basis, json_set({finding}, '$.state', 'ended', '$.ended', {time},
                '$.endedBecause', 'fixed') FROM findings WHERE episode = :old"
        ),
        format!("INSERT INTO changes SELECT NULL, :new, json_set({change}, '$.at', {time}) FROM changes WHERE episode = :old"),
    ];
    let mut copies =
        copies.iter().map(|copy| transaction.prepare(copy)).collect::<Result<Vec<_>, _>>()?;
    let now = chrono::Utc::now().timestamp();
    for (number, (old, old_id)) in (0..FINDINGS).zip(templates.iter().cycle()) {
        let round = number / templates.len() as i64;
        for copy in &mut copies {
            copy.execute(named_params! {
                ":old": old,
                ":new": 1000 + number,
                ":old_id": old_id,
                ":id": format!("{:016x}", (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)),
                ":namespace": format!("app-{}", round % NAMESPACES),
                ":team": format!("team-{}", round % TEAMS),
                ":ended": now - (FINDINGS - number) * SECONDS_APART,
            })?;
        }
    }
    drop(copies);
    transaction.commit()
}
