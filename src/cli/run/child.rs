//! The command under watch. It keeps our standard streams and our process group, so that it can
//! prompt, and job control treats the two as one.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, getpgrp, kill_process};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Cause;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

use crate::cli::Failure;

const PASSED_ON: [Signal; 6] =
    [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];

/// tokio's own signal streams do not say who sent a signal.
pub struct Signals(mpsc::UnboundedReceiver<(Signal, Cause)>);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let wanted =
            PASSED_ON.into_iter().filter(|signal| *signal != Signal::HUP || !is_under_nohup());
        let mut signals = SignalsInfo::<WithOrigin>::new(wanted.map(Signal::as_raw))?;
        let (sender, receiver) = mpsc::unbounded_channel();
        std::thread::Builder::new().spawn(move || {
            for origin in &mut signals {
                if let Some(signal) = Signal::from_named_raw(origin.signal) {
                    let _ = sender.send((signal, origin.cause));
                }
            }
        })?;
        Ok(Self(receiver))
    }

    async fn next(&mut self) -> (Signal, Cause) {
        match self.0.recv().await {
            Some(received) => received,
            None => std::future::pending().await,
        }
    }

    /// Waits for one that asks us to end.
    pub async fn stop(&mut self) {
        while !is_stop(self.next().await.0) {}
    }
}

/// A handler would undo nohup, for the command too. Only Linux tells without `unsafe`.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (Signal::HUP.as_raw() - 1) & 1 == 1)
}

fn is_stop(signal: Signal) -> bool {
    signal != Signal::USR1 && signal != Signal::USR2
}

#[derive(Clone, Copy)]
pub struct Ending {
    /// As a shell gives it: 128 and the signal's number, if a signal ended it.
    pub code: u8,
    /// Someone asked for the end, and does not want to wait.
    pub interrupted: bool,
}

pub fn start(words: &[OsString]) -> Result<Child, Failure> {
    let (program, arguments) = words.split_first().ok_or(Failure("no command".to_owned()))?;
    let child = Command::new(program).args(arguments).spawn();
    child.map_err(|error| Failure(format!("cannot run {}: {error}", program.display())))
}

pub async fn wait(mut child: Child, signals: &mut Signals) -> io::Result<Ending> {
    let mut interrupted = false;
    loop {
        tokio::select! {
            status = child.wait() => {
                let status = status?;
                let code = status.code().or(status.signal().map(|number| 128 + number));
                let code = code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX);
                return Ok(Ending { code, interrupted });
            }
            (signal, cause) = signals.next() => {
                interrupted |= is_stop(signal);
                let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
                if let Some(pid) = pid.filter(|_| !came_from_keyboard(signal, cause)) {
                    // It may have just ended.
                    let _ = kill_process(pid, signal);
                }
            }
        }
    }
}

/// The terminal sends Ctrl-C to the command too, and test runners take a second one as an order
/// to skip their clean-up. Linux tells it from `kill`. Where the cause is unknown, as on macOS, a
/// signal that reaches a terminal's foreground is taken for the keyboard's.
fn came_from_keyboard(signal: Signal, cause: Cause) -> bool {
    let in_foreground = |terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp());
    (signal == Signal::INT || signal == Signal::QUIT)
        && !matches!(cause, Cause::Sent(_))
        && std::fs::File::open("/dev/tty").is_ok_and(in_foreground)
}
