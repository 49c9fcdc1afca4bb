//! One pass of the checks over the model: what a check is given, and what it reports.
//!
//! ```text
//! detect ─ Suspect ─┬─ Suspicion ─ ledger ─ render ─ Finding
//! diagnose ─ Cause ─┘
//! ```

mod cause;
mod proof;
mod roots;
mod suspect;
mod suspicion;
mod tags;
mod teams;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashMap;

use crate::activity::Activity;
use crate::context::Context;
use crate::evidence::{Investigation, Reread, Store};
use crate::finding::ObjectRef;
use crate::finding::descriptor::Tier;
use crate::finding::evidence::Citations;
use crate::finding::explanation::Explanation;
use crate::finding::snapshot::Counters;
use crate::model::Name;
use crate::model::coverage::{Gap, GapReason};
use crate::model::facts::{Query, Unreadable};
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::waits::Root;
pub use cause::{Cause, Symptom};
pub use proof::{Confirmation, Proof};
use roots::Roots;
use suspect::key_of;
pub use suspect::{Suspect, Timing, View};
pub use suspicion::Suspicion;
use tags::Tags;

/// Where suspicions go, one at a time, so that a flood of them is never held whole.
pub trait Sink {
    fn take(&mut self, suspicion: Suspicion, input: &SweepInput);

    /// No finding of that check that has had the object may end in this sweep.
    fn hold(&mut self, check: &'static str, object: Root);

    /// Lets a finding stand as it is for this sweep. False if it has to be reported afresh.
    fn keep(&mut self, key: u64) -> bool;
}

/// What a sweep reads.
#[derive(Clone, Copy)]
pub struct SweepInput<'a, 's> {
    pub context: Context<'a>,
    pub index: &'s Index<'a>,
    pub store: &'s Store,
    pub activity: &'s Activity,
}

impl<'a, 's> SweepInput<'a, 's> {
    pub fn investigate(&self) -> Investigation<'a, 's> {
        Investigation::new(self.store, self.context, self.index, self.activity)
    }
}

/// The findings that were reported with a version in the last sweep, by key.
pub type Versions = HashMap<u64, Versioned>;

pub struct Versioned {
    version: u64,
    fingerprint: u64,
    explains: Vec<Symptom>,
}

/// What one check's run asks of the engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub has_reported: bool,
    /// It has suspects, whose diagnosis any change may alter.
    pub follows_all_changes: bool,
    pub deadline: Option<Steady>,
}

pub struct Sweep<'a, 's> {
    pub context: Context<'a>,
    pub index: &'s Index<'a>,
    pub activity: &'s Activity,
    pub counters: &'s mut Counters,
    store: &'s Store,
    sink: &'s mut dyn Sink,
    /// The one whose turn it is.
    check: &'static str,
    pub tier: Tier,
    outcome: Cell<Outcome>,
    /// Each with the first tier that explained it.
    explained: HashMap<Symptom, Tier>,
    roots: Roots,
    /// Nothing is kept for its version.
    is_full: bool,
    last_versions: Versions,
    versions: Versions,
    /// The key and version that [`Self::is_unchanged`] last answered no for.
    changed: Option<(u64, u64)>,
    /// By the resource whose reads were missing for a verdict.
    gaps: BTreeMap<Name, Gap>,
}

impl<'a, 's> Sweep<'a, 's> {
    pub fn new(
        SweepInput { context, index, store, activity }: SweepInput<'a, 's>,
        counters: &'s mut Counters,
        sink: &'s mut dyn Sink,
        (last_versions, is_full): (Versions, bool),
    ) -> Self {
        Self {
            context,
            index,
            activity,
            counters,
            store,
            sink,
            check: "",
            tier: Tier::Cause,
            outcome: Cell::default(),
            explained: HashMap::new(),
            roots: Roots::default(),
            is_full,
            last_versions,
            versions: Versions::new(),
            changed: None,
            gaps: BTreeMap::new(),
        }
    }

    /// Gives one check a turn. `so_far` is the outcome of its earlier turns in this sweep.
    pub fn run(
        &mut self,
        check: &'static str,
        tier: Tier,
        so_far: Outcome,
        detect: impl FnOnce(&mut Self),
    ) -> Outcome {
        (self.check, self.tier, self.outcome) = (check, tier, so_far.into());
        detect(self);
        self.outcome.take()
    }

    pub fn finish(mut self) -> (Versions, Vec<Gap>) {
        std::mem::take(&mut self.roots).finish().for_each(|suspicion| self.pass_on(suspicion));
        (self.versions, self.gaps.into_values().collect())
    }

    fn input(&self) -> SweepInput<'a, 's> {
        let Self { context, index, store, activity, .. } = *self;
        SweepInput { context, index, store, activity }
    }

    /// A suspect about an object in the model. It rests on that object's view, and has its team.
    /// `identity` gives the finding's id, so it must be the same in every process and release.
    pub fn suspect(&self, entry: Entry, identity: &[&str], timing: Timing) -> Suspect {
        let mut suspect = Suspect::new(self.check, identity, entry.into(), timing);
        suspect.metas = self.context.cluster.metas_above(entry.object);
        suspect.rests_on(entry.api, entry.object.namespace());
        suspect
    }

    /// A suspect about something that is not in the model. `basis` has the resources, each with a
    /// namespace or none, that must be in view to tell that it has ended.
    pub fn suspect_named(
        &self,
        object: ObjectRef,
        identity: &[&str],
        timing: Timing,
        basis: &[(&str, &str)],
    ) -> Suspect {
        let mut suspect = Suspect::new(self.check, identity, object, timing);
        basis
            .iter()
            .for_each(|(resource, namespace)| suspect.rests_on_resource(*resource, namespace));
        suspect
    }

    /// One for each suspect. Each look-up may cost a request, so open it only for what is overdue.
    pub fn investigate(&self) -> Investigation<'a, 's> {
        self.follow_all_changes();
        self.input().investigate()
    }

    /// Reads the whole object afresh, for a detail that the model did not keep. Ask again in each
    /// sweep until it has come. A dump has nothing more to read.
    pub fn reread(&self, entry: Entry) -> Reread {
        self.follow_all_changes();
        let (query, now) = (Query::record_of(entry, true), self.context.now.steady);
        self.store.cache().map_or(Reread::Absent, |mut cache| cache.reread(&query, now))
    }

    /// Returns whether the finding stands for its symptoms, which an ignored one does not.
    pub fn report(
        &mut self,
        suspect: Suspect,
        cause: &impl Cause,
        investigation: Investigation,
    ) -> bool {
        let (reason, explanation) = (cause.reason().into(), cause.explain(&suspect));
        let citations = investigation.finish();
        self.hand_over(Suspicion::new(suspect, reason, explanation, citations), cause.explains())
    }

    /// For a suspect whose evidence cannot be read just now. It neither starts, changes nor ends.
    pub fn leave_undecided(&mut self, suspect: Suspect, reason: impl cause::Reason) {
        let citations = Citations { is_awaited: true, ..Citations::default() };
        let suspicion = Suspicion::new(suspect, reason.into(), Explanation::default(), citations);
        self.hand_over(suspicion, Vec::new());
    }

    fn hand_over(&mut self, mut suspicion: Suspicion, mut explains: Vec<Symptom>) -> bool {
        let suspect = &mut suspicion.suspect;
        suspect.namespaces.insert(suspect.namespace.clone());
        suspect.namespaces.remove("");
        if !self.context.scope.namespaces.is_empty() {
            suspect.rest_on_own_namespaces();
        }
        if let Timing::Happened { expires: Some(expires) } = suspect.timing {
            self.is_older(expires, Duration::ZERO);
        }
        let (key, input) = (suspicion.suspect.key, self.input());
        let Suspicion { suspect, reason, explanation, .. } = &suspicion;
        suspicion.tags = Tags::of(suspect, reason, &explanation.actors, &input);
        let is_ignored = suspicion.tags.ignored_because.is_some();
        if is_ignored {
            explains.clear();
        }
        self.note_report(&explains);
        if let Some((_, version)) = self.changed.take().filter(|(changed, _)| *changed == key) {
            // Only a test compares it.
            let fingerprint = if cfg!(test) { suspicion.fingerprint() } else { 0 };
            let last = self.last_versions.get(&key).filter(|last| last.version == version);
            debug_assert!(
                last.is_none_or(|last| last.fingerprint == fingerprint),
                "a finding of {} has changed, and its version has not",
                self.check
            );
            self.versions.insert(key, Versioned { version, fingerprint, explains });
        }
        let due_now = if is_ignored { Some(suspicion) } else { self.roots.take(suspicion) };
        due_now.into_iter().for_each(|suspicion| self.pass_on(suspicion));
        !is_ignored
    }

    fn pass_on(&mut self, mut suspicion: Suspicion) {
        let (input, links) = (self.input(), &suspicion.explanation.links);
        if let Some(began) = suspicion.suspect.began.filter(|_| !links.objects.is_empty()) {
            let objects = links.objects.iter().chain(&links.controller);
            suspicion.before = self.activity.journal.before(objects, began, &self.context);
        }
        self.sink.take(suspicion, &input);
    }

    /// For objects that are at fault while their cause is not known yet. A finding that has had one
    /// of them lasts until another takes it over.
    pub fn note_at_fault<'e>(&mut self, entries: impl IntoIterator<Item = Entry<'e>>) {
        for entry in entries {
            self.sink.hold(self.check, entry.into());
            self.outcome.get_mut().has_reported = true;
        }
    }

    /// Whether a finding already stands for it, so that what waits for it needs no reads of its own.
    pub fn has_root(&self, root: Root) -> bool {
        self.roots.has(root)
    }

    /// The same for an object that would otherwise get a finding. One that it had is superseded.
    pub fn leave_to_root(&mut self, entry: Entry) -> bool {
        self.roots.absorb(entry.into())
    }

    /// For a check with many findings that are dear to diagnose. If this one was last reported with
    /// the same `version`, it stands as it is. Otherwise report it next.
    ///
    /// The version must change with all that the finding says, and its diagnosis must read nothing
    /// from the server. Call [`Self::has_passed`] for its end, since it is not reported.
    pub fn is_unchanged(&mut self, identity: &[&str], version: impl std::hash::Hash) -> bool {
        let key = key_of(self.check, identity);
        let version =
            std::hash::BuildHasher::hash_one(&xxhash_rust::xxh3::Xxh3DefaultBuilder, version);
        let is_same = self.last_versions.get(&key).is_some_and(|last| last.version == version);
        if !(is_same && !self.is_full && self.sink.keep(key)) {
            self.changed = Some((key, version));
            return false;
        }
        let Some(kept) = self.last_versions.remove(&key) else { return true };
        self.note_report(&kept.explains);
        self.versions.insert(key, kept);
        true
    }

    fn note_report(&mut self, explains: &[Symptom]) {
        self.outcome.get_mut().has_reported = true;
        self.excuse(explains);
    }

    /// For the symptoms of something that is no fault, such as a wait within its deadline.
    pub fn excuse(&mut self, symptoms: &[Symptom]) {
        self.follow_all_changes();
        for symptom in symptoms {
            self.explained.entry(symptom.clone()).or_insert(self.tier);
        }
    }

    /// Whether a finding of an earlier tier accounts for it.
    pub fn is_explained(&self, symptom: &Symptom) -> bool {
        let is_explained = self.explained.get(symptom).is_some_and(|tier| *tier < self.tier);
        if is_explained {
            self.follow_all_changes();
        }
        is_explained
    }

    /// Has the check run in the next sweep, whatever its interests. Reporting and investigating do
    /// that too; this is for a candidate that is held back for the state of some other object.
    pub fn follow_all_changes(&self) {
        self.outcome.update(|outcome| Outcome { follows_all_changes: true, ..outcome });
    }

    /// For an investigation that found no cause. If a read failed, that is no proof of health,
    /// and opens a gap. `subjects` is a plural such as `webhooks`. Returns whether it did.
    pub fn note_unjudged(&mut self, subjects: &str, investigation: &Investigation) -> bool {
        let Some((resource, why)) = investigation.failure() else { return false };
        let reason = match why {
            Unreadable::TooMany => GapReason::Capped,
            Unreadable::Undecodable => GapReason::UndecodableObject,
            _ => GapReason::Unavailable,
        };
        let detail =
            format!("some could not be read, since {why}; so not all {subjects} are judged");
        self.gaps.insert(resource.clone(), Gap::new(resource.as_str(), reason, detail));
        true
    }

    /// Whether that moment has come. If not, the check runs again when it does.
    pub fn has_passed(&mut self, moment: Steady) -> bool {
        let passed = moment <= self.context.now.steady;
        if !passed {
            let deadline = &mut self.outcome.get_mut().deadline;
            *deadline = Some(deadline.map_or(moment, |earlier| earlier.min(moment)));
        }
        passed
    }

    /// Whether `span` has gone by since one of the server's timestamps.
    pub fn is_older(&mut self, since: Wall, span: Duration) -> bool {
        self.has_passed(self.context.now.steady_at(since).plus(span))
    }
}
