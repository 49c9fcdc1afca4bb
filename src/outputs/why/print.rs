//! The answer of `why`, as text and as JSON.

use std::sync::Arc;

use serde::Serialize;

use super::drain::{Outcome, Row};
use super::users::Users;
use super::{Blockers, DeleteImpact, Link, Relative, Remark, WhyReport};
use crate::finding::Finding;
use crate::finding::fix::kubectl;
use crate::finding::snapshot::CoverageReport;
use crate::finding::text::Audience;
use crate::model::time::Wall;
use crate::outputs::gaps;
use crate::outputs::terminal::{Layout, Style, TextWriter};
use crate::outputs::{finding_text, json, phrases};

/// In one list of the text. The JSON has them all.
const MAX_LINES: usize = 30;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub version: u32,
    pub generated_at: Wall,
    #[serde(flatten)]
    pub why: WhyReport,
    /// Those about the object, its controllers or what it owns, and those that name it.
    pub findings: Vec<Arc<Finding>>,
    pub coverage: CoverageReport,
    /// For a dump: what was read, as a sentence.
    #[serde(skip)]
    pub dump: Option<String>,
}

impl Answer {
    pub fn json(&self) -> Vec<u8> {
        json::pretty(self)
    }

    pub fn text(&self, layout: Layout) -> String {
        let why = &self.why;
        let mut writer = TextWriter::new(layout);
        writer.heading(Style::Bold, &why.object.to_string());
        if let Some(former) = &why.former_controller {
            writer.hang(
                "  ",
                Style::Yellow,
                &format!("It was made by {former}, and has lost that controller."),
            );
        }
        if self.findings.is_empty() {
            writer.hang("  ", Style::Faint, "One look shows no finding on it.");
        }
        finding_text::write_all(
            &mut writer,
            self.findings.iter().take(MAX_LINES).map(|it| &**it),
            self.generated_at,
        );
        write_rest(&mut writer, self.findings.len(), "");
        if let Some(blockers) = &why.deletion {
            writer.heading(Style::Bold, "It is being deleted");
            write_blockers(&mut writer, blockers, self.generated_at, "  ", "  ");
        }
        if let Some(rows) = &why.drain {
            write_drain(&mut writer, rows, why.has_all_pods);
            if self.dump.is_none() {
                write_drain_command(&mut writer, &why.object.name, rows);
            }
        }
        if let Some(users) = &why.used_by {
            write_users(&mut writer, users);
        }
        // What was not read may hold more.
        let among = match &self.dump {
            Some(_) => " in the dump",
            None if self.coverage.complete => "",
            None => " that could be read",
        };
        for (heading, relatives) in [("Owners", &why.owners), ("Children", &why.children)] {
            writer.heading(Style::Bold, heading);
            if relatives.is_empty() {
                let among = if heading == "Children" { among } else { "" };
                writer.hang("  ", Style::Faint, &format!("none{among}"));
            }
            write_tree(&mut writer, relatives, "  ");
        }
        write_delete_impact(&mut writer, &why.if_deleted, among);
        writer.blank_line();
        gaps::write(&mut writer, &self.coverage.gaps, self.dump.is_some());
        if let Some(subject) = &self.dump {
            writer.heading(Style::Faint, subject);
        }
        writer.finish()
    }
}

/// The lead of a branch's first line, and that of all its others.
fn branch(trunk: &str, is_last: bool) -> (String, String) {
    let (fork, below) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
    (format!("{trunk}{fork}"), format!("{trunk}{below}"))
}

fn write_blockers(
    writer: &mut TextWriter,
    blockers: &Blockers,
    now: Wall,
    fork: &str,
    trunk: &str,
) {
    let grace_left = (blockers.due - now).to_std().ok().filter(|left| !left.is_zero());
    let due = match grace_left {
        Some(left) => format!("  has {} of grace left", crate::format::span(left)),
        None => format!("  was due {}", phrases::ago(blockers.due, now)),
    };
    writer.line(&[
        (Style::Faint, fork),
        (Style::Plain, &blockers.object.to_string()),
        (Style::Faint, &due),
    ]);
    let lead = format!("{trunk}{}", if blockers.waits_for.is_empty() { "  " } else { "│ " });
    // Within its grace period nothing is wrong yet, and advice would alarm.
    for cause in blockers.causes.iter().filter(|_| grace_left.is_none()).take(MAX_LINES) {
        writer.hang_after(&lead, &lead, Style::Yellow, &cause.cause);
        writer.hang_after(&lead, &lead, Style::Plain, &cause.fix.text);
        if cause.fix.destructive {
            writer.line(&[(Style::Faint, &lead), (Style::Red, phrases::DESTRUCTIVE)]);
        }
        if let Some(command) = &cause.fix.command {
            writer.line(&[(Style::Faint, &lead), (Style::Cyan, command)]);
        }
    }
    write_rest(writer, blockers.causes.len(), &lead);
    for (index, next) in blockers.waits_for.iter().enumerate().take(MAX_LINES) {
        let (fork, below) = branch(trunk, index + 1 == blockers.waits_for.len());
        write_blockers(writer, next, now, &format!("{fork}waits for "), &below);
    }
    write_rest(writer, blockers.waits_for.len(), &format!("{trunk}└─ "));
}

fn write_tree(writer: &mut TextWriter, relatives: &[Relative], trunk: &str) {
    for (index, relative) in relatives.iter().enumerate().take(MAX_LINES) {
        let (fork, below) = branch(trunk, index + 1 == relatives.len());
        let flags =
            [(relative.controller, "  controller"), (relative.terminating, "  terminating")];
        let flags: String = flags.iter().filter(|(set, _)| *set).map(|(_, word)| *word).collect();
        writer.line(&[
            (Style::Faint, &fork),
            (Style::Plain, &relative.object.to_string()),
            (Style::Faint, &flags),
        ]);
        if let Some(note) = &relative.note {
            let style =
                if relative.reference == Link::Sound { Style::Faint } else { Style::Yellow };
            let lead = format!("{below}{}", if relative.next.is_empty() { "  " } else { "│ " });
            writer.hang_after(&lead, &lead, style, note);
        }
        write_tree(writer, &relative.next, &below);
    }
    write_rest(writer, relatives.len(), &format!("{trunk}└─ "));
}

fn write_rest(writer: &mut TextWriter, total: usize, lead: &str) {
    if total > MAX_LINES {
        writer.hang(
            lead,
            Style::Faint,
            &format!("and {} more; -o json lists them", total - MAX_LINES),
        );
    }
}

fn write_users(writer: &mut TextWriter, users: &Users) {
    writer.heading(Style::Bold, "Used by");
    write_list(writer, &users.objects);
    if !users.complete {
        writer.hang("  ", Style::Yellow, "Not every pod was read, so others may use it.");
    } else if users.objects.is_empty() {
        writer.hang("  ", Style::Faint, "No pod names it in its spec.");
    }
}

fn write_delete_impact(writer: &mut TextWriter, delete_impact: &DeleteImpact, among: &str) {
    writer.heading(Style::Bold, "If it were deleted");
    let kinds: Vec<_> =
        delete_impact.also_deleted.iter().map(|(kind, n)| format!("{n} {kind}")).collect();
    match &kinds[..] {
        [] if !delete_impact.may_delete_more.is_empty() => {}
        [] => writer.hang("  ", Style::Plain, &format!("Nothing else{among} would go.")),
        _ => writer.hang("  ", Style::Plain, &format!("These would go too: {}.", kinds.join(", "))),
    }
    write_remarks(
        writer,
        "More may go than can be seen from here:",
        &delete_impact.may_delete_more,
    );
    if delete_impact.left_behind.is_empty() {
        writer.hang("  ", Style::Plain, &format!("Nothing{among} would be left behind."));
    }
    write_remarks(writer, "Left behind:", &delete_impact.left_behind);
    write_remarks(writer, "Gone only once a controller has cleaned up:", &delete_impact.waits_for);
}

fn write_remarks(writer: &mut TextWriter, title: &str, remarks: &[Remark]) {
    if !remarks.is_empty() {
        writer.hang("  ", Style::Yellow, title);
    }
    write_list(writer, remarks);
}

fn write_list(writer: &mut TextWriter, remarks: &[Remark]) {
    for Remark { object, because } in remarks.iter().take(MAX_LINES) {
        writer.hang("  - ", Style::Plain, &format!("{object} ({because})"));
    }
    write_rest(writer, remarks.len(), "  - ");
}

fn write_drain(writer: &mut TextWriter, rows: &[Row], has_all_pods: bool) {
    writer.heading(Style::Bold, "If it were drained");
    if !has_all_pods {
        writer.hang("  ", Style::Yellow, "Not every pod was read, so it may have others.");
    } else if rows.is_empty() {
        writer.hang("  ", Style::Plain, "It has no pods.");
    }
    for row in rows {
        let (style, outcome) = match row.outcome {
            Outcome::Fails => (Style::Red, "fails"),
            Outcome::Blocked => (Style::Red, "blocked"),
            Outcome::Stuck => (Style::Red, "stuck"),
            Outcome::Unknown => (Style::Yellow, "unknown"),
            Outcome::Lost => (Style::Yellow, "lost"),
            Outcome::Evicted => (Style::Plain, "evicted"),
            Outcome::Skipped => (Style::Faint, "skipped"),
        };
        let needs = if row.needs.is_empty() {
            String::new()
        } else {
            format!("  needs {}", row.needs.join(" "))
        };
        let pod = format!("{}/{}", row.pod.namespace, row.pod.name);
        writer.line(&[
            (style, &format!("  {outcome:<9}")),
            (Style::Plain, &pod),
            (Style::Cyan, &needs),
        ]);
        writer.hang(&" ".repeat(11), Style::Faint, &row.because.join("; "));
    }
    writer.blank_line();
    let mut sum_up = |style, picks: fn(&Row) -> bool, before: &str, after: &str| {
        let pods = rows.iter().filter(|row| picks(row)).count() as u64;
        if pods > 0 {
            writer.hang(
                "  ",
                style,
                &format!("{before}{}{after}", crate::format::count(pods, "pod")),
            );
        }
    };
    sum_up(
        Style::Red,
        |row| row.outcome <= Outcome::Blocked,
        "PodDisruptionBudgets would block ",
        ", whatever the flags.",
    );
    sum_up(
        Style::Red,
        |row| row.outcome == Outcome::Stuck,
        "The node is not ready, so ",
        " would stay Terminating, and the drain would not finish. If the machine is really off, the taint node.kubernetes.io/out-of-service releases them.",
    );
    let is_lost = |row: &Row| row.outcome == Outcome::Lost;
    sum_up(Style::Yellow, is_lost, "", " would be lost: evicted, with nothing to make a new one.");
    sum_up(Style::Plain, |row| !row.needs.is_empty(), "A plain drain refuses ", ".");
}

fn write_drain_command(writer: &mut TextWriter, node: &str, rows: &[Row]) {
    let mut flags: Vec<&str> = rows.iter().flat_map(|row| row.needs.iter().copied()).collect();
    flags.sort_unstable();
    flags.dedup();
    if !flags.is_empty() {
        writer.hang("  ", Style::Plain, "This gets past kubectl's checks:");
        let command = kubectl("", &[&["drain", node], &flags[..]].concat());
        let command = command.render(Audience { is_live: true, gets_messages: false }.reader());
        writer.line(&[(Style::Plain, "    "), (Style::Cyan, &command)]);
    }
}
