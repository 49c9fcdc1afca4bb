//! How a command ends, and its standard output and standard error, neither of which may bring the
//! program down.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};

use crate::outputs::printable;
use crate::outputs::terminal::Layout;

/// How standard output wants its text.
pub fn layout() -> Layout {
    let stdout = std::io::stdout();
    let columns = rustix::termios::tcgetwinsize(&stdout).ok().map(|size| usize::from(size.ws_col));
    Layout {
        colour: AutoStream::choice(&stdout) != ColorChoice::Never,
        width: columns.filter(|count| *count > 0).unwrap_or(usize::MAX).min(Layout::PLAIN.width),
        verbose: false,
    }
}

/// A closed pipe is no error: whoever closed it has read enough.
pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// One line on standard error.
pub fn note(message: &str) {
    let _ = writeln!(std::io::stderr(), "plumbline: {}", printable(message));
}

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
