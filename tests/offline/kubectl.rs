//! Dumps that the real kubectl writes, against the daemon on the same cluster.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{self, *};
use plumbline_lab::{Component, Finding, Lab, Plumbline, Query, User, json, wait_until};

use crate::offline::support::*;
use crate::support::BINARY;

const FLAGS: [&str; 4] = ["--settle", "0s", "--stuck-after", "1s"];
const KINDS: &str = "all,controllerrevisions,configmaps,events,namespaces,nodes,leases,crds,\
    kubedeschedulers,databases,apirequestcounts";

#[test]
fn kubectls_dumps_show_what_the_daemon_sees() {
    let lab = Lab::builder().crds(scenarios::crds()).start();
    let staged = [
        LeakingChildren::stage(&lab, "leaking").expected(),
        ReleasedPods::stage(&lab, "released").expected(),
        HeldNamespace::stage(&lab, "held").expected(),
        RemovedApiUse::stage(&lab, "autoscaler").expected(),
    ];
    ConfigChurn::stage(&lab, "churn").mend(&lab);
    lab.namespace("orphans");
    let owner = lab.admin().create(objects::replica_set("orphans", "old", 1));
    lab.wait_for_pods("orphans", "old", 1);
    lab.stop(Component::ControllerManager);
    lab.admin().delete(&owner);

    // Started afterwards, it knows no more of the past than a dump does.
    let daemon = Plumbline::watch(BINARY).lab(&lab).args(FLAGS).start();
    let orphan = Query::check("orphaned-child").namespace("orphans");
    for query in staged.iter().chain([&orphan, &Query::check("rollout-storm")]) {
        daemon.wait_for(query);
    }
    wait_until("a newer timestamp", || {
        let mark = json!({"metadata": {"name": null, "generateName": "mark-"}});
        let mark = lab.admin().create(objects::config_map("default", "mark").with(mark));
        let began =
            lab.admin().get(&objects::namespace("held"))["metadata"]["deletionTimestamp"].clone();
        let time = |it: &plumbline_lab::Value| {
            it.as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap()
        };
        (time(&mark["metadata"]["creationTimestamp"]) - time(&began)).num_seconds() > 2
    });
    let ids = |findings: &[Finding]| {
        let mut ids: Vec<String> = findings.iter().map(|it| it.text("/id").to_owned()).collect();
        ids.sort();
        (outline(findings), ids)
    };
    let check_with = |args: &[&str], input: &[u8]| {
        check_in(lab.folder().path(), &[&FLAGS, args].concat(), input)
    };

    for format in ["json", "yaml", "kyaml"] {
        let mut kubectl = lab.kubectl_command(&User::person("admin"));
        kubectl.args(["get", KINDS, "-A", "--show-managed-fields", "-o", format]);
        let output = kubectl.env("KUBECTL_KYAML", "true").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let checked = check_with(&["-"], &[output.stderr, output.stdout].concat());
        assert_eq!(ids(&checked.findings()), ids(&daemon.findings()), "{format}");
        assert_eq!(
            checked.report["coverage"]["complete"], true,
            "{:#}",
            checked.report["coverage"]
        );
    }

    // Its items name no kind, its YAML names the list's kind last, and `orphans` has no ReplicaSet.
    let dump = ["cluster-info", "dump", "--namespaces=orphans,leaking", "--pod-running-timeout=1s"];
    for format in ["json", "yaml"] {
        let stream = lab.kubectl(&[&dump[..], &["-o", format]].concat());
        assert!(stream.contains("==== START logs"));
        let folder = lab.folder().path().join(format);
        lab.kubectl(
            &[&dump[..], &["-o", format, "--output-directory", folder.to_str().unwrap()]].concat(),
        );
        for checked in [check_with(&["-"], stream.as_bytes()), check_with(&[format], b"")] {
            checked.finding(&orphan);
            checked.finding(&Query::check("broken-owner-reference").namespace("leaking"));
            assert_eq!(checked.findings().len(), 2, "{:?}", checked.outline());
            assert_eq!(
                checked.report["coverage"]["complete"], true,
                "{:#}",
                checked.report["coverage"]
            );
        }
    }
}
