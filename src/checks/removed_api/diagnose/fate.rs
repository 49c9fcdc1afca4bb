//! What becomes of an API version, going by the removals table and the cluster's CRDs.

use crate::context::Context;
use crate::finding::ObjectRef;
use crate::k8s::release::Release;
use crate::k8s::removals;
use crate::k8s::resources::CRDS;
use crate::model::api_use::{ApiName, CrdVersion};
use crate::model::object::Crd;
use crate::model::ownership::Index;

pub struct Fate {
    /// `None` if it is only deprecated.
    pub removed_in: Option<Release>,
    pub replacement: Replacement,
}

pub enum Replacement {
    /// Another apiVersion of the same objects.
    Version(String),
    OtherResource(&'static str),
    NoneYet,
    None,
    /// Only the server says that the API goes.
    Unknown,
}

/// When an API goes, as seen from this cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Past,
    NextRelease,
    LaterRelease,
    /// It is deprecated, and no release is named.
    Undated,
}

impl Removal {
    pub fn of(removed_in: Option<Release>, context: &Context) -> Self {
        let Some(release) = removed_in else { return Self::Undated };
        let is_past = context.config.target_version.is_none()
            && context.cluster.catalog.server.is_some_and(|server| release <= server);
        if is_past {
            Self::Past
        } else if context.target().is_none_or(|target| release <= target) {
            Self::NextRelease
        } else {
            Self::LaterRelease
        }
    }
}

impl Fate {
    /// `None` for a version that stays.
    pub fn of(api: &ApiName, context: &Context, index: &Index) -> Option<Self> {
        if let Some(removal) = api.removal() {
            let replacement = match removal.replacement {
                Some(version) => Replacement::Version(version.to_owned()),
                None if removal.removed_in > removals::AS_OF => Replacement::NoneYet,
                None => Replacement::None,
            };
            return Some(Self { removed_in: Some(removal.removed_in), replacement });
        }
        if let Some(row) = removals::deprecation(&api.group, &api.version, &api.resource) {
            let replacement = row.replacement.map_or(Replacement::None, Replacement::OtherResource);
            let applies = context.target().is_none_or(|target| target >= row.since);
            return applies.then_some(Self { removed_in: None, replacement });
        }
        let name = format!("{}.{}", api.resource, api.group);
        let crd = index.named(CRDS, "", &name)?.object.crd()?;
        crd.versions.iter().find(|version| version.name == api.version && version.deprecated)?;
        let replacement = lasting_version(crd).map_or(Replacement::NoneYet, |version| {
            Replacement::Version(format!("{}/{}", api.group, version.name))
        });
        Some(Self { removed_in: None, replacement })
    }
}

/// What a finding about an API has as its object.
pub fn api_object(api: &ApiName) -> ObjectRef {
    ObjectRef::new(&api.api_version(), "API", "", &api.to_string())
}

/// A version that is served and not deprecated: the storage version, if that is one.
pub fn lasting_version(crd: &Crd) -> Option<&CrdVersion> {
    let lasting = crd.versions.iter().filter(|version| !version.is_retiring());
    lasting.max_by_key(|version| (version.storage, !removals::is_unstable(&version.name)))
}
