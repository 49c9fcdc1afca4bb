//! Follows audit log files through rotation, compression and truncation.
//!
//! A log is known by its content, not its name or inode: a [`Bookmark`] has a hash of its first
//! line and of the bytes just before the offset reached. Wherever those bytes turn up again,
//! renamed, copied or gzipped, reading goes on from there; anything else is read from its start.

mod files;
mod reading;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use tokio::sync::oneshot;

use crate::decode::audit::{SKIPPED_LINES, Tally};
use crate::model::coverage::{Gap, GapReason};
use crate::model::observation::Observation;
use crate::model::position::Bookmark;

const POLL_EVERY: Duration = Duration::from_millis(200);
const BATCH: usize = 256;
/// Enough to recognise a rotated log when its compressed copy appears.
const MAX_OLD_BOOKMARKS: usize = 64;
/// A file that is unchanged for this long is no longer in the middle of a write.
const IDLE_AFTER: Duration = Duration::from_secs(5);
const LOST_WHILE_DOWN: &str = "the file that was being read before the restart is gone, \
                               and so are the records that were written to it since";

type Sink<'a> = &'a mut dyn FnMut(Observation);

/// The thread that follows the logs. It ends when this is dropped.
pub struct Following(mpsc::Sender<oneshot::Sender<()>>);

impl Following {
    /// Rotated files that were last written more than `max_age` ago are left alone. Each log
    /// goes on from its `saved` bookmarks.
    pub fn start(
        paths: &[PathBuf],
        saved: &BTreeMap<String, Vec<Bookmark>>,
        max_age: Duration,
        inbox: tokio::sync::mpsc::Sender<Vec<Observation>>,
    ) -> io::Result<Self> {
        let open = |path: &PathBuf| {
            let bookmarks = saved.get(&path.display().to_string());
            Log::new(path, max_age, bookmarks.cloned().unwrap_or_default())
        };
        let mut logs: Vec<Log> = paths.iter().map(open).collect();
        let (requests, requested) = mpsc::channel::<oneshot::Sender<()>>();
        let follow = move || {
            let mut batch = Vec::new();
            // The inbox closes only when the process is ending.
            let flush = |batch: &mut Vec<_>| drop(inbox.blocking_send(std::mem::take(batch)));
            let mut waiter = None;
            loop {
                for log in &mut logs {
                    log.poll(&mut |observation| {
                        let is_gap = matches!(observation, Observation::GapOpened(_));
                        batch.push(observation);
                        if is_gap || batch.len() >= BATCH {
                            flush(&mut batch);
                        }
                    });
                }
                if !batch.is_empty() {
                    flush(&mut batch);
                }
                waiter.map(|waiter: oneshot::Sender<()>| waiter.send(()));
                waiter = match requested.recv_timeout(POLL_EVERY) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    waiter => waiter.ok(),
                };
            }
        };
        std::thread::Builder::new().name("audit-logs".into()).spawn(follow)?;
        Ok(Self(requests))
    }

    /// Waits until all that the logs hold now is in the inbox.
    pub async fn catch_up(&self) {
        let (done, wait) = oneshot::channel();
        if self.0.send(done).is_ok() {
            let _ = wait.await;
        }
    }
}

/// One `--audit-log`: a file with its rotations, or a folder.
struct Log {
    path: PathBuf,
    max_age: Duration,
    files: BTreeMap<PathBuf, LogFile>,
    old_bookmarks: VecDeque<Bookmark>,
    /// Kept open, so that its last lines can be read even if it is moved away or deleted.
    current: Option<File>,
    tally: Tally,
    gap: Option<Gap>,
    has_started: bool,
}

#[derive(Default)]
struct LogFile {
    /// Its version when it had been read to its end.
    finished: Option<FileVersion>,
    /// Its version at the last poll.
    seen: Option<FileVersion>,
    modified: Option<SystemTime>,
    bookmark: Bookmark,
    problem: Option<String>,
}

/// Inode, length and the time of the last change.
type FileVersion = (u64, u64, i64, i64);

fn version(metadata: &Metadata) -> FileVersion {
    (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

impl Log {
    fn new(path: &Path, max_age: Duration, saved: Vec<Bookmark>) -> Self {
        Self {
            path: path.to_owned(),
            max_age,
            files: BTreeMap::new(),
            old_bookmarks: saved.into(),
            current: None,
            tally: Tally::default(),
            gap: None,
            has_started: false,
        }
    }

    fn poll(&mut self, sink: Sink) {
        let name = self.path.display().to_string();
        if !self.has_started {
            self.report(Some(Gap::new(&name, GapReason::Syncing, "it is being read")), sink);
        }
        self.finish_replaced_file(sink);
        let listing = files::list(&self.path, self.max_age);
        let is_listed = |path: &PathBuf| listing.files.iter().any(|(listed, _)| listed == path);
        let gone: Vec<_> = self.files.extract_if(.., |path, _| !is_listed(path)).collect();
        gone.into_iter().for_each(|(_, followed)| self.remember(followed.bookmark));
        let resumed = self.old_bookmarks.front().filter(|_| !self.has_started).cloned();
        for (path, metadata) in &listing.files {
            self.visit(path, metadata, sink);
        }
        if resumed.is_some_and(|resumed| !self.followed().any(|found| found.continues(&resumed))) {
            sink(Observation::Lost(name.clone(), LOST_WHILE_DOWN.to_owned()));
        }
        self.has_started = true;

        let broken = self.files.iter().find_map(|(path, followed)| {
            Some(format!("{}: {}", path.display(), followed.problem.as_ref()?))
        });
        let gap = match listing.problem.or(broken) {
            Some(problem) => Some(Gap::new(&name, GapReason::Unreadable, problem)),
            None if self.tally.records > 0 || self.followed().next().is_some() => None,
            None if self.tally.skipped > 0 => {
                Some(Gap::new(&name, GapReason::Unreadable, "none of its lines is an audit record"))
            }
            None => {
                Some(Gap::new(&name, GapReason::NoSource, "it contains no audit record so far"))
            }
        };
        self.report(gap, sink);
    }

    fn report(&mut self, gap: Option<Gap>, sink: Sink) {
        if gap != self.gap {
            let closed = || Observation::GapClosed(self.path.display().to_string());
            sink(gap.clone().map_or_else(closed, Observation::GapOpened));
            self.gap = gap;
        }
    }

    fn finish_replaced_file(&mut self, sink: Sink) {
        let inode = |metadata: io::Result<Metadata>| metadata.ok().map(|found| found.ino());
        let is_replaced = |file: &mut File| inode(file.metadata()) != inode(self.path.metadata());
        if let Some(file) = self.current.take_if(is_replaced) {
            // What this leaves unread is found under the file's new name, or is lost with it.
            let _ = self.read(&self.path.clone(), &file, false, sink);
        }
    }

    fn visit(&mut self, path: &Path, metadata: &Metadata, sink: Sink) {
        let followed = self.files.entry(path.to_owned()).or_default();
        followed.modified = metadata.modified().ok();
        let now = Some(version(metadata));
        let has_changed = std::mem::replace(&mut followed.seen, now) != now;
        let is_idle = files::age(metadata) >= IDLE_AFTER;
        // A compressed file has to be unpacked from its start, so not while it grows.
        let is_growing_archive = has_changed
            && self.has_started
            && path.extension().is_some_and(|extension| extension == "gz");
        if followed.finished == now || is_growing_archive {
            return;
        }
        let opened = File::open(path).map(|file| (self.read(path, &file, is_idle, sink), file));
        let followed = self.files.entry(path.to_owned()).or_default();
        match opened {
            Ok((Ok(is_finished), file)) => {
                followed.finished = now.filter(|_| is_finished);
                followed.problem = None;
                if path == self.path {
                    self.current = Some(file);
                }
            }
            Ok((Err(error), _)) if is_idle => {
                followed.finished = now;
                followed.problem = Some(error.to_string());
            }
            Ok((Err(_), _)) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => followed.problem = Some(error.to_string()),
        }
    }

    /// Returns whether the file has been read to its very end.
    fn read(&mut self, path: &Path, file: &File, is_idle: bool, sink: Sink) -> io::Result<bool> {
        let known =
            self.files.values().map(|followed| &followed.bookmark).chain(&self.old_bookmarks);
        let (name, mut has_sent) = (self.path.display().to_string(), false);
        let mut send = |request| {
            if !std::mem::replace(&mut has_sent, true) {
                sink(Observation::LogPosition(name.clone(), None));
            }
            sink(Observation::Request(Box::new(request)));
        };
        let reading = reading::read(file, known, is_idle, &mut send)?;
        // A folder of audit logs also holds others, such as the API server's termination log.
        if reading.bookmark.has_records || path == self.path {
            self.tally.records += reading.tally.records;
            self.tally.skipped += reading.tally.skipped;
            if reading.tally.skipped > 0 {
                sink(Observation::Dropped(SKIPPED_LINES, reading.tally.skipped));
                if let Some(gap) = self.tally.gap(&name).filter(|_| reading.bookmark.has_records) {
                    sink(Observation::Lost(gap.resource, gap.detail));
                }
            }
        }
        let slot = &mut self.files.entry(path.to_owned()).or_default().bookmark;
        let before = std::mem::replace(slot, reading.bookmark);
        if !before.is_in_same_log(slot) {
            self.remember(before);
        }
        if has_sent || reading.tally.records > 0 {
            sink(Observation::LogPosition(name, Some(self.bookmarks())));
        }
        reading.is_finished
    }

    /// The bookmarks of the present files that hold records, that of the newest file first.
    fn followed(&self) -> impl Iterator<Item = &Bookmark> {
        let mut files: Vec<&LogFile> = self.files.values().collect();
        files.sort_by_key(|followed| std::cmp::Reverse(followed.modified));
        files.into_iter().map(|followed| &followed.bookmark).filter(|mark| mark.has_records)
    }

    /// All that a later process needs to go on from here.
    fn bookmarks(&self) -> Vec<Bookmark> {
        let mut bookmarks: Vec<Bookmark> = self.followed().cloned().collect();
        for old in &self.old_bookmarks {
            if !bookmarks.iter().any(|bookmark| bookmark.continues(old)) {
                bookmarks.push(old.clone());
            }
        }
        bookmarks
    }

    fn remember(&mut self, bookmark: Bookmark) {
        if bookmark.has_records {
            self.old_bookmarks.push_front(bookmark);
            self.old_bookmarks.truncate(MAX_OLD_BOOKMARKS);
        }
    }
}
