//! One engine behind the daemon, the live check and the check of a dump.

use std::collections::BTreeSet;

use plumbline_lab::{Finding, Scratch, json};

use crate::cli::support::{QUICK, STAGED, Staged};
use crate::support::{Finish, plumbline, plumbline_on};

/// What must be the same. A force delete leaves no object behind. The wording differs, and so does
/// the detail: only a watch sees who changed a template, or the kind of a controller that is gone.
fn comparable_fields(
    findings: Vec<Finding>,
    has_command: impl Fn(&Finding) -> bool,
) -> BTreeSet<String> {
    let describe = |finding: &Finding| {
        let fields =
            ["id", "check", "reason", "severity", "object", "count"].map(|it| &finding[it]);
        let names: Vec<_> = finding.objects().map(|it| [&it["role"], &it["name"]]).collect();
        let command = has_command(finding).then(|| &finding["fix"]["command"]);
        json!([fields, names, command]).to_string()
    };
    findings.iter().filter(|it| it["check"] != "force-delete").map(describe).collect()
}

#[test]
fn the_live_check_finds_what_the_daemon_does() {
    let Staged { lab, daemon } = &*STAGED;
    let expected = comparable_fields(daemon.findings(), |_| true);
    assert!(expected.len() >= 9, "{expected:#?}");
    let found = comparable_fields(
        plumbline_on(lab, &["check", "-o", "json"]).args(QUICK).exits(1).findings(),
        |_| true,
    );
    assert_eq!(found.symmetric_difference(&expected).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_dump_written_by_kubectl_gives_what_the_daemon_finds() {
    let Staged { lab, daemon } = &*STAGED;
    // A dump keeps only the commands that repair something.
    let has_repair = |finding: &Finding| finding["reason"] == "unresolvable-type";
    let expected = comparable_fields(daemon.findings(), has_repair);
    let resources = lab.kubectl(&["api-resources", "--verbs=list,watch", "-o", "name"]);
    let resources = resources.lines().filter(|it| *it != "secrets").collect::<Vec<_>>().join(",");
    let folder = Scratch::new();
    // A dump's time is its latest timestamp, and this lab's kubelets renew no leases.
    lab.kubectl(&["create", "configmap", "dumped-now"]);
    for format in ["json", "yaml"] {
        let dump = lab.kubectl(&["get", &resources, "-A", "--show-managed-fields", "-o", format]);
        let mut check = plumbline(&["check", "-o", "json"]);
        check.args(QUICK).arg(folder.write(format, dump));
        let found = comparable_fields(check.exits(1).findings(), has_repair);
        assert_eq!(found.symmetric_difference(&expected).collect::<Vec<_>>(), [""; 0]);
    }
}
