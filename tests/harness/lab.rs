//! The lab's own promises.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

/// A killed process can stay a zombie where nothing reaps orphans.
fn is_alive(pid: &str) -> bool {
    let output =
        Command::new("ps").args(["-o", "stat=", "-p", pid]).output().expect("cannot run ps");
    output.status.success() && !output.stdout.trim_ascii_start().starts_with(b"Z")
}

/// In the role of the doomed test: starts a lab, says what must not survive, and fails when its input ends.
fn own_a_lab() -> ! {
    let lab = Lab::builder().without_controller_manager().nodes(0).start();
    lab.freeze(Component::ApiServer);
    let mut parent = Process::spawn(
        Command::new("sh").args(["-c", "sleep 600 & echo $!; wait"]).stdout(Stdio::piped()),
    );
    let grandchild =
        BufReader::new(parent.child().stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let pids = format!(
        "{} {} {} {grandchild}",
        lab.pid(Component::Etcd),
        lab.pid(Component::ApiServer),
        parent.pid()
    );
    println!("\nowns {pids} in {}", lab.folder().path().display());
    std::io::stdin().lines().count();
    panic!("the test fails");
}

#[test]
fn nothing_is_left_after_a_failure_ctrl_c_or_sigkill() {
    if env::var_os("LAB_DOOMED").is_some() {
        own_a_lab();
    }
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args([
                "--exact",
                "harness::lab::nothing_is_left_after_a_failure_ctrl_c_or_sigkill",
                "--nocapture",
            ])
            .env("LAB_DOOMED", "1");
        let mut owner = Process::spawn(
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let mut lines =
            BufReader::new(owner.child().stdout.take().unwrap()).lines().map(Result::unwrap);
        let owned = lines
            .find_map(|line| line.strip_prefix("owns ").map(String::from))
            .expect("the lab did not start");
        let (pids, folder) = owned.split_once(" in ").unwrap();
        assert!(pids.split(' ').all(is_alive) && Path::new(folder).exists());

        if let Some(signal) = signal {
            owner.signal(signal);
        }
        // A shell starts its background jobs with SIGINT ignored; such an owner fails here instead.
        drop(owner.child().stdin.take());
        assert!(!owner.wait().success());
        wait_until(&format!("{owned} to go after {signal:?}"), || {
            !pids.split(' ').any(is_alive) && !Path::new(folder).exists()
        });
    }
}

#[test]
fn pods_run_and_stop_as_told_even_after_a_restart() {
    let lab = Lab::builder().audit(AuditLevel::Metadata).start();
    let admin = lab.admin();
    lab.restart(Component::ApiServer);
    lab.namespace("shop");
    lab.wait_for_rollout(&admin.create(objects::daemon_set("shop", "agent")));
    assert_eq!(lab.kubectl(&["get", "pods", "-n", "shop", "-o", "name"]).lines().count(), 3);

    lab.kubelet().set_pods("shop", "web", Behaviour::Waiting("ImagePullBackOff"));
    let pod = admin.create(objects::pod("shop", "web"));
    admin.wait_for(&pod, "waiting", |pod| {
        pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "ImagePullBackOff"
    });
    lab.kubelet().set_pods("shop", "web", Behaviour::Healthy);
    let pod = admin.wait_for(&pod, "ready", |pod| pod.has_condition("Ready", "True"));
    assert_eq!(
        lab.client_with_token(&lab.pod_token(&pod)).request("GET", &pod.path(), None).status,
        403
    );
    assert_eq!(lab.client(&User::plumbline()).request("DELETE", &pod.path(), None).status, 403);
    assert_eq!(lab.client_with_token("unknown").request("GET", &pod.path(), None).status, 401);

    let version = pod["metadata"]["resourceVersion"].as_str().unwrap();
    let path = format!(
        "/api/v1/namespaces/shop/pods?watch=true&timeoutSeconds=120&labelSelector=app%3Dweb&resourceVersion={version}"
    );
    admin.delete(&pod);
    let steps =
        admin.watch(&path).unwrap().take_while(|event| event["type"] != "DELETED").map(|event| {
            format!(
                "{} {}",
                event["object"]["metadata"]["deletionGracePeriodSeconds"],
                event["object"]["status"]["phase"]
            )
        });
    assert_eq!(
        steps.collect::<Vec<_>>(),
        [r#"30 "Running""#, r#"30 "Succeeded""#, r#"0 "Succeeded""#]
    );
    wait_until("the node's final delete in the audit log", || {
        let log = fs::read_to_string(lab.audit_log()).unwrap();
        log.lines()
            .any(|line| line.contains(r#""verb":"delete""#) && line.contains("system:node:node-"))
    });
}

#[test]
fn every_scenario_can_be_staged_and_mended_on_the_old_release() {
    use scenarios::*;
    let lab = Lab::builder().release(Release::V1_24).crds(crds()).start();
    assert_eq!(lab.minor(), 24);
    let held = HeldNamespace::stage(&lab, "held");
    held.mend(&lab);
    let leak = LeakingChildren::stage(&lab, "leak");
    leak.delete_owner(&lab);
    ForcedPod::stage(&lab, "forced").mend(&lab);
    ReleasedPods::stage(&lab, "released").mend(&lab);
    ConfigChurn::stage(&lab, "churn").mend(&lab);
    RemovedApiUse::stage(&lab, "removed").mend(&lab);
    MissingClass::stage(&lab, "search").mend(&lab);
    assert!(lab.admin().find(&leak.deployment).is_some(), "the child should outlive its owner");
    leak.mend(&lab);
    lab.admin().wait_until_gone(&leak.deployment);
    lab.admin().wait_until_gone(&held.namespace);
}

#[test]
#[should_panic(expected = "run `scripts/tools all`")]
fn a_missing_tool_says_what_to_run() {
    tool("no-such-program");
}
