//! The listener for the audit webhook and the admission webhook.

mod batches;
mod body;
mod credentials;
mod routes;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::mpsc::Sender;

use super::connections;
use crate::model::observation::Observation;
use body::REQUEST_TIMEOUT;
pub use credentials::CredentialError;
use credentials::{ServingCertificate, TokenFile};
use routes::{Routes, WallClock};

const REPORT_EVERY: Duration = Duration::from_millis(500);

pub struct Options {
    /// Turns the audit route on.
    pub token_file: Option<PathBuf>,
    pub admission: bool,
    /// The certificate chain and its key.
    pub tls_files: Option<(PathBuf, PathBuf)>,
}

pub struct Intake {
    routes: Arc<Routes>,
    certificate: Option<Arc<ServingCertificate>>,
}

impl Intake {
    /// Fails if a file cannot be used now. Each is read again whenever it is needed.
    pub async fn new(
        options: Options,
        inbox: Sender<Vec<Observation>>,
        clock: WallClock,
    ) -> Result<Self, CredentialError> {
        let token = options.token_file.map(TokenFile);
        if let Some(token) = &token {
            token.read().await?;
        }
        let certificate = match options.tls_files {
            Some((chain, key)) => Some(Arc::new(ServingCertificate::load(chain, key).await?)),
            None => None,
        };
        Ok(Self {
            routes: Arc::new(Routes::new(token, options.admission, inbox, clock)),
            certificate,
        })
    }

    #[cfg(fuzzing)]
    pub fn routes(&self) -> &Routes {
        &self.routes
    }

    /// Never returns.
    pub async fn serve(self, listener: TcpListener) {
        let routes = self.routes.clone();
        let answer = move |request, _| {
            let routes = routes.clone();
            async move { routes.answer(request).await }
        };
        let listening = async {
            let Some(certificate) = self.certificate else {
                return connections::serve(
                    listener,
                    REQUEST_TIMEOUT,
                    |stream| async { Ok(stream) },
                    answer,
                )
                .await;
            };
            let handshake = move |stream| {
                let certificate = certificate.clone();
                async move { certificate.acceptor().await.accept(stream).await }
            };
            connections::serve(listener, REQUEST_TIMEOUT, handshake, answer).await
        };
        let reporting = async {
            loop {
                tokio::time::sleep(REPORT_EVERY).await;
                self.routes.report_losses().await;
            }
        };
        tokio::select! {
            _ = listening => {}
            _ = reporting => {}
        }
    }
}
