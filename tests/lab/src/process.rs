//! Child processes and folders that do not outlive their owner, however it ends.
//!
//! `Drop` does not run after Ctrl-C or SIGKILL. So each guard has a small shell beside it that waits on a pipe from
//! the owner, and cleans up when the kernel closes that pipe.

use crate::wait::{PATIENCE, poll};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use tempfile::TempDir;

/// Leads a process group of its own, out of reach of the terminal's Ctrl-C.
struct Watchdog(Child);

impl Watchdog {
    fn start(clean_up: &str, argument: &OsStr) -> Self {
        // The kernel sends HUP to an orphaned group that has a stopped member.
        let script = format!("trap '' HUP INT TERM; read -r _; {clean_up}");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script, "lab-watchdog"]).arg(argument).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(shell.spawn().expect("cannot start /bin/sh"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A child process. It is killed, with its descendants, when this is dropped or this process dies.
pub struct Process {
    name: String,
    child: Child,
    log: Option<PathBuf>,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts `command` with the standard streams that it was given.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let watchdog = Watchdog::start("kill -s KILL 0", command.get_program());
        match command.process_group(Pid::from_child(&watchdog.0).as_raw_pid()).spawn() {
            Ok(child) => Self { name, child, log: None, _watchdog: watchdog },
            Err(error) => panic!("cannot start {name}: {error}"),
        }
    }

    /// Starts `command` with no input, and both outputs appended to `log`.
    #[track_caller]
    pub fn spawn_logged(command: &mut Command, log: &Path) -> Self {
        let file =
            File::options().create(true).append(true).open(log).expect("cannot open the log");
        let mut process = Self::spawn(
            command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file),
        );
        process.log = Some(log.to_owned());
        process
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// For its pipes.
    pub fn child(&mut self) -> &mut Child {
        &mut self.child
    }

    /// Signals the process alone, not its descendants.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        kill_process(Pid::from_child(&self.child), signal).expect("cannot signal a child");
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("cannot ask for a child's status")
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        match poll(PATIENCE, || self.exit_status()) {
            Some(status) => status,
            None => panic!("{} did not exit within {PATIENCE:?}:\n{}", self.name, self.log_tail()),
        }
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended ({status}):\n{}", self.name, self.log_tail());
        }
    }

    /// Waits for `ready`, and fails at once, with the log, if the process ends first.
    #[track_caller]
    pub fn wait_until_ready(&mut self, ready: impl FnMut() -> bool) {
        self.wait_until_ready_within(PATIENCE, ready);
    }

    #[track_caller]
    pub fn wait_until_ready_within(&mut self, limit: Duration, mut ready: impl FnMut() -> bool) {
        let outcome = poll(limit, || (self.exit_status().is_some() || ready()).then_some(()));
        self.assert_running();
        assert!(
            outcome.is_some(),
            "{} was not ready within {limit:?}:\n{}",
            self.name,
            self.log_tail()
        );
    }

    /// All that it has written, if it was started with [`Process::spawn_logged`].
    pub fn log(&self) -> String {
        let bytes = self.log.as_ref().and_then(|path| fs::read(path).ok()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A private temporary folder. It is removed when this is dropped or this process dies.
pub struct Scratch {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("plumbline-lab-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        let folder = folder.expect("cannot make a temporary folder");
        // The pause lets the processes that write there die first.
        let watchdog = Watchdog::start(r#"sleep 1; rm -rf -- "$1""#, folder.path().as_os_str());
        Self { folder, _watchdog: watchdog }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file in the folder and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, content)
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

/// One of the memory figures in Linux's status of a process.
pub fn status_mib(pid: u32, key: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("it needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix(key)).expect("it has ended");
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// Makes a process's writes fail beyond this offset in any file, much as a full disk would.
pub fn limit_file_size(pid: u32, bytes: Option<u64>) {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let maximum = getrlimit(Resource::Fsize).maximum;
    let pid = Pid::from_raw(pid as i32).expect("no process has this id");
    prlimit(Some(pid), Resource::Fsize, Rlimit { current: bytes.or(maximum), maximum }).unwrap();
}
