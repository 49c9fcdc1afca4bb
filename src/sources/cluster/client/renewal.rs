//! Keeps the credentials current, by reading the kubeconfig again when there is a reason to.

use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use super::connections::{self, Connections};
use super::credentials::Source;
use super::failure::ConnectError;
use super::kubeconfig::{self, ConnectOptions};

/// The kubelet replaces a pod's token, and the CA beside it, well before either stops working.
const REREAD_TOKEN_FILE_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    TokenFileIsOld,
    Expired,
    /// The server answered 401.
    Rejected,
    Outage,
}

impl Reason {
    /// Many requests find the same reason at once, and renewing may run a plugin.
    fn min_interval(self) -> Duration {
        match self {
            Self::TokenFileIsOld => REREAD_TOKEN_FILE_EVERY,
            Self::Expired => Duration::from_secs(1),
            Self::Rejected | Self::Outage => Duration::from_secs(5),
        }
    }
}

pub struct Renewer {
    /// With the context pinned, so that `kubectl config use-context` cannot move us.
    options: ConnectOptions,
    url: Uri,
    started: Instant,
    current: watch::Sender<Arc<Connections>>,
    latest: Arc<Mutex<Option<Attempt>>>,
}

struct Attempt {
    ended: Instant,
    outcome: Result<(), ConnectError>,
}

impl Renewer {
    pub fn new(options: ConnectOptions, url: Uri, first: Connections) -> Arc<Self> {
        let current = watch::Sender::new(Arc::new(first));
        Arc::new(Self { options, url, started: Instant::now(), current, latest: Arc::default() })
    }

    /// Fails if the credentials have expired and there are no new ones.
    pub async fn connections(self: &Arc<Self>) -> Result<Arc<Connections>, ConnectError> {
        let credentials = self.current.borrow().credentials.clone();
        if credentials.has_expired() {
            self.renew(Reason::Expired).await?;
        } else if matches!(credentials.source, Source::TokenFile)
            && self.started.elapsed() >= REREAD_TOKEN_FILE_EVERY
        {
            // If the file is gone, the token may still be good.
            let _ = self.renew(Reason::TokenFileIsOld).await;
        }
        Ok(self.current.borrow().clone())
    }

    /// Also forgets the idle connections. Open watches go on.
    pub async fn renew(self: &Arc<Self>, reason: Reason) -> Result<(), ConnectError> {
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(attempt) = &*latest
            && attempt.ended.elapsed() < reason.min_interval()
        {
            return attempt.outcome.clone();
        }
        let renewer = self.clone();
        // A task of its own, so that a request that gives up does not cut a login short.
        let renewing = tokio::spawn(async move {
            let outcome = renewer.reload(reason).await;
            if let Err(error) = &outcome {
                tracing::warn!(cause = error.0, "the credentials cannot be read again");
            }
            *latest = Some(Attempt { ended: Instant::now(), outcome: outcome.clone() });
            outcome
        });
        renewing.await.unwrap_or_else(|_| Err(ConnectError("renewing was interrupted".into())))
    }

    async fn reload(&self, reason: Reason) -> Result<(), ConnectError> {
        let selected = kubeconfig::load(&self.options)?;
        if connections::server(&selected.cluster)?.url != self.url {
            return Err(ConnectError("the kubeconfig now names another server".into()));
        }
        let old = self.current.borrow().credentials.clone();
        let kept = old.can_be_kept(&selected.user, reason == Reason::Rejected).then_some(old);
        self.current.send_replace(Arc::new(connections::build(selected, kept).await?));
        Ok(())
    }
}
