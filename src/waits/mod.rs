//! What an object waits for.

pub mod webhooks;
