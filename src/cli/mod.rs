//! The flags, and a file for each command, which joins sources, the engine and outputs.

mod check;
mod cluster_claim;
mod completions;
mod deliver;
mod dump;
mod explain;
pub mod flags;
mod namespaces;
mod output;
mod progress;
mod rbac;
mod requests;
mod run;
pub mod runtime;
mod schema;
mod top;
mod unsettled;
mod watch;
mod why;

use std::process::ExitCode;

use flags::{Command, Stop};
pub use output::{Exit, Failure, Outcome};
use runtime::block_on;

pub fn main() -> ExitCode {
    runtime::choose_cryptography();
    let outcome = match flags::parse(std::env::args_os()) {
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
        Command::Top(flags) => top::run(&flags),
        Command::Watch(flags) => watch::run(&flags),
        Command::Rbac(flags) => rbac::run(&flags),
    }
}
