//! The expiry of a webhook's CA bundle.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::DateTime;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde::{Deserialize, Deserializer};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::json::Text;
use super::protobuf::{Field, Protobuf, ProtobufResult};
use crate::model::time::Wall;

/// When its last certificate expires. Unknown if it has none, or one that cannot be read.
#[derive(Clone, Copy, Debug, Default)]
pub struct CaExpiry(pub Option<Wall>);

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
