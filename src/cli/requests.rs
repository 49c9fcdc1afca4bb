//! Starts the sources that tell who made a request: audit logs and the intake listener.

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::Failure;
use crate::cli::flags::IntakeFlags;
use crate::config::Config;
use crate::daemon::server::intake::{Intake, Options};
use crate::daemon::session::Session;
use crate::model::observation::{Observation, RequestSource};
use crate::sources::audit::Following;

/// They run until this is dropped.
pub struct RequestSources {
    logs: Option<Following>,
    _listener: JoinSet<()>,
}

impl RequestSources {
    /// Call it right after the session starts.
    pub async fn start(
        flags: &IntakeFlags,
        config: &Config,
        session: &Session,
    ) -> Result<Self, Failure> {
        let has_logs = !flags.audit_logs.is_empty();
        let has_audit_route = flags.audit_token_file.is_some();
        let sources = [
            (has_logs || has_audit_route).then_some(RequestSource::Audit),
            flags.admission.then_some(RequestSource::Admission),
        ];
        let announcements = sources.into_iter().flatten().map(Observation::RequestSource).collect();
        session.inbox().send(announcements).await?;

        let mut listener = JoinSet::new();
        if has_audit_route || flags.admission {
            let options = Options {
                token_file: flags.audit_token_file.clone(),
                admission: flags.admission,
                tls_files: flags.tls_cert_file.clone().zip(flags.tls_key_file.clone()),
            };
            let (clock, tls) = (session.clock(), options.tls_files.is_some());
            let wall = Box::new(move || clock.now().wall);
            let intake = Intake::new(options, session.inbox(), wall).await?;
            let socket = TcpListener::from_std(crate::daemon::server::bind(flags.intake_listen)?)?;
            tracing::info!(address = %socket.local_addr()?, tls, "the intake is listening");
            listener.spawn(intake.serve(socket));
        } else if flags.tls_cert_file.is_some() {
            let advice = "--tls-cert-file is for the intake: add --admission or --audit-token-file";
            return Err(Failure(advice.to_owned()));
        }
        let max_age = config.thresholds.api_use_window.max(config.thresholds.incident_hold);
        let max_age = max_age.saturating_add(session.downtime);
        let logs = has_logs.then(|| {
            Following::start(&flags.audit_logs, &session.bookmarks, max_age, session.inbox())
        });
        Ok(Self { logs: logs.transpose()?, _listener: listener })
    }

    /// Waits until all that the audit logs hold now is in the session's inbox.
    pub async fn catch_up(&self) {
        if let Some(logs) = &self.logs {
            logs.catch_up().await;
        }
    }
}
