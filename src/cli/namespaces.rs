//! Which namespaces one report covers. A misspelt one is empty, and must not pass for a clean one.

use crate::cli::flags::{ClusterFlags, is_namespace};
use crate::config::Config;
use crate::daemon::session::{Session, SessionError};
use crate::finding::snapshot::Snapshot;
use crate::k8s::resources::NAMESPACES;
use crate::model::Name;
use crate::model::coverage::{Gap, GapReason};
use crate::sources::cluster::Client;

pub struct Chosen {
    /// Empty for all.
    pub namespaces: Vec<Name>,
    is_from_context: bool,
}

/// Those of the flags. Without any, a tenant gets the context's, as from kubectl.
pub async fn choose(flags: &ClusterFlags, client: &Client, config: &Config) -> Chosen {
    let own = client.default_namespace();
    if !flags.has_scope() && is_namespace(own) && client.is_confined_to(own, config).await {
        return Chosen { namespaces: vec![own.into()], is_from_context: true };
    }
    Chosen { namespaces: flags.namespaces(), is_from_context: false }
}

impl Chosen {
    /// If the scope is narrower than was asked for, says so in a gap and after the subject.
    pub fn explain(&self, snapshot: &mut Snapshot, subject: String) -> String {
        let Some(own) = self.namespaces.first().filter(|_| self.is_from_context) else {
            return subject;
        };
        let why = "this account may list nothing across namespaces";
        let detail = format!("{why}, so only the context's namespace, {own}, was read");
        snapshot.coverage.gaps.push(Gap::new("other namespaces", GapReason::NoSource, detail));
        format!("{subject} Only the context's namespace, {own}, was read: {why}.")
    }
}

/// Those of `names` that are known not to exist now.
pub async fn missing(session: &Session, mut names: Vec<Name>) -> Result<Vec<Name>, SessionError> {
    let looked_up = session.with_engine(|engine, _| {
        let cluster = engine.cluster();
        let can_tell = cluster.coverage.is_listed(NAMESPACES, "");
        names.retain(|name| can_tell && cluster.find_name(NAMESPACES, "", name).is_none());
        names
    });
    looked_up.await
}

pub fn add_gaps(snapshot: &mut Snapshot, missing: &[Name]) {
    let gap =
        |name| Gap::new(format!("namespace {name}"), GapReason::Unavailable, "it does not exist");
    snapshot.coverage.gaps.splice(0..0, missing.iter().map(gap));
    snapshot.coverage.complete &= missing.is_empty();
}
