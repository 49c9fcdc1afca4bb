//! What several suites need. Whatever starts or drives a control plane is in the `lab` crate.

mod archives;
mod commands;
mod labs;
mod reports;
mod running;

pub use archives::*;
pub use commands::*;
pub use labs::*;
pub use reports::*;
pub use running::*;
