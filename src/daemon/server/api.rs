//! `/api/v1/findings` with its filters, and `/api/v1/findings/ID`.

use http::StatusCode;
use serde::Serialize;

use super::response::{self, Response, text, unavailable};
use crate::finding::Finding;
use crate::finding::snapshot::{Snapshot, Unlisted};
use crate::outputs::filter::{Filter, State};
use crate::outputs::json::{self, Paging};
use crate::outputs::record::{HistoryStatus, Record, Records};

pub const FINDINGS: &str = "/api/v1/findings";

#[derive(Serialize)]
struct RecordDocument {
    #[serde(flatten)]
    record: Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<HistoryStatus>,
}

pub fn findings(snapshot: &Snapshot, records: &dyn Records, filter: &Filter) -> Response<Vec<u8>> {
    // What has ended is known while the cluster cannot be read.
    if !snapshot.ready && filter.state == State::Firing {
        return unavailable("not ready");
    }
    if *filter == Filter::default() {
        return response::json(json::render(snapshot));
    }
    let listing = match records.list(filter) {
        Ok(listing) => listing,
        Err(why) => return unavailable(why),
    };
    let end = filter.offset + listing.findings.len();
    let paging = Paging {
        total: listing.total,
        offset: filter.offset,
        left_out: listing.total - listing.findings.len(),
        next_offset: (end < listing.total).then_some(end),
    };
    let mut picked = Snapshot { findings: listing.findings, ..snapshot.clone() };
    picked.ignored.retain(|finding| filter.offset == 0 && filter.matches(finding));
    picked.omitted.retain(|check, _| {
        filter.state != State::Ended && (filter.checks.is_empty() || filter.checks.contains(check))
    });
    response::json(json::render_page(&picked, paging, records.status()))
}

pub fn finding(snapshot: &Snapshot, records: &dyn Records, id: &str) -> Response<Vec<u8>> {
    let record = match records.record(id) {
        Ok(record) => record,
        Err(why) => return unavailable(why),
    };
    let unlisted = snapshot.unlisted.iter().find(|unlisted| Finding::id_of(unlisted.key) == id);
    let is_open = |record: &Record| record.finding.ended.is_none();
    match (record, unlisted) {
        (Some(record), _) if unlisted.is_none() || is_open(&record) => {
            response::json(json::pretty(&RecordDocument { record, history: records.status() }))
        }
        (earlier, Some(Unlisted { check, severity, .. })) => {
            response::json(json::pretty(&serde_json::json!({
                "id": id,
                "check": check,
                "severity": severity,
                "state": "firing",
                "omitted": true,
                "summary": "It is beyond limits.findingsPerCheck, so nothing more is kept of it.",
                "episodes": earlier.map(|record| record.episodes).unwrap_or_default(),
            })))
        }
        _ if !snapshot.ready => unavailable("not ready"),
        _ => text(StatusCode::NOT_FOUND, "no finding with this id is firing or in the history"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::outputs::history::View;
    use crate::tests::objects::widget;
    use crate::tests::world::World;

    #[test]
    fn a_finding_beyond_the_cap_is_known_by_its_id_and_counted_under_its_check() {
        let mut world = World::with_config("{settle: 5s, limits: {findingsPerCheck: 0}}");
        world.put(&widget("a/held").terminating(&world.stamp(-700), 0, &["x/y"]));
        world.wait(8.0);
        let snapshot = &world.snapshot();
        let view = View { snapshot, history: None };
        let parsed =
            |answer: Response<Vec<u8>>| serde_json::from_slice::<Value>(answer.body()).unwrap();

        let known = parsed(finding(snapshot, &view, &Finding::id_of(snapshot.unlisted[0].key)));
        assert!(known["state"] == "firing" && known["check"] == "stuck-deletion", "{known}");
        assert_eq!(finding(snapshot, &view, "unknown").status(), StatusCode::NOT_FOUND);
        for (check, omitted) in
            [("stuck-deletion", json!({"stuck-deletion": 1})), ("force-delete", json!({}))]
        {
            let filter = Filter { checks: vec![check], ..Filter::default() };
            assert_eq!(parsed(findings(snapshot, &view, &filter))["omitted"], omitted);
        }
    }
}
