//! Running Plumbline and other programs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use plumbline_lab::{Finding, Lab, Plumbline, Scratch, Signal, User, Value, free_port, json, tool};

pub const BINARY: &str = env!("CARGO_BIN_EXE_plumbline");

static HOME: LazyLock<Scratch> = LazyLock::new(Scratch::new);

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The standard output of a success, or everything that a failure wrote.
pub fn try_run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        Ok(stdout)
    } else {
        Err(stdout + &String::from_utf8_lossy(&output.stderr))
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> String {
    match try_run(command) {
        Ok(output) => output,
        Err(output) => panic!("{command:?} failed:\n{output}"),
    }
}

/// A command with an empty environment and home, so that it cannot reach the developer's own
/// cluster or logins.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", HOME.path()).env("PATH", "/usr/bin:/bin").stdin(Stdio::null());
    command.envs(std::env::vars_os().filter(|(name, _)| name == "LLVM_PROFILE_FILE"));
    command
}

pub fn plumbline(arguments: &[&str]) -> Command {
    let mut command = isolated(BINARY);
    command.args(arguments);
    command
}

/// With the lab's read-only account.
pub fn plumbline_on(lab: &Lab, arguments: &[&str]) -> Command {
    let mut command = plumbline(arguments);
    command.env("KUBECONFIG", lab.kubeconfig(&User::plumbline()));
    command
}

/// The same command with a terminal for its three streams. Standard input is what gets typed.
pub fn in_terminal(command: &Command) -> Command {
    let script =
        "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut python = Command::new(tool("python3"));
    python.args(["-c", script, "env", "-i", "TERM=xterm"]).stdin(Stdio::null());
    let variables =
        command.get_envs().filter_map(|(name, value)| Some([name, value?].join("=".as_ref())));
    python.args(variables).arg(command.get_program()).args(command.get_args());
    python
}

pub struct Finished {
    pub stdout: String,
    pub stderr: String,
}

pub trait Finish {
    /// Runs it to its end, which must have this code.
    fn exits(&mut self, code: i32) -> Finished;
    /// It must exit with 2 and one line that has these words.
    fn refuses(&mut self, words: &str);
}

impl Finish for Command {
    #[track_caller]
    fn exits(&mut self, code: i32) -> Finished {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(code), "{self:?}\n{stdout}\n{stderr}");
        Finished { stdout, stderr }
    }

    #[track_caller]
    fn refuses(&mut self, words: &str) {
        let Finished { stdout, stderr } = self.exits(2);
        assert!(stderr.starts_with("plumbline: error: ") && stderr.contains(words), "{stderr}");
        assert_eq!((stderr.lines().count(), stdout.as_str()), (1, ""), "{stderr}");
    }
}

impl Finished {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stdout))
    }

    #[track_caller]
    pub fn findings(&self) -> Vec<Finding> {
        Finding::all_in(&self.json())
    }

    /// However the lines were wrapped.
    #[track_caller]
    pub fn says(&self, phrases: &[&str]) -> &Self {
        let flat = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        for phrase in phrases {
            assert!(flat.contains(phrase), "{phrase:?} is not in:\n{}", self.stdout);
        }
        self
    }
}

/// Stops a daemon, which must exit cleanly.
#[track_caller]
pub fn stop(plumbline: Plumbline) {
    plumbline.signal(Signal::TERM);
    assert_eq!(plumbline.wait_for_exit().code(), Some(0));
}

/// Writes a kubeconfig that names a loopback port on which nothing listens.
pub fn kubeconfig_without_a_cluster(folder: &Scratch) -> PathBuf {
    let server = format!("http://127.0.0.1:{}", free_port());
    let kubeconfig = json!({
        "current-context": "here",
        "clusters": [{"name": "here", "cluster": {"server": server}}],
        "contexts": [{"name": "here", "context": {"cluster": "here"}}],
    });
    folder.write("kubeconfig", kubeconfig.to_string())
}
