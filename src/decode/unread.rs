//! Finds out which object it is that cannot be decoded, or of which only the start was kept.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::bounds::reduce_to_address;
use super::decoder::{Decoded, Encoding};
use super::json::Text;
use super::metadata::{KeptLabels, Metadata};
use super::protobuf::start_of;
use crate::model::catalog::ApiType;
use crate::model::object::{Detail, Unread};
use crate::model::observation::Item;

/// A record that says only that the object exists. `None` without its name and its uid, which the
/// API server writes before anything that can be large.
pub fn unread_object(
    api: &ApiType,
    encoding: Encoding,
    start: &[u8],
    why: Unread,
) -> Option<Decoded> {
    let mut metadata = Metadata::default();
    match encoding {
        Encoding::Json => {
            let reader = AddressReader { metadata: &mut metadata, is_inside: false };
            // What came before the error has been noted.
            let _ = reader.deserialize(&mut serde_json::Deserializer::from_slice(start));
        }
        Encoding::Protobuf => {
            let fields = start_of(start, 1)?;
            let text = |number| Text::lossy(start_of(fields, number).unwrap_or_default());
            [metadata.name, metadata.namespace, metadata.uid] = [1, 3, 5].map(text);
            // The generation follows these, so they are whole.
            if why == Unread::TooLarge {
                start_of(fields, 7)?;
            }
            metadata.resource_version = text(6);
        }
    }
    if metadata.name.is_empty() || metadata.uid.is_empty() {
        return None;
    }
    let mut object = metadata.object(api, &KeptLabels::All, Detail::None);
    reduce_to_address(&mut object, why);
    let resource_version = metadata.resource_version.to_string();
    Some(Decoded { item: Item::Object(object, None), resource_version })
}

struct AddressReader<'m, 'a> {
    metadata: &'m mut Metadata<'a>,
    /// It reads the metadata, and not the object around it.
    is_inside: bool,
}

impl<'de> DeserializeSeed<'de> for AddressReader<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for AddressReader<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { metadata, is_inside } = self;
        while let Some(key) = map.next_key::<Text>()? {
            match (is_inside, &*key) {
                (false, "metadata") => {
                    map.next_value_seed(AddressReader { metadata, is_inside: true })?
                }
                (true, "name") => metadata.name = map.next_value()?,
                (true, "namespace") => metadata.namespace = map.next_value()?,
                (true, "uid") => metadata.uid = map.next_value()?,
                (true, "resourceVersion") => metadata.resource_version = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
