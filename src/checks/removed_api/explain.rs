//! What a finding says about the use of an API that goes, and what it advises.

use serde_json::json;
use strum::{IntoStaticStr, VariantNames};

use super::diagnose::calls::Called;
use super::diagnose::fate::{Removal, Replacement, lasting_version};
use super::diagnose::records::{Manifests, StoredVersions, Writes, Written};
use super::state::{Source, Use};
use crate::activity::Trace;
use crate::evidence::actor::{Clue, Culprits};
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl, kubectl_on};
use crate::finding::text::{Text, text};
use crate::finding::{Confidence, MAX_RELATED, ObjectRef, Severity};
use crate::format::{agree, quote};
use crate::k8s::control_plane::service_account;
use crate::k8s::platform::is_upgraded_with_the_cluster;
use crate::k8s::release::Release;
use crate::model::api_use::ApiName;
use crate::sweep::{Cause, Suspect};

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    NextRelease,
    LaterRelease,
    AlreadyRemoved,
    Manifest,
    DeprecatedVersion,
    StoredVersion,
}

impl Removal {
    /// Where the evidence is an object or a file, and not a call.
    fn reason_of_record(self) -> Reason {
        if self == Self::Undated { Reason::DeprecatedVersion } else { Reason::Manifest }
    }

    fn severity(self) -> Severity {
        match self {
            Self::Past | Self::NextRelease => Severity::Warning,
            Self::LaterRelease | Self::Undated => Severity::Info,
        }
    }

    /// `policy/v1beta1 poddisruptionbudgets, which Kubernetes 1.25 removes`.
    fn describe(self, api: &ApiName, removed_in: Option<Release>) -> Text {
        let fate = match (removed_in, self) {
            (None, _) | (_, Self::Undated) => text!("is deprecated"),
            (Some(release), Self::Past) => text!("was removed in Kubernetes " {release}),
            (Some(release), Self::NextRelease) => text!("Kubernetes " {release} " removes"),
            (Some(release), Self::LaterRelease) => {
                text!("a later release, Kubernetes " {release} ", removes")
            }
        };
        text!({api.api_version()} " " {api.resource} ", which " {fate})
    }
}

impl Replacement {
    /// Completes "Change the client".
    fn change(&self) -> Text {
        const TO_ANY_OTHER: &str = "to use a version of this resource that stays";
        match self {
            Self::Version(version) => text!("to use " {version}),
            Self::OtherResource(resource) => text!("to use " {resource}),
            Self::NoneYet => text!({TO_ANY_OTHER} ", once there is one"),
            Self::None => text!("to do without this API, which has no replacement"),
            Self::Unknown => text!({ TO_ANY_OTHER }),
        }
    }

    /// For a manifest, in which changing `apiVersion` may not be enough.
    fn caveat(&self) -> Option<&'static str> {
        matches!(self, Self::Version(_))
            .then_some(" Fields and defaults can differ between versions.")
    }
}

fn short_fate(removed_in: Option<Release>) -> Text {
    removed_in.map_or(text!("deprecated"), |release| text!("removed in " {release}))
}

fn requests(used: &Use) -> Text {
    let verbs = (!used.verbs.is_empty()).then(|| text!(" (" {Text::list(&used.verbs)} ")"));
    text!({ Text::count(used.requests, "request") } { verbs })
}

impl Cause for Called<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        match self.removal {
            Removal::Past => Reason::AlreadyRemoved,
            Removal::NextRelease => Reason::NextRelease,
            Removal::LaterRelease => Reason::LaterRelease,
            Removal::Undated => Reason::DeprecatedVersion,
        }
    }

    fn explain(&self, _: &Suspect) -> Explanation {
        let Self { api, used, removal, follows_discovery, .. } = *self;
        let user_or = |unknown: &'static str| used.user().unwrap_or(unknown.into());
        let (confidence, (cause, fix)) = match &self.trace {
            Some(trace) => (Confidence::Observed, self.of_known_client(trace)),
            None => (Confidence::Inferred, self.of_unknown_client()),
        };
        let caller = self.trace.iter().cloned().map(Clue::Audit);
        let mends_itself = follows_discovery || self.is_platform();
        let managers =
            self.managers.iter().take(MAX_RELATED).map(|name| Clue::Manager((*name).clone()));
        Explanation {
            severity: if mends_itself { Severity::Info } else { removal.severity() },
            confidence,
            summary: text!({user_or("An unknown client")} " calls " {removal.describe(api, used.removed_in)} "."),
            cause,
            short_cause: text!({short_fate(used.removed_in)} ", called by " {user_or("an unknown client")}),
            fix,
            actors: Culprits::from_clues(caller.chain(managers)).actors(),
            blocks_release: used.removed_in.filter(|_| !mends_itself),
            ..Explanation::default()
        }
    }
}

impl Called<'_> {
    /// Whether the upgrade that removes the API also replaces this client.
    fn is_platform(&self) -> bool {
        self.removal != Removal::Past
            && is_upgraded_with_the_cluster(self.used.caller.effective_user())
    }

    fn of_known_client(&self, trace: &Trace) -> (Text, Advice) {
        let used = self.used;
        let outlook = match self.removal {
            _ if self.follows_discovery => {
                "It only lists and watches, many deprecated APIs alike, so it probably follows discovery."
            }
            _ if self.is_platform() => {
                "It is a part of the platform, and is upgraded with the cluster."
            }
            Removal::Past => "The server answers such calls with 404.",
            Removal::Undated => "No removal is announced, so the calls still work.",
            Removal::NextRelease | Removal::LaterRelease => "After the upgrade such calls get 404.",
        };
        let agent = used.caller.agent.as_ref().map(|agent| text!(" as " {agent}));
        let at = if used.source == Source::RequestCount { "in the hour after" } else { "at" };
        let cause = text!({trace} " made " {requests(used)} {agent} ", most recently " {at} " " {used.last} ". " {outlook});

        let client = trace.actor.workload.as_deref().map_or(text!("the client"), Text::value);
        let advice = if self.follows_discovery {
            text!("Probably nothing. After the upgrade, check that " {client} " has dropped this API, and restart it if not.")
        } else if self.is_platform() {
            text!("Nothing: the upgrade replaces " {client} ". If its calls get 404 afterwards, tell the platform's vendor.")
        } else {
            text!("Upgrade or change " {client} " " {self.replacement.change()} ".")
        };
        let fix = match show_client(trace, used.caller.effective_user()) {
            Some(command) => Advice::look(advice, command),
            None => Advice::without_command(advice),
        };
        (cause, fix)
    }

    fn of_unknown_client(&self) -> (Text, Advice) {
        let requests = requests(self.used);
        let (cause, advice) = match self.used.source {
            Source::ServerMetric => (
                text!("The API server's own metrics count " {requests} " since it started, but name no caller."),
                "Give Plumbline --audit-log or the audit intake to name the client",
            ),
            Source::Audit => (
                text!("The audit log has " {requests} " with no user name."),
                "Look up the source address of these requests in the audit log to find the client",
            ),
            Source::RequestCount => (
                text!("The APIRequestCount has " {requests} " beyond the users that it lists."),
                "Raise the APIRequestCount's spec.numberOfUsersToReport, or give Plumbline an audit log, to name the client",
            ),
        };
        let advice = text!({advice} ", then change it " {self.replacement.change()} ".");
        (cause, Advice::without_command(advice))
    }
}

fn show_client(trace: &Trace, user: &str) -> Option<Text> {
    if let Some(caller) = trace.related.last().map(|related| &related.object) {
        let name = format!("{}/{}", caller.kind.to_lowercase(), caller.name);
        return Some(kubectl(&caller.namespace, &["get", &name, "-o", "wide"]));
    }
    let (namespace, account) = service_account(user)?;
    let selector = format!("--field-selector=spec.serviceAccountName={account}");
    Some(kubectl(namespace, &["get", "pods", &selector, "-o", "wide"]))
}

impl Cause for Written<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        self.removal.reason_of_record()
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Writes { api, fate, manager, is_leftover, .. } = self.writes;
        let objects = Text::and_others(self.first, suspect.count, "object");
        let (through, version) = (self.removal.describe(api, fate.removed_in), api.api_version());
        let (summary, writer, record) = match manager {
            Some(manager) => {
                let when = self.writes.times().max().map(|at| text!(", at " {at}));
                (
                    text!({manager} " wrote " {objects} " through " {through} "."),
                    text!("written by " {manager}),
                    text!("managedFields show that the latest write of " {manager} " went through " {version} {when} "."),
                )
            }
            None => (
                text!({objects} " " {agree(suspect.count, "was", "were")} " last applied as " {through} "."),
                text!("in last-applied"),
                text!("The last-applied annotation has apiVersion " {version} ", with no time or writer."),
            ),
        };
        let outlook = match self.removal {
            _ if *is_leftover => text!(
                " The record is old and blocks no upgrade, but a manifest with this version fails."
            ),
            _ => text!(" The record may be old."),
        };
        let calls = self.unnamed.map(
            |used| text!(" The API server also counts " {requests(used)} " from unnamed callers."),
        );
        let show = kubectl_on("get", self.first, &["-o", "yaml", "--show-managed-fields"]);
        Explanation {
            severity: if *is_leftover { Severity::Info } else { self.removal.severity() },
            confidence: Confidence::Inferred,
            summary,
            cause: text!({ record } { outlook } { calls }),
            short_cause: text!({short_fate(fate.removed_in)} ", " {writer}),
            fix: Advice::look(advise_writer(self.writes), show),
            actors: Culprits::of_managers(*manager).actors(),
            blocks_release: fate.removed_in.filter(|_| !is_leftover),
            ..Explanation::default()
        }
    }
}

fn advise_writer(Writes { manager, fate, .. }: &Writes) -> Text {
    let (source, clearing) = match manager {
        Some(manager) => (
            text!("the manifest, chart or code behind " {manager}),
            text!(
                "kubectl annotate clears the record with " {quote(&format!("--field-manager={manager}"))}
            ),
        ),
        None => (
            text!("the manifest that was applied"),
            text!("kubectl apply of the new manifest clears the record"),
        ),
    };
    let more = fate
        .replacement
        .caveat()
        .map(|caveat| text!({caveat} " If that is done already, " {clearing} "."));
    text!("Change " {source} " " {fate.replacement.change()} "." {more})
}

impl Cause for Manifests<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        self.removal.reason_of_record()
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Self { api, fate, removal, first, .. } = self;
        let place = first.template.as_ref().unwrap_or(&first.file);
        let objects = Text::and_others(ObjectRef::from(*first), suspect.count, "object");
        let uses = agree(suspect.count, "uses", "use");
        let outlook = match fate.removed_in {
            Some(release) => text!("Kubernetes " {release} " and later refuse it."),
            None => text!("No removal is announced, so it can still be applied."),
        };
        let of_chart = first.template.is_some().then_some(
            " If the chart picks the version by the cluster's capabilities, render it with --kube-version and --api-versions.",
        );
        let (change, caveat) = (fate.replacement.change(), fate.replacement.caveat());
        Explanation {
            severity: removal.severity(),
            summary: text!({objects} " in " {place} " " {uses} " " {removal.describe(api, fate.removed_in)} "."),
            cause: text!("The manifest has apiVersion " {api.api_version()} ". " {outlook}),
            short_cause: text!({short_fate(fate.removed_in)} ", in a manifest"),
            fix: Advice::without_command(
                text!("Change the manifest in " {place} " " {change} "." {caveat} {of_chart}),
            ),
            blocks_release: fate.removed_in,
            ..Explanation::default()
        }
    }
}

impl Cause for StoredVersions<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::StoredVersion
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let names = Text::list(self.retiring.iter().map(|version| &version.name));
        let states = Text::list(self.retiring.iter().map(|version| {
            text!({version.name} " is " {if version.served { "deprecated" } else { "no longer served" }})
        }));
        let fix = self.migration().unwrap_or_else(|| {
            let advice = "Its storage version is itself deprecated or not served, so there is nothing to migrate to yet. First install a release of the CRD that stores another version and still lists this one.";
            Advice::look(advice, kubectl_on("get", self.entry, &["-o", "yaml"]))
        });
        Explanation {
            severity: Severity::Info,
            summary: text!({self.entry} " may still have objects stored as " {names} "."),
            cause: text!(
                {states} ", and status.storedVersions still lists " {agree(suspect.count, "it", "them")} ". "
                "An upgrade of the CRD that drops a listed version will fail."
            ),
            short_cause: text!({names} " in storedVersions"),
            fix,
            ..Explanation::default()
        }
    }
}

impl StoredVersions<'_> {
    /// Objects first: one that is still stored in a version that the CRD has dropped cannot be read.
    /// Each step runs only if the one before it succeeded.
    fn migration(&self) -> Option<Advice> {
        let Self { entry, crd, .. } = *self;
        let position = crd.versions.iter().position(|version| version.storage)?;
        let storage = &lasting_version(crd).filter(|version| version.storage)?.name;
        let (plural, group) = entry.object.name.split_once('.')?;
        let resource = format!("{plural}.{storage}.{group}");
        // In one piece, since a pipe hides a list that fails half-way.
        let get =
            |format| kubectl("", &["get", "-A", "--chunk-size=0", "-o", format, "--", &resource]);
        // The server stores an object anew even for an empty patch, which leaves last-applied alone.
        let rewrite = kubectl("", &["patch", "-f", "-", "--type=merge", "-p", "{}"]);
        let trim = json!([
            {"op": "test", "path": format!("/spec/versions/{position}/name"), "value": storage.as_str()},
            {"op": "test", "path": format!("/spec/versions/{position}/storage"), "value": true},
            {"op": "replace", "path": "/status/storedVersions", "value": [storage.as_str()]},
        ]);
        let trim = ["--subresource=status", "--type=json", "-p", &trim.to_string()];
        let steps = [
            kubectl_on("wait", entry, &["--for=condition=Established"]),
            text!("objects=$(" {get("name")} ")"),
            text!("{ test -z \"$objects\" || " {get("json")} " | " {rewrite} "; }"),
            kubectl_on("patch", entry, &trim),
        ];
        let advice = text!(
            "Before upgrading the CRD, have every object stored again as " {storage} ", and only then cut status.storedVersions "
            "down to " {storage} ". Prefer the project's own migration tool."
        );
        Some(Advice::repair(advice, Text::join(steps, " && ")))
    }
}
