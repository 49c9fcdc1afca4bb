//! Runs `plumbline watch` and reads it from outside, as a user would.

use crate::client::Response;
use crate::finding::{Finding, Query};
use crate::lab::Lab;
use crate::ports::free_port;
use crate::process::{Process, Scratch};
use crate::users::User;
use crate::wait::{PATIENCE, poll};
use rustix::process::Signal;
use serde_json::Value;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct PlumblineBuilder {
    command: Command,
    folder: Scratch,
    port: Option<u16>,
}

impl PlumblineBuilder {
    /// Connects to the lab as [`User::plumbline`].
    pub fn lab(self, lab: &Lab) -> Self {
        self.kubeconfig(&lab.kubeconfig(&User::plumbline()))
    }

    pub fn kubeconfig(self, path: &Path) -> Self {
        self.arg("--kubeconfig").arg(path)
    }

    /// The text of the file for `--config`.
    pub fn config(self, yaml: &str) -> Self {
        let path = self.folder.write("config.yaml", yaml);
        self.arg("--config").arg(path)
    }

    /// The port for `--listen`, in place of a free one.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Starts it, and waits for nothing.
    #[track_caller]
    pub fn spawn(mut self) -> Plumbline {
        let port = self.port.unwrap_or_else(free_port);
        self.command.args(["--listen", &format!("127.0.0.1:{port}")]);
        let process =
            Process::spawn_logged(&mut self.command, &self.folder.path().join("plumbline.log"));
        Plumbline { process: Mutex::new(process), port, _folder: self.folder }
    }

    /// Starts it, and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Plumbline {
        let plumbline = self.spawn();
        plumbline.wait_until_ready();
        plumbline
    }
}

/// A running daemon. Threads can share it. If a test fails, the end of its log is printed.
pub struct Plumbline {
    process: Mutex<Process>,
    port: u16,
    _folder: Scratch,
}

impl Plumbline {
    /// Prepares `BINARY watch`. It gets an empty environment and home, so it cannot reach the developer's own cluster.
    pub fn watch(binary: impl AsRef<OsStr>) -> PlumblineBuilder {
        let folder = Scratch::new();
        let mut command = Command::new(binary);
        command.arg("watch").env_clear().env("HOME", folder.path());
        // A build that measures coverage writes its counts there.
        command.envs(std::env::vars_os().filter(|(name, _)| name == "LLVM_PROFILE_FILE"));
        PlumblineBuilder { command, folder, port: None }
    }

    /// For a command that ends up as `plumbline watch`, and passes on further arguments.
    pub fn with_command(command: Command) -> PlumblineBuilder {
        PlumblineBuilder { command, folder: Scratch::new(), port: None }
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn pid(&self) -> u32 {
        self.process().pid()
    }

    /// All that it has written, to either stream.
    pub fn log(&self) -> String {
        self.process().log()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        self.process().signal(signal);
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.process().exit_status()
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        self.process().wait()
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        self.process()
            .wait_until_ready(|| self.try_get("/readyz").is_some_and(|answer| answer.is_success()));
    }

    /// `None` if it does not listen.
    pub fn try_get(&self, route: &str) -> Option<Response> {
        Response::get(&(self.url() + route))
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Response {
        let answer = self.try_get(route);
        self.process().assert_running();
        answer.expect("Plumbline does not answer")
    }

    /// The whole JSON report.
    #[track_caller]
    pub fn report(&self) -> Value {
        let answer = self.get("/api/v1/findings");
        assert!(answer.is_success(), "/api/v1/findings: {} {}", answer.status, answer.text);
        answer.json()
    }

    #[track_caller]
    pub fn findings(&self) -> Vec<Finding> {
        Finding::all_in(&self.report())
    }

    #[track_caller]
    pub fn matching(&self, query: &Query) -> Vec<Finding> {
        self.findings().into_iter().filter(|finding| query.matches(finding)).collect()
    }

    /// The findings above `info`.
    #[track_caller]
    pub fn warnings(&self) -> Vec<Finding> {
        self.findings().into_iter().filter(Finding::is_warning).collect()
    }

    /// Waits until the report satisfies `condition`, and gives it.
    #[track_caller]
    pub fn wait_for_report(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        match poll(PATIENCE, || Some(self.report()).filter(&condition)) {
            Some(report) => report,
            None => {
                panic!("waited {PATIENCE:?} in vain for {what}. The report: {:#}", self.report())
            }
        }
    }

    #[track_caller]
    pub fn wait_for(&self, query: &Query) -> Finding {
        let first = |report: &Value| {
            Finding::all_in(report).into_iter().find(|finding| query.matches(finding))
        };
        first(&self.wait_for_report(&format!("{query:?}"), |report| first(report).is_some()))
            .unwrap()
    }

    #[track_caller]
    pub fn wait_until_gone(&self, query: &Query) {
        let gone =
            |report: &Value| !Finding::all_in(report).iter().any(|finding| query.matches(finding));
        self.wait_for_report(&format!("the end of {query:?}"), gone);
    }

    /// Waits for a line of the log that has all of `words`, and gives it.
    #[track_caller]
    pub fn wait_for_log(&self, words: &[&str]) -> String {
        let line = || {
            self.log()
                .lines()
                .find(|line| words.iter().all(|word| line.contains(word)))
                .map(String::from)
        };
        crate::wait::eventually(&format!("a log line with {words:?}"), line)
    }

    /// The sum of a metric's series that have all of `labels`. `None` if there is no such series.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let page = self.get("/metrics").text;
        let values = page.lines().filter_map(|line| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(label, value): &(&str, &str)| {
                ["{", ","].iter().any(|lead| series.contains(&format!("{lead}{label}=\"{value}\"")))
            };
            ((series.is_empty() || series.starts_with('{')) && labels.iter().all(has))
                .then(|| value.parse::<f64>().ok())?
        });
        values.reduce(|sum, value| sum + value)
    }
}

impl Drop for Plumbline {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The end of Plumbline's log:\n{}", self.process().log_tail());
        }
    }
}
