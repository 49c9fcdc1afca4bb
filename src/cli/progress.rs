//! One line on a terminal that says what a command is waiting for.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::daemon::session::Session;
use crate::finding::snapshot::Snapshot;
use crate::format;

const REDRAW_EVERY: Duration = Duration::from_millis(200);

/// Clears its line when it is dropped. Silent unless standard error is a terminal.
pub struct Progress(ProgressBar);

impl Default for Progress {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        Self(ProgressBar::no_length().with_style(style))
    }
}

impl Progress {
    pub fn show(&self, text: &str) {
        self.0.set_message(text.to_owned());
    }
}

/// Shows the session's state until `work` is done.
pub async fn during<T>(session: &Session, work: impl Future<Output = T>) -> T {
    let snapshots = session.snapshots();
    let progress = Progress::default();
    let mut work = std::pin::pin!(work);
    loop {
        if let Ok(done) = tokio::time::timeout(REDRAW_EVERY, &mut work).await {
            return done;
        }
        progress.show(&state(&snapshots.borrow()));
    }
}

fn state(snapshot: &Snapshot) -> String {
    let resources = &snapshot.resources;
    let read = resources.iter().filter(|it| it.covered).count();
    match (snapshot.ready, snapshot.pending as u64) {
        (false, _) if resources.is_empty() => "Asking the API server what it serves".to_owned(),
        (false, _) => {
            format!("Read {read} of {} resources, {}", resources.len(), objects(snapshot))
        }
        (true, 0) => format!("Checking {}", objects(snapshot)),
        (true, pending) => {
            format!("Waiting to see whether it lasts: {}", format::count(pending, "suspicion"))
        }
    }
}

pub fn objects(snapshot: &Snapshot) -> String {
    format::count(snapshot.resources.iter().map(|it| it.objects as u64).sum(), "object")
}
