//! Fields whose shape in format 1 is not serde's default. Name one in `#[serde(with = "...")]`.

/// A map as a list of pairs, which also allows keys that are not strings.
pub mod pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        map: &BTreeMap<impl Serialize, impl Serialize>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<
        'de,
        D: Deserializer<'de>,
        K: Deserialize<'de> + Ord,
        V: Deserialize<'de>,
    >(
        from: D,
    ) -> Result<BTreeMap<K, V>, D::Error> {
        Vec::<(K, V)>::deserialize(from).map(BTreeMap::from_iter)
    }
}

/// A related object under the key `object`. A report has its fields beside the role.
pub mod nested_related {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::finding::{ObjectRef, Related, Role};

    #[derive(Serialize, Deserialize)]
    struct Nested {
        role: Role,
        object: ObjectRef,
    }

    pub fn serialize<S: Serializer>(
        related: &Option<Arc<Related>>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        related.as_ref().map(|it| Nested { role: it.role, object: it.object.clone() }).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Arc<Related>>, D::Error> {
        let nested = Option::<Nested>::deserialize(from)?;
        Ok(nested.map(|it| Arc::new(it.object.in_role(it.role))))
    }
}
