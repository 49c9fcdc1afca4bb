//! Plumbline reports the faults that a Kubernetes control plane keeps quiet about.
//!
//! The `plumbline` command is the product; this library has no interface but its entry point.

mod activity;
mod checkpoint;
mod checks;
mod cli;
mod config;
mod context;
mod daemon;
mod decode;
mod engine;
mod evidence;
mod files;
mod finding;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod k8s;
mod metrics;
mod model;
mod outputs;
mod sources;
mod sweep;
#[cfg(test)]
mod tests;
mod waits;

/// Runs the `plumbline` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
