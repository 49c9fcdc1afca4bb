//! `run`: the command's streams, signals and code, and which faults are held against it.

use std::io::Write;
use std::process::{Command, Stdio};

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{LeakingChildren, ReleasedPods, Scenario};
use plumbline_lab::{
    Finding, Process, Query, Scratch, Signal, User, Value, eventually, json, wait_until,
};

use crate::cli::support::QUICK;
use crate::support::{
    BINARY, Finish, LAB, Running, WAIT, blind_spots, in_terminal, isolated, items, only_finding,
    plumbline_on,
};

fn run(namespace: &str, flags: &[&str], script: &str) -> Command {
    LAB.namespace(namespace);
    let mut command = plumbline_on(&LAB, &["run", "-n", namespace]);
    command.args(flags).args(["--", "sh", "-c", script]);
    command
}

pub fn start_run(namespace: &str, flags: &[&str], script: &str) -> Running {
    start_run_with(json!({}), namespace, flags, script)
}

fn start_run_with(config: Value, namespace: &str, flags: &[&str], script: &str) -> Running {
    LAB.namespace(namespace);
    // On a busy machine, a new Deployment waits for its controller longer than these settle times.
    let config = config.with(json!({"checks": {"stuck-rollout": false}}));
    let flags = [&["-n", namespace], flags].concat();
    Running::start(&LAB.kubeconfig(&User::plumbline()), config, &flags, script)
}

#[test]
fn the_commands_streams_pass_through_and_the_report_follows() {
    let folder = Scratch::new();
    let input = std::fs::File::open(folder.write("input", "typed\n")).unwrap();
    let done = run("streams", &[], "cat; echo oops >&2").stdin(input).exits(0);
    assert!(done.stdout.starts_with("typed\n"), "{}", done.stdout);
    assert_eq!(done.says(&["No findings.", "it exited with 0"]).stderr, "oops\n");
}

#[test]
fn a_fault_made_at_the_last_moment_fails_the_run_and_an_older_one_does_not() {
    let old = ReleasedPods::stage(&LAB, "late");
    let running = start_run("late", &QUICK, WAIT);
    let new = LeakingChildren::stage(&LAB, "late");
    let report = running.finish(1);
    only_finding(&report, &new.expected());
    let ignored = Finding(report["ignored"][0].clone());
    assert!(
        old.expected().matches(&ignored) && ignored.text("/ignoredBecause").contains("before"),
        "{report:#}"
    );
}

#[test]
fn what_was_only_suspect_or_not_yet_overdue_at_the_start_is_not_held_against_the_command() {
    ReleasedPods::stage(&LAB, "older");
    let held =
        LAB.admin().create(objects::config_map("older", "held").with_finalizer("example.com/hold"));
    LAB.admin().delete(&held);
    let running = start_run("older", &["--settle", "6s", "--stuck-after", "6s"], WAIT);
    running.wait_for_output("orphaned-child");
    running.wait_for_output("stuck-deletion");
    let report = running.finish(0);
    assert_eq!((items(&report["findings"]).len(), items(&report["ignored"]).len()), (0, 2));
}

#[test]
fn a_fault_counts_even_if_the_tests_clean_it_up() {
    let running = start_run("tidy", &QUICK, WAIT);
    let fault = LeakingChildren::stage(&LAB, "tidy");
    running.wait_for_output("finding started");
    fault.mend(&LAB);
    running.wait_for_output("finding ended");
    let finding = only_finding(&running.finish(1), &Query::check("broken-owner-reference"));
    assert!(finding["ended"].is_string(), "{finding:?}");
}

#[test]
fn a_cluster_role_that_an_object_in_the_namespace_owns_fails_the_run() {
    let running = start_run("owning", &QUICK, WAIT);
    let owner = LAB.admin().create(objects::config_map("owning", "owner"));
    let role = objects::object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "owning");
    let role = LAB.admin().create(role.with_owners([owner.reference()]));
    let report = running.finish(1);
    LAB.admin().delete(&role);
    only_finding(
        &report,
        &Query::check("broken-owner-reference").reason("wrong-scope").name("owning"),
    );
}

#[test]
fn the_commands_own_code_wins_and_the_report_is_still_written() {
    let running = start_run("failing", &QUICK, &format!("{WAIT}; exit 42"));
    let pod = LAB.run_pod(objects::pod("failing", "victim"));
    LAB.client(&User::service_account("ci", "cleaner")).force_delete(&pod);
    let finding = only_finding(&running.finish(42), &Query::check("force-delete"));
    assert_eq!(finding["object"]["uid"], json!(pod.uid()));
}

#[test]
fn a_namespace_may_come_and_go_during_the_run_but_one_that_never_came_is_a_blind_spot() {
    let run = |script: &str| {
        let mut command = plumbline_on(&LAB, &["run", "-n", "passing", "--", "sh", "-c", script]);
        command.args([plumbline_lab::tool("kubectl"), LAB.kubeconfig(&User::person("admin"))]);
        command
    };
    run("true").exits(3).says(&["namespace passing (unavailable): it does not exist"]);
    run(
        r#"export KUBECONFIG="$1"; "$0" create namespace passing && "$0" delete namespace passing"#,
    )
    .exits(0);
}

#[test]
fn signals_reach_the_command() {
    let script = format!("trap 'echo poked' USR1; trap 'echo cleaning up; exit 7' TERM; {WAIT}");
    let mut running = start_run("signals", &[], &script);
    running.process.signal(Signal::USR1);
    running.wait_for_output("poked");
    running.process.signal(Signal::TERM);
    running.wait_for_output("cleaning up");
    running.report(7);

    let mut running = start_run("signals", &[], WAIT);
    running.process.signal(Signal::INT);
    running.report(130);
}

#[test]
fn a_run_that_a_signal_keeps_from_judging_does_not_pass() {
    let unsettled = |report: &Value| {
        let gap =
            items(&report["coverage"]["gaps"]).iter().find(|gap| gap["reason"] == "unsettled");
        assert!(gap.is_some() && report["coverage"]["complete"] == false, "{report:#}");
        gap.unwrap()["detail"].to_string()
    };
    let script = format!("echo $$ >pid; {WAIT}");
    let mut running = start_run("cut-short", &["--settle", "1h"], &script);
    LeakingChildren::stage(&LAB, "cut-short");
    running.folder.write("done", "");
    let pid = std::fs::read_to_string(running.folder.path().join("pid")).unwrap();
    wait_until("the command to be reaped", || {
        !isolated("sh").args(["-c", "kill -0 $0", pid.trim()]).output().unwrap().status.success()
    });
    running.process.signal(Signal::TERM);
    assert!(unsettled(&running.report(3)).contains("signal"));

    // The command takes the signal and succeeds. Only a suspicion that would fail the run counts.
    let script = format!("trap 'exit 0' TERM; {WAIT}");
    for (namespace, fail_on, code) in [("stopped", "warning", 3), ("lenient", "critical", 0)] {
        let flags = ["--settle", "1h", "--fail-on", fail_on];
        // After a signal it has five seconds to catch up, which a busy machine may miss.
        let mut attempts = 0..;
        let (status, report) = eventually("a run that catches up", || {
            let namespace = format!("{namespace}-{}", attempts.next().unwrap());
            let config = json!({"resources": {"skip": ["*.k8s.io"]}});
            let mut running = start_run_with(config, &namespace, &flags, &script);
            LeakingChildren::stage(&LAB, &namespace);
            running.process.signal(Signal::TERM);
            Some(running.outcome()).filter(|(_, report)| blind_spots(report).is_empty())
        });
        assert_eq!(status, Some(code), "{report:#}");
        assert_eq!(report["pending"], 1, "{report:#}");
        assert!(code == 0 || unsettled(&report).contains("1 suspicion of broken-owner-reference"));
    }
}

#[test]
fn under_nohup_a_hangup_ends_neither_plumbline_nor_the_command() {
    LAB.namespace("nohup");
    let mut nohup = isolated("nohup");
    nohup.args([BINARY, "run", "-n", "nohup", "--", "sh", "-c", "kill -HUP $PPID $$; echo alive"]);
    nohup
        .env("KUBECONFIG", LAB.kubeconfig(&User::plumbline()))
        .exits(0)
        .says(&["alive", "No findings."]);
}

/// Interrupts a `run` that is in a terminal's foreground, and gives how often its command was hit.
/// `interrupt` gets the terminal and the id of Plumbline's process.
fn interrupts_received(interrupt: impl FnOnce(&mut Process, &str)) -> Option<i32> {
    // Python counts each delivery, where a shell would merge two that come together.
    let counter = "import os, select, signal, time
r, w = os.pipe2(os.O_NONBLOCK); signal.set_wakeup_fd(w); signal.signal(signal.SIGINT, lambda *_: None)
print('parent', os.getppid(), 'running', flush=True); select.select([r], [], []); time.sleep(1); os._exit(10 + len(os.read(r, 9)))";
    let folder = Scratch::new();
    let python = Command::new(plumbline_lab::tool("python3"))
        .args(["-c", "import sys; print(sys.executable)"])
        .exits(0);
    let script =
        format!("exec {} {}", python.stdout.trim(), folder.write("count.py", counter).display());
    let log = std::fs::File::create(folder.path().join("log")).unwrap();
    let mut terminal = Process::spawn(
        in_terminal(&run("keyboard", &[], &script)).stdin(Stdio::piped()).stdout(log),
    );
    let parent = eventually("the command", || {
        let log = std::fs::read_to_string(folder.path().join("log")).unwrap();
        Some(log.split_once("parent ")?.1.split_once(" running")?.0.to_owned())
    });
    interrupt(&mut terminal, &parent);
    terminal.wait().code().map(|code| code - 10)
}

#[test]
fn ctrl_c_reaches_the_command_once() {
    let received = interrupts_received(|terminal, _| {
        terminal.child().stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    });
    assert_eq!(received, Some(1));
}

#[test]
#[cfg(target_os = "linux")]
fn kill_reaches_the_command_once_in_a_terminal_too() {
    let received = interrupts_received(|_, plumbline| {
        isolated("sh").args(["-c", "kill -INT $0", plumbline]).exits(0);
    });
    assert_eq!(received, Some(1));
}

#[test]
fn nothing_runs_if_the_report_has_nowhere_to_go_and_a_missing_command_is_named() {
    run("refused", &["--report", "/no/such/folder/report"], "echo ran").refuses("/no/such/folder");
    plumbline_on(&LAB, &["run", "-n", "refused", "--", "no-such-program"])
        .refuses("cannot run no-such-program");
}
