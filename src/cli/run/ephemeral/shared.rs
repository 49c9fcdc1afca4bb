//! What the watches of all the command's clusters share.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Mutex, watch};

use super::arrivals::Arrivals;
use crate::cli::Failure;
use crate::cli::flags::Run;
use crate::cli::requests::RequestSources;
use crate::cli::run::child::Ending;
use crate::config::Config;
use crate::daemon::session::Session;

pub struct Shared<'a> {
    pub flags: &'a Run,
    pub config: Arc<Config>,
    pub started: Instant,
    pub arrivals: RefCell<Arrivals>,
    pub ending: watch::Sender<Option<(Ending, Instant)>>,
    /// A signal after the command's end asked not to wait.
    pub is_cut_short: watch::Sender<bool>,
    /// They feed the newest cluster, since a request does not say which cluster it was made to.
    pub requests: Mutex<Option<RequestSources>>,
}

impl Shared<'_> {
    pub async fn ended(&self) -> (Ending, Instant) {
        let mut endings = self.ending.subscribe();
        loop {
            if let Some(ending) = *endings.borrow_and_update() {
                return ending;
            }
            // The sender is ours, so this cannot fail.
            let _ = endings.changed().await;
        }
    }

    pub async fn cut_short(&self) {
        let _ = self.is_cut_short.subscribe().wait_for(|is_cut_short| *is_cut_short).await;
    }

    pub async fn feed_requests_to(&self, session: &Session) -> Result<(), Failure> {
        let mut requests = self.requests.lock().await;
        if requests.take().is_some() {
            // The listener's task must be dropped before its port is free.
            tokio::task::yield_now().await;
        }
        *requests = Some(RequestSources::start(&self.flags.intake, &self.config, session).await?);
        Ok(())
    }

    pub async fn read_audit_logs(&self) {
        if let Some(requests) = &*self.requests.lock().await {
            requests.catch_up().await;
        }
    }
}
