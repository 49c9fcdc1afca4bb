//! What can go wrong with the history.

use std::path::PathBuf;

use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{}: the state folder cannot be written: {}", .0.display(), .1)]
    Unwritable(PathBuf, String),
    #[error("{}: another Plumbline is using this state folder; give each its own", .0.display())]
    InUse(PathBuf),
    #[error(
        "{}: it has format {found}, from a newer release of Plumbline, and this release reads format \
         {known}; upgrade, or move the file away",
        file.display()
    )]
    Newer { file: PathBuf, found: i64, known: i64 },
    #[error("the history cannot be started: {0}")]
    Start(String),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Damaged(String),
    #[error("it has the newer format {0}")]
    Newer(i64),
    /// It may pass, as a full disk does.
    #[error("{0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, StoreError>;

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::*;
        let is_malformed = matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        );
        let has_wrong_row = matches!(
            error,
            QueryReturnedNoRows
                | InvalidColumnType(..)
                | FromSqlConversionFailure(..)
                | IntegralValueOutOfRange(..)
                | Utf8Error(..)
        );
        if is_malformed || has_wrong_row {
            return Self::Damaged(error.to_string());
        }
        Self::Failed(error.to_string())
    }
}

impl From<rusqlite::types::FromSqlError> for StoreError {
    fn from(error: rusqlite::types::FromSqlError) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// serde's own message may quote the file.
impl From<serde_json::Error> for StoreError {
    fn from(_: serde_json::Error) -> Self {
        Self::Damaged("a stored record cannot be decoded".to_owned())
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
