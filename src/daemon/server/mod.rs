//! Plumbline's own HTTP routes.

mod access;
mod api;
mod client;
mod connections;
mod hosts;
pub mod intake;
mod listeners;
mod liveness;
mod site;
#[cfg(test)]
mod tests;
mod unsent;

pub use access::serve;
pub use hosts::AllowedHosts;
pub use listeners::{Listeners, bind};
pub use site::Site;
