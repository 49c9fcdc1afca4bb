//! Standard output and standard error, neither of which may bring the program down.

use std::io::{ErrorKind, Write};

use super::Failure;
use crate::report::printable;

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
