//! Plumbline reports the faults that a Kubernetes control plane keeps quiet about.
//!
//! The `plumbline` command is the product; this library has no interface but its entry point.

mod checkpoint;
mod checks;
mod cli;
mod commands;
mod config;
mod decode;
mod descriptor;
mod engine;
mod evidence;
mod files;
mod filter;
mod finding;
#[cfg(fuzzing)]
pub mod fuzzing;
mod history;
mod ledger;
mod metrics;
mod model;
mod publish;
mod record;
mod report;
mod server;
mod snapshot;
mod sources;
#[cfg(test)]
mod tests;
mod text;
mod why;

/// Runs the `plumbline` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    commands::main()
}
