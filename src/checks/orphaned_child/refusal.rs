//! The admission webhook that may refuse to let a child be deleted.

use crate::checks::Sweep;
use crate::checks::webhooks::{Call, Fault, Match, Operation, Webhook, matching};
use crate::evidence::Investigation;
use crate::finding::{EvidenceSource, ObjectRef, Related, Role};
use crate::format::list;
use crate::model::table::Entry;

/// Each costs two reads.
const MAX_EXAMINED: usize = 6;

pub enum Refusal<'a> {
    /// It cannot be called, and fails closed.
    Broken(Webhook<'a>, Fault),
    /// These are asked about the delete. Nothing shows what they answer.
    Asked(Vec<Webhook<'a>>),
    Unknown,
}

impl<'a> Refusal<'a> {
    /// Only a webhook that covers the `others` too can explain them all.
    pub fn of(
        child: Entry,
        others: &[Entry],
        sweep: &Sweep<'a, '_>,
        investigation: &mut Investigation,
    ) -> Self {
        let mut asked = Vec::new();
        let mut webhooks = matching(Call::on(Operation::Delete, child), sweep, investigation);
        webhooks.retain(|(webhook, _)| {
            others.iter().all(|other| {
                webhook.matches(Call::on(Operation::Delete, *other), sweep, investigation)
                    != Match::No
            })
        });
        webhooks
            .retain(|(webhook, verdict)| *verdict == Match::Yes || !webhook.spec.ignores_failure);
        for (position, (webhook, verdict)) in webhooks.into_iter().enumerate() {
            let health = (position < MAX_EXAMINED).then(|| webhook.health(sweep, investigation));
            match health.and_then(|health| health.fault()) {
                Some(_) if webhook.spec.ignores_failure => {}
                Some(fault) if verdict == Match::Yes => {
                    webhook.cite(&fault, investigation);
                    return Self::Broken(webhook, fault);
                }
                _ => asked.push(webhook),
            }
        }
        for webhook in &asked {
            let text =
                format!("Webhook {} covers DELETE of {}", webhook.spec.name, child.api.resource);
            investigation.cite(EvidenceSource::Webhook, webhook.entry, text, None);
        }
        if asked.is_empty() { Self::Unknown } else { Self::Asked(asked) }
    }

    /// A mere suspect is only cited.
    pub fn blocker(&self) -> Option<Related> {
        let Self::Broken(webhook, _) = self else { return None };
        Some(ObjectRef::from(webhook.entry).in_role(Role::Blocker))
    }

    pub fn explain(&self, child: Entry) -> String {
        let child = ObjectRef::from(child);
        match self {
            Self::Broken(webhook, fault) => format!(
                "A delete of {child} must pass {webhook}, which cannot be called: {}.",
                webhook.explain(fault)
            ),
            Self::Asked(webhooks) => format!(
                "The suspect is {}, which may refuse a delete of {child}. If it does not, an admission policy does, or the collector is not running.",
                list(webhooks)
            ),
            Self::Unknown => "Either something refuses the delete, such as an admission policy or webhook, or the collector is not running.".to_owned(),
        }
    }
}
