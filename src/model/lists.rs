//! Compact forms of the lists in an object's metadata. Each reads as a slice.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::Name;

/// One pointer wide. A cluster has few different lists of them, so those are shared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Finalizers(pub(super) Option<Arc<Box<[Name]>>>);

impl Deref for Finalizers {
    type Target = [Name];

    fn deref(&self) -> &[Name] {
        self.0.as_deref().map_or(&[], |names| names)
    }
}

impl FromIterator<Name> for Finalizers {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        let names = Box::<[Name]>::from_iter(names);
        Self((!names.is_empty()).then(|| Arc::new(names)))
    }
}

/// A single item, the usual case, needs no allocation. It is no larger than that item.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OneOrMany<T> {
    One(T),
    /// Never exactly one, so that equal lists have the same form.
    Many(Box<[T]>),
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Many(Box::default())
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::Many(items) => items,
        }
    }
}

impl<T> DerefMut for OneOrMany<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::One(item) => std::slice::from_mut(item),
            Self::Many(items) => items,
        }
    }
}

impl<T> FromIterator<T> for OneOrMany<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut items = items.into_iter().fuse();
        match (items.next(), items.next()) {
            (Some(only), None) => Self::One(only),
            (first, second) => Self::Many(first.into_iter().chain(second).chain(items).collect()),
        }
    }
}

impl<'a, T> IntoIterator for &'a OneOrMany<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
