//! Copies what can still be read of a damaged database into a new one.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

use super::error::{Result, StoreError};
use super::schema::number;
use crate::format::count;

/// The step over an unreadable stretch doubles after this many tries.
const TRIES_PER_STEP: u32 = 32;

/// Rows that a query would stumble over. Their checksums are verified when they are read.
const REMOVE_MALFORMED: &str = "
    DELETE FROM episodes WHERE episode NOT IN (SELECT episode FROM findings)
        OR typeof(since) != 'integer' OR typeof(ended) NOT IN ('integer', 'null')
        OR typeof(may_quote) != 'integer' OR typeof(severity) != 'text' OR typeof(words) != 'text';
    DELETE FROM checkpoint WHERE typeof(name) != 'text' OR typeof(value) != 'blob';
    UPDATE findings SET changes_omitted = 0 WHERE changes_omitted NOT BETWEEN 0 AND 2147483647
        OR typeof(changes_omitted) != 'integer';";

/// Gives a phrase on what was saved. Only a failure to write is an error.
pub fn copy(damaged: &Connection, new: &Connection) -> Result<String> {
    // With this SQLite reads a file that is shorter than its header says.
    let _ = damaged.pragma_update(None, "writable_schema", true);
    let transaction = new.unchecked_transaction()?;
    copy_rows(damaged, new, "meta", "SELECT ?, * FROM meta", &mut 0)?;
    let has_all_parts = copy_table(damaged, new, "checkpoint")?;
    if !has_all_parts {
        // Its parts describe one moment together.
        new.execute("DELETE FROM checkpoint", [])?;
    }
    for table in ["episodes", "findings", "changes"] {
        copy_table(damaged, new, table)?;
    }
    new.execute_batch(REMOVE_MALFORMED)?;
    transaction.commit()?;
    let findings = count(number(new, "SELECT count(*) FROM episodes")? as u64, "finding");
    let rest = if has_all_parts { "" } else { ", but not the incidents that were firing" };
    Ok(format!("{findings} could be copied from it{rest}"))
}

/// Returns whether every row could be read.
fn copy_table(from: &Connection, to: &Connection, table: &str) -> Result<bool> {
    let query = format!("SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid");
    let (mut last, mut failures, mut is_complete) = (0, 0, true);
    loop {
        let start = last;
        if copy_rows(from, to, table, &query, &mut last)? {
            return Ok(is_complete);
        }
        is_complete = false;
        failures = if last > start { 0 } else { failures + 1 };
        match 2_i64.checked_pow(failures / TRIES_PER_STEP).and_then(|step| last.checked_add(step)) {
            Some(next) => last = next,
            None => return Ok(false),
        }
    }
}

/// `query` takes the last row's number, and gives each row after its own. Returns whether it came
/// to the end.
fn copy_rows(
    from: &Connection,
    to: &Connection,
    table: &str,
    query: &str,
    last: &mut i64,
) -> Result<bool> {
    let Ok(mut query) = from.prepare(query) else { return Ok(false) };
    let columns = 1..query.column_count();
    let places = vec!["?"; columns.len()].join(", ");
    let Ok(mut insert) = to.prepare(&format!("INSERT INTO {table} VALUES ({places})")) else {
        return Ok(false);
    };
    let mut rows = query.query([*last])?;
    loop {
        let row = match rows.next() {
            Ok(Some(row)) => row,
            end => return Ok(end.is_ok()),
        };
        let value = |column| row.get_ref(column).unwrap_or(ValueRef::Null);
        match insert.execute(params_from_iter(columns.clone().map(value))) {
            Err(error) if !is_rejected_row(&error) => {
                return Err(StoreError::Failed(error.to_string()));
            }
            _ => *last = row.get(0).unwrap_or(*last).max(*last),
        }
    }
}

/// As one is whose episode is lost.
fn is_rejected_row(error: &rusqlite::Error) -> bool {
    use rusqlite::ErrorCode::{ConstraintViolation, TypeMismatch};
    matches!(error.sqlite_error_code(), Some(ConstraintViolation | TypeMismatch))
}
