//! `plumbline run` or `check` in the background, in a folder of its own.

use std::path::Path;

use plumbline_lab::{Process, Scratch, Value, wait_until};

use super::plumbline;

/// A script that says that it runs, then waits for [`Running::finish`].
pub const WAIT: &str = "echo running; until [ -e done ]; do sleep 0.1; done";

pub struct Running {
    pub process: Process,
    pub folder: Scratch,
}

impl Running {
    /// Returns once the script has said that it runs.
    pub fn start(kubeconfig: &Path, config: Value, flags: &[&str], script: &str) -> Self {
        let arguments = [flags, &["--", "sh", "-c", script]].concat();
        let running = Self::spawn("run", kubeconfig, config, &arguments);
        running.wait_for_output("running\n");
        running
    }

    pub fn spawn(subcommand: &str, kubeconfig: &Path, config: Value, arguments: &[&str]) -> Self {
        let folder = Scratch::new();
        let mut command = plumbline(&[subcommand, "-o", "json", "--report", "report", "--config"]);
        command.arg(folder.write("plumbline.yaml", config.to_string())).args(arguments);
        command.current_dir(folder.path());
        command.env("KUBECONFIG", kubeconfig).env("PLUMBLINE_LOG", "info");
        Self { process: Process::spawn_logged(&mut command, &folder.path().join("log")), folder }
    }

    #[track_caller]
    pub fn wait_for_output(&self, words: &str) {
        wait_until(words, || self.process.log().contains(words));
    }

    /// Waits for Plumbline to exit, and gives its code and its report.
    #[track_caller]
    pub fn outcome(&mut self) -> (Option<i32>, Value) {
        let status = self.process.wait();
        let report = std::fs::read(self.folder.path().join("report")).unwrap_or_default();
        let Ok(report) = serde_json::from_slice(&report) else {
            panic!("no report after {status}:\n{}", self.process.log());
        };
        (status.code(), report)
    }

    /// The report of a run that must exit with this code.
    #[track_caller]
    pub fn report(mut self, code: i32) -> Value {
        let (actual, report) = self.outcome();
        assert_eq!(actual, Some(code), "{}\n{report:#}", self.process.log());
        report
    }

    /// Lets [`WAIT`] end first.
    #[track_caller]
    pub fn finish(self, code: i32) -> Value {
        self.folder.write("done", "");
        self.report(code)
    }
}
