//! The ConfigMap or Secret whose change started a rollout.

use serde::{Deserialize, Serialize};

use super::accounts::address;
use crate::finding::ObjectRef;
use crate::model::Name;
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::template::ConfigRef;
use crate::model::time::Steady;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Trigger {
    pub namespace: Name,
    pub config: ConfigRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub trigger: Trigger,
    pub manager: Option<Name>,
    /// When the config was written, if that was seen.
    pub at: Option<Steady>,
    /// The template holds that very resourceVersion. Otherwise only the timing speaks for it.
    pub exact: bool,
}

impl Trigger {
    pub fn object(&self) -> ObjectRef {
        ObjectRef::new("v1", self.config.kind.kind(), &self.namespace, &self.config.name)
    }

    pub fn entry<'a>(&self, index: &Index<'a>) -> Option<Entry<'a>> {
        index.named(self.config.kind.resource(), &self.namespace, &self.config.name)
    }

    pub fn address(&self) -> u64 {
        address(self.config.kind.resource(), &self.namespace, &self.config.name)
    }
}

impl Link {
    pub fn of_an_earlier_write(&self) -> Self {
        Self { manager: None, at: None, ..self.clone() }
    }
}
