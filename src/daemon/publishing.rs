//! Feeds the publisher from the daemon's session.

use std::time::Duration;

use super::session::{Session, SessionError};
use crate::outputs::publish::{Plan, Publisher};
use crate::sources::cluster::Client;

const ROUND_EVERY: Duration = Duration::from_millis(500);

/// Ends only with the session.
pub async fn run(client: Client, session: &Session) -> SessionError {
    let mut publisher = Publisher::new(client);
    let (mut configs, inbox) = (session.configs(), session.inbox());
    loop {
        let config = configs.borrow_and_update().config.clone();
        let snapshot = session.snapshots().borrow().clone();
        if publisher.needs_plan(&snapshot, &config) {
            let (findings, settings) = (snapshot.clone(), config.clone());
            let planning = session
                .with_engine(move |engine, _| Plan::new(&findings, engine.cluster(), &settings));
            match planning.await {
                Ok(plan) => publisher.follow(plan, snapshot, config.clone()),
                Err(error) => return error,
            }
        } else {
            drop(snapshot);
        }
        let gaps = publisher.write(&config).await;
        if !gaps.is_empty() && inbox.send(gaps).await.is_err() {
            return SessionError::Died;
        }
        if Publisher::is_on(&config) {
            tokio::time::sleep(ROUND_EVERY).await;
        } else if configs.changed().await.is_err() {
            return SessionError::Died;
        }
    }
}
