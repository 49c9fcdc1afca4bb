//! Accepting today's findings, with `--baseline` or by id.

use std::path::Path;

use plumbline_lab::{Scratch, Value, json};

use crate::cli::support::{dump, held};
use crate::support::{Finish, items, plumbline, text};

fn check(dump: &Path, flag: &str, file: &Path) -> std::process::Command {
    let mut check = plumbline(&["check", "-o", "json", flag]);
    check.arg(file).arg(dump);
    check
}

fn names(findings: &Value) -> Vec<&str> {
    items(findings).iter().map(|finding| text(&finding["object"]["name"])).collect()
}

#[test]
fn only_a_new_or_more_severe_finding_fails_and_a_report_can_be_the_next_baseline() {
    let folder = Scratch::new();
    let old = || held("old", "example.com/old");
    let before = dump(&folder, "before.json", [old()]);
    let after = dump(&folder, "after.json", [old(), held("new", "example.com/new")]);
    let first = plumbline(&["check", "-o", "json"]).arg(&before).exits(1).json();
    let baseline = folder.write("first.json", first.to_string());

    let second = check(&before, "--baseline", &baseline).exits(0).json();
    let baseline = folder.write("second.json", second.to_string());
    let report = check(&after, "--baseline", &baseline).exits(1).json();
    assert_eq!([names(&report["findings"]), names(&report["ignored"])], [["new"], ["old"]]);

    for (severity, code) in [("info", 1), ("critical", 0)] {
        let mut earlier = first.clone();
        earlier["findings"][0]["severity"] = severity.into();
        check(&before, "--baseline", &folder.write("earlier.json", earlier.to_string()))
            .exits(code);
    }

    let rule = json!({"ignore": [{"id": first["findings"][0]["id"]}]});
    let by_rule =
        check(&after, "--config", &folder.write("rule.yaml", rule.to_string())).exits(1).json();
    assert_eq!([names(&by_rule["findings"]), names(&by_rule["ignored"])], [["new"], ["old"]]);
    check(&before, "--baseline", &folder.write("ruled.json", by_rule.to_string())).exits(1);
}

/// `baselines/` has what the programs of two commits reported on the same input.
#[test]
fn a_baseline_of_an_earlier_release_accepts_its_faults_and_no_others() {
    let saved = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/baselines");
    let folder = Scratch::new();
    let with = |commit: &str, (old, new): (&str, &str)| {
        for name in ["audit.log", "objects.json"] {
            folder
                .write(name, std::fs::read_to_string(saved.join(name)).unwrap().replace(old, new));
        }
        check(folder.path(), "--baseline", &saved.join(format!("{commit}.json")))
    };
    for commit in ["6a196b4", "73c6291"] {
        for change in [("", ""), ("x2k4q", "t5v7w")] {
            let report = with(commit, change).exits(0).json();
            assert_eq!(names(&report["findings"]), [""; 0], "{commit}");
            assert_eq!(items(&report["ignored"]).len(), 7, "{commit}");
        }
    }
    for (change, new) in [
        (("probe", "other"), "web-7c9d5b-x2k4q"),
        (("healer", "intruder"), "db-0"),
        (("deployer", "intruder"), "poddisruptionbudgets.v1beta1.policy"),
        (("crate-5", "crate-9"), "crate-0"),
        (("000000000006", "000000000099"), "old"),
    ] {
        let report = with("6a196b4", change).exits(1).json();
        assert_eq!(names(&report["findings"]), [new]);
    }
}

#[test]
fn a_baseline_reads_the_same_as_windows_saves_it() {
    let folder = Scratch::new();
    let input = dump(&folder, "dump.json", [held("old", "example.com/old")]);
    let report = plumbline(&["check", "-o", "json"]).arg(&input).exits(1).stdout;
    let marked = format!("\u{feff}{}", report.replace('\n', "\r\n"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.into_bytes(), utf16] {
        check(&input, "--baseline", &folder.write("baseline.json", bytes)).exits(0);
    }
}

#[test]
fn a_wrong_baseline_or_id_is_refused_with_its_file_and_cause() {
    let folder = Scratch::new();
    let input = dump(&folder, "dump.json", [held("old", "example.com/old")]);
    for (flag, content, words) in [
        ("--baseline", "", "empty or cut off"),
        ("--baseline", "No findings.", "not JSON"),
        ("--baseline", r#"{"kind": "List", "items": []}"#, "not a report"),
        ("--baseline", r#"{"version": 2, "findings": []}"#, "version 2"),
        ("--config", "ignore: [{id: 177804702cae}]", "16 lower-case hex digits"),
    ] {
        let file = folder.write("wrong", content);
        check(&input, flag, &file).refuses(words);
        check(&input, flag, &file).refuses(&file.display().to_string());
    }
    // YAML would take these for numbers.
    let numeric =
        folder.write("numeric.yaml", "ignore: [{id: 0123456789012345}, {id: 12345678901234e5}]");
    check(&input, "--config", &numeric).exits(1);
}
