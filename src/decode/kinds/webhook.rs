//! Validating and mutating webhook configurations.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::DateTime;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::selector::Selector;
use crate::decode::json::{List, OrEmpty, Text};
use crate::decode::metadata::Metadata;
use crate::decode::protobuf::{Field, Protobuf, ProtobufResult, message};
use crate::model::Name;
use crate::model::object::Detail;
use crate::model::time::Wall;
use crate::model::webhook::{Rule, ServiceRef, WebhookSpec};

const DEFAULT_PORT: i64 = 443;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawConfiguration<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    webhooks: List<RawWebhook<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawWebhook<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    client_config: OrEmpty<ClientConfig<'a>>,
    failure_policy: Text<'a>,
    match_policy: Text<'a>,
    match_conditions: List<IgnoredAny>,
    rules: List<RawRule<'a>>,
    namespace_selector: OrEmpty<Selector<'a>>,
    object_selector: OrEmpty<Selector<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientConfig<'a> {
    #[serde(borrow)]
    service: Option<Service<'a>>,
    ca_bundle: CaExpiry,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Service<'a> {
    #[serde(borrow)]
    namespace: Text<'a>,
    name: Text<'a>,
    port: Option<i64>,
}

// As in a CRD.
message!(ClientConfig { service = 1, ca_bundle = 2 });
message!(Service { namespace = 1, name = 2, port = 4 });

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawRule<'a> {
    #[serde(borrow)]
    operations: List<Text<'a>>,
    api_groups: List<Text<'a>>,
    api_versions: List<Text<'a>>,
    resources: List<Text<'a>>,
    scope: Text<'a>,
}

impl<'a> RawConfiguration<'a> {
    pub fn split(self) -> (Metadata<'a>, Detail) {
        (self.metadata, Detail::Webhooks(self.webhooks.iter().map(RawWebhook::spec).collect()))
    }
}

impl RawWebhook<'_> {
    fn spec(&self) -> WebhookSpec {
        WebhookSpec {
            name: self.name.name(),
            ignores_failure: &*self.failure_policy == "Ignore",
            matches_exact_version: &*self.match_policy == "Exact",
            has_match_conditions: !self.match_conditions.is_empty(),
            rules: self.rules.iter().map(RawRule::rule).collect(),
            namespace_selector: self.namespace_selector.requirements(),
            object_selector: self.object_selector.requirements(),
            ..self.client_config.spec()
        }
    }
}

impl ClientConfig<'_> {
    pub fn spec(&self) -> WebhookSpec {
        let service = self.service.as_ref().map(|service| ServiceRef {
            namespace: service.namespace.name(),
            name: service.name.name(),
            port: service.port.unwrap_or(DEFAULT_PORT),
        });
        WebhookSpec { service, ca_expires: self.ca_bundle.0, ..WebhookSpec::default() }
    }
}

impl RawRule<'_> {
    fn rule(&self) -> Rule {
        Rule {
            operations: names(&self.operations),
            groups: names(&self.api_groups),
            versions: names(&self.api_versions),
            resources: names(&self.resources),
            scope: self.scope.name(),
        }
    }
}

fn names(list: &[Text]) -> Box<[Name]> {
    list.iter().map(Text::name).collect()
}

/// When the last certificate of a CA bundle expires. Unknown if it has none, or one that cannot be read.
#[derive(Clone, Copy, Debug, Default)]
struct CaExpiry(Option<Wall>);

impl CaExpiry {
    fn of(pem: &[u8]) -> Self {
        let expiries: Option<Vec<Wall>> = CertificateDer::pem_slice_iter(pem)
            .map(|certificate| not_after(&certificate.ok()?))
            .collect();
        Self(expiries.and_then(|expiries| expiries.into_iter().max()))
    }
}

fn not_after(der: &[u8]) -> Option<Wall> {
    let expiry = Certificate::from_der(der).ok()?.tbs_certificate().validity().not_after;
    Some(DateTime::UNIX_EPOCH + expiry.to_unix_duration())
}

impl<'de> Deserialize<'de> for CaExpiry {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let pem = BASE64_STANDARD.decode(Text::deserialize(input)?.as_bytes());
        Ok(pem.map(|pem| Self::of(&pem)).unwrap_or_default())
    }
}

impl<'a> Protobuf<'a> for CaExpiry {
    fn merge(&mut self, field: Field<'a>) -> ProtobufResult {
        let mut pem: &[u8] = &[];
        pem.merge(field)?;
        *self = Self::of(pem);
        Ok(())
    }
}
