//! The command under watch. It keeps our standard streams and our process group, so that it can
//! prompt, and job control treats the two as one.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};

use crate::commands::Failure;

const PASSED_ON: [Signal; 6] =
    [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];

pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let listen = |it: Signal| Ok((it, unix::signal(SignalKind::from_raw(it.as_raw()))?));
        let wanted = PASSED_ON.into_iter().filter(|it| *it != Signal::HUP || !is_under_nohup());
        wanted.map(listen).collect::<io::Result<_>>().map(Self)
    }

    async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            let arrived = streams
                .find_map(|(signal, it)| it.poll_recv(context).is_ready().then_some(*signal));
            arrived.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await
    }

    /// Waits for one that asks us to end.
    pub async fn stop(&mut self) {
        while !is_stop(self.next().await) {}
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
            signal = signals.next() => {
                interrupted |= is_stop(signal);
                let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
                if let Some(pid) = pid.filter(|_| !came_from_keyboard(signal)) {
                    // It may have just ended.
                    let _ = kill_process(pid, signal);
                }
            }
        }
    }
}

/// The terminal sends Ctrl-C to the command too, and test runners take a second one as an order
/// to skip their clean-up.
fn came_from_keyboard(signal: Signal) -> bool {
    let in_foreground = |terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp());
    (signal == Signal::INT || signal == Signal::QUIT)
        && std::fs::File::open("/dev/tty").is_ok_and(in_foreground)
}
