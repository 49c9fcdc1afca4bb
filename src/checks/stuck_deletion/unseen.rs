//! The Warning Events about custom resources, for a CRD that waits for objects which cannot be
//! listed. A namespace has no use for them: once it is terminating, it takes no Event.

use hashbrown::HashMap;

use super::words::Words;
use crate::k8s::resources::may_have_crd;
use crate::model::Name;
use crate::model::catalog::{ApiType, split_api_version};
use crate::model::event::Event;
use crate::model::time::Wall;

/// A controller repeats a warning that still holds, so one that was dropped soon comes back.
const MAX_WARNINGS: usize = 1000;

/// The latest for each group and kind.
#[derive(Default)]
pub struct UnseenWarnings(HashMap<(Name, Name), Event>);

impl UnseenWarnings {
    /// Returns whether it is the first of its kind.
    pub fn note(&mut self, event: &Event) -> bool {
        let about = &event.regarding;
        let (group, _) = split_api_version(&about.api_version);
        if !event.warning
            || !may_have_crd(group)
            || !Words::Event(event.clone()).is_about_deletion()
        {
            return false;
        }
        if self.0.len() >= MAX_WARNINGS {
            let mut times: Vec<_> = self.0.values().map(|known| known.last).collect();
            let median = *times.select_nth_unstable(MAX_WARNINGS / 2).1;
            self.0.retain(|_, known| known.last > median);
        }
        let key = (group.into(), about.kind.clone());
        if self.0.get(&key).is_some_and(|known| known.last > event.last) {
            return false;
        }
        self.0.insert(key, event.clone()).is_none()
    }

    pub fn latest(&self, api: &ApiType, since: Wall) -> Option<&Event> {
        self.0.get(&(api.group.clone(), api.kind.clone())).filter(|event| event.last >= Some(since))
    }
}
