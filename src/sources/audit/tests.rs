use std::fs;
use std::io::Write;
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::model::request::Action;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// One line for each user, each a delete of a pod.
fn lines(users: &str) -> String {
    let line = |user| {
        let record = serde_json::json!({
            "auditID": user, "stage": "ResponseComplete", "verb": "delete", "user": {"username": user},
            "objectRef": {"resource": "pods"}, "responseStatus": {"code": 200},
            "stageTimestamp": "2026-01-01T10:00:00Z",
        });
        format!("{record}\n")
    };
    users.chars().map(line).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

struct Bench {
    folder: tempfile::TempDir,
    log: Log,
    skipped: u64,
    /// The cause of each loss.
    lost: Vec<String>,
    /// As the engine would save them. `None` in the middle of a file.
    saved: Option<Vec<Bookmark>>,
}

impl Bench {
    fn following(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::new(&folder.path().join(name), DAY, Vec::new());
        Self { log, folder, skipped: 0, lost: Vec::new(), saved: Some(Vec::new()) }
    }

    fn restart(&mut self) {
        self.log = Log::new(&self.log.path, DAY, self.saved.clone().unwrap());
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    fn backdate(&self, name: &str, by: Duration) {
        File::open(self.path(name)).unwrap().set_modified(SystemTime::now() - by).unwrap();
    }

    /// The users of the requests that two polls find.
    fn new_lines(&mut self) -> String {
        let mut users = String::new();
        let mut note = |observation| match observation {
            Observation::Request(request) if matches!(request.action, Action::DeletePods(_)) => {
                assert_eq!(self.saved, None, "a request must not pass the saved bookmarks");
                users.push_str(&request.caller.user);
            }
            Observation::LogPosition(_, bookmarks) => self.saved = bookmarks,
            Observation::Dropped(_, count) => self.skipped += count,
            Observation::Lost(_, cause) => self.lost.push(cause),
            _ => {}
        };
        self.log.poll(&mut note);
        self.log.poll(&mut note);
        users
    }

    fn gap(&self) -> Option<GapReason> {
        self.log.gap.as_ref().map(|gap| gap.reason)
    }
}

#[test]
fn recent_rotations_are_read_first_and_old_ones_not_at_all() {
    let mut bench = Bench::following("audit.log");
    let files = [
        ("audit-2025-01-01T00-00-00.000.log", lines("x").into_bytes(), 30),
        ("audit-2026-01-01T00-00-00.000.log.gz", gzip(&lines("ab")), 3),
        ("audit.log.1", lines("c").into_bytes(), 2),
        ("audit-of-another.log", lines("y").into_bytes(), 1),
        ("audit.log", lines("d").into_bytes(), 0),
    ];
    for (name, content, hours) in files {
        bench.append(name, content);
        bench.backdate(name, Duration::from_secs(hours * 3600));
    }
    assert_eq!((bench.new_lines().as_str(), bench.gap()), ("abcd", None));
}

#[test]
fn no_line_is_lost_or_repeated_through_any_kind_of_rotation() {
    let mut bench = Bench::following("audit.log");
    let log = bench.path("audit.log");
    bench.append("audit.log", lines("a"));
    assert_eq!(bench.new_lines(), "a");

    fs::rename(&log, bench.path("audit.log.1")).unwrap();
    bench.append("audit.log", "");
    assert_eq!(bench.new_lines(), "");
    bench.append("audit.log.1", lines("b"));
    assert_eq!(bench.new_lines(), "b", "the writer still had the renamed file open");

    fs::remove_file(bench.path("audit.log.1")).unwrap();
    bench.append("audit.log.1.gz", gzip(&lines("abc")));
    assert_eq!(bench.new_lines(), "c", "compressed before its end was read");

    bench.append("audit.log", lines("d"));
    assert_eq!(bench.new_lines(), "d");
    bench.append("audit.log", lines("e"));
    fs::copy(&log, bench.path("audit.log.2")).unwrap();
    bench.backdate("audit.log.2", Duration::from_secs(1));
    fs::write(&log, lines("fgh")).unwrap();
    assert_eq!(bench.new_lines(), "efgh", "copied, truncated and grown past its old length");

    bench.append("audit.log", lines("i"));
    fs::remove_file(&log).unwrap();
    bench.append("audit.log", lines("j"));
    assert_eq!(bench.new_lines(), "ij", "deleted with a line unread");
    assert_eq!((bench.skipped, bench.gap()), (0, None));
}

#[test]
fn a_restart_goes_on_at_its_offset_through_any_rotation_meanwhile() {
    let mut bench = Bench::following("audit.log");
    let log = bench.path("audit.log");
    bench.append("audit.log", lines("a"));
    assert_eq!(bench.new_lines(), "a");
    bench.restart();
    assert_eq!((bench.new_lines().as_str(), bench.gap()), ("", None));

    bench.restart();
    bench.append("audit.log", lines("b"));
    fs::rename(&log, bench.path("audit.log.1")).unwrap();
    bench.backdate("audit.log.1", Duration::from_secs(60));
    bench.append("audit.log", lines("c"));
    assert_eq!((bench.new_lines().as_str(), bench.gap()), ("bc", None), "renamed");

    bench.restart();
    bench.append("audit.log.2.gz", gzip(&lines("cd")));
    bench.backdate("audit.log.2.gz", Duration::from_secs(30));
    fs::write(&log, lines("e")).unwrap();
    assert_eq!((bench.new_lines().as_str(), bench.gap()), ("de", None), "compressed and truncated");

    assert_eq!(bench.lost, [""; 0]);

    bench.restart();
    fs::write(&log, lines("g")).unwrap();
    assert_eq!((bench.new_lines().as_str(), bench.gap()), ("g", None), "deleted");
    assert_eq!(bench.lost, [LOST_WHILE_DOWN]);
}

#[test]
fn half_a_line_is_waited_for_and_then_counted() {
    let mut bench = Bench::following("audit.log");
    let text = lines("ab");
    let (early, late) = text.split_at(text.len() - 20);
    bench.append("audit.log", early);
    assert_eq!(bench.new_lines(), "a");
    bench.append("audit.log", format!("{late}not JSON\n{}{}", lines("c"), &text[..50]));
    assert_eq!((bench.new_lines().as_str(), bench.skipped), ("bc", 1));
    bench.backdate("audit.log", IDLE_AFTER);
    assert_eq!((bench.new_lines().as_str(), bench.skipped), ("", 2));
    assert_eq!((bench.lost.len(), bench.gap()), (2, None));
}

#[test]
fn a_missing_log_is_a_gap_until_it_appears() {
    let mut bench = Bench::following("audit.log");
    assert_eq!((bench.new_lines().as_str(), bench.gap()), ("", Some(GapReason::Unreadable)));
    bench.append("audit.log", lines("a"));
    assert_eq!((bench.new_lines().as_str(), bench.gap()), ("a", None));
}

#[test]
fn a_folder_may_hold_other_logs_but_no_broken_one_unsaid() {
    let mut bench = Bench::following("");
    fs::create_dir(bench.path("node-1")).unwrap();
    bench.append("node-1/audit.log", lines("a"));
    bench.append("termination.log", "I0101 shutting down\n");
    assert_eq!((bench.new_lines().as_str(), bench.skipped, bench.gap()), ("a", 0, None));

    let whole = gzip(&lines("bc"));
    bench.append("old.log.gz", &whole[..whole.len() - 4]);
    bench.backdate("old.log.gz", IDLE_AFTER);
    assert_eq!((bench.new_lines().as_str(), bench.gap()), ("bc", Some(GapReason::Unreadable)));
}
