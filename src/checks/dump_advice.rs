//! Fits any check's finding to a dump, whose reader may have no way to reach the cluster.

use super::Context;
use crate::evidence::Store;
use crate::finding::{EvidenceSource, Finding, Fix, ObjectRef};
use crate::format::quote;
use crate::model::catalog::Resolution;
use crate::model::cluster::API_REQUEST_COUNTS;
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// The kubectl commands that repair something, and so are worth passing on to the cluster's owner.
const REPAIRS: [&str; 7] =
    ["patch", "annotate", "label", "scale", "set", "rollout undo", "rollout restart"];

/// Names the finding's file, and rewrites its fix.
pub(super) fn adapt<'a>(
    finding: &mut Finding,
    context: &Context<'a>,
    index: &Index<'a>,
    store: &Store,
) {
    let object = &finding.object;
    let mut users = finding.actors.iter().filter_map(|actor| actor.user.as_deref());
    let log = users.find_map(|user| store.file_of_request(user, &object.name));
    let entry = find(object, context, index);
    let counts = index.named(API_REQUEST_COUNTS, "", &object.name);
    let file_of = |entry: Option<Entry>| store.file_of(entry?.object.uid);
    let file = file_of(entry).or(log).or(file_of(counts)).map(ToString::to_string);
    for evidence in &mut finding.evidence {
        if evidence.source == EvidenceSource::Audit && log.is_some() {
            evidence.file = log.map(ToString::to_string);
        }
    }
    finding.file = finding
        .file
        .take()
        .or(file)
        .or_else(|| finding.evidence.iter().find_map(|cited| cited.file.clone()));
    adapt_fix(&mut finding.fix, entry.and_then(|entry| why_command(entry, &context.scope.paths)));
}

/// Puts `instead` in the place of a command that looks at the cluster or destroys something there.
pub fn adapt_fix(fix: &mut Fix, instead: Option<String>) {
    let was_destructive = std::mem::take(&mut fix.destructive);
    let is_kept = !was_destructive && fix.command.as_deref().is_some_and(is_repair);
    let sentences = fix.text.split_inclusive(". ").map(str::trim_end);
    let sentences = sentences.filter(|sentence| !sentence.contains("plumbline watch"));
    let kept: Vec<String> = sentences
        .filter_map(
            |sentence| if is_kept { Some(sentence.to_owned()) } else { without_command(sentence) },
        )
        .collect();
    fix.text = kept.join(" ");
    if is_kept {
        fix.text += " The command is for the cluster's owner, if this still holds there.";
        return;
    }
    if was_destructive {
        fix.text += " A dump cannot show that this is still safe, so no command for it is given.";
    }
    fix.command = instead;
}

/// The advice in a sentence, less what it says of the command. `None` if that is all that it says.
fn without_command(sentence: &str) -> Option<String> {
    let mut advice = sentence.replace(", as the command does", "");
    if let Some((before, clause)) = advice.split_once(", which the command ") {
        let end = clause.find([',', '.']).unwrap_or(clause.len());
        advice = format!("{before}{}", clause[end..].trim_start_matches(','));
    }
    if let Some((before, _)) = advice.split_once(": the command ") {
        advice = format!("{before}.");
    }
    let words = advice.to_lowercase();
    (!words.contains("the command") && !words.contains("this command")).then_some(advice)
}

/// A repair may follow a step that only checks.
fn is_repair(command: &str) -> bool {
    let repairs = |step: &str| {
        let Some(arguments) = step.trim_start_matches("{ ").strip_prefix("kubectl ") else {
            return false;
        };
        let after_namespace = arguments.strip_prefix("-n ").and_then(|rest| rest.split_once(' '));
        let verb = after_namespace.map_or(arguments, |(_, rest)| rest);
        REPAIRS.iter().any(|repair| verb.starts_with(repair))
    };
    command.split(" && ").any(repairs) && !command.contains("\"remove\"")
}

fn find<'a>(object: &ObjectRef, context: &Context<'a>, index: &Index<'a>) -> Option<Entry<'a>> {
    if !object.uid.is_empty() {
        return context.cluster.find_uid(Uid::of(&object.uid));
    }
    let Resolution::Served(api) =
        context.cluster.catalog.resolve(&object.api_version, &object.kind)
    else {
        return None;
    };
    // One that has a uid is a later object of the same name.
    let named = index.named(&api.resource, &object.namespace, &object.name);
    named.filter(|entry| entry.object.uid_text().is_empty())
}

/// `None` if the dump cannot be read a second time.
fn why_command(entry: Entry, paths: &[String]) -> Option<String> {
    let is_stream = |path: &String| path == "-" || path.starts_with("/dev/");
    if paths.is_empty() || paths.iter().any(is_stream) {
        return None;
    }
    let target = format!("{}/{}", entry.api.resource, entry.object.name);
    let mut command = format!("plumbline why {}", quote(&target));
    if !entry.object.namespace().is_empty() {
        command += &format!(" -n {}", quote(entry.object.namespace()));
    }
    command.extend(paths.iter().map(|path| format!(" --from {}", quote(path))));
    Some(command)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::advice::{destructive_fix, fix};

    fn adapted(mut fix: Fix) -> Fix {
        adapt_fix(&mut fix, Some("plumbline why".to_owned()));
        fix
    }

    #[test]
    fn only_a_repair_keeps_its_command() {
        for (command, is_kept) in [
            ("kubectl -n patch get pods/a", false),
            ("kubectl describe nodes/a", false),
            ("kubectl -n a rollout history deployments.apps/b", false),
            ("kubectl -n a delete pods/b", false),
            ("kubectl -n a patch pods/b -p x", true),
            ("kubectl wait nodes/a --for=x && kubectl -n a patch pods/b -p x", true),
        ] {
            let left = adapted(fix("Do it.", command.to_owned())).command.unwrap();
            assert_eq!(left, if is_kept { command } else { "plumbline why" });
        }
    }

    #[test]
    fn advice_outlives_the_command_that_it_mentions() {
        for (sentence, left) in [
            ("Delete it, as the command does; it is spent.", "Delete it; it is spent."),
            ("An API, which the command shows, is down.", "An API is down."),
            ("Use its uid, which the command prints.", "Use its uid."),
            ("Find out why: the command is a dry run.", "Find out why."),
        ] {
            assert_eq!(without_command(sentence).unwrap(), left);
        }
    }

    #[test]
    fn a_destructive_command_goes_with_what_was_said_of_it() {
        let text = "Remove it. Or use plumbline watch. The command covers the first 5 of 9.";
        let expected = fix(
            "Remove it. A dump cannot show that this is still safe, so no command for it is given.",
            "plumbline why".to_owned(),
        );
        assert_eq!(adapted(destructive_fix(text, "kubectl patch pv/a".to_owned())), expected);
    }
}
