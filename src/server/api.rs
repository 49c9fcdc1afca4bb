//! `/api/v1/findings` with its filters, and `/api/v1/findings/ID`.

use http::StatusCode;
use serde::Serialize;

use crate::filter::{Filter, State};
use crate::record::{HistoryStatus, Record, Records};
use crate::report::json::{self, Paging};
use crate::snapshot::Snapshot;

pub const FINDINGS: &str = "/api/v1/findings";

/// The body is JSON; that of a refusal is a sentence.
pub type Answer = Result<Vec<u8>, (StatusCode, String)>;

#[derive(Serialize)]
struct RecordDocument {
    #[serde(flatten)]
    record: Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<HistoryStatus>,
}

pub fn findings(snapshot: &Snapshot, records: &dyn Records, filter: &Filter) -> Answer {
    // What has ended is known while the cluster cannot be read.
    if !snapshot.ready && filter.state == State::Firing {
        return Err(unavailable("not ready"));
    }
    if *filter == Filter::default() {
        return Ok(json::render(snapshot));
    }
    let listing = records.list(filter).map_err(unavailable)?;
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
    Ok(json::render_page(&picked, paging, records.status()))
}

pub fn finding(snapshot: &Snapshot, records: &dyn Records, id: &str) -> Answer {
    if let Some(record) = records.record(id).map_err(unavailable)? {
        return Ok(json::pretty(&RecordDocument { record, history: records.status() }));
    }
    if !snapshot.ready {
        return Err(unavailable("not ready"));
    }
    let mut why = "no finding with this id is firing or in the history".to_owned();
    if !snapshot.omitted.is_empty() {
        why += "; it may be one of those beyond limits.findingsPerCheck, which are only counted";
    }
    Err((StatusCode::NOT_FOUND, why))
}

fn unavailable(why: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, why.to_string())
}
