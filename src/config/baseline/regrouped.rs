//! Recognises a baseline's faults by their objects, where findings have since been grouped otherwise
//! and so have other ids.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use crate::finding::descriptor::{Descriptor, Nature};
use crate::finding::{Actor, Finding, MAX_RELATED, ObjectRef, Related, Role, Severity};

/// The part of a reported finding that says which fault it was.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fault {
    check: String,
    reason: String,
    count: u64,
    object: ObjectRef,
    related: Vec<Related>,
    actors: Vec<Actor>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults(HashMap<&'static str, OfCheck>);

#[derive(Clone, Debug, PartialEq)]
struct OfCheck {
    nature: Nature,
    count: u64,
    /// By kind, namespace and name.
    objects: HashMap<[String; 3], Vec<Listed>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Listed {
    uid: String,
    reason: String,
    severity: Severity,
    callers: BTreeSet<Caller>,
}

/// A user, and whom it impersonated.
type Caller = (String, Option<String>);

impl Faults {
    pub fn add(&mut self, fault: &Fault, severity: Severity, checks: &[&'static Descriptor]) {
        let Some(check) = checks.iter().find(|check| check.name == fault.check) else { return };
        let known = self.0.entry(check.name).or_insert_with(|| OfCheck {
            nature: check.nature,
            count: 0,
            objects: HashMap::new(),
        });
        known.count = known.count.saturating_add(fault.count);
        for object in at_fault(&fault.object, &fault.related) {
            // An audit log gives no uid, and an incident stood for all the pods of one name's stem.
            let is_logged = check.nature == Nature::Incident && object.uid.is_empty();
            let name = stem(&object.name).filter(|_| is_logged).unwrap_or(&object.name);
            known.objects.entry(key(object, name)).or_default().push(Listed {
                uid: object.uid.clone(),
                reason: fault.reason.clone(),
                severity,
                callers: callers(&fault.actors),
            });
        }
    }

    /// Whether each of its objects was listed with the same fault.
    pub fn include(&self, finding: &Finding) -> bool {
        let Some(known) = self.0.get(finding.check) else { return false };
        let objects = Vec::from_iter(at_fault(&finding.object, &finding.related));
        let callers = callers(&finding.actors);
        let is_same = |object: &ObjectRef, listed: &Listed| {
            let has_same_reason = listed.reason == finding.reason;
            finding.severity <= listed.severity
                && match known.nature {
                    Nature::Condition(_) => listed.uid == object.uid,
                    Nature::Incident => has_same_reason && callers.is_subset(&listed.callers),
                    // The storm of a single object has kept its id, so this would be a second one.
                    Nature::Storm => has_same_reason && objects.len() > 1,
                    Nature::Usage => !callers.is_empty() && callers == listed.callers,
                }
        };
        let is_listed = |object: &&ObjectRef| {
            let names = [object.name.as_str()].into_iter().chain(stem(&object.name));
            let mut listed =
                names.filter_map(|name| known.objects.get(&key(object, name))).flatten();
            listed.any(|listed| is_same(object, listed))
        };
        // A finding does not name all of many objects.
        let may_have_more = objects.len() > MAX_RELATED && finding.count > known.count;
        !may_have_more && objects.iter().all(is_listed)
    }
}

fn at_fault<'a>(
    first: &'a ObjectRef,
    related: &'a [Related],
) -> impl Iterator<Item = &'a ObjectRef> {
    let others = related.iter().filter(|it| matches!(it.role, Role::Sibling | Role::WaitsFor));
    [first].into_iter().chain(others.map(|it| &it.object))
}

fn key(object: &ObjectRef, name: &str) -> [String; 3] {
    [object.kind.clone(), object.namespace.clone(), name.to_owned()]
}

fn callers(actors: &[Actor]) -> BTreeSet<Caller> {
    actors.iter().filter_map(|it| Some((it.user.clone()?, it.impersonating.clone()))).collect()
}

/// `web-` of `web-0` or `web-x2k4q`.
fn stem(name: &str) -> Option<&str> {
    let (stem, suffix) = name.split_at(name.rfind('-')? + 1);
    let is_random = suffix.len() == 5 && !suffix.contains(['a', 'e', 'i', 'o', 'u']);
    (is_random || suffix.parse::<u32>().is_ok()).then_some(stem)
}
