//! What has happened in the cluster, kept within limits.

mod callers;
mod deleters;
mod identity;
mod input;
mod journal;
pub mod limits;
mod pod_finder;
mod repeats;
mod requests;
mod series;
mod table;

pub use callers::{Callers, Trace};
pub use deleters::Deleters;
pub use identity::Identity;
pub use input::{Change, EventType, Input};
pub use journal::{DeletedWorkload, Journal, What};
pub use repeats::{RETRIES_WITHIN, Repeated, Repeats};
pub use requests::{Account, DeleteRequest, RECORD_DELAY, Refusal, RequestLog, address};
pub use series::{Burst, Series, longest_window};
pub use table::{Queue, Rank, Table};

/// The record that the engine keeps for all checks.
#[derive(Default)]
pub struct Activity {
    pub requests: RequestLog,
    pub callers: Callers,
    pub deleters: Deleters,
    pub journal: Journal,
}
