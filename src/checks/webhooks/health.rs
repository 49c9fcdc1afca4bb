//! Whether a webhook can be called, judged from its Service, its endpoints and its CA bundle.

use super::Webhook;
use crate::checks::Sweep;
use crate::checks::advice::{fix, kubectl, kubectl_on};
use crate::evidence::Investigation;
use crate::finding::{EvidenceSource, Fix};
use crate::format::time;
use crate::k8s::resources::{ENDPOINT_SLICES, SERVICES};
use crate::model::Name;
use crate::model::facts::{Field, ObjectFacts, Selector};
use crate::model::time::Wall;
use crate::model::webhook::ServiceRef;

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// Its Service has a ready endpoint. It may still fail, or deny.
    Healthy,
    /// It is outside the cluster, or its Service or endpoints are not in view.
    Unknown,
    Broken(Fault),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    NoService,
    /// The Service lacks the port that the webhook names.
    NoPort(i64),
    /// With the pods that are behind the Service, none of them ready.
    NoEndpoints(Vec<Name>),
    ExpiredCa(Wall),
}

impl Health {
    pub fn fault(self) -> Option<Fault> {
        match self {
            Self::Broken(fault) => Some(fault),
            Self::Healthy | Self::Unknown => None,
        }
    }
}

impl Fault {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoService => "no-service",
            Self::NoPort(_) | Self::NoEndpoints(_) => "no-endpoints",
            Self::ExpiredCa(_) => "expired-ca",
        }
    }
}

impl Webhook<'_> {
    /// As it is at this moment: pods that are only starting give `NoEndpoints` too.
    pub fn health(self, sweep: &Sweep, investigation: &mut Investigation) -> Health {
        let service = self.spec.service.as_ref();
        let health = service.map_or(Health::Unknown, |to| service_health(to, sweep, investigation));
        let expired = self.spec.ca_expires.filter(|expiry| *expiry <= sweep.context.now.wall);
        match (health, expired) {
            (Health::Healthy | Health::Unknown, Some(at)) => Health::Broken(Fault::ExpiredCa(at)),
            (health, _) => health,
        }
    }

    /// A clause such as `Service a/b does not exist`.
    pub fn explain(self, fault: &Fault) -> String {
        let service = self.service().unwrap_or_default();
        match fault {
            Fault::NoService => format!("{service} does not exist"),
            Fault::NoPort(port) => format!("{service} has no port {port}"),
            Fault::NoEndpoints(_) => format!("{service} has no ready endpoint"),
            Fault::ExpiredCa(at) => {
                format!("every certificate in its caBundle has expired, the last at {}", time(*at))
            }
        }
    }

    pub fn cite(self, fault: &Fault, investigation: &mut Investigation) {
        let subject = if self.is_conversion() {
            "Its conversion webhook".to_owned()
        } else {
            let policy = if self.spec.ignores_failure { "Ignore" } else { "Fail" };
            format!("Webhook {} (failurePolicy {policy})", self.spec.name)
        };
        let text = format!("{subject} cannot be called: {}", self.explain(fault));
        investigation.cite(EvidenceSource::Webhook, self.entry, text, None);
    }

    /// Its command only looks: nothing shows whether the webhook is still wanted, and removing one
    /// lets through all that it guards against.
    pub fn fix(self, fault: &Fault) -> Fix {
        let service = self.service().unwrap_or_default();
        let show_webhook = kubectl_on("get", self.entry, &["-o", "yaml"]);
        let if_removed = if self.is_conversion() {
            "If it is gone for good, set the CRD's spec.conversion.strategy to None, but only if its versions have the same fields; otherwise objects lose data."
        } else {
            "If it was uninstalled on purpose, delete the webhook configuration that it left behind; requests then pass without its checks and changes."
        };
        match fault {
            Fault::NoService => fix(
                format!("Restore {service} and what runs behind it. {if_removed}"),
                show_webhook,
            ),
            Fault::NoPort(port) => fix(
                format!(
                    "Add port {port} to {service}, or correct the webhook's clientConfig.service.port."
                ),
                kubectl(
                    &service.namespace,
                    &["get", &format!("services/{}", service.name), "-o", "yaml"],
                ),
            ),
            Fault::NoEndpoints(pods) => match pods.first() {
                Some(pod) => fix(
                    format!("Get the pods behind {service} ready."),
                    kubectl(&service.namespace, &["describe", &format!("pods/{pod}")]),
                ),
                None => fix(
                    format!(
                        "Start the pods that {service} selects, or correct its selector. {if_removed}"
                    ),
                    kubectl(
                        &service.namespace,
                        &["get", "services,deployments,pods", "-o", "wide"],
                    ),
                ),
            },
            Fault::ExpiredCa(_) => fix(
                "Renew the CA and the webhook's serving certificate, and put the new CA into caBundle. If a controller injects it, find out why that has stopped.",
                show_webhook,
            ),
        }
    }
}

fn service_health(to: &ServiceRef, sweep: &Sweep, investigation: &mut Investigation) -> Health {
    let Some(entry) = sweep.index.named(SERVICES, &to.namespace, &to.name) else {
        let is_absent = sweep.context.cluster.coverage.is_listed(SERVICES, &to.namespace);
        return if is_absent { Health::Broken(Fault::NoService) } else { Health::Unknown };
    };
    let service = investigation.object(entry);
    let selector = Selector::OfService(to.name.clone());
    let slices = investigation.objects(ENDPOINT_SLICES, &to.namespace, selector);
    let Some(service) = service else { return Health::Unknown };
    if service.field(Field::ServiceType).is_some_and(|kind| kind == "ExternalName") {
        return Health::Unknown;
    }
    if !service.values(Field::ServicePort).any(|port| port.parse() == Ok(to.port)) {
        return Health::Broken(Fault::NoPort(to.port));
    }
    let Some(slices) = slices else { return Health::Unknown };
    if slices.iter().any(has_ready_endpoint) {
        return Health::Healthy;
    }
    let mut pods: Vec<Name> =
        slices.iter().flat_map(|slice| slice.values(Field::EndpointTarget)).cloned().collect();
    pods.sort_unstable();
    pods.dedup();
    Health::Broken(Fault::NoEndpoints(pods))
}

/// An endpoint that does not say whether it is ready counts as ready.
fn has_ready_endpoint(slice: &ObjectFacts) -> bool {
    let unready = slice.values(Field::EndpointReady).filter(|ready| *ready == "false");
    slice.values(Field::EndpointAddress).count() > unready.count()
}
