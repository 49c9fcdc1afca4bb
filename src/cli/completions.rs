//! `plumbline completions`.

use clap::CommandFactory;

use super::{Exit, Outcome, output};
use crate::cli::flags::{Cli, Completions};

pub fn print(flags: &Completions) -> Outcome {
    // The generator panics on a closed pipe, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut Cli::command(), "plumbline", &mut script);
    output::print(&script)?;
    Ok(Exit::Clean)
}
