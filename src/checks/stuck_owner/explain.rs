//! The words for the top of a chain. Those for what it waits for are in `waits`.

use strum::{IntoStaticStr, VariantNames};

use crate::evidence::actor::Culprits;
use crate::evidence::repairs::delete;
use crate::evidence::statement::quoted;
use crate::finding::evidence::FullyRead;
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, When, text};
use crate::finding::{Confidence, Links, Severity};
use crate::format::agree;
use crate::model::Name;
use crate::model::catalog::split_api_version;
use crate::model::event::Event;
use crate::model::status::Health;
use crate::model::table::Entry;
use crate::sweep::{Cause, Suspect, Symptom};
use crate::waits::{Category, Chain};

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    Failing,
    NotReconciled,
    NotReady,
    JobBlocked,
    ScheduleBlocked,
    Unbound,
    DrainBlocked,
    Unavailable,
}

pub struct Stuck<'a> {
    pub subject: Subject<'a>,
    pub reason: Reason,
    pub severity: Severity,
    pub chain: Chain<'a>,
    /// The objects beside the chain whose Events it accounts for.
    pub others: Vec<Entry<'a>>,
}

pub enum Subject<'a> {
    Resource(Health),
    Job {
        job: Entry<'a>,
        schedule: Option<Schedule<'a>>,
        read: Option<FullyRead>,
    },
    Claim {
        pod: Option<Entry<'a>>,
    },
    Node,
    Workload,
    /// A custom resource that tells of no trouble.
    PodOwner,
}

/// The CronJob that made a Job.
pub struct Schedule<'a> {
    pub cron_job: Entry<'a>,
    pub forbids_overlap: bool,
    /// The image that keeps the Job's pod from starting, if the CronJob no longer has it.
    pub old_image: Option<Name>,
}

impl Cause for Stuck<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        self.reason
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Self { chain, subject, .. } = self;
        let links = chain.links();
        let verb = |one, many| agree(suspect.count, one, many);
        let state = match subject {
            Subject::Resource(Health::RunFailed) => {
                text!({verb("has", "have")} " finished and failed")
            }
            Subject::Resource(Health::PartlyFailing) => {
                text!({verb("reports", "report")} " a partial failure")
            }
            Subject::Resource(Health::Failing) => text!({verb("is", "are")} " failing"),
            Subject::Resource(Health::Absent | Health::Unobserved) => {
                text!({verb("is", "are")} " not being reconciled")
            }
            Subject::Resource(_) => text!({verb("does", "do")} " not become ready"),
            Subject::Job { job, .. } if self.reason == Reason::ScheduleBlocked => {
                text!({verb("skips", "skip")} " every run until Job " {job.object.name} " ends")
            }
            Subject::Job { .. } => text!("cannot finish"),
            Subject::Claim { .. } => text!("cannot be bound"),
            Subject::Node if self.severity == Severity::Info => {
                text!("is cordoned, and could not be drained")
            }
            Subject::Node => text!("cannot be drained"),
            Subject::Workload => text!("has no ready pod"),
            Subject::PodOwner => text!("has a pod that cannot start"),
        };
        let objects = Text::and_others(chain.top, suspect.count, "object");
        let summary = text!({objects} " " {state} ": " {links.root_cause} ".");
        let held_up = match subject {
            Subject::Claim { pod: Some(pod) } => Some(text!(" " {pod} " waits for it.")),
            _ => None,
        };
        let short_cause = links.root_cause.clone();
        let mut explanation =
            chain.cause.explain(summary, text!({chain.tell("It")} {held_up}), links);
        if let Subject::Job { job, schedule, read } = subject {
            self.advise_on_job(*job, schedule.as_ref(), *read, &mut explanation);
        }
        Explanation { severity: self.severity, short_cause, ..explanation }
    }

    fn explains(&self) -> Vec<Symptom> {
        // A lesser finding must not hide a storm, unless another alert is known to cover it.
        if self.severity == Severity::Info && self.reason != Reason::Unavailable {
            return Vec::new();
        }
        Symptom::behind(&self.chain.cause, self.chain.entries().chain(self.others.iter().copied()))
    }
}

impl Stuck<'_> {
    /// A Job's template cannot be changed, so a fault in it stays until the Job is deleted.
    fn advise_on_job(
        &self,
        job: Entry,
        schedule: Option<&Schedule>,
        read: Option<FullyRead>,
        explanation: &mut Explanation,
    ) {
        let (cause, pod) = (&self.chain.cause, self.chain.bottom().object.pod());
        match schedule {
            _ if matches!(cause.category, Category::Sidecar { .. }) || !cause.below.is_empty() || pod.is_none() => {}
            Some(Schedule { old_image: Some(image), .. }) => {
                explanation.cause.push(text!(" The Job still has the old image " {image} ", which the CronJob has replaced."));
                let as_shown = text!(", as the command does").only(When::WithCommand);
                let advice = text!("Delete " {job} {as_shown} ". A change of the CronJob does not reach it, and the next run has the new image.");
                explanation.fix = match read {
                    Some(read) => Advice::destroy(advice, delete(job), read),
                    None => Advice::without_command(advice),
                };
            }
            Some(_) => explanation.fix.text.push(text!(
                " If the fault is in the template, correct the CronJob and then delete " {job} ", which keeps the old one."
            )),
            None => explanation.fix.text.push(" If the fault is in the template, the Job must be created again, since that cannot be changed."),
        }
    }
}

/// The latest Warning of each custom resource that is not in view and fails in this way. Never empty.
pub struct Unseen<'e>(pub Vec<&'e Event>);

impl Cause for Unseen<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::Failing
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Event { regarding, reason, message, source, .. } = self.0[0];
        let root_cause = text!("its controller keeps reporting " {reason});
        let objects = Text::and_others(&suspect.object, suspect.count, "object");
        let target = format!(
            "{}.{}/{}",
            regarding.kind,
            split_api_version(&regarding.api_version).0,
            regarding.name
        );
        Explanation {
            confidence: Confidence::Inferred,
            summary: text!({objects} " " {agree(suspect.count, "is", "are")} " failing: " {root_cause} "."),
            cause: text!("It keeps getting the Warning " {reason} {quoted(message)} ". Its status is not in view."),
            short_cause: root_cause.clone(),
            fix: Advice::look(
                "Fix what the Event reports.",
                kubectl(&regarding.namespace, &["describe", "--", &target]),
            ),
            links: Links { objects: vec![suspect.object.clone()], root_cause, controller: None },
            actors: Culprits::of_managers([source]).actors(),
            ..Explanation::default()
        }
    }

    fn explains(&self) -> Vec<Symptom> {
        self.0.iter().filter_map(|event| event.regarding.uid).map(Symptom::AllEvents).collect()
    }
}
