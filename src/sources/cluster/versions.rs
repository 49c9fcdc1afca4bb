//! Watches one suspect for a few versions, and tells the engine which of its fields change.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::client::{Failure, Request};
use super::discovery::holds_secrets;
use super::shared::Shared;
use crate::decode::api::reply_lines::ReplyLines;
use crate::decode::versions::{Comparison, Progress};
use crate::model::facts::{Answer, Facts, Query, Selector, Unreadable};
use crate::model::observation::Observation;
use crate::model::versions::Sample;

/// Each holds a connection until it has its versions. Those of slow objects may take half.
const MAX_OPEN: usize = 32;
const MAX_LIFE: Duration = Duration::from_secs(280);
/// One that ends sooner is not opened again before then.
const MIN_LIFE: Duration = Duration::from_secs(60);
/// After this long without a version, the engine gets what there is so far.
const PAUSE: Duration = Duration::from_millis(300);

/// `open` is how many of these watches are open already. It may answer several times.
pub async fn answer(shared: &Shared, query: Query, open: usize) {
    let Selector::Versions(sample) = &query.selector else { return };
    if open >= if sample.patience.is_some() { MAX_OPEN / 2 } else { MAX_OPEN } {
        return report(shared, &query, Err(Unreadable::TooMany)).await;
    }
    let mut watch =
        Watch { shared, query: &query, sample, comparison: Comparison::new(&query.api, sample) };
    let give_up = Instant::now() + sample.patience.unwrap_or_default();
    // A watch that stays idle for longer would be cut by a load balancer.
    let outcome = loop {
        let (next_at, after) = (Instant::now() + MIN_LIFE, watch.comparison.resource_version);
        let mut outcome = watch.follow(after).await;
        let has_expired = matches!(outcome, Ok(Progress::Failed))
            || outcome.as_ref().is_err_and(|failure| failure.code() == Some(410));
        if has_expired && after.is_some() {
            outcome = watch.follow(None).await;
        }
        if matches!(outcome, Ok(Progress::Done)) || Instant::now() >= give_up {
            break outcome;
        }
        sleep_until(next_at).await;
    };
    match outcome {
        Err(failure) if watch.comparison.versions() == 0 => {
            report(shared, &query, Err(failure.into())).await
        }
        Ok(Progress::Failed) if watch.comparison.versions() == 0 => {
            report(shared, &query, Err(Unreadable::Failed)).await
        }
        _ => watch.tell_so_far().await,
    }
}

async fn report(shared: &Shared, query: &Query, answer: Answer) {
    shared.report(vec![Observation::Answer(query.clone(), answer)]).await;
}

struct Watch<'a> {
    shared: &'a Shared,
    query: &'a Query,
    sample: &'a Sample,
    comparison: Comparison,
}

impl Watch<'_> {
    async fn follow(&mut self, after: Option<u64>) -> Result<Progress, Failure> {
        let (Query { api, namespace, .. }, client) = (self.query, &self.shared.client);
        let whole = !holds_secrets(api);
        let request = Request::watch_one(api, namespace, &self.sample.name, whole, after, MAX_LIFE);
        let settings = self.shared.settings();
        let mut reply = client.send(&request, settings.request_timeout).await?;
        let mut lines = ReplyLines::new(settings.largest_object_bytes);
        let (mut progress, mut told) = (Progress::WantsMore, None);
        while progress == Progress::WantsMore {
            let has_new_versions = told != Some(self.comparison.versions());
            let piece = match reply.piece(if has_new_versions { PAUSE } else { MAX_LIFE }).await {
                Err(Failure::Silent(_)) if has_new_versions => {
                    told = Some(self.comparison.versions());
                    self.tell_so_far().await;
                    continue;
                }
                piece => piece?,
            };
            let Some(piece) = piece else { break };
            let now = client.clock().now().wall;
            lines.push_bytes(&piece, |line| {
                if let (Ok(line), Progress::WantsMore) = (line, progress) {
                    progress = self.comparison.add_event(line, now);
                }
            });
        }
        Ok(progress)
    }

    async fn tell_so_far(&self) {
        let diff = self.comparison.diff(holds_secrets(&self.query.api));
        report(self.shared, self.query, Ok(Facts::Versions(Arc::new(diff)))).await;
    }
}
