//! Evidence that an API version is being called.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Name;
use crate::k8s::release::Release;
use crate::k8s::removals::{self, Removal};

/// One version of one resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ApiName {
    pub group: Name,
    pub version: Name,
    pub resource: Name,
}

impl ApiName {
    pub fn removal(&self) -> Option<Removal> {
        removals::find(&self.group, &self.version, &self.resource)
    }

    /// From `resource.version.group`, the name of an APIRequestCount.
    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(3, '.');
        let (resource, version) = (parts.next()?.into(), parts.next()?.into());
        Some(Self { resource, version, group: parts.next().unwrap_or_default().into() })
    }

    pub fn api_version(&self) -> String {
        super::catalog::api_version(&self.group, &self.version)
    }
}

impl fmt::Display for ApiName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}.{}{dot}{}", self.resource, self.version, self.group)
    }
}

/// An APIRequestCount for an API that is due for removal, or may be deprecated.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct ApiCounts {
    pub api: ApiName,
    pub removed_in: Option<Release>,
    /// The slots that `currentHour` may be a copy of, as a bit for each hour of the day.
    pub current_slots: u32,
    pub callers: Vec<CountedCaller>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct CountedCaller {
    /// `None` stands for the requests beyond the top users that the object lists.
    pub user: Option<Name>,
    pub agents: Vec<Name>,
    pub verbs: Vec<Name>,
    /// Requests in each hour of the day.
    pub by_hour: [u32; 24],
}

/// What the API server's own metrics say of one deprecated API. They name no caller.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerCount {
    pub api: ApiName,
    pub removed_in: Release,
    /// `apiserver_request_total` by its `verb` label, in lower case.
    pub by_verb: Vec<(Name, u64)>,
}

/// A version that a CRD lists.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct CrdVersion {
    pub name: Name,
    pub served: bool,
    pub storage: bool,
    pub deprecated: bool,
    /// It is in `status.storedVersions`.
    pub is_stored: bool,
}

impl CrdVersion {
    /// A later release of the CRD is likely to drop it.
    pub fn is_retiring(&self) -> bool {
        self.deprecated || !self.served
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_compare_as_numbers() {
        assert!("1.9".parse::<Release>().unwrap() < "v1.25.3-eks-1".parse().unwrap());
        assert_eq!("1.27+".parse(), Ok(Release::v1(27)));
        assert!("1.x".parse::<Release>().is_err());
    }

    #[test]
    fn a_name_splits_at_its_first_two_dots() {
        for name in ["ingresses.v1beta1.networking.k8s.io", "pods.v1"] {
            assert_eq!(ApiName::parse(name).unwrap().to_string(), name);
        }
        let api = ApiName::parse("ingresses.v1beta1.networking.k8s.io").unwrap();
        assert_eq!(api.api_version(), "networking.k8s.io/v1beta1");
    }
}
