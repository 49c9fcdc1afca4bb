//! Standard output and standard error, neither of which may bring the program down.

use std::io::{ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;

use super::Failure;
use crate::report::printable;
use crate::report::terminal::Layout;

/// How standard output wants its text.
pub fn layout() -> Layout {
    let stdout = std::io::stdout();
    let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Layout {
        colour: is_screen(&stdout) && !unwanted,
        width: columns(&stdout).unwrap_or(usize::MAX).min(Layout::PLAIN.width),
    }
}

/// A terminal that understands escape sequences.
pub fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn columns(stream: &impl AsFd) -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(stream).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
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
