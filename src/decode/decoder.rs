//! Decodes one object, from JSON or protobuf, with the reader for its kind.

use serde::Deserialize;
use serde::de::DeserializeSeed;

use super::kinds::{
    api_request_count, api_service, crd, custom, event, namespace, node, pdb, pod, pvc, webhook,
    workload,
};
use super::metadata::{KeptLabels, Metadata};
use super::protobuf::{Protobuf, ProtobufError, message};
use super::{bounds, managed_fields, old_writes};
use crate::k8s::resources::{
    API_REQUEST_COUNTS, API_SERVICES, CONFIG_MAPS, CRDS, EVENTS, EVENTS_V1, MUTATING_WEBHOOKS,
    NAMESPACES, NODES, PDBS, PODS, PVCS, REPLICATION_CONTROLLERS, REVISIONS, SECRETS,
    VALIDATING_WEBHOOKS, WORKLOADS,
};
use crate::model::catalog::ApiType;
use crate::model::object::{Detail, Unread};
use crate::model::observation::Item;
use crate::model::workload::Authorship;

/// More than fit into the 1.5 MiB that etcd takes. Decoded, each may take a few hundred bytes.
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoder {
    pub labels: KeptLabels,
}

/// How an object arrived. Only a change needs to have its writers named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Listed,
    Watched,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Protobuf,
}

#[derive(Debug)]
pub struct Decoded {
    pub item: Item,
    pub resource_version: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it is cut off")]
    CutOff,
    #[error("it is not JSON (line {line}, column {column})")]
    Syntax { line: usize, column: usize },
    #[error("a field has the wrong type (line {line}, column {column})")]
    Shape { line: usize, column: usize },
    #[error("it is not the protobuf of its kind")]
    Protobuf,
    #[error("it has no metadata.name")]
    Nameless,
    #[error("it has more values than the limit of {MAX_VALUES}")]
    TooManyValues,
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        let (line, column) = (error.line(), error.column());
        match error.classify() {
            serde_json::error::Category::Eof => Self::CutOff,
            serde_json::error::Category::Data => Self::Shape { line, column },
            _ => Self::Syntax { line, column },
        }
    }
}

impl From<ProtobufError> for DecodeError {
    fn from(error: ProtobufError) -> Self {
        match error {
            ProtobufError::CutOff => Self::CutOff,
            ProtobufError::Malformed => Self::Protobuf,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Metadata,
    Pod,
    Workload,
    Revision,
    Config,
    Event,
    Namespace,
    Node,
    ApiService,
    ApiCounts,
    Pdb,
    Webhooks,
    Crd,
    Pvc,
    Custom,
}

impl Shape {
    fn of(api: &ApiType) -> Self {
        match api.resource.as_str() {
            PODS => Self::Pod,
            resource if WORKLOADS.contains(&resource) => Self::Workload,
            resource if REVISIONS.contains(&resource) => Self::Revision,
            REPLICATION_CONTROLLERS => Self::Revision,
            CONFIG_MAPS | SECRETS => Self::Config,
            EVENTS | EVENTS_V1 => Self::Event,
            NAMESPACES => Self::Namespace,
            NODES => Self::Node,
            API_SERVICES => Self::ApiService,
            API_REQUEST_COUNTS => Self::ApiCounts,
            PDBS => Self::Pdb,
            MUTATING_WEBHOOKS | VALIDATING_WEBHOOKS => Self::Webhooks,
            CRDS => Self::Crd,
            PVCS => Self::Pvc,
            _ if api.has_custom_status => Self::Custom,
            _ => Self::Metadata,
        }
    }
}

/// Whether a watch must ask for full objects. For the rest, metadata is enough.
pub fn needs_whole_object(api: &ApiType) -> bool {
    !matches!(Shape::of(api), Shape::Metadata | Shape::Revision | Shape::Config)
}

/// Whether full objects can be read as protobuf; metadata always can. Templates are hashed from
/// their JSON, and the other kinds are too few to repay a second encoding.
pub fn reads_whole_protobuf(api: &ApiType) -> bool {
    [PODS, EVENTS, NODES, CRDS, PVCS].contains(&api.resource.as_str())
}

impl Decoder {
    /// Decodes a pod, an Event, a node, a PVC or a CRD, or the metadata of any other object.
    pub fn decode_protobuf(
        &self,
        api: &ApiType,
        arrival: Arrival,
        message: &[u8],
    ) -> Result<Decoded, DecodeError> {
        let metadata = || MetadataOnly::read(message).map(|object| object.metadata);
        let (metadata, detail) = match Shape::of(api) {
            Shape::Pod => pod::RawPod::read(message)?.split(),
            Shape::Node => node::RawNode::read(message)?.split(),
            Shape::Crd => crd::RawCrd::read(message)?.split(),
            Shape::Pvc => pvc::RawPvc::read(message)?.split(),
            Shape::Event => return finish_event(event::RawEvent::read(message)?, api),
            Shape::Config => with_last_write(metadata()?),
            Shape::Revision => workload::RawRevision::from(metadata()?).split(),
            _ => (metadata()?, Detail::None),
        };
        let authorship = (arrival == Arrival::Watched).then(|| {
            let managers = managed_fields::entries_of_protobuf(&metadata.managed_fields);
            let write = metadata.write(managers);
            Box::new(Authorship { write, ..Authorship::default() })
        });
        let authorship = with_old_writes(authorship, &metadata, api);
        finish(&metadata, Item::Object(metadata.object(api, &self.labels, detail), authorship))
    }

    /// Decodes one object, falling back to its metadata if the rest has a wrong shape.
    pub fn decode(
        &self,
        api: &ApiType,
        arrival: Arrival,
        json: &[u8],
    ) -> Result<Decoded, DecodeError> {
        if has_too_many_values(json) {
            return Err(DecodeError::TooManyValues);
        }
        let read = |seed: Seed| seed.deserialize(&mut serde_json::Deserializer::from_slice(json));
        let changed = Some(json).filter(|_| arrival == Arrival::Watched);
        let seed = Seed { changed, ..self.seed(api) };
        match read(seed) {
            Err(error)
                if error.is_data() && !matches!(seed.shape, Shape::Metadata | Shape::Event) =>
            {
                let mut decoded = read(Seed { shape: Shape::Metadata, ..seed })??;
                if let Item::Object(object, _) = &mut decoded.item
                    && object.unread().is_none()
                {
                    object.mark_unread(Unread::WrongType);
                }
                Ok(decoded)
            }
            result => result?,
        }
    }

    /// For decoding a listed object inside a larger document in one pass. It borrows from its
    /// input, so it needs `serde_json` on a slice, and it has no fall-back.
    pub fn seed<'a>(&'a self, api: &'a ApiType) -> Seed<'a> {
        Seed { labels: &self.labels, api, changed: None, shape: Shape::of(api) }
    }
}

#[derive(Clone, Copy)]
pub struct Seed<'a> {
    labels: &'a KeptLabels,
    api: &'a ApiType,
    /// The whole object again, if its writers are to be named.
    changed: Option<&'a [u8]>,
    shape: Shape,
}

#[derive(Default, Deserialize)]
pub struct MetadataOnly<'a> {
    #[serde(borrow, default)]
    pub metadata: Metadata<'a>,
}

message!(MetadataOnly { metadata = 1 });

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Result<Decoded, DecodeError>;

    fn deserialize<D: serde::Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        let mut authorship: Option<Box<Authorship>> = None;
        let (metadata, detail) = match self.shape {
            Shape::Metadata => (MetadataOnly::deserialize(input)?.metadata, Detail::None),
            Shape::Config => with_last_write(MetadataOnly::deserialize(input)?.metadata),
            Shape::Pod => pod::RawPod::deserialize(input)?.split(),
            Shape::Workload => {
                let raw = workload::RawWorkload::deserialize(input)?;
                let owned = self.changed.map(managed_fields::owned_specs).unwrap_or_default();
                let (metadata, detail, authors) = raw.split(&self.api.kind, &owned);
                authorship = Some(Box::new(authors));
                (metadata, detail)
            }
            Shape::Revision => workload::RawRevision::deserialize(input)?.split(),
            Shape::Namespace => namespace::RawNamespace::deserialize(input)?.split(),
            Shape::ApiService => api_service::RawApiService::deserialize(input)?.split(),
            Shape::Node => node::RawNode::deserialize(input)?.split(),
            Shape::ApiCounts => api_request_count::RawCounts::deserialize(input)?.split(),
            Shape::Pdb => pdb::RawPdb::deserialize(input)?.split(),
            Shape::Webhooks => webhook::RawConfiguration::deserialize(input)?.split(),
            Shape::Crd => crd::RawCrd::deserialize(input)?.split(),
            Shape::Pvc => pvc::RawPvc::deserialize(input)?.split(),
            Shape::Custom => custom::RawCustom::deserialize(input)?.split(self.api),
            Shape::Event => {
                return Ok(finish_event(event::RawEvent::deserialize(input)?, self.api));
            }
        };
        if let Some(json) = self.changed {
            let managers = managed_fields::entries_of_json(json);
            authorship.get_or_insert_default().write = metadata.write(managers);
        }
        let object = metadata.object(self.api, self.labels, detail);
        let authorship = with_old_writes(authorship, &metadata, self.api);
        Ok(finish(&metadata, Item::Object(object, authorship)))
    }
}

/// Going by its commas, which costs nothing for an object of a size that a cluster can hold.
fn has_too_many_values(json: &[u8]) -> bool {
    json.len() > 2 * MAX_VALUES && memchr::memchr_iter(b',', json).count() > MAX_VALUES
}

fn with_old_writes(
    mut authorship: Option<Box<Authorship>>,
    metadata: &Metadata,
    api: &ApiType,
) -> Option<Box<Authorship>> {
    let writes = old_writes::find(api, &metadata.managed_fields, metadata.annotations.last_applied);
    if !writes.is_empty() {
        authorship.get_or_insert_default().old_writes = writes;
    }
    authorship
}

fn with_last_write(metadata: Metadata) -> (Metadata, Detail) {
    let detail = Detail::Config(metadata.last_write());
    (metadata, detail)
}

fn finish_event(raw: event::RawEvent, api: &ApiType) -> Result<Decoded, DecodeError> {
    let (metadata, event) = raw.split(api);
    finish(&metadata, Item::Event(Box::new(event)))
}

fn finish(metadata: &Metadata, mut item: Item) -> Result<Decoded, DecodeError> {
    if metadata.name.is_empty() {
        return Err(DecodeError::Nameless);
    }
    if let Item::Object(object, authorship) = &mut item {
        bounds::enforce(object, authorship.as_deref_mut(), metadata.managed_fields.len());
    }
    Ok(Decoded { item, resource_version: metadata.resource_version.to_string() })
}
