//! Wiring: each command joins sources, the engine and outputs.

mod check;
mod completions;
mod deliver;
mod driver;
mod explain;
mod logging;
mod namespaces;
mod output;
mod progress;
mod rbac;
mod requests;
mod run;
mod runtime;
mod session;
mod signals;
mod watch;
mod why;

use std::process::ExitCode;

use crate::cli::{self, Command, Stop};
use runtime::block_on;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clean,
    /// At or above `--fail-on`.
    Findings,
    /// Wrong usage, unusable input or no cluster.
    Unusable,
    /// Nothing found, but something that should have been read was forbidden or broken.
    Blind,
    /// The command under `run` failed, with this code.
    Command(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Clean => 0,
            Exit::Findings => 1,
            Exit::Unusable => 2,
            Exit::Blind => 3,
            Exit::Command(code) => code,
        })
    }
}

/// Ends a command with one line on standard error and exit code 2.
#[derive(Debug)]
pub struct Failure(pub String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub type Outcome = Result<Exit, Failure>;

pub fn main() -> ExitCode {
    runtime::choose_cryptography();
    let outcome = match cli::parse(std::env::args_os()) {
        Ok(cli) => dispatch(cli.command),
        Err(Stop::Wrong(message)) => Err(Failure(message)),
        Err(Stop::Show(help)) => {
            // Whoever closed the pipe has read enough.
            let _ = help.print();
            Ok(if help.use_stderr() { Exit::Unusable } else { Exit::Clean })
        }
    };
    let exit = outcome.unwrap_or_else(|Failure(message)| {
        output::note(&format!("error: {message}"));
        Exit::Unusable
    });
    exit.into()
}

fn dispatch(command: Command) -> Outcome {
    match command {
        Command::Explain(flags) => explain::print(&flags),
        Command::Completions(flags) => completions::print(&flags),
        Command::Check(flags) => check::run(&flags),
        Command::Run(flags) => run::run(&flags),
        Command::Why(flags) => why::run(&flags),
        Command::Watch(flags) => watch::run(&flags),
        Command::Rbac(flags) => rbac::run(&flags),
    }
}
