//! The commands and related objects that findings' advice is made of.

use crate::finding::{Fix, MAX_RELATED, ObjectRef, Related, Role};
use crate::format::quote;
use crate::model::table::Entry;

/// `kubectl -n NAMESPACE ARGUMENTS…`, each argument quoted.
pub fn kubectl(namespace: &str, arguments: &[&str]) -> String {
    let scope: &[&str] = if namespace.is_empty() { &[] } else { &["-n", namespace] };
    let words = ["kubectl"].iter().chain(scope).chain(arguments);
    words.map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

/// `kubectl -n NAMESPACE VERB RESOURCE/NAME ARGUMENTS…`. Joined to its resource, no name can
/// pass for a flag.
pub fn kubectl_on(verb: &str, entry: Entry, arguments: &[&str]) -> String {
    let target = format!("{}/{}", entry.api.resource, entry.object.name);
    let words: Vec<&str> =
        verb.split(' ').chain([target.as_str()]).chain(arguments.iter().copied()).collect();
    kubectl(entry.object.namespace(), &words)
}

pub fn fix(text: impl Into<String>, command: String) -> Fix {
    Fix { text: text.into(), command: Some(command), destructive: false }
}

/// For a command that deletes something, or removes a finalizer or an owner reference. Offer one
/// only where the evidence shows that it is needed and would work.
pub fn destructive_fix(text: impl Into<String>, command: String) -> Fix {
    Fix { destructive: true, ..fix(text, command) }
}

pub fn related<T: Into<ObjectRef>>(
    role: Role,
    objects: impl IntoIterator<Item = T>,
) -> impl Iterator<Item = Related> {
    objects.into_iter().take(MAX_RELATED).map(move |object| object.into().in_role(role))
}
