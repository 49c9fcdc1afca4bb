//! The filters of the API and the page. They are parsed once, and pick the same findings from a
//! snapshot as from the history.

use std::collections::BTreeSet;

use chrono::{DateTime, SubsecRound};

use crate::config::unknown;
use crate::config::values::parse_duration;
use crate::finding::descriptor::Descriptor;
use crate::finding::{Finding, Severity};
use crate::k8s::clock::CLOCK_SKEW;
use crate::model::time::Wall;
use crate::outputs::names::{CLUSTER_SCOPED, Names};

pub const MAX_LIMIT: usize = 1000;
const MAX_VALUES: usize = 100;
const MAX_WORDS: usize = 20;
const KEYS: [&str; 10] =
    ["namespace", "check", "severity", "label", "q", "state", "since", "until", "limit", "offset"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Firing,
    Ended,
    All,
}

/// An empty field picks everything. Of several namespaces, checks or severities, any will do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub namespaces: Vec<String>,
    pub checks: Vec<&'static str>,
    pub severities: Vec<Severity>,
    /// Team labels. All must match.
    pub labels: Vec<(String, String)>,
    /// From `q`, in lower case. Each must be a part of some word of the finding.
    pub words: Vec<String>,
    pub state: State,
    /// It was firing at this time or later.
    pub since: Option<Wall>,
    /// It was firing at this time or earlier.
    pub until: Option<Wall>,
    /// `since` has not come yet, so not even what fires now has fired since.
    pub is_in_future: bool,
    pub limit: Option<usize>,
    pub offset: usize,
}

impl Filter {
    /// The error is a sentence for the caller, and quotes the query. Empty values, as a form sends
    /// them, and parameters that are no filter are passed over.
    pub fn parse(query: &str, checks: &[&Descriptor], now: Wall) -> Result<Self, String> {
        let mut filter = Self::default();
        let pairs = form_urlencoded::parse(query.as_bytes());
        for (index, (key, value)) in pairs.filter(|(_, value)| !value.is_empty()).enumerate() {
            if index == MAX_VALUES {
                return Err(format!("a query may have at most {MAX_VALUES} values"));
            }
            filter.set(&key, &value, checks, now)?;
        }
        if filter.words.len() > MAX_WORDS {
            return Err(format!("q: it may have at most {MAX_WORDS} words"));
        }
        if filter.since.zip(filter.until).is_some_and(|(since, until)| until < since) {
            return Err("until: it is earlier than since".to_owned());
        }
        filter.is_in_future = filter.since.is_some_and(|since| since > now + CLOCK_SKEW);
        Ok(filter)
    }

    fn set(
        &mut self,
        key: &str,
        value: &str,
        checks: &[&Descriptor],
        now: Wall,
    ) -> Result<(), String> {
        match key {
            "namespace" => self.namespaces.push(value.to_owned()),
            "check" => {
                let names: Vec<_> = checks.iter().map(|check| (check.name, check.name)).collect();
                self.checks.push(one_of(key, value, &names)?);
            }
            "severity" => {
                let all = [Severity::Critical, Severity::Warning, Severity::Info];
                self.severities.push(one_of(key, value, &all.map(|each| (each.name(), each)))?);
            }
            "label" => {
                let pair = value.split_once('=').filter(|(name, _)| !name.is_empty());
                let (name, wanted) =
                    pair.ok_or_else(|| format!("label: {value:?} is not NAME=VALUE"))?;
                self.labels.push((name.to_owned(), wanted.to_owned()));
            }
            "q" => self.words.extend(value.split_whitespace().map(lower_case)),
            "state" => {
                let all = [("firing", State::Firing), ("ended", State::Ended), ("all", State::All)];
                self.state = one_of(key, value, &all)?;
            }
            "since" => self.since = Some(moment(key, value, now)?),
            "until" => self.until = Some(moment(key, value, now)?),
            "limit" => {
                let limit = value.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
                let wrong = || format!("limit: {value:?} is not a number from 1 to {MAX_LIMIT}");
                self.limit = Some(limit.ok_or_else(wrong)?);
            }
            "offset" => {
                let wrong = |_| format!("offset: {value:?} is not a number of findings");
                self.offset = value.parse::<u32>().map_err(wrong)? as usize;
            }
            // A mistyped filter would otherwise pick everything.
            _ if KEYS.iter().any(|known| is_typo_of(key, known)) => {
                return Err(unknown("parameter", key, &KEYS));
            }
            _ => {}
        }
        Ok(())
    }

    /// `limit` and `offset` play no part.
    pub fn matches(&self, finding: &Finding) -> bool {
        let is_in = |namespace: &String| match namespace.as_str() {
            CLUSTER_SCOPED => finding.namespace.is_empty(),
            _ => finding.concerns(namespace),
        };
        let is_in_span = match finding.ended {
            Some(ended) => {
                self.state != State::Firing && self.since.is_none_or(|since| since <= ended)
            }
            None => self.state != State::Ended && !self.is_in_future,
        };
        is_in_span
            && self.until.is_none_or(|until| finding.since <= until)
            && (self.namespaces.is_empty() || self.namespaces.iter().any(is_in))
            && (self.checks.is_empty() || self.checks.contains(&finding.check))
            && (self.severities.is_empty() || self.severities.contains(&finding.severity))
            && self.labels.iter().all(|(name, value)| finding.labels.get(name) == Some(value))
            && self.has_words_of(finding)
    }

    /// What it asks of a finding's [`Names`], and the rest of it.
    pub fn split(&self) -> (Self, Self) {
        let mut rest = self.clone();
        let of_names = Self {
            namespaces: std::mem::take(&mut rest.namespaces),
            labels: std::mem::take(&mut rest.labels),
            words: std::mem::take(&mut rest.words),
            ..Self::default()
        };
        (of_names, rest)
    }

    fn has_words_of(&self, finding: &Finding) -> bool {
        if self.words.is_empty() {
            return true;
        }
        let searched = searched_words(finding, &Names::of([finding]));
        self.words.iter().all(|word| searched.contains(word))
    }
}

/// What `q` searches: each word once, in lower case. The second line has the words that only the
/// cause has, since that may quote a controller's message.
pub fn searched_words(finding: &Finding, names: &Names) -> String {
    let Finding { id, check, reason, summary, short_cause, .. } = finding;
    let names = [id, summary, short_cause]
        .into_iter()
        .chain(&names.objects)
        .chain(names.namespaces.iter().filter(|namespace| *namespace != CLUSTER_SCOPED))
        .chain(&names.actors)
        .map(String::as_str)
        .chain(names.label_pairs().map(|(_, value)| value))
        .chain([*check, *reason]);
    let first: BTreeSet<String> = names.flat_map(str::split_whitespace).map(lower_case).collect();
    let first = Vec::from_iter(first).join(" ");
    let of_cause = finding.cause.split_whitespace().map(lower_case);
    let second: BTreeSet<String> = of_cause.filter(|word| !first.contains(word)).collect();
    format!("{first}\n{}", Vec::from_iter(second).join(" "))
}

/// Letter by letter, so that a part of a word folds as it does within the word.
fn lower_case(word: &str) -> String {
    word.chars().flat_map(char::to_lowercase).collect()
}

fn is_typo_of(key: &str, known: &str) -> bool {
    known.len() > 1 && strsim::damerau_levenshtein(&key.to_lowercase(), known) <= 1
}

fn one_of<T: Copy>(key: &str, value: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
    let chosen = choices.iter().find(|(name, _)| *name == value);
    chosen.map(|(_, choice)| *choice).ok_or_else(|| unknown(key, value, &names))
}

fn moment(key: &str, value: &str, now: Wall) -> Result<Wall, String> {
    // In a query, the `+` of a time zone reads as a space unless it was escaped.
    let time = DateTime::parse_from_rfc3339(value)
        .or_else(|_| DateTime::parse_from_rfc3339(&value.replace(' ', "+")));
    let moment =
        time.map(|time| time.to_utc()).or_else(|_| parse_duration(value).map(|ago| now - ago));
    moment.map(|moment| moment.trunc_subsecs(0)).map_err(|_| {
        format!(
            "{key}: {value:?} is neither a duration of up to ten years, such as 12h, nor a time \
             such as 2027-01-31T08:00:00Z"
        )
    })
}
