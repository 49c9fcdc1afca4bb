//! A finding and a change, to and from their rows. What comes back is intact and masked.

use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::schema::{Unsealed, member, seal, unseal};
use super::stored::Stored;
use crate::engine::ledger::Tracked;
use crate::finding::{Evidence, Finding};
use crate::model::masking::masked;
use crate::outputs::filter::searched_words;
use crate::outputs::names::{CLUSTER_SCOPED, Names};
use crate::outputs::record::Change;

/// The values of `may_quote` other than 0. Only release 0.1.0 wrote the first.
pub const QUOTES_UNMASKED: i64 = 1;
const QUOTES_MASKED: i64 = 2;

/// A row, by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowId {
    Episode(i64),
    Change(i64),
}

/// The column `finding`. Release 0.1.0 writes only the finding's own fields, and ignores the others.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    #[serde(flatten)]
    finding: Arc<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    largest: Option<Arc<Finding>>,
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    also_had: Names,
}

/// `None` if it is damaged.
pub fn finding(database: &Connection, episode: i64) -> Result<Option<Stored>> {
    let mut query = database.prepare(
        "SELECT finding, basis, may_quote, id FROM findings JOIN episodes USING (episode)
         WHERE episode = ?",
    )?;
    let read = |row: &rusqlite::Row| {
        let bytes = |column| row.get_ref(column).ok()?.as_bytes().ok();
        let Unsealed { value: Document { mut finding, largest, also_had }, lacks_checksum } =
            unseal(bytes(0)?, &context(episode, bytes(1)?))?;
        if lacks_checksum {
            let finding = Arc::make_mut(&mut finding);
            mask([&mut finding.summary, &mut finding.cause], &mut finding.evidence);
        }
        let is_in_place = finding.id.as_bytes() == bytes(3)?;
        let (basis, may_quote) = (serde_json::from_slice(bytes(1)?).ok()?, row.get(2).ok()?);
        is_in_place.then(|| Stored {
            tracked: Tracked { finding, basis, may_quote },
            largest,
            also_had,
        })
    };
    Ok(query.query_row([episode], |row| Ok(read(row))).optional()?.flatten())
}

/// Adds an episode, or replaces one. `ended` is the time by which it is filtered and pruned.
pub fn put_finding(
    database: &Connection,
    episode: Option<i64>,
    stored: Stored,
    ended: Option<i64>,
) -> Result<i64> {
    let names = stored.names();
    let Stored { tracked: Tracked { finding, basis, may_quote }, largest, also_had } = stored;
    let namespaces = names.namespaces.iter().filter(|namespace| *namespace != CLUSTER_SCOPED);
    database.execute(
        "INSERT INTO episodes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
         ON CONFLICT DO UPDATE SET ended = ?3, severity = ?4, is_cluster_scoped = ?6,
            may_quote = ?7, namespaces = ?9, labels = ?10, words = ?11",
        params![
            episode,
            finding.since.timestamp(),
            ended,
            finding.severity.name(),
            finding.check,
            names.namespaces.contains(CLUSTER_SCOPED),
            if may_quote { QUOTES_MASKED } else { 0 },
            finding.id,
            namespaces.map(member).collect::<Result<String>>()?,
            names.label_pairs().map(member).collect::<Result<String>>()?,
            searched_words(&finding, &names),
        ],
    )?;
    let episode = episode.unwrap_or(database.last_insert_rowid());
    let basis = serde_json::to_string(&basis)?;
    let document = Document { finding, largest, also_had };
    database.execute(
        "INSERT INTO findings (episode, basis, finding) VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET basis = ?2, finding = ?3",
        (episode, &basis, seal(&document, &context(episode, basis.as_bytes()))?),
    )?;
    Ok(episode)
}

/// `None` if it is damaged.
pub fn change(episode: i64, stored: ValueRef) -> Option<Change> {
    let Unsealed::<Change> { value: mut change, lacks_checksum } =
        unseal(stored.as_bytes().ok()?, &context(episode, &[]))?;
    if lacks_checksum {
        mask([&mut change.summary, &mut change.cause], &mut change.evidence);
    }
    Some(change)
}

/// Adds a change, or replaces the one with that number.
pub fn put_change(
    database: &Connection,
    episode: i64,
    number: Option<i64>,
    change: &Change,
) -> Result<()> {
    let change = seal(change, &context(episode, &[]))?;
    database.execute("REPLACE INTO changes VALUES (?, ?, ?)", (number, episode, change))?;
    Ok(())
}

fn context(episode: i64, basis: &[u8]) -> Vec<u8> {
    [&episode.to_le_bytes(), basis].concat()
}

/// Masks the credentials in a record of a release that did not.
fn mask(texts: [&mut String; 2], evidence: &mut [Evidence]) {
    for text in texts.into_iter().chain(evidence.iter_mut().map(|evidence| &mut evidence.text)) {
        *text = masked(text);
    }
}
