//! Lets equal values share one allocation, and frees it after its last user has gone.

use std::hash::Hash;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::Name;
use super::object::{Detail, Object, Relation, SharedMeta};
use super::pod;
use super::template::Fields;
use super::uid::Uid;

#[derive(Debug, Default)]
pub struct Pool {
    names: Names,
    metas: HashSet<Arc<SharedMeta>>,
    relations: HashSet<Arc<Relation>>,
    finalizers: HashSet<Arc<Box<[Name]>>>,
    pods: HashSet<Arc<pod::Common>>,
    /// In a dump: those of each workload's first revision.
    fields: HashMap<Uid, Arc<Fields>>,
}

#[derive(Debug, Default)]
struct Names(HashSet<Name>);

impl Names {
    fn share<'a>(&mut self, names: impl IntoIterator<Item = &'a mut Name>) {
        for name in names {
            match self.0.get(name.as_str()) {
                Some(shared) => *name = shared.clone(),
                None => drop(self.0.insert(name.clone())),
            }
        }
    }
}

impl Pool {
    /// `like` is shared already, and likely to have the same parts, which saves looking them up.
    pub fn share(&mut self, object: &mut Object, like: Option<&Object>) {
        let names = &mut self.names;
        share(&mut self.metas, &mut object.meta, like.map(|it| &it.meta), |meta| {
            names.share([&mut meta.namespace]);
            if let Some(list) = &mut meta.finalizers.0 {
                share(&mut self.finalizers, list, None, |list| names.share(list));
            }
            let labels = meta.extras.iter_mut().flat_map(|extras| &mut extras.labels);
            names.share(labels.flat_map(|(key, value)| [key, value]));
            for owner in meta.owners.iter_mut() {
                share(&mut self.relations, &mut owner.relation, None, |relation| {
                    names.share([&mut relation.api_version, &mut relation.kind]);
                });
            }
        });
        match &mut object.detail {
            Detail::Pod(pod) => {
                names.share(&mut pod.node);
                let like = like.and_then(Object::pod).map(|it| &it.common);
                share(&mut self.pods, &mut pod.common, like, |common| {
                    names.share(common.images.iter_mut().chain([&mut common.service_account]));
                    names.share(&mut common.waiting);
                });
            }
            Detail::Config(write) => names.share(&mut write.manager),
            Detail::PendingPvc(pvc) => names.share(&mut pvc.class),
            Detail::Revision(revision) => {
                if let Some((template, owner)) =
                    revision.template.as_mut().zip(object.meta.owners.first())
                {
                    let (_, fields) = &mut **template;
                    let first =
                        self.fields.entry(owner.uid).or_insert_with(|| Arc::new(fields.clone()));
                    *fields = fields.sharing(first);
                }
            }
            _ => {}
        }
    }

    /// Names go last, since the others hold some.
    pub fn free_unused(&mut self) {
        self.metas.retain(|meta| Arc::strong_count(meta) > 1);
        self.relations.retain(|relation| Arc::strong_count(relation) > 1);
        self.finalizers.retain(|list| Arc::strong_count(list) > 1);
        self.pods.retain(|common| Arc::strong_count(common) > 1);
        self.fields.retain(|_, fields| Arc::strong_count(fields) > 1);
        self.names.0.retain(|name| Name::strong_count(name).is_some_and(|count| count > 1));
    }

    pub fn metas_in_use(&self) -> impl Iterator<Item = &Arc<SharedMeta>> {
        self.metas.iter().filter(|meta| Arc::strong_count(meta) > 1)
    }

    /// Each distinct kind of owner reference, and perhaps some that are no longer in use.
    pub fn relations(&self) -> impl Iterator<Item = &Relation> {
        self.relations.iter().map(|relation| &**relation)
    }

    pub fn len(&self) -> usize {
        let parts = self.names.0.len() + self.relations.len() + self.finalizers.len();
        parts + self.metas.len() + self.pods.len()
    }
}

fn share<T: Clone + Eq + Hash>(
    known: &mut HashSet<Arc<T>>,
    value: &mut Arc<T>,
    like: Option<&Arc<T>>,
    share_parts: impl FnOnce(&mut T),
) {
    if let Some(shared) = like.filter(|it| *it == value).or_else(|| known.get(&**value)) {
        *value = shared.clone();
    } else {
        share_parts(Arc::make_mut(value));
        known.insert(value.clone());
    }
}
