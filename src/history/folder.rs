//! The state folder: its lock, its file, and the files that were set aside.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::error::OpenError;
use crate::model::time::Wall;

const FILE: &str = "history.db";
/// SQLite's own files. The database goes last, so that a new one never meets the old one's log.
const SUFFIXES: [&str; 4] = ["-wal", "-shm", "-journal", ""];

pub struct Folder {
    path: PathBuf,
    /// The system releases it when the process ends, however that happens.
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let unwritable = |error: io::Error| OpenError::Unwritable(path.into(), error.to_string());
        let mut folders = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(path).map_err(unwritable)?;
        let lock = open_private(&path.join("lock")).map_err(unwritable)?;
        // Absolute, because SQLite takes a name that starts with `file:` for a URI.
        let absolute = std::path::absolute(path).map_err(unwritable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: absolute, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.into())),
            Err(TryLockError::Error(error)) => Err(unwritable(error)),
        }
    }

    pub fn file(&self) -> PathBuf {
        self.path.join(FILE)
    }

    /// Gives the file a name that nothing has yet, and returns it. Close the database first.
    pub fn set_aside(&self, label: &str, now: Wall) -> io::Result<String> {
        let stem = format!("{FILE}.{label}-{}", now.format("%Y%m%dT%H%M%SZ"));
        let mut name = stem.clone();
        for number in 2.. {
            if !self.path.join(&name).try_exists()? {
                break;
            }
            name = format!("{stem}-{number}");
        }
        for suffix in SUFFIXES {
            let [from, to] = [FILE, &name].map(|base| self.path.join(format!("{base}{suffix}")));
            if from.try_exists()? {
                fs::rename(from, to)?;
            }
        }
        Ok(name)
    }
}

/// Creates it if need be, for its owner alone. SQLite gives its other files the same mode.
pub fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true).truncate(false).open(path)
}
