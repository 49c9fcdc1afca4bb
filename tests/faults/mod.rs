//! Plumbline under the faults of a cluster: it must say what it cannot see, and mend itself.
//!
//! The slowest files are declared in `integration.rs`.

pub mod catching_up;
mod clients;
mod connecting;
mod discovery;
mod floods;
mod history;
mod kubeconfigs;
mod lifecycle;
mod network;
mod only_reads;
mod oracle;
mod outages;
mod outputs;
mod permissions;
mod replies;
pub mod rig;
