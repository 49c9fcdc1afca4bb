//! Whether a webhook can be called, judged from its Service, its endpoints and its CA bundle.

use super::webhook::Webhook;
use crate::evidence::Investigation;
use crate::finding::EvidenceSource;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::k8s::resources::{ENDPOINT_SLICES, SERVICES};
use crate::model::Name;
use crate::model::facts::{Field, ObjectFacts, Selector};
use crate::model::message::Message;
use crate::model::time::Wall;
use crate::model::webhook::ServiceRef;

/// Why the API server cannot call a webhook.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    NoService,
    /// The Service lacks the port that the webhook names.
    NoPort(i64),
    /// With the pods that are behind the Service, none of them ready.
    NoEndpoints(Vec<Name>),
    ExpiredCa(Wall),
    /// Nothing is wrong with how it is reached, and errors keep saying that calls fail.
    CallFails(CallError),
}

/// What the error of a failed call comes down to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallError {
    UnknownAuthority,
    /// It has expired, or is for another name.
    Certificate,
    Unreachable,
    Other,
}

impl CallError {
    pub fn of(error: &Message) -> Self {
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| error.contains(phrase));
        match () {
            () if has(&["unknown authority", "unable to load root certificates"]) => {
                Self::UnknownAuthority
            }
            () if has(&["x509:"]) => Self::Certificate,
            () if has(&[
                "dial tcp",
                "deadline exceeded",
                "imeout",
                "no route to host",
                "dialing backend",
            ]) =>
            {
                Self::Unreachable
            }
            () => Self::Other,
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::UnknownAuthority => {
                "Put the CA that signed the webhook's serving certificate into its caBundle. If a controller injects it, check that controller."
            }
            Self::Certificate => {
                "Renew the webhook's serving certificate for its Service's name, have its pods load it, and check that caBundle has its CA."
            }
            Self::Unreachable => {
                "Check the path from the API server to the webhook's pods: firewall rules, NetworkPolicies and the Service's targetPort. If that is open, the webhook is too slow."
            }
            Self::Other => {
                "Check the webhook's log, its serving certificate and caBundle, and the network path from the API server to it."
            }
        }
    }
}

impl Webhook<'_> {
    /// As it is at this moment: pods that are only starting give `NoEndpoints` too. `None` is no
    /// proof that it works: it may be outside the cluster, or its Service out of view.
    pub fn fault(self, investigation: &mut Investigation) -> Option<Fault> {
        let now = investigation.context.now.wall;
        let of_service = self.spec.service.as_ref().and_then(|to| service_fault(to, investigation));
        of_service.or(self.spec.ca_expires.filter(|expiry| *expiry <= now).map(Fault::ExpiredCa))
    }

    /// A clause such as `Service a/b does not exist`.
    pub fn explain(self, fault: &Fault) -> Text {
        let service = self.service();
        match fault {
            Fault::NoService => text!({service} " does not exist"),
            Fault::NoPort(port) => text!({service} " has no port " {port}),
            Fault::NoEndpoints(_) => text!({service} " has no ready endpoint"),
            Fault::ExpiredCa(at) => {
                text!("every certificate in its caBundle has expired, the last at " {at})
            }
            Fault::CallFails(error) => Text::from(match error {
                CallError::UnknownAuthority => {
                    "its caBundle does not have the CA of its certificate"
                }
                CallError::Certificate => "its certificate is not valid",
                CallError::Unreachable => "it cannot be reached, or does not answer in time",
                CallError::Other => "it gives no valid answer",
            }),
        }
    }

    pub fn cite(self, fault: &Fault, investigation: &mut Investigation) {
        let subject = if self.is_conversion() {
            text!("Its conversion webhook")
        } else {
            let policy = if self.spec.ignores_failure { "Ignore" } else { "Fail" };
            text!("Webhook " {self.spec.name} " (failurePolicy " {policy} ")")
        };
        let text = text!({subject} " cannot be called: " {self.explain(fault)});
        investigation.cite(EvidenceSource::Webhook, self.entry, text, None);
    }

    /// Its command only looks: nothing shows whether the webhook is still wanted, and removing one
    /// lets through all that it guards against.
    pub fn fix(self, fault: &Fault) -> Advice {
        let service = self.service().unwrap_or_default();
        let beside_service = |arguments: &[&str]| kubectl(&service.namespace, arguments);
        let if_removed = if self.is_conversion() {
            "If it is gone for good, set spec.conversion.strategy to None, which loses data unless the versions have the same fields."
        } else {
            "If it was uninstalled on purpose, delete its webhook configuration, and requests pass unchecked."
        };
        match fault {
            Fault::NoService => {
                Advice::look(text!("Restore " {service} ". " {if_removed}), self.show())
            }
            Fault::NoPort(port) => Advice::look(
                text!("Add port " {port} " to " {service} ", or correct the webhook's clientConfig.service.port."),
                beside_service(&["get", &format!("services/{}", service.name), "-o", "yaml"]),
            ),
            Fault::NoEndpoints(pods) => match pods.first() {
                Some(pod) => Advice::look(
                    text!("Get the pods behind " {service} " ready."),
                    beside_service(&["describe", &format!("pods/{pod}")]),
                ),
                None => Advice::look(
                    text!("Start the pods that " {service} " selects, or correct its selector. " {if_removed}),
                    beside_service(&["get", "services,deployments,pods", "-o", "wide"]),
                ),
            },
            Fault::CallFails(error) => Advice::look(error.advice(), self.show()),
            Fault::ExpiredCa(_) => Advice::look(
                "Renew the CA and the serving certificate, and put the new CA into caBundle.",
                self.show(),
            ),
        }
    }
}

fn service_fault(to: &ServiceRef, investigation: &mut Investigation) -> Option<Fault> {
    let Some(entry) = investigation.index.named(SERVICES, &to.namespace, &to.name) else {
        let is_absent = investigation.context.cluster.coverage.is_listed(SERVICES, &to.namespace);
        return is_absent.then_some(Fault::NoService);
    };
    // Both are asked for before either is needed, so that they are read together.
    let service = investigation.object(entry);
    let selector = Selector::OfService(to.name.clone());
    let slices = investigation.objects(ENDPOINT_SLICES, &to.namespace, selector);
    let service = service?;
    if service.field(Field::ServiceType).is_some_and(|kind| kind == "ExternalName") {
        return None;
    }
    if !service.values(Field::ServicePort).any(|port| port.parse() == Ok(to.port)) {
        return Some(Fault::NoPort(to.port));
    }
    let slices = slices?;
    if slices.iter().any(has_ready_endpoint) {
        return None;
    }
    let mut pods: Vec<Name> =
        slices.iter().flat_map(|slice| slice.values(Field::EndpointTarget)).cloned().collect();
    pods.sort_unstable();
    pods.dedup();
    Some(Fault::NoEndpoints(pods))
}

/// An endpoint that does not say whether it is ready counts as ready.
fn has_ready_endpoint(slice: &ObjectFacts) -> bool {
    let unready = slice.values(Field::EndpointReady).filter(|ready| *ready == "false");
    slice.values(Field::EndpointAddress).count() > unready.count()
}
