//! The state folder: its lock, its file, and the files that were set aside.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::error::OpenError;
use crate::model::time::Wall;

const FILE: &str = "history.db";
/// A new file is written under this name, so that the history is never half made.
const DRAFT: &str = "history.new";
/// SQLite's own files. The database goes last, so that a new one never meets the old one's log.
const SUFFIXES: [&str; 4] = ["-wal", "-shm", "-journal", ""];
/// Someone may delete the files that were set aside.
const MEASURE_EVERY: Duration = Duration::from_secs(60);

pub struct Folder {
    path: PathBuf,
    /// The system releases it when the process ends, however that happens.
    lock: Option<File>,
    /// Whether it should have a history by now.
    pub was_used: bool,
    /// The size of the files that were set aside, and when it was measured.
    measured: Option<(i64, Instant)>,
}

impl Drop for Folder {
    /// Closing is not enough: a child process that is just being started has a copy of the file.
    fn drop(&mut self) {
        let _ = self.lock.as_ref().map(File::unlock);
    }
}

impl Folder {
    /// Fails only for what no change of the disk would cure. Otherwise it may not be locked yet.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let unwritable = |error: io::Error| OpenError::Unwritable(path.into(), error.to_string());
        // Absolute, because SQLite takes a name that starts with `file:` for a URI.
        let absolute = std::path::absolute(path).map_err(unwritable)?;
        let mut folder = Self { path: absolute, lock: None, was_used: false, measured: None };
        let Err(error) = folder.lock() else { return Ok(folder) };
        match error.kind() {
            ErrorKind::WouldBlock => Err(OpenError::InUse(path.into())),
            ErrorKind::NotADirectory
            | ErrorKind::AlreadyExists
            | ErrorKind::NotFound
            | ErrorKind::InvalidFilename
            | ErrorKind::PermissionDenied
                if !path.is_dir() =>
            {
                Err(unwritable(error))
            }
            _ => Ok(folder),
        }
    }

    pub fn lock(&mut self) -> io::Result<()> {
        if self.lock.is_some() {
            return Ok(());
        }
        let mut folders = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(&self.path)?;
        let path = self.path.join("lock");
        let was_used = path.exists();
        // A file on a read-only volume can be locked too.
        let lock = open_private(&path).or_else(|error| File::open(&path).map_err(|_| error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(ErrorKind::WouldBlock, "another Plumbline is using its folder")
            }
            TryLockError::Error(error) => error,
        })?;
        (self.lock, self.was_used) = (Some(lock), was_used);
        self.discard_draft();
        Ok(())
    }

    pub fn file(&self) -> PathBuf {
        self.path.join(FILE)
    }

    pub fn lacks_file(&self) -> bool {
        self.file().try_exists().is_ok_and(|exists| !exists)
    }

    /// An empty file. Follow it with [`Self::adopt_draft`] or [`Self::discard_draft`].
    pub fn new_draft(&self) -> io::Result<PathBuf> {
        let path = self.path.join(DRAFT);
        open_private(&path)?.set_len(0)?;
        Ok(path)
    }

    /// Close the database first, and leave no log of it.
    pub fn adopt_draft(&mut self) -> io::Result<()> {
        let draft = self.path.join(DRAFT);
        File::open(&draft)?.sync_all()?;
        fs::rename(draft, self.file())?;
        self.was_used = true;
        Ok(())
    }

    pub fn discard_draft(&self) {
        for suffix in SUFFIXES {
            let _ = fs::remove_file(self.path.join(format!("{DRAFT}{suffix}")));
        }
    }

    /// Gives the file a name that nothing has yet, and returns it. Close the database first.
    pub fn set_aside(&mut self, label: &str, now: Wall) -> io::Result<String> {
        self.measured = None;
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

    pub fn bytes_set_aside(&mut self) -> i64 {
        let measure = || {
            let prefix = format!("{FILE}.");
            let files = fs::read_dir(&self.path).into_iter().flatten().flatten();
            let aside =
                files.filter(|file| file.file_name().to_string_lossy().starts_with(&prefix));
            (
                aside.filter_map(|file| Some(file.metadata().ok()?.len() as i64)).sum(),
                Instant::now(),
            )
        };
        self.measured.take_if(|(_, at)| at.elapsed() >= MEASURE_EVERY);
        self.measured.get_or_insert_with(measure).0
    }
}

/// Creates it if need be, for its owner alone. SQLite gives its other files the same mode.
fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true).truncate(false).open(path)
}
