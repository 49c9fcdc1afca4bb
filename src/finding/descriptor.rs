//! All that code outside `checks/` knows of a check. `scripts/generate` makes the alert rules,
//! their tests, the dashboards and the manual's lists from it.

use crate::model::marks::Mark;

#[derive(Debug)]
pub struct Descriptor {
    pub name: &'static str,
    /// The Prometheus alert, after which the runbook is named too.
    pub alert: &'static str,
    /// One line, for `explain` and SARIF.
    pub title: &'static str,
    pub reasons: &'static [&'static str],
    pub nature: Nature,
    /// The changes of the model that can give it a new suspect.
    pub interests: &'static [Interest],
    /// It has a turn in each of these.
    pub tiers: &'static [Tier],
    /// What one look at a cluster cannot show of it, if anything.
    pub needs_time: Option<&'static str>,
    /// While such a check is on, API use is read, and having no source for it is a gap.
    pub reads_api_use: bool,
    /// Given a finding's reason, the page's caption for an owner that it draws as lost.
    pub lost_owner: Option<fn(&str) -> &'static str>,
    /// Markdown.
    pub runbook: &'static str,
    pub listing: Listing,
}

impl Descriptor {
    /// The heading under which a policy report's readers find it and the checks like it.
    pub fn category(&self) -> &'static str {
        match self.listing.table {
            DashboardTable::Ownership => "Ownership",
            DashboardTable::Stuck => "Stuck objects",
            DashboardTable::Webhooks => "Webhooks",
            DashboardTable::ForceDeletes => "Force deletes",
            DashboardTable::Storms | DashboardTable::Loops | DashboardTable::Growth => "Churn",
            DashboardTable::ApiUse => "Upgrades",
        }
    }
}

/// How a check's findings begin and end. It decides what `run` counts as new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// Lasts while it is true, so a new process finds it again.
    Condition(Onset),
    /// Happened at one moment, and is reported until it expires.
    Incident,
    /// A rate of changes. A new process needs time to measure it again.
    Storm,
    /// Calls by a client. A new process must wait for the next one.
    Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// An object of one of these resources is added, changed or removed.
    Resources(&'static [&'static str]),
    /// The same for an object that has this mark, or had it.
    Marked(Mark),
    /// Some object has [`Mark::Doubtful`], so any change may alter the verdict on its references.
    Ownership,
}

/// How near its findings are to a root cause. A check leaves out what the findings of an earlier
/// tier explain, and of several that wait for one root, the earliest leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Tier {
    Cause,
    Deletion,
    /// What owns workloads.
    Owner,
    Rollout,
    Effect,
    Loop,
    Symptom,
}

/// When a condition's fault began, which can be long before it became suspect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Onset {
    FirstSuspected,
    /// At the finding's `since`.
    Since,
    /// When the last of the finding's objects started terminating.
    DeletionRequested,
}

/// How the check appears in the generated files.
#[derive(Debug)]
#[cfg_attr(not(test), expect(dead_code, reason = "only the generator reads it"))]
pub struct Listing {
    /// A sentence for the manual's list of checks.
    pub finds: &'static str,
    /// For the same list: which severity it gives, and when.
    pub severities: &'static str,
    /// The alert's summary, with no full stop. It may hold `{object}` (kind, namespace and name),
    /// `{name}` and `{ in namespace}`, which is empty for a cluster-scoped object.
    pub summary: &'static str,

    pub table: DashboardTable,

    /// The title and description of a panel that counts its findings, above that table.
    pub count_panel: Option<(&'static str, &'static str)>,
}

/// The Grafana table that lists a check's findings. The alert links to that table's dashboard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DashboardTable {
    Ownership,
    Stuck,
    Webhooks,
    ForceDeletes,
    Storms,
    Loops,
    Growth,
    ApiUse,
}
