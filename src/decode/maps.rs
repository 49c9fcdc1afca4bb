//! Labels and annotations, of which few are ever wanted.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::json::{RawJson, Text};
use super::protobuf::{Field, Protobuf, ProtobufResult};

/// Protobuf has a map as a list of messages with these two fields.
const KEY: u64 = 1;
const VALUE: u64 = 2;

/// Parsed only when a label is wanted.
#[derive(Default)]
pub struct Labels<'a> {
    json: RawJson<'a>,
    protobuf: Vec<Field<'a>>,
}

impl<'a> Labels<'a> {
    pub fn parse(&self) -> BTreeMap<String, Text<'a>> {
        if self.protobuf.is_empty() {
            return self.json.parse().unwrap_or_default();
        }
        let pair = |entry: &Field<'a>| {
            Some((entry.get::<Text>(KEY).ok()?.to_string(), entry.get(VALUE).ok()?))
        };
        self.protobuf.iter().filter_map(pair).collect()
    }
}

impl Labels<'_> {
    /// Whether the name in a key with a prefix has this word, as `velero.io/restore-name` has
    /// `restore`. Labels without it are not parsed.
    pub fn has_key_with(&self, word: &str) -> bool {
        let has_word = |bytes: &[u8]| bytes.windows(word.len()).any(|it| it == word.as_bytes());
        let mut keys = self.protobuf.iter().filter_map(|entry| entry.get::<&[u8]>(KEY).ok());
        let is_in_name =
            |key: &String| key.split_once('/').is_some_and(|(_, name)| name.contains(word));
        (has_word(self.json.0) || keys.any(has_word)) && self.parse().keys().any(is_in_name)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Labels<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self { json: RawJson::deserialize(input)?, protobuf: Vec::new() })
    }
}

impl<'a> Protobuf<'a> for Labels<'a> {
    fn merge(&mut self, entry: Field<'a>) -> ProtobufResult {
        self.protobuf.push(entry);
        Ok(())
    }
}

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The last-applied annotation, unparsed and still in the input's buffer.
#[derive(Clone, Copy, Default)]
pub struct LastApplied<'a> {
    pub bytes: &'a [u8],
    /// It is a JSON string, with its quotes and escapes.
    pub is_quoted: bool,
}

#[derive(Default)]
pub struct Annotations<'a> {
    pub last_applied: LastApplied<'a>,
    pub ignore: Text<'a>,
    pub revision: Text<'a>,
    /// Other owners of ReplicaSets copy the Deployment's annotation under a prefix of their own.
    pub custom_revision: Text<'a>,
    pub template_generation: Text<'a>,
    pub mirror: Text<'a>,
    pub scheduled_by_cron_job: Text<'a>,
    pub storage_class: Text<'a>,
    pub selected_node: Text<'a>,
    /// Such as `example.com/paused`, which may have no value.
    pause: Option<Text<'a>>,
}

impl<'a> Annotations<'a> {
    /// The value of any other annotation is never read: it may be secret.
    fn place_for(&mut self, key: &str) -> Option<&mut Text<'a>> {
        Some(match key {
            "plumbline/ignore" => &mut self.ignore,
            "deployment.kubernetes.io/revision" => &mut self.revision,
            "deprecated.daemonset.template.generation" => &mut self.template_generation,
            "kubernetes.io/config.mirror" => &mut self.mirror,
            "batch.kubernetes.io/cronjob-scheduled-timestamp" => &mut self.scheduled_by_cron_job,
            "volume.beta.kubernetes.io/storage-class" => &mut self.storage_class,
            "volume.kubernetes.io/selected-node" => &mut self.selected_node,
            _ if key.ends_with("/revision") => &mut self.custom_revision,
            _ if is_pause(key) => self.pause.insert(Text::default()),
            _ => return None,
        })
    }

    pub fn asks_to_pause(&self) -> bool {
        self.pause.as_ref().is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }
}

fn is_pause(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    ["pause", "suspend"].iter().any(|start| name.starts_with(start))
        || ["-paused", "-stopped", "skip-reconcile"].iter().any(|end| name.ends_with(end))
}

impl<'de: 'a, 'a> Deserialize<'de> for Annotations<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visit;
        impl<'de> Visitor<'de> for Visit {
            type Value = Annotations<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut annotations = Annotations::default();
                while let Some(key) = map.next_key::<Text>()? {
                    match annotations.place_for(&key) {
                        Some(place) => *place = map.next_value()?,
                        None if *key == *LAST_APPLIED => {
                            let RawJson(bytes) = map.next_value()?;
                            annotations.last_applied = LastApplied { bytes, is_quoted: true };
                        }
                        None => drop(map.next_value::<IgnoredAny>()?),
                    }
                }
                Ok(annotations)
            }
        }
        input.deserialize_map(Visit)
    }
}

impl<'a> Protobuf<'a> for Annotations<'a> {
    fn merge(&mut self, entry: Field<'a>) -> ProtobufResult {
        let key = entry.get::<Text>(KEY)?;
        if let Some(place) = self.place_for(&key) {
            *place = entry.get(VALUE)?;
        } else if *key == *LAST_APPLIED {
            self.last_applied = LastApplied { bytes: entry.get(VALUE)?, is_quoted: false };
        }
        Ok(())
    }
}
