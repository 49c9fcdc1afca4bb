//! Wiring: each command joins sources, the engine and outputs.

mod check;
mod checkpoints;
mod cluster_claim;
mod completions;
mod deliver;
mod driver;
mod dump;
mod exit;
mod explain;
mod logging;
mod memory_limit;
mod namespaces;
mod output;
mod progress;
mod publishing;
mod rbac;
mod requests;
mod run;
mod runtime;
mod schema;
mod session;
mod signals;
mod unsettled;
mod watch;
mod why;

use std::process::ExitCode;

use crate::cli::{self, Command, Stop};
pub use exit::{Exit, Failure, Outcome};
use runtime::block_on;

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
        Command::Schema(flags) => schema::print(&flags),
        Command::Check(flags) => check::run(&flags),
        Command::Run(flags) => run::run(&flags),
        Command::Why(flags) => why::run(&flags),
        Command::Watch(flags) => watch::run(&flags),
        Command::Rbac(flags) => rbac::run(&flags),
    }
}
