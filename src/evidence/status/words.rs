//! The English in which statuses say how they are. None of it belongs to one operator.

use crate::evidence::vocabulary::{FAILURES, FAULTS, Phrases, Words};

/// In a reason, a phase or a type, besides [`FAULTS`].
#[rustfmt::skip]
const MORE_FAULTS: Phrases = &[
    "err ", "errored ", "reject", "exceeded ", "aborted ", "crash", "back off ", "backoff ", "unavailable ",
    "unsupported ", "unrecoverable ", "broken ", "lost ", "faulted ", "corrupt", "misconfig", "incompatible ",
    "unschedulable ", "limit reached ", "timed out ", "timedout ", "unreachable ", "fatal ", "critical ",
];
/// These report a failure in the reason of a condition that is False, and prove less.
#[rustfmt::skip]
const LESSER_FAULTS: Phrases = &[
    "bad ", "wrong ", "insufficient ", "expired ", "conflict", "unresolv", "unsatisf", "not satisf",
    "not supported ", "not permitted ", "not valid ", "offline ", "disconnected ", "mismatch",
];
/// Only these count in a message, which may also speak of timeouts to come or of what is missing so far.
#[rustfmt::skip]
const ERRORS: Phrases = &[
    "error ", "failed ", "failing ", "failure ", "unable ", "cannot ", "can t ", "could not ", "couldn t ",
    "denied ", "forbidden ", "invalid ", "refused ", "unauthori", "unsupported ", "reject",
];
#[rustfmt::skip]
const HALTED: Phrases = &[
    "pause ", "paused ", "suspend ", "suspended ", "hibernat", "stopped ", "halted ", "powered off ", "poweredoff ",
    "shutdown ", "shut down ", "asleep ", "sleeping ", "unmanaged ", "frozen ", "parked ",
];
#[rustfmt::skip]
const IDLE: Phrases = &[
    "disabled ", "not enabled ", "inactive ", "deactivated ", "idle ", "standby ", "to zero ", "zero replicas ",
    "scaled down ", "no traffic ", "queued ", "inqueue ", "no reservation ", "approval ", "first consumer ",
    "skipped ", "superseded ", "replaced ", "archived ", "ignored ", "not applicable ", "not required ",
    "not needed ", "maintenance ", "preempted ", "removed ",
];
/// What is good if True. An operation that goes on for ever is among them.
#[rustfmt::skip]
const GOOD: Phrases = &[
    "ready ", "available ", "healthy ", "synced ", "synchronized ", "reconciled ", "established ", "accepted ",
    "programmed ", "admitted ", "deployed ", "installed ", "applied ", "valid ", "validated ", "bound ", "configured ",
    "connected ", "initialized ", "provisioned ", "created ", "resolved ", "registered ", "succeeded ", "success ",
    "successful ", "ok ", "green ", "operational ", "online ", "active ", "exists ", "stable ", "date ", "running ",
    "serving ", "listening ", "watching ", "monitoring ", "replicating ", "streaming ", "enforcing ",
];
const DONE: Phrases =
    &["complete ", "completed ", "finished ", "done ", "succeeded ", "cancelled ", "canceled "];
const UNDER_WAY: Phrases = &[
    "progress ",
    "wait ",
    "init ",
    "new ",
    "retry ",
    "upgrade ",
    "rollout ",
    "dependency not ready ",
];
/// These conditions speak for the whole object.
#[rustfmt::skip]
const SUMMARIES: &[&str] = &[
    "Ready", "Available", "Healthy", "Synced", "Reconciled", "ReconcileSuccess", "Succeeded", "Successful",
    "Accepted", "Programmed", "ResolvedRefs", "Admitted", "Established", "Valid", "Deployed", "Installed", "Applied",
];
/// An object of such a kind runs once.
#[rustfmt::skip]
const RUNS: Phrases = &[
    "run ", "job ", "task ", "workflow ", "build ", "backup ", "restore ", "migration ", "experiment ", "test ",
    "scan ", "request ", "order ", "operation ", "execution ", "upload ", "download ", "promotion ",
];

pub fn is_summary(condition_type: &str) -> bool {
    SUMMARIES.iter().any(|summary| summary.eq_ignore_ascii_case(condition_type))
}

impl Words {
    pub(super) fn is_fault(&self) -> bool {
        self.has(&[FAULTS, MORE_FAULTS])
    }

    pub(super) fn may_be_fault(&self) -> bool {
        self.has(&[FAULTS, MORE_FAULTS, FAILURES, LESSER_FAULTS])
    }

    pub(super) fn tells_of_error(&self) -> bool {
        self.has(&[ERRORS])
    }

    pub(super) fn is_caution(&self) -> bool {
        self.has(&[&["warn", "yellow ", "missing "]])
    }

    pub(super) fn is_halted(&self) -> bool {
        self.has(&[HALTED])
    }

    pub(super) fn is_idle(&self) -> bool {
        self.has(&[HALTED, IDLE])
    }

    pub(super) fn is_good(&self) -> bool {
        self.has(&[GOOD])
    }

    /// Such as `FailureDomainsReady`, and not `NotReady`.
    pub(super) fn ends_well(&self) -> bool {
        self.ends_with(GOOD)
    }

    /// Such as `OverridesUpgradeable`, and not `Unschedulable`. The words before only say of what.
    pub(super) fn ends_in_ability(&self) -> bool {
        let mut words = self.each().rev();
        words.next().is_some_and(|last| last.ends_with("able") && !last.starts_with("un"))
            && !words.next().is_some_and(|before| ["not", "non"].contains(&before))
            && !self.ends_with(&["recoverable ", "retryable ", "retriable "])
    }

    pub(super) fn tells_of_success(&self) -> bool {
        self.has(&[&["success", "succeeded ", "as expected "]]) && !self.may_be_fault()
    }

    /// Such as `NotReady`.
    pub(super) fn denies_good(&self) -> bool {
        self.mentions(&[GOOD]) && !self.is_good() || self.has(&[&["unready "]])
    }

    pub(super) fn is_done(&self) -> bool {
        self.has(&[DONE])
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.has(&[UNDER_WAY]) || self.each().any(is_activity)
    }

    /// For a message, in which most words that end in -ing are no activity of the controller's.
    pub(super) fn begins_with_activity(&self) -> bool {
        self.each().next().is_some_and(is_activity) || self.has(&[&["in progress ", "is being "]])
    }

    /// A state that a controller still works to leave.
    pub(super) fn goes_on(&self) -> bool {
        self.has(&[&[
            "degraded ",
            "unhealthy ",
            "stalled ",
            "stuck ",
            "blocked ",
            "crash loop",
            "retrying ",
            "will retry ",
        ]])
    }

    pub(super) fn is_run(&self) -> bool {
        self.ends_with(RUNS) && !self.has(&[&["cron ", "schedule", "scaled ", "recurring "]])
    }
}

/// Such as `creating`.
fn is_activity(word: &str) -> bool {
    const NO_ACTIVITIES: [&str; 8] =
        ["missing", "nothing", "something", "binding", "mapping", "setting", "string", "warning"];
    word.len() > 4
        && word.ends_with("ing")
        && !NO_ACTIVITIES.contains(&word)
        && !GOOD.iter().any(|good| good.trim_end() == word)
}

/// Whether a status speaks of workloads or pods that are not there yet, and not of a fault of its own.
pub fn speaks_of_readiness(text: &str) -> bool {
    #[rustfmt::skip]
    const READINESS: Phrases = &[
        "pod ", "pods ", "replica", "ready ", "available ", "unavailable ", "availability ", "unhealthy ", "wait",
        "timeout ", "timed out ", "deadline ", "rollout ", "schedul", "unschedulable ", "container",
    ];
    Words::of(text).mentions(&[READINESS])
}
