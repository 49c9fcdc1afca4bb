//! Standard output and standard error, neither of which may bring the program down.

use std::io::{ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};

use super::Failure;
use crate::outputs::printable;
use crate::outputs::terminal::Layout;

/// How standard output wants its text.
pub fn layout() -> Layout {
    let stdout = std::io::stdout();
    let columns = rustix::termios::tcgetwinsize(&stdout).ok().map(|size| usize::from(size.ws_col));
    Layout {
        colour: AutoStream::choice(&stdout) != ColorChoice::Never,
        width: columns.filter(|count| *count > 0).unwrap_or(usize::MAX).min(Layout::PLAIN.width),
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
