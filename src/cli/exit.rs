//! How a command ends.

use std::process::ExitCode;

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
