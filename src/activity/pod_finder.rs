//! Finds pods by name or by service account, without a pass over all pods for each of many callers.

use crate::context::Context;
use crate::k8s::resources::PODS;
use crate::model::parts_hash;
use crate::model::table::{Entry, Table};
use crate::model::time::Steady;

/// An index takes 16 bytes for each pod, so a few look-ups do without one.
const MAX_PASSES: usize = 16;

#[derive(Clone, Copy)]
pub enum PodKey {
    Name,
    Account,
}

/// Its index holds for one sweep.
#[derive(Default)]
pub struct PodFinder {
    sweep: Steady,
    passes: usize,
    /// The hash of each key of each pod with the pod's position, in order.
    index: Vec<(u32, u32)>,
}

impl PodFinder {
    pub fn find<'a>(
        &mut self,
        key: PodKey,
        namespace: &str,
        value: &str,
        context: &Context<'a>,
    ) -> Vec<Entry<'a>> {
        let Some(pods) = context.cluster.table(PODS) else { return Vec::new() };
        if self.sweep != context.now.steady {
            *self = Self { sweep: context.now.steady, ..Self::default() };
        }
        let matches = |pod: &Entry| pod.object.namespace() == namespace && key.of(*pod) == value;
        if self.passes < MAX_PASSES {
            self.passes += 1;
            return pods.entries().filter(matches).collect();
        }
        if self.index.is_empty() {
            self.index = index_of(pods);
        }
        let wanted = hash(namespace, value);
        let start = self.index.partition_point(|(hash, _)| *hash < wanted);
        let alike = self.index[start..].iter().take_while(|(hash, _)| *hash == wanted);
        alike.filter_map(|(_, position)| pods.at(*position as usize)).filter(matches).collect()
    }
}

impl PodKey {
    fn of(self, pod: Entry<'_>) -> &str {
        match self {
            Self::Name => &pod.object.name,
            Self::Account => pod.object.pod().map_or("", |pod| &pod.common.service_account),
        }
    }
}

fn hash(namespace: &str, value: &str) -> u32 {
    parts_hash(&[namespace, value]) as u32
}

fn index_of(pods: &Table) -> Vec<(u32, u32)> {
    let mut index = Vec::with_capacity(2 * pods.len());
    for (position, pod) in (0..).zip(pods.entries()) {
        let keys = [PodKey::Name, PodKey::Account];
        index.extend(keys.map(|key| (hash(pod.object.namespace(), key.of(pod)), position)));
    }
    index.sort_unstable();
    // A pod may be named as its account is.
    index.dedup();
    index
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::pod;
    use crate::tests::world::World;

    #[test]
    fn many_look_ups_make_few_passes_and_find_the_same_pods() {
        let mut world = World::new();
        for address in (0..200).flat_map(|serial| [format!("a/p{serial}"), format!("b/p{serial}")])
        {
            let account = format!("p{}", address[3..].parse::<usize>().unwrap() % 100);
            world.put(&pod(&address).with("/spec/serviceAccountName", account));
        }
        let mut finder = PodFinder::default();
        world.in_sweep(|sweep| {
            for serial in 0..100 {
                let own = format!("p{serial}");
                let mut names = |key| -> Vec<String> {
                    let pods = finder.find(key, "a", &own, &sweep.context);
                    pods.iter()
                        .map(|pod| format!("{}/{}", pod.address().0, pod.address().1))
                        .collect()
                };
                assert_eq!(names(PodKey::Name), [format!("a/{own}")]);
                assert_eq!(
                    names(PodKey::Account),
                    [format!("a/{own}"), format!("a/p{}", serial + 100)]
                );
            }
        });
        assert_eq!(finder.passes, MAX_PASSES);
    }
}
