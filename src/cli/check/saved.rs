//! `check` on files: dumps by themselves, or audit logs beside a live cluster.

use std::path::PathBuf;
use std::sync::Arc;

use crate::cli::Failure;
use crate::cli::dump::Dump;
use crate::config::Config;
use crate::daemon::session::Session;
use crate::finding::snapshot::Snapshot;
use crate::model::Name;
use crate::model::observation::{Observation, RequestSource};
use crate::sources::dump;

const BATCH: usize = 1024;

pub fn look_at(
    paths: &[PathBuf],
    config: Arc<Config>,
    namespaces: Vec<Name>,
) -> Result<(Snapshot, String), Failure> {
    let dump = Dump::for_checks(paths, config, namespaces)?;
    Ok((dump.snapshot(), dump.subject()))
}

/// The logs are read once the cluster is, so that a request meets the objects that it names.
pub async fn add_audit_logs(paths: &[PathBuf], session: &Session) -> Result<(), Failure> {
    if paths.is_empty() {
        return Ok(());
    }
    let (paths, inbox) = (paths.to_vec(), session.inbox());
    inbox.send(vec![Observation::RequestSource(RequestSource::Audit)]).await?;
    session.ready().await?;
    let reading = tokio::task::spawn_blocking(move || {
        let mut batch = Vec::new();
        dump::read_audit(&paths, &mut |observation| {
            batch.push(observation);
            if batch.len() >= BATCH {
                // A dead engine fails the last send too.
                let _ = inbox.blocking_send(std::mem::take(&mut batch));
            }
        })?;
        Ok(inbox.blocking_send(batch)?)
    });
    reading.await?
}
