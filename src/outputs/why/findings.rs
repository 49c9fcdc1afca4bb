//! The findings that bear on one object.

use std::sync::Arc;

use hashbrown::HashSet;

use crate::finding::snapshot::Snapshot;
use crate::finding::{Finding, ObjectRef};
use crate::model::cluster::Cluster;
use crate::model::ownership::Index;
use crate::model::table::Entry;

/// Those about it, then those that name it, then those about its controllers or about what it
/// owns. Ignored ones come last.
pub fn about<'a>(
    cluster: &'a Cluster,
    index: &Index<'a>,
    target: Entry<'a>,
    snapshot: &Snapshot,
) -> Vec<Arc<Finding>> {
    let own = ObjectRef::from(target);
    let below = descendants(index, target);
    let above: Vec<ObjectRef> = cluster.controllers(target.object).map(ObjectRef::from).collect();
    let distance = |finding: &Finding| {
        if address(&finding.object) == address(&own) {
            return Some(0);
        }
        if finding.objects().any(|object| address(object) == address(&own)) {
            return Some(1);
        }
        let is_above = above.iter().any(|owner| address(owner) == address(&finding.object));
        (is_above || below.contains(&address(&finding.object))).then_some(2)
    };
    let all = snapshot.findings.iter().chain(&snapshot.ignored);
    let mut near: Vec<_> = all.filter_map(|finding| Some((distance(finding)?, finding))).collect();
    near.sort_by_key(|(distance, finding)| (finding.ignored_because.is_some(), *distance));
    near.into_iter().map(|(_, finding)| finding.clone()).collect()
}

/// Not the uid: an Event or an audit record may lack it, and a pod may have been replaced since.
fn address(object: &ObjectRef) -> (&str, &str, &str) {
    (&object.kind, &object.namespace, &object.name)
}

fn descendants<'a>(index: &Index<'a>, top: Entry<'a>) -> HashSet<(&'a str, &'a str, &'a str)> {
    let mut found = HashSet::new();
    let mut owners = vec![top];
    while let Some(owner) = owners.pop() {
        for &(_, child) in index.children(owner.object.uid) {
            let Entry { api, object } = child;
            if found.insert((api.kind.as_str(), object.namespace().as_str(), &*object.name)) {
                owners.push(child);
            }
        }
    }
    found
}
