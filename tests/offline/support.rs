//! Runs `plumbline check` on files.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use plumbline_lab::{Finding, Query, Scratch, Value};

use crate::offline::samples::CANARY;
use crate::support::{BINARY, Files, file};

#[derive(Debug)]
pub struct Checked {
    pub code: i32,
    /// Null if it wrote none.
    pub report: Value,
    pub errors: String,
}

/// Runs in `folder`, with no cluster to fall back on. No run may show the samples' secret.
pub fn check_in(folder: &Path, args: &[impl AsRef<OsStr>], input: &[u8]) -> Checked {
    let mut command = Command::new(BINARY);
    command.args(["check", "-o", "json"]).args(args).current_dir(folder);
    command.env_remove("KUBECONFIG").env("HOME", folder).env("PLUMBLINE_LOG", "trace");
    let pipe = Stdio::piped;
    let mut child = command.stdin(pipe()).stdout(pipe()).stderr(pipe()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // It may refuse the input before it has read all of it.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let [report, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(!report.contains(CANARY) && !errors.contains(CANARY), "{report}{errors}");
    let code = output.status.code().filter(|code| *code <= 3);
    let code = code.unwrap_or_else(|| panic!("{}: {errors}", output.status));
    Checked { code, report: serde_json::from_str(&report).unwrap_or_default(), errors }
}

/// All that any command writes, which must exit with this code.
#[track_caller]
pub fn run_in(folder: &Path, args: &[&str], code: i32) -> String {
    let mut command = Command::new(BINARY);
    command.args(args).current_dir(folder).env_remove("KUBECONFIG").env("HOME", folder);
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(code) && !text.contains(CANARY), "{args:?}: {text}");
    text
}

pub fn lay_out(files: &Files) -> Scratch {
    let folder = Scratch::new();
    for (path, content) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

pub fn check_folder(files: &Files) -> Checked {
    check_in(lay_out(files).path(), &["."], b"")
}

/// From a file named `input`.
pub fn check(content: impl AsRef<[u8]>) -> Checked {
    check_in(lay_out(&vec![file("input", content)]).path(), &["input"], b"")
}

pub fn check_piped(content: impl AsRef<[u8]>) -> Checked {
    check_in(Scratch::new().path(), &["-"], content.as_ref())
}

/// Each as `check reason name count`, sorted.
pub fn outline(findings: &[Finding]) -> Vec<String> {
    let line = |it: &Finding| {
        let [check, reason, name] = ["/check", "/reason", "/object/name"].map(|at| it.text(at));
        format!("{check} {reason} {name} {}", it["count"])
    };
    let mut lines: Vec<String> = findings.iter().map(line).collect();
    lines.sort();
    lines
}

impl Checked {
    #[track_caller]
    pub fn findings(&self) -> Vec<Finding> {
        assert!(self.report.is_object(), "exit code {}: {}", self.code, self.errors);
        Finding::all_in(&self.report)
    }

    #[track_caller]
    pub fn outline(&self) -> Vec<String> {
        outline(&self.findings())
    }

    #[track_caller]
    pub fn finding(&self, query: &Query) -> Finding {
        let found = self.findings().into_iter().find(|it| query.matches(it));
        found.unwrap_or_else(|| panic!("no {query:?} in {:#}", self.report))
    }

    /// `reason: detail` of the gap whose name ends so.
    #[track_caller]
    pub fn gap(&self, name: &str) -> String {
        let mut gaps = self.report["coverage"]["gaps"].as_array().into_iter().flatten();
        let gap = gaps.find(|gap| gap["resource"].as_str().unwrap().ends_with(name));
        let gap = gap.unwrap_or_else(|| panic!("no gap {name}: {:#}{}", self.report, self.errors));
        format!("{}: {}", gap["reason"].as_str().unwrap(), gap["detail"].as_str().unwrap())
    }

    /// It found these, and nothing was broken or skipped.
    #[track_caller]
    pub fn assert_cleanly_finds(&self, expected: &[&str], case: &str) {
        assert_eq!(self.outline(), expected, "{case}: {:#}", self.report["coverage"]);
        let gaps = self.report["coverage"]["gaps"].as_array().unwrap();
        let is_harmless = |gap: &Value| gap["reason"] == "no-source" || gap["reason"] == "excluded";
        assert!(gaps.iter().all(is_harmless), "{case}: {gaps:#?}");
    }

    #[track_caller]
    pub fn assert_refused(&self, words: &str) {
        assert!(self.code == 2 && self.errors.contains(words), "no {words:?} in {self:#?}");
    }
}

pub fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}
