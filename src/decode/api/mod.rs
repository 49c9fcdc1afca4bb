//! The API server's replies: lists, watch frames, Status, discovery and its own metrics.

pub mod discovery;
pub mod list_page;
pub mod protobuf_page;
pub mod reply_lines;
pub mod server_metrics;
pub mod status;
pub mod watch_event;
