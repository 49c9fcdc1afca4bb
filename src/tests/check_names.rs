//! Outside `checks/`, code and templates ask a descriptor. They never single out a check by name.

use super::source::{files_under, in_repository, product_code};
use crate::checks::descriptors;

fn singles_out_a_check(line: &str) -> bool {
    let line = line.trim_start();
    let is_prose = ["//", "# ", "plumbline explain "].iter().any(|start| line.starts_with(start));
    // A part of a checkpoint keeps the name that it was released with, whoever saves it now.
    let is_part = line.starts_with("const PART: ");
    let is_name = |word: &str| {
        descriptors().iter().any(|check| {
            // A suffix such as "-storm" picks checks by name too.
            let is_suffix = word.len() > 1 && word.starts_with('-') && check.name.ends_with(word);
            word == check.name || word == check.alert || is_suffix
        })
    };
    let mut words = line.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    !is_prose && !is_part && (line.contains("::CHECK") || words.any(is_name))
}

#[test]
fn nothing_outside_checks_names_a_check() {
    let templates = ["manifests/chart/templates", "dashboards/source"].into_iter();
    let templates = templates.flat_map(files_under).map(|path| {
        let text = std::fs::read_to_string(in_repository(&path)).unwrap();
        (path, text)
    });
    let mut offenders = Vec::new();
    for (path, text) in product_code().into_iter().chain(templates) {
        if path.starts_with("src/checks") || path.ends_with("dashboards/source/checks.ts") {
            continue;
        }
        let lines = text.lines().filter(|line| singles_out_a_check(line));
        offenders.extend(lines.map(|line| format!("{}: {}", path.display(), line.trim())));
    }
    assert!(offenders.is_empty(), "put this in the descriptor:\n{}", offenders.join("\n"));
}

#[test]
fn each_way_of_naming_a_check_is_caught() {
    for line in [
        r#"config.is_on("removed-api")"#,
        r#"expr: up{check=~"a|event-storm"}"#,
        r#"expr: up{check=~".+-storm"}"#,
        r#"alert == "PlumblineForceDelete""#,
        "finding.check == stuck_deletion::CHECK.name",
    ] {
        assert!(singles_out_a_check(line), "{line}");
    }
    for line in [r#"title: "Pods force-deleted""#, "// As `stuck-deletion` does."] {
        assert!(!singles_out_a_check(line), "{line}");
    }
}

#[test]
fn an_alert_is_named_after_its_check_and_no_name_repeats() {
    let mut names = std::collections::HashSet::new();
    for check in descriptors() {
        assert!(names.insert(check.name), "{} is listed twice", check.name);
        let expected = format!("plumbline{}", check.name.replace('-', ""));
        assert_eq!(check.alert.to_lowercase(), expected);
    }
}
