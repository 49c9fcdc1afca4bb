//! `check`: its text, its exit codes and where its report goes.

use std::fs::File;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{LeakingChildren, Scenario};
use plumbline_lab::{Response, Scratch, Signal, User, free_port, json};

use crate::cli::support::{HOSTILE, QUICK, STAGED, dump, held, serve};
use crate::support::{Finish, LAB, in_terminal, items, plumbline, plumbline_on};

#[test]
fn the_text_gives_cause_and_fix_and_what_one_look_cannot_show() {
    let done = plumbline_on(&STAGED.lab, &["check", "-v"]).args(QUICK).exits(1);
    done.says(&[
        "broken-owner-reference (unresolvable-type)",
        "operator.openshift.io/v1",
        "└─ Database orders/orders",
        "kubectl -n orders patch databases.db.example.com/orders",
        "- secrets: ",
        "Needs time",
        "- force-delete:",
    ]);
    let too_long = |line: &&str| line.chars().count() > 100 && line.trim().contains(' ');
    let is_prose = |line: &&str| line.starts_with(' ') && !line.contains("kubectl ");
    assert_eq!(done.stdout.lines().filter(too_long).find(is_prose), None);
    assert!(!done.stdout.contains('\x1b'));
    assert_eq!(done.stderr, "");
}

#[test]
fn the_exit_code_follows_the_severity_to_fail_on() {
    let folder = Scratch::new();
    let faulty = dump(&folder, "faulty.json", [held("cart", "example.com/hold")]);
    for (fail_on, code) in [("info", 1), ("warning", 1), ("critical", 0), ("never", 0)] {
        plumbline(&["check", "--fail-on", fail_on])
            .arg(&faulty)
            .exits(code)
            .says(&["1 finding: 1 warning."]);
    }
    plumbline(&["check"]).arg(dump(&folder, "sound.json", [])).exits(0).says(&["No findings."]);
    plumbline(&["check", "-n", "other"]).arg(&faulty).exits(0);
    plumbline(&["check", "-"]).stdin(File::open(&faulty).unwrap()).exits(1);
}

#[test]
fn a_broken_file_is_exit_3_unless_something_was_found() {
    let folder = Scratch::new();
    let whole = std::fs::read(dump(&folder, "whole.json", [])).unwrap();
    let cut = folder.write("cut.json", &whole[..whole.len() - 30]);
    let done = plumbline(&["check"]).arg(&cut).arg(folder.path().join("whole.json")).exits(3);
    done.says(&["Could not be read", "cut.json", "No findings in what could be read."]);
    let faulty = dump(&folder, "faulty.json", [held("cart", "example.com/hold")]);
    plumbline(&["check"]).args([&cut, &faulty]).exits(1).says(&["Not everything could be read."]);
    plumbline(&["check"]).arg(folder.write("notes.txt", "hello")).refuses("Kubernetes");
    plumbline(&["check", "no-such-dump"]).refuses("no-such-dump");
}

#[test]
fn a_cluster_that_is_not_wholly_seen_is_never_called_clean() {
    LAB.namespace("sound");
    plumbline_on(&LAB, &["check", "-n", "sound"]).exits(0).says(&["No findings."]);
    plumbline_on(&LAB, &["check", "-n", "snoud"])
        .exits(3)
        .says(&["namespace snoud (unavailable): it does not exist"]);
    let user = User::person("pods-only").unprivileged();
    LAB.grant(
        &user,
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]),
    );
    let mut check = plumbline(&["check", "-n", "sound", "--kubeconfig"]);
    check.arg(LAB.kubeconfig(&user)).exits(3).says(&[
        "configmaps in sound",
        "(forbidden)",
        "plumbline rbac",
    ]);
}

#[test]
fn no_cluster_is_one_line_and_exit_2() {
    let closed = format!("https://127.0.0.1:{}", free_port());
    for arguments in [&["check"][..], &["why", "pod/a"], &["run", "--", "echo", "ran"]] {
        plumbline(arguments).refuses("kubeconfig");
        plumbline(arguments)
            .env("KUBECONFIG", LAB.kubeconfig_for(&closed, "token"))
            .refuses(&closed);
    }
    plumbline_on(&LAB, &["check", "--context", "elsewhere"]).refuses("elsewhere");
    plumbline(&["check"])
        .env("KUBECONFIG", LAB.kubeconfig_for(&LAB.url(), "expired"))
        .refuses("401");
}

#[test]
fn a_suspicion_that_is_mended_while_it_settles_is_no_finding() {
    let fault = LeakingChildren::stage(&LAB, "mended");
    let folder = Scratch::new();
    let check = plumbline_on(&LAB, &["check", "-n", "mended", "--settle", "1h"]);
    let mut terminal =
        plumbline_lab::Process::spawn_logged(&mut in_terminal(&check), &folder.path().join("log"));
    plumbline_lab::wait_until("progress", || {
        terminal.log().contains("whether it lasts: 1 suspicion")
    });
    fault.mend(&LAB);
    assert_eq!(terminal.wait().code(), Some(0), "{}", terminal.log());
}

#[test]
fn an_audit_log_beside_the_live_cluster_shows_past_force_deletes() {
    LAB.namespace("audited");
    let pod = LAB.run_pod(objects::pod("audited", "victim"));
    LAB.client(&User::service_account("ci", "cleaner")).force_delete(&pod);
    let check = || plumbline_on(&LAB, &["check", "-n", "audited", "-o", "json"]);
    check().exits(0);
    // The server is still writing, and may be in the middle of a line.
    let log = String::from_utf8_lossy(&std::fs::read(LAB.audit_log()).unwrap()).into_owned();
    let log = LAB.folder().write("copy.log", &log[..=log.rfind('\n').unwrap()]);
    let found = check().arg("--audit-log").arg(log).exits(1).findings();
    assert!(found[0].involves("Pod", pod.name()), "{found:?}");
    assert!(found[0].has_actor("user", "system:serviceaccount:ci:cleaner"), "{found:?}");
    check().args(["--audit-log", "no-such-log"]).refuses("no-such-log");
}

#[test]
fn every_finding_is_reported_beyond_the_daemons_cap() {
    let folder = Scratch::new();
    let many = (0..1100).map(|n| held(&format!("cart-{n}"), &format!("example.com/hold-{n}")));
    let report =
        plumbline(&["check", "-o", "json"]).arg(dump(&folder, "many.json", many)).exits(1).json();
    assert_eq!((items(&report["findings"]).len(), &report["omitted"]), (1100, &json!({})));
}

#[test]
fn flags_win_over_the_config_and_what_it_hides_is_said() {
    let folder = Scratch::new();
    let faulty = dump(&folder, "faulty.json", [held("cart", "example.com/hold")]);
    let check = |config: &str| {
        let mut command = plumbline(&["check", "--config"]);
        command.arg(folder.write("config.yaml", config)).arg(&faulty);
        command
    };
    check("stuckAfter: 48h").exits(0);
    check("stuckAfter: 48h").args(["--stuck-after", "1h"]).exits(1);
    check("ignore: [{namespace: shop, because: known}]")
        .exits(0)
        .says(&["1 finding ignored: known"]);
    check("checks: {stuck-deletion: false}").exits(0).says(&["stuck-deletion is switched off"]);
    check("\nstuckafter: 1h").refuses("line 2");
}

#[test]
fn a_report_file_is_checked_first_and_never_overwrites_an_input() {
    let folder = Scratch::new();
    dump(&folder, "faulty.json", [held("cart", "example.com/hold")]);
    let check = |report: &str| {
        let mut command = plumbline(&["check", "faulty.json", "-o", "json", "--report", report]);
        command.current_dir(folder.path());
        command
    };
    check("./faulty.json").refuses("it is an input");
    check("missing/report.json").refuses("missing/report.json");
    check(".").refuses("cannot write the report");
    let done = check("report.json").exits(1);
    assert_eq!((done.stdout.as_str(), done.stderr.lines().count()), ("", 1));
    let written = std::fs::read_to_string(folder.path().join("report.json")).unwrap();
    assert_eq!(written, check("-").exits(1).stdout);
}

#[test]
fn colour_is_for_terminals_and_text_from_the_cluster_stays_text() {
    let folder = Scratch::new();
    let mut check = plumbline(&["check"]);
    check.arg(dump(&folder, "hostile.json", [held(HOSTILE, HOSTILE)]));
    let coloured = in_terminal(&check).exits(1).stdout;
    assert!(
        coloured.contains("\x1b[1m\x1b[33mWARNING") && coloured.contains("<img src=x"),
        "{coloured}"
    );
    assert!(
        !coloured.contains("\x1b[2J") && !coloured.contains(['\u{7}', '\u{202e}']),
        "{coloured:?}"
    );
    assert!(!in_terminal(check.env("NO_COLOR", "1")).exits(1).stdout.contains('\x1b'));
}

#[test]
fn serve_shows_the_result_until_interrupted_and_keeps_the_exit_code() {
    let folder = Scratch::new();
    let (mut process, url) =
        serve(&folder, &[&dump(&folder, "faulty.json", [held("cart", "example.com/hold")])]);
    let page = Response::get(&url).unwrap().text;
    assert!(page.contains("example.com/hold"));
    assert!(page.contains("Not all is in the dump") && !page.contains("No blind spots"));
    let report = Response::get(&format!("{url}api/v1/findings")).unwrap().json();
    assert_eq!(report["findings"][0]["object"]["name"], "cart");
    process.signal(Signal::INT);
    assert_eq!(process.wait().code(), Some(1));
}
