//! Plumbline's own HTTP routes.

mod access;
mod api;
mod client;
mod connections;
pub mod intake;
mod listeners;
mod response;
mod site;
#[cfg(test)]
mod tests;
mod unsent;

pub use access::{AllowedHosts, serve};
pub use listeners::{Listeners, bind};
pub use site::Site;
