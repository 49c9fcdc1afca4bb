//! What a list is asked to show: the API's filter, and the page's own two parameters.

use std::num::IntErrorKind;

use super::query::Query;
use crate::checks;
use crate::finding::snapshot::Snapshot;
use crate::outputs::filter::{Filter, State};

pub struct Selection {
    pub filter: Filter,
    pub ignored: bool,
    /// Counted from 1.
    pub page: usize,
}

impl Selection {
    /// The error is a sentence that quotes the query.
    pub fn parse(query: &str, snapshot: &Snapshot) -> Result<Self, String> {
        let mut filter = Filter::parse(query, &checks::descriptors(), snapshot.generated_at)?;
        let query = Query::parse(query);
        // A report that looks back lists the storms that have ended among its findings.
        if !snapshot.is_live && query.get("state").is_empty() {
            filter.state = State::All;
        }
        let ignored = match query.get("ignored") {
            "true" => true,
            "false" | "" => false,
            other => return Err(format!("ignored: {other:?} is neither true nor false")),
        };
        let page = match query.get("page").parse::<usize>() {
            Ok(page) => page,
            Err(error) => match error.kind() {
                IntErrorKind::Empty => 1,
                IntErrorKind::PosOverflow => usize::MAX,
                _ => return Err(format!("page: {:?} is not a number", query.get("page"))),
            },
        };
        Ok(Self { filter, ignored, page })
    }
}
