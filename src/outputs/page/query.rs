//! A list's query string, which every link carries on so that the filter is never lost.

use std::num::IntErrorKind;

use crate::checks;
use crate::finding::snapshot::Snapshot;
use crate::outputs::filter::{Filter, State};

/// Other parameters, such as those that a chat tool appends, are ignored.
const KEYS: [&str; 10] =
    ["state", "since", "until", "severity", "check", "namespace", "label", "q", "ignored", "page"];
const NARROWING: [&str; 7] = ["severity", "check", "namespace", "label", "q", "since", "until"];

#[derive(Clone, Default)]
pub struct Query(Vec<(String, String)>);

impl Query {
    /// A form sends its empty fields too.
    pub fn parse(query: &str) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self(pairs.filter(|(key, value)| KEYS.contains(&&**key) && !value.is_empty()).collect())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn all(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.pairs().filter(move |(key, _)| *key == wanted).map(|(_, value)| value)
    }

    /// Empty if it is not set.
    pub fn get(&self, key: &str) -> &str {
        self.all(key).next().unwrap_or_default()
    }

    pub fn without(&self, keys: &[&str]) -> Self {
        Self(self.0.iter().filter(|(key, _)| !keys.contains(&&**key)).cloned().collect())
    }

    /// Another list starts at its first page. An empty value removes the key.
    pub fn with(&self, key: &str, value: &str) -> Self {
        let mut changed = self.without(&[key, "page"]);
        changed.0.extend((!value.is_empty()).then(|| (key.to_owned(), value.to_owned())));
        changed
    }

    pub fn narrowing(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs().filter(|(key, _)| NARROWING.contains(key))
    }

    pub fn narrows(&self) -> bool {
        self.narrowing().next().is_some()
    }

    pub fn cleared(&self) -> Self {
        self.without(&NARROWING).without(&["page"])
    }

    pub fn is_for_history(&self) -> bool {
        matches!(self.all("state").last(), Some("ended" | "all"))
    }

    /// The parameters that the API shares.
    pub fn of_filter(&self) -> Self {
        self.without(&["ignored", "page"])
    }

    pub fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(self.pairs()).finish()
    }

    pub fn link(&self, path: &str) -> String {
        if self.0.is_empty() { path.to_owned() } else { format!("{path}?{}", self.encoded()) }
    }
}

/// What a list is asked to show: the API's filter, and the page's own two parameters.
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
