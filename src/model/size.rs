//! The bound on a name, and how much memory a value takes.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use super::stable_hash;

/// Kubernetes allows 253 bytes for the name of most kinds, and 1,024 for a condition's reason.
pub const MAX_NAME: usize = 1024;
/// The pointer to a string, its header and the allocator's.
const STRING_OVERHEAD: usize = 40;

/// A name that is too long ends in a hash of all of it, so different names stay different.
#[inline]
pub fn bounded(name: &str) -> Cow<'_, str> {
    if !is_too_long(name) {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(MAX_NAME)];
    format!("{start}…{:016x}", stable_hash(name.as_bytes())).into()
}

/// Still true of the name that [`bounded`] makes of it. No request or command may use such a name.
pub fn is_too_long(name: &str) -> bool {
    name.len() > MAX_NAME
}

/// An estimate of a value's memory. A derived `Hash` visits every field, so this is a `Hasher`, and
/// a new field is measured without further code.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub bytes: usize,
    pub has_long_name: bool,
}

impl Size {
    pub fn of(value: &(impl Hash + ?Sized)) -> Self {
        let mut size = Self::default();
        value.hash(&mut size);
        size
    }
}

impl Hasher for Size {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let is_number = bytes.len() <= size_of::<u64>();
        self.bytes += bytes.len() + if is_number { 0 } else { STRING_OVERHEAD };
        self.has_long_name |= bytes.len() > MAX_NAME;
    }

    fn finish(&self) -> u64 {
        self.bytes as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_are_cut_and_stay_different() {
        let longest = "é".repeat(MAX_NAME / 2);
        assert_eq!(bounded(&longest), longest);
        let [a, b] = ["a", "b"].map(|end| bounded(&("€".repeat(100_000) + end)).into_owned());
        assert!(a != b && is_too_long(&a) && a.len() < MAX_NAME + 20);
        assert!(Size::of(&[Some(a)]).has_long_name && !Size::of(&[Some(longest)]).has_long_name);
    }
}
