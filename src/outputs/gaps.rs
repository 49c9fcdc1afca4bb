//! The gaps in a text report. A few are shown in full, and many are folded: JSON has them all.

use super::phrases;
use super::terminal::{Style, TextWriter};
use crate::model::coverage::{Gap, GapReason};

const MAX_SHOWN_IN_FULL: usize = 3;
const NO_ROLE: &str = "plumbline rbac prints a role that may read this cluster's resources.";

pub fn write(writer: &mut TextWriter, gaps: &[Gap], is_of_dump: bool) {
    let (blind, rest): (Vec<Gap>, Vec<Gap>) =
        gaps.iter().cloned().partition(|gap| gap.reason.is_blindness());
    let is_one_role =
        blind.len() > MAX_SHOWN_IN_FULL && blind.iter().all(Gap::is_missing_permission);
    if is_one_role {
        let places: Vec<String> = blind.iter().map(phrases::place).collect();
        let line = format!(
            "Could not be read (forbidden): {}. See plumbline rbac, or --ignore-forbidden.",
            phrases::first_of(&places)
        );
        writer.heading(Style::Yellow, &line);
    } else {
        write_list(writer, Style::Yellow, "Could not be read", &blind);
        if !is_of_dump && blind.iter().any(Gap::is_missing_permission) {
            writer.hang("  ", Style::Faint, NO_ROLE);
        }
    }
    if rest.len() <= MAX_SHOWN_IN_FULL {
        return write_list(writer, Style::Bold, "Not looked at", &rest);
    }
    if !is_one_role {
        writer.blank_line();
    }
    write_briefly(writer, &rest);
}

/// For gaps that leave the coverage complete.
pub fn write_briefly(writer: &mut TextWriter, gaps: &[Gap]) {
    let (skipped, mut absent): (Vec<Gap>, Vec<Gap>) =
        gaps.iter().cloned().partition(|gap| gap.reason == GapReason::Undecodable);
    for group in phrases::gap_groups(&skipped) {
        let line = format!("{}: {}", group.first_places, group.detail);
        writer.hang("Skipped: ", Style::Plain, &line);
    }
    if absent.is_empty() {
        return;
    }
    // What the reader did not choose to leave out comes first, then the core resources.
    absent.sort_by_key(|gap| {
        (
            gap.reason == GapReason::Excluded,
            gap.reason == GapReason::Excluded && gap.resource.contains('.'),
        )
    });
    let places: Vec<String> = absent.iter().map(phrases::place).collect();
    let line = format!("{}. The JSON report says why.", phrases::first_of(&places));
    writer.hang("Not looked at: ", Style::Faint, &line);
}

fn write_list(writer: &mut TextWriter, style: Style, heading: &str, gaps: &[Gap]) {
    if !gaps.is_empty() {
        writer.heading(style, heading);
    }
    for group in phrases::gap_groups(gaps) {
        // Every broken file is named, since each must be mended.
        let is_files = group.reason == GapReason::Unreadable;
        let places = if is_files { &group.places } else { &group.first_places };
        let text = format!("{places} ({}): {}", group.reason.name(), group.detail);
        writer.hang("  - ", Style::Plain, &text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outputs::terminal::Layout;

    fn many(count: usize, reason: GapReason, detail: &str) -> Vec<Gap> {
        let gap =
            |number| Gap::new(format!("{}-{number}.example.com", reason.name()), reason, detail);
        (0..count).map(gap).collect()
    }

    fn report(gaps: &[Vec<Gap>]) -> String {
        let mut writer = TextWriter::new(Layout { colour: false, width: 1000 });
        write(&mut writer, &gaps.concat(), false);
        writer.finish()
    }

    #[test]
    fn a_tenants_gaps_take_two_lines_and_are_all_counted() {
        let text = report(&[
            many(12, GapReason::Forbidden, "may not list"),
            many(30, GapReason::Excluded, "cluster-wide"),
            vec![Gap::new("api-use", GapReason::NoSource, "no source")],
        ]);
        assert_eq!(
            text,
            "Could not be read (forbidden): forbidden-0.example.com, forbidden-1.example.com, \
             forbidden-2.example.com and 9 more. See plumbline rbac, or --ignore-forbidden.\n\
             Not looked at: api-use, excluded-0.example.com, excluded-1.example.com, \
             excluded-2.example.com and 27 more. The JSON report says why.\n"
        );
    }

    #[test]
    fn folding_hides_no_outage_broken_file_or_rejected_login() {
        let forbidden = many(12, GapReason::Forbidden, "may not list");
        let text = report(&[forbidden, many(1, GapReason::Unavailable, "503")]);
        assert!(text.contains("unavailable-0.example.com (unavailable): 503"), "{text}");
        assert!(report(&[many(9, GapReason::Unreadable, "cut off")]).contains("unreadable-8."));
        assert!(report(&[many(9, GapReason::Unauthorized, "401")]).contains("(unauthorized)"));
    }
}
