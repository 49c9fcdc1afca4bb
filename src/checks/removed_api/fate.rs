//! What becomes of an API version, going by the removals table and the cluster's CRDs.

use crate::checks::Sweep;
use crate::k8s::release::Release;
use crate::k8s::removals;
use crate::k8s::resources::CRDS;
use crate::model::api_use::{ApiName, CrdVersion};
use crate::model::object::Crd;

const TO_ANY_OTHER: &str = "to use a version of this resource that stays";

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
}

impl Fate {
    /// `None` for a version that stays.
    pub fn of(api: &ApiName, sweep: &Sweep) -> Option<Self> {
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
            let applies = sweep.context.target().is_none_or(|target| target >= row.since);
            return applies.then_some(Self { removed_in: None, replacement });
        }
        let name = format!("{}.{}", api.resource, api.group);
        let crd = sweep.index.named(CRDS, "", &name)?.object.crd()?;
        crd.versions.iter().find(|version| version.name == api.version && version.deprecated)?;
        let replacement = lasting_version(crd).map_or(Replacement::NoneYet, |version| {
            Replacement::Version(format!("{}/{}", api.group, version.name))
        });
        Some(Self { removed_in: None, replacement })
    }

    /// Completes "Change the client".
    pub fn change(&self) -> String {
        match &self.replacement {
            Replacement::Version(version) => format!("to use {version}"),
            Replacement::OtherResource(resource) => format!("to use {resource}"),
            Replacement::NoneYet => format!("{TO_ANY_OTHER}, once there is one"),
            Replacement::None => "to do without this API, which has no replacement".to_owned(),
        }
    }
}

/// The same for an API of which only the server says that it goes.
pub fn change(api: &ApiName, sweep: &Sweep) -> String {
    Fate::of(api, sweep).map_or(TO_ANY_OTHER.to_owned(), |fate| fate.change())
}

/// A version that is served and not deprecated: the storage version, if that is one.
pub fn lasting_version(crd: &Crd) -> Option<&CrdVersion> {
    let lasting = crd.versions.iter().filter(|version| !version.is_retiring());
    lasting.max_by_key(|version| (version.storage, !removals::is_unstable(&version.name)))
}
