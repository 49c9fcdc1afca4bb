//! Converts between a value in memory and its stored form.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::Name;
use crate::model::time::{Now, Steady, Wall};
use crate::model::uid::Uid;

/// `now` relates the two clocks: a monotonic time means nothing to another process.
pub trait Stored {
    type Form: Serialize + DeserializeOwned;

    fn store(&self, now: Now) -> Self::Form;

    fn load(form: Self::Form, now: Now) -> Self;
}

/// Names the fields of a struct that are stored. Those after `without` are not, and come back
/// with their default. A field in neither list does not compile.
macro_rules! stored_struct {
    ($type:ty { $($(#[$serde:meta])* $field:ident: $kind:ty),* $(,)? }
        $(without { $($left_out:ident),* $(,)? })?) => {
        const _: () = {
            use $crate::checkpoint::stored::Stored;
            use $crate::model::time::Now;

            #[derive(serde::Serialize, serde::Deserialize)]
            #[serde(rename_all = "camelCase")]
            pub struct StoredForm {
                $($(#[$serde])* $field: <$kind as Stored>::Form,)*
            }

            impl Stored for $type {
                type Form = StoredForm;

                fn store(&self, now: Now) -> StoredForm {
                    StoredForm { $($field: <$kind as Stored>::store(&self.$field, now),)* }
                }

                fn load(form: StoredForm, now: Now) -> Self {
                    Self {
                        $($field: <$kind as Stored>::load(form.$field, now),)*
                        $($($left_out: Default::default(),)*)?
                    }
                }
            }
        };
    };
}

/// Stores each variant of a plain enum under its name.
macro_rules! stored_enum {
    ($type:ty { $($variant:ident),* $(,)? }) => {
        const _: () = {
            use $crate::checkpoint::stored::Stored;
            use $crate::model::time::Now;

            #[derive(serde::Serialize, serde::Deserialize)]
            #[serde(rename_all = "kebab-case")]
            pub enum StoredForm {
                $($variant,)*
            }

            impl Stored for $type {
                type Form = StoredForm;

                fn store(&self, _: Now) -> StoredForm {
                    match self {
                        $(Self::$variant => StoredForm::$variant,)*
                    }
                }

                fn load(form: StoredForm, _: Now) -> Self {
                    match form {
                        $(StoredForm::$variant => Self::$variant,)*
                    }
                }
            }
        };
    };
}

pub(crate) use {stored_enum, stored_struct};

macro_rules! stored_as_it_is {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type Form = Self;

            fn store(&self, _: Now) -> Self {
                Clone::clone(self)
            }

            fn load(form: Self, _: Now) -> Self {
                form
            }
        }
    )*};
}

stored_as_it_is!(bool, u16, u32, u64, usize, i32, i64, String, Name, Wall);

/// Milliseconds since 1970, by the server's clock.
impl Stored for Steady {
    type Form = i64;

    fn store(&self, now: Now) -> i64 {
        now.wall_at(*self).timestamp_millis()
    }

    fn load(millis: i64, now: Now) -> Self {
        now.steady_at(Wall::from_timestamp_millis(millis).unwrap_or_default())
    }
}

/// A uid that is no UUID is kept as the UUID of its hash.
impl Stored for Uid {
    type Form = String;

    fn store(&self, _: Now) -> String {
        self.text(None)
    }

    fn load(text: String, _: Now) -> Self {
        Self::of(&text)
    }
}

impl<T: Stored> Stored for Option<T> {
    type Form = Option<T::Form>;

    fn store(&self, now: Now) -> Self::Form {
        self.as_ref().map(|value| value.store(now))
    }

    fn load(form: Self::Form, now: Now) -> Self {
        form.map(|form| T::load(form, now))
    }
}

macro_rules! stored_pointer {
    ($($pointer:ident),*) => {$(
        impl<T: Stored> Stored for $pointer<T> {
            type Form = T::Form;

            fn store(&self, now: Now) -> Self::Form {
                T::store(self, now)
            }

            fn load(form: Self::Form, now: Now) -> Self {
                Self::new(T::load(form, now))
            }
        }
    )*};
}

stored_pointer!(Box, Arc);

macro_rules! stored_list {
    ($($list:ty $(where $bound:ident)?),*) => {$(
        impl<T: Stored $(+ $bound)?> Stored for $list {
            type Form = Vec<T::Form>;

            fn store(&self, now: Now) -> Self::Form {
                self.iter().map(|item| item.store(now)).collect()
            }

            fn load(forms: Self::Form, now: Now) -> Self {
                forms.into_iter().map(|form| T::load(form, now)).collect()
            }
        }
    )*};
}

stored_list!(Vec<T>, VecDeque<T>, Box<[T]>, BTreeSet<T> where Ord);

impl<K: Stored + Ord, V: Stored> Stored for BTreeMap<K, V> {
    type Form = Vec<(K::Form, V::Form)>;

    fn store(&self, now: Now) -> Self::Form {
        self.iter().map(|(key, value)| (key.store(now), value.store(now))).collect()
    }

    fn load(forms: Self::Form, now: Now) -> Self {
        forms.into_iter().map(|form| <(K, V)>::load(form, now)).collect()
    }
}

/// Missing items come back as their default.
impl<T: Stored + Default, const N: usize> Stored for [T; N] {
    type Form = Vec<T::Form>;

    fn store(&self, now: Now) -> Self::Form {
        self.iter().map(|item| item.store(now)).collect()
    }

    fn load(forms: Self::Form, now: Now) -> Self {
        let mut items = forms.into_iter().map(|form| T::load(form, now));
        std::array::from_fn(|_| items.next().unwrap_or_default())
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    type Form = (A::Form, B::Form);

    fn store(&self, now: Now) -> Self::Form {
        (self.0.store(now), self.1.store(now))
    }

    fn load(form: Self::Form, now: Now) -> Self {
        (A::load(form.0, now), B::load(form.1, now))
    }
}

impl<A: Stored, B: Stored, C: Stored> Stored for (A, B, C) {
    type Form = (A::Form, B::Form, C::Form);

    fn store(&self, now: Now) -> Self::Form {
        (self.0.store(now), self.1.store(now), self.2.store(now))
    }

    fn load(form: Self::Form, now: Now) -> Self {
        (A::load(form.0, now), B::load(form.1, now), C::load(form.2, now))
    }
}
