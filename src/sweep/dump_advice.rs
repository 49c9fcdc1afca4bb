//! Fits any check's finding to a dump, whose reader may have no way to reach the cluster.

#![allow(dead_code)]
use crate::finding::Fix;

/// The kubectl commands that repair something, and so are worth passing on to the cluster's owner.
const REPAIRS: [&str; 7] =
    ["patch", "annotate", "label", "scale", "set", "rollout undo", "rollout restart"];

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
