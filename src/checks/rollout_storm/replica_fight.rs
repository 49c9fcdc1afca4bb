//! The finding for two writers that undo each other's replica count.

use std::collections::{BTreeMap, BTreeSet};

use super::history::{History, Scaling};
use super::report::{Draft, Storm, Witnesses};
use crate::checks::advice::fix;
use crate::finding::EvidenceSource;
use crate::format::{count, list, span};
use crate::model::time::Wall;
use crate::model::workload::Writer;

pub const REASON: &str = "replica-fight";

fn name(writer: &Writer) -> String {
    match writer.manager.as_str() {
        "" => "a client of /scale".to_owned(),
        manager if writer.through_scale => format!("{manager} (through /scale)"),
        manager => manager.to_owned(),
    }
}

pub fn describe(draft: &mut Draft, history: &History, storm: Storm, witnesses: &mut Witnesses) {
    let context = draft.context;
    let recent: Vec<(&Scaling, &Writer)> = (history.reversals.iter())
        .filter(|scaling| storm.holds(scaling.at, &context))
        .filter_map(|scaling| Some((scaling, scaling.writer.as_ref()?)))
        .collect();
    let moment = |(scaling, writer): &(&Scaling, &Writer)| {
        let what = format!("{} set replicas from {} to {}", name(writer), scaling.from, scaling.to);
        (scaling.at, EvidenceSource::Write, what)
    };
    draft.tell_of(&Vec::from_iter(recent.iter().map(moment)));

    let mut sides: BTreeMap<String, (&Writer, i32, Vec<Wall>)> = BTreeMap::new();
    for (scaling, writer) in &recent {
        let (_, to, times) = sides.entry(name(writer)).or_insert((writer, 0, Vec::new()));
        *to = scaling.to;
        times.push(context.now.wall_at(scaling.at));
    }
    let (mut claims, mut names) = (Vec::new(), BTreeSet::new());
    for (name, (writer, to, times)) in &sides {
        let manager = Some(writer.manager.as_str()).filter(|manager| !manager.is_empty());
        let managers: BTreeSet<&str> = manager.into_iter().collect();
        let mut accounts = witnesses.accounts.behind(
            history.address,
            writer.through_scale,
            times.iter().copied(),
            &managers,
        );
        if accounts.len() > 1 {
            accounts.clear();
        }
        let action = format!("set the replicas to {to}");
        let writers = (&managers, &accounts[..]);
        let accounts = draft.name_writers(draft.workload(), &action, writers, witnesses.callers);
        let account = accounts.first().map_or(String::new(), |account| format!(", as {account},"));
        claims.push(format!("{name}{account} sets spec.replicas to {to}"));
        names.insert(manager.unwrap_or(name));
    }

    let command = draft.show_managers();
    let finding = &mut draft.suspicion.finding;
    finding.reason = REASON;
    finding.count = recent.len() as u64;
    finding.summary = format!(
        "The replicas of {} were reversed {} within {}, because two writers disagree.",
        finding.object,
        count(finding.count, "time"),
        span(storm.rate.within)
    );
    finding.cause = format!("Each undoes the other: {}.", list(claims));
    if recent.iter().any(|(_, writer)| writer.manager.is_empty()) {
        finding.cause.push_str(" A write of 0 through /scale records no manager.");
    }
    finding.short_cause = format!("{} fight over replicas", list(names));
    finding.fix = fix(
        "Let one of them own the count. To leave it to an autoscaler, take replicas out of the other's manifest or resource; the first apply without it can drop the count to 1 for a moment.",
        command,
    );
}
