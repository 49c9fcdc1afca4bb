//! A Kubernetes version, to the minor release.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A Kubernetes minor release, such as 1.25.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release {
    pub major: u16,
    pub minor: u16,
}

impl Release {
    pub const fn v1(minor: u16) -> Self {
        Self { major: 1, minor }
    }

    /// OpenShift marks its own APIs with its own releases, and with 4.10000 for "never".
    pub fn is_kubernetes(self) -> bool {
        self.major == 1
    }

    pub fn next(self) -> Self {
        Self { minor: self.minor.saturating_add(1), ..self }
    }
}

impl FromStr for Release {
    type Err = String;

    /// Takes `1.25`, and the longer forms that servers report: `v1.25.3-eks-1`, `1.25+`.
    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (major, rest) = text.trim_start_matches('v').split_once('.')?;
            let minor = rest.split(['.', '+', '-']).next()?;
            Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{text:?} is not a Kubernetes release such as 1.35"))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
