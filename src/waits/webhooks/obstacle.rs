//! Which webhook or admission policy is in the way of a request.

use super::health::Fault;
use super::matching::{Call, Match, matching};
use super::mention::{Mention, named_in};
use super::webhook::{Webhook, conversion_of};
use crate::evidence::Investigation;
use crate::finding::EvidenceSource;
use crate::finding::text::text;
use crate::model::message::Message;

/// How many of a request's webhooks are checked for a fault. Each costs two reads.
const MAX_EXAMINED: usize = 8;

#[derive(Clone, Debug)]
pub enum Obstacle<'a> {
    /// It cannot be called. `is_certain` if an error names it, or the request surely meets it.
    Broken { webhook: Webhook<'a>, fault: Fault, is_certain: bool },
    /// An error names it, and nothing is wrong with how it is reached.
    Named(Mention<'a>),
    /// These are called for the request, and may deny it. Never empty.
    Suspects(Vec<Webhook<'a>>),
}

impl<'a> Obstacle<'a> {
    /// For a request that was refused with this error.
    pub fn named_in(message: &Message, investigation: &mut Investigation<'a, '_>) -> Option<Self> {
        let mention = named_in(investigation.context.cluster, message)?;
        let broken =
            mention.failing().and_then(|webhook| Self::broken(webhook, true, investigation));
        Some(broken.unwrap_or(Self::Named(mention)))
    }

    /// For a request of which no error is on record.
    pub fn to(call: Call, investigation: &mut Investigation<'a, '_>) -> Option<Self> {
        match Self::among(matching(call, investigation), investigation) {
            Some(broken @ Self::Broken { .. }) => Some(broken),
            suspects => Self::to_conversion(&call.api.resource, investigation).or(suspects),
        }
    }

    /// Of these admission webhooks: a broken one, if possible one that is surely called, or else
    /// all that may deny the request.
    pub fn among(
        called: Vec<(Webhook<'a>, Match)>,
        investigation: &mut Investigation,
    ) -> Option<Self> {
        let (mut uncertain, mut suspects) = (None, Vec::new());
        for (position, (webhook, verdict)) in called.into_iter().enumerate() {
            let is_certain = verdict == Match::Yes;
            let examined = (position < MAX_EXAMINED).then_some(webhook);
            match examined.and_then(|webhook| Self::broken(webhook, is_certain, investigation)) {
                Some(_) if webhook.spec.ignores_failure => {}
                Some(broken) if is_certain => return Some(broken),
                Some(broken) => uncertain = uncertain.or(Some(broken)),
                None => suspects.push(webhook),
            }
        }
        uncertain.or((!suspects.is_empty()).then_some(Self::Suspects(suspects)))
    }

    /// A resource's conversion webhook, if that is broken. It is never certain, since whether it is
    /// called depends on the version that the client asks for.
    pub fn to_conversion(
        resource: &str,
        investigation: &mut Investigation<'a, '_>,
    ) -> Option<Self> {
        Self::broken(conversion_of(investigation.context.cluster, resource)?, false, investigation)
    }

    fn broken(
        webhook: Webhook<'a>,
        is_certain: bool,
        investigation: &mut Investigation,
    ) -> Option<Self> {
        Some(Self::Broken { webhook, fault: webhook.fault(investigation)?, is_certain })
    }

    pub fn webhook(&self) -> Option<Webhook<'a>> {
        match self {
            Self::Broken { webhook, .. } => Some(*webhook),
            Self::Named(mention) => mention.webhook(),
            Self::Suspects(webhooks) => webhooks.first().copied(),
        }
    }

    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Broken { .. })
    }

    pub fn cite(&self, investigation: &mut Investigation) {
        match self {
            Self::Broken { webhook, fault, .. } => webhook.cite(fault, investigation),
            Self::Named(_) => {}
            Self::Suspects(webhooks) => {
                for webhook in webhooks {
                    let text = text!("Webhook " {webhook.spec.name} " has a rule for the request");
                    investigation.cite(EvidenceSource::Webhook, webhook.entry, text, None);
                }
            }
        }
    }
}
