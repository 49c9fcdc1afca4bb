//! The words for a storm that a ConfigMap or Secret drives.

use std::collections::BTreeSet;

use super::report::{Draft, Witnesses, Words};
use super::sharers::Sharers;
use super::trigger::{Link, Trigger};
use crate::checks::advice::{fix, kubectl, related};
use crate::finding::{Confidence, EvidenceSource, Role};
use crate::format::list;

/// `change` names the template's changed fields and their writers.
pub fn words(
    (trigger, links): (&Trigger, &[&Link]),
    change: &str,
    draft: &mut Draft,
    sharers: &Sharers,
    witnesses: &mut Witnesses,
) -> Words {
    let (config, kind, context) = (trigger.object(), trigger.config.kind, draft.context);
    let written = (trigger.entry(draft.index), config.clone());
    let editors: BTreeSet<&str> = links.iter().filter_map(|link| link.manager.as_deref()).collect();
    let times = links.iter().filter_map(|link| Some(context.now.wall_at(link.at?)));
    let accounts = witnesses.accounts.behind(trigger.address(), false, times, &editors);
    let action = format!("changed {config}");
    let accounts =
        draft.name_writers(written.clone(), &action, (&editors, &accounts), witnesses.callers);
    if let Some(Link { manager, at: Some(at), .. }) = links.last().copied() {
        let text = manager
            .as_ref()
            .map_or("it was written".to_owned(), |manager| format!("{manager} wrote it"));
        draft.cite_in(written, EvidenceSource::Write, text, Some(draft.wall(*at)));
    }
    let editors = match (list(&editors), list(&accounts)) {
        (managers, accounts) if accounts.is_empty() => {
            Some(managers).filter(|names| !names.is_empty())
        }
        (managers, accounts) if managers.is_empty() => Some(accounts),
        (managers, accounts) => Some(format!("{managers}, as {accounts},")),
    };
    let exact = links.iter().any(|link| link.exact);
    let (probably, tie) = if exact {
        ("", "The template carries its resourceVersion")
    } else {
        ("probably ", "The template uses it, and changed just afterwards")
    };
    let by = editors.as_ref().map_or(String::new(), |editors| format!(" by {editors}"));
    let mut cause = format!(
        "{config} was changed{by} before {} of the rollouts. {tie}, in {change}.",
        links.len()
    );
    let sharers = sharers.beside(&draft.suspicion.finding.object, trigger);
    if sharers.clone().next().is_some() {
        cause += &format!(" It is shared with {}.", list(sharers.clone()));
    }
    let finding = &mut draft.suspicion.finding;
    finding.confidence = if exact { Confidence::Observed } else { Confidence::Inferred };
    finding.related.insert(0, config.clone().in_role(Role::Trigger));
    finding.related.extend(related(Role::SharesTrigger, sharers.cloned()));
    let target = format!("{}/{}", kind.resource(), config.name);
    let writes = r#"jsonpath={range .metadata.managedFields[*]}{.time} {.manager}{"\n"}{end}"#;
    Words {
        reason: "config-churn",
        because: format!("{probably}because {config} keeps changing"),
        cause,
        short_cause: format!("{} {} keeps changing", config.kind, config.name),
        fix: fix(
            format!(
                "The workload is not at fault. Stop {} from rewriting the {}, or split it, so that a change rolls only what needs it. The command shows who writes it and when.",
                editors.as_deref().unwrap_or("whatever writes it"),
                config.kind
            ),
            kubectl(&trigger.namespace, &["get", &target, "--show-managed-fields", "-o", writes]),
        ),
    }
}
