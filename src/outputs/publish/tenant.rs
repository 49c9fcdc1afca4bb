//! What the people of one namespace may be told of a finding.
//!
//! A tenant gets a sentence only if the finding's objects show that it is not about another namespace,
//! and none of its spans names one. Otherwise they get their own object and the check's title.

use hashbrown::HashSet;

use crate::checks;
use crate::finding::explanation::Explanation;
use crate::finding::text::{Audience, Origin, Span, Text};
use crate::finding::{EvidenceSource, Finding, ObjectRef, Role};
use crate::k8s::control_plane::service_account;

const OUTSIDER: &str = "account from outside this namespace";
/// Stands for an outside user until it is known whether that begins a sentence.
const USER_MARK: &str = "\0";
const WITHHELD: &str =
    "The rest is not for this namespace alone; the cluster's operators can look it up.";

#[derive(Debug, Default, PartialEq)]
pub struct Notice {
    /// The finding's own object first, if it is the tenant's.
    pub objects: Vec<ObjectRef>,
    /// `None` if it would count the objects of others.
    pub count: Option<u64>,
    pub summary: String,
    pub cause: String,
    /// Empty if it is withheld.
    pub fix: String,
    pub command: Option<String>,
}

impl Notice {
    /// For those who may read the whole cluster.
    pub fn unabridged(finding: &Finding) -> Self {
        Self {
            objects: affected(finding).cloned().collect(),
            count: Some(finding.count),
            summary: finding.summary.clone(),
            cause: finding.cause.clone(),
            fix: finding.fix.text.clone(),
            command: finding.fix.command.clone(),
        }
    }
}

/// The objects that have the fault, the one to tell first.
fn affected(finding: &Finding) -> impl Iterator<Item = &ObjectRef> {
    let roles =
        [Role::Workload, Role::Sibling, Role::WaitsFor, Role::HeldUp, Role::Caller, Role::Owner];
    let related = roles.into_iter().flat_map(|role| {
        let in_role = finding.related.iter().filter(move |related| related.role == role);
        in_role.map(|related| &related.object)
    });
    std::iter::once(&finding.object).chain(related).filter(|object| !object.kind.is_empty())
}

pub struct Tenant<'a> {
    /// Empty for the readers of a cluster-scoped object's Event, who may see no namespace at all.
    pub namespace: &'a str,
    /// Every namespace that is known.
    pub namespaces: &'a HashSet<&'a str>,
    /// From `evidence.messages`.
    pub gets_messages: bool,
}

impl Tenant<'_> {
    pub fn notice(&self, finding: &Finding) -> Notice {
        let is_own = |object: &&ObjectRef| object.home() == self.namespace;
        let objects: Vec<_> = affected(finding).filter(is_own).cloned().collect();
        let is_shared = self.is_shared(finding);
        let outside = Outside::new(self, finding, is_shared);
        let explanation = finding.explanation.as_deref();
        let render = |part: fn(&Explanation) -> &Text| outside.hide_in(part(explanation?));
        let summary = render(|it| &it.summary).filter(|_| !is_shared);
        let cause = render(|it| &it.cause).filter(|_| !is_shared && self.is_local(finding));
        // Advice is safe only beside the cause that it is for, and a command only if it is whole.
        let fix = cause.as_ref().and_then(|_| render(|it| &it.fix.text));
        let command = explanation.and_then(|it| outside.hide_in(&it.fix.command.as_ref()?.1));
        let command =
            command.filter(|it| fix.is_some() && finding.fix.command.as_ref() == Some(it));
        Notice {
            count: (!is_shared).then_some(finding.count),
            summary: summary.unwrap_or_else(|| plain_summary(finding, objects.first())),
            cause: cause.unwrap_or_else(|| match render(|it| &it.short_cause) {
                Some(short) if !short.is_empty() => format!("Cause: {short}. {WITHHELD}"),
                _ => WITHHELD.to_owned(),
            }),
            fix: fix.unwrap_or_default(),
            command,
            objects,
        }
    }

    fn is_foreign(&self, namespace: &str) -> bool {
        !namespace.is_empty() && namespace != self.namespace
    }

    fn is_outsider(&self, user: &str) -> bool {
        service_account(user).is_none_or(|(namespace, _)| namespace != self.namespace)
    }

    /// Whether the fault is also another namespace's.
    fn is_shared(&self, finding: &Finding) -> bool {
        let siblings = finding.related.iter().filter(|related| related.role == Role::Sibling);
        let mut homes = (siblings.map(|sibling| sibling.object.home()))
            .chain([finding.object.home()])
            .chain(finding.namespaces.iter().map(String::as_str));
        homes.any(|namespace| self.is_foreign(namespace))
    }

    /// Whether the cause rests on nothing of another namespace. The messages of a cluster-scoped
    /// object, such as a volume's, can be about anyone. A node's conditions are not.
    fn is_local(&self, finding: &Finding) -> bool {
        let quotes_the_cluster = finding.evidence.iter().any(|evidence| {
            matches!(evidence.source, EvidenceSource::Condition | EvidenceSource::Event)
                && evidence.object.home().is_empty()
                && (evidence.object.kind != "Node" || evidence.source == EvidenceSource::Event)
        });
        !quotes_the_cluster && !finding.objects().any(|object| self.is_foreign(object.home()))
    }
}

fn plain_summary(finding: &Finding, object: Option<&ObjectRef>) -> String {
    let title = checks::descriptor(finding.check).map_or(finding.check, |check| check.title);
    match object {
        Some(object) => format!("{title}: {object} ({}).", finding.reason),
        None => format!("{title} ({}).", finding.reason),
    }
}

/// What one finding names from outside the namespace.
struct Outside<'a> {
    tenant: &'a Tenant<'a>,
    /// Users are known only from audit records, which no tenant may read.
    users: Vec<&'a str>,
    foreign_names: Vec<&'a str>,
    /// They may be spelt like some namespace.
    own_names: Vec<&'a str>,
    /// A finding about a cluster-scoped object may list namespaces in any way.
    is_cluster_scoped: bool,
}

impl<'a> Outside<'a> {
    fn new(tenant: &'a Tenant<'a>, finding: &'a Finding, is_shared: bool) -> Self {
        let mut outside = Self {
            tenant,
            users: Vec::new(),
            foreign_names: Vec::new(),
            own_names: Vec::new(),
            is_cluster_scoped: finding.object.home().is_empty(),
        };
        let others = finding.namespaces.iter().map(String::as_str);
        outside.foreign_names.extend(others.filter(|name| tenant.is_foreign(name)));
        for object in finding.objects() {
            if tenant.is_foreign(object.home()) {
                outside.foreign_names.extend([object.home(), &object.name]);
            } else if object.home() == tenant.namespace {
                outside.own_names.push(&object.name);
            }
        }
        // An owner that was not found has no namespace, and may be anyone's.
        let owners = finding.related.iter().filter(|related| related.role == Role::Owner);
        let unplaced = owners.filter(|owner| is_shared && owner.object.home().is_empty());
        outside.foreign_names.extend(unplaced.map(|owner| owner.object.name.as_str()));

        for actor in &finding.actors {
            let users = [&actor.user, &actor.impersonating].into_iter().flatten();
            let outsiders: Vec<_> =
                users.map(String::as_str).filter(|user| tenant.is_outsider(user)).collect();
            if is_shared || !outsiders.is_empty() || actor.user.is_none() {
                let traces = [&actor.user_agent, &actor.pod, &actor.workload, &actor.image];
                let traces = traces.into_iter().flatten().map(String::as_str);
                outside.foreign_names.extend(traces);
            }
            // A manager's name is in the managedFields of the tenant's own object.
            let names = if is_shared { &mut outside.foreign_names } else { &mut outside.own_names };
            names.extend(actor.manager.as_deref());
            outside.users.extend(outsiders);
        }
        // So that a name which begins another does not leave the other's end behind.
        outside.users.sort_by_key(|user| std::cmp::Reverse(user.len()));
        outside
    }

    /// The text with outside users made anonymous. `None` if it names anything else from outside.
    fn hide_in(&self, text: &Text) -> Option<String> {
        let tenant = self.tenant;
        let audience = Audience { is_live: true, gets_messages: tenant.gets_messages };
        let mut shown = String::new();
        for Span { text, origin, .. } in text.spans(audience.reader()) {
            shown += &match origin {
                Origin::Namespace(namespace) if tenant.is_foreign(namespace) => return None,
                Origin::Namespace(namespace) if !namespace.is_empty() => text.to_string(),
                Origin::Ours => text.to_string(),
                Origin::User if tenant.is_outsider(text) => USER_MARK.to_owned(),
                Origin::User | Origin::Namespace(_) | Origin::Cluster => self.search(text)?,
            };
        }
        let shown = match shown.trim().strip_prefix(USER_MARK) {
            Some(rest) => format!("An {OUTSIDER}{rest}"),
            None => shown.trim().to_owned(),
        };
        Some(shown.replace(USER_MARK, &format!("an {OUTSIDER}")))
    }

    /// For text from the cluster, such as a controller's message, which can name anything in any way.
    fn search(&self, text: &str) -> Option<String> {
        let mut text = text.to_owned();
        for user in &self.users {
            while let Some(start) = find_word(&text, user) {
                text.replace_range(start..start + user.len(), USER_MARK);
                if user.contains(USER_MARK) {
                    return None;
                }
            }
        }
        let names_others = self.foreign_names.iter().any(|name| find_word(&text, name).is_some());
        (!names_others && !self.names_a_namespace(&text)).then_some(text)
    }

    fn names_a_namespace(&self, text: &str) -> bool {
        let is_separator = |letter: char| !(letter.is_alphanumeric() || "-./".contains(letter));
        let words = text.split(is_separator).map(|word| word.trim_end_matches('.'));
        let mut previous = "";
        words.filter(|word| !word.is_empty()).any(|word| {
            let previous = std::mem::replace(&mut previous, word);
            self.is_foreign_namespace(previous, word)
        })
    }

    fn is_foreign_namespace(&self, previous: &str, word: &str) -> bool {
        let tenant = self.tenant;
        if let Some((host, _)) = word.split_once(".svc") {
            return host.rsplit('.').next().is_some_and(|name| tenant.is_foreign(name));
        }
        if ["-n", "--namespace", "serviceaccount"].contains(&previous) {
            return tenant.is_foreign(word);
        }
        let is_known = |name: &str| tenant.is_foreign(name) && tenant.namespaces.contains(name);
        if let Some((first, rest)) = word.split_once('/') {
            let is_version =
                rest.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
            // As in `Deployment ops/web`, which holds where namespaces cannot be listed too.
            let follows_kind = previous.starts_with(char::is_uppercase)
                && first.starts_with(|letter: char| !letter.is_uppercase())
                && !first.contains('.')
                && !is_version;
            let in_path =
                word.split_once("namespaces/").and_then(|(_, rest)| rest.split('/').next());
            return is_known(first)
                || follows_kind && tenant.is_foreign(first)
                || in_path.is_some_and(|name| tenant.is_foreign(name));
        }
        let is_introduced = ["namespace", "namespaces", "in"].contains(&&*previous.to_lowercase());
        if tenant.namespaces.is_empty() && previous.eq_ignore_ascii_case("namespace") {
            return tenant.is_foreign(word) && word != "controller";
        }
        // A namespace such as `default` or `storage` is also an English word.
        let is_english = word.chars().all(char::is_alphabetic) && !self.is_cluster_scoped;
        is_known(word) && (is_introduced || !is_english && !self.own_names.contains(&word))
    }
}

/// Where `word` stands in the text, other than as a part of a longer name.
fn find_word(text: &str, word: &str) -> Option<usize> {
    let continues = |letter: char| letter.is_alphanumeric() || letter == '-';
    let starts = text.match_indices(word).map(|(start, _)| start);
    starts.filter(|_| !word.is_empty()).find(|&start| {
        !text[..start].ends_with(continues) && !text[start + word.len()..].starts_with(continues)
    })
}
