//! The engine at work on a live cluster: its clock, its sources, its log and its HTTP server.

mod checkpoints;
mod driver;
pub mod logging;
pub mod memory_limit;
pub mod publishing;
pub mod server;
pub mod session;
